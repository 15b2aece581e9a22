"""The retry policy of timers, model calls and alert deliveries: exponential backoff with a bounded try count.

Waiting for an unavailable dependency has the same backoff, but is bounded by time.
"""

from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

MAX_TRIES = 4
BACKOFF_FACTOR = 3
# While waiting, the delay stops growing at that of this try, so that work resumes soon after a long outage.
MAX_WAIT_BACKOFF_STEP = 3
# The longest day, so that a timer that waits for the spending cap always reaches the cap's reset.
MAX_WAITING_TIME = timedelta(hours=25)


def calculate_retry_delay(try_count: int, retry_after: float = 0, *, backoff_scale: float = 1) -> float:
    """Return the seconds to wait after `try_count` failed tries, and at least `retry_after`."""
    backoff = settings.COMPASS_RETRY_SECONDS * BACKOFF_FACTOR ** max(0, try_count - 1)
    return max(retry_after, backoff * backoff_scale)


def calculate_wait_delay(wait_count: int, retry_after: float = 0) -> float:
    """Return the seconds to wait after a dependency was unavailable `wait_count` times, and at least `retry_after`."""
    return calculate_retry_delay(min(wait_count, MAX_WAIT_BACKOFF_STEP), retry_after)


def calculate_retry_time(try_count: int, retry_after: float = 0, *, max_tries: int = MAX_TRIES) -> datetime | None:
    """Return the time of the next try, or None if `try_count` has reached `max_tries`."""
    if try_count >= max_tries:
        return None
    return timezone.now() + timedelta(seconds=calculate_retry_delay(try_count, retry_after))
