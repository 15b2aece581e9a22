"""Parse district names, and find the districts that match a name in a question."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

_PAIRS = """mt mount, st saint, ste saint, ft fort, twp township, hts heights, hght heights, co county, cty county,
spec special, sp special, educ education, ed education, coop cooperative, ctr center, acad academy, chtr charter,
assoc association, assn association, voc vocational, reg regional, elem elementary, grade elementary, n north,
s south, e east, w west, hs high, highschool high, pk park, gen general, tech technology"""
NAME_ABBREVIATIONS = dict(pair.split() for pair in _PAIRS.split(","))
HIGH_SCHOOL_WORDS = frozenset(["high", "hsd", "chsd", "chd", "thsd", "uhsd"])
ELEMENTARY_WORDS = frozenset(["elementary", "esd", "gsd", "cesd"])
# Followed by a number, each of these is a complete name: "CUSD 300", "D211", "U-46".
DESIGNATIONS = (
    HIGH_SCHOOL_WORDS
    | ELEMENTARY_WORDS
    | frozenset(
        "district dist sd cusd ccsd csd usd isd psd cud ud sud cisd unit d u".split()  # noqa: SIM905
    )
)
GENERIC_NAME_WORDS = DESIGNATIONS | frozenset(
    """school schools sch public community comm consolidated cons township unified independent area
    no number of the and for""".split()  # noqa: SIM905
)
DIRECTION_WORDS = frozenset(["north", "south", "east", "west", "new"])
# A shorter digit sequence is a district number, not an id.
MIN_ID_LENGTH = 7
WORD_PATTERN = re.compile(r"[^\W\d_]+|\d{1,15}")
APOSTROPHE_PATTERN = re.compile(r"['’`](?:s\b)?")
# Normalize "La Grange" to "LaGrange" and "A E R O" to "AERO".
PARTICLE_PATTERN = re.compile(r"\b(la|le|de|du|mc|o) (?=[a-z]{3})")
SPACED_LETTERS_PATTERN = re.compile(r"\b[a-z](?: [a-z]\b)+")


@dataclass(eq=False, slots=True)
class District:
    id: str
    name: str
    state: str
    type: str = ""
    is_unusual: bool = False
    ids: list[str] = field(default_factory=list)
    names: list["ParsedName"] = field(default_factory=list)


class ParsedName(NamedTuple):
    """A tokenized name. `core_words` distinguish districts, and `generic_words` (school, CUSD) only break ties."""

    core_words: frozenset[str]
    numbers: tuple[int, ...]
    generic_words: frozenset[str]
    ordered_core_words: tuple[str, ...]

    @property
    def index_keys(self) -> tuple[str | int, ...]:
        """Return the keys for this name in `NameIndex.by_word`."""
        return (*self.core_words, *self.numbers[:1])


class DistrictMatch(NamedTuple):
    """A candidate district for a name.

    `score` orders the matches of one text. `lacks_direction_word` is true when, for example, "St. Louis" matches East
    St Louis.
    """

    district: District
    is_full_match: bool = True
    score: tuple[int, ...] = ()
    lacks_direction_word: bool = False


def normalize_text(text: str) -> str:
    """Casefold `text` and remove accents, apostrophes and possessive endings."""
    if not text.isascii():
        text = "".join(
            character for character in unicodedata.normalize("NFKD", text) if not unicodedata.combining(character)
        )
    return APOSTROPHE_PATTERN.sub("", text.casefold())


def split_name(text: str) -> list[str]:
    spaced_text = " ".join(WORD_PATTERN.findall(normalize_text(text)))
    spaced_text = PARTICLE_PATTERN.sub(lambda particle: particle[1], spaced_text)
    spaced_text = SPACED_LETTERS_PATTERN.sub(lambda letters: letters[0].replace(" ", ""), spaced_text)
    return spaced_text.removeprefix("city of ").split()


@lru_cache(maxsize=4096)
def parse_name(text: str) -> ParsedName:
    core_words: list[str] = []
    generic_words: list[str] = []
    numbers: list[int] = []
    for index, word in enumerate(split_name(text)):
        if word.isdecimal():
            numbers.append(int(word))
            continue
        # Expand a single letter to a direction only at index 0. Elsewhere it is an initial or a suffix, as in 365U.
        word = word if index and len(word) == 1 else NAME_ABBREVIATIONS.get(word, word)
        (generic_words if word in GENERIC_NAME_WORDS or len(word) == 1 else core_words).append(word)
    return ParsedName(frozenset(core_words), tuple(numbers), _intern_generic_words(*generic_words), tuple(core_words))


@lru_cache(maxsize=1024)
def _intern_generic_words(*generic_words: str) -> frozenset[str]:
    """Return a shared frozenset to save memory. Tens of thousands of names use only a few hundred distinct sets."""
    return frozenset(generic_words)


def get_max_edit_distance(word: str) -> int:
    return 0 if len(word) < 4 else 1 if len(word) < 8 else 2


class SpellingIndex:
    """An index for spelling correction. It assumes that the first letter is correct or transposed with the second."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words_by_initial: dict[str, list[str]] = {}
        for word in words:
            self._words_by_initial.setdefault(word[0], []).append(word)
        self.find_similar = lru_cache(maxsize=4096)(self._find_similar)

    def _find_similar(self, word: str, max_distance: int) -> list[tuple[int, str]]:
        swapped_prefix = word[1::-1]
        transposed_words = [
            other for other in self._words_by_initial.get(swapped_prefix[0], []) if other[:2] == swapped_prefix
        ]
        choices = self._words_by_initial.get(word[0], []) + transposed_words
        matches = process.extract(word, choices, scorer=OSA.distance, score_cutoff=max_distance, limit=20)
        return [(int(distance), choice) for choice, distance, _ in matches]


