"""Parse durations with several units, such as "2 hours 15 minutes" and PT2H15M."""

import re
from collections.abc import Iterator
from decimal import Decimal

from rationale.values import vocabulary
from rationale.values.types import TOKEN_END, TOKEN_START, ParsedValue, ValueKind


def _build_unit_pattern(unit: str) -> str:
    return "|".join(word for word, name in vocabulary.UNITS.items() if name == unit)


_ISO_DURATION = re.compile(r"\bP(?=T?\d)(?:(\d{1,3})D)?(?:T(?=\d)(?:(\d{1,3})H)?(?:(\d{1,4})M)?)?\b")
_ISO_HINT = re.compile(r"PT?\d{1,4}[DHM]")
_COMPOUND_HINT = re.compile(r"m(?:(?<=\dm)|(?<=\d m))")
_COMPOUND_DURATION = re.compile(
    rf"(?=\d){TOKEN_START}(?<![.,:])()(\d\d?) ?(?:{_build_unit_pattern('hour')}),? ?(?:and |y |et |und )?"
    rf"(\d\d?) ?(?:m|{_build_unit_pattern('minute')}){TOKEN_END}"
)


def parse_iso_durations(text: str) -> Iterator[ParsedValue]:
    return map(_build_duration, _ISO_DURATION.finditer(text) if _ISO_HINT.search(text) else ())


def parse_compound_durations(text: str) -> Iterator[ParsedValue]:
    return map(_build_duration, _COMPOUND_DURATION.finditer(text) if _COMPOUND_HINT.search(text) else ())


def has_duration_pattern(text: str) -> bool:
    return bool(_ISO_HINT.search(text) or (_COMPOUND_HINT.search(text) and _COMPOUND_DURATION.search(text)))


def _build_duration(match: re.Match[str]) -> ParsedValue:
    """Return a duration in minutes from the (days, hours, minutes) groups of `match`."""
    components = zip(match.groups(), (86_400, 3600, 60), strict=True)
    component_seconds = [int(digits) * seconds for digits, seconds in components if digits]
    keys = (("number", Decimal(sum(component_seconds)) / 60), ("seconds", sum(component_seconds)))
    return ParsedValue(
        ValueKind.DURATION, *match.span(), keys, tuple(("seconds", part) for part in component_seconds), "minute"
    )
