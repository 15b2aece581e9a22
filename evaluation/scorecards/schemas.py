"""Serialize scorecards."""

from datetime import datetime
from typing import Any, Self

from pydantic import Field

from evaluation.models import Scorecard
from evaluation.runs.metrics import Figures
from evaluation.runs.stored_figures import decode_figures
from evaluation.scorecards.publication import get_scorecard_history


class ScorecardView(Figures):
    id: str
    run_id: str
    agent: str
    batch: str
    batch_version: int
    build: str
    published_by: str
    published_at: datetime
    waiver_reason: str
    waived: list[str]
    other_runs: int
    content_hash: str

    @staticmethod
    def from_scorecard(scorecard: Scorecard) -> "ScorecardView":
        run = scorecard.run
        run_fields = {"agent": run.agent.slug, "batch": run.batch.slug, "batch_version": run.batch.version}
        return ScorecardView.from_row(
            scorecard, **dict(decode_figures(scorecard.figures)), **run_fields, build=run.build
        )


class ScorecardDetail(ScorecardView):
    history: list[ScorecardView] = Field(description="The earlier scorecards of this agent and batch, oldest first.")
    manifest: dict[str, Any]

    @classmethod
    def from_scorecard_with_history(cls, scorecard: Scorecard) -> Self:
        history = [
            ScorecardView.from_scorecard(earlier)
            for earlier in get_scorecard_history(scorecard)
            if earlier.pk != scorecard.pk
        ]
        return cls(**dict(ScorecardView.from_scorecard(scorecard)), history=history, manifest=scorecard.manifest)
