"""Grouping of a chat log's rows into transcripts."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from conversations.encoding.text import to_text
from conversations.exceptions import InvalidInputError, add_error_context
from conversations.parsers.chat_logs.columns import LogOptions, detect_columns, get_cell, normalize_name
from conversations.parsers.chat_logs.history import join_messages
from conversations.parsers.chat_logs.rows import expand_message_cell
from conversations.parsers.chat_logs.spool import GroupedSpool
from conversations.parsers.chat_logs.times import detect_date_order, parse_time
from conversations.parsers.json_values import get_first_value, looks_like_json, parse_embedded_json
from conversations.parsers.messages.builder import hash_content
from conversations.parsers.messages.parser import (
    CONTENT_KEYS,
    detect_role,
    find_response_messages,
    is_part,
    unwrap_message,
)
from conversations.parsers.transcripts import STAFF_KEY, read_chat
from conversations.schemas import MAX_ID_LENGTH, Turn

SAMPLE_ROW_COUNT = 1_000
NO_TOOLS_GAP = "the chat log records no tool calls or retrieved documents"
_OUTPUT_KEYS = ("tool_calls", "toolCalls", "toolInvocations", "function_call", "refusal")
_MESSAGE_KEYS = (*_OUTPUT_KEYS, "tool_call_id", "toolCallId", "name", "tool_name", "toolName", "is_error", "phase")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d\d")
_TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d")
_INTEGER = re.compile(r"-?\d{1,18}")
# These labels mean the agent or the user, unless the log has another label for that party: then they may be staff.
_AMBIGUOUS_LABELS = ("agent", "human")


class LogConversation(NamedTuple):
    location: str
    transcript: dict[str, Any]
    end_user: str = ""
    gaps: tuple[str, ...] = ()
    # The system prompt of a conversation without a system message: "" for none, or None for not recorded.
    default_prompt: str | None = ""

    def build_turns(self, agent: str) -> list[Turn]:
        return read_chat(
            self.transcript, agent, end_user=self.end_user, gaps=self.gaps, default_prompt=self.default_prompt
        )


class _Entry(NamedTuple):
    """The messages of one row."""

    location: str
    messages: list[Any]
    created_at: datetime | None
    sequence: int | None
    end_user: str
    # The row repeats the conversation so far, as the log of a model's requests does.
    has_history: bool = False


class ChatLog:
    """The rows of one table or JSON file. Call `add_row` for each, then `iter_conversations`, then `close`."""

    def __init__(self, options: LogOptions, directory: Path, add_note: Callable[[str], None]) -> None:
        self._options, self._add_note, self._spool = options, add_note, GroupedSpool(directory)
        self._sample: list[tuple[str, dict[str, Any]]] = []
        self._columns: dict[str, str] = {}
        self._date_order = options.date_order
        self._roles_by_label: dict[str, str] = {}
        self._row_count = self._empty_row_count = 0
        self._has_tools = False

    def add_row(self, location: str, row: dict[str, Any]) -> None:
        self._sample.append((location, expand_message_cell(row, self._options)))
        if self._columns or len(self._sample) == SAMPLE_ROW_COUNT:
            self._spool_sample()

    def iter_conversations(self) -> Iterator[LogConversation]:
        self._spool_sample()
        self._check_labels()
        for key, rows in self._spool.iter_groups():
            entries = [entry for location, row in rows if (entry := self._parse_row(location, row))]
            if not entries:
                continue
            location = entries[0].location
            messages = join_messages((entry.messages, entry.has_history) for entry in _sort_entries(entries))
            # Without an ID, the content identifies the conversation, so that importing it again changes nothing.
            conversation_id = key if "conversation" in self._columns else f"chat-{hash_content(messages)}"
            end_users = {entry.end_user for entry in entries if _has_question(entry)} - {""}
            if len(end_users) > 1:
                raise InvalidInputError(
                    f"{location}: this conversation has questions of {len(end_users):,} people in the column "
                    f"{self._columns['end_user']!r}; if that is right, pass --column end_user="
                )
            yield LogConversation(
                location,
                {"conversation_id": conversation_id, "messages": messages},
                min(end_users, default=""),
                () if self._has_tools else (NO_TOOLS_GAP,),
                default_prompt=None,
            )
        if self._empty_row_count:
            self._add_note(f"rows without any text were left out: {self._empty_row_count:,}")

    def close(self) -> None:
        self._spool.close()

    def _spool_sample(self) -> None:
        if self._sample and not self._columns:
            self._columns, notes = detect_columns([row for _, row in self._sample], self._options)
            for note in notes:
                self._add_note(note)
        for location, row in self._sample:
            self._row_count += 1
            with add_error_context(location):
                self._spool.add_value(self._get_group_key(row), (location, row))
                is_tool_row = "role" in self._columns and self._get_role(row) in ("tool", "")
            self._has_tools = self._has_tools or is_tool_row or bool(row.get("tool_calls"))
            self._date_order = self._date_order or detect_date_order(self._get_time_text(row))
        self._sample = []

    def _get_group_key(self, row: dict[str, Any]) -> str:
        if not (column := self._columns.get("conversation")):
            return "" if "role" in self._columns else str(self._row_count)
        if not (key := get_cell(row, column)):
            raise InvalidInputError(f"the column {column!r} is empty, so the row belongs to no conversation")
        if _ROUNDED_NUMBER.fullmatch(key):
            raise InvalidInputError(f"a spreadsheet rounded the {column!r} to {key}; export that column as text")
        if len(key) > MAX_ID_LENGTH or isinstance(row[column], dict | list):
            raise InvalidInputError(f"the column {column!r} holds no ID of at most {MAX_ID_LENGTH} characters")
        # A data frame writes a column of integers with a missing value as floats.
        return key.removesuffix(".0") if _INTEGER.fullmatch(key.removesuffix(".0")) else key

    def _get_role(self, row: dict[str, Any]) -> str:
        """Return the role of `row`, or "" if it is an item without one, such as a call of OpenAI Responses."""
        column = self._columns["role"]
        if (
            "role" not in row
            and "type" in row
            and row["type"] != "text"
            and is_part(row)
            and column in ("role", "type")
        ):
            return ""
        label = get_cell(row, column)
        if not (role := self._roles_by_label.get(label) or self._options.find_role(label)):
            raise InvalidInputError(
                f"the {column or 'role'} {label[:60]!r} is not known; say what it is with --role LABEL=ROLE, "
                "where ROLE is user, assistant, staff, system, tool or skip"
            )
        self._roles_by_label[label] = role
        return role

    def _check_labels(self) -> None:
        chosen_labels = set(map(normalize_name, self._options.roles_by_label))
        roles_by_label = {normalize_name(label): role for label, role in self._roles_by_label.items()}
        for label in roles_by_label.keys() & set(_AMBIGUOUS_LABELS) - chosen_labels:
            role = roles_by_label[label]
            if others := [other for other in roles_by_label if other != label and roles_by_label[other] == role]:
                raise InvalidInputError(
                    f"has both the roles {label!r} and {others[0]!r}, so {label!r} may be a member of staff; "
                    f"pass --role {label}=staff or --role {label}={role}"
                )

    def _get_time_text(self, row: dict[str, Any]) -> str:
        date, time = get_cell(row, self._columns.get("date")), get_cell(row, self._columns.get("time"))
        return f"{date.removesuffix('T00:00:00')} {time}" if date and _TIME_OF_DAY.match(time) else time or date

    def _parse_row(self, location: str, row: dict[str, Any]) -> _Entry | None:
        with add_error_context(location):
            created_at = parse_time(text, self._date_order) if (text := self._get_time_text(row)) else None
        has_history = False
        if "role" not in self._columns:
            question = _parse_messages_cell(row.get(self._columns["question"]), "user")
            has_history = len(question) > 1
            reply = _parse_messages_cell(row.get(self._columns["reply"]), "assistant")
            system_prompt = _parse_messages_cell(row.get(self._columns.get("system", "")), "system")
            messages = system_prompt + question + reply if question or reply else []
        elif (role := self._get_role(row)) == "skip":
            return None
        else:
            messages = _build_messages(row, role, self._columns["text"])
        if not messages:
            self._empty_row_count += 1
            return None
        if created_at:
            messages = [message | {"created_at": created_at.isoformat()} for message in messages]
        sequence = get_cell(row, self._columns.get("sequence"))
        return _Entry(
            location,
            messages,
            created_at,
            int(sequence) if _INTEGER.fullmatch(sequence) else None,
            get_cell(row, self._columns.get("end_user")),
            has_history,
        )


def _build_messages(row: dict[str, Any], role: str, text_column: str) -> list[dict[str, Any]]:
    if not role:
        return [row]
    content = row.get(text_column)
    if isinstance(content, dict) and detect_role(content):
        return [content]
    message = {key: row[key] for key in _MESSAGE_KEYS if row.get(key)}
    content = _decode_parts(content) if role != "tool" else content
    if content is None:
        content = get_first_value(row, *CONTENT_KEYS)
    if role != "tool" and not (to_text(content).strip() or message.keys() & _OUTPUT_KEYS):
        return []
    return [
        message | {"role": "assistant" if role == "staff" else role, "content": content, STAFF_KEY: role == "staff"}
    ]


def _parse_messages_cell(value: Any, role: str) -> list[dict[str, Any]]:
    """Parse one side of an exchange: a text, or the messages of a model's request or response."""
    content = parse_embedded_json(value) if isinstance(value, str) and looks_like_json(value) else value
    if isinstance(content, dict) and "role" not in content:
        content = find_response_messages(content) if role == "assistant" else get_first_value(content, "messages")
    items = content if isinstance(content, list) else [content]
    if items and all(isinstance(item, dict) and (unwrap_message(item)[0] or is_part(item)) for item in items):
        if any(unwrap_message(item)[0] for item in items):
            return [fields | {"role": name} if name else fields for name, fields in map(unwrap_message, items)]
        return [{"role": role, "content": items}]
    return [{"role": role, "content": to_text(value)}] if to_text(value).strip() else []


