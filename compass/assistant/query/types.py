"""Define a resolved query, and the error raised when a plan cannot be resolved."""

from dataclasses import dataclass, field
from typing import Any

from compass.assistant.datasets.mapping import Metric
from compass.assistant.names import District
from compass.assistant.plan import Filter, Plan


class UnresolvedPlanError(Exception):
    """A clarification request or a refusal. `candidates` maps the ids that match `ambiguous_name` to labels."""

    def __init__(
        self, outcome: str, message: str, ambiguous_name: str = "", candidates: dict[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.outcome, self.message, self.ambiguous_name, self.candidates = (
            outcome,
            message,
            ambiguous_name,
            candidates or {},
        )

    def to_snapshot(self) -> dict[str, Any]:
        return {"outcome": self.outcome, "message": self.message, "candidates": self.candidates}


@dataclass
class QueryCondition:
    filter: Filter
    metric: Metric
    reference_district: District | None = None


@dataclass
class Query:
    plan: Plan
    metrics: list[Metric]
    years: list[str]
    districts: list[District] = field(default_factory=list)
    without: list[District] = field(default_factory=list)
    states: list[str] = field(default_factory=list)
    conditions: list[QueryCondition] = field(default_factory=list)
    group_by: Metric | None = None
    peer_metric: Metric | None = None
    interpretations: list[str] = field(default_factory=list)

    def to_snapshot(self) -> dict[str, Any]:
        return {
            "outcome": "resolved",
            "metrics": [metric.key for metric in self.metrics],
            "measures": [metric.label for metric in self.metrics],
            "period": self.years,
            "named": [district.name for district in self.districts],
            "ids": [district.id for district in self.districts],
            "without": [district.name for district in self.without],
            "within": self.states,
            "filters": [c.filter.model_dump(mode="json", exclude_defaults=True) for c in self.conditions],
            "readings": self.interpretations,
        }
