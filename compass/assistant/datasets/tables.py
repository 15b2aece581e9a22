"""Find the table in a CSV file or on any sheet of a workbook, below any title rows."""

import io
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from compass.assistant.datasets.mapping import DatasetMapping
from compass.assistant.years import parse_year
from conversations.encoding.tables import iter_tables
from conversations.encoding.text import sanitize_text
from conversations.exceptions import InvalidInputError


@dataclass
class SourceTable:
    title: str
    headings: list[str]
    rows: list[tuple[int, list[Any]]]

    def find_columns(self, spellings: list[str]) -> dict[str | None, int]:
        """Return column indexes keyed by year, or by None if the heading has none.

        Matching ignores case, spacing and punctuation.
        """
        for spelling in spellings:
            pattern = (
                _normalize_heading(spelling, preserved_characters="*{}")
                .replace("*", ".*?")
                .replace("{year}", r"(\d{8}|\d{6}|\d{4})")
            )
            indexes_by_year: dict[str | None, int] = {}
            for index, heading in enumerate(self.headings):
                if match := re.fullmatch(pattern, _normalize_heading(heading)):
                    year = parse_year(match[1]) if match.groups() else None
                    if year in indexes_by_year:
                        raise InvalidInputError(f'two columns are named "{heading}"')
                    indexes_by_year[year] = index
            if indexes_by_year:
                return indexes_by_year
        return {}

    def require_column(self, spellings: list[str]) -> int:
        if indexes_by_year := self.find_columns(spellings):
            return next(iter(indexes_by_year.values()))
        raise InvalidInputError(f'the column "{spellings[0]}" is missing')


def normalize_cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    text = unicodedata.normalize("NFKC", str(cell)).strip()
    # Exports write ="001" to stop a spreadsheet from dropping leading zeros.
    if text.startswith('="') and text.endswith('"'):
        text = text[2:-1]
    return sanitize_text(" ".join(text.split()))


def find_table(content: bytes, mapping: DatasetMapping) -> SourceTable:
    """Return the table whose header row matches the most columns of `mapping`."""
    expected_headings = [mapping.name_column, *([heading] for heading in mapping.id.columns)]
    expected_headings += [metric.column for metric in mapping.metrics.values()]

    def score_header(cells: list[Any]) -> int:
        row_headings = {_normalize_heading(normalize_cell_text(cell)) for cell in cells}
        return sum(_normalize_heading(spellings[0]) in row_headings for spellings in expected_headings)

    tables = iter_tables(io.BytesIO(content), score_header, strict=False)
    if (table := max(tables, key=lambda candidate: candidate.header_score, default=None)) is None:
        raise InvalidInputError(
            f'the column "{mapping.name_column[0]}" is missing: no row looks like this table\'s header'
        )
    title = " ".join(normalize_cell_text(cell) for row in table.title_rows for cell in row)
    return SourceTable(title, list(map(normalize_cell_text, table.header)), list(table.rows))


def _normalize_heading(heading: str, preserved_characters: str = "") -> str:
    return re.sub(rf"[^\w{preserved_characters}]|_", "", heading.casefold())
