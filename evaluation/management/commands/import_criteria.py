from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from conversations.db.transactions import open_write_transaction
from conversations.management.base import CompassCommand
from evaluation.criteria.schemas import read_criteria_file
from evaluation.criteria.services import save_criterion


class Command(CompassCommand):
    help = "Store the criteria of a YAML or JSON file. Each that changed gets a new version."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, file: Path, **options: Any) -> None:
        specs = read_criteria_file(file)
        with open_write_transaction():
            criteria = [save_criterion(spec) for spec in specs]
        for criterion in criteria:
            self.stdout.write(f"{criterion}: {'on' if criterion.active else 'off'}")
