from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.db import connection
from filelock import FileLock, Timeout

from conversations.exceptions import CompassError


@contextmanager
def acquire_server_lock() -> Iterator[None]:
    """Allow one server for each SQLite file. Two would starve each other of its single write lock."""
    if connection.vendor != "sqlite":
        yield
        return
    path = Path(connection.settings_dict["NAME"]).resolve()
    lock = FileLock(f"{path}.serve.lock")
    try:
        # The timeout lets a server that is shutting down release the lock.
        lock.acquire(timeout=2)
    except Timeout:
        raise CompassError(
            f"another Compass is serving {path}. Stop it first, or set COMPASS_HOME to another folder. "
            "Several servers need PostgreSQL."
        ) from None
    try:
        yield
    finally:
        lock.release()
