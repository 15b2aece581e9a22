"""Parser for tau2-bench result files: one object with the policy in `info` and the conversations in `simulations`."""

from typing import Any, Literal

from pydantic import AliasPath, Field

from conversations.encoding.text import SanitizedJson, SanitizedText
from conversations.exceptions import InvalidInputError, add_error_context
from conversations.parsers.messages.builder import ThirdPartySchema, TurnBuilder, hash_content
from conversations.schemas import Turn, UtcDatetime


class _BenchmarkInfo(ThirdPartySchema):
    model: SanitizedText | None = Field(None, validation_alias=AliasPath("agent_info", "llm"))
    policy: SanitizedText = Field(validation_alias=AliasPath("environment_info", "policy"))
    tools: dict[str, SanitizedJson] | list[SanitizedJson] | None = Field(
        None, validation_alias=AliasPath("environment_info", "tool_defs")
    )


class _ToolCall(ThirdPartySchema):
    id: SanitizedText | None = None
    name: SanitizedText
    arguments: SanitizedJson = None


class _Message(ThirdPartySchema):
    role: Literal["system", "user", "assistant", "tool"]
    content: SanitizedText | None = None
    timestamp: UtcDatetime | None = None
    tool_calls: list[_ToolCall] | None = None
    input_tokens: int | None = Field(None, validation_alias=AliasPath("usage", "prompt_tokens"))
    output_tokens: int | None = Field(None, validation_alias=AliasPath("usage", "completion_tokens"))
    id: SanitizedText | None = None
    requestor: SanitizedText | None = None
    error: bool | None = None
    tool_messages: list["_Message"] | None = None


class _Simulation(ThirdPartySchema):
    task_id: SanitizedText
    trial: int | None = None
    messages: list[_Message]


def read_tau2(record: dict[str, Any], agent: str) -> list[Turn]:
    if not isinstance(record["simulations"], list):
        raise InvalidInputError("simulations: must be a list")
    turns = []
    for index, simulation in enumerate(record["simulations"]):
        with add_error_context(f"simulations[{index}]"):
            turns += read_simulation(simulation, record.get("info"), agent)
    return turns


def read_simulation(simulation: Any, info: Any, agent: str, prefix: str = "") -> list[Turn]:
    """Parse one simulation into turns, omitting the simulated customer's tool calls, which the agent did not see."""
    with add_error_context("info"):
        benchmark_info = _BenchmarkInfo.model_validate(info)
    with add_error_context():
        parsed_simulation = _Simulation.model_validate(simulation)
        task_id, trial = parsed_simulation.task_id, parsed_simulation.trial or 0
        conversation_id = f"{prefix}task-{task_id}-trial-{trial}-{hash_content(simulation['messages'])[:6]}"
        tools = list(benchmark_info.tools.values()) if isinstance(benchmark_info.tools, dict) else benchmark_info.tools
        builder = TurnBuilder(agent, conversation_id, tools=tools)
        builder.add_system_prompt(benchmark_info.policy)
        for entry in parsed_simulation.messages:
            for message in entry.tool_messages or [entry]:
                _add_message(builder, message, benchmark_info.model or "")
        return builder.build_turns()


def _add_message(builder: TurnBuilder, message: _Message, model: str) -> None:
    text = message.content or ""
    match message.role:
        case "system":
            builder.add_system_prompt(text)
        case "user" if not message.tool_calls:
            builder.add_user_message(text, message.timestamp)
        case "tool" if message.requestor != "user":
            builder.add_tool_result(message.id, None, text, error=(text or "failed") if message.error else "")
        case "assistant":
            builder.add_model_call(
                text,
                [(call.id, call.name, call.arguments) for call in message.tool_calls or []],
                message.timestamp,
                model=model,
                input_tokens=message.input_tokens,
                output_tokens=message.output_tokens,
            )
