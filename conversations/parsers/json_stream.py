"""Incremental JSON reading. The standard parser decodes each value, so results do not depend on the file size."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from conversations.encoding.text import MAX_NESTING_DEPTH
from conversations.exceptions import InvalidInputError

_WHITESPACE = re.compile(r"[ \t\r\n]*")
# A number, literal or escape that ends within this many characters of the end of the buffer may be incomplete.
_BUFFER_END_MARGIN = 12
_decode_prefix = json.JSONDecoder().raw_decode


class ValueTooLongError(Exception):
    """The value exceeds `max_length`. Nothing was consumed: use `iter_array_items` or `iter_object_keys` instead."""


class JsonStream:
    def __init__(self, text: IO[str], read_size: int) -> None:
        self._text, self._read_size, self._is_eof = text, read_size, False
        self._buffer, self._offset, self._discarded_count = "", 0, 0
        # The buffer offset up to which lines are counted, the line number there, and the position of that line's start.
        self._line_scan_offset, self._line, self._line_start = 0, 1, 0

    @property
    def position(self) -> int:
        return self._discarded_count + self._offset

    @property
    def line_number(self) -> int:
        self._line += self._buffer.count("\n", self._line_scan_offset, self._offset)
        if (last_newline := self._buffer.rfind("\n", self._line_scan_offset, self._offset)) >= 0:
            self._line_start = self._discarded_count + last_newline + 1
        self._line_scan_offset = self._offset
        return self._line

    def peek_character(self) -> str:
        """Skip whitespace and return the next character without consuming it, or "" at the end of the input."""
        while True:
            whitespace = _WHITESPACE.match(self._buffer, self._offset)
            self._offset = whitespace.end() if whitespace else self._offset
            if self._offset < len(self._buffer) or self._is_eof:
                return self._buffer[self._offset : self._offset + 1]
            self._extend_buffer()

    def read_value(self, *, max_length: float = float("inf")) -> Any:
        self.peek_character()
        while True:
            try:
                value, end = _decode_prefix(self._buffer, self._offset)
                if self._is_eof or end < len(self._buffer) - _BUFFER_END_MARGIN:
                    self._offset = end
                    return value
            except json.JSONDecodeError as error:
                may_be_incomplete = error.pos >= len(self._buffer) - _BUFFER_END_MARGIN or error.msg.startswith(
                    "Unterminated string"
                )
                if self._is_eof or not may_be_incomplete:
                    self._offset = error.pos
                    raise self._build_syntax_error(error.msg.removesuffix(" at").removesuffix(" starting")) from None
            except RecursionError:
                raise InvalidInputError(
                    f"line {self.line_number}: JSON is nested more than {MAX_NESTING_DEPTH} levels deep"
                ) from None
            except ValueError:
                raise InvalidInputError(
                    f"line {self.line_number}: JSON holds a number with thousands of digits"
                ) from None
            if len(self._buffer) - self._offset > max_length:
                raise ValueTooLongError
            self._extend_buffer()

    def iter_array_items(self) -> Iterator[int]:
        """Yield the 1-based number of each item of the next array. The caller must read the item before continuing."""
        return self._iter_members("[", "]")

    def iter_object_keys(self) -> Iterator[str]:
        """Yield each key of the next object. The caller must read its value before continuing."""
        for _ in self._iter_members("{", "}"):
            if self.peek_character() != '"':
                raise self._build_syntax_error("Expecting property name enclosed in double quotes")
            key = self.read_value()
            self._consume_delimiter(":")
            yield key

    def _iter_members(self, opening: str, closing: str) -> Iterator[int]:
        self._consume_delimiter(opening)
        member_count = 0
        while self.peek_character() != closing:
            if member_count:
                self._consume_delimiter(",")
            yield (member_count := member_count + 1)
        self._consume_delimiter(closing)

    def _consume_delimiter(self, delimiter: str) -> None:
        if self.peek_character() != delimiter:
            raise self._build_syntax_error(f"Expecting {delimiter!r} delimiter")
        self._offset += 1

    def _extend_buffer(self) -> None:
        """At least double the unconsumed text, so that a long value is not reparsed many times."""
        _ = self.line_number
        unconsumed_text = self._buffer[self._offset :]
        new_text = self._text.read(max(self._read_size, len(unconsumed_text)))
        self._buffer, self._discarded_count, self._is_eof = unconsumed_text + new_text, self.position, not new_text
        self._offset = self._line_scan_offset = 0

    def _build_syntax_error(self, cause: str) -> InvalidInputError:
        line = self.line_number
        cause = cause if self._offset < len(self._buffer) else "the file ends too soon"
        return InvalidInputError(
            f"not valid JSON at line {line}, column {self.position - self._line_start + 1}: {cause}"
        )
