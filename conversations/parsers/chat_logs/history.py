"""Joining of the rows or records of one conversation, which may each repeat its prompt and its earlier messages."""

from collections.abc import Iterable
from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.json_values import get_first_value
from conversations.parsers.messages.parser import CONTENT_KEYS, unwrap_message


def join_messages(message_lists: Iterable[tuple[list[Any], bool]]) -> list[Any]:
    """Concatenate lists of messages. Each comes with whether it may start with messages of the lists before it."""
    messages: list[Any] = []
    keys: list[tuple[str, str]] = []
    prompt_keys: set[tuple[str, str]] = set()
    for new_messages, has_history in message_lists:
        keyed_messages = [(_build_key(message), message) for message in new_messages]
        new_keys = [key for key, _ in keyed_messages if key[0] != "system"]
        repeated_count = _count_repeated(keys, new_keys) if has_history else 0
        keys += new_keys[repeated_count:]
        for key, message in keyed_messages:
            if key[0] == "system":
                messages += [] if key in prompt_keys else [message]
                prompt_keys.add(key)
            elif (repeated_count := repeated_count - 1) < 0:
                messages.append(message)
    return messages


def _build_key(message: Any) -> tuple[str, str]:
    role, fields = unwrap_message(message) if isinstance(message, dict) else ("", None)
    return role, to_text((get_first_value(fields, *CONTENT_KEYS) or "") if role else message)


def _count_repeated(keys: list[tuple[str, str]], new_keys: list[tuple[str, str]]) -> int:
    """Return the length of the longest start of `new_keys` that ends `keys`, as a sliding window of history does."""
    counts = (count for count in range(min(len(keys), len(new_keys)), 0, -1) if keys[-count] == new_keys[0])
    return next((count for count in counts if keys[-count:] == new_keys[:count]), 0)
