"""Reduce a text to the stems of its content words, so that texts can be compared."""

import re
from functools import lru_cache
from itertools import chain, pairwise

from rationale.evidence.caching import cache_by_text
from rationale.values.vocabulary import FUNCTION_WORDS, MONEY_WORDS

STEM_LENGTH = 6
MAX_CACHED_TOKEN_LENGTH = 120
_WORD = re.compile(r"[\u3040-\u9fff]|[A-Z]?[a-z]+(?=[A-Z][a-z])|[^\W_\u3040-\u9fff]+")


@lru_cache(maxsize=16_384)
def normalize_word(word: str) -> str:
    """Return the stem of `word`, or an empty string for a function word or a single ASCII character."""
    word = word.lower()
    if word in FUNCTION_WORDS or (len(word) < 2 and word.isascii()):
        return ""
    if not word.isalpha():
        return word
    return (re.sub(r"(?<=...)(?:ing|ed|ies|es|e|y|(?<!s)s)$", "", word))[:STEM_LENGTH]


def _extract_token_stems(token: str) -> tuple[str, ...]:
    return tuple(filter(None, map(normalize_word, _WORD.findall(token))))


_extract_short_token_stems = lru_cache(maxsize=32_768)(_extract_token_stems)


def extract_stems(text: str) -> list[str]:
    tokens = text.split()
    has_long_token = len(text) > MAX_CACHED_TOKEN_LENGTH and max(map(len, tokens), default=0) > MAX_CACHED_TOKEN_LENGTH
    return list(
        chain.from_iterable(map(_extract_token_stems if has_long_token else _extract_short_token_stems, tokens))
    )


def extract_terms(text: str) -> frozenset[str]:
    """Return the stems of `text`, and each pair of adjacent stems joined by a space."""
    stems = extract_stems(text)
    return frozenset((*stems, *map(" ".join, pairwise(stems))))


extract_section_terms = cache_by_text(extract_terms)
MONEY_STEMS = frozenset(map(normalize_word, MONEY_WORDS))
