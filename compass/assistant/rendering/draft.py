"""Define the reply draft and the formatting functions that all kinds of answer share."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from compass.assistant.catalog import CellCoverage
from compass.assistant.datasets.mapping import Metric
from compass.assistant.formatting import format_metric_value, format_number, format_percent, join_with_conjunction
from compass.assistant.plan import PlanKind
from compass.assistant.query.executor import ResultRow
from compass.assistant.query.resolver import Query


class TableColumn(NamedTuple):
    key: str
    label: str
    formatter: Callable[[ResultRow], str] | None = None

    def format_cell(self, row: ResultRow) -> str:
        if self.formatter:
            return self.formatter(row)
        value = row.get(self.key)
        return "" if value is None else escape_markdown(value) if isinstance(value, str) else format_number(value)


@dataclass
class ReplyDraft:
    """A reply before layout.

    `sentences` are Markdown. `chart_value_key` is the row key to plot, and `chart_label_keys` label each bar.
    """

    sentences: list[str]
    title: str = ""
    columns: list[TableColumn] = field(default_factory=list)
    rows: list[ResultRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    method_description: str = ""
    chart_value_key: str = ""
    chart_label_keys: list[str] = field(default_factory=list)
    table_options: dict[str, Any] = field(default_factory=dict)


def escape_markdown(text: str) -> str:
    """Escape `text`, so that names and user input render literally in Markdown."""
    return re.sub(r"[\\`*\[\]<>|~]|(?<![^\W_])_|_(?![^\W_])|&(?=\w+;|#)", r"\\\g<0>", text)


def format_citation_markers(markers: Iterable[int | None]) -> str:
    return "".join(f" [{marker}]" for marker in dict.fromkeys(markers) if marker)


def format_district_name(row: ResultRow, include_state: bool = False) -> str:
    qualifiers = [*([row["state"]] if include_state else []), *([row["type"]] if "type" in row else [])]
    return escape_markdown(row["district"] + (f" ({', '.join(qualifiers)})" if qualifiers else ""))


def format_row_value(row: ResultRow, metric: Metric, key: str = "value") -> str:
    if row.get(key) is None:
        coverage = row.get("coverage", CellCoverage.COVERED)
        return CellCoverage.NOT_ADDRESSED.value if coverage == CellCoverage.COVERED else coverage
    return escape_markdown(format_metric_value(row[key], metric))


def format_change(value: float | None, metric: Metric, change_mode: str) -> str:
    if value is None:
        return "not available"
    text = format_percent(value) if change_mode == "percent" else format_metric_value(value, metric)
    return f"+{text}" if value > 0 else text


def _format_row_source(row: ResultRow) -> str:
    references = [(row.get(f"{prefix}source"), row.get(f"{prefix}row")) for prefix in ("before_", "")]
    return "; ".join(f"[{marker}] row {row_number}" for marker, row_number in references if marker)


SOURCE_COLUMN = TableColumn("reference", "Source", _format_row_source)


def describe_scope(query: Query, filters: list[str]) -> str:
    """Return the scope clause that follows the word "districts", with a leading space."""
    parts = [f"in {join_with_conjunction(query.states)}"] if query.states else []
    if query.districts and not query.plan.peers and query.plan.kind != PlanKind.STANDING:
        parts.append("that you named")
    if filters:
        parts.append(f"with {join_with_conjunction(filters)}")
    if query.without:
        parts.append(f"other than {join_with_conjunction(district.name for district in query.without)}")
    return escape_markdown("".join(f" {part}" for part in parts))


def describe_change(change: ResultRow, metric: Metric | None) -> str:
    size = format_metric_value(change["size"], metric) if metric else format_number(change["size"])
    percent_clause = f" ({format_percent(change['percent'])})" if change["percent"] else ""
    return (
        f"{'rose' if change['amount'] > 0 else 'fell'} by {size}{percent_clause}"
        if change["amount"]
        else "did not change"
    )


def build_implausible_value_notes(rows: list[ResultRow]) -> list[str]:
    names = list(dict.fromkeys(row["district"] for row in rows if row.get("doubtful")))
    if not names:
        return []
    name_list = join_with_conjunction(names) if len(names) < 6 else f"{', '.join(names[:4])} and others"
    return [
        f"Far outside the usual range, and shown as published: {name_list}. Check with the publisher before quoting."
    ]
