"""Build reply drafts for rankings, lists, counts and aggregates."""

from compass.assistant.datasets.mapping import UNLIMITED, Metric
from compass.assistant.formatting import (
    capitalize_first,
    format_count,
    format_number,
    format_percent,
    join_with_conjunction,
)
from compass.assistant.plan import PlanKind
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
    format_change,
    format_citation_markers,
    format_district_name,
    format_row_value,
)

STATISTIC_NAMES = {"mean": "mean", "median": "median", "sum": "total", "min": "lowest", "max": "highest"}
MAX_SENTENCES = 4
MISSING_VALUES_NOTE = "Districts with no value are left out, and never counted as zero."


def build_ranking_draft(query: Query, result: QueryResult) -> ReplyDraft:
    figures, rows, plan = result.figures, result.rows, query.plan
    extreme = "highest" if plan.order == "desc" else "lowest"
    subject, denominator = (
        _describe_subject(query, query.metrics[0], query.years[-1]),
        _describe_denominator(query, figures),
    )
    if not rows:
        return ReplyDraft(
            [
                f"There is nothing to rank by the {subject}: "
                f"I found {denominator}{format_citation_markers(figures['cited'])}."
            ]
        )
    ranking_title = subject if subject.startswith(extreme) else f"{extreme} {subject}"
    leader_text = (
        f"**{format_district_name(rows[0])}**"
        if figures["tied_first"] == 1
        else f"**{format_count(figures['tied_first'])}**, tied,"
    )
    value = _format_value(query, query.metrics[0], rows[0]["value"])
    sentences = [
        f"{leader_text} {'has' if figures['tied_first'] == 1 else 'have'} the {ranking_title}, "
        f"at **{value}** [{rows[0]['source']}].",
        f"This ranks the {denominator}{format_citation_markers(figures['cited'])}.",
    ]
    if plan.position and 1 < plan.position <= len(rows):
        requested_row = rows[plan.position - 1]
        value = _format_value(query, query.metrics[0], requested_row["value"])
        sentences.insert(
            0,
            f"**{format_district_name(requested_row)}** is at rank {requested_row['rank']}, "
            f"with **{value}** [{requested_row['source']}].",
        )
    if figures["tied_at_limit"]:
        sentences.append(
            f"A tie of {format_count(figures['tied_at_limit'])} crosses "
            f"the limit of {format_number(figures['limit'])}, "
            f"so {format_number(figures['qualified'])} qualify."
        )
    elif not plan.limit and figures["shown"] < figures["with_value"]:
        sentences.append(f"These are the first {format_number(figures['shown'])}; ask for more if you need them.")
    elif figures["shown"] < min(plan.limit or 0, figures["with_value"]):
        sentences.append(f"An answer holds at most {format_number(figures['shown'])} rows.")
    has_unlimited_value = any(row["value"] == UNLIMITED for row in rows)
    sort = {"by": "rank", "direction": "asc"} if has_unlimited_value else {"by": "value", "direction": plan.order}
    return ReplyDraft(
        sentences,
        capitalize_first(ranking_title),
        [TableColumn("rank", "Rank"), *_build_district_columns(query, rows)],
        rows,
        build_implausible_value_notes(rows),
        f"I sorted the districts by the {subject}, {extreme} first. {MISSING_VALUES_NOTE} "
        "Tied districts share a rank and stay together.",
        "value",
        ["district"],
        {"sort": sort, "limit": figures["limit"]},
    )


def build_count_draft(query: Query, result: QueryResult) -> ReplyDraft:
    figures, metric, summary = result.figures, query.metrics[0], result.figures["summary"]
    is_short = len(summary) <= MAX_SENTENCES
    sentences = (
        [_describe_count(query, row) for row in summary] if is_short else [_build_count_heading(query, summary[0])]
    )
    sentences += [
        f"The count {describe_change(change, None)}." for change in figures["changes"] if change["by"] == "year"
    ]
    criteria = join_with_conjunction(summary[0]["criteria"])
    title = f"Districts with {criteria}" if criteria else "Districts"
    method = "I counted the rows of the source that meet every condition. "
    if not summary[0]["of_all"]:
        method += MISSING_VALUES_NOTE
    if result.rows:
        if figures["shown"] < figures["count"]:
            sentences.append(f'These are the first {format_number(figures["shown"])}; say "show all" for more.')
        columns = _build_district_columns(query, result.rows)
        chart_value_key = "value" if metric.is_numeric else ""
        return ReplyDraft(
            sentences,
            title,
            columns,
            result.rows,
            build_implausible_value_notes(result.rows),
            method,
            chart_value_key,
            ["district"],
        )
    if query.plan.kind == PlanKind.COUNT and len(summary) == 1 and figures["count"]:
        sentences.append('Say "list them" to see which.')
    columns = [*_build_dimension_columns(query, summary), TableColumn("count", "Districts"), TableColumn("of", "Of")]
    columns.append(
        TableColumn("percent", "Share", lambda row: "" if row["percent"] is None else format_percent(row["percent"]))
    )
    return ReplyDraft(sentences, title, columns, summary, [], method, "count", _find_varying_keys(summary))


