"""Show, control, publish and compare runs."""

from collections.abc import Callable
from functools import partial

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponseBase
from django.urls import reverse

from conversations.auth.permissions import get_access
from conversations.exceptions import InvalidInputError
from conversations.models import Scope, Trace
from conversations.views.actions import get_accessible_or_404, redirect_with_success, require_action_scope
from conversations.views.base import render_page, require_page_scope
from conversations.views.lists import export_csv, is_csv_request
from evaluation.models import Run, Scorecard
from evaluation.runs.comparison import compare_runs
from evaluation.runs.readiness import find_publication_obstacles, find_unclassified_failures
from evaluation.runs.services import cancel_run, get_run_progress, rejudge_run, resume_run
from evaluation.runs.stored_figures import load_run_figures
from evaluation.scorecards.publication import publish_scorecard
from evaluation.views.report import build_attempt_grid, build_report_context

CELLS_PER_PAGE = 400
MAX_BASELINE_CHOICES = 30
ATTEMPT_COLUMNS = {
    "case": "case__slug",
    "dimension": "case__dimension",
    "attempt": "number",
    **{name: name for name in ("outcome", "failed_dimension", "failed_stage", "problem", "trace", "conversation_id")},
}


@require_page_scope()
def show_run(request: HttpRequest, pk: int) -> HttpResponseBase:
    run = _get_run_or_404(request, pk)
    if is_csv_request(request):
        attempts = run.attempts.order_by("case", "number").values(*ATTEMPT_COLUMNS.values())
        return export_csv(request, str(run), ATTEMPT_COLUMNS, attempts.iterator())
    scorecard_id = Scorecard.objects.filter(run=run).values_list("pk", flat=True).first()
    other_runs = Run.objects.filter(agent=run.agent_id, batch__slug=run.batch.slug).exclude(pk=pk).order_by("-pk")
    paginator = Paginator(build_attempt_grid(run), max(1, CELLS_PER_PAGE // run.attempts_per_case))
    return render_page(
        request,
        "evaluation/run.html",
        f"{run}: {run.batch.title or run.batch.slug}",
        **build_report_context(run, load_run_figures(run)),
        progress=get_run_progress(run),
        scorecard_id=scorecard_id,
        obstacles=None if scorecard_id or run.is_active else find_publication_obstacles(run),
        unclassified_count=find_unclassified_failures(run).count(),
        grid=paginator.get_page(request.GET.get("page")),
        other_runs=other_runs.only("build")[:MAX_BASELINE_CHOICES],
    )


@require_action_scope(Scope.ADMIN)
def apply_run_action(request: HttpRequest, pk: int) -> HttpResponseBase:
    actions_by_name: dict[str, tuple[Callable[[Run], Run], str]] = {
        "cancel": (
            partial(cancel_run, cancelled_by=get_access(request).name),
            "Cancelled. Answered attempts are kept.",
        ),
        "resume": (resume_run, "The run goes on."),
        "judge": (rejudge_run, "It is being judged again, under today's criteria."),
    }
    if (action_name := request.POST.get("step", "")) not in actions_by_name:
        raise InvalidInputError("say whether to cancel, resume or judge")
    action, message = actions_by_name[action_name]
    return redirect_with_success(request, message, action(_get_run_or_404(request, pk)))


@require_action_scope(Scope.ADMIN)
def publish_run(request: HttpRequest, pk: int) -> HttpResponseBase:
    scorecard = publish_scorecard(
        _get_run_or_404(request, pk), published_by=get_access(request).name, waiver=request.POST.get("waiver", "")
    )
    return redirect_with_success(request, "Published.", reverse("scorecard", args=[scorecard.pk]))


@require_page_scope()
def show_comparison(request: HttpRequest) -> HttpResponseBase:
    baseline, run = (_get_run_or_404(request, request.GET.get(name)) for name in ("baseline", "run"))
    comparison = compare_runs(baseline, run)
    if is_csv_request(request):
        columns = {"case": "case", "pass_rate_before": "before", "pass_rate_after": "after"}
        return export_csv(request, "Changed cases", columns, comparison.broken + comparison.fixed)
    baseline_rows = {row.case: row for row in build_attempt_grid(baseline)}
    run_rows = {row.case: row for row in build_attempt_grid(run)}
    changes_by_label = {"Broken": comparison.broken, "Fixed": comparison.fixed}
    prompt_ids = [_find_first_prompt_id(baseline), _find_first_prompt_id(run)]
    return render_page(
        request,
        "evaluation/compare.html",
        f"{run} against {str(baseline).lower()}",
        baseline=baseline,
        run=run,
        sides=[(baseline, load_run_figures(baseline)), (run, load_run_figures(run))],
        comparison=comparison,
        changes={
            name: [(baseline_rows[change.case], run_rows[change.case]) for change in group]
            for name, group in changes_by_label.items()
        },
        prompt_ids=prompt_ids
        if all(prompt_ids) and len(set(prompt_ids)) > 1 and baseline.agent_id == run.agent_id
        else None,
    )


def _find_first_prompt_id(run: Run) -> int | None:
    first_conversation = run.attempts.exclude(conversation=None).order_by("case", "number").values("conversation")[:1]
    return Trace.objects.filter(conversation=first_conversation).order_by("pk").values_list("prompt", flat=True).first()


def _get_run_or_404(request: HttpRequest, pk: int | str | None) -> Run:
    return get_accessible_or_404(request, Run.objects.select_related("agent", "batch"), pk)
