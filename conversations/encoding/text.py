"""Sanitization of text and JSON, so that SQLite and PostgreSQL accept them and any JSON parser can read them."""

import json
import math
import re
from typing import Annotated, Any

from pydantic import BeforeValidator
from pydantic_core import from_json, to_json

from conversations.encoding.compression import compress_bytes, zstd
from conversations.exceptions import InvalidInputError

MAX_NESTING_DEPTH = 100
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def sanitize_text(text: str) -> str:
    """Replace NUL, which PostgreSQL rejects, and lone surrogates, which cannot be encoded, with visible symbols."""
    if "\0" in text:
        text = text.replace("\0", "␀")
    if not text.isascii():
        try:
            text.encode()  # Several times faster than a regex search.
        except UnicodeEncodeError:
            return _LONE_SURROGATE.sub("\ufffd", text)
    return text


def sanitize_json(value: Any, depth: int = 0) -> Any:
    """Return a copy of `value` with sanitized strings, and with non-finite floats and non-JSON types as strings."""
    if isinstance(value, str):
        return sanitize_text(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if depth >= MAX_NESTING_DEPTH:
        raise ValueError(f"is nested more than {MAX_NESTING_DEPTH} levels deep")
    if isinstance(value, dict):
        return {sanitize_text(str(key)): sanitize_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [sanitize_json(item, depth + 1) for item in value]
    return sanitize_text(str(value))


def _sanitize_field(value: Any) -> Any:
    if type(value) is str and value.isascii() and "\0" not in value:
        return value
    return sanitize_json(value)


Sanitized = BeforeValidator(_sanitize_field)
SanitizedText = Annotated[str, Sanitized]
SanitizedJson = Annotated[Any, Sanitized]


def to_text(value: Any) -> str:
    """Return the canonical text of a JSON value. Pages display this text, and citation offsets refer to it."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def parse_json(document: str | bytes) -> Any:
    try:
        return json.loads(document)
    except json.JSONDecodeError as error:
        raise InvalidInputError(f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}") from None
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"not UTF-8 text at byte {error.start}") from None
    except RecursionError:
        raise InvalidInputError(f"JSON is nested more than {MAX_NESTING_DEPTH} levels deep") from None
    except ValueError:
        raise InvalidInputError("JSON holds a number with thousands of digits") from None


def pack_json(value: Any) -> bytes:
    """Serialize `value` as compressed JSON, for a column that is never queried by content."""
    return compress_bytes(to_json(value))


def unpack_json(packed: bytes | memoryview) -> Any:
    return from_json(zstd.decompress(packed))
