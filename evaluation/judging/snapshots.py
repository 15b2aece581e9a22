"""Summarize a conversation's verdicts and feedback as a snapshot with one signal."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef, Q, Subquery, Value
from django.db.models.functions import Coalesce, Least
from django.utils import timezone

from conversations.db.batching import iter_batches
from conversations.db.transactions import open_write_transaction
from conversations.ingestion.service import format_conversation_lock_name
from conversations.models import Conversation
from evaluation.checks.results import Evaluator, Result, get_stage_index
from evaluation.models import AUTOMATED_PASS, NOT_CHECKED, Feedback, Layer, Rating, Signal, Snapshot, Verdict
from rationale.evidence.truncation import truncate_at_word

SUMMARY_FIELDS = ["signal", "family", "dimension", "stage", "reason", "judged_at"]


def get_conversation_lock_name(conversation: Conversation) -> str:
    return format_conversation_lock_name(conversation.agent.slug, conversation.external_id)


def select_effective_verdicts(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """Return one verdict per subject of a conversation. A human verdict overrides the automated one."""
    human_last = sorted(verdicts, key=lambda verdict: verdict.evaluator == Evaluator.HUMAN)
    return list({verdict.subject_key: verdict for verdict in human_last}.values())


def build_snapshot(
    conversation: Conversation,
    verdicts: Iterable[Verdict],
    *,
    has_negative_feedback: bool = False,
    has_passed: bool = False,
) -> Snapshot:
    """Build an unsaved snapshot.

    In order of precedence, the signal comes from a non-advisory failure, negative feedback, an advisory failure, an
    error that needs review, a check that could not run, and a pass. `has_passed` stands for passes not in `verdicts`.
    """
    snapshot = Snapshot(conversation_id=conversation.pk, agent_id=conversation.agent_id, judged_at=timezone.now())
    effective_verdicts = select_effective_verdicts(verdicts)
    failures = [verdict for verdict in effective_verdicts if verdict.result == Result.FAIL]
    errors = [
        verdict for verdict in effective_verdicts if verdict.result == Result.ERROR and verdict.layer != Layer.GUARD
    ]
    cause = min(failures, key=_get_failure_sort_key, default=None) or next(filter(_needs_review, errors), None)
    if cause and failures and not cause.is_advisory:
        snapshot.signal = Signal.FAILURE
    elif has_negative_feedback:
        snapshot.signal, snapshot.family = Signal.NEEDS_REVIEW, "negative-feedback"
        snapshot.reason = "The user gave a reply a thumbs down."
        return snapshot
    elif cause:
        snapshot.signal = Signal.NEEDS_REVIEW
    else:
        has_passed = has_passed or any(verdict.result == Result.PASS for verdict in effective_verdicts)
        snapshot.signal = Signal.PASS if has_passed and not errors else Signal.UNCHECKED
        snapshot.reason = truncate_at_word(errors[0].display_reason, 300) if errors else ""
        return snapshot
    snapshot.family = _format_family(cause) if failures else "not-judged"
    snapshot.dimension, snapshot.stage = cause.dimension, cause.stage
    snapshot.reason = truncate_at_word(cause.display_reason, 300)
    return snapshot


def refresh_snapshot(conversation: Conversation, *, judged_through: int | None = None) -> None:
    """Rebuild the snapshot from stored verdicts and feedback, without judging."""
    with open_write_transaction(get_conversation_lock_name(conversation)):
        refresh_snapshots(
            [conversation], judged_through=None if judged_through is None else {conversation.pk: judged_through}
        )


def refresh_snapshots(
    conversations: Sequence[Conversation],
    *,
    judged_through: Mapping[int, int] | None,
    stale_since: Mapping[int, datetime | None] | None = None,
) -> None:
    """Rebuild the snapshots of `conversations`. The caller must hold their locks.

    After a judging pass, `judged_through` maps each conversation ID to the last message ID that was judged, and
    `stale_since` to the timestamp from which messages must be judged again.
    """
    conversation_ids = [conversation.pk for conversation in conversations]
    verdicts = Verdict.objects.filter(conversation__in=conversation_ids, current=True)
    has_passed = Exists(Verdict.objects.filter(AUTOMATED_PASS, conversation=OuterRef("pk"), current=True))
    # An agent that sends no traces has a `NOT_CHECKED` verdict on every turn, and the first is enough for the signal.
    not_checked = Verdict.objects.filter(
        ~AUTOMATED_PASS, conversation=OuterRef("pk"), current=True, check_name=NOT_CHECKED
    )
    summaries = Conversation.objects.filter(pk__in=conversation_ids).values_list(
        "pk", has_passed, Subquery(not_checked.order_by("pk").values("pk")[:1])
    )
    passing_ids = {pk for pk, is_passing, _ in summaries if is_passing}
    verdicts = verdicts.filter(~Q(check_name=NOT_CHECKED) | Q(pk__in=[pk for *_, pk in summaries if pk]))
    verdicts_by_conversation_id = defaultdict(list)
    for verdict in verdicts.exclude(AUTOMATED_PASS).prefetch_related("criterion").order_by("pk"):
        verdicts_by_conversation_id[verdict.conversation_id].append(verdict)
    feedback = Feedback.objects.filter(conversation__in=conversation_ids).order_by("pk")
    latest_ratings = {
        (pk, message_id): rating for pk, message_id, rating in feedback.values_list("conversation", "message", "rating")
    }
    negative_feedback_ids = {pk for (pk, _), rating in latest_ratings.items() if rating == Rating.DOWN}
    snapshots = [
        build_snapshot(
            conversation,
            verdicts_by_conversation_id[conversation.pk],
            has_negative_feedback=conversation.pk in negative_feedback_ids,
            has_passed=conversation.pk in passing_ids,
        )
        for conversation in conversations
    ]
    for snapshot in snapshots:
        snapshot.judged_through = judged_through[snapshot.pk] if judged_through else 0
        snapshot.stale_since = stale_since[snapshot.pk] if stale_since else None
    store_snapshots(snapshots, update_watermark=judged_through is not None)


def store_snapshots(snapshots: Sequence[Snapshot], *, update_watermark: bool) -> None:
    """Upsert `snapshots`. With `update_watermark`, also overwrite `judged_through` and `stale_since`."""
    fields = [*SUMMARY_FIELDS, "judged_through", "stale_since"] if update_watermark else SUMMARY_FIELDS
    Snapshot.objects.bulk_create(snapshots, update_conflicts=True, unique_fields=["conversation"], update_fields=fields)


def mark_snapshots_stale(since: Mapping[int, datetime], **_: Any) -> None:
    """Move each snapshot's `stale_since` back to the time of its late evidence, so the next pass restarts there."""
    for chunk in iter_batches(since):
        for pk in list(Snapshot.objects.filter(pk__in=chunk).values_list("pk", flat=True)):
            timestamp = Value(since[pk])
            Snapshot.objects.filter(pk=pk).update(stale_since=Least(Coalesce("stale_since", timestamp), timestamp))


def _needs_review(error: Verdict) -> bool:
    """Return whether an operator demanded the missing result: it is a case's, a judge's or a required criterion's."""
    is_required = bool(error.criterion and error.criterion.required)
    return is_required or error.layer == Layer.CASE_FIT or error.evaluator == Evaluator.JUDGE


def _get_failure_sort_key(verdict: Verdict) -> tuple[bool, bool, int]:
    """Return a sort key that puts case fit first, then non-advisory failures, then earlier stages."""
    return verdict.layer != Layer.CASE_FIT, verdict.is_advisory, get_stage_index(verdict.stage)


def _format_family(verdict: Verdict) -> str:
    if verdict.layer == Layer.CASE_FIT:
        return f"case-fit/{verdict.dimension}".rstrip("/")
    return f"guard/{verdict.name}" if verdict.layer == Layer.GUARD else verdict.name
