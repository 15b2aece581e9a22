"""Build a case file's assignment (the request) and judgment (the result and any gaps in its evidence)."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Literal

from django.db.models import Q
from pydantic import Field

from conversations.models import Conversation, Message
from conversations.schemas import Role
from evaluation.batches.schemas import CaseView
from evaluation.checks.request_features import extract_request_features
from evaluation.checks.results import RESULTS_BY_SEVERITY, Evaluator, Result, get_stage_index
from evaluation.judging.context import format_not_checked_entries
from evaluation.judging.snapshots import select_effective_verdicts
from evaluation.models import NOT_CHECKED, Attempt, Case, Feedback, Layer, TraceState, Verdict
from evaluation.reviews.feedback import select_negative_feedback
from evaluation.schemas import OutputSchema
from rationale.evidence.truncation import truncate_at_word

MAX_QUESTION_LENGTH = 500
MAX_NOT_CHECKED_REASONS = 5


class Assignment(OutputSchema):
    ask: str = Field(description="What the user said before the reply that decides, or else first.")
    features: dict[str, Any]
    origin: Literal["organic", "run", "feedback"]
    run_id: str | None = None
    build: str | None = None
    batch: str | None = None
    attempt: int | None = None
    case: CaseView | None = None


class Judgment(OutputSchema):
    result: Result | None = Field(description="Null when nothing was checked.")
    sentence: str = Field(description="What was expected, and what happened.")
    verdict_id: str | None = Field(None, description="The verdict that the sentence comes from.")
    stage: str = Field("", description="The earliest stage with a failed criterion.")
    health: list[str] = Field(default_factory=list, description="Gaps in the evidence. They are no product failure.")


def load_current_verdicts(
    conversations: Sequence[Conversation], page: Sequence[Message] | None = None
) -> list[Verdict]:
    """Return the current verdicts: case fit first, then by severity, and lists of checks that could not run last.

    If `page` is given, omit automated passes on messages that are not in it.
    """
    verdicts = Verdict.objects.filter(conversation__in=conversations, current=True)
    if page is not None:
        always_included = ~Q(result=Result.PASS) | Q(evaluator=Evaluator.HUMAN) | Q(message=None)
        verdicts = verdicts.filter(always_included | Q(message__in=[message.pk for message in page]))
    return sorted(verdicts.order_by("pk").prefetch_related("criterion"), key=_build_sort_key)


def get_case_id(attempt: Attempt | None, verdicts: Sequence[Verdict]) -> int | None:
    """Return the case ID of `attempt`, or else of the case that a reviewer linked to an organic conversation."""
    return attempt.case_id if attempt else next((verdict.case_id for verdict in verdicts if verdict.case_id), None)


def find_user_question(
    conversation: Conversation,
    messages: Sequence[Message] | None,
    verdicts: Sequence[Verdict],
    feedback: Sequence[Feedback],
) -> str:
    """Return the user message before the failed or downvoted reply, or else the first user message.

    Pass `messages` if all of them are loaded, or None to query the database.
    """
    if verdicts and verdicts[0].result != Result.PASS and verdicts[0].check_name != NOT_CHECKED:
        reply_id = verdicts[0].message_id
    else:
        reply_id = next((entry.message_id for entry in reversed(select_negative_feedback(feedback))), None)

    if messages is None:
        user_messages = conversation.messages.filter(role=Role.USER).order_by("created_at", "pk")
        if reply_id:
            replied_at = conversation.messages.filter(pk=reply_id).values("created_at")[:1]
            user_messages = user_messages.filter(
                Q(created_at__lt=replied_at) | Q(pk__lt=reply_id), created_at__lte=replied_at
            )
            user_messages = user_messages.reverse()
        return user_messages.values_list("content", flat=True).first() or ""
    if reply_id:
        messages = list(takewhile(lambda message: message.pk != reply_id, messages))[::-1]
    return next((message.content for message in messages if message.role == Role.USER), "")


def build_assignment(question: str, attempt: Attempt | None, case: Case | None) -> Assignment:
    assignment = Assignment(
        ask=truncate_at_word(question, MAX_QUESTION_LENGTH),
        features=extract_request_features(question),
        origin="organic",
    )
    assignment.case = CaseView.from_version(case) if case else None
    if attempt:
        assignment.origin = "feedback" if case and case.source_id else "run"
        assignment.run_id, assignment.attempt = str(attempt.run_id), attempt.number
        assignment.build, assignment.batch = attempt.run.build, attempt.run.batch.slug
    return assignment


def build_judgment(verdicts: Sequence[Verdict], feedback: Sequence[Feedback], attempt: Attempt | None) -> Judgment:
    """Summarise the most significant verdict, or else the latest negative feedback, as a result and a sentence."""
    not_checked_entries = [
        entry for verdict in verdicts if verdict.check_name == NOT_CHECKED for entry in verdict.findings or []
    ]
    verdicts = [verdict for verdict in verdicts if verdict.check_name != NOT_CHECKED]
    ranked_verdicts = sorted(select_effective_verdicts(verdicts), key=_build_sort_key)
    failures = [verdict for verdict in ranked_verdicts if verdict.result == Result.FAIL and verdict.stage]
    # A model's unconfirmed finding must not hide the stage of a proved failure.
    proved_failures = [verdict for verdict in failures if not (verdict.is_model_finding and verdict.is_advisory)]
    failed_stages = [verdict.stage for verdict in proved_failures or failures]
    negative_feedback = select_negative_feedback(feedback)
    lead_verdict = next(
        (
            verdict
            for verdict in ranked_verdicts[:1]
            if verdict.result != Result.PASS or verdict.layer == Layer.CASE_FIT
        ),
        None,
    )
    if not lead_verdict and not negative_feedback:
        overruled_keys = {verdict.subject_key for verdict in verdicts if verdict.result == Result.FAIL}
        lead_verdict = next((verdict for verdict in ranked_verdicts if verdict.subject_key in overruled_keys), None)
    judgment = Judgment(result=Result.PASS, sentence="No check found a fault. With no case, that is only a signal.")
    if lead_verdict:
        judgment = Judgment(
            result=Result(lead_verdict.result),
            sentence=_format_sentence(lead_verdict, verdicts),
            verdict_id=str(lead_verdict.pk),
        )
    elif negative_feedback:
        comment = (
            f": “{truncate_at_word(negative_feedback[-1].comment, MAX_QUESTION_LENGTH)}”"
            if negative_feedback[-1].comment
            else "."
        )
        judgment = Judgment(result=None, sentence=f"The user expected better, and gave a thumbs down{comment}")
    elif not_checked_entries:
        judgment = Judgment(result=Result.ERROR, sentence="No check found a fault, but some checks could not run.")
    elif not ranked_verdicts:
        judgment = Judgment(result=None, sentence="Nothing has been checked on this conversation.")
    judgment.stage, judgment.health = (
        min(failed_stages, key=get_stage_index, default=""),
        _list_health_problems(ranked_verdicts, attempt) + _summarize_not_checked(not_checked_entries),
    )
    return judgment


def _format_sentence(lead_verdict: Verdict, verdicts: Sequence[Verdict]) -> str:
    """Describe `lead_verdict`. If a reviewer agrees, keep the evaluator's reason, which states the expectation."""
    if lead_verdict.evaluator != Evaluator.HUMAN:
        return lead_verdict.display_reason
    automated_verdict = next(
        (
            verdict
            for verdict in verdicts
            if verdict.subject_key == lead_verdict.subject_key and verdict is not lead_verdict
        ),
        None,
    )
    if automated_verdict and automated_verdict.result == lead_verdict.result:
        return automated_verdict.display_reason
    outcome = "passed" if lead_verdict.result == Result.PASS else "failed"
    override_text = f"{lead_verdict.reviewer} overruled the evaluator, and {outcome} this"
    return f"{override_text}: {lead_verdict.reason}" if lead_verdict.reason else f"{override_text}."


