"""Validate the cause and the findings that Claude proposed, and combine what passes with code's findings."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from rationale.evidence.collect import Evidence
from rationale.evidence.sources import SourceOrigin, TextSpan
from rationale.evidence.truncation import truncate_at_sentence, truncate_at_word
from rationale.explainers.llm_quotes import QuoteLocator
from rationale.explainers.llm_request import RationaleRequest, clean_model_text
from rationale.explainers.llm_schema import ProposedFinding, ProposedRationale, Quote
from rationale.explainers.llm_values import apply_computations, list_invented_values
from rationale.explainers.refusals import build_refusal, build_value_refusal
from rationale.findings.analysis import ReplyAnalysis
from rationale.schemas import (
    MAX_CITATIONS,
    MAX_RATIONALE_LENGTH,
    Citation,
    Driver,
    Finding,
    FindingKind,
    RationaleOutcome,
    RefusalKind,
    ValueStatus,
)

MAX_MODEL_FINDINGS = 6
MAX_QUOTES = 12
_INSTRUCTION_ORIGINS = {SourceOrigin.PROMPT, SourceOrigin.EARLIER_PROMPT, SourceOrigin.CONTEXT}
# Code and the model may give one wrong value either of these kinds.
_WRONG_VALUE_KINDS = {FindingKind.UNSUPPORTED_CLAIM, FindingKind.MISREAD_RESULT}


@dataclass
class ValidationResult:
    """`outcome` is None if nothing valid remains.

    A repair could correct `failures`. `omissions` describes the other dropped parts. Both quote recorded text, so
    they must not be logged.
    """

    outcome: RationaleOutcome | None = None
    failures: list[str] = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)


class _Cause(NamedTuple):
    text: str
    driver: Driver | None
    citations: list[Citation]


def validate_proposal(
    proposal: ProposedRationale, request: RationaleRequest, evidence: Evidence, analysis: ReplyAnalysis, model: str
) -> ValidationResult:
    return _ProposalValidator(proposal, request, evidence, analysis, model).validate()


class _ProposalValidator:
    def __init__(
        self,
        proposal: ProposedRationale,
        request: RationaleRequest,
        evidence: Evidence,
        analysis: ReplyAnalysis,
        model: str,
    ) -> None:
        self.proposal, self.request, self.evidence, self.model = proposal, request, evidence, model
        # Computations change the entries, and a repair must start from the original ones.
        self.analysis = analysis._replace(entries=[copy(entry) for entry in analysis.entries])
        self.locator = QuoteLocator(evidence, request)
        self.result = ValidationResult()
        self.findings = list(analysis.findings)
        self.cited_spans: list[TextSpan] = []
        self.has_all_evidence = evidence.is_complete and not request.is_subset
        # The reason for a refusal, if the model called a claim unsupported without seeing all of the evidence.
        self.unproven_claim = ""

    def validate(self) -> ValidationResult:
        cause_spans = self._locate_quotes(self.proposal.citations)
        proposed_findings = self.proposal.findings[:MAX_MODEL_FINDINGS]
        evidence_spans = [self._locate_quotes(proposed.evidence) for proposed in proposed_findings]
        entries = self.analysis.entries
        # An unsupported value has a finding by code, which the model cannot withdraw.
        unconfirmed_entries = [entry for entry in entries if entry.status == ValueStatus.UNVERIFIABLE]
        apply_computations(self.proposal.computations, unconfirmed_entries, entries, self.cited_spans)
        for proposed, spans in zip(proposed_findings, evidence_spans, strict=True):
            self._add_finding(proposed, spans)
        # With an unproven claim, the cause probably repeats that accusation.
        has_cause = self.proposal.verdict == "explained" and not self.unproven_claim
        if outcome := self._build_outcome(self._validate_cause(cause_spans) if has_cause else None):
            self.result.outcome = outcome.model_copy(update={"findings": self.findings})
        return self.result

    def _locate_quotes(self, quotes: Sequence[Quote]) -> list[list[TextSpan]]:
        """Return the spans of each of `quotes`, with an empty list for one that is not in the evidence."""
        spans_by_quote = [self.locator.locate_evidence(quote) for quote in quotes[:MAX_QUOTES]]
        for quote, spans in zip(quotes, spans_by_quote, strict=False):
            self.cited_spans += [span for span in spans if span not in self.cited_spans]
            if not spans:
                self.result.omissions.append(f"The quote {_format_quote(quote.quote)} is not in the evidence.")
        return spans_by_quote

    def _record_failure(self, failure: str, quotes: Sequence[Quote], spans_by_quote: Sequence[list[TextSpan]]) -> None:
        missing_quotes = [quote.quote for quote, spans in zip(quotes, spans_by_quote, strict=False) if not spans]
        suffix = f" Not in the evidence: {', '.join(map(_format_quote, missing_quotes))}." if missing_quotes else ""
        self.result.failures.append(f"{failure}.{suffix}")

    def _add_finding(self, proposed: ProposedFinding, spans_by_quote: Sequence[list[TextSpan]]) -> None:
        name = f"The {proposed.kind.value} finding on {_format_quote(proposed.agent_quote.quote)}"
        if not (agent_spans := self.locator.locate_agent_output(proposed.agent_quote)):
            self.result.failures.append(f"{name} quotes words that are in neither the reply nor a call of this turn.")
            return
        evidence_spans = [span for spans in spans_by_quote for span in spans]
        finding = Finding(
            kind=proposed.kind,
            summary=self._clean_text(proposed.summary),
            citations=_build_citations([agent_spans[0], *evidence_spans, *agent_spans[1:]]),
            found_by="model",
        )
        if any(_is_duplicate(finding, other) for other in self.findings):
            self.result.omissions.append(f"{name} repeats another finding.")
        elif self._needs_unseen_evidence(proposed.kind, evidence_spans):
            self.result.omissions.append(f"{name} asserts an absence, but the evidence was not shown whole.")
            if proposed.kind != FindingKind.MISSING_INSTRUCTION:
                self.unproven_claim = f"no source was seen for {_format_quote(agent_spans[0].text)}"
        elif failure := self._check_finding_citations(finding, spans_by_quote) or self._check_text(
            finding.summary, [*evidence_spans, *agent_spans]
        ):
            self._record_failure(f"{name} {failure}", proposed.evidence, spans_by_quote)
        else:
            self.findings.append(finding)

    def _needs_unseen_evidence(self, kind: FindingKind, spans: Sequence[TextSpan]) -> bool:
        """Return whether a finding of `kind` asserts that something is absent from evidence that has gaps."""
        if kind == FindingKind.MISSING_INSTRUCTION:
            is_captured = bool(self.evidence.prompt) or self.evidence.is_complete
            return not (is_captured and self.request.is_prompt_complete)
        is_never_called = kind == FindingKind.FALSE_SUCCESS and SourceOrigin.RESULT not in _collect_origins(spans)
        return (kind == FindingKind.UNSUPPORTED_CLAIM or is_never_called) and not self.has_all_evidence

    def _check_finding_citations(self, finding: Finding, spans_by_quote: Sequence[list[TextSpan]]) -> str:
        """Return what the citations of `finding` lack for its kind, or an empty string."""
        origins = _collect_origins(span for spans in spans_by_quote for span in spans if span.source.is_external)
        # With a dropped quote, the remaining ones may be only the context of the fault.
        has_every_quote = all(spans_by_quote)
        match finding.kind:
            case FindingKind.UNSUPPORTED_CLAIM if self._is_supported_value(finding.citations[0]):
                return "names a value that code found in the evidence"
            case FindingKind.FALSE_SUCCESS if not (SourceOrigin.RESULT in origins or has_every_quote):
                return "cites no failed call"
            case FindingKind.MISREAD_RESULT | FindingKind.SKIPPED_OPTION if not (
                SourceOrigin.RESULT in origins or (origins and has_every_quote)
            ):
                return "cites no result"
            case FindingKind.BROKE_INSTRUCTION if not (
                origins & _INSTRUCTION_ORIGINS or (SourceOrigin.PERSON in origins and has_every_quote)
            ):
                return "cites no instruction"
            case FindingKind.MISSING_INSTRUCTION if not origins:
                return "cites nothing that called for the decision"
        return ""

    def _is_supported_value(self, citation: Citation) -> bool:
        return citation.source == "message" and any(
            entry.is_supported and entry.claim.start <= citation.start and citation.end <= entry.claim.end
            for entry in self.analysis.entries
        )

    def _clean_text(self, text: str) -> str:
        return truncate_at_sentence(clean_model_text(text, self.request), MAX_RATIONALE_LENGTH)

    def _check_text(self, text: str, spans: Sequence[TextSpan]) -> str:
        """Return why `text`, which cites `spans`, cannot be shown, or an empty string."""
        if not text:
            return "has no text"
        all_spans = list(dict.fromkeys([*spans, *self.cited_spans]))
        if values := list_invented_values(text, self.evidence, self.analysis, all_spans, self.proposal.computations):
            return f"states a value that is not in the evidence and has no verified computation: {', '.join(values)}"
        return ""

    def _validate_cause(self, spans_by_quote: Sequence[list[TextSpan]]) -> _Cause | None:
        proposal, text = self.proposal, self._clean_text(self.proposal.rationale)
        spans = [span for spans in spans_by_quote for span in spans]
        if failure := self._check_cause_citations(spans) or self._check_text(text, spans):
            self._record_failure(f"The rationale {failure}", proposal.citations, spans_by_quote)
            return None
        driver = None if proposal.driver == "none" else Driver(proposal.driver)
        return _Cause(text, driver, _build_citations(spans) or self.findings[0].citations)

    def _check_cause_citations(self, spans: Sequence[TextSpan]) -> str:
        """Return what `spans` lack for the proposed driver, or an empty string."""
        driver, origins = self.proposal.driver, _collect_origins(spans) - {SourceOrigin.AGENT_TEXT}
        if any(_get_finding_driver(finding).value == driver for finding in self.findings):
            return ""  # The finding's citations are the evidence. An invention or a missing rule has no other.
        if not origins:
            return "cites no evidence"
        if driver == "model" and any(item.kind == FindingKind.UNSUPPORTED_CLAIM for item in self.proposal.findings):
            return "rests on an unsupported_claim finding that was not accepted"
        if driver == "prompt" and origins.isdisjoint(_INSTRUCTION_ORIGINS):
            return "names the prompt as the cause but cites no instruction"
        if driver == "data" and origins == {SourceOrigin.PROMPT} and self.evidence.calls:
            return "names data as the cause but cites no result or message"
        return ""

    def _build_outcome(self, cause: _Cause | None) -> RationaleOutcome | None:
        claim_refusal = self._build_claim_refusal(cause)
        if refusal := build_value_refusal(self.model, self.evidence, self.analysis.entries) or claim_refusal:
            return refusal
        if not cause and self.findings:
            finding = self.findings[0]
            cause = _Cause(finding.summary, _get_finding_driver(finding), finding.citations[1:] or finding.citations)
        if cause:
            receipt = [entry.to_receipt_line() for entry in self.analysis.entries]
            return RationaleOutcome(
                model=self.model, text=cause.text, driver=cause.driver, citations=cause.citations, receipt=receipt
            )
        if self.result.failures:
            return None
        return build_refusal(self.model, *self._classify_refusal(), self.analysis.entries)

    def _build_claim_refusal(self, cause: _Cause | None) -> RationaleOutcome | None:
        """Return a refusal if a finding is an unsupported claim. It has no text, so that finding gets `cause`."""
        kinds, entries = [finding.kind for finding in self.findings], self.analysis.entries
        if FindingKind.UNSUPPORTED_CLAIM not in kinds:
            return None
        finding = self.findings[index := kinds.index(FindingKind.UNSUPPORTED_CLAIM)]
        if cause:
            self.findings[index] = _append_cause(finding, cause)
        claim = _format_quote(finding.citations[0].quote)
        reason = f"nothing in the prompt, the messages or the tool results backs {claim}"
        return build_refusal(self.model, RefusalKind.UNSUPPORTED, reason, entries)

    def _classify_refusal(self) -> tuple[RefusalKind, str]:
        if self.proposal.verdict == "nothing_to_check" and not self.unproven_claim:
            return RefusalKind.NOTHING_TO_CHECK, "it makes no specific claim or decision"
        reason = self.unproven_claim or "the evidence does not account for it"
        if self.request.is_subset:
            reason += "; the source may be in a part that the model was not shown"
        elif self.evidence.gaps:
            reason += f"; {self.evidence.gaps[0]}"
        elif not self._check_text(missing := self._clean_text(self.proposal.missing), ()):
            reason = missing.rstrip(". ")
        return RefusalKind.EVIDENCE_MISSING, reason


def _append_cause(finding: Finding, cause: _Cause) -> Finding:
    summary = finding.summary
    if finding.found_by == "model" and len(summary) + len(cause.text) >= MAX_RATIONALE_LENGTH:
        summary = f"Nothing backs {_format_quote(finding.citations[0].quote, 50)}."
    citations = finding.citations + [citation for citation in cause.citations if citation not in finding.citations]
    summary = truncate_at_word(summary if cause.text == summary else f"{summary} {cause.text}", MAX_RATIONALE_LENGTH)
    return finding.model_copy(update={"summary": summary, "citations": citations[:MAX_CITATIONS]})


def _is_duplicate(finding: Finding, other: Finding) -> bool:
    """Return whether the model's `finding` reports the same fault as `other`."""
    if other.found_by == "model":  # One call or sentence can break two instructions.
        return (finding.kind, finding.citations) == (other.kind, other.citations)
    if finding.kind != other.kind and not {finding.kind, other.kind} <= _WRONG_VALUE_KINDS:
        return False
    citation, other_citation = finding.citations[0], other.citations[0]
    if _is_overlapping(citation, other_citation):
        return True
    # These two kinds are faults of the whole reply, so either finding may quote any of its words.
    return finding.kind in (FindingKind.FALSE_SUCCESS, FindingKind.SKIPPED_OPTION) and any(
        _is_overlapping(first, second) for first in finding.citations[1:] for second in other.citations[1:]
    )


def _is_overlapping(first: Citation, second: Citation) -> bool:
    is_same_text = (first.source, first.source_id, first.part) == (second.source, second.source_id, second.part)
    return is_same_text and first.start < second.end and second.start < first.end


def _get_finding_driver(finding: Finding) -> Driver:
    return Driver.PROMPT if finding.kind == FindingKind.MISSING_INSTRUCTION else Driver.MODEL


def _collect_origins(spans: Iterable[TextSpan]) -> set[SourceOrigin]:
    return {span.source.origin for span in spans}


def _build_citations(spans: Sequence[TextSpan]) -> list[Citation]:
    return [span.to_citation() for span in dict.fromkeys(spans)][:MAX_CITATIONS]


def _format_quote(text: str, limit: int = 90) -> str:
    return f"“{truncate_at_word(text, limit)}”"
