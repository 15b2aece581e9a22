"""Render the Evaluation Review page, which lists batches and runs, and start a run."""

from django.db.models import Count, Exists, OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponseBase
from django_filters import CharFilter

from conversations.auth.permissions import Access, get_access
from conversations.exceptions import InvalidInputError
from conversations.filters import AgentFilterSet
from conversations.models import Scope
from conversations.views.actions import (
    get_accessible_or_404,
    parse_post_data,
    redirect_with_success,
    require_action_scope,
)
from conversations.views.base import render_page, require_page_scope
from conversations.views.lists import export_csv, is_csv_request, render_list_page
from evaluation.models import Batch, BatchCase, Run, Target
from evaluation.runs.services import RunOptions, start_run
from evaluation.runs.targets import ASSISTANT_AGENT

MAX_DISPLAYED_BATCHES = 50
# A score is always exported with its counts.
FIGURE_COLUMNS = {
    name: f"figures.{name}" for name in ("cases", "attempts", "passed", "failed", "unjudged", "score", "summary")
} | {"healthy": "figures.health.healthy"}
RUN_COLUMNS = {name: name for name in ("id", "agent", "batch", "build", "purpose", "status", "created_at")}


class RunFilter(AgentFilterSet):
    batch = CharFilter("batch__slug", label="Batch")
    build = CharFilter(label="Build")


@require_page_scope()
def show_evaluation_review(request: HttpRequest) -> HttpResponseBase:
    access = get_access(request)
    case_count = (
        BatchCase.objects.filter(batch=OuterRef("pk")).values("batch").annotate(size=Count("pk")).values("size")
    )
    batches = (
        access.filter_queryset(Batch.objects.filter(current=True))
        .select_related("agent")
        .annotate(size=Subquery(case_count))
    )
    # Cases imported from recorded results have no turns to send.
    batches = batches.annotate(is_playable=~Exists(BatchCase.objects.filter(batch=OuterRef("pk"), case__turns=[])))
    runs = access.filter_queryset(Run.objects.select_related("agent", "batch", "scorecard"))
    filters = RunFilter(request.GET, runs.defer("scorecard__manifest", "scorecard__figures"), request=request)
    if filters.is_valid():
        batch_lookups = {"agent__slug": filters.form.cleaned_data["agent"], "slug": filters.form.cleaned_data["batch"]}
        batches = batches.filter(**{name: value for name, value in batch_lookups.items() if value})
    if is_csv_request(request) and request.GET.get("list") == "batches":
        column_names = ("id", "agent", "slug", "version", "title", "kind", "size")
        return export_csv(request, "Batches", {name: name for name in column_names}, batches.order_by("-pk").iterator())
    return render_list_page(
        request,
        "evaluation/overview.html",
        "Evaluation Review",
        filters,
        RUN_COLUMNS | FIGURE_COLUMNS,
        batches=batches.order_by("-pk")[:MAX_DISPLAYED_BATCHES],
        batch_limit=MAX_DISPLAYED_BATCHES,
    )


@require_page_scope(Scope.ADMIN)
def show_run_form(request: HttpRequest, pk: int) -> HttpResponseBase:
    batch = get_accessible_or_404(request, Batch.objects.select_related("agent"), pk)
    context = {
        "batch": batch,
        "targets": _get_accessible_targets(get_access(request), batch),
        "has_assistant": _can_target_assistant(batch),
    }
    scenarios = batch.cases.exclude(scenario=None).values_list("scenario__slug", flat=True).order_by("scenario__slug")
    context |= {"scenarios": scenarios.distinct(), "case_count": batch.memberships.count(), "defaults": RunOptions()}
    return render_page(request, "evaluation/new_run.html", f"Start a run: {batch.title or batch.slug}", **context)


@require_action_scope(Scope.ADMIN)
def submit_run_form(request: HttpRequest, pk: int) -> HttpResponseBase:
    access, batch = get_access(request), get_accessible_or_404(request, Batch.objects.all(), pk)
    target = (
        get_accessible_or_404(request, _get_accessible_targets(access, batch), request.POST["target"])
        if request.POST.get("target")
        else None
    )
    if target is None and not _can_target_assistant(batch):
        raise InvalidInputError("choose a target")
    return redirect_with_success(
        request,
        "The run has started.",
        start_run(batch, target, parse_post_data(request, RunOptions), started_by=access.name),
    )


def _get_accessible_targets(access: Access, batch: Batch) -> QuerySet[Target]:
    targets = access.filter_queryset(Target.objects.select_related("agent").order_by("agent__slug", "name"))
    return targets.filter(agent=batch.agent_id) if batch.agent_id else targets


def _can_target_assistant(batch: Batch) -> bool:
    return batch.agent is None or batch.agent.slug == ASSISTANT_AGENT
