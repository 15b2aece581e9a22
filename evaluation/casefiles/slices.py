"""Filter conversations into a slice: the rows that a figure counts.

The conversation list, the case file's scope panel and the API accept the same parameters.
"""

from typing import Any, NamedTuple

import django_filters
from django import forms
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.expressions import CombinedExpression

from conversations.filters import ConversationFilter, IdFilter
from conversations.models import Conversation
from evaluation.checks.results import Result
from evaluation.models import Attempt, AttemptState, Review, Signal, TraceState
from evaluation.reviews.queue import NEEDS_REVIEW
from rationale.models import Mention, MentionKind

JUDGED_OUTCOMES = (Result.PASS, Result.FAIL)
_ANSWERED = ~Q(state=AttemptState.PENDING) & Q(problem="")
_ANSWERED_AND_JUDGED = _ANSWERED & Q(state=AttemptState.JUDGED)
# Maps each category that a run's figures count to its (label, filter on `Attempt`).
ATTEMPT_CATEGORIES = {
    "passed": ("passed", Q(outcome=Result.PASS)),
    "failed": ("failed", Q(outcome=Result.FAIL)),
    "judged": ("judged", Q(outcome__in=JUDGED_OUTCOMES)),
    "unjudged": ("unjudged", ~Q(outcome__in=JUDGED_OUTCOMES)),
    "unclassified": (
        "failed, not classified",
        Q(outcome=Result.FAIL, conversation__isnull=False, conversation__reviews=None),
    ),
    "checks_only": ("judged by checks only", Q(outcome__in=JUDGED_OUTCOMES, checks_only=True)),
    "valid": ("with a valid response", _ANSWERED),
    "invalid": ("with no valid response", ~_ANSWERED),
    "traced": ("with a whole trace", _ANSWERED_AND_JUDGED & Q(trace=TraceState.WHOLE)),
    "untraced": ("with a missing or incomplete trace", _ANSWERED_AND_JUDGED & ~Q(trace=TraceState.WHOLE)),
    "covered": ("with every required verdict", Q(verdicts_given=F("verdicts_due"))),
    "uncovered": ("with required verdicts missing", Q(verdicts_given__lt=F("verdicts_due"))),
    "errors": ("with evaluator errors", Q(evaluator_errors__gt=0)),
}


class SliceOrdering(NamedTuple):
    # `sort_key` orders the slice. `anchor_sort_key` gives the same value for a conversation that may be outside it.
    sort_key: F | CombinedExpression
    anchor_sort_key: F | CombinedExpression
    ordering: tuple[str, ...]


_ATTEMPT_SORT_KEY = F("attempt__case") * 1000 + F("attempt__number")
_BY_ATTEMPT = SliceOrdering(_ATTEMPT_SORT_KEY, _ATTEMPT_SORT_KEY, ("sort_key",))
_BY_SNAPSHOT = SliceOrdering(F("snapshot__conversation_id"), F("pk"), ("-sort_key",))
_BY_MENTION = SliceOrdering(F("mentions__conversation_id"), F("pk"), ("-sort_key",))
_BY_LAST_ACTIVITY = SliceOrdering(F("last_active_at"), F("last_active_at"), ("-sort_key", "-pk"))


def _build_hidden_char_filter(field: str | None = None, **options: Any) -> django_filters.CharFilter:
    return django_filters.CharFilter(field, widget=forms.HiddenInput, **options)


def _build_hidden_boolean_filter(method: str, label: str) -> django_filters.BooleanFilter:
    return django_filters.BooleanFilter(method=method, label=label, widget=forms.HiddenInput)


