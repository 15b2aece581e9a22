"""Queries that load stored conversations and traces as `schemas` values."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TypeVar

from django.db.models import Q
from pydantic import Field

from conversations import schemas
from conversations.db.batching import iter_batches
from conversations.models import Conversation, Message, Participant, Trace, TraceSource
from conversations.parsers.otlp.model_calls import attach_model_calls
from conversations.parsers.otlp.spans import Span
from conversations.prompts.store import StoredPrompts
from conversations.schemas import Transcript
from conversations.storage.payloads import decode_history

_Row = TypeVar("_Row", Message, Trace)


class StoredTraces(Mapping[str, schemas.Trace]):
    """A mapping of trace ID to trace that decodes on each access, so that a long conversation uses little memory."""

    def __init__(self, rows: Iterable[Trace]) -> None:
        self._all_rows = list(rows)
        self.rows = {row.trace_id: row for row in self._all_rows}

    @cached_property
    def prompts(self) -> StoredPrompts:
        return StoredPrompts(
            pk for row in self._all_rows for pk in (row.prompt_id, row.tools_id, row.history_id, row.call_prompts_id)
        )

    def __getitem__(self, trace_id: str) -> schemas.Trace:
        return self.decode_row(self.rows[trace_id])

    def decode_row(self, row: Trace) -> schemas.Trace:
        """Decode `row`. Unlike a lookup by trace ID, this is safe for rows of several agents, whose IDs may collide."""
        payload = row.read_payload()
        trace = schemas.Trace.model_construct(
            trace_id=row.trace_id,
            system_prompt=self.prompts.read_text(row.prompt_id) if row.prompt_id else None,
            tools=self.prompts.read_items(row.tools_id),
            history=decode_history(self.prompts.read_items(row.history_id)),
            steps=payload.decode_steps(),
            gaps=payload.gaps,
        )
        if payload.has_calls:
            payload.restore_calls(trace, self.prompts.read_items(row.call_prompts_id))
        return trace

    def decode_spans(self, row: Trace, trace: schemas.Trace) -> list[Span]:
        """Decode the spans of `row`, whose decoded form is `trace`."""
        return row.read_payload().decode_spans(trace, self.prompts.read_items(row.call_prompts_id))

    def decode_with_calls(self, row: Trace) -> schemas.Trace:
        """Decode `row`, with the `call` of each step that was made from a span too."""
        trace = self.decode_row(row)
        if row.source == TraceSource.SENT:
            return trace
        return attach_model_calls(trace, self.decode_spans(row, trace))

    def read_system_prompt(self, trace_id: str) -> str | None:
        prompt_id = self.rows[trace_id].prompt_id
        return self.prompts.read_text(prompt_id) if prompt_id else None

    def decode_without_prompts(self, trace_id: str) -> schemas.Trace:
        """Decode only the steps and gaps of a trace, which costs far less than reassembling a long prompt."""
        payload = self.rows[trace_id].read_payload()
        return schemas.Trace.model_construct(
            trace_id=trace_id, history=[], tools=[], steps=payload.decode_steps(), gaps=payload.gaps
        )

    def __contains__(self, trace_id: object) -> bool:
        return trace_id in self.rows

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


def build_end_user_filter(end_users: Collection[str]) -> Q:
    """Return a filter for the conversations in which any of `end_users` wrote."""
    # SQLite uses a partial index only if the query repeats its condition.
    condition = ~Q(end_user="") & Q(end_user__in=end_users)
    joined_ids = list(Participant.objects.filter(end_user__in=end_users).values_list("conversation", flat=True))
    if not joined_ids:
        return condition
    return Q(pk__in=[*joined_ids, *Conversation.objects.filter(condition).values_list("pk", flat=True)])


def load_transcript(conversation: Conversation) -> Transcript:
    return load_transcripts([conversation.pk])[conversation.pk][1]


def load_transcripts(
    conversation_ids: Collection[int], *, with_traces: bool = True
) -> dict[int, tuple[list[Message], Transcript]]:
    """Load each conversation's message rows and transcript in four queries. The transcripts make no further queries."""
    messages_by_conversation, traces_by_conversation = defaultdict(list), defaultdict(list)
    for message in Message.objects.filter(conversation__in=conversation_ids).order_by("created_at", "pk"):
        messages_by_conversation[message.conversation_id].append(message)
    trace_rows = (
        list(Trace.objects.filter(conversation__in=conversation_ids).order_by("started_at", "pk"))
        if with_traces
        else []
    )
    for trace in trace_rows:
        traces_by_conversation[trace.conversation_id].append(trace)
    prompts = StoredTraces(trace_rows).prompts
    transcripts_by_id = {}
    for pk in conversation_ids:
        message_rows, stored_traces = messages_by_conversation[pk], StoredTraces(traces_by_conversation[pk])
        stored_traces.prompts = prompts
        unanswered_trace_ids = group_unanswered_traces(message_rows, stored_traces.rows.values())
        transcripts_by_id[pk] = (
            message_rows,
            Transcript([row.to_schema() for row in message_rows], stored_traces, unanswered_trace_ids),
        )
    return transcripts_by_id


