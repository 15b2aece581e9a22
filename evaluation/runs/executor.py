"""Execute a run: send its attempts, wait for late traces, then judge.

All progress is stored in the database, so any process can resume the run.
"""

import logging
import time
from collections.abc import Callable, Iterator
from itertools import chain, islice

from django.db import InterfaceError, OperationalError
from django.db.models import Exists, OuterRef, QuerySet, Sum
from django.utils import timezone

from conversations.db.batching import iter_batches, iter_write_batches
from conversations.db.concurrency import map_concurrently, release_connection
from conversations.db.transactions import open_write_transaction
from conversations.exceptions import CompassError
from conversations.ingestion.service import record_turns
from conversations.llm import client
from conversations.models import Conversation, Message, Origin, Trace
from conversations.scheduler.leases import acquire_leases
from evaluation.batches import services
from evaluation.judging.context import load_judging_contexts
from evaluation.models import Attempt, AttemptState, Case, Run, RunStatus, format_run_lock_name
from evaluation.runs.attempt_runner import AttemptRunner, AttemptRunnerPool
from evaluation.runs.grading import grade_attempt, needs_trace, save_attempts, store_grades
from evaluation.runs.metrics import load_attempt_records
from evaluation.runs.stored_figures import build_stored_figures, decode_figures
from evaluation.runs.targets import TargetClient, resolve_run_target

logger = logging.getLogger(__name__)

MAX_ATTEMPTS_IN_MEMORY = 400
ATTEMPTS_PER_TRANSACTION = 100
POLL_INTERVAL_SECONDS = 0.2
# A trace's spans may arrive in several requests, so it counts as complete only after this idle time. OpenTelemetry's
# SDKs export every five seconds, and a tool in another process has its own exporter.
TRACE_IDLE_SECONDS = 6
# Spans that keep arriving delay a run by at most this multiple of its `trace_wait`.
MAX_TRACE_WAIT_FACTOR = 10
ProgressCallback = Callable[[int], None]


def execute_run(
    run_id: int, target: TargetClient | None = None, on_progress: ProgressCallback = lambda _: None
) -> bool:
    """Execute the run, or return False if it is not active or another process holds its lease.

    `on_progress` receives increments. Each attempt counts twice: when it is answered and when it is judged.
    """
    active_runs = Run.objects.filter(pk=run_id, status__in=[RunStatus.QUEUED, RunStatus.RUNNING])
    with acquire_leases(active_runs, status=RunStatus.RUNNING, stopped_because="") as leased_runs:
        for run in leased_runs:
            executor = _RunExecutor(run, on_progress)
            try:
                executor.run_pending_attempts(target)
                executor.judge_answered_attempts(with_traces=executor.wait_for_traces())
            except (OperationalError, InterfaceError):
                raise  # Keep the status, so that the run resumes when the database is available again.
            except BaseException as error:
                cause = str(error) if isinstance(error, CompassError) else type(error).__name__
                executor.finalize_run(RunStatus.CANCELLED, cause[:300])
                raise
            executor.finalize_run(RunStatus.FINISHED)
    return bool(leased_runs)


