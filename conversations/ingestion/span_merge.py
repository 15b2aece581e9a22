"""Merging of incoming spans with stored spans, which decides whether each trace is built now or deferred."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from django.utils import timezone

from conversations.db.batching import iter_batches
from conversations.db.bulk_sql import build_row, find_existing_values, insert_rows
from conversations.models import Agent, Message, Origin, Trace, TraceSource, WaitingSpans
from conversations.parsers.otlp.assemble import assemble_turn, has_conversation
from conversations.parsers.otlp.spans import Span, SpanKind
from conversations.schemas import MAX_STEPS_PER_TRACE, Turn
from conversations.selectors import StoredTraces
from conversations.storage.payloads import TracePayload, pack_waiting_spans

TOO_MANY_SPANS_MESSAGE = (
    f"a trace holds at most {MAX_STEPS_PER_TRACE:,} spans and log records; start a new trace for each turn"
)
# A rebuild costs time in proportion to the trace. From this span count on, late spans are deferred and merged together.
LONG_TRACE_SPAN_COUNT = 200
_OTLP_ID = re.compile("[0-9a-f]{32}")


@dataclass(frozen=True)
class DroppedParts:
    """The sender's IDs of what was dropped from one turn because of an erasure."""

    message_ids: list[str]
    trace_id: str | None
    is_whole_turn: bool


@dataclass
class IngestionInput:
    """One agent's turns, its spans by trace ID, and the IDs of traces whose wait for a root span has timed out."""

    turns: list[Turn] = field(default_factory=list)
    spans: dict[str, list[Span]] = field(default_factory=lambda: defaultdict(list))
    timed_out_trace_ids: set[str] = field(default_factory=set)
    # Turns by trace ID, used if the trace is new. They are assembled before the transaction, to shorten it.
    preassembled_turns: dict[str, Turn] = field(default_factory=dict)
    # What was dropped as erased, by the index of its turn in the sender's list.
    dropped_parts: dict[int, DroppedParts] = field(default_factory=dict)
    erased_span_count: int = 0

    def assemble_complete_traces(self, agent: str) -> None:
        for trace_id, spans in self.spans.items():
            if any(span.is_root for span in spans) and has_conversation(spans):
                self.preassembled_turns[trace_id] = assemble_turn(_deduplicate_spans(spans), agent)

    @property
    def trace_ids(self) -> set[str]:
        return {
            *self.spans,
            *self.timed_out_trace_ids,
            *(trace_id for turn in self.turns for trace_id in turn.trace_ids),
        }

    @property
    def candidate_conversation_ids(self) -> set[str]:
        conversation_ids = {turn.conversation for turn in self.turns}
        for trace_id, spans in self.spans.items():
            conversation_ids |= {span.conversation for span in spans if span.conversation} or {trace_id}
        return conversation_ids


@dataclass
class RebuiltTrace:
    turn: Turn
    spans: list[Span]
    source: TraceSource
    replaced_row: Trace | None


