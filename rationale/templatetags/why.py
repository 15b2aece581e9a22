from typing import Any
from urllib.parse import urlencode

from django import template
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import mark_safe

from conversations.views.excerpts import render_snippet
from conversations.views.highlighting import Highlight, render_message_html
from rationale.replies import ShownMessage
from rationale.schemas import STEP_PART_LABELS, Citation, Driver, ReceiptLine, ValueStatus
from rationale.selectors import Why

register = template.Library()

MAX_DISPLAY_LENGTH = 50_000
LOCATION_FIELDS = ("source", "source_id", "part", "start", "end")
FIX_HINTS = {
    Driver.PROMPT: "An instruction led here. To change it, edit that section of the prompt.",
    Driver.DATA: "A tool result or the user's words led here. To change it, fix the data or the tool.",
    Driver.MODEL: "The model ignored its evidence or made a value up. Add a guard, or try another model.",
}


def _render_evidence_link_attrs(conversation_id: Any, **location: Any) -> str:
    url = f"{reverse('evidence', args=[conversation_id])}?{urlencode(location)}"
    return format_html('href="{0}" hx-get="{0}" hx-target="#evidence" hx-swap="innerHTML"', url)


@register.simple_tag
def render_source_link_attrs(conversation_id: Any, citation: Citation | dict[str, Any]) -> str:
    """Render the attributes of a link that loads the source of `citation` into the page's `#evidence` element."""
    fields = dict(citation)
    return _render_evidence_link_attrs(
        conversation_id, **{name: fields[name] for name in LOCATION_FIELDS if name in fields}
    )


@register.simple_tag
def render_calls_link_attrs(conversation_id: Any) -> str:
    return _render_evidence_link_attrs(conversation_id, source="tools_called", source_id="all")


@register.simple_tag
def render_trace_link_attrs(conversation_id: Any, trace_id: str) -> str:
    return _render_evidence_link_attrs(conversation_id, source="trace", source_id=trace_id)


@register.simple_tag
def render_quote_in_context(message: ShownMessage, citation: Citation) -> str:
    """Render the marked quote of `citation`. The text around a quote from another source loads when it is in view."""
    if _cites_message(citation, message):
        return format_html("<blockquote>{}</blockquote>", render_snippet(message.content, citation.start, citation.end))
    query = urlencode({**citation.model_dump(include=set(LOCATION_FIELDS)), "snippet": 1})
    return format_html(
        '<blockquote hx-get="{}?{}" hx-trigger="intersect once" hx-target="this" hx-swap="innerHTML">{}</blockquote>',
        reverse("evidence", args=[message.conversation_id]),
        query,
        render_snippet(citation.quote, 0, len(citation.quote)),
    )


@register.filter
def format_citation_title(citation: Citation, message: ShownMessage) -> str:
    if _cites_message(citation, message):
        return "The reply"
    part_label = "Prompt" if citation.source == "prompt" else STEP_PART_LABELS.get(citation.part, "")
    return ": ".join(filter(None, [part_label, citation.label or citation.source]))


def _cites_message(citation: Citation, message: ShownMessage) -> bool:
    return citation.source == "message" and citation.source_id == message.external_id


@register.filter
def list_cause_citations(why: Why) -> list[Citation]:
    """Return the citations of `why` that none of its findings shows."""
    shown_citations = [citation for finding in why.findings for citation in finding.citations]
    return [citation for citation in why.citations if citation not in shown_citations]


@register.filter
def list_unconfirmed_values(receipt: list[ReceiptLine]) -> list[str]:
    return list(dict.fromkeys(line.value for line in receipt if line.status == ValueStatus.UNVERIFIABLE))


@register.filter
def get_fix_hint(driver: Driver) -> str:
    return FIX_HINTS[driver]


@register.simple_tag
def render_highlighted_content(message: ShownMessage) -> str:
    """Render the message's content with each receipt value highlighted and linked to its source."""
    highlights = [_build_highlight(message, line) for line in message.why.receipt] if message.why else []
    html = render_message_html(message.content[:MAX_DISPLAY_LENGTH], highlights)
    if len(message.content) <= MAX_DISPLAY_LENGTH:
        return html
    message_url = reverse("api-message-detail", args=[message.id])
    return format_html('{}<p class="c-faint">Cut here. <a href="{}">The whole message</a></p>', html, message_url)


def _build_highlight(message: ShownMessage, line: ReceiptLine) -> Highlight:
    title = f"{line.status.label}: {line.computation}" if line.computation else line.status.label
    style_attrs = format_html('class="c-value c-value-{}" title="{}"', line.status.value, title)
    if line.sources:
        link_attrs = render_source_link_attrs(message.conversation_id, line.sources[0])
        return Highlight(line.start, line.end, format_html("<a {} {}>", style_attrs, link_attrs), mark_safe("</a>"))
    return Highlight(line.start, line.end, format_html("<span {}>", style_attrs), mark_safe("</span>"))
