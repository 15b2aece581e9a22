"""Judge a whole conversation against a case (layer L4)."""

from dataclasses import replace

from conversations.llm import client
from evaluation.checks.dialogue import Dialogue
from evaluation.checks.llm_judge import run_llm_judge
from evaluation.checks.registry import parse_checks
from evaluation.checks.results import CheckResult, Evaluator, Result, combine_results
from evaluation.judging.guard import parse_guard_reports
from evaluation.models import Case


def evaluate_case(case: Case, dialogue: Dialogue) -> list[CheckResult]:
    """Return the result of each check of `case`, plus the LLM judge's unless a check failed.

    The list is never empty: if nothing can be evaluated, it holds one error.
    """
    checks = case.parsed_checks
    check_results = _check_reply_was_sent(case, dialogue)
    if check_results:
        # Run only trace checks. Reply checks would all fail on an unsent reply, and hide the failing stage.
        checks = [check for check in checks if check.definition.evaluator == Evaluator.SPAN]
    check_results += [check.evaluate_conversation(dialogue, case.dimension) for check in checks]
    needs_judge = case.judge and case.expected.strip()
    if (
        needs_judge
        and client.is_configured()
        and combine_results(check_result.result for check_result in check_results) != Result.FAIL
    ):
        check_results.append(replace(run_llm_judge("scenario_fit", case.expected, dialogue), dimension=case.dimension))
    skip_reason = "no model key is set for a judge" if needs_judge else "it gives a judge nothing to read"
    return check_results or [CheckResult(Result.ERROR, "the case to be judged", f"it has no checks, and {skip_reason}")]


def _check_reply_was_sent(case: Case, dialogue: Dialogue) -> list[CheckResult]:
    """Return the failures for an empty or guard-blocked reply, which fails every case."""
    not_empty_result = parse_checks(["not_empty"])[0].evaluate_conversation(dialogue, case.dimension)
    if not_empty_result.result == Result.PASS:
        return []
    guard_failures = [
        replace(
            not_empty_result,
            actual=f"the guard blocked it. {report.reason}",
            dimension=report.dimension,
            stage=report.stage,
        )
        for turn in dialogue.replies
        for report in parse_guard_reports(turn)
        if report.result == Result.FAIL and not report.repaired
    ]
    return guard_failures or [not_empty_result]
