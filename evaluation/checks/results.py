"""The result of a check or a judge, and the rules for combining results."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from django.db.models import TextChoices

from conversations.encoding.text import to_text
from conversations.llm.exceptions import ModelError

STAGES = ("receive", "plan", "resolve", "execute", "render", "persist")
MAX_VALUE_LENGTH = 160


class Result(TextChoices):
    PASS = "pass", "Passed"
    FAIL = "fail", "Failed"
    ERROR = "error", "Could not be judged"


RESULTS_BY_SEVERITY: tuple[str, ...] = (Result.FAIL, Result.ERROR, Result.PASS)


class Evaluator(TextChoices):
    DETERMINISTIC = "deterministic", "Code check"
    SPAN = "span", "Trace check"
    JUDGE = "judge", "Model judge"
    SCENARIO_FIT = "scenario_fit", "Case fit"
    HUMAN = "human", "Reviewer"


@dataclass(slots=True)
class CheckResult:
    """The result of one check. `evidence` holds dicts with the fields of `rationale.schemas.Citation`.

    `is_vacuous` means that there was nothing to check, such as an order check on a reply with no table. A criterion
    then gives no verdict, while a case, which requested the check explicitly, uses `result`.
    """

    result: str
    expected: str
    actual: str = ""
    evidence: list[dict[str, Any]] = field(default_factory=list)
    is_vacuous: bool = False
    check: str = ""
    dimension: str = ""
    stage: str = ""
    model: str = ""
    # Set if a judge's call failed, or its answer was invalid.
    model_error: ModelError | None = None
    # True for an error that is listed in the subject's `not-checked` verdict, instead of getting its own.
    is_skipped: bool = False

    @property
    def reason(self) -> str:
        expected, actual = self.expected.rstrip("."), self.actual.rstrip(".")
        if self.result == Result.PASS:
            return f"Expected {expected}, and {actual or 'that held'}."
        return f"Expected {expected}, but {actual}."

    def to_dict(self) -> dict[str, Any]:
        names = ("check", "result", "reason", "dimension", "stage", "model", "evidence")
        return {name: value for name in names if (value := getattr(self, name))}


def build_check_result(
    condition: object, expected: str, actual: str, evidence: Iterable[dict[str, Any]] = ()
) -> CheckResult:
    """Return a passing result if `condition` is truthy, and otherwise a failure with `actual` and `evidence`."""
    return (
        CheckResult(Result.PASS, expected) if condition else CheckResult(Result.FAIL, expected, actual, list(evidence))
    )


def combine_results(results: Iterable[str]) -> str:
    """Return the most severe of `results`: a failure outranks an error, and a pass requires that all passed."""
    distinct_results = set(results)
    return next((result for result in RESULTS_BY_SEVERITY if result in distinct_results), Result.PASS)


def get_stage_index(stage: str) -> int:
    return STAGES.index(stage) if stage in STAGES else len(STAGES)


def select_worst_result(check_results: Iterable[CheckResult]) -> CheckResult:
    """Return the most severe of `check_results`. Break ties by preferring code to a model, then by stage."""
    check_results = list(check_results)
    if len(check_results) == 1:
        return check_results[0]
    worst_result = combine_results(candidate.result for candidate in check_results)
    return min(
        (candidate for candidate in check_results if candidate.result == worst_result),
        key=lambda candidate: (bool(candidate.model), get_stage_index(candidate.stage)),
    )


def format_value(value: Any, max_length: int = MAX_VALUE_LENGTH) -> str:
    """Format `value` for a reason: on one line, truncated to `max_length`, and quoted if it is a string."""
    text = "null" if value is None else " ".join(to_text(value)[: max_length * 4].split())
    text = text if len(text) <= max_length else f"{text[: max_length - 1]}…"
    return f"“{text}”" if isinstance(value, str) else text
