"""Separation of a model's answer from the rest of its output: reasoning, commentary and stream chunks."""

from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.json_values import get_first_value
from conversations.parsers.messages.think_tags import split_reasoning
from conversations.parsers.otlp.spans import ModelMessage
from conversations.schemas import REASONING_ROLE

_CHUNK_TEXT_KEYS = ("content", "text", "delta")


def mark_reasoning(outputs: list[ModelMessage], *, is_sequence: bool) -> list[ModelMessage]:
    """Give `REASONING_ROLE` to the text in `outputs` that is not addressed to the user.

    If `is_sequence`, the messages are successive items of one response, and only the last text is its answer.
    """
    text_indexes = [
        index for index, message in enumerate(outputs) if message.text and message.role not in ("tool", REASONING_ROLE)
    ]
    marked = []
    for index, message in enumerate(outputs):
        reasoning, answer = "", message.text
        if message.text and message.role not in ("tool", REASONING_ROLE):
            is_commentary = is_sequence and index < text_indexes[-1]
            reasoning, answer = (message.text, "") if is_commentary else split_reasoning(message.text)
        if reasoning:
            marked.append(ModelMessage(REASONING_ROLE, reasoning))
        if answer or message.calls or not reasoning:
            marked.append(message._replace(text=answer) if reasoning else message)
    return marked


def join_chunks(value: Any) -> Any:
    """Return one assistant message if `value` is a list of stream chunks. Otherwise return `value` unchanged."""
    if not isinstance(value, list) or len(value) < 2:
        return value
    texts: list[str] = []
    calls_by_index: dict[str, dict[str, str]] = {}
    for chunk in value:
        if (delta := _extract_delta(chunk)) is None:
            return value
        texts.append(to_text(get_first_value(delta, *_CHUNK_TEXT_KEYS, "refusal")))
        fragments = get_first_value(delta, "tool_call_chunks", "tool_calls")
        for fragment in fragments if isinstance(fragments, list) else ():
            call = calls_by_index.setdefault(to_text(get_first_value(fragment, "index")), {"arguments": ""})
            function = get_first_value(fragment, "function") or fragment
            call["id"] = call.get("id") or to_text(get_first_value(fragment, "id"))
            call["name"] = call.get("name") or to_text(get_first_value(function, "name"))
            call["arguments"] += to_text(get_first_value(function, "arguments", "args"))
    return {"role": "assistant", "content": "".join(texts), "tool_calls": list(calls_by_index.values())}


def _extract_delta(chunk: Any) -> dict[str, Any] | None:
    """Return the part of `chunk` that holds its increment, or None if it is no stream chunk."""
    if isinstance(chunk, str):
        return {"content": chunk}
    if not isinstance(chunk, dict):
        return None
    if isinstance(choices := chunk.get("choices"), list):
        delta = get_first_value(choices[0], "delta") if choices else {}
        return delta if isinstance(delta, dict) else None
    if chunk.get("type") == "AIMessageChunk":
        delta = chunk.get("data", chunk)
        return delta if isinstance(get_first_value(delta, "content"), str) else None
    is_bare_text = len(chunk) == 1 and isinstance(get_first_value(chunk, *_CHUNK_TEXT_KEYS), str)
    return chunk if is_bare_text else None
