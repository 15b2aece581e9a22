"""Measure how many live replies received a Why. A ratio with a denominator of zero is None, never zero."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Case, Count, Exists, OuterRef, Q, QuerySet, Sum, When
from django.utils import timezone
from pydantic import BaseModel, Field

from conversations.caching import get_or_compute
from conversations.db.indexes import mark_unselective
from conversations.models import Agent, Message, Timer
from conversations.schemas import Role
from rationale.eligibility import IS_ELIGIBLE, IS_LIVE, IS_REPLY
from rationale.schemas import RefusalKind
from rationale.selectors import EXPLAIN_TASK

DEFAULT_COVERAGE_THRESHOLD = 0.9
BASELINE_DAYS = 7
REPORT_DAYS = 14
# The maximum lead of a sender's clock at which its replies still count as recent.
CLOCK_SKEW = timedelta(days=1)


def calculate_ratio(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None


@dataclass(frozen=True)
class AgentCoverage:
    agent: str
    replies: int
    due: int
    explained: float | None
    refused: float | None
    unvisited: float | None
    with_trace_id: float | None
    with_trace_id_before: float | None
    alerts: list[str]


def check_coverage(
    agents: QuerySet[Agent] | None = None, *, hours: float = 24, threshold: float = DEFAULT_COVERAGE_THRESHOLD
) -> list[AgentCoverage]:
    """Return the coverage of each agent that has live replies in the last `hours`.

    The ratio of replies with a trace ID is compared with that of the preceding `BASELINE_DAYS`.
    """
    start = timezone.now() - timedelta(hours=hours)
    slugs_by_id = dict((Agent.objects.all() if agents is None else agents).values_list("pk", "slug"))
    replies = Message.objects.filter(mark_unselective(IS_REPLY & IS_LIVE & Q(agent__in=slugs_by_id)))
    trace_aggregates = {"replies": Count("pk"), "traced": Count("trace_id")}
    baseline_replies = replies.filter(created_at__gte=start - timedelta(days=BASELINE_DAYS), created_at__lt=start)
    baseline_rows = baseline_replies.values_list("agent").annotate(**trace_aggregates)
    baseline_by_agent = {
        agent: calculate_ratio(traced_count, reply_count) for agent, reply_count, traced_count in baseline_rows
    }
    recent_rows: Any = (
        replies.filter(created_at__range=(start, timezone.now() + CLOCK_SKEW))
        .values("agent")
        .annotate(
            **trace_aggregates,
            visited=Count("rationale_at"),
            explained=Count("pk", filter=~Q(rationale="")),
            missed=Count("pk", filter=Q(rationale_at=None) & IS_ELIGIBLE & ~_build_scheduled_condition()),
        )
    )
    coverages = [
        _build_agent_coverage(slugs_by_id[row["agent"]], row, baseline_by_agent.get(row["agent"]), threshold)
        for row in recent_rows
    ]
    return sorted(coverages, key=lambda coverage: coverage.agent)


def _build_scheduled_condition() -> Q:
    """Match replies that are not yet due because their timer is on schedule. A stall or an outage makes them due."""
    overdue_before = timezone.now() - timedelta(seconds=settings.COMPASS_DEBOUNCE_MAX_SECONDS)
    timers = Timer.objects.filter(
        conversation=OuterRef("conversation"), consumer=EXPLAIN_TASK, due_at__gte=overdue_before
    ).exclude(waiting_since__lt=overdue_before)
    return Q(Exists(timers))


def _build_agent_coverage(
    agent: str, counts: dict[str, int], baseline_ratio: float | None, threshold: float
) -> AgentCoverage:
    visited_count, due_count = counts["visited"], counts["visited"] + counts["missed"]
    traced_ratio = counts["traced"] / counts["replies"]
    alerts = []
    if due_count and visited_count / due_count < threshold:
        alerts.append(f"only {visited_count:,} of {due_count:,} due replies were explained or refused")
    if baseline_ratio and traced_ratio <= baseline_ratio / 2:
        alerts.append(f"the share of replies with a trace id fell from {baseline_ratio:.0%} to {traced_ratio:.0%}")
    return AgentCoverage(
        agent=agent,
        replies=counts["replies"],
        due=due_count,
        explained=calculate_ratio(counts["explained"], due_count),
        refused=calculate_ratio(visited_count - counts["explained"], due_count),
        unvisited=calculate_ratio(counts["missed"], due_count),
        with_trace_id=traced_ratio,
        with_trace_id_before=baseline_ratio,
        alerts=alerts,
    )


@dataclass(frozen=True)
class DayOfModel:
    """One day's eligible replies, grouped by explainer. `model` is empty for replies that were not processed."""

    day: date
    model: str
    replies: int
    explained: int
    unsupported: int
    evidence_missing: int
    nothing_to_check: int
    tokens: int
    cost: float
    cost_per_rationale: float | None


def _summarize_by_day_and_model(agent_ids: Collection[int]) -> list[DayOfModel]:
    days = [timezone.localdate() - timedelta(days=day_offset) for day_offset in range(REPORT_DAYS)]
    day_starts = [timezone.make_aware(datetime.combine(day, time.min)) for day in days]
    # TruncDate would have SQLite call Python for each row.
    days_ago = Case(*(When(created_at__gte=start, then=day_offset) for day_offset, start in enumerate(day_starts)))
    is_production_reply = mark_unselective(Q(role=Role.ASSISTANT, agent__in=agent_ids, conversation__is_test=False))
    replies = Message.objects.filter(
        is_production_reply, Q(rationale_at__isnull=False) | IS_ELIGIBLE, created_at__gte=day_starts[-1]
    )
    replies = replies.filter(created_at__lt=day_starts[0] + timedelta(days=1))
    rows: Any = (
        replies.values("rationale_model", ago=days_ago)
        .annotate(
            replies=Count("pk"),
            explained=Count("pk", filter=Q(grounding__kind="")),
            **{kind: Count("pk", filter=Q(grounding__kind=kind)) for kind in RefusalKind.values},
            tokens=Sum("grounding__input_tokens", default=0) + Sum("grounding__output_tokens", default=0),
            cost=Sum("grounding__cost", default=0.0),
        )
        .order_by("ago", "-rationale_model")
    )
    summaries = []
    for row in rows:
        day, model = days[row.pop("ago")], row.pop("rationale_model")
        mean_cost = row["cost"] / row["replies"] if model else None
        summaries.append(DayOfModel(day=day, model=model, cost_per_rationale=mean_cost, **row))
    return summaries


class CoverageReport(BaseModel):
    agents: list[AgentCoverage] = Field(description="Live replies of the last 24 hours.")
    days: list[DayOfModel] = Field(description=f"Live and imported replies of the last {REPORT_DAYS} days.")
    as_of: datetime | None = Field(
        description="Set when counting is slow, and these figures are from a little earlier."
    )


def build_coverage_report(agents: QuerySet[Agent]) -> CoverageReport:
    agent_ids = tuple(agents.values_list("pk", flat=True))

    def calculate_metrics() -> tuple[list[AgentCoverage], list[DayOfModel]]:
        return check_coverage(Agent.objects.filter(pk__in=agent_ids)), _summarize_by_day_and_model(agent_ids)

    (coverages, days), as_of = get_or_compute(("coverage", agent_ids), calculate_metrics)
    return CoverageReport(agents=coverages, days=days, as_of=as_of)
