"""Measure Compass and its peers on the same workloads in one run, with ratios against the best peer.

All products run one load before the next load starts, so that drift in machine speed affects them equally.
"""

import argparse
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from statistics import median

from benchmarks.measurement import MIB, measure_directory_bytes, measure_memory_mib, print_table, time_calls_ms
from benchmarks.peers.environments import prepare_environment
from benchmarks.peers.loads import build_airline_batches, build_long_prompt_batches, load_generator
from benchmarks.peers.servers import Compass, CompassWithoutDebounce, MLflow, Phoenix, SmallMLflow
from tests.support.polling import wait_until

SERVER_CLASSES = (Phoenix, MLflow, Compass, SmallMLflow)
LONG_PROMPT_TURN_COUNT = 500
# Intake is repeated on new installs until it has taken this long in total, and the median is reported.
MIN_INTAKE_SECONDS = 8
READ_ROUND_COUNT = 20
RATE_LABEL = "spans a second until readable"


def time_intake(server, batches):
    """Send `batches`, and return the seconds until they are readable."""
    turn_count, started_at = sum(batch.turns for batch in batches), time.perf_counter()
    report = load_generator.send_batches(f"{server.url}/v1/traces", batches, headers=server.headers)
    assert report["spans_acknowledged"] == report["spans_sent"], report
    wait_until(lambda: server.is_readable(turn_count, report["spans_sent"]), timeout=900, interval=0.1)
    return time.perf_counter() - started_at


def measure_span_rate(create_server, batches, durations):
    while sum(durations) < MIN_INTAKE_SECONDS:
        with create_server() as server:
            server.wait_until_idle()
            durations = [*durations, time_intake(server, batches)]
    return sum(batch.spans for batch in batches) / median(durations)


def measure_intake(server, batches):
    """Return the intake time in seconds, and the kilobytes per turn once background work has finished."""
    server.wait_until_idle()
    initial_bytes, seconds = server.measure_stored_bytes(), time_intake(server, batches)
    server.wait_until_settled()
    return seconds, (server.measure_stored_bytes() - initial_bytes) / sum(batch.turns for batch in batches) / 1000


# Each experiment yields (server class, metric, value, target). The target is the required ratio to the best peer.


def run_default_load(server_factories, turn_count):
    batches, servers = load_generator.build_batches(turn_count), {}
    with ExitStack() as stack:
        for server_class, create_server in server_factories.items():
            server = servers[server_class] = stack.enter_context(create_server())
            server.wait_until_idle()
            yield server_class, "install, MiB", measure_directory_bytes(server.bin.parent) / MIB, 3
            yield server_class, "idle memory, MiB", measure_memory_mib(server.process.pid), 3
            yield server_class, "seconds to healthy, first start", server.start_seconds, 3
            seconds, kilobytes = measure_intake(server, batches)
            server.stop()
            yield server_class, "KB a turn, 6 KB prompt", kilobytes, 3
            yield server_class, f"{RATE_LABEL}, OpenInference", measure_span_rate(create_server, batches, [seconds]), 5
        for server_class, server in servers.items():
            server.start()
            yield server_class, "seconds to healthy, restart", server.start_seconds, 3
            server.wait_until_idle()
        yield from time_reads(servers)


def time_reads(servers):
    """Time reads in interleaved rounds, so that a temporary slowdown of the machine affects every product."""
    reads = {
        (server_class, *metric): read
        for server_class, server in servers.items()
        for metric, read in build_reads(server).items()
    }
    durations = defaultdict(list)
    for _ in range(READ_ROUND_COUNT):
        for name, read in reads.items():
            durations[name] += time_calls_ms(read, repeat_count=3)
    for (server_class, metric, target), samples in durations.items():
        yield server_class, f"ms to {metric}", median(samples), target


def build_reads(server):
    read_case_file, read_full_conversation = (
        server.build_conversation_reader("conv-1-7"),
        partial(server.read_full_conversation, "conv-1-7"),
    )
    assert read_case_file() == read_full_conversation() == 25
    return {
        ("list the newest 50", 2): server.list_newest,
        ("open a conversation of 25 spans", 3): read_case_file,
        ("find it by the sender's id and read every payload", 3): read_full_conversation,
        ("search for a rare word", 5): partial(server.search_word, load_generator.rare_word(1)),
    }


def run_genai_load(server_factories, turn_count):
    batches = load_generator.build_batches(turn_count, convention="genai")
    for server_class, create_server in server_factories.items():
        yield server_class, f"{RATE_LABEL}, GenAI", measure_span_rate(create_server, batches, []), 5


def run_airline_load(server_factories, turn_count):
    batches = build_airline_batches()
    for server_class, create_server in server_factories.items():
        with create_server() as server:
            seconds, kilobytes = measure_intake(server, batches)
        yield server_class, f"{RATE_LABEL}, real conversations", measure_span_rate(create_server, batches, [seconds]), 5
        yield server_class, "KB a turn, real conversations", kilobytes, 3


def run_long_prompt_load(server_factories, turn_count):
    batches = build_long_prompt_batches(LONG_PROMPT_TURN_COUNT)
    for server_class, create_server in server_factories.items():
        with create_server() as server:
            yield (
                server_class,
                "KB a turn, 90 KB prompt that differs on every turn",
                measure_intake(server, batches)[1],
                20,
            )


EXPERIMENTS = {
    "usual": run_default_load,
    "genai": run_genai_load,
    "real": run_airline_load,
    "long-prompt": run_long_prompt_load,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=2000, help="of the generated loads with a 6 KB prompt")
    parser.add_argument("--loads", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    options = parser.parse_args()
    turn_count, directories = (
        options.turns,
        {name: prepare_environment(name) for name in {server_class.environment for server_class in SERVER_CLASSES}},
    )
    server_factories, results = (
        {server_class: partial(server_class, directories[server_class.environment]) for server_class in SERVER_CLASSES},
        defaultdict(dict),
    )
    for name in options.loads:
        for server_class, metric, value, target in EXPERIMENTS[name](server_factories, turn_count):
            results[metric, target][server_class] = value
            print(f"{server_class.name}: {value:,.1f} {metric}", flush=True)
    peers, rows = [server_class for server_class in SERVER_CLASSES if server_class is not Compass], []
    for (metric, target), value_by_class in results.items():
        compass_value, peer_values = value_by_class[Compass], [value_by_class[peer] for peer in peers]
        ratio = compass_value / max(peer_values) if metric.startswith(RATE_LABEL) else min(peer_values) / compass_value
        rows.append(
            [
                metric,
                compass_value,
                *peer_values,
                f"{ratio:.1f}x",
                f"{target}x" + ("" if ratio >= target else ", missed"),
            ]
        )
    print_table(["work", "Compass", *(peer.name for peer in peers), "against the best peer", "target"], rows)
    rate = measure_span_rate(
        partial(CompassWithoutDebounce, directories["compass"]), load_generator.build_batches(turn_count), []
    )
    print(f"Compass with no debounce, until every Why and verdict is stored too: {rate:,.0f} spans a second.")


if __name__ == "__main__":
    main()
