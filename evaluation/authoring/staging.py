"""Insert many rows in short transactions, and publish them in one. On SQLite, a long transaction blocks intake."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from django.db import DatabaseError, IntegrityError
from django.db.models import QuerySet
from django.utils import timezone

from conversations.db.batching import iter_write_batches
from conversations.db.transactions import open_write_transaction
from evaluation.models import Attempt, Batch, BatchCase, Case, Run, Scenario, StagedWrite

T = TypeVar("T")

ROWS_PER_TRANSACTION = 500
MAX_OPTIMISTIC_ATTEMPTS = 2
INACTIVITY_TIMEOUT = timedelta(minutes=10)


class StaleWriteError(Exception):
    """What a staged write read has changed, or the write was discarded."""


def run_staged_write(stage: Callable[[StagedWrite], Callable[[], T]], *lock_names: str) -> T:
    """Call `stage`, and then the function that it returns, which publishes the rows, in one transaction.

    Both are repeated after a conflict with another writer. The last attempt holds `lock_names` throughout.
    """
    for _ in range(MAX_OPTIMISTIC_ATTEMPTS):
        with suppress(StaleWriteError, IntegrityError):
            return _stage_and_publish(stage, lock_names)
    with open_write_transaction(*lock_names):
        return _stage_and_publish(stage, lock_names)


def insert_staged_rows(write: StagedWrite, rows: Iterable[Any]) -> None:
    """Insert `rows`, which are of one model. Each has `write` as its `staged_write`, or belongs to a row that has."""
    for chunk in iter_write_batches(rows, ROWS_PER_TRANSACTION):
        with open_write_transaction():
            _mark_active(write)
            type(chunk[0]).objects.bulk_create(chunk)


def delete_abandoned_writes() -> None:
    """Delete the rows that a killed process staged. A periodic job."""
    _discard_writes(StagedWrite.objects.exclude(active_at__gte=timezone.now() - INACTIVITY_TIMEOUT))


def _stage_and_publish(stage: Callable[[StagedWrite], Callable[[], T]], lock_names: Iterable[str]) -> T:
    with open_write_transaction():
        write = StagedWrite.objects.create(active_at=timezone.now())
    try:
        publish = stage(write)
        with open_write_transaction(*lock_names):
            _mark_active(write)
            return publish()
    finally:
        # If the database is unavailable, `delete_abandoned_writes` does this later.
        with suppress(DatabaseError):
            _discard_writes(StagedWrite.objects.filter(pk=write.pk))


def _mark_active(write: StagedWrite) -> None:
    if not StagedWrite.objects.filter(pk=write.pk, active_at__isnull=False).update(active_at=timezone.now()):
        raise StaleWriteError


def _discard_writes(writes: QuerySet[StagedWrite]) -> None:
    """Delete `writes` with their unpublished rows. Mark them first, so that a stalled writer cannot publish a part."""
    with open_write_transaction():
        write_ids = list(writes.select_for_update().values_list("pk", flat=True))
        StagedWrite.objects.filter(pk__in=write_ids).update(active_at=None)
    for write_id in write_ids:
        row_sets: list[QuerySet[Any]] = [
            Attempt.objects.filter(run__in=Run.including_staged.filter(staged_write=write_id)),
            BatchCase.objects.filter(batch__in=Batch.including_staged.filter(staged_write=write_id)),
            *(model.including_staged.filter(staged_write=write_id) for model in (Run, Batch, Case, Scenario)),
        ]
        for rows in row_sets:
            for pks in iter_write_batches(list(rows.values_list("pk", flat=True)), ROWS_PER_TRANSACTION):
                with open_write_transaction():
                    rows.model._base_manager.filter(pk__in=pks).delete()
        with open_write_transaction():
            StagedWrite.objects.filter(pk=write_id).delete()
