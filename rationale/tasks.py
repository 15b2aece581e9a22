from celery import shared_task

from conversations.llm import client
from conversations.scheduler.timers import run_due_timers
from rationale.selectors import EXPLAIN_TASK
from rationale.services import explain_conversations


@shared_task(name=EXPLAIN_TASK)
def explain_due_conversations() -> None:
    """Store a Why for each waiting reply of the conversations whose `explain` timer is due."""
    run_due_timers(EXPLAIN_TASK, explain_conversations, calls_model=client.is_configured())
