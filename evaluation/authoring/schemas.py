"""The base output schema for versioned models."""

from datetime import datetime
from typing import Any, Self

from evaluation.models import Versioned
from evaluation.schemas import OutputSchema


class VersionView(OutputSchema):
    id: str
    agent: str | None
    slug: str
    version: int
    current: bool
    digest: str
    created_at: datetime

    @classmethod
    def from_version(cls, row: Versioned, **overrides: Any) -> Self:
        return cls.from_row(row, agent=row.agent and row.agent.slug, **overrides)
