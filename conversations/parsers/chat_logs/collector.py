"""Collection of the JSON records that hold only a part of a conversation: rows, and transcripts of a session."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from conversations.exceptions import InvalidInputError, extend_location
from conversations.parsers.chat_logs.columns import (
    LogOptions,
    find_conversation_id,
    get_cell,
    has_several_conversations,
)
from conversations.parsers.chat_logs.history import join_messages
from conversations.parsers.chat_logs.log import ChatLog, LogConversation
from conversations.parsers.chat_logs.rows import is_log_row, list_nested_rows
from conversations.parsers.chat_logs.spool import GroupedSpool
from conversations.parsers.chat_logs.times import parse_time
from conversations.parsers.json_values import find_object_list_key, get_items
from conversations.parsers.messages.builder import derive_transcript_id
from conversations.parsers.transcripts import REQUEST_KEYS, find_transcript, is_message


class RecordCollector:
    """The collected records of one file. `is_known_id` tells whether a conversation ID is already stored or erased."""

    def __init__(
        self, options: LogOptions, directory: Path, add_note: Callable[[str], None], is_known_id: Callable[[str], bool]
    ) -> None:
        self._options, self._add_note, self._is_known_id = options, add_note, is_known_id
        self._known_count = 0
        self._log, self._sessions = ChatLog(options, directory, add_note), GroupedSpool(directory)

    def add_record(self, location: str, record: dict[str, Any]) -> bool:
        """Collect `record` and return True, unless it is a whole conversation or is not understood."""
        transcript = find_transcript(record)
        # A row may list its history beside its question and reply.
        is_request = "messages" in record or (
            transcript is not None and any(get_items(record, key) for key in (*REQUEST_KEYS, "output"))
        )
        if not is_request and is_log_row(record, self._options):
            self._log.add_row(location, record)
            return True
        key = "messages" if "messages" in record else find_object_list_key(record)
        rows = get_items(record, key)
        has_id = bool(record.get("conversation_id") or record.get("id"))
        if has_id and "conversation" in self._options.columns_by_field:
            has_id = not find_conversation_id(record, self._options)
        has_foreign_rows = bool(rows) and not any(map(is_message, rows))
        if (has_foreign_rows or (not has_id and has_several_conversations(rows, self._options))) and all(
            is_log_row(row, self._options) for row in rows
        ):
            if has_foreign_rows or not self._check_stored(record):
                for number, row in enumerate(list_nested_rows(record, key, self._options), start=1):
                    self._log.add_row(extend_location(location, f"item {number}"), row)
            return True
        if has_id or transcript is None or not (session_id := find_conversation_id(record, self._options)):
            return False
        if not isinstance(transcript["messages"], list):
            return False
        if not self._check_stored(transcript):
            self._sessions.add_value(session_id, (location, transcript))
        return True

    def iter_conversations(self) -> Iterator[LogConversation]:
        if self._known_count:
            self._add_note(f"transcripts already stored under the hash of their content: {self._known_count:,}")
        yield from self._log.iter_conversations()
        for session_id, values in self._sessions.iter_groups():
            locations, transcripts = zip(*values, strict=True)
            ordered_transcripts = self._sort_transcripts(list(transcripts))
            messages = join_messages((transcript["messages"], True) for transcript in ordered_transcripts)
            fields = {key: value for transcript in ordered_transcripts for key, value in transcript.items()}
            yield LogConversation(locations[0], fields | {"conversation_id": session_id, "messages": messages})

    def close(self) -> None:
        self._log.close()
        self._sessions.close()

    def _check_stored(self, transcript: dict[str, Any]) -> bool:
        """Return whether `transcript` is stored under the hash of its content, as release 0.1.0 did, and count it."""
        is_stored = "messages" in transcript and self._is_known_id(derive_transcript_id(transcript))
        self._known_count += is_stored
        return is_stored

    def _sort_transcripts(self, transcripts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Sort `transcripts` by their times, if all have a readable one."""
        for column in self._options.list_columns("time", transcripts[0])[:1]:
            with suppress(InvalidInputError):
                return sorted(
                    transcripts, key=lambda item: parse_time(get_cell(item, column), self._options.date_order)
                )
        return transcripts
