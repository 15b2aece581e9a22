"""Convert a benchmark's reward to a case fit. The reward sets the result; reference actions only suggest a cause."""

import re
from copy import copy

from conversations.schemas import Step, StepType
from evaluation.checks.dialogue import Dialogue, cite_step
from evaluation.checks.matching import find_mismatch
from evaluation.checks.results import CheckResult, Result, format_value
from evaluation.checks.trace import extract_step_error
from evaluation.models import Case

SOLVED_EXPECTATION = "the task to be solved"
# The reward compares the final database state, which tools with these names do not modify.
_READ_ONLY_TOOL_NAME = re.compile(r"(?:get|find|search|list|check|calculate|think|transfer_to_human)(?:_|$)")


def derive_case_fit(case: Case, reward: float, dialogue: Dialogue) -> CheckResult:
    if reward >= 1 - 1e-6:
        return CheckResult(Result.PASS, SOLVED_EXPECTATION, "the benchmark's reward is 1", check="reward")
    failure = _find_likely_cause(case, dialogue)
    failure.actual, failure.check = f"{failure.actual}; the benchmark's reward is {reward:g}", "reward"
    return failure


def _find_likely_cause(case: Case, dialogue: Dialogue) -> CheckResult:
    """Return a failure for the first missing or wrong reference action, else extra action, else missing statement."""
    checks = case.parsed_checks
    unmatched_checks = [
        check for check in checks if check.name == "tool_called" and not _READ_ONLY_TOOL_NAME.match(check.settings.name)
    ]
    unmatched_steps = []
    for step_id, step in dialogue.merged_exchange.steps:
        if not _is_successful_write(step):
            continue
        matching_checks = (
            check
            for check in unmatched_checks
            if check.settings.matches_name_and_type(step) and not find_mismatch(check.settings.input, step.input)
        )
        if matching_check := next(matching_checks, None):
            unmatched_checks.remove(matching_check)
        else:
            unmatched_steps.append((step_id, step))
    if unmatched_checks:
        # Exclude calls that match another reference action: they are not incorrect attempts at this one.
        remaining_exchange = copy(dialogue.merged_exchange)
        remaining_exchange.steps = unmatched_steps
        action_result = unmatched_checks[0].evaluate_turn(remaining_exchange)
        action_result.result, action_result.dimension = (
            Result.FAIL,
            "wrong_arguments" if action_result.evidence else "missing_action",
        )
        if not action_result.evidence:
            action_result.actual = "no such call succeeded"
        return action_result
    if unmatched_steps:
        step_id, step = unmatched_steps[0]
        actual = f"it also called {step.name} with {format_value(step.input, 70)}"
        evidence = [cite_step(step_id, step, "input")]
        return CheckResult(
            Result.FAIL,
            "no change beyond the reference actions",
            actual,
            evidence,
            dimension="extra_action",
            stage="execute",
        )
    for check in checks:
        if (
            check.name == "contains"
            and (statement_result := check.evaluate_conversation(dialogue)).result == Result.FAIL
        ):
            statement_result.dimension = "missing_statement"
            return statement_result
    return CheckResult(
        Result.FAIL, SOLVED_EXPECTATION, "its calls match the reference actions, so the cause is elsewhere"
    )


def _is_successful_write(step: Step) -> bool:
    return (
        step.type == StepType.TOOL_CALL and not _READ_ONLY_TOOL_NAME.match(step.name) and not extract_step_error(step)
    )
