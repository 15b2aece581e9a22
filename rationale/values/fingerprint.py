"""Summarize a text cheaply, so that a lookup can skip parsing it if `parse_values` cannot find the key there.

A filter may accept a text that lacks the key, but must never reject one that has it. A key name with no filter accepts
every text. A parser that derives an existing key in a new way needs a matching case here.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from rationale.values import dates, durations, identifiers, number_words, vocabulary
from rationale.values.numbers import MAX_NUMBER_LENGTH
from rationale.values.parser import normalize_text
from rationale.values.types import ValueKey
from rationale.values.words import collect_words

_DIGIT_RUN = re.compile(r"[0-9]+")
_GROUPED_DIGITS = re.compile(r"[0-9](?<![0-9][0-9])[0-9]*+(?:[.,'’ ][0-9]++)+")
_FRACTION_OR_CENTS = re.compile(r"[.,][0-9]|[0-9]\W{0,6}[¢pc]")
# A scaled number keeps a fractional part only if it has four or more decimal places, as in 1.2345k.
_SCALED_FRACTION = re.compile(r"\.[0-9]{4}")
_CAMEL_CASE = re.compile(r"[A-Z](?<=[a-z][A-Z])")
_TEMPERATURE = re.compile(r"[\d.E+-]+[cf]")
_WORD_AFTER_UTC_ZONE = re.compile(r":[0-9.,]++z[^\W\d_]")
_UNIT_WORDS = frozenset({*vocabulary.UNITS, "s", "d"})
_FISCAL_YEAR_PREFIXES = ("fy", "sy", "cy")
_TIMESTAMP_LENGTHS = (8, 10, 13)
_NOT_DIGITS = bytes(code for code in range(128) if not chr(code).isdigit())
_NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())


@dataclass(slots=True)
class Fingerprint:
    """The features of a text that the filters of `build_key_filter` test."""

    # The text's ASCII letters and digits in lower case, and its digits alone.
    alphanumerics: bytes
    digits: bytes
    # Each number without separators and without leading and trailing zeros, which a scale or a unit may change.
    significands: set[str]
    # The numbers of up to four digits after any leading zeros, which may be parts of a date or a time.
    integers: set[int]
    has_calendar_words: bool
    has_timestamp: bool
    has_fraction: bool
    has_scaled_fraction: bool
    has_unit: bool


def build_fingerprint(raw_text: str) -> Fingerprint | None:
    """Return the fingerprint of `raw_text`, or None if it must be parsed, as when "2h 15m" implies 135."""
    text, _ = normalize_text(raw_text)
    lower_text = text.lower()
    words = collect_words(number_words.WORD_PATTERN, lower_text)
    digit_runs = set(_DIGIT_RUN.findall(text))
    word_numbers = number_words.find_single_word_numbers(text, words)
    if (
        word_numbers is None
        or _has_irregular_notation(text, lower_text, words)
        or (digit_runs and durations.has_duration_pattern(text))
    ):
        return None
    integers = {int(run[-4:]) for run in digit_runs if len(run.lstrip("0")) <= 4}
    numbers = digit_runs | _join_digit_groups(text) | set(map(str, word_numbers))
    numbers |= {str(year + 1) for year in integers if 1900 <= year < 2100}  # 2024-25 implies 2025.
    if word_numbers or "半" in text or "반" in text:  # "Quarter to three" is 2:45.
        integers |= {15, 30, 45, *word_numbers, *(number - 1 for number in word_numbers)}
    # Include `raw_text`, because the index searches it for lower-case codes.
    alphanumerics = _filter_ascii(
        lower_text if text == raw_text else f"{lower_text}{raw_text.lower()}", _NOT_ALPHANUMERIC
    )
    return Fingerprint(
        alphanumerics=alphanumerics,
        digits=alphanumerics.translate(None, _NOT_DIGITS),
        significands={number.strip("0") for number in numbers},
        integers=integers,
        has_calendar_words=dates.has_calendar_words(lower_text, words),
        has_timestamp=any(len(run) in _TIMESTAMP_LENGTHS and run[0] in "12" for run in digit_runs),
        has_fraction=bool(_FRACTION_OR_CENTS.search(text)),
        has_scaled_fraction=bool(_SCALED_FRACTION.search(text)),
        has_unit=not _UNIT_WORDS.isdisjoint(words) or bool(_CAMEL_CASE.search(text)),
    )


def build_key_filter(key: ValueKey) -> Callable[[Fingerprint], bool]:
    """Return a predicate that is true for the fingerprint of every text that holds `key`."""
    match key:
        case "kind", _:  # Only prompt sections are indexed by kind.
            return lambda fingerprint: False
        case "number", number:
            significand = _calculate_significand(number)
            return lambda fingerprint: significand in fingerprint.significands
        case "rounded", (decimal_places, scaled_number):
            return _build_rounding_filter(scaled_number // 10**decimal_places)
        case "digits" | "bare digits" | "tail" | "phone", key_text:
            digits = _filter_ascii(key_text, _NOT_DIGITS)
            return lambda fingerprint: digits in fingerprint.digits
        case "id" | "typed" | "email" | "link", key_text if not _TEMPERATURE.fullmatch(key_text):
            alphanumerics = _filter_ascii(key_text, _NOT_ALPHANUMERIC)
            return lambda fingerprint: alphanumerics in fingerprint.alphanumerics
        case "weekday" | "days ahead", _:
            return lambda fingerprint: fingerprint.has_calendar_words
        case "date", (month, day):
            return _build_calendar_filter({month, day})
        case ("day of month" | "some month" | "years", number) | ("month", (_, number)):
            return _build_calendar_filter({number})
        case "year", year:
            year_forms = {year, year - 1, year % 100}
            return lambda fingerprint: fingerprint.has_timestamp or not year_forms.isdisjoint(fingerprint.integers)
        case "time", minutes:
            return _build_time_filter(minutes)
        case dimension, quantity if sizes := [
            size for unit_dimension, size in vocabulary.UNIT_CONVERSIONS.values() if unit_dimension == dimension
        ]:
            significands = {_calculate_significand(quantity / size) for size in sizes}
            return lambda fingerprint: fingerprint.has_unit and not significands.isdisjoint(fingerprint.significands)
    return lambda fingerprint: True


def _build_calendar_filter(parts: set[int]) -> Callable[[Fingerprint], bool]:
    return lambda fingerprint: (
        parts <= fingerprint.integers or fingerprint.has_calendar_words or fingerprint.has_timestamp
    )


def _build_rounding_filter(integer_part: int) -> Callable[[Fingerprint], bool]:
    if integer_part <= 2:  # An amount in cents or ".5" has no written integer part.
        return lambda fingerprint: fingerprint.has_fraction
    significands = {_calculate_significand(integer_part), _calculate_significand(integer_part - 1)}
    return lambda fingerprint: (
        fingerprint.has_fraction and (fingerprint.has_scaled_fraction or bool(significands & fingerprint.significands))
    )


def _build_time_filter(minutes: int) -> Callable[[Fingerprint], bool]:
    hour, minute = divmod(minutes % dates.NOON_MINUTES, 60)
    hours = {hour, hour + 12, hour + 24}
    # 0930 is 9:30. A clock field is read modulo a day, and its minutes may exceed 59.
    hhmm_values = {candidate_hour * 100 + minute for candidate_hour in range(hour, 100, 12)}
    hhmm_values |= {
        candidate_hour * 100 + minute + 60 for candidate_hour in range((hour - 1) % 12, 100, 12) if minute < 40
    }
    return lambda fingerprint: (
        (not hours.isdisjoint(fingerprint.integers) and (not minute or minute in fingerprint.integers))
        or not hhmm_values.isdisjoint(fingerprint.integers)
        or fingerprint.has_calendar_words
        or fingerprint.has_timestamp
    )


def _has_irregular_notation(text: str, lower_text: str, words: set[str]) -> bool:
    """Return whether a parser may drop, split or convert characters of `text` in a way that no filter models."""
    return (
        any(marker in lower_text for marker in ("(0)", " dot ", "last 4", "'hui", "’hui", "-demain"))
        or not words.isdisjoint(_FISCAL_YEAR_PREFIXES)
        # A time ends at its Z even inside a word, so "10:00Zseven" holds 7.
        or bool(_WORD_AFTER_UTC_ZONE.search(lower_text))
        # An address may start right after a non-ASCII letter, which splits the word there.
        or (not text.isascii() and identifiers.has_address_pattern(text))
        or (not text.isascii() and any(char.isdecimal() and not char.isascii() for char in set(text)))
    )


def _join_digit_groups(text: str) -> set[str]:
    """Return every run of consecutive digit groups, joined: "1,200 5" may hold 1200 or 200 5."""
    joined = set()
    for grouped_text in set(_GROUPED_DIGITS.findall(text)):
        groups = _DIGIT_RUN.findall(grouped_text)
        for index, digits in enumerate(groups):
            for group in groups[index + 1 : index + MAX_NUMBER_LENGTH // 2]:
                if len(digits := digits + group) > MAX_NUMBER_LENGTH:
                    break
                joined.add(digits)
    return joined


@lru_cache(maxsize=4_096)
def _calculate_significand(number: Decimal | int) -> str:
    return "".join(map(str, Decimal(number).as_tuple().digits)).strip("0")


def _filter_ascii(text: str, excluded: bytes) -> bytes:
    return text.encode("ascii", "ignore").translate(None, excluded)
