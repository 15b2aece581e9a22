"""Measure OTLP intake through `serve`: spans per second until readable, disk per turn, and durability on `kill -9`."""

import argparse

import psutil

from benchmarks.measurement import create_temporary_install, print_table
from benchmarks.peers.loads import build_airline_batches, load_generator
from conversations.encoding.text import unpack_json

SIZE_QUERIES = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    "postgresql": "SELECT pg_database_size(current_database())",
}
HEADER = ["load", "spans a second", "server CPU, µs a turn", "bytes a turn", "acknowledged", "after kill -9"]


def measure_intake(name, batches, options):
    turn_count = sum(batch.turns for batch in batches)
    with create_temporary_install(options.database) as install:
        server = psutil.Process(install.start().processes[0].pid)
        [(initial_bytes,)], cpu_seconds = (
            install.execute_sql(SIZE_QUERIES[options.database]),
            sum(server.cpu_times()[:2]),
        )
        report = load_generator.send_batches(
            f"{install.url}/v1/traces", batches, 2, {"Authorization": f"Bearer {install.key}"}
        )
        cpu_seconds = sum(server.cpu_times()[:2]) - cpu_seconds
        install.kill()
        [(final_bytes,)] = install.execute_sql(SIZE_QUERIES[options.database])
        stored_span_count = sum(
            len(unpack_json(body)["steps"])
            for (body,) in install.execute_sql("SELECT packed_body FROM conversations_trace")
        )
    # A turn is readable when it is acknowledged.
    span_count = report["spans_acknowledged"]
    return [
        name,
        span_count / report["seconds"],
        1e6 * cpu_seconds / turn_count,
        (final_bytes - initial_bytes) // turn_count,
        span_count,
        stored_span_count,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"turns": 2000, "batch": 20, "prompt-bytes": 6000}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="default %(default)s")
    parser.add_argument("--database", choices=SIZE_QUERIES, default="sqlite")
    options = parser.parse_args()
    loads = {
        convention: load_generator.build_batches(options.turns, options.batch, 1, options.prompt_bytes, convention)
        for convention in ("openinference", "genai")
    }
    loads["one turn a request"] = load_generator.build_batches(options.turns // 4, 1, 1, options.prompt_bytes)
    loads["airline conversations"] = build_airline_batches()
    print_table(HEADER, [measure_intake(name, batches, options) for name, batches in loads.items()])


if __name__ == "__main__":
    main()
