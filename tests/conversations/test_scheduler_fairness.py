"""Test how agents and conversations share a worker."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from conversations.db.transactions import join_write_group, open_write_transaction
from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Timer
from conversations.scheduler import fairness, timers
from conversations.scheduler.gil import PASS_SWITCH_SECONDS
from conversations.scheduler.passes import Deferral, DeferralKind
from tests.factories import build_turn
from tests.support.polling import wait_until

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def fair_queue(monkeypatch):
    monkeypatch.setattr(timers, "_fair_queue", queue := fairness.FairQueue())
    return queue


def create_due_timers(agent, count, *, age_minutes):
    recorded = record_turns([build_turn(conversation=f"{agent}-{number}", agent=agent) for number in range(count)])
    Timer.objects.filter(agent__slug=agent).update(due_at=timezone.now() - timedelta(minutes=age_minutes))
    return [row.conversation.pk for row in recorded.turns]


def occupy_threads(fair_queue, stack):
    """Start passes that do not end until no more are admitted. Return their conversation IDs."""
    conversation_ids, ready = [], Timer.objects.filter(consumer="explain")
    while candidates := stack.enter_context(fair_queue.reserve_thread("explain", ready)).candidates:
        conversation_ids.append(candidates[0].conversation_id)
    return conversation_ids


def run_batch(build_deferrals=lambda conversation_ids: {}):
    batches = []
    timers.run_due_timers("explain", lambda ids: batches.append(ids) or build_deferrals(ids), calls_model=False)
    return batches[0]


def test_reserve_thread_leaves_threads_for_other_agents(fair_queue):
    with ExitStack() as stack:
        create_due_timers("slow", 40, age_minutes=5)
        assert len(occupy_threads(fair_queue, stack)) == 23
        create_due_timers("also-slow", 10, age_minutes=4)
        assert len(occupy_threads(fair_queue, stack)) == 4
        other_ids = create_due_timers("other", 1, age_minutes=1)
        assert occupy_threads(fair_queue, stack) == other_ids


def test_reserve_thread_divides_threads_equally(fair_queue):
    older_ids = create_due_timers("older", 30, age_minutes=5)
    create_due_timers("newer", 30, age_minutes=1)
    with ExitStack() as stack:
        running_ids = occupy_threads(fair_queue, stack)
    assert len(set(running_ids) & set(older_ids)) == pytest.approx(len(running_ids) / 2, abs=1)


def test_batch_includes_agent_behind_a_backlog():
    create_due_timers("backlog", fairness.BATCH_SIZE + 10, age_minutes=5)
    [other_id] = create_due_timers("other", 1, age_minutes=1)
    assert run_batch()[1] == other_id


def test_batch_starts_with_agent_that_the_last_slice_did_not_reach():
    create_due_timers("slow", 3, age_minutes=5)
    [other_id] = create_due_timers("other", 1, age_minutes=1)
    run_batch(lambda ids: dict.fromkeys(ids[1:], Deferral(DeferralKind.UNSTARTED)))
    assert run_batch()[0] == other_id


def test_long_conversation_runs_alone_and_yields_to_others():
    long_id, other_id = create_due_timers("leasing", 2, age_minutes=1)
    Conversation.objects.filter(pk=long_id).update(message_count=20_000)
    Timer.objects.filter(conversation=long_id).update(due_at=timezone.now() - timedelta(minutes=2))
    assert run_batch(lambda ids: {long_id: Deferral(DeferralKind.YIELDED)}) == [long_id]
    assert run_batch() == [other_id]


def test_yielded_timer_is_not_postponed_by_new_turn():
    create_due_timers("leasing", 1, age_minutes=1)
    run_batch(lambda ids: {ids[0]: Deferral(DeferralKind.YIELDED)})
    record_turns([build_turn(2, "leasing-0")])
    assert Timer.objects.get(consumer="explain").due_at <= timezone.now()


def test_batch_is_limited_by_trace_bytes(monkeypatch):
    monkeypatch.setattr(fairness, "MAX_BATCH_TRACE_BYTES", 10)
    create_due_timers("leasing", 3, age_minutes=1)
    assert len(run_batch()) == 1


@pytest.mark.sqlite_only
def test_selection_reads_each_agents_timers_through_its_index(fair_queue):
    create_due_timers("leasing", 1, age_minutes=1)
    due = timers._select_due_timers("explain")
    with CaptureQueriesContext(connection) as queries, fair_queue.reserve_thread("explain", due):
        pass
    for query in queries.captured_queries:
        assert "timer_due_of_agent" in str(connection.cursor().execute(f"EXPLAIN QUERY PLAN {query['sql']}").fetchall())


@pytest.mark.sqlite_only
@pytest.mark.django_db(transaction=True)
def test_write_group_queues_as_one_writer():
    order = []

    def write(group):
        with join_write_group(group), open_write_transaction():
            order.append(group)
        connection.close()

    threads = [threading.Thread(target=write, args=[group]) for group in ("busy", "busy", "busy", "other")]
    with open_write_transaction():
        for thread in threads:
            thread.start()
            wait_until(
                lambda thread=thread: sys._current_frames()[thread.ident].f_code.co_name == "_acquire_sqlite_locks"
            )
    for thread in threads:
        thread.join()
    assert order.index("other") <= 1


def test_switch_interval_is_short_only_until_the_last_pass_ends():
    create_due_timers("leasing", 1, age_minutes=1)
    default_interval, intervals = sys.getswitchinterval(), []

    def run_overlapping_pass(conversation_ids):
        timers.run_due_timers("judge", lambda ids: {}, calls_model=False)
        intervals.append(sys.getswitchinterval())
        return {}

    run_batch(run_overlapping_pass)
    assert intervals == [pytest.approx(PASS_SWITCH_SECONDS, rel=0.01)]
    assert sys.getswitchinterval() == default_interval > intervals[0]


def test_reserve_thread_does_not_queue_every_thread_behind_a_blocked_selection(fair_queue, monkeypatch):
    database_event, selections = threading.Event(), []
    monkeypatch.setattr(fair_queue, "_list_agent_ids", lambda *args: database_event.wait() and [])

    def select_timer():
        with fair_queue.reserve_thread("explain", Timer.objects.all()) as selection:
            selections.append(selection)

    with ThreadPoolExecutor(32) as executor:
        try:
            for _ in range(32):
                executor.submit(select_timer)
            wait_until(lambda: len(selections) >= 28, timeout=10)
            assert all(selection.has_more for selection in selections)
        finally:
            database_event.set()


def test_reserve_thread_requests_no_further_task_without_an_idle_thread(fair_queue, settings):
    settings.COMPASS_WORKER_THREADS = 2
    for agent in ("first", "second", "third"):
        create_due_timers(agent, 1, age_minutes=1)
    ready = Timer.objects.filter(consumer="explain")
    with fair_queue.reserve_thread("explain", ready) as first, fair_queue.reserve_thread("explain", ready) as second:
        assert (first.has_more, second.has_more) == (True, False)
