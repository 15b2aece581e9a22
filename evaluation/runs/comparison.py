"""Compare two runs case by case, on the cases and required criteria that they share."""

from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Literal

from pydantic import Field

from evaluation.checks.results import combine_results
from evaluation.models import Run
from evaluation.runs.metrics import AttemptRecord, Proportion, count_outcomes, load_attempt_records
from evaluation.runs.statistics import calculate_paired_interval
from evaluation.schemas import OutputSchema


class CaseResult(OutputSchema):
    case: str
    digest: str
    dimension: str = ""
    outcomes: list[Literal["pass", "fail", "error", ""]]
    shortfalls: list[dict[str, str]] = Field(description="For each attempt, the parts that did not pass.")


class UsedCriterion(OutputSchema):
    slug: str
    version: int
    digest: str
    required: bool


class RunResults(OutputSchema):
    """The data that a comparison needs. A run's JSON includes it, so a baseline may come from another installation."""

    id: str
    criteria: list[UsedCriterion]
    results: list[CaseResult]
    read_by_a_judge: bool = Field(False, description="Whether a model judged any attempt's case fit.")


class Change(OutputSchema):
    case: str
    before: Proportion
    after: Proportion


class Comparison(OutputSchema):
    baseline: str
    shared_cases: int = Field(description="The same case in both runs, and judged in both.")
    fixed: list[Change] = Field(description="Cases whose pass rate rose.")
    broken: list[Change] = Field(description="Cases whose pass rate fell.")
    unchanged: int
    difference: Proportion | None = Field(description="The mean change in a shared case's pass rate.")
    interval: tuple[Proportion, Proportion] | None
    notes: list[str]
    summary: str


def build_run_results(run: Run, attempts: Sequence[AttemptRecord] | None = None) -> RunResults:
    results_by_case: dict[str, CaseResult] = {}
    attempts = load_attempt_records(run) if attempts is None else attempts
    for attempt in attempts:
        if attempt.case__slug not in results_by_case:
            labels = {"case": attempt.case__slug, "digest": attempt.case__digest, "dimension": attempt.case__dimension}
            results_by_case[attempt.case__slug] = CaseResult(**labels, outcomes=[], shortfalls=[])
        results_by_case[attempt.case__slug].outcomes.append(attempt.outcome)  # type: ignore[arg-type]
        results_by_case[attempt.case__slug].shortfalls.append(attempt.shortfalls)
    criteria = [UsedCriterion(**row) for row in run.criteria.order_by("slug").values(*UsedCriterion.model_fields)]
    used_model_judge = any(attempt.outcome and not attempt.checks_only for attempt in attempts)
    return RunResults(
        id=str(run.pk), criteria=criteria, results=list(results_by_case.values()), read_by_a_judge=used_model_judge
    )


def compare_runs(baseline: Run, run: Run) -> Comparison:
    return compare_results(build_run_results(baseline), build_run_results(run))


def compare_results(before: RunResults, after: RunResults) -> Comparison:
    """Compare the pass rates of the cases that have the same slug and digest, and were judged, in both runs."""
    old_criteria = {(criterion.slug, criterion.digest) for criterion in before.criteria}
    new_criteria = {(criterion.slug, criterion.digest) for criterion in after.criteria}
    ignored_slugs = {slug for slug, _ in old_criteria ^ new_criteria}
    old_rates = {(case.case, case.digest): _calculate_pass_rate(case, ignored_slugs) for case in before.results}
    new_rates = {(case.case, case.digest): _calculate_pass_rate(case, ignored_slugs) for case in after.results}
    shared_rates = {
        slug: (old_rates[slug, digest], rate)
        for (slug, digest), rate in new_rates.items()
        if (slug, digest) in old_rates
    }
    judged_rates = {
        slug: (old_rate, new_rate)
        for slug, (old_rate, new_rate) in shared_rates.items()
        if old_rate is not None and new_rate is not None
    }
    changes = [
        Change(case=slug, before=old_rate, after=new_rate) for slug, (old_rate, new_rate) in judged_rates.items()
    ]
    exclusions = {
        "cases that differ or are in one run only": len({slug for slug, _ in old_rates.keys() ^ new_rates.keys()}),
        "cases not judged in both runs": len(shared_rates) - len(judged_rates),
        "criteria that differ": ", ".join(sorted(ignored_slugs)),
    }
    notes = [f"Left out, {label}: {value}" for label, value in exclusions.items() if value]
    if before.read_by_a_judge != after.read_by_a_judge:
        run_label = "the baseline" if before.read_by_a_judge else "this run"
        notes.append(f"A model judge read only {run_label}, so a change may be the judging's and not the agent's")
    differences = [new_rate - old_rate for old_rate, new_rate in judged_rates.values()]
    fixed = [change for change in changes if change.after > change.before]
    broken = [change for change in changes if change.after < change.before]
    difference, interval = (fmean(differences), calculate_paired_interval(differences)) if changes else (None, None)
    summary = "No case was judged in both runs"
    if difference is not None and interval:
        summary = (
            f"{100 * difference:+.1f} points (95% interval {100 * interval[0]:+.1f} to {100 * interval[1]:+.1f}) "
            f"over {len(changes):,} shared cases: {len(fixed):,} fixed, {len(broken):,} broken"
        )
    return Comparison(
        baseline=before.id,
        shared_cases=len(changes),
        fixed=fixed,
        broken=broken,
        unchanged=len(changes) - len(fixed) - len(broken),
        difference=difference,
        interval=interval,
        notes=notes,
        summary=summary,
    )


def _calculate_pass_rate(case: CaseResult, ignored_slugs: Collection[str]) -> float | None:
    """Return the pass rate of `case` without the criteria in `ignored_slugs`, or None if no attempt was judged."""
    counts = count_outcomes(
        combine_results(result for part, result in shortfalls.items() if part not in ignored_slugs)
        if shortfalls
        else outcome
        for outcome, shortfalls in zip(case.outcomes, case.shortfalls, strict=False)
    )
    return counts.passed / counts.judged if counts.judged else None
