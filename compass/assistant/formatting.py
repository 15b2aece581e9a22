"""Format values and lists consistently across all parts of an answer."""

from collections.abc import Iterable
from typing import Any

from compass.assistant.datasets.mapping import Metric, Unit

MAX_LISTED_YEARS = 6
MAX_LISTED_STATES = 5


def format_metric_value(value: Any, metric: Metric) -> str:
    if isinstance(value, str):
        return value
    if metric.unit == Unit.DOLLARS:
        sign = "-" if value < 0 else ""
        return f"{sign}${abs(value):,.2f}".removesuffix(".00")
    if metric.unit == Unit.PERCENT:
        return format_percent(value)
    return f"{format_number(value)} {metric.noun.removesuffix('s') if value == 1 else metric.noun}".strip()


def format_number(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def format_percent(value: float) -> str:
    return f"{format_number(value)}%"


def join_with_conjunction(items: Iterable[str], conjunction: str = "and") -> str:
    *leading_items, last_item = [*items] or [""]
    return f"{', '.join(leading_items)} {conjunction} {last_item}" if leading_items else last_item


def format_years(years: list[str]) -> str:
    return (
        join_with_conjunction(years)
        if len(years) <= MAX_LISTED_YEARS
        else f"{len(years)} years from {years[0]} to {years[-1]}"
    )


def format_states(states: list[str]) -> str:
    return (
        join_with_conjunction(states) if len(states) <= MAX_LISTED_STATES else f"{len(states)} states and territories"
    )


def format_count(count: int, noun: str = "district") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]
