"""Serve the Ask page, which shows what an end user would see: answers and sources, but no Why or trace."""

from functools import cache
from typing import TYPE_CHECKING, Any

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils.safestring import mark_safe
from django.utils.text import slugify

from compass.assistant.catalog import load_catalogs
from compass.assistant.chat import (
    ConversationNotFoundError,
    filter_conversations,
    filter_messages,
    resolve_owner,
    send_chat_message,
)
from compass.assistant.memory import select_catalog
from compass.assistant.pipeline import MAX_QUESTION_LENGTH
from compass.assistant.rendering.renderer import SOURCES_HEADING
from compass.assistant.suggestions import build_suggested_questions
from conversations.auth.permissions import get_access
from conversations.encoding.csv_export import build_csv_response
from conversations.exceptions import CompassError
from conversations.models import Message, Scope
from conversations.views.base import render_page, require_page_scope
from evaluation.models import Feedback

if TYPE_CHECKING:
    from django.db.models import QuerySet
    from markdown_it import MarkdownIt

MAX_DISPLAYED_MESSAGES = 60
MAX_RECENT_CONVERSATIONS = 8


@require_page_scope(Scope.CHAT)
def show_ask_page(request: HttpRequest, conversation: str | None = None) -> HttpResponse:
    owner, question, chat_error = resolve_owner(get_access(request)), request.POST.get("message", ""), None
    rows = (
        list(_filter_messages_or_404(owner, conversation).reverse()[:MAX_DISPLAYED_MESSAGES])[::-1]
        if conversation
        else []
    )
    if request.method == "POST":
        try:
            result = send_chat_message(question, owner, conversation)
            return redirect(f"{reverse('ask', args=[result.conversation])}#latest")
        except CompassError as error:
            chat_error = error
    ratings_by_message_id = dict(
        Feedback.objects.filter(message__in=rows).order_by("pk").values_list("message", "rating")
    )
    catalog = select_catalog([], load_catalogs())
    response = render_page(
        request,
        "assistant/ask.html",
        "Ask",
        conversation=conversation,
        turns=[_build_message_context(row) | {"rating": ratings_by_message_id.get(row.pk)} for row in rows],
        suggestions=[] if conversation else build_suggested_questions(catalog),
        sources=catalog.sources,
        recent_conversations=filter_conversations(owner).order_by("-last_active_at")[:MAX_RECENT_CONVERSATIONS],
        question=question,
        error=chat_error,
        max_length=MAX_QUESTION_LENGTH,
    )
    response.status_code = chat_error.status if chat_error else 200
    return response


@require_page_scope(Scope.CHAT)
def download_csv(request: HttpRequest, conversation: str, reply: str) -> HttpResponseBase:
    message = get_object_or_404(
        _filter_messages_or_404(resolve_owner(get_access(request)), conversation), external_id=reply
    )
    if not (table := _get_artifacts_by_type(message).get("csv")):
        raise Http404
    rows = ([row[column["key"]] for column in table["columns"]] for row in table["rows"])
    return build_csv_response(
        f"{slugify(table['title'])[:80]}.csv", [column["label"] for column in table["columns"]], rows
    )


def _filter_messages_or_404(owner: str, conversation: str) -> "QuerySet[Message]":
    try:
        return filter_messages(owner, conversation)
    except ConversationNotFoundError:
        raise Http404 from None


def _get_artifacts_by_type(message: Message) -> dict[str, Any]:
    return {artifact.get("type"): artifact for artifact in message.artifacts or []}


def _build_message_context(message: Message) -> dict[str, Any]:
    if message.role == "user":
        return {"question": message.content}
    artifacts = _get_artifacts_by_type(message)
    # Remove the source list from the text, because the source panel shows the citations.
    text = message.content.partition(f"\n\n{SOURCES_HEADING}\n")[0]
    return {
        "id": message.external_id,
        "html": mark_safe(_get_markdown_renderer().render(text)),
        "chart": artifacts.get("chart"),
        "bars": _calculate_bars(artifacts["chart"]) if "chart" in artifacts else [],
        "citations": artifacts.get("table", {}).get("citations"),
        "has_csv": "csv" in artifacts,
    }


def _calculate_bars(chart: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the chart rows with `x` and `width` as percentages of the chart width. Every bar starts at zero."""
    values = [row[chart["value"]] for row in chart["rows"]]
    axis_minimum = min(0, *values)
    scale = 100 / ((max(0, *values) - axis_minimum) or 1)
    return [
        {**row, "x": f"{(min(value, 0) - axis_minimum) * scale:.2f}", "width": f"{abs(value) * scale:.2f}"}
        for row, value in zip(chart["rows"], values, strict=True)
    ]


@cache
def _get_markdown_renderer() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable(["emphasis", "escape", "list", "table"])
