"""Confirm and erase one conversation, or all turns of an end user."""

from django import forms
from django.contrib import messages
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize

from conversations.auth.permissions import get_access
from conversations.models import Conversation, Participant, Scope
from conversations.schemas import MAX_ID_LENGTH
from conversations.views.base import render_page, require_page_scope
from evaluation.erasure import services


class EndUserForm(forms.Form):
    end_user = forms.CharField(max_length=MAX_ID_LENGTH, label="The end user's id, as it was sent with their turns")


@require_page_scope(Scope.ADMIN)
def erase_conversation(request: HttpRequest, pk: int) -> HttpResponse:
    conversations = get_access(request).filter_queryset(Conversation.objects.filter(pk=pk))
    rows = [get_object_or_404(conversations)]
    if request.method == "POST":
        return _report_erasure(request, services.erase_conversations(conversations, erased_by=get_access(request).name))
    return render_page(request, "erasure/erase.html", "Erase a conversation", rows=rows, conversation_count=1)


@require_page_scope(Scope.ADMIN)
def erase_end_user(request: HttpRequest) -> HttpResponse:
    form, match_context = EndUserForm(request.POST or None), {}
    if form.is_valid():
        access, end_user = get_access(request), form.cleaned_data["end_user"]
        agents = services.select_erasable_agents(access)
        if "confirmed" in request.POST:
            return _report_erasure(request, services.erase_end_user(agents, end_user, erased_by=access.name))
        conversations = services.find_end_user_conversations(agents, end_user)
        is_shared = Exists(Participant.objects.filter(conversation=OuterRef("pk")))
        match_context = {
            "conversation_count": conversations.count(),
            "rows": conversations.select_related("agent").annotate(is_shared=is_shared).order_by("-pk")[:20],
        }
    return render_page(request, "erasure/erase.html", "Erase an end user", form=form, **match_context)


def _report_erasure(request: HttpRequest, result: services.Erased) -> HttpResponse:
    shared_count, whole_count = result.shared_conversations, result.conversations - result.shared_conversations
    parts = [f"{whole_count:,} conversation{pluralize(whole_count)}"] if whole_count or not shared_count else []
    if shared_count:
        parts.append(f"their turns in {shared_count:,} shared conversation{pluralize(shared_count)}")
    messages.success(request, f"Erased {', and '.join(parts)}.")
    return redirect("conversations")
