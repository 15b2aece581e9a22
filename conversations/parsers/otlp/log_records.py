"""GenAI content that is sent as log records.

A record is kept as a `Span` of the kind `LOG_RECORD`, whose parent is the span that it describes. It therefore waits,
is redacted and is erased as any span is. `join_log_records` moves its content to that parent when a turn is built.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from conversations.parsers.otlp.responses import mark_reasoning
from conversations.parsers.otlp.spans import ModelMessage, Span, SpanKind
from conversations.schemas import UNCERTAIN_REPLY_GAP

# The `Span.name` of a record: one input message, one alternative output, or any part of a whole call.
MESSAGE, CHOICE, DETAILS = "message", "choice", "details"
UNKNOWN_ORDER_GAP = (
    "the order of a model call's messages is unknown, because their log records have one timestamp and came in "
    "several requests; send them with a batch processor"
)
UNJOINED_RECORD_GAP = "content was sent as log records, but the span of its model call has not arrived"
_FIELDS_FROM_RECORDS = ("conversation", "end_user", "model", "response_id", "tools", "input_tokens", "output_tokens")


def link_simultaneous_records(records: list[Span]) -> list[Span]:
    """Return one request's `records` without repeats, each with the ID `KEY` or `KEY:PREVIOUS_KEY`.

    The Node instrumentations give all messages of a call one timestamp, so only the request has their order.
    """
    groups: dict[tuple[Any, ...], list[Span]] = defaultdict(list)
    for record in records:
        groups[record.trace_id, record.parent, _get_time_key(record)].append(record)
    linked_records = []
    for group in groups.values():
        occurrences, previous_key = Counter[str](), ""
        for record in _remove_repetition(group):
            # A user may say "yes" twice.
            key = f"{record.id}.{occurrences[record.id]}" if occurrences[record.id] else record.id
            occurrences[record.id] += 1
            record.id, previous_key = f"{key}:{previous_key}" if previous_key else key, key
            linked_records.append(record)
    return linked_records


def join_log_records(spans: Iterable[Span]) -> list[Span]:
    """Return the true spans among `spans`, with copies in place of those that log records add content to."""
    spans = list(spans)
    if not (records := [span for span in spans if span.kind == SpanKind.LOG_RECORD]):
        return spans
    records_by_span_id: dict[str, list[Span]] = defaultdict(list)
    for record in records:
        records_by_span_id[record.parent].append(record)
    spans = sorted((span for span in spans if span.kind != SpanKind.LOG_RECORD), key=lambda span: (span.start, span.id))
    for index, span in enumerate(spans):
        # The records of any other span could belong to several calls.
        if span.kind == SpanKind.MODEL and span.id in records_by_span_id:
            spans[index] = _build_joined_span(span, records_by_span_id.pop(span.id))
    if records_by_span_id and spans:
        spans[0] = replace(spans[0], gaps=[*spans[0].gaps, UNJOINED_RECORD_GAP])
    return spans


def _get_time_key(record: Span) -> tuple[str, int, int]:
    return record.name, record.start, record.end


def _remove_repetition(records: list[Span]) -> list[Span]:
    """Return the shortest prefix of which `records` is a repetition, as when a proxy batches a resent request."""
    digests = "".join(f"{record.id} " for record in records)
    return records[: (digests * 2).index(digests, 1) * len(records) // len(digests)]


def _build_joined_span(span: Span, records: list[Span]) -> Span:
    """Return a copy of `span` with the fields that it lacks taken from `records`."""
    span = replace(span, gaps=list(span.gaps), attributes=dict(span.attributes))
    ordered: dict[str, list[Span]] = {MESSAGE: [], CHOICE: [], DETAILS: []}
    unordered_names = set()
    for (name, *_), group in groupby(sorted(records, key=_get_time_key), _get_time_key):
        group_records, is_ordered = _order_simultaneous_records(list(group))
        ordered[name] += group_records
        if not is_ordered:
            unordered_names.add(name)
    ordered[CHOICE].sort(key=lambda record: record.attributes.get("index", 0))
    all_records = [*ordered[DETAILS], *ordered[MESSAGE], *ordered[CHOICE]]
    for name in _FIELDS_FROM_RECORDS:
        values = (getattr(source, name) for source in (span, *all_records))
        setattr(span, name, next((value for value in values if value not in (None, "", [])), getattr(span, name)))
    if not span.system and (prompts := [record.system for record in all_records if record.system is not None]):
        span.system = "\n\n".join(dict.fromkeys(filter(None, prompts)))
    if not span.inputs:
        span.inputs = next((record.inputs for record in ordered[DETAILS] if record.inputs), [])
    if not span.inputs:
        span.inputs = list(_iter_distinct_inputs(ordered[MESSAGE]))
        if MESSAGE in unordered_names:
            _reorder_inputs_by_role(span)
    if not span.outputs:
        # A streamed response has one record for each of its items.
        item_records = [record for record in ordered[DETAILS] if record.outputs]
        span.outputs = [message for record in item_records or ordered[CHOICE] for message in record.outputs]
        if len(item_records) > 1:
            answers = {message.text for message in span.outputs if message.role == "assistant" and message.text}
            if DETAILS in unordered_names and len(answers) > 1:
                span.add_gap(f"{UNCERTAIN_REPLY_GAP}: the order of a model call's answers is unknown")
            span.outputs = mark_reasoning(span.outputs, is_sequence=True)
    for record in all_records:
        if "finish_reason" in record.attributes:
            span.attributes.setdefault("finish_reason", record.attributes["finish_reason"])
        for gap in record.gaps:
            span.add_gap(gap)
    return span


def _order_simultaneous_records(records: list[Span]) -> tuple[list[Span], bool]:
    """Return the distinct `records` in the order that their IDs give, and whether that is the only possible order."""
    records_by_key: dict[str, Span] = {}
    links = set()
    for record in sorted(records, key=lambda record: record.id):
        key, _, previous_key = record.id.partition(":")
        records_by_key.setdefault(key, record)
        if previous_key:
            links.add((previous_key, key))
    next_keys = dict(links)
    # Each request contributes a chain. The one that starts with the system prompt is the first.
    first_keys = sorted(records_by_key.keys() - next_keys.values(), key=lambda key: not records_by_key[key].system)
    prompt_count = sum(bool(records_by_key[key].system) for key in first_keys)
    if len(set(next_keys.values())) == len(links) and (
        len(first_keys) == 1 or (len(first_keys), prompt_count) == (2, 1)
    ):
        keys = []
        for key in first_keys:
            while key in records_by_key:
                keys.append(key)
                key = next_keys.get(key, "")
        if len(keys) == len(records_by_key):
            return [records_by_key[key] for key in keys], True
    return list(records_by_key.values()), False


def _iter_distinct_inputs(records: list[Span]) -> Iterator[ModelMessage]:
    """Yield the input messages of `records`. Bedrock's instrumentation sends a tool result in two records."""
    answered_call_ids: set[str] = set()
    for message in (message for record in records for message in record.inputs):
        if message.role != "tool":
            answered_call_ids.clear()
        elif message.call_id in answered_call_ids:
            continue
        elif message.call_id:
            answered_call_ids.add(message.call_id)
        yield message


def _reorder_inputs_by_role(span: Span) -> None:
    """Give unordered `span.inputs` the order that their roles imply. Of several user messages, none is the question."""
    questions = [message for message in span.inputs if message.role == "user"]
    results_by_call_id = {message.call_id: message for message in span.inputs if message.role == "tool"}
    earlier_replies = [message for message in span.inputs if message.role == "assistant" and not message.calls]
    inputs = [*earlier_replies, *questions]
    if len(questions) > 1:
        span.add_gap(UNKNOWN_ORDER_GAP)
        inputs = []
    for message in span.inputs:
        if message.calls:
            call_ids = [call.id for call in message.calls]
            inputs += [message, *filter(None, (results_by_call_id.pop(call_id, None) for call_id in call_ids))]
    span.inputs = [*inputs, *results_by_call_id.values()]
