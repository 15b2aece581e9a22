"""Show a trace or a message with a cited quote highlighted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from conversations import schemas
from conversations.auth.permissions import get_access
from conversations.encoding.text import to_text
from conversations.models import Conversation, Message, Trace
from conversations.prompts.sections import split_sections
from conversations.selectors import StoredTraces
from conversations.views.base import render_page, require_page_scope
from conversations.views.excerpts import render_excerpt, render_snippet
from rationale.schemas import STEP_PART_LABELS, Citation
from rationale.selectors import Why, load_whys

MAX_PANELS = 300
MAX_TOOL_CALL_TURNS = 50
LAST_MESSAGE_COUNT = 3


class EvidenceLocationForm(forms.Form):
    """The location fields of a citation.

    `source=trace` selects a whole trace, and `source=tools_called` all tool calls.
    """

    source = forms.CharField()
    source_id = forms.CharField(strip=False, max_length=2 * schemas.MAX_ID_LENGTH + 1)
    part = forms.CharField(required=False)
    start = forms.IntegerField(min_value=0, required=False)
    end = forms.IntegerField(min_value=0, required=False)


@dataclass(frozen=True)
class EvidencePanel:
    title: str
    parts: list[tuple[str, str]]
    is_open: bool
    step: schemas.Step | None = None
    is_cited: bool = False


@require_page_scope()
def show_evidence(request: HttpRequest, pk: int) -> HttpResponse:
    conversation = get_object_or_404(get_access(request).filter_queryset(Conversation.objects.all()), pk=pk)
    form = EvidenceLocationForm(request.GET)
    if not form.is_valid():
        raise Http404
    if "snippet" in request.GET:
        location = form.cleaned_data
        text = _load_source_text(conversation, location["source"], location["source_id"], location["part"])
        # On 204, htmx keeps the stored quote.
        snippet = render_snippet(text, location["start"] or 0, location["end"] or 0)
        return HttpResponse(snippet) if text else HttpResponse(status=204)
    context = {"conversation": conversation, "evidence": build_evidence_context(conversation, **form.cleaned_data)}
    if request.headers.get("HX-Request"):
        return render(request, "rationale/evidence.html", context)
    return render_page(request, "rationale/evidence_page.html", "Evidence", **context)


def build_evidence_context(
    conversation: Conversation, source: str, source_id: str, part: str = "", start: int | None = 0, end: int | None = 0
) -> dict[str, Any]:
    """Build the `evidence` variable of `rationale/evidence.html` for a citation's location."""
    span = (start or 0, max(start or 0, end or 0))
    if source == "tools_called":
        return _build_tool_calls_context(conversation)
    if source in ("message", "artifact"):
        message = conversation.messages.select_related("grounding").filter(external_id=source_id).first()
        return _build_message_context(conversation, message, source, span) if message else {}
    return _build_trace_context(conversation, source, source_id, part, span)


def _load_source_text(conversation: Conversation, source: str, source_id: str, part: str) -> str:
    """Return the text that a citation's offsets refer to, or an empty string if it is not stored."""
    if source == "message":
        return conversation.messages.filter(external_id=source_id).values_list("content", flat=True).first() or ""
    if (row := _find_trace_row(conversation, _list_trace_ids(source, source_id))) is None:
        return ""
    trace = StoredTraces([row])[row.trace_id]
    if source == "prompt":
        return trace.system_prompt or ""
    if entries := {"tools": trace.tools, "history": [entry.content for entry in trace.history]}.get(source):
        entries_by_id = {f"{row.trace_id}/{position}": entry for position, entry in enumerate(entries, start=1)}
        return to_text(entries_by_id.get(source_id))
    step = dict(trace.iter_steps_with_ids()).get(source_id)
    return to_text(getattr(step, part)) if step and part in STEP_PART_LABELS else ""


def _list_trace_ids(source: str, source_id: str) -> list[str]:
    """Return the trace IDs that `source_id` may name. A step ID is TRACE_ID/SPAN_ID, and both may contain slashes."""
    if source in ("trace", "prompt"):
        return [source_id]
    return [source_id[: slash.start()] for slash in re.finditer("/", source_id)]


def _find_trace_row(conversation: Conversation, candidate_ids: list[str]) -> Trace | None:
    """Return the stored trace with the longest ID among `candidate_ids`."""
    rows = Trace.objects.filter(agent=conversation.agent_id, trace_id__in=candidate_ids, conversation=conversation)
    return max(rows, key=lambda candidate: len(candidate.trace_id), default=None)


