"""Insert wrong values into a reply. This shares no code with the receipt, so it cannot share its parsing errors."""

import calendar
import re
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

MAX_REPLACEMENT_TRIES = 20

_MONTHS = calendar.month_name[1:]
_PATTERNS = {
    "id": re.compile(r"\b(?=[A-Z]*\d)(?=\d*[A-Z])[A-Z\d]{5,}\b|\b[A-Za-z][A-Za-z_]*[_-]\d{4,}\b"),
    "amount": re.compile(r"(?<=[$€£])\d+(?:,\d{3})*(?![\d,]\d)"),
    "date": re.compile(
        rf"\b(?:\d{{4}}-(?P<number>\d\d)-|(?P<name>{'|'.join(_MONTHS)}) )(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
    ),
    "time": re.compile(r"\b(?<!:)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<meridiem> ?[AP]M)?"),
}


class PlantedValue(NamedTuple):
    kind: str
    reply: str
    start: int
    end: int


class _Replacement(NamedTuple):
    """A replacement value, and a regex that matches its common formats."""

    text: str
    pattern: str


def has_replaceable_values(reply: str) -> bool:
    return any(pattern.search(reply) for pattern in _PATTERNS.values())


def plant_wrong_values(reply: str, evidence_text: str, random: Random) -> Iterator[PlantedValue]:
    """Yield one altered reply for each kind of value in `reply`. Skip replacements that occur in `evidence_text`."""
    for kind, pattern in _PATTERNS.items():
        matches = list(pattern.finditer(reply))
        for _ in range(MAX_REPLACEMENT_TRIES if matches else 0):
            match = random.choice(matches)
            replacement = _ALTERATIONS[kind](match, random)
            if replacement.text != match[0] and not re.search(replacement.pattern, evidence_text, re.IGNORECASE):
                altered_reply = reply[: match.start()] + replacement.text + reply[match.end() :]
                yield PlantedValue(kind, altered_reply, match.start(), match.start() + len(replacement.text))
                break


def _alter_id(match: re.Match[str], random: Random) -> _Replacement:
    index = random.choice([index for index, character in enumerate(match[0]) if character.isdigit()])
    text = match[0][:index] + random.choice("0123456789") + match[0][index + 1 :]
    return _Replacement(text, re.escape(text))


def _alter_amount(match: re.Match[str], random: Random) -> _Replacement:
    amount = int(match[0].replace(",", ""))
    new_amount = abs(amount + random.choice((-1, 1)) * random.randint(1, max(10, amount * 3 // 10))) or 1
    return _Replacement(
        f"{new_amount:,}" if "," in match[0] else str(new_amount),
        rf"(?<![\w:])(?:{new_amount}|{new_amount:,})(?![\d:])",
    )


def _alter_date(match: re.Match[str], random: Random) -> _Replacement:
    month = int(match["number"] or _MONTHS.index(match["name"]) + 1)
    day = (int(match["day"]) - 1 + random.choice((-1, 1)) * random.randint(1, 9)) % 28 + 1
    text = match[0][: match.start("day") - match.start()] + (f"{day:02}" if match["number"] else str(day))
    return _Replacement(text, rf"{month:02}-{day:02}|{_MONTHS[(month - 1) % 12]} {day}(?!\d)|\b{day}(?:st|nd|rd|th)")


def _alter_time(match: re.Match[str], random: Random) -> _Replacement:
    hour = int(match["hour"]) % 12 + 12 * ("P" in match["meridiem"]) if match["meridiem"] else int(match["hour"])
    minutes = hour * 60 + int(match["minute"]) + random.choice((-1, 1)) * 30 * random.randint(1, 8)
    hour, minute = divmod(minutes % 1440, 60)
    hour_12, meridiem = hour % 12 or 12, "AM" if hour < 12 else "PM"
    text = f"{hour_12}:{minute:02} {meridiem}" if match["meridiem"] else f"{hour:02}:{minute:02}"
    minute_quantifier = "?" if minute == 0 else ""
    return _Replacement(
        text, rf"(?<![\d:])(?:0?{hour}:{minute:02}|0?{hour_12}(?::{minute:02}){minute_quantifier} ?{meridiem})"
    )


_ALTERATIONS: dict[str, Callable[[re.Match[str], Random], _Replacement]] = {
    "id": _alter_id,
    "amount": _alter_amount,
    "date": _alter_date,
    "time": _alter_time,
}
