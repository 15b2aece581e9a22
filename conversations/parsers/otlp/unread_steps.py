"""Detection of work in a trace that probably ran a tool, but that no convention describes."""

from collections.abc import Iterator

from conversations.parsers.messages.raw_text import has_tool_request
from conversations.parsers.otlp.conventions import classify_content_key
from conversations.parsers.otlp.dialogue import Dialogue
from conversations.parsers.otlp.spans import SpanKind
from conversations.parsers.otlp.tree import SpanNode, collect_ancestors

UNKNOWN_SPAN_GAP = "a span of an unknown kind has an input and an output; set gen_ai.operation.name on it"
TEXT_TOOL_REQUEST_GAP = "a model requested a tool in its text, and no span records that call"

_UNSPECIFIC_KINDS = (SpanKind.OTHER, SpanKind.CHAIN)


def iter_unread_step_gaps(nodes: list[SpanNode], dialogue: Dialogue) -> Iterator[str]:
    """Yield a gap for each kind of step in `nodes` whose result is missing from the evidence."""
    unknown_nodes = [node for node in nodes if not node.span.convention and _is_unknown_step(node)]
    if unknown_nodes:
        wrappers = collect_ancestors(node for node in nodes if node.span.kind not in _UNSPECIFIC_KINDS)
        if any(node not in wrappers and node.span is not dialogue.reply_span for node in unknown_nodes):
            yield UNKNOWN_SPAN_GAP
    if not any(node.span.kind == SpanKind.TOOL for node in nodes) and any(
        has_tool_request(node.span.response_message.text)
        for node in nodes
        if node.span.kind == SpanKind.MODEL and node.span is not dialogue.main_call
    ):
        yield TEXT_TOOL_REQUEST_GAP


def _is_unknown_step(node: SpanNode) -> bool:
    span = node.span
    if node.is_internal or span.is_root or span.kind not in _UNSPECIFIC_KINDS:
        return False
    directions = set(map(classify_content_key, span.attributes))
    return (span.input is not None or "input" in directions) and (span.result is not None or "output" in directions)
