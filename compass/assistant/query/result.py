"""Define the query result. It contains every figure that the reply may state, so the trace does too."""

from dataclasses import dataclass, field
from typing import Any

from compass.assistant.catalog import ApprovedSource, Catalog, Cell
from compass.assistant.datasets.mapping import Metric
from compass.assistant.names import District

ResultRow = dict[str, Any]


@dataclass
class QueryResult:
    rows: list[ResultRow] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    citations: list[ResultRow] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)

    def to_snapshot(self) -> dict[str, Any]:
        return {**self.figures, "rows": self.rows, "caveats": self.caveats, "sources": self.citations}

    def cite_source(self, source: ApprovedSource, metric: Metric, year: str, row: int | None = None) -> int:
        """Add the metric's column and `row` to the citation of `source` in `year`, and return its marker."""
        key = {"publisher": source.mapping.publisher, "file": source.file_name, "year": year}
        citation = next((existing for existing in self.citations if key.items() <= existing.items()), None)
        if citation is None:
            mapping = source.mapping
            citation = {"marker": len(self.citations) + 1, **key, "title": mapping.title, "url": mapping.url}
            citation |= {"invented": mapping.invented, "columns": [], "rows": []}
            self.citations.append(citation)
        if (heading := source.headings[metric.key, year]) not in citation["columns"]:
            citation["columns"].append(heading)
            for name in source.mapping.metrics[metric.key].caveats:
                self.add_caveat(source.mapping.caveats[name])
        if row and row not in citation["rows"]:
            citation["rows"].append(row)
        return citation["marker"]

    def cite_column(self, catalog: Catalog, metric: Metric, year: str, districts: list[District]) -> list[int]:
        column = catalog.get_column(metric.key, year)
        sources = catalog.list_sources(metric.key, year)
        if len(sources) > 1:
            used_sources = {cell.source for district in districts if (cell := column.get(district))}
            sources = [source for source in sources if source in used_sources] or sources
        return [self.cite_source(source, metric, year) for source in sources]

    def add_caveat(self, caveat: str) -> None:
        if caveat not in self.caveats:
            self.caveats.append(caveat)

    def build_row(self, district: District, metric: Metric, year: str, cell: Cell) -> ResultRow:
        row = {"district": district.name, "id": district.id, "state": district.state}
        row |= {"type": district.type} if district.is_unusual else {}
        cell_fields: ResultRow = {
            "metric": metric.key,
            "year": year,
            "value": cell.value,
            "coverage": cell.coverage.value,
        }
        if cell.source:
            cell_fields |= {"source": self.cite_source(cell.source, metric, year, cell.row), "row": cell.row}
        if cell.symbol:
            cell_fields["symbol"] = cell.symbol
        if is_implausible(cell.value, metric):
            cell_fields["doubtful"] = True
        return row | cell_fields


def is_implausible(value: Any, metric: Metric) -> bool:
    return bool(
        metric.plausible and isinstance(value, int | float) and not metric.plausible[0] <= value <= metric.plausible[1]
    )
