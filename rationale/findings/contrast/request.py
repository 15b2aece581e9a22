"""Parse an English request into constraints on a group of options: a day, a time, a colour, a name, a price limit."""

import re
from collections.abc import Callable, Iterator
from datetime import date
from typing import NamedTuple

from rationale.evidence.sources import EvidenceSource, TextSpan
from rationale.findings.contrast.options import PRICE_NAME, Option, OptionGroup, find_negated_name, list_arguments
from rationale.findings.contrast.tokens import (
    Token,
    TokenKey,
    classify_key,
    extract_value_keys,
    extract_word_keys,
    tokenize,
)
from rationale.findings.sentiment import iter_sentences

# A longer message tends to hold several requests, whose conditions cannot be told apart.
MAX_REQUEST_LENGTH = 400
APPROXIMATE_MINUTES = 30
# Words that no option has may name a missing option, or only describe the category: "a car", "a warm jacket".
OBJECT, MODIFIER = "<object>", "<modifier>"
# A word whose position alone suggests that it is the object. It is reported, and never compared.
RESIDUAL = "<residual>"

# Any other sentence may be a request, however it is phrased.
_NARRATIVE = re.compile(
    r"(?i)(?:\s*(?:I|we|he|she|they) (?:just |already )?(?:(?!want|wonder|hop|need|lik|lov)\w+ed|came|went|spoke|live)"
    r"|.*\b(?:the|my|our) (?:\w+ )?(?:booking|reservation|order|appointment) (?:is|was))\b"
    r"(?!.*(?:\?|\b(?:like|want|need|please)\b))"
)
_WISH = re.compile(
    r"(?i)\?|\b(?:want|like|love|adore|need|prefer|hop|look|after|interest|keen|please|ideal|best|perfect|suits?\b"
    r"|work|favou?rite|only|book|get|give|put|take|go(?:ing)? (?:with|for)|free)"
)
_ANAPHOR = re.compile(r"(?i)\b(?:then|that|it|one|them|those|him|her|same)\b")
_CLAUSE_BOUNDARY = re.compile(r"(?i)[;,:—–]| - |\b(?:but|so|because|since|although|and(?= \w))\b")
# What follows these words is what the user has or rejects.
_EXCLUSION = re.compile(
    r"(?i)(?:\b(?:not|no|none|never|born|birth|except|than|besides|instead of|anything but|from"
    r"|without|hate|bought|ordered|currently"
    r"|(?:I'm|I am|we're) (?:on|away|busy)"
    r"|(?<!do )(?<!can )(?<!could )(?<!may )I (?:have(?! to)|had|own|saw|work)|my (?:current|old))\b"
    r"|n't\b|\bcannot\b)(?!.*\b(?:to|for)\b(?<!want to)(?<!like to)(?<!able to))|\bmy \Z"
)
_DETERMINER = re.compile(r"(?i)\b(?:an?|the|any|some|your|have|got|with|of|like|want|prefer|need|do|sell|offer) \Z")
# A name after these words is the subject or the object of the request, and not a destination or the user's own name.
_NAME_CONTEXT = re.compile(
    r"(?i)\b(?:an?|the|any|your|with|see|meet|(?:speak|talk|switch|upgrade|downgrade)(?: me| us)? to|Dr\.?"
    r"|(?<!name )(?<!this )is|does|has|can|could|have|like|want|prefer|book|get|do) \Z"
)
_ADJUNCT = re.compile(r"(?i)\b(?:I'm|am|name is|this is|hi|hello|thanks|to|from|for|at|my|our),? (?-i:[A-Z]\w+ )?\Z")
_REJECTION = re.compile(r"(?i)\s*(?:\w+ )?(?:doesn't|does not|won't|isn't|is not|is (?:too|no|out|bad|busy)|was)\b")
_BOUND = re.compile(
    r"(?i)\b(?:(?P<upper>before|by|under|below|less than|up to|at most|max\w*|no (?:later|more) than|until|within)"
    r"|(?P<lower>after|over|above|at least|more than|later than|from)|(?P<near>around|about|near))\s+(?:the )?[$€£]?\Z"
)
_MINUTES_BY_PERIOD = {"morning": (0, 719), "afternoon": (720, 1079), "evening": (1020, 1439), "night": (1080, 1439)}
_WEEKDAYS_BY_PERIOD = {"weekend": {5, 6}, "weekday": {0, 1, 2, 3, 4}}
_DAY_TYPES = ("date", "weekday", "day of month", "days ahead")
_VARIANT_KEYS = extract_word_keys("version edition model style flavor flavour finish branch location tier package plan")
# These words occur in requests and name no option.
_GENERIC_KEYS = extract_word_keys(
    "want wanted like love need prefer looking look hoping interested book booking reserve schedule get give put sign "
    "switch move change order buy send show find take see try go come make use keep stock sell carry offer got new "
    "next available availability free open possible good best nice great right same different another one ones option "
    "thanks thank hi hello hey ok okay sure yes still anything something slot time appointment day week today now "
    "cheap cheapest cheaper early earlier earliest late later latest first last current "
    "know tell help work works pair size color "
    "let im id ill instead rather really maybe ideally left upgrade downgrade add rent hire join start fly travel "
    "visit meet speak talk recommend suggest many much kind type able chance dr usual quick "
    "short little few decent proper place question price cost details"
)


