"""Find the passages of a text that quote removed turns."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from conversations.privacy.folding import UNSPACED_CHARACTERS, FoldedText, replace_spans

REMOVED_QUOTE = "[removed]"
# A quote is this many words in a row, or a shorter text in full, or one identifier.
QUOTE_WORD_COUNT = 4
MIN_SHORT_TEXT_LENGTH = 7
MIN_IDENTIFIER_LENGTH = 5
MIN_DISTINCTIVE_WORD_LENGTH = 4

_WORD = re.compile(rf"[{UNSPACED_CHARACTERS}]|[^\W_{UNSPACED_CHARACTERS}]+")
_IDENTIFIER = re.compile(r"(?<![\w.+-])[\w.+-]*+@[\w.-]+|(?<![\w-])(?=[\w-]{0,40}\d)[\w-]++", re.ASCII)

Phrase = tuple[str, ...]


def map_strings(value: Any, convert: Callable[[str], str]) -> Any:
    """Return a copy of the JSON `value` with `convert` applied to each string that is not a key."""
    if isinstance(value, str):
        return convert(value)
    if isinstance(value, dict):
        return {key: map_strings(item, convert) for key, item in value.items()}
    return [map_strings(item, convert) for item in value] if isinstance(value, list) else value


def iter_strings(value: Any) -> Iterator[str]:
    """Yield each string of the JSON `value` that is not a key."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_strings(item)


class QuoteFinder:
    """Matches phrases of removed texts, ignoring case, punctuation and escapes."""

    def __init__(self) -> None:
        self._phrases: set[Phrase] = set()
        self._lengths: set[int] = set()
        self._words: set[str] = set()
        self._cleaned_by_text: dict[str, str] = {}

    def add_texts(self, removed_texts: Iterable[str], other_sources: Iterable[str]) -> None:
        """Match the phrases of `removed_texts`, except those that `other_sources` hold too."""
        phrases, words = set[Phrase](), set[str]()
        for text in set(removed_texts):
            text_words = _split_words(text)
            words.update(word for word in text_words if len(word) >= MIN_DISTINCTIVE_WORD_LENGTH or not word.isascii())
            phrases.update(_iter_phrases(text_words, [QUOTE_WORD_COUNT]))
            if len(text_words) < QUOTE_WORD_COUNT and len("".join(text_words).encode()) >= MIN_SHORT_TEXT_LENGTH:
                phrases.add(text_words)
            identifiers = (value for value in _IDENTIFIER.findall(text) if len(value) >= MIN_IDENTIFIER_LENGTH)
            phrases.update(filter(None, (_split_words(value)[:QUOTE_WORD_COUNT] for value in identifiers)))
        lengths = set(map(len, phrases))
        for text in set(other_sources):
            text_words = _split_words(text)
            words.difference_update(text_words)
            phrases.difference_update(_iter_phrases(text_words, lengths))
        self._phrases |= phrases
        self._lengths |= lengths
        self._words |= words

    def remove_quotes(self, text: str) -> str:
        if text not in self._cleaned_by_text:
            self._cleaned_by_text[text] = replace_spans(text, self._find_quotes(text))
        return self._cleaned_by_text[text]

    def has_quote(self, value: Any) -> bool:
        return any(self.remove_quotes(text) != text for text in iter_strings(value))

    def has_distinctive_word(self, value: Any) -> bool:
        """Return whether `value` has a quote, or one word that only removed texts hold. Use this for a paraphrase."""
        return self.has_quote(value) or any(
            not self._words.isdisjoint(_split_words(text)) for text in iter_strings(value)
        )

    def _find_quotes(self, text: str) -> list[tuple[int, int, str]]:
        words = _split_words(text)
        if self._phrases.isdisjoint(_iter_phrases(words, self._lengths)):
            return []
        word_ranges: list[list[int]] = []
        for index in range(len(words)):
            for length in self._lengths:
                if len(phrase := words[index : index + length]) == length and phrase in self._phrases:
                    if not word_ranges or word_ranges[-1][1] < index:
                        word_ranges.append([index, index])
                    word_ranges[-1][1] = max(word_ranges[-1][1], index + length)
        folded = FoldedText(text)
        spans = [match.span() for match in _WORD.finditer(folded.text)]
        return [
            (*folded.get_original_span(spans[start][0], spans[stop - 1][1]), REMOVED_QUOTE)
            for start, stop in word_ranges
        ]


def _split_words(text: str) -> Phrase:
    return tuple(map(str.casefold, _WORD.findall(FoldedText(text).text)))


def _iter_phrases(words: Phrase, lengths: Iterable[int]) -> Iterator[Phrase]:
    for length in lengths:
        yield from zip(*(words[offset:] for offset in range(length)), strict=False)
