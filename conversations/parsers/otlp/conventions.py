"""The attribute names of each tracing convention.

A span may mix conventions; the first in `CONVENTIONS` has priority.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache

from conversations.parsers.otlp.spans import Span, SpanKind


@dataclass(frozen=True)
class Convention:
    """The span attributes that one tracing convention uses.

    `kinds` maps an attribute's values to span kinds. `keys` lists the attributes for each field in priority order. A
    key that ends in a dot is the prefix of a list that is flattened into many attributes.
    """

    name: str
    kinds: dict[str, dict[str, str]]
    keys: dict[str, list[str]]
    # Instructions for a sender whose traces lack content, a conversation ID or a system prompt.
    missing_content_hint: str
    missing_conversation_id_hint: str
    missing_prompt_hint: str
    # Attributes that this convention uses in another sense than their owner does, and the attribute of that sense.
    renamed_keys: dict[str, str] = field(default_factory=dict)


def build_conversation_keys(*prefixes: str) -> list[str]:
    """Return the attributes for a conversation ID among a sender's own metadata, which is under `prefixes`."""
    nouns = ("conversation", "session", "thread", "chat")
    return [f"{prefix}{noun}{suffix}" for noun in nouns for suffix in ("Id", "_id") for prefix in prefixes]


def build_end_user_keys(*prefixes: str) -> list[str]:
    return [f"{prefix}{key}" for key in ("userId", "user_id") for prefix in prefixes]


OPENINFERENCE = Convention(
    "OpenInference",
    kinds={
        "openinference.span.kind": {
            "llm": SpanKind.MODEL,
            "tool": SpanKind.TOOL,
            "retriever": SpanKind.RETRIEVAL,
            "reranker": SpanKind.RETRIEVAL,
            "agent": SpanKind.AGENT,
            "chain": SpanKind.CHAIN,
            "guardrail": SpanKind.CHECK,
            "evaluator": SpanKind.CHECK,
            "embedding": SpanKind.OTHER,
            "prompt": SpanKind.OTHER,
            "unknown": SpanKind.OTHER,
        }
    },
    keys={
        "conversation": ["session.id"],
        "end_user": ["user.id"],
        "model": ["llm.model_name"],
        "inputs": ["llm.input_messages."],
        "outputs": ["llm.output_messages."],
        "tools": ["llm.tools."],
        "parameters": ["llm.invocation_parameters"],
        "input_tokens": ["llm.token_count.prompt"],
        "output_tokens": ["llm.token_count.completion"],
        "finish_reason": ["llm.finish_reason"],
        "tool": ["tool.name"],
        "call_id": ["tool.id", "tool_call.id"],
        "input": ["input.value", "reranker.query"],
        "result": ["output.value"],
        "documents": ["retrieval.documents.", "reranker.output_documents."],
    },
    missing_content_hint="unset the OPENINFERENCE_HIDE_* variables",
    missing_conversation_id_hint="wrap each turn in using_session(ID), which sets session.id",
    missing_prompt_hint="unset the OPENINFERENCE_HIDE_INPUT* variables",
)

