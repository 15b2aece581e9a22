from collections import Counter
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from compass.assistant.datasets.importer import DatasetImportResult, import_dataset
from compass.assistant.datasets.mapping import load_mapping
from compass.assistant.formatting import format_count, format_years
from conversations.exceptions import InvalidInputError
from conversations.management.base import CompassCommand

MAX_LISTED_ITEMS = 8


class Command(CompassCommand):
    help = "Import a CSV or Excel file of district data as an approved source, or `sample` for the invented one."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file")
        parser.add_argument("--mapping", help="A shipped mapping's name, or a mapping file.")
        parser.add_argument(
            "--year", help="The file's year, such as 2025-26, where its name or title does not give it."
        )
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["mapping"]:
            results = [import_dataset(Path(options["file"]), load_mapping(options["mapping"]), options["year"])]
        elif options["file"] == "sample":
            from compass.assistant.sample import load_sample

            results, batch = load_sample()
            self.stderr.write(f"Loaded the batch {batch.slug}.", style_func=str)
        else:
            raise InvalidInputError(
                f"{options['file']}: add --mapping, with a shipped mapping's name or a mapping file"
            )
        reports = [_build_report(result) for result in results]
        if options["json"]:
            self.write_json({"sources": reports})
        else:
            self.stdout.write("\n".join(line for report in reports for line in _format_report(report)))


def _build_report(result: DatasetImportResult) -> dict[str, Any]:
    dataset = result.dataset
    counts_by_is_missing = Counter(
        cell is None or isinstance(cell, list) for column in dataset.columns for cell in column.cells
    )
    return {
        "file": result.source.file_name,
        "new": result.is_new,
        "years": result.source.years,
        "districts": len(dataset.listing),
        "metrics": list(dict.fromkeys(column.metric for column in dataset.columns)),
        "values": counts_by_is_missing[False],
        "missing": counts_by_is_missing[True],
        "rows_left": dataset.skipped_rows,
        "columns_left": dataset.skipped_columns,
        "replaced": result.replaced_file_names,
    }


def _format_report(report: dict[str, Any]) -> list[str]:
    lines = [
        f"{report['file']}: {'imported' if report['new'] else 'already imported'} and approved, "
        f"for {format_years(report['years'])}.",
        f"  Took {format_count(report['districts'])} and {format_count(len(report['metrics']), 'metric')}: "
        f"{format_count(report['values'], 'value')}, and {format_count(report['missing'], 'cell')} with none.",
    ]
    for key, noun, reason in (
        ("rows_left", "row", "of totals or notes"),
        ("columns_left", "column", "not in the mapping"),
    ):
        if skipped_items := report[key]:
            item_list = "; ".join(map(str, skipped_items[:MAX_LISTED_ITEMS])) + (
                "; … (--json lists all)" if len(skipped_items) > MAX_LISTED_ITEMS else ""
            )
            lines.append(f"  Left {format_count(len(skipped_items), noun)} {reason}: {item_list}")
    return lines + [f"  Withdrew {name}, an earlier edition of the same table." for name in report["replaced"]]