def _build_trace_context(
    conversation: Conversation, source: str, source_id: str, part: str, span: tuple[int, int]
) -> dict[str, Any]:
    candidate_ids = _list_trace_ids(source, source_id)
    if (row := _find_trace_row(conversation, candidate_ids)) is None:
        return {"missing_trace_id": candidate_ids[-1] if candidate_ids else ""}
    trace = StoredTraces([row])[row.trace_id]
    panels = [_build_prompt_panel(trace, span if source == "prompt" else None)]
    for name, entries in {"tools": trace.tools, "history": [entry.content for entry in trace.history]}.items():
        cited_position = source_id.rpartition("/")[2] if source == name else ""
        if parts := _render_numbered_entries(entries, cited_position, span):
            panels.append(EvidencePanel(f"{name.capitalize()} ({len(entries)})", parts, bool(cited_position)))
    for index, (step_id, step) in enumerate(trace.iter_steps_with_ids()):
        is_cited = step_id == source_id and source == step.type
        if is_cited or index < MAX_PANELS:
            is_open = is_cited or (source == "trace" and step.type != schemas.StepType.LLM_CALL)
            panels.append(replace(_build_step_panel(step, part if is_cited else "", span, is_open), is_cited=is_cited))
    return {
        "trace": trace,
        "trace_row": row,
        "reply": conversation.messages.filter(trace_id=row.trace_id).only("conversation").first(),
        "panels": panels,
        "omitted_step_count": max(0, len(trace.steps) - MAX_PANELS),
    }


def _render_numbered_entries(
    entries: Sequence[Any], cited_position: str, span: tuple[int, int]
) -> list[tuple[str, str]]:
    """Render the entry at the one-based `cited_position`, or the first `MAX_PANELS` entries if that is empty."""
    numbered = [(str(position), entry) for position, entry in enumerate(entries, start=1)]
    if cited_position:
        return [(label, render_excerpt(to_text(entry), *span)) for label, entry in numbered if label == cited_position]
    return [(label, render_excerpt(to_text(entry))) for label, entry in numbered[:MAX_PANELS]]


def _build_message_context(
    conversation: Conversation, message: Message, source: str, span: tuple[int, int]
) -> dict[str, Any]:
    """Build the context for `message`, with its Why and its trace opened at the evidence for `span`."""
    text = message.content if source == "message" else to_text(message.artifacts)
    why = load_whys([message]).get(message.pk)
    context = {"cited_message": message, "text": render_excerpt(text, *span), "why": why}
    citations = _list_span_sources(why, span) if why and source == "message" else []
    if value_source := next((citation for citation in citations if citation.source != "message"), None):
        return context | build_evidence_context(
            conversation,
            value_source.source,
            value_source.source_id,
            value_source.part,
            value_source.start,
            value_source.end,
        )
    return context | (build_evidence_context(conversation, "trace", message.trace_id) if message.trace_id else {})


def _list_span_sources(why: Why, span: tuple[int, int]) -> list[Citation]:
    """Return the evidence of the findings that quote `span` of the reply, then the sources of the values in it."""
    conflicts = [
        citation
        for finding in why.findings
        if any(quote.source == "message" and (quote.start, quote.end) == span for quote in finding.citations[:1])
        for citation in finding.citations[1:]
    ]
    lines = [line for line in why.receipt if line.start < span[1] and span[0] < line.end]
    return conflicts + [citation for line in lines for citation in line.sources]


def _build_tool_calls_context(conversation: Conversation) -> dict[str, Any]:
    """Build the context that shows that an action never happened: the last messages and the tool calls made."""
    last_messages = conversation.messages.only("role", "content", "conversation").order_by("-created_at", "-pk")[
        :LAST_MESSAGE_COUNT
    ]
    rows = list(conversation.traces.order_by("-started_at", "-pk")[:MAX_TOOL_CALL_TURNS])
    steps = [step for row in reversed(rows) for step in row.read_payload().decode_steps()]
    calls = [step for step in steps if step.type == schemas.StepType.TOOL_CALL][-MAX_PANELS:]
    panels = [_build_step_panel(call, "", (0, 0), is_open=False) for call in calls]
    is_truncated = len(rows) == MAX_TOOL_CALL_TURNS or len(calls) == MAX_PANELS
    return {
        "shows_tool_calls": True,
        "last_messages": list(last_messages)[::-1],
        "panels": panels,
        "is_truncated": is_truncated,
    }


def _build_prompt_panel(trace: schemas.Trace, span: tuple[int, int] | None) -> EvidencePanel:
    prompt = trace.system_prompt
    if not prompt:
        return EvidencePanel("System prompt: " + ("not captured" if prompt is None else "empty"), [], False)
    if span is None or span[0] >= len(prompt):
        return EvidencePanel("System prompt", [("", render_excerpt(prompt))], False)
    cited_sections = [
        section for section in split_sections(prompt) if section.start <= span[1] and span[0] < section.end
    ]
    offset = cited_sections[0].start
    text = render_excerpt(
        prompt[offset : max(span[1], cited_sections[0].end)].rstrip(), span[0] - offset, span[1] - offset
    )
    return EvidencePanel(f"System prompt: {cited_sections[0].title}", [("", text)], True)


def _build_step_panel(step: schemas.Step, cited_part: str, span: tuple[int, int], is_open: bool) -> EvidencePanel:
    parts: list[tuple[str, str]] = []
    for name, label in STEP_PART_LABELS.items():
        value = getattr(step, name)
        # Show an empty output too, because it is what the agent received.
        if value is not None and (value != "" or name == "output"):
            parts.append((label, render_excerpt(to_text(value), *(span if name == cited_part else ())) or "(empty)"))
    if step.attributes:
        parts.append(("Other attributes", render_excerpt(to_text(step.attributes))))
    return EvidencePanel(step.name or step.model, parts, is_open, step)
