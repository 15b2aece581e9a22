"""Test the scheduler's functions in one process. `test_scheduler_workers.py` tests them through real workers."""

import threading
from datetime import timedelta

import pytest
from django.conf import settings as django_settings
from django.utils import timezone
from django.utils.module_loading import import_string

from compass.celery import app
from conversations.ingestion.service import record_turns
from conversations.models import JobRun, Timer
from conversations.scheduler import periodic, timers
from conversations.scheduler.passes import Deferral, DeferralKind
from conversations.scheduler.retry import MAX_TRIES, calculate_retry_delay, calculate_retry_time
from tests.factories import build_turn
from tests.support.polling import wait_until

pytestmark = pytest.mark.django_db


class RecordingHandler:
    def __init__(self, retry_delay=None):
        self.batches, self.retry_delay = [], retry_delay

    def __call__(self, conversation_ids):
        self.batches.append(list(conversation_ids))
        return (
            {}
            if self.retry_delay is None
            else dict.fromkeys(conversation_ids, Deferral(DeferralKind.FAILED, "failed", self.retry_delay))
        )


@pytest.fixture
def messages(monkeypatch):
    """Capture published messages as (task name, arguments, countdown)."""
    published = []
    monkeypatch.setattr(app, "send_task", lambda name, args, countdown, **_: published.append((name, args, countdown)))
    timers._enqueue_wakeup_once.cache_clear()
    return published


def create_due_timers(conversation_count):
    recorded = record_turns([build_turn(conversation=f"c{index}") for index in range(conversation_count)])
    Timer.objects.update(due_at=timezone.now() - timedelta(minutes=1))
    return [row.conversation.pk for row in recorded.turns]


def test_calculate_retry_delay_triples_after_each_try():
    assert [calculate_retry_delay(try_count) for try_count in (1, 2, 3)] == [30, 90, 270]


def test_calculate_retry_delay_respects_retry_after():
    assert calculate_retry_delay(1, retry_after=100) == 100


def test_calculate_retry_time_is_none_after_the_last_try():
    assert calculate_retry_time(MAX_TRIES) is None


def test_record_turns_publishes_one_wakeup_per_task(messages, django_capture_on_commit_callbacks):
    with django_capture_on_commit_callbacks(execute=True):
        record_turns([build_turn(conversation=f"c{index}") for index in range(3)])
    assert sorted(name for name, _, _ in messages) == ["explain", "judge"]
    assert all(0 < countdown <= 10 + timers.WAKEUP_INTERVAL_SECONDS for _, _, countdown in messages)


def test_run_due_timers_skips_timers_that_are_not_due():
    record_turns([build_turn()])
    timers.run_due_timers("explain", handler := RecordingHandler(), calls_model=False)
    assert handler.batches == []


def test_run_due_timers_takes_one_timer_and_enqueues_the_rest_with_a_model(messages):
    create_due_timers(3)
    timers.run_due_timers("explain", handler := RecordingHandler(), calls_model=True)
    assert [len(batch) for batch in handler.batches] == [1]
    assert set(messages) == {("explain", (), None)}


def test_run_due_timers_runs_a_retry_alone():
    retried_id, *other_ids = create_due_timers(3)
    Timer.objects.filter(conversation=retried_id).update(tries=1)
    handler = RecordingHandler()
    for _ in range(2):
        timers.run_due_timers("explain", handler, calls_model=False)
    assert sorted(handler.batches) == [[retried_id], other_ids]


def test_run_due_timers_parks_a_timer_whose_tries_all_killed_the_worker():
    create_due_timers(1)
    Timer.objects.update(tries=MAX_TRIES)
    timers.run_due_timers("explain", handler := RecordingHandler(), calls_model=False)
    assert handler.batches == []
    assert Timer.objects.get(consumer="explain").due_at is None


def test_run_due_timers_publishes_a_wakeup_for_a_retry(messages):
    create_due_timers(1)
    timers.run_due_timers("explain", RecordingHandler(retry_delay=100), calls_model=False)
    [(_, _, countdown)] = messages
    assert countdown == pytest.approx(100, abs=5)


def test_run_due_timers_keeps_a_timer_that_a_new_turn_rescheduled():
    def record_another_turn(conversation_ids):
        record_turns([build_turn(2, "c0")])
        return {}

    create_due_timers(1)
    timers.run_due_timers("explain", record_another_turn, calls_model=False)
    assert Timer.objects.get(consumer="explain").due_at > timezone.now()


def test_run_due_timers_waits_only_for_the_first_try_of_the_blocking_timer():
    _, retried_id, finished_id = create_due_timers(3)
    Timer.objects.filter(consumer="explain", conversation=retried_id).update(tries=1)
    Timer.objects.filter(consumer="explain", conversation=finished_id).delete()
    timers.run_due_timers("judge", handler := RecordingHandler(), calls_model=False, blocking_consumer="explain")
    assert sorted(*handler.batches) == [retried_id, finished_id]


def test_poll_overdue_timers_publishes_one_message_per_task(messages):
    create_due_timers(3)
    timers.poll_overdue_timers()
    assert sorted(name for name, _, _ in messages) == ["explain", "judge"]


@pytest.mark.parametrize(
    ("task_name", "expected_queue"),
    [("explain", "live"), ("judge", "live"), ("execute_run", "bulk"), ("run_periodic_job", "bulk")],
)
def test_task_is_registered_and_routed(task_name, expected_queue):
    app.loader.import_default_modules()
    assert task_name in app.tasks
    assert app.amqp.router.route({}, task_name)["queue"].name == expected_queue


@pytest.mark.parametrize("job_name", django_settings.COMPASS_PERIODIC_JOBS)
def test_periodic_job_has_a_known_scope_and_an_importable_function(job_name):
    job = periodic.get_periodic_jobs("process", "worker", "cluster")[job_name]
    assert callable(import_string(job.function_path))


def test_enqueue_cluster_jobs_skips_a_job_that_has_just_run(messages):
    periodic.enqueue_cluster_jobs()
    periodic.run_cluster_job("apply_retention")
    messages.clear()
    periodic.enqueue_cluster_jobs()
    assert {args[0] for _, args, _ in messages} == set(periodic.get_periodic_jobs("cluster")) - {"apply_retention"}


def test_run_cluster_job_sets_the_next_due_time_after_a_failure(settings):
    settings.COMPASS_PERIODIC_JOBS = {"failing": ("cluster", timedelta(hours=1), "builtins.len")}
    JobRun.objects.create(name="failing", due_at=timezone.now())
    with pytest.raises(TypeError):
        periodic.run_cluster_job("failing")
    assert JobRun.objects.get().due_at > timezone.now() + timedelta(minutes=59)


def test_run_periodic_jobs_continues_while_one_job_blocks(settings, monkeypatch):
    stop_event, calls = threading.Event(), []
    functions = {
        "blocking": lambda: calls.append("blocking") or stop_event.wait(),
        "fast": lambda: calls.append("fast"),
    }
    settings.COMPASS_PERIODIC_JOBS = {name: ("process", timedelta(0), name) for name in functions}
    monkeypatch.setattr(periodic, "import_string", functions.get)
    monkeypatch.setattr(periodic, "TICK_SECONDS", 0.01)
    loop = threading.Thread(target=periodic.run_periodic_jobs, args=[stop_event], kwargs={"has_worker": False})
    loop.start()
    try:
        wait_until(lambda: calls.count("fast") >= 3)
    finally:
        stop_event.set()
        loop.join()
    assert calls.count("blocking") == 1
