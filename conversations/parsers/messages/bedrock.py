"""Amazon Bedrock Converse: content blocks, which are identified by their only key. `text` is as in Gemini."""

from collections.abc import Sequence
from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.json_values import get_first_text, get_first_value, get_items
from conversations.parsers.messages.parts import (
    Media,
    Part,
    PartParser,
    Reasoning,
    Text,
    ToolResult,
    build_call,
    build_media_parsers,
    skip_part,
)

_MEDIA_KEYS = ("image", "video", "audio")


def _parse_tool_use(block: dict[str, Any]) -> Sequence[Part]:
    call = block["toolUse"]
    call_id, name = get_first_text(call, "toolUseId"), get_first_text(call, "name")
    is_provider_run = get_first_value(call, "type") == "server_tool_use"
    return (build_call(call_id, name, get_first_value(call, "input"), is_provider_run=is_provider_run),)


def _parse_tool_result(block: dict[str, Any]) -> Sequence[Part]:
    result = block["toolResult"]
    content = get_first_value(result, "content")
    if isinstance(content, list):
        content = tuple(part for item in content for part in _parse_result_item(item))
    return (ToolResult(get_first_text(result, "toolUseId"), "", content, get_first_value(result, "status") == "error"),)


def _parse_result_item(item: Any) -> Sequence[Part]:
    if not isinstance(item, dict) or len(item) != 1:
        return (Text(to_text(item)),)
    [(key, value)] = item.items()
    if key == "document":
        return _parse_document(item)
    return (Media(key) if key in _MEDIA_KEYS else Text(to_text(value if key in ("text", "json") else item)),)


def _parse_document(block: dict[str, Any]) -> Sequence[Part]:
    text = get_first_text(get_first_value(block["document"], "source"), "text")
    return (Text(text, is_attachment=True) if text else Media("document"),)


def _parse_reasoning(block: dict[str, Any]) -> Sequence[Part]:
    return (Reasoning(get_first_text(get_first_value(block["reasoningContent"], "reasoningText"), "text")),)


def _parse_guarded_content(block: dict[str, Any]) -> Sequence[Part]:
    text = get_first_value(block["guardContent"], "text")
    return (Media("image") if text is None else Text(get_first_text(text, "text")),)


def _parse_cited_content(block: dict[str, Any]) -> Sequence[Part]:
    items = get_items(block["citationsContent"], "content")
    return [Text(get_first_text(item, "text"), has_citations=True) for item in items]


PARSERS_BY_KEY: dict[str, PartParser] = {
    "toolUse": _parse_tool_use,
    "toolResult": _parse_tool_result,
    "document": _parse_document,
    "reasoningContent": _parse_reasoning,
    "guardContent": _parse_guarded_content,
    "citationsContent": _parse_cited_content,
    "searchResult": lambda block: (Text(to_text(block["searchResult"]), is_attachment=True),),
    **dict.fromkeys(["cachePoint", "toolAddition", "toolRemoval"], skip_part),
    **build_media_parsers(*_MEDIA_KEYS),
}
