"""Serialize a run and its attempts for the API and the management commands."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import Field

from conversations.models import Message
from evaluation.checks.results import Result
from evaluation.judging.context import get_automated_verdicts
from evaluation.models import PROBLEM_MESSAGE_ID, Attempt, AttemptState, Layer, Run, RunStatus, TargetKind, TraceState
from evaluation.runs.comparison import RunResults, build_run_results
from evaluation.runs.metrics import Figures, compute_figures, load_attempt_records
from evaluation.runs.readiness import Obstacles, find_publication_obstacles
from evaluation.runs.services import get_run_progress
from evaluation.schemas import OutputSchema


class RunMetadata(OutputSchema):
    id: str
    agent: str
    batch: str
    batch_id: str
    batch_version: int
    build: str
    purpose: str
    target: str
    target_kind: TargetKind
    attempts_per_case: int
    status: RunStatus
    stopped_because: str
    times_judged: int
    started_by: str
    created_at: datetime
    finished_at: datetime | None
    scorecard_id: str | None

    @staticmethod
    def from_run(run: Run) -> "RunMetadata":
        scorecard = getattr(run, "scorecard", None)
        return RunMetadata.from_row(
            run,
            agent=run.agent.slug,
            batch=run.batch.slug,
            batch_version=run.batch.version,
            target=run.target_label,
            scorecard_id=scorecard and str(scorecard.pk),
        )


class RunSummary(RunMetadata):
    figures: Figures | None = Field(description="Null while the run is under way.")


class RunReport(RunMetadata, Figures, RunResults):
    progress: dict[str, int]
    obstacles: Obstacles = Field(description="What stands between the run and publication.")


class AttemptReport(OutputSchema):
    id: str
    case: str
    case_id: str
    number: int
    conversation_id: str | None
    page: str | None = Field(description="The path of its case file.")
    state: AttemptState
    outcome: Result | None
    reason: str
    failed_dimension: str
    failed_stage: str
    checks_only: bool
    problem: str
    problem_detail: str = Field(description="The end of the traceback, or what the target sent.")
    trace: TraceState
    duration_ms: int | None


def build_run_report(run: Run) -> RunReport:
    run.refresh_from_db()
    attempts = load_attempt_records(run)
    fields = dict(RunMetadata.from_run(run)) | dict(compute_figures(attempts)) | dict(build_run_results(run, attempts))
    return RunReport(**fields, progress=get_run_progress(run), obstacles=find_publication_obstacles(run, attempts))


def build_attempt_reports(attempts: Iterable[Attempt]) -> list[AttemptReport]:
    """Serialize at most a few thousand `attempts`, loaded with `select_related("case", "conversation")`."""
    attempts = list(attempts)
    case_verdicts = get_automated_verdicts().filter(
        layer=Layer.CASE_FIT, conversation__in=[attempt.conversation_id for attempt in attempts]
    )
    reasons_by_conversation = dict(case_verdicts.values_list("conversation", "reason"))
    problem_conversation_ids = [attempt.conversation_id for attempt in attempts if attempt.problem]
    audit_messages = Message.objects.filter(conversation__in=problem_conversation_ids, external_id=PROBLEM_MESSAGE_ID)
    details_by_conversation = {
        pk: content.partition("\n\n")[2] for pk, content in audit_messages.values_list("conversation", "content")
    }

    def build_report(attempt: Attempt) -> AttemptReport:
        reason = reasons_by_conversation.get(attempt.conversation_id or 0, "Its conversation was erased.")
        return AttemptReport.from_row(
            attempt,
            case=attempt.case.slug,
            page=attempt.conversation and attempt.conversation.get_absolute_url(),
            outcome=attempt.outcome or None,
            problem_detail=details_by_conversation.get(attempt.conversation_id or 0, ""),
            reason=reason if attempt.outcome else "Not judged.",
        )

    return [build_report(attempt) for attempt in attempts]
