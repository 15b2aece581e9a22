"""Split a reply into lines, and find the words that label each of its values."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from rationale.grounding.entries import ReceiptEntry
from rationale.values.parser import NUMERIC_KINDS, ParsedValue, ValueKind, normalize_characters

MAX_LABEL_LENGTH = 90
MAX_LINES_ABOVE = 12

_LINE_BREAK = re.compile(r"\n|\\n")
_SENTENCE_END = re.compile(r"[.!?][*\"]* ")
_TABLE_RULE = re.compile(r"[\s|:=_*-]*")
_LIST_ITEM = re.compile(r"""\s*(?:[-*•|"]|\d+[.)])""")
_HEADING = re.compile(r"""(?::[*"\s]*[\[{]?|\*\*)\s*\Z|\A#""")


@dataclass(eq=False)
class ReplyLine:
    """The text of a line that starts at offset `start`, and its numeric `entries` in order."""

    index: int
    start: int
    text: str
    entries: list[ReceiptEntry] = field(default_factory=list)

    @property
    def is_blank(self) -> bool:
        """Return whether the line is empty or a horizontal rule."""
        return bool(_TABLE_RULE.fullmatch(self.text))

    @property
    def is_table_row(self) -> bool:
        return self.text.lstrip().startswith("|")


class ReplyLayout:
    """The lines of a reply. An escaped line break counts, because many replies are wrapped in JSON."""

    def __init__(self, reply: str, entries: Sequence[ReceiptEntry]) -> None:
        self.text = normalize_characters(reply)
        self._starts = [0, *(match.end() for match in _LINE_BREAK.finditer(self.text))]
        texts = _LINE_BREAK.split(self.text)
        self.lines = [ReplyLine(index, start, texts[index]) for index, start in enumerate(self._starts)]
        self._table_headers: dict[ReplyLine, ReplyLine] = {}
        for line in self.lines:
            if line.is_table_row:
                self._table_headers[line] = self._table_headers.get(self.lines[line.index - 1], line)
        for entry in entries:
            if entry.claim.kind in NUMERIC_KINDS:
                self.get_line(entry.claim).entries.append(entry)

    def get_line(self, claim: ParsedValue) -> ReplyLine:
        return self.lines[bisect_right(self._starts, claim.start) - 1]

    def get_sentence_prefix(self, claim: ParsedValue, length: int = MAX_LABEL_LENGTH) -> str:
        """Return up to `length` characters that precede `claim` in its sentence."""
        start = max(self.get_line(claim).start, claim.start - length)
        return _SENTENCE_END.split(self.text[start : claim.start])[-1]

    def get_sentence_suffix(self, claim: ParsedValue, length: int = 30) -> str:
        line = self.get_line(claim)
        return _SENTENCE_END.split(line.text[claim.end - line.start :][:length])[0]

    def get_column_header(self, claim: ParsedValue) -> str:
        line = self.get_line(claim)
        if (header := self._table_headers.get(line, line)) is line:
            return ""
        column_index = line.text.count("|", 0, claim.start - line.start)
        return "".join(header.text.split("|")[column_index : column_index + 1])

    def get_heading(self, claim: ParsedValue) -> str:
        """Return the end of the line that introduces the list or JSON object that contains `claim`."""
        line = self.get_line(claim)
        is_past_blank_line = False
        for other in self.list_lines_above(line) if _LIST_ITEM.match(line.text) else ():
            if not other.entries and _HEADING.search(ending := other.text[-MAX_LABEL_LENGTH:]):
                return ending
            if is_past_blank_line:
                break
            is_past_blank_line = other.is_blank
        return ""

    def list_lines_above(self, line: ReplyLine) -> list[ReplyLine]:
        """Return up to `MAX_LINES_ABOVE` lines, nearest first."""
        return self.lines[max(0, line.index - MAX_LINES_ABOVE) : line.index][::-1]


def is_money(value: ParsedValue) -> bool:
    """Return whether `value` is an amount, or a unitless number with two decimal places."""
    return value.kind == ValueKind.AMOUNT or (value.kind == ValueKind.NUMBER and value.resolution.adjusted() == -2)
