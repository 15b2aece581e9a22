"""Import tau-bench or tau2-bench results as a run. The benchmark's reward sets each attempt's outcome."""

import hashlib
from bisect import insort
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from django.db import IntegrityError
from django.utils import timezone

from conversations.agents import ensure_agent
from conversations.db.batching import iter_write_batches
from conversations.db.transactions import open_write_transaction
from conversations.exceptions import InvalidInputError, add_error_context
from conversations.ingestion.service import record_turns
from conversations.models import Origin
from conversations.schemas import Message, MessageKind, Role, Turn
from evaluation.batches.schemas import BatchSpec, CaseSpec
from evaluation.batches.services import save_batch
from evaluation.judging.context import load_judging_contexts
from evaluation.models import (
    PROBLEM_MESSAGE_ID,
    AttemptState,
    BatchKind,
    Run,
    RunStatus,
    TargetKind,
    format_run_lock_name,
    hash_json,
)
from evaluation.runs.grading import grade_attempt, save_attempts, store_grades
from evaluation.runs.metrics import load_attempt_records
from evaluation.runs.recorded.rewards import derive_case_fit
from evaluation.runs.recorded.trials import BenchmarkTask, BenchmarkTrial, read_trials
from evaluation.runs.services import MAX_ATTEMPTS_PER_CASE, RunOptions, save_run_with_attempts
from evaluation.runs.stored_figures import build_stored_figures

TRIALS_PER_TRANSACTION = 40


class _FileSummary(NamedTuple):
    batch_slug: str
    cases: list[CaseSpec]
    # The file's trial numbers, in ascending order.
    trial_numbers_by_case: dict[str, list[int]]


def import_run(
    path: Path, agent_slug: str, build: str = "", on_progress: Callable[[int], None] = lambda _: None
) -> Run:
    """Validate the whole file at `path`, then store it. Importing it again completes or returns the same run."""
    with add_error_context():
        build = RunOptions(build=build).build
    with add_error_context(str(path)):
        summary = _validate_file(path)
    run = _get_or_create_run(path, agent_slug, build, summary)
    if run.status == RunStatus.FINISHED:
        return run

    for chunk in iter_write_batches(read_trials(path, run.agent.slug, f"run-{run.pk}-"), TRIALS_PER_TRANSACTION):
        trials_by_attempt = {
            (trial.case_slug, summary.trial_numbers_by_case[trial.case_slug].index(trial.number) + 1): trial
            for trial in chunk
        }
        _store_trials(run, trials_by_attempt)
        on_progress(len(chunk))
    with open_write_transaction(format_run_lock_name(run.pk)):
        run.status, run.finished_at = RunStatus.FINISHED, timezone.now()
        run.figures = build_stored_figures(load_attempt_records(run))
        run.save()
    return run


def _validate_file(path: Path) -> _FileSummary:
    tasks_by_case: dict[str, BenchmarkTask] = {}
    trial_numbers_by_case: dict[str, list[int]] = defaultdict(list)
    for trial in read_trials(path, "checked", ""):
        if trial.number in trial_numbers_by_case[trial.case_slug]:
            raise InvalidInputError(f"trial {trial.number} of {trial.case_slug} is given more than once")
        insort(trial_numbers_by_case[trial.case_slug], trial.number)
        tasks_by_case[trial.case_slug] = trial.task or tasks_by_case.get(trial.case_slug) or BenchmarkTask()
    if not trial_numbers_by_case or max(map(len, trial_numbers_by_case.values())) > MAX_ATTEMPTS_PER_CASE:
        raise InvalidInputError(f"must hold from 1 to {MAX_ATTEMPTS_PER_CASE} trials of each task")
    # Sort by length first, so that task-2 precedes task-10.
    case_slugs = sorted(tasks_by_case, key=lambda slug: (len(slug), slug))
    return _FileSummary(
        trial.batch_slug, [tasks_by_case[slug].to_case_spec(slug) for slug in case_slugs], trial_numbers_by_case
    )


def _get_or_create_run(path: Path, agent_slug: str, build: str, summary: _FileSummary) -> Run:
    with path.open("rb") as file:
        digest = hash_json([hashlib.file_digest(file, "sha256").hexdigest(), build])
    agent = ensure_agent(agent_slug)
    imported_runs = Run.objects.filter(agent=agent, source_digest=digest)
    if existing_run := imported_runs.first():
        return existing_run
    # A recorded case has no turns, which validation would reject.
    batch = save_batch(
        BatchSpec.model_construct(
            agent=agent.slug, slug=summary.batch_slug, kind=BatchKind.SCORECARD, cases=summary.cases
        )
    )
    run = Run(
        agent=agent,
        batch=batch,
        build=build,
        attempts_per_case=max(map(len, summary.trial_numbers_by_case.values())),
        target_kind=TargetKind.RECORDED,
        target_label=path.name[:300],
        source_digest=digest,
    )
    try:
        return save_run_with_attempts(run, list(batch.get_ordered_cases()))
    except IntegrityError:  # Another process has imported the file meanwhile.
        return imported_runs.get()


def _store_trials(run: Run, trials_by_attempt: dict[tuple[str, int], BenchmarkTrial]) -> None:
    """Store and judge `trials_by_attempt`, keyed by (case slug, attempt number). Skip attempts already judged."""
    unjudged_attempts = run.attempts.exclude(state=AttemptState.JUDGED).filter(
        case__slug__in={case_slug for case_slug, _ in trials_by_attempt}
    )
    with open_write_transaction(format_run_lock_name(run.pk)):
        attempts = [
            attempt
            for attempt in unjudged_attempts.select_related("case")
            if (attempt.case.slug, attempt.number) in trials_by_attempt
        ]
        trials = [trials_by_attempt[attempt.case.slug, attempt.number] for attempt in attempts]
        turn_lists = [
            trial.turns or [_build_placeholder_turn(run, attempt.pk)]
            for attempt, trial in zip(attempts, trials, strict=True)
        ]
        ingestion = record_turns([turn for turns in turn_lists for turn in turns], origin=Origin.RUN)
        conversations_by_external_id = {turn.conversation.external_id: turn.conversation for turn in ingestion.turns}
        for attempt, trial, turns in zip(attempts, trials, turn_lists, strict=True):
            attempt.state, attempt.problem = AttemptState.ANSWERED, trial.problem
            attempt.conversation = conversations_by_external_id[turns[0].conversation]
        save_attempts(attempts, "conversation")
    contexts_by_id, criteria = load_judging_contexts(conversations_by_external_id.values()), list(run.criteria.all())
    grades = []
    for attempt, trial in zip(attempts, trials, strict=True):
        context = contexts_by_id[attempt.conversation_id or 0]
        case_result = derive_case_fit(attempt.case, trial.outcome.reward or 0, context.build_dialogue())
        grades.append(grade_attempt(attempt, context, criteria, [case_result]))
    with open_write_transaction(format_run_lock_name(run.pk)):
        store_grades(grades, replace_existing=True)


def _build_placeholder_turn(run: Run, attempt_id: int) -> Turn:
    audit_message = Message(
        external_id=PROBLEM_MESSAGE_ID, role=Role.ASSISTANT, kind=MessageKind.AUDIT, content="Nothing was recorded."
    )
    return Turn(agent=run.agent.slug, conversation=f"run-{run.pk}-attempt-{attempt_id}", messages=[audit_message])
