"""Filters that the list of replies and the messages endpoint share."""

from typing import Any

import django_filters
from django import forms
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now

from conversations.db.indexes import mark_unselective
from conversations.filters import AgentFilterSet, DayFilter, IdFilter
from conversations.models import Message, Timer
from conversations.schemas import Role
from rationale.eligibility import IS_ELIGIBLE
from rationale.models import ANY_FINDING, MentionKind, RationaleLease
from rationale.schemas import Driver, FindingKind, RefusalKind
from rationale.selectors import EXPLAIN_TASK, STATE_CONDITIONS, State


class ReplyFilter(AgentFilterSet):
    conversation = IdFilter("conversation_id")
    state = django_filters.ChoiceFilter(choices=State.choices, method="filter_by_state", label="Why")
    kind = django_filters.ChoiceFilter("grounding__kind", choices=RefusalKind.choices, label="Kind of refusal")
    driver = django_filters.ChoiceFilter("grounding__driver", choices=Driver.choices, label="Driver")
    finding = django_filters.ChoiceFilter(
        MentionKind.FINDING.value,
        choices=[(ANY_FINDING, "Has a finding"), *FindingKind.choices],
        method="filter_by_mention",
        label="Finding",
    )
    tool = django_filters.CharFilter(MentionKind.TOOL.value, method="filter_by_mention", label="Tool used")
    section = django_filters.CharFilter(MentionKind.SECTION.value, method="filter_by_mention", label="Section cited")
    model = django_filters.CharFilter(method="filter_by_model", label="Explained by")
    since = DayFilter("created_at", is_end=False, label="From")
    until = DayFilter("created_at", is_end=True, label="To")
    is_test = django_filters.BooleanFilter("conversation__is_test", widget=forms.HiddenInput)
    visited = django_filters.BooleanFilter(method="filter_by_visited", widget=forms.HiddenInput)

    def filter_by_state(self, messages: QuerySet[Message], name: str, state: State) -> QuerySet[Message]:
        if state == State.PENDING:
            messages = messages.filter(conversation__in=_select_pending_conversation_ids())
        return messages.filter(STATE_CONDITIONS[state])

    def filter_by_mention(self, messages: QuerySet[Message], kind: str, name: str) -> QuerySet[Message]:
        return messages.filter(grounding__mentions__kind=kind, grounding__mentions__name=name)

    def filter_by_model(self, messages: QuerySet[Message], name: str, model: str) -> QuerySet[Message]:
        return messages.filter(rationale_model=model, rationale_at__isnull=False)

    def filter_by_visited(self, messages: QuerySet[Message], name: str, was_visited: bool) -> QuerySet[Message]:
        if was_visited:
            return messages.filter(mark_unselective(Q(rationale_at__isnull=False)))
        return messages.filter(IS_ELIGIBLE, rationale_at=None)

    def filter_queryset(self, queryset: QuerySet[Message]) -> QuerySet[Message]:
        column, has_ties = self._choose_sort_column()
        messages = super().filter_queryset(queryset).annotate(position=F(column))
        return messages.order_by("-position", "-pk") if has_ties else messages.order_by("-position")

    def _choose_sort_column(self) -> tuple[str, bool]:
        """Return the sort column and whether its values can tie.

        The column follows the most selective filter in that filter's index, so the query stops after one page without
        sorting. It is the message ID or a copy of it, except for date filters and test traffic.
        """
        active_filters = self.active_filters
        if "conversation" in active_filters or active_filters.get("state") == State.PENDING:
            return "pk", False
        if any(kind in active_filters for kind in MentionKind.values):
            return "grounding__mentions__grounding_id", False
        if "since" in active_filters and "until" in active_filters:
            return "created_at", True
        if (
            "kind" in active_filters
            or "driver" in active_filters
            or active_filters.get("state") in (State.EXPLAINED, State.REFUSED)
        ):
            return "grounding__message_id", False
        if "since" in active_filters or "until" in active_filters:
            return "created_at", True
        if active_filters.get("is_test"):
            return "conversation__started_at", True
        return "pk", False


class MessageFilter(ReplyFilter):
    role = django_filters.ChoiceFilter(choices=Role.choices)


def _select_pending_conversation_ids() -> QuerySet[Any]:
    """Select the conversations that have a scheduled timer or an active lease.

    Pending replies are looked up from these few rows, because unscheduled replies without a Why can be numerous.
    """
    timers = Timer.objects.filter(consumer=EXPLAIN_TASK, due_at__isnull=False).values("conversation")
    return timers.union(RationaleLease.objects.filter(lease_until__gt=Now()).values("message__conversation"), all=True)