class NameIndex:
    def __init__(self, districts: Iterable[District]) -> None:
        self.by_id: dict[str, District] = {}
        self.by_word: dict[str | int, list[tuple[District, ParsedName]]] = {}
        self.by_initials: dict[str, list[District]] = {}
        self.concatenated_words: dict[str, str] = {}
        for district in districts:
            for district_id in district.ids:
                self.by_id[district_id] = self.by_id[district_id.partition(":")[2]] = district
            for name in district.names:
                for word in name.index_keys:
                    self.by_word.setdefault(word, []).append((district, name))
            if len(words := district.names[0].ordered_core_words) > 1:
                self.concatenated_words[words[0] + words[1]] = f"{words[0]} {words[1]}"
            if len(words) > 2:
                self.by_initials.setdefault("".join(word[0] for word in words), []).append(district)
        self.spelling_index = SpellingIndex(word for word in self.by_word if isinstance(word, str))

    def has_word(self, word: str) -> bool:
        return NAME_ABBREVIATIONS.get(word, word) in self.by_word

    def find_matches(self, text: str) -> list[DistrictMatch]:
        """Return the districts whose names contain every word of `text` exactly, highest score first."""
        if district := self.by_id.get(text) or (len(text) >= MIN_ID_LENGTH and self.by_id.get(text.upper())):
            return [DistrictMatch(district)]
        query_name = parse_name(text)
        if text.isupper() and len(text) > 2 and not self.has_word(text.lower()) and text.lower() in self.by_initials:
            return [DistrictMatch(district) for district in self.by_initials[text.lower()]]
        postings = [self.by_word.get(word, []) for word in query_name.index_keys]
        best_by_district: dict[District, DistrictMatch] = {}
        for district, name in min(postings, key=len, default=[]):
            if (
                query_name.core_words <= name.core_words
                and name.numbers[: len(query_name.numbers)] == query_name.numbers
            ):
                match = _score_match(query_name, district, name)
                if district not in best_by_district or match.score > best_by_district[district].score:
                    best_by_district[district] = match
        return sorted(
            best_by_district.values(), key=lambda match: match.score, reverse=True
        ) or self._match_initials_with_number(query_name)

    def _match_initials_with_number(self, query_name: ParsedName) -> list[DistrictMatch]:
        """Match a name whose initials and number come from different names of a district: "OPRF District 200"."""
        if len(query_name.core_words) != 1 or not query_name.numbers:
            return []
        [word] = query_name.core_words
        aliased_districts = [
            district
            for district, name in self.by_word.get(word, [])
            if name.core_words == query_name.core_words and not name.numbers
        ]
        return [
            DistrictMatch(district)
            for district in dict.fromkeys([*aliased_districts, *self.by_initials.get(word, [])])
            if any(name.numbers == query_name.numbers for name in district.names)
        ]

    def find_fuzzy_matches(self, text: str) -> list[DistrictMatch]:
        """Return the matches for each variant of `text` that splits or corrects one word into an indexed word."""
        words = split_name(text)
        corrected_names = [
            " ".join([*words[:index], spelling, *words[index + 1 :]])
            for index, word in enumerate(words)
            if word.isalpha() and word not in GENERIC_NAME_WORDS
            for spelling in self._suggest_spellings(word)
            if spelling != word
        ]
        return [match for corrected_name in corrected_names for match in self.find_matches(corrected_name)]

    def _suggest_spellings(self, word: str) -> list[str]:
        if word in self.concatenated_words:
            return [self.concatenated_words[word]]
        return [spelling for _, spelling in self.spelling_index.find_similar(word, get_max_edit_distance(word))]


def _score_match(query_name: ParsedName, district: District, name: ParsedName) -> DistrictMatch:
    is_full_match = query_name.core_words == name.core_words
    descriptive_words = name.generic_words | set(district.type.split())
    level_match_count = sum(
        bool(query_name.generic_words & words and descriptive_words & words)
        for words in (HIGH_SCHOOL_WORDS, ELEMENTARY_WORDS)
    )
    has_same_number = bool(query_name.numbers) and query_name.numbers == name.numbers
    designation_match_count = len(
        query_name.generic_words & name.generic_words & (DESIGNATIONS | {"township"}) - {"district", "dist", "d"}
    )
    is_exact = (
        is_full_match
        and bool(query_name.generic_words & DESIGNATIONS and query_name.numbers)
        and query_name.generic_words == name.generic_words
    )
    lacks_direction_word = bool((name.core_words - query_name.core_words) & DIRECTION_WORDS)
    score = (
        has_same_number,
        level_match_count,
        is_full_match,
        designation_match_count,
        is_exact,
        not district.is_unusual,
        not lacks_direction_word,
    )
    return DistrictMatch(district, is_full_match, score, lacks_direction_word)
