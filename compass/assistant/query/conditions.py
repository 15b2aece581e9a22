"""Validate filters against their metrics, and convert numeric bounds to the bands that a source reports."""

import math
import operator
from itertools import groupby

from compass.assistant.catalog import Catalog
from compass.assistant.datasets.mapping import NO, UNLIMITED, YES, Metric, Unit
from compass.assistant.formatting import format_number, join_with_conjunction
from compass.assistant.plan import Filter
from compass.assistant.query.types import UnresolvedPlanError

COMPARISON_OPERATORS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def normalize_filters(filters: tuple[Filter, ...], catalog: Catalog, interpretations: list[str]) -> list[Filter]:
    normalized_filters = []
    for key, group in groupby(sorted(filters, key=lambda filter_: filter_.metric), key=lambda filter_: filter_.metric):
        metric, metric_filters = catalog.metrics[key], list(group)
        if metric.unit == Unit.BAND and (
            bounds := [filter_ for filter_ in metric_filters if filter_.number is not None]
        ):
            metric_filters = [filter_ for filter_ in metric_filters if filter_.number is None] + [
                _convert_bounds_to_bands(bounds, metric, interpretations)
            ]
        normalized_filters += [_validate_filter(filter_, metric, catalog) for filter_ in metric_filters]
    return normalized_filters


def _validate_filter(filter_: Filter, metric: Metric, catalog: Catalog) -> Filter:
    if filter_.op in ("reported", "missing"):
        return filter_
    if filter_.number is not None or filter_.than:
        if not metric.is_numeric:
            raise UnresolvedPlanError(
                "decline", f"The {metric.label} is not a number, so it cannot be compared with one."
            )
        return filter_
    values_by_casefold = {value.casefold(): value for value in _list_allowed_values(metric, catalog)}
    values = tuple(values_by_casefold.get(value.casefold(), "") for value in filter_.values)
    if filter_.op in COMPARISON_OPERATORS or not values or "" in values:
        choices = (
            f" It can be {join_with_conjunction(list(values_by_casefold.values())[:8], 'or')}."
            if values_by_casefold and not metric.is_numeric
            else ""
        )
        raise UnresolvedPlanError("clarify", f"I could not tell which {metric.label} to look for.{choices}")
    if metric.only_yes and (filter_.op, values) in (("is", (NO,)), ("is_not", (YES,))):
        return Filter(metric=metric.key, op="missing")
    return filter_.model_copy(update={"values": values})


def _list_allowed_values(metric: Metric, catalog: Catalog) -> list[str]:
    if metric.unit == Unit.YES_NO:
        return [YES, NO]
    if metric.is_numeric:
        return [UNLIMITED]
    stored_values = {
        cell.value for year in catalog.list_years(metric.key) for cell in catalog.get_column(metric.key, year).values()
    }
    stored_values |= {value[:4] for value in stored_values if value and metric.unit == Unit.MONTH}
    return [*metric.values, *sorted(stored_values - {None})]


def _convert_bounds_to_bands(bounds: list[Filter], metric: Metric, interpretations: list[str]) -> Filter:
    """Return a filter for the bands within `bounds`.

    A bound may differ from a band's edge by one ("over 12,000"). A bound inside a band raises `UnresolvedPlanError`.
    """
    low = max((bound.number or 0 for bound in bounds if bound.op in ("gt", "gte", "is")), default=0)
    high = min((bound.number or 0 for bound in bounds if bound.op in ("lt", "lte", "is")), default=math.inf)
    included_bands = []
    for name, band in metric.values.items():
        band_high = math.inf if band.high is None else band.high
        if band.low >= low - 1 and band_high <= high + 1 and band.low < high:
            included_bands.append(name)
        elif (band_high > low and band.low < high) or low == high:
            split_point = low if band.low < low else high
            raise UnresolvedPlanError(
                "clarify",
                f"The source gives each district's {metric.label}, not a count, "
                f"so it cannot be cut at {format_number(split_point)} "
                f"{metric.noun}. Which of its ranges do you want: {'; '.join(metric.values)}?",
            )
    interpretations.append(
        f"The source gives ranges of {metric.noun}, not counts, so I used {join_with_conjunction(included_bands)}."
    )
    return Filter(metric=metric.key, op="is", values=tuple(included_bands))
