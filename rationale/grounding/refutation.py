"""Decide whether a value that was neither found nor derived is refuted, or is only a result that was not confirmed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import accumulate, chain, combinations, islice, takewhile

from rationale.evidence.index import EvidenceHit
from rationale.evidence.sources import SourceOrigin, TextSpan
from rationale.evidence.terms import MONEY_STEMS, extract_stems
from rationale.grounding.arithmetic import calculate_tolerance, list_multipliers
from rationale.grounding.claims import is_approximate
from rationale.grounding.entries import Conflict, ReceiptEntry
from rationale.grounding.layout import ReplyLayout, is_money
from rationale.grounding.operands import Operand, build_operand, multiply_operands, subtract_operands, sum_operands
from rationale.grounding.records import MAX_FIELDS, ReplyContext, SourceRecord, is_numeric_id
from rationale.grounding.stated_arithmetic import (
    MAX_EQUATION_TERMS,
    evaluate_breakdown,
    evaluate_equation,
    list_total_items,
)
from rationale.grounding.substitution import find_rate_conflict, find_record_conflict
from rationale.values.parser import NUMERIC_KINDS, ParsedValue, ValueKind, parse_values

MAX_STATED_OPERANDS = 5
MAX_SUBSET_OPERANDS = 6
# A result further than this fraction from what its operands give probably has other operands.
MAX_RELATIVE_ERROR = Decimal("0.35")
# Operands that were each rounded to a cent can miss their total by this much.
MAX_ROUNDING_ERROR = Decimal("0.02")
MAX_FIELD_VALUE_LENGTH = 80

_QUANTITY_KINDS = (ValueKind.COUNT, ValueKind.DURATION, ValueKind.MEASURE, ValueKind.NUMBER)
_SUM_WORDS = r"total|\bsum\b|combined|altogether|together|in all\b|overall|comes? to|adds? up|gesamt|summe"
_SUM_WORDS += r"|\bmakes?\b(?! (?:sure|an?|the|any|your|this)\b)"
_DIFFERENCE_WORDS = (
    r"differen|refund|remain|\bsav(?:e|ing)|left\b|leav(?:es|ing)|\bmore\b|\bless\b|cheaper|dearer|\bdue\b|\bowe"
    r"|\brest\b|\bpays?\b|short(?:fall)?\b|crease|\bback\b|diferen|reembols|restan|ahorr|différen|rembours|erstatt"
)
_SUM_WORD, _DIFFERENCE_WORD = re.compile(f"(?i){_SUM_WORDS}"), re.compile(f"(?i){_DIFFERENCE_WORDS}")
_MONEY_RESULT_WORD = re.compile(
    rf"(?i){_SUM_WORDS}|{_DIFFERENCE_WORDS}|\bnet\b|estimated|prorat|\bafter\b|\bso\b|for (?:all|both)\b|\bcharged?\b"
    r"|(?:\bwill|\bwould|['’]ll|['’]d) (?:then |now |still )?(?:be|have|get|receive)\b|becomes?|\bbrings?\b|\bhalf\b"
    r"|interest|\btax\b|\bvat\b|\btip\b|\bsplit\b|\bspent\b"
    r"|(?:new|updated|outstanding|closing) \w+|average"
    r"|(?:additional|extra)(?! [a-z])|(?:additional|extra) (?:cost|amount|pay|fare|price|for|per|to)|[a-z\d] \+ [a-z]"
)
# In "your refund will be there after 10 days", the duration is not computed. Nor is a stored average rating.
_QUANTITY_RESULT_WORD = re.compile(
    rf"(?i){_SUM_WORDS}|differen|remain|\bleft\b|leav(?:es|ing)|crease|becomes?|\bbrings?\b|\bso\b|for (?:all|both)\b"
    r"|(?:\bwould|['’]d) (?:then |now |still )?(?:be|have)\b"
    r"|\b(?:more|less|fewer|longer|shorter|earlier|later)\b(?! than  )|average(?![^.]{0,20}\brat(?:ing|ed))"
)
_COPULA = re.compile(r"[\d,.*]*(?: is| are|:)[ *]*")
# A bound is something that a person or a policy sets.
_BOUND_PREFIX = re.compile(
    r"(?i)\b(?:under|below|up to|within|exceeds?|budget|limit|maximum)(?: (?:of|is|the|your))?\W*\Z"
)
_AMOUNT, _NUMBER = re.compile(r"[$€£] ?\d"), re.compile(r"\d")
_PARENTHESES = re.compile(r"\** \([^()\n]{1,80}\)")
_BARE_NUMBER = re.compile(r"-?\d{1,12}(?:\.\d{1,20})?")
_SIGN = re.compile(r"(?:[+−]|\S [–-]|[=≈→] ?)\**\Z")
# These words make a value something other than the plain result of the stated operands, or the plain value of a field.
_ADJUSTMENT_WORD = re.compile(
    r"(?i)\b(?:incl|with\b|after|before|tax|vat\b|discount|each\b|per\b|average|estimat|prorat|approx|about\b|up to)"
)
_PRICE_ADJUSTMENT_WORD = re.compile(r"(?i)\b(?:incl|after\b|tax|vat\b|discount|average|estimat|prorat|convert|member)")
_COMPARISON_WORD = re.compile(r"(?i)\b(?:was|from|instead|vs|versus|old|current|original|previous|paid)\b|→")
_CHANGE_WORD = re.compile(r"(?i)\b(?:new|updated|revised|would|remaining|previous|original|old|if|than)\b")
_LABEL_BOUNDARY = re.compile(r"[,;(|{]|\d[^ ]*(?: each\b| per \w+)?|\b(?:and|but|or)\b| [-–—] ")
_LABEL_FILLER_STEMS = frozenset(extract_stems("currently current now comes stands costs set found see shows listed"))
_GENERIC_KEY_STEMS = frozenset(extract_stems("amount value sum"))
_KEY_FILLER_STEMS = frozenset(extract_stems("usd eur gbp id number value"))


def build_operand_conflict(entry: ReceiptEntry, expected: Operand) -> Conflict:
    computation, spans = expected.to_derivation()
    number = round(expected.number, 2 if expected.number % 1 else 0)
    return Conflict(f"the reply gives {entry.display_name}, but {computation} is {number:,f}", spans)


def is_miscalculation(claim: ParsedValue, expected: Operand) -> bool:
    """Return whether `claim` differs from `expected` by more than rounding or an unstated whole multiplier."""
    smaller, larger = sorted((claim.number, abs(expected.number)))
    is_exact = claim.resolution <= 1 and not expected.number % claim.resolution
    rounding_error = MAX_ROUNDING_ERROR if is_exact else max(MAX_ROUNDING_ERROR, claim.resolution)
    return larger - smaller > rounding_error and not (smaller and larger % smaller == 0)


class Refuter:
    """The checks of one reply's remaining values against its stated operands and the fields that it names."""

    def __init__(self, entries: Sequence[ReceiptEntry], context: ReplyContext, layout: ReplyLayout) -> None:
        self._entries, self._context, self._layout = entries, context, layout

    def find_conflict(self, entry: ReceiptEntry, has_unlikely_computation: bool) -> Conflict | None:
        """Return the proof that `entry` is wrong. An unlikely computation that fits rules out the weaker proofs."""
        if is_approximate(entry.claim, self._layout.text):
            return None
        if has_unlikely_computation:
            return self._find_substitution_conflict(entry) or self._find_expression_conflict(entry)
        return (
            self._find_field_conflict(entry)
            or self._find_substitution_conflict(entry)
            or self._find_operand_conflict(entry)
            or self._find_expression_conflict(entry)
            or self._find_calculation_conflict(entry)
        )

    def _find_substitution_conflict(self, entry: ReceiptEntry) -> Conflict | None:
        claim, context, layout = entry.claim, self._context, self._layout
        if not is_money(claim) or self._follows_from_stated_amounts(claim):
            return None
        prefix = layout.get_sentence_prefix(claim)
        surroundings = f"{layout.get_heading(claim)} {prefix} {_AMOUNT.split(layout.get_sentence_suffix(claim))[0]}"
        is_plain = not (
            any(word.search(surroundings) for word in (_SUM_WORD, _DIFFERENCE_WORD, _PRICE_ADJUSTMENT_WORD))
            or _SIGN.search(prefix[-6:])
            or _CHANGE_WORD.search(_NUMBER.split(prefix)[-1])
        )
        conflict = find_record_conflict(entry, context, layout) if is_plain else None
        # A rate may come from a result that was not captured.
        return conflict or (find_rate_conflict(entry, context, layout) if context.evidence.is_complete else None)

    def _find_expression_conflict(self, entry: ReceiptEntry) -> Conflict | None:
        """Refute the only value without a source in an equation or a breakdown that does not hold."""
        entries = self._layout.get_line(entry.claim).entries
        for result in entries if is_money(entry.claim) and len(entries) <= MAX_EQUATION_TERMS else ():
            if not is_money(result.claim) or not (result is entry or result.is_supported):
                continue
            layout = self._layout
            expected = evaluate_equation(result, layout, entry) or evaluate_breakdown(result, layout, entry)
            if (
                expected
                and (result is entry or expected.contains_operand(entry.claim.number))
                and _is_near(result.claim, abs(expected.number))
                and is_miscalculation(result.claim, expected)
            ):
                return build_operand_conflict(result, expected)
        return None

    def _follows_from_stated_amounts(self, claim: ParsedValue) -> bool:
        """Return whether `claim` is the sum or difference of amounts just before it, even of unconfirmed ones."""
        if not is_money(claim):
            return False
        amounts = [other.number for other in self._context.claims if is_money(other) and other.start < claim.start]
        amounts = amounts[-MAX_STATED_OPERANDS:]
        results = [result for a, b in combinations(amounts, 2) for result in (a + b, abs(a - b))]
        return claim.number in (*results, *islice(accumulate(reversed(amounts)), 2, None))

    def is_offered_as_result(self, claim: ParsedValue) -> bool:
        """Return whether the reply presents `claim` as computed, and the agent had numbers to compute it from."""
        layout = self._layout
        if claim.kind not in NUMERIC_KINDS or is_numeric_id(claim) or claim.get_key_values("year"):
            return False
        prefix = layout.get_sentence_prefix(claim)
        # A word on the far side of another value belongs to that value, except as in "the tax on $80 is $6".
        other_value = _AMOUNT if claim.kind == ValueKind.AMOUNT else _NUMBER
        pieces = other_value.split(prefix)
        labels = [
            *pieces[-2 if _COPULA.fullmatch(pieces[-1]) else -1 :],
            other_value.split(layout.get_sentence_suffix(claim))[0],
            layout.get_column_header(claim),
            layout.get_heading(claim),
        ]
        result_word = _MONEY_RESULT_WORD if is_money(claim) else _QUANTITY_RESULT_WORD
        has_result_word = _SIGN.search(prefix[-6:]) or result_word.search(" ".join(labels).replace("_", " "))
        return bool(has_result_word) and not _BOUND_PREFIX.search(prefix) and len(self._available_numbers) > 1

    @cached_property
    def _available_numbers(self) -> dict[Decimal, ParsedValue]:
        """Return the established numbers of the reply, and those of the recent results and messages."""
        context = self._context
        sources = context.recent_results[:8] + context.recent_person_messages[:8]
        values = chain(
            (entry.claim for entry in self._entries if entry.is_supported),
            (hit.value for hit in islice(context.iter_source_hits(sources), MAX_FIELDS)),
        )
        return {value.number: value for value in values if value.kind in NUMERIC_KINDS and value.number}

    def _find_operand_conflict(self, entry: ReceiptEntry) -> Conflict | None:
        """Refute a total or a difference that the amounts stated just before it do not give."""
        claim, layout = entry.claim, self._layout
        label = _LABEL_BOUNDARY.split(layout.get_sentence_prefix(claim).rstrip("|*: "))[-1]
        label += " " + _LABEL_BOUNDARY.split(layout.get_sentence_suffix(claim))[0]
        if not is_money(claim) or _ADJUSTMENT_WORD.search(label):
            return None
        items = list_total_items(entry, layout)
        operands = list(map(build_operand, items or self._list_stated_amounts(claim)))
        if not operands:
            return None
        multipliers = list_multipliers(claim, self._entries, self._context)
        quantities = [
            build_operand(other)
            for other in layout.get_line(claim).entries[:MAX_STATED_OPERANDS]
            if other.is_supported and other.claim.kind in _QUANTITY_KINDS and not is_money(other.claim)
        ]
        total, largest = sum_operands(operands), max(operands, key=lambda operand: operand.number)
        results = []
        if _SUM_WORD.search(label) or re.search(r"\bso\b", label):
            results += [total] if len(operands) > 1 else []
            results += [multiply_operands(total, quantity) for quantity in quantities]
        if not items and len(operands) > 1 and _DIFFERENCE_WORD.search(label) and self._compares_amounts(claim):
            results.append(
                subtract_operands(largest, sum_operands([other for other in operands if other is not largest]))
            )
        if not results:
            return None
        expected = min(results, key=lambda result: abs(result.number - claim.number))
        if (_is_near(claim, expected.number) or self._has_no_other_amounts) and not self._has_other_reading(
            claim, operands, expected, multipliers
        ):
            return build_operand_conflict(entry, expected)
        return None

    def _compares_amounts(self, claim: ParsedValue) -> bool:
        """Return whether the amounts before `claim` are set against each other, and not merely listed."""
        text = self._layout.text[max(0, claim.start - 200) : claim.start].rpartition("\n\n")[2]
        return self._has_no_other_amounts or bool(_COMPARISON_WORD.search(text))

    def _list_stated_amounts(self, claim: ParsedValue) -> list[ReceiptEntry]:
        """Return the amounts stated with `claim`, if they are few and all established.

        They are those before it on its line, else those after it in parentheses, else those above it in its paragraph.
        """
        layout = self._layout
        line = layout.get_line(claim)
        line_amounts = [entry for entry in line.entries if is_money(entry.claim)]
        amounts = [entry for entry in line_amounts if entry.claim.start < claim.start]
        if not amounts and (match := _PARENTHESES.match(layout.text, claim.end)):
            amounts = [entry for entry in line_amounts if claim.end < entry.claim.start < match.end()]
        if len(line_amounts) == 1 and not line.text.lstrip().startswith(('"', "{")):
            for other_line in takewhile(lambda other: not other.is_blank, layout.list_lines_above(line)):
                amounts[:0] = [entry for entry in other_line.entries if is_money(entry.claim)]
        return amounts if len(amounts) <= MAX_STATED_OPERANDS and all(entry.is_supported for entry in amounts) else []

    def _find_calculation_conflict(self, entry: ReceiptEntry) -> Conflict | None:
        """Refute a result that is close to the number that a tool just calculated, if the reply omits that number."""
        claim, context = entry.claim, self._context
        results = (source for source in context.recent_results[:3] if _BARE_NUMBER.fullmatch(source.text))
        if not (is_money(claim) and (result := next(results, None))):
            return None
        expected = Operand(abs(Decimal(result.text)), spans=(TextSpan(result, 0, len(result.text)),))
        # Among many amounts, one is close to the tool's number by chance.
        amounts = {other.claim.number for other in self._entries if is_money(other.claim)}
        if (
            len(amounts) > MAX_STATED_OPERANDS
            or round(expected.number, 2) in amounts
            or not _is_near(claim, expected.number)
        ):
            return None
        if self._has_other_reading(claim, [expected], expected, list_multipliers(claim, self._entries, context)):
            return None
        description = f"the reply gives {entry.display_name}, but {result.label} returned {result.text}"
        return Conflict(description, expected.spans)

    @cached_property
    def _has_no_other_amounts(self) -> bool:
        """Return whether the reply states every recent number that could be an amount."""
        stated_numbers = {entry.claim.number for entry in self._entries if entry.claim.kind in NUMERIC_KINDS}
        return all(
            number in stated_numbers or not (is_money(value) or number > 12)
            for number, value in self._available_numbers.items()
        )

    def _has_other_reading(
        self, claim: ParsedValue, operands: list[Operand], expected: Operand, multipliers: list[Operand]
    ) -> bool:
        """Return whether other signs, a subset, a multiple, or a charge or rate in the evidence may explain `claim`."""
        numbers, target = [operand.number for operand in operands], claim.number
        total, tolerance = sum(numbers, Decimal(0)), calculate_tolerance(claim, self._layout.text)
        sizes = range(len(numbers)) if len(numbers) <= MAX_SUBSET_OPERANDS else (0, 1)
        subset_sums = {sum(subset, Decimal(0)) for size in sizes for subset in combinations(numbers, size)}
        factors = {Decimal(1), *(multiplier.number for multiplier in multipliers)}
        # Each subset is left out, subtracted, or multiplied while the rest is not.
        readings = {
            reading
            for subset_sum in subset_sums
            for factor in factors
            for reading in (
                (total - subset_sum) * factor,
                abs(total - 2 * subset_sum) * factor,
                (total - subset_sum) * factor + subset_sum,
            )
        }
        if not is_miscalculation(claim, expected) or any(abs(reading - target) <= tolerance for reading in readings):
            return True
        residual = abs(target - expected.number)
        evidence = self._context.evidence
        if any(evidence.find_hits(("number", residual / factor), _is_money_hit) for factor in factors):
            return True
        rates = (hit.value.number for hit in evidence.find_hits(("kind", ValueKind.PERCENTAGE)))
        return any(
            abs(expected.number * rate / scale - residual) <= tolerance
            for rate in chain(rates, self._available_numbers)
            for scale in (1, 100)
            if rate / scale <= Decimal("0.3") and residual % 1
        )

    def _find_field_conflict(self, entry: ReceiptEntry) -> Conflict | None:
        """Refute a value whose label names a field that has exactly one value, and a different one."""
        claim = entry.claim
        prefix = self._layout.get_sentence_prefix(claim)
        label = self._layout.get_column_header(claim) or _LABEL_BOUNDARY.split(prefix.rstrip("|*:$ "))[-1]
        label_stems = set(extract_stems(label)) - _LABEL_FILLER_STEMS
        if not label_stems or _CHANGE_WORD.search(prefix) or _ADJUSTMENT_WORD.search(label):
            return None
        line = self._layout.get_line(claim)
        line_records = self._context.find_records_named_in(line.start, claim.start)
        is_result = self.is_offered_as_result(claim)
        fields = {
            value.keys[0]: (record, span, value)
            for record, span, value in self._iter_named_fields(label_stems, claim, line_records)
        }
        if len(fields) != 1:
            return None
        [(field, span, value)] = fields.values()
        if is_money(claim) and not is_money(value) and MONEY_STEMS.isdisjoint(extract_stems(field.node.path)):
            return None  # "Tablets are $0.90" is not about `"tablets": 42`.
        if is_result and set(extract_stems(field.node.key)) <= _GENERIC_KEY_STEMS:
            own_stems = set(extract_stems(f"{field.node.path} {field.source.label}"))
            if not label_stems <= own_stems | _GENERIC_KEY_STEMS:
                return None  # "The refund amount" is not about the `amount` of a payment.
        is_also_stated = any(other.claim.keys[0] == value.keys[0] for other in self._entries)
        has_other_operands = is_result and any(is_money(other.claim) for other in line.entries if other is not entry)
        if is_also_stated or has_other_operands or self._follows_from_stated_amounts(claim):
            return None
        shown_value = span.text.strip("\"'\\ ")
        description = (
            f"the reply gives {entry.display_name}, but {field.node.key} is {shown_value} in {field.source.label}"
        )
        return Conflict(description, (span,))

    def _iter_named_fields(
        self, label_stems: set[str], claim: ParsedValue, line_records: list[SourceRecord]
    ) -> Iterator[tuple[SourceRecord, TextSpan, ParsedValue]]:
        """Yield the fields whose keys are in `label_stems`, and whose records account for the label's other words."""
        nodes = {node for record in line_records for node in islice(record.node.iter_subtree(), MAX_FIELDS)}
        for key_stems, fields in self._fields_by_key_stems.items():
            for field in fields if key_stems <= label_stems | {claim.unit} else ():
                source, node = field
                if line_records and node not in nodes:
                    continue
                record_text = source.text[node.parent.start : node.parent.end][:500] if node.parent else ""
                known_stems = {*extract_stems(f"{node.path} {source.label} {record_text}"), *_KEY_FILLER_STEMS}
                span = field.build_span(node)
                values = parse_values(span.text) if label_stems <= known_stems | self._question_stems else []
                yield from ((field, span, value) for value in values if _is_comparable(value, claim))

    @cached_property
    def _fields_by_key_stems(self) -> dict[frozenset[str], list[SourceRecord]]:
        """Return the scalar fields of this turn's results and of the records that the reply names."""
        context = self._context
        results = [source for source in context.evidence.turn_sources if source.origin is SourceOrigin.RESULT]
        roots = [SourceRecord(source, root) for source in results for root in source.outline.roots]
        all_fields = (
            SourceRecord(record.source, node)
            for record in roots + context.named_records
            for node in record.node.iter_subtree()
            if node.key and not node.children and node.end - node.start <= MAX_FIELD_VALUE_LENGTH
        )
        fields = list(islice(all_fields, MAX_FIELDS + 1))
        fields_by_stems = defaultdict(list)
        # A field past the limit could have a second value.
        for field in fields if len(fields) <= MAX_FIELDS else ():
            if stems := frozenset(extract_stems(field.node.key)) - _KEY_FILLER_STEMS:
                fields_by_stems[stems].append(field)
        return fields_by_stems

    @cached_property
    def _question_stems(self) -> set[str]:
        """Return the stems of the question, if it led to a call. The call's result is then about the same subject."""
        evidence = self._context.evidence
        questions = self._context.recent_person_messages[:1] if evidence.calls and evidence.is_complete else []
        return {stem for question in questions for stem in extract_stems(question.text[:500])}


def _is_near(claim: ParsedValue, number: Decimal) -> bool:
    return abs(number - claim.number) <= MAX_RELATIVE_ERROR * max(number, claim.number)


def _is_comparable(value: ParsedValue, claim: ParsedValue) -> bool:
    if claim.kind in NUMERIC_KINDS and value.kind == ValueKind.NUMBER:
        return True
    return value.kind == claim.kind and (claim.kind not in NUMERIC_KINDS or value.unit == claim.unit)


def _is_money_hit(hit: EvidenceHit) -> bool:
    leaf = hit.source.outline.find_leaf(hit.value.start)
    return is_money(hit.value) or bool(leaf and not MONEY_STEMS.isdisjoint(extract_stems(leaf.path)))