_VERCEL_METADATA = ("ai.telemetry.metadata.", "ai.settings.runtimeContext.", "ai.settings.context.")
_VERCEL_CALLS = {
    "ai.generatetext": "dogenerate",
    "ai.generateobject": "dogenerate",
    "ai.streamtext": "dostream",
    "ai.streamobject": "dostream",
}
VERCEL = Convention(
    "Vercel AI SDK",
    kinds={
        "ai.operationId": {
            **dict.fromkeys(_VERCEL_CALLS, SpanKind.CHAIN),
            **{f"{wrapper}.{call}": SpanKind.MODEL for wrapper, call in _VERCEL_CALLS.items()},
            **dict.fromkeys(["ai.embed", "ai.embed.doembed", "ai.embedmany", "ai.embedmany.doembed"], SpanKind.OTHER),
            "ai.toolcall": SpanKind.TOOL,
        }
    },
    keys={
        "conversation": build_conversation_keys(*_VERCEL_METADATA),
        "end_user": build_end_user_keys(*_VERCEL_METADATA),
        "model": ["ai.response.model", "ai.model.id"],
        "response_id": ["ai.response.id"],
        "inputs": ["ai.prompt.messages", "ai.prompt"],
        "tools": ["ai.prompt.tools"],
        "response_text": ["ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object"],
        "calls": ["ai.response.toolCalls", "ai.result.toolCalls"],
        "input_tokens": ["ai.usage.inputTokens", "ai.usage.promptTokens"],
        "output_tokens": ["ai.usage.outputTokens", "ai.usage.completionTokens"],
        "finish_reason": ["ai.response.finishReason"],
        "tool": ["ai.toolCall.name"],
        "call_id": ["ai.toolCall.id"],
        "input": ["ai.toolCall.args", "ai.toolCall.input"],
        "result": ["ai.toolCall.result", "ai.toolCall.output"],
    },
    missing_content_hint="leave recordInputs and recordOutputs on in telemetry (experimental_telemetry in AI SDK 6)",
    missing_conversation_id_hint=(
        "put conversationId in runtimeContext and in telemetry.includeRuntimeContext, and register "
        "new OpenTelemetry({ runtimeContext: true }); before AI SDK 7, in the metadata of experimental_telemetry"
    ),
    missing_prompt_hint="leave recordInputs on in telemetry (experimental_telemetry in AI SDK 6)",
)

GENAI = Convention(
    "OpenTelemetry GenAI",
    kinds={
        "gen_ai.operation.name": {
            **dict.fromkeys(["chat", "generate_content", "text_completion", "call_llm"], SpanKind.MODEL),
            "execute_tool": SpanKind.TOOL,
            "retrieval": SpanKind.RETRIEVAL,
            "invoke_agent": SpanKind.AGENT,
            "invoke_workflow": SpanKind.CHAIN,
            "create_agent": SpanKind.OTHER,
            "embeddings": SpanKind.OTHER,
        }
    },
    keys={
        "conversation": ["gen_ai.conversation.id"],
        "end_user": ["enduser.id"],
        "model": ["gen_ai.response.model", "gen_ai.request.model"],
        "response_id": ["gen_ai.response.id"],
        "system": ["gen_ai.system_instructions"],
        "inputs": ["gen_ai.input.messages", "gen_ai.prompt"],
        "outputs": ["gen_ai.output.messages", "gen_ai.completion"],
        "tools": ["gen_ai.tool.definitions"],
        "input_tokens": ["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"],
        "output_tokens": ["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"],
        "finish_reason": ["gen_ai.response.finish_reasons"],
        "tool": ["gen_ai.tool.name"],
        "call_id": ["gen_ai.tool.call.id"],
        "input": ["gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text"],
        "result": ["gen_ai.tool.call.result"],
        "documents": ["gen_ai.retrieval.documents"],
    },
    missing_content_hint=(
        "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY and "
        "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental (with OpenLLMetry, TRACELOOP_TRACE_CONTENT=true)"
    ),
    missing_conversation_id_hint="set the attribute gen_ai.conversation.id on a span around each turn",
    missing_prompt_hint=(
        "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, "
        "or set gen_ai.system_instructions yourself ([] when there is no prompt)"
    ),
)

_ASSOCIATION = "traceloop.association.properties"
OPENLLMETRY = Convention(
    "OpenLLMetry",
    kinds={
        "llm.request.type": {"chat": SpanKind.MODEL, "completion": SpanKind.MODEL, "embedding": SpanKind.OTHER},
        "traceloop.span.kind": {
            "workflow": SpanKind.CHAIN,
            "task": SpanKind.CHAIN,
            "agent": SpanKind.AGENT,
            "tool": SpanKind.TOOL,
        },
    },
    keys={
        "conversation": [f"{_ASSOCIATION}.{key}_id" for key in ("conversation", "session", "thread", "chat")],
        "end_user": [f"{_ASSOCIATION}.user_id"],
        "inputs": ["gen_ai.prompt.", "llm.prompts."],
        "outputs": ["gen_ai.completion.", "llm.completions."],
        "tools": ["llm.request.functions."],
        "finish_reason": ["gen_ai.completion.0.finish_reason"],
        "tool": ["traceloop.entity.name"],
        "input": ["traceloop.entity.input"],
        "result": ["traceloop.entity.output"],
    },
    missing_content_hint="set TRACELOOP_TRACE_CONTENT=true",
    missing_conversation_id_hint='call Traceloop.set_association_properties({"conversation_id": ID})',
    missing_prompt_hint="set TRACELOOP_TRACE_CONTENT=true",
)

