from evaluation.models.batches import Batch, BatchCase, BatchKind, Case, Scenario
from evaluation.models.criteria import Criterion, Layer
from evaluation.models.reviews import (
    UNRESOLVED_STATUSES,
    Classification,
    Feedback,
    ItemStatus,
    PunchlistItem,
    Rating,
    Review,
)
from evaluation.models.runs import (
    PROBLEM_MESSAGE_ID,
    Attempt,
    AttemptState,
    Run,
    RunStatus,
    Target,
    TargetKind,
    TraceState,
    format_run_lock_name,
)
from evaluation.models.scorecards import Scorecard
from evaluation.models.staging import StagedWrite
from evaluation.models.verdicts import AUTOMATED_PASS, FLAGGED_SIGNALS, NOT_CHECKED, Signal, Snapshot, Verdict
from evaluation.models.versioning import Versioned, hash_json

__all__ = [
    "AUTOMATED_PASS",
    "FLAGGED_SIGNALS",
    "NOT_CHECKED",
    "PROBLEM_MESSAGE_ID",
    "UNRESOLVED_STATUSES",
    "Attempt",
    "AttemptState",
    "Batch",
    "BatchCase",
    "BatchKind",
    "Case",
    "Classification",
    "Criterion",
    "Feedback",
    "ItemStatus",
    "Layer",
    "PunchlistItem",
    "Rating",
    "Review",
    "Run",
    "RunStatus",
    "Scenario",
    "Scorecard",
    "Signal",
    "Snapshot",
    "StagedWrite",
    "Target",
    "TargetKind",
    "TraceState",
    "Verdict",
    "Versioned",
    "format_run_lock_name",
    "hash_json",
]
