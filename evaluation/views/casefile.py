"""Render the case file page: the scope on the left, the judgment in the centre and the evidence on the right."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from conversations.auth.permissions import get_access
from conversations.filters import parse_int_or_zero
from conversations.models import Agent, Conversation
from conversations.schemas import Role, StepType
from conversations.views.actions import get_accessible_or_404
from conversations.views.base import render_page, require_page_scope
from evaluation.casefiles.selectors import CaseFile, get_message_index, load_case_file
from evaluation.casefiles.slices import find_adjacent_conversations
from evaluation.checks.results import Evaluator, Result
from evaluation.judging.schemas import VerdictView
from evaluation.models import NOT_CHECKED, Case, Classification, Layer, Review, Verdict
from evaluation.reviews.agreement import Agreement, calculate_agreements
from evaluation.reviews.classification import find_unclassified_siblings, list_unresolved_items
from evaluation.reviews.queue import NEEDS_REVIEW
from evaluation.views.conversations import build_slice, extract_slice_parameters
from rationale.views.evidence import EvidenceLocationForm, build_evidence_context

MESSAGE_PAGE_SIZE = 100
MAX_VERDICT_CARDS = 30
MAX_CASE_CHOICES = 500
ROWS_BEFORE, ROWS_AFTER = 3, 20


@dataclass
class VerdictCard:
    """An automated verdict, with the human verdict on the same subject and the evaluator's agreement figures."""

    verdict: VerdictView
    human: VerdictView | None
    agreement: Agreement | None


@require_page_scope()
def show_case_file(request: HttpRequest, pk: int) -> HttpResponse:
    conversation = get_accessible_or_404(
        request, Conversation.objects.select_related("agent", "snapshot", "attempt"), pk
    )
    offset = parse_int_or_zero(request.GET.get("offset"))
    if offset >= conversation.message_count:
        offset = 0
    if message_id := parse_int_or_zero(request.GET.get("message")):
        for message in conversation.messages.filter(pk=message_id):
            offset = get_message_index(message) // MESSAGE_PAGE_SIZE * MESSAGE_PAGE_SIZE
    case_file = load_case_file(conversation, offset, MESSAGE_PAGE_SIZE)
    end_offset = offset + len(case_file.messages)
    if case_file.assignment.case and case_file.assignment.attempt:
        title = f"Case {case_file.assignment.case.slug}, attempt {case_file.assignment.attempt}"
    else:
        title = f"Conversation {conversation.external_id}"
    return render_page(
        request,
        "casefile/casefile.html",
        title,
        case_file=case_file,
        thread=_build_thread(case_file),
        initial_unanswered_traces=[trace for trace in case_file.traces if trace.follows == ""],
        unexplained_count=sum(bool(message.why and message.why.can_explain_now) for message in case_file.messages),
        first_message_number=offset + 1,
        last_message_number=end_offset,
        previous_offset=max(0, offset - MESSAGE_PAGE_SIZE) if offset else None,
        next_offset=end_offset if end_offset < case_file.message_count else None,
        last_offset=(case_file.message_count - 1) // MESSAGE_PAGE_SIZE * MESSAGE_PAGE_SIZE,
        evidence=_build_initial_evidence(conversation, case_file),
        **_build_scope_context(request, conversation),
        **_build_verdict_context(request, case_file),
        **_build_review_context(conversation, case_file),
    )


@require_page_scope()
def show_attempt_preview(request: HttpRequest, pk: int) -> HttpResponse:
    """Render the preview that a run's grid shows for the hovered or focused attempt."""
    conversation = get_accessible_or_404(request, Conversation.objects.select_related("agent", "snapshot"), pk)
    case_file = load_case_file(conversation, max(0, conversation.message_count - 2))
    return render(request, "casefile/preview.html", {"case_file": case_file})