class Constraint(NamedTuple):
    """A condition at `span` of the request. Constraints with the same `dimension` are alternatives."""

    dimension: str
    span: TextSpan
    keys: frozenset[TokenKey]
    accepts: Callable[[Option], bool]
    is_requested: bool = True


class Request(NamedTuple):
    """`has_unread_condition` is true if no constraint covers a bound. `quantities` are the other uncovered numbers."""

    constraints: list[Constraint]
    has_unread_condition: bool
    quantities: list[float]
    objects: list[Constraint]  # The phrases that no option has, the most likely object of the request first.


class _Vocabulary(NamedTuple):
    """The keys of a group: its values with their attribute names, its category words, and the values searched for."""

    names_by_key: dict[TokenKey, str]
    head_keys: frozenset[TokenKey]
    searched_keys: set[TokenKey]
    differs_in_words: bool
    suffix_keys: set[TokenKey]


class RequestParser:
    """Parse `source`. `category_keys` are words for the business as a whole, which name no option."""

    def __init__(self, source: EvidenceSource, today: date | None, category_keys: frozenset[TokenKey]) -> None:
        self._source, self._category_keys = source, category_keys
        self._text = source.text.replace("’", "'") if len(source.text) <= MAX_REQUEST_LENGTH else ""
        self._tokens = tokenize(self._text, today)
        self._request_ranges = [
            range(offset, offset + len(text))
            for offset, text in iter_sentences(self._text)
            if not _NARRATIVE.match(text)
        ]

    def parse(self, group: OptionGroup) -> Request:
        if not self._tokens:
            return Request([], False, [], [])
        parsed = [*self._iter_temporal_constraints(group), *self._iter_value_constraints(group)]
        constraints = [item for item in parsed if RESIDUAL not in item.dimension]
        objects = [
            item for marker in (OBJECT, RESIDUAL) for item in parsed if marker in item.dimension and item.is_requested
        ]
        covered = [range(item.span.start, item.span.end) for item in constraints]
        argument_keys = {
            key for call in group.calls for item in list_arguments(call) for key in extract_value_keys(item.value)
        }
        unread = [
            token
            for token in self._tokens
            if token.type in ("number", *_DAY_TYPES, "time")
            and argument_keys.isdisjoint(token.keys)
            and not any(token.start in span for span in covered)
        ]
        quantities = [token.value for token in unread if token.type == "number"]
        constraints.sort(key=lambda item: item.span.start)
        return Request(constraints, any(map(self._match_bound, unread)), quantities, objects)

    def may_be_context(self, constraint: Constraint) -> bool:
        """Return whether `constraint` is in a plain statement, followed by a request that does not refer to it."""
        sentence = next(span for span in self._request_ranges if constraint.span.start in span)
        boundary = _CLAUSE_BOUNDARY.search(self._text, constraint.span.end, sentence.stop)
        end = boundary.start() if boundary else sentence.stop
        clause, remainder = _CLAUSE_BOUNDARY.split(self._text[sentence.start : end])[-1], self._text[end:]
        is_statement = re.match(r"(?i)\s*(?:I|we|my|our|he|she|they|.* (?:is|are))\b", clause) and not _WISH.search(
            clause
        )
        return bool(is_statement and _WISH.search(remainder) and not _ANAPHOR.search(remainder))

    def list_circumstances(self) -> frozenset[TokenKey]:
        """Return the keys of the words that may describe the user's situation, such as "dog" or "student"."""
        return frozenset(token.keys[0] for token in self._tokens if token.type == "word") - (
            _GENERIC_KEYS | self._category_keys
        )

    def _build_constraint(
        self, dimension: str, tokens: list[Token], accepts: Callable[[Option], bool], start: int | None = None
    ) -> Constraint:
        start, end = tokens[0].start if start is None else start, tokens[-1].end
        sentence = next((span for span in self._request_ranges if start in span), None)
        clause = _CLAUSE_BOUNDARY.split(self._text[sentence.start : start])[-1] if sentence else ""
        is_requested = bool(sentence) and not (_EXCLUSION.search(clause) or _REJECTION.match(self._text, end))
        keys = frozenset(key for token in tokens for key in token.keys)
        return Constraint(dimension, TextSpan(self._source, start, end), keys, accepts, is_requested)

    def _match_bound(self, token: Token) -> re.Match[str] | None:
        return _BOUND.search(self._text, max(0, token.start - 24), token.start)

    def _iter_temporal_constraints(self, group: OptionGroup) -> Iterator[Constraint]:
        types = {name for option in group.options for name, _ in option.keys}
        time_index = -1 if re.search(r"(?i)\b(?:arriv|land|finish|end)", self._text) else 0
        for index, token in enumerate(self._tokens):
            word, bound = self._text[token.start : token.end].lower().rstrip("s"), self._match_bound(token)
            if token.type in _DAY_TYPES and (not bound or bound["near"] or "come by" in self._text.lower()):
                neighbours = self._tokens[max(0, index - 1) : index + 3]
                has_date = token.type == "weekday" and "date" in types and any(t.type == "date" for t in neighbours)
                if not has_date and (key := next((key for key in token.keys if key[0] in types), None)):
                    yield self._build_constraint("day", [token], _require_keys({key}))
            elif word in _WEEKDAYS_BY_PERIOD and _has_own_weekday(group):
                yield self._build_constraint("day", [token], _require_weekday(_WEEKDAYS_BY_PERIOD[word]))
            elif "time" not in types:
                continue
            elif word in _MINUTES_BY_PERIOD and not self._text[: token.start].lower().endswith("good "):
                yield self._build_constraint("period", [token], _require_time([_MINUTES_BY_PERIOD[word]], time_index))
            elif minutes := self._list_minutes(token):
                margin = APPROXIMATE_MINUTES if bound and bound["near"] else 0
                ranges = [(value - margin, value + margin) for value in minutes]
                if bound and not margin:
                    limit = min(minutes, key=lambda value: abs(value - 13 * 60))  # "After 5" is in the daytime.
                    ranges = [(0, limit) if bound["upper"] else (limit, 1439)]
                dimension = f"time {bound.lastgroup}" if bound else "time"
                yield self._build_constraint(
                    dimension, [token], _require_time(ranges, time_index), bound.start() if bound else None
                )

    def _list_minutes(self, token: Token) -> list[int]:
        if token.type == "time":
            return [value for _, value in token.keys]
        is_hour = token.type == "number" and token.value in range(1, 13)
        if is_hour and re.search(r"(?i)\b(?:at|around|after|before) \Z", self._text[: token.start]):
            return [int(token.value) % 12 * 60, int(token.value) % 12 * 60 + 720]
        return []

    def _iter_value_constraints(self, group: OptionGroup) -> Iterator[Constraint]:
        """Yield a constraint for each run of words that names an attribute's value, present in `group` or not."""
        names_by_key: dict[TokenKey, str] = {}
        for option in group.options:
            for attribute, keys in option.keys_by_attribute:
                for key in keys:
                    names_by_key.setdefault(key, attribute.name)
        for option in group.options:
            for attribute in option.attributes:
                if attribute.value == "false" and not option.unavailability:  # No option may have it as true.
                    names_by_key |= dict.fromkeys(
                        extract_word_keys(attribute.name) - names_by_key.keys(), attribute.name
                    )
        names = {attribute.name for option in group.options[:20] for attribute in option.attributes} | {group.name}
        head_keys = extract_value_keys(" ".join([*sorted(names), group.tool_name.replace("_", " ")]))
        searched_keys = {
            key
            for call in group.calls
            for argument in list_arguments(call)
            if argument.name in names or re.search("query|^q$|search|prefer|request|keyword", argument.name)
            for key in extract_value_keys(argument.value)
        }
        filter_keys = {
            key for call in group.calls for item in list_arguments(call) for key in extract_value_keys(item.value)
        } - searched_keys
        suffix_keys = _collect_suffix_keys(group) - head_keys - self._category_keys
        vocabulary = _Vocabulary(names_by_key, head_keys, searched_keys, _differs_in_words(group), suffix_keys)
        runs: dict[str, list[list[Token]]] = {}
        for index, token in enumerate(self._tokens):
            if token.type not in ("word", "size", "number"):
                continue
            key = token.keys[0]
            if zero_name := find_negated_name(self._text[token.start : token.end], names):
                yield self._build_constraint(zero_name, [token], _require_maximum(zero_name, 0))
                continue
            if token.type == "number" and (bound := self._match_bound(token)):
                price_name = next((name for name in sorted(names) if PRICE_NAME.search(name)), None)
                if price_name and bound["upper"] and bound[0][-1] in "$€£":
                    yield self._build_constraint(
                        "price", [token], _require_maximum(price_name, token.value), bound.start()
                    )
                continue
            if token.type == "number":
                dimension = self._find_numeric_dimension(index, group, names, names_by_key)
            elif key in head_keys and key not in names_by_key:
                dimension = None
            elif key in names_by_key and (key not in _GENERIC_KEYS or self._is_capitalized(token)):
                dimension = names_by_key[key]
            elif key in filter_keys or key in _GENERIC_KEYS:
                dimension = None
            else:
                phrases = next(
                    (runs[name] for name in (OBJECT, RESIDUAL) if self._continues_run(index, runs.get(name))), None
                )
                dimension = self._find_absent_dimension(index, vocabulary, is_continuation=bool(phrases))
                if phrases:  # The last word of a phrase decides its dimension, as in "a hot stone massage".
                    dimension = OBJECT if dimension in (None, RESIDUAL) and phrases is runs.get(OBJECT) else dimension
                    dimension = RESIDUAL if dimension is None else dimension
                    runs.setdefault(dimension, []).append(phrases.pop())
            if dimension is not None:
                dimension_runs = runs.setdefault(dimension, [])
                if dimension_runs and not self._text[dimension_runs[-1][-1].end : token.start].strip(" .-"):
                    dimension_runs[-1].append(token)
                else:
                    dimension_runs.append([token])
        for dimension, dimension_runs in runs.items():
            for position, run in enumerate(dimension_runs):
                # "Blue or green" are alternatives. "The jacket in blue" are not, although one attribute has both.
                gap = self._text[dimension_runs[position - 1][-1].end : run[0].start] if position else "or"
                suffix = "" if re.search(r"\b(?:or|and|than|not|instead|to)\b|[,/?.]", gap) else f" {position}"
                keys = frozenset(token.keys[0] for token in run)
                constraint = self._build_constraint(f"value {dimension}{suffix}", run, _require_value(keys, group))
                unit = re.match(r"[ -]?[A-Za-z]+", self._text[run[-1].end :]) if run[-1].type == "number" else None
                if unit and extract_word_keys(unit[0]) & head_keys:
                    constraint = constraint._replace(span=constraint.span._replace(end=run[-1].end + unit.end()))
                yield constraint

    def _continues_run(self, index: int, runs: list[list[Token]] | None) -> bool:
        return bool(runs and runs[-1][-1] is self._tokens[index - 1] and self._list_adjacent_keys(index, (-1,)))

    def _is_capitalized(self, token: Token) -> bool:
        """Return whether `token` is capitalized other than at the start of a sentence."""
        prefix = self._text[: token.start].rstrip() if self._text[token.start].isupper() else ""
        return bool(prefix) and not re.search(r"(?<!Dr)[.!?\n]\Z", prefix[-3:])

    def _list_adjacent_keys(self, index: int, offsets: tuple[int, ...]) -> list[TokenKey]:
        token = self._tokens[index]
        neighbours = [self._tokens[index + offset] for offset in offsets if 0 <= index + offset < len(self._tokens)]
        return [
            other.keys[0]
            for other in neighbours
            if other.keys
            and self._text[min(token.end, other.end) : max(token.start, other.start)] in ("", " ", "-", ". ")
        ]

    def _find_numeric_dimension(
        self, index: int, group: OptionGroup, names: set[str], names_by_key: dict[TokenKey, str]
    ) -> str | None:
        """Return the attribute that the number at `index` refers to, as in "size 10", "2 bedrooms" or "256 GB"."""
        token = self._tokens[index]
        for key in self._list_adjacent_keys(index, (-1, 1)):
            if name := next((name for name in sorted(names) if key in extract_value_keys(name)), None):
                if not re.search("seats|spots|left|avail|capacity|max|min|stock|ticket", name):
                    return name
            elif key[0] == "word" and any(
                key in keys and any(other[0] == "number" for other in keys)
                for option in group.options
                for _, keys in option.keys_by_attribute
            ):
                return names_by_key[key]
        size_name = next((name for name in sorted(names) if "size" in name), None)
        if size_name and re.search(r"(?i)\b(?:in|an?|the|size) \Z", self._text[: token.start]):
            return size_name
        name = names_by_key.get(token.keys[0])
        return name if name is not None and token.value >= 100 and not PRICE_NAME.search(name) else None

    def _find_absent_dimension(self, index: int, vocabulary: _Vocabulary, *, is_continuation: bool) -> str | None:
        """Return the attribute of which the word at `index` would be a value, although no option has it."""
        names_by_key, head_keys, searched_keys, differs_in_words, _ = vocabulary
        token = self._tokens[index]
        if kind := classify_key(token.keys[0]):
            name = next((name for key, name in names_by_key.items() if classify_key(key) == kind), None)
            if name is not None or kind in ("size", "color"):
                return name
        word = self._text[token.start : token.end].lower().rstrip("s")
        is_searched = token.keys[0] in searched_keys
        if word in _MINUTES_BY_PERIOD | _WEEKDAYS_BY_PERIOD or token.keys[0] in self._category_keys:
            return None
        is_name, prefix = self._is_capitalized(token) or bool(kind), self._text[max(0, token.start - 20) : token.start]
        has_determiner = is_continuation or _DETERMINER.search(prefix)
        # A modifier precedes its noun ("oat milk", "Family plan"), and a name can follow it ("Dr. Rao", "unit 4B").
        following = self._list_adjacent_keys(index, (1,)) if is_name or has_determiner else []
        for key in (*following, *(self._list_adjacent_keys(index, (-1,)) if is_name else ())):
            if key[0] != "word" or classify_key(key) == "color" or key in _GENERIC_KEYS:
                continue
            # "Upper circle" is to "Dress Circle" as one value of the attribute is to another.
            if key in names_by_key and (is_name or key in vocabulary.suffix_keys):
                return names_by_key[key]
            # The noun is an attribute whose values are words, as in "a sea view".
            if any(
                other[0] == "word" and other[1].isalpha() and extract_value_keys(name) == {key}
                for other, name in names_by_key.items()
            ):
                return "name"
            if (key in names_by_key or key in head_keys | _VARIANT_KEYS) and (differs_in_words or kind):
                return "name" if is_name else OBJECT if is_searched and key not in names_by_key else MODIFIER
        if not differs_in_words or kind:
            return None
        if is_name and _NAME_CONTEXT.search(prefix):
            return "name" if not has_determiner or prefix.endswith("with ") else OBJECT
        if is_searched:
            return OBJECT
        # Among appointments, a noun such as "checkup" is the purpose of all of them.
        if (any(key[0] == "time" for key in names_by_key) and not is_name) or word.endswith("est"):
            return None
        is_last = self._text.startswith("?", token.end) or self._text[token.end :].lower().startswith(" please")
        is_modifier = not head_keys.isdisjoint(self._list_adjacent_keys(index, (1,)))
        is_object = has_determiner or ((is_name or is_last or is_modifier) and not _ADJUNCT.search(prefix))
        return RESIDUAL if is_object and not re.search(r"(?i)(?<!ing )\bfor (?:an?|the) \Z", prefix) else None


