from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from conversations.exceptions import InvalidInputError
from conversations.management.base import CompassCommand
from rationale.coverage import DEFAULT_COVERAGE_THRESHOLD, check_coverage


class Command(CompassCommand):
    help = "Report how many recent live replies got a Why, per agent. Exits 1 below the threshold. Changes nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--hours", type=float, default=24, help="the trailing window, default %(default)s")
        parser.add_argument(
            "--threshold", type=float, default=DEFAULT_COVERAGE_THRESHOLD, metavar="SHARE", help="default %(default)s"
        )
        parser.add_argument("--json", action="store_true")

    def handle(self, *, hours: float, threshold: float, **options: Any) -> None:
        if not (0 < hours <= 24 * 3650 and 0 <= threshold <= 1):
            raise InvalidInputError("--hours must be above 0 and at most ten years, and --threshold from 0 to 1")
        coverages = check_coverage(hours=hours, threshold=threshold)
        alerts = [f"{coverage.agent}: {alert}" for coverage in coverages for alert in coverage.alerts]
        if options["json"]:
            self.write_json({"ok": not alerts, "hours": hours, "threshold": threshold, "agents": coverages})
        elif not coverages:
            self.stdout.write(f"No live replies in the last {hours:g} hours, so coverage is unknown.")
        else:
            for coverage in coverages:
                self.stdout.write(
                    f"{coverage.agent}: {coverage.due:,} due of {coverage.replies:,} replies; "
                    f"explained {_format_percent(coverage.explained)}, "
                    f"refused {_format_percent(coverage.refused)}, unvisited {_format_percent(coverage.unvisited)}; "
                    f"with a trace id {_format_percent(coverage.with_trace_id)}"
                )
        if alerts:
            raise CommandError("; ".join(alerts))


def _format_percent(ratio: float | None) -> str:
    return "unknown" if ratio is None else f"{ratio:.0%}"
