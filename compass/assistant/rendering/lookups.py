"""Build reply drafts for questions about named districts."""

from compass.assistant.catalog import CellCoverage
from compass.assistant.datasets.mapping import Metric
from compass.assistant.formatting import (
    capitalize_first,
    format_count,
    format_metric_value,
    format_number,
    format_percent,
    join_with_conjunction,
)
from compass.assistant.query.executor import QueryResult, ResultRow
from compass.assistant.query.resolver import Query
from compass.assistant.rendering.draft import (
    SOURCE_COLUMN,
    ReplyDraft,
    TableColumn,
    build_implausible_value_notes,
    describe_change,
    describe_scope,
    escape_markdown,
    format_citation_markers,
    format_district_name,
    format_row_value,
)

MAX_SENTENCES = 6


def build_lookup_draft(query: Query, result: QueryResult) -> ReplyDraft:
    metrics_by_key, rows, figures = {metric.key: metric for metric in query.metrics}, result.rows, result.figures
    sentences = [
        _describe_year_change(change, metrics_by_key[change["to"]["metric"]])
        for change in figures["changes"][:MAX_SENTENCES]
    ]
    described_keys = {(change["to"]["id"], change["to"]["metric"]) for change in figures["changes"]}
    remaining_rows = [row for row in rows if row["value"] is None or (row["id"], row["metric"]) not in described_keys]
    if len(remaining_rows) <= MAX_SENTENCES:
        sentences += [_describe_cell(row, metrics_by_key[row["metric"]]) for row in remaining_rows]
    if difference := figures["difference"]:
        sentences.append(_describe_difference(difference, metrics_by_key))
    for row in figures["nearest_reported"]:
        value = format_row_value(row, metrics_by_key[row["metric"]])
        sentences.append(
            f"In {row['year']}, which is not the year asked about, "
            f"{format_district_name(row)} had {value} [{row['source']}]."
        )
    title = capitalize_first(join_with_conjunction(metric.label for metric in query.metrics))
    varying_keys = [
        key
        for key in ("district", "measure", "year")
        if len({_add_measure_label(row, metrics_by_key)[key] for row in rows}) > 1
    ]
    is_plottable = len({(metric.unit, metric.noun) for metric in query.metrics}) == 1 and query.metrics[0].is_numeric
    return ReplyDraft(
        sentences or [f"{escape_markdown(title)}, for each district:"],
        title,
        _build_cell_columns(query, metrics_by_key),
        [_add_measure_label(row, metrics_by_key) for row in rows],
        build_implausible_value_notes(rows),
        "I read each figure from the district's own row. A difference is one figure less the other, "
        "and a percentage is that difference over the earlier or lower figure.",
        "value" if is_plottable else "",
        varying_keys,
    )


def build_standing_draft(query: Query, result: QueryResult) -> ReplyDraft:
    metrics_by_key, rows = {metric.key: metric for metric in query.metrics}, result.rows
    sentences = []
    for row in rows[:MAX_SENTENCES]:
        sentences.append(_describe_cell(row, metrics_by_key[row["metric"]]))
        if row.get("median") is not None:
            sentences.append(_describe_peer_comparison(row, metrics_by_key[row["metric"]], query))
    *leading_columns, source_column = _build_cell_columns(query, metrics_by_key)
    peer_columns = [
        TableColumn("median", "Median", lambda row: format_row_value(row, metrics_by_key[row["metric"]], "median")),
        TableColumn("mean", "Mean", lambda row: format_row_value(row, metrics_by_key[row["metric"]], "mean")),
    ]
    return ReplyDraft(
        sentences,
        f"{capitalize_first(query.metrics[0].label)}, beside {'peers' if query.peer_metric else 'the state'}",
        [*leading_columns, *peer_columns, TableColumn("rank", "Rank"), TableColumn("with_value", "Of"), source_column],
        [_add_measure_label(row, metrics_by_key) for row in rows],
        build_implausible_value_notes(rows),
        "I took the districts of the same state and year that have a value, the named one included. "
        "The mean is not weighted by size, and tied districts share a rank.",
    )


def _add_measure_label(row: ResultRow, metrics_by_key: dict[str, Metric]) -> ResultRow:
    return {**row, "measure": capitalize_first(metrics_by_key[row["metric"]].label)}


