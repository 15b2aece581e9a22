"""Find what prevents a run from being published as a scorecard."""

from collections.abc import Sequence

from django.db.models import Exists, OuterRef, QuerySet
from pydantic import Field

from evaluation.checks.results import Result
from evaluation.models import Attempt, BatchKind, Review, Run, RunStatus
from evaluation.runs.metrics import AttemptRecord, calculate_health, load_attempt_records
from evaluation.schemas import OutputSchema


class Obstacles(OutputSchema):
    blocking: list[str] = Field(description="These make it a diagnostic run. No waiver changes that.")
    waivable: list[str] = Field(description="A waiver with a name and a reason lets these through.")


def find_unclassified_failures(run: Run) -> QuerySet[Attempt]:
    reviews = Review.objects.filter(conversation=OuterRef("conversation"))
    return run.attempts.filter(~Exists(reviews), outcome=Result.FAIL, conversation__isnull=False)


def find_publication_obstacles(run: Run, attempts: Sequence[AttemptRecord] | None = None) -> Obstacles:
    attempts = load_attempt_records(run) if attempts is None else attempts
    batch_case_count = run.batch.memberships.count()
    run_case_count = len({attempt.case__slug for attempt in attempts})
    expected_count = run_case_count * run.attempts_per_case
    outcome_count = sum(bool(attempt.outcome) for attempt in attempts)
    blocking_conditions = {
        f"the run is not finished ({run.get_status_display().lower()})": run.status != RunStatus.FINISHED,
        f"the batch is of kind {run.batch.kind}, not scorecard": run.batch.kind != BatchKind.SCORECARD,
        f"it covers {run_case_count:,} of the batch's {batch_case_count:,} cases": run_case_count != batch_case_count,
        "it names no build": not run.build,
        "it has no criteria": not run.criteria.exists(),
        f"{expected_count - outcome_count:,} of its {expected_count:,} attempts have no case-fit verdict": outcome_count
        != expected_count,
        "no attempt was judged, so there is no score": outcome_count
        and all(attempt.outcome == Result.ERROR for attempt in attempts),
    }
    waivable = []
    if problems := calculate_health(attempts).problems:
        waivable.append(f"it is unhealthy: {'; '.join(problems)}")
    if unclassified_count := find_unclassified_failures(run).count():
        waivable.append(f"failed attempts that nobody has classified: {unclassified_count:,}")
    if stale_count := run.attempts.filter(needs_trace=True, conversation__snapshot__stale_since__isnull=False).count():
        waivable.append(f"attempts whose evidence grew after they were judged (judge the run again): {stale_count:,}")
    return Obstacles(blocking=[reason for reason, applies in blocking_conditions.items() if applies], waivable=waivable)
