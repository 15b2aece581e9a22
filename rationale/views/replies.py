from typing import NamedTuple

from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from conversations.auth.permissions import get_access
from conversations.db.indexes import mark_unselective
from conversations.exceptions import CompassError
from conversations.models import PREVIEW_LENGTH, Message, Scope
from conversations.views.base import require_page_scope
from conversations.views.lists import render_list_page
from rationale.eligibility import IS_ELIGIBLE
from rationale.filters import ReplyFilter
from rationale.replies import load_shown_message
from rationale.schemas import Finding
from rationale.selectors import Why, load_whys
from rationale.services import explain_on_request

CSV_COLUMNS = {
    **{name: f"reply.{name}" for name in ("id", "agent", "conversation_id", "created_at")},
    "first_words": "reply.preview",
    **{name: f"why.{name}" for name in ("state", "text", "driver", "kind", "reason", "model")},
    "findings": "finding_kinds",
    "finding_summaries": "finding_summaries",
}


class ReplyRow(NamedTuple):
    reply: Message
    why: Why | None

    @property
    def findings(self) -> list[Finding]:
        return self.why.findings if self.why else []

    @property
    def finding_kinds(self) -> str:
        return " ".join(dict.fromkeys(finding.kind for finding in self.findings))

    @property
    def finding_summaries(self) -> str:
        return "\n".join(finding.summary for finding in self.findings)


@require_page_scope()
def list_replies(request: HttpRequest) -> HttpResponseBase:
    replies = Message.objects.filter(mark_unselective(IS_ELIGIBLE)).select_related("grounding", "agent")
    previews = replies.defer("content", "spaced_content", "artifacts", "trigger")
    previews = previews.annotate(preview=Left("content", PREVIEW_LENGTH + 1))
    filters = ReplyFilter(request.GET, get_access(request).filter_queryset(previews), request=request)
    return render_list_page(
        request,
        "rationale/replies.html",
        "Replies",
        filters,
        CSV_COLUMNS,
        prepare_rows=_attach_whys,
        preview_length=PREVIEW_LENGTH,
    )


def _attach_whys(replies: list[Message]) -> list[ReplyRow]:
    whys_by_id = load_whys(replies)
    return [ReplyRow(reply, whys_by_id.get(reply.pk)) for reply in replies]


@require_page_scope()
def show_message_fragment(request: HttpRequest, pk: int) -> HttpResponse:
    """Render one message. A pending reply polls this view and replaces itself with the response."""
    return _render_message(request, _get_message_or_404(request, pk))


@require_page_scope(Scope.REVIEW)
@require_POST
def explain_message(request: HttpRequest, pk: int) -> HttpResponse:
    reply, error_message = _get_message_or_404(request, pk), ""
    try:
        explain_on_request(reply)
    except CompassError as error:
        error_message = str(error)
    return _render_message(request, reply, error_message) if request.headers.get("HX-Request") else redirect(reply)


def _get_message_or_404(request: HttpRequest, pk: int) -> Message:
    return get_object_or_404(get_access(request).filter_queryset(Message.objects.only("conversation")), pk=pk)


def _render_message(request: HttpRequest, message: Message, error_message: str = "") -> HttpResponse:
    can = {"review": get_access(request).has_scope(Scope.REVIEW)}
    return render(
        request,
        "rationale/message.html",
        {"message": load_shown_message(message.pk), "can": can, "error_message": error_message},
    )
