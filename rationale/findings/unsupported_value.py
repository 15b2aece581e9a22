"""Report each value that the receipt proves unsupported."""

from collections.abc import Iterator, Sequence

from rationale.evidence.collect import Evidence
from rationale.findings.base import build_finding
from rationale.grounding.entries import ReceiptEntry
from rationale.schemas import Finding, FindingKind, ValueStatus


def detect_unsupported_values(evidence: Evidence, entries: Sequence[ReceiptEntry]) -> Iterator[Finding]:
    """Yield one finding for each distinct value: a misreading if it conflicts with a field or with its operands."""
    unsupported_entries = [entry for entry in entries if entry.status == ValueStatus.UNSUPPORTED]
    reported_keys = set()
    for entry in sorted(unsupported_entries, key=lambda entry: entry.conflict is None):
        claim = entry.claim
        if claim.keys[0] in reported_keys:
            continue
        reported_keys.add(claim.keys[0])
        if conflict := entry.conflict:
            summary = f"{conflict.description[0].upper()}{conflict.description[1:]}."
            yield build_finding(FindingKind.MISREAD_RESULT, summary, evidence, claim.start, claim.end, conflict.spans)
        else:
            summary = f"{entry.display_name} is not in the prompt, a message or a tool result."
            yield build_finding(FindingKind.UNSUPPORTED_CLAIM, summary, evidence, claim.start, claim.end)