class SpanMerge:
    """A plan for storing one agent's `IngestionInput`.

    Data sent in a turn takes precedence over data derived from spans, in either order of arrival. A reply that refers
    to a trace determines its conversation and messages, and a trace sent in a turn keeps its steps.
    """

    def __init__(self, agent: Agent, ingestion_input: IngestionInput) -> None:
        self.agent, self.ingestion_input = agent, ingestion_input
        self.rebuilt_traces: dict[str, RebuiltTrace] = {}
        self.rejected_span_count = 0
        # Maps the ID of each trace whose new spans are deferred to its `is_complete` flag.
        self._deferred_traces: dict[str, bool] = {}
        # The traces whose waiting spans have been merged and can be deleted.
        self._consumed_trace_ids: set[str] = set()
        self._sent_conversations_by_trace_id = {
            trace_id: turn.conversation for turn in ingestion_input.turns for trace_id in turn.trace_ids
        }
        self._sent_traces_by_id = {turn.trace.trace_id: turn.trace for turn in ingestion_input.turns if turn.trace}
        # Maps the ID of each trace that has stored `WaitingSpans` to its `is_complete` flag.
        self._waiting_traces: dict[str, bool] = {}
        # Most trace IDs are new, so this one lookup avoids all later queries for them.
        self.known_trace_ids = find_existing_values(
            [Trace, Message, WaitingSpans], "trace_id", ingestion_input.trace_ids
        )
        for batch in iter_batches(sorted(filter(_OTLP_ID.fullmatch, ingestion_input.trace_ids))):
            self._merge_batch(batch)

    @property
    def affected_conversation_ids(self) -> set[str]:
        """Return the external IDs of the conversations that the rebuilt traces leave or join."""
        previous_ids = {
            rebuilt_trace.replaced_row.conversation.external_id
            for rebuilt_trace in self.rebuilt_traces.values()
            if rebuilt_trace.replaced_row
        }
        return previous_ids | {rebuilt_trace.turn.conversation for rebuilt_trace in self.rebuilt_traces.values()}

    def store_waiting_spans(self, origin: Origin) -> None:
        """Delete the `WaitingSpans` rows that were merged, and insert rows for the deferred spans."""
        for batch in iter_batches(self._consumed_trace_ids & self._waiting_traces.keys()):
            WaitingSpans.objects.filter(agent=self.agent, trace_id__in=batch).delete()
        for batch in iter_batches(
            trace_id
            for trace_id, was_complete in self._waiting_traces.items()
            if not was_complete and self._deferred_traces.get(trace_id)
        ):
            WaitingSpans.objects.filter(agent=self.agent, trace_id__in=batch).update(is_complete=True)
        now = timezone.now()
        insert_rows(
            [
                build_row(
                    WaitingSpans,
                    agent_id=self.agent.pk,
                    trace_id=trace_id,
                    origin=origin,
                    arrived_at=now,
                    is_complete=is_complete,
                    packed_spans=pack_waiting_spans(self.ingestion_input.spans[trace_id]),
                )
                for trace_id, is_complete in self._deferred_traces.items()
                if trace_id in self.ingestion_input.spans
            ]
        )

    def _load_stored_traces(self, trace_ids: list[str]) -> StoredTraces:
        filters = {"agent": self.agent, "trace_id__in": trace_ids}
        stored_traces = StoredTraces(Trace.objects.filter(**filters).select_related("conversation"))
        waiting_rows = WaitingSpans.objects.filter(**filters).values_list("trace_id", "is_complete")
        self._waiting_traces.update(waiting_rows.distinct().order_by("is_complete"))
        span_built_ids = {trace_id for trace_id, row in stored_traces.rows.items() if row.source == TraceSource.SPANS}
        replies = Message.objects.filter(**filters).values_list("trace_id", "conversation__external_id")
        self._sent_conversations_by_trace_id.update(
            (trace_id, conversation_id)
            for trace_id, conversation_id in replies
            if trace_id and trace_id not in span_built_ids
        )
        return stored_traces

    def _merge_batch(self, trace_ids: list[str]) -> None:
        known_ids = [trace_id for trace_id in trace_ids if trace_id in self.known_trace_ids]
        stored_traces = self._load_stored_traces(known_ids) if known_ids else StoredTraces([])
        ready_ids = []
        for trace_id in trace_ids:
            if trace_id in stored_traces:
                if self._should_rebuild_now(stored_traces.rows[trace_id]):
                    ready_ids.append(trace_id)
            elif self._is_still_without_turn(trace_id):
                self._deferred_traces[trace_id] = True
            elif self._is_complete(trace_id):
                ready_ids.append(trace_id)
            else:
                self._deferred_traces[trace_id] = False
        waiting_spans_by_trace_id: dict[str, list[Span]] = defaultdict(list)
        if waiting_ids := [trace_id for trace_id in ready_ids if trace_id in self._waiting_traces]:
            waiting_rows = WaitingSpans.objects.filter(agent=self.agent, trace_id__in=waiting_ids).order_by("pk")
            for trace_id, packed in waiting_rows.values_list("trace_id", "packed_spans"):
                waiting_spans_by_trace_id[trace_id] += TracePayload(packed).decode_spans()
        for trace_id in ready_ids:
            spans = waiting_spans_by_trace_id[trace_id] + self.ingestion_input.spans.get(trace_id, [])
            if trace_id in stored_traces:
                self._rebuild_trace(stored_traces.rows[trace_id], stored_traces, spans)
            else:
                self._build_new_trace(trace_id, _deduplicate_spans(spans))

    def _is_still_without_turn(self, trace_id: str) -> bool:
        """Return whether the waiting spans formed no turn and no new input changes that, to avoid rereading them."""
        if not self._waiting_traces.get(trace_id) or trace_id in self._sent_conversations_by_trace_id:
            return False
        return not has_conversation(self.ingestion_input.spans.get(trace_id, ()))

    def _is_complete(self, trace_id: str) -> bool:
        return (
            trace_id in self._sent_traces_by_id
            or any(span.is_root for span in self.ingestion_input.spans.get(trace_id, ()))
            or self._waiting_traces.get(trace_id, False)
            or trace_id in self.ingestion_input.timed_out_trace_ids
        )

    def _build_new_trace(self, trace_id: str, spans: list[Span]) -> None:
        # An evaluation run records the reply itself, in a conversation that it selects.
        is_turn = has_conversation(spans) and not any(span.is_evaluation_attempt for span in spans)
        has_span = any(span.kind != SpanKind.LOG_RECORD for span in spans)
        if has_span and (is_turn or trace_id in self._sent_conversations_by_trace_id):
            self._consumed_trace_ids.add(trace_id)
            self._plan_trace_write(trace_id, spans, None)
        else:
            self._deferred_traces[trace_id] = True

    def _should_rebuild_now(self, row: Trace) -> bool:
        """Return whether to rebuild the stored trace `row` now. Rejects or defers its new spans where necessary."""
        trace_id, new_spans = row.trace_id, self.ingestion_input.spans.get(row.trace_id, [])
        if row.source != TraceSource.SPANS:
            # The sender assigned this trace's conversation. `TurnWriter` rejects a different one as a conflict.
            conversation_id = row.conversation.external_id
            if self._sent_conversations_by_trace_id.setdefault(trace_id, conversation_id) != conversation_id:
                return False
        if new_spans and row.span_count >= MAX_STEPS_PER_TRACE:
            stored_span_ids = set(row.read_payload().span_ids)
            self.rejected_span_count += len({span.id for span in new_spans} - stored_span_ids)
            new_spans = []
        if self._is_overridden_by_sender(row) or trace_id in self.ingestion_input.timed_out_trace_ids:
            return True
        # Never defer the root span: it may change the messages, which must be readable immediately.
        if (
            new_spans
            and row.span_count >= LONG_TRACE_SPAN_COUNT > len(new_spans)
            and all(span.parent for span in new_spans)
        ):
            self._deferred_traces[trace_id] = False
            return False
        return bool(new_spans)

    def _is_overridden_by_sender(self, row: Trace) -> bool:
        """Return whether the sender now supplies messages or steps that `row` derived from spans."""
        is_claimed = row.trace_id in self._sent_conversations_by_trace_id and row.source == TraceSource.SPANS
        return is_claimed or (row.trace_id in self._sent_traces_by_id and row.source != TraceSource.SENT)

    def _rebuild_trace(self, row: Trace, stored_traces: StoredTraces, late_spans: list[Span]) -> None:
        trace = stored_traces.decode_row(row)
        stored_spans = stored_traces.decode_spans(row, trace)
        spans = (
            _deduplicate_spans(stored_spans + late_spans) if len(stored_spans) < MAX_STEPS_PER_TRACE else stored_spans
        )
        self._consumed_trace_ids.add(row.trace_id)
        if len(spans) > len(stored_spans) or self._is_overridden_by_sender(row):
            if row.source == TraceSource.SENT:
                self._sent_traces_by_id[row.trace_id] = trace
            self._plan_trace_write(row.trace_id, spans, row)

    def _plan_trace_write(self, trace_id: str, spans: list[Span], row: Trace | None) -> None:
        sent_conversation_id = self._sent_conversations_by_trace_id.get(trace_id)
        if sent_conversation_id and trace_id in self._sent_traces_by_id:
            turn = Turn(
                agent=self.agent.slug, conversation=sent_conversation_id, trace=self._sent_traces_by_id[trace_id]
            )
            source = TraceSource.SENT
        elif sent_conversation_id:
            turn, source = assemble_turn(spans, self.agent.slug, sent_conversation_id), TraceSource.STEPS
        else:
            preassembled_turn = (
                None if trace_id in self.known_trace_ids else self.ingestion_input.preassembled_turns.get(trace_id)
            )
            turn, source = preassembled_turn or assemble_turn(spans, self.agent.slug), TraceSource.SPANS
        self.rebuilt_traces[trace_id] = RebuiltTrace(turn, spans, source, row)


def _deduplicate_spans(spans: list[Span]) -> list[Span]:
    """Keep the first occurrence of each span ID, so that a repeated span changes nothing."""
    return list({span.id: span for span in reversed(spans)}.values())
