"""Langfuse's trace downloads, API responses and batch exports, with camelCase or snake_case keys."""

from collections.abc import Iterator
from typing import Any

from conversations.encoding.text import sanitize_text, to_text
from conversations.exceptions import InvalidInputError, add_error_context
from conversations.parsers.exports.spans import (
    Record,
    build_span,
    get_field,
    get_object,
    iter_objects,
    list_items,
    parse_timestamp,
)
from conversations.parsers.json_values import get_first_value, parse_embedded_json
from conversations.parsers.otlp.conventions import LANGFUSE
from conversations.parsers.otlp.identifiers import is_placeholder, normalize_identifier
from conversations.parsers.otlp.spans import Span, SpanKind

_OBSERVATION_TYPES = LANGFUSE.kinds["langfuse.observation.type"]
_TRACE_KEYS = {"sessionId", "session_id", "htmlPath", "html_path", "bookmarked", "observations"}
# Langfuse files a span's OpenTelemetry data under these keys of its metadata.
_OTEL_METADATA_KEYS = ("attributes", "resourceAttributes", "scope")


def is_langfuse(record: Record) -> bool:
    return bool(list_items(record, _is_item))


def read_langfuse(record: Record) -> list[Span]:
    return [span for item in list_items(record, _is_item) for span in _iter_item_spans(_decode_cells(item))]


def _is_item(record: Record) -> bool:
    return _is_observation(record) or _is_trace(record) or _is_trace(record.get("trace"))


def _decode_cells(record: Record) -> Record:
    """Undo the encodings of a CSV export: a string may be written as JSON, and null as `\\N`."""
    quoted_keys = (key for key, value in record.items() if isinstance(value, str) and value.startswith('"'))
    decoded = {key: parse_embedded_json(record[key]) for key in quoted_keys if key not in ("input", "output")}
    return record | decoded | {key: None for key, value in record.items() if value == "\\N"}


def _is_observation(record: Record) -> bool:
    return (
        to_text(record.get("type")).strip('"').lower() in _OBSERVATION_TYPES
        and "id" in record
        and not record.keys().isdisjoint(("traceId", "trace_id"))
        and not record.keys().isdisjoint(("startTime", "start_time"))
    )


def _is_trace(record: Any) -> bool:
    if not (isinstance(record, dict) and {"id", "timestamp"} <= record.keys()):
        return False
    # A chat log's row may have these keys too, but no tags.
    return "observations" in record or (
        "tags" in record and "role" not in record and "messages" not in record and not _TRACE_KEYS.isdisjoint(record)
    )


def _iter_item_spans(item: Record) -> Iterator[Span]:
    if _is_observation(item):
        # A row that lacks the trace's fields belongs under the trace's own row, which may be in another file.
        has_trace_fields = not item.keys().isdisjoint(("sessionId", "session_id"))
        yield _convert_observation(item, item, has_trace_span=not has_trace_fields)
        return
    if not _is_trace(trace := item.get("trace", item)):
        raise InvalidInputError("a record is neither a Langfuse trace nor an observation")
    listed = item.get("observations") or trace.get("observations")
    # A list of traces has only the IDs of their observations.
    listed = [entry for entry in listed if not isinstance(entry, str)] if isinstance(listed, list) else []
    observations = list(_iter_nested_observations(listed))
    roots = [observation for observation in observations if not _get_parent_id(observation)]
    # Since Langfuse adopted OpenTelemetry, a trace only repeats its root observation.
    has_trace_span = len(roots) != 1 or any(
        _decode_content(trace.get(key)) not in (None, _decode_content(roots[0].get(key))) for key in ("input", "output")
    )
    spans = [_convert_observation(observation, trace, has_trace_span=has_trace_span) for observation in observations]
    if has_trace_span:
        yield _convert_trace(trace, spans)
    yield from spans


def _iter_nested_observations(observations: list[Any]) -> Iterator[Record]:
    pending = list(iter_objects(observations, "observation"))
    while pending:
        yield (observation := pending.pop())
        if isinstance(children := observation.get("children"), list):
            parent = {"parentObservationId": observation.get("id")}
            pending += (parent | child for child in iter_objects(children, "observation"))


def _get_parent_id(observation: Record) -> Any:
    return get_field(observation, "parentObservationId", "parent_observation_id")


def _decode_content(value: Any) -> Any:
    """Return an input or output as a value. A download encodes it as JSON once, or for a trace twice."""
    for _ in range(2):
        value = parse_embedded_json(value)
    return None if value in ("", "null") else value


