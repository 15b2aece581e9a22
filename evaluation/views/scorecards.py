"""List, show and verify published scorecards, and export one as a self-contained HTML file."""

from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.utils.safestring import mark_safe
from django_filters import CharFilter
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.views import APIView

from conversations.auth.audit import AuditAction, record_audit_event
from conversations.auth.permissions import get_access
from conversations.filters import AgentFilterSet
from conversations.views.actions import get_accessible_or_404
from conversations.views.base import render_page, require_page_scope
from conversations.views.lists import render_list_page
from evaluation.models import Scorecard
from evaluation.runs.stored_figures import decode_figures
from evaluation.scorecards.publication import get_scorecard_history
from evaluation.scorecards.verification import verify_scorecard
from evaluation.views.chart import build_history_chart
from evaluation.views.overview import FIGURE_COLUMNS
from evaluation.views.report import build_attempt_grid, build_report_context

MAX_HISTORY_LENGTH = 20
STYLESHEETS = ("evaluation/standalone.css", "compass/compass.css", "evaluation/report.css")
COLUMNS = {
    **{name: f"run.{name}" for name in ("agent", "batch", "build")},
    **{name: name for name in ("id", "published_by", "published_at", "waiver_reason", "content_hash")},
    **FIGURE_COLUMNS,
}


class ScorecardFilter(AgentFilterSet):
    agent = CharFilter("run__agent__slug", label="Agent")
    batch = CharFilter("run__batch__slug", label="Batch")


def get_accessible_scorecards(request: HttpRequest) -> QuerySet[Scorecard]:
    scorecards = Scorecard.objects.select_related("run__agent", "run__batch").defer("manifest", "run__figures")
    return get_access(request).filter_queryset(scorecards, "run__agent")


@require_page_scope()
def list_scorecards(request: HttpRequest) -> HttpResponseBase:
    filters = ScorecardFilter(request.GET, get_accessible_scorecards(request), request=request)
    return render_list_page(request, "evaluation/scorecards.html", "Scorecards", filters, COLUMNS)


@require_page_scope()
def show_scorecard(request: HttpRequest, pk: int) -> HttpResponseBase:
    context = _build_scorecard_context(_get_scorecard_or_404(request, pk))
    return render_page(request, "evaluation/scorecard.html", context.pop("title"), **context)


@require_page_scope()
def show_verification(request: HttpRequest, pk: int) -> HttpResponseBase:
    return render(
        request, "evaluation/verification.html", {"problems": verify_scorecard(_get_scorecard_or_404(request, pk))}
    )


@require_page_scope()
def export_scorecard(request: HttpRequest, pk: int) -> HttpResponseBase:
    return _render_export(request, pk)


class ScorecardExportView(APIView):
    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """Accept any `Accept` header: the export is HTML, although errors are rendered as JSON."""
        return super().perform_content_negotiation(request, force=True)

    @extend_schema(operation_id="export_scorecard", responses={(200, "text/html"): str})
    def get(self, request: Request, pk: int) -> HttpResponseBase:
        """Export the scorecard as a self-contained HTML page."""
        return _render_export(request, pk)


def _render_export(request: HttpRequest, pk: int) -> HttpResponseBase:
    """Render the export, which has no recorded text or external resources. Its figures link to this installation."""
    scorecard = _get_scorecard_or_404(request, pk)
    context = {
        **_build_scorecard_context(scorecard),
        "grid": build_attempt_grid(scorecard.run),
        "problems": verify_scorecard(scorecard),
        "export_base_url": request.build_absolute_uri("/").rstrip("/"),
        "styles": mark_safe("\n".join(Path(str(finders.find(name))).read_text("utf-8") for name in STYLESHEETS)),
    }
    record_audit_event(
        AuditAction.EXPORTED, actor=get_access(request).name, agent_id=scorecard.run.agent_id, subject=f"scorecard {pk}"
    )
    response = render(request, "evaluation/scorecard_export.html", context)
    response["Content-Disposition"] = content_disposition_header(True, f"scorecard-{pk}.html") or "attachment"
    return response


def _get_scorecard_or_404(request: HttpRequest, pk: int) -> Scorecard:
    return get_accessible_or_404(request, get_accessible_scorecards(request), pk, "run__agent")


def _build_scorecard_context(scorecard: Scorecard) -> dict[str, Any]:
    run, history = scorecard.run, list(get_scorecard_history(scorecard).reverse()[:MAX_HISTORY_LENGTH])
    return {
        **build_report_context(run, decode_figures(scorecard.figures)),
        "title": f"Scorecard: {run.batch.title or run.batch.slug}, build {run.build}",
        "scorecard": scorecard,
        "history": history,
        "chart": build_history_chart(history[::-1]),
    }
