"""Phoenix's spans: its UI's downloads, its REST API's pages, and its client's lists and dataframes."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from pydantic.alias_generators import to_camel

from conversations.encoding.text import MAX_NESTING_DEPTH, to_text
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
from conversations.parsers.otlp.decode import decode_json
from conversations.parsers.otlp.spans import Span

SOURCE = "Phoenix"
_to_camel_case = lru_cache(maxsize=256)(to_camel)
_COLUMN_PREFIX = "attributes."
# The attributes that hold one JSON value. Phoenix nests all the others, which OpenInference sends flattened.
_JSON_VALUE_SUFFIXES = (
    *(".value", "metadata", "json_schema", "parameters", ".arguments", ".content", ".text", ".variables"),
    *(".messages", ".system_instructions", ".definitions", ".result"),
)
# The dataframe columns that `to_csv` writes as Python literals.
_LITERAL_COLUMNS = {
    *("events", "attributes.metadata", "attributes.llm.tools", "attributes.gen_ai"),
    *("attributes.llm.input_messages", "attributes.llm.output_messages", "attributes.retrieval.documents"),
    *("attributes.reranker.input_documents", "attributes.reranker.output_documents"),
}


def is_phoenix(record: Record) -> bool:
    return bool(list_items(record, _is_item))


def read_phoenix(record: Record) -> list[Span]:
    items = list_items(record, _is_item)
    if "resource_spans" in record:
        return _decode_otlp(record)
    if _is_otlp_span(items[0]):
        return _decode_otlp({"resource_spans": [{"scope_spans": [{"spans": items}]}]})
    if isinstance(row_keys := record.get("context.trace_id"), dict):
        # This is the default layout of `DataFrame.to_json`.
        columns = {name: get_object(record, name) for name in record}
        items = [{name: cells.get(key) for name, cells in columns.items()} for key in row_keys]
    return list(map(_convert_span, items))


def _is_item(record: Record) -> bool:
    return (
        "resource_spans" in record
        or "context.trace_id" in record
        or _is_otlp_span(record)
        or ("span_kind" in record and "trace_id" in get_object(record, "context"))
    )


def _is_otlp_span(record: Record) -> bool:
    return {"trace_id", "span_id", "start_time_unix_nano"} <= record.keys()


def _decode_otlp(request: Record) -> list[Span]:
    decoded = decode_json(_convert_to_otlp_json(request))
    if decoded.rejections:
        raise InvalidInputError(decoded.rejections[0])
    return decoded.spans


def _convert_to_otlp_json(value: Any, depth: int = 0) -> Any:
    """Convert Phoenix's spelling of OTLP, which has snake_case keys and a null for each unset field."""
    _check_depth(depth)
    if isinstance(value, list):
        return [_convert_to_otlp_json(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {
            _to_camel_case(key): _convert_to_otlp_json(item, depth + 1)
            for key, item in value.items()
            if item is not None
        }
    return value


def _convert_span(row: Record) -> Span:
    context = get_object(row, "context")
    span_id = get_field(row, "context.span_id") or context.get("span_id")
    with add_error_context(f"span {to_text(span_id)[:40]}"):
        row = row | {column: _parse_literal(row[column], column) for column in _LITERAL_COLUMNS & row.keys()}
        nested_attributes = get_object(row, "attributes") | {
            column.removeprefix(_COLUMN_PREFIX): value
            for column, value in row.items()
            # NaN marks an empty cell of a dataframe.
            if column.startswith(_COLUMN_PREFIX) and value != "" and value == value
        }
        attributes = dict(pair for key, value in nested_attributes.items() for pair in _flatten_attribute(key, value))
        if metadata_keys := [key for key in attributes if key.startswith("metadata.")]:
            attributes["metadata"] = {key.removeprefix("metadata."): attributes.pop(key) for key in metadata_keys}
        if (kind := get_field(row, "span_kind")) != "UNKNOWN":
            attributes["openinference.span.kind"] = attributes.get("openinference.span.kind") or kind
        for key in ("llm.token_count.prompt", "llm.token_count.completion"):
            # A dataframe makes floats of a column with empty cells.
            if isinstance(attributes.get(key), str):
                attributes[key] = attributes[key].removesuffix(".0")
        events, parent_id = row.get("events"), row.get("parent_id")
        return build_span(
            SOURCE,
            trace_id=get_field(row, "context.trace_id") or context.get("trace_id"),
            span_id=span_id,
            parent_id=None if isinstance(parent_id, float) else parent_id,
            name=row.get("name"),
            start=parse_timestamp(row.get("start_time"), "start_time"),
            end_time=row.get("end_time"),
            attributes=attributes,
            error=(get_field(row, "status_message") or "failed") if row.get("status_code") == "ERROR" else None,
            events=[
                (to_text(event.get("name")), get_object(event, "attributes"))
                for event in iter_objects(events if isinstance(events, list) else (), "event")
            ],
        )


def _parse_literal(value: Any, column: str) -> Any:
    if not (isinstance(value, str) and value.startswith(("[{'", "{'"))):
        return value
    try:
        return ast.literal_eval(value)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise InvalidInputError(f"{column} cannot be read; save the dataframe with to_json instead") from None


def _flatten_attribute(key: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    _check_depth(depth)
    if isinstance(value, dict | list) and key.endswith(_JSON_VALUE_SUFFIXES):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _flatten_attribute(f"{key}.{name}", item, depth + 1)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for index, item in enumerate(value):
            yield from _flatten_attribute(f"{key}.{index}", item, depth + 1)
    elif value is not None:
        yield key, value


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING_DEPTH:
        raise InvalidInputError(f"a value is nested more than {MAX_NESTING_DEPTH} levels deep")