def _build_cell_columns(query: Query, metrics_by_key: dict[str, Metric]) -> list[TableColumn]:
    include_state = len({district.state for district in query.districts}) > 1
    return [
        TableColumn("district", "District", lambda row: format_district_name(row, include_state)),
        *([TableColumn("measure", "Measure")] if len(metrics_by_key) > 1 else []),
        TableColumn("year", "Year"),
        TableColumn("value", "Value", lambda row: format_row_value(row, metrics_by_key[row["metric"]])),
        SOURCE_COLUMN,
    ]


def _describe_cell(row: ResultRow, metric: Metric) -> str:
    subject = (
        f"{format_district_name(row)}, {row['year']}: "
        f"{'the ' if metric.is_numeric else ''}{escape_markdown(metric.label)}"
    )
    if row["value"] is not None:
        return f"{subject} is **{format_row_value(row, metric)}** [{row['source']}]."
    markers = format_citation_markers([row.get("source"), *row.get("absent_from", ())])
    return f"{subject} is **{row['coverage']}**{markers}. {_explain_missing_value(row, metric)}"


def _explain_missing_value(row: ResultRow, metric: Metric) -> str:
    if row["coverage"] == CellCoverage.OUT_OF_UNIVERSE:
        return f"No approved source gives this measure for {escape_markdown(row['state'])}."
    if row["coverage"] == CellCoverage.NOT_REVIEWED:
        return (
            "The district has no row in that year's file."
            if "absent_from" in row
            else "No approved source covers that year."
        )
    if row["coverage"] == CellCoverage.NOT_APPLICABLE:
        return "The publisher marks it so."
    if metric.only_yes:
        return "The cell is blank. The source marks Yes or nothing, so a blank is not a recorded No."
    if row.get("symbol", "").strip("$.0") == "" and "symbol" in row:
        return "The district is listed, but its cell holds a zero, which in this source means not reported."
    return "The district is listed, but the value is not reported."


def _describe_year_change(change: ResultRow, metric: Metric) -> str:
    start, end = change["from"], change["to"]
    return (
        f"{format_district_name(end)}: the {escape_markdown(metric.label)} "
        f"**{describe_change(change, metric)}**, from {format_row_value(start, metric)} in "
        f"{start['year']} [{start['source']}] to {format_row_value(end, metric)} in {end['year']} [{end['source']}]."
    )


def _describe_difference(difference: ResultRow, metrics_by_key: dict[str, Metric]) -> str:
    metric = metrics_by_key[difference["to"]["metric"]]
    if not difference["amount"]:
        return "They are the same."
    amount_clause = f"by **{format_metric_value(difference['size'], metric)}**" + (
        f" ({format_percent(difference['percent'])})" if difference["percent"] else ""
    )
    if len(metrics_by_key) > 1:
        return f"The {escape_markdown(metric.label)} is higher {amount_clause}."
    return (
        f"{format_district_name(difference['to'])} is higher than "
        f"{format_district_name(difference['from'])} {amount_clause}."
    )


def _describe_peer_comparison(row: ResultRow, metric: Metric, query: Query) -> str:
    comparisons = []
    for name in ("median", "mean"):
        difference, figure = row[f"from_{name}"], f"the {name} of {format_metric_value(row[name], metric)}"
        if difference is not None:
            offset_text = (
                f"{format_metric_value(row[f'distance_from_{name}'], metric)} {'above' if difference > 0 else 'below'}"
            )
            comparisons.append(f"{offset_text if difference else 'equal to'} {figure}")
    state_clause = "" if query.states else f" in {escape_markdown(row['state'])}"
    population_text = f"the {format_count(row['with_value'])}{state_clause}{describe_scope(query, row['filters'])}"
    population_text += f" that have a value, out of {format_number(row['listed'])}"
    text = (
        f"That is {join_with_conjunction(comparisons)}, among {population_text} [{row['source']}]."
        if comparisons
        else f"It is compared with {population_text}."
    )
    if "rank" in row:
        tie_clause = f", tied with {format_count(row['tied_with'], 'other')}" if row["tied_with"] else ""
        extreme = "highest" if query.plan.order == "desc" else "lowest"
        text += (
            f" It ranks **{format_number(row['rank'])}** of {format_number(row['with_value'])}, "
            f"{extreme} first{tie_clause}."
        )
    return text
