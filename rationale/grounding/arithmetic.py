"""Derive a claimed number from other numbers by sums, differences, products and percentages.

An unbounded search would reach any number. Candidates are therefore tried from the most plausible to the least, and the
search stops once so many results lie near the claim that a match would probably be a coincidence.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import chain, combinations, islice, product
from typing import NamedTuple

from rationale.evidence.index import EvidenceHit
from rationale.evidence.outline import OutlineNode
from rationale.evidence.sources import SourceOrigin
from rationale.evidence.terms import MONEY_STEMS, extract_stems, normalize_word
from rationale.grounding.claims import get_line_prefix, is_approximate, is_duration_limit
from rationale.grounding.entries import Derivation, ReceiptEntry
from rationale.grounding.exchanges import iter_exchange_differences, list_account_amounts
from rationale.grounding.layout import is_money
from rationale.grounding.operands import (
    Operand,
    build_operand,
    deduplicate_operands,
    iter_cross_combinations,
    iter_group_differences,
    iter_pair_combinations,
    iter_percentages,
    iter_products,
    iter_remainders,
    multiply_operands,
    subtract_operands,
    sum_operands,
)
from rationale.grounding.records import MAX_FIELDS, ReplyContext, SourceRecord, find_enclosing_record
from rationale.values.parser import NUMERIC_KINDS, ParsedValue, ValueKind

# The fraction of the numbers near a claim that the search may reach. A keyword such as "total" permits more.
MAX_FALSE_MATCH_RATE, MAX_FALSE_MATCH_RATE_WITH_KEYWORD = 0.015, 0.07
# Past those rates and up to this one, a match does not confirm the claim, but prevents an accusation.
MAX_POSSIBLE_MATCH_RATE = 0.15
MIN_NEAR_CANDIDATES = 2
MAX_CANDIDATES = 6_000
MAX_REPLY_OPERANDS = 8
MAX_NEARBY_ENTRIES = 80
MAX_ID_DISTANCE = 120
MAX_MULTIPLIER = 400

_ARITHMETIC_KEYWORD = re.compile(
    r"(?i)total|plus|minus|includ|\bmakes?\b|leav(?:es|ing)|short\b|"
    r"differen|refund|remain|sav(?:e|ing)|additional|extra|sum\b|combined|altogether|comes? to|balance|left\b"
    r"|/y(?:ea)?r|\bmore\b|\bless\b|\bdue\b|\bowe|after|average|charged|\beach\b|\bper\b|=|previous|original|paid|crease"
    r"|\bso\b|\bpays?\b|\brest\b|\bnet\b|cheaper|\bback\b|≈| \+ "
    r"|becomes?|\b(?:will|would) (?:then )?(?:be|have|get|receive)\b"
    r"|diferen|reembols|restan|ahorr|saldo|différen|rembours|gesamt|summe|erstatt"
)
QUANTITY_FIELD = re.compile(r"(?i)qty|quantity|(?<!dis)(?<!ac)count|nights|days|months|hours|num_|cantidad|anzahl")
_TOTAL_FIELD = re.compile(r"(?i)total|paid|payment")
_RATE_FIELD = re.compile(r"(?i)rate|fx|factor|tax|vat")
_DOUBLING_KEYWORD = re.compile(r"(?i)\b(?:both|twice|double|ambos|ambas|beide)\b")
_NET_PRICE_KEYWORD = re.compile(r"(?i)\b(?:net|netto|vat|gst|iva|tva|mwst|before tax)\b")
_AVERAGE_KEYWORD = re.compile(r"(?i)average|mean|promedio|media|moyen|durchschnitt")
_RATE_SUFFIX = re.compile(r"[^\d.,\n]{0,30}\b(?:each|per|apiece)\b")
_PER_NOUN = re.compile(r"(?i)(?:\b|_)(?:per|each|every|all|both)[ _-]([a-z]{3,})")
_YEARLY_KEYWORD = re.compile(r"(?i)year|/yr|annual|anual|al año|jahr|jähr|par an")


_ONE, _HUNDRED = Operand(Decimal(1)), Operand(Decimal(100))


def calculate_tolerance(claim: ParsedValue, reply: str) -> Decimal:
    """Return the largest difference from `claim.number` that still counts as a match.

    It is half of the claim's resolution. An approximate claim may differ by one unit of its last non-zero digit (100
    for "about 1,200"), capped at 10% but never below the resolution.
    """
    if not is_approximate(claim, reply):
        return claim.resolution / 2
    last_digit_unit = Decimal(1).scaleb(int(claim.number.normalize().as_tuple().exponent))
    return max(claim.resolution, min(last_digit_unit, claim.number / 10))


class SearchResult(NamedTuple):
    """`derivation` confirms the claim. `is_possible` means that a computation fits, but may be a coincidence."""

    derivation: Derivation | None = None
    is_possible: bool = False


def search_computations(
    claim: ParsedValue, entries: Sequence[ReceiptEntry], context: ReplyContext, *, strict: bool = False
) -> SearchResult:
    """Find the first computation whose result matches `claim`.

    `entries` are the reply's receipt entries, which supply operands. Distinct results within `radius` of the claim are
    near misses. Their density estimates the chance of a false match, so the search stops when it exceeds the permitted
    rate. With `strict`, an arithmetic keyword is required, only `iter_reply_candidates` is searched, and the lower rate
    applies.
    """
    reply = context.evidence.reply.content
    target, tolerance = claim.number, calculate_tolerance(claim, reply)
    has_keyword = _ARITHMETIC_KEYWORD.search(
        get_line_prefix(claim, reply, 70) + reply[claim.end : claim.end + 20].partition("\n")[0]
    )
    if strict and not has_keyword:
        return SearchResult()
    # The distance between distinguishable claims. An integer result matches "$255.00" as easily as "$255".
    spacing = max(2 * tolerance, Decimal(target == int(target)))
    radius = max(target * 3 / 10, spacing * 15)
    max_rate = MAX_FALSE_MATCH_RATE_WITH_KEYWORD if has_keyword and not strict else MAX_FALSE_MATCH_RATE
    max_confirming_count, max_near_count = (
        max(MIN_NEAR_CANDIDATES, float(2 * radius / spacing) * rate)
        for rate in (max_rate, MAX_POSSIBLE_MATCH_RATE if context.needs_statuses and not strict else max_rate)
    )
    generator = _CandidateGenerator(claim, entries, context)
    candidates = generator.iter_reply_candidates() if strict else generator.iter_all_candidates()
    near_misses: set[Decimal] = set()
    for candidate in islice(candidates, MAX_CANDIDATES):
        distance = abs(abs(candidate.number) - target)
        if distance <= tolerance and not candidate.contains_operand(target):
            is_confirmed = len(near_misses) <= max_confirming_count
            return SearchResult(candidate.to_derivation() if is_confirmed else None, is_possible=True)
        if distance <= radius:
            near_misses.add(candidate.number)
            if len(near_misses) > max_near_count:
                break
    return SearchResult()


def list_multipliers(claim: ParsedValue, entries: Sequence[ReceiptEntry], context: ReplyContext) -> list[Operand]:
    return _CandidateGenerator(claim, entries, context).multipliers


class _CandidateGenerator:
    """A generator of candidate computations for one claim, in descending order of plausibility.

    Operands come from the reply, the recent messages, the prompt, and the named and implied records of `ReplyContext`.
    The order and the slice bounds affect results, because each near miss counts towards the search's limit.
    """

    def __init__(self, claim: ParsedValue, entries: Sequence[ReceiptEntry], context: ReplyContext) -> None:
        self._claim, self._context = claim, context
        index = bisect_left(entries, claim.start, key=lambda entry: entry.claim.start)
        numeric_entries = [
            entry
            for entry in entries[max(0, index - MAX_NEARBY_ENTRIES) : index + MAX_NEARBY_ENTRIES]
            if entry.claim.kind in NUMERIC_KINDS and entry.claim.number not in (0, claim.number)
        ]
        # A count in words ("two tickets") shows the agent's multiplier, so it is usable without support.
        self._numeric_entries = [
            entry
            for entry in numeric_entries
            if entry.is_supported or (entry.claim.kind == ValueKind.COUNT and not entry.claim.is_definite)
        ]
        operand_entries = [
            entry
            for entry in self._numeric_entries
            if entry.is_supported and _is_compatible_operand(entry.claim, claim)
        ]
        self._preceding_operands = [
            build_operand(entry) for entry in operand_entries if entry.claim.start < claim.start
        ][-20:]
        self._following_operands = [
            build_operand(entry) for entry in operand_entries if entry.claim.start > claim.start
        ][:20]
        operand_entries.sort(key=lambda entry: abs(entry.claim.start - claim.start))
        self._nearest_operands = deduplicate_operands(map(build_operand, operand_entries))[:MAX_REPLY_OPERANDS]
        self._nearest_hits = [entry.hit for entry in operand_entries[:2] if entry.hit]
        self._operand_entries = operand_entries

    def iter_reply_candidates(self) -> Iterator[Operand]:
        """Yield the simplest computations over the numbers that the reply states."""
        reply_operands = self._nearest_operands
        if self._claim.kind == ValueKind.PERCENTAGE:
            rates = (
                build_operand(entry) for entry in self._numeric_entries[:9] if entry.claim.kind == ValueKind.PERCENTAGE
            )
            yield from (subtract_operands(_HUNDRED, rate) for rate in rates if rate.number < 100)
            yield from iter_percentages(reply_operands)
        yield from self._iter_rate_products()
        yield from iter_pair_combinations(reply_operands[:2])
        yield from iter_products(reply_operands[:1], self.multipliers)
        yield from iter_products(reply_operands[:1], self._metered_quantities)
        yield from self._consecutive_sums
        yield from iter_remainders(self._preceding_operands)
        yield from iter_remainders(self._following_operands[::-1])
        yield from self._apply_percentages(reply_operands[:3])
        yield from iter_pair_combinations(reply_operands[:4])
        yield from iter_products(reply_operands[1:4], self.multipliers)
        if len(reply_operands) == 2:  # Unit price × quantity + a one-time fee.
            for unit_price, fee in (reply_operands[::-1], reply_operands):
                yield from (
                    sum_operands((line_total, fee)) for line_total in iter_products([unit_price], self.multipliers[:2])
                )

    def iter_all_candidates(self) -> Iterator[Operand]:
        """Yield the computations over all sources of operands."""
        reply_operands, multipliers = self._nearest_operands, self.multipliers
        nearby_totals = self._calculate_record_totals(self._list_nearby_records(MAX_ID_DISTANCE))
        yield from nearby_totals[:3]
        yield from self.iter_reply_candidates()
        yield from self._iter_chained_candidates()
        yield from self._iter_record_comparisons()
        yield from self._iter_exchange_candidates()
        # Totals and fields of the records whose IDs the reply states.
        named_totals = deduplicate_operands(nearby_totals + self._calculate_record_totals(self._context.named_records))
        yield from (
            subtract_operands(recent_operand, operand)
            for recent_operand, operand in product(
                self._recent_operands[:4] + self._prices_without_currency, reply_operands[:1]
            )
        )
        yield from named_totals
        yield from iter_products(self._field_operands[:2], multipliers[:2])
        yield from iter_remainders(self._list_top_level_amounts())
        if self._claim.kind == ValueKind.PERCENTAGE:
            yield from iter_percentages(
                deduplicate_operands(chain(reply_operands, self._field_operands, self._recent_operands))[:10]
            )
            return
        # Totals of the implied records, and multiples of a total or a rate.
        implied_totals = self._calculate_record_totals(self._context.implied_records)
        yield from implied_totals
        yield from iter_products(
            chain(self._consecutive_sums[:4], named_totals[:6], self._recent_operands[:3], self._prompt_rates),
            multipliers,
        )
        yield from iter_products(reply_operands[:2], self._conversion_factors)
        # The remaining computations over the reply's operands, some with two operations.
        yield from iter_pair_combinations(reply_operands)
        for operand, divisor in product(reply_operands[:2], multipliers):
            quotient = operand.number / divisor.number
            if self._claim.resolution < 1 or quotient == int(quotient) or quotient > 1000:
                yield Operand(quotient, "{} ÷ {}", (operand, divisor))
        differences = [subtract_operands(first, second) for first, second in combinations(reply_operands[:4], 2)]
        yield from iter_products(differences, multipliers)
        yield from (
            subtract_operands(subtotal, operand)
            for subtotal, operand in product(self._consecutive_sums[:4], reply_operands[:4])
        )
        # Least plausible: combinations of operands from all sources.
        context_operands = deduplicate_operands(
            chain(self._recent_operands[:6], named_totals[:6], self._field_operands[:8], implied_totals[:4])
        )
        yield from self._apply_percentages(context_operands[:6])
        for total, divisor in product(self._apply_percentages(context_operands[:1]), multipliers[:1]):
            yield Operand(total.number / divisor.number, "({}) ÷ {}", (total, divisor))
        yield from iter_cross_combinations(reply_operands[:3], context_operands)
        yield from iter_pair_combinations(context_operands[:8])
        yield from iter_products(chain(context_operands, implied_totals), multipliers)
        differences = [
            subtract_operands(first, second)
            for first, second in combinations(deduplicate_operands(named_totals[:8] + implied_totals[:6]), 2)
        ]
        yield from differences
        yield from iter_products(differences, multipliers)
        yield from iter_cross_combinations(
            list(iter_products(reply_operands[:3], multipliers)), reply_operands + context_operands
        )

    @cached_property
    def _subtotals(self) -> list[Operand]:
        """Return the results that the reply has established, nearest first."""
        reply = self._context.evidence.reply.content
        return deduplicate_operands(
            build_operand(entry)
            for entry in self._operand_entries
            if entry.computation or "=" in get_line_prefix(entry.claim, reply, 4)
        )

    @property
    def _final_subtotals(self) -> list[Operand]:
        """Return the established results that are not operands of another result, nearest first."""
        computations = " ".join(entry.computation for entry in self._operand_entries)
        used_numbers = set(map(Decimal, re.findall(r"\d+(?:\.\d+)?", computations)))
        return [subtotal for subtotal in self._subtotals if subtotal.number not in used_numbers]

    def _iter_rate_products(self) -> Iterator[Operand]:
        """Yield the nearest stated rate ("2 bags each", "$30 per guest") times each likely multiplier."""
        reply = self._context.evidence.reply.content
        rate_entries = [entry for entry in self._operand_entries[:4] if _RATE_SUFFIX.match(reply, entry.claim.end)]
        for rate in map(build_operand, rate_entries[:1]):
            factors = [factor for factor in self.multipliers if factor.number != rate.number]
            yield from iter_products([rate], factors[:1])

    def _iter_chained_candidates(self) -> Iterator[Operand]:
        """Yield the next step after values that the reply has established, and totals after an exchange of items."""
        preceding, subtotals = self._preceding_operands, self._subtotals[:6]
        yield from iter_products(self._consecutive_sums[:2], self.multipliers[:2])
        final_subtotals = self._final_subtotals[:12]
        yield from (sum_operands(final_subtotals[:count]) for count in range(2, len(final_subtotals) + 1))
        yield from iter_pair_combinations(subtotals[:3])
        yield from (subtract_operands(last, subtotal) for last, subtotal in product(preceding[-1:], subtotals))
        yield from iter_remainders(subtotals[::-1])
        yield from iter_group_differences(preceding)
        # The total before an exchange precedes the exchanged items, follows them, or is only in a record.
        for count in range(2, min(len(preceding), 8) + 1, 2):
            for items, bases in (
                (preceding[-count:], preceding[-count - 1 : -count] or self._total_fields[:2]),
                (preceding[-count - 1 : -1], preceding[-1:] if len(preceding) > count else []),
            ):
                changes = [subtract_operands(*items)] if len(items) == 2 else list(iter_group_differences(items))[-2:]
                yield from iter_cross_combinations(bases, changes)
        yield from (
            subtract_operands(total, subtotal) for total, subtotal in product(self._consecutive_sums[:1], subtotals)
        )
        yield from (
            subtract_operands(last, subtotal) for last, subtotal in product(preceding[-1:], self._subtotals[6:])
        )
        yield from (subtract_operands(last, total) for last, total in product(preceding[-1:], self._total_fields[:2]))

    def _iter_record_comparisons(self) -> Iterator[Operand]:
        """Yield the sums and differences of one field across the records that the claim's line identifies."""
        line_prefix = get_line_prefix(self._claim, self._context.evidence.reply.content, 200)
        records = self._list_nearby_records(len(line_prefix))
        columns: dict[str, list[Operand]] = defaultdict(list)
        for record in records:
            for path, column in self._iter_columns(record):
                columns[path] += column if len(column) == 1 else []
        pairs = [column for column in map(deduplicate_operands, columns.values()) if 1 < len(column) <= 4]
        totals = [sum_operands(column) for column in pairs]
        yield from totals
        yield from (subtract_operands(*pair) for column in pairs for pair in combinations(column, 2))
        yield from iter_products(totals, self.multipliers[:1])
        # The other record may be named in words: "the blue mug (8812) is 2.70 more" compares it with the owned mug.
        peers = self._list_peer_operands(set(extract_stems(line_prefix)))
        known = [Operand(hit.value.number, spans=(hit.span,)) for hit in self._nearest_hits]
        known += [operand for column in columns.values() for operand in column[:1]][:2]
        yield from (subtract_operands(*pair) for pair in product(known, peers))
        yield from [sum_operands(peers)] if len(peers) > 1 else []
        yield from (subtract_operands(*pair) for pair in combinations(peers[:4], 2))

    def _iter_exchange_candidates(self) -> Iterator[Operand]:
        """Yield the price change of an exchange, and a balance or a total after it or after a stated amount."""
        if not is_money(self._claim):
            return
        context = self._context
        stated_records = [find_enclosing_record(entry.hit) for entry in self._operand_entries[:16] if entry.hit]
        records = [*filter(None, stated_records), *context.named_records] or context.implied_records
        differences = list(iter_exchange_differences(records, context))
        yield from differences
        # Whole amounts leave too few numbers near the claim for these to be more than a guess.
        account_amounts = list_account_amounts(context) if differences or self._claim.number % 1 else []
        yield from iter_cross_combinations(differences[:1] + self._nearest_operands[:1], account_amounts)
        yield from iter_pair_combinations(account_amounts)

    def _list_nearby_records(self, distance: int) -> list[SourceRecord]:
        return self._context.find_records_named_in(self._claim.start - distance, self._claim.start)

    def _list_peer_operands(self, line_stems: set[str]) -> list[Operand]:
        """Return the prices of the recent records whose names are in `line_stems`."""
        return deduplicate_operands(
            operand
            for name_stems, record in (self._context.records_with_names if is_money(self._claim) else ())
            if name_stems <= line_stems
            for _, column in self._iter_columns(record)
            for operand in (column if len(column) == 1 else ())
        )[:6]

    def _list_top_level_amounts(self) -> list[Operand]:
        """Return the numbers of the first record, if it is a short statement such as a price and its credits."""
        return [
            Operand(abs(node.number), spans=(record.build_span(node),))
            for record in self._records[:1]
            if is_money(self._claim) and len(record.node.children) <= 8
            for node in record.node.children
            if node.number and not QUANTITY_FIELD.search(node.key)
        ]

    @cached_property
    def _total_fields(self) -> list[Operand]:
        """Return the amounts that the records give as a total or as paid."""
        columns = (column for record in self._records for column in self._iter_columns(record))
        return deduplicate_operands(column[0] for path, column in columns if _TOTAL_FIELD.search(path))

    @cached_property
    def _consecutive_sums(self) -> list[Operand]:
        """Return the sums of the operands just before or just after the claim, where a total's items usually are."""
        sequences = [self._preceding_operands[-length:] for length in range(2, len(self._preceding_operands) + 1)]
        sequences += [self._following_operands[:length] for length in range(2, len(self._following_operands) + 1)]
        # Sum either the subtotals or the items of a list, never both.
        for is_subtotal in (True, False):
            sequences.append([operand for operand in self._preceding_operands if operand.is_subtotal == is_subtotal])
        return deduplicate_operands(
            sum_operands(sequence) for sequence in sorted(sequences, key=len) if len(sequence) > 1
        )

    @cached_property
    def multipliers(self) -> list[Operand]:
        """Return up to five quantities by which a price may be multiplied or divided."""
        reply = self._context.evidence.reply.content
        quantity_entries = (
            entry for entry in self._numeric_entries if entry.claim.kind not in (ValueKind.AMOUNT, ValueKind.PERCENTAGE)
        )
        nearest_entries = sorted(quantity_entries, key=lambda entry: abs(entry.claim.start - self._claim.start))
        multipliers = [build_operand(entry) for entry in nearest_entries if not is_duration_limit(entry.claim, reply)]
        if noun_stems := {normalize_word(noun) for noun in _PER_NOUN.findall(reply)} - {""}:
            # "Per guest" multiplies by the length of the `guests` list.
            multipliers[1:1] = [
                Operand(Decimal(len(record.node.children)), spans=(record.build_span(record.node),))
                for record in self._context.find_lists_named(noun_stems)[:2]
            ]
        multipliers += self._list_recent_operands(ValueKind.COUNT, ValueKind.DURATION, ValueKind.MEASURE)[:3]
        for record in self._records:
            for node in islice(record.node.iter_subtree(), 50):
                if node.is_list and node.parent is record.node:
                    multipliers.append(Operand(Decimal(len(node.children)), spans=(record.build_span(node),)))
                elif node.number and QUANTITY_FIELD.search(node.key):
                    multipliers.append(Operand(node.number, spans=(record.build_span(node),)))
        multipliers += [operand for operand in self._list_recent_operands(ValueKind.NUMBER)[:2] if operand.number <= 12]
        if _DOUBLING_KEYWORD.search(reply):
            multipliers.append(Operand(Decimal(2)))
        if _YEARLY_KEYWORD.search(reply):
            multipliers.append(Operand(Decimal(12)))
        in_range = (operand for operand in multipliers if 1 < operand.number <= MAX_MULTIPLIER)
        return deduplicate_operands(map(_remove_coincidental_spans, in_range))[:5]

    @property
    def _metered_quantities(self) -> list[Operand]:
        """Return the reply's measures, such as 412 kWh, which are priced per unit and may exceed `MAX_MULTIPLIER`."""
        return [build_operand(entry) for entry in self._numeric_entries if entry.claim.kind == ValueKind.MEASURE][:2]

    @cached_property
    def _records(self) -> list[SourceRecord]:
        return self._context.named_records + self._context.implied_records

    @cached_property
    def _recent_operands(self) -> list[Operand]:
        return self._list_recent_operands(self._claim.kind)

    @property
    def _prices_without_currency(self) -> list[Operand]:
        """Return the prices that plain-text results state without a currency, as in "total price is 305"."""
        plain_text_results = [source for source in self._context.recent_results[:2] if not source.outline.roots]
        number_hits = (
            hit for hit in self._context.iter_source_hits(plain_text_results) if hit.value.kind == ValueKind.NUMBER
        )
        price_hits = (
            hit
            for hit in number_hits
            if MONEY_STEMS.intersection(extract_stems(get_line_prefix(hit.value, hit.source.text, 20)))
        )
        operands = (Operand(hit.value.number, spans=(hit.span,)) for hit in price_hits)
        return deduplicate_operands(operands)[:2] if is_money(self._claim) else []

    def _list_recent_operands(self, *kinds: ValueKind) -> list[Operand]:
        """Return the numbers of `kinds` in recent messages and plain-text results, newest first.

        A number that the agent wrote is included only if an external source also contains it.
        """
        context, operands = self._context, []
        plain_text_results = [source for source in context.recent_results[:2] if not source.outline.roots]
        for source in sorted(context.recent_messages + plain_text_results, key=lambda source: -source.position):
            for recent_hit in [hit for hit in context.iter_source_hits([source]) if hit.value.kind in kinds][::-1][:12]:
                hits = [recent_hit]
                if not source.is_external:
                    hits = context.evidence.find_hits(recent_hit.value.keys[0], lambda hit: hit.source.is_external)
                operands += [Operand(recent_hit.value.number, spans=(hit.span,)) for hit in hits[-1:]]
        return deduplicate_operands(operands)

    @cached_property
    def _prompt_rates(self) -> list[Operand]:
        """Return up to three prompt values of the claim's kind, ranked by the nearby stems shared with the claim."""
        evidence = self._context.evidence
        reply = evidence.reply.content
        claim_stems = set(extract_stems(get_line_prefix(self._claim, reply, 120) + reply[self._claim.end :][:60]))

        def count_shared_stems(hit: EvidenceHit) -> int:
            nearby_text = hit.source.text[max(0, hit.value.start - 150) : hit.value.end + 50]
            return len(claim_stems.intersection(extract_stems(nearby_text)))

        hits = evidence.find_hits(("kind", self._claim.kind))[:200]
        scored_hits = [(count_shared_stems(hit), hit) for hit in hits if hit.source.origin is SourceOrigin.PROMPT]
        scored_hits.sort(key=lambda scored_hit: -scored_hit[0])
        return deduplicate_operands(
            Operand(hit.value.number, spans=(hit.span,)) for score, hit in scored_hits if score
        )[:3]

    @cached_property
    def _conversion_factors(self) -> list[Operand]:
        """Return the records' fractional exchange and tax rates, and 1 + the first rate if it is below 1."""
        columns = (column for record in self._records for column in self._context.group_numbers_by_path(record).items())
        rates = [
            Operand(number, spans=(span,))
            for path, column_values in columns
            if _RATE_FIELD.search(path)
            for number, span in column_values[:2]
            if number % 1
        ]
        return rates[:3] + [sum_operands((_ONE, rate)) for rate in rates[:1] if rate.number < 1]

    def _apply_percentages(self, operands: Sequence[Operand]) -> Iterator[Operand]:
        """Yield each operand with each stated percentage applied as a share, surcharge, discount or included tax."""
        rates = [build_operand(entry) for entry in self._numeric_entries if entry.claim.kind == ValueKind.PERCENTAGE]
        for operand, rate in product(
            operands, deduplicate_operands(rates + self._list_recent_operands(ValueKind.PERCENTAGE))[:3]
        ):
            portion = operand.number * rate.number / 100
            yield Operand(portion, "{} × {}%", (operand, rate))
            yield Operand(operand.number + portion, "{} plus {}%", (operand, rate))
            yield Operand(operand.number - portion, "{} less {}%", (operand, rate))
            if _NET_PRICE_KEYWORD.search(self._context.evidence.reply.content):
                net = Operand(operand.number * 100 / (100 + rate.number), "{} before {}%", (operand, rate))
                yield from (net, Operand(operand.number - net.number, "the {1}% within {0}", (operand, rate)))

    def _iter_columns(self, record: SourceRecord) -> Iterator[tuple[str, list[Operand]]]:
        """Yield the path and operands of each numeric column of `record` that suits the claim's kind.

        If the record has money columns, an amount uses only those, and any other kind uses only the others.
        """
        columns = self._context.group_numbers_by_path(record)
        money_paths = {path for path in columns if not MONEY_STEMS.isdisjoint(extract_stems(path))}
        for path, column_values in columns.items():
            if not money_paths or (path in money_paths) == (is_money(self._claim)):
                yield path, [Operand(number, spans=(span,)) for number, span in column_values]

    @cached_property
    def _field_operands(self) -> list[Operand]:
        """Return the records' numeric fields, starting with those whose names the reply uses."""
        columns = [column for record in self._records for column in self._iter_columns(record)]
        columns.sort(key=lambda column: len(set(extract_stems(column[0])) - self._context.reply_stems - MONEY_STEMS))
        return deduplicate_operands(
            operand._replace(number=abs(operand.number))
            for _, column_values in columns
            for operand in column_values[:3]
        )

    def _calculate_record_totals(self, records: Sequence[SourceRecord]) -> list[Operand]:
        """Return the sum of each column of `records`, and its sums across all records and across adjacent pairs."""
        totals: list[Operand] = []
        sums_by_path: dict[str, list[Operand]] = defaultdict(list)
        for record in records:
            totals += _calculate_order_totals(record) if is_money(self._claim) else []
            for path, column in self._iter_columns(record):
                sums_by_path[path].append(column_sum := sum_operands(column))
                if len(column) > 1:
                    totals.append(column_sum)
                    if _AVERAGE_KEYWORD.search(self._context.evidence.reply.content):
                        totals.append(Operand(column_sum.number / len(column), f"{{}} ÷ {len(column)}", (column_sum,)))
        for column in map(deduplicate_operands, sums_by_path.values()):
            if len(column) > 1:
                totals += [
                    sum_operands(column),
                    *(sum_operands(column[index : index + 2]) for index in range(len(column) - 1)),
                ]
        return deduplicate_operands(totals)


