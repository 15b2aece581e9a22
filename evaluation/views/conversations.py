"""List the conversations of a slice."""

from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponseBase, QueryDict

from conversations.auth.permissions import get_access
from conversations.models import Agent, Conversation
from conversations.views.base import require_page_scope
from conversations.views.lists import render_list_page
from evaluation.casefiles.slices import Slice
from evaluation.models import Attempt, Classification, Review
from evaluation.reviews.classification import list_unresolved_items

COLUMNS = {
    "id": "pk",
    **{name: name for name in ("agent", "external_id", "origin", "is_test", "message_count", "last_active_at")},
    "first_words": "preview",
    **{name: f"snapshot.{name}" for name in ("signal", "family", "stage", "reason")},
    "run": "attempt.run_id",
    "case": "attempt.case.slug",
    "attempt": "attempt.number",
    "outcome": "attempt.outcome",
    "classification": "classification",
}
# The database fields that `COLUMNS` reads. The templates use no others.
_SELECTED_FIELDS = [
    *("agent__slug", "external_id", "origin", "is_test", "message_count", "last_active_at", "preview"),
    *("snapshot__signal", "snapshot__family", "snapshot__stage", "snapshot__reason"),
    *("attempt__run", "attempt__number", "attempt__outcome", "attempt__case__slug"),
]


def build_slice(request: HttpRequest, parameters: QueryDict | None = None) -> Slice:
    """Build the slice for `parameters` (default `request.GET`), with the fields that the list and scope panel show."""
    current_classification = Review.objects.filter(conversation=OuterRef("pk"), current=True).values("classification")[
        :1
    ]
    queryset: QuerySet[Conversation] = Conversation.objects.select_related("agent", "snapshot", "attempt__case")
    queryset = (
        get_access(request)
        .filter_queryset(queryset.only(*_SELECTED_FIELDS))
        .annotate(classification=Subquery(current_classification))
    )
    return Slice(request.GET if parameters is None else parameters, queryset, request=request)


def extract_slice_parameters(query: QueryDict) -> QueryDict:
    """Return the filters in `query` that define a slice, without pagination parameters or blank values."""
    parameters = QueryDict(mutable=True)
    parameters.update({name: query[name] for name in Slice.base_filters if query.get(name)})
    return parameters


@require_page_scope()
def list_conversations(request: HttpRequest) -> HttpResponseBase:
    conversation_slice, access = build_slice(request), get_access(request)
    slice_query = extract_slice_parameters(request.GET).urlencode()
    context: dict[str, Any] = {
        "chips": conversation_slice.build_filter_chips(),
        "slice_query": slice_query,
        "classifications": Classification,
    }
    agents = access.filter_queryset(Agent.objects.all(), "pk")
    if run_id := conversation_slice.active_filters.get("run"):
        unlisted_attempts = access.filter_queryset(Attempt.objects.filter(run=run_id, conversation=None), "run__agent")
        context |= {
            "run_id": run_id,
            "attempt_count": conversation_slice.qs.count(),
            "unlisted_count": unlisted_attempts.count(),
        }
        agents = agents.filter(runs=run_id)
    elif slug := conversation_slice.active_filters.get("agent"):
        agents = agents.filter(slug=slug)
    context["items"] = list_unresolved_items(agents)
    return render_list_page(request, "casefile/list.html", "Conversations", conversation_slice, COLUMNS, **context)
