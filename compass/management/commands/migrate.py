from typing import Any

from django.core.management import CommandError
from django.core.management.commands import migrate
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from conversations.db.schema import acquire_migration_lock, get_applied_migrations
from conversations.exceptions import CompassError


class Command(migrate.Command):
    def handle(self, *args: Any, **options: Any) -> None:
        with acquire_migration_lock():
            try:
                get_applied_migrations(MigrationLoader(connection))
            except CompassError as error:
                raise CommandError(str(error)) from None
            super().handle(*args, **options)
