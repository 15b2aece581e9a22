"""Parser for transcripts: one conversation's messages, in any format of `conversations.parsers.messages`."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import AliasChoices, AliasPath, Field

from conversations.encoding.text import SanitizedJson, SanitizedText, sanitize_json
from conversations.exceptions import InvalidInputError, add_error_context
from conversations.parsers.json_values import get_first_value, get_items, parse_embedded_json
from conversations.parsers.messages.anthropic import has_anthropic_blocks
from conversations.parsers.messages.builder import ThirdPartySchema, TurnBuilder, derive_transcript_id, hash_content
from conversations.parsers.messages.parser import (
    CONTENT_KEYS,
    convert_role_pair,
    detect_role,
    find_response_messages,
    find_system_prompt,
    is_part,
    parse_messages,
    unwrap_message,
)
from conversations.parsers.messages.parts import ParsedMessage
from conversations.parsers.messages.raw_text import extract_answer
from conversations.schemas import Turn, UtcDatetime

# Set on a message that a member of staff typed in the agent's place.
STAFF_KEY = "is_staff"
# The keys of a request's messages and of its response's, where a record has both.
REQUEST_KEYS = frozenset({"input", "contents", "prompt"})
_RESPONSE_KEYS = ("output", "response", "completion", "candidates", "choices")


class TimedMessage(NamedTuple):
    message: ParsedMessage
    created_at: datetime | None = None


class _Settings(ThirdPartySchema):
    model: SanitizedText | None = Field(None, validation_alias=AliasChoices("model", "modelId"))
    tools: list[SanitizedJson] | None = Field(
        None, validation_alias=AliasChoices("tools", AliasPath("toolConfig", "tools"))
    )


class _MessageTime(ThirdPartySchema):
    created_at: UtcDatetime | None = Field(None, validation_alias=AliasChoices("created_at", "timestamp"))


def is_message(value: Any) -> bool:
    """Return whether `value` is a message of any format, or an item that stands between messages."""
    if not isinstance(value, dict):
        return False
    if "role" in value:
        return True
    role, fields = unwrap_message(value)
    return not fields.keys().isdisjoint((*CONTENT_KEYS, "tool_calls")) if role else "type" in value and is_part(value)


def find_transcript(record: dict[str, Any]) -> dict[str, Any] | None:
    """Return `record` with its messages under `messages`, whatever it calls them, or None if it has no such list."""
    if "messages" in record:
        return record
    if detect_role(record):
        return None  # One message, whose list holds parts.
    keys = [key for key in record if key not in _RESPONSE_KEYS and any(map(is_message, get_items(record, key)[:3]))]
    if not keys and isinstance(record.get("input"), str) and any(map(is_message, get_items(record, "output"))):
        record, keys = record | {"input": [{"role": "user", "content": record["input"]}]}, ["input"]
    if len(keys) != 1:
        return None
    response = get_first_value(record, *_RESPONSE_KEYS) if keys[0] in REQUEST_KEYS else None
    if isinstance(response := find_response_messages(response), list):
        # Choices and candidates are alternatives, which wrap their message.
        response = response if all(map(is_message, response)) and "candidates" not in record else response[:1]
    elif response:
        response = [response if is_message(response) else {"role": "assistant", "content": response}]
    return record | {"messages": record[keys[0]] + (response or [])}


def read_transcript(record: dict[str, Any], agent: str) -> list[Turn]:
    return read_chat(find_transcript(record) or record, agent)


def read_chat(record: dict[str, Any], agent: str, conversation: str = "", **builder_options: Any) -> list[Turn]:
    with add_error_context():
        if not isinstance(record["messages"], list):
            raise InvalidInputError("messages: must be a list")
        settings = _Settings.model_validate(record | {"tools": parse_embedded_json(record.get("tools")) or None})
        builder = TurnBuilder(
            agent, conversation or derive_transcript_id(record), tools=settings.tools, **builder_options
        )
        messages: list[TimedMessage] = []
        if system := find_system_prompt(record):
            messages += map(TimedMessage, parse_transcript_message({"role": "system", "content": system}, "system"))
        # Anthropic's format has no times, and a stored message conflicts with one that has another time.
        has_times = not has_anthropic_blocks(record)
        for index, message in enumerate(record["messages"]):
            location = f"messages[{index}]"
            parsed_messages = parse_transcript_message(message, location)
            if get_first_value(message, STAFF_KEY) is True:
                parsed_messages = [replace(parsed_message, role="staff") for parsed_message in parsed_messages]
            created_at = _parse_time(message, location) if has_times else None
            messages += (TimedMessage(parsed_message, created_at) for parsed_message in parsed_messages)
        add_messages(builder, messages, settings.model or "")
        return builder.build_turns()


def read_tau_bench(record: dict[str, Any], agent: str, prefix: str = "") -> list[Turn]:
    # The hash distinguishes the same task and trial in the result files of different models.
    conversation_id = (
        f"{prefix}task-{record.get('task_id')}-trial-{record.get('trial', 0)}-{hash_content(record['traj'])[:6]}"
    )
    return read_chat({"messages": record["traj"]}, agent, conversation_id)


def parse_transcript_message(message: Any, location: str) -> list[ParsedMessage]:
    """Parse `message`. Raise `InvalidInputError`, which names `location`, if its role or all its content is unknown."""
    try:
        message = convert_role_pair(sanitize_json(message))
    except ValueError as error:
        raise InvalidInputError(f"{location}: {error}") from None
    if not isinstance(message, dict):
        raise InvalidInputError(f"{location}: must be an object with a role and content")
    role, fields = unwrap_message(message)
    role = role or detect_role(fields.get("content"))  # A Gemini candidate.
    if message.keys() == {"parts"}:
        role = "user"  # Gemini's default role.
    messages = parse_messages(message, role)
    if not role and not (all(parsed.is_fragment for parsed in messages) if messages else is_part(fields)):
        found = repr(name)[:60] if (name := get_first_value(fields, "role", "type")) is not None else "no role"
        raise InvalidInputError(f"{location}.role: found {found}; expected system, user, assistant or tool")
    if role and not messages:
        if len(fields) > 1 and fields.keys().isdisjoint((*CONTENT_KEYS, "tool_calls")):
            raise InvalidInputError(f"{location}: has no content; its keys are {str(list(fields))[:200]}")
        return [ParsedMessage(role)]
    if messages == [ParsedMessage("system")] and isinstance(fields.get("content"), list):
        return []  # It only changes the list of tools.
    if any(not call.name for parsed in messages for call in parsed.calls):
        raise InvalidInputError(f"{location}: a tool call has no name")
    for parsed in messages:
        if parsed.unknown_types and not (parsed.is_fragment or any(other.has_content for other in messages)):
            raise InvalidInputError(f"{location}: holds only parts of an unknown type ({parsed.unknown_types[0]})")
    return messages


def add_messages(builder: TurnBuilder, messages: Iterable[TimedMessage], model: str = "") -> None:
    for message, created_at in _merge_response_items(messages):
        location = f"a {message.role} message"
        match message.role:
            case "system":
                builder.add_system_prompt(message.text)
            case "user" if message.text or not message.unknown_types:
                builder.add_user_message(message.text, created_at, is_interruption=message.is_fragment)
                for attachment in message.attachments:
                    builder.add_attachment(attachment)
            case "staff":
                builder.add_staff_message(message.text, created_at)
            case "tool":
                error = (message.text or "failed") if message.failed else ""
                builder.add_tool_result(message.call_id, message.tool or None, message.text, error=error)
                location = "a tool result" if message.is_fragment else location
            case "assistant":
                # A reply ends the turn, so its gaps come first.
                for gap in message.list_gaps("an assistant message"):
                    builder.add_gap(gap)
                calls = [*message.provider_calls, *message.calls]
                text = message.visible_text if calls else extract_answer(message.visible_text)
                builder.add_model_call(text, calls, created_at, is_commentary=message.is_commentary, model=model)
                continue
        for gap in message.list_gaps(location):
            builder.add_gap(gap)


def _merge_response_items(messages: Iterable[TimedMessage]) -> list[TimedMessage]:
    """Merge the items of one model call, which OpenAI Responses lists separately: reasoning, text and calls."""
    merged: list[TimedMessage] = []
    for timed_message in messages:
        message = timed_message.message
        previous = merged[-1].message if merged else None
        if previous is None or not (previous.role == message.role == "assistant") or previous.provider_calls:
            merged.append(timed_message)
        elif message.is_fragment:
            previous.calls += message.calls
            previous.provider_calls += message.provider_calls
            previous.media_types += message.media_types
            previous.unknown_types += message.unknown_types
        elif previous.is_fragment and not previous.calls:
            message.media_types += previous.media_types
            message.unknown_types += previous.unknown_types
            merged[-1] = timed_message
        else:
            merged.append(timed_message)
    return merged


def _parse_time(message: Any, location: str) -> datetime | None:
    if get_first_value(message, "created_at", "timestamp") is None:
        return None
    with add_error_context(location):
        return _MessageTime.model_validate(message).created_at
