"""Build the table, chart and CSV artifacts of an answer from the same rows."""

from compass.assistant.query.executor import ResultRow
from compass.assistant.rendering.draft import SOURCE_COLUMN, ReplyDraft, TableColumn

MAX_BARS = 25
PROVENANCE_COLUMNS = [TableColumn("year", "Year"), TableColumn("publisher", "Publisher"), TableColumn("file", "File")]
DISTRICT_COLUMNS = [
    TableColumn("id", "District id"),
    TableColumn("state", "State"),
    TableColumn("type", "Unusual type"),
    TableColumn("coverage", "Coverage"),
]


def build_artifacts(draft: ReplyDraft, citations: list[ResultRow]) -> list[ResultRow]:
    if not citations:
        return []
    columns = draft.columns or [TableColumn("district", "District")]
    rows = [dict.fromkeys(column.key for column in columns) | row for row in draft.rows]
    if SOURCE_COLUMN in columns:
        for row in rows:
            row[SOURCE_COLUMN.key] = SOURCE_COLUMN.format_cell(row)
    artifacts = [_build_artifact("table", draft.title, columns, rows) | {"citations": citations, **draft.table_options}]
    if chart_rows := _build_chart_rows(draft):
        chart_columns = [column for column in columns if column.key in (*draft.chart_label_keys, draft.chart_value_key)]
        artifacts.append(
            _build_artifact("chart", draft.title, chart_columns, chart_rows) | {"value": draft.chart_value_key}
        )
    return [*artifacts, _build_csv_artifact(draft, citations)] if rows else artifacts


def _build_artifact(artifact_type: str, title: str, columns: list[TableColumn], rows: list[ResultRow]) -> ResultRow:
    return {
        "type": artifact_type,
        "title": title,
        "columns": [{"key": column.key, "label": column.label} for column in columns],
        "rows": rows,
    }


def _build_chart_rows(draft: ReplyDraft) -> list[ResultRow]:
    """Return the rows to plot. A row with no value is omitted, because an empty bar would look like zero."""
    plotted_rows = [row for row in draft.rows if isinstance(row.get(draft.chart_value_key), int | float)][:MAX_BARS]
    if len(plotted_rows) < 2 or not draft.chart_label_keys:
        return []
    value_column = next(column for column in draft.columns if column.key == draft.chart_value_key)
    return [
        {key: row[key] for key in (*draft.chart_label_keys, draft.chart_value_key)}
        | {"label": ", ".join(str(row[key]) for key in draft.chart_label_keys), "shown": value_column.format_cell(row)}
        for row in plotted_rows
    ]


def _build_csv_artifact(draft: ReplyDraft, citations: list[ResultRow]) -> ResultRow:
    """Build the CSV artifact. Each row names its source file and row, so it can be verified without the reply."""
    columns = [column for column in draft.columns if column.key not in (SOURCE_COLUMN.key, "year")]
    if "id" in draft.rows[0]:
        columns += [*DISTRICT_COLUMNS, *PROVENANCE_COLUMNS, TableColumn("row", "Row")]
    else:
        columns += PROVENANCE_COLUMNS
    if "before" in draft.rows[0]:
        columns += [TableColumn("before_file", "Earlier file"), TableColumn("before_row", "Earlier row")]
    citations_by_marker = {citation["marker"]: citation for citation in citations}
    rows = []
    for row in draft.rows:
        row_citations = [citations_by_marker[marker] for marker in row.get("cited") or [row.get("source")] if marker]
        csv_row = row | {
            key: "; ".join(dict.fromkeys(citation[key] for citation in row_citations)) for key in ("publisher", "file")
        }
        csv_row["before_file"] = citations_by_marker.get(row.get("before_source"), {}).get("file")
        rows.append({column.key: csv_row.get(column.key) for column in columns})
    return _build_artifact("csv", draft.title, columns, rows)
