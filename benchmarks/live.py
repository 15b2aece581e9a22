"""Measure live traffic: Why latency after the debounce, intake latency, and throughput with a slow model."""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from itertools import cycle, islice

from benchmarks.measurement import (
    calculate_percentile,
    create_temporary_install,
    parse_args_with_vendors,
    print_table,
    require_shared_path,
)
from conversations.parsers.transcripts import read_tau_bench
from tests.support.claude import ScriptedClaude, build_grounded_response
from tests.support.polling import wait_until
from tests.support.turns import build_turn_json

AIRLINE_PATH = "data/tau-bench-airline/gpt-4o-airline.json"
DEBOUNCE_SECONDS = 10
BULK_PROGRESS_SQL = """
    SELECT (SELECT count(*) FROM conversations_message WHERE is_imported AND rationale_at IS NOT NULL),
           (SELECT count(*) FROM evaluation_attempt WHERE conversation_id IS NOT NULL)
"""


def iter_airline_turn_bodies(turn_count):
    """Yield `turn_count` airline turns as request bodies, interleaving 20 conversations at a time."""
    records = json.loads(require_shared_path(AIRLINE_PATH).read_text())
    pending_conversations = (read_tau_bench(record, "live", f"{index}-") for index, record in enumerate(cycle(records)))
    active_conversations = list(islice(pending_conversations, 20))
    for index in islice(cycle(range(20)), turn_count):
        active_conversations[index] = active_conversations[index] or next(pending_conversations)
        yield active_conversations[index].pop(0).model_dump_json(exclude_defaults=True)


def measure_steady_traffic(vendor, seconds, *, with_bulk_work, rate=50):
    bodies = list(iter_airline_turn_bodies(seconds * rate))
    with create_temporary_install(vendor, COMPASS_DEBOUNCE_SECONDS=DEBOUNCE_SECONDS) as install:
        install.start()
        install.send_turns(build_turn_json())
        install.wait_until_settled()
        bulk_processes = start_bulk_work(install) if with_bulk_work else []
        initial_counts, started_at = install.execute_sql(BULK_PROGRESS_SQL)[0], time.perf_counter()

        def send_turn(index):
            # Measure from the scheduled time, to avoid coordinated omission when the server stalls.
            due_at = started_at + index / rate
            time.sleep(max(0, due_at - time.perf_counter()))
            headers = {"Content-Type": "application/json"}
            install.http.post("/api/v1/turns/", content=bodies[index], headers=headers).raise_for_status()
            return (time.perf_counter() - due_at) * 1000

        with ThreadPoolExecutor(16) as pool:
            latencies = list(pool.map(send_turn, range(len(bodies))))
        bulk_rates = [
            (final_count - initial_count) / seconds
            for final_count, initial_count in zip(
                install.execute_sql(BULK_PROGRESS_SQL)[0], initial_counts, strict=True
            )
        ]
        assert all(process.poll() is None for process in bulk_processes), (
            "the bulk work ended early:\n" + install.log[-2000:]
        )
        install.wait_until_settled(timeout=300, interval=1)
        live_ids_sql = "SELECT id FROM conversations_conversation WHERE origin = 'live'"
        reply_filter_sql = (
            f"conversations_message WHERE conversation_id IN ({live_ids_sql}) AND role = 'assistant' AND rationale_at"
        )
        assert install.execute_sql(f"SELECT count(*) FROM {reply_filter_sql} IS NULL") == [(0,)]
        timestamp_rows = install.execute_sql(
            """SELECT max(m.rationale_at), c.last_active_at FROM conversations_message m
               JOIN conversations_conversation c ON c.id = m.conversation_id
               WHERE c.origin = 'live' AND m.rationale_at IS NOT NULL GROUP BY c.id"""
        )
    delays = [
        (parse_timestamp(explained_at) - parse_timestamp(last_active_at)).total_seconds() - DEBOUNCE_SECONDS
        for explained_at, last_active_at in timestamp_rows
    ]
    return (
        calculate_percentile(latencies, 0.5),
        calculate_percentile(latencies, 0.95),
        f"{calculate_percentile(delays, 0.95):.2f}",
        *bulk_rates,
    )


def start_bulk_work(install):
    for copy_index in range(14):
        install.run("import_conversations", require_shared_path(AIRLINE_PATH), "--agent", f"history-{copy_index}")
    cases = [
        {"id": f"case-{index}", "turns": [f"Echo {index}"], "expected": "Echoes.", "checks": [{"contains": "Echo"}]}
        for index in range(5000)
    ]
    (batch := install.home / "batch.json").write_text(json.dumps({"slug": "echo", "cases": cases}))
    processes = [
        install.spawn("backfill_rationales", "--apply", "--limit", 10**6),
        install.spawn(
            "run_batch", batch, "--target", "benchmarks.live:echo_message", "--agent", "echo", "--attempts", 10
        ),
    ]
    for progress_sql in (
        "evaluation_attempt WHERE conversation_id IS NOT NULL",
        "rationale_grounding LIMIT 1 OFFSET 1",
    ):
        wait_until(partial(install.execute_sql, f"SELECT 1 FROM {progress_sql}"), timeout=120, interval=0.2)
    return processes


def echo_message(request):
    return request["messages"][-1]["content"]


def parse_timestamp(value):
    return value if isinstance(value, datetime) else datetime.fromisoformat(value)


def measure_slow_model(vendor, reply_count=300):
    with (
        ScriptedClaude() as claude,
        create_temporary_install(vendor, COMPASS_DEBOUNCE_SECONDS=0.1, **claude.settings) as install,
    ):
        claude.respond, claude.delay = build_grounded_response, 2
        install.start().send_turns(build_turn_json())
        count_explained = lambda: install.execute_sql("SELECT count(*) FROM rationale_grounding")[0][0]  # noqa: E731
        wait_until(count_explained)
        started_at = time.perf_counter()
        install.send_turns([build_turn_json(conversation=f"slow-{index}") for index in range(reply_count)])
        wait_until(lambda: count_explained() > reply_count, timeout=300, interval=0.2)
        return reply_count / (time.perf_counter() - started_at)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    options = parse_args_with_vendors(parser)
    vendors = options.vendors
    rows = [
        [
            vendor,
            "a backfill and a run" if with_bulk_work else "nothing",
            *measure_steady_traffic(vendor, options.seconds, with_bulk_work=with_bulk_work),
        ]
        for vendor in vendors
        for with_bulk_work in (False, True)
    ]
    latency_headers = ["record p50 ms", "record p95 ms", "Why after the debounce, p95 s"]
    print_table(
        ["database", "beside it", *latency_headers, "backfill, replies a second", "run, attempts a second"], rows
    )
    print_table(
        ["database", "replies a second at 2 s a call"], [[vendor, measure_slow_model(vendor)] for vendor in vendors]
    )


if __name__ == "__main__":
    main()
