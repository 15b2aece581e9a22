"""Configure, start and stop the Celery workers of the live and bulk queues."""

import threading
import time
from typing import Any

from django.conf import settings

from compass.celery import create_celery_app
from conversations.llm import client
from conversations.scheduler.periodic import get_periodic_jobs

WORKER_OPTIONS = {"pool_cls": "threads", "without_gossip": True, "without_mingle": True, "without_heartbeat": True}
# Work without model calls is cheap to repeat, so a shutdown waits only for the current batch.
KEYLESS_SHUTDOWN_SECONDS = 2


def build_live_worker_options() -> dict[str, Any]:
    return {**WORKER_OPTIONS, "queues": [settings.COMPASS_LIVE_QUEUE], "concurrency": settings.COMPASS_WORKER_THREADS}


def start_bulk_worker() -> None:
    """Consume the bulk queue in a separate thread pool. Shutdown does not wait: bulk work resumes from rows."""
    # Celery stores the queue selection on the app, so each worker needs its own app.
    worker = create_celery_app().WorkController(
        **WORKER_OPTIONS,
        queues=[settings.COMPASS_BULK_QUEUE],
        # A thread for each run and each job, and one to discard duplicate messages, so that no task waits for a thread.
        concurrency=settings.COMPASS_RUNS_PER_WORKER + len(get_periodic_jobs("cluster")) + 1,
        # Kombu has one event loop for each process, and the live worker uses it.
        use_eventloop=False,
    )
    threading.Thread(target=worker.start, name="bulk-worker", daemon=True).start()


def get_task_shutdown_timeout() -> float:
    return min(settings.COMPASS_SHUTDOWN_SECONDS, float("inf") if client.is_configured() else KEYLESS_SHUTDOWN_SECONDS)


def stop_worker(worker: Any, deadline: float) -> None:
    """Stop consuming, and wait for running tasks until `deadline`. Unfinished work resumes from its rows on restart."""
    from celery.worker import state

    state.should_stop = 0
    stop_thread = threading.Thread(target=worker.pool.on_stop, daemon=True)
    stop_thread.start()
    stop_thread.join(deadline - time.monotonic())
