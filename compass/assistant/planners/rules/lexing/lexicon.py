"""Build the rules planner's lexicon from the built-in phrases and the catalog's mappings."""

import re
from collections import defaultdict
from functools import cache, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from compass.assistant.catalog import Catalog
from compass.assistant.datasets.mapping import read_yaml
from compass.assistant.names import GENERIC_NAME_WORDS, NAME_ABBREVIATIONS, SpellingIndex, get_max_edit_distance
from compass.assistant.planners.rules.lexing.roles import TokenRole
from compass.assistant.planners.rules.lexing.tokens import NUMBER_WORDS, Token, stem_word, tokenize_text
from compass.assistant.states import STATES

DATA_DIRECTORY = Path(__file__).parent
# Common nouns for people and things. They are filler in background text, but may be the topic of a request.
TOPIC_WORDS = frozenset((DATA_DIRECTORY / "topics.txt").read_text().split())
COMMON_WORDS = TOPIC_WORDS | frozenset((DATA_DIRECTORY / "common_words.txt").read_text().split())
ARTICLES = frozenset(["a", "an", "the", "its", "their"])
MAX_ARTICLES = 2
SUFFIXES = ("ing", "ed", "d", "ly", "es")

Phrase = tuple[str, ...]


class LexiconEntry(NamedTuple):
    role: TokenRole
    value: Any


def is_common_word(word: str) -> bool:
    bases = (word.removesuffix(suffix) for suffix in SUFFIXES if len(word) - len(suffix) > 3)
    return word in COMMON_WORDS or stem_word(word) in COMMON_WORDS or any(base in COMMON_WORDS for base in bases)


