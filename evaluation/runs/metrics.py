"""Calculate a run's product score and run health from its attempts alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from evaluation.checks.results import Result
from evaluation.models import AttemptState, Run, TraceState
from evaluation.runs import statistics
from evaluation.runs.statistics import OutcomeCounts
from evaluation.schemas import OutputSchema

# Rounded, so that a scorecard recomputes to the same figures on any machine.
Proportion = Annotated[float, AfterValidator(lambda proportion: round(proportion, 9))]


class AttemptRecord(NamedTuple):
    """The attempt columns that figures and scorecards are calculated from. Field names are ORM lookups."""

    pk: int
    case__slug: str
    case__digest: str
    case__dimension: str
    number: int
    state: str
    outcome: str
    shortfalls: dict[str, str]
    failed_dimension: str
    failed_stage: str
    checks_only: bool
    problem: str
    needs_trace: bool
    trace: str
    verdicts_due: int
    verdicts_given: int
    evaluator_errors: int


class Score(OutputSchema):
    cases: int
    attempts: int
    passed: int
    failed: int
    unjudged: int
    score: Proportion | None = Field(description="Passed out of judged attempts; null with nothing judged.")
    interval: tuple[Proportion, Proportion] | None
    lowest: Proportion | None = Field(description="The score if every unjudged attempt failed. Gates use this.")
    highest: Proportion | None
    summary: str = Field(description="The score with its counts, which go wherever it goes.")


class Health(OutputSchema):
    healthy: bool
    trace_coverage: Proportion | None = Field(
        description="Null when the target sends no traces and no check needs one."
    )
    verdict_coverage: Proportion
    evaluator_errors: int
    valid_responses: Proportion
    problems: list[str]


class FailureGroup(OutputSchema):
    dimension: str
    stage: str
    attempts: int


class Figures(Score):
    pass_k: dict[str, Proportion]
    flaky: list[str]
    checks_only: int = Field(description="Judged attempts that no model judge read.")
    dimensions: dict[str, Score] = Field(description="By the dimension of each case.")
    failure_groups: list[FailureGroup] = Field(description="Failed attempts, by the check that decided each.")
    health: Health


def load_attempt_records(run: Run) -> list[AttemptRecord]:
    return [AttemptRecord(*row) for row in run.attempts.order_by("pk").values_list(*AttemptRecord._fields)]


def compute_figures(attempts: Sequence[AttemptRecord]) -> Figures:
    counts_by_case = _count_outcomes_by_case(attempts)
    case_counts = list(counts_by_case.values())
    attempts_by_dimension = defaultdict(list)
    for attempt in attempts:
        attempts_by_dimension[attempt.case__dimension].append(attempt)
    failure_counts = Counter(
        (attempt.failed_dimension, attempt.failed_stage) for attempt in attempts if attempt.outcome == Result.FAIL
    )
    max_judged_count = max((counts.judged for counts in case_counts), default=0)
    return Figures(
        **dict(_build_score(case_counts)),
        pass_k={str(k): statistics.calculate_pass_k(case_counts, k) or 0.0 for k in range(1, max_judged_count + 1)},
        flaky=[slug for slug, counts in counts_by_case.items() if counts.is_flaky],
        checks_only=sum(attempt.checks_only for attempt in attempts if attempt.outcome in (Result.PASS, Result.FAIL)),
        dimensions={
            name: _build_score(list(_count_outcomes_by_case(group).values()))
            for name, group in sorted(attempts_by_dimension.items())
            if name
        },
        failure_groups=[
            FailureGroup(dimension=dimension, stage=stage, attempts=count)
            for (dimension, stage), count in failure_counts.most_common()
        ],
        health=calculate_health(attempts),
    )


def count_outcomes(outcomes: Iterable[str]) -> OutcomeCounts:
    counts = Counter(outcomes)
    passed_count, failed_count = counts[Result.PASS], counts[Result.FAIL]
    return OutcomeCounts(passed_count, failed_count, counts.total() - passed_count - failed_count)


def _count_outcomes_by_case(attempts: Iterable[AttemptRecord]) -> dict[str, OutcomeCounts]:
    outcomes_by_case = defaultdict(list)
    for attempt in attempts:
        outcomes_by_case[attempt.case__slug].append(attempt.outcome)
    return {slug: count_outcomes(outcomes) for slug, outcomes in outcomes_by_case.items()}


def _build_score(cases: Sequence[OutcomeCounts]) -> Score:
    totals, score = statistics.sum_counts(cases), statistics.calculate_score(cases)
    lowest, highest = statistics.calculate_score_bounds(cases) or (None, None)
    cases_text = f"{len(cases):,} case{'s' * (len(cases) != 1)}"
    if score is None:
        summary = f"No score: none of {totals.unjudged:,} attempts judged, {cases_text}"
    else:
        unjudged_text = f"{totals.unjudged:,} unjudged (so {lowest:.1%} to {highest:.1%}), " if totals.unjudged else ""
        summary = (
            f"{score:.1%}: {totals.passed:,} of {totals.judged:,} judged attempts passed, {unjudged_text}{cases_text}"
        )
    return Score(
        cases=len(cases),
        attempts=sum(totals),
        **totals._asdict(),
        score=score,
        interval=statistics.calculate_score_interval(cases),
        lowest=lowest,
        highest=highest,
        summary=summary,
    )


def calculate_health(attempts: Sequence[AttemptRecord]) -> Health:
    answered_attempts = [
        attempt for attempt in attempts if attempt.state != AttemptState.PENDING and not attempt.problem
    ]
    judged_attempts = [attempt for attempt in answered_attempts if attempt.state == AttemptState.JUDGED]
    uses_traces = any(attempt.needs_trace or attempt.trace != TraceState.NONE for attempt in judged_attempts)
    untraced_count = sum(attempt.trace != TraceState.WHOLE for attempt in judged_attempts) if uses_traces else 0
    due_count = sum(attempt.verdicts_due for attempt in attempts)
    given_count = sum(attempt.verdicts_given for attempt in attempts)
    error_count = sum(attempt.evaluator_errors for attempt in attempts)
    counts_by_problem = {
        "attempts unjudged": sum(attempt.outcome not in (Result.PASS, Result.FAIL) for attempt in attempts),
        **Counter(f"invalid responses ({attempt.problem})" for attempt in attempts if attempt.problem),
        "attempts with a missing or incomplete trace": untraced_count,
        "required verdicts missing": due_count - given_count,
        "evaluator errors": error_count,
    }
    problems = [f"{problem}: {count:,}" for problem, count in counts_by_problem.items() if count]
    return Health(
        healthy=bool(attempts) and not problems,
        trace_coverage=1 - untraced_count / len(judged_attempts) if uses_traces else None,
        verdict_coverage=given_count / due_count if due_count else 0,
        evaluator_errors=error_count,
        valid_responses=len(answered_attempts) / len(attempts) if attempts else 0,
        problems=problems,
    )
