"""The conditions that open each kind of alert. An alert is resolved when its condition no longer holds."""

import math
import time
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db.models import Count, Min, Q
from django.utils import timezone

from compass.operations.alerts.services import select_open_alerts, sync_alerts
from conversations.llm.budget import get_daily_spend
from conversations.models import Agent, AlertKind, Conversation, Counter, JobRun, Origin, Timer
from conversations.scheduler.leases import build_unleased_filter
from conversations.scheduler.periodic import get_periodic_jobs
from evaluation.models import Signal
from rationale.coverage import check_coverage

CAP_WARNING_RATIO = 0.9
RECENT_WINDOW, BASELINE_WINDOW = timedelta(hours=1), timedelta(days=7)
MIN_FAILURE_COUNT, MIN_BASELINE_COUNT, MIN_Z_SCORE = 5, 20, 3

_started_at = time.monotonic()


class FailureCounts(NamedTuple):
    failed_count: int
    judged_count: int

    @property
    def failure_rate(self) -> float:
        return self.failed_count / self.judged_count

    def exceeds_baseline(self, baseline: "FailureCounts") -> bool:
        """Return whether the rate is at least 1.5 times `baseline`'s, and significant in a two-proportion z-test."""
        if (
            self.failed_count < MIN_FAILURE_COUNT
            or baseline.judged_count < MIN_BASELINE_COUNT
            or self.failure_rate < 1.5 * baseline.failure_rate
        ):
            return False
        pooled_rate = (self.failed_count + baseline.failed_count) / (self.judged_count + baseline.judged_count)
        standard_error = math.sqrt(
            pooled_rate * (1 - pooled_rate) * (1 / self.judged_count + 1 / baseline.judged_count)
        )
        return self.failure_rate - baseline.failure_rate >= MIN_Z_SCORE * standard_error


def update_coverage_alerts() -> None:
    """Alert on each agent whose Why coverage fell short in the last 24 hours."""
    agent_id_by_slug = dict(Agent.objects.values_list("slug", "pk"))
    alerting_reports = [report for report in check_coverage() if report.alerts and report.agent in agent_id_by_slug]
    sync_alerts(
        AlertKind.COVERAGE,
        {
            agent_id_by_slug[report.agent]: f"In the last 24 hours, {'; '.join(report.alerts)}."
            for report in alerting_reports
        },
    )


def update_quality_alerts() -> None:
    """Update failure alerts, and recheck open coverage alerts so that they resolve before the next daily check."""
    _update_failure_alerts()
    if select_open_alerts().filter(kind=AlertKind.COVERAGE).exists():
        update_coverage_alerts()


def update_spending_alert() -> None:
    cap, spent = settings.COMPASS_DAILY_SPEND_CAP, get_daily_spend()
    message_by_agent_id: dict[int | None, str] = {}
    if Counter.objects.filter(name="cap_refusals", counted_at__date=timezone.localdate()).exists():
        message_by_agent_id[None] = f"Model calls were refused today: ${spent:,.2f} of the ${cap:,.2f} cap is spent."
    elif spent and spent >= CAP_WARNING_RATIO * cap:
        message_by_agent_id[None] = f"${spent:,.2f} of today's ${cap:,.2f} is spent. Model calls stop at the cap."
    sync_alerts(AlertKind.SPENDING_CAP, message_by_agent_id)


def check_worker_after_startup() -> None:
    """Skip the check for COMPASS_STALLED_SECONDS after start-up, while the worker clears the backlog of a downtime."""
    if time.monotonic() - _started_at > settings.COMPASS_STALLED_SECONDS:
        update_worker_alert()


def update_worker_alert() -> None:
    lag_seconds = max(measure_timer_lag(), measure_job_lag())
    minutes = lag_seconds / 60
    message = f"Work has been waiting for {minutes:,.0f} minutes. Check that a worker is running and can reach Redis."
    sync_alerts(AlertKind.STALLED_WORKER, {None: message} if lag_seconds > settings.COMPASS_STALLED_SECONDS else {})


def measure_timer_lag() -> float:
    """Return the number of seconds by which the oldest unleased timer is overdue."""
    overdue_timers = Timer.objects.filter(build_unleased_filter(), due_at__lt=timezone.now())
    return _calculate_elapsed_seconds(overdue_timers.order_by("due_at").values_list("due_at", flat=True).first())


def measure_job_lag() -> float:
    """Return the seconds by which the oldest unleased cluster job is overdue.

    Unlike the timer lag, this detects a missing worker even when no turn arrives.
    """
    jobs = JobRun.objects.filter(build_unleased_filter(), name__in=list(get_periodic_jobs("cluster")))
    return _calculate_elapsed_seconds(jobs.aggregate(oldest=Min("due_at"))["oldest"])


def _calculate_elapsed_seconds(timestamp: datetime | None) -> float:
    return max(0.0, (timezone.now() - timestamp).total_seconds()) if timestamp else 0.0


def _update_failure_alerts() -> None:
    """Alert on each agent whose failure rate in RECENT_WINDOW exceeds its rate in BASELINE_WINDOW."""
    now = timezone.now()
    # Without an upper bound, SQLite would scan every conversation. The extra day allows for a sender's clock skew.
    recent_by_agent_id = _count_failures_by_agent(
        Q(last_active_at__range=(now - RECENT_WINDOW, now + timedelta(days=1)))
    )
    candidate_ids = [
        agent_id for agent_id, counts in recent_by_agent_id.items() if counts.failed_count >= MIN_FAILURE_COUNT
    ]
    baseline_by_agent_id = _count_failures_by_agent(
        Q(agent__in=candidate_ids, last_active_at__range=(now - BASELINE_WINDOW, now - RECENT_WINDOW))
    )
    message_by_agent_id: dict[int | None, str] = {}
    for agent_id, baseline in baseline_by_agent_id.items():
        recent = recent_by_agent_id[agent_id]
        if recent.exceeds_baseline(baseline):
            message_by_agent_id[agent_id] = (
                f"{recent.failed_count:,} of {recent.judged_count:,} conversations judged in the last hour failed "
                f"({recent.failure_rate:.0%}), against {baseline.failure_rate:.0%} of {baseline.judged_count:,} "
                "in the week before."
            )
    sync_alerts(AlertKind.FAILURES, message_by_agent_id)


def _count_failures_by_agent(condition: Q) -> dict[int, FailureCounts]:
    # Count the partly checked, which have a reason. Otherwise an agent that sends no traces would fail at 100%.
    is_judged = Q(snapshot__signal__in=[Signal.FAILURE, Signal.NEEDS_REVIEW, Signal.PASS]) | Q(snapshot__reason__gt="")
    rows = Conversation.objects.filter(condition, is_judged, origin=Origin.LIVE, is_test=False).values("agent")
    count_rows = rows.annotate(failed=Count("pk", filter=Q(snapshot__signal=Signal.FAILURE)), judged=Count("pk"))
    return {row["agent"]: FailureCounts(row["failed"], row["judged"]) for row in count_rows}
