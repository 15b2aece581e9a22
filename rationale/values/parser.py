"""Parse the values in a text. Replies and evidence use the same parsers, so equal values get equal keys."""

import re
from bisect import bisect_left
from collections.abc import Callable
from operator import attrgetter

from conversations.encoding.text import sanitize_text
from rationale.values import dates, durations, identifiers, number_words, numbers
from rationale.values.types import NUMERIC_KINDS, ParsedValue, ValueKey, ValueKind

__all__ = [
    "NUMERIC_KINDS",
    "ParsedValue",
    "ValueKey",
    "ValueKind",
    "decode_json_escapes",
    "normalize_characters",
    "normalize_text",
    "parse_values",
]

# Order matters: each parser's matches are masked for the later ones, so 25 is never parsed inside an ID or a date.
_PARSERS = (
    identifiers.parse_emails,
    number_words.parse_dictated_emails,
    identifiers.parse_links,
    identifiers.parse_grouped_ids,
    dates.parse_numeric_dates,
    dates.parse_date_fields,
    dates.parse_year_ranges,
    durations.parse_compound_durations,
    dates.parse_times,
    dates.parse_named_dates,
    identifiers.parse_phone_numbers,
    identifiers.parse_last_digits,
    dates.parse_ordinal_days,
    identifiers.parse_versions,
    durations.parse_iso_durations,
    identifiers.parse_ids,
    numbers.parse_numbers,
    number_words.parse_number_words,
)
_MASK_CHARACTER = "\x01"
# Other scripts' digits and separators, and typographic spaces and hyphens. One-to-one replacement preserves offsets.
_ZERO_DIGITS = "٠۰०০๐０"
_ASCII_BY_CODE_POINT = {
    **{ord(zero) + digit: str(digit) for zero in _ZERO_DIGITS for digit in range(10)},
    **dict(zip(map(ord, "٬٫٪：＄"), ",.%:$", strict=True)),
    **dict.fromkeys((0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F), " "),
    **dict.fromkeys((0x2010, 0x2011, 0x2012, 0xFE63, 0xFF0D), "-"),
}
_REPLACEABLE_CHARACTER = re.compile(f"[{''.join(map(chr, _ASCII_BY_CODE_POINT))}]")
# LaTeX commands come first, because several start like a JSON escape.
_CHARACTER_BY_ESCAPE = {
    "times": "×",
    "cdot": "×",
    "div": "÷",
    "approx": "≈",
    "rightarrow": "→",
    "right)": ")",
    "left(": "(",
    **dict.fromkeys(("text{", "textbf{", "mathbf{", "boxed{", ",", ";", "r", "t"), " "),
    "n": "\n",
    '"': '"',
    "/": "/",
    "$": "$",
    "%": "%",
}
_ESCAPE = re.compile(
    rf"\\{{1,4}}(?:u([0-9a-fA-F]{{4}})|({'|'.join(map(re.escape, _CHARACTER_BY_ESCAPE))}))|\{{(?<=\d\{{)([,.])\}}"
)


def parse_values(text: str) -> list[ParsedValue]:
    """Return every value in `text`, ordered by offset."""
    masked_text, to_original_offset = normalize_text(text)
    values: list[ParsedValue] = []
    for parser in _PARSERS:
        if new_values := list(parser(masked_text)):
            values += new_values
            masked_text = _mask_values(masked_text, new_values)
    if len(masked_text) != len(text):
        for value in values:
            value.start, value.end = to_original_offset(value.start), to_original_offset(value.end)
    return sorted(values, key=attrgetter("start"))


def normalize_text(text: str) -> tuple[str, Callable[[int], int]]:
    """Return `text` as the parsers receive it, and a function that maps its offsets to those of `text`."""
    decoded_text, to_original_offset = decode_json_escapes(text)
    return normalize_characters(decoded_text), to_original_offset


def normalize_characters(text: str) -> str:
    """Return `text` with ASCII digits, spaces and hyphens in place of their Unicode variants, at the same offsets."""
    return (
        text if text.isascii() else _REPLACEABLE_CHARACTER.sub(lambda match: _ASCII_BY_CODE_POINT[ord(match[0])], text)
    )


def decode_json_escapes(text: str) -> tuple[str, Callable[[int], int]]:
    """Return `text` with JSON and LaTeX escapes decoded, and a function that maps its offsets to those of `text`."""
    escape_offsets: list[int] = []
    cumulative_shifts = [0]

    def decode_escape(escape: re.Match[str]) -> str:
        escape_offsets.append(escape.start() - cumulative_shifts[-1])
        cumulative_shifts.append(cumulative_shifts[-1] + len(escape[0]) - 1)
        if escape[1]:
            return sanitize_text(chr(int(escape[1], 16)))
        return escape[3] or _CHARACTER_BY_ESCAPE[escape[2]]

    decoded_text = _ESCAPE.sub(decode_escape, text) if "\\" in text or "{,}" in text or "{.}" in text else text
    return decoded_text, lambda offset: offset + cumulative_shifts[bisect_left(escape_offsets, offset)]


def _mask_values(text: str, values: list[ParsedValue]) -> str:
    segments, position = [], 0
    for value in sorted(values, key=attrgetter("start")):
        start = max(position, value.start)
        segments += [text[position:start], _MASK_CHARACTER * (value.end - start)]
        position = max(position, value.end)
    return "".join(segments) + text[position:]
