from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from conversations.management.base import CompassCommand
from evaluation.runs.gate import evaluate_gate, format_gate_summary
from evaluation.runs.recorded.importer import import_run


class Command(CompassCommand):
    help = "Import tau-bench or tau2-bench results as an evaluation run. Importing them again changes nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        parser.add_argument("--agent", required=True, metavar="SLUG", help="the agent that was tested")
        parser.add_argument("--build", default="", help="the version that was tested; a scorecard needs one")
        parser.add_argument("--json", action="store_true", help="print the run as JSON")

    def handle(self, *, file: Path, agent: str, build: str, json: bool, **options: Any) -> None:
        with self.show_progress("Attempts stored") as on_progress:
            report = evaluate_gate(import_run(file, agent, build, on_progress))
        if json:
            self.write_json(report.model_dump(exclude={"comparison", "traces_sent_as", "objections", "exit_code"}))
        else:
            self.stdout.write(format_gate_summary(report))
