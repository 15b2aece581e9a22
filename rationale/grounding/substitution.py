"""Refute an amount that stands in place of a stored one: a field of the record before it, or a rate of the prompt."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import islice, product

from rationale.evidence.outline import OutlineNode
from rationale.evidence.sources import SourceOrigin
from rationale.evidence.terms import MONEY_STEMS, extract_stems
from rationale.grounding.entries import Conflict, ReceiptEntry
from rationale.grounding.layout import ReplyLayout, is_money
from rationale.grounding.plausibility import MAX_ID_DISTANCE, MAX_SUBSTITUTION_RATIO
from rationale.grounding.records import MAX_FIELDS, ReplyContext, SourceRecord, is_numeric_id
from rationale.values.parser import NUMERIC_KINDS, ParsedValue, ValueKind

MAX_RECORD_FIELDS = 80
MAX_JOINT_RECORDS = 3
MAX_MULTIPLIER = 9
MAX_DIVISOR = 31
MAX_SENTENCE_LENGTH = 300
MAX_PROMPT_AMOUNTS = 200
ROUNDING_TOLERANCE = Decimal("0.011")

_PRICE_STEMS = frozenset(extract_stems("price cost fare"))
_FILLER_STEMS = frozenset(extract_stems("class currently current listed priced unit"))
_LABEL_BOUNDARY = re.compile(r"[,;(|{]|\d\S*|\b(?:and|but|or)\b| [-–—] ")
_BLANK_LINE = re.compile(r"(?:\n|\\n)\s*(?:\n|\\n)")
_SENTENCE_BOUNDARY = re.compile(r"[.!?]\s|\n")
_EACH_PHRASE = re.compile(r"(?i)\b(?:each|every) ((?:[a-z-]+ ){1,4}?)(?:will|would|is|costs?|incurs?)\b\D*\Z")
_PER_PHRASE = re.compile(r"(?i)[* ]*(?:per|for each|times the number of|× number of) (?:extra |additional )?([a-z]+)")
_CALCULATION_WORD = re.compile(
    r"(?i)total|differen|refund|remain|\bsav|\bmore\b(?! than| bags)|\bless\b|average|prorat|split|share|discount|\btax"
    r"|\bincl|\bafter\b(?! \w+ing)|works? out|comes? to|\bso\b|%|="
)
_ADJUSTMENT_KEY = re.compile(
    r"(?i)fee|tax|vat|charge|discount|coupon|promo|voucher|credit(?!.?card)|ship|deliver|deposit|rebate|rate|pct|percent|off"
)
_UNIT_MODIFIER_STEMS = frozenset(extract_stems("extra additional number times"))


def find_record_conflict(entry: ReceiptEntry, context: ReplyContext, layout: ReplyLayout) -> Conflict | None:
    """Refute `entry` if its label names a field of the record before it, and that field has a similar amount."""
    claim = entry.claim
    label = layout.get_column_header(claim) or _LABEL_BOUNDARY.split(layout.get_sentence_prefix(claim))[-1]
    if not (label_stems := set(extract_stems(label)) - _FILLER_STEMS):
        return None
    start = max(0, claim.start - MAX_ID_DISTANCE)
    start = max((match.end() for match in _BLANK_LINE.finditer(layout.text, start, claim.start)), default=start)
    if (line := layout.get_line(claim)).is_table_row:
        start = line.start
    nearby_claims = [other for other in context.claims if start <= other.start < claim.start]
    ids = [other for other in nearby_claims if other.kind == ValueKind.ID or is_numeric_id(other)][-MAX_JOINT_RECORDS:]
    groups = [
        list(_iter_labelled_fields(context.find_records_named_in(id_.start, id_.end), label_stems)) for id_ in ids
    ]
    if not (groups and groups[-1]):
        return None
    record, node, number = min(groups[-1], key=lambda field: abs(field[2] - claim.number))
    numbers = {field[2] for field in groups[-1]}
    stated = {
        other.number
        for other in context.claims
        if is_money(other) and ids[-1].start < other.start < line.start + len(line.text)
    }
    # An amount that follows several records may be their sum.
    columns = [{Decimal(0), *(field[2] for field in group[:12])} for group in groups]
    bases = {sum(terms, Decimal(0)) for terms in product(*columns)} | numbers | {sum(numbers, Decimal(0))}
    # Any other number of the record may be a surcharge or a reduction.
    bases |= {number + sign * other.number for other in record.node.children if other.number for sign in (1, -1)} - {0}
    if numbers & stated or not _is_substitution(claim, number, bases, context):
        return None
    span = record.build_span(node)
    name, shown_value = layout.text[ids[-1].start : ids[-1].end], span.text.strip("\"'\\ ")
    return Conflict(
        f"the reply gives {entry.display_name}, but {node.key} is {shown_value} for {name} in {record.source.label}",
        (span,),
    )


def find_rate_conflict(entry: ReceiptEntry, context: ReplyContext, layout: ReplyLayout) -> Conflict | None:
    """Refute an amount per unit if the prompt has a similar rate for that unit and subject, which the reply omits."""
    claim = entry.claim
    prefix, suffix = layout.get_sentence_prefix(claim), layout.get_sentence_suffix(claim)
    unit_stems, is_subject = _extract_unit_stems(prefix, suffix)
    if not unit_stems or _CALCULATION_WORD.search(f"{prefix} {suffix} {layout.get_heading(claim)}"):
        return None
    subject_stems = set(extract_stems(prefix)[-4:]) - unit_stems - MONEY_STEMS - _UNIT_MODIFIER_STEMS
    hits = context.evidence.find_hits(("kind", ValueKind.AMOUNT))
    rates = []
    for hit in islice((hit for hit in hits if hit.source.origin is SourceOrigin.PROMPT), MAX_PROMPT_AMOUNTS):
        text, value = hit.source.text, hit.value
        rate_prefix = _SENTENCE_BOUNDARY.split(text[max(0, value.start - MAX_SENTENCE_LENGTH) : value.start])[-1]
        rate_unit_stems, is_rate_subject = _extract_unit_stems(rate_prefix, text[value.end : value.end + 40])
        has_same_unit = any(a.startswith(b) or b.startswith(a) for a, b in product(unit_stems, rate_unit_stems))
        has_same_subject = is_subject or is_rate_subject or subject_stems & set(extract_stems(rate_prefix))
        if has_same_unit and value.unit == claim.unit and has_same_subject:
            rates.append(hit)
    numbers = {hit.value.number for hit in rates}
    if not rates or any(is_money(other) and other.number in numbers for other in context.claims):
        return None
    nearest = min(rates, key=lambda hit: abs(hit.value.number - claim.number))
    if _is_share(claim, context) or not _is_substitution(claim, nearest.value.number, numbers, context):
        return None
    return Conflict(
        f"the reply gives {entry.display_name}, but the prompt's rate is {nearest.span.text}", (nearest.span,)
    )


def _is_share(claim: ParsedValue, context: ReplyContext) -> bool:
    """Return whether `claim` is a recent number divided by a whole quantity, as a total per night is."""
    hits = islice(context.iter_source_hits(context.recent_results[:3] + context.recent_person_messages[:3]), MAX_FIELDS)
    values = (value for value in (*context.claims, *(hit.value for hit in hits)) if value.kind in NUMERIC_KINDS)
    return bool(claim.number) and any(
        1 < (count := round(value.number / claim.number)) <= MAX_DIVISOR
        and abs(value.number / count - claim.number) < claim.resolution / 2
        for value in values
    )


def _extract_unit_stems(prefix: str, suffix: str) -> tuple[set[str], bool]:
    """Return the stem of the unit that an amount is charged for, and whether that unit is the sentence's subject."""
    match = _EACH_PHRASE.search(prefix) or _PER_PHRASE.match(suffix)
    return (set(extract_stems(match[1])[-1:]), match.re is _EACH_PHRASE) if match else (set(), False)


