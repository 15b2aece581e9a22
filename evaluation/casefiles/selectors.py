"""Build the case file, the read model of the page, the API and the export, in a constant number of queries."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from django.db.models import Q
from pydantic import BeforeValidator, Field

from conversations.encoding.text import to_text
from conversations.models import Conversation, Message, Origin, Trace
from conversations.privacy.attribution import GAP_TRACE_PREFIXES
from conversations.schemas import Step, StepType, list_open_gaps
from conversations.selectors import group_unanswered_traces
from evaluation.casefiles.judgment import (
    Assignment,
    Judgment,
    build_assignment,
    build_judgment,
    find_user_question,
    get_case_id,
    load_current_verdicts,
)
from evaluation.judging.schemas import VerdictView
from evaluation.models import Attempt, Case, Feedback, PunchlistItem, Review, Signal, Verdict
from evaluation.reviews.classification import ReviewView
from evaluation.reviews.feedback import FeedbackView
from evaluation.reviews.punchlist import ItemView, serialize_punchlist_items
from evaluation.schemas import OutputSchema
from rationale.replies import ShownMessage, serialize_messages

MESSAGES_PER_PAGE = 500
PAYLOAD_PREVIEW_LENGTH = 200


class ConversationSummary(OutputSchema):
    id: str
    agent: str = Field(validation_alias="agent__slug")
    external_id: str
    origin: Origin
    is_test: bool
    end_user: str
    started_at: datetime
    last_active_at: datetime
    message_count: int
    preview: str
    signal: Signal | None = Field(validation_alias="snapshot__signal", description="Null until it has been judged.")
    family: Annotated[str, BeforeValidator(lambda family: family or "")] = Field(validation_alias="snapshot__family")
    signal_reason: Annotated[str, BeforeValidator(lambda reason: reason or "")] = Field(
        "", validation_alias="snapshot__reason", description="What failed, or which check could not run and why."
    )


# The list endpoint selects only these columns, since building 150 model instances would double its response time.
SUMMARY_COLUMNS = [str(field.validation_alias or name) for name, field in ConversationSummary.model_fields.items()]


class StepPreview(OutputSchema):
    """A step with truncated payloads. `/api/v1/traces/` returns them in full."""

    type: StepType
    name: str
    model: str
    text: str
    input: str
    output: str
    error: str
    input_tokens: int | None
    output_tokens: int | None


class TracePreview(OutputSchema):
    id: str
    trace_id: str
    follows: str | None = Field(description="For a turn with no reply: the external id of the message before it.")
    gaps: list[str]
    steps: list[StepPreview]

    @property
    def is_removal_gap(self) -> bool:
        return self.trace_id.startswith(GAP_TRACE_PREFIXES)


class CaseFile(ConversationSummary):
    assignment: Assignment
    judgment: Judgment
    messages: list[ShownMessage]
    messages_next: str | None = None
    traces: list[TracePreview]
    verdicts: list[VerdictView] = Field(
        description="Case fit first, then the worst. A pass on a reply comes with that reply's page of messages."
    )
    feedback: list[FeedbackView]
    reviews: list[ReviewView]
    punchlist: list[ItemView]


class ConversationPage(NamedTuple):
    """All or a range of a conversation's messages, with their traces and verdicts."""

    conversation: Conversation
    messages: list[Message]
    traces: list[Trace]
    verdicts: list[Verdict]
    is_complete: bool


def load_case_file(
    conversation: Conversation, offset: int = 0, limit: int = MESSAGES_PER_PAGE, *, start_filter: Q | None = None
) -> CaseFile:
    ordered_messages = conversation.messages.select_related("grounding").order_by("created_at", "pk")
    ordered_messages = ordered_messages.filter(start_filter) if start_filter else ordered_messages
    is_first_page = offset == 0 and not start_filter
    # Fetch one extra message, to find where the page's last turn ends.
    fetched_messages = list(ordered_messages[offset : offset + limit + 1])
    messages, next_message = fetched_messages[:limit], fetched_messages[-1] if len(fetched_messages) > limit else None
    is_complete = is_first_page and next_message is None
    traces = _load_page_traces(conversation, messages, is_first_page, next_message)
    verdicts = load_current_verdicts([conversation], None if is_complete else messages)
    [case_file] = build_case_files([ConversationPage(conversation, messages, traces, verdicts, is_complete)])
    return case_file


