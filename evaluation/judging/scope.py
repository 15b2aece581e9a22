"""Decide which messages of a conversation a judging pass reads, and which conversation-level criteria it applies."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from conversations.db.batching import IN_CLAUSE_SIZE
from conversations.llm import client
from conversations.models import Conversation, Message
from conversations.selectors import count_messages_before
from evaluation.checks.llm_judge import RETRYABLE_PROBLEMS
from evaluation.checks.results import Evaluator, Result
from evaluation.judging.context import get_automated_verdicts, get_automated_verdicts_since
from evaluation.judging.sessions import can_judge_in_windows, exceeds_session_limit
from evaluation.models import AUTOMATED_PASS, Criterion, Layer, Snapshot, Verdict
from rationale.evidence.window import exceeds_limit, list_windows

UNFINISHED_REASON = "the later turns are still being judged"

# Verdict IDs by criterion slug and message ID, which is None at L3.
FailedCalls = dict[tuple[str, int | None], int]


class JudgingScope(NamedTuple):
    """The range that a pass reads: the evidence windows of the messages from `first_index` up to `stop_index`.

    `stop_index` is None at the end of the conversation. The stored verdicts of `kept_criterion_ids`, at L3, remain.
    """

    first_index: int = 0
    stop_index: int | None = None
    kept_criterion_ids: frozenset[int] = frozenset()


def select_failed_judge_verdicts() -> QuerySet[Verdict]:
    """Return the errors of judges whose call failed. An answer of "cannot tell" is final, and is not among them."""
    is_retryable = Q(*(Q(reason__contains=f", but {problem}") for problem in RETRYABLE_PROBLEMS), _connector=Q.OR)
    has_subject = Q(message=None) | Exists(Message.objects.filter(pk=OuterRef("message")))
    return get_automated_verdicts().filter(
        ~AUTOMATED_PASS, is_retryable, has_subject, evaluator=Evaluator.JUDGE, result=Result.ERROR
    )


def load_failed_calls(conversation: Conversation, criteria: Sequence[Criterion]) -> FailedCalls:
    """Return the failed calls that `criteria` can repeat, including those of their earlier versions."""
    layers_by_slug = {row.slug: row.layer for row in criteria if row.evaluator == Evaluator.JUDGE}
    if not (layers_by_slug and client.is_configured()):
        return {}
    verdicts = select_failed_judge_verdicts().filter(conversation=conversation)
    return {
        (slug, message_id): pk
        for pk, slug, layer, message_id in verdicts.values_list("pk", "criterion__slug", "layer", "message")
        if layers_by_slug.get(slug) == layer
    }


def build_due_filter(snapshot: Snapshot | None) -> Q:
    """Match the messages that are new or have new evidence since `snapshot`."""
    is_new = Q(pk__gt=snapshot.judged_through if snapshot else 0)
    return is_new | Q(created_at__gte=snapshot.stale_since) if snapshot and snapshot.stale_since else is_new


def find_scope(
    conversation: Conversation, criteria: Sequence[Criterion], failed_calls: FailedCalls, *, is_sliced: bool
) -> JudgingScope:
    """Return the scope of the next pass. With `is_sliced`, it holds one window's new turns, or its failed calls."""
    if not exceeds_limit(conversation.message_count):
        return JudgingScope()
    snapshot = getattr(conversation, "snapshot", None)
    session_criteria = [criterion for criterion in criteria if criterion.layer == Layer.SESSION]
    messages = conversation.messages.order_by("created_at", "pk")
    first_message = messages.filter(build_due_filter(snapshot)).first()
    failed_ids = [message_id for _, message_id in failed_calls if message_id]
    # A slice judges due turns first, and reads back to a failed call only once none is left.
    if failed_ids and not (is_sliced and (first_message or (snapshot and snapshot.stale_since))):
        is_pending = build_due_filter(snapshot) | Q(pk__in=failed_ids[:IN_CLAUSE_SIZE])
        first_message = messages.filter(is_pending).first()
    index = count_messages_before(first_message) if first_message else conversation.message_count - 1
    # One message earlier, since a changed trace with no reply may follow that message.
    first_index = max(index - 1, 0)
    stop_index = _find_stop_index(conversation, index) if is_sliced else None
    stored_verdicts = list(get_automated_verdicts_since([conversation.pk], None))
    verdicts_by_criterion_id = {verdict.criterion_id: verdict for verdict in stored_verdicts}
    windowed_ids = {criterion.pk for criterion in session_criteria if can_judge_in_windows(criterion)}
    # An L3 criterion has no verdict if it was created, edited or activated since the last pass.
    unread_ids = windowed_ids - verdicts_by_criterion_id.keys() if first_index else set()
    failures = {
        pk: verdict
        for pk, verdict in verdicts_by_criterion_id.items()
        if pk in windowed_ids and verdict.result == Result.FAIL
    }
    failed_criterion_ids = frozenset(filter(None, failures))
    if stop_index is not None:
        return JudgingScope(first_index, stop_index, failed_criterion_ids | unread_ids)
    needs_all_turns = len(windowed_ids) < len(session_criteria) and not exceeds_session_limit(
        conversation.message_count
    )
    if needs_all_turns or unread_ids:
        return JudgingScope()
    if failures and snapshot and snapshot.stale_since:
        # Late evidence can clear a failure, unless the failure predates the storage of the affected messages. After an
        # unfinished pass, those messages may precede `first_index`.
        stored_at = min(messages.values_list("modified_at", flat=True)[first_index:])
        if any(verdict.created_at >= stored_at for verdict in failures.values()) or any(
            UNFINISHED_REASON in verdict.reason for verdict in stored_verdicts
        ):
            return JudgingScope()
    return JudgingScope(first_index, None, failed_criterion_ids)


def _find_stop_index(conversation: Conversation, index: int) -> int | None:
    """Return the end of the window of the message at `index`, extended past the messages that share a timestamp."""
    stop_index = list_windows(index, conversation.message_count)[0].stop
    timestamps = conversation.messages.order_by("created_at", "pk").values_list("created_at", flat=True)
    for timestamp in timestamps[stop_index - 1 : stop_index] if stop_index < conversation.message_count else ():
        stop_index = conversation.messages.filter(created_at__lte=timestamp).count()
    return stop_index if stop_index < conversation.message_count else None
