"""Prometheus metrics. They query only small tables, never the message table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db.models import Count, Q, Sum
from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.views import APIView

from compass.operations.alerts.conditions import measure_job_lag, measure_timer_lag
from compass.operations.alerts.services import select_open_alerts
from conversations.auth.permissions import Access, get_access
from conversations.llm.budget import get_daily_spend
from conversations.models import AlertKind, Counter, Spend, Timer

# Counter name: (help text, label name).
AGENT_COUNTERS = {
    "conversations": ("Conversations recorded.", "origin"),
    "messages": ("Messages recorded.", "origin"),
    "traces": ("Traces recorded.", "origin"),
    "erased_resends": ("Turns dropped because of an erasure.", "origin"),
    "rationales": ("Replies explained, or refused and why.", "outcome"),
    "verdicts": ("Verdicts given.", "result"),
}
# `Spend` field: (metric name, help text).
MODEL_COUNTERS = {
    "calls": ("model_calls", "Model calls made."),
    "failures": ("model_errors", "Model calls that gave no usable answer."),
    "input_tokens": ("model_input_tokens", "Tokens sent to the model."),
    "output_tokens": ("model_output_tokens", "Tokens written by the model."),
}


@dataclass
class MetricsCollector:
    access: Access

    def collect(self) -> Iterator[Any]:
        counters = list(
            self.access.filter_queryset(Counter.objects.all()).values_list("name", "agent__slug", "label", "total")
        )
        for name, (help_text, label) in AGENT_COUNTERS.items():
            yield _build_counter(name, help_text, ["agent", label], [row[1:] for row in counters if row[0] == name])
        alert_count_by_kind = dict(
            select_open_alerts(self.access.agents).order_by().values_list("kind").annotate(Count("pk"))
        )
        alert_counts = [(kind, alert_count_by_kind.get(kind, 0)) for kind in AlertKind.values if kind != AlertKind.TEST]
        yield _build_gauge("alerts_open", "Alerts that are open.", ["kind"], alert_counts)
        if self.access.agents is None:
            status_counts = [row[2:] for row in counters if row[0] == "intake_requests"]
            yield _build_counter("intake_requests", "Requests that sent turns or spans.", ["status"], status_counts)
            yield from _collect_scheduler_metrics()
            yield from _collect_model_metrics()


def _collect_scheduler_metrics() -> Iterator[Any]:
    condition_by_state = {
        "waiting": Q(due_at__gt=timezone.now()),
        "due": Q(due_at__lte=timezone.now()),
        "parked": Q(due_at=None),
    }
    timer_count_by_state = Timer.objects.aggregate(
        **{state: Count("pk", filter=condition) for state, condition in condition_by_state.items()}
    )
    yield _build_gauge(
        "timers", "Timers. A parked one has run out of tries.", ["state"], list(timer_count_by_state.items())
    )
    yield _build_gauge("timer_lag_seconds", "How long the oldest free timer is overdue.", [], [(measure_timer_lag(),)])
    yield _build_gauge("job_lag_seconds", "How long the oldest periodic job is overdue.", [], [(measure_job_lag(),)])


def _collect_model_metrics() -> Iterator[Any]:
    labels = ["purpose", "model"]
    totals = list(Spend.objects.values(*labels).annotate(*(Sum(field) for field in [*MODEL_COUNTERS, "cost"])))

    def list_totals(field: str) -> list[tuple[Any, ...]]:
        return [(row["purpose"], row["model"], row[f"{field}__sum"]) for row in totals]

    for field, (name, help_text) in MODEL_COUNTERS.items():
        yield _build_counter(name, help_text, labels, list_totals(field))
    # Not a counter: a call's cost is reserved in full and then corrected downward.
    yield _build_gauge("model_spend_dollars", "Spent in all, with calls under way.", labels, list_totals("cost"))
    yield _build_gauge("model_spend_today_dollars", "Spent today.", [], [(get_daily_spend(),)])
    yield _build_gauge("model_spend_cap_dollars", "The daily cap.", [], [(settings.COMPASS_DAILY_SPEND_CAP,)])


def _build_counter(name: str, help_text: str, labels: list[str], rows: list[Any]) -> Any:
    return _build_metric_family("CounterMetricFamily", name, help_text, labels, rows)


def _build_gauge(name: str, help_text: str, labels: list[str], rows: list[Any]) -> Any:
    return _build_metric_family("GaugeMetricFamily", name, help_text, labels, rows)


def _build_metric_family(class_name: str, name: str, help_text: str, labels: list[str], rows: list[Any]) -> Any:
    from prometheus_client import metrics_core

    family = getattr(metrics_core, class_name)(f"compass_{name}", help_text, labels=labels)
    for *label_values, value in rows:
        family.add_metric(label_values, value)
    return family


@extend_schema(exclude=True)
class MetricsView(APIView):
    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """Ignore the Accept header: every scraper reads the text format."""
        return super().perform_content_negotiation(request, force=True)

    def get(self, request: Request) -> HttpResponse:
        from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

        return HttpResponse(
            generate_latest(MetricsCollector(get_access(request))), content_type=CONTENT_TYPE_PLAIN_0_0_4
        )
