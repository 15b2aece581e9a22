"""Write transactions and locks for concurrent threads and processes, on SQLite and PostgreSQL."""

import threading
import time
import zlib
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from django.db import IntegrityError, OperationalError, connections, transaction
from filelock import FileLock, Timeout

# PostgreSQL's lock table is small, so lock names are hashed into this many advisory locks.
LOCK_SLOTS = 2048
LOCK_TIMEOUT_SECONDS = 20
BULK_PAUSE_SECONDS = 0.01

# True in threads that handle HTTP requests.
is_request_thread = ContextVar("is_request_thread", default=False)
_sqlite_write_lock = threading.RLock()
_background_write_lock = threading.RLock()
_write_group: ContextVar[Hashable] = ContextVar("write_group", default=None)
_write_locks_by_group: dict[Hashable, Any] = {}


@contextmanager
def join_write_group(key: Hashable) -> Iterator[None]:
    """Queue for SQLite's write lock as one writer with the other threads of `key`, so that groups take turns."""
    token = _write_group.set(key)
    try:
        yield
    finally:
        _write_group.reset(token)


@contextmanager
def open_write_transaction(*lock_names: str) -> Iterator[None]:
    """Open a transaction that excludes all others sharing one of `lock_names`. On SQLite, it excludes all writers."""
    database = connections["default"]
    with ExitStack() as stack:
        if database.vendor == "sqlite" and not database.in_atomic_block:
            database.ensure_connection()  # Connecting is slow, and needs no lock.
            _acquire_sqlite_locks(database.settings_dict["NAME"], stack)
        stack.enter_context(transaction.atomic())
        if database.vendor == "postgresql" and lock_names:
            slots = sorted({zlib.crc32(name.encode()) % LOCK_SLOTS for name in lock_names})
            with database.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(slot) FROM unnest(%s::bigint[]) AS slot", [slots])
        yield


def pause_between_transactions() -> None:
    """Leave SQLite's only write lock free for `BULK_PAUSE_SECONDS`: back-to-back transactions starve other writers."""
    database = connections["default"]
    if database.vendor == "sqlite" and not database.in_atomic_block:
        time.sleep(BULK_PAUSE_SECONDS)


def _acquire_sqlite_locks(path: str, stack: ExitStack) -> None:
    """Acquire the thread and file locks for the database at `path`, and register their release on `stack`.

    SQLite's busy handler polls at intervals of up to 100 ms. Here threads queue, and processes poll more often.
    """
    # Background threads queue on their own lock first, so that a request waits for at most one of them.
    locks = [_sqlite_write_lock] if is_request_thread.get() else [_background_write_lock, _sqlite_write_lock]
    if (group := _write_group.get()) is not None:
        locks.insert(0, _write_locks_by_group.setdefault(group, threading.RLock()))
    for lock in locks:
        if not lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
            raise OperationalError("database is locked")
        stack.callback(lock.release)
    try:
        stack.enter_context(_get_file_lock(path))
    except Timeout:
        raise OperationalError("database is locked") from None
    except OSError as error:
        raise OperationalError(f"the write lock cannot be taken: {error.strerror}") from None


@cache
def _get_file_lock(path: str) -> FileLock:
    return FileLock(f"{Path(path).resolve()}.write.lock", timeout=LOCK_TIMEOUT_SECONDS, poll_interval=0.0005)


def is_foreign_key_violation(error: Exception) -> bool:
    """Return whether `error` means that a write referenced a row that was deleted after it was read."""
    return isinstance(error, IntegrityError) and "foreign key constraint" in str(error).partition("\n")[0].lower()
