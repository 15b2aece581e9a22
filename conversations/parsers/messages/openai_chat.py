"""OpenAI Chat Completions: content parts, and the fields beside a message's content.

Other providers, LangChain and the flattened span attributes reuse these fields with their own key names.
"""

from collections.abc import Sequence
from typing import Any

from conversations.parsers.json_values import get_first_text, get_first_value, parse_embedded_json
from conversations.parsers.messages.parts import (
    Media,
    Part,
    PartParser,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
    UnknownPart,
    build_call,
    build_media_parsers,
    parse_text_part,
)

# The keys that `parse_message_fields` reads.
FIELD_KEYS = frozenset(
    {"tool_calls", "toolCalls", "function_call", "refusal", "reasoning_content", "reasoning", "audio"}
)


def parse_tool_call(call: Any) -> ToolCall:
    """Parse an item of a message's list of calls."""
    call = get_first_value(call, "tool_call") or call
    function = get_first_value(call, "function", "custom") or call
    return build_call(
        get_first_text(call, "call_id", "toolCallId", "toolUseId", "id"),
        get_first_text(function, "name", "toolName", "tool.name"),
        get_first_value(function, "arguments", "args", "input", "tool.args"),
    )


def parse_message_fields(message: dict[str, Any]) -> list[Part]:
    """Parse the reasoning, refusal, audio and tool calls that `message` holds outside its content."""
    parts: list[Part] = []
    if (reasoning := get_first_value(message, "reasoning_content", "reasoning")) and isinstance(reasoning, str):
        parts.append(Reasoning(reasoning))
    if (refusal := message.get("refusal")) and isinstance(refusal, str):
        parts.append(Refusal(refusal))
    if isinstance(audio := message.get("audio"), dict) and not message.get("content"):
        parts.append(Text(transcript) if (transcript := get_first_text(audio, "transcript")) else Media("audio"))
    calls = parse_embedded_json(get_first_value(message, "tool_calls", "toolCalls")) or []
    for call in calls if isinstance(calls, list) else [calls]:
        parts.append(parse_tool_call(call) if isinstance(call, dict) else UnknownPart("tool_calls"))
    if isinstance(legacy_call := message.get("function_call"), dict):
        parts.append(parse_tool_call(legacy_call))
    return parts


def parse_tool_message(message: dict[str, Any], content: Any) -> ToolResult:
    return ToolResult(
        get_first_text(message, "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "call_id", "id"),
        get_first_text(message, "name", "toolName", "tool_name"),
        content,
        get_first_value(message, "is_error", "isError") is True or message.get("status") == "error",
    )


def _parse_refusal(part: dict[str, Any]) -> Sequence[Part]:
    return (Refusal(get_first_text(part, "refusal", "text", "content")),)


PARSERS_BY_TYPE: dict[str, PartParser] = {
    "text": parse_text_part,
    "refusal": _parse_refusal,
    **build_media_parsers("image_url", "image_file", "input_audio", "audio_url", "video_url", "file"),
}