class _RunExecutor:
    def __init__(self, run: Run, on_progress: ProgressCallback) -> None:
        self.run, self.on_progress = run, on_progress
        self.criteria = list(run.criteria.order_by("pk"))
        self.leased_run_queryset = Run.objects.filter(pk=run.pk, lease_holder=run.lease_holder)

    def is_running(self) -> bool:
        return self.leased_run_queryset.filter(status=RunStatus.RUNNING).exists()

    def run_pending_attempts(self, target: TargetClient | None) -> None:
        if not self._filter_attempts(AttemptState.PENDING).exists():
            return
        agent_slug = self.run.agent.slug
        pending_attempts = chain.from_iterable(self._iter_attempt_chunks(AttemptState.PENDING, MAX_ATTEMPTS_IN_MEMORY))
        pool = AttemptRunnerPool(target or resolve_run_target(self.run), self.run.concurrency, self.run.timeout_seconds)
        try:
            while self.is_running():
                free_capacity = MAX_ATTEMPTS_IN_MEMORY + self.run.concurrency - len(pool.pending_runners)
                for attempt in islice(pending_attempts, free_capacity):
                    pool.submit_runner(AttemptRunner(attempt, agent_slug))
                if not pool.pending_runners:
                    break
                release_connection()
                finished_runners = list(pool.collect_finished(POLL_INTERVAL_SECONDS))
                for runners in iter_write_batches(finished_runners, ATTEMPTS_PER_TRANSACTION):
                    self._record_attempts(runners)
        finally:
            pool.stop_threads()

    def wait_for_traces(self) -> bool:
        """Wait for late traces, and return whether to judge with traces.

        Return False if no trace has arrived and no check needs one: a few late traces would be reported as gaps.
        """
        answered_attempts = self._filter_attempts(AttemptState.ANSWERED)
        awaiting_attempts = answered_attempts.filter(awaits_trace=True, problem="")
        if not awaiting_attempts.exists():
            return True
        cases = Case.objects.filter(pk__in=awaiting_attempts.values("case")).iterator()
        has_any_trace = Trace.objects.filter(conversation__attempt__run=self.run).exists()
        if not has_any_trace and not any(needs_trace(case, self.criteria) for case in cases):
            return False
        self._wait_until_traces_complete(Conversation.objects.filter(pk__in=awaiting_attempts.values("conversation")))
        return True

    def _wait_until_traces_complete(self, conversations: QuerySet[Conversation]) -> None:
        """Wait until every trace is present, idle and free of gaps, or nothing arrives for `trace_wait_seconds`."""
        traces = Trace.objects.filter(conversation__in=conversations)
        has_trace = Exists(Trace.objects.filter(agent=self.run.agent_id, trace_id=OuterRef("trace_id")))
        untraced_messages = Message.objects.filter(~has_trace, conversation__in=conversations, trace_id__isnull=False)
        timeout, start_time = self.run.trace_wait_seconds, time.monotonic()
        last_state, changed_at, has_gaps = None, start_time, False
        while self.is_running() and time.monotonic() - start_time < MAX_TRACE_WAIT_FACTOR * timeout:
            missing_count, revision_sum = untraced_messages.count(), conversations.aggregate(Sum("revision"))
            if (missing_count, revision_sum) != last_state:
                last_state, changed_at, has_gaps = (missing_count, revision_sum), time.monotonic(), False
            idle_seconds = time.monotonic() - changed_at
            # Decoding every trace is slow, so check for gaps only once after each change.
            if idle_seconds >= TRACE_IDLE_SECONDS and not missing_count and not has_gaps:
                has_gaps = any(trace.read_payload().gaps for trace in traces.iterator())
                if not has_gaps:
                    return
            if idle_seconds >= timeout:
                return
            time.sleep(POLL_INTERVAL_SECONDS)

    def judge_answered_attempts(self, *, with_traces: bool) -> None:
        # Threads help only while waiting for a model's response.
        thread_count = self.run.concurrency if client.is_configured() else 1
        chunk_size = 4 * thread_count if client.is_configured() else MAX_ATTEMPTS_IN_MEMORY
        for chunk in self._iter_attempt_chunks(AttemptState.ANSWERED, chunk_size):
            if not self.is_running():
                return
            conversations = Conversation.objects.filter(pk__in=[attempt.conversation_id or 0 for attempt in chunk])
            contexts_by_id = load_judging_contexts(list(conversations), with_traces=with_traces)
            pairs = [
                (attempt, contexts_by_id[attempt.conversation_id])
                for attempt in chunk
                if attempt.conversation_id in contexts_by_id
            ]
            grades = list(map_concurrently(lambda pair: grade_attempt(*pair, self.criteria), pairs, thread_count))
            for grade_batch in iter_write_batches(grades, ATTEMPTS_PER_TRANSACTION):
                with open_write_transaction(format_run_lock_name(self.run.pk)):
                    if self.leased_run_queryset.exists():
                        store_grades(grade_batch, replace_existing=self.run.times_judged > 1)
            self.on_progress(len(chunk))

    def finalize_run(self, status: RunStatus, stop_reason: str = "") -> None:
        with open_write_transaction(format_run_lock_name(self.run.pk)):
            self.leased_run_queryset.filter(status=RunStatus.RUNNING).update(status=status, stopped_because=stop_reason)
            stored_figures = build_stored_figures(load_attempt_records(self.run))
            stopped_runs = self.leased_run_queryset.exclude(status=RunStatus.QUEUED)
            stopped_runs.update(figures=stored_figures, finished_at=timezone.now())
        figures = decode_figures(stored_figures)
        logger.info(
            "run=%s passed=%s failed=%s unjudged=%s", self.run.pk, figures.passed, figures.failed, figures.unjudged
        )

    def _filter_attempts(self, state: AttemptState) -> QuerySet[Attempt]:
        return Attempt.objects.filter(run=self.run, state=state)

    def _iter_attempt_chunks(self, state: AttemptState, chunk_size: int) -> Iterator[list[Attempt]]:
        for attempt_ids in iter_batches(
            list(self._filter_attempts(state).order_by("pk").values_list("pk", flat=True)), chunk_size
        ):
            chunk = Attempt.objects.filter(pk__in=attempt_ids).order_by("pk").prefetch_related("case")
            yield [attempt for attempt in chunk if attempt.state == state and not attempt.case.erased]

    def _record_attempts(self, runners: list[AttemptRunner]) -> None:
        """Store each runner's conversation and attempt state in one transaction, if this process holds the lease."""
        with open_write_transaction(format_run_lock_name(self.run.pk), services.BATCHES_LOCK_NAME):
            if not self.leased_run_queryset.exists():
                return
            # A replay case may have been erased while its attempt was running.
            erased_cases = Case.objects.filter(pk__in={runner.attempt.case_id for runner in runners}, erased=True)
            erased_case_ids = set(erased_cases.values_list("pk", flat=True))
            runners = [runner for runner in runners if runner.attempt.case_id not in erased_case_ids]
            ingestion = record_turns([turn for runner in runners for turn in runner.turns], origin=Origin.RUN)
            ids_by_external_id = {turn.conversation.external_id: turn.conversation.pk for turn in ingestion.turns}
            for runner in runners:
                attempt = runner.attempt
                attempt.state, attempt.conversation_id = (
                    AttemptState.ANSWERED,
                    ids_by_external_id[runner.conversation_external_id],
                )
                attempt.problem, attempt.awaits_trace = runner.problem, runner.awaits_trace
                attempt.duration_ms = None if runner.problem else round(1000 * runner.elapsed_seconds)
            save_attempts([runner.attempt for runner in runners], "conversation")
        self.on_progress(len(runners))
