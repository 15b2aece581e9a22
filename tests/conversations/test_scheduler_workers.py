"""Test timers through real servers and workers, on SQLite and PostgreSQL."""

import json
import re
import threading
import time
from contextlib import contextmanager

import psycopg
import pytest

from conversations.db.schema import MIGRATION_LOCK_KEY
from tests.support.claude import build_error_response, build_grounded_response, build_model_response
from tests.support.faults import JUDGE_CRITERION, build_valid_response
from tests.support.polling import wait_until
from tests.support.turns import build_turn_json


def fetch_why_states(install, conversation):
    return [message["why"]["state"] for message in install.fetch_case_file(conversation)["messages"] if message["why"]]


def parse_pass_reply_counts(install, conversation):
    pk = install.fetch_case_file(conversation)["id"]
    return [int(count) for count in re.findall(rf"explained conversation={pk} replies=(\d+)", install.log)]


def wait_until_explained(install, conversation, reply_count):
    wait_until(lambda: fetch_why_states(install, conversation) == ["explained"] * reply_count, interval=0.1)


def test_timers_debounce_turns_and_explain_late_traces(make_install, database_vendor):
    install = make_install(database_vendor, COMPASS_DEBOUNCE_SECONDS=2, COMPASS_DEBOUNCE_MAX_SECONDS=5).start()

    early_trace_turn = build_turn_json(conversation="early-trace")
    late_trace_turn = build_turn_json(conversation="late-trace")
    install.send_turns([{**early_trace_turn, "trace": None}, {**late_trace_turn, "trace": None}])
    for number in range(5):
        install.send_turns(build_turn_json(number, "burst"))
    assert fetch_why_states(install, "burst") == ["pending"] * 5
    install.send_turns({**early_trace_turn, "messages": []})

    sent_count, start_time = 0, time.monotonic()
    while not sent_count or fetch_why_states(install, "constant")[0] != "explained":
        assert time.monotonic() - start_time < 15, (
            "continuous turns delayed the pass beyond COMPASS_DEBOUNCE_MAX_SECONDS"
        )
        install.send_turns(build_turn_json(sent_count := sent_count + 1, "constant"))
        time.sleep(0.3)
    assert time.monotonic() - start_time > 4, "the pass started before COMPASS_DEBOUNCE_MAX_SECONDS"
    wait_until_explained(install, "burst", 5)
    assert wait_until(lambda: parse_pass_reply_counts(install, "burst")) == [5]
    wait_until_explained(install, "early-trace", 1)

    wait_until(lambda: fetch_why_states(install, "late-trace") == ["unavailable"])
    assert "no trace" in install.fetch_case_file("late-trace")["messages"][1]["why"]["reason"]
    install.send_turns({**late_trace_turn, "messages": []})
    wait_until_explained(install, "late-trace", 1)
    wait_until_explained(install, "constant", sent_count)
    install.wait_until_settled()


@contextmanager
def block_model_responses(claude):
    """Let requests reach the model server, but delay its responses until the block exits."""
    release_event = threading.Event()
    claude.requests.clear()
    claude.respond = lambda request: release_event.wait() and build_grounded_response(request)
    try:
        yield
    finally:
        release_event.set()


def test_explain_task_recovers_from_races_kills_and_model_errors(make_install, database_vendor, claude):
    """Run the scenarios on one install, because starting its processes takes longer than they do."""
    install = make_install(database_vendor, COMPASS_RETRY_SECONDS=0.05, **claude.settings).start()
    if database_vendor == "postgresql":
        install.spawn("worker")
    assert_turn_during_pass_is_explained(install, claude)
    assert_concurrent_workers_call_model_once_per_reply(install, claude)
    assert_pass_resumes_after_kill(install, claude)
    assert_invalid_answers_park_the_timer_until_a_retry(install, claude)
    assert_work_resumes_after_outage(install, claude)
    assert not re.search("Tuesday|Monday|notice", install.log)


def assert_turn_during_pass_is_explained(install, claude):
    with block_model_responses(claude):
        install.send_turns(build_turn_json(1, "during"))
        wait_until(lambda: claude.requests)
        install.send_turns(build_turn_json(2, "during"))
    wait_until_explained(install, "during", 2)
    assert len(claude.requests) == 2


def assert_concurrent_workers_call_model_once_per_reply(install, claude):
    timer_query = "SELECT {} FROM conversations_timer WHERE consumer = 'explain'"
    wait_until(lambda: not install.execute_sql(timer_query.format("id")))
    with block_model_responses(claude):
        install.send_turns([build_turn_json(conversation=f"c{number}") for number in range(6)])
        wait_until(lambda: len(claude.requests) == 6)
        lease_expiry = time.monotonic() + float(install.env["COMPASS_LEASE_SECONDS"])
        # After the first lease period, only renewal keeps a second process from paying for the same replies.
        wait_until(lambda: time.monotonic() > lease_expiry)
        install.execute_sql("UPDATE conversations_timer SET lease_until = NULL")
        backfill = install.run_json("backfill_rationales", "--apply")
        assert backfill["examined"] == 6
        assert backfill["skipped"] == 6
    for number in range(6):
        wait_until_explained(install, f"c{number}", 1)
    assert len(claude.requests) == 6
    wait_until(lambda: len(re.findall("outcome=explained", install.log)) == 2 + 6)
    assert install.execute_sql("SELECT count(*) FROM rationale_grounding") == [(2 + 6,)]


