"""Serialize verdicts and snapshots."""

from datetime import datetime
from typing import Any, Self

from pydantic import Field

from evaluation.checks.results import Evaluator, Result
from evaluation.models import Layer, Signal, Verdict
from evaluation.schemas import OutputSchema


class VerdictView(OutputSchema):
    id: str | None = Field(description="Null in a criterion preview.")
    conversation_id: str
    message_id: str | None
    case_id: str | None
    layer: Layer
    evaluator: Evaluator
    criterion: str = Field(description="The criterion's slug, the guard's check, `not-checked` or `case-fit`.")
    criterion_version: int | None
    result: Result
    reason: str
    dimension: str
    stage: str
    model: str
    reviewer: str
    current: bool
    advisory: bool = Field(False, description="A failure only asks for review.")
    created_at: datetime
    evidence: list[dict[str, Any]]
    findings: list[dict[str, Any]]

    @classmethod
    def from_verdict(cls, verdict: Verdict) -> Self:
        """Serialize `verdict`. Load it with `select_related("criterion")` to avoid a query."""
        return cls.from_row(
            verdict,
            criterion=verdict.name,
            advisory=verdict.is_advisory,
            criterion_version=verdict.criterion and verdict.criterion.version,
            reason=verdict.reason if verdict.reviewer else verdict.display_reason,
            evidence=verdict.evidence or [],
            findings=verdict.findings or [],
        )


class SnapshotView(OutputSchema):
    conversation_id: str
    signal: Signal
    family: str
    dimension: str
    stage: str
    reason: str
    judged_at: datetime