def _is_compatible_operand(operand: ParsedValue, claim: ParsedValue) -> bool:
    """Return whether `operand` may be a term of `claim`. A seat count or an item number is not added to a price."""
    if is_money(claim):
        return operand.kind == ValueKind.AMOUNT or (
            operand.kind == ValueKind.NUMBER and (31 < operand.number < 100_000 or operand.resolution < 1)
        )
    return claim.kind in (ValueKind.PERCENTAGE, ValueKind.NUMBER) or operand.kind != ValueKind.AMOUNT


def _calculate_order_totals(record: SourceRecord) -> list[Operand]:
    """Return an order's possible totals: its lines, its top-level charges, both, and each price × quantity."""

    def list_field_operands(node: OutlineNode, matches_key: Callable[[str], object]) -> list[Operand]:
        fields = (field for field in node.children[:50] if matches_key(field.key))
        return [Operand(field.number, spans=(record.build_span(field),)) for field in fields if field.number]

    def is_price(key: str) -> bool:
        return not MONEY_STEMS.isdisjoint(extract_stems(key)) or "shipping" in key

    line_totals = []
    for item in islice(record.node.iter_subtree(), MAX_FIELDS):
        if (prices := list_field_operands(item, is_price)) and (
            quantities := list_field_operands(item, QUANTITY_FIELD.search)
        ):
            line_totals.append(multiply_operands(prices[0], quantities[0]) if quantities[0].number > 1 else prices[0])
    charges = list_field_operands(record.node, is_price)
    totals = [sum_operands(addends) for addends in (line_totals, charges, line_totals + charges) if len(addends) > 1]
    return totals + [line_total for line_total in line_totals[:10] if line_total.parts]


def _remove_coincidental_spans(multiplier: Operand) -> Operand:
    """Remove spans that cite a bare number in the prompt. Most prompts contain a 2 unrelated to "2 tickets"."""
    return multiplier._replace(
        spans=tuple(span for span in multiplier.spans if span.source.type != "prompt" or " " in span.text)
    )
