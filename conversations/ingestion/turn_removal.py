"""Remove some turns of a conversation, with their copies in the traces that follow. Erasure and retention share it."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.utils import timezone

from conversations import schemas
from conversations.db.batching import iter_batches
from conversations.encoding.text import to_text
from conversations.ingestion.rebuild import refresh_conversations
from conversations.ingestion.traces import store_traces
from conversations.ingestion.writer import IngestionResult
from conversations.models import Conversation, Message, Participant, Trace
from conversations.parsers.otlp.spans import Span
from conversations.privacy.attribution import ERASED_GAP_PREFIX, EXPIRED_GAP_PREFIX, AttributedTurn
from conversations.privacy.copies import CopyRemover, RemovedText
from conversations.privacy.quotes import QuoteFinder, iter_strings
from conversations.schemas import Role, StepType
from conversations.selectors import StoredTraces
from conversations.storage.payloads import pack_trace

TRACES_PER_BATCH = 200


@dataclass(frozen=True)
class RemovalCause:
    trace_id_prefix: str
    gap: str


ERASURE = RemovalCause(ERASED_GAP_PREFIX, "turns were erased")
RETENTION = RemovalCause(EXPIRED_GAP_PREFIX, "turns were removed when they passed the retention age")


class TurnRemoval:
    """A plan that the constructor computes without writing, and that `apply` stores."""

    def __init__(
        self, conversation: Conversation, removed: Sequence[AttributedTurn], retained: Sequence[AttributedTurn]
    ) -> None:
        self.conversation, self.removed_turns, self.retained_turns = conversation, removed, retained
        self.started_at = removed[0].started_at
        self.message_ids = {row.pk for turn in removed for row in turn.messages}
        self.external_ids = {row.external_id for turn in removed for row in turn.messages}
        self.trace_ids = {row.trace_id for turn in removed for row in turn.traces}
        self.trace_ids |= {row.trace_id for turn in removed for row in turn.messages if row.trace_id}
        self._trace_pks = [row.pk for turn in removed for row in turn.traces]
        messages = list(conversation.messages.only("conversation", "role", "content", "trigger", "artifacts"))
        self._retained_messages = {row.content.strip() for row in messages if row.pk not in self.message_ids}
        self.removed_text = self._collect_removed_text([row for row in messages if row.pk in self.message_ids])
        # The `source_id` of each citable text that changes in a retained trace.
        self._changed_sources: set[tuple[str, str]] = set()
        self._cleaned_traces = list(self._clean_later_traces())

    def is_source_removed(self, source: str, source_id: str) -> bool:
        """Return whether the text that a citation refers to is removed or changed."""
        if source == "message":
            return source_id in self.external_ids
        trace_id = source_id if source == "prompt" else source_id.rpartition("/")[0]
        return not self.trace_ids.isdisjoint([source_id, trace_id]) or (source, source_id) in self._changed_sources

    def apply(self, cause: RemovalCause) -> None:
        """Store the plan. The caller holds the conversation's lock, and has deleted the rows that refer to messages."""
        conversation = self.conversation
        for batch in iter_batches(self.message_ids):
            Message.objects.filter(pk__in=batch).delete()
        for batch in iter_batches(self._trace_pks):
            Trace.objects.filter(pk__in=batch).delete()
        for traces in iter_batches(self._cleaned_traces, TRACES_PER_BATCH):
            store_traces(conversation.agent, traces)
        self._declare_gap(cause)
        self._store_end_users()
        Conversation.objects.filter(pk=conversation.pk).update(turns_removed_at=timezone.now())
        refresh_conversations(conversation.agent, {conversation.pk: conversation.external_id}, IngestionResult())

    def _collect_removed_text(self, messages: list[Message]) -> RemovedText:
        step_values: list[Any] = []
        # A reply repeats its prompt and results. Those words are not the person's, and later turns may get them too.
        reply_sources: list[Any] = []
        for index, (_, trace, _) in enumerate(_iter_traces(self._trace_pks)):
            for step in trace.steps:
                step_values += step.text, step.input, step.output, step.error
                if step.type in (StepType.TOOL_CALL, StepType.RETRIEVAL):
                    reply_sources.append(step.output)
            # A later prompt may already quote the removed replies.
            reply_sources += [] if index else [trace.system_prompt]
        end_users = {name for turn in self.removed_turns for name in turn.end_users}
        end_users -= {name for turn in self.retained_turns for name in turn.end_users}
        questions = [*end_users, *iter_strings([_list_values(row) for row in messages if row.role == Role.USER])]
        replies = list(iter_strings([_list_values(row) for row in messages if row.role != Role.USER]))
        removed = RemovedText(QuoteFinder(), QuoteFinder())
        removed.messages.add_texts(questions, self._retained_messages)
        removed.messages.add_texts(replies, [*self._retained_messages, *iter_strings(reply_sources)])
        step_texts = [*iter_strings(step_values), *map(to_text, step_values)]
        removed.turns.add_texts([*questions, *replies, *step_texts], self._retained_messages)
        return removed

    def _clean_later_traces(self) -> Iterator[tuple[Trace, schemas.Trace, list[Span]]]:
        later_pks = [
            row.pk
            for turn in self.retained_turns
            for row in turn.traces
            if max(row.started_at, turn.messages[-1].created_at if turn.messages else row.started_at) >= self.started_at
        ]
        for row, trace, stored_traces in _iter_traces(later_pks):
            remover = CopyRemover(trace, self._retained_messages, self.removed_text)
            spans = stored_traces.decode_spans(row, trace)
            cleaned_trace, cleaned_spans = remover.clean_trace(), list(map(remover.clean_span, spans))
            # `Span` compares by identity, so compare the stored form.
            if cleaned_trace != trace or (spans and pack_trace(trace, cleaned_spans) != pack_trace(trace, spans)):
                self._changed_sources.update(_iter_changed_sources(trace, cleaned_trace))
                yield row, cleaned_trace, cleaned_spans

    def _declare_gap(self, cause: RemovalCause) -> None:
        """Store a placeholder trace with a gap, so that a later reply is not accused of repeating a removed value."""
        conversation = self.conversation
        trace_id = cause.trace_id_prefix + hashlib.sha256(conversation.external_id.encode()).hexdigest()[:16]
        first_retained_at = self.retained_turns[0].started_at
        # No earlier than the retained turns, because it would keep the conversation's start in the past.
        started_at = max(self.started_at, first_retained_at) - timedelta(microseconds=1)
        conversation.traces.filter(started_at__lt=first_retained_at, trace_id__startswith=ERASED_GAP_PREFIX).update(
            started_at=first_retained_at - timedelta(microseconds=1)
        )
        placeholders = conversation.traces.filter(trace_id__startswith=cause.trace_id_prefix)
        if cause is ERASURE:
            started_at = min([started_at, *placeholders.values_list("started_at", flat=True)])
        placeholders.delete()
        row = Trace(conversation=conversation, started_at=started_at)
        store_traces(conversation.agent, [(row, schemas.Trace(trace_id=trace_id, gaps=[cause.gap]), [])])

    def _store_end_users(self) -> None:
        """Name the end user on each retained row whose attribution depended on a removed turn."""
        conversation = self.conversation
        end_users = list(dict.fromkeys(name for turn in self.retained_turns for name in turn.end_users))
        if not conversation.participants.exists() and end_users in ([], [conversation.end_user]):
            return
        for turn in self.retained_turns:
            rows: list[Message | Trace] = [*turn.messages, *turn.traces]
            if turn.end_users and not any(row.end_user for row in rows):
                for row in rows:
                    type(row).objects.filter(pk=row.pk).update(end_user=turn.end_users[0])
        Conversation.objects.filter(pk=conversation.pk).update(end_user=end_users[0] if end_users else "")
        conversation.participants.all().delete()
        Participant.objects.bulk_create(Participant(conversation=conversation, end_user=name) for name in end_users[1:])


def _list_values(message: Message) -> list[Any]:
    return [message.content, message.trigger, message.artifacts]


def _iter_traces(pks: Sequence[int]) -> Iterator[tuple[Trace, schemas.Trace, StoredTraces]]:
    for batch in iter_batches(pks, TRACES_PER_BATCH):
        stored_traces = StoredTraces(Trace.objects.filter(pk__in=batch).order_by("started_at", "pk"))
        yield from ((row, stored_traces.decode_row(row), stored_traces) for row in stored_traces.rows.values())


def _iter_changed_sources(old: schemas.Trace, new: schemas.Trace) -> Iterator[tuple[str, str]]:
    """Yield the `source` and `source_id` that a citation of each changed text would have."""
    if old.system_prompt != new.system_prompt:
        yield "prompt", old.trace_id
    for number, (old_entry, new_entry) in enumerate(zip(old.history, new.history, strict=True), start=1):
        if old_entry.content != new_entry.content:
            yield "history", f"{old.trace_id}/{number}"
    for (step_id, old_step), new_step in zip(old.iter_steps_with_ids(), new.steps, strict=True):
        if any(getattr(old_step, part) != getattr(new_step, part) for part in ("text", "input", "output", "error")):
            yield old_step.type.value, step_id
