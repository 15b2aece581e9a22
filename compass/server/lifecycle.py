"""Start the web server and the Celery workers, separately or in one process, and shut them down gracefully."""

import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

from celery.signals import worker_shutting_down
from django.conf import settings
from django.db import Error

from compass.celery import app
from compass.server.http import WebServer
from compass.server.worker import (
    build_live_worker_options,
    get_task_shutdown_timeout,
    start_bulk_worker,
    stop_worker,
)
from conversations.auth.api_keys import flush_key_usage
from conversations.counters import flush_counters
from conversations.llm import client
from conversations.scheduler.periodic import run_periodic_jobs

if TYPE_CHECKING:
    from compass.server.grpc import GrpcServer

logger = logging.getLogger(__name__)

APP_LOGGER_NAMES = ("compass", "conversations", "evaluation", "rationale")

_stop_event = threading.Event()


def serve_forever(server: WebServer, grpc_server: "GrpcServer | None" = None) -> NoReturn:
    # Import the views now, so that the first request does not wait for them.
    import_module(settings.ROOT_URLCONF)
    _start_background_threads(has_worker=not settings.REDIS_URL)
    live_worker = None
    if settings.REDIS_URL:
        threading.Thread(target=client.initialize_client, name="model-client", daemon=True).start()
    else:
        live_worker = app.WorkController(**build_live_worker_options())
        threading.Thread(target=_run_live_worker, args=[live_worker], name="live-worker", daemon=True).start()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, _handle_stop_signal)
    if grpc_server:
        grpc_server.start()
    server.serve_until(_stop_event)
    stopped_at = time.monotonic()
    request_deadline = stopped_at + settings.COMPASS_SHUTDOWN_SECONDS
    wait_for_grpc_calls = grpc_server.stop(request_deadline) if grpc_server else None
    server.drain_requests(request_deadline)
    if wait_for_grpc_calls:
        wait_for_grpc_calls()
    if live_worker:
        stop_worker(live_worker, stopped_at + get_task_shutdown_timeout())
    _exit_process()


def run_worker_forever() -> NoReturn:
    @worker_shutting_down.connect(weak=False)
    def start_shutdown_timeout(**kwargs: Any) -> None:
        """Bound the shutdown: Celery waits for running tasks without a timeout."""
        _stop_event.set()
        threading.Timer(get_task_shutdown_timeout(), _exit_process).start()

    live_worker = app.Worker(**build_live_worker_options(), quiet=True, redirect_stdouts=False, loglevel="WARNING")
    _start_background_threads(has_worker=True)
    _run_live_worker(live_worker)
    _exit_process(live_worker.exitcode or 0)


def _run_live_worker(worker: Any) -> None:
    # Before the first task: a backlog's threads would compete with the SDK import for the GIL, then all block on it.
    client.initialize_client()
    logger.info("Worker pid=%s is ready", os.getpid())
    worker.start()


def _start_background_threads(*, has_worker: bool) -> None:
    for name in APP_LOGGER_NAMES:
        logging.getLogger(name).setLevel(logging.INFO)
    if has_worker:
        start_bulk_worker()
    threading.Thread(
        target=run_periodic_jobs, args=[_stop_event], kwargs={"has_worker": has_worker}, name="periodic", daemon=True
    ).start()


def _handle_stop_signal(*args: Any) -> None:
    """Begin a graceful shutdown, or exit at once on the second signal."""
    if _stop_event.is_set():
        os._exit(1)
    _stop_event.set()


def _exit_process(exit_code: int = 0) -> NoReturn:
    with suppress(Error):
        flush_counters()
        flush_key_usage()
    sys.stdout.flush()
    # A normal exit would wait for every pool thread.
    os._exit(exit_code)
