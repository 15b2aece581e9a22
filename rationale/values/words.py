"""Find the words of a text. ASCII text avoids a regex scan, which is several times slower than `str` methods."""

import re
from collections.abc import Collection, Iterable

_SPACE_FOR_NON_LETTER = bytes(code if chr(code).isalpha() else ord(" ") for code in range(256))


def collect_words(pattern: re.Pattern[str], lower_text: str) -> set[str]:
    """Return the distinct matches of `pattern`, which matches a run of letters, in `lower_text`."""
    if _has_plain_words(lower_text):
        return set(_blank_non_letters(lower_text).split())
    return set(pattern.findall(lower_text))


def find_word_matches(pattern: re.Pattern[str], text: str, words: Collection[str]) -> Iterable[re.Match[str]]:
    """Return the matches of `pattern` in `text` whose lower case is in `words`, in order."""
    if not _has_plain_words(lower_text := text.lower()) or not text.isascii():
        return (match for match in pattern.finditer(text) if match[0].lower() in words)
    padded_text = f" {_blank_non_letters(lower_text)} "
    offsets = []
    for word in words:
        offset = -1
        while (offset := padded_text.find(f" {word} ", offset + 1)) >= 0:
            offsets.append(offset)
    return filter(None, (pattern.match(text, offset) for offset in sorted(offsets)))


def _blank_non_letters(ascii_text: str) -> str:
    return ascii_text.encode().translate(_SPACE_FOR_NON_LETTER).decode()


def _has_plain_words(lower_text: str) -> bool:
    """Return whether each word of `lower_text` is a run of ASCII letters. Two French day names are not."""
    return lower_text.isascii() and "'hui" not in lower_text and "-demain" not in lower_text
