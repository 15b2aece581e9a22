"""Parse a cell according to its metric's mapping."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from compass.assistant.datasets.mapping import NO, UNLIMITED, YES, DatasetMapping, Metric, Unit
from compass.assistant.datasets.tables import normalize_cell_text
from conversations.exceptions import InvalidInputError

# A value, None for a blank cell, or [coverage, symbol text] for a symbol that replaces a value.
StoredCell = float | str | list[str] | None

SYMBOL_VALUES = {"yes": YES, "no": NO, "unlimited": UNLIMITED}
YES_NO_VALUES = {"yes": YES, "y": YES, "true": YES, "no": NO, "n": NO, "false": NO}
POINT_DECIMAL = re.compile(r"[-+]?(\d{1,3}(,\d{3})+|\d*)(\.\d+)?((?<=\d)[eE][-+]?\d\d?)?")
COMMA_DECIMAL = re.compile(r"[-+]?(\d{1,3}(\.\d{3})+|\d+)(,\d+)?")
MAX_NUMBER = 1e15
MAX_TEXT_LENGTH = 500


def build_cell_parser(metric: Metric, mapping: DatasetMapping) -> Callable[[Any], StoredCell]:
    symbols = {symbol.casefold(): meaning for symbol, meaning in (mapping.symbols | metric.symbols).items()}

    @cache
    def parse_text(text: str) -> StoredCell:
        if not text:
            return None
        meaning = symbols.get(text.casefold())
        if meaning is None:
            value = _parse_value(text, metric)
            # Look up the parsed value too, so that "0.00" and "$0" match the symbol "0".
            if (meaning := symbols.get(str(value))) is None:
                return value
        return SYMBOL_VALUES.get(meaning) or [meaning, text]

    return lambda cell: parse_text(
        f"{cell:.6f}" if metric.is_numeric and _has_fraction(cell) else normalize_cell_text(cell)
    )


def _has_fraction(cell: Any) -> bool:
    """Return whether `cell` is a non-integer workbook number.

    Such a number is unambiguous, so the caller formats it with six decimals, which cannot be parsed as thousands.
    """
    return isinstance(cell, float) and not cell.is_integer()


def _parse_value(text: str, metric: Metric) -> float | str:
    if metric.is_numeric:
        return _parse_number(text, metric)
    if len(text) > MAX_TEXT_LENGTH:
        raise InvalidInputError(f"the cell is longer than {MAX_TEXT_LENGTH} characters")
    if metric.unit == Unit.YES_NO:
        return YES_NO_VALUES.get(text.casefold()) or _raise_invalid_cell(text, "is not Yes or No")
    if metric.unit == Unit.MONTH:
        return _parse_month(text)
    for name, category in metric.values.items():
        pattern = category.pattern
        is_match = (
            re.search(pattern.pattern, text, re.IGNORECASE)
            if pattern
            else _normalize_category(name) == _normalize_category(text)
        )
        if is_match:
            return name
    return _raise_invalid_cell(text, f"is not one of {', '.join(metric.values)}") if metric.unit == Unit.BAND else text


def _parse_number(text: str, metric: Metric) -> float:
    unit_symbol = {Unit.DOLLARS: "$", Unit.PERCENT: "%"}.get(metric.unit, "")
    digits = re.sub(rf"[ '’{unit_symbol}]", "", text).replace("−", "-")
    if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", digits) and metric.unit != Unit.PERCENT:
        _raise_invalid_cell(
            text,
            "could be thousands or a fraction: write it without the point, or with fewer decimals",
            mention_symbols=False,
        )
    if POINT_DECIMAL.fullmatch(digits) and digits.strip("+-"):
        number = float(digits.replace(",", ""))
    elif COMMA_DECIMAL.fullmatch(digits):
        number = float(digits.replace(".", "").replace(",", "."))
    else:
        return _raise_invalid_cell(text, "is not a number")
    if abs(number) > MAX_NUMBER:
        _raise_invalid_cell(text, "is too large", mention_symbols=False)
    return int(number) if number.is_integer() else number


def _parse_month(text: str) -> str:
    match = re.fullmatch(r"(?P<m>\d\d?)[/-](?P<y>\d{4})", text) or re.match(r"(?P<y>\d{4})-(?P<m>\d\d)\b", text)
    if not match or not 1 <= int(match["m"]) <= 12:
        return _raise_invalid_cell(text, "is not a month such as 6/2027 or 2027-06")
    return f"{match['y']}-{int(match['m']):02}"


def _normalize_category(text: str) -> str:
    return re.sub(r"\W", "", text.casefold())


def _raise_invalid_cell(text: str, cause: str, mention_symbols: bool = True) -> Any:
    raise InvalidInputError(
        f'"{text[:60]}" {cause}' + (", nor a symbol that the mapping explains" if mention_symbols else "")
    )
