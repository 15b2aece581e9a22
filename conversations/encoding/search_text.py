"""Normalize text for full-text search, so that results depend on neither database's tokenizer nor its locale.

The databases only split at ASCII and common punctuation, and fold ASCII case. `Message.spaced_content` stores the
result, so a change here needs a migration.
"""

import re
import unicodedata

# Typographic punctuation at which both indexes split by themselves, so that most English text needs no second copy.
_COMMON_PUNCTUATION = r"\u00a0-\u00a9\u00ab\u00bb\u2010-\u2027\u202f\u20ac"
# Python's and PostgreSQL's regular expressions both read this syntax.
SEPARATOR_PATTERN = rf"[\u0001-\u002f\u003a-\u0040\u005b-\u0060\u007b-\u007f{_COMMON_PUNCTUATION}]"

_SEPARATORS = re.compile(f"{SEPARATOR_PATTERN}+")
_NEEDS_NORMALIZATION = re.compile(rf"[^\u0000-\u007f{_COMMON_PUNCTUATION}]")
_LATIN_ACCENTS = re.compile("(?<=[a-z\u00df-\u024f])[\u0300-\u036f]+")
_UNCOMPOSED_ACCENTS = re.compile("[\u0300-\u036f]+")
# A Thai, Lao, Japanese or Chinese character, with its combining marks.
_COMBINING_MARKS = "\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u0eb1\u0eb4-\u0ebc\u0ec8-\u0ecd\u3099\u309a"
_UNSPACED_CHARACTER = re.compile(f"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff][{_COMBINING_MARKS}]*")
# Combining marks, such as Hindi's vowel signs, are part of a word, except the two emoji variation selectors.
_WORD_CATEGORIES, _VARIATION_SELECTORS = ("L", "N", "Co", "Mc", "Mn"), "\ufe0e\ufe0f"


def build_search_text(text: str) -> str | None:
    """Return what the index reads in place of `text`, or None if it can read `text` itself.

    Case and Latin accents are folded, symbols become spaces, and each character of an unspaced script becomes a word.
    """
    if text.isascii() or not _NEEDS_NORMALIZATION.search(text):
        return None
    text = _LATIN_ACCENTS.sub("", unicodedata.normalize("NFD", text.casefold()))
    text = _UNCOMPOSED_ACCENTS.sub("", unicodedata.normalize("NFC", text))
    text = _UNSPACED_CHARACTER.sub(r" \g<0> ", text)
    return text.translate({ord(character): " " for character in set(text) if not _is_word_character(character)})


def split_search_words(text: str) -> list[str]:
    """Return the words that the index holds for `text`, in order."""
    normalized = build_search_text(text)
    return _SEPARATORS.sub(" ", text.lower() if normalized is None else normalized).split()


def _is_word_character(character: str) -> bool:
    return unicodedata.category(character).startswith(_WORD_CATEGORIES) and character not in _VARIATION_SELECTORS
