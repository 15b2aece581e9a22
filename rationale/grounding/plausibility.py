"""Decide whether a number that was neither found nor confirmed could still follow from the evidence.

The search in `arithmetic.py` is narrow, because a match there confirms a value. Its failure proves nothing. This search
is wide, and a match only prevents an accusation. It is narrowed where the reply presents the number as stored.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, combinations, islice, product
from typing import NamedTuple

from rationale.evidence.index import EvidenceHit
from rationale.evidence.outline import OutlineNode
from rationale.evidence.sources import EvidenceSource
from rationale.evidence.terms import MONEY_STEMS, extract_stems, normalize_word
from rationale.grounding.arithmetic import QUANTITY_FIELD, calculate_tolerance
from rationale.grounding.claims import extract_nearby_stems, get_line_prefix, is_approximate, is_duration_limit
from rationale.grounding.entries import ReceiptEntry
from rationale.grounding.layout import MAX_LABEL_LENGTH, ReplyLayout, is_money
from rationale.grounding.lookup import MAX_FIELD_LENGTH
from rationale.grounding.records import MAX_FIELDS, MAX_NAMED_RESULTS, ReplyContext, is_numeric_id
from rationale.values import vocabulary
from rationale.values.parser import NUMERIC_KINDS, ParsedValue, ValueKind

# With more numbers than this, chains of operations reach any number, so a failed search proves nothing.
MAX_FEW_NUMBERS = 3
MAX_TERMS = 60
MAX_FACTORS = 30
MAX_AGGREGATES = 2_000
MAX_FILTERS = 24
MAX_ID_DISTANCE = 250
MAX_SUFFIX_LENGTH = 60
# A number that differs from a stored one by a larger factor is about something else.
MAX_SUBSTITUTION_RATIO = 1.5
# Two operations reach nearly every smaller whole amount.
MIN_TWO_STEP_AMOUNT = 100
HALF_CENT = 0.00501

# These words label a number that a record or a policy stores.
_STORED_VALUE_WORD = re.compile(
    r"(?i)\b(?:price[ds]?|amount|costs?|fees?|fares?|balance|deposit|limit|discount|off|rate|apr|apy|penalty|voucher|coupon|credit"
    r"|bonus|premium|deductible|copay|warranty|guarantee\w*)\b"
)
# A price of a kind of thing ("A locker costs", "Parking is") is quoted from a list. One of "the" or "your" thing may be
# computed for this user.
_LIST_PRICE_PREFIX = re.compile(
    r"(?i)\W*(?!(?:the|your|my|his|her|their|its?|this|that|these|those|they|both|each|all|which|what|there|here)\b)"
    r"(?:[a-z-]+ ){1,4}(?:is|are|costs?) \W*"
)
_RATE_STEMS = frozenset(extract_stems("rate pct percent percentage apr apy tax vat discount"))
_FACTORS_BY_PERIOD = {
    "year|annual|/yr": (12, 52, 365),
    "month|/mo": (12, 30),
    "week": (7, 52),
    "day|daily": (7, 30, 365),
    "quarter": (3, 4),
}


class _Number(NamedTuple):
    """A number of the evidence or the reply. `leaf` is its field, and `stems` are those of its unit and its key."""

    value: ParsedValue
    stems: frozenset[str]
    hit: EvidenceHit | None = None
    leaf: OutlineNode | None = None

    @property
    def magnitude(self) -> float:
        return float(self.value.number)

    @property
    def is_money(self) -> bool:
        return is_money(self.value) or (self.value.kind == ValueKind.NUMBER and not MONEY_STEMS.isdisjoint(self.stems))


class PlausibilitySearch:
    """The wide search for one reply."""

    def __init__(self, entries: Sequence[ReceiptEntry], context: ReplyContext, layout: ReplyLayout) -> None:
        self._entries, self._context, self._layout = entries, context, layout

    def is_derivable(self, claim: ParsedValue) -> bool:
        if is_numeric_id(claim) or claim.get_key_values("year"):
            return False
        has_label = self._has_stored_value_label(claim)
        source_numbers = self._list_source_numbers(claim, has_label=has_label)
        # A label such as "cost" also suits a computed amount, so alone it marks only a rate or a small whole number.
        is_simple = claim.kind == ValueKind.PERCENTAGE or (claim.number < MIN_TWO_STEP_AMOUNT and not claim.number % 1)
        is_list_price = self._is_list_price(claim)
        is_stored = bool(source_numbers) or (has_label and is_simple) or is_list_price
        stated = self._list_stated_numbers(claim, is_line_only=bool(source_numbers))
        numbers = stated + self._evidence_numbers
        if not is_stored and self._has_operands(claim, stated):
            return True
        target, tolerance = float(claim.number), float(calculate_tolerance(claim, self._layout.text))
        # Whole numbers are few, so their operands must come from the source that the reply seems to quote.
        local_numbers = stated + source_numbers if source_numbers else numbers
        terms = _deduplicate(_iter_terms(claim, local_numbers), MAX_TERMS)
        if claim.kind == ValueKind.PERCENTAGE:
            rates = chain(_iter_sums(terms), self._iter_percentages(stated, local_numbers, is_stored=is_stored))
            return _contains(sorted(rates), target, tolerance)
        if is_money(claim) and claim.resolution <= 1 and not is_approximate(claim, self._layout.text):
            tolerance = HALF_CENT
        is_substitution = any(_is_similar(target, term) for term in _iter_terms(claim, source_numbers))
        if is_substitution and self._is_plain_statement(claim, source_numbers):
            return _contains(sorted(self._iter_stated_results(claim, stated, source_numbers)), target, tolerance)
        operands = local_numbers if is_substitution and not target % 1 else numbers
        quantities = [
            number for number in self._recent_numbers if number.leaf and QUANTITY_FIELD.search(number.leaf.key)
        ]
        factors = _deduplicate(self._iter_factors(claim, stated, operands + quantities), MAX_FACTORS)
        aggregates = islice(self._iter_aggregates(claim, operands), MAX_AGGREGATES)
        results = sorted(chain(terms, aggregates, _iter_sums(terms), _iter_products(terms, factors)))
        if _contains(results, target, tolerance):
            return True
        if not is_money(claim):
            return not is_stored and _contains(sorted(_iter_conversions(stated, numbers)), target, tolerance)
        if any(abs(amount - target) <= tolerance for amount in self._iter_policy_amounts(source_numbers)):
            return True
        if target % 1:
            all_terms = _deduplicate(_iter_terms(claim, numbers), MAX_TERMS)
            if _contains(sorted(chain(_iter_sums(all_terms), _iter_products(all_terms, factors))), target, tolerance):
                return True
        elif source_numbers or is_list_price or target < MIN_TWO_STEP_AMOUNT:
            return False
        # One more step, searched backwards from the claim.
        operations = [(1.0, sign * term) for term in terms for sign in (1, -1)]
        operations += [(scale, 0.0) for factor in factors for scale in (factor, 1 / factor)]
        return any(_contains(results, abs(target * scale + offset), tolerance * scale) for scale, offset in operations)

    def _is_list_price(self, claim: ParsedValue) -> bool:
        """Return whether `claim` is a whole amount that its sentence gives as the price of a kind of thing."""
        prefix = self._layout.get_sentence_prefix(claim)
        if not is_money(claim) or claim.number % 1 or not _LIST_PRICE_PREFIX.fullmatch(prefix):
            return False
        # A number in words, as in "Two nights cost", is an operand.
        return not any(claim.start - len(prefix) <= other.start < claim.start for other in self._context.claims)

    def _is_plain_statement(self, claim: ParsedValue, source_numbers: list[_Number]) -> bool:
        """Return whether the sentence of `claim` only names a field of the source, as "Your rent is $900" does."""
        layout = self._layout
        stems = set(extract_stems(f"{layout.get_sentence_prefix(claim)} {layout.get_sentence_suffix(claim)}"))
        key_stems = {stem for number in source_numbers if _convert_term(claim, number) for stem in number.stems}
        return bool(stems) and stems <= key_stems

    def _iter_stated_results(
        self, claim: ParsedValue, stated: list[_Number], numbers: list[_Number]
    ) -> Iterator[float]:
        """Yield the totals of `numbers`, and their combinations with a number that the reply or the user states."""
        terms = _deduplicate(_iter_terms(claim, numbers), MAX_TERMS)
        yield from self._iter_aggregates(claim, numbers)
        yield from _iter_products(terms, _deduplicate(self._iter_factors(claim, stated, stated), MAX_FACTORS))
        for term, stated_term in product(terms, _iter_terms(claim, stated)):
            yield from _iter_sums([term, stated_term])

    def _iter_policy_amounts(self, source_numbers: list[_Number]) -> Iterator[float]:
        """Yield each rate of the prompt, such as "$385 per credit", times the field that it names."""
        for hit in self._context.evidence.find_hits(("kind", ValueKind.AMOUNT)):
            stems = extract_nearby_stems(hit.value, hit.source.text)
            yield from (float(hit.value.number) * number.magnitude for number in source_numbers if number.stems & stems)

    def _has_operands(self, claim: ParsedValue, stated: list[_Number]) -> bool:
        """Return whether the conversation gave the agent a number of the kind of `claim`, and too many to search."""
        if claim.kind == ValueKind.PERCENTAGE:
            return False
        numbers = stated + self._evidence_numbers
        terms = [number for number in numbers if _convert_term(claim, number)]
        if not is_money(claim):
            # A policy's durations are common, and say nothing about another duration in the reply.
            terms = [term for term in terms if term.leaf or term in stated or claim.kind != ValueKind.DURATION]
            terms = [
                term
                for term in terms
                if term.value.unit or claim.unit == "other" or normalize_word(claim.unit) in term.stems
            ]
        return bool(terms) and len({number.magnitude for number in stated + self._recent_numbers}) > MAX_FEW_NUMBERS

    def _has_stored_value_label(self, claim: ParsedValue) -> bool:
        if claim.kind == ValueKind.COUNT:  # Its noun is its label.
            return False
        layout = self._layout
        label = " ".join(
            (
                re.split(r"\d", layout.get_sentence_prefix(claim, 40))[-1],
                *layout.get_sentence_suffix(claim).split()[:2],
                layout.get_column_header(claim),
            )
        )
        return bool(_STORED_VALUE_WORD.search(label.replace("_", " "))) or is_duration_limit(claim, layout.text)

    def _list_source_numbers(self, claim: ParsedValue, *, has_label: bool) -> list[_Number]:
        """Return the numbers of the record or sentence that the reply seems to quote with `claim` substituted.

        Such a source has a number of the same kind that the reply omits near `claim`. Unless `claim` has a label and
        the source is a record, the two numbers must be similar.
        """
        target = float(claim.number)
        for start, numbers in self._iter_possible_sources(claim):
            stated = {
                float(other.number)
                for other in self._context.claims
                if other.kind in NUMERIC_KINDS and start <= other.start < claim.end + MAX_SUFFIX_LENGTH
            }
            omitted_terms = set(_iter_terms(claim, numbers)) - stated
            if has_label and omitted_terms and numbers[0].leaf and not claim.number % 1:
                return numbers
            if any(_is_similar(target, term) for term in omitted_terms):
                return numbers
        return []

    def _iter_possible_sources(self, claim: ParsedValue) -> Iterator[tuple[int, list[_Number]]]:
        """Yield the offset and the numbers of each record or sentence that the reply names before `claim`."""
        context, prefix = self._context, self._layout.get_sentence_prefix(claim)
        start = max(0, claim.start - MAX_ID_DISTANCE)
        ids = [other for other in context.claims if start <= other.start < claim.start and other.kind == ValueKind.ID]
        stems = set(extract_stems(prefix))
        named_records = [record for name_stems, record in context.records_with_names if name_stems <= stems]
        candidates = [(other.start, context.find_records_named_in(other.start, other.end)) for other in ids[-1:]]
        for offset, records in (*candidates, (claim.start - len(prefix), named_records)):
            nodes = {node for record in records for node in islice(record.node.iter_subtree(), MAX_FIELDS)}
            hits = context.iter_source_hits(dict.fromkeys(record.source for record in records))
            yield offset, [number for number in _iter_numbers(hits) if number.leaf in nodes]
        label_stems = [stem for stem in extract_stems(prefix) if stem.isalpha() and stem != "worth"]
        fields = [number for number in self._recent_numbers if number.leaf and number.stems == set(label_stems)]
        if len(fields) == 1:
            yield claim.start - len(prefix), fields
        noun = re.match(r"\** ([a-z]+)", self._layout.get_sentence_suffix(claim)) if is_money(claim) else None
        stems, head_stems = set(label_stems), {*label_stems[-1:], *extract_stems(noun[1] if noun else "")} - MONEY_STEMS
        yield (
            claim.start - len(prefix),
            [
                number
                for number, context_stems in self._numbers_with_context
                if head_stems & context_stems or len(stems & context_stems) > 1
            ],
        )

    @cached_property
    def _numbers_with_context(self) -> list[tuple[_Number, set[str]]]:
        return [
            (number, _extract_context_stems(number.hit, number.leaf)) for number in self._evidence_numbers if number.hit
        ]

    def _list_stated_numbers(self, claim: ParsedValue, *, is_line_only: bool) -> list[_Number]:
        """Return the reply's other numbers, nearest first, and those of the user's last message."""
        entries = [
            entry
            for entry in (self._layout.get_line(claim).entries if is_line_only else self._entries)
            if entry.claim.kind in NUMERIC_KINDS
            and entry.claim.number not in (0, claim.number)
            and (entry.is_plausible or not entry.claim.is_definite)
        ]
        entries.sort(key=lambda entry: abs(entry.claim.start - claim.start))
        numbers = [
            _Number(entry.claim, frozenset(extract_stems(entry.claim.unit))) for entry in entries[: MAX_TERMS // 3]
        ]
        return [*numbers, *_iter_numbers(self._context.iter_source_hits(self._context.recent_person_messages[:1]))]

    @cached_property
    def _sources(self) -> list[EvidenceSource]:
        return self._context.recent_person_messages[:8] + self._context.recent_results[:MAX_NAMED_RESULTS]

    @cached_property
    def _recent_numbers(self) -> list[_Number]:
        return list(_iter_numbers(islice(self._context.iter_source_hits(self._sources), MAX_FIELDS)))

    @cached_property
    def _evidence_numbers(self) -> list[_Number]:
        """Return the numbers of the recent messages and results, then those of the prompt."""
        hits = (hit for kind in sorted(NUMERIC_KINDS) for hit in self._context.evidence.find_hits(("kind", kind)))
        return [*self._recent_numbers, *_iter_numbers(hits)]

    def _iter_factors(self, claim: ParsedValue, stated: list[_Number], numbers: list[_Number]) -> Iterator[float]:
        """Yield the rates and quantities by which a term may be multiplied or divided."""
        for number in numbers:
            is_rate = number.value.kind == ValueKind.PERCENTAGE or not number.stems.isdisjoint(_RATE_STEMS)
            if is_rate or number.magnitude < 1:
                share = (
                    number.magnitude / 100 if number.value.kind == ValueKind.PERCENTAGE or number.magnitude > 1 else 0
                )
                yield from (share, 1 + share, 1 - share) if share else (1 + number.magnitude, 1 - number.magnitude)
        question = "".join(source.text[:500] for source in self._context.recent_person_messages[:1])
        text = f"{self._layout.get_sentence_prefix(claim)} {self._layout.get_sentence_suffix(claim)} {question}".lower()
        yield from (
            factor for period, factors in _FACTORS_BY_PERIOD.items() if re.search(period, text) for factor in factors
        )
        for number in numbers if is_money(claim) else stated:
            if number.value.kind != ValueKind.PERCENTAGE and not number.is_money:
                yield number.magnitude

    def _iter_aggregates(self, claim: ParsedValue, numbers: list[_Number]) -> Iterator[float]:
        """Yield the sums and means of each list's column, over the subsets that a filter or a range would select."""
        leaves = {number.leaf for number in numbers if number.leaf and _convert_term(claim, number)}
        for source in self._sources:
            for node in source.outline.lists:
                if normalize_word(claim.unit) in extract_stems(f"{node.key} {source.label}"):
                    yield from range(1, len(node.children))  # Any filter may apply to a count of entries.
                yield from _iter_list_aggregates(node, source.text, leaves)

    def _iter_percentages(self, stated: list[_Number], numbers: list[_Number], *, is_stored: bool) -> Iterator[float]:
        """Yield the shares and relative changes between numbers. A stored rate may only compare those of one record."""
        groups: dict[object, list[float]] = defaultdict(list)
        columns: dict[object, list[float]] = defaultdict(list)
        for number in numbers:
            columns[number.stems].append(number.magnitude)
            if number.value.kind != ValueKind.PERCENTAGE and (not is_stored or number.leaf or number in stated):
                groups[number.leaf and number.leaf.parent if is_stored else None].append(number.magnitude)
        if not is_stored:
            lengths = [len(node.children) for source in self._sources for node in source.outline.lists]
            groups[None] += [sum(column) for column in columns.values()]
            yield from (100 * count / length for length in lengths[:MAX_FILTERS] for count in range(length))
        for group in groups.values():
            for first, second in combinations(_deduplicate(group, MAX_TERMS), 2):
                for part, whole in product((first, second, abs(first - second)), (first, second)):
                    yield 100 * part / whole