@require_page_scope()
def list_case_options(request: HttpRequest, pk: int) -> HttpResponse:
    """Render the cases that the conversation can be linked to. Fetched when the reviewer opens that form."""
    conversation = get_accessible_or_404(request, Conversation.objects.all(), pk)
    cases = get_access(request).filter_queryset(Case.objects.filter(current=True, erased=False))
    cases = cases.filter(agent=conversation.agent_id) | cases.filter(agent=None)
    rows = cases.order_by("batch_slug", "pk").values("pk", "slug", "batch_slug")[:MAX_CASE_CHOICES]
    return render(request, "casefile/case_options.html", {"cases": rows})


def _build_scope_context(request: HttpRequest, conversation: Conversation) -> dict[str, Any]:
    slice_parameters = extract_slice_parameters(request.GET)
    if not slice_parameters and "all" not in request.GET:
        attempt = getattr(conversation, "attempt", None)
        failed_filter = {"attempts": "failed"} if attempt and attempt.outcome == Result.FAIL else {}
        slice_parameters = QueryDict(
            urlencode({"run": attempt.run_id, **failed_filter} if attempt else {"agent": conversation.agent})
        )
    conversation_slice = build_slice(request, slice_parameters)
    rows_before, rows_after = find_adjacent_conversations(conversation_slice, conversation, ROWS_BEFORE, ROWS_AFTER)
    return {
        "slice_query": slice_parameters.urlencode() or "all",
        "chips": conversation_slice.build_filter_chips(hidden_only=False),
        "rows_before": rows_before,
        # A conversation that was just classified may have left the slice, but a mistake must be easy to return to.
        "previous_id": parse_int_or_zero(request.GET.get("previous")) or (rows_before and rows_before[-1].pk),
        "current_row": conversation_slice.queryset.get(pk=conversation.pk),
        "rows_after": rows_after,
        "unreviewed_count": conversation_slice.qs.filter(NEEDS_REVIEW).count()
        if "run" in conversation_slice.active_filters
        else None,
    }


def _build_verdict_context(request: HttpRequest, case_file: CaseFile) -> dict[str, Any]:
    """Build a card for each automated verdict, except that ordinary passes of code checks are only counted."""
    human_by_subject = {
        _get_subject_key(verdict): verdict for verdict in case_file.verdicts if verdict.evaluator == Evaluator.HUMAN
    }
    automated_verdicts = [
        verdict for verdict in _list_judged_verdicts(case_file) if verdict.evaluator != Evaluator.HUMAN
    ]
    card_verdicts, pass_counts = [], Counter[tuple[str, str]]()
    for verdict in automated_verdicts:
        if (
            verdict.result != Result.PASS
            or verdict.model
            or verdict.layer == Layer.CASE_FIT
            or _get_subject_key(verdict) in human_by_subject
        ):
            card_verdicts.append(verdict)
        else:
            pass_counts[verdict.criterion, verdict.evaluator.label] += 1
    agreements = (
        calculate_agreements(get_access(request).filter_queryset(Verdict.objects.all())) if card_verdicts else []
    )
    agreements_by_evaluator = {_get_evaluator_key(agreement): agreement for agreement in agreements}
    cards = [
        VerdictCard(
            verdict,
            human_by_subject.get(_get_subject_key(verdict)),
            agreements_by_evaluator.get(_get_evaluator_key(verdict)),
        )
        for verdict in card_verdicts
    ]
    lead_candidates = [
        card for card in cards if case_file.judgment.verdict_id in (card.verdict.id, card.human and card.human.id)
    ]
    lead_card = lead_candidates[0] if case_file.judgment.verdict_id and lead_candidates else None
    other_cards = [card for card in cards if card is not lead_card]
    return {
        "lead_card": lead_card,
        "cards": other_cards[:MAX_VERDICT_CARDS],
        "omitted_card_count": max(0, len(other_cards) - MAX_VERDICT_CARDS),
        "passes": sorted(pass_counts.items()),
        "pass_count": pass_counts.total(),
    }


