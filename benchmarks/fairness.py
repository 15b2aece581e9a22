"""Measure one agent's Why latency, and the server's memory, beside three other agents' heavy work.

python -m benchmarks.fairness [--size sqlite|postgresql] [--keyless] [--turns 10000] [--seconds 40]

It exits 1 if a Why comes more than 3 s after its debounce, or if a process peaks at 400 MB or more.
"""

import argparse
import json
import random
import re
import sys
import time
from pathlib import Path

from benchmarks.live import parse_timestamp
from benchmarks.measurement import create_temporary_install, parse_args_with_vendors, print_table
from tests.support.claude import ScriptedClaude, build_grounded_response
from tests.support.polling import wait_until
from tests.support.turns import build_turn_json

MAX_DELAY_SECONDS, MAX_PEAK_MB = 3, 400
DEBOUNCE_SECONDS, DEBOUNCE_MAX_SECONDS = 2, 10
SLOW_CALL_COUNT, SLOW_CALL_SECONDS, SLOW_MARKER = 40, 30, "Quokka"
RESULT_BYTES = 5_000_000
TURNS_PER_REQUEST = 500
REPLIES_SQL = """
    SELECT m.created_at, m.rationale_at FROM conversations_message m JOIN conversations_agent a ON a.id = m.agent_id
    WHERE a.slug = '{}' AND m.role = 'assistant' AND m.rationale_at IS NOT NULL
"""


def respond_slowly_to_marker(request):
    time.sleep(SLOW_CALL_SECONDS if SLOW_MARKER in json.dumps(request) else 0.1)
    return build_grounded_response(request)


def build_numbers_turn():
    generator, turn = random.Random(1), build_turn_json(conversation="numbers", agent="numbers")
    numbers = [generator.randrange(10_000, 100_000) for _ in range(RESULT_BYTES // len("12345,"))]
    turn["trace"]["steps"].insert(1, {"type": "tool_call", "name": "export", "output": numbers})
    turn["messages"][1]["content"] += f" The total is ${sum(numbers):,}."
    return turn


def build_long_turn(number):
    turn = build_turn_json(number, "long", "long", f"Unit {number}B is open Tuesday at 10:30 AM.")
    turn["messages"][0]["content"] = f"Can I see unit {number}B on Monday?"
    turn["trace"]["steps"][1]["input"] = {"unit": f"{number}B"}
    return turn


def read_peak_mb(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


def measure_fairness(vendor, options):
    """Return the other agent's Why delays after the debounce, the highest peak of memory, and counts of other Whys."""
    with (
        ScriptedClaude() as claude,
        create_temporary_install(
            vendor,
            COMPASS_DEBOUNCE_SECONDS=DEBOUNCE_SECONDS,
            COMPASS_DEBOUNCE_MAX_SECONDS=DEBOUNCE_MAX_SECONDS,
            COMPASS_DAILY_SPEND_CAP=10_000,
            **({} if options.keyless else claude.settings),
        ) as install,
    ):
        claude.respond = respond_slowly_to_marker
        install.start().send_turns(build_turn_json())
        install.wait_until_settled(timeout=120)
        for start in range(0, options.turns, TURNS_PER_REQUEST):
            install.send_turns(list(map(build_long_turn, range(start, min(start + TURNS_PER_REQUEST, options.turns)))))
        slow_reply = f"{SLOW_MARKER}! The first opening is Tuesday at 10:30 AM."
        install.send_turns(
            [build_turn_json(1, f"slow-{index}", "slow", slow_reply) for index in range(SLOW_CALL_COUNT)]
        )
        install.send_turns(build_numbers_turn())
        started_at = time.monotonic()
        for second in range(options.seconds):
            time.sleep(max(0, started_at + second - time.monotonic()))
            install.send_turns(build_turn_json(1, f"other-{second}", "other"))
            long_turn = build_long_turn(options.turns + second)
            install.send_turns({**long_turn, "trace": None})
            install.send_turns({**long_turn, "messages": []})

        def list_explained(agent):
            return install.execute_sql(REPLIES_SQL.format(agent))

        wait_until(lambda: len(list_explained("other")) == options.seconds and list_explained("numbers"), 120, 0.5)
        delays = [
            (parse_timestamp(explained_at) - parse_timestamp(created_at)).total_seconds() - DEBOUNCE_SECONDS
            for created_at, explained_at in list_explained("other")
        ]
        assert "Traceback" not in install.log, install.log[-3000:]
        return sorted(delays), max(map(read_peak_mb, install.processes)), len(list_explained("long"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keyless", action="store_true", help="use no model, so that all work is computation")
    parser.add_argument("--turns", type=int, default=10_000, help="the long conversation's turns at the start")
    parser.add_argument("--seconds", type=int, default=40)
    options = parse_args_with_vendors(parser)
    results = {vendor: measure_fairness(vendor, options) for vendor in options.vendors}
    print_table(
        ["database", "Why after the debounce, median s", "worst s", "peak MB", "Whys of the long conversation"],
        [[vendor, delays[len(delays) // 2], delays[-1], *rest] for vendor, (delays, *rest) in results.items()],
    )
    sys.exit(any(delays[-1] > MAX_DELAY_SECONDS or peak_mb >= MAX_PEAK_MB for delays, peak_mb, _ in results.values()))


if __name__ == "__main__":
    main()
