"""Filter sets shared by the review pages and API endpoints."""

import django_filters
from django.db.models import QuerySet

from conversations.filters import AgentFilter, AgentFilterSet, DayFilter, IdFilter
from conversations.models import Origin
from evaluation.models import UNRESOLVED_STATUSES, Classification, ItemStatus, PunchlistItem, Rating


class _ConversationRelatedFilter(AgentFilterSet):
    agent = AgentFilter("conversation__agent")
    conversation = IdFilter("conversation_id")
    since = DayFilter("created_at", is_end=False, label="From")
    until = DayFilter("created_at", is_end=True, label="To")


class FeedbackFilter(_ConversationRelatedFilter):
    rating = django_filters.ChoiceFilter(choices=Rating.choices, label="Rating")


class ReviewFilter(_ConversationRelatedFilter):
    classification = django_filters.ChoiceFilter(choices=Classification.choices, label="Classification")
    item = IdFilter("item_id")


class PunchlistFilter(AgentFilterSet):
    status = django_filters.ChoiceFilter(
        choices=[("unresolved", "Open or in progress"), *ItemStatus.choices], method="filter_by_status", label="Status"
    )
    classification = django_filters.ChoiceFilter(choices=Classification.choices, label="Classification")
    owner = django_filters.CharFilter(lookup_expr="icontains", label="Owner")

    def filter_by_status(self, items: QuerySet[PunchlistItem], name: str, status: str) -> QuerySet[PunchlistItem]:
        return items.filter(status__in=UNRESOLVED_STATUSES if status == "unresolved" else [status])


class QueueFilter(AgentFilterSet):
    origin = django_filters.ChoiceFilter("conversation__origin", choices=Origin.choices, label="Origin")
    run = IdFilter("conversation__attempt__run")
