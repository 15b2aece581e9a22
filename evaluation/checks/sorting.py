"""Define the sort order of a table's rows."""

import re
from typing import Any

from conversations.encoding.text import to_text
from evaluation.checks.markdown import parse_number_and_unit

TableRow = dict[str, Any]
SortValue = float | str | None
_ISO_DATE = re.compile(r"\d{4}-\d\d")


def parse_sort_values(rows: list[TableRow], key: str) -> list[SortValue]:
    """Return a comparable value for the cell `key` of each row.

    Raise LookupError if the cells can be ordered neither numerically nor alphabetically.
    """
    cells = [cell if isinstance(cell := row.get(key), int | float | None) else to_text(cell) or None for row in rows]
    texts = [cell for cell in cells if isinstance(cell, str)]
    texts_with_digits = [text for text in texts if re.search(r"\d", text)]
    numbers_by_text = {}
    if 2 * len(texts_with_digits) >= len(texts) and not all(map(_ISO_DATE.match, texts_with_digits)):
        # Compare as numbers, because as text $900 would sort after $1,200.
        parsed_by_text = {text: parts for text in texts_with_digits if (parts := parse_number_and_unit(text))}
        if len(parsed_by_text) < len(set(texts_with_digits)) or len({unit for _, unit in parsed_by_text.values()}) > 1:
            raise LookupError(f"the values of {key} are not numbers of one unit, ISO dates or plain words")
        numbers_by_text = {text: number for text, (number, _) in parsed_by_text.items()}
    return [numbers_by_text.get(cell, cell.casefold()) if isinstance(cell, str) else cell for cell in cells]


def sort_indexes(values: list[SortValue], descending: bool) -> list[int]:
    """Return the indexes of `values` in stable sort order: numbers, then strings, then None, in either direction."""
    numbers = [(index, value) for index, value in enumerate(values) if isinstance(value, int | float)]
    strings = [(index, value) for index, value in enumerate(values) if isinstance(value, str)]
    return [
        *(index for index, _ in sorted(numbers, key=lambda pair: pair[1], reverse=descending)),
        *(index for index, _ in sorted(strings, key=lambda pair: pair[1], reverse=descending)),
        *(index for index, value in enumerate(values) if value is None),
    ]


def sort_rows(rows: list[TableRow], key: str, descending: bool) -> list[TableRow]:
    return [rows[index] for index in sort_indexes(parse_sort_values(rows, key), descending)]
