"""Build the context that run and scorecard pages share: the figures, and the grid of cases by attempts."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db.models import Count, OuterRef, Subquery

from evaluation.casefiles.slices import ATTEMPT_CATEGORIES
from evaluation.checks.results import Result
from evaluation.models import Review, Run
from evaluation.runs.metrics import Figures


class GridCell(NamedTuple):
    number: int
    outcome: str
    conversation_id: int | None
    classification: str | None


@dataclass
class GridRow:
    case: str
    dimension: str
    cells: list[GridCell] = field(default_factory=list)

    @property
    def passed_count(self) -> int:
        return sum(cell.outcome == Result.PASS for cell in self.cells)

    @property
    def is_flaky(self) -> bool:
        return {Result.PASS, Result.FAIL} <= {cell.outcome for cell in self.cells}


def build_report_context(run: Run, figures: Figures) -> dict[str, Any]:
    """Build the context of `evaluation/report.html`. Each count uses the same filter as the list that it links to."""
    categories = ("valid", "invalid", "traced", "untraced", "covered", "uncovered")
    counts = run.attempts.aggregate(
        **{category: Count("pk", filter=ATTEMPT_CATEGORIES[category][1]) for category in categories}
    )
    return {"run": run, "figures": figures, "counts": counts, "criteria": list(run.criteria.order_by("slug"))}


def build_attempt_grid(run: Run) -> list[GridRow]:
    """Return one row per case, in ascending order of pass rate."""
    current_classification = Review.objects.filter(conversation=OuterRef("conversation"), current=True).values(
        "classification"
    )[:1]
    attempts = run.attempts.annotate(classification=Subquery(current_classification)).order_by("case", "number")
    rows_by_case: dict[str, GridRow] = {}
    for case_slug, dimension, *cell_values in attempts.values_list("case__slug", "case__dimension", *GridCell._fields):
        rows_by_case.setdefault(case_slug, GridRow(case_slug, dimension)).cells.append(GridCell(*cell_values))
    return sorted(rows_by_case.values(), key=lambda row: row.passed_count / len(row.cells))
