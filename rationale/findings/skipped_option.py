"""Report an option that the user asked for, that the results held, and that the reply passed over."""

from collections.abc import Iterator, Sequence

from rationale.evidence.collect import Evidence
from rationale.findings.base import build_finding
from rationale.findings.contrast.analysis import ContrastKind, get_contrast
from rationale.findings.contrast.wording import cite_option, format_omission
from rationale.grounding.entries import ReceiptEntry
from rationale.schemas import Finding, FindingKind


def detect_skipped_option(evidence: Evidence, entries: Sequence[ReceiptEntry]) -> Iterator[Finding]:
    contrast = get_contrast(evidence)
    if contrast and contrast.kind is ContrastKind.SKIPPED and contrast.candidate:
        summary = f"{format_omission(contrast, contrast.candidate)}, and no instruction about it was found."
        spans = [cite_option(contrast.candidate), *contrast.requested]
        yield build_finding(FindingKind.SKIPPED_OPTION, summary, evidence, *contrast.reply_range, spans)
