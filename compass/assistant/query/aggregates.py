"""Execute rankings, lists, counts and aggregates. Each result includes its denominators."""

import heapq
from collections import defaultdict
from itertools import product
from typing import Any

from compass.assistant.catalog import Catalog
from compass.assistant.datasets.mapping import UNLIMITED, Metric
from compass.assistant.formatting import format_count
from compass.assistant.names import District
from compass.assistant.plan import MAX_ROWS, PlanKind
from compass.assistant.query.population import (
    Population,
    calculate_difference,
    calculate_statistic,
    round_value,
    to_comparable_number,
)
from compass.assistant.query.resolver import Query, QueryCondition
from compass.assistant.query.result import QueryResult, ResultRow, is_implausible

DEFAULT_RANKING_LIMIT = 10
DEFAULT_LIST_LIMIT = 100
MAX_UNTRUNCATED_ROWS = 35
MAX_GROUPS = 150


def execute_ranking(query: Query, catalog: Catalog, result: QueryResult) -> None:
    population = Population(query, catalog, result, query.metrics[0], query.years[-1])
    listed_districts = population.list_districts()
    result.figures["cited"] = _cite_metric(population, listed_districts)
    matching_districts, filters = population.filter_districts(
        listed_districts, [*query.conditions, *_build_peer_conditions(population)]
    )
    values = population.collect_values(matching_districts, population.metric, query.plan.change)
    limit = query.plan.limit or (len(values) if len(values) <= MAX_UNTRUNCATED_ROWS else DEFAULT_RANKING_LIMIT)
    limit = min(limit, MAX_ROWS)
    ranked_districts = _rank_districts(values, query.plan.order, limit)
    result.rows = [
        {"rank": rank, **_build_district_row(population, district)} for rank, district in ranked_districts[:MAX_ROWS]
    ]
    result.figures |= _count_denominators(listed_districts, matching_districts, values, filters)
    result.figures |= {"limit": limit, "shown": len(result.rows), "qualified": len(ranked_districts)}
    ranks = [rank for rank, _ in ranked_districts]
    result.figures["tied_first"] = ranks.count(1)
    result.figures["tied_at_limit"] = ranks.count(ranks[-1]) if len(ranks) > limit else 0


def execute_count(query: Query, catalog: Catalog, result: QueryResult) -> None:
    """Count or list districts.

    Conditions on the counted metric define the numerator, and the others define the denominator.
    """
    metric, plan = query.metrics[0], query.plan
    metric_conditions = [condition for condition in query.conditions if condition.metric is metric]
    summary = []
    for year in query.years[-1:] if plan.uses_change else query.years:
        population = Population(query, catalog, result, metric, year)
        listed_districts = population.list_districts()
        markers = _cite_metric(population, listed_districts)
        other_conditions = [
            condition for condition in query.conditions if condition not in metric_conditions
        ] + _build_peer_conditions(population)
        matching_districts, filters = population.filter_districts(listed_districts, other_conditions)
        for group, members in _group_districts(population, matching_districts).items():
            counted_districts, criteria = population.filter_districts(members, metric_conditions)
            values = population.collect_values(
                members, metric, next((condition.filter.change for condition in metric_conditions), None)
            )
            includes_missing = (
                metric.only_yes
                or not metric_conditions
                or any(condition.filter.op in ("missing", "reported") for condition in metric_conditions)
            )
            denominator = len(members) if includes_missing else len(values)
            if query.group_by and not metric_conditions:
                denominator = len(matching_districts)
            row = {
                "year": year,
                "group": group,
                "count": len(counted_districts),
                "of": denominator,
                "of_all": includes_missing,
                "cited": markers,
            }
            row |= {
                "percent": round_value(100 * len(counted_districts) / denominator) if denominator else None,
                "criteria": criteria,
            }
            summary.append(row | _count_denominators(listed_districts, members, values, filters))
    result.figures |= {"summary": summary, "changes": _calculate_changes(summary, "count")}
    if len(summary) == 1:
        result.figures |= summary[0]
        if plan.kind == PlanKind.LIST or len(counted_districts) <= MAX_UNTRUNCATED_ROWS:
            displayed_districts = _sort_districts(population, counted_districts)[
                : min(plan.limit or DEFAULT_LIST_LIMIT, MAX_ROWS)
            ]
            result.rows = [_build_district_row(population, district) for district in displayed_districts]
            result.figures["shown"] = len(displayed_districts)


