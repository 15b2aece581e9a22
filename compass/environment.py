"""Read settings from environment variables. An empty value counts as unset; an invalid one exits with its name."""

import os
import sys
from typing import Annotated, Any, NoReturn, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

T = TypeVar("T")

NonNegativeNumber = Annotated[float, Field(ge=0, allow_inf_nan=False)]
PositiveSeconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
PositiveCount = Annotated[int, Field(ge=1)]


def read_string(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def read_list(name: str) -> list[str]:
    return read_string(name).replace(",", " ").split()


def read_typed_value(name: str, value_type: Any, default: T) -> T:
    """Parse the variable `name` as `value_type`, or return `default` if it is unset.

    This uses Pydantic because django-environ's casts read `1,000` as 1 and `2m` as 2.
    """
    if not (value := read_string(name)):
        return default
    adapter = TypeAdapter(value_type)
    try:
        return adapter.validate_json(value) if isinstance(default, dict) else adapter.validate_python(value)
    except ValidationError as error:
        reject_setting(name, f"cannot be {value!r}: {error.errors()[0]['msg']}")


def reject_setting(name: str, cause: str) -> NoReturn:
    print(f"{name} {cause}", file=sys.stderr)
    raise SystemExit(2)
