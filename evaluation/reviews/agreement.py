"""Record human verdicts, and measure each evaluator's agreement with them."""

from collections import Counter, defaultdict
from typing import Literal, NamedTuple

from django.db.models import Q, QuerySet
from pydantic import Field

from conversations.db.transactions import open_write_transaction
from conversations.exceptions import CompassError
from conversations.schemas import InputSchema
from evaluation.checks.results import Evaluator, Result
from evaluation.judging.snapshots import get_conversation_lock_name, refresh_snapshot
from evaluation.models import NOT_CHECKED, Verdict
from evaluation.reviews.fields import NoteText
from evaluation.schemas import OutputSchema

MAX_RECENT_VERDICTS = 1_000


class _VerdictSubject(NamedTuple):
    """The fields that a human verdict shares with the automated verdict that it reviews."""

    conversation: int
    layer: str
    message: int | None
    criterion: int | None
    check_name: str
    case: int | None


class SecondOpinion(InputSchema):
    result: Literal["pass", "fail"]
    reason: NoteText = ""


class Agreement(OutputSchema):
    """The agreement between reviewers and one criterion version, as evaluated by one model or by code."""

    criterion: str
    criterion_version: int | None
    evaluator: Evaluator
    model: str
    compared: int
    agreed: int
    false_passes: int = Field(description="The evaluator passed and the reviewer failed.")
    false_fails: int
    kappa: float | None = Field(description="Cohen's kappa. Null if both always gave the same single result.")


def record_human_verdict(reviewed_verdict: Verdict, opinion: SecondOpinion, *, reviewer: str) -> Verdict:
    """Store `opinion` for the subject of `reviewed_verdict`. It affects the review queue, but never a run's score."""
    if reviewed_verdict.check_name == NOT_CHECKED:
        raise CompassError("this verdict lists checks that could not run, so it has no result to review")
    subject = {name: getattr(reviewed_verdict, name) for name in _VerdictSubject._fields}
    with open_write_transaction(get_conversation_lock_name(reviewed_verdict.conversation)):
        if not Verdict.objects.filter(pk=reviewed_verdict.pk, current=True).exists():
            raise CompassError("a later verdict has replaced this one")
        Verdict.objects.filter(**subject, evaluator=Evaluator.HUMAN).update(current=False)
        verdict = Verdict.objects.create(
            **subject,
            agent_id=reviewed_verdict.agent_id,
            evaluator=Evaluator.HUMAN,
            reviewer=reviewer[:150],
            dimension=reviewed_verdict.dimension,
            stage=reviewed_verdict.stage,
            **opinion.model_dump(),
        )
        refresh_snapshot(reviewed_verdict.conversation)
    return verdict


def calculate_agreements(verdicts: QuerySet[Verdict]) -> list[Agreement]:
    """Calculate each evaluator's agreement over the newest `MAX_RECENT_VERDICTS` human verdicts in `verdicts`."""
    human_verdicts = verdicts.filter(evaluator=Evaluator.HUMAN, current=True).order_by("-pk")[:MAX_RECENT_VERDICTS]
    human_results_by_subject = {
        _VerdictSubject(*subject_fields): result
        for *subject_fields, result in human_verdicts.values_list(*_VerdictSubject._fields, "result")
    }
    if not human_results_by_subject:
        return []
    conversation_ids = {subject.conversation for subject in human_results_by_subject}
    message_ids = {subject.message for subject in human_results_by_subject}
    candidates = Verdict.objects.filter(Q(message__in=message_ids) | Q(message=None), conversation__in=conversation_ids)
    automated_verdicts = candidates.filter(current=True).exclude(evaluator=Evaluator.HUMAN).exclude(result=Result.ERROR)
    confusion_matrices: dict[tuple[str, int | None, str, str], Counter[tuple[str, str]]] = defaultdict(Counter)
    for *subject_fields, slug, version, evaluator, model, result in automated_verdicts.values_list(
        *_VerdictSubject._fields, "criterion__slug", "criterion__version", "evaluator", "model", "result"
    ):
        if human_result := human_results_by_subject.get(subject := _VerdictSubject(*subject_fields)):
            confusion_matrices[slug or subject.check_name or "case-fit", version, evaluator, model][
                result, human_result
            ] += 1
    agreements = [
        Agreement(
            criterion=name,
            criterion_version=version,
            evaluator=Evaluator(evaluator),
            model=model,
            compared=counts.total(),
            agreed=counts["pass", "pass"] + counts["fail", "fail"],
            false_passes=counts["pass", "fail"],
            false_fails=counts["fail", "pass"],
            kappa=calculate_kappa(
                counts["pass", "pass"], counts["pass", "fail"], counts["fail", "pass"], counts["fail", "fail"]
            ),
        )
        for (name, version, evaluator, model), counts in confusion_matrices.items()
    ]
    return sorted(agreements, key=lambda agreement: (-agreement.compared, agreement.criterion))


def calculate_kappa(passes: int, false_passes: int, false_fails: int, fails: int) -> float | None:
    """Return Cohen's kappa for a 2x2 confusion matrix, or None if it is undefined.

    `passes` and `fails` count the verdicts on which the evaluator and the reviewer agree.
    """
    chance_disagreement = (passes + false_passes) * (false_passes + fails) + (passes + false_fails) * (
        false_fails + fails
    )
    return 2 * (passes * fails - false_passes * false_fails) / chance_disagreement if chance_disagreement else None
