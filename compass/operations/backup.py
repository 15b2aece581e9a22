"""Write and restore backups. The format is database-independent, so it also moves data between SQLite and PostgreSQL.

A backup is a consistent snapshot in Zstandard-compressed JSON lines: a header, each table's name and rows, and a
trailer with the row count. The header lists the applied migrations, which determine the tables and columns.
"""

import json
import os
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from itertools import groupby
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

from django.core.management.color import no_style
from django.db import DataError, IntegrityError, InternalError, connection, connections, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import AutoField, BooleanField, CharField, Field, ForeignKey, IntegerField, Model, TextField
from django.utils.crypto import salted_hmac

from conversations.db.batching import iter_batches
from conversations.db.schema import (
    MigrationKey,
    acquire_migration_lock,
    apply_migrations,
    format_migrations,
    get_applied_migrations,
    migrate_database,
)
from conversations.db.transactions import open_write_transaction
from conversations.encoding.compression import zstd
from conversations.exceptions import CompassError, InvalidInputError
from conversations.models import Agent, ErasedId
from conversations.privacy.scrubbing import finish_erasures
from evaluation.erasure.restore import ErasureLog, reapply_erasures

BACKUP_FORMAT = "compass-backup-2"
# Release 601074c wrote this format, whose header lists no migrations. These are the last ones of each of its apps.
FORMAT_1 = "compass-backup-1"
FORMAT_1_MIGRATIONS = [
    ("admin", "0003_logentry_add_action_flag_choices"),
    ("assistant", "0001_initial"),
    ("auth", "0012_alter_user_first_name_max_length"),
    ("contenttypes", "0002_remove_content_type_name"),
    ("conversations", "0001_initial"),
    ("evaluation", "0001_initial"),
    ("rationale", "0001_initial"),
    ("sessions", "0001_initial"),
]
ROWS_PER_READ = 100
ROWS_PER_WRITE = 500

ProgressCallback = Callable[[int], None]
ModelsByTable = dict[str, type[Model]]


class RestoreResult(NamedTuple):
    row_count: int
    # The conversations that were erased again, in whole or in part.
    erased_count: int


def write_backup(path: Path, report_progress: ProgressCallback) -> int:
    """Write a backup to `path` atomically, with mode 0600, and return the row count. The server may keep running."""
    try:
        with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as temporary_file:
            try:
                with zstd.open(temporary_file, "wt", options={zstd.CompressionParameter.checksum_flag: 1}) as lines:
                    row_count = _write_tables(
                        lambda value: lines.write(json.dumps(value, default=_encode_json_value) + "\n"), report_progress
                    )
                temporary_file.flush()
                os.fsync(temporary_file.fileno())
                os.replace(temporary_file.name, path)
            finally:
                Path(temporary_file.name).unlink(missing_ok=True)
    except OSError as error:
        raise CompassError(f"{path} cannot be written: {error.strerror}") from None
    return row_count


def restore_backup(
    path: Path, report_progress: ProgressCallback, on_secret_mismatch: Callable[[], None]
) -> RestoreResult:
    """Replace the database's content with the backup's in one transaction.

    Rows are loaded into the schema that the backup was made from, then migrated forward. Erasures that the
    database has and the backup lacks are applied again.
    `on_secret_mismatch` sees the migrated rows, and may raise to roll the restore back.
    """
    try:
        with zstd.open(path, "rt") as lines, acquire_migration_lock():
            # Verify the checksum, at the end of the file, first: corrupt data could otherwise raise misleading errors.
            while lines.read(2**20):
                pass
            lines.seek(0)
            records = map(json.loads, lines)
            header: Any = next(records, None)
            loader = MigrationLoader(connection)
            migrations = _parse_migrations(header, loader)
            models = _build_models(loader, migrations)
            if header["columns"] != _get_columns_by_table(models):
                raise InvalidInputError(f"the columns in {path} do not match its migrations. Nothing was changed.")
            # SQLite alters tables only with foreign key checks off, and cannot switch them inside a transaction.
            with connection.constraint_checks_disabled(), open_write_transaction(), connection.cursor() as cursor:
                current_models = _build_models(loader, applied := get_applied_migrations(loader))
                erasure_log = _read_erasure_log(current_models)
                if migrations != applied:
                    _drop_tables(cursor, current_models)
                    apply_migrations(migrations)
                for statement in connection.ops.sql_flush(no_style(), list(models)):
                    cursor.execute(statement)
                row_count = _load_tables(cursor, models, records, report_progress)
                connection.check_constraints()
                apply_migrations(loader.graph.nodes)
                if header["secret"] != _calculate_secret_fingerprint():
                    on_secret_mismatch()
                erased_count = reapply_erasures(erasure_log)
    except OSError as error:
        raise InvalidInputError(f"{path} cannot be read: {error.strerror}") from None
    except (zstd.ZstdError, EOFError, ValueError, LookupError, TypeError):
        raise InvalidInputError(f"{path} is not a backup, or is damaged or cut short. Nothing was changed.") from None
    except (DataError, IntegrityError) as error:
        raise InvalidInputError(
            f"{path} does not fit this database ({str(error).splitlines()[0]}). Nothing was changed."
        ) from None
    # The `post_migrate` handlers add what this release has and the backup lacks, such as a default criterion.
    migrate_database()
    finish_erasures()
    return RestoreResult(row_count, erased_count)


