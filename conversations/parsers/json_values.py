"""Tolerant access to JSON values of unknown shape. Nothing here raises an exception."""

import json
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from conversations.encoding.text import MAX_NESTING_DEPTH, sanitize_json, to_text

# Nesting levels reserved for the values that will contain the parsed JSON, which have the same depth limit.
RESERVED_DEPTH = 40
_CONTAINER_TYPES = (dict, list)


def parse_embedded_json(value: Any) -> Any:
    """Parse `value` if it is the text of a JSON object, array or string. Otherwise return it unchanged."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        # `from_json` rejects NaN and lone surrogates, so without an escaped NUL its result needs no sanitizing.
        if "\\" not in value or "\\u0000" not in value:
            try:
                content = from_json(value, allow_inf_nan=False)
            except ValueError:
                pass
            else:
                # Each level of nesting takes two characters.
                is_short = len(value) < 2 * (MAX_NESTING_DEPTH - RESERVED_DEPTH)
                return content if is_short or _is_shallow(content) else value
        with suppress(ValueError, RecursionError):
            return sanitize_json(json.loads(value), RESERVED_DEPTH)
    return value


def _is_shallow(value: Any) -> bool:
    containers = [value]
    for _ in range(MAX_NESTING_DEPTH - RESERVED_DEPTH):
        containers = [
            child
            for parent in containers
            if type(parent) is not str
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in _CONTAINER_TYPES
        ]
        if not containers:
            return True
    return False


def looks_like_json(text: str) -> bool:
    return "".join(text[:20].split()).startswith(('{"', '[{"', '["', "[["))


def get_first_value(mapping: Any, *keys: str) -> Any:
    """Return the first value of `keys` in `mapping` that is not None. Return None if `mapping` is not a dict."""
    if isinstance(mapping, dict):
        for key in keys:
            if (value := mapping.get(key)) is not None:
                return value
    return None


def get_first_text(mapping: Any, *keys: str) -> str:
    """Return the text of the first value of `keys` in `mapping` that is not None, or ""."""
    return to_text(get_first_value(mapping, *keys))


def get_items(mapping: Any, *keys: str) -> list[Any]:
    """Return the first value of `keys` in `mapping` if it is a list, or else an empty list."""
    value = get_first_value(mapping, *keys)
    return value if isinstance(value, list) else []


def find_object_list_key(record: dict[str, Any]) -> str:
    """Return the key of the only list of objects in `record`, or "" if it has none or several."""
    keys = [
        key
        for key, value in record.items()
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
    ]
    return keys[0] if len(keys) == 1 else ""
