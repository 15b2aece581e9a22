"""Decode the other spellings of characters, while keeping each character's offset in the original text."""

import html
import re
import unicodedata
from bisect import bisect_right
from functools import lru_cache

# Scripts that put no space between a word and the next word or particle: Thai, Lao, Myanmar, Khmer, CJK and Hangul.
UNSPACED_CHARACTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"

_INVISIBLE = "\u00ad\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff"
_DASHES = "\u2010-\u2015\u2212\ufe63"
_ENCODED_CHARACTER = re.compile(
    r"(?:%[2-7][0-9A-Fa-f]|%0[9ADad])(?<!%25)|%25(?:40|2[Bb0])|\\[nrt]|\\u[0-9A-Fa-f]{4}|\\(?=[_@.+-])"
    r"|&(?:#\d{2,5}|#[xX][0-9A-Fa-f]{2,4}|commat|period|nbsp|ndash|plus);"
    r"| ?[\[({](?i:at|dot)[\])}] ?"
    rf"|[{_INVISIBLE}{_DASHES}\u00a0\u2002-\u200a\u202f\u3000\uff01-\uff5e]|[^\D0-9]|(?<=\d)[\u30fc\uff70](?=\d)"
)
_ESCAPE_HINT = re.compile(r"[%\\&]|(?i:at|dot)[\])}]")


class FoldedText:
    """`text` with percent, JSON and HTML escapes decoded, and with digits, dashes and spaces in ASCII."""

    def __init__(self, original: str) -> None:
        # Each entry pairs an offset in `text` with the amount to add to offsets from there on.
        self._offsets, self._shifts = [0], [0]
        is_plain = original.isascii() and not _ESCAPE_HINT.search(original)
        self.text = original if is_plain else _ENCODED_CHARACTER.sub(self._replace_match, original)

    def get_original_span(self, start: int, end: int) -> tuple[int, int]:
        start_shift, end_shift = (self._shifts[bisect_right(self._offsets, offset) - 1] for offset in (start, end))
        return start + start_shift, end + end_shift

    def _replace_match(self, match: re.Match[str]) -> str:
        replacement = _decode_character(match[0])
        if removed_count := len(match[0]) - len(replacement):
            self._offsets.append(match.start() - self._shifts[-1] + len(replacement))
            self._shifts.append(self._shifts[-1] + removed_count)
        return replacement


@lru_cache(maxsize=1024)
def _decode_character(encoded: str) -> str:
    """Return one character, or none if `encoded` is invisible."""
    if len(encoded) > 1:
        match encoded[0]:
            case "%":
                return chr(int(encoded[-2:], 16))
            case "\\":
                return _decode_character(chr(int(encoded[2:], 16))) if encoded[1] == "u" else "\n"
            case "&":
                return _decode_character(html.unescape(encoded)[:1] or " ")
        return "@" if "at" in encoded.lower() else "."
    if re.match(rf"[{_INVISIBLE}\\]", encoded):
        return ""
    if re.match(f"[{_DASHES}\u30fc\uff70]", encoded):
        return "-"
    return str(int(encoded)) if encoded.isdecimal() else unicodedata.normalize("NFKC", encoded)[:1]


def replace_spans(text: str, replacements: list[tuple[int, int, str]]) -> str:
    """Apply (start, end, replacement) triples, which are in order and do not overlap."""
    parts, position = list[str](), 0
    for start, end, replacement in replacements:
        parts += text[position:start], replacement
        position = end
    return "".join([*parts, text[position:]])
