"""The "Connect an agent" page, which creates an API key and shows sender settings and ingestion status."""

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from conversations.agents import ensure_agent
from conversations.auth.api_keys import create_api_key
from conversations.auth.permissions import get_access
from conversations.encoding.text import sanitize_text
from conversations.exceptions import InvalidInputError
from conversations.models import Agent, Scope
from conversations.recipes import RECIPES, build_exporter_settings
from conversations.views.base import render_page, require_page_scope
from conversations.views.intake_report import build_intake_report


@require_page_scope()
def connect_agent(request: HttpRequest) -> HttpResponse:
    slug, key, error = _get_agent_slug(request), "", ""
    if request.method == "POST":
        if not get_access(request).has_scope(Scope.ADMIN):
            raise PermissionDenied
        get_access(request).require_agent(slug)
        try:
            key = create_api_key(
                f"{slug} sender"[:100], [Scope.INGEST], ensure_agent(slug), actor=get_access(request).name
            )
        except InvalidInputError:
            error = "Use only letters, digits, dots, dashes and underscores, and start with a letter or a digit."
    base_url = request.build_absolute_uri("/").rstrip("/")
    context = {
        "slug": slug,
        "key": key,
        "error": error,
        "base_url": base_url,
        "exporter_settings": build_exporter_settings(base_url + reverse("otlp-traces"), key or "YOUR_KEY"),
        "recipes": RECIPES,
    }
    return render_page(
        request, "connect/page.html", "Connect an agent", **context, **_build_status_context(request, slug)
    )


@require_page_scope()
def show_connection_status(request: HttpRequest) -> HttpResponse:
    slug = _get_agent_slug(request)
    return render(request, "connect/status.html", {"slug": slug, **_build_status_context(request, slug)})


def _get_agent_slug(request: HttpRequest) -> str:
    return sanitize_text(request.POST.get("agent", request.GET.get("agent", ""))).strip()


def _build_status_context(request: HttpRequest, slug: str) -> dict[str, object]:
    agents = get_access(request).filter_queryset(Agent.objects.all(), "pk")
    return {"report": build_intake_report(agents.filter(slug=slug) if slug else agents)}
