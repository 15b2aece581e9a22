"""Span ingestion. A trace becomes a `Turn` when its root span arrives, or after an idle timeout."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from conversations.db.transactions import open_write_transaction, pause_between_transactions
from conversations.ingestion.service import record_inputs
from conversations.ingestion.span_merge import IngestionInput
from conversations.ingestion.writer import IngestionResult
from conversations.models import Origin, Trace, WaitingSpans
from conversations.parsers.otlp.spans import Span

IDLE_TIMEOUT_DEBOUNCE_FACTOR = 3
# How long to keep spans that form no turn, in case more of their trace, or a reply that refers to it, arrives.
WAITING_SPAN_RETENTION = timedelta(days=1)
ROWS_PER_TRANSACTION = 200


def record_spans(spans: Iterable[tuple[str, Span]], *, origin: Origin = Origin.LIVE) -> IngestionResult:
    """Store (agent slug, span) pairs atomically. Any order, split or repetition of `spans` produces the same turns."""
    inputs_by_agent: dict[str, IngestionInput] = defaultdict(IngestionInput)
    for agent, span in spans:
        inputs_by_agent[agent].spans[span.trace_id].append(span)
    for agent, ingestion_input in inputs_by_agent.items():
        ingestion_input.assemble_complete_traces(agent)
    return record_inputs(inputs_by_agent, origin)


def complete_traces(waiting_spans: QuerySet[WaitingSpans]) -> Iterator[IngestionResult]:
    """Stop waiting for the root spans of the traces in `waiting_spans`, and build or rebuild their turns."""
    rows = waiting_spans.filter(is_complete=False).order_by("pk").values_list("pk", "origin", "agent__slug", "trace_id")
    last_pk = 0
    while batch := list(rows.filter(pk__gt=last_pk)[:ROWS_PER_TRANSACTION]):
        last_pk = batch[-1][0]
        inputs_by_origin: dict[str, dict[str, IngestionInput]] = defaultdict(lambda: defaultdict(IngestionInput))
        for _, origin, agent, trace_id in batch:
            inputs_by_origin[origin][agent].timed_out_trace_ids.add(trace_id)
        for origin, inputs_by_agent in inputs_by_origin.items():
            yield record_inputs(inputs_by_agent, Origin(origin))
        pause_between_transactions()


def complete_waiting_spans() -> None:
    """Build idle traces and delete expired spans. This periodic job scans only `WaitingSpans`, never stored turns."""
    now = timezone.now()
    idle_seconds = min(
        IDLE_TIMEOUT_DEBOUNCE_FACTOR * settings.COMPASS_DEBOUNCE_SECONDS, settings.COMPASS_DEBOUNCE_MAX_SECONDS
    )
    idle_cutoff = now - timedelta(seconds=idle_seconds)
    recent_spans = WaitingSpans.objects.filter(
        agent=OuterRef("agent"), trace_id=OuterRef("trace_id"), arrived_at__gte=idle_cutoff
    )
    has_stored_trace = Exists(Trace.objects.filter(agent=OuterRef("agent"), trace_id=OuterRef("trace_id")))
    for _ in complete_traces(
        WaitingSpans.objects.filter(has_stored_trace | Q(~Exists(recent_spans), arrived_at__lt=idle_cutoff))
    ):
        pass
    expired_pks = WaitingSpans.objects.filter(
        is_complete=True, arrived_at__lt=now - WAITING_SPAN_RETENTION
    ).values_list("pk", flat=True)
    while pks := list(expired_pks[:ROWS_PER_TRANSACTION]):
        with open_write_transaction():
            WaitingSpans.objects.filter(pk__in=pks).delete()
        pause_between_transactions()