def assert_pass_resumes_after_kill(install, claude):
    with block_model_responses(claude):
        install.send_turns(build_turn_json(1, "killed-in-a-pass"))
        wait_until(lambda: claude.requests)
        install.send_turns(build_turn_json(1, "killed-before-a-pass"))
        install.kill()
    install.start()
    wait_until_explained(install, "killed-in-a-pass", 1)
    wait_until_explained(install, "killed-before-a-pass", 1)


def assert_invalid_answers_park_the_timer_until_a_retry(install, claude):
    claude.requests.clear()
    claude.queue_responses(build_model_response("Let me think."))
    install.send_turns(build_turn_json(1, "failing"))
    wait_until(lambda: install.http.get("/api/v1/today/").json()["background_work"]["parked"])
    assert fetch_why_states(install, "failing") == ["unavailable"]
    assert len(claude.requests) == 4
    claude.respond = build_grounded_response
    assert install.http.post("/api/v1/parked-work/retry/").json() == {"conversation_count": 1}
    wait_until_explained(install, "failing", 1)


def assert_work_resumes_after_outage(install, claude):
    """The outage lasts for five probes: with the default settings, a quarter of an hour."""
    assert install.http.post("/api/v1/criteria/", json=JUDGE_CRITERION | {"sample_rate": 1}).status_code == 201
    claude.queue_responses(build_error_response(503))
    install.send_turns([build_turn_json(conversation=f"outage-{number}") for number in range(3)])
    wait_until(lambda: install.execute_sql("SELECT 1 FROM conversations_modeloutage WHERE probe_count > 5"))
    why = install.fetch_case_file("outage-0")["messages"][1]["why"]
    assert why["state"] == "pending"
    assert why["reason"] == "the model answered HTTP 503"
    answered_requests = []
    claude.respond = lambda request: answered_requests.append(request) or build_valid_response(request)
    install.wait_until_settled()
    for number in range(3):
        assert fetch_why_states(install, f"outage-{number}") == ["explained"]
    judge_results = install.execute_sql("SELECT result FROM evaluation_verdict WHERE evaluator = 'judge' AND current")
    assert judge_results == [("pass",)] * 3
    assert len(answered_requests) == 2 * 3


def test_broker_messages_contain_no_text_and_timers_survive_broker_loss(make_install, redis):
    client = pytest.importorskip("redis").Redis(port=redis.port)
    install = make_install("postgresql")
    install.serve()
    install.http.headers["Authorization"] = (
        "Bearer " + install.run("create_api_key", "k", "--scope", "admin").stdout.strip()
    )
    install.send_turns(build_turn_json(conversation="flushed"))
    messages = [json.loads(message)["headers"] for message in client.lrange("compass:live", 0, -1)]
    assert sorted((headers["task"], headers["argsrepr"]) for headers in messages) == [
        ("explain", "()"),
        ("judge", "()"),
    ]
    client.delete("compass:live")

    redis.stop()
    install.send_turns(build_turn_json(conversation="broker-down"))
    redis.start()
    install.spawn("worker")
    wait_until_explained(install, "flushed", 1)
    wait_until_explained(install, "broker-down", 1)


def test_worker_ignores_messages_with_the_first_release_task_names(make_install):
    install = make_install("postgresql").start()
    install.send_turns(build_turn_json(conversation="before"))
    publish_messages = (
        "from compass.celery import app\n"
        "for queue in ('compass', 'live'):\n"
        "    app.send_task('conversations.timers.tasks.wake_timers', [[1, 2]], queue=queue)\n"
        "    app.send_task('evaluation.tasks.advance_run', [1], queue=queue)\n"
    )
    install.run("shell", "-c", publish_messages)
    install.send_turns(build_turn_json(conversation="after"))
    wait_until_explained(install, "before", 1)
    wait_until_explained(install, "after", 1)


def test_serve_and_worker_survive_losing_postgresql_during_startup(make_install):
    install = make_install("postgresql")
    blocked = "FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()"
    with psycopg.connect(install.env["DATABASE_URL"], autocommit=True) as database:
        database.execute("SELECT pg_advisory_lock(%s, %s)", MIGRATION_LOCK_KEY)
        processes = [install.spawn("serve", "--port", install.port), install.spawn("worker")]

        def list_blocked_pids():
            assert [process.poll() for process in processes] == [None, None], install.log
            return {pid for (pid,) in database.execute(f"SELECT pid {blocked}")}

        wait_until(lambda: len(list_blocked_pids()) == 2, timeout=120)
        terminated_pids = list_blocked_pids()
        database.execute(f"SELECT pg_terminate_backend(pid) {blocked}")
        wait_until(lambda: len(list_blocked_pids() - terminated_pids) == 2)
