from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.db import connection

from compass.operations.backup import restore_backup
from compass.server.exclusive_lock import acquire_server_lock
from conversations.auth.audit import AuditAction, get_command_actor, record_audit_event
from conversations.db.schema import acquire_migration_lock
from conversations.exceptions import CompassError
from conversations.management.base import CompassCommand
from conversations.models import Agent, ApiKey


class Command(CompassCommand):
    help = "Restore a backup, whether it was made on SQLite or PostgreSQL. Stop the servers and workers first."
    # The restore migrates inside its own transaction, so that a failure leaves the database as it was.
    should_migrate = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--replace", action="store_true", help="discard what the database holds now")
        parser.add_argument(
            "--new-secret", action="store_true", help="go on without the secret of the backed-up install"
        )

    def handle(self, *, file: Path, replace: bool, new_secret: bool, **options: Any) -> None:
        def reject_changed_secret() -> None:
            if not new_secret and any(Agent.objects.values_list("redact", flat=True)):
                raise CompassError(
                    "the backup was made under another secret, on which redaction's stand-ins depend. Set "
                    "COMPASS_SECRET_KEY to the old one (the file `secret` in its COMPASS_HOME), or add --new-secret "
                    "if it is lost. Nothing was changed."
                )

        with acquire_server_lock(), acquire_migration_lock():
            table_names = connection.introspection.table_names()
            models = [model for model in (Agent, ApiKey, User) if model._meta.db_table in table_names]
            if not replace and any(model.objects.exists() for model in models):
                raise CompassError("the database is not empty. Add --replace to discard what it holds.")
            with self.show_progress("Rows") as advance:
                row_count, erased_count = restore_backup(file, advance, reject_changed_secret)
            record_audit_event(
                AuditAction.RESTORED, actor=get_command_actor(), subject="a backup", detail=f"{row_count:,} rows."
            )
        self.stdout.write(f"Restored {row_count:,} rows.")
        if erased_count:
            self.stdout.write(f"Conversations erased again, in whole or in part: {erased_count:,}")
