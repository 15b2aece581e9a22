"""The signature of a detector, and the construction of its findings."""

from collections.abc import Callable, Iterable, Sequence

from rationale.evidence.collect import Evidence
from rationale.evidence.sources import TextSpan
from rationale.evidence.truncation import truncate_at_word
from rationale.grounding.entries import ReceiptEntry
from rationale.schemas import MAX_CITATIONS, MAX_RATIONALE_LENGTH, Citation, Finding, FindingKind

Detector = Callable[[Evidence, Sequence[ReceiptEntry]], Iterable[Finding]]


def build_finding(
    kind: FindingKind, summary: str, evidence: Evidence, start: int, end: int, spans: Iterable[TextSpan] = ()
) -> Finding:
    """Build a finding that cites `reply[start:end]`, and then the `spans` that it conflicts with."""
    reply = evidence.reply
    reply_citation = Citation(
        source="message",
        source_id=reply.external_id,
        start=start,
        end=end,
        quote=reply.content[start:end],
        label="Reply",
    )
    citations = [reply_citation, *(span.to_citation() for span in dict.fromkeys(spans))]
    return Finding(
        kind=kind, summary=truncate_at_word(summary, MAX_RATIONALE_LENGTH), citations=citations[:MAX_CITATIONS]
    )
