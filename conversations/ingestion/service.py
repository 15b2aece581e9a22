from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from django.db import transaction

from conversations.counters import increment_counter
from conversations.db.bulk_sql import find_rows
from conversations.db.transactions import open_write_transaction
from conversations.exceptions import InputTooLargeError
from conversations.ingestion.admission import ResendComparer, redact_input
from conversations.ingestion.erased_input import ErasureFilter
from conversations.ingestion.rebuild import (
    delete_withdrawn_messages,
    refresh_conversations,
    withdraw_superseded_messages,
)
from conversations.ingestion.span_merge import IngestionInput, SpanMerge
from conversations.ingestion.writer import IngestionResult, RecordedTurn, TurnWriter
from conversations.models import Agent, Conversation, Origin
from conversations.privacy.unused_prompts import acquire_shared_prompt_lock
from conversations.schemas import Turn

# Each agent costs about 20 queries inside the write transaction.
MAX_AGENTS_PER_REQUEST = 500


def format_conversation_lock_name(agent: str, external_id: str) -> str:
    return f"conversation/{agent}/{external_id}"


def format_trace_lock_name(agent: str, trace_id: str) -> str:
    return f"trace/{agent}/{trace_id}"


def record_turns(turns: Sequence[Turn], *, origin: Origin = Origin.LIVE) -> IngestionResult:
    """Store `turns` atomically, and return their rows in input order.

    A repeated turn changes nothing. An existing ID with different content raises `ConflictError`. Timers are scheduled
    only if `origin` is `Origin.LIVE`.
    """
    inputs_by_agent: dict[str, IngestionInput] = defaultdict(IngestionInput)
    for turn in turns:
        inputs_by_agent[turn.agent].turns.append(turn)
    result = record_inputs(inputs_by_agent, origin)
    input_indexes = sorted(range(len(turns)), key=lambda index: turns[index].agent)
    result.turns = [row for _, row in sorted(zip(input_indexes, result.turns, strict=True), key=lambda pair: pair[0])]
    return result


def record_inputs(inputs_by_agent: dict[str, IngestionInput], origin: Origin) -> IngestionResult:
    """Store the turns and spans of all agents in one transaction."""
    if len(inputs_by_agent) > MAX_AGENTS_PER_REQUEST:
        raise InputTooLargeError(f"a request names at most {MAX_AGENTS_PER_REQUEST:,} agents")
    locks = {
        format_trace_lock_name(slug, trace_id)
        for slug, ingestion_input in inputs_by_agent.items()
        for trace_id in ingestion_input.trace_ids
    }
    locks |= _build_conversation_lock_names(
        (slug, ingestion_input.candidate_conversation_ids) for slug, ingestion_input in inputs_by_agent.items()
    )
    redacted_kinds: dict[str, list[str]] = {}
    resends = ResendComparer()
    while True:
        with open_write_transaction(*locks):
            agents_by_slug = {
                agent.slug: agent for agent in find_rows(Agent, ["slug"], [(slug,) for slug in inputs_by_agent])
            }
            agents = [
                agents_by_slug.get(slug) or Agent.objects.get_or_create(slug=slug)[0]
                for slug in sorted(inputs_by_agent)
            ]
            unredacted_agents = [agent for agent in agents if agent.redact != redacted_kinds.get(agent.slug, [])]
            if not unredacted_agents:
                plans = [_plan_merge(agent, inputs_by_agent[agent.slug]) for agent in agents]
                # Stored spans may refer to further conversations. Acquiring locks in two steps could deadlock, so
                # restart the transaction with the full set.
                required_locks = _build_conversation_lock_names(
                    (merge.agent.slug, merge.affected_conversation_ids) for merge, _ in plans
                )
                if required_locks <= locks:
                    result = IngestionResult()
                    for merge, erasure_filter in plans:
                        _store_merge(merge, erasure_filter, resends, origin, result)
                    if not resends.pending_pairs:
                        return result
                    transaction.set_rollback(True)
                locks |= required_locks
        # Redact between transactions, because it is slow. An agent that redacts nothing needs no second transaction.
        resends.compare_pending_pairs()
        for agent in unredacted_agents:
            redacted_kinds[agent.slug] = agent.redact
            inputs_by_agent = {**inputs_by_agent, agent.slug: redact_input(agent, inputs_by_agent[agent.slug])}


def _plan_merge(agent: Agent, ingestion_input: IngestionInput) -> tuple[SpanMerge, ErasureFilter]:
    acquire_shared_prompt_lock(agent.pk)
    erasure_filter = ErasureFilter(agent)
    return SpanMerge(agent, erasure_filter.filter_input(ingestion_input)), erasure_filter


def _build_conversation_lock_names(external_ids_by_agent: Iterable[tuple[str, set[str]]]) -> set[str]:
    return {
        format_conversation_lock_name(slug, external_id)
        for slug, external_ids in external_ids_by_agent
        for external_id in external_ids
    }


def _store_merge(
    merge: SpanMerge, erasure_filter: ErasureFilter, resends: ResendComparer, origin: Origin, result: IngestionResult
) -> None:
    erasure_filter.filter_merge(merge)
    merge.store_waiting_spans(origin)
    result.rejected_span_count += merge.rejected_span_count
    sent_turns, previous = merge.ingestion_input.turns, replace(result)
    rows = []
    if sent_turns or merge.rebuilt_traces:
        changes = withdraw_superseded_messages(merge.rebuilt_traces.values())
        rows = TurnWriter(merge, origin, erasure_filter.thread_ids, resends).store_turns(result)[: len(sent_turns)]
        delete_withdrawn_messages(merge.agent, changes.withdrawn_messages, result)
        refresh_conversations(merge.agent, changes.affected_conversations, result)
    dropped_parts = merge.ingestion_input.dropped_parts
    for index, dropped in dropped_parts.items():
        if dropped.is_whole_turn:
            rows.insert(index, RecordedTurn(Conversation(), []))
        rows[index].dropped = dropped
    result.erased_turn_count += len(dropped_parts)
    result.erased_span_count += merge.ingestion_input.erased_span_count
    result.turns += rows
    increment_counter("conversations", merge.agent.pk, origin, result.conversation_count - previous.conversation_count)
    increment_counter("messages", merge.agent.pk, origin, result.message_count - previous.message_count)
    increment_counter("traces", merge.agent.pk, origin, result.trace_count - previous.trace_count)
    increment_counter("erased_resends", merge.agent.pk, origin, len(dropped_parts))
