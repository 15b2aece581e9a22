"""Measure the import time of each real data file, and chat latency through the API with all of them loaded."""

import statistics
import sys
import time

from benchmarks.measurement import (
    calculate_percentile,
    create_temporary_install,
    measure_memory_mib,
    print_table,
    require_shared_path,
    run_measured,
)

MAPPING_BY_FILE_PATTERN = {
    "illinois-teacher-salaries/*.xlsx": "illinois-teacher-salaries",
    "nces-elsi-districts/*.csv": "nces-elsi",
    "census-saipe-districts/*.xls": "census-saipe",
}
# Each round substitutes different values, so that no question repeats.
DISTRICTS = ["Peoria", "Rockford", "Quincy", "Decatur", "Alton", "Waukegan", "Elmhurst", "Cicero", "Danville", "Urbana"]
STATES = ["Texas", "Ohio", "California", "Maine", "Iowa", "New York", "Utah", "Georgia", "Oregon", "Michigan"]
CONVERSATIONS = {
    "lookup and follow-ups": [
        "What does {district} pay a new teacher?",
        "And with a master's?",
        "How has it changed since 2021-22?",
    ],
    "misspelt and chatty": ["Hi, I'm writing a story. whats the strating salry in {district}e these days?"],
    "comparison": ["Compare {district} with Evanston 65", "Compare {district} with districts of its size"],
    "Illinois ranking": [
        "The {limit} lowest starting salaries among districts with over 3,000 students",
        "What about the second one?",
    ],
    "Illinois count": ["How many districts start above ${thousands}k?"],
    "ranking by change": ["Which {limit} districts raised starting pay the most since 2021-22?"],
    "national lookup": ["How much does {district} in Illinois spend per pupil?"],
    "national ranking": ["Top {limit} districts by spending per pupil", "only in {state}"],
    "national count and median": [
        "How many districts spend more than ${thousands},000 per pupil?",
        "Median spending per pupil in {state}",
    ],
}
LONG_TABLES = {"100 rows": "Top 100 starting salaries", "873 rows": "Rank all districts by starting salary"}


def time_conversation(install, turns):
    """Send `turns` as one conversation, and yield each response's latency in milliseconds."""
    conversation_id = None
    for turn in turns:
        started_at = time.perf_counter()
        response = install.http.post("/api/v1/chat/", json={"message": turn, "conversation": conversation_id})
        yield (time.perf_counter() - started_at) * 1000
        assert response.status_code == 201, response.text
        assert response.json()["reply"]["artifacts"], (turn, response.json()["reply"]["content"])
        conversation_id = response.json()["conversation"]


def build_latency_row(name, latencies):
    return [name, len(latencies), statistics.median(latencies), calculate_percentile(latencies, 0.95)]


def main(vendor):
    with create_temporary_install(vendor) as install:
        install.run("migrate")
        import_rows = [
            [path.name, *run_measured(install, "import_dataset", path, "--mapping", mapping)[:2]]
            for pattern, mapping in MAPPING_BY_FILE_PATTERN.items()
            for path in sorted(require_shared_path("data").glob(pattern))
        ]
        print_table(["import_dataset", "seconds", "peak MiB"], import_rows)
        install.start()
        [first_latency] = time_conversation(install, ["What does Springfield pay a new teacher?"])
        latencies_by_name = {name: [] for name in CONVERSATIONS}
        for index, (district, state) in enumerate(zip(DISTRICTS, STATES, strict=True)):
            for name, turns in CONVERSATIONS.items():
                substitutions = {"district": district, "state": state, "limit": 3 + index, "thousands": 45 + index}
                latencies_by_name[name] += time_conversation(install, [turn.format(**substitutions) for turn in turns])
        rows = [build_latency_row(name, samples) for name, samples in latencies_by_name.items()]
        rows.append(
            build_latency_row(
                "**all of these**", [value for samples in latencies_by_name.values() for value in samples]
            )
        )
        rows += [
            build_latency_row(f"a table of {name}", list(time_conversation(install, [turn] * 3)))
            for name, turn in LONG_TABLES.items()
        ]
        rows.append(build_latency_row("the first, which loads the catalog", [first_latency]))
        print_table([f"answer, {vendor}", "answers", "median ms", "p95 ms"], rows)
        print(f"Server memory: {measure_memory_mib(install.processes[0].pid):.0f} MiB")
        print(f"`ask` in a terminal: {run_measured(install, 'ask', 'What does Peoria pay?').seconds:.1f} s")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "sqlite")
