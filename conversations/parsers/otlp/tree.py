"""The span tree of a trace. A call that two instrumentations both recorded appears once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from conversations.parsers.otlp.log_records import join_log_records
from conversations.parsers.otlp.spans import ModelMessage, Span, SpanKind

# Model output inside spans of these kinds is not addressed to the user.
INTERNAL_KINDS = (SpanKind.TOOL, SpanKind.RETRIEVAL, SpanKind.CHECK)
WRAPPER_KINDS = (SpanKind.AGENT, SpanKind.CHAIN)


@dataclass(slots=True, eq=False)
class SpanNode:
    span: Span
    parent: "SpanNode | None" = None
    depth: int = 0
    is_internal: bool = False
    # The number of enclosing agent spans, and the ID of the innermost one.
    agent_depth: int = 0
    agent_span_id: str = ""
    # For a model call: the call whose messages the provider prepends, and the system prompt that is in effect.
    continues: "SpanNode | None" = None
    system: str | None = None

    def iter_ancestors(self) -> Iterator["SpanNode"]:
        node = self.parent
        while node:
            yield node
            node = node.parent


def build_tree(spans: Iterable[Span]) -> list[SpanNode]:
    """Return deduplicated nodes in order of start time, without modifying `spans`."""
    nodes = _link_nodes(sorted(join_log_records(spans), key=lambda span: (span.start, span.id)))
    duplicates = _merge_nested_duplicates(nodes)
    nodes = sorted(
        (node for node in nodes if node not in duplicates), key=lambda node: (node.span.start, node.depth, node.span.id)
    )
    duplicates |= _merge_adjacent_duplicates(nodes)
    if not duplicates:
        return nodes
    nodes = [node for node in nodes if node not in duplicates]
    for node in nodes:
        while node.parent and node.parent in duplicates:
            node.parent = node.parent.parent
    return nodes


def collect_ancestors(nodes: Iterable[SpanNode]) -> set[SpanNode]:
    ancestors: set[SpanNode] = set()
    for node in nodes:
        for ancestor in node.iter_ancestors():
            if ancestor in ancestors:
                break
            ancestors.add(ancestor)
    return ancestors


def _link_nodes(spans: list[Span]) -> list[SpanNode]:
    """Return nodes with parents before children. A span whose parent is missing, or that is in a cycle, is a root."""
    span_ids = {span.id for span in spans}
    children_by_parent_id = defaultdict(list)
    for span in spans:
        children_by_parent_id[span.parent].append(span)
    nodes: dict[str, SpanNode] = {}
    for root in sorted(spans, key=lambda span: span.parent in span_ids):
        stack = [] if root.id in nodes else [SpanNode(root)]
        while stack:
            node = stack.pop()
            span = node.span
            nodes[span.id] = node
            is_internal, is_agent = node.is_internal or span.kind in INTERNAL_KINDS, span.kind == SpanKind.AGENT
            stack += (
                SpanNode(
                    child,
                    node,
                    node.depth + 1,
                    is_internal,
                    node.agent_depth + is_agent,
                    span.id if is_agent else node.agent_span_id,
                )
                for child in children_by_parent_id[span.id]
                if child.id not in nodes
            )
    return list(nodes.values())


def _merge_nested_duplicates(nodes: list[SpanNode]) -> set[SpanNode]:
    """Merge each call with its only nested call of the same kind, and return the merged inner nodes.

    A model call that contains several model calls becomes a chain.
    """
    nearest_typed_node: dict[SpanNode | None, SpanNode | None] = {None: None}
    inner_nodes_by_outer: dict[SpanNode, list[SpanNode]] = defaultdict(list)
    for node in nodes:
        outer = nearest_typed_node[node.parent]
        nearest_typed_node[node] = outer if node.span.kind == SpanKind.OTHER else node
        if outer and outer.span.kind == node.span.kind and outer.span.tool == node.span.tool:
            inner_nodes_by_outer[outer].append(node)
    duplicates = set()
    for outer, inner in reversed(inner_nodes_by_outer.items()):
        inner = [node for node in inner if node.span.kind == outer.span.kind]
        if (
            len(inner) == 1
            and outer.span.kind in (SpanKind.MODEL, SpanKind.TOOL, SpanKind.RETRIEVAL)
            and _may_be_same_call(outer.span, inner[0].span)
        ):
            _merge_span_into(outer, inner[0].span)
            duplicates.add(inner[0])
        elif outer.span.kind == SpanKind.MODEL:
            outer.span = replace(outer.span, kind=SpanKind.CHAIN)
    return duplicates


def _may_be_same_call(outer: Span, inner: Span) -> bool:
    if outer.kind == SpanKind.MODEL:
        return True
    if outer.kind == SpanKind.RETRIEVAL:
        # LlamaIndex traces both `retrieve` and the `_retrieve` that implements it.
        return outer.name.replace("_", "") == inner.name.replace("_", "")
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id
    return bool(outer.tool) or outer.name == inner.name


def _merge_adjacent_duplicates(nodes: list[SpanNode]) -> set[SpanNode]:
    """Merge calls that were recorded twice without being nested, and return the later node of each pair."""
    latest_nodes_by_key: dict[tuple[object, ...], SpanNode] = {}
    duplicates = set()
    unanswered_call: SpanNode | None = None
    for node in nodes:
        span = node.span
        if span.kind == SpanKind.MODEL:
            response = span.response_message
            output = (
                (response.text.strip(), *(call.name for call in response.calls))
                if response.text or response.calls
                else None
            )
            match_keys = [(span.kind, "id", span.response_id), (span.kind, "output", output)]
        elif span.kind == SpanKind.TOOL:
            match_keys = [(span.kind, span.tool, span.call_id)]
        else:
            continue
        match_keys = [match_key for match_key in match_keys if match_key[-1]]
        candidates = [latest_nodes_by_key[match_key] for match_key in match_keys if match_key in latest_nodes_by_key]
        # A retry starts after the first attempt ends, so a non-overlapping span is a duplicate only if all keys match.
        matches_all_keys = len(candidates) == 2 and candidates[0] is candidates[1]
        original = next(
            (
                candidate
                for candidate in candidates
                if (matches_all_keys or span.start < candidate.span.end) and _are_compatible(candidate.span, span)
            ),
            None,
        )
        if span.kind == SpanKind.MODEL:
            if not original and unanswered_call and _completes_call(span, unanswered_call.span):
                original = unanswered_call
            unanswered_call = None if span.outputs or span.error else original or node
        if original:
            _merge_span_into(original, span)
            original.span.end = max(original.span.end, span.end)
            duplicates.add(node)
        latest_nodes_by_key.update(dict.fromkeys(match_keys, original or node))
    return duplicates


def _completes_call(span: Span, request_span: Span) -> bool:
    """Detect the record of a streamed response, which follows the span that ended when the stream opened."""
    is_same_request = bool(span.inputs) and (span.inputs, span.system) == (request_span.inputs, request_span.system)
    is_same_call = span.start == span.end or span.start < request_span.end
    return is_same_request and is_same_call and bool(span.outputs) and _are_compatible(request_span, span)


def _are_compatible(span: Span, other: Span) -> bool:
    if span.response_id and other.response_id:
        return span.response_id == other.response_id
    return span.model in other.model or other.model in span.model


def _merge_span_into(node: SpanNode, other: Span) -> None:
    """Merge `other` into a copy of `node.span`, keeping the more complete value of each field."""
    merged = node.span = replace(node.span)
    merged.inputs = max(merged.inputs, other.inputs, key=_estimate_content_size)
    merged.outputs = max(merged.outputs, other.outputs, key=_estimate_content_size)
    merged.system = max(merged.system, other.system, key=lambda text: -1 if text is None else len(text))
    merged.model = max(merged.model, other.model, key=len)
    for name in ("tools", "response_id", "call_id", "conversation", "end_user", "error"):
        setattr(merged, name, getattr(merged, name) or getattr(other, name))
    for name in ("input", "result", "input_tokens", "output_tokens"):
        if getattr(merged, name) is None:
            setattr(merged, name, getattr(other, name))
    merged.gaps = [*merged.gaps, *other.gaps]
    merged.dropped_attributes += other.dropped_attributes
    merged.attributes = other.attributes | merged.attributes


def _estimate_content_size(messages: list[ModelMessage]) -> int:
    return sum(1 + len(message.text) + 100 * len(message.calls) for message in messages)
