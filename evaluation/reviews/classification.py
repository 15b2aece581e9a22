"""Classify failed conversations, individually or in bulk."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from pydantic import Field

from conversations.db.transactions import open_write_transaction
from conversations.exceptions import InputTooLargeError, InvalidInputError
from conversations.models import Agent, Conversation
from conversations.schemas import InputSchema
from evaluation.checks.results import Result
from evaluation.models import UNRESOLVED_STATUSES, Attempt, Classification, ItemStatus, PunchlistItem, Review, Snapshot
from evaluation.reviews.fields import ItemTitle, NoteText, PersonName
from evaluation.reviews.queue import format_label
from evaluation.schemas import Id, OutputSchema

MAX_CONVERSATIONS_PER_CLASSIFICATION = 2_000
MAX_ITEM_CHOICES = 100


class ReviewInput(InputSchema):
    classification: Classification
    note: NoteText = ""
    item_id: Id | None = Field(None, description="A punchlist item. If omitted, an actionable review creates one.")
    title: ItemTitle = Field("", description="The title of the punchlist item that the review creates.")
    owner: PersonName = ""


class ReviewView(OutputSchema):
    id: str
    conversation_id: str
    classification: Classification
    note: str
    family: str
    item_id: str | None
    reviewer: str
    current: bool
    created_at: datetime


def classify_conversations(
    conversations: Sequence[Conversation], decision: ReviewInput, *, reviewer: str
) -> list[Review]:
    """Create a review for each of `conversations`, superseding earlier ones, and at most one punchlist item."""
    agent_ids = {conversation.agent_id for conversation in conversations}
    if not conversations:
        raise InvalidInputError("choose at least one conversation")
    if len(conversations) > MAX_CONVERSATIONS_PER_CLASSIFICATION:
        raise InputTooLargeError(
            f"at most {MAX_CONVERSATIONS_PER_CLASSIFICATION:,} conversations are classified at once"
        )
    if len(agent_ids) > 1 and decision.classification.is_actionable:
        raise InvalidInputError("a punchlist item belongs to one agent, so classify each agent's conversations apart")
    conversation_ids = [conversation.pk for conversation in conversations]
    with open_write_transaction("reviews"):
        families_by_id = dict(Snapshot.objects.filter(pk__in=conversation_ids).values_list("pk", "family"))
        item = (
            _create_or_update_item(conversation_ids, min(agent_ids), decision, families_by_id)
            if decision.classification.is_actionable
            else None
        )
        previous_reviews = Review.objects.filter(conversation__in=conversation_ids, current=True)
        previous_item_ids = set(previous_reviews.exclude(item=None).values_list("item", flat=True))
        previous_reviews.update(current=False)
        review_fields = {
            "classification": decision.classification,
            "note": decision.note,
            "item": item,
            "reviewer": reviewer[:150],
        }
        reviews = Review.objects.bulk_create(
            Review(conversation_id=pk, family=families_by_id.get(pk, ""), **review_fields) for pk in conversation_ids
        )
        # Drop unassigned items with no current review, so that a corrected misclassification leaves no open item.
        unassigned_items = PunchlistItem.objects.filter(pk__in=previous_item_ids, status=ItemStatus.OPEN, owner="")
        unassigned_items.exclude(reviews__current=True).update(status=ItemStatus.DROPPED)
    return reviews


def list_unresolved_items(agents: QuerySet[Agent]) -> QuerySet[PunchlistItem]:
    """Return the newest `MAX_ITEM_CHOICES` unresolved items of `agents`, for use as form choices."""
    items = PunchlistItem.objects.filter(agent__in=agents, status__in=UNRESOLVED_STATUSES)
    return items.order_by("-pk")[:MAX_ITEM_CHOICES]


def find_unclassified_siblings(conversation: Conversation) -> QuerySet[Conversation]:
    """Return the unreviewed conversations that failed the same case and run, with the same dimension and stage."""
    attempt = Attempt.objects.filter(conversation=conversation, outcome=Result.FAIL)
    filters = {
        f"attempt__{name}": attempt.values(name)[:1] for name in ("run", "case", "failed_dimension", "failed_stage")
    }
    return Conversation.objects.filter(**filters, attempt__outcome=Result.FAIL, reviews=None).exclude(
        pk=conversation.pk
    )


def _create_or_update_item(
    conversation_ids: list[int], agent_id: int, decision: ReviewInput, families_by_id: dict[int, str]
) -> PunchlistItem:
    """Create a punchlist item, or update the one in `decision.item_id` and reopen it if it was done."""
    if decision.item_id is None:
        return PunchlistItem.objects.create(
            agent_id=agent_id,
            classification=decision.classification,
            owner=decision.owner,
            title=decision.title or _build_item_title(conversation_ids, decision, families_by_id),
        )
    if (item := PunchlistItem.objects.filter(pk=decision.item_id, agent=agent_id).first()) is None:
        raise InvalidInputError(f"this agent has no punchlist item {decision.item_id}")
    item.owner = decision.owner or item.owner
    item.status = ItemStatus.OPEN if item.status == ItemStatus.DONE else item.status
    item.save(update_fields=["owner", "status"])
    return item


def _build_item_title(conversation_ids: list[int], decision: ReviewInput, families_by_id: dict[int, str]) -> str:
    case_slugs: set[Any] = set(
        Attempt.objects.filter(conversation__in=conversation_ids).values_list("case__slug", flat=True)
    )
    parts = [f"case {case_slugs.pop()}"] if len(case_slugs) == 1 else []
    parts += [format_label(family) for family, _ in Counter(filter(None, families_by_id.values())).most_common(1)]
    return f"{decision.classification.label}: {', '.join(parts) or f'conversation {conversation_ids[0]}'}"[:200]
