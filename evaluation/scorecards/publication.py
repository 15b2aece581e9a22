"""Publish a run as a scorecard, and list a scorecard's history."""

from functools import partial

from django.db.models import QuerySet
from django.utils import timezone

from conversations.auth.audit import AuditAction, record_audit_event
from conversations.db.transactions import open_write_transaction
from conversations.encoding.text import sanitize_text
from conversations.exceptions import CompassError
from evaluation.models import Run, Scorecard, format_run_lock_name
from evaluation.runs.metrics import load_attempt_records
from evaluation.runs.readiness import find_publication_obstacles
from evaluation.runs.stored_figures import build_stored_figures, get_scorecard_version
from evaluation.scorecards.verification import build_audit_subject, calculate_content_hash, find_inconsistencies


class PublicationError(CompassError):
    """The run is diagnostic, or needs a waiver."""


def publish_scorecard(run: Run, *, published_by: str, waiver: str = "") -> Scorecard:
    """Publish `run`, or return its scorecard if it is already published."""
    with open_write_transaction(format_run_lock_name(run.pk)):
        if existing_scorecard := Scorecard.objects.filter(run=run).first():
            return existing_scorecard
        run.refresh_from_db()
        attempts, waiver = load_attempt_records(run), sanitize_text(waiver).strip()
        obstacles = find_publication_obstacles(run, attempts)
        if blocking_reasons := obstacles.blocking or find_inconsistencies(run):
            raise PublicationError(f"run {run.pk} is diagnostic and cannot be published: {'; '.join(blocking_reasons)}")
        if obstacles.waivable and not (waiver and published_by):
            raise PublicationError(f"run {run.pk} needs a waiver with a reason: {'; '.join(obstacles.waivable)}")
        same_build_runs = Run.objects.filter(agent=run.agent_id, batch__slug=run.batch.slug, build=run.build)
        figures = build_stored_figures(attempts)
        scorecard = Scorecard(
            run=run,
            published_by=published_by[:150],
            published_at=timezone.now(),
            waiver_reason=waiver if obstacles.waivable else "",
            waived=obstacles.waivable,
            other_runs=same_build_runs.exclude(pk=run.pk).count(),
            figures=figures,
            manifest=get_scorecard_version(figures).build_manifest(run, attempts),
        )
        scorecard.content_hash = calculate_content_hash(scorecard)
        scorecard.save()
        record_event = partial(
            record_audit_event, actor=published_by, agent_id=run.agent_id, subject=build_audit_subject(scorecard)
        )
        record_event(AuditAction.PUBLISHED, detail=scorecard.content_hash)
        if scorecard.waived:
            record_event(AuditAction.WAIVED, detail=waiver)
        return scorecard


def get_scorecard_history(scorecard: Scorecard) -> QuerySet[Scorecard]:
    """Return the scorecards of the same agent and batch up to and including `scorecard`, oldest first."""
    run = scorecard.run
    history = Scorecard.objects.filter(run__agent=run.agent_id, run__batch__slug=run.batch.slug, pk__lte=scorecard.pk)
    return history.select_related("run__batch", "run__agent").defer("manifest").order_by("pk")
