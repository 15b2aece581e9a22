"""Select the districts of a query and collect their values."""

import math
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from compass.assistant.catalog import Catalog
from compass.assistant.datasets.mapping import UNLIMITED, Metric, Unit
from compass.assistant.formatting import format_count, format_metric_value, format_percent, join_with_conjunction
from compass.assistant.names import District
from compass.assistant.plan import ChangeMode, Filter, PlanKind
from compass.assistant.query.conditions import COMPARISON_OPERATORS
from compass.assistant.query.resolver import Query, QueryCondition, UnresolvedPlanError
from compass.assistant.query.result import QueryResult

PEER_SIZE_TOLERANCE = 0.25
STATISTIC_FUNCTIONS: dict[str, Callable[[list[float]], float]] = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "sum": math.fsum,
    "min": min,
    "max": max,
}
OPERATOR_WORDS = {
    "gt": "above",
    "gte": "of at least",
    "lt": "below",
    "lte": "of at most",
    "is": "of exactly",
    "is_not": "other than",
}


def to_comparable_number(value: Any) -> float:
    return math.inf if value == UNLIMITED else value


def round_value(value: float) -> float:
    return int(value) if (value := round(value, 2)) == int(value) else value


def calculate_statistic(name: str, values: Iterable[Any]) -> float | None:
    numbers = [value for value in values if not isinstance(value, str)]
    return round_value(STATISTIC_FUNCTIONS[name](numbers)) if numbers else None


def calculate_difference(before: Any, after: Any, change: ChangeMode) -> float | None:
    if not all(isinstance(value, int | float) for value in (before, after)):
        return None
    if change == "amount":
        return round_value(after - before)
    return (after - before) / abs(before) * 100 if before else None


