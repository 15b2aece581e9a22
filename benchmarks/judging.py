"""Measure the CPU cost of judging live turns with the default criteria: `python -m benchmarks.judging`.

The airline conversations arrive one turn at a time, and their timers come due in batches of a given size. The CPU
time covers the whole task up to the deletion of the timers, including SQL statements and commits.
"""

import json
import time
from itertools import zip_longest

import benchmarks.in_process  # noqa: F401  # isort: skip
from django.conf import settings
from django.db import connection

from benchmarks.measurement import print_table, require_shared_path
from conversations.db.batching import iter_batches
from conversations.db.schema import migrate_if_pending
from conversations.ingestion.service import record_turns
from conversations.models import Timer
from conversations.parsers.transcripts import read_tau_bench
from evaluation.tasks import judge_due_conversations
from rationale.tasks import explain_due_conversations

CONVERSATION_COUNT = 40
VERDICT_BYTES_SQL = """
    SELECT sum(pgsize) FROM dbstat JOIN sqlite_master USING (name)
    WHERE tbl_name IN ('evaluation_verdict', 'evaluation_snapshot')
"""


def measure_judging(records, batch_size):
    """Return the turn count and the CPU-seconds spent judging. As in live traffic, each reply is explained first."""
    conversations = [read_tau_bench(record, "airline", f"{batch_size}-") for record in records]
    turn_count, seconds = 0, 0.0
    for concurrent_turns in zip_longest(*conversations):
        for batch in iter_batches(filter(None, concurrent_turns), batch_size):
            record_turns(batch)
            explain_due_conversations()
            started_at = time.process_time()
            judge_due_conversations()
            seconds += time.process_time() - started_at
            turn_count += len(batch)
    assert not Timer.objects.exists()
    return turn_count, seconds


def main():
    records = json.loads(require_shared_path("data/tau-bench-airline/gpt-4o-airline.json").read_bytes())[
        :CONVERSATION_COUNT
    ]
    migrate_if_pending()
    settings.COMPASS_DEBOUNCE_SECONDS = 0
    results = {batch_size: measure_judging(records, batch_size) for batch_size in (1, 10, 40)}
    [verdict_bytes] = connection.cursor().execute(VERDICT_BYTES_SQL).fetchone()
    rows = [
        [batch_size, turn_count, 1000 * seconds / turn_count] for batch_size, (turn_count, seconds) in results.items()
    ]
    print_table(["conversations due together", "turns", "CPU ms a turn"], rows)
    total_turn_count = sum(turn_count for turn_count, _ in results.values())
    print(f"Verdicts and snapshots take {verdict_bytes // total_turn_count:,} bytes a turn.")


if __name__ == "__main__":
    main()
