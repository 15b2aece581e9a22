"""Derive numbers that the evidence contains in another form: as a list's length, unrounded, or in another unit."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import chain, islice

from rationale.evidence.collect import Evidence
from rationale.evidence.index import EvidenceHit
from rationale.evidence.sources import TextSpan
from rationale.evidence.terms import extract_stems, normalize_word
from rationale.grounding.arithmetic import calculate_tolerance
from rationale.grounding.claims import get_line_prefix, is_approximate, iter_list_lengths
from rationale.grounding.entries import Derivation, ReceiptEntry
from rationale.grounding.records import ReplyContext, SourceRecord
from rationale.values import vocabulary
from rationale.values.parser import NUMERIC_KINDS, ParsedValue, ValueKind

MAX_LISTS = 200
MAX_NUMBERS = 3_000

_FILTER_PHRASE = re.compile(
    r"(?: \w+){1,3}? (?:under|over|below|above|with|without|within|that|which|near|in|on|matching)\b"
)


def _find_matching_lists(claim: ParsedValue, context: ReplyContext) -> list[SourceRecord]:
    """Return the recent lists whose names match the noun that `claim` counts."""
    noun_stems = (
        {normalize_word(claim.unit)}
        if claim.unit
        else set(extract_stems(get_line_prefix(claim, context.evidence.reply.content)))
    )
    return [
        record for record in _iter_lists(context) if not noun_stems.isdisjoint(extract_stems(_describe_list(record)))
    ]


def exceeds_list_length(claim: ParsedValue, context: ReplyContext) -> bool:
    """Return whether `claim` ("3 slots") exceeds the total length of the `slots` lists, one of them from this turn."""
    turn_sources = context.evidence.turn_sources
    lists = [
        record for record in _iter_lists(context) if normalize_word(claim.unit) in extract_stems(record.node.key)[-1:]
    ]
    entry_count = sum(len(record.node.children) for record in lists)
    return any(record.source in turn_sources for record in lists) and claim.number > entry_count


def can_be_subset_count(claim: ParsedValue, context: ReplyContext) -> bool:
    """Return whether `claim` ("2 flats under $2,000") may count part of a list, by a filter that code cannot apply."""
    has_filter = _FILTER_PHRASE.match(context.evidence.reply.content, claim.end)
    return bool(has_filter) and any(
        len(record.node.children) > claim.number for record in _find_matching_lists(claim, context)
    )


def derive_count(claim: ParsedValue, context: ReplyContext, *, lenient: bool) -> Derivation | None:
    """Derive `claim` as the length of a list with a matching name.

    With `lenient`, also accept other lists, subsets of a list, the reply's own lists and plain-text results.
    """
    for record in _find_matching_lists(claim, context) + (list(_iter_lists(context)) if lenient else []):
        if len(record.node.children) == claim.number:
            return Derivation(f"the number of entries in {_describe_list(record)}", (record.build_span(record.node),))
    if not lenient or not claim.is_definite:
        return None
    if claim.number in set(iter_list_lengths(context.evidence.reply.content)):
        return Derivation("the number of items that the reply lists")
    if derivation := _derive_filtered_count(claim, context):
        return derivation
    for result in context.recent_results[:3]:
        if not result.outline.roots and claim.number in _count_plain_text_entries(result.text):
            first_span = TextSpan(result, 0, min(40, len(result.text)))
            return Derivation(f"the number of entries in the result of {result.label}", (first_span,))
    if claim.number in _collect_group_sizes(context):
        return Derivation("the number of items that the reply names or looked up")
    return None


def _derive_filtered_count(claim: ParsedValue, context: ReplyContext) -> Derivation | None:
    """Derive `claim` as the number of entries of a list that have the same value in one field."""
    for record in _iter_lists(context):
        text = record.source.text
        fields = (field for entry in record.node.children[:1000] for field in entry.children if not field.children)
        for (key, field_value), count in Counter(
            (field.key, text[field.start : field.end]) for field in fields
        ).items():
            if count == claim.number:
                computation = f"the number of entries in {_describe_list(record)} with {key} {field_value[:40]}"
                return Derivation(computation, (record.build_span(record.node),))
    return None


def _collect_group_sizes(context: ReplyContext) -> set[int]:
    """Return the counts of the reply's IDs by prefix, its values by kind, and the turn's calls by tool."""
    values = {value.keys: value for value in context.claims if value.kind not in NUMERIC_KINDS}.values()
    groups = (
        Counter(value.keys[0][1][:2] for value in values if value.kind == ValueKind.ID),
        Counter(value.kind.value for value in values),
        Counter(call.name for call in context.evidence.calls),
    )
    return {size for group in groups for size in group.values()}


def _count_plain_text_entries(text: str) -> set[int]:
    """Return the possible entry counts of `text`: list items, else paragraphs, else lines with or without a header."""
    if item_counts := set(iter_list_lengths(text)) - {0}:
        return item_counts
    if len(paragraphs := re.split(r"\n\s*\n", text.strip())) > 1:
        return {len(paragraphs)}
    line_count = text.strip().count("\n") + 1
    return {line_count, line_count - 1}


def derive_rounded_value(claim: ParsedValue, evidence: Evidence) -> Derivation | None:
    """Derive `claim` by rounding a number with more decimal places. A percentage may also round a fraction."""
    if claim.resolution > 1:
        return None
    claim_precision, scaled_number = -claim.resolution.adjusted(), int(claim.number / claim.resolution)
    for precision in (
        (claim_precision, claim_precision + 2) if claim.kind == ValueKind.PERCENTAGE else (claim_precision,)
    ):
        for hit in evidence.find_hits(("rounded", (precision, scaled_number))):
            if hit.source.is_external and (
                hit.value.kind in (ValueKind.NUMBER, ValueKind.COUNT)
                or (precision == claim_precision and claim.unit in ("", hit.value.unit))
                or claim.kind == ValueKind.COUNT
            ):
                return Derivation(f"{hit.span.text} rounded", (hit.span,))
    return None


def derive_converted_value(
    claim: ParsedValue, entries: Sequence[ReceiptEntry], context: ReplyContext
) -> Derivation | None:
    """Derive `claim` as an approximation or a unit conversion of a recent number."""
    reply = context.evidence.reply.content
    tolerance, is_rounded = calculate_tolerance(claim, reply), claim.resolution > 1 or is_approximate(claim, reply)
    # Use the claims' parsed values, because the reply may state a unit that the source omits.
    reply_hits = [
        entry.hit._replace(value=replace(entry.claim, start=entry.hit.value.start, end=entry.hit.value.end))
        for entry in entries
        if entry.hit and entry.claim.kind == ValueKind.MEASURE
    ]
    for hit in islice(chain(reply_hits, _iter_recent_numbers(context)), MAX_NUMBERS):
        value, number = hit.value, hit.value.number
        unit = value.unit if value.kind != ValueKind.COUNT else ""
        is_plain = value.kind == ValueKind.NUMBER and claim.kind in (ValueKind.AMOUNT, ValueKind.PERCENTAGE)
        if is_plain or unit in ("", claim.unit) or claim.kind in (ValueKind.NUMBER, ValueKind.COUNT):
            if claim.kind == ValueKind.PERCENTAGE and number < 1 and not unit:
                number *= 100
            if is_rounded and abs(number - claim.number) <= tolerance:
                return Derivation(f"{hit.span.text} rounded", (hit.span,))
        elif any(
            abs(converted - claim.number) <= max(tolerance, converted / 50)
            for converted in _convert_unit(number, unit, claim.unit)
        ):
            return Derivation(f"{value.number} {unit.upper() if '°' in unit else unit} in another unit", (hit.span,))
    return None


def _convert_unit(number: Decimal, unit: str, target_unit: str) -> list[Decimal]:
    """Return the possible values of `number` in `target_unit`, or an empty list if the dimensions differ."""
    if {unit, target_unit} == {"°c", "°f"}:
        return [number * 9 / 5 + 32 if unit == "°c" else abs(number - 32) * 5 / 9]
    (dimension, size), (target_dimension, target_size) = (
        vocabulary.UNIT_CONVERSIONS.get(name, (name, Decimal(1))) for name in (unit, target_unit)
    )
    if dimension != target_dimension or not number:
        return []
    ratio = size / target_size
    # A kilobyte is also 1,024 bytes.
    return [number * ratio, *([number * Decimal(1024) ** (ratio.adjusted() // 3)] if dimension == "data" else [])]


def _iter_recent_numbers(context: ReplyContext) -> Iterator[EvidenceHit]:
    """Yield the numeric hits of recent external sources, then those of the prompt."""
    recent_hits = context.iter_source_hits(
        source for source in context.recent_results + context.recent_messages if source.is_external
    )
    yield from (hit for hit in recent_hits if hit.value.kind in NUMERIC_KINDS)
    for kind in sorted(NUMERIC_KINDS):
        yield from context.evidence.find_hits(("kind", kind))


def _iter_lists(context: ReplyContext) -> Iterator[SourceRecord]:
    """Yield the lists of the named records, then those of recent external sources."""
    sources = [source for source in context.recent_results + context.recent_messages if source.is_external]
    named_lists = (
        SourceRecord(record.source, node)
        for record in context.named_records
        for node in record.node.children
        if node.is_list
    )
    yield from islice(named_lists, MAX_LISTS)
    yield from islice((SourceRecord(source, node) for source in sources for node in source.outline.lists), MAX_LISTS)


def _describe_list(record: SourceRecord) -> str:
    return record.node.key or f"the result of {record.source.label}"