def build_aggregate_draft(query: Query, result: QueryResult) -> ReplyDraft:
    figures, metrics_by_key = result.figures, {metric.key: metric for metric in query.metrics}
    summary = [{**row, "measure": capitalize_first(metrics_by_key[row["metric"]].label)} for row in figures["summary"]]
    statistic_names, metric = figures["statistics"], query.metrics[0]
    if len(summary) <= MAX_SENTENCES:
        sentences = [
            _describe_statistics(query, metrics_by_key[row["metric"]], statistic_names, row) for row in summary
        ]
    else:
        markers = format_citation_markers(marker for row in summary for marker in row["cited"])
        scope = describe_scope(query, summary[0]["filters"])
        measures = escape_markdown(join_with_conjunction(query_metric.label for query_metric in query.metrics))
        sentences = [f"The {measures}, over the districts{scope} that have a value{markers}:"]
    for change in figures["changes"]:
        name = STATISTIC_NAMES[change["of"]]
        if change["by"] == "year":
            sentences.append(f"The {name} **{describe_change(change, metric)}**; each year counts its own districts.")
        elif len({query_metric.unit for query_metric in query.metrics}) == 1 and not query.plan.change:
            sentences.append(f"The {name}s differ by **{_format_value(query, metric, change['size'])}**.")

    def build_statistic_column(name: str) -> TableColumn:
        return TableColumn(
            name,
            STATISTIC_NAMES[name].title(),
            lambda row: _format_value(query, metrics_by_key[row["metric"]], row[name]),
        )

    statistic_columns = map(build_statistic_column, statistic_names)
    return ReplyDraft(
        sentences,
        capitalize_first(join_with_conjunction(query_metric.label for query_metric in query.metrics)),
        [
            *_build_dimension_columns(query, summary),
            *statistic_columns,
            TableColumn("with_value", "With a value"),
            TableColumn("matching", "Of"),
        ],
        summary,
        [],
        f"Every district counts once, whatever its size. {MISSING_VALUES_NOTE}",
        statistic_names[0] if len({query_metric.unit for query_metric in query.metrics}) == 1 else "",
        _find_varying_keys(summary),
    )


def _describe_subject(query: Query, metric: Metric, year: str) -> str:
    if change := query.plan.change:
        measure = "percentage change" if change == "percent" else "change"
        return escape_markdown(f"{measure} in {metric.label} from {query.years[0]} to {year}")
    return escape_markdown(f"{metric.label} in {year}")


def _format_value(query: Query, metric: Metric, value: float | None) -> str:
    if value is None:
        return "not available"
    return (
        format_change(value, metric, query.plan.change)
        if query.plan.change
        else format_row_value({"value": value}, metric)
    )


def _describe_denominator(query: Query, row: ResultRow) -> str:
    """Return a phrase such as "873 districts with a value, out of 911"."""
    years_clause = " in both years" if query.plan.change else ""
    total_clause = f" ({format_number(row['listed'])} are listed in all)" if row["matching"] != row["listed"] else ""
    scope = describe_scope(query, row["filters"])
    return (
        f"{format_count(row['with_value'])} with a value{years_clause}, "
        f"out of {format_number(row['matching'])}{scope}{total_clause}"
    )


def _describe_period(query: Query, row: ResultRow) -> str:
    group = f", {escape_markdown(row['group'])}" if row["group"] else ""
    return (f"From {query.years[0]} to {row['year']}" if query.plan.uses_change else f"In {row['year']}") + group


