"""Suspend the model calls of timers while the provider is down or the spending cap is reached, and resume them.

The breaker opens after `FAILURE_THRESHOLD` consecutive outage errors. While it is open, one call at a time is let
through as a probe, with backoff. Any call that the provider answers closes it.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from conversations.db.transactions import open_write_transaction
from conversations.llm.exceptions import ModelError, OutageError
from conversations.models import ModelOutage
from conversations.scheduler.passes import Deferral, DeferralKind, current_timer_pass
from conversations.scheduler.retry import calculate_wait_delay
from conversations.scheduler.timers import resume_held_timers, resume_one_held_timer

logger = logging.getLogger(__name__)

FAILURE_THRESHOLD = 3
LOCK_NAME = "model-outage"


@contextmanager
def apply_circuit_breaker() -> Iterator[None]:
    """Wrap one model call. In a timer's pass, raise `OutageError` instead if the breaker is open."""
    timer_pass = current_timer_pass.get()
    is_probe = timer_pass is not None and _admit_call()
    try:
        yield
    except OutageError as error:
        if timer_pass:
            # Only a timer's first failure counts, so that one request that always fails cannot suspend the others.
            error.is_suspended = _record_failure(error, is_probe=is_probe, is_counted=not timer_pass.has_waited)
        raise
    except ModelError:
        _close_breaker()
        raise
    _close_breaker()


def build_model_deferral(error: ModelError) -> Deferral:
    """Return how a timer waits after `error`."""
    if isinstance(error, OutageError):
        return Deferral(DeferralKind.WAITING, str(error), error.retry_after, is_held=error.is_suspended)
    return Deferral(DeferralKind.FAILED if error.retryable else DeferralKind.REJECTED, str(error), error.retry_after)


def poll_model_outage() -> None:
    """Resume one held timer if a probe is due, and all of them once the breaker has closed."""
    probe_at = ModelOutage.objects.values_list("probe_at", flat=True).first()
    if probe_at is None or not settings.COMPASS_ANTHROPIC_API_KEY:
        resume_held_timers()
    elif probe_at <= timezone.now():
        resume_one_held_timer()


def _admit_call() -> bool:
    """Return whether the call is the probe. Raise `OutageError` if the breaker is open and it is not."""
    outage, now = ModelOutage.objects.first(), timezone.now()
    if outage is None or outage.probe_at is None:
        return False
    if outage.probe_at <= now:
        # If this process dies, the next probe starts when this one would have timed out.
        expires_at = now + timedelta(seconds=settings.COMPASS_MODEL_TIMEOUT_SECONDS)
        with open_write_transaction(LOCK_NAME):
            if ModelOutage.objects.filter(probe_at=outage.probe_at).update(probe_at=expires_at):
                return True
    raise OutageError(outage.reason, is_suspended=True)


def _record_failure(error: OutageError, *, is_probe: bool, is_counted: bool) -> bool:
    """Count `error`, set the time of the next probe, and return whether the breaker is open."""
    with open_write_transaction(LOCK_NAME):
        outage = ModelOutage.objects.first() or ModelOutage()
        outage.reason = str(error)[:200]
        outage.failure_count += is_counted
        if is_probe or (outage.probe_at is None and outage.failure_count >= FAILURE_THRESHOLD):
            outage.probe_count += 1
            outage.probe_at = timezone.now() + timedelta(
                seconds=calculate_wait_delay(outage.probe_count, error.retry_after)
            )
            logger.warning("Model calls are suspended until %s: %s", outage.probe_at.isoformat(), outage.reason)
        outage.save()
    return outage.probe_at is not None


def _close_breaker() -> None:
    if ModelOutage.objects.exists():
        with open_write_transaction(LOCK_NAME):
            ModelOutage.objects.all().delete()
