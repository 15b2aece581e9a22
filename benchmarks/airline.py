"""Import the 200 real airline conversations and explain every reply, with the commands that a user would run."""

import json

from benchmarks.measurement import (
    create_temporary_install,
    measure_directory_bytes,
    print_table,
    require_shared_path,
    run_measured,
)


def find_source_text(citation, case_file):
    """Return the text that `citation` refers to, using only the exported `case_file` and no Compass code."""
    traces = {trace["trace_id"]: trace for trace in case_file["traces"]}
    if citation["source"] == "prompt":
        return traces[citation["source_id"]]["system_prompt"]
    if citation["source"] == "message":
        return next(
            message["content"] for message in case_file["messages"] if message["external_id"] == citation["source_id"]
        )
    trace_id, _, step_number = citation["source_id"].rpartition("/")
    value = traces[trace_id]["steps"][int(step_number) - 1][citation["part"]]
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_quote_at_offsets(citation, case_file):
    return (
        citation["quote"]
        and find_source_text(citation, case_file)[citation["start"] : citation["end"]] == citation["quote"]
    )


def main():
    path = require_shared_path("data/tau-bench-airline/gpt-4o-airline.json")
    commands = [
        ("import_conversations", path, "--agent", "airline", "--json"),
        ("backfill_rationales", "--apply", "--json"),
    ]
    with create_temporary_install() as install:
        first_results = [run_measured(install, *command) for command in commands]
        exported = run_measured(install, "export_conversations")
        repeat_results = [run_measured(install, *command) for command in commands]
        is_unchanged = run_measured(install, "export_conversations").stdout == exported.stdout
        disk_bytes = measure_directory_bytes(install.home, "compass.sqlite3*")
    names = ["import", "backfill", "import again", "backfill again"]
    rows = [
        (name, result.seconds, result.peak_mib, result.stdout.strip())
        for name, result in zip(names, first_results + repeat_results, strict=True)
    ]
    print_table(
        ["command", "seconds", "peak MiB", "result"], [*rows, ("export", exported.seconds, exported.peak_mib, "")]
    )

    case_files = [json.loads(line) for line in exported.stdout.splitlines()]
    whys = [
        (message["why"], case_file) for case_file in case_files for message in case_file["messages"] if message["why"]
    ]
    explained = [(why, case_file) for why, case_file in whys if why["state"] == "explained"]
    verified_count = sum(
        bool(why["citations"]) and all(is_quote_at_offsets(citation, case_file) for citation in why["citations"])
        for why, case_file in explained
    )
    print(f"{sum(bool(why['at']) for why, _ in whys)} of {len(whys)} replies visited, {len(explained)} explained.")
    print(
        f"{verified_count} explanations have every citation at its offsets. Repeating changed nothing: {is_unchanged}."
    )
    print(f"Disk: {disk_bytes / sum(len(case_file['traces']) for case_file in case_files) / 1000:.1f} KB a turn.")


if __name__ == "__main__":
    main()