@dataclass
class Population:
    """The districts in one year's table. Applying a condition cites its column and returns its description."""

    query: Query
    catalog: Catalog
    result: QueryResult
    metric: Metric
    year: str

    def list_districts(self, states: list[str] | None = None) -> list[District]:
        query, column = self.query, self.catalog.get_column(self.metric.key, self.year)
        states = states or query.states or ([query.districts[0].state] if query.plan.peers else [])
        is_limited = query.districts and query.plan.kind != PlanKind.STANDING and not query.plan.peers
        districts = [district for district in query.districts if district in column] if is_limited else list(column)
        if states or query.without:
            districts = [
                district
                for district in districts
                if (not states or district.state in states) and district not in query.without
            ]
        return districts

    def collect_values(
        self, districts: list[District], metric: Metric, change: ChangeMode | None = None
    ) -> dict[District, Any]:
        """Return values by district. A district with no value is omitted, never treated as zero."""
        if change:
            first_column, last_column = (
                self.catalog.get_column(metric.key, self.query.years[index]) for index in (0, -1)
            )
            pairs = (
                (district, calculate_difference(first_column[district].value, last_column[district].value, change))
                for district in districts
                if district in first_column and district in last_column
            )
            return {district: value for district, value in pairs if value is not None}
        column = self.catalog.get_column(metric.key, self.resolve_year(metric))
        return {
            district: cell.value for district in districts if (cell := column.get(district)) and cell.value is not None
        }

    def resolve_year(self, metric: Metric) -> str:
        """Return `self.year` if `metric` has it. Otherwise return the metric's newest year and add a caveat."""
        available_years = self.catalog.list_years(metric.key)
        if self.year in available_years:
            return self.year
        self.result.add_caveat(f"The {metric.label} is for {available_years[-1]}: no source gives it for {self.year}.")
        return available_years[-1]

    def cite_column(self, metric: Metric, districts: list[District], year: str | None = None) -> list[int]:
        return self.result.cite_column(self.catalog, metric, year or self.resolve_year(metric), districts)

    def filter_districts(
        self, districts: list[District], conditions: list[QueryCondition]
    ) -> tuple[list[District], list[str]]:
        """Return the districts that meet all `conditions`, and a description of each condition."""
        descriptions = []
        for condition in conditions:
            filter_, metric = condition.filter, condition.metric
            self.cite_column(metric, districts)
            values = self.collect_values(districts, metric, filter_.change)
            threshold, threshold_label = self._resolve_threshold(condition)
            descriptions.append(_describe_filter(filter_, metric, threshold, threshold_label))
            missing_count = len(districts) - len(values)
            if metric.only_yes:
                self.result.add_caveat(
                    f"The source marks {metric.label} Yes or leaves it blank, and a blank is not a recorded No."
                )
            elif missing_count and metric.key != self.metric.key and filter_.op not in ("missing", "reported"):
                self.result.add_caveat(
                    f"The filter leaves out {format_count(missing_count)} with no recorded {metric.label}."
                )
            if filter_.op == "missing":
                districts = [district for district in districts if district not in values]
            else:
                predicate = _build_predicate(filter_, metric, threshold)
                districts = [district for district, value in values.items() if predicate(value)]
        return districts, descriptions

    def build_peer_conditions(self, district: District) -> list[QueryCondition]:
        """Return the conditions that define the peer set of `district`."""
        if (metric := self.query.peer_metric) is None:
            return []
        if (district_value := self.collect_values([district], metric).get(district)) is None:
            raise UnresolvedPlanError(
                "not addressed",
                f"I have no {metric.label} for {district.name} in {self.year}, so I cannot choose its peers.",
            )
        if not metric.is_numeric:
            return [QueryCondition(Filter(metric=metric.key, op="is", values=(district_value,)), metric)]
        lower_bound = Filter(metric=metric.key, op="gte", number=round(district_value * (1 - PEER_SIZE_TOLERANCE)))
        upper_bound = Filter(metric=metric.key, op="lte", number=round(district_value * (1 + PEER_SIZE_TOLERANCE)))
        return [QueryCondition(lower_bound, metric), QueryCondition(upper_bound, metric)]

    def _resolve_threshold(self, condition: QueryCondition) -> tuple[Any, str]:
        filter_, metric = condition.filter, condition.metric
        if filter_.than is None:
            return filter_.number, ""
        if district := condition.reference_district:
            value, threshold_label = (
                self.collect_values([district], metric, filter_.change).get(district),
                f"that of {district.name}",
            )
        else:
            population_values = self.collect_values(self.list_districts(), metric, filter_.change)
            value, threshold_label = (
                calculate_statistic(filter_.than, population_values.values()),
                f"the {filter_.than}",
            )
        if value is None:
            raise UnresolvedPlanError(
                "not addressed",
                f"I cannot compare with {threshold_label}: its {metric.label} is not reported for {self.year}.",
            )
        return value, threshold_label


def _build_predicate(filter_: Filter, metric: Metric, threshold: Any) -> Callable[[Any], bool]:
    if filter_.op == "reported":
        return lambda value: True
    if compare := COMPARISON_OPERATORS.get(filter_.op):
        limit = to_comparable_number(threshold)
        return lambda value: compare(to_comparable_number(value), limit)
    target_values, should_match = set(filter_.values or [threshold]), filter_.op == "is"
    if metric.unit == Unit.MONTH:
        return lambda value: (value in target_values or value[:4] in target_values) == should_match
    return lambda value: (value in target_values) == should_match


def _describe_filter(filter_: Filter, metric: Metric, threshold: Any, threshold_label: str) -> str:
    if filter_.op in ("missing", "reported"):
        return f"{'no' if filter_.op == 'missing' else 'a'} recorded {metric.label}"
    if filter_.values:
        value_text = join_with_conjunction((format_metric_value(value, metric) for value in filter_.values), "or")
    else:
        value_text = (
            format_percent(threshold) if filter_.change == "percent" else format_metric_value(threshold, metric)
        )
        value_text = f"{threshold_label} ({value_text})" if threshold_label else value_text
    if filter_.values and metric.unit != Unit.BAND:
        return f"{metric.label} recorded as {'other than ' if filter_.op == 'is_not' else ''}{value_text}"
    subject = f"change in {metric.label}" if filter_.change else metric.label
    relation = "of" if filter_.values and filter_.op == "is" else OPERATOR_WORDS[filter_.op]
    return f"{'an' if subject[0] in 'aeio' else 'a'} {subject} {relation} {value_text}"
