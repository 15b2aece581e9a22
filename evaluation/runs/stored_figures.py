"""The stored form of figures and manifests. A scorecard is verified by the version that it was published with.

The version is stored in the figures, so the content hash covers it. To change what is stored or how a stored value
is calculated (including the wording of `summary` and `problems`), add an entry to `SCORECARD_VERSIONS` and an
upgrade function to `FIGURES_FORMAT`. The functions of every earlier entry must keep returning the same values.
The layouts describe the current version, so an earlier function must remove any key that a layout gains.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from conversations.storage.layouts import RecordLayout, StoredField
from conversations.storage.versioning import VERSION_KEY, JsonDocument, VersionedFormat, get_version
from evaluation.models import Run
from evaluation.runs.metrics import (
    AttemptRecord,
    FailureGroup,
    Figures,
    Health,
    Score,
    compute_figures,
    load_attempt_records,
)

FIGURES_FORMAT = VersionedFormat("a stored run or scorecard", upgrades=())

_SCORE_FIELDS = (
    StoredField("cases", attribute="cases"),
    StoredField("attempts", attribute="attempts"),
    StoredField("passed", attribute="passed"),
    StoredField("failed", attribute="failed"),
    StoredField("unjudged", attribute="unjudged"),
    StoredField("score", attribute="score"),
    StoredField("interval", attribute="interval"),
    StoredField("lowest", attribute="lowest"),
    StoredField("highest", attribute="highest"),
    StoredField("summary", attribute="summary"),
)
SCORE_LAYOUT = RecordLayout(Score, *_SCORE_FIELDS)
FIGURES_LAYOUT = RecordLayout(
    Figures,
    *_SCORE_FIELDS,
    StoredField("pass_k", attribute="pass_k"),
    StoredField("flaky", attribute="flaky"),
    StoredField("checks_only", attribute="checks_only"),
    StoredField("dimensions", attribute="dimensions"),
    StoredField("failure_groups", attribute="failure_groups"),
    StoredField("health", attribute="health"),
)
FAILURE_GROUP_LAYOUT = RecordLayout(
    FailureGroup,
    StoredField("dimension", attribute="dimension"),
    StoredField("stage", attribute="stage"),
    StoredField("attempts", attribute="attempts"),
)
HEALTH_LAYOUT = RecordLayout(
    Health,
    StoredField("healthy", attribute="healthy"),
    StoredField("trace_coverage", attribute="trace_coverage"),
    StoredField("verdict_coverage", attribute="verdict_coverage"),
    StoredField("evaluator_errors", attribute="evaluator_errors"),
    StoredField("valid_responses", attribute="valid_responses"),
    StoredField("problems", attribute="problems"),
)


def _build_figures_v1(attempts: Sequence[AttemptRecord]) -> JsonDocument:
    figures = compute_figures(attempts)
    document = FIGURES_LAYOUT.encode_record(figures)
    document["dimensions"] = {name: SCORE_LAYOUT.encode_record(score) for name, score in figures.dimensions.items()}
    document["failure_groups"] = [FAILURE_GROUP_LAYOUT.encode_record(group) for group in figures.failure_groups]
    document["health"] = HEALTH_LAYOUT.encode_record(figures.health)
    return to_jsonable_python(document)


def _build_manifest_v1(run: Run, attempts: Sequence[AttemptRecord]) -> JsonDocument:
    return {
        "run": {
            "id": str(run.pk),
            "agent": run.agent.slug,
            "build": run.build,
            "target": [run.target_kind, run.target_label],
            "attempts_per_case": run.attempts_per_case,
            "times_judged": run.times_judged,
        },
        "batch": {"slug": run.batch.slug, "version": run.batch.version, "kind": run.batch.kind},
        "cases": [list(row) for row in run.batch.cases.order_by("pk").values_list("slug", "version", "digest")],
        "criteria": [
            [criterion.slug, criterion.version, criterion.calculate_content_digest()]
            for criterion in run.criteria.order_by("pk")
        ],
        "attempts": [_encode_attempt_v1(attempt) for attempt in attempts],
    }


def _encode_attempt_v1(attempt: AttemptRecord) -> list[Any]:
    """Encode `attempt` without its case's digest and dimension, which the manifest's `cases` already cover."""
    return [
        str(attempt.pk),
        attempt.case__slug,
        attempt.number,
        attempt.state,
        attempt.outcome,
        attempt.shortfalls,
        attempt.failed_dimension,
        attempt.failed_stage,
        attempt.checks_only,
        attempt.problem,
        attempt.needs_trace,
        attempt.trace,
        attempt.verdicts_due,
        attempt.verdicts_given,
        attempt.evaluator_errors,
    ]


class ScorecardVersion(NamedTuple):
    build_figures: Callable[[Sequence[AttemptRecord]], JsonDocument]
    build_manifest: Callable[[Run, Sequence[AttemptRecord]], JsonDocument]


SCORECARD_VERSIONS = {1: ScorecardVersion(_build_figures_v1, _build_manifest_v1)}


def build_stored_figures(attempts: Sequence[AttemptRecord]) -> JsonDocument:
    """Return the value for `Run.figures` or `Scorecard.figures`, in the current version."""
    return FIGURES_FORMAT.add_version(SCORECARD_VERSIONS[FIGURES_FORMAT.current_version].build_figures(attempts))


def get_scorecard_version(stored_figures: JsonDocument) -> ScorecardVersion:
    """Return the functions of the version that wrote `stored_figures`."""
    version = get_version(stored_figures)
    FIGURES_FORMAT.validate_version(version)
    return SCORECARD_VERSIONS[version]


def verify_stored_figures(stored_figures: JsonDocument, attempts: Sequence[AttemptRecord]) -> bool:
    """Return whether `attempts` give `stored_figures`, by the version that wrote them."""
    expected = get_scorecard_version(stored_figures).build_figures(attempts)
    return expected == {key: value for key, value in stored_figures.items() if key != VERSION_KEY}


def decode_figures(stored_figures: JsonDocument) -> Figures:
    document = FIGURES_FORMAT.upgrade_document(stored_figures)
    nested_records = {
        "dimensions": {name: SCORE_LAYOUT.decode_record(score) for name, score in document["dimensions"].items()},
        "failure_groups": [FAILURE_GROUP_LAYOUT.decode_record(group) for group in document["failure_groups"]],
        "health": HEALTH_LAYOUT.decode_record(document["health"]),
    }
    return Figures(**FIGURES_LAYOUT.decode_record(document | nested_records))


def load_run_figures(run: Run) -> Figures:
    return decode_figures(run.figures) if run.figures else compute_figures(load_attempt_records(run))
