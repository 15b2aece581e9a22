from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from conversations.ingestion.file_import import IMPORT_FORMATS, import_files
from conversations.management.base import CompassCommand
from conversations.parsers.chat_logs.columns import FIELD_NAMES, ROLE_NAMES, LogOptions


def parse_column_option(text: str) -> tuple[str, str]:
    field_name, separator, column_name = text.partition("=")
    if not separator or field_name not in FIELD_NAMES:
        raise ArgumentTypeError(f"expected FIELD=NAME, where FIELD is one of {', '.join(FIELD_NAMES)}")
    return field_name, column_name


def parse_role_option(text: str) -> tuple[str, str]:
    label, separator, role = text.rpartition("=")
    if not separator or role not in ROLE_NAMES:
        raise ArgumentTypeError(f"expected LABEL=ROLE, where ROLE is one of {', '.join(ROLE_NAMES)}")
    return label, role


class Command(CompassCommand):
    help = "Import conversations from files. Importing a file again changes nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        formats = "; ".join(import_format.name for import_format in IMPORT_FORMATS)
        parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help=f"{formats}; chat logs")
        parser.add_argument("--agent", required=True, metavar="SLUG", help="the agent that they belong to")
        parser.add_argument("--json", action="store_true", help="print the counts as JSON")
        log_group = parser.add_argument_group("chat logs")
        log_group.add_argument(
            "--column",
            action="append",
            default=[],
            type=parse_column_option,
            metavar="FIELD=NAME",
            help=f"the column that holds a field, or none if NAME is empty: {', '.join(FIELD_NAMES)}",
        )
        log_group.add_argument(
            "--role",
            action="append",
            default=[],
            type=parse_role_option,
            metavar="LABEL=ROLE",
            help=f"what a value of the role column stands for: {', '.join(ROLE_NAMES)}",
        )
        log_group.add_argument("--date-order", choices=["dmy", "mdy"], help="how to read a date such as 01/02/2026")

    def handle(self, *, files: list[Path], agent: str, json: bool, **options: Any) -> None:
        log_options = LogOptions(dict(options["column"]), dict(options["role"]), options["date_order"] or "")
        result = import_files(files, agent, self.show_progress, log_options)
        for note in result.notes:
            self.stderr.write(note, style_func=str)
        if json:
            self.write_json(result.counts)
            return
        self.stdout.write(f"Newly stored for {agent}: {result}")
        if result.message_count:
            self.stdout.write(f"To explain the replies, run: backfill_rationales --agent {agent} --apply")
