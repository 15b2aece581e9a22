from collections.abc import Sequence
from typing import Any

from conversations import schemas
from conversations.db.bulk_sql import insert_rows
from conversations.models import Agent, PromptPart, Trace
from conversations.parsers.otlp.spans import Span
from conversations.prompts.store import PromptText, store_prompts
from conversations.storage.payloads import encode_history, pack_trace
from conversations.storage.shared_values import list_call_prompts

TraceWrite = tuple[Trace, schemas.Trace, list[Span]]


def store_traces(agent: Agent, traces: Sequence[TraceWrite]) -> None:
    """Populate and upsert each (row, trace, spans) triple. Text that repeats between turns goes to the prompt store."""
    call_prompts_per_trace = [list_call_prompts(trace, spans) for _, trace, spans in traces]
    texts_per_trace = list(map(_extract_prompt_texts, (trace for _, trace, _ in traces), call_prompts_per_trace))
    prompt_ids = store_prompts(agent.pk, (text for texts in texts_per_trace for text in texts if text))
    for (row, trace, spans), texts, call_prompts in zip(traces, texts_per_trace, call_prompts_per_trace, strict=True):
        row.agent_id, row.trace_id, row.has_decision = agent.pk, trace.trace_id, trace.has_decision
        row.prompt_id, row.tools_id, row.history_id, row.call_prompts_id = (
            prompt_ids[text] if text else None for text in texts
        )
        row.span_count, row.packed_body = len(spans), pack_trace(trace, spans, call_prompts)
    # The upsert keeps the row, and therefore the primary key, of a rebuilt trace.
    insert_rows([row for row, _, _ in traces], unique_fields=["trace_id", "agent"])


def _extract_prompt_texts(trace: schemas.Trace, call_prompts: list[Any]) -> tuple[PromptText | None, ...]:
    """Return the system prompt, tool definitions, history and `call_prompts`, with None for each that is absent."""
    return (
        None if trace.system_prompt is None else PromptText(PromptPart.SYSTEM, trace.system_prompt),
        PromptText.from_list(PromptPart.TOOLS, trace.tools) if trace.tools else None,
        PromptText.from_list(PromptPart.HISTORY, encode_history(trace.history)) if trace.history else None,
        PromptText.from_list(PromptPart.CALLS, call_prompts) if call_prompts else None,
    )
