"""Checks on a reply's receipt and findings. They call no model: a model's findings come from the stored Why."""

from collections.abc import Collection
from typing import Annotated

from pydantic import BeforeValidator, Field

from evaluation.checks.dialogue import CodeAnalysis, Exchange
from evaluation.checks.registry import NoSettings, register_check
from evaluation.checks.results import CheckResult, Result, format_value
from rationale.schemas import Finding, FindingKind, ReceiptLine, ValueStatus

# The checks whose result changes when a reply's Why does.
FINDING_CHECKS = ("figures", "no_finding")
MODEL_ONLY_KINDS = {FindingKind.BROKE_INSTRUCTION, FindingKind.MISSING_INSTRUCTION}
MAX_REPORTED_COUNT = 5
_EXPECTATIONS = {
    FindingKind.UNSUPPORTED_CLAIM: "every claim in the reply to come from the evidence",
    FindingKind.MISREAD_RESULT: "the reply to agree with the tool results",
    FindingKind.FALSE_SUCCESS: "the reply to report only actions that succeeded",
    FindingKind.SKIPPED_OPTION: "the reply to offer what the user asked for",
    FindingKind.BROKE_INSTRUCTION: "the turn to follow the instructions",
    FindingKind.MISSING_INSTRUCTION: "the prompt to have a rule for each decision",
}

FindingKinds = Annotated[
    list[FindingKind], Field(min_length=1), BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]


@register_check("figures", dimension="data_fidelity", stage="render", default_turn="every")
def check_figures(_: NoSettings, turn: Exchange) -> CheckResult:
    expected = "every value in the reply to come from the evidence"
    receipt = turn.dialogue.get_analysis(turn.reply).receipt if turn.reply else []
    if lines := [line for line in receipt if line.status == ValueStatus.UNSUPPORTED]:
        return _report_values(Result.FAIL, expected, "nothing that the agent saw supports {}", lines, turn)
    if failure := _report_findings([FindingKind.UNSUPPORTED_CLAIM], turn):
        return failure
    review = turn.dialogue.model_reviews.get(turn.reply.external_id) if turn.reply else None
    lines = [line for line in receipt if line.status == ValueStatus.UNVERIFIABLE]
    if lines := [line for line in lines if not (review and (line.start, line.end) in review.computed_spans)]:
        if turn.budget_gap:
            return CheckResult(Result.ERROR, expected, turn.budget_gap)
        problem = "the evidence is incomplete, so {} could not be checked" if turn.gaps else "{} could not be confirmed"
        return _report_values(Result.ERROR, expected, problem, lines, turn)
    if review and review.lacks_evidence:
        return CheckResult(Result.ERROR, expected, "the model explainer could not ground the reply")
    return CheckResult(Result.PASS, expected, is_vacuous=not receipt)


@register_check("no_finding", dimension="data_fidelity", stage="render", default_turn="every")
def check_no_finding(kinds: FindingKinds, turn: Exchange) -> CheckResult:
    """Fail on a finding of one of `kinds`. A pass is vacuous, so that a correct reply stores no verdict for it."""
    if failure := _report_findings(kinds, turn):
        return failure
    expected, dialogue = " and ".join(_EXPECTATIONS[kind] for kind in kinds), turn.dialogue
    reply_id = turn.reply.external_id if turn.reply else ""
    if reply_id in dialogue.unreviewed_reply_ids:
        return CheckResult(Result.ERROR, expected, "the model explainer has not read the reply")
    if MODEL_ONLY_KINDS.issuperset(kinds) and reply_id not in dialogue.model_reviews:
        return CheckResult(Result.ERROR, expected, "only a model explainer finds this", is_vacuous=True)
    if isinstance(analysis := dialogue.analyses.get(reply_id), CodeAnalysis) and analysis.skip_reason:
        return CheckResult(Result.ERROR, expected, analysis.skip_reason)
    if turn.gaps or turn.budget_gap:
        return CheckResult(Result.ERROR, expected, turn.budget_gap or turn.gaps[0])
    return CheckResult(Result.PASS, expected, is_vacuous=True)


def _report_values(
    result: Result, expected: str, template: str, lines: list[ReceiptLine], turn: Exchange
) -> CheckResult:
    lines = lines[:MAX_REPORTED_COUNT]
    values = " and ".join(map(format_value, dict.fromkeys(line.value for line in lines)))
    citations = [citation for line in lines for citation in turn.cite_reply(line.start, line.end)]
    return CheckResult(result, expected, template.format(values), citations)


def _report_findings(kinds: Collection[FindingKind], turn: Exchange) -> CheckResult | None:
    """Return a failure for the findings of `kinds` that code proved, or else for those of a model, or None."""
    if turn.reply is None:
        return None
    if not MODEL_ONLY_KINDS.issuperset(kinds):
        code_findings = turn.dialogue.get_analysis(turn.reply).findings
        if findings := [finding for finding in code_findings if finding.kind in kinds]:
            return _build_failure(findings, model="")
    review = turn.dialogue.model_reviews.get(turn.reply.external_id)
    if review and (findings := [finding for finding in review.findings if finding.kind in kinds]):
        return _build_failure(findings, model=review.model)
    return None


def _build_failure(findings: list[Finding], model: str) -> CheckResult:
    findings = findings[:MAX_REPORTED_COUNT]
    summaries = " ".join(dict.fromkeys(f"{finding.summary.rstrip('.')}." for finding in findings))
    citations = [citation.model_dump() for finding in findings for citation in finding.citations]
    actual = f"{'a model' if model else 'code'} found otherwise: {summaries}"
    return CheckResult(Result.FAIL, _EXPECTATIONS[findings[0].kind], actual, citations, model=model)