def build_case_files(pages: Sequence[ConversationPage]) -> Iterator[CaseFile]:
    """Yield a case file for each of `pages`. The query count does not depend on their number."""
    conversations = [page.conversation for page in pages]
    # Recording an attempt always marks its conversation as a test.
    test_conversations = [conversation for conversation in conversations if conversation.is_test]
    attempt_queryset = (
        Attempt.objects.filter(conversation__in=test_conversations).select_related("run__batch")
        if test_conversations
        else []
    )
    attempts_by_conversation = {attempt.conversation_id: attempt for attempt in attempt_queryset}
    case_ids = {
        page.conversation.pk: get_case_id(attempts_by_conversation.get(page.conversation.pk), page.verdicts)
        for page in pages
    }
    cases_by_id = Case.objects.select_related("agent", "scenario").in_bulk(set(filter(None, case_ids.values())))
    feedback_by_conversation = group_by_conversation(
        Feedback.objects.filter(conversation__in=conversations).order_by("pk")
    )
    reviews_by_conversation = group_by_conversation(
        Review.objects.filter(conversation__in=conversations).order_by("pk")
    )
    item_ids = {
        review.item_id for review_group in reviews_by_conversation.values() for review in review_group if review.item_id
    }
    items = serialize_punchlist_items(list(PunchlistItem.objects.select_related("agent").in_bulk(item_ids).values()))
    messages_by_conversation = group_by_conversation(
        serialize_messages([message for page in pages for message in page.messages])
    )

    for conversation, messages, traces, verdicts, is_complete in pages:
        pk, attempt = conversation.pk, attempts_by_conversation.get(conversation.pk)
        preceding_id_by_trace = {
            trace_id: preceding_id
            for preceding_id, trace_ids in group_unanswered_traces(messages, traces).items()
            for trace_id in trace_ids
        }
        question = find_user_question(
            conversation, messages if is_complete else None, verdicts, feedback_by_conversation[pk]
        )
        linked_item_ids = {str(review.item_id) for review in reviews_by_conversation[pk]}
        yield CaseFile(
            **{column: _resolve_column(conversation, column) for column in SUMMARY_COLUMNS},
            assignment=build_assignment(question, attempt, cases_by_id.get(case_ids[pk])),
            judgment=build_judgment(verdicts, feedback_by_conversation[pk], attempt),
            messages=messages_by_conversation[pk],
            traces=_build_trace_previews(traces, preceding_id_by_trace),
            verdicts=[VerdictView.from_verdict(verdict) for verdict in verdicts],
            feedback=[FeedbackView.from_row(row) for row in feedback_by_conversation[pk]],
            reviews=[ReviewView.from_row(review) for review in reviews_by_conversation[pk]],
            punchlist=sorted((item for item in items if item.id in linked_item_ids), key=lambda item: int(item.id)),
        )


def group_by_conversation(rows: Iterable[Any]) -> defaultdict[int, list[Any]]:
    """Group model instances or their serialized forms by `conversation_id`, preserving order."""
    rows_by_conversation = defaultdict(list)
    for row in rows:
        rows_by_conversation[int(row.conversation_id)].append(row)
    return rows_by_conversation


def get_message_index(message: Message) -> int:
    is_earlier = Q(created_at__lt=message.created_at) | Q(created_at=message.created_at, pk__lt=message.pk)
    return Message.objects.filter(is_earlier, conversation=message.conversation_id).count()


def _resolve_column(conversation: Conversation, column: str) -> Any:
    """Return `column` as `QuerySet.values()` would. `conversation` must have `agent` and `snapshot` selected."""
    value: Any = conversation
    for name in column.split("__"):
        value = getattr(value, name, None)
    return value


def _load_page_traces(
    conversation: Conversation, messages: list[Message], is_first_page: bool, next_message: Message | None
) -> list[Trace]:
    """Return the traces of `messages`, and the traces without a reply that started within the page's time range."""
    traces = conversation.traces.order_by("started_at", "pk")
    if is_first_page and next_message is None:
        return list(traces)
    if not messages:
        return []
    unanswered_filter = ~Q(trace_id__in=conversation.messages.exclude(trace_id=None).values("trace_id"))
    if not is_first_page:
        unanswered_filter &= Q(started_at__gte=messages[0].created_at)
    if next_message:
        unanswered_filter &= Q(started_at__lt=next_message.created_at)
    return list(
        traces.filter(
            unanswered_filter | Q(trace_id__in={message.trace_id for message in messages if message.trace_id})
        )
    )


def _build_trace_previews(traces: list[Trace], preceding_id_by_trace: dict[str, str]) -> list[TracePreview]:
    previews, response_ids = [], set[str]()
    for trace in traces:
        payload = trace.read_payload()
        steps = payload.decode_steps()
        response_ids.update(step.response_id for step in steps)
        previews.append(
            TracePreview(
                id=str(trace.pk),
                trace_id=trace.trace_id,
                follows=preceding_id_by_trace.get(trace.trace_id),
                gaps=list_open_gaps(payload.gaps, response_ids.__contains__),
                steps=_build_step_previews(steps),
            )
        )
    return previews


def _build_step_previews(steps: list[Step]) -> list[StepPreview]:
    return [
        StepPreview(
            type=step.type,
            input_tokens=step.input_tokens,
            output_tokens=step.output_tokens,
            name=_truncate_payload(step.name),
            model=_truncate_payload(step.model),
            text=_truncate_payload(step.text),
            input=_truncate_payload(step.input),
            output=_truncate_payload(step.output),
            error=_truncate_payload(step.error),
        )
        for step in steps
    ]


def _truncate_payload(payload: Any) -> str:
    text = to_text(payload)
    return text if len(text) <= PAYLOAD_PREVIEW_LENGTH else text[:PAYLOAD_PREVIEW_LENGTH] + "…"
