"""The dashboard page and its API view. Each figure reads a bounded number of the newest rows."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date, datetime, timedelta

from django.conf import settings
from django.db.models import Count, Q, QuerySet, Sum
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from compass.operations.alerts.services import select_open_alerts
from compass.operations.background_work import BackgroundWork, summarize_background_work
from conversations.auth.permissions import Access, get_access
from conversations.caching import get_or_compute
from conversations.models import PREVIEW_LENGTH, Conversation, Message, Scope, Spend
from conversations.views.base import render_page, require_page_scope
from evaluation.models import FLAGGED_SIGNALS, UNRESOLVED_STATUSES, PunchlistItem, Signal, Snapshot
from evaluation.reviews.punchlist import serialize_punchlist_items
from evaluation.reviews.queue import Queue, load_review_queue
from evaluation.schemas import OutputSchema
from evaluation.scorecards.publication import get_scorecard_history
from evaluation.views.scorecards import get_accessible_scorecards
from rationale.eligibility import IS_ELIGIBLE, IS_LIVE
from rationale.models import Grounding, Mention, MentionKind
from rationale.schemas import RefusalKind

TREND_DAY_COUNT = 14
PANEL_ROW_LIMIT = 5
RECENT_REPLY_LIMIT = 300
RECENT_FLAGGED_LIMIT = 300
RECENT_FAILURE_LIMIT = 100


class Trend(OutputSchema):
    agent: str
    family: str
    by_day: list[int] = Field(description="Conversations of real traffic, for each of `days`.")
    is_cut: bool = Field(description="The newest rows ran out before the first day, so these are lower bounds.")

    @property
    def current_week_count(self) -> int:
        return sum(self.by_day[-7:])

    @property
    def previous_week_count(self) -> int:
        return sum(self.by_day[:-7])

    @property
    def bar_heights(self) -> list[int]:
        """Return each day's count as a percentage of the highest count."""
        return [round(100 * count / max(self.by_day)) for count in self.by_day]


class Cause(OutputSchema):
    """A prompt section or a tool, and how many failed conversations have a Why that mentions it."""

    agent: str
    name: str
    conversations: int


class UnsupportedReply(OutputSchema):
    id: str
    conversation_id: str
    agent: str
    preview: str
    reason: str


class Unsupported(OutputSchema):
    """Real replies of today and yesterday that state a value which their evidence lacks."""

    count: int
    is_cut: bool
    since: datetime
    newest: list[UnsupportedReply]


class RecentCoverage(OutputSchema):
    replies: int
    visited: int
    explained: int
    as_of: datetime | None = Field(description="Null if they were counted just now.")


class RecentSpend(OutputSchema):
    today: float
    week: float
    cap: float


class Today(OutputSchema):
    queue: Queue
    unsupported: Unsupported
    days: list[date]
    trends: list[Trend]
    sections: list[Cause]
    tools: list[Cause]
    coverage: RecentCoverage
    spend: RecentSpend | None = Field(description="Only for callers who see every agent.")
    background_work: BackgroundWork


class TodayView(APIView):
    @extend_schema(operation_id="today", responses=Today)
    def get(self, request: Request) -> Response:
        """Return the home page's figures. For its scorecard and punchlist items, use their own list endpoints."""
        return Response(build_dashboard(get_access(request)))


@require_page_scope()
def show_dashboard(request: HttpRequest) -> HttpResponse:
    access = get_access(request)
    if not access.filter_queryset(Conversation.objects.all()).exists():
        return render_page(request, "dashboard/welcome.html", "Welcome to Compass")
    items = access.filter_queryset(PunchlistItem.objects.filter(status__in=UNRESOLVED_STATUSES))
    scorecard = get_accessible_scorecards(request).order_by("-pk").first()
    return render_page(
        request,
        "dashboard/home.html",
        "Today",
        **dict(build_dashboard(access)),
        alerts=select_open_alerts(access.agents)[:PANEL_ROW_LIMIT],
        items=serialize_punchlist_items(list(items.select_related("agent").order_by("-pk")[:PANEL_ROW_LIMIT])),
        can_retry=access.has_scope(Scope.REVIEW),
        scorecard=scorecard,
        previous_scorecard=scorecard and get_scorecard_history(scorecard).exclude(pk=scorecard.pk).last(),
        limits={"flagged": RECENT_FLAGGED_LIMIT, "failures": RECENT_FAILURE_LIMIT, "replies": RECENT_REPLY_LIMIT},
    )


def build_dashboard(access: Access) -> Today:
    today, snapshots = timezone.localdate(), access.filter_queryset(Snapshot.objects.order_by("-pk"))
    days = [today - timedelta(days=day_offset) for day_offset in reversed(range(TREND_DAY_COUNT))]
    causes_by_kind = _count_causes_by_kind(snapshots)
    return Today(
        queue=load_review_queue(snapshots, RECENT_FAILURE_LIMIT),
        unsupported=_summarize_unsupported_replies(access),
        days=days,
        trends=_calculate_trends(snapshots, days),
        sections=causes_by_kind[MentionKind.SECTION][:PANEL_ROW_LIMIT],
        tools=causes_by_kind[MentionKind.TOOL][:PANEL_ROW_LIMIT],
        coverage=_calculate_recent_coverage(access),
        spend=_calculate_recent_spend(today) if access.agents is None else None,
        background_work=summarize_background_work(access),
    )


