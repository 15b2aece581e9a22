"""The base class of management commands: error messages with exit codes, JSON output, and progress on stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import OperationalError
from pydantic_core import to_json

from conversations.counters import flush_counters
from conversations.db.schema import migrate_if_pending
from conversations.exceptions import CompassError

PROGRESS_LOG_INTERVAL_SECONDS = 2


class CompassCommand(BaseCommand):
    requires_system_checks: list[str] = []
    should_migrate = True

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            if self.should_migrate:
                migrate_if_pending()
            output = super().execute(*args, **options)
            flush_counters()
            return output
        except CompassError as error:
            raise CommandError(str(error), returncode=error.exit_code) from None
        except OperationalError as error:
            raise CommandError(f"the database cannot be used: {str(error).partition(chr(10))[0]}") from None

    def write_json(self, value: Any) -> None:
        self.stdout.write(to_json(value, inf_nan_mode="null").decode())

    @contextmanager
    def show_progress(self, label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Yield a callback that advances progress by an amount: a bar on a terminal, otherwise periodic log lines."""
        if self.stderr.isatty():
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
                task = bar.add_task(label, total=total)
                yield lambda amount: bar.advance(task, amount)
            return
        completed_count, logged_at = 0, time.monotonic()

        def log_progress() -> None:
            self.stderr.write(
                f"{label}: {completed_count:,}" + (f" of {total:,}" if total is not None else ""), style_func=str
            )

        def advance_progress(amount: int) -> None:
            nonlocal completed_count, logged_at
            completed_count += amount
            if time.monotonic() - logged_at > PROGRESS_LOG_INTERVAL_SECONDS:
                logged_at = time.monotonic()
                log_progress()

        yield advance_progress
        log_progress()
