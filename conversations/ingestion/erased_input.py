"""Drop erased data from an agent's input. Nothing is looked up for an agent that has had no erasure."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from conversations.ingestion.span_merge import DroppedParts, IngestionInput, SpanMerge
from conversations.models import Agent, Trace
from conversations.privacy.erased_ids import ErasedKey, find_erased_keys, record_erased_ids
from conversations.schemas import Turn

ERASED_INPUT_MESSAGE = "the conversation, the turn or its end user was erased"


class ErasureFilter:
    """The erasures that concern one request."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._erased_keys: set[ErasedKey] = set()
        self._checked_keys: set[ErasedKey] = set()
        # The external IDs of the conversations that an end user was erased from, and of those that have no row now.
        self.thread_ids: set[str] = set()
        self._empty_thread_ids: set[str] = set()

    def filter_input(self, ingestion_input: IngestionInput) -> IngestionInput:
        """Return `ingestion_input` without the messages, traces and spans that are known to be erased."""
        if not self._agent.erased_at:
            return ingestion_input
        self._load_keys(ingestion_input.candidate_conversation_ids, ingestion_input.trace_ids)
        if not self._erased_keys:
            return ingestion_input
        span_keys = {
            trace_id: {
                ErasedKey("participant", end_user, conversation)
                for conversation in {span.conversation for span in spans} & self.thread_ids
                for end_user in {span.end_user for span in spans}
            }
            | {ErasedKey("conversation", span.conversation) for span in spans if span.conversation}
            for trace_id, spans in ingestion_input.spans.items()
        }
        self._find_keys([*self._iter_thread_keys(ingestion_input.turns), *set().union(*span_keys.values())])
        self._empty_thread_ids -= {
            turn.conversation for turn in ingestion_input.turns if turn.end_user and not self._is_sender_erased(turn)
        }
        # Other spans of these traces may name no conversation or end user, but repeat erased messages as history.
        trace_ids = {trace_id for trace_id, keys in span_keys.items() if not self._erased_keys.isdisjoint(keys)}
        trace_ids.update(*(turn.trace_ids for turn in ingestion_input.turns if self._is_sender_erased(turn)))
        trace_ids -= self._find_stored_trace_ids(trace_ids)
        trace_ids |= {key.external_id for key in self._erased_keys if key.kind == "trace"}
        record_erased_ids(self._agent, "trace", trace_ids)
        turns, dropped_parts = [], {}
        for index, turn in enumerate(ingestion_input.turns):
            remainder, dropped = self._filter_turn(turn, trace_ids)
            turns += [remainder] if remainder else []
            if dropped:
                dropped_parts[index] = dropped
        spans_by_trace_id = ingestion_input.spans
        return replace(
            ingestion_input,
            turns=turns,
            spans={trace_id: spans for trace_id, spans in spans_by_trace_id.items() if trace_id not in trace_ids},
            timed_out_trace_ids=ingestion_input.timed_out_trace_ids - trace_ids,
            dropped_parts=dropped_parts,
            erased_span_count=sum(len(spans_by_trace_id.get(trace_id, ())) for trace_id in trace_ids),
        )

    def filter_merge(self, merge: SpanMerge) -> None:
        """Drop the new traces of `merge` that turn out to be erased once their spans are assembled."""
        if not (self._agent.erased_at and merge.rebuilt_traces):
            return
        turns = [rebuilt_trace.turn for rebuilt_trace in merge.rebuilt_traces.values()]
        self._load_keys({turn.conversation for turn in turns}, ())
        self._find_keys(self._iter_thread_keys(turns))
        for trace_id, rebuilt_trace in list(merge.rebuilt_traces.items()):
            is_sent = any(trace_id in turn.trace_ids for turn in merge.ingestion_input.turns)
            if not (rebuilt_trace.replaced_row or is_sent) and self._is_sender_erased(rebuilt_trace.turn):
                record_erased_ids(self._agent, "trace", [trace_id])
                merge.ingestion_input.erased_span_count += len(merge.ingestion_input.spans.get(trace_id, ()))
                del merge.rebuilt_traces[trace_id]

    def _load_keys(self, conversation_ids: set[str], trace_ids: Iterable[str]) -> None:
        self._find_keys(
            [
                *(ErasedKey("conversation", external_id) for external_id in conversation_ids),
                *(ErasedKey("thread", external_id) for external_id in conversation_ids),
                *(ErasedKey("trace", trace_id) for trace_id in trace_ids),
            ]
        )
        if new_ids := {key.external_id for key in self._erased_keys if key.kind == "thread"} - self.thread_ids:
            self.thread_ids |= new_ids
            stored = self._agent.conversations.filter(external_id__in=new_ids)
            self._empty_thread_ids |= new_ids - set(stored.values_list("external_id", flat=True))

    def _find_keys(self, keys: Iterable[ErasedKey]) -> None:
        new_keys = set(keys) - self._checked_keys
        self._checked_keys |= new_keys
        self._erased_keys |= find_erased_keys(self._agent, new_keys)

    def _find_stored_trace_ids(self, trace_ids: set[str]) -> set[str]:
        """Return those of `trace_ids` that are stored, and therefore belong to a turn that was not erased."""
        return set(Trace.objects.filter(agent=self._agent, trace_id__in=trace_ids).values_list("trace_id", flat=True))

    def _iter_thread_keys(self, turns: Iterable[Turn]) -> Iterator[ErasedKey]:
        for turn in turns:
            if turn.conversation in self.thread_ids:
                yield ErasedKey("participant", turn.end_user, turn.conversation)
                yield from (ErasedKey("message", message.external_id, turn.conversation) for message in turn.messages)

    def _is_sender_erased(self, turn: Turn) -> bool:
        if ErasedKey("conversation", turn.conversation) in self._erased_keys:
            return True
        if turn.end_user:
            return ErasedKey("participant", turn.end_user, turn.conversation) in self._erased_keys
        # A sender may name the end user only once, and the erased person was the only one who wrote here.
        return turn.conversation in self._empty_thread_ids

    def _filter_turn(self, turn: Turn, erased_trace_ids: set[str]) -> tuple[Turn | None, DroppedParts | None]:
        """Return what remains of `turn`, and what was dropped from it."""
        is_thread = turn.conversation in self.thread_ids
        if self._is_sender_erased(turn) or not (is_thread or erased_trace_ids.isdisjoint(turn.trace_ids)):
            messages, trace = [], None
        else:
            messages = [
                message
                for message in turn.messages
                if message.trace_id not in erased_trace_ids
                and ErasedKey("message", message.external_id, turn.conversation) not in self._erased_keys
            ]
            trace = turn.trace if turn.trace and turn.trace.trace_id not in erased_trace_ids else None
        if len(messages) == len(turn.messages) and trace is turn.trace:
            return turn, None
        kept_ids = {message.external_id for message in messages}
        dropped = DroppedParts(
            message_ids=[message.external_id for message in turn.messages if message.external_id not in kept_ids],
            trace_id=turn.trace.trace_id if turn.trace and not trace else None,
            is_whole_turn=not (messages or trace),
        )
        return None if dropped.is_whole_turn else turn.model_copy(
            update={"messages": messages, "trace": trace}
        ), dropped
