"""Parsing of messages in any provider's format into `ParsedMessage` values.

Frameworks mix formats within one message, so each part is dispatched by its own type or key. Nothing here raises an
exception: what is not understood is named in `unknown_types`, and the caller declares a gap or refuses the input.
"""

from collections.abc import Sequence
from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.json_values import get_first_value, parse_embedded_json
from conversations.parsers.messages import (
    anthropic,
    bedrock,
    gemini,
    genai,
    genkit,
    langchain,
    llamaindex,
    openai_chat,
    openai_responses,
    sharegpt,
    vercel,
)
from conversations.parsers.messages.grouping import group_parts
from conversations.parsers.messages.parts import (
    Media,
    ParsedMessage,
    Part,
    PartParser,
    Text,
    ToolCall,
    ToolResult,
    UnknownPart,
    parse_text_part,
)
from conversations.parsers.messages.reprs import parse_message_repr
from conversations.parsers.messages.tool_tags import expand_tool_tags

ROLES_BY_ALIAS = {
    **dict.fromkeys(["system", "developer", "systemmessage"], "system"),
    **dict.fromkeys(["user", "human", "humanmessage", "customer", "client", "visitor", "prompter"], "user"),
    **dict.fromkeys(["assistant", "ai", "model", "agent", "aimessage", "aimessagechunk"], "assistant"),
    **dict.fromkeys(["bot", "chatbot", "gpt", "chatgpt"], "assistant"),
    **dict.fromkeys(["tool", "function", "toolmessage", "tool-response", "observation", "ipython"], "tool"),
    **dict.fromkeys(["function_response", "tool_response", "tool_result"], "tool"),
}
CONTENT_KEYS = ("parts", "contents", "content", "blocks", "text", "user")
# The keys under which a request holds its messages and its system prompt.
MESSAGE_LIST_KEYS = ("messages", "contents", "input", "prompt")
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction", "system_prompt", "systemPrompt")

_PARSERS_BY_TYPE = {
    part_type: parse_part
    for module in (openai_chat, openai_responses, anthropic, vercel, genai, langchain)
    for part_type, parse_part in module.PARSERS_BY_TYPE.items()
}
_PARSERS_BY_KEY = {
    **gemini.PARSERS_BY_KEY,
    **bedrock.PARSERS_BY_KEY,
    **genai.PARSERS_BY_KEY,
    **genkit.PARSERS_BY_KEY,
    "block_type": llamaindex.parse_block,
}
# Application data also has keys with these names.
_AMBIGUOUS_KEYS = {"text", "image", "video", "audio", "document", "tool_call", "tool_response"}
# The keys that a text or media block in a tool result has besides its type's name. With any other, it is data.
_RESULT_BLOCK_KEYS = {
    *("type", "text", "content", "annotations", "citations", "cache_control", "id"),
    *("source", "data", "mimeType", "mediaType", "image_url", "file_id", "detail"),
}


def parse_messages(value: Any, default_role: str, *, decode_strings: bool = False) -> list[ParsedMessage]:
    """Parse a message, a text, or a list of them.

    With `decode_strings`, a text that is the JSON of content parts or the repr of a message is parsed as such. Span
    attributes need this, because they cannot hold objects.
    """
    if isinstance(value, dict):
        return _parse_message(value, default_role, decode_strings)
    if isinstance(value, list):
        return [
            message
            for item in value
            for message in parse_messages(convert_role_pair(item), default_role, decode_strings=decode_strings)
        ]
    if not isinstance(value, str) or not value:
        return []
    if decode_strings and (messages := parse_messages(parse_message_repr(value), default_role)):
        return messages
    return group_parts(default_role, expand_tool_tags(default_role, [Text(value)]), parse_result_content)


def convert_role_pair(item: Any) -> Any:
    """Return the message that `item` abbreviates, if it is a pair of a role and a content. Otherwise return `item`."""
    if type(item) is list and len(item) == 2 and isinstance(item[0], str) and item[0] in ROLES_BY_ALIAS:
        return {"role": item[0], "content": item[1]}
    return item


