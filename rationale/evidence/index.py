"""Index a conversation's sources by value key. A source is parsed only if its fingerprint may contain the key."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice, takewhile
from threading import Lock
from typing import NamedTuple

from rationale.evidence.caching import cache_by_text
from rationale.evidence.calls import TracedCall
from rationale.evidence.sources import EvidenceSource, SourceOrigin, TextSpan
from rationale.values.fingerprint import Fingerprint, build_fingerprint, build_key_filter
from rationale.values.parser import ParsedValue, ValueKey, ValueKind, parse_values

# A lookup returns only the first and last occurrences of a key, so its cost does not grow with their number.
MAX_HITS_PER_END = 12


class EvidenceHit(NamedTuple):
    """An occurrence of `value` in `source`."""

    source: EvidenceSource
    value: ParsedValue

    @property
    def position(self) -> int:
        return self.source.position

    @property
    def span(self) -> TextSpan:
        return TextSpan(self.source, self.value.start, self.value.end)


HitPredicate = Callable[[EvidenceHit], bool] | None


def select_end_hits(source: EvidenceSource, values: list[ParsedValue], predicate: HitPredicate) -> list[EvidenceHit]:
    """Return the first and last `MAX_HITS_PER_END` of `values` that satisfy `predicate`, as hits in `source`."""
    hits = [EvidenceHit(source, value) for value in values]
    return _select_ends(iter(hits), reversed(hits), predicate)


def _select_ends(
    forward: Iterator[EvidenceHit], backward: Iterator[EvidenceHit], predicate: HitPredicate
) -> list[EvidenceHit]:
    """Return the first and last `MAX_HITS_PER_END` hits that satisfy `predicate`, consuming the iterators lazily."""
    first_hits = list(islice(filter(predicate, forward), MAX_HITS_PER_END))
    if len(first_hits) < MAX_HITS_PER_END:
        return first_hits
    boundary = first_hits[-1]
    later_hits = takewhile(lambda hit: hit.source is not boundary.source or hit.value is not boundary.value, backward)
    return first_hits + list(islice(filter(predicate, later_hits), MAX_HITS_PER_END))[::-1]


@cache_by_text
def build_section_index(text: str) -> dict[ValueKey, list[ParsedValue]]:
    """Return the values of a prompt section's `text` by each of their keys and by ("kind", kind)."""
    index = defaultdict(list)
    for value in get_parsed_text(text).values:
        for key in (*value.all_keys, ("kind", value.kind)):
            index[key].append(value)
    return dict(index)


class _ParsedText:
    """The lazily computed values of one text, shared by all sources with that text. They must not be modified."""

    def __init__(self, text: str, *, is_from_person: bool = False) -> None:
        self._text, self._is_from_person = text, is_from_person

    @cached_property
    def fingerprint(self) -> Fingerprint | None:
        return build_fingerprint(self._text)

    @cached_property
    def values(self) -> list[ParsedValue]:
        return parse_values(self._text)

    @cached_property
    def values_by_key(self) -> dict[ValueKey, list[ParsedValue]]:
        index = defaultdict(list)
        for value in (*self.values, *(_find_lower_case_codes(self._text) if self._is_from_person else ())):
            for key in value.all_keys:
                index[key].append(value)
        return dict(index)


# Prompts, tool results and replies recur in other conversations, and in each later pass over the same one.
get_parsed_text = cache_by_text(_ParsedText)


class EvidenceIndex:
    """An append-only list of sources with lookup by value key.

    A lookup is bounded by `visible_count`, so later turns and other threads cannot change its result. `previous` is the
    index of an overlapping window, whose parsed texts are reused.
    """

    def __init__(self, previous: "EvidenceIndex | None" = None) -> None:
        self.sources: list[EvidenceSource] = []
        self.calls: list[TracedCall] = []
        self._texts: dict[tuple[str, bool], _ParsedText] = previous._texts if previous else {}
        # Keyed by `in_agent_text`. The agent's own text is searched separately, because few replies need it.
        self._searchable: dict[bool, list[tuple[EvidenceSource, _ParsedText]]] = {False: [], True: []}
        self._searchable_count = 0
        # For each key: the number of searchable sources filtered so far, and those that may contain the key.
        self._candidates: dict[tuple[ValueKey, bool], tuple[int, list[tuple[EvidenceSource, _ParsedText]]]] = {}
        self._lock = Lock()

    def find_hits(
        self, key: ValueKey, visible_count: int, predicate: HitPredicate = None, *, in_agent_text: bool = False
    ) -> list[EvidenceHit]:
        """Return the first and last hits of `key` that satisfy `predicate` in the first `visible_count` sources."""
        candidates = self._find_candidates(key, in_agent_text)
        candidate_count = bisect_left(candidates, visible_count, key=lambda candidate: candidate[0].position)
        if not candidate_count:
            return []

        def iter_hits(step: int) -> Iterator[EvidenceHit]:
            for source, text in candidates[:candidate_count][::step]:
                for value in text.values_by_key.get(key, ())[::step]:
                    yield EvidenceHit(source, value)

        return _select_ends(iter_hits(1), iter_hits(-1), predicate)

    def list_source_hits(self, source: EvidenceSource) -> list[EvidenceHit]:
        return [EvidenceHit(source, value) for value in self._get_text(source).values]

    def _get_text(self, source: EvidenceSource) -> _ParsedText:
        cache_key = source.text, source.origin is SourceOrigin.PERSON
        if text := self._texts.get(cache_key):
            return text
        is_from_person = source.origin is SourceOrigin.PERSON
        text = _ParsedText(source.text, is_from_person=True) if is_from_person else get_parsed_text(source.text)
        return self._texts.setdefault(cache_key, text)

    def _find_candidates(self, key: ValueKey, in_agent_text: bool) -> list[tuple[EvidenceSource, _ParsedText]]:
        """Return the sources that may contain `key`, filtering only those added since its last lookup."""
        with self._lock:
            for source in self.sources[self._searchable_count :]:
                self._searchable[source.origin is SourceOrigin.AGENT_TEXT].append((source, self._get_text(source)))
                self._searchable_count += 1
            searchable = self._searchable[in_agent_text]
            filtered_count, candidates = self._candidates.get((key, in_agent_text), (0, []))
            if filtered_count < len(searchable):
                may_contain_key = build_key_filter(key)
                candidates += [
                    entry
                    for entry in searchable[filtered_count:]
                    if (fingerprint := entry[1].fingerprint) is None or may_contain_key(fingerprint)
                ]
                self._candidates[key, in_agent_text] = len(searchable), candidates
            return candidates


def _find_lower_case_codes(text: str) -> Iterable[ParsedValue]:
    """Return the words of `text` that may be alphabetic codes, which users often type in lower case."""
    words = re.finditer(r"\b[A-Za-z][a-z]{5,7}\b", text)
    return (ParsedValue(ValueKind.ID, *word.span(), (("typed", word[0].lower()),)) for word in words)