def _build_review_context(conversation: Conversation, case_file: CaseFile) -> dict[str, Any]:
    """Build the review form's context. It suggests `related_item_ids`, which contain this conversation or its case."""
    attempt = getattr(conversation, "attempt", None)
    related_lookup = {"conversation__attempt__case": attempt.case_id} if attempt else {"conversation": conversation}
    review = next((candidate for candidate in reversed(case_file.reviews) if candidate.current), None)
    return {
        "classifications": Classification,
        "review": review,
        "item": next((item for item in case_file.punchlist if review and item.id == review.item_id), None),
        "items": list_unresolved_items(Agent.objects.filter(pk=conversation.agent_id)),
        "related_item_ids": set(Review.objects.filter(**related_lookup, current=True).values_list("item", flat=True)),
        "sibling_count": find_unclassified_siblings(conversation).count() if attempt else 0,
        "replay": conversation.replays.filter(current=True, erased=False).first(),
    }


def _build_thread(case_file: CaseFile) -> list[dict[str, Any]]:
    """Return each message with its tool calls, failed verdicts, feedback and any following traces without a reply."""
    tool_calls_by_trace = {
        trace.trace_id: [step for step in trace.steps if step.type == StepType.TOOL_CALL] for trace in case_file.traces
    }
    traces_by_preceding_id, failures_by_message = defaultdict(list), defaultdict(list)
    feedback_by_message = {feedback.message_id: feedback for feedback in case_file.feedback}
    reasons_by_message = {row.message_id: row.reason for row in case_file.verdicts if row.criterion == NOT_CHECKED}
    for trace in case_file.traces:
        traces_by_preceding_id[trace.follows].append(trace)
    for verdict in case_file.verdicts:
        if verdict.result == Result.FAIL and verdict.evaluator != Evaluator.HUMAN:
            failures_by_message[verdict.message_id].append(verdict)
    return [
        {
            "message": message,
            "tool_calls": tool_calls_by_trace.get(message.trace_id or "", []),
            "failed_verdicts": failures_by_message[message.id],
            "not_checked_reason": reasons_by_message.get(message.id),
            "feedback": feedback_by_message.get(message.id),
            "unanswered_traces": traces_by_preceding_id[message.external_id],
        }
        for message in case_file.messages
    ]


def _build_initial_evidence(conversation: Conversation, case_file: CaseFile) -> dict[str, Any]:
    """Open the evidence panel at the worst verdict's citation, else at the last rated reply, else at the last reply."""
    verdicts = _list_judged_verdicts(case_file)
    locations = [location for verdict in verdicts if verdict.result != Result.PASS for location in verdict.evidence[:1]]
    if verdicts and verdicts[0].result != Result.PASS and not verdicts[0].evidence and case_file.traces:
        locations.insert(0, {"source": "tools_called", "source_id": "all"})
    rated_message_ids = {feedback.message_id for feedback in case_file.feedback}
    replies = [message for message in case_file.messages if message.role == Role.ASSISTANT]
    replies.sort(key=lambda reply: reply.id in rated_message_ids)
    locations += [{"source": "message", "source_id": reply.external_id} for reply in replies[-1:]]
    valid_form = next((form for location in locations if (form := EvidenceLocationForm(location)).is_valid()), None)
    return build_evidence_context(conversation, **valid_form.cleaned_data) if valid_form else {}


def _list_judged_verdicts(case_file: CaseFile) -> list[VerdictView]:
    """Return the verdicts other than lists of checks that could not run, which the page shows under Health."""
    return [verdict for verdict in case_file.verdicts if verdict.criterion != NOT_CHECKED]


def _get_evaluator_key(record: VerdictView | Agreement) -> tuple[object, ...]:
    return record.criterion, record.criterion_version, record.model


def _get_subject_key(verdict: VerdictView) -> tuple[object, ...]:
    return verdict.layer, verdict.message_id, verdict.criterion, verdict.criterion_version
