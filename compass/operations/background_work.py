"""Summarize the timers that are waiting or parked, and retry the parked ones."""

from datetime import datetime
from typing import Literal

from django.db.models import Count, Min, Q, QuerySet
from pydantic import Field

from conversations.auth.permissions import Access
from conversations.db.batching import iter_write_batches
from conversations.db.transactions import open_write_transaction
from conversations.models import Timer
from conversations.scheduler.timers import resume_timers
from evaluation.schemas import OutputSchema
from rationale.services import reset_reply_tries

GROUP_LIMIT = 10
RETRY_BATCH_SIZE = 500
# Release 0.1.0 stored no reason with a parked timer.
UNKNOWN_REASON = "every try failed"


class StoppedTimers(OutputSchema):
    """The timers of one agent and task that stopped for the same reason."""

    agent: str
    task: Literal["explain", "judge"]
    reason: str
    conversation_count: int
    conversation_id: str = Field(description="One of the conversations.")
    waiting_since: datetime | None


class BackgroundWork(OutputSchema):
    waiting: list[StoppedTimers] = Field(description="Resumes by itself when the model or the database is available.")
    parked: list[StoppedTimers] = Field(description="Resumes only with a new turn, or with `parked-work/retry/`.")


def summarize_background_work(access: Access) -> BackgroundWork:
    """Return the `GROUP_LIMIT` largest groups of each state, in one query."""
    timers = access.filter_queryset(Timer.objects.filter(Q(due_at=None) | Q(waiting_since__isnull=False)))
    rows = (
        timers.annotate(is_parked=Q(due_at=None))
        .values_list("is_parked", "agent__slug", "consumer", "reason")
        .annotate(timer_count=Count("pk"), first_id=Min("conversation"), since=Min("waiting_since"))
        .order_by("-timer_count", "agent__slug", "consumer", "reason")
    )
    work = BackgroundWork(waiting=[], parked=[])
    for is_parked, agent, consumer, reason, timer_count, conversation_id, waiting_since in rows:
        if len(groups := work.parked if is_parked else work.waiting) < GROUP_LIMIT:
            groups.append(
                StoppedTimers(
                    agent=agent,
                    task=consumer,
                    reason=reason or UNKNOWN_REASON,
                    conversation_count=timer_count,
                    conversation_id=str(conversation_id),
                    waiting_since=waiting_since,
                )
            )
    return work


def retry_parked_timers(access: Access) -> int:
    """Make the parked timers of the caller's agents due, with all their tries. Return the count of conversations."""
    parked: QuerySet[Timer] = access.filter_queryset(Timer.objects.filter(due_at=None))
    conversation_ids = sorted(set(parked.values_list("conversation", flat=True)))
    for batch in iter_write_batches(conversation_ids, RETRY_BATCH_SIZE):
        with open_write_transaction():
            reset_reply_tries(batch)
            resume_timers(parked.filter(conversation__in=batch), reason="")
    return len(conversation_ids)
