"""Decoding of the attributes, values and IDs that all OTLP signals share, from protobuf and from OTLP JSON."""

import base64
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from conversations.encoding.text import sanitize_json, sanitize_text
from conversations.exceptions import InvalidInputError

MAX_VALUE_NESTING = 30


def decode_attributes(pairs: Iterable[Any], depth: int = 0) -> dict[str, Any]:
    """Decode `KeyValue` messages. Protobuf strings are valid Unicode, so only those with a NUL need sanitizing."""
    attributes = {}
    for pair in pairs:
        key, text = pair.key, pair.value.string_value
        if text and "\0" not in text and "\0" not in key:
            attributes[key] = text
        else:
            attributes[sanitize_text(key)] = decode_value(pair.value, depth)
    return attributes


def decode_value(value: Any, depth: int) -> Any:
    if text := value.string_value:
        return sanitize_text(text)
    _check_depth(depth)
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [decode_value(item, depth + 1) for item in value.array_value.values]
        case "kvlist_value":
            return decode_attributes(value.kvlist_value.values, depth + 1)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case "int_value":
            return value.int_value
        case field_name:
            return sanitize_json(getattr(value, field_name))


def decode_json_attributes(container: dict[str, Any], key: str, depth: int = 0) -> dict[str, Any]:
    return {
        read_string(pair, "key"): decode_json_value(read_object(pair, "value"), depth)
        for pair in read_objects(container, key)
    }


def decode_json_value(value: dict[str, Any], depth: int) -> Any:
    if value.get("stringValue") is not None:
        return read_string(value, "stringValue")
    _check_depth(depth)
    if value.get("intValue") is not None:
        return read_integer(value, "intValue", minimum=-math.inf, maximum=math.inf)
    if value.get("doubleValue") is not None:
        with _convert_type_errors("doubleValue", "a number"):
            return sanitize_json(float(value["doubleValue"]))
    if value.get("boolValue") is not None:
        return value["boolValue"] in (True, "true")
    if "arrayValue" in value:
        return [decode_json_value(item, depth + 1) for item in read_objects(read_object(value, "arrayValue"), "values")]
    if "kvlistValue" in value:
        return decode_json_attributes(read_object(value, "kvlistValue"), "values", depth + 1)
    return read_string(value, "bytesValue") or None


def read_list(container: dict[str, Any], key: str) -> list[Any]:
    if isinstance(items := container.get(key) or [], list):
        return items
    raise InvalidInputError(f"{key} must be a list")


def read_objects(container: dict[str, Any], key: str) -> list[dict[str, Any]]:
    if all(isinstance(item, dict) for item in read_list(container, key)):
        return read_list(container, key)
    raise InvalidInputError(f"{key} must be a list of objects")


def read_object(container: dict[str, Any], key: str) -> dict[str, Any]:
    if isinstance(value := container.get(key) or {}, dict):
        return value
    raise InvalidInputError(f"{key} must be an object")


def read_string(container: dict[str, Any], key: str) -> str:
    if isinstance(value := container.get(key) or "", str):
        return sanitize_text(value)
    raise InvalidInputError(f"{key} must be a string")


def read_integer(container: dict[str, Any], key: str, minimum: float = 0, maximum: float = 2**64 - 1) -> int:
    value = container.get(key) or 0
    if type(value) is not int:
        with _convert_type_errors(key, "an integer"):
            value = int(value)
    if not minimum <= value <= maximum:
        raise InvalidInputError(f"{key} is out of range")
    return value


def read_id_bytes(container: dict[str, Any], key: str, byte_count: int) -> bytes:
    """Read an ID in hex, as OTLP specifies, or in the shorter base64 that protobuf's JSON printer emits."""
    text = read_string(container, key)
    with _convert_type_errors(key, f"{2 * byte_count} hex digits"):
        return bytes.fromhex(text) if len(text) == 2 * byte_count else base64.b64decode(text, b"-_", validate=True)


def format_id(value: bytes, byte_count: int, key: str) -> str:
    if len(value) != byte_count or not any(value):
        raise InvalidInputError(f"{key} must be {byte_count} bytes ({2 * byte_count} hex digits), not all zero")
    return value.hex()


def format_parent_id(value: bytes) -> str:
    return format_id(value, 8, "parentSpanId") if any(value) else ""


def _check_depth(depth: int) -> None:
    if depth > MAX_VALUE_NESTING:
        raise InvalidInputError(f"an attribute is nested more than {MAX_VALUE_NESTING} levels deep")


@contextmanager
def _convert_type_errors(key: str, expected_type: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError):
        raise InvalidInputError(f"{key} must be {expected_type}") from None