def count_messages_before(message: Message) -> int:
    """Return the index of `message` in its conversation."""
    candidates = Message.objects.filter(conversation=message.conversation_id, created_at__lte=message.created_at)
    return candidates.filter(Q(created_at__lt=message.created_at) | Q(pk__lt=message.pk)).count()


def load_transcript_range(
    conversation: Conversation, start: int, stop: int | None = None
) -> tuple[list[Message], Transcript]:
    """Load the message rows with indexes from `start` up to `stop`, and a transcript of them with their traces."""
    ordered_messages = Message.objects.filter(conversation=conversation).order_by("created_at", "pk")
    # One more row bounds the time range of the unanswered traces.
    messages = list(ordered_messages[start : None if stop is None else stop + 1])
    traces_in_range = Trace.objects.filter(conversation=conversation)
    if stop is not None and len(messages) > stop - start:
        traces_in_range = traces_in_range.filter(started_at__lt=messages.pop().created_at)
    if start:
        traces_in_range = (
            traces_in_range.filter(started_at__gte=messages[0].created_at) if messages else traces_in_range.none()
        )
    traces = {row.trace_id: row for row in traces_in_range}
    # A trace belongs to the message that refers to it, regardless of its `started_at`.
    referenced_trace_ids = {row.trace_id for row in messages if row.trace_id}
    for row in _find_by_trace_id(Message, conversation, traces.keys() - referenced_trace_ids):
        traces.pop(row.trace_id or "", None)
    traces |= {
        row.trace_id: row for row in _find_by_trace_id(Trace, conversation, referenced_trace_ids - traces.keys())
    }
    rows = sorted(traces.values(), key=lambda row: (row.started_at, row.pk))
    stored_traces = StoredTraces(rows)
    stored_traces.prompts = StoredTraces(rows).prompts  # Loaded now: the transcript may be read in another thread.
    return messages, Transcript(
        [row.to_schema() for row in messages], stored_traces, group_unanswered_traces(messages, rows), start
    )


def _find_by_trace_id(model: type[_Row], conversation: Conversation, trace_ids: Collection[str]) -> list[_Row]:
    """Filter by `conversation` in Python: in SQL, it may make SQLite scan all of the conversation's rows."""
    rows = (row for batch in iter_batches(trace_ids) for row in model.objects.filter(trace_id__in=batch))
    return [row for row in rows if row.conversation_id == conversation.pk]


def group_unanswered_traces(messages: Sequence[Message], traces: Iterable[Trace]) -> dict[str, list[str]]:
    """Group the IDs of the `traces` that no message refers to by the external ID of the preceding message."""
    referenced_trace_ids = {message.trace_id for message in messages}
    trace_ids_by_message_id: dict[str, list[str]] = {}
    for trace in traces:
        if trace.trace_id not in referenced_trace_ids:
            preceding_count = bisect_right(messages, trace.started_at, key=lambda message: message.created_at)
            trace_ids_by_message_id.setdefault(
                messages[preceding_count - 1].external_id if preceding_count else "", []
            ).append(trace.trace_id)
    return trace_ids_by_message_id


class WholeTrace(schemas.Trace):
    id: str
    conversation_id: str
    end_user: str | None = Field(description="Null if the turn named nobody.")
    started_at: datetime = Field(description="Places a trace that no reply names among the messages.")


def serialize_traces(rows: Iterable[Trace]) -> list[WholeTrace]:
    rows = list(rows)
    stored_traces = StoredTraces(rows)
    return [
        WholeTrace.model_construct(
            id=str(row.pk),
            conversation_id=str(row.conversation_id),
            end_user=row.end_user,
            started_at=row.started_at,
            **dict(stored_traces.decode_with_calls(row)),
        )
        for row in rows
    ]