def execute_aggregate(query: Query, catalog: Catalog, result: QueryResult) -> None:
    plan, summary = query.plan, []
    statistic_names = list(dict.fromkeys(plan.statistics or ("mean", "median")))
    for metric, year in product(query.metrics, query.years[-1:] if plan.uses_change else query.years):
        population = Population(query, catalog, result, metric, year)
        listed_districts = population.list_districts()
        markers = _cite_metric(population, listed_districts)
        matching_districts, filters = population.filter_districts(
            listed_districts, [*query.conditions, *_build_peer_conditions(population)]
        )
        for group, members in _group_districts(population, matching_districts).items():
            values = population.collect_values(members, metric, plan.change)
            row: ResultRow = {"metric": metric.key, "year": year, "group": group, "cited": markers}
            row |= {name: calculate_statistic(name, values.values()) for name in statistic_names}
            for extreme in {"min", "max"}.intersection(statistic_names):
                district_names = sorted(district.name for district, value in values.items() if value == row[extreme])
                row |= {f"{extreme}_holders": district_names[:3], f"{extreme}_count": len(district_names)}
            if row.get("min") is not None and row.get("max") is not None:
                row["range"] = round_value(row["max"] - row["min"])
            summary.append(row | _count_denominators(listed_districts, members, values, filters))
        _add_value_caveats(result, metric, population.collect_values(matching_districts, metric))
    changes = [change for name in statistic_names for change in _calculate_changes(summary, name)]
    result.figures |= {"statistics": statistic_names, "summary": summary, "changes": changes}
    if len(summary) == 1:
        result.figures |= summary[0]


def _cite_metric(population: Population, districts: list[District]) -> list[int]:
    query = population.query
    years = [query.years[0], query.years[-1]] if query.plan.uses_change else [population.year]
    return [marker for year in years for marker in population.cite_column(population.metric, districts, year)]


def _build_peer_conditions(population: Population) -> list[QueryCondition]:
    return population.build_peer_conditions(population.query.districts[0]) if population.query.peer_metric else []


def _count_denominators(
    listed_districts: list[District],
    matching_districts: list[District],
    values: dict[District, Any],
    filters: list[str],
) -> ResultRow:
    figures = {"listed": len(listed_districts), "matching": len(matching_districts), "with_value": len(values)}
    return {**figures, "without_value": len(matching_districts) - len(values), "filters": filters}


def _rank_districts(values: dict[District, Any], order: str, limit: int) -> list[tuple[int, District]]:
    """Return (rank, district) pairs. Tied districts share a rank and are all included, even beyond `limit`."""
    sign = -1 if order == "desc" else 1
    sort_keys = {district: sign * to_comparable_number(value) for district, value in values.items()}
    cutoff = max(heapq.nsmallest(limit, sort_keys.values()), default=0)
    included_districts = sorted(
        (district for district, key in sort_keys.items() if key <= cutoff),
        key=lambda district: (sort_keys[district], district.name.casefold(), district.id),
    )
    ranks_by_key: dict[float, int] = {}
    return [
        (ranks_by_key.setdefault(sort_keys[district], rank), district)
        for rank, district in enumerate(included_districts, start=1)
    ]