LANGSMITH = Convention(
    "LangSmith",
    kinds={
        "langsmith.span.kind": {
            "llm": SpanKind.MODEL,
            "tool": SpanKind.TOOL,
            "retriever": SpanKind.RETRIEVAL,
            "chain": SpanKind.CHAIN,
            **dict.fromkeys(["embedding", "prompt", "parser"], SpanKind.OTHER),
        }
    },
    keys={
        "conversation": build_conversation_keys("langsmith.metadata."),
        "end_user": build_end_user_keys("langsmith.metadata."),
    },
    missing_content_hint="unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS",
    missing_conversation_id_hint="put thread_id in the metadata or the configurable of each run",
    missing_prompt_hint="unset LANGSMITH_HIDE_INPUTS",
    # It sends the input and output of every run in these, whether or not they are messages.
    renamed_keys={"gen_ai.prompt": "input.value", "gen_ai.completion": "output.value"},
)

LANGFUSE = Convention(
    "Langfuse",
    kinds={
        "langfuse.observation.type": {
            "generation": SpanKind.MODEL,
            "tool": SpanKind.TOOL,
            "retriever": SpanKind.RETRIEVAL,
            "agent": SpanKind.AGENT,
            **dict.fromkeys(["chain", "span"], SpanKind.CHAIN),
            **dict.fromkeys(["guardrail", "evaluator"], SpanKind.CHECK),
            **dict.fromkeys(["embedding", "event"], SpanKind.OTHER),
        }
    },
    keys={
        "conversation": ["langfuse.session.id", *build_conversation_keys("langfuse.trace.metadata.")],
        "end_user": ["langfuse.user.id", *build_end_user_keys("langfuse.trace.metadata.")],
        "model": ["langfuse.observation.model.name"],
        "parameters": ["langfuse.observation.model.parameters"],
        "usage": ["langfuse.observation.usage_details"],
        "input": ["langfuse.observation.input", "langfuse.trace.input"],
        "result": ["langfuse.observation.output", "langfuse.trace.output"],
    },
    missing_content_hint="give each generation the model's messages as its input, and the response as its output",
    missing_conversation_id_hint="wrap each turn in propagate_attributes(session_id=ID)",
    missing_prompt_hint="include the system message in the input of each generation",
)

MLFLOW = Convention(
    "MLflow",
    kinds={
        "mlflow.spanType": {
            **dict.fromkeys(["llm", "chat_model"], SpanKind.MODEL),
            "tool": SpanKind.TOOL,
            **dict.fromkeys(["retriever", "reranker"], SpanKind.RETRIEVAL),
            "agent": SpanKind.AGENT,
            **dict.fromkeys(["chain", "workflow", "task", "unknown"], SpanKind.CHAIN),
            **dict.fromkeys(["guardrail", "evaluator"], SpanKind.CHECK),
            **dict.fromkeys(["embedding", "parser", "memory"], SpanKind.OTHER),
        }
    },
    keys={
        "conversation": ["mlflow.trace.session"],
        "end_user": ["mlflow.trace.user"],
        "model": ["mlflow.llm.model"],
        "tools": ["mlflow.chat.tools"],
        "usage": ["mlflow.chat.tokenUsage"],
        "input": ["mlflow.spanInputs"],
        "result": ["mlflow.spanOutputs"],
    },
    missing_content_hint="turn on the autolog() of the model's client, or set the inputs and outputs of its span",
    missing_conversation_id_hint='call span.set_attribute("session.id", ID) on the span around each turn',
    missing_prompt_hint="include the system message in the inputs of the model's span",
)

