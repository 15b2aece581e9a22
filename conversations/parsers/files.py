"""Reading of JSON objects from a file (a single object, an array or JSON Lines) in bounded memory."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from conversations.encoding.tables import WORKBOOK_SIGNATURES, open_text, read_signature
from conversations.exceptions import InvalidInputError, extend_location
from conversations.parsers.chat_logs.columns import LogOptions, has_several_conversations
from conversations.parsers.json_stream import JsonStream, ValueTooLongError
from conversations.parsers.sources import iter_sources, translate_read_errors
from conversations.parsers.transcripts import is_message

# An object with more characters than this is split into parts of about this size along `SPLITTABLE_LISTS`.
PART_SIZE = 2**21
_SCOPE_LISTS: dict[str, Any] = {"scopeSpans": {"spans": {}}, "instrumentationLibrarySpans": {"spans": {}}}
# The list keys of OTLP and tau2 files. Each maps to the splittable lists nested in its items.
SPLITTABLE_LISTS: dict[str, Any] = {"resourceSpans": _SCOPE_LISTS, "batches": _SCOPE_LISTS, "simulations": {}}
# Keys that every part needs, so they must precede the list that is split.
SHARED_KEYS = ("resource", "info", "tasks")
# A long list of messages is checked at this length for being rows of a chat log, which need not be held in memory.
ROW_CHECK_LENGTH = 1_000

RecordIterator = Iterator[tuple[str, dict[str, Any]]]


def read_records(path: Path) -> RecordIterator:
    """Yield (location, object) for each JSON object in `path`, which may be gzipped or a zip archive."""
    for member, file in iter_sources(path, lambda note: None):
        for location, record in iter_json_records(file):
            yield extend_location(member, location), record


def is_json_file(file: IO[bytes]) -> bool:
    """Return whether `file` starts as a JSON object or array does, or is empty."""
    if read_signature(file).startswith(WORKBOOK_SIGNATURES):
        return False
    with open_text(file, errors="replace") as text:
        return JsonStream(text, 2**12).peek_character() in "{["


def iter_json_records(file: IO[bytes]) -> RecordIterator:
    """Yield (location, object) for each JSON object in `file`.

    A value that is not an object is yielded as `{}`, which matches no format. Error messages include the location; the
    caller adds the file name.
    """
    with translate_read_errors(), open_text(file) as text:
        yield from _iter_records(JsonStream(text, PART_SIZE))


def _iter_records(stream: JsonStream) -> RecordIterator:
    if not stream.peek_character():
        raise InvalidInputError("the file is empty")
    if stream.peek_character() not in "{[":
        yield "", {}
    is_first = True
    while stream.peek_character():
        location = f"line {stream.line_number}"
        try:
            value = stream.read_value(max_length=PART_SIZE)
        except ValueTooLongError:
            yield from _iter_long_document(stream, "" if is_first else location)
        else:
            yield from _iter_objects(value, "" if is_first and not stream.peek_character() else location)
        is_first = False


def _iter_objects(value: Any, location: str) -> RecordIterator:
    """Yield the records in `value`. A bare list of messages is one record."""
    if isinstance(value, dict):
        yield location, value
    elif isinstance(value, list) and value and is_message(value[0]):
        yield location, {"messages": value}
    elif isinstance(value, list) and "item" not in location:
        for item_number, item in enumerate(value, start=1):
            yield from _iter_objects(item, extend_location(location, f"item {item_number}"))
    elif value != []:
        yield location, {}


def _iter_long_document(stream: JsonStream, location: str) -> RecordIterator:
    if stream.peek_character() != "[":
        for part_number, part in enumerate(_iter_value_parts(stream, SPLITTABLE_LISTS), start=1):
            yield from _iter_objects(
                part, extend_location(location, f"part {part_number}") if part_number > 1 else location
            )
        return
    messages: list[Any] = []
    for item_number in stream.iter_array_items():
        for part in _iter_value_parts(stream, SPLITTABLE_LISTS):
            if messages or (item_number == 1 and is_message(part)):
                messages.append(part)
                if len(messages) % ROW_CHECK_LENGTH == 0 and has_several_conversations(
                    messages[-ROW_CHECK_LENGTH - 1 :], LogOptions()
                ):
                    for number, row in enumerate(messages, start=1):
                        yield from _iter_objects(row, extend_location(location, f"item {number}"))
                    messages = []
            else:
                yield from _iter_objects(part, extend_location(location, f"item {item_number}"))
    yield from _iter_objects(messages, location)


def _iter_value_parts(stream: JsonStream, splittable_lists: dict[str, Any]) -> Iterator[Any]:
    """Yield the next value. A long object is yielded repeatedly, each time with the next slice of its long list."""
    with suppress(ValueTooLongError):
        yield stream.read_value(
            max_length=PART_SIZE if splittable_lists and stream.peek_character() == "{" else float("inf")
        )
        return
    fields: dict[str, Any] = {}
    start_offset = part_start_offset = stream.position
    for key in stream.iter_object_keys():
        if key in SHARED_KEYS and part_start_offset > start_offset:
            raise InvalidInputError(
                f"line {stream.line_number}: in a file this long, {key!r} must come before the list beside it"
            )
        if key not in splittable_lists or stream.peek_character() != "[":
            fields[key] = stream.read_value()
            continue
        fields[key] = []
        for _ in stream.iter_array_items():
            for part in _iter_value_parts(stream, splittable_lists[key]):
                if fields[key] and stream.position - part_start_offset > PART_SIZE:
                    yield dict(fields)
                    fields[key], part_start_offset = [], stream.position
                fields[key].append(part)
    yield fields