def _sort_districts(population: Population, districts: list[District]) -> list[District]:
    plan, metric = population.query.plan, population.metric
    values = population.collect_values(districts, metric, plan.change) if metric.is_numeric else {}
    ranked_districts = [district for _, district in _rank_districts(values, plan.order, MAX_ROWS)]
    return ranked_districts + sorted(
        (district for district in districts if district not in values),
        key=lambda district: (district.name.casefold(), district.id),
    )


def _build_district_row(population: Population, district: District) -> ResultRow:
    query, catalog, result, metric = population.query, population.catalog, population.result, population.metric
    row = result.build_row(district, metric, population.year, catalog.get_cell(metric.key, population.year, district))
    if change := query.plan.change:
        earlier_row = result.build_row(
            district, metric, query.years[0], catalog.get_cell(metric.key, query.years[0], district)
        )
        differences = {
            change_mode: calculate_difference(earlier_row["value"], row["value"], change_mode)
            for change_mode in ("amount", "percent")
        }
        row |= {
            change_mode: None if difference is None else round_value(difference)
            for change_mode, difference in differences.items()
        }
        row |= {"before": earlier_row["value"], "after": row["value"], "value": row[change]}
        row |= {"before_source": earlier_row.get("source"), "before_row": earlier_row.get("row")}
        row |= {"doubtful": True} if earlier_row.get("doubtful") else {}
    for other_metric in query.metrics[1:]:
        year = population.resolve_year(other_metric)
        other_row = result.build_row(district, other_metric, year, catalog.get_cell(other_metric.key, year, district))
        row |= {f"also_{other_metric.key}": other_row["value"]}
    return row


def _group_districts(population: Population, districts: list[District]) -> dict[str, list[District]]:
    query = population.query
    groups: dict[str, list[District]] = defaultdict(list)
    if metric := query.group_by:
        population.cite_column(metric, districts)
        values = population.collect_values(districts, metric)
        for district in districts:
            groups[values.get(district, "not addressed")].append(district)
        declared_values = [*metric.values]
        sorted_names = sorted(
            groups,
            key=lambda name: (
                declared_values.index(name) if name in declared_values else len(declared_values),
                -len(groups[name]),
                name,
            ),
        )
        if len(sorted_names) > MAX_GROUPS:
            population.result.add_caveat(f"Only the {MAX_GROUPS} largest of {len(sorted_names):,} groups are shown.")
        return {name: groups[name] for name in sorted_names[:MAX_GROUPS]} or {"": []}
    if len(query.states) > 1:
        return {state: [district for district in districts if district.state == state] for state in query.states}
    return {"": districts}


def _calculate_changes(summary: list[ResultRow], figure_key: str) -> list[ResultRow]:
    """Return the change in `figure_key` from the first to the last row of `summary`, as a list of at most one item.

    The rows must vary in exactly one dimension: any number of years, two groups or two metrics.
    """
    varying_keys = [key for key in ("year", "group", "metric") if len({row.get(key) for row in summary}) > 1]
    if len(varying_keys) != 1 or (varying_keys != ["year"] and len(summary) != 2):
        return []
    first, last = summary[0][figure_key], summary[-1][figure_key]
    if (amount := calculate_difference(first, last, "amount")) is None:
        return []
    percent_change = calculate_difference(first, last, "percent")
    return [
        {
            "of": figure_key,
            "by": varying_keys[0],
            "amount": amount,
            "size": abs(amount),
            "percent": percent_change and round_value(abs(percent_change)),
        }
    ]


def _add_value_caveats(result: QueryResult, metric: Metric, values: dict[District, Any]) -> None:
    if unlimited_count := sum(value == UNLIMITED for value in values.values()):
        result.add_caveat(f"It is unlimited in {format_count(unlimited_count)}, which these figures leave out.")
    if metric.plausible and (implausible_count := sum(is_implausible(value, metric) for value in values.values())):
        result.add_caveat(
            f"This includes {format_count(implausible_count, 'value')} far outside the usual range, as published."
        )