def _describe_count(query: Query, row: ResultRow) -> str:
    scope, markers = describe_scope(query, row["filters"]), format_citation_markers(row["cited"])
    if not row["criteria"]:
        return f"{_describe_period(query, row)}, the source lists **{format_count(row['count'])}**{scope}{markers}."
    percent_clause = f" ({format_percent(row['percent'])})" if row["percent"] is not None else ""
    denominator = f"{format_count(row['of'])}{scope}" if row["of_all"] else f"{format_count(row['of'])} with a value"
    text = f"{_describe_period(query, row)}, **{format_number(row['count'])}** of the {denominator}{percent_clause} "
    text += (
        f"{'has' if row['count'] == 1 else 'have'} {escape_markdown(join_with_conjunction(row['criteria']))}{markers}."
    )
    if not row["of_all"]:
        text += (
            f" That is out of {format_count(row['matching'])}{scope}; "
            f"{format_number(row['without_value'])} of them gave no value."
        )
    elif query.metrics[0].only_yes and row["count"] == row["with_value"]:
        text += f" The other {format_number(row['without_value'])} are blank."
    return text


def _build_count_heading(query: Query, row: ResultRow) -> str:
    criteria = f" that have {escape_markdown(join_with_conjunction(row['criteria']))}" if row["criteria"] else ""
    group_clause = f", by {escape_markdown(query.group_by.label)}" if query.group_by else ""
    return (
        f"Districts{describe_scope(query, row['filters'])}{criteria}"
        f"{group_clause}{format_citation_markers(row['cited'])}:"
    )


def _describe_statistics(query: Query, metric: Metric, statistic_names: list[str], row: ResultRow) -> str:
    parts = []
    for name in statistic_names:
        part = f"the {STATISTIC_NAMES[name]} is **{_format_value(query, metric, row[name])}**"
        if district_names := row.get(f"{name}_holders"):
            tied_count = row[f"{name}_count"]
            is_complete = len(district_names) == tied_count
            label = escape_markdown(join_with_conjunction(district_names)) if is_complete else format_count(tied_count)
            part += f" ({label})"
        parts.append(part)
    if "range" in row:
        parts.append(f"the range is {_format_value(query, metric, row['range'])}")
    subject = capitalize_first(_describe_subject(query, metric, row["year"])) + (
        f", {escape_markdown(row['group'])}" if row["group"] else ""
    )
    return (
        f"{subject}: {join_with_conjunction(parts)}{format_citation_markers(row['cited'])}. "
        f"This covers the {_describe_denominator(query, row)}."
    )


def _find_varying_keys(summary: list[ResultRow]) -> list[str]:
    return [key for key in ("measure", "group", "year") if len({row.get(key) for row in summary}) > 1]


def _build_dimension_columns(query: Query, summary: list[ResultRow]) -> list[TableColumn]:
    group = capitalize_first(query.group_by.label) if query.group_by else "State"
    labels = {"measure": "Measure", "group": group}
    return [
        *(TableColumn(key, labels[key]) for key in _find_varying_keys(summary) if key in labels),
        TableColumn("year", "Year"),
    ]


def _build_district_columns(query: Query, rows: list[ResultRow]) -> list[TableColumn]:
    metric, include_state = query.metrics[0], len({row["state"] for row in rows}) > 1
    columns = [TableColumn("district", "District", lambda row: format_district_name(row, include_state))]
    if change := query.plan.change:
        other_mode = "percent" if change == "amount" else "amount"
        labels = {"amount": "Change", "percent": "Change (%)"}
        columns += [
            TableColumn("before", query.years[0], lambda row: format_row_value(row, metric, "before")),
            TableColumn("after", query.years[-1], lambda row: format_row_value(row, metric, "after")),
            TableColumn("value", labels[change], lambda row: format_change(row["value"], metric, change)),
            TableColumn(other_mode, labels[other_mode], lambda row: format_change(row[other_mode], metric, other_mode)),
        ]
    else:
        columns.append(TableColumn("value", capitalize_first(metric.label), lambda row: format_row_value(row, metric)))
    return [*columns, *map(_build_secondary_column, query.metrics[1:]), SOURCE_COLUMN]


def _build_secondary_column(metric: Metric) -> TableColumn:
    key = f"also_{metric.key}"
    return TableColumn(key, capitalize_first(metric.label), lambda row: format_row_value({"value": row[key]}, metric))
