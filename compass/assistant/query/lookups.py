"""Execute queries about the districts that a question names."""

from itertools import product

from compass.assistant.catalog import Catalog
from compass.assistant.datasets.mapping import Metric
from compass.assistant.names import District
from compass.assistant.plan import PlanKind
from compass.assistant.query.population import (
    Population,
    calculate_difference,
    calculate_statistic,
    round_value,
    to_comparable_number,
)
from compass.assistant.query.resolver import Query
from compass.assistant.query.result import QueryResult, ResultRow
from compass.assistant.years import parse_end_year

MAX_OTHER_YEARS = 2


def execute_lookup(query: Query, catalog: Catalog, result: QueryResult) -> None:
    """Add a row for each district, metric and year to `result`, with the differences between them."""
    changes, nearest_year_rows = [], []
    for district, metric in product(query.districts, query.metrics):
        available_years = catalog.list_years(metric.key, [district.state])
        years = _select_years(query, metric, available_years)
        rows = [
            result.build_row(district, metric, year, catalog.get_cell(metric.key, year, district)) for year in years
        ]
        result.rows += rows
        for row in rows:
            if "source" not in row and row["year"] in available_years:
                row["absent_from"] = result.cite_column(catalog, metric, row["year"], [district])
        reported_rows = [row for row in rows if row["value"] is not None]
        if len(reported_rows) > 1 and metric.is_numeric:
            changes += _compare_rows(reported_rows[0], reported_rows[-1])
        if not reported_rows and len(query.districts) < 4 and not metric.only_yes:
            nearest_year_rows += _build_nearest_year_rows(district, metric, available_years, years[-1], catalog, result)
    result.figures |= {"changes": changes, "nearest_reported": nearest_year_rows, "difference": None}
    numeric_rows = [row for row in result.rows if isinstance(row["value"], int | float)]
    if len({row["year"] for row in result.rows}) > 1:
        return
    if len(query.metrics) == 1 and len(numeric_rows) > 1:
        numeric_rows.sort(key=lambda row: -row["value"])
        sorted_rows = numeric_rows if query.plan.order == "desc" else numeric_rows[::-1]
        result.rows = sorted_rows + [row for row in result.rows if not isinstance(row["value"], int | float)]
        result.figures["difference"] = _compare_rows(numeric_rows[-1], numeric_rows[0])[0]
    elif len(query.districts) == 1 and len(numeric_rows) == 2 == len(query.metrics) and _are_comparable(*query.metrics):
        result.figures["difference"] = _compare_rows(*sorted(numeric_rows, key=lambda row: row["value"]))[0]


def execute_standing(query: Query, catalog: Catalog, result: QueryResult) -> None:
    """Compare each district with its peers or its state."""
    for district, metric, year in product(query.districts, query.metrics, query.years):
        row = result.build_row(district, metric, year, catalog.get_cell(metric.key, year, district))
        result.rows.append(row)
        if row["value"] is None or not metric.is_numeric:
            continue
        population = Population(query, catalog, result, metric, year)
        listed_districts = population.list_districts(query.states or [district.state])
        peers, filters = population.filter_districts(
            listed_districts, [*query.conditions, *population.build_peer_conditions(district)]
        )
        values, district_value = population.collect_values(peers, metric), to_comparable_number(row["value"])
        row |= {"filters": filters, "listed": len(peers), "with_value": len(values)}
        if district in values:
            sign = 1 if query.plan.order == "desc" else -1
            row["rank"] = 1 + sum(
                sign * to_comparable_number(value) > sign * district_value for value in values.values()
            )
            row["tied_with"] = sum(value == row["value"] for value in values.values()) - 1
        for name in ("median", "mean"):
            row[name] = calculate_statistic(name, values.values())
            difference = calculate_difference(row[name], row["value"], "amount")
            row |= {f"from_{name}": difference, f"distance_from_{name}": difference and abs(difference)}


def _select_years(query: Query, metric: Metric, available_years: list[str]) -> list[str]:
    if query.plan.kind == PlanKind.CHANGE:
        first, last = parse_end_year(query.years[0]), parse_end_year(query.years[-1])
        return sorted(
            {*query.years, *(year for year in available_years if first < parse_end_year(year) < last)},
            key=parse_end_year,
        )
    return (
        available_years[-1:]
        if available_years and not query.plan.years and metric is not query.metrics[0]
        else query.years
    )


def _build_nearest_year_rows(
    district: District, metric: Metric, available_years: list[str], year: str, catalog: Catalog, result: QueryResult
) -> list[ResultRow]:
    cells_by_year = {
        candidate_year: catalog.get_cell(metric.key, candidate_year, district) for candidate_year in available_years
    }
    reported_years = sorted(
        (candidate_year for candidate_year in available_years if cells_by_year[candidate_year].value is not None),
        key=lambda candidate_year: abs(parse_end_year(candidate_year) - parse_end_year(year)),
    )
    return [
        result.build_row(district, metric, candidate_year, cells_by_year[candidate_year])
        for candidate_year in sorted(reported_years[:MAX_OTHER_YEARS], key=parse_end_year)
    ]


def _compare_rows(start: ResultRow, end: ResultRow) -> list[ResultRow]:
    if (amount := calculate_difference(start["value"], end["value"], "amount")) is None:
        return []
    percent_change = calculate_difference(start["value"], end["value"], "percent")
    percent_change = None if percent_change is None else round_value(abs(percent_change))
    return [{"from": start, "to": end, "amount": amount, "size": abs(amount), "percent": percent_change}]


def _are_comparable(metric: Metric, other: Metric) -> bool:
    return (metric.unit, metric.noun, metric.tags[:1]) == (other.unit, other.noun, other.tags[:1]) and bool(metric.tags)
