"""Parse values written in words, as in informal text and speech transcripts."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache

from text_to_num import text2num

from rationale.values import vocabulary
from rationale.values.dates import build_time_keys
from rationale.values.identifiers import build_digit_keys
from rationale.values.numbers import is_after_time_preposition, parse_quantity
from rationale.values.types import LETTER_RANGES, ParsedValue, ValueKey, ValueKind
from rationale.values.words import collect_words, find_word_matches

LANGUAGES = ("en", "es", "fr", "de", "pt", "it", "nl")
MAX_WORD_LENGTH = 40
MIN_DICTATED_DIGITS = 4

WORD_PATTERN = re.compile(rf"[{LETTER_RANGES}]+")
_WORD_SEPARATOR = re.compile(r"[ -](?:(?:and|y|et|e|en) )?")
_DIGIT_SEPARATOR = re.compile(r"[ ,-]{1,2}")
_RATE_UNITS = vocabulary.build_word_set("hour day week month year mile heure mes año woche")
_SINGLE_UNIT = re.compile(rf"(?i)\b((half an?)|an?|une?|einer?|next|last) (?:{'|'.join(sorted(_RATE_UNITS))})\b")
# `text2num` parses each of these in some language, but they are far more often ordinary words.
_AMBIGUOUS_WORDS = vocabulary.build_word_set(
    "o second due um un ein een cents ones tens hundreds thousands million millions"
)
_EXTRA_NUMBER_WORDS = {"dozen": 12, "oh": 0}
_DICTATED_EMAIL = re.compile(r"(?i)\b(\w{1,40}(?: dot \w{1,40}){0,3}) at (\w{1,40}(?:(?: dot |\.)\w{1,40}){1,3})")
_MINUTES_BY_PREFIX = {"half past ": 30, "quarter past ": 15, "quarter to ": -15, "halb ": -30}
_MINUTES_BY_SUFFIX = {
    " thirty": 30,
    " y media": 30,
    " fifteen": 15,
    " y cuarto": 15,
    " forty-five": 45,
    " forty five": 45,
}
_HOUR_SUFFIXES = (" am", " pm", " a.m", " p.m", " o'clock", " o’clock", " uhr", " in the ")


def parse_dictated_emails(text: str) -> Iterator[ParsedValue]:
    for match in _DICTATED_EMAIL.finditer(text) if " dot " in text else ():
        address = f"{match[1]}@{match[2]}".lower().replace(" dot ", ".")
        yield ParsedValue(ValueKind.EMAIL, *match.span(), (("email", address),), is_definite=False)


def parse_number_words(text: str) -> Iterator[ParsedValue]:
    words = collect_words(WORD_PATTERN, text.lower())
    for match in () if words.isdisjoint(_RATE_UNITS) else _SINGLE_UNIT.finditer(text):
        value = parse_quantity(text, match.start(), match.end(1), (Decimal("0.5" if match[2] else 1),))
        value.is_definite = False
        yield value
    if not (start_words := set(filter(_can_start_number, words))):
        return
    numbers = list(_iter_number_phrases(text, start_words))
    yield from _parse_dictated_digits(text, numbers)
    for start, end, number in numbers:
        value = parse_quantity(text, start, end, (Decimal(number),))
        is_bare = value.kind in (ValueKind.NUMBER, ValueKind.COUNT)
        value.is_definite = number > 1 and not is_bare
        if is_bare and 1 <= number <= 12:
            value.implied_keys = _infer_time_keys(number, text, start, end)
        yield value


def find_single_word_numbers(text: str, words: set[str]) -> set[int] | None:
    """Return the numbers of the single `words` of `text`, or None if adjacent words may form one value."""
    numbers = set() if words.isdisjoint(_RATE_UNITS) else {1, 5}  # "A day" is 1, and "half a day" is 0.5.
    start_words = set(filter(_can_start_number, words))
    previous_end = None
    for start, end, number in _iter_number_phrases(text, start_words) if start_words else ():
        if not text[start:end].isalpha() or (previous_end and _DIGIT_SEPARATOR.fullmatch(text, previous_end, start)):
            return None
        numbers.add(number)
        previous_end = end
    return numbers


def _infer_time_keys(hour: int, text: str, start: int, end: int) -> tuple[ValueKey, ...]:
    """Return the time keys of `hour` if the adjacent text marks it as a time, as in "half past two"."""
    prefix, suffix = text[max(0, start - 13) : start].lower(), text[end : end + 11].lower()
    minutes = [offset for phrase, offset in _MINUTES_BY_PREFIX.items() if prefix.endswith(phrase)]
    minutes += [offset for phrase, offset in _MINUTES_BY_SUFFIX.items() if suffix.startswith(phrase)]
    if minutes or suffix.startswith(_HOUR_SUFFIXES) or is_after_time_preposition(text, start):
        return build_time_keys(hour, sum(minutes))
    return ()


@lru_cache(maxsize=1_024)
def _parse_number_phrase(phrase: str) -> int | None:
    for language in LANGUAGES:
        try:
            return text2num(phrase, language)
        except ValueError:
            continue
    return _EXTRA_NUMBER_WORDS.get(phrase)


@lru_cache(maxsize=16_384)
def _can_start_number(word: str) -> bool:
    return len(word) <= MAX_WORD_LENGTH and word not in _AMBIGUOUS_WORDS and _parse_number_phrase(word) is not None


def _iter_number_phrases(text: str, start_words: set[str]) -> Iterator[tuple[int, int, int]]:
    """Yield (start, end, number) for each longest phrase that is one number. "Million" is left as a scale word."""
    end = 0
    for word in find_word_matches(WORD_PATTERN, text, start_words):
        if word.start() < end:
            continue
        start, end = word.span()
        number = _parse_number_phrase(word[0].lower())
        while (
            number
            and (separator := _WORD_SEPARATOR.match(text, end))
            and (next_word := WORD_PATTERN.match(text, separator.end()))
        ):
            name = next_word[0].lower()
            extended_number = (
                _parse_number_phrase(text[start : next_word.end()].lower())
                if name in start_words or name == "un"
                else None
            )
            if extended_number is None:
                break
            number, end = extended_number, next_word.end()
        if number is not None:
            yield start, end, number


def _parse_dictated_digits(text: str, numbers: list[tuple[int, int, int]]) -> Iterator[ParsedValue]:
    """Yield an ID for each run of at least `MIN_DICTATED_DIGITS` single-digit words in `numbers`."""
    runs: list[list[tuple[int, int, int]]] = []
    for start, end, digit in (number_span for number_span in numbers if number_span[2] < 10):
        if not (runs and _DIGIT_SEPARATOR.fullmatch(text, runs[-1][-1][1], start)):
            runs.append([])
        runs[-1].append((start, end, digit))
    for run in (run for run in runs if len(run) >= MIN_DICTATED_DIGITS):
        digits = "".join(str(digit) for *_, digit in run)
        yield ParsedValue(
            ValueKind.ID,
            run[0][0],
            run[-1][1],
            (("digits", digits.lstrip("0")),),
            build_digit_keys(digits),
            is_definite=False,
        )
