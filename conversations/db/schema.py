"""Apply migrations, and read which ones a database has applied."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.core.management import call_command
from django.db import InterfaceError, OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from filelock import FileLock

from conversations.exceptions import CompassError

logger = logging.getLogger(__name__)

# An app label and a migration name.
MigrationKey = tuple[str, str]

# Two-integer advisory lock keys never collide with the one-integer keys of `open_write_transaction`.
MIGRATION_LOCK_KEY = (1, 0)
STARTUP_TIMEOUT_SECONDS = 120
STARTUP_RETRY_SECONDS = 1


@contextmanager
def acquire_migration_lock() -> Iterator[None]:
    """Hold a reentrant lock that serializes migrations across processes, including those on other machines."""
    if connection.vendor == "sqlite":
        path = Path(connection.settings_dict["NAME"])
        with FileLock(f"{path}.migrate.lock", is_singleton=True):
            # The directory may be world-readable. SQLite gives its write-ahead log the mode of this file.
            if not path.exists():
                path.touch(mode=0o600)
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s, %s)", MIGRATION_LOCK_KEY)
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s, %s)", MIGRATION_LOCK_KEY)


def migrate_database() -> None:
    """Apply pending migrations, and run the `post_migrate` handlers even if none is pending."""
    call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def migrate_when_available() -> None:
    """Run `migrate_database`, retrying for `STARTUP_TIMEOUT_SECONDS` while PostgreSQL is unavailable.

    A running process outlasts a database restart, and one that is starting must too.
    """
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while True:
        try:
            return migrate_database()
        except (OperationalError, InterfaceError) as error:
            if connection.vendor != "postgresql" or time.monotonic() >= deadline:
                raise
            logger.warning("Database is unavailable at startup; retrying: %s", str(error).partition("\n")[0])
            connection.close()
            time.sleep(STARTUP_RETRY_SECONDS)


def migrate_if_pending() -> None:
    """Run `migrate` only if a migration is pending. The check takes milliseconds and writes nothing."""
    with acquire_migration_lock():
        loader = MigrationLoader(connection)
        if get_applied_migrations(loader) != set(loader.graph.nodes):
            migrate_database()


def get_applied_migrations(loader: MigrationLoader) -> set[MigrationKey]:
    """Return the database's applied migrations. Raise `CompassError` if a newer release has migrated it."""
    applied = {key for key in loader.applied_migrations if key[0] in loader.migrated_apps}
    if unknown := applied - set(loader.graph.nodes):
        raise CompassError(
            "the database was migrated by a newer release of Compass (unknown migrations: "
            f"{format_migrations(unknown)}). Install that release, or restore a backup into an empty database."
        )
    return applied


def format_migrations(keys: Collection[MigrationKey]) -> str:
    return ", ".join(f"{app_label}.{name}" for app_label, name in sorted(keys))


def apply_migrations(keys: Collection[MigrationKey]) -> None:
    """Apply those of `keys` that are pending, inside the caller's transaction and without `post_migrate`.

    On SQLite, the caller must have disabled constraint checks before it opened the transaction.
    """
    started_migrations = []

    def handle_progress(action: str, migration: Any = None, fake: bool | None = False) -> None:
        if action == "apply_start":
            started_migrations.append(migration)
        elif action == "apply_success" and connection.vendor == "postgresql":
            # PostgreSQL refuses to alter a table that has deferred constraint checks from an earlier migration.
            connection.check_constraints()

    executor = MigrationExecutor(connection, handle_progress)
    targets = executor.loader.graph.leaf_nodes()
    plan = [step for step in executor.migration_plan(targets) if (step[0].app_label, step[0].name) in keys]
    try:
        executor.migrate(targets, plan)
    except Exception as error:
        if not started_migrations:
            raise
        raise CompassError(f"migration {started_migrations[-1]} failed: {error!r}. Nothing was changed.") from error
