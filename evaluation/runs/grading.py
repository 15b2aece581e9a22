"""Judge attempts on all four layers, and store the results in bulk."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from conversations.scheduler.retry import MAX_TRIES, calculate_retry_delay
from evaluation.checks.dialogue import Dialogue, Exchange
from evaluation.checks.results import CheckResult, Result, combine_results
from evaluation.judging.case import evaluate_case
from evaluation.judging.context import (
    JudgingContext,
    get_automated_verdicts,
    pair_criteria_with_turns,
    replace_verdicts,
)
from evaluation.judging.criteria import apply_criterion
from evaluation.judging.snapshots import build_snapshot, refresh_snapshots, store_snapshots
from evaluation.models import Attempt, AttemptState, Case, Criterion, Snapshot, TraceState, Verdict

CASE_SHORTFALL_KEY = ":case"
MAX_RETRY_DELAY_SECONDS = 60
# A user is waiting for the run, so by default the first retry comes after 1 second instead of 30.
RUN_BACKOFF_SCALE = 1 / 30
_MUTABLE_ATTEMPT_FIELDS = [
    field.name for field in Attempt._meta.fields if field.name not in ("id", "run", "case", "number", "conversation")
]


@dataclass
class GradedAttempt:
    attempt: Attempt
    context: JudgingContext
    verdicts: list[Verdict]
    snapshot: Snapshot


def needs_trace(case: Case, criteria: Sequence[Criterion]) -> bool:
    required_criteria = [criterion for criterion in criteria if criterion.required]
    checks = [*case.parsed_checks, *(check for criterion in required_criteria for check in criterion.parsed_checks)]
    return any(check.needs_trace for check in checks) or any(
        "tool" in criterion.applies_to for criterion in required_criteria
    )


def grade_attempt(
    attempt: Attempt,
    context: JudgingContext,
    criteria: Sequence[Criterion],
    recorded_results: list[CheckResult] | None = None,
) -> GradedAttempt:
    """Judge `attempt` and set its result fields, without saving anything.

    `recorded_results` is a case fit that a benchmark has already decided. If given, it alone sets the outcome.
    """
    case, dialogue = attempt.case, context.build_dialogue()
    verdicts = list(context.build_guard_verdicts(dialogue.replies))
    # The results of the required criteria, each with the criterion's slug as its `check`.
    required_results: list[CheckResult] = []
    if attempt.problem:
        case_results = [CheckResult(Result.ERROR, "a reply", f"the target gave no valid response: {attempt.problem}")]
    else:
        results = []
        for criterion, turn in pair_criteria_with_turns(criteria, dialogue.replies):
            for check_result in _evaluate_with_retries(partial(_evaluate_criterion, criterion, dialogue, turn)):
                results.append(((criterion, turn), check_result))
                if criterion.required:
                    required_results.append(replace(check_result, check=criterion.slug))
        if not dialogue.merged_exchange.trace_ids:  # A target need not send traces; run health reports their absence.
            results = [(pair, check_result) for pair, check_result in results if not check_result.is_skipped]
        verdicts += context.build_criterion_verdicts(results)
        case_results = recorded_results or _evaluate_with_retries(partial(evaluate_case, case, dialogue))

    unmet_results = (
        []
        if recorded_results
        else [check_result for check_result in required_results if check_result.result != Result.PASS]
    )
    case_verdict = context.build_case_verdict(case, case_results + unmet_results)
    _set_outcome_fields(attempt, case_verdict, case_results, unmet_results)
    _set_health_fields(attempt, case_results, required_results, verdicts)
    attempt.needs_trace = not recorded_results and needs_trace(case, criteria)
    attempt.trace = _derive_trace_state(dialogue.merged_exchange)

    snapshot = build_snapshot(context.conversation, [case_verdict, *verdicts])
    snapshot.judged_through = context.last_message_id
    return GradedAttempt(attempt, context, [case_verdict, *verdicts], snapshot)


def _set_outcome_fields(
    attempt: Attempt, case_verdict: Verdict, case_results: list[CheckResult], unmet_results: list[CheckResult]
) -> None:
    attempt.state, attempt.outcome, attempt.checks_only = (
        AttemptState.JUDGED,
        case_verdict.result,
        not case_verdict.model,
    )
    attempt.failed_dimension = case_verdict.dimension if case_verdict.result == Result.FAIL else ""
    attempt.failed_stage = case_verdict.stage if case_verdict.result == Result.FAIL else ""
    results_by_part = {CASE_SHORTFALL_KEY: combine_results(check_result.result for check_result in case_results)}
    for check_result in unmet_results:
        results_by_part[check_result.check] = combine_results(
            [check_result.result, results_by_part.get(check_result.check, Result.PASS)]
        )
    attempt.shortfalls = {part: result for part, result in results_by_part.items() if result != Result.PASS}


def _set_health_fields(
    attempt: Attempt, case_results: list[CheckResult], required_results: list[CheckResult], verdicts: list[Verdict]
) -> None:
    due_results = [
        combine_results(check_result.result for check_result in case_results),
        *(check_result.result for check_result in required_results),
    ]
    attempt.verdicts_due, attempt.verdicts_given = len(due_results), len(due_results) - due_results.count(Result.ERROR)
    evaluated_results = [check_result.result for check_result in case_results] + [
        verdict.result for verdict in verdicts if verdict.criterion
    ]
    attempt.evaluator_errors = 0 if attempt.problem else evaluated_results.count(Result.ERROR)


def _derive_trace_state(merged_exchange: Exchange) -> TraceState:
    if not merged_exchange.trace_ids:
        return TraceState.NONE
    return TraceState.PARTIAL if merged_exchange.gaps else TraceState.WHOLE


def store_grades(grades: Sequence[GradedAttempt], *, replace_existing: bool = False) -> None:
    """Store `grades`. The caller must hold a transaction and the run's lock.

    An attempt whose conversation was erased meanwhile keeps only its outcome.
    """
    attempts = [grade.attempt for grade in grades]
    existing_ids = set(
        Attempt.objects.filter(pk__in=[attempt.pk for attempt in attempts]).values_list("conversation", flat=True)
    )
    save_attempts(attempts)
    grades = [grade for grade in grades if grade.context.conversation.pk in existing_ids]
    conversations = [grade.context.conversation for grade in grades]
    previous_verdicts = get_automated_verdicts().filter(conversation__in=conversations) if replace_existing else []
    replace_verdicts(list(previous_verdicts), [verdict for grade in grades for verdict in grade.verdicts])
    store_snapshots([grade.snapshot for grade in grades], update_watermark=True)
    if replace_existing:  # Human verdicts and feedback may have been added since the first judging.
        refresh_snapshots(conversations, judged_through=None)


def save_attempts(attempts: Sequence[Attempt], *extra_fields: str) -> None:
    # An upsert is several times faster than `bulk_update`.
    Attempt.objects.bulk_create(
        attempts, update_conflicts=True, unique_fields=["pk"], update_fields=[*_MUTABLE_ATTEMPT_FIELDS, *extra_fields]
    )


def _evaluate_criterion(criterion: Criterion, dialogue: Dialogue, turn: Exchange | None) -> list[CheckResult]:
    return [check_result] if (check_result := apply_criterion(criterion, dialogue, turn)) else []


def _evaluate_with_retries(evaluate: Callable[[], list[CheckResult]]) -> list[CheckResult]:
    """Retry a failed judge in this thread, since an attempt has no timer."""
    for try_count in range(1, MAX_TRIES):
        check_results = evaluate()
        if not (
            retry_afters := [
                error.retry_after for result in check_results if (error := result.model_error) and error.retryable
            ]
        ):
            return check_results
        delay = calculate_retry_delay(try_count, max(retry_afters), backoff_scale=RUN_BACKOFF_SCALE)
        time.sleep(min(MAX_RETRY_DELAY_SECONDS, delay))
    return evaluate()
