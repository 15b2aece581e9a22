from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.utils import timezone

from conversations import schemas
from conversations.db.batching import iter_batches
from conversations.db.bulk_sql import build_row, find_rows, insert_rows
from conversations.encoding.search_text import build_search_text
from conversations.exceptions import ConflictError
from conversations.ingestion.admission import ResendComparer
from conversations.ingestion.late_evidence import reset_refused_rationales
from conversations.ingestion.span_merge import DroppedParts, SpanMerge
from conversations.ingestion.traces import TraceWrite, store_traces
from conversations.models import Conversation, Message, Origin, Participant, Trace, build_preview
from conversations.privacy.copies import CopyRemover
from conversations.schemas import Role, StepType, Turn
from conversations.selectors import StoredTraces
from conversations.signals import live_turns_recorded

REMOVED_TURNS_GAP = "earlier turns were removed by erasure or retention"


@dataclass
class RecordedTurn:
    conversation: Conversation
    messages: list[Message]
    dropped: DroppedParts | None = None

    @property
    def was_erased(self) -> bool:
        """Return whether the whole turn was dropped, in which case `conversation` is not a stored row."""
        return bool(self.dropped and self.dropped.is_whole_turn)


@dataclass
class IngestionResult:
    """The rows of each turn, in input order, and the net numbers of rows created."""

    turns: list[RecordedTurn] = field(default_factory=list)
    conversation_count: int = 0
    message_count: int = 0
    trace_count: int = 0
    # Spans rejected because their trace had reached `MAX_STEPS_PER_TRACE`.
    rejected_span_count: int = 0
    # The spans, and the turns in whole or in part, that were dropped because of an erasure.
    erased_span_count: int = 0
    erased_turn_count: int = 0