def _iter_numbers(hits: Iterable[EvidenceHit]) -> Iterator[_Number]:
    for hit in hits:
        if hit.value.kind in NUMERIC_KINDS and hit.value.number and not is_numeric_id(hit.value):
            leaf = hit.source.outline.find_leaf(hit.value.start)
            leaf = leaf if leaf and leaf.end - leaf.start < MAX_FIELD_LENGTH else None
            key = f"{leaf.key} {leaf.parent.key if leaf.parent else ''}" if leaf else ""
            if "id" not in (stems := frozenset(extract_stems(f"{hit.value.unit} {key}"))):
                yield _Number(hit.value, stems, hit, leaf)


def _extract_context_stems(hit: EvidenceHit, leaf: OutlineNode | None) -> set[str]:
    """Return the stems that say what `hit` is: its keys, or the words before it in its sentence."""
    if leaf:
        return set(extract_stems(f"{leaf.key} {leaf.parent.key if leaf.parent else ''}"))
    prefix = get_line_prefix(hit.value, hit.source.text, MAX_LABEL_LENGTH)
    return set(extract_stems(prefix.rpartition(". ")[2]))


def _convert_term(claim: ParsedValue, number: _Number) -> float:
    """Return `number` in the unit of `claim`, or 0 if the two cannot be added."""
    value = number.value
    if value.number == claim.number:  # The lookup rejected it, because its currency or unit differs.
        return 0
    if is_money(claim):
        is_amount = number.is_money or (value.kind == ValueKind.NUMBER and not value.unit and value.number > 12)
        return number.magnitude * is_amount
    if ValueKind.PERCENTAGE in (claim.kind, value.kind):
        return number.magnitude * (claim.kind == value.kind or not number.stems.isdisjoint(_RATE_STEMS - MONEY_STEMS))
    units = [vocabulary.UNIT_CONVERSIONS.get(unit) for unit in (value.unit, claim.unit)]
    if units[0] and units[1]:
        return number.magnitude * float(units[0][1] / units[1][1]) * (units[0][0] == units[1][0])
    is_unitless = value.kind == ValueKind.NUMBER and not value.unit and not number.is_money
    has_same_unit = normalize_word(claim.unit) in number.stems
    return number.magnitude * (has_same_unit or not claim.unit or (is_unitless and claim.kind != ValueKind.DURATION))


