from collections.abc import Collection
from datetime import datetime
from typing import Any

from django.dispatch import receiver

from conversations.models import Conversation
from conversations.scheduler.timers import schedule_timers
from conversations.signals import evidence_arrived_late, live_turns_recorded
from rationale.selectors import EXPLAIN_TASK
from rationale.writer import delete_withdrawn_groundings


@receiver(live_turns_recorded)
def schedule_explain_task(conversations: Collection[Conversation], recorded_at: datetime, **kwargs: Any) -> None:
    """Schedule `rationale.tasks.explain_due_conversations`. Test traffic is explained only on request."""
    schedule_timers(EXPLAIN_TASK, conversations, recorded_at, include_test=False)


evidence_arrived_late.connect(delete_withdrawn_groundings)
