from argparse import ArgumentParser
from typing import Any

from conversations.auth.audit import get_command_actor
from conversations.management.base import CompassCommand
from evaluation.runs.lookup import find_run
from evaluation.scorecards.publication import publish_scorecard
from evaluation.scorecards.schemas import ScorecardView


class Command(CompassCommand):
    help = "Publish a complete run of an official batch as a frozen scorecard."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("run_id", metavar="RUN_ID")
        parser.add_argument("--waiver", default="", metavar="REASON", help="publish it unhealthy or unclassified")
        parser.add_argument("--by", metavar="NAME", help="who publishes it (your login name)")
        parser.add_argument("--json", action="store_true", help="print the scorecard as JSON")

    def handle(self, *, run_id: str, waiver: str, by: str | None, json: bool, **options: Any) -> None:
        scorecard = publish_scorecard(find_run(run_id), published_by=by or get_command_actor(), waiver=waiver)
        if json:
            self.write_json(ScorecardView.from_scorecard(scorecard))
            return
        self.stdout.write(f"Scorecard {scorecard.pk}: {scorecard.figures['summary']}\nHash {scorecard.content_hash}")
        for obstacle in scorecard.waived:
            self.stdout.write(f"Waived by {scorecard.published_by}: {obstacle}")
