from argparse import ArgumentParser
from datetime import datetime, timedelta
from typing import Any

from django.core.management import CommandError
from django.utils import dateparse, timezone

from conversations.agents import find_agent
from conversations.exceptions import InvalidInputError
from conversations.management.base import CompassCommand
from rationale.backfill import DEFAULT_LIMIT, Backfill, BackfillOptions, BackfillReport
from rationale.explainers.factory import create_explainer


class Command(CompassCommand):
    help = "Explain replies that have no Why yet, such as imported ones. A dry run unless --apply is given."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--apply", action="store_true", help="explain and store; without it, only count")
        parser.add_argument("--agent", metavar="SLUG")
        parser.add_argument("--since", metavar="DATE", help="such as 2026-03-01 or 2026-03-01T09:00Z")
        parser.add_argument("--until", metavar="DATE", help="a date includes that whole day")
        parser.add_argument("--limit", type=int, default=DEFAULT_LIMIT, metavar="N", help="default %(default)s")
        parser.add_argument("--regenerate", action="store_true", help="replace existing Whys, the oldest first")
        parser.add_argument("--include-test", action="store_true", help="also test and evaluation traffic")
        parser.add_argument("--model", help="a Claude model other than COMPASS_MODEL, or keyless")
        parser.add_argument("--json", action="store_true")

    def handle(self, **options: Any) -> None:
        if options["limit"] < 1:
            raise InvalidInputError("--limit must be at least 1")
        backfill_options = BackfillOptions(
            agent=options["agent"] and find_agent(options["agent"]).slug,
            since=_parse_datetime_option("--since", options["since"]),
            until=_parse_datetime_option("--until", options["until"], is_end=True),
            include_test=options["include_test"],
            regenerate=options["regenerate"],
            limit=options["limit"],
        )
        backfill = Backfill(backfill_options, create_explainer(options["model"]))
        with self.show_progress("Explaining" if options["apply"] else "Counting", backfill.selected_count) as advance:
            report = backfill.run(advance) if options["apply"] else backfill.estimate_cost(advance)
        if options["json"]:
            self.write_json(report)
        else:
            self.stdout.write(_format_summary(report, backfill))
        if report.failed:
            raise CommandError(f"{report.failed:,} replies failed: {'; '.join(report.errors)}")


def _parse_datetime_option(option: str, text: str | None, *, is_end: bool = False) -> datetime | None:
    """Parse the value of `option` as an aware datetime. With `is_end`, a date means the end of that day."""
    if text is None:
        return None
    try:
        timestamp = datetime.fromisoformat(text)
        if is_end and dateparse.parse_date(text):
            timestamp += timedelta(days=1)
    except (ValueError, OverflowError):
        raise InvalidInputError(f"{option}: {text!r} is not a date such as 2026-03-01 or 2026-03-01T09:00Z") from None
    return timestamp if timestamp.tzinfo else timezone.make_aware(timestamp)


def _format_summary(report: BackfillReport, backfill: Backfill) -> str:
    if report.applied:
        return (
            f"{report.explained:,} explained, {report.refused:,} refused, {report.skipped:,} skipped, "
            f"{report.failed:,} failed. {report.remaining:,} remain."
        )
    cost = f"about {report.estimated_tokens:,} tokens and ${report.estimated_cost:,.2f}"
    return (
        f"Dry run: would explain {backfill.selected_count:,} of {backfill.pending_count:,} replies "
        f"with {backfill.explainer.name}, for {cost if backfill.explainer.is_paid else 'no cost'}. "
        "Add --apply to do it."
    )