def find_system_prompt(request: dict[str, Any]) -> Any:
    """Return the content of the system prompt that `request` holds beside its messages, or None."""
    return get_first_value(request, *_SYSTEM_KEYS) or get_first_value(request.get("config"), *_SYSTEM_KEYS)


def find_response_messages(response: Any) -> Any:
    """Return the messages in a provider's response body, or `response` itself if it is a message or a list of them."""
    if isinstance(response, dict) and "role" not in response:
        response = get_first_value(response, "choices", "candidates", "generations", "output", "messages") or response
    if isinstance(response, list) and response and all(map(is_part, response)):
        return {"content": response}
    return response


def detect_role(message: Any) -> str:
    """Return `system`, `user`, `assistant` or `tool`, or "" if `message` names no known role."""
    if not isinstance(message, dict):
        return ""
    if isinstance(role := message.get("role"), str):
        return ROLES_BY_ALIAS.get(role) or ROLES_BY_ALIAS.get(role.strip().lower().rpartition(".")[2], "")
    if sharegpt.is_message(message):
        return detect_role(sharegpt.convert_message(message))
    return langchain.detect_role(message)


def unwrap_message(message: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the role of `message`, or "", and the object that holds its content.

    OpenInference and OpenAI choices wrap a message once, and LangChain generations twice.
    """
    role = detect_role(message)
    while "role" not in message and isinstance(inner := get_first_value(message, "message", "kwargs", "data"), dict):
        message = inner
        role = role or detect_role(message)
    if "role" not in message and sharegpt.is_message(message):
        message = sharegpt.convert_message(message)
    return role, message


def is_part(value: Any) -> bool:
    """Return whether `value` is a content part, and not a message or application data."""
    if not isinstance(value, dict) or "role" in value or _find_part_parser(value) is None:
        return False
    if "type" in value or "block_type" in value:
        return True
    keys = _list_content_keys(value)
    return len(keys) == 1 or not _AMBIGUOUS_KEYS.issuperset(_PARSERS_BY_KEY.keys() & keys)


def parse_result_content(content: Any) -> tuple[Part, ...]:
    """Parse the content of a tool result: a list of text and media blocks, or else data, which is kept as JSON."""
    if isinstance(content, tuple):
        return content
    if isinstance(content, list) and content and all(map(_is_result_block, content)):
        return tuple(part for block in content for part in _parse_part(block))
    return (Text(to_text(content)),)


def _parse_message(message: dict[str, Any], default_role: str, decode_strings: bool) -> list[ParsedMessage]:
    role, message = unwrap_message(message)
    if not role and "role" not in message and (parts := _parse_item(message)) is not None:
        messages = group_parts("assistant", parts, parse_result_content)
        for parsed_message in messages:
            parsed_message.is_fragment = True
        return messages
    role = role or default_role
    if "additional_kwargs" in message or "invalid_tool_calls" in message:
        message = langchain.merge_additional_fields(message)
    content = get_first_value(message, *CONTENT_KEYS)
    if content == [] and "parts" in message:
        content = message.get("content", content)
    if decode_strings and isinstance(content, str) and content.startswith("[{"):
        blocks = parse_embedded_json(content)
        if role != "user" and isinstance(blocks, list) and all(map(_is_function_call, blocks)):
            # Koog writes a model's tool calls as the text of a message, and in the history gives it the role `tool`.
            return _parse_message({"role": "assistant", "tool_calls": blocks}, "assistant", decode_strings)
        content = blocks if isinstance(blocks, list) and all(map(is_part, blocks)) else content
    if role == "tool":
        return _parse_tool_message(message, content)
    parts = expand_tool_tags(role, _parse_content(content))
    if "toolInvocations" in message and not message.get("parts"):
        parts = vercel.parse_tool_invocations(message) + parts
    if not openai_chat.FIELD_KEYS.isdisjoint(message):
        parts = _merge_fields(parts, openai_chat.parse_message_fields(message))
    if content is None and not parts:
        return []
    messages = group_parts(role, parts, parse_result_content) or [ParsedMessage(role)]
    messages[-1].is_commentary = openai_responses.is_commentary(message)
    return messages


def _is_function_call(value: Any) -> bool:
    return get_first_value(value, "id") is not None and get_first_value(value.get("function"), "arguments") is not None


def _parse_item(item: dict[str, Any]) -> list[Part] | None:
    """Parse a part that stands in a list of messages, as in OpenAI Responses. Return None if `item` is no such part."""
    if is_part(item):
        parts = list(_parse_part(item))
        return None if any(type(part) is Text for part in parts) else parts
    item_type = item.get("type")
    is_tool_item = isinstance(item_type, str) and item_type.endswith(("_call", "_call_output"))
    return [UnknownPart(item["type"])] if is_tool_item else None


def _parse_tool_message(message: dict[str, Any], content: Any) -> list[ParsedMessage]:
    blocks = content if isinstance(content, list) else [content]
    parts = [part for block in blocks if is_part(block) for part in _parse_part(block)]
    if any(type(part) is ToolResult for part in parts):
        return group_parts("user", _parse_content(blocks), parse_result_content)
    if isinstance(content, str) and "tool_call_id" not in message:
        tagged_results = expand_tool_tags("tool", [Text(content)])
        if type(tagged_results[0]) is ToolResult:
            return group_parts("user", tagged_results, parse_result_content)
    if "blocks" in message or "parts" in message or "contents" in message:
        content = tuple(_parse_content(content))
    messages = group_parts("tool", [openai_chat.parse_tool_message(message, content)], parse_result_content)
    messages[0].is_fragment = False
    return messages


def _merge_fields(parts: list[Part], field_parts: list[Part]) -> list[Part]:
    """Append `field_parts` to `parts`. Some senders report calls in both, and the longer list is kept."""

    def is_client_call(part: Part) -> bool:
        return type(part) is ToolCall and not part.is_provider_run

    if sum(map(is_client_call, field_parts)) >= sum(map(is_client_call, parts)):
        return [part for part in parts if not is_client_call(part)] + field_parts
    return parts + [part for part in field_parts if not is_client_call(part)]


def _parse_content(content: Any) -> list[Part]:
    if isinstance(content, dict):
        # Any other object is a structured answer.
        content = content.get("parts", [content] if is_part(content) else content)
    if isinstance(content, list):
        return [part for item in content for part in _parse_part(item)]
    return [] if content is None else [Text(to_text(content))]


def _parse_part(part: Any) -> Sequence[Part]:
    if isinstance(part, dict):
        part = part.get("message_content") or part
    if not isinstance(part, dict):
        return (Text(to_text(part)),)
    if parse_part := _find_part_parser(part):
        return parse_part(part)
    if isinstance(part_type := part.get("type"), str):
        return (UnknownPart(part_type),)
    keys = _list_content_keys(part)
    if len(keys) != 1:
        return (Text(to_text(part)),) if keys else ()
    if keys[0] in ("content", "value"):
        return parse_text_part(part)
    return (UnknownPart(keys[0]) if isinstance(part[keys[0]], dict) else Text(to_text(part)),)


def _find_part_parser(part: dict[str, Any]) -> PartParser | None:
    if isinstance(part_type := part.get("type"), str) and "block_type" not in part:
        if parse_part := _PARSERS_BY_TYPE.get(part_type):
            return parse_part
        if part_type.endswith(anthropic.RESULT_TYPE_SUFFIX):
            return anthropic.parse_tool_result
        return vercel.parse_ui_tool if part_type.startswith(vercel.UI_TOOL_PREFIX) and "toolCallId" in part else None
    for key, value in part.items():
        if value is not None and key in _PARSERS_BY_KEY:
            return _PARSERS_BY_KEY[key]
    return None


def _list_content_keys(part: dict[str, Any]) -> list[str]:
    return [key for key, value in part.items() if value is not None and key not in gemini.METADATA_KEYS]


def _is_result_block(block: Any) -> bool:
    """Return whether `block` is a text or media block, and not a tool's data that has the same `type`."""
    if not is_part(block) or not all(key in _RESULT_BLOCK_KEYS or key == block.get("type") for key in block):
        return False
    return all(type(part) in (Text, Media) for part in _parse_part(block))
