"""Model calls that send only new messages, because the provider holds the earlier ones."""

from collections.abc import Iterator

from conversations.encoding.text import to_text
from conversations.parsers.json_values import get_first_value
from conversations.parsers.otlp.gaps import PROVIDER_CONTEXT_GAP
from conversations.parsers.otlp.spans import ModelMessage, Span, SpanKind
from conversations.parsers.otlp.tree import SpanNode
from conversations.schemas import REASONING_ROLE, build_held_history_gap

_PREVIOUS_ID_KEYS = ("previous_response_id", "previousResponseId", "previous_interaction_id")
# Request settings that name content which the provider stores.
_STORED_CONTEXT_KEYS = ("conversation", "cached_content", "cachedContent")


def get_previous_response_id(span: Span) -> str:
    attributes = span.attributes
    value = attributes.get("gen_ai.request.previous_response.id") or attributes.get(
        "gen_ai.request.previous_response_id"
    )
    if not value and (parameters := attributes.get("parameters")):
        thread = get_first_value(parameters, "thread")
        value = get_first_value(parameters, *_PREVIOUS_ID_KEYS) or get_first_value(thread, "previous_message_id")
    return to_text(value) if value else ""


def link_continuations(nodes: list[SpanNode]) -> None:
    """Set `continues` on each model call that continues an earlier one of `nodes`.

    It names that call's response, or its input begins with the result of a tool that the call requested.
    """
    nodes_by_response_id: dict[str, SpanNode] = {}
    nodes_by_call_id: dict[str, SpanNode] = {}
    for node in nodes:
        span = node.span
        if span.kind != SpanKind.MODEL:
            continue
        if nodes_by_response_id:
            node.continues = nodes_by_response_id.get(get_previous_response_id(span))
        if not node.continues and span.inputs and span.inputs[0].call_id:
            node.continues = nodes_by_call_id.get(span.inputs[0].call_id)
        node.system = node.continues.system if node.continues and span.system is None else span.system
        if span.response_id:
            nodes_by_response_id[span.response_id] = node
        for message in span.outputs:
            for call in message.calls:
                nodes_by_call_id[call.id] = node


def list_effective_inputs(node: SpanNode) -> list[ModelMessage]:
    """Return all the messages that the call of `node` was given, including those of the calls that it continues."""
    if not node.continues:
        return node.span.inputs
    parts = [node.span.inputs]
    while node.continues:
        node = node.continues
        parts += [message for message in node.span.outputs if message.role != REASONING_ROLE], node.span.inputs
    return [message for part in reversed(parts) for message in part]


def iter_provider_gaps(node: SpanNode) -> Iterator[str]:
    """Yield a gap for each part of the input of `node` that only the provider has."""
    span = node.span
    if node.continues:
        return
    if previous_id := get_previous_response_id(span):
        yield build_held_history_gap(previous_id)
    elif span.inputs and (span.inputs[0].role == "tool" or _may_continue_thread(span)):
        yield f"{PROVIDER_CONTEXT_GAP} (earlier messages)"
    if isinstance(parameters := span.attributes.get("parameters"), dict):
        yield from (f"{PROVIDER_CONTEXT_GAP} ({key})" for key in _STORED_CONTEXT_KEYS if parameters.get(key))
        if get_first_value(parameters.get("prompt"), "id"):
            yield f"{PROVIDER_CONTEXT_GAP} (a stored prompt)"


def uses_message_thread(span: Span) -> bool:
    return "anthropic.beta" in span.attributes and "message-threads" in to_text(span.attributes["anthropic.beta"])


def _may_continue_thread(span: Span) -> bool:
    """Detect a later request of an Anthropic thread. Its span names no thread, but only the first has the prompt."""
    return span.system is None and uses_message_thread(span)
