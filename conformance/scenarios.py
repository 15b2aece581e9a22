"""The invented scenarios: what the user asks, what the model returns, and what Compass must store."""

import json
from dataclasses import dataclass, field, replace

PROMPTS = {
    "leasing": "## Tours\nTours need 24 hours' notice.\n## Pets\nThe pet fee is $45 a month.",
    "billing": "You answer billing questions. The deposit is $900.",
    "title": "Write a short title for this conversation.",
}
# What the tool `find_slots` returns.
OPEN_SLOT = "Tuesday 10:30"
SCENARIO_TITLES = {
    "tool_call": "Tool call",
    "two_turns": "Two turns",
    "streaming": "Streaming",
    "sub_agent": "Sub-agent",
    "handoff": "Handoff",
    "side_call": "Side call",
    "structured_output": "Structured output",
    "provider_error": "Provider error",
    "content_off": "Content off",
}


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict
    # Text that the stored result must contain.
    result: str = ""


@dataclass(frozen=True)
class ModelResponse:
    text: str = ""
    tool_call: ToolCall | None = None
    error: str = ""


@dataclass(frozen=True)
class ScriptedTurn:
    question: str
    responses: list[ModelResponse]
    # A dict is structured output, and None is a turn that fails.
    reply: str | dict | None
    tool_calls: list[ToolCall] = field(default_factory=list)
    # None if the framework does not send the prompt.
    prompt_name: str | None = "leasing"
    # Set if the sender withholds content: the setting that Compass must name.
    content_setting: str = ""


@dataclass(frozen=True)
class Dialect:
    """What differs between frameworks, such as the names of the tools that they define themselves."""

    # The setting that decides whether content is sent.
    content_setting: str
    sub_agent_parameter: str = "question"
    # None if the framework has no handoffs.
    handoff: ToolCall | None = None
    # The tool through which the model returns structured output. Without one, it returns JSON text.
    output_tool: str = ""
    sends_prompt_of_failed_call: bool = True


DIALECTS = {
    "openai_agents": Dialect(
        "OPENINFERENCE_HIDE_", "input", ToolCall("transfer_to_billing", {}), sends_prompt_of_failed_call=False
    ),
    "langgraph": Dialect("OPENINFERENCE_HIDE_", handoff=ToolCall("transfer_to_billing", {})),
    "pydantic_ai": Dialect("include_content", output_tool="final_result"),
    "google_adk": Dialect(
        "CAPTURE_MESSAGE_CONTENT=SPAN_ONLY", "request", ToolCall("transfer_to_agent", {"agent_name": "billing"})
    ),
    "llamaindex": Dialect(
        "OPENINFERENCE_HIDE_",
        handoff=ToolCall("handoff", {"to_agent": "billing", "reason": "It is about the deposit."}),
    ),
    "anthropic": Dialect("ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"),
    "vercel_ai": Dialect("recordInputs"),
}


def build_scenarios(framework):
    """Return the turns of each scenario that `framework` can run. A scenario's name is also its conversation ID."""
    dialect = DIALECTS[framework]
    find_slots = ToolCall("find_slots", {"unit": "4B"}, OPEN_SLOT)
    tour_reply = "Monday is full. The first opening is Tuesday at 10:30."
    tour_responses = [ModelResponse("Let me check the calendar.", find_slots), ModelResponse(tour_reply)]
    tour_turn = ScriptedTurn("Can I see unit 4B on Monday?", tour_responses, tour_reply, [find_slots])
    pet_question, pet_reply = "Can I bring my cat?", "Yes. The pet fee is $45 a month."
    deposit_question, deposit_reply = "How much do I pay up front?", "You pay a deposit of $900."
    ask_billing = ToolCall("billing", {dialect.sub_agent_parameter: "State the deposit."}, "Deposit: $900.")
    delegation = [ModelResponse(tool_call=ask_billing), ModelResponse(ask_billing.result), ModelResponse(deposit_reply)]
    quote = {"item": "pet fee", "dollars": 45}
    output_calls = [ToolCall(dialect.output_tool, quote)] if dialect.output_tool else []
    quote_response = ModelResponse(tool_call=output_calls[0]) if output_calls else ModelResponse(json.dumps(quote))
    failure = ModelResponse(error="The scripted model failed.")
    failed_prompt_name = "leasing" if dialect.sends_prompt_of_failed_call else None
    scenarios = {
        "tool_call": [tour_turn],
        "two_turns": [tour_turn, ScriptedTurn(pet_question, [ModelResponse(pet_reply)], pet_reply)],
        "streaming": [tour_turn],
        "sub_agent": [ScriptedTurn(deposit_question, delegation, deposit_reply, [ask_billing])],
        "side_call": [ScriptedTurn(pet_question, [ModelResponse(pet_reply), ModelResponse("Cat Policy")], pet_reply)],
        "structured_output": [ScriptedTurn("Quote the fee for a cat.", [quote_response], quote, output_calls)],
        "provider_error": [ScriptedTurn(pet_question, [failure], None, prompt_name=failed_prompt_name)],
    }
    if dialect.handoff:
        responses = [ModelResponse(tool_call=dialect.handoff), ModelResponse(deposit_reply)]
        scenarios["handoff"] = [ScriptedTurn(deposit_question, responses, deposit_reply, [dialect.handoff], "billing")]
    # This runs last, because it reconfigures the sender's process.
    scenarios["content_off"] = [replace(tour_turn, content_setting=dialect.content_setting)]
    return scenarios
