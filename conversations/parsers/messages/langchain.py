"""LangChain: messages as dicts or constructor JSON, and its standard content blocks."""

from collections.abc import Sequence
from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.json_values import get_first_text, get_items
from conversations.parsers.messages.openai_chat import parse_tool_call
from conversations.parsers.messages.parts import (
    Media,
    Part,
    PartParser,
    Text,
    ToolResult,
    UnknownPart,
    build_media_parsers,
    skip_part,
)

_ROLES_BY_TYPE = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["human", "user"], "user"),
    **dict.fromkeys(["ai", "assistant", "model", "agent"], "assistant"),
    **dict.fromkeys(["tool", "function"], "tool"),
}


def detect_role(message: dict[str, Any]) -> str:
    """Return the role that the `type` of `message`, or the last item of its class path, stands for, or ""."""
    class_path = message.get("id")
    name = to_text(class_path[-1] if isinstance(class_path, list) and class_path else message.get("type"))
    return _ROLES_BY_TYPE.get(name.lower().removesuffix("chunk").removesuffix("message"), "")


def merge_additional_fields(message: dict[str, Any]) -> dict[str, Any]:
    """Return `message` with its invalid calls, and the provider's fields from `additional_kwargs` that it lacks."""
    if invalid_calls := get_items(message, "invalid_tool_calls"):
        message = message | {"tool_calls": get_items(message, "tool_calls") + invalid_calls}
    if not (fields := message.get("additional_kwargs")) or not isinstance(fields, dict):
        return message
    if message.get("tool_calls"):
        # For Gemini, `function_call` repeats the last of these calls.
        fields = {key: value for key, value in fields.items() if key != "function_call"}
    return message | {key: value for key, value in fields.items() if key != "role" and not message.get(key)}


def _parse_server_tool_result(block: dict[str, Any]) -> Sequence[Part]:
    return (ToolResult(get_first_text(block, "tool_call_id"), "", block.get("output"), block.get("status") == "error"),)


def _parse_plain_text_file(block: dict[str, Any]) -> Sequence[Part]:
    return (Text(text, is_attachment=True) if (text := get_first_text(block, "text")) else Media("text-plain"),)


PARSERS_BY_TYPE: dict[str, PartParser] = {
    "server_tool_result": _parse_server_tool_result,
    "text-plain": _parse_plain_text_file,
    "invalid_tool_call": lambda block: (parse_tool_call(block),),
    "non_standard": lambda block: (UnknownPart(get_first_text(block.get("value"), "type") or "non_standard"),),
    # Fragments of a stream, which the message also holds in `tool_calls`.
    **dict.fromkeys(["tool_call_chunk", "input_json_delta"], skip_part),
    **build_media_parsers("audio", "video"),
}
