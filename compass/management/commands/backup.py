from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.db import DatabaseError

from compass.operations.backup import write_backup
from conversations.auth.audit import AuditAction, get_command_actor, record_audit_event
from conversations.exceptions import InvalidInputError
from conversations.management.base import CompassCommand


class Command(CompassCommand):
    help = "Write the whole database, as it is at one moment, to a new file. The server may keep running."
    # A backup taken before an upgrade must hold the database as it is, so this command does not migrate.
    should_migrate = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        if file.exists():
            raise InvalidInputError(f"{file} exists already; name a new file")
        with self.show_progress("Rows") as advance:
            row_count = write_backup(file, advance)
        # The backup must succeed even if the database rejects writes or has pending migrations.
        try:
            record_audit_event(
                AuditAction.EXPORTED, actor=get_command_actor(), subject="a backup", detail=f"{row_count:,} rows."
            )
        except DatabaseError:
            self.stderr.write("The audit trail could not be written.")
        self.stdout.write(f"Wrote {row_count:,} rows to {file}.")