def _has_own_weekday(group: OptionGroup) -> bool:
    """Return whether a result has a weekday. One that only an argument has may be the start of a range."""
    return len(group.calls) > 1 or any(
        attribute.span.source is not option.call.input and any(key[0] == "weekday" for key in keys)
        for option in group.options
        for attribute, keys in option.keys_by_attribute
    )


def _collect_suffix_keys(group: OptionGroup) -> set[TokenKey]:
    """Return the keys of the second word of each two-word value, except those that every option has."""
    values = {item.value for option in group.options[:20] for item in option.attributes if item.value.count(" ") == 1}
    keys = {key for value in values for key in extract_word_keys(value.partition(" ")[2])}
    return {key for key in keys if not all(key in option.keys for option in group.options)}


def _differs_in_words(group: OptionGroup) -> bool:
    """Return whether words tell the options apart. If only codes do, a requested word may be what one stands for."""
    words = [
        {value for name, value in option.keys if name == "word" and value.isalpha() and len(value) > 3}
        for option in group.options[:20]
    ]
    return bool(words[0]) if len(words) == 1 else any(other != words[0] for other in words)


def _require_keys(keys: set[TokenKey]) -> Callable[[Option], bool]:
    return lambda option: keys <= option.keys


def _require_value(keys: frozenset[TokenKey], group: OptionGroup) -> Callable[[Option], bool]:
    """Accept options that have all `keys`. If a value is exactly `keys`, a longer one is another value."""

    def has_exact_value(option: Option) -> bool:
        return any(keys == attribute_keys for _, attribute_keys in option.keys_by_attribute)

    return has_exact_value if any(map(has_exact_value, group.options)) else _require_keys(set(keys))


def _require_weekday(weekdays: set[int]) -> Callable[[Option], bool]:
    return lambda option: not weekdays.isdisjoint(option.list_values("weekday"))


def _require_time(ranges: list[tuple[int, int]], index: int) -> Callable[[Option], bool]:
    def is_in_range(option: Option) -> bool:
        times = option.list_values("time")
        return bool(times) and any(low <= times[index] <= high for low, high in ranges)

    return is_in_range


def _require_maximum(name: str, limit: float) -> Callable[[Option], bool]:
    return lambda option: any(
        attribute.name == name and key[0] == "number" and key[1] <= limit
        for attribute, keys in option.keys_by_attribute
        for key in keys
    )