class Lexicon:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.phrases = dict(_load_builtin_phrases())
        self.phrases |= {
            _parse_phrase(state): LexiconEntry("place", state) for state in (*STATES.values(), *catalog.states)
        }
        self.facet_by_tag: dict[str, str] = {}
        self._index_measures()
        # The first facet identifies the measure. The other facets qualify it.
        self.measure_facet = next(iter(self.facet_by_tag.values()), "")
        # The tag for a schedule's maximum and the facet that contains it, if the vocabulary defines them.
        self.maximum_tag = self.find_tag("maximum")
        self.step_facet = self.facet_by_tag.get(self.maximum_tag or "", "")
        nouns = {metric.noun.removesuffix("s") for metric in catalog.metrics.values() if metric.noun}
        self.countable_nouns = (nouns - {"year"}) | {"kid", "pupil"}
        self.max_phrase_length = max(map(len, self.phrases))
        self.words = {word for phrase in self.phrases for word in phrase}
        self._spelling_index = SpellingIndex(
            sorted(filter(str.isalpha, self.words | COMMON_WORDS | GENERIC_NAME_WORDS | set(NUMBER_WORDS)))
        )
        self._default_universe = catalog.get_universe(next(iter(catalog.metrics))) if catalog.metrics else frozenset()

    def match_phrase(self, tokens: list[Token], start: int) -> tuple[int, LexiconEntry | None]:
        """Return the token count and entry of the longest phrase at index `start`, or (0, None)."""
        window = tokens[start : start + self.max_phrase_length + MAX_ARTICLES]
        unmarked_tokens = list(
            takewhile(lambda token: not token.role and token.sentence_index == tokens[start].sentence_index, window)
        )
        for length in range(len(unmarked_tokens), 0, -1):
            if entry := self.phrases.get(_build_phrase_key(unmarked_tokens[:length])):
                return length, entry
        return 0, None

    def find_tag(self, text: str) -> str | None:
        entry = self.phrases.get(_parse_phrase(text))
        return entry.value if entry and entry.role == "tag" else None

    def get_default_tag(self, tag: str) -> str:
        """Return the first tag in the facet of `tag`."""
        return next(other for other, facet in self.facet_by_tag.items() if facet == self.facet_by_tag[tag])

    def has_word(self, word: str) -> bool:
        return (
            stem_word(word) in self.words
            or is_common_word(word)
            or word in GENERIC_NAME_WORDS
            or word in NAME_ABBREVIATIONS
        )

    def correct_spelling(self, word: str) -> str:
        """Return the lexicon word that `word` is a misspelling of, or `word` itself.

        District names are left for the resolve stage to correct.
        """
        name_index = self.catalog.name_index
        if not word.isalpha() or len(word) < 3 or self.has_word(word) or self._is_in_default_universe(word):
            return word
        if verb := next((base for base in _list_base_forms(word) if (base,) in self.phrases), None):
            return verb
        max_distance = max(1, get_max_edit_distance(word))
        candidates = {
            *self._spelling_index.find_similar(word, max_distance),
            *self._spelling_index.find_similar(stem_word(word), max_distance),
        }
        candidates = {
            (distance, candidate) for distance, candidate in candidates if self._is_plausible_typo(word, candidate)
        }
        if not candidates or (name_index.has_word(word) and len(word) < 6):
            return word
        # Prefer the smallest edit distance, then a word that is a phrase, then the longer word.
        distance, _, _, correction = min(
            (distance, (candidate,) not in self.phrases, -len(candidate), candidate)
            for distance, candidate in candidates
        )
        if self._is_closer_to_name(word, correction, distance):
            return word
        is_plural = word != stem_word(word) or sorted(word) == sorted(f"{correction}s")
        return f"{correction}s" if is_plural and not correction.endswith("s") else correction

    def _index_measures(self) -> None:
        """Add the mappings' phrases for the tags, metrics and values that an approved source contains."""
        metric_keys_by_phrase: dict[Phrase, list[str]] = defaultdict(list)
        values_by_phrase: dict[Phrase, list[tuple[str, str]]] = defaultdict(list)
        for mapping in self.catalog.mappings:
            available_metrics = [metric for key, metric in mapping.metrics.items() if key in self.catalog.metrics]
            if any(metric.tags for metric in available_metrics):
                self._index_tags(mapping.facets)
            for metric in available_metrics:
                labels = metric.synonyms if metric.tags else [metric.label, *metric.synonyms]
                for text in dict.fromkeys(labels):
                    metric_keys_by_phrase[_parse_phrase(text)].append(metric.key)
                for name, category in metric.values.items():
                    # "Salary Schedule" is a value of one column, but in a question it means the salary metric.
                    is_name_distinctive = metric.unit == "text" and not self.find_tag(name.split()[0])
                    for text in [name, *category.synonyms] if is_name_distinctive else category.synonyms:
                        values_by_phrase[_parse_phrase(text)].append((metric.key, name))
        self.phrases |= {phrase: LexiconEntry("metric", keys) for phrase, keys in metric_keys_by_phrase.items()}
        self.phrases |= {phrase: LexiconEntry("value", pairs) for phrase, pairs in values_by_phrase.items()}

    def _index_tags(self, facets: dict[str, dict[str, list[str]]]) -> None:
        for facet, tags in facets.items():
            for tag, synonyms in tags.items():
                self.facet_by_tag[tag] = facet
                self.phrases |= dict.fromkeys(map(_parse_phrase, synonyms), LexiconEntry("tag", tag))

    def _is_plausible_typo(self, word: str, candidate: str) -> bool:
        """Return whether `word` is plausibly a typo for `candidate`.

        A substitution often produces another valid word ("police", "policy"), so it is accepted only for long words in
        `self.words`.
        """
        if stem_word(word) == f"{candidate}r" and candidate.endswith("e"):
            return False  # "Manager" is not a typo for "manage".
        if sorted(candidate) == sorted(word) or len(candidate) > len(word):
            return True
        return len(word) > 4 and (len(candidate) < len(word) or (len(word) > 5 and candidate in self.words))

    def _is_closer_to_name(self, word: str, candidate: str, distance: int) -> bool:
        for name_distance, name in self.catalog.name_index.spelling_index.find_similar(
            word, min(distance, get_max_edit_distance(word))
        ):
            is_closer = name_distance < distance or (name_distance == distance and candidate not in self.words)
            if is_closer and not self.has_word(name) and (name_distance == 0 or self._is_in_default_universe(name)):
                return True
        return False

    def _is_in_default_universe(self, word: str) -> bool:
        """Return whether `word` occurs in the name of a district that the default metric covers."""
        return any(district in self._default_universe for district, _ in self.catalog.name_index.by_word.get(word, ()))


def _list_base_forms(word: str) -> list[str]:
    """Return the possible base forms of an inflected word such as "cracked", "topping" or "smallish"."""
    base = re.sub("(ed|ing|ish)$", "", word)
    return [base, f"{base}e", re.sub(r"(.)\1$", r"\1", base)] if base != word and len(base) > 3 else []


def _build_phrase_key(tokens: list[Token]) -> Phrase:
    """Return the stems of `tokens` without inner articles, so "top of their schedule" matches "top of schedule"."""
    key_tokens = (token for token in tokens if token.word not in ARTICLES or token in (tokens[0], tokens[-1]))
    return tuple("plus" if token.word == "+" else token.stem for token in key_tokens)


def _parse_phrase(text: str) -> Phrase:
    return _build_phrase_key(tokenize_text(text))


@cache
def _load_builtin_phrases() -> dict[Phrase, LexiconEntry]:
    phrases_by_role: dict[Any, Any] = read_yaml(DATA_DIRECTORY / "phrases.yaml")
    return {
        _parse_phrase(text): LexiconEntry(role, value)
        for role, values in phrases_by_role.items()
        for value, phrases in values.items()
        for text in phrases
    }


@lru_cache(maxsize=2)
def get_lexicon(catalog: Catalog) -> Lexicon:
    return Lexicon(catalog)
