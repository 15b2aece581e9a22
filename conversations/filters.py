"""Filters that the pages and the API share."""

from datetime import date, datetime, time
from typing import Any

import django_filters
from django import forms
from django.db.models import QuerySet
from django.utils import timezone

from conversations.auth.permissions import get_access
from conversations.models import Agent, Conversation, Origin
from conversations.search import MAX_QUERY_LENGTH, search_conversations
from conversations.selectors import build_end_user_filter

MAX_ID = 2**63 - 1


def parse_int_or_zero(text: str | None) -> int:
    """Parse an ID or index from a URL parameter. Return 0 if `text` is not a decimal integer in range."""
    return int(text) if text and text.isdecimal() and len(text) < len(str(MAX_ID)) else 0


class IdFilter(django_filters.NumberFilter):
    field_class = forms.IntegerField

    def __init__(self, field_name: str | None = None, **options: Any) -> None:
        super().__init__(field_name, min_value=1, max_value=MAX_ID, widget=forms.HiddenInput, **options)


class DayFilter(django_filters.DateFilter):
    """An inclusive date bound in the configured time zone. It compares the raw column, so that an index applies."""

    def __init__(self, field_name: str, *, is_end: bool, label: str) -> None:
        super().__init__(field_name, label=label, widget=forms.DateInput({"type": "date"}))
        self.is_end = is_end

    def filter(self, qs: QuerySet[Any], value: date | None) -> QuerySet[Any]:
        if value is None:
            return qs
        day = min(max(value, date(1970, 1, 1)), date(2999, 12, 31))
        bound = timezone.make_aware(datetime.combine(day, time.max if self.is_end else time.min))
        return qs.filter(**{f"{self.field_name}__{'lte' if self.is_end else 'gte'}": bound})


class AgentFilter(django_filters.CharFilter):
    """A filter that resolves a slug to an ID first. With a join, PostgreSQL cannot estimate the agent's row count."""

    def __init__(self, field_name: str = "agent") -> None:
        super().__init__(field_name, label="Agent")

    def filter(self, qs: QuerySet[Any], value: str | None) -> QuerySet[Any]:
        if not value:
            return qs
        agent_ids = Agent.objects.filter(slug=value).values_list("pk", flat=True).order_by()
        return qs.filter(**{f"{self.field_name}__in": list(agent_ids)})


class AgentFilterSet(django_filters.FilterSet):
    """A filter set that accepts any agent slug. Its page form lists only the agents that the caller may view."""

    agent = AgentFilter()

    @property
    def active_filters(self) -> dict[str, Any]:
        """Return the values of the filters that are present and valid."""
        self.is_valid()
        return {name: value for name, value in self.form.cleaned_data.items() if value not in (None, "")}

    @property
    def filtered_queryset(self) -> QuerySet[Any]:
        """Return `qs`, or no rows if a filter is invalid, which `qs` would ignore. The page displays the error."""
        return self.qs if self.is_valid() else self.qs.none()

    def build_page_form(self) -> forms.Form:
        slugs = get_access(self.request).filter_queryset(Agent.objects.all(), "pk").values_list("slug", "slug")
        self.form.fields["agent"].widget = forms.Select(choices=[("", "Any"), *slugs])
        return self.form


class ConversationFilter(AgentFilterSet):
    search = django_filters.CharFilter(
        method="defer_search",
        label="Search",
        max_length=MAX_QUERY_LENGTH,
        widget=forms.SearchInput({"placeholder": 'Words, a "phrase" or an id'}),
    )
    external_id = django_filters.CharFilter(widget=forms.HiddenInput, strip=False)
    end_user = django_filters.CharFilter(method="filter_by_end_user", widget=forms.HiddenInput, strip=False)
    origin = django_filters.ChoiceFilter(choices=Origin.choices, label="Origin")
    is_test = django_filters.BooleanFilter(
        label="Traffic", widget=forms.Select(choices=[("", "Any"), ("false", "Real"), ("true", "Test")])
    )
    since = DayFilter("last_active_at", is_end=False, label="Active from")
    until = DayFilter("last_active_at", is_end=True, label="To")

    class Meta:
        model = Conversation
        fields = ["search", "agent"]

    def filter_queryset(self, queryset: QuerySet[Conversation]) -> QuerySet[Conversation]:
        conversations = super().filter_queryset(queryset)
        return (
            search_conversations(conversations, self.active_filters["search"])
            if "search" in self.active_filters
            else conversations
        )

    def defer_search(self, conversations: QuerySet[Conversation], name: str, query: str) -> QuerySet[Conversation]:
        """Do nothing: `filter_queryset` searches last, because the strategy depends on the other filters' result."""
        return conversations

    def filter_by_end_user(
        self, conversations: QuerySet[Conversation], name: str, end_user: str
    ) -> QuerySet[Conversation]:
        return conversations.filter(build_end_user_filter([end_user]))
