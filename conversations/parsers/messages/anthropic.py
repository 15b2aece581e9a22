"""Anthropic Messages: content blocks."""

from collections.abc import Sequence
from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.json_values import get_first_text, get_first_value, get_items
from conversations.parsers.messages.parts import (
    Media,
    Part,
    PartParser,
    Text,
    ToolResult,
    build_call,
    build_media_parsers,
    parse_reasoning_part,
    skip_part,
)

# Each tool that Anthropic runs has its own result type, such as `web_search_tool_result`.
RESULT_TYPE_SUFFIX = "_tool_result"
_CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use")
_DISTINCTIVE_TYPES = (*_CALL_TYPES, "tool_result", "thinking", "redacted_thinking")


def has_anthropic_blocks(request: dict[str, Any]) -> bool:
    blocks = (block for message in get_items(request, "messages") for block in get_items(message, "content"))
    return isinstance(request.get("system"), list) or any(
        isinstance(block, dict)
        and (block.get("type") in _DISTINCTIVE_TYPES or "source" in block or "citations" in block)
        for block in blocks
    )


def parse_tool_result(block: dict[str, Any]) -> Sequence[Part]:
    content = get_first_value(block, "content", "result", "output", "response")
    failed = block.get("is_error") is True or block.get("status") == "error"
    parts = tuple(part for item in (content if isinstance(content, list) else [content]) for part in _parse_item(item))
    call_id = get_first_text(block, "tool_use_id", "tool_call_id", "id")
    return (ToolResult(call_id, get_first_text(block, "name"), parts, failed),)


def _parse_item(item: Any) -> Sequence[Part]:
    """Parse an item of a tool result. One that is neither text nor media is the tool's data, and is kept as JSON."""
    match get_first_value(item, "type"):
        case None:
            return (Text(to_text(item)),)
        case "text":
            return (Text(get_first_text(item, "text", "content")),)
        case "image":
            return (Media("image"),)
        case "document":
            return _parse_document(item)
    return (Text(to_text({key: value for key, value in item.items() if value and key != "encrypted_content"})),)


def _parse_document(block: dict[str, Any]) -> Sequence[Part]:
    source = block.get("source")
    text = get_first_text(source, "data") if get_first_value(source, "type") == "text" else ""
    return (Text(text, is_attachment=True) if text else Media("document"),)


def _parse_search_result(block: dict[str, Any]) -> Sequence[Part]:
    fields = {key: block[key] for key in ("type", "citations", "content", "source") if block.get(key)}
    return (Text(to_text(fields), is_attachment=True),)


def _parse_tool_use(block: dict[str, Any]) -> Sequence[Part]:
    call_id, name = get_first_text(block, "id"), get_first_text(block, "name")
    arguments = get_first_value(block, "input", "arguments")
    return (build_call(call_id, name, arguments, is_provider_run=block["type"] != "tool_use"),)


PARSERS_BY_TYPE: dict[str, PartParser] = {
    **dict.fromkeys(_CALL_TYPES, _parse_tool_use),
    **dict.fromkeys(["thinking", "redacted_thinking"], parse_reasoning_part),
    **build_media_parsers("image", "container_upload"),
    **dict.fromkeys(["tool_addition", "tool_removal", "mcp_tool_listing", "fallback"], skip_part),
    "tool_result": parse_tool_result,
    "document": _parse_document,
    "search_result": _parse_search_result,
}
