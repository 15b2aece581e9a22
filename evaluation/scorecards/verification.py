"""Verify that a published scorecard still matches its attempts."""

from datetime import UTC

from django.db.models import Exists, OuterRef

from conversations.auth.audit import AuditAction
from conversations.models import AuditEvent
from conversations.storage.versioning import UnsupportedVersionError
from evaluation.judging.context import get_automated_verdicts
from evaluation.models import Layer, Run, Scorecard, hash_json
from evaluation.runs.metrics import load_attempt_records
from evaluation.runs.stored_figures import get_scorecard_version, verify_stored_figures

MAX_REPORTED_PROBLEMS = 5


def verify_scorecard(scorecard: Scorecard) -> list[str]:
    """Return the mismatches between `scorecard` and its hash, audit event and attempts. Empty means verified."""
    run = Run.objects.select_related("batch", "agent").get(pk=scorecard.run_id)
    attempts = load_attempt_records(run)
    problems = (
        ["its content does not fit its hash"] if calculate_content_hash(scorecard) != scorecard.content_hash else []
    )
    publish_events = AuditEvent.objects.filter(action=AuditAction.PUBLISHED, subject=build_audit_subject(scorecard))
    if not publish_events.filter(detail=scorecard.content_hash).exists():
        problems.append("its hash is not the one in the audit trail")
    try:
        manifest = get_scorecard_version(scorecard.figures).build_manifest(run, attempts)
        # The run may have finished under an earlier version than the one that published it.
        stored_figures = [scorecard.figures] if run.figures is None else [scorecard.figures, run.figures]
        figures_match = all(verify_stored_figures(figures, attempts) for figures in stored_figures)
    except UnsupportedVersionError as error:
        return [*problems, str(error)]
    problems += [f"the stored {part} changed" for part in manifest if manifest[part] != scorecard.manifest.get(part)]
    if not figures_match:
        problems.append("its figures are not those that its attempts give")
    return problems + find_inconsistencies(run)


def build_audit_subject(scorecard: Scorecard) -> str:
    return f"scorecard {scorecard.pk} of run {scorecard.run_id}"


def find_inconsistencies(run: Run) -> list[str]:
    """Check the verdicts and cases, which the manifest does not copy, against the outcomes and digests that it does.

    Erased rows are skipped, since they have no content to check.
    """
    verdicts = get_automated_verdicts().filter(layer=Layer.CASE_FIT)
    matching_verdicts = verdicts.filter(
        conversation=OuterRef("conversation"), result=OuterRef("outcome"), case=OuterRef("case")
    )
    mismatched_attempt_ids = run.attempts.filter(~Exists(matching_verdicts), conversation__isnull=False).values_list(
        "pk", flat=True
    )
    cases = run.batch.cases.select_related("scenario").iterator()
    edited_cases = [
        case for case in cases if case.digest != case.calculate_content_digest() and (not case.erased or case.turns)
    ]
    return [
        *(f"attempt {pk} disagrees with its case-fit verdict" for pk in mismatched_attempt_ids[:MAX_REPORTED_PROBLEMS]),
        *(f"the case {case} was edited in place" for case in edited_cases[:MAX_REPORTED_PROBLEMS]),
    ]


def calculate_content_hash(scorecard: Scorecard) -> str:
    publication_fields = [
        scorecard.published_by,
        scorecard.published_at.astimezone(UTC).isoformat(),
        scorecard.waiver_reason,
        scorecard.waived,
    ]
    return hash_json(
        [str(scorecard.run_id), publication_fields, scorecard.other_runs, scorecard.figures, scorecard.manifest]
    )