def _decode_parts(value: Any) -> Any:
    """Return the list of content parts whose JSON is `value`, or else `value`."""
    items = parse_embedded_json(value)
    return items if isinstance(items, list) and items and all(map(is_part, items)) else value


def _has_question(entry: _Entry) -> bool:
    return any(message.get("role") == "user" for message in entry.messages)


def _sort_entries(entries: list[_Entry]) -> list[_Entry]:
    """Sort `entries` by time, then by sequence number, then in the order of the file."""
    times = [entry.created_at for entry in entries if entry.created_at]
    is_ascending = times == sorted(times)
    has_times, has_sequence = len(times) == len(entries), all(entry.sequence is not None for entry in entries)
    if not (has_times or has_sequence or is_ascending):
        location = next(entry.location for entry in entries if not entry.created_at)
        raise InvalidInputError(f"{location}: has no time, and the rows of its conversation are not in order of time")

    def get_sort_key(entry: _Entry) -> tuple[Any, Any]:
        return entry.created_at if has_times else 0, entry.sequence if has_sequence else 0

    forward, backward = (sorted(ordering, key=get_sort_key) for ordering in (entries, entries[::-1]))
    keys = list(map(get_sort_key, entries))
    # A log that lists the newest row first may also reverse the rows that have the same time.
    is_descending = keys == sorted(keys, reverse=True) and (has_times or has_sequence)
    if is_descending and (_count_exchanges(backward), keys[0] != keys[-1]) > (_count_exchanges(forward), False):
        return backward
    return forward


def _count_exchanges(entries: list[_Entry]) -> int:
    roles = [message.get("role") for entry in entries for message in entry.messages]
    return sum(pair == ("user", "assistant") for pair in pairwise(roles))
