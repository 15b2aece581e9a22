"""Define the plan that both planners produce. A plan is self-contained: a follow-up repeats inherited fields."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_ROWS = 1000

FilterOperator = Literal["gt", "gte", "lt", "lte", "is", "is_not", "reported", "missing"]
Statistic = Literal["mean", "median", "sum", "min", "max"]
ChangeMode = Literal["amount", "percent"]


class PlanKind(StrEnum):
    LOOKUP = "lookup"
    COMPARISON = "comparison"
    STANDING = "standing"
    CHANGE = "change"
    RANKING = "ranking"
    LIST = "list"
    COUNT = "count"
    AGGREGATE = "aggregate"
    CATALOG = "catalog"
    COURTESY = "courtesy"
    DECLINE = "decline"


# These kinds query many districts. The others query only the districts that the question names.
POPULATION_KINDS = (PlanKind.RANKING, PlanKind.LIST, PlanKind.COUNT, PlanKind.AGGREGATE)


class FrozenModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Filter(FrozenModel):
    metric: str
    op: FilterOperator
    number: float | None = None
    values: tuple[str, ...] = Field((), description="For is and is_not: Yes, No, or values that the catalog lists.")
    than: str | None = Field(None, description="In place of a number: mean, median, or a district's name.")
    change: ChangeMode | None = Field(None, description="Test the change between the plan's years, not the value.")

    @property
    def district(self) -> str | None:
        """Return `than` if it is a district name and not a statistic."""
        return None if self.than in ("mean", "median") else self.than


class Plan(FrozenModel):
    kind: PlanKind
    metrics: tuple[str, ...] = Field((), description="Keys from the catalog. The first is ranked or counted.")
    districts: tuple[str, ...] = Field((), description="Names. A ranking, list, count or aggregate is limited to them.")
    without: tuple[str, ...] = Field((), description="Names of districts to leave out.")
    states: tuple[str, ...] = ()
    years: tuple[str, ...] = Field((), description="As typed (2024-25, 2024), or first, previous or newest.")
    filters: tuple[Filter, ...] = ()
    order: Literal["desc", "asc"] = "desc"
    limit: int | None = Field(None, ge=1)
    position: int | None = Field(None, ge=1, description="For 'the third highest': 3, with the same limit.")
    statistics: tuple[Statistic, ...] = ()
    group_by: str | None = Field(None, description="A text, band or yes-no metric, for a count or an aggregate.")
    peers: Literal["size", "type"] | None = Field(None, description="Only districts like the named one in this way.")
    change: ChangeMode | None = Field(None, description="Rank, list or average the change between the years.")
    explain: Literal["sources", "method"] | None = Field(None, description="Say where this answer is from, or how.")
    unclear: tuple[str, ...] = Field((), description="The user's words that may alter the answer and fit no field.")
    unused: tuple[str, ...] = Field((), description="The user's words that were set aside as background.")
    assumed: bool = Field(False, description="The question was broad, and the metric is the default for it.")

    @property
    def uses_change(self) -> bool:
        """Return whether the plan measures or filters on the change between its years."""
        return bool(self.change) or any(filter_.change for filter_ in self.filters)