def _iter_terms(claim: ParsedValue, numbers: list[_Number]) -> Iterator[float]:
    return filter(None, (_convert_term(claim, number) for number in numbers))


def _iter_list_aggregates(node: OutlineNode, text: str, leaves: set[OutlineNode]) -> Iterator[float]:
    columns: dict[str, dict[OutlineNode, float]] = defaultdict(lambda: defaultdict(float))
    groups: dict[object, set[OutlineNode]] = defaultdict(set)
    for entry in node.children[:200]:
        for field in islice(entry.iter_subtree(), MAX_TERMS):
            if field in leaves and field.number is not None:
                columns[field.key][entry] += abs(float(field.number))
                groups[field.key, field.number > 0].add(entry)
            elif not field.children:
                groups[field.key, text[field.start : field.end]].add(entry)
    if not columns:
        return
    entries = set(node.children)
    filters = sorted(groups.values(), key=len, reverse=True)[:MAX_FILTERS]
    subsets = {
        frozenset(subset)
        for first, second in combinations([entries, *filters], 2)
        for subset in (first & second, first - second)
    }
    for column in columns.values():
        yield from accumulate(column.values())
        yield from accumulate(reversed(column.values()))
        for subset in sorted(subsets, key=lambda subset: sorted(entry.start for entry in subset)):
            if values := [column[entry] for entry in subset if entry in column]:
                yield from (sum(values), sum(values) / len(values))


