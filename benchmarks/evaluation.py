"""Compare attempts per second with Inspect: `python -m benchmarks.evaluation`.

Both tools get 1,000 cases, three attempts each, an instant target and one text check, and are timed as whole
commands, start-up included.
"""

import argparse
import json
import statistics
from types import SimpleNamespace

from benchmarks.measurement import create_temporary_install, print_table, run_measured
from benchmarks.peers.environments import prepare_environment

CASE_COUNT, ATTEMPT_COUNT = 1000, 3

TARGET_SOURCE = """
def respond(request):
    return "The answer is " + request["messages"][-1]["content"].split()[-1]
"""

INSPECT_SCRIPT = f"""
import sys, time
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import match

def respond(messages, *_):
    output = ModelOutput.from_content("mockllm/model", "The answer is " + messages[-1].text.split()[-1])
    output.usage = ModelUsage(input_tokens=5, output_tokens=5, total_tokens=10)
    return output

samples = [Sample(f"Repeat {{index}}", target=str(index)) for index in range({CASE_COUNT})]
task = Task(samples, scorer=match(), epochs={ATTEMPT_COUNT})
model = get_model("mockllm/model", custom_outputs=respond)
[log] = eval(task, model, display="none", ctl_server=False, log_dir=sys.argv[1])
assert log.results.completed_samples == {CASE_COUNT * ATTEMPT_COUNT}
assert log.results.scores[0].metrics["accuracy"].value == 1
"""


def measure_compass(vendor, case_count=CASE_COUNT):
    with create_temporary_install(vendor) as install:
        batch = [
            {"id": index, "turns": [f"Repeat {index}"], "checks": [{"contains": index}]} for index in range(case_count)
        ]
        (install.home / "batch.json").write_text(json.dumps(batch))
        (install.home / "agent.py").write_text(TARGET_SOURCE)
        install.run("migrate")
        target = f"{install.home / 'agent.py'}:respond"
        result = run_measured(
            install, "run_batch", install.home / "batch.json", "--target", target, "--attempts", ATTEMPT_COUNT, "--json"
        )
        assert json.loads(result.stdout)["passed"] == case_count * ATTEMPT_COUNT
        return case_count * ATTEMPT_COUNT / result.seconds, result.peak_mib


def measure_inspect():
    python = prepare_environment("inspect") / "bin/python"
    with create_temporary_install() as scratch:
        script = SimpleNamespace(env=scratch.env, build_command=lambda: [python, "-c", INSPECT_SCRIPT, scratch.home])
        result = run_measured(script)
        return CASE_COUNT * ATTEMPT_COUNT / result.seconds, result.peak_mib


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    round_count = parser.parse_args().rounds
    tools = {
        "Inspect": measure_inspect,
        "Compass, SQLite": lambda: measure_compass("sqlite"),
        "Compass, PostgreSQL": lambda: measure_compass("postgresql"),
    }
    rounds = [{name: measure() for name, measure in tools.items()} for _ in range(round_count)]
    medians = {
        name: [statistics.median(round_results[name][column] for round_results in rounds) for column in (0, 1)]
        for name in tools
    }
    medians["Compass, SQLite, ten times the cases"] = measure_compass("sqlite", 10 * CASE_COUNT)
    rows = [[name, rate, rate / medians["Inspect"][0], peak_mib] for name, (rate, peak_mib) in medians.items()]
    print_table(["tool", "attempts a second", "times Inspect's", "peak MiB"], rows)


if __name__ == "__main__":
    main()
