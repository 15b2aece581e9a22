"""Handle the forms that a reviewer submits from a case file or a conversation list."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponseBase
from django.urls import reverse

from conversations.auth.permissions import get_access
from conversations.exceptions import InvalidInputError
from conversations.filters import parse_int_or_zero
from conversations.llm.client import is_configured
from conversations.models import Conversation, Scope
from conversations.views.actions import (
    get_accessible_or_404,
    parse_post_data,
    redirect_with_success,
    require_action_scope,
)
from evaluation.casefiles.slices import find_adjacent_conversations
from evaluation.judging.services import judge_against_case, rejudge_conversation
from evaluation.models import Case, Review, Verdict
from evaluation.reviews.agreement import SecondOpinion, record_human_verdict
from evaluation.reviews.classification import (
    MAX_CONVERSATIONS_PER_CLASSIFICATION,
    ReviewInput,
    classify_conversations,
    find_unclassified_siblings,
)
from evaluation.reviews.queue import IS_UNREVIEWED
from evaluation.reviews.replay_cases import Replay, create_replay_case
from evaluation.views.conversations import build_slice, extract_slice_parameters


@require_action_scope(Scope.REVIEW)
def classify_conversation(request: HttpRequest, pk: int) -> HttpResponseBase:
    """Classify, then redirect to the slice's next unreviewed conversation, or to its list if there is none."""
    conversation = get_accessible_or_404(request, Conversation.objects.all(), pk)
    siblings = list(find_unclassified_siblings(conversation)) if request.POST.get("siblings") else []
    reviews = classify_conversations(
        [conversation, *siblings], parse_post_data(request, ReviewInput), reviewer=get_access(request).name
    )
    unreviewed_slice = build_slice(request)
    unreviewed_slice.queryset = unreviewed_slice.queryset.filter(IS_UNREVIEWED)
    rows_before, rows_after = find_adjacent_conversations(unreviewed_slice, conversation, 1, 1)
    if next_rows := rows_after or rows_before:
        slice_query = extract_slice_parameters(request.GET).urlencode() or "all"
        return redirect_with_success(
            request, _format_success_message(reviews), f"{next_rows[0].get_absolute_url()}?{slice_query}&previous={pk}"
        )
    return redirect_with_success(
        request, f"{_format_success_message(reviews)} Nothing here is left to classify.", _build_list_url(request)
    )


@require_action_scope(Scope.REVIEW)
def classify_selected_conversations(request: HttpRequest) -> HttpResponseBase:
    conversation_slice = build_slice(request)
    if not conversation_slice.is_valid():
        raise InvalidInputError("the filter cannot be read")
    conversations = conversation_slice.qs
    if not request.POST.get("whole"):
        conversations = conversations.filter(
            pk__in=[parse_int_or_zero(pk) for pk in request.POST.getlist("conversation")]
        )
    reviews = classify_conversations(
        list(conversations[: MAX_CONVERSATIONS_PER_CLASSIFICATION + 1]),
        parse_post_data(request, ReviewInput),
        reviewer=get_access(request).name,
    )
    return redirect_with_success(request, _format_success_message(reviews), _build_list_url(request))


@require_action_scope(Scope.REVIEW)
def submit_human_verdict(request: HttpRequest, pk: int) -> HttpResponseBase:
    verdict = get_accessible_or_404(request, Verdict.objects.all(), pk)
    record_human_verdict(verdict, parse_post_data(request, SecondOpinion), reviewer=get_access(request).name)
    return redirect_with_success(request, "Your verdict stands beside the evaluator's.", verdict.conversation)


@require_action_scope(Scope.REVIEW)
def submit_replay_case(request: HttpRequest, pk: int) -> HttpResponseBase:
    conversation = get_accessible_or_404(request, Conversation.objects.all(), pk)
    case, warnings = create_replay_case(conversation, parse_post_data(request, Replay))
    for warning in warnings:
        messages.warning(request, warning)
    message = f"Replay case {case.slug} is in the batch “{case.batch_slug}”."
    if not case.checks and not is_configured():
        message += " With no model key, a run can judge it only once you say what the reply must or must not contain."
    return redirect_with_success(request, message, conversation)


@require_action_scope(Scope.REVIEW)
def submit_for_judging(request: HttpRequest, pk: int) -> HttpResponseBase:
    """Judge the conversation against the posted `case`, or else with the current criteria."""
    conversation = get_accessible_or_404(request, Conversation.objects.select_related("agent"), pk)
    if case_id := request.POST.get("case"):
        judge_against_case(conversation, get_accessible_or_404(request, Case.objects.all(), case_id))
    else:
        rejudge_conversation(conversation)
    return redirect_with_success(request, "Judged. No scorecard counts this.", conversation)


def _format_success_message(reviews: list[Review]) -> str:
    count_text, item = f" {len(reviews):,} conversations" * (len(reviews) > 1), reviews[0].item
    item_text = f", on punchlist item {item.pk}" if item else ""
    return f"Classified{count_text} as {reviews[0].get_classification_display().lower()}{item_text}."


def _build_list_url(request: HttpRequest) -> str:
    return f"{reverse('conversations')}?{extract_slice_parameters(request.GET).urlencode()}"
