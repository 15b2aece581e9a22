"""Preview a criterion on recent conversations, and activate it."""

from collections import Counter

from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import reverse

from conversations.auth.permissions import get_access
from conversations.models import Conversation, Scope
from conversations.views.actions import get_accessible_or_404, redirect_with_success, require_action_scope
from conversations.views.base import render_page, require_page_scope
from conversations.views.lists import export_csv, is_csv_request
from evaluation.checks.results import RESULTS_BY_SEVERITY, Evaluator, combine_results
from evaluation.criteria.permissions import filter_readable_criteria
from evaluation.criteria.services import activate_criterion
from evaluation.judging.preview import preview_criterion
from evaluation.models import Criterion


@require_page_scope(Scope.ADMIN)
def show_criterion_preview(request: HttpRequest, pk: int) -> HttpResponseBase:
    """Evaluate code checks on GET. A model judge costs money, so it runs only on POST."""
    access = get_access(request)
    criterion = get_object_or_404(filter_readable_criteria(access, Criterion.objects.all()), pk=pk)
    is_evaluated = request.method == "POST" or criterion.evaluator != Evaluator.JUDGE
    previews = preview_criterion(criterion, access.filter_queryset(Conversation.objects.all())) if is_evaluated else []
    rows = [
        (preview, combine_results(verdict.result for verdict in preview.verdicts) if preview.verdicts else "")
        for preview in previews
    ]
    rows.sort(key=lambda row: (*RESULTS_BY_SEVERITY, "").index(row[1]))
    if is_csv_request(request):
        columns = {"id": "conversation.pk", "conversation": "conversation.external_id", "result": "result"}
        csv_rows = ({"conversation": preview.conversation, "result": result} for preview, result in rows)
        return export_csv(request, f"Trial of {criterion.slug}", columns, csv_rows)
    counts = dict(Counter(result or "skipped" for _, result in rows))
    context = {"criterion": criterion, "is_evaluated": is_evaluated, "rows": rows, "counts": counts}
    return render_page(request, "evaluation/criterion_preview.html", f"Try {criterion.slug}", **context)


@require_action_scope(Scope.ADMIN)
def submit_criterion_activation(request: HttpRequest, pk: int) -> HttpResponseBase:
    activate_criterion(
        get_accessible_or_404(request, Criterion.objects.filter(current=True), pk), actor=get_access(request).name
    )
    return redirect_with_success(
        request, "Switched on. It applies to turns from now on.", reverse("try-criterion", args=[pk])
    )