class TurnWriter:
    """Compares one agent's turns with the stored rows, and writes the new data in a fixed number of queries."""

    def __init__(
        self, merge: SpanMerge, origin: Origin, erased_thread_ids: Collection[str], resends: ResendComparer
    ) -> None:
        """`erased_thread_ids` holds the external IDs of the conversations that an end user was erased from."""
        self.erased_thread_ids, self.resends = erased_thread_ids, resends
        self.agent, self.origin, self.rebuilt_traces = merge.agent, origin, merge.rebuilt_traces
        self.turns = merge.ingestion_input.turns + [
            rebuilt_trace.turn for rebuilt_trace in merge.rebuilt_traces.values()
        ]
        self.now = timezone.now()
        self.conversations_by_external_id: dict[str, Conversation] = {}
        self.messages_by_key: dict[tuple[str, str], Message] = {}
        # A conversation is given by its external ID if it is in this batch, and otherwise by its primary key.
        self.conversations_by_trace_id: dict[str, int | str] = {}
        self.reply_times_by_trace_id: dict[str, datetime] = {}
        self.stored_traces: list[Trace] = []
        self.new_messages: list[Message] = []
        self.new_traces: dict[str, TraceWrite] = {}
        # The IDs of the new traces that may repeat removed turns, by conversation external ID.
        self.trace_ids_to_clean: dict[str, list[str]] = {}
        # A new conversation has no primary key until it is inserted, so `conversation_id` is assigned afterwards.
        self.rows_with_conversations: list[tuple[Message | Trace, Conversation]] = []
        self.changed_conversations: dict[str, Conversation] = {}
        self.late_evidence_since: dict[str, datetime] = {}
        # (conversation external ID, end user) pairs, for end users other than a conversation's first.
        self.participants: set[tuple[str, str]] = set()
        self._load_stored_rows(merge.known_trace_ids)

    def store_turns(self, result: IngestionResult) -> list[RecordedTurn]:
        """Write the turns, add the numbers of new rows to `result`, and return the rows of each turn."""
        stored_traces = StoredTraces(self.stored_traces)
        # Turns without timestamps get distinct ones, so that a trace without a reply keeps its order.
        rows = [
            self._add_turn(turn, self.now + timedelta(microseconds=index), stored_traces)
            for index, turn in enumerate(self.turns)
        ]
        late_since_by_pk = {
            self.changed_conversations[external_id].pk: since for external_id, since in self.late_evidence_since.items()
        }
        for external_id in self.late_evidence_since:
            self.changed_conversations[external_id].revision += 1
        result.conversation_count += sum(row.pk is None for row in self.changed_conversations.values())
        result.message_count += len(self.new_messages)
        result.trace_count += len(self.new_traces) - sum(
            rebuilt_trace.replaced_row is not None for rebuilt_trace in self.rebuilt_traces.values()
        )
        insert_rows(
            list(self.changed_conversations.values()),
            unique_fields=["external_id", "agent"],
            update_fields=[
                "is_test",
                "end_user",
                "started_at",
                "last_active_at",
                "message_count",
                "preview",
                "revision",
            ],
        )
        for row, conversation in self.rows_with_conversations:
            row.conversation_id = conversation.pk
        insert_rows(self.new_messages)
        if self.participants:
            Participant.objects.bulk_create(
                (
                    Participant(conversation=self.changed_conversations[external_id], end_user=end_user)
                    for external_id, end_user in self.participants
                ),
                ignore_conflicts=True,
            )
        self._remove_copies()
        store_traces(self.agent, list(self.new_traces.values()))
        reset_refused_rationales(late_since_by_pk)
        if self.origin == Origin.LIVE:
            live_turns_recorded.send(
                Conversation, conversations=self.changed_conversations.values(), recorded_at=timezone.now()
            )
        return rows

    def _remove_copies(self) -> None:
        """Clean the new traces of conversations that lost turns: their sender may still have those in its history."""
        for external_id, trace_ids in self.trace_ids_to_clean.items():
            messages = self.conversations_by_external_id[external_id].messages
            writes = [self.new_traces[trace_id] for trace_id in trace_ids]
            has_model_input = any(
                trace.history
                or spans
                or any(step.call or (step.input and step.type == StepType.LLM_CALL) for step in trace.steps)
                for _, trace, spans in writes
            )
            contents = messages.values_list("content", flat=True) if has_model_input else ()
            retained_messages = {content.strip() for content in contents}
            for row, trace, spans in writes:
                remover = CopyRemover(trace, retained_messages, None)
                cleaned_trace = remover.clean_trace()
                cleaned_trace.gaps = list(dict.fromkeys([REMOVED_TURNS_GAP, *trace.gaps]))
                self.new_traces[trace.trace_id] = (row, cleaned_trace, list(map(remover.clean_span, spans)))

    def _load_stored_rows(self, known_trace_ids: set[str]) -> None:
        conversation_keys = {(turn.conversation, self.agent.pk) for turn in self.turns}
        self.conversations_by_external_id = {
            row.external_id: row for row in find_rows(Conversation, ["external_id", "agent_id"], conversation_keys)
        }
        external_ids_by_pk = {row.pk: external_id for external_id, row in self.conversations_by_external_id.items()}
        self.previous_last_active_at = {
            external_id: row.last_active_at for external_id, row in self.conversations_by_external_id.items()
        }
        message_keys = {
            (self.conversations_by_external_id[turn.conversation].pk, message.external_id)
            for turn in self.turns
            if turn.conversation in self.conversations_by_external_id
            for message in turn.messages
        }
        for row in find_rows(Message, ["conversation_id", "external_id"], message_keys):
            self.messages_by_key[external_ids_by_pk[row.conversation_id], row.external_id] = row
        sent_trace_ids = {turn.trace.trace_id for turn in self.turns if turn.trace}
        referenced_trace_ids = {trace_id for turn in self.turns for trace_id in turn.trace_ids} & known_trace_ids
        for batch in iter_batches(referenced_trace_ids - self.rebuilt_traces.keys()):
            for trace in Trace.objects.filter(agent=self.agent, trace_id__in=batch):
                self.conversations_by_trace_id[trace.trace_id] = external_ids_by_pk.get(
                    trace.conversation_id, trace.conversation_id
                )
                if trace.trace_id in sent_trace_ids:
                    self.stored_traces.append(trace)
        for batch in iter_batches(referenced_trace_ids):
            replies = Message.objects.filter(agent=self.agent, trace_id__in=batch)
            for trace_id, conversation_id, created_at in replies.values_list("trace_id", "conversation", "created_at"):
                assert trace_id
                self.conversations_by_trace_id[trace_id] = external_ids_by_pk.get(conversation_id, conversation_id)
                self.reply_times_by_trace_id[trace_id] = min(
                    created_at, self.reply_times_by_trace_id.get(trace_id, created_at)
                )

    def _add_turn(self, turn: Turn, received_at: datetime, stored_traces: StoredTraces) -> RecordedTurn:
        for trace_id in turn.trace_ids:
            if self.conversations_by_trace_id.setdefault(trace_id, turn.conversation) != turn.conversation:
                raise ConflictError(f"trace {trace_id!r} belongs to another conversation than {turn.conversation!r}")
        # A message without `created_at` takes the timestamp of a neighbouring message that has one.
        timestamp = next((message.created_at for message in turn.messages if message.created_at), received_at)
        if turn.trace and not turn.messages:
            timestamp = next((step.started_at for step in turn.trace.steps if step.started_at), received_at)
        conversation = self.conversations_by_external_id.get(turn.conversation) or self._create_conversation(
            turn, timestamp
        )
        rows = []
        for message in turn.messages:
            timestamp = message.created_at or timestamp
            rows.append(self._add_message(turn, conversation, message, timestamp))
        if turn.trace:
            self._add_trace(turn, conversation, turn.trace, timestamp, stored_traces)
        return RecordedTurn(conversation, rows)

    def _create_conversation(self, turn: Turn, timestamp: datetime) -> Conversation:
        conversation = self.conversations_by_external_id[turn.conversation] = Conversation(
            agent=self.agent,
            external_id=turn.conversation,
            origin=self.origin,
            started_at=timestamp,
            last_active_at=timestamp,
            turns_removed_at=self.now if turn.conversation in self.erased_thread_ids else None,
        )
        return conversation

    def _add_message(
        self, turn: Turn, conversation: Conversation, message: schemas.Message, timestamp: datetime
    ) -> Message:
        if row := self.messages_by_key.get((turn.conversation, message.external_id)):
            stored = row.to_schema().model_copy(update={"created_at": message.created_at and row.created_at})
            record_name = f"message {message.external_id!r} of conversation {turn.conversation!r}"
            self.resends.add_pair(self.agent, stored, message, record_name)
            return row
        row = self.messages_by_key[turn.conversation, message.external_id] = build_row(
            Message,
            agent_id=self.agent.pk,
            external_id=message.external_id,
            role=message.role,
            kind=message.kind,
            content=message.content,
            spaced_content=build_search_text(message.content),
            trace_id=message.trace_id,
            trigger=message.trigger,
            channel=message.channel,
            end_user=turn.end_user or None,
            artifacts=message.artifacts or None,
            created_at=timestamp,
            modified_at=self.now,
            is_imported=self.origin == Origin.IMPORTED,
        )
        self.new_messages.append(row)
        self.rows_with_conversations.append((row, conversation))
        if message.trace_id:
            self.reply_times_by_trace_id.setdefault(message.trace_id, timestamp)
        conversation.message_count += 1
        if message.role == Role.USER and (not conversation.preview or timestamp < conversation.started_at):
            conversation.preview = build_preview(message.content)
        self._update_conversation(turn, conversation, timestamp)
        return row

    def _add_trace(
        self,
        turn: Turn,
        conversation: Conversation,
        trace: schemas.Trace,
        timestamp: datetime,
        stored_traces: StoredTraces,
    ) -> None:
        existing_trace = (
            self.new_traces[trace.trace_id][1]
            if trace.trace_id in self.new_traces
            else stored_traces.get(trace.trace_id)
        )
        if existing_trace is None:
            timestamp = self.reply_times_by_trace_id.get(trace.trace_id, timestamp)
            row, spans = build_row(Trace, started_at=timestamp, end_user=turn.end_user or None), []
            if rebuilt_trace := self.rebuilt_traces.get(trace.trace_id):
                row.source, spans = rebuilt_trace.source, rebuilt_trace.spans
                if rebuilt_trace.replaced_row:
                    row.end_user = row.end_user or rebuilt_trace.replaced_row.end_user
            self.new_traces[trace.trace_id] = (row, trace, spans)
            if conversation.turns_removed_at:
                self.trace_ids_to_clean.setdefault(turn.conversation, []).append(trace.trace_id)
            self.rows_with_conversations.append((row, conversation))
            self._update_conversation(turn, conversation, timestamp)
        # A trace that lost its copies of removed turns no longer equals what its sender has.
        elif not conversation.turns_removed_at:
            self.resends.add_pair(self.agent, existing_trace, trace, f"trace {trace.trace_id!r}")

    def _update_conversation(self, turn: Turn, conversation: Conversation, timestamp: datetime) -> None:
        external_id = turn.conversation
        self.changed_conversations[external_id] = conversation
        conversation.is_test = conversation.is_test or turn.is_test or self.origin == Origin.RUN
        conversation.end_user = conversation.end_user or turn.end_user
        if turn.end_user and turn.end_user != conversation.end_user:
            self.participants.add((external_id, turn.end_user))
        conversation.started_at = min(conversation.started_at, timestamp)
        conversation.last_active_at = max(conversation.last_active_at, timestamp)
        if external_id in self.previous_last_active_at and timestamp <= self.previous_last_active_at[external_id]:
            self.late_evidence_since[external_id] = min(timestamp, self.late_evidence_since.get(external_id, timestamp))
