"""Parse a file into districts and columns using its mapping. Errors name the row and column."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from compass.assistant.datasets.cells import StoredCell, build_cell_parser
from compass.assistant.datasets.mapping import DatasetMapping, Metric
from compass.assistant.datasets.tables import SourceTable, find_table, normalize_cell_text
from compass.assistant.states import normalize_state_name
from compass.assistant.years import YEAR_PATTERN, format_school_year, parse_year
from conversations.exceptions import InvalidInputError

NumberedRow = tuple[int, list[Any]]


class DistrictRecord(NamedTuple):
    row: int
    id: str
    name: str
    state: str
    type: str


class ParsedColumn(NamedTuple):
    metric: str
    year: str
    heading: str
    cells: list[StoredCell]


@dataclass
class Dataset:
    listing: list[DistrictRecord]
    columns: list[ParsedColumn]
    skipped_rows: list[int]
    skipped_columns: list[str]


def parse_dataset(content: bytes, file_name: str, mapping: DatasetMapping, year: str | None = None) -> Dataset:
    table = find_table(content, mapping)
    name_index = table.require_column(mapping.name_column)
    id_widths = {table.require_column([heading]): width for heading, width in mapping.id.columns.items()}
    state_index = table.require_column(mapping.state_column) if mapping.state_column else None
    metric_columns = _find_metric_columns(table, mapping, _resolve_file_year(table, file_name, mapping, year))
    used_indexes = {name_index, state_index, *id_widths, *(column_index for _, _, column_index in metric_columns)}
    rows, skipped_rows = _select_district_rows(
        table, mapping, name_index, max(column_index or 0 for column_index in used_indexes)
    )

    row_numbers_by_id: dict[str, int] = {}
    for row_number, row in rows:
        for column_index, width in id_widths.items():
            row[column_index] = _parse_id_part(
                row[column_index], width, f'row {row_number}, column "{table.headings[column_index]}"'
            )
        if (district_id := "".join(row[column_index] for column_index in id_widths)) in row_numbers_by_id:
            raise InvalidInputError(
                f"row {row_number}: the id {district_id} is already on row {row_numbers_by_id[district_id]}"
            )
        row_numbers_by_id[district_id] = row_number

    columns = [
        ParsedColumn(
            metric.key,
            year,
            table.headings[column_index],
            _parse_column_cells(rows, column_index, table.headings[column_index], metric, mapping),
        )
        for metric, year, column_index in metric_columns
    ]
    type_columns = [column for column in columns if mapping.metrics[column.metric].role == "type"]
    district_types = max(type_columns, key=lambda column: column.year).cells if type_columns else [None] * len(rows)
    listing = [
        DistrictRecord(
            row_number,
            district_id,
            normalize_cell_text(row[name_index]),
            mapping.state if state_index is None else normalize_state_name(normalize_cell_text(row[state_index])),
            district_type if isinstance(district_type, str) else "",
        )
        for (row_number, row), district_id, district_type in zip(rows, row_numbers_by_id, district_types, strict=True)
    ]
    skipped_columns = [
        heading for column_index, heading in enumerate(table.headings) if heading and column_index not in used_indexes
    ]
    return Dataset(listing, columns, skipped_rows, skipped_columns)


def _resolve_file_year(table: SourceTable, file_name: str, mapping: DatasetMapping, year_option: str | None) -> str:
    if mapping.year_from == "columns":
        if year_option:
            raise InvalidInputError("--year does not apply: this mapping takes each year from its column's name")
        return ""
    text = year_option or {"file_name": file_name, "title": table.title}.get(mapping.year_from, "")
    match = re.search(rf"(?<!\d){YEAR_PATTERN.pattern}(?!\d)", text)
    if not match or not (year := parse_year(year_option or match[0])):
        example = "2017" if mapping.calendar_years else "2025-26"
        cause = f'"{year_option}" is not a year' if year_option else "the file does not say which year it is for"
        raise InvalidInputError(f"{cause}: add --year {example}, for example")
    return year if "-" in year or mapping.calendar_years else format_school_year(int(year))


def _find_metric_columns(table: SourceTable, mapping: DatasetMapping, file_year: str) -> list[tuple[Metric, str, int]]:
    """Return (metric, year, column index) for each metric column in `table`."""
    indexes_by_metric = {key: table.find_columns(metric.column) for key, metric in mapping.metrics.items()}
    missing_headings = [
        f'"{metric.column[0]}"'
        for key, metric in mapping.metrics.items()
        if not indexes_by_metric[key] and not metric.optional
    ]
    if missing_headings:
        raise InvalidInputError(
            f"the column {missing_headings[0]} is missing"
            + (f", as is {', '.join(missing_headings[1:])}" if missing_headings[1:] else "")
        )
    if not any(indexes_by_metric[key] for key, metric in mapping.metrics.items() if metric.role != "type"):
        headings = ", ".join(f'"{metric.column[0]}"' for metric in mapping.metrics.values())
        raise InvalidInputError(f"none of the mapping's measures is in the file: {headings}")
    return [
        (mapping.metrics[key], year or file_year, column_index)
        for key, indexes_by_year in indexes_by_metric.items()
        for year, column_index in indexes_by_year.items()
        if year or file_year
    ]


def _select_district_rows(
    table: SourceTable, mapping: DatasetMapping, name_index: int, last_used_index: int
) -> tuple[list[NumberedRow], list[int]]:
    """Return the district rows and the numbers of the skipped rows: totals, footnotes and repeated headers."""
    skipped_labels = {
        name.casefold().rstrip(":") for name in [*mapping.skip_rows, "Total", "Totals", table.headings[name_index]]
    }
    rows, skipped_rows = [], []
    for row_number, row in table.rows:
        nonempty_cells = [cell for cell in row if cell != "" and str(cell).strip()]
        if not nonempty_cells:
            continue
        labels = {
            normalize_cell_text(cell).casefold().rstrip(":")
            for cell in [nonempty_cells[0], *row[name_index : name_index + 1]]
        }
        if len(nonempty_cells) == 1 or labels & skipped_labels:
            skipped_rows.append(row_number)
        elif len(row) <= last_used_index or any(map(normalize_cell_text, row[len(table.headings) :])):
            raise InvalidInputError(f"row {row_number} has {len(row)} cells, and the header has {len(table.headings)}")
        elif not normalize_cell_text(row[name_index]):
            raise InvalidInputError(f'row {row_number}, column "{table.headings[name_index]}": the name is empty')
        else:
            rows.append((row_number, row))
    if not rows:
        raise InvalidInputError("there are no districts below the header")
    return rows, skipped_rows


def _parse_id_part(cell: Any, width: int, location: str) -> str:
    """Pad an id part to `width` and uppercase it. Spreadsheets drop leading zeros, and publishers vary the case."""
    text = re.sub(r"[ -]|\.0+$", "", normalize_cell_text(cell)).upper()
    if not re.fullmatch(r"[0-9A-Z_]+", text) or len(text) > (width or 40):
        raise InvalidInputError(
            f'{location}: "{normalize_cell_text(cell)[:60]}" is not an id'
            + (f" of {width} characters" if width else "")
        )
    return text.zfill(width)


def _parse_column_cells(
    rows: list[NumberedRow], column_index: int, heading: str, metric: Metric, mapping: DatasetMapping
) -> list[StoredCell]:
    parse_cell, cells = build_cell_parser(metric, mapping), []
    for row_number, row in rows:
        try:
            cells.append(parse_cell(row[column_index]))
        except InvalidInputError as error:
            raise InvalidInputError(f'row {row_number}, column "{heading}": {error}') from None
    return cells
