"""Replacement of messages, and updates to conversations, when a turn is rebuilt from its spans."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from uuid import uuid4

from django.db.models import Count, F, Max, Min

from conversations.db.batching import iter_batches
from conversations.ingestion.late_evidence import ReplyReplacement
from conversations.ingestion.span_merge import RebuiltTrace
from conversations.ingestion.writer import IngestionResult
from conversations.models import Agent, Conversation, Message, TraceSource, build_preview
from conversations.parsers.otlp.assemble import build_message_ids
from conversations.schemas import Role, Turn
from conversations.signals import conversations_merged, replies_replaced


@dataclass
class RebuildChanges:
    # Maps a conversation's primary key to the external ID of the conversation that now holds its rebuilt turn.
    affected_conversations: dict[int, str] = field(default_factory=dict)
    withdrawn_messages: list[tuple[Message, Turn]] = field(default_factory=list)


def withdraw_superseded_messages(rebuilt_traces: Iterable[RebuiltTrace]) -> RebuildChanges:
    """Withdraw the stored messages that `rebuilt_traces` supersede.

    A message with the same content and conversation is kept, with its Why. The others only release their external ID
    and trace ID here; `delete_withdrawn_messages` deletes them after their replacements are stored.
    """
    changes = RebuildChanges()
    for batch in iter_batches(
        rebuilt_trace
        for rebuilt_trace in rebuilt_traces
        if rebuilt_trace.replaced_row and rebuilt_trace.replaced_row.source == TraceSource.SPANS
    ):
        turns_by_message_key = {}
        for rebuilt_trace in batch:
            assert rebuilt_trace.replaced_row
            old_conversation = rebuilt_trace.replaced_row.conversation
            turns_by_message_key.update(
                {
                    (old_conversation.pk, external_id): (rebuilt_trace.turn, old_conversation)
                    for external_id in build_message_ids(rebuilt_trace.replaced_row.trace_id)
                }
            )
            if old_conversation.external_id != rebuilt_trace.turn.conversation:
                changes.affected_conversations[old_conversation.pk] = rebuilt_trace.turn.conversation
        conversation_ids, external_ids = map(set, zip(*turns_by_message_key, strict=True))
        for row in list(Message.objects.filter(conversation__in=conversation_ids, external_id__in=external_ids)):
            if (row.conversation_id, row.external_id) not in turns_by_message_key:
                continue
            turn, old_conversation = turns_by_message_key[row.conversation_id, row.external_id]
            new_message = next((message for message in turn.messages if message.external_id == row.external_id), None)
            has_moved = turn.conversation != old_conversation.external_id
            if new_message is None or new_message.content != row.content or has_moved:
                Message.objects.filter(pk=row.pk).update(external_id=uuid4().hex, trace_id=None)
                changes.withdrawn_messages.append((row, turn))
            elif (new_message.created_at, turn.end_user or None) != (row.created_at, row.end_user):
                Message.objects.filter(pk=row.pk).update(
                    created_at=new_message.created_at, end_user=turn.end_user or None
                )
            else:
                continue
            changes.affected_conversations[old_conversation.pk] = turn.conversation
    return changes


def delete_withdrawn_messages(
    agent: Agent, withdrawn_messages: list[tuple[Message, Turn]], result: IngestionResult
) -> None:
    """Send `replies_replaced`, delete `withdrawn_messages`, and subtract them from `result.message_count`."""
    for batch in iter_batches(withdrawn_messages):
        replies = [(row, turn) for row, turn in batch if row.trace_id]
        new_replies = Message.objects.filter(agent=agent, trace_id__in=[row.trace_id for row, _ in replies])
        reply_ids_by_trace_id = dict(new_replies.order_by("created_at", "pk").values_list("trace_id", "pk"))
        target_conversations = agent.conversations.filter(external_id__in=[turn.conversation for _, turn in replies])
        pks_by_external_id = dict(target_conversations.values_list("external_id", "pk"))
        replacements = [
            ReplyReplacement(row, pks_by_external_id[turn.conversation], reply_ids_by_trace_id.get(row.trace_id))
            for row, turn in replies
        ]
        replies_replaced.send(Message, replacements=replacements)
        Message.objects.filter(pk__in=[row.pk for row, _ in batch]).delete()
        result.message_count -= len(batch)


def refresh_conversations(agent: Agent, affected_conversations: dict[int, str], result: IngestionResult) -> None:
    """Recalculate the summary fields of `affected_conversations`, and delete those with no messages or traces."""
    target_ids_by_source_id: dict[int, int] = {}
    for pk, target_external_id in affected_conversations.items():
        conversation = Conversation(pk=pk)
        message_stats = conversation.messages.aggregate(
            count=Count("pk"), first=Min("created_at"), last=Max("created_at")
        )
        trace_stats = conversation.traces.aggregate(first=Min("started_at"), last=Max("started_at"))
        if timestamps := [
            stats[bound] for stats in (message_stats, trace_stats) for bound in ("first", "last") if stats[bound]
        ]:
            questions = conversation.messages.filter(role=Role.USER).order_by("created_at", "pk")
            Conversation.objects.filter(pk=pk).update(
                message_count=message_stats["count"],
                started_at=min(timestamps),
                last_active_at=max(timestamps),
                preview=build_preview(questions.values_list("content", flat=True).first() or ""),
                revision=F("revision") + 1,
            )
        else:
            target_ids_by_source_id[pk] = Conversation.objects.get(agent=agent, external_id=target_external_id).pk
    if target_ids_by_source_id:
        conversations_merged.send(Conversation, target_ids_by_source_id=target_ids_by_source_id)
    for pks in iter_batches(target_ids_by_source_id):
        Conversation.objects.filter(pk__in=pks).delete()
        result.conversation_count -= len(pks)