def _summarize_unsupported_replies(access: Access) -> Unsupported:
    since = timezone.localtime().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=1)
    message_ids = Grounding.objects.filter(kind=RefusalKind.UNSUPPORTED).order_by("-message").values("message")
    replies = Message.objects.filter(pk__in=access.filter_queryset(message_ids, "message__agent")[:RECENT_REPLY_LIMIT])
    reply_times = replies.filter(conversation__is_test=False).values_list("pk", "created_at")
    reply_ids = sorted((pk for pk, created_at in reply_times if created_at >= since), reverse=True)
    rows = (
        Message.objects.filter(pk__in=reply_ids[:PANEL_ROW_LIMIT]).select_related("agent").defer("content", "artifacts")
    )
    newest_replies = [
        UnsupportedReply.from_row(row, agent=row.agent.slug, reason=row.rationale_refusal_reason)
        for row in rows.annotate(preview=Left("content", PREVIEW_LENGTH)).order_by("-pk")
    ]
    return Unsupported(
        count=len(reply_ids), is_cut=len(reply_ids) == RECENT_REPLY_LIMIT, since=since, newest=newest_replies
    )


def _calculate_trends(snapshots: QuerySet[Snapshot], days: Sequence[date]) -> list[Trend]:
    """Count flagged non-test conversations by agent, family and day. Return the families most frequent this week."""
    time_zone = timezone.get_current_timezone()
    non_test_snapshots = snapshots.filter(conversation__is_test=False)
    daily_counts: dict[tuple[str, str], Counter[date]] = defaultdict(Counter)
    truncated_families = set()
    for signal in FLAGGED_SIGNALS:
        recent_snapshots = non_test_snapshots.filter(signal=signal)[:RECENT_FLAGGED_LIMIT]
        rows = list(recent_snapshots.values_list("agent__slug", "family", "conversation__last_active_at"))
        for agent, family, active_at in rows:
            daily_counts[agent, family][active_at.astimezone(time_zone).date()] += 1
        if len(rows) == RECENT_FLAGGED_LIMIT and active_at.astimezone(time_zone).date() >= days[0]:
            truncated_families |= {family for _, family, _ in rows}
    trends = [
        Trend(agent=agent, family=family, by_day=[by_day[day] for day in days], is_cut=family in truncated_families)
        for (agent, family), by_day in daily_counts.items()
    ]
    active_trends = [trend for trend in trends if any(trend.by_day)]
    return sorted(active_trends, key=lambda trend: -trend.current_week_count)[: PANEL_ROW_LIMIT + 1]


def _count_causes_by_kind(snapshots: QuerySet[Snapshot]) -> dict[str, list[Cause]]:
    """Return the causes mentioned in recent failures by `MentionKind`, most frequent first."""
    failures = snapshots.filter(signal=Signal.FAILURE).values_list("pk", flat=True)
    # Select non-test failures separately, so that a large run, which has no Whys until requested, cannot displace them.
    failed_ids = {
        *failures[:RECENT_FAILURE_LIMIT],
        *failures.filter(conversation__is_test=False)[:RECENT_FAILURE_LIMIT],
    }
    mentions = Mention.objects.filter(grounding__message__conversation__in=failed_ids)
    count_rows = mentions.values_list("kind", "name", "agent__slug").annotate(
        conversations=Count("conversation", distinct=True)
    )
    causes_by_kind = defaultdict(list)
    for kind, name, agent, count in count_rows.order_by("-conversations", "name"):
        causes_by_kind[kind].append(Cause(agent=agent, name=name, conversations=count))
    return causes_by_kind


def _calculate_recent_coverage(access: Access) -> RecentCoverage:
    def count_replies() -> dict[str, int]:
        live_replies = Message.objects.filter(IS_ELIGIBLE, IS_LIVE, created_at__gte=timezone.now() - timedelta(days=1))
        recent_reply_ids = (
            access.filter_queryset(live_replies).order_by("-created_at", "-pk").values("pk")[:RECENT_REPLY_LIMIT]
        )
        return Message.objects.filter(pk__in=recent_reply_ids).aggregate(
            replies=Count("pk"), visited=Count("rationale_at"), explained=Count("pk", filter=~Q(rationale=""))
        )

    # Cached because the query is slow when a large import is more recent than the newest live replies.
    counts, as_of = get_or_compute(("home coverage", access.agents is None or tuple(access.agents)), count_replies)
    return RecentCoverage(**counts, as_of=as_of)


def _calculate_recent_spend(today: date) -> RecentSpend:
    week_rows = Spend.objects.filter(day__gt=today - timedelta(days=7))
    totals = week_rows.aggregate(week=Sum("cost", default=0.0), today=Sum("cost", filter=Q(day=today), default=0.0))
    return RecentSpend(**totals, cap=settings.COMPASS_DAILY_SPEND_CAP)
