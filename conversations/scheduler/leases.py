"""Leases on rows. A process renews its leases while it runs, so those of a killed process expire within seconds."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, TypeVar
from uuid import uuid4

from django.conf import settings
from django.db import connection, models
from django.utils import timezone

from conversations.db.transactions import open_write_transaction
from conversations.models import Leased

logger = logging.getLogger(__name__)

LeasedT = TypeVar("LeasedT", bound=Leased)

_rows_by_holder: dict[str, Sequence[Leased]] = {}
_renewal_started = threading.Lock()


def build_unleased_filter() -> models.Q:
    """Match rows whose lease is absent or has expired."""
    return models.Q(lease_until=None) | models.Q(lease_until__lt=timezone.now())


@contextmanager
def acquire_leases(rows: models.QuerySet[LeasedT], **changes: Any) -> Iterator[list[LeasedT]]:
    """Lease the unleased `rows`, apply `changes` in the same update, and yield the rows acquired."""
    holder = uuid4().hex
    with open_write_transaction():
        unleased = rows.filter(build_unleased_filter()).select_for_update(skip_locked=True, of=["self"])
        candidates = rows.model._default_manager.filter(pk__in=list(unleased.values_list("pk", flat=True)))
        candidates.update(lease_holder=holder, lease_until=_calculate_expiry(), **changes)
        leased = candidates.filter(lease_holder=holder)
        acquired = list(leased.order_by("pk"))
    if not acquired:
        yield []
        return
    _rows_by_holder[holder] = acquired
    # A thread of its own, not a periodic job: management commands hold leases too, and run no periodic loop.
    if _renewal_started.acquire(blocking=False):
        threading.Thread(target=_renew_leases_forever, name="leases", daemon=True).start()
    try:
        yield acquired
    finally:
        del _rows_by_holder[holder]
        if leased.exists():  # Finished work usually deletes its rows, and then needs no further write lock.
            update_in_id_order(leased, lease_holder="", lease_until=None)


def update_in_id_order(rows: models.QuerySet[Any], **changes: Any) -> int:
    """Update and count `rows`. Lock them in ID order, as `schedule_timers` does, so that the two cannot deadlock."""
    with open_write_transaction():
        pks = list(rows.select_for_update().order_by("pk").values_list("pk", flat=True))
        return rows.filter(pk__in=pks).update(**changes) if pks else 0


def _calculate_expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.COMPASS_LEASE_SECONDS)


def _renew_leases_forever() -> None:
    """Renew each model's leases in one transaction: a commit for each lease would saturate a busy worker."""
    while True:
        time.sleep(settings.COMPASS_LEASE_SECONDS / 4)
        rows_by_holder = _rows_by_holder.copy()
        for model in {type(rows[0]) for rows in rows_by_holder.values()}:
            pks = [row.pk for rows in rows_by_holder.values() for row in rows if type(row) is model]
            try:
                leased = model._default_manager.filter(pk__in=pks, lease_holder__in=list(rows_by_holder))
                update_in_id_order(leased, lease_until=_calculate_expiry())
            except Exception:  # If this thread ended, every later lease of the process would expire.
                logger.warning("Failed to renew leases on %s rows", model.__name__)
            finally:
                connection.close()
