"""Publish Celery messages. A message only triggers work that a row describes, so it may be lost, late or repeated."""

import logging
import math
import time

from celery import current_app
from kombu.exceptions import OperationalError

logger = logging.getLogger(__name__)

# After a failed publish, skip publishing for this long, so that requests do not each wait for a connection timeout.
BROKER_COOLDOWN_SECONDS = 5
_broker_failed_at = -math.inf


def enqueue_task(task_name: str, *args: int | str, countdown: float = 0) -> None:
    """Publish a message for `task_name`. If the broker is down, drop it: a periodic job finds the row later."""
    global _broker_failed_at
    if time.monotonic() - _broker_failed_at < BROKER_COOLDOWN_SECONDS:
        return
    try:
        current_app.send_task(task_name, args, countdown=countdown or None, ignore_result=True)
    except OperationalError:
        _broker_failed_at = time.monotonic()
        logger.warning("Broker is unreachable; task %s will be enqueued again by a periodic job", task_name)
