from dataclasses import fields

from django.http import HttpRequest, HttpResponseBase

from conversations.auth.permissions import get_access
from conversations.models import Agent, Spend
from conversations.views.base import render_page, require_page_scope
from conversations.views.lists import export_csv, is_csv_request
from rationale.coverage import REPORT_DAYS, DayOfModel, build_coverage_report


@require_page_scope()
def show_coverage(request: HttpRequest) -> HttpResponseBase:
    access = get_access(request)
    report = build_coverage_report(access.filter_queryset(Agent.objects.all(), "pk"))
    if is_csv_request(request):
        return export_csv(request, "Coverage", {field.name: field.name for field in fields(DayOfModel)}, report.days)
    # Spend is not recorded per agent, so it is shown only to users with access to every agent.
    spend = Spend.objects.order_by("-day", "purpose", "model")[:50] if access.agents is None else []
    return render_page(
        request, "rationale/coverage.html", "Coverage and cost", report=report, days=REPORT_DAYS, spend=spend
    )
