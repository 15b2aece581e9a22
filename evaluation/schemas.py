"""The base class and shared field types for API and command output."""

from typing import Annotated, Any, Self

from django.db.models import Model
from pydantic import BaseModel, ConfigDict, Field


class OutputSchema(BaseModel):
    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)

    @classmethod
    def from_row(cls, row: Model, **overrides: Any) -> Self:
        """Build the schema from the same-named attributes of `row`, except for the fields in `overrides`."""
        return cls(**{name: getattr(row, name) for name in cls.model_fields if name not in overrides}, **overrides)


Id = Annotated[str, Field(pattern=r"^[0-9]{1,18}$", coerce_numbers_to_str=True)]
