from collections.abc import Collection
from datetime import datetime
from typing import Any

from django.dispatch import receiver

from conversations.models import Conversation
from conversations.scheduler.timers import schedule_timers
from conversations.signals import conversations_merged, evidence_arrived_late, live_turns_recorded, replies_replaced
from evaluation.judging.explained import update_verdicts_from_outcomes
from evaluation.judging.services import JUDGE_TASK
from evaluation.judging.snapshots import mark_snapshots_stale
from evaluation.reviews.reassignment import reassign_to_merged_conversations, reassign_to_replacement_replies
from rationale.signals import rationales_saved


@receiver(live_turns_recorded)
def schedule_judge_task(conversations: Collection[Conversation], recorded_at: datetime, **kwargs: Any) -> None:
    """Schedule `evaluation.tasks.judge_due_conversations`."""
    schedule_timers(JUDGE_TASK, conversations, recorded_at, include_test=True)


evidence_arrived_late.connect(mark_snapshots_stale)
rationales_saved.connect(update_verdicts_from_outcomes)
replies_replaced.connect(reassign_to_replacement_replies)
conversations_merged.connect(reassign_to_merged_conversations)
