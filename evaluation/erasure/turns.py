"""Remove some turns of a conversation, with the Whys, verdicts, notes and replay cases that quote them."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from django.utils import timezone

from conversations.db.batching import iter_batches
from conversations.db.transactions import open_write_transaction, pause_between_transactions
from conversations.ingestion.service import format_trace_lock_name
from conversations.ingestion.turn_removal import RemovalCause, TurnRemoval
from conversations.models import EMPTY_RATIONALE_FIELDS, Conversation, Message, Origin
from conversations.privacy.attribution import AttributedTurn, load_attributed_turns
from conversations.signals import evidence_arrived_late, live_turns_recorded
from evaluation.batches.services import BATCHES_LOCK_NAME, erase_replay_cases
from evaluation.checks.results import Evaluator
from evaluation.judging.services import delete_withdrawn_verdicts
from evaluation.judging.snapshots import get_conversation_lock_name, refresh_snapshot
from evaluation.models import Feedback, Review, Snapshot, Verdict
from rationale.models import Grounding
from rationale.payloads import unpack_detail

TurnPredicate = Callable[[AttributedTurn], bool]


def remove_turns(
    conversation: Conversation,
    should_remove: TurnPredicate,
    cause: RemovalCause,
    *,
    delete_replays: Callable[[list[int]], object],
    before_delete: Callable[[TurnRemoval], None] = lambda removal: None,
    split_at: datetime | None = None,
) -> TurnRemoval | None:
    """Remove the turns that match `should_remove`. Return None, and change nothing, if none or all of them match.

    `delete_replays` gets the IDs of the conversations that replayed them. `before_delete` runs in the transaction.
    """
    # Plan outside the transaction: reading a long conversation would block ingestion on SQLite.
    if (removal := _plan_removal(conversation.pk, should_remove, split_at)) is None:
        return None
    # Delete replays first: after a crash, they can be found again only through the removed text.
    delete_replays(_erase_quoting_cases(removal))
    trace_locks = [format_trace_lock_name(conversation.agent.slug, trace_id) for trace_id in removal.trace_ids]
    with open_write_transaction(BATCHES_LOCK_NAME, get_conversation_lock_name(conversation), *trace_locks):
        # Lock the rows. Otherwise, on PostgreSQL, a concurrently inserted review or rationale lease fails the commit.
        current = Conversation.objects.filter(pk=conversation.pk).select_for_update().first()
        list(conversation.messages.select_for_update().values_list("pk"))
        if current is None or _get_version(current) != _get_version(removal.conversation):
            removal = _plan_removal(conversation.pk, should_remove, split_at)
        if removal is None:
            return None
        _erase_quoting_cases(removal)
        before_delete(removal)
        _remove_notes(removal)
        withdrawn_times = [*_withdraw_rationales(removal), *_withdraw_verdicts(removal)]
        removal.apply(cause)
        if Snapshot.objects.filter(pk=conversation.pk).exists():
            refresh_snapshot(conversation)
        if withdrawn_times:
            evidence_arrived_late.send(Message, since={conversation.pk: min(withdrawn_times)})
        if conversation.origin == Origin.LIVE:
            live_turns_recorded.send(Conversation, conversations=[conversation], recorded_at=timezone.now())
    pause_between_transactions()
    return removal


def _get_version(conversation: Conversation) -> tuple[int, int, datetime]:
    return conversation.revision, conversation.message_count, conversation.last_active_at


def _plan_removal(conversation_id: int, should_remove: TurnPredicate, split_at: datetime | None) -> TurnRemoval | None:
    if (conversation := Conversation.objects.select_related("agent").filter(pk=conversation_id).first()) is None:
        return None
    removed, retained = list[AttributedTurn](), list[AttributedTurn]()
    for turn in load_attributed_turns(conversation, split_at):
        (removed if should_remove(turn) else retained).append(turn)
    return TurnRemoval(conversation, removed, retained) if removed and retained else None


def _erase_quoting_cases(removal: TurnRemoval) -> list[int]:
    """Clear the replay cases if any copies a removed turn, and return the IDs of conversations that replayed them."""
    conversation = removal.conversation
    if not (cases := list(conversation.replays.filter(erased=False))):
        return list(Conversation.objects.filter(attempt__case__source=conversation).values_list("pk", flat=True))
    contents = conversation.messages.values_list("pk", "content")
    removed_contents = {content for pk, content in contents if pk in removal.message_ids}
    is_quoted = any(
        not removed_contents.isdisjoint(case.turns)
        or removal.removed_text.turns.has_distinctive_word([case.turns, case.expected, case.checks])
        for case in cases
    )
    return erase_replay_cases([conversation.pk]) if is_quoted else []


def _remove_notes(removal: TurnRemoval) -> None:
    """Delete the feedback on removed turns, and empty the comments and review notes that mention them."""
    conversation, finder = removal.conversation, removal.removed_text.turns
    messages = sorted(
        (row.created_at, row.pk) for turn in (*removal.removed_turns, *removal.retained_turns) for row in turn.messages
    )
    for feedback in Feedback.objects.filter(conversation=conversation):
        # Feedback on the whole conversation is from whoever had the last turn.
        index = max(bisect_right(messages, feedback.created_at, key=lambda message: message[0]) - 1, 0)
        if (feedback.message_id or (messages and messages[index][1])) in removal.message_ids or not messages:
            feedback.delete()
        elif finder.has_quote(feedback.comment):
            Feedback.objects.filter(pk=feedback.pk).update(comment=finder.remove_quotes(feedback.comment))
    for review in Review.objects.filter(conversation=conversation):
        if finder.has_distinctive_word(review.note):
            Review.objects.filter(pk=review.pk).update(note="")


def _withdraw_rationales(removal: TurnRemoval) -> list[datetime]:
    """Clear each retained Why that cites or quotes a removed turn, and return the times of their replies."""
    groundings = Grounding.objects.filter(
        message__conversation=removal.conversation, message__created_at__gte=removal.started_at
    )
    fields = ("message", "message__created_at", "message__rationale", "message__rationale_refusal_reason")
    times_by_id = {}
    for pk, created_at, text, reason, packed, token_count in groundings.values_list(
        *fields, "packed_detail", "output_tokens"
    ):
        if pk not in removal.message_ids:
            detail = unpack_detail(packed)
            prose = [text, reason, *(finding["summary"] for finding in detail.findings)]
            if _depends_on_removal(removal, list(detail), prose, is_paraphrase=token_count > 0):
                times_by_id[pk] = created_at
    for batch in iter_batches(times_by_id):
        Message.objects.filter(pk__in=batch).update(**EMPTY_RATIONALE_FIELDS)
        Grounding.objects.filter(pk__in=batch).delete()
    return list(times_by_id.values())


def _withdraw_verdicts(removal: TurnRemoval) -> list[datetime]:
    """Delete the verdicts on removed turns or that quote them, and return the times from which to judge again.

    A reviewer's verdict on a retained turn keeps its result, and loses its reason and evidence.
    """
    conversation = removal.conversation
    for batch in iter_batches(removal.message_ids):
        delete_withdrawn_verdicts({conversation.pk: batch})
    times_by_id = {row.pk: row.created_at for turn in removal.retained_turns for row in turn.messages}
    withdrawn_times = []
    verdicts = Verdict.objects.filter(conversation=conversation)
    for verdict in verdicts.exclude(reason="", evidence__isnull=True, findings__isnull=True):
        is_human = verdict.evaluator == Evaluator.HUMAN
        prose = [verdict.reason, *(finding.get("reason") for finding in verdict.findings or [])]
        is_paraphrase = is_human or bool(verdict.model)
        if not _depends_on_removal(removal, [verdict.evidence, verdict.findings], prose, is_paraphrase=is_paraphrase):
            continue
        if is_human:
            Verdict.objects.filter(pk=verdict.pk).update(reason="", evidence=None, findings=None)
            continue
        if verdict.current:
            withdrawn_times.append(times_by_id.get(verdict.message_id or 0, removal.retained_turns[-1].started_at))
        verdict.delete()
    return withdrawn_times


def _depends_on_removal(removal: TurnRemoval, detail: Any, prose: list[Any], *, is_paraphrase: bool) -> bool:
    """Return whether a citation in `detail` refers to removed text, or `prose` repeats it."""
    citations = list(_iter_citations([detail]))
    if any(removal.is_source_removed(citation["source"], str(citation["source_id"])) for citation in citations):
        return True
    removed = removal.removed_text
    if is_paraphrase:
        return removed.turns.has_distinctive_word(prose)
    # Code quotes a step only together with its citation, if it gives any.
    return (removed.messages if citations else removed.turns).has_quote(prose)


def _iter_citations(values: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for value in values:
        if isinstance(value, dict) and {"source", "source_id"} <= value.keys():
            yield value
        elif isinstance(value, dict | list):
            yield from _iter_citations(value.values() if isinstance(value, dict) else value)
