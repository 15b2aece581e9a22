"""Limits on the text that is read for one reply, in units that depend only on that text.

Parsing takes time and memory in proportion to a text's characters and, far more, to its numbers.
"""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

_DIGIT_MASK = bytes(ord("0") if chr(code) in "0123456789" else ord(" ") for code in range(256))


class TextSize(NamedTuple):
    """A count of characters, and of runs of digits."""

    character_count: int = 0
    number_count: int = 0

    def add(self, other: "TextSize") -> "TextSize":
        return TextSize(self.character_count + other.character_count, self.number_count + other.number_count)

    def subtract(self, other: "TextSize") -> "TextSize":
        return TextSize(self.character_count - other.character_count, self.number_count - other.number_count)

    def exceeds(self, limit: "TextSize") -> bool:
        return self.character_count > limit.character_count or self.number_count > limit.number_count


# For one message, and for the new text of one trace. A text that does not fit is left out whole, because a list that
# was cut short could contradict a correct reply.
TURN_BUDGET = TextSize(2_000_000, 30_000)
# For the earlier turns. Past it, the oldest are dropped until half of it is free.
WINDOW_BUDGET = TextSize(8_000_000, 100_000)


def measure_text(text: str) -> TextSize:
    """Return the size of `text`. Past the characters of `TURN_BUDGET`, its numbers are not counted."""
    if len(text) > TURN_BUDGET.character_count:
        return TextSize(len(text))
    mask = text.encode(errors="replace").translate(_DIGIT_MASK)
    return TextSize(len(text), mask.count(b" 0") + mask.startswith(b"0"))


def exceeds_turn_budget(texts: Iterable[str]) -> bool:
    """Return whether the distinct `texts` together exceed `TURN_BUDGET`."""
    distinct_texts = set(texts)
    if sum(map(len, distinct_texts)) <= TURN_BUDGET.number_count:
        return False
    return reduce(TextSize.add, map(measure_text, distinct_texts)).exceeds(TURN_BUDGET)


def format_budget_gap(subject: str) -> str:
    limits = f"{TURN_BUDGET.character_count:,} characters or {TURN_BUDGET.number_count:,} numbers"
    return f"{subject} is too large to be read (over {limits})"


class ReadingBudget:
    """The size of the texts that one traversal has read. A repeated text is parsed once, so it counts once."""

    def __init__(self) -> None:
        self.has_skipped_text = False
        self._total = self._total_before_turn = TextSize()
        self._read_texts: dict[str, str] = {}
        self._totals_before_messages: list[TextSize] = []

    def start_turn(self) -> None:
        """Start a new `TURN_BUDGET`, for a message or a trace."""
        self._total_before_turn, self.has_skipped_text = self._total, False

    def admit_text(self, text: str) -> str | None:
        """Count `text` and return its shared copy, or return None if it does not fit the turn's budget."""
        if text not in self._read_texts:
            total = self._total.add(measure_text(text))
            if total.subtract(self._total_before_turn).exceeds(TURN_BUDGET):
                self.has_skipped_text = True
                return None
            self._total, self._read_texts[text] = total, text
        return self._read_texts[text]

    def start_message(self) -> int:
        """Return how many of the earlier messages to drop to stay within `WINDOW_BUDGET`, which is usually 0."""
        self._totals_before_messages.append(self._total)
        if len(self._totals_before_messages) == 1 or not self._total.exceeds(WINDOW_BUDGET):
            return 0
        half_budget = TextSize(WINDOW_BUDGET.character_count // 2, WINDOW_BUDGET.number_count // 2)
        return next(
            count
            for count, total in enumerate(self._totals_before_messages)
            if count and not self._total.subtract(total).exceeds(half_budget)
        )