def _list_health_problems(verdicts: Sequence[Verdict], attempt: Attempt | None) -> list[str]:
    problems = []
    if error_count := sum(verdict.result == Result.ERROR for verdict in verdicts):
        problems.append(f"Verdicts that could not be given: {error_count:,}")
    if attempt and attempt.problem:
        problems.append(f"The target gave no valid response: {attempt.problem}")
    if attempt and attempt.trace == TraceState.PARTIAL:
        problems.append("The trace has gaps")
    if attempt and attempt.needs_trace and attempt.trace == TraceState.NONE:
        problems.append("A check needed the trace, and none arrived")
    return problems


def _summarize_not_checked(entries: Sequence[dict[str, Any]]) -> list[str]:
    lines = format_not_checked_entries(entries)
    omitted_count = len(lines) - MAX_NOT_CHECKED_REASONS
    return lines[:MAX_NOT_CHECKED_REASONS] + [f"And {omitted_count:,} more, marked on their replies"] * (
        omitted_count > 0
    )


def _build_sort_key(verdict: Verdict) -> tuple[bool, bool, int, bool, int]:
    severity = RESULTS_BY_SEVERITY.index(verdict.result)
    return (
        verdict.layer != Layer.CASE_FIT,
        verdict.check_name == NOT_CHECKED,
        severity,
        verdict.is_advisory,
        get_stage_index(verdict.stage),
    )
