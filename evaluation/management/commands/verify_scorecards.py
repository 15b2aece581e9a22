from argparse import ArgumentParser
from typing import Any

from conversations.exceptions import CompassError
from conversations.management.base import CompassCommand
from evaluation.models import Scorecard
from evaluation.scorecards.verification import verify_scorecard


class Command(CompassCommand):
    help = "Recompute every scorecard from its attempts. Exits 1 if one no longer matches."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--json", action="store_true", help="print each scorecard's problems as JSON")

    def handle(self, *, json: bool, **options: Any) -> None:
        problems_by_id = {
            str(scorecard.pk): verify_scorecard(scorecard)
            for scorecard in Scorecard.objects.order_by("pk").iterator(10)
        }
        if json:
            self.write_json(problems_by_id)
        else:
            lines = [f"Scorecard {pk}: {'; '.join(problems) or 'verified'}" for pk, problems in problems_by_id.items()]
            self.stdout.write("\n".join(lines) or "No scorecard has been published.")
        if mismatched_ids := [pk for pk, problems in problems_by_id.items() if problems]:
            raise CompassError(f"these scorecards no longer match: {', '.join(mismatched_ids)}")
