"""The types of a parsed value, whose keys are independent of its notation."""

from dataclasses import dataclass, fields
from decimal import Decimal
from enum import StrEnum
from operator import attrgetter
from typing import Any

# A key name and a normalized value, such as ("number", Decimal(25)) or ("date", (5, 20)).
ValueKey = tuple[str, Any]

# Letters that form one token with an adjacent digit. Scripts written without spaces are deliberately excluded.
LETTER_RANGES = "A-Za-zÀ-ÖØ-öø-ɏΆ-ώЀ-ӿḀ-ỿ"
TOKEN_START = rf"(?<![{LETTER_RANGES}\d_])"
TOKEN_END = rf"(?![{LETTER_RANGES}\d_])"
SPACE = "[ ]"  # In brackets, so that `re.VERBOSE` does not ignore it.


class ValueKind(StrEnum):
    ID = "id"
    AMOUNT = "amount"
    PERCENTAGE = "percentage"
    COUNT = "count"
    NUMBER = "number"
    DURATION = "duration"
    MEASURE = "measure"
    DATE = "date"
    DAY = "day"
    TIME = "time"
    EMAIL = "email"
    PHONE = "phone"
    LINK = "link"


NUMERIC_KINDS = frozenset(
    {ValueKind.AMOUNT, ValueKind.PERCENTAGE, ValueKind.COUNT, ValueKind.NUMBER, ValueKind.DURATION, ValueKind.MEASURE}
)


@dataclass(slots=True)
class ParsedValue:
    """A value at offsets `start` to `end` of a text.

    `keys` are its possible interpretations, most likely first. As evidence it also supports `implied_keys`, as a date
    supports its year. `unit` is a currency, a unit, a time zone or the counted noun. `resolution` is the precision with
    which a number was stated. A value without `is_definite` may not be a claim, so it is never reported as unsupported.
    """

    kind: ValueKind
    start: int
    end: int
    keys: tuple[ValueKey, ...]
    implied_keys: tuple[ValueKey, ...] = ()
    unit: str = ""
    year: int | None = None
    resolution: Decimal = Decimal(1)
    is_definite: bool = True

    def copy(self) -> "ParsedValue":
        return ParsedValue(*_get_fields(self))

    @property
    def all_keys(self) -> set[ValueKey]:
        return {*self.keys, *self.implied_keys}

    def get_key_values(self, name: str) -> list[Any]:
        return [key_value for key_name, key_value in self.keys if key_name == name]

    @property
    def number(self) -> Decimal:
        return self.keys[0][1]


# Several times faster than `copy.copy` or `dataclasses.replace`.
_get_fields = attrgetter(*(field.name for field in fields(ParsedValue)))