class Slice(ConversationFilter):
    signal = django_filters.ChoiceFilter("snapshot__signal", choices=Signal.choices, label="Signal")
    family = _build_hidden_char_filter("snapshot__family", label="Family")
    unreviewed = _build_hidden_boolean_filter("filter_unreviewed", "Waiting for review")
    item = IdFilter(method="filter_by_item", label="Punchlist item")
    tool = _build_hidden_char_filter(MentionKind.TOOL.value, method="filter_by_mention", label="Tool used")
    section = _build_hidden_char_filter(MentionKind.SECTION.value, method="filter_by_mention", label="Section cited")
    run = IdFilter("attempt__run", label="Run")
    attempts = django_filters.ChoiceFilter(
        choices=[(name, label) for name, (label, _) in ATTEMPT_CATEGORIES.items()],
        method="filter_by_attempt_category",
        label="Attempts",
        widget=forms.HiddenInput,
    )
    case = _build_hidden_char_filter("case__slug", method="filter_by_attempt_field", label="Case")
    dimension = _build_hidden_char_filter("case__dimension", method="filter_by_attempt_field", label="Dimension")
    failed_at = _build_hidden_char_filter(
        method="filter_by_failure_group", label="Failed at", help_text="DIMENSION/STAGE; either may be empty."
    )
    flaky = _build_hidden_boolean_filter("filter_flaky_cases", "Flaky cases")
    k = IdFilter(method="filter_by_judged_count", label="Judged attempts at the case, at least")

    @property
    def order(self) -> SliceOrdering:
        """Return the ordering of the index that selects the rows, so that reading a page needs no sort."""
        active_filters = self.active_filters
        if "run" in active_filters:
            return _BY_ATTEMPT
        if "signal" in active_filters or "family" in active_filters or active_filters.get("unreviewed"):
            return _BY_SNAPSHOT
        if "tool" in active_filters or "section" in active_filters:
            return _BY_MENTION
        return _BY_LAST_ACTIVITY

    def filter_queryset(self, queryset: QuerySet[Conversation]) -> QuerySet[Conversation]:
        return super().filter_queryset(queryset).annotate(sort_key=self.order.sort_key).order_by(*self.order.ordering)

    def build_filter_chips(self, *, hidden_only: bool = True) -> list[tuple[str, str]]:
        """Return (name, label) for each active filter. With `hidden_only`, skip those visible in the filter form."""
        active_filters = self.active_filters
        if "attempts" in active_filters:
            active_filters["attempts"] = ATTEMPT_CATEGORIES[active_filters["attempts"]][0]
        return [
            (field.name, str(field.label) if value is True else f"{field.label}: {'no' if value is False else value}")
            for field in self.form
            if (value := active_filters.get(field.name)) is not None and (field.is_hidden or not hidden_only)
        ]

    def filter_unreviewed(
        self, queryset: QuerySet[Conversation], name: str, is_unreviewed: bool
    ) -> QuerySet[Conversation]:
        return queryset.filter(NEEDS_REVIEW) if is_unreviewed else queryset.exclude(NEEDS_REVIEW)

    def filter_by_item(self, queryset: QuerySet[Conversation], name: str, item_id: int) -> QuerySet[Conversation]:
        return queryset.filter(pk__in=Review.objects.filter(item=item_id, current=True).values("conversation"))

    def filter_by_mention(self, queryset: QuerySet[Conversation], kind: str, name: str) -> QuerySet[Conversation]:
        mentions = Mention.objects.filter(conversation=OuterRef("pk"), kind=kind, name=name)
        if self.order is not _BY_MENTION:
            return queryset.filter(Exists(mentions))
        # Join only the first mention, so that each conversation appears once. Use `lte`: with `=`, PostgreSQL would
        # estimate one row in total and sort every match.
        first_mention_id = Subquery(mentions.order_by("pk").values("pk")[:1])
        return queryset.filter(mentions__kind=kind, mentions__name=name, mentions__pk__lte=first_mention_id)

    def filter_by_attempt_field(
        self, queryset: QuerySet[Conversation], field: str, value: str
    ) -> QuerySet[Conversation]:
        return queryset.filter(self._build_attempt_filter(**{field: value}))

    def filter_by_attempt_category(
        self, queryset: QuerySet[Conversation], name: str, category: str
    ) -> QuerySet[Conversation]:
        return queryset.filter(self._build_attempt_filter(ATTEMPT_CATEGORIES[category][1]))

    def filter_by_failure_group(
        self, queryset: QuerySet[Conversation], name: str, group: str
    ) -> QuerySet[Conversation]:
        dimension, _, stage = group.rpartition("/")
        return queryset.filter(
            self._build_attempt_filter(outcome=Result.FAIL, failed_dimension=dimension, failed_stage=stage)
        )

    def filter_flaky_cases(self, queryset: QuerySet[Conversation], name: str, is_flaky: bool) -> QuerySet[Conversation]:
        flaky_filter = self._build_attempt_filter(
            case__in=self._select_judged_case_ids(Count("outcome", distinct=True), 2)
        )
        return queryset.filter(flaky_filter if is_flaky else ~flaky_filter)

    def filter_by_judged_count(
        self, queryset: QuerySet[Conversation], name: str, min_count: int
    ) -> QuerySet[Conversation]:
        return queryset.filter(
            self._build_attempt_filter(
                case__in=self._select_judged_case_ids(Count("pk"), min_count), outcome__in=JUDGED_OUTCOMES
            )
        )

    def _build_attempt_filter(self, *conditions: Q, **lookups: Any) -> Q:
        """Match conversations by their attempt, using a subquery.

        With a join, the database would scan all conversations in sort order to find a few matches.
        """
        attempts = self._get_attempts().filter(*conditions, **lookups, conversation__isnull=False)
        return Q(pk__in=attempts.values("conversation"))

    def _get_attempts(self) -> QuerySet[Attempt]:
        return (
            Attempt.objects.filter(run=self.active_filters["run"])
            if "run" in self.active_filters
            else Attempt.objects.all()
        )

    def _select_judged_case_ids(self, count: Count, min_count: int) -> QuerySet[Any]:
        counts_by_case = self._get_attempts().filter(outcome__in=JUDGED_OUTCOMES).values("case").annotate(count=count)
        return counts_by_case.filter(count__gte=min_count).values("case")


def find_adjacent_conversations(
    conversation_slice: Slice, conversation: Conversation, before_count: int, after_count: int
) -> tuple[list[Any], list[Any]]:
    """Return the rows of the slice before and after `conversation`, which may no longer be in the slice."""
    anchor_key = (
        Conversation.objects.filter(pk=conversation.pk)
        .values_list(conversation_slice.order.anchor_sort_key, flat=True)
        .get()
    )
    if anchor_key is None:
        return [], list(conversation_slice.qs[:after_count])
    smaller = conversation_slice.qs.filter(
        Q(sort_key__lt=anchor_key) | Q(pk__lt=conversation.pk), sort_key__lte=anchor_key
    )
    larger = conversation_slice.qs.filter(
        Q(sort_key__gt=anchor_key) | Q(pk__gt=conversation.pk), sort_key__gte=anchor_key
    )
    earlier, later = (larger, smaller) if conversation_slice.order.ordering[0] == "-sort_key" else (smaller, larger)
    return list(earlier.reverse()[:before_count])[::-1], list(later[:after_count])