def _iter_labelled_fields(
    records: list[SourceRecord], label_stems: set[str]
) -> Iterator[tuple[SourceRecord, OutlineNode, Decimal]]:
    """Yield the amounts of `records` whose key path within the record accounts for all of `label_stems`."""
    for record in records:
        for node in islice(record.node.iter_subtree(), MAX_RECORD_FIELDS):
            if not node.number or node.parent is None or record.node not in (node.parent, node.parent.parent):
                continue
            stems = set(extract_stems(node.key if node.parent is record.node else f"{node.parent.key} {node.key}"))
            if stems & MONEY_STEMS and label_stems <= (stems | _PRICE_STEMS if stems & _PRICE_STEMS else stems):
                yield record, node, abs(node.number)


def _is_substitution(claim: ParsedValue, stored: Decimal, bases: Iterable[Decimal], context: ReplyContext) -> bool:
    """Return whether `claim` is near `stored`, and no rate, charge or multiple of one of `bases` explains it."""
    target, evidence = claim.number, context.evidence
    tolerance = claim.resolution if stored % claim.resolution else ROUNDING_TOLERANCE
    if (
        not (stored and target)
        or abs(target - stored) < tolerance
        or max(target / stored, stored / target) > MAX_SUBSTITUTION_RATIO
    ):
        return False
    if any(abs(base * count - target) < tolerance for base in bases for count in range(1, MAX_MULTIPLIER + 1)):
        return False
    sources = context.recent_results[:8] + context.recent_person_messages[:2]
    hits = [
        *islice(context.iter_source_hits(sources), MAX_FIELDS),
        *evidence.find_hits(("kind", ValueKind.PERCENTAGE)),
        *evidence.find_hits(("kind", ValueKind.AMOUNT)),
    ]
    values = [*(hit.value for hit in hits), *(other for other in context.claims if other is not claim)]
    factors, charges = set(), set()
    for value in (value for value in values if value.kind in NUMERIC_KINDS and value.number):
        if value.kind == ValueKind.PERCENTAGE:
            factors |= {value.number / 100, 1 + value.number / 100, 1 - value.number / 100}
        elif value.kind == ValueKind.AMOUNT:
            charges.add(value.number)
        elif value.number < 2:
            factors |= {value.number, 1 + value.number, 1 - value.number}
    for hit in hits:
        leaf = hit.source.outline.find_leaf(hit.value.start) if hit.value.kind == ValueKind.NUMBER else None
        if leaf and leaf.number and _ADJUSTMENT_KEY.search(leaf.path):
            charges.add(abs(leaf.number))
            factors |= {1 + leaf.number / 100, 1 - leaf.number / 100}
    results = [
        *(stored + sign * charge for charge in charges for sign in (1, -1)),
        *(result for factor in factors if factor > 0 for result in (stored * factor, stored / factor)),
    ]
    return not any(
        abs(result - target) < (claim.resolution if result % claim.resolution else ROUNDING_TOLERANCE)
        for result in results
    )
