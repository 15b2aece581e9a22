"""Check the values that Claude states in its own sentences, so that an explanation invents none."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from itertools import combinations

from rationale.evidence.collect import Evidence
from rationale.evidence.sources import TextSpan
from rationale.explainers.llm_schema import Computation
from rationale.findings.analysis import ReplyAnalysis
from rationale.grounding.entries import ReceiptEntry
from rationale.grounding.expressions import verify_expression
from rationale.grounding.receipt import build_receipt_entries
from rationale.values.parser import NUMERIC_KINDS, ParsedValue, ValueKind, parse_values

# The pairs of many operands would match almost any number.
MAX_OPERANDS = 12


def list_invented_values(
    text: str,
    evidence: Evidence,
    analysis: ReplyAnalysis,
    spans: Sequence[TextSpan],
    computations: Sequence[Computation],
) -> list[str]:
    """Return the values of `text` that are not in the evidence or the reply, and do not follow from cited `spans`."""
    entries = build_receipt_entries(evidence.copy_with_reply(text))
    if all(entry.is_supported for entry in entries):
        return []
    known_texts = [
        evidence.reply.content,
        *(source.label for source in evidence.turn_sources),
        *(finding.summary for finding in analysis.findings),
    ]
    known_keys = {key for value in parse_values("\n".join(known_texts)) for key in value.all_keys}
    apply_computations(computations, entries, [*analysis.entries, *entries], spans)
    cited_values = [value for span in spans for value in parse_values(span.text)]
    return [
        entry.raw_text
        for entry in entries
        if not (
            entry.is_supported
            or known_keys.intersection(entry.claim.keys)
            or any(
                evidence.index.find_hits(key, evidence.visible_count, in_agent_text=True) for key in entry.claim.keys
            )
            or _is_count(entry.claim, evidence, spans)
            or _is_derivable(entry.claim, cited_values)
        )
    ]


def apply_computations(
    computations: Sequence[Computation],
    entries: Sequence[ReceiptEntry],
    operand_entries: Sequence[ReceiptEntry],
    spans: Sequence[TextSpan],
) -> None:
    """Mark each unsupported item of `entries` as computed if one of `computations` is verified for it."""
    for computation in computations:
        for entry in entries:
            if not entry.is_supported and (
                derivation := verify_expression(computation.expression, entry, operand_entries, spans)
            ):
                entry.apply_derivation(derivation)


def _is_count(claim: ParsedValue, evidence: Evidence, spans: Sequence[TextSpan]) -> bool:
    """Return whether `claim` can count the turn's calls, `spans`, or some entries of a list in a cited result."""
    if claim.kind not in (ValueKind.COUNT, ValueKind.NUMBER) or claim.number % 1:
        return False
    results = {span.source for span in spans if span.source.part}
    list_lengths = [len(node.children) for source in results for node in source.outline.lists]
    return claim.number <= max(len(evidence.calls), len(spans), *list_lengths)


def _is_derivable(claim: ParsedValue, cited_values: Sequence[ParsedValue]) -> bool:
    """Return whether `claim` is the total of `cited_values`, follows from two of them, or is the days between two."""
    if claim.kind not in NUMERIC_KINDS:
        return False
    numbers = [abs(value.number) for value in cited_values if value.kind in NUMERIC_KINDS][:MAX_OPERANDS]
    results = {sum(numbers, Decimal())}
    for first, second in combinations(numbers, 2):
        results |= {first + second, abs(first - second), first * second}
    if claim.kind == ValueKind.DURATION:
        results |= {Decimal(abs((first - second).days)) for first, second in combinations(_list_dates(cited_values), 2)}
    return claim.number in results


def _list_dates(values: Sequence[ParsedValue]) -> list[date]:
    dates = []
    for value in values:
        for month, day in value.get_key_values("date")[:1]:
            with suppress(ValueError):  # A value without a year, or with a day that its month does not have.
                dates.append(date(value.year or 0, month, day))
    return dates[:MAX_OPERANDS]
