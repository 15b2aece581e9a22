import threading

from celery import shared_task
from django.conf import settings

from conversations.llm import client
from conversations.scheduler.timers import run_due_timers
from evaluation.judging.services import JUDGE_TASK, judge_conversations, record_failed_pass
from evaluation.runs.executor import execute_run
from evaluation.runs.services import EXECUTE_RUN_TASK
from rationale.selectors import EXPLAIN_TASK

_run_slots = threading.BoundedSemaphore(settings.COMPASS_RUNS_PER_WORKER)


@shared_task(name=JUDGE_TASK)
def judge_due_conversations() -> None:
    """Store verdicts for the conversations whose `judge` timer is due."""
    calls_model = client.is_configured()
    # Judging reuses the receipts that explaining stores. That saving is not worth waiting for a model call.
    run_due_timers(
        JUDGE_TASK,
        judge_conversations,
        calls_model=calls_model,
        blocking_consumer=None if calls_model else EXPLAIN_TASK,
        on_interrupted=record_failed_pass,
    )


@shared_task(name=EXECUTE_RUN_TASK)
def execute_queued_run(run_id: int) -> None:
    """Execute the run if this worker has a free run slot. Otherwise `enqueue_waiting_runs` enqueues it again."""
    # Waiting for a slot would occupy a bulk thread that a periodic job needs.
    if _run_slots.acquire(blocking=False):
        try:
            execute_run(run_id)
        finally:
            _run_slots.release()