def _read_erasure_log(models: ModelsByTable) -> ErasureLog:
    """Read the erasures through the historical `models`, because the database may be empty or of an earlier release."""
    if ErasedId._meta.db_table not in models:
        return ErasureLog({}, [])
    rows = models[ErasedId._meta.db_table]._base_manager.values()
    agents = models[Agent._meta.db_table]._base_manager.exclude(erased_at=None)
    return ErasureLog(
        {row["digest"]: row.get("erased_at") for row in rows}, list(agents.values_list("slug", flat=True))
    )


def _parse_migrations(header: dict[str, Any], loader: MigrationLoader) -> set[MigrationKey]:
    """Return the migrations that the backed-up database had applied. Raise `InvalidInputError` if any is unknown."""
    if header["format"] == FORMAT_1:
        return {key for leaf in FORMAT_1_MIGRATIONS for key in loader.graph.forwards_plan(leaf)}
    if header["format"] == BACKUP_FORMAT:
        migrations = {(app_label, name) for app_label, name in header["migrations"]}
        if not (unknown := migrations - set(loader.graph.nodes)):
            return migrations
        cause = f"unknown migrations: {format_migrations(unknown)}"
    else:
        cause = f"unknown format: {header['format']}"
    raise InvalidInputError(
        f"the backup is from a newer release of Compass ({cause}). Upgrade first. Nothing was changed."
    )


def _build_models(loader: MigrationLoader, migrations: set[MigrationKey]) -> ModelsByTable:
    """Build the historical models that `migrations` define."""
    models = loader.project_state(sorted(migrations)).apps.get_models(include_auto_created=True)
    return {model._meta.db_table: model for model in models if not model._meta.proxy}


def _drop_tables(cursor: Any, models: ModelsByTable) -> None:
    """Drop the tables of `models`, the search index and the record of migrations, and no other table."""
    tables = [*models, MigrationRecorder.Migration._meta.db_table]
    if connection.vendor == "sqlite":
        for table in [*tables, "message_words"]:
            cursor.execute(f"DROP TABLE IF EXISTS {table}")
        return
    try:
        # No CASCADE: it would silently drop an operator's own views.
        cursor.execute(f"DROP TABLE IF EXISTS {', '.join(tables)}")
    except InternalError as error:
        raise CompassError(
            "a backup of an earlier release needs Compass's tables recreated, but other objects depend on them. "
            f"Drop those, or restore into an empty database. Nothing was changed.\n{str(error).partition('HINT')[0]}"
        ) from None


def _list_fields(model: type[Model]) -> list[Field]:
    return sorted(model._meta.concrete_fields, key=lambda field: field.attname)


def _list_columns(model: type[Model]) -> list[str]:
    return [field.attname for field in _list_fields(model)]


def _get_columns_by_table(models: ModelsByTable) -> dict[str, list[str]]:
    return {table: _list_columns(model) for table, model in models.items()}


def _calculate_secret_fingerprint() -> str:
    return salted_hmac("backup", "", algorithm="sha256").hexdigest()[:16]


