"""The request and the output of each model call, read from its span.

Spans are stored for late arrivals anyway, so this runs when a trace is read, and intake stores nothing twice.
"""

from collections.abc import Iterable
from typing import Any

from conversations.parsers.otlp.continuation import get_previous_response_id, link_continuations
from conversations.parsers.otlp.spans import ModelMessage, Span, SpanKind
from conversations.parsers.otlp.tree import SpanNode, build_tree
from conversations.schemas import CallMessage, ModelCall, Trace

_SETTING_PREFIXES = ("gen_ai.request.", "ai.settings.", "llm.request.")
# Attributes under those prefixes that the model never receives.
_NON_SETTING_PREFIXES = ("context.", "runtimeContext.", "maxRetries", "previous_response", "type")
_SETTINGS_BY_ATTRIBUTE = {
    "ai.prompt.toolChoice": "tool_choice",
    "anthropic.thinking.type": "thinking.type",
    "anthropic.thinking.budget_tokens": "thinking.budget_tokens",
    "gen_ai.output.type": "output_type",
    "langsmith.metadata.ls_temperature": "temperature",
    "langsmith.metadata.ls_max_tokens": "max_tokens",
}


def attach_model_calls(trace: Trace, spans: Iterable[Span]) -> Trace:
    """Return a copy of `trace`, which was assembled from `spans`, with `call` set on each model call's step."""
    nodes = build_tree(spans)
    link_continuations(nodes)
    calls_by_span_id = {node.span.id: _build_call(node, trace) for node in nodes if node.span.kind == SpanKind.MODEL}
    steps = [
        step.model_copy(update={"call": calls_by_span_id[step.span_id]}) if step.span_id in calls_by_span_id else step
        for step in trace.steps
    ]
    return trace.model_copy(update={"steps": steps})


def _build_call(node: SpanNode, trace: Trace) -> ModelCall:
    span = node.span
    call = ModelCall(
        messages=list(map(_build_message, span.inputs)),
        output=list(map(_build_message, span.outputs)),
        settings=_collect_settings(span),
    )
    if previous_id := node.continues.span.response_id if node.continues else get_previous_response_id(span):
        call["previous_response_id"] = previous_id
    system = node.system
    if system is None and not node.is_internal:
        # Strands reports the prompt on the agent's span.
        system = next((other.span.system for other in node.iter_ancestors() if other.span.system is not None), None)
    if previous_id or system != trace.system_prompt:
        call["system_prompt"] = system
    if span.tools if previous_id else span.tools != trace.tools:
        call["tools"] = span.tools
    return call


def _build_message(message: ModelMessage) -> CallMessage:
    result = CallMessage(role=message.role, content=message.text)
    if message.calls:
        result["tool_calls"] = [
            {"id": call.id, "name": call.name, "arguments": call.arguments} for call in message.calls
        ]
    if message.call_id:
        result["tool_call_id"] = message.call_id
    if message.tool:
        result["name"] = message.tool
    if message.failed:
        result["is_error"] = True
    return result


def _collect_settings(span: Span) -> dict[str, Any]:
    settings = {}
    for key, value in span.attributes.items():
        if key in _SETTINGS_BY_ATTRIBUTE:
            settings[_SETTINGS_BY_ATTRIBUTE[key]] = value
        elif key.startswith(_SETTING_PREFIXES) and not (name := key.split(".", 2)[2]).startswith(_NON_SETTING_PREFIXES):
            settings[name] = value
    if isinstance(parameters := span.attributes.get("parameters"), dict):
        settings |= {key: value for key, value in parameters.items() if key != "previous_response_id"}
    return {key: value for key, value in settings.items() if value is not None}