def _format_content(value: Any) -> str | None:
    return to_text(_decode_content(value)) or None


def _convert_trace(trace: Record, children: list[Span]) -> Span:
    with add_error_context(f"trace {to_text(trace['id'])[:40]}"):
        start = parse_timestamp(trace["timestamp"], "timestamp")
        span = build_span(
            LANGFUSE.name,
            trace_id=trace["id"],
            span_id=f"t-{trace['id']}",
            parent_id=None,
            name=trace.get("name"),
            start=min([start, *(child.start for child in children)]),
            end_time=None,
            attributes={
                "langfuse.observation.type": "span",
                "langfuse.trace.input": _format_content(trace.get("input")),
                "langfuse.trace.output": _format_content(trace.get("output")),
                "metadata": _get_user_metadata(trace),
            },
        )
    latency = trace.get("latency")
    duration = int(latency * 10**9) if isinstance(latency, int | float) and 0 < latency < 10**7 else 0
    span.end = max([start + duration, *(child.end for child in children)])
    return _set_trace_identifiers(span, trace)


def _convert_observation(observation: Record, trace: Record, *, has_trace_span: bool) -> Span:
    trace_id = get_field(observation, "traceId", "trace_id") or (trace.get("id") if trace is not observation else None)
    # The span's original attributes say more than the input and output that Langfuse derived from them.
    attributes = dict(get_object(get_object(observation, "metadata"), "attributes"))
    observation_type = to_text(observation.get("type")).lower()
    if observation_type == "span" and "gen_ai.tool.name" in attributes:
        observation_type = "tool"
    fields = {
        "langfuse.observation.type": observation_type,
        "langfuse.observation.input": _format_content(observation.get("input")),
        "langfuse.observation.output": _format_content(observation.get("output")),
        "langfuse.observation.model.name": get_field(observation, "model", "providedModelName", "provided_model_name"),
        "langfuse.observation.model.parameters": get_object(observation, "modelParameters", "model_parameters") or None,
        "langfuse.observation.usage_details": _read_usage(observation),
        "metadata": _get_user_metadata(observation),
    }
    for key in ("langfuse.trace.input", "langfuse.trace.output"):
        attributes.pop(key, None)
    attributes |= {key: value for key, value in fields.items() if value is not None}
    has_failed = observation.get("level") == "ERROR"
    with add_error_context(f"observation {to_text(observation.get('id'))[:40]}"):
        span = build_span(
            LANGFUSE.name,
            trace_id=trace_id,
            span_id=observation.get("id"),
            parent_id=_get_parent_id(observation) or (f"t-{trace_id}" if has_trace_span else None),
            name=observation.get("name"),
            start=parse_timestamp(get_field(observation, "startTime", "start_time"), "startTime"),
            end_time=get_field(observation, "endTime", "end_time"),
            attributes=attributes,
            error=(get_field(observation, "statusMessage", "status_message") or "failed") if has_failed else None,
        )
    content = _decode_content(observation.get("input"))
    if span.kind in (SpanKind.AGENT, SpanKind.CHAIN) and isinstance(system := get_first_value(content, "system"), str):
        span.system = span.system or system
    elif span.system == "" and (isinstance(content, str) or get_first_value(content, "content") is not None):
        # The input is one message, not the whole request, so it does not show that there was no system prompt.
        span.system = None
    return _set_trace_identifiers(span, trace)


def _read_usage(observation: Record) -> Record | None:
    """Return the token counts. Langfuse splits cached and reasoning tokens off, and writes 0 for an unknown count."""
    usage = get_object(observation, "usageDetails", "usage_details") or get_object(observation, "usage")
    counts = {
        direction: sum(count for key, count in usage.items() if direction in key.split("_") and type(count) is int)
        for direction in ("input", "output")
    }
    return counts if any(counts.values()) else None


def _get_user_metadata(record: Record) -> Record | None:
    metadata = get_object(record, "metadata")
    return {key: value for key, value in metadata.items() if key not in _OTEL_METADATA_KEYS} or None


def _set_trace_identifiers(span: Span, trace: Record) -> Span:
    """Apply the session and the user that Langfuse shows, which take precedence over any in the attributes."""
    for name, keys in {"conversation": ("sessionId", "session_id"), "end_user": ("userId", "user_id")}.items():
        if (value := get_field(trace, *keys)) is not None and not is_placeholder(value):
            setattr(span, name, normalize_identifier(sanitize_text(to_text(value))))
    return span
