from django.http import HttpRequest, HttpResponse, HttpResponseBase
from rest_framework.generics import get_object_or_404

from conversations.auth.permissions import get_access
from conversations.filters import AgentFilterSet
from conversations.views.base import render_page, require_page_scope
from conversations.views.lists import render_list_page
from rationale.prompts import diff_prompts, list_cited_sections, select_system_prompts

MAX_VERSION_CHOICES = 50


@require_page_scope()
def list_prompts(request: HttpRequest) -> HttpResponseBase:
    filters = AgentFilterSet(request.GET, get_access(request).filter_queryset(select_system_prompts()), request=request)
    columns = {"id": "pk", "agent": "agent", "first_seen_at": "first_seen_at"}
    return render_list_page(request, "rationale/prompts.html", "Prompts", filters, columns)


@require_page_scope()
def show_prompt(request: HttpRequest, pk: int) -> HttpResponse:
    prompt = get_object_or_404(get_access(request).filter_queryset(select_system_prompts()), pk=pk)
    other_versions = select_system_prompts().filter(agent=prompt.agent_id).exclude(pk=pk).order_by("-pk")
    baseline_id = request.GET.get("against")
    baseline = (
        get_object_or_404(other_versions, pk=baseline_id) if baseline_id else other_versions.filter(pk__lt=pk).first()
    )
    return render_page(
        request,
        "rationale/prompt.html",
        f"Prompt {pk} of {prompt.agent}",
        prompt=prompt,
        sections=list_cited_sections(prompt),
        against=baseline,
        changes=diff_prompts(baseline, prompt) if baseline else [],
        others=sorted({*other_versions[:MAX_VERSION_CHOICES], *filter(None, [baseline])}, key=lambda other: -other.pk),
    )
