"""LlamaIndex: the blocks of a `ChatMessage`, which name their type in `block_type`."""

from collections.abc import Sequence
from typing import Any

from conversations.parsers.json_values import get_first_text
from conversations.parsers.messages.parts import (
    Media,
    Part,
    UnknownPart,
    build_call,
    parse_reasoning_part,
    parse_text_part,
)


def parse_block(block: dict[str, Any]) -> Sequence[Part]:
    match block_type := get_first_text(block, "block_type"):
        case "text":
            return parse_text_part(block)
        case "thinking":
            return parse_reasoning_part(block)
        case "tool_call":
            call_id, name = get_first_text(block, "tool_call_id"), get_first_text(block, "tool_name")
            return (build_call(call_id, name, block.get("tool_kwargs")),)
        case "image" | "audio" | "video" | "document":
            return (Media(block_type),)
        case "cache":
            return ()
    return (UnknownPart(block_type),)