def _iter_sums(terms: list[float]) -> Iterator[float]:
    for first, second in combinations(terms, 2):
        yield from (first + second, abs(first - second))


def _iter_products(terms: list[float], factors: list[float]) -> Iterator[float]:
    for term, factor in product(terms, factors):
        yield from (term * factor, term / factor)


def _iter_conversions(stated: list[_Number], numbers: list[_Number]) -> Iterator[float]:
    """Yield the products and quotients of numbers of different units, if one is stated or both are in one record."""
    for first, second in combinations(numbers[:MAX_TERMS], 2):
        if first in stated or (first.leaf and second.leaf and first.leaf.parent is second.leaf.parent):
            yield from _iter_products([first.magnitude], [second.magnitude])
            yield second.magnitude / first.magnitude


def _is_similar(first: float, second: float) -> bool:
    return max(first, second) <= MAX_SUBSTITUTION_RATIO * min(first, second)


def _deduplicate(numbers: Iterable[float], limit: int) -> list[float]:
    return list(islice(dict.fromkeys(number for number in numbers if number > 0), limit))


def _contains(sorted_numbers: list[float], target: float, tolerance: float) -> bool:
    index = bisect_left(sorted_numbers, target - tolerance)
    return index < len(sorted_numbers) and sorted_numbers[index] <= target + tolerance
