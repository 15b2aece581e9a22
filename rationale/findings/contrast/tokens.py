"""Reduce a request, a reply or a field's value to tokens that are equal across spellings."""

import re
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

from rationale.evidence.terms import extract_stems, normalize_word
from rationale.values import dates
from rationale.values.parser import ValueKind, normalize_text
from rationale.values.vocabulary import ENGLISH_NUMBER_WORDS, build_word_set

# A type and a normalized value: ("word", "blu"), ("size", "XL"), ("number", 10.0), ("weekday", 0), ("time", 540).
TokenKey = tuple[str, Any]

TEMPORAL_TYPES = ("date", "weekday", "time")
COLOUR_STEMS = frozenset(
    extract_stems(
        "black white grey red blue green yellow orange purple pink brown beige navy teal silver gold tan olive cream "
        "maroon burgundy khaki charcoal ivory turquoise violet"
    )
)
_SIZE_BY_WORD = {"small": "S", "medium": "M", "large": "L"}
_PLURAL_WEEKDAY = re.compile(r"s(?<=[nsir]days)\b(?<!olidays)")
_TITLES = build_word_set("dr doctor mr mrs ms prof")
ISO_DATETIME = re.compile(r"(\d{4})-(0[1-9]|1[0-2])-(\d\d)(?:[T ](\d\d):(\d\d)[\d:.]*(?:Z|[+-][\d:]+)?)?")
_DIMENSIONS_SEPARATOR = re.compile(r"(?<=\d)(?: ?[x×] ?| by )(?=\d)")
_TOKEN = re.compile(
    r"(?P<size>(?i:\b(?P<extra>extra[ -]|x-)?(?P<size_word>small|medium|large)\b|\b(?:x{1,3}[sl]|[2-4]xl)\b)"
    r"|(?<![\w'’.-])[SML](?![\w'’-]))"
    rf"|(?P<dimensions>\d+(?:{_DIMENSIONS_SEPARATOR.pattern}\d+)+)"
    r"|(?P<number>\d+(?:,\d{3})*(?:\.\d+)?(?:(?=[GTM]B|[gtm]b|k?g\b|ml\b|[cm]m\b|oz\b|[MG]bps)|(?![^\W_])))"
    r"|[^\W_]+(?:['’]\w+)?"
)


class Token(NamedTuple):
    """A word or value at `text[start:end]`. `keys` are its interpretations; a function word has none."""

    start: int
    end: int
    keys: tuple[TokenKey, ...]

    @property
    def type(self) -> str:
        return self.keys[0][0] if self.keys else ""

    @property
    def value(self) -> Any:
        return self.keys[0][1] if self.keys else None


def tokenize(text: str, today: date | None = None) -> list[Token]:
    """Return the tokens of `text` in order. `today` resolves "tomorrow" and supplies a missing year."""
    text = normalize_text(text.replace("\\n", " \n").replace("\\", " "))[0]  # Without escapes, offsets stay equal.
    text = _PLURAL_WEEKDAY.sub(" ", text)
    temporal_tokens = list(_iter_temporal_tokens(text, today))
    tokens: list[Token] = []
    position = 0
    for temporal in [*temporal_tokens, Token(len(text), len(text), ())]:
        matches = _TOKEN.finditer(text, position, temporal.start)
        tokens += (Token(*match.span(), _build_keys(match)) for match in matches)
        tokens.append(temporal)
        position = temporal.end
    return tokens[:-1]


@lru_cache(maxsize=4_096)
def extract_value_keys(value: str) -> frozenset[TokenKey]:
    """Return the keys of a field's `value`. A time with no AM or PM is read on the 24-hour clock."""
    if re.fullmatch(r"-?\d{1,15}(?:\.\d+)?", value):
        return frozenset({("number", abs(float(value)))})
    if match := ISO_DATETIME.fullmatch(value):
        time_keys = [("time", int(match[4]) * 60 + int(match[5]))] if match[4] else []
        return frozenset([*_build_date_keys(*map(int, match.groups()[:3])), *time_keys])
    if value in ("s", "m", "l"):
        value = value.upper()
    return frozenset(key for token in tokenize(value) for key in token.keys[: 1 if token.type == "time" else None])


def extract_word_keys(text: str) -> frozenset[TokenKey]:
    """Return the keys of the words of `text`, without the cost of parsing dates and times."""
    return frozenset(key for match in _TOKEN.finditer(text) for key in _build_keys(match) if key[0] == "word")


@lru_cache(maxsize=16_384)
def classify_key(key: TokenKey) -> str:
    """Return the kind that `key` shares with its alternatives: "size", "color", a shape such as "0x0", or ""."""
    key_type, value = key
    if key_type != "word":
        return "size" if key_type == "size" else ""
    if value in COLOUR_STEMS:
        return "color"
    return "" if value.isalpha() else re.sub(r"\d+", "0", value)


def _build_keys(match: re.Match[str]) -> tuple[TokenKey, ...]:
    word = match[0].lower()
    if match["size"]:
        prefix = "X" if match["extra"] else ""
        return (("size", prefix + _SIZE_BY_WORD[match["size_word"].lower()] if match["size_word"] else word.upper()),)
    if match["dimensions"]:
        return (("word", _DIMENSIONS_SEPARATOR.sub("x", word)),)
    if match["number"]:
        return (("number", float(word.replace(",", ""))),)
    return _build_word_keys(word)


@lru_cache(maxsize=16_384)
def _build_word_keys(word: str) -> tuple[TokenKey, ...]:
    if word in ENGLISH_NUMBER_WORDS[2:11]:
        return (("number", float(ENGLISH_NUMBER_WORDS.index(word))),)
    if word in _TITLES:
        return (("word", "dr"),)
    word = re.split("['’]", word)[0].replace("gray", "grey").replace("colour", "color")
    # `normalize_word` truncates, which would make "Williams" equal to "Williamson".
    stem = re.sub(r"(?<=...)(?:es|e|y|(?<!s)s)$", "", word) if len(word) > 8 else normalize_word(word)
    return (("word", stem or word),) if stem or word == "plus" else ()


def _iter_temporal_tokens(text: str, today: date | None) -> Iterator[Token]:
    # Only the temporal parsers run, because the others are most of the cost of `parse_values`.
    values = [*dates.parse_numeric_dates(text), *dates.parse_times(text), *dates.parse_named_dates(text)]
    position = 0
    for value in sorted([*values, *dates.parse_ordinal_days(text)], key=lambda value: (value.start, -value.end)):
        if value.start < position:
            continue
        keys: tuple[TokenKey, ...] = ()
        if value.kind == ValueKind.TIME or value.keys[0][0] in ("weekday", "day of month"):
            keys = value.keys
        elif value.keys[0][0] == "date":
            keys = _build_date_keys(value.year or (today.year if today else None), *value.keys[0][1])
        elif value.keys[0][0] == "days ahead":
            day = today and date.fromordinal(min(today.toordinal() + value.keys[0][1], date.max.toordinal()))
            keys = value.keys if not day else (*_build_date_keys(day.year, day.month, day.day), *value.keys)
        if keys:
            position = value.end
            yield Token(value.start, value.end, keys)


def _build_date_keys(year: int | None, month: int, day: int) -> tuple[TokenKey, ...]:
    keys: tuple[TokenKey, ...] = (("date", (month, day)), ("day of month", day))
    try:
        return (*keys, ("weekday", date(year, month, day).weekday())) if year else keys
    except ValueError:
        return keys
