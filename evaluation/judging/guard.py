"""Pass, repair or block a reply before it is sent (layer L1). The guard calls no model and stores nothing."""

from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from django.utils import timezone
from pydantic import BaseModel, ConfigDict, ValidationError

from conversations.ingestion.admission import build_redactor
from conversations.models import Conversation
from conversations.schemas import Message, Role, Step, StepType, Trace, Transcript
from conversations.selectors import count_messages_before, load_transcript_range
from evaluation.checks.dialogue import CodeAnalysis, Dialogue, Exchange
from evaluation.checks.findings import FINDING_CHECKS
from evaluation.checks.registry import Tag, parse_checks
from evaluation.checks.results import CheckResult, Result, combine_results, format_value
from evaluation.judging.repairs import Artifacts, repair_reply
from rationale.evidence.collect import evidence_for
from rationale.evidence.window import calculate_window_start
from rationale.grounding.receipt import receipt_for
from rationale.schemas import Finding

# `no_finding` is opt-in: detectors have false positives, and a block replaces the reply that an end user would get.
DEFAULT_CHECKS = ["not_empty", "order", "limit", "citations", "artifacts_agree", "figures"]
BLOCKED_REPLY = "I could not verify my answer, so I have not sent it. Please ask again in another way."
REDACTION_GAP = "personal details were redacted"
GuardAction = Literal["passed", "repaired", "blocked", "unverified"]
ReplyRenderer = Callable[[Artifacts], str]


@dataclass(frozen=True)
class GuardResult:
    """The reply to send, and the step to append to the turn's trace.

    The action `unverified` means that no check failed, but evidence was missing or a value was not confirmed.
    """

    action: GuardAction
    reply: str
    artifacts: Artifacts
    step: Step


class GuardCheckReport(BaseModel):
    """One check's entry in a guard step. If `repaired` is true, `result` is the failure from before the repair."""

    model_config = ConfigDict(defer_build=True)

    check: Tag
    result: Result
    reason: str = ""
    dimension: Tag = ""
    stage: Tag = ""
    repaired: bool = False


def parse_guard_reports(turn: Exchange) -> list[GuardCheckReport]:
    """Return one report per check from the guard steps of `turn`. Steps in another guard's format are ignored."""
    reports_by_check: dict[str, GuardCheckReport] = {}
    for _, step in turn.steps:
        if step.type == StepType.GUARD:
            with suppress(ValidationError, TypeError, KeyError):
                step_reports = [GuardCheckReport.model_validate(entry) for entry in step.output["checks"]]
                passes_first = sorted(step_reports, key=lambda report: report.result != Result.PASS)
                reports_by_check |= {report.check: report for report in passes_first}
    return list(reports_by_check.values())


def guard(
    question: str,
    reply: str,
    *,
    trace: Trace | None = None,
    artifacts: Artifacts | None = None,
    checks: list[Any] | None = None,
    render: ReplyRenderer | None = None,
    block_unverified_values: bool = False,
) -> GuardResult:
    """Guard a single turn with no history. `render` regenerates the reply text from repaired artifacts.

    Set `block_unverified_values` if every value must be in the trace, so that one which is not confirmed is a fault.
    """
    trace_id = trace.trace_id if trace else None
    messages = [
        Message(external_id="question", role=Role.USER, content=question),
        Message(external_id="reply", role=Role.ASSISTANT, content=reply, artifacts=artifacts or [], trace_id=trace_id),
    ]
    transcript = Transcript(messages, {trace.trace_id: trace} if trace else {}, {})
    return guard_last_reply(transcript, checks, render, block_unverified_values=block_unverified_values)


