"""Measure the time and peak memory of every non-server command, on an install and on one ten times as large.

Each install is built by the commands that are measured, from the airline conversations of tau-bench.
"""

import argparse
import json
import os
import resource
from base64 import b64encode
from itertools import cycle, islice

from benchmarks.measurement import (
    create_temporary_install,
    parse_args_with_vendors,
    print_table,
    require_shared_path,
    run_measured,
)
from tests.support.install import REPOSITORY_ROOT
from tests.support.webhook import WebhookReceiver

AIRLINE_PATH = "data/tau-bench-airline/gpt-4o-airline.json"
# Large enough to fill each command's batches and caches, so that any further increase is growth with the input.
CONVERSATION_COUNT = 200
SERVER_COMMANDS = {"serve", "demo", "worker"}
APPS = ("compass", "conversations", "evaluation", "rationale")
# A peak that is within this factor of the small install's counts as flat.
MEMORY_TOLERANCE = 1.1
NO_LIMIT = 10**7
AIRLINE_CONVERSATIONS_SQL = (
    "conversations_conversation JOIN conversations_agent agent ON agent.id = agent_id AND slug = 'airline'"
)


class Measurements(dict):
    """Results keyed by (command, note). The note distinguishes two measurements of one command."""

    def run(self, install, command, *arguments, note="", output=None):
        result = run_measured(install, command, *arguments, output=output)
        self[command, note] = result
        return json.loads(result.stdout) if "--json" in arguments else None


def write_airline_records(path, record_count):
    """Write `record_count` tau-bench records to `path` as JSON lines, repeating them under new task IDs."""
    records = json.loads(require_shared_path(AIRLINE_PATH).read_bytes())
    with path.open("w") as file:
        for index, record in enumerate(islice(cycle(records), record_count)):
            print(json.dumps({**record, "task_id": index}), file=file)
    return path


def measure_import_commands(measurements, install, conversation_count):
    """Import, explain and judge `conversation_count` conversations. Return the message count."""
    measurements.run(install, "migrate")
    source = write_airline_records(install.home / "airline.jsonl", conversation_count)
    imported = measurements.run(install, "import_conversations", source, "--agent", "airline", "--json")
    explained = measurements.run(install, "backfill_rationales", "--apply", "--limit", NO_LIMIT, "--json")
    judged = measurements.run(install, "judge_conversations", "--limit", NO_LIMIT, "--json")
    assert imported["conversations"] == judged["judged"] == conversation_count
    assert explained["explained"] > conversation_count
    assert explained["remaining"] == 0
    return imported["messages"]


def measure_copy_commands(measurements, install, destination, conversation_count):
    """Copy the data of `install` to `destination`, first by export and import, then by backup and restore."""
    export, backup = install.home / "export.jsonl", install.home / "backup"
    with export.open("w") as output:
        measurements.run(install, "export_conversations", output=output)
    destination.run("verify_scorecards")  # Any command creates the tables, and faster than `migrate` does.
    restored = measurements.run(
        destination, "import_conversations", export, "--agent", "airline", "--json", note="an export"
    )
    assert restored["conversations"] == conversation_count
    measurements.run(install, "backup", backup)
    measurements.run(destination, "restore", backup, "--replace", "--new-secret")


def measure_fixed_input_commands(measurements, install):
    """Measure the commands whose input is the same for both install sizes."""
    # Coverage counts only live replies.
    install.execute_sql("UPDATE conversations_conversation SET origin = 'live'")
    install.execute_sql("UPDATE conversations_message SET is_imported = false")
    measurements.run(install, "check_rationale_coverage", "--threshold", 0)
    measurements.run(install, "evaluate_rationales", "--agent", "airline", "--limit", 100)
    measurements.run(install, "create_api_key", "bench", "--scope", "read")
    measurements.run(install, "send_test_alert")
    measurements.run(install, "import_criteria", REPOSITORY_ROOT / "evaluation/criteria/defaults.yaml")
    measurements.run(
        install, "import_batch", REPOSITORY_ROOT / "compass/demo/tours-and-fees.yaml", "--agent", "leasing"
    )
    measurements.run(install, "import_dataset", "sample")
    measurements.run(install, "ask", "The five lowest starting salaries")
    golden_run = measurements.run(install, "run_batch", "golden-v1", "--attempts", 1, "--json")
    measurements.run(install, "publish_scorecard", golden_run["id"])
    measurements.run(install, "verify_scorecards")
    measurements.run(
        install, "import_run", write_airline_records(install.home / "results.jsonl", 50), "--agent", "recorded"
    )


def measure_erasure_commands(measurements, install):
    [(external_id,)] = install.execute_sql(f"SELECT min(external_id) FROM {AIRLINE_CONVERSATIONS_SQL}")
    erased = measurements.run(install, "erase", "--agent", "airline", "--conversation", external_id, "--json")
    assert erased == {"conversations": 1, "files_scrubbed": True}
    install.execute_sql("UPDATE conversations_agent SET retention_days = 1 WHERE slug = 'airline'")
    install.execute_sql(
        "UPDATE conversations_conversation SET started_at = '2020-01-01', last_active_at = '2020-01-01'"
    )
    measurements.run(install, "apply_retention")
    assert install.execute_sql(f"SELECT count(*) FROM {AIRLINE_CONVERSATIONS_SQL}") == [(0,)]


def measure_commands(vendor, conversation_count):
    measurements, secret = Measurements(), b64encode(os.urandom(32)).decode()
    with (
        WebhookReceiver() as receiver,
        create_temporary_install(
            vendor, COMPASS_ALERT_WEBHOOK_URL=receiver.url, COMPASS_ALERT_WEBHOOK_SECRET=secret
        ) as install,
        create_temporary_install(vendor) as destination,
    ):
        message_count = measure_import_commands(measurements, install, conversation_count)
        measure_copy_commands(measurements, install, destination, conversation_count)
        measure_fixed_input_commands(measurements, install)
        measure_erasure_commands(measurements, install)
    return message_count, measurements


def validate_measurements(measurements):
    files = (path for app in APPS for path in (REPOSITORY_ROOT / app).glob("**/management/commands/[a-z]*.py"))
    unmeasured_commands = {path.stem for path in files} - SERVER_COMMANDS - {command for command, _ in measurements}
    assert not unmeasured_commands, f"not measured: {unmeasured_commands}"
    # On Linux, a child's peak RSS starts at its parent's.
    parent_peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    assert all(result.peak_mib > parent_peak_mib for result in measurements.values()), (
        f"a command's peak memory is not above the parent's {parent_peak_mib:.0f} MiB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=CONVERSATION_COUNT, help="in the small install")
    options = parse_args_with_vendors(parser)
    for vendor in options.vendors:
        small_message_count, small_results = measure_commands(vendor, options.conversations)
        large_message_count, large_results = measure_commands(vendor, 10 * options.conversations)
        validate_measurements(small_results)
        rows = []
        for (command, note), small_result in small_results.items():
            large_result = large_results[command, note]
            memory_trend = "grows" if large_result.peak_mib > MEMORY_TOLERANCE * small_result.peak_mib else "flat"
            name = f"`{command}`" + (f" of {note}" if note else "")
            rows.append(
                [
                    name,
                    small_result.seconds,
                    large_result.seconds,
                    small_result.peak_mib,
                    large_result.peak_mib,
                    memory_trend,
                ]
            )
        print_table(
            [
                vendor,
                f"s at {small_message_count:,} messages",
                f"s at {large_message_count:,}",
                "MiB",
                "MiB at ten times",
                "memory",
            ],
            rows,
        )


if __name__ == "__main__":
    main()
