"""Conversion of the messages in spans to the `ModelMessage` values that spans are stored with."""

from typing import Any

from conversations.parsers.json_values import get_first_text, get_first_value
from conversations.parsers.messages import openai_chat
from conversations.parsers.messages.grouping import build_message
from conversations.parsers.messages.parser import (
    MESSAGE_LIST_KEYS,
    convert_role_pair,
    detect_role,
    find_response_messages,
    find_system_prompt,
    is_part,
    parse_messages,
    parse_result_content,
)
from conversations.parsers.messages.parts import ParsedMessage, UnknownPart
from conversations.parsers.messages.raw_text import parse_role_prefixes
from conversations.parsers.messages.tool_tags import TAG_PREFIX
from conversations.parsers.otlp.spans import ModelMessage, ToolCallRequest
from conversations.schemas import REASONING_ROLE

_PLAIN_ROLES = ("user", "assistant", "system", "tool")
_PLAIN_KEYS = {"role", "content", "parts", "finish_reason"}


class MessageReader:
    """A message parser that collects in `gaps` what it could not read as text."""

    def __init__(self) -> None:
        self.gaps: set[str] = set()

    def parse_request(self, value: Any) -> list[ModelMessage]:
        """Parse a list of messages, or a provider's complete request body."""
        if isinstance(value, str):
            value = parse_role_prefixes(value) or value
        if not isinstance(value, dict) or "role" in value:
            return self.parse_messages(value, "user")
        system = find_system_prompt(value)
        model_messages = [ModelMessage("system", self.extract_text(system))] if system else []
        return model_messages + self.parse_messages(get_first_value(value, *MESSAGE_LIST_KEYS), "user")

    def parse_response(self, value: Any) -> list[ModelMessage]:
        """Parse a list of messages, or a provider's complete response body. Reasoning is a message of its own."""
        return self.parse_messages(find_response_messages(value), "assistant", keep_reasoning=True)

    def parse_messages(self, value: Any, default_role: str, *, keep_reasoning: bool = False) -> list[ModelMessage]:
        model_messages: list[ModelMessage] = []
        unknown_types = []
        for item in value if isinstance(value, list) else [value]:
            if plain_message := _parse_plain_message(item):
                model_messages.append(plain_message)
                continue
            messages = parse_messages(convert_role_pair(item), default_role, decode_strings=True)
            if not messages and get_first_value(item, "type") and not (detect_role(item) or is_part(item)):
                unknown_types.append(UnknownPart(get_first_text(item, "type")))
            for message in messages:
                if keep_reasoning and message.reasoning:
                    model_messages.append(ModelMessage(REASONING_ROLE, message.reasoning))
                for attachment in message.attachments:
                    model_messages.append(ModelMessage("user", attachment))
                if message.has_content or message.unknown_types or not message.reasoning:
                    model_messages.append(self._convert_message(message))
        # Without any message beside it, an item with a type is application data.
        if unknown_types and model_messages:
            self._convert_message(build_message(default_role, unknown_types))
        return model_messages

    def extract_text(self, content: Any) -> str:
        messages = self.parse_messages({"role": "system", "content": content}, "system")
        return "\n".join(message.text for message in messages if message.text)

    def extract_result_text(self, result: Any) -> str:
        return self._convert_message(build_message("tool", parse_result_content(result))).text

    def _convert_message(self, message: ParsedMessage) -> ModelMessage:
        if message.media_types or message.unknown_types:
            self.gaps.update(message.list_gaps("a message"))
        calls = message.provider_calls + message.calls
        return ModelMessage(message.role, message.visible_text, calls, message.call_id, message.tool, message.failed)


def _parse_plain_message(message: Any) -> ModelMessage | None:
    """Parse a message with only a role and one text, the common case, as a fast path. Return None for any other."""
    if type(message) is dict and len(message) == 1:
        message = message.get("message")
    if type(message) is not dict or message.get("role") not in _PLAIN_ROLES or not message.keys() <= _PLAIN_KEYS:
        return None
    content = message.get("parts") or message.get("content")
    if type(content) is str:
        return None if content.startswith("[{") or TAG_PREFIX in content else ModelMessage(message["role"], content)
    part = content[0] if type(content) is list and len(content) == 1 else None
    if type(part) is dict and part.get("type") == "text" and type(text := part.get("content")) is str:
        return None if TAG_PREFIX in text else ModelMessage(message["role"], text)
    return None


def parse_tool_call(call: Any) -> ToolCallRequest:
    return openai_chat.parse_tool_call(call).request
