"""Start, cancel, resume and rejudge runs. If `on_worker` is false, the caller must then call `execute_run`."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Annotated, Any

from django.db import transaction
from django.db.models import Count, Q
from django.utils import timezone
from pydantic import AfterValidator, Field

from conversations.agents import ensure_agent
from conversations.db.transactions import open_write_transaction
from conversations.encoding.text import Sanitized
from conversations.exceptions import CompassError, InputTooLargeError, InvalidInputError
from conversations.models import Agent
from conversations.scheduler.broker import enqueue_task
from conversations.scheduler.leases import build_unleased_filter
from conversations.schemas import InputSchema
from evaluation.authoring.staging import insert_staged_rows, run_staged_write
from evaluation.judging.criteria import load_active_criteria
from evaluation.models import (
    Attempt,
    AttemptState,
    Batch,
    Case,
    Run,
    RunStatus,
    Scorecard,
    StagedWrite,
    Target,
    TargetKind,
    format_run_lock_name,
)
from evaluation.runs.targets import (
    ASSISTANT_AGENT,
    MAX_CONCURRENCY,
    TargetClient,
    build_assistant_target,
    build_http_target,
    resolve_run_target,
)

# The Celery name of `evaluation.tasks.execute_queued_run`.
EXECUTE_RUN_TASK = "execute_run"
MAX_RUNS_PER_POLL = 100
MAX_ATTEMPTS_PER_CASE = 100
MAX_ATTEMPTS = 500_000


class RunOptions(InputSchema):
    attempts: int = Field(3, ge=1, le=MAX_ATTEMPTS_PER_CASE, description="K: attempts at each case.")
    build: Annotated[str, Field(max_length=200, coerce_numbers_to_str=True), Sanitized, AfterValidator(str.strip)] = ""
    purpose: Annotated[str, Field(max_length=300), Sanitized] = ""
    concurrency: int = Field(8, ge=1, le=MAX_CONCURRENCY)
    timeout: float = Field(60, gt=0, le=3600, description="Seconds that one reply may take.")
    trace_wait: float = Field(30, ge=0, le=3600, description="Seconds to wait for a trace that comes after its reply.")
    scenario: Annotated[str, Sanitized] = Field("", description="Only this scenario's cases.")
    cases: Annotated[list[str], Field(fail_fast=True), Sanitized] = Field(
        default_factory=list, description="Only the cases with these ids."
    )


def start_run(batch: Batch, target: Target | None, options: RunOptions, *, started_by: str) -> Run:
    """Create a run for a worker to execute, as the admin and the API do. A `target` of None is the assistant."""
    agent_slug = target.agent.slug if target else ASSISTANT_AGENT
    if batch.agent and batch.agent.slug != agent_slug:
        # Its cases may replay that agent's conversations, which another agent's readers must not see.
        raise InvalidInputError(
            f"the batch {batch.slug} is for the agent {batch.agent.slug}; choose one of that agent's targets"
        )
    agent = target.agent if target else ensure_agent(ASSISTANT_AGENT)
    target_client = build_http_target(target) if target else build_assistant_target()
    run = create_run(batch, agent, target_client, options, started_by=started_by, target=target, on_worker=True)
    return _enqueue_on_commit(run)


def create_run(batch: Batch, agent: Agent, target_client: TargetClient, options: RunOptions, **fields: Any) -> Run:
    """Create a run with a fixed set of cases and criteria, and all its pending attempts."""
    cases = _select_cases(batch, options)
    if case_without_turns := next((case for case in cases if not case.turns), None):
        raise InvalidInputError(
            f"the case {case_without_turns.slug!r} has no turns to play: it came with recorded results, or was erased"
        )
    run = Run(
        agent=agent,
        batch=batch,
        target_kind=target_client.kind,
        target_label=target_client.label,
        build=options.build or (_get_compass_build() if target_client.kind == TargetKind.ASSISTANT else ""),
        purpose=options.purpose or batch.purpose[:300],
        attempts_per_case=options.attempts,
        concurrency=options.concurrency,
        timeout_seconds=options.timeout,
        trace_wait_seconds=options.trace_wait,
        **fields,
    )
    return save_run_with_attempts(run, cases)


def save_run_with_attempts(draft: Run, cases: Sequence[Case]) -> Run:
    """Return a saved copy of `draft`, which is invisible until all its attempts exist."""
    if len(cases) * draft.attempts_per_case > MAX_ATTEMPTS:
        raise InputTooLargeError(f"a run makes at most {MAX_ATTEMPTS:,} attempts")

    def stage_run(write: StagedWrite) -> Callable[[], Run]:
        run = copy(draft)
        run.staged_write = write
        insert_staged_rows(write, [run])
        # Order by attempt number first, so that an interrupted run still covers every case of the batch.
        numbers = range(1, run.attempts_per_case + 1)
        insert_staged_rows(
            write, (Attempt(run_id=run.pk, case_id=case.pk, number=number) for number in numbers for case in cases)
        )
        return partial(_publish_run, run)

    return run_staged_write(stage_run)


def cancel_run(run: Run, *, cancelled_by: str) -> Run:
    """Cancel `run`, keeping its answered attempts. Attempts in progress stay pending, and are resent on resume."""
    with open_write_transaction(format_run_lock_name(run.pk)):
        run.refresh_from_db()
        if not run.is_active:
            raise CompassError(f"run {run.pk} is already {run.status}")
        return _update_run(
            run, status=RunStatus.CANCELLED, stopped_because=f"cancelled by {cancelled_by}", finished_at=timezone.now()
        )


def resume_run(run: Run, *, on_worker: bool = True) -> Run:
    """Requeue `run` for its pending and unjudged attempts. An answered attempt is never sent again."""
    with open_write_transaction(format_run_lock_name(run.pk)):
        _require_mutable_run(run)
        if run.status == RunStatus.FINISHED:
            raise CompassError(f"run {run.pk} is finished")
        if on_worker and _is_leased(run) and run.status == RunStatus.RUNNING:
            raise CompassError(f"run {run.pk} is under way")
        return _requeue_run(run, on_worker)


def rejudge_run(run: Run, *, on_worker: bool = True) -> Run:
    """Requeue `run` to judge the same conversations with the current criteria and any traces received since."""
    with open_write_transaction(format_run_lock_name(run.pk)):
        _require_mutable_run(run)
        if run.status != RunStatus.FINISHED:
            raise CompassError(f"run {run.pk} is not finished; resume it first")
        current_batch = Batch.objects.get(agent=run.batch.agent, slug=run.batch.slug, current=True)
        run.criteria.set(load_active_criteria(run.agent_id, current_batch.criteria.all()))
        judged_attempts = run.attempts.filter(state=AttemptState.JUDGED, conversation__isnull=False, case__erased=False)
        judged_attempts.update(
            state=AttemptState.ANSWERED, outcome="", shortfalls={}, verdicts_given=0, evaluator_errors=0
        )
        return _requeue_run(run, on_worker, times_judged=run.times_judged + 1)


def enqueue_waiting_runs() -> None:
    """Enqueue the runs whose message was lost, or whose worker died or had no free run slot. A periodic job."""
    active_runs = Run.objects.filter(on_worker=True, status__in=[RunStatus.QUEUED, RunStatus.RUNNING])
    run_ids = active_runs.filter(build_unleased_filter()).order_by("pk").values_list("pk", flat=True)
    for run_id in run_ids[:MAX_RUNS_PER_POLL]:
        enqueue_task(EXECUTE_RUN_TASK, run_id)


def get_run_progress(run: Run) -> dict[str, int]:
    """Return the total count of `attempts`, and the counts of those `answered` and `judged`."""
    return run.attempts.aggregate(
        attempts=Count("pk"),
        answered=Count("pk", filter=~Q(state=AttemptState.PENDING)),
        judged=Count("pk", filter=Q(state=AttemptState.JUDGED)),
    )


def _publish_run(run: Run) -> Run:
    run.staged_write = None
    run.save(update_fields=["staged_write"])
    run.criteria.set(load_active_criteria(run.agent_id, run.batch.criteria.all()))
    return run


def _select_cases(batch: Batch, options: RunOptions) -> list[Case]:
    batch_cases = batch.get_ordered_cases()
    cases = list(batch_cases.filter(scenario__slug=options.scenario) if options.scenario else batch_cases)
    if unknown_slugs := set(options.cases) - {case.slug for case in cases}:
        raise InvalidInputError(f"the batch {batch.slug} has no case {min(unknown_slugs)!r}")
    if not cases:
        scenario_suffix = f" of scenario {options.scenario!r}" if options.scenario else ""
        raise InvalidInputError(f"the batch {batch.slug} has no cases{scenario_suffix}")
    selected_slugs = set(options.cases)
    return [case for case in cases if case.slug in selected_slugs] if selected_slugs else cases


def _get_compass_build() -> str:
    try:
        return f"compass-{version('compass-review')}"
    except PackageNotFoundError:
        return "compass-checkout"


def _require_mutable_run(run: Run) -> None:
    """Reload `run`, and raise `CompassError` if it is published or holds recorded results."""
    run.refresh_from_db()
    if Scorecard.objects.filter(run=run).exists():
        raise CompassError(f"run {run.pk} is published, and cannot be changed")
    if run.target_kind == TargetKind.RECORDED:
        raise CompassError(f"run {run.pk} holds recorded results, whose outcomes are the file's")


def _is_leased(run: Run) -> bool:
    return bool(run.lease_until and run.lease_until > timezone.now())


def _requeue_run(run: Run, on_worker: bool, **changes: Any) -> Run:
    if on_worker and run.attempts.filter(state=AttemptState.PENDING, case__erased=False).exists():
        resolve_run_target(run)  # Raises now if a worker could not resolve the target.
    reset_fields = {"figures": None, "finished_at": None, "stopped_because": ""}
    return _enqueue_on_commit(_update_run(run, status=RunStatus.QUEUED, on_worker=on_worker, **reset_fields, **changes))


def _update_run(run: Run, **changes: Any) -> Run:
    Run.objects.filter(pk=run.pk).update(**changes)
    run.refresh_from_db()
    return run


def _enqueue_on_commit(run: Run) -> Run:
    if run.on_worker:
        transaction.on_commit(partial(enqueue_task, EXECUTE_RUN_TASK, run.pk))
    return run
