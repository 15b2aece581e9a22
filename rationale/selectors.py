"""Load the Why of a message for pages, the API and exports."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

from django.db.models import Exists, ExpressionWrapper, F, OuterRef, Q, QuerySet, Subquery, TextChoices
from django.db.models.fields import BooleanField
from django.db.models.functions import Now
from pydantic import BaseModel, ConfigDict, Field, model_validator

from conversations.models import Message, Timer
from conversations.scheduler.retry import MAX_TRIES
from rationale.eligibility import HAS_TRACE, IS_ELIGIBLE, IS_LIVE
from rationale.payloads import unpack_detail
from rationale.schemas import (
    MAX_RATIONALE_LENGTH,
    MAX_REASON_LENGTH,
    Citation,
    Driver,
    Finding,
    RationaleOutcome,
    ReceiptLine,
    RefusalKind,
    list_unsupported_values,
)

# The Celery name of `rationale.tasks.explain_due_conversations`, stored in `Timer.consumer`.
EXPLAIN_TASK = "explain"


class State(TextChoices):
    EXPLAINED = "explained", "Explained"
    REFUSED = "refused", "Couldn't ground"
    PENDING = "pending", "Explaining"
    UNAVAILABLE = "unavailable", "Unavailable"


_EXPLAIN_TIMER = Timer.objects.filter(conversation=OuterRef("conversation"), consumer=EXPLAIN_TASK)
_IS_SCHEDULED_OR_LEASED = (
    Q(Exists(_EXPLAIN_TIMER.filter(due_at__isnull=False)))
    & IS_LIVE
    & (Q(rationale_lease=None) | Q(rationale_lease__tries__lt=MAX_TRIES))
) | Q(rationale_lease__lease_until__isnull=False, rationale_lease__lease_until__gt=Now())
STATE_CONDITIONS = {
    State.EXPLAINED: Q(grounding__kind=""),
    State.REFUSED: Q(grounding__kind__gt=""),
    State.PENDING: Q(rationale_at=None) & IS_ELIGIBLE & _IS_SCHEDULED_OR_LEASED,
    State.UNAVAILABLE: Q(rationale_at=None) & IS_ELIGIBLE & ~_IS_SCHEDULED_OR_LEASED,
}


class Why(BaseModel):
    model_config = ConfigDict(defer_build=True, json_schema_serialization_defaults_required=True)

    state: State
    text: str | None = Field(None, max_length=MAX_RATIONALE_LENGTH)
    reason: str | None = Field(
        None,
        max_length=MAX_REASON_LENGTH,
        description="What a refusal lacked, or why an explanation is delayed or absent.",
    )
    kind: RefusalKind | None = None
    driver: Driver | None = None
    model: str | None = None
    at: datetime | None = None
    citations: list[Citation] = Field(default_factory=list)
    unsupported: list[str] = Field(default_factory=list)
    receipt: list[ReceiptLine] = Field(default_factory=list)
    findings: list[Finding] = Field(default_factory=list)
    selection: dict[str, int] = Field(default_factory=dict)
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    can_explain_now: bool = False

    @model_validator(mode="after")
    def _validate_text_or_refusal(self) -> Self:
        if self.at and (bool(self.text) == bool(self.kind) or (self.text and self.reason)):
            raise ValueError("a Why with `at` must have either `text`, or `kind` and `reason`, but not both")
        return self

    def to_outcome(self) -> RationaleOutcome:
        outcome_fields = self.model_dump(include=set(RationaleOutcome.model_fields), exclude_none=True)
        return RationaleOutcome.model_validate({"model": "", **outcome_fields})


def load_whys(messages: Sequence[Message]) -> dict[int, Why]:
    """Return the Whys of the eligible `messages`, keyed by message ID.

    Load `messages` with `select_related("grounding")` to avoid a query per row.
    """
    whys_by_id = {row.pk: _build_stored_why(row) for row in messages if row.rationale_at}
    if unvisited_ids := [row.pk for row in messages if row.trace_id and row.pk not in whys_by_id]:
        whys_by_id.update(_load_unvisited_whys(Message.objects.filter(IS_ELIGIBLE, pk__in=unvisited_ids)))
    return whys_by_id


def _build_stored_why(message: Message) -> Why:
    grounding = message.grounding
    detail = unpack_detail(grounding.packed_detail)
    why = Why(
        state=State.REFUSED if grounding.kind else State.EXPLAINED,
        text=message.rationale or None,
        reason=message.rationale_refusal_reason or None,
        kind=RefusalKind(grounding.kind) if grounding.kind else None,
        driver=Driver(grounding.driver) if grounding.driver else None,
        model=message.rationale_model,
        at=message.rationale_at,
        input_tokens=grounding.input_tokens,
        output_tokens=grounding.output_tokens,
        cost=grounding.cost,
        citations=detail.citations,
        receipt=detail.receipt,
        findings=detail.findings,
        selection=detail.selection,
    )
    why.unsupported = list_unsupported_values(why.receipt)
    return why


def _load_unvisited_whys(replies: QuerySet[Message]) -> dict[int, Why]:
    """Return a pending or unavailable Why for each of `replies`, keyed by message ID."""
    # A reply whose rationale was saved after the caller read it is reported as pending, so the client polls again.
    pending_expression = ExpressionWrapper(_IS_SCHEDULED_OR_LEASED | Q(rationale_at__isnull=False), BooleanField())
    whys_by_id = {}
    for message_id, is_pending, has_trace, reply_failure, timer_reason, is_test, is_imported in replies.values_list(
        "pk",
        pending_expression,
        HAS_TRACE,
        F("rationale_lease__failure"),
        Subquery(_EXPLAIN_TIMER.values("reason")),
        "conversation__is_test",
        "is_imported",
    ):
        failure = reply_failure or ("" if is_imported else timer_reason)
        if is_pending:
            whys_by_id[message_id] = Why(state=State.PENDING, reason=(has_trace and (timer_reason or failure)) or None)
            continue
        if not has_trace:
            reason = "no trace has arrived for this reply"
        elif failure:
            reason = failure
        elif is_test:
            reason = "test traffic is explained only on request"
        elif is_imported:
            reason = "imported history is explained only on request or by a backfill"
        else:
            reason = "the passes ended without reaching it"
        whys_by_id[message_id] = Why(state=State.UNAVAILABLE, reason=reason, can_explain_now=has_trace)
    return whys_by_id
