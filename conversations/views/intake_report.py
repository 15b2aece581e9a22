"""Report on recently ingested traces, with the sender settings that would supply any missing data."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import QuerySet

from conversations.models import Agent, Conversation, Origin, Trace, TraceSource, WaitingSpans
from conversations.parsers.otlp.conventions import find_sender_convention
from conversations.parsers.otlp.gaps import (
    CONTENT_NOT_CAPTURED_GAP,
    DROPPED_ATTRIBUTES_GAP,
    FAILED_REQUEST_GAP,
    TRUNCATED_CONTENT_GAP,
    TRUNCATED_VALUE_GAP,
)
from conversations.parsers.otlp.identifiers import find_placeholder_key
from conversations.parsers.otlp.spans import SpanKind
from conversations.schemas import UNCERTAIN_REPLY_GAP
from conversations.selectors import StoredTraces

TRACE_SAMPLE_SIZE = 10


@dataclass(frozen=True)
class IntakeHint:
    agent: str
    problem: str
    fix: str


@dataclass(frozen=True)
class IntakeReport:
    latest_conversation: Conversation | None
    # The latest spans that are part of no turn, unless other spans of their agent do give turns.
    waiting_spans: WaitingSpans | None
    hint_counts: dict[IntakeHint, int]
    checked_trace_count: int


def build_intake_report(agents: QuerySet[Agent]) -> IntakeReport:
    recent_conversations, traces = _load_recent_turns(agents)
    stored_traces = StoredTraces(traces)
    hint_counts = Counter(
        IntakeHint(trace.agent.slug, *problem_and_fix)
        for trace in traces
        for problem_and_fix in _find_trace_problems(trace, stored_traces)
    )
    return IntakeReport(
        recent_conversations[0] if recent_conversations else None,
        _find_spans_without_turn(agents),
        dict(hint_counts),
        len(traces),
    )


def _load_recent_turns(agents: QuerySet[Agent]) -> tuple[list[Conversation], list[Trace]]:
    live_conversations = Conversation.objects.filter(agent__in=agents, origin=Origin.LIVE).select_related("agent")
    conversations = list(live_conversations.order_by("-last_active_at", "-pk")[:TRACE_SAMPLE_SIZE])
    trace_ids = Trace.objects.filter(conversation__in=conversations).order_by("-pk").values_list("pk", flat=True)
    traces = Trace.objects.filter(pk__in=list(trace_ids[:TRACE_SAMPLE_SIZE]))
    return conversations, list(traces.select_related("agent", "conversation"))


def _find_spans_without_turn(agents: QuerySet[Agent]) -> WaitingSpans | None:
    live_spans = WaitingSpans.objects.filter(agent__in=agents, origin=Origin.LIVE)
    waiting_spans = live_spans.select_related("agent").defer("packed_spans").last()
    if waiting_spans is None:
        return None
    # A service that works also sends traces that are no turn, such as those of its health check.
    _, traces = _load_recent_turns(agents.filter(pk=waiting_spans.agent_id))
    return waiting_spans if all(trace.source == TraceSource.SENT for trace in traces) else None


def _find_trace_problems(trace: Trace, stored_traces: StoredTraces) -> Iterator[tuple[str, str]]:
    """Yield a (problem, fix) pair for each kind of data that `trace` lacks."""
    if trace.source == TraceSource.SENT:
        if trace.prompt_id is None:
            yield "No system prompt", 'send trace.system_prompt ("" when there is none)'
        return
    decoded_trace = stored_traces.decode_row(trace)
    spans, gaps = stored_traces.decode_spans(trace, decoded_trace), decoded_trace.gaps
    model_spans = [span for span in spans if span.kind == SpanKind.MODEL]
    convention = find_sender_convention((model_spans or spans)[0], spans)
    if any(gap.startswith(CONTENT_NOT_CAPTURED_GAP) for gap in gaps):
        yield "No content", convention.missing_content_hint
    elif not trace.conversation.message_count:
        yield "No question or reply", "set input.value and output.value to them on the span around each turn"
    elif model_spans and trace.prompt_id is None and FAILED_REQUEST_GAP not in gaps:
        yield "No system prompt", convention.missing_prompt_hint
    if trace.conversation.external_id == trace.trace_id:
        if key := next(filter(None, map(find_placeholder_key, spans)), ""):
            yield (
                "The conversation id is a placeholder",
                f"send the real id in {key}, or in gen_ai.conversation.id if a scrubber such as Logfire's replaces it",
            )
        else:
            yield "No conversation id", convention.missing_conversation_id_hint
    if not model_spans:
        yield "No model call", "instrument the model's client: a reply gets a Why only if its trace has a model call"
    elif any(not span.parent for span in model_spans):
        yield "Each model call is a trace of its own", "start one span around each turn"
    if DROPPED_ATTRIBUTES_GAP in gaps:
        yield "Attributes were dropped", "set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000"
    if TRUNCATED_VALUE_GAP in gaps:
        yield "Values were cut short", "unset or raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
    if TRUNCATED_CONTENT_GAP in gaps:
        yield "Content was cut short", "raise ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES"
    if any(gap.startswith(UNCERTAIN_REPLY_GAP) for gap in gaps):
        yield "The reply is uncertain", "set output.value to the reply on the span around each turn"
