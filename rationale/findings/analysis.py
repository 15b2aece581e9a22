"""Check a reply by code. Explainers, judging and the guard all call `analyze_reply`, so their results agree."""

from itertools import islice
from typing import NamedTuple

from rationale.evidence.budget import exceeds_turn_budget
from rationale.evidence.collect import Evidence
from rationale.findings.base import Detector
from rationale.findings.changed_boolean import detect_changed_booleans
from rationale.findings.changed_status import detect_changed_statuses
from rationale.findings.denied_field import detect_denied_fields
from rationale.findings.false_success import detect_false_success
from rationale.findings.skipped_option import detect_skipped_option
from rationale.findings.swapped_value import detect_swapped_values
from rationale.findings.unsupported_value import detect_unsupported_values
from rationale.findings.wrong_availability import detect_wrong_availability
from rationale.findings.wrong_count import detect_denied_entries, detect_wrong_counts
from rationale.findings.wrong_hours import detect_wrong_hours
from rationale.grounding.entries import ReceiptEntry
from rationale.grounding.receipt import build_receipt_entries
from rationale.schemas import Finding

MAX_FINDINGS_PER_DETECTOR = 5
# Ordered by severity, which is the order of a reply's findings.
DETECTORS: list[Detector] = [
    detect_false_success,
    detect_unsupported_values,
    detect_swapped_values,
    detect_changed_statuses,
    detect_wrong_availability,
    detect_denied_fields,
    detect_changed_booleans,
    detect_wrong_hours,
    detect_wrong_counts,
    detect_denied_entries,
    detect_skipped_option,
]


class ReplyAnalysis(NamedTuple):
    entries: list[ReceiptEntry]
    findings: list[Finding]


def analyze_reply(evidence: Evidence) -> ReplyAnalysis:
    """Build the reply's receipt once, and run every detector on it."""
    entries = build_receipt_entries(evidence)
    if evidence.uncertain_reply_gap or exceeds_turn_budget([evidence.reply.content]):
        return ReplyAnalysis(entries, [])
    findings = [
        finding for detect in DETECTORS for finding in islice(detect(evidence, entries), MAX_FINDINGS_PER_DETECTOR)
    ]
    return ReplyAnalysis(entries, findings)
