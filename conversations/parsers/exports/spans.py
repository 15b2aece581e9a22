"""Conversion of another tracing tool's records to spans, so that one assembly makes the turn for every way in."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from conversations.encoding.text import sanitize_json, to_text
from conversations.exceptions import InvalidInputError
from conversations.parsers.json_values import find_object_list_key, parse_embedded_json
from conversations.parsers.otlp.events import Event
from conversations.parsers.otlp.normalize import normalize_span
from conversations.parsers.otlp.spans import EXPORT_SOURCE_KEY, Span

Record = dict[str, Any]

# Column names without case or separators, so that a renamed export is refused and not read as a chat log.
_HEADER_SIGNATURES = [
    {"id", "traceid", "type", "starttime"},
    {"id", "timestamp", "tags", "bookmarked", "sessionid"},
    *({id_key, "runtype", "starttime"} for id_key in ("id", "runid")),
    {"contexttraceid", "contextspanid"},
]
_SEPARATORS = re.compile(r"[\W_]")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The minimum, in 2001, keeps a spreadsheet's day number from being read as seconds since the epoch.
_MIN_NANOSECONDS, _MAX_NANOSECONDS = 10**18, 2**63
_DATETIME_ADAPTER = TypeAdapter(datetime)
_HEX_DIGITS = re.compile("[0-9a-f]+")


def list_items(record: Record, is_item: Callable[[Record], bool]) -> list[Record]:
    """Return `record` if it satisfies `is_item`, else the items that it lists, as an API's page does, else []."""
    if is_item(record):
        return [record]
    key = find_object_list_key(record)
    return record[key] if key and is_item(record[key][0]) else []


def is_export_header(names: Iterable[str]) -> bool:
    """Return whether a table with the columns `names` holds a tracing tool's spans, not a chat log."""
    return _matches_signature(tuple(names))


@lru_cache(maxsize=8)
def _matches_signature(names: tuple[str, ...]) -> bool:
    name_set = {_SEPARATORS.sub("", name).lower() for name in names}
    return any(columns <= name_set for columns in _HEADER_SIGNATURES)


def iter_objects(items: Iterable[Any], noun: str) -> Iterator[Record]:
    for item in items:
        if not isinstance(item, dict):
            raise InvalidInputError(f"each {noun} must be an object")
        yield item


def get_field(record: Record, *keys: str) -> Any:
    """Return the first of `keys` that has a value. A table has "" where JSON has null."""
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)


def get_object(record: Record, *keys: str) -> Record:
    """Return the object in the first of `keys`, which may be JSON in a string, or else an empty one."""
    value = parse_embedded_json(get_field(record, *keys))
    return value if isinstance(value, dict) else {}


def parse_timestamp(value: Any, field_name: str) -> int:
    """Return nanoseconds since the Unix epoch. These tools write UTC, with or without an offset."""
    try:
        timestamp = _DATETIME_ADAPTER.validate_python(value)
    except (ValidationError, UnicodeError):
        raise InvalidInputError(f"{field_name} must be an ISO 8601 time, not {to_text(value)[:40]!r}") from None
    elapsed = timestamp.replace(tzinfo=timestamp.tzinfo or UTC) - _EPOCH
    if not _MIN_NANOSECONDS < (nanoseconds := elapsed // timedelta(microseconds=1) * 1000) < _MAX_NANOSECONDS:
        raise InvalidInputError(f"{field_name} is out of range; write it as an ISO 8601 time")
    return nanoseconds


def build_span(
    source: str,
    *,
    trace_id: Any,
    span_id: Any,
    parent_id: Any,
    name: Any,
    start: int,
    end_time: Any,
    attributes: Record,
    error: Any = None,
    events: Iterable[Event] = (),
) -> Span:
    """Return a normalized span. `source` names the tool, and null `attributes` are left out."""
    try:
        attributes, name, error, event_pairs = sanitize_json([attributes, to_text(name), to_text(error), list(events)])
    except ValueError as cause:
        raise InvalidInputError(f"a value {cause}") from None
    span = Span(
        trace_id=_convert_id(trace_id, 32, "the trace's id"),
        id=_convert_id(span_id, 16, "id"),
        parent=_convert_id(parent_id, 16, "the parent's id") if parent_id else "",
        name=name,
        start=start,
        end=max(start, parse_timestamp(end_time, "the end time")) if end_time else start,
        attributes={key: value for key, value in attributes.items() if value is not None},
        resource={} if parent_id else {EXPORT_SOURCE_KEY: source},
        error=error,
    )
    return normalize_span(span, event_pairs)


def _convert_id(value: Any, digit_count: int, description: str) -> str:
    """Return an OTLP ID. One that already is, or a trace's UUID, keeps its digits, so that live spans of it merge."""
    if type(value) not in (str, int) or value == "":
        raise InvalidInputError(f"{description} is missing")
    digits = str(value).lower().replace("-", "")
    if len(digits) == digit_count and _HEX_DIGITS.fullmatch(digits):
        return digits
    # A root run and its trace share one ID. Equal hashes would mark the trace as an evaluation attempt.
    return hashlib.sha256(f"{digit_count}/{value}".encode(errors="replace")).hexdigest()[:digit_count]
