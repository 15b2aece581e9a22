from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from conversations.management.base import CompassCommand
from evaluation.batches.files import import_batch_file
from evaluation.batches.schemas import BatchDetail
from evaluation.models import BatchKind


class Command(CompassCommand):
    help = "Store a batch from a YAML, JSON, CSV or Excel file, without running it. A changed file makes a new version."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        parser.add_argument("--slug", help="in place of the file's own, or its name")
        parser.add_argument("--agent", metavar="SLUG")
        parser.add_argument("--kind", choices=BatchKind.values)
        parser.add_argument("--json", action="store_true", help="print the batch as JSON")

    def handle(self, *, file: Path, json: bool, **options: Any) -> None:
        batch = import_batch_file(file, **{name: options[name] for name in ("slug", "agent", "kind")})
        if json:
            self.write_json(BatchDetail.from_version(batch))
        else:
            self.stdout.write(f"{batch}: {batch.memberships.count():,} cases, of kind {batch.kind}")