def _write_tables(write: Callable[[Any], object], report_progress: ProgressCallback) -> int:
    row_count = 0
    # On SQLite, the lock also creates a missing database file with the right mode.
    with acquire_migration_lock():
        loader = MigrationLoader(connection)
    if not (migrations := get_applied_migrations(loader)):
        raise CompassError("the database has no Compass tables to back up. Check COMPASS_HOME or DATABASE_URL.")
    models = _build_models(loader, migrations)
    header = {"format": BACKUP_FORMAT, "secret": _calculate_secret_fingerprint(), "migrations": sorted(migrations)}
    write({**header, "columns": _get_columns_by_table(models)})
    with _open_snapshot_transaction() as cursor:
        if get_applied_migrations(MigrationLoader(connection)) != migrations:
            raise CompassError("the database was migrated while the backup started. Run the backup again.")
        for table, model in models.items():
            write({"table": table, "last_id": _get_last_id(cursor, model)})
            for row in model._base_manager.order_by("pk").values_list(*_list_columns(model)).iterator(ROWS_PER_READ):
                write(row)
                row_count += 1
                report_progress(1)
    write({"rows": row_count})
    return row_count


def _load_tables(cursor: Any, models: ModelsByTable, records: Iterator[Any], report_progress: ProgressCallback) -> int:
    """Insert the rows in `records` and return their count. Raise `EOFError` if the trailer is missing or differs."""
    row_count, metadata = 0, {}
    for is_row, group in groupby(records, key=lambda record: isinstance(record, list)):
        if not is_row:
            for metadata in group:
                if "table" in metadata:
                    model = models[metadata["table"]]
                    # Never lower a sequence: PostgreSQL does not roll back `setval` if the restore fails.
                    if (metadata["last_id"] or 0) > (_get_last_id(cursor, model) or 0):
                        set_last_id(cursor, model, metadata["last_id"])
            continue
        fields = _list_fields(model)
        columns = ", ".join(connection.ops.quote_name(str(field.column)) for field in fields)
        insert_sql = f"INSERT INTO {model._meta.db_table} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})"
        for rows in iter_batches(group, ROWS_PER_WRITE):
            cursor.executemany(insert_sql, _convert_rows_for_database(fields, rows))
            row_count += len(rows)
            report_progress(len(rows))
    if metadata != {"rows": row_count}:
        raise EOFError
    return row_count


@contextmanager
def _open_snapshot_transaction() -> Iterator[Any]:
    """Yield a cursor in a read transaction that sees no later write and blocks no writer."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                yield cursor
            return
        # `transaction.atomic` would use BEGIN IMMEDIATE, which takes the write lock.
        cursor.execute("BEGIN DEFERRED")
        try:
            yield cursor
        finally:
            cursor.execute("ROLLBACK")


def _get_last_id(cursor: Any, model: type[Model]) -> int | None:
    """Return the last value of `model`'s ID sequence. Backups store it so that an erased row's ID is never reused."""
    if not isinstance(model._meta.pk, AutoField):
        return None
    if connection.vendor == "sqlite":
        cursor.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = %s", [model._meta.db_table])
    else:
        cursor.execute("SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, 'id'))", [model._meta.db_table])
    return cursor.fetchone()[0]


def set_last_id(cursor: Any, model: type[Model], last_id: int) -> None:
    values = [model._meta.db_table, last_id]
    if connection.vendor == "sqlite":
        cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", values[:1])
        cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", values)
    else:
        cursor.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", values)


def _encode_json_value(value: date | bytes) -> str:
    return value.isoformat() if isinstance(value, date) else b64encode(value).decode()


def _convert_rows_for_database(fields: list[Field], rows: list[list[Any]]) -> list[list[Any]]:
    """Convert `rows` to database values in place. Both drivers accept JSON strings, integers and booleans unchanged."""
    database = connections["default"]
    for index, field in enumerate(fields):
        if not isinstance(field, CharField | TextField | IntegerField | BooleanField | ForeignKey):
            for row in rows:
                if row[index] is not None:
                    row[index] = field.get_db_prep_save(field.to_python(row[index]), database)
    return rows