def guard_last_reply(
    transcript: Transcript,
    checks: list[Any] | None = None,
    render: ReplyRenderer | None = None,
    stored_conversation: Conversation | None = None,
    *,
    block_unverified_values: bool = False,
) -> GuardResult:
    """Guard the last message of `transcript`.

    Earlier turns of `stored_conversation` count as evidence for the reply's values, but are never quoted in the result.
    """

    def build_turn(reply: Message) -> Exchange:
        # Dates are checked against the reply's time, which intake defaults to the time of arrival.
        reply = reply.model_copy(update={"created_at": reply.created_at or timezone.now()})
        candidate_transcript = replace(transcript, messages=[*transcript.messages[:-1], reply])
        dialogue = Dialogue(candidate_transcript, [reply.external_id])
        if stored_conversation and any(check.name in FINDING_CHECKS for check in parsed_checks):
            dialogue.analyses[reply.external_id] = _analyze_with_history(stored_conversation, candidate_transcript)
        return dialogue.replies[-1]

    def evaluate_checks(turn: Exchange) -> list[CheckResult]:
        results = [check.evaluate_turn(turn) for check in parsed_checks]
        for result in results:
            if block_unverified_values and result.check == "figures" and result.result == Result.ERROR:
                result.result = Result.FAIL
        return results

    parsed_checks, draft = parse_checks(checks or DEFAULT_CHECKS), transcript.messages[-1]
    turn = build_turn(draft)
    final_results = draft_results = evaluate_checks(turn)
    final_reply = draft
    if _combine_check_results(draft_results) == Result.FAIL:
        failed_checks = [
            check
            for check, result in zip(parsed_checks, draft_results, strict=True)
            if _combine_check_results([result]) == Result.FAIL
        ]
        if repaired_reply := repair_reply(turn, failed_checks, parsed_checks, render):
            # Accept the repair only if no check fails on the repaired reply.
            turn = build_turn(repaired_reply)
            repaired_results = evaluate_checks(turn)
            if _combine_check_results(repaired_results) != Result.FAIL:
                final_reply, final_results = repaired_reply, repaired_results
    actions_by_result: dict[str, GuardAction] = {
        Result.FAIL: "blocked",
        Result.ERROR: "unverified",
        Result.PASS: "passed",
    }
    action = actions_by_result[_combine_check_results(final_results)] if final_reply is draft else "repaired"
    reports = [
        _serialize_check_result(
            draft_result if final_reply is draft or draft_result.result == Result.FAIL else final_result,
            is_repaired=final_reply is not draft,
        )
        for draft_result, final_result in zip(draft_results, final_results, strict=True)
        if not draft_result.is_vacuous
    ]
    step = Step(
        type=StepType.GUARD,
        name="guard",
        input={"draft": draft.content} if action in ("repaired", "blocked") else None,
        output={"action": action, "checks": reports},
    )
    if action == "blocked":
        return GuardResult(action, BLOCKED_REPLY, [], step)
    return GuardResult(action, final_reply.content, final_reply.artifacts, step)


def _analyze_with_history(conversation: Conversation, transcript: Transcript) -> CodeAnalysis:
    """Analyze the last reply of `transcript`, with the stored turns of `conversation` as evidence."""
    reply = transcript.messages[-1]
    [evidence] = evidence_for(_prepend_stored_messages(conversation, transcript), [reply.external_id])
    if conversation.agent.redact and build_redactor(conversation.agent).redact_text(reply.content) != reply.content:
        # With this gap, an unmatched value makes the reply unverified instead of blocked.
        # A finding could rest on the difference between a detail and its stand-in, so none is kept.
        return CodeAnalysis(receipt_for(evidence.copy_with_gaps(REDACTION_GAP)), [], skip_reason=REDACTION_GAP)
    analysis = CodeAnalysis.from_evidence(evidence)
    return analysis._replace(findings=[_remove_stored_text(finding, reply) for finding in analysis.findings])


def _remove_stored_text(finding: Finding, reply: Message) -> Finding:
    """Return `finding` with only the words of `reply`, since the caller may not read the stored turns."""
    quotes = [citation.quote for citation in finding.citations[:1] if citation.quote in reply.content]
    summary = finding.kind.label + "".join(f" in {format_value(quote)}" for quote in quotes)
    return Finding(kind=finding.kind, summary=summary, citations=[])


def _prepend_stored_messages(conversation: Conversation, transcript: Transcript) -> Transcript:
    """Return `transcript` preceded by the stored messages in its last reply's evidence window.

    Messages that `transcript` resends replace the stored ones.
    """
    resent_messages = conversation.messages.filter(
        external_id__in=[message.external_id for message in transcript.messages]
    )
    first_resent = min(resent_messages, key=lambda row: (row.created_at, row.pk), default=None)
    stop = count_messages_before(first_resent) if first_resent else conversation.messages.count()
    start = min(calculate_window_start(stop + len(transcript.messages) - 1), stop)
    _, stored_transcript = load_transcript_range(conversation, start, stop)
    request_trace_ids = {message.trace_id for message in transcript.messages}
    unanswered_trace_ids = {
        preceding_id: [trace_id for trace_id in trace_ids if trace_id not in request_trace_ids]
        for preceding_id, trace_ids in stored_transcript.unanswered_trace_ids.items()
    }
    traces: list[Any] = [transcript.traces, stored_transcript.traces]
    return Transcript(
        [*stored_transcript.messages, *transcript.messages], ChainMap(*traces), unanswered_trace_ids, start
    )


def _combine_check_results(check_results: list[CheckResult]) -> str:
    return combine_results(check_result.result for check_result in check_results if not check_result.is_vacuous)


def _serialize_check_result(check_result: CheckResult, *, is_repaired: bool) -> dict[str, Any]:
    report = GuardCheckReport(**check_result.to_dict(), repaired=is_repaired and check_result.result == Result.FAIL)
    return report.model_dump(mode="json", exclude_defaults=True)
