"""The periodic loop of every web and worker process. `settings.COMPASS_PERIODIC_JOBS` is its table of jobs."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from typing import Literal, NamedTuple

from django.conf import settings
from django.db import close_old_connections
from django.utils import timezone
from django.utils.module_loading import import_string

from conversations.db.transactions import open_write_transaction
from conversations.models import JobRun
from conversations.scheduler.broker import enqueue_task
from conversations.scheduler.leases import acquire_leases

logger = logging.getLogger(__name__)

RUN_JOB_TASK = "run_periodic_job"
TICK_SECONDS = 0.5

# `process`: in every web and worker process, so it needs no worker. `worker`: in every process that has a worker.
# `cluster`: once for the whole install, as a Celery task on the bulk queue, with its due time in a `JobRun` row.
JobScope = Literal["process", "worker", "cluster"]


class PeriodicJob(NamedTuple):
    scope: str
    interval: timedelta
    function_path: str


def get_periodic_jobs(*scopes: JobScope) -> dict[str, PeriodicJob]:
    """Return the jobs that have one of `scopes`, by name."""
    jobs = {name: PeriodicJob(*entry) for name, entry in settings.COMPASS_PERIODIC_JOBS.items()}
    return {name: job for name, job in jobs.items() if job.scope in scopes}


def run_periodic_jobs(stop_event: threading.Event, *, has_worker: bool) -> None:
    """Run this process's jobs until `stop_event` is set. A slow job delays no other, and never overlaps itself."""
    jobs = get_periodic_jobs("process", "worker") if has_worker else get_periodic_jobs("process")
    functions = {name: import_string(job.function_path) for name, job in jobs.items()}
    due_times = {name: time.monotonic() + job.interval.total_seconds() for name, job in jobs.items()}
    futures: dict[str, Future[None]] = {}
    with ThreadPoolExecutor(len(jobs), thread_name_prefix="periodic") as executor:
        while not stop_event.wait(TICK_SECONDS):
            now = time.monotonic()
            for name, job in jobs.items():
                if due_times[name] <= now and (name not in futures or futures[name].done()):
                    due_times[name] = now + job.interval.total_seconds()
                    futures[name] = executor.submit(_run_local_job, name, functions[name])


def enqueue_cluster_jobs() -> None:
    """Enqueue each `cluster` job that is due and not running. A job without a `JobRun` row is due now."""
    now = timezone.now()
    rows = {row.name: row for row in JobRun.objects.all()}
    for name in get_periodic_jobs("cluster"):
        row = rows.get(name) or JobRun.objects.get_or_create(name=name, defaults={"due_at": now})[0]
        if row.due_at <= now and (row.lease_until is None or row.lease_until < now):
            enqueue_task(RUN_JOB_TASK, name)


def run_cluster_job(job_name: str) -> None:
    """Run the job if it is due and its lease is acquired, and set its next due time even if it fails."""
    job = get_periodic_jobs("cluster")[job_name]
    with acquire_leases(JobRun.objects.filter(name=job_name, due_at__lte=timezone.now())) as leased:
        for row in leased:
            try:
                import_string(job.function_path)()
            finally:
                with open_write_transaction():
                    JobRun.objects.filter(pk=row.pk).update(due_at=timezone.now() + job.interval)


def _run_local_job(job_name: str, function: Callable[[], object]) -> None:
    try:
        function()
    except Exception:
        logger.exception("job=%s failed", job_name)
    finally:
        close_old_connections()
