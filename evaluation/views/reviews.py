"""Render the review queue, punchlist, feedback, review and agreement pages."""

from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponseBase

from conversations.auth.permissions import get_access
from conversations.models import PREVIEW_LENGTH, Scope
from conversations.views.actions import get_accessible_or_404, redirect_with_success, require_action_scope
from conversations.views.base import paginate_rows, render_page, require_page_scope
from conversations.views.lists import export_csv, is_csv_request, render_list_page
from evaluation.models import Feedback, ItemStatus, PunchlistItem, Review, Snapshot, Verdict
from evaluation.reviews.agreement import MAX_RECENT_VERDICTS, Agreement, calculate_agreements
from evaluation.reviews.filters import FeedbackFilter, PunchlistFilter, QueueFilter, ReviewFilter
from evaluation.reviews.punchlist import ItemChange, serialize_punchlist_items, update_punchlist_item
from evaluation.reviews.queue import MAX_SNAPSHOTS_PER_SIGNAL, load_review_queue

_CONVERSATION_COLUMNS = {"id": "pk", "agent": "conversation.agent", "conversation": "conversation.external_id"}


def _build_columns(*names: str) -> dict[str, str]:
    return {name: name for name in names}


@require_page_scope()
def show_queue(request: HttpRequest) -> HttpResponseBase:
    filters = QueueFilter(request.GET, get_access(request).filter_queryset(Snapshot.objects.all()), request=request)
    form = filters.build_page_form()
    queue = load_review_queue(filters.filtered_queryset)
    if is_csv_request(request):
        return export_csv(
            request, "Queue", _build_columns("agent", "family", "signal", "conversations", "example"), queue.families
        )
    return render_page(
        request, "reviews/queue.html", "Review queue", form=form, queue=queue, snapshot_limit=MAX_SNAPSHOTS_PER_SIGNAL
    )


@require_page_scope()
def list_punchlist_items(request: HttpRequest) -> HttpResponseBase:
    items = get_access(request).filter_queryset(PunchlistItem.objects.select_related("agent"))
    filters = PunchlistFilter({"status": "unresolved", **request.GET.dict()}, items, request=request)
    columns = _build_columns(
        "id", "agent", "title", "classification", "owner", "status", "conversations", "retest", "created_at"
    )
    return render_list_page(
        request, "reviews/punchlist.html", "Punchlist", filters, columns, prepare_rows=serialize_punchlist_items
    )


@require_page_scope()
def show_punchlist_item(request: HttpRequest, pk: int) -> HttpResponseBase:
    item = get_accessible_or_404(request, PunchlistItem.objects.select_related("agent"), pk)
    reviews = item.reviews.filter(current=True).select_related("conversation__snapshot", "conversation__attempt__case")
    context = {"item": serialize_punchlist_items([item])[0], "statuses": ItemStatus, **paginate_rows(request, reviews)}
    return render_page(request, "reviews/item.html", f"Punchlist item {pk}", **context)


@require_action_scope(Scope.REVIEW)
def submit_item_change(request: HttpRequest, pk: int) -> HttpResponseBase:
    change = ItemChange.model_validate({name: request.POST.get(name) for name in ItemChange.model_fields})
    return redirect_with_success(
        request,
        "Saved.",
        update_punchlist_item(get_accessible_or_404(request, PunchlistItem.objects.all(), pk), change),
    )


@require_page_scope()
def list_feedback(request: HttpRequest) -> HttpResponseBase:
    feedback = Feedback.objects.select_related("conversation__agent").annotate(
        reply=Left("message__content", PREVIEW_LENGTH)
    )
    filters = FeedbackFilter(
        request.GET, get_access(request).filter_queryset(feedback, "conversation__agent"), request=request
    )
    columns = _CONVERSATION_COLUMNS | _build_columns("rating", "comment", "reply", "created_at")
    return render_list_page(request, "reviews/feedback.html", "Feedback", filters, columns)


@require_page_scope()
def list_reviews(request: HttpRequest) -> HttpResponseBase:
    reviews = get_access(request).filter_queryset(
        Review.objects.select_related("conversation__agent", "item"), "conversation__agent"
    )
    columns = _CONVERSATION_COLUMNS | _build_columns(
        "classification", "note", "family", "item", "reviewer", "current", "created_at"
    )
    return render_list_page(
        request, "reviews/reviews.html", "Reviews", ReviewFilter(request.GET, reviews, request=request), columns
    )


@require_page_scope()
def show_agreement(request: HttpRequest) -> HttpResponseBase:
    agreements = calculate_agreements(get_access(request).filter_queryset(Verdict.objects.all()))
    if is_csv_request(request):
        return export_csv(request, "Agreement", _build_columns(*Agreement.model_fields), agreements)
    return render_page(
        request,
        "reviews/agreement.html",
        "Agreement with reviewers",
        rows=agreements,
        verdict_limit=MAX_RECENT_VERDICTS,
    )
