"""Judge L3 criteria one evidence window at a time, for conversations over the message limit."""

from collections.abc import Iterable

from evaluation.checks.dialogue import Dialogue
from evaluation.checks.registry import Check
from evaluation.checks.results import CheckResult, Evaluator, Result
from evaluation.judging.criteria import apply_criterion
from evaluation.models import Criterion, Layer

# Checks over all steps for which a failure in any subset of turns is a failure of the whole conversation.
PROHIBITION_CHECKS = ("no_loops", "no_step", "tool_not_called")
# A criterion that cannot be judged in windows needs the whole conversation in memory, on every pass.
MAX_SESSION_MESSAGES = 5_000


def exceeds_session_limit(message_count: int) -> bool:
    return message_count > MAX_SESSION_MESSAGES


def build_session_limit_error(criterion: Criterion) -> CheckResult:
    return CheckResult(
        Result.ERROR,
        f"“{criterion.name}” to be checked",
        f"the conversation has more than {MAX_SESSION_MESSAGES:,} messages, and this criterion needs all of them",
        dimension=criterion.dimension,
        stage=criterion.stage,
        is_skipped=not criterion.required,
    )


def can_judge_in_windows(criterion: Criterion) -> bool:
    """Return whether `criterion` is at L3 and one window is enough to prove that it fails."""
    if criterion.layer != Layer.SESSION or criterion.evaluator == Evaluator.JUDGE or criterion.applies_to:
        return False
    return all(map(_is_prohibition, criterion.parsed_checks))


def judge_windows(criterion: Criterion, windows: Iterable[Dialogue]) -> CheckResult:
    """Return the first failure of `criterion` in `windows`, or else an error.

    No pass is possible, since a violation may span more than a window. The stored error also records that the
    older windows were searched, so the next pass can skip them.
    """
    for window in windows:
        check_result = apply_criterion(criterion, window)
        if check_result and check_result.result == Result.FAIL:
            return check_result
    return CheckResult(
        Result.ERROR,
        f"“{criterion.name}” to be checked",
        "the conversation is too long to be checked as a whole; no part of it showed a failure",
        dimension=criterion.dimension,
        stage=criterion.stage,
    )


def _is_prohibition(check: Check) -> bool:
    scope = check.options.turn or check.definition.default_turn
    return scope == "every" or (scope == "all" and check.name in PROHIBITION_CHECKS)