# The SDK's own tracing follows the GenAI convention, with settings of its own.
ANTHROPIC = Convention(
    "Anthropic SDK",
    kinds={},
    keys={"result": ["anthropic.tool_result.content"], "finish_reason": ["anthropic.message.stop_reason"]},
    missing_content_hint="set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content",
    missing_conversation_id_hint=(
        'call client.with_options(open_telemetry={**client.open_telemetry, "conversation_id": ID})'
    ),
    missing_prompt_hint="keep a thread within one turn: only its first request holds the system prompt",
)

# Google ADK, Pydantic AI, Strands, Spring AI, Genkit and any-agent use custom attributes for content.
FRAMEWORKS = Convention(
    GENAI.name,
    kinds={
        "genkit:metadata:subtype": {
            "model": SpanKind.MODEL,
            **dict.fromkeys(["tool", "tool.v2"], SpanKind.TOOL),
            "retriever": SpanKind.RETRIEVAL,
            **dict.fromkeys(["flow", "util"], SpanKind.CHAIN),
            "embedder": SpanKind.OTHER,
        }
    },
    keys={
        "conversation": ["gcp.vertex.agent.session_id", "spring.ai.chat.client.conversation.id"],
        "tool": ["spring.ai.tool.definition.name"],
        "call_id": ["spring.ai.tool.call.id"],
        "system": ["system_prompt"],
        "inputs": ["gcp.vertex.agent.llm_request", "pydantic_ai.all_messages"],
        "outputs": ["gcp.vertex.agent.llm_response"],
        "input": [
            *("gcp.vertex.agent.tool_call_args", "tool_arguments", "gen_ai.tool.args"),
            *("spring.ai.tool.call.arguments", "genkit:input"),
        ],
        "result": [
            *("gcp.vertex.agent.tool_response", "tool_response", "final_result", "gen_ai.output"),
            *("spring.ai.tool.call.result", "genkit:output"),
        ],
    },
    missing_content_hint=GENAI.missing_content_hint,
    missing_conversation_id_hint=GENAI.missing_conversation_id_hint,
    missing_prompt_hint=GENAI.missing_prompt_hint,
)

CONVENTIONS = (OPENINFERENCE, VERCEL, LANGSMITH, GENAI, OPENLLMETRY, LANGFUSE, MLFLOW, ANTHROPIC, FRAMEWORKS)


# Pydantic AI ignores the environment variables that switch content on for other senders of the GenAI convention.
_PYDANTIC_AI = replace(
    GENAI,
    missing_content_hint="leave include_content on in Pydantic AI's InstrumentationSettings",
    missing_conversation_id_hint="pass conversation_id to agent.run()",
    missing_prompt_hint="give the agent instructions, and leave include_content on in its InstrumentationSettings",
)


_CONTENT_KEY = re.compile(
    r"(?:\A|[._:])(?:(?P<input>inputs?|args|arguments|parameters|params|query|request)|outputs?|results?|response|documents)"
    r"(?:[._](?:json|data|value|text))?\Z"
)


@lru_cache(maxsize=4096)
def classify_content_key(key: str) -> str:
    """Return `input` or `output` if the attribute `key` of an unknown convention is named like one, or else ""."""
    match = _CONTENT_KEY.search(key[-40:])
    return ("input" if match["input"] else "output") if match else ""


def find_sender_convention(span: Span, trace_spans: Iterable[Span]) -> Convention:
    """Return the convention whose hints apply to the sender of `span`.

    Some frameworks send the GenAI convention but have settings of their own. Other `trace_spans` reveal those.
    """
    convention = next((convention for convention in CONVENTIONS if convention.name == span.convention), GENAI)
    for other_span in trace_spans if convention is GENAI else ():
        if other_span.attributes.get("gen_ai.operation.name") == "agent_step":
            return VERCEL
        if "model_request_parameters" in other_span.attributes or any(
            key.startswith("pydantic_ai.") for key in other_span.attributes
        ):
            return _PYDANTIC_AI
    return convention
