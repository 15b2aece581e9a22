"""Measure CPU-seconds for one new reply, and for a backfill, by conversation length."""

import argparse
import gc
import json
import random
import statistics
import sys
import time

from cachetools import LRUCache
from django.core.management import call_command
from django.utils import timezone

import benchmarks.in_process  # noqa: F401
from benchmarks.measurement import print_table, require_shared_path
from conversations.ingestion.service import record_turns
from conversations.models import Message
from conversations.parsers.transcripts import read_tau_bench
from conversations.schemas import StepType
from evaluation.judging.services import judge_conversations
from evaluation.models import Criterion, Layer
from rationale.backfill import Backfill, BackfillOptions
from rationale.evidence.window import MESSAGE_LIMIT
from rationale.explainers.factory import create_explainer
from rationale.selectors import load_whys
from rationale.services import explain_conversations

# Each is a multiple of the window step, so the timed replies have the largest window that there is.
TURN_COUNTS = (10, 90, 400, MESSAGE_LIMIT // 2, 2_000, 5_000)
BACKFILL_TURN_COUNTS = (400, 2_000, 5_000)
RECORDED_REPLY_COUNT = 6
# The question and the reply of each invented turn, and the receipt status that its last value must get.
INVENTED_TURNS = [
    ("Is there a fee?", "The fee is $8,937.41, under reference QZ-70413.", {"unsupported", "unverifiable"}),
    ("I paid $1,310.25 and $458.50. What is that in all?", "$1,310.25 and $458.50 make $1,768.75.", {"computed"}),
]


def build_turns(records, turn_count, has_tool_calls):
    """Join the airline conversations into one of `turn_count` turns, each of a question and a reply."""
    turns, generator = [], random.Random(0)
    for copy_index, record in enumerate(records * 5):
        for turn in read_tau_bench(record, "airline", f"{copy_index}-"):
            if not (turn.trace and [message.is_reply for message in turn.messages] == [False, True]):
                continue
            # Unique padding and a changing prompt line keep a repeated text from being parsed only once.
            padding = " " * (copy_index // len(records))
            turn.trace.system_prompt = f"Request {generator.getrandbits(32):x}.\n{turn.trace.system_prompt}"
            turn.trace.steps = [step for step in turn.trace.steps if has_tool_calls or step.type != StepType.TOOL_CALL]
            for step in turn.trace.steps:
                step.output = step.output and step.output + padding
            for message in turn.messages:
                message.external_id += f"-{copy_index}"
                message.content += padding
            turns.append(turn)
            if len(turns) == turn_count:
                return turns
    raise ValueError(f"The records hold fewer than {turn_count} turns.")


def store_turns(turns, agent):
    recorded = record_turns([turn.model_copy(update={"agent": agent, "conversation": "long"}) for turn in turns])
    return recorded.turns[-1].conversation


def clear_caches():
    """Empty the caches of results derived from recorded text. Word lists, which load once, stay."""
    modules = [module for name, module in sys.modules.items() if name.startswith(("rationale.", "evaluation."))]
    for function in (value for module in modules for value in vars(module).values() if callable(value)):
        if hasattr(function, "cache_parameters") and function.cache_parameters()["maxsize"]:
            function.cache_clear()
    for cache in [instance for instance in gc.get_objects() if type(instance) is LRUCache]:
        cache.clear()


def measure_cpu_seconds(function, *arguments):
    clear_caches()
    gc.collect()
    started_at = time.process_time()
    function(*arguments)
    return time.process_time() - started_at


def measure_new_replies(records, turn_count, has_tool_calls):
    """Return the (explain, judge) CPU-seconds of each of the last replies of a conversation of `turn_count` turns."""
    turns, agent = build_turns(records, turn_count, has_tool_calls), f"live-{turn_count}-{has_tool_calls}"
    for turn, (question, reply, _) in zip(turns[-len(INVENTED_TURNS) :], INVENTED_TURNS, strict=True):
        turn.messages[0].content, turn.messages[1].content = question, reply
    timed_count = RECORDED_REPLY_COUNT + len(INVENTED_TURNS)
    conversation = store_turns(turns[:-timed_count], agent)
    Message.objects.filter(rationale_at=None).update(rationale_at=timezone.now())
    # The earlier replies' L2 verdicts are not under test, and computing their receipts would take minutes.
    Criterion.objects.filter(layer=Layer.TURN).update(active=False)
    judge_conversations([conversation.pk])
    Criterion.objects.filter(layer=Layer.TURN).update(active=True)
    del turns[:-timed_count]
    timings = []
    for turn in turns:
        store_turns([turn], agent)
        passes = (explain_conversations, judge_conversations)
        timings.append([measure_cpu_seconds(run_pass, [conversation.pk]) for run_pass in passes])
    verify_invented_replies(conversation)
    return timings


def verify_invented_replies(conversation):
    rows = list(conversation.messages.filter(grounding__isnull=False).order_by("pk"))[-len(INVENTED_TURNS) :]
    whys = load_whys(rows)
    for row, (_, reply, expected_statuses) in zip(rows, INVENTED_TURNS, strict=True):
        assert whys[row.pk].receipt[-1].status in expected_statuses, (reply, whys[row.pk].receipt)


def measure_backfill(records, turn_count):
    agent = f"backfill-{turn_count}"
    store_turns(build_turns(records, turn_count, has_tool_calls=True), agent)
    backfill = Backfill(BackfillOptions(agent=agent), create_explainer())
    seconds = measure_cpu_seconds(backfill.run, lambda _: None)
    return [turn_count, f"{seconds:.1f}", f"{seconds / backfill.selected_count * 1000:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, nargs="*", default=TURN_COUNTS)
    parser.add_argument("--backfill-turns", type=int, nargs="*", default=BACKFILL_TURN_COUNTS)
    options = parser.parse_args()
    records = json.loads(require_shared_path("data/tau-bench-airline/gpt-4o-airline.json").read_bytes())
    call_command("migrate", verbosity=0)
    measure_new_replies(records, 9, has_tool_calls=True)  # Imports and word lists load once for each process.
    gc.freeze()  # Keeps `records` out of the timed garbage collections.
    rows = []
    for has_tool_calls in (True, False):
        for turn_count in options.turns:
            timings = measure_new_replies(records, turn_count, has_tool_calls)
            totals = [sum(pair) for pair in timings]
            seconds = [*map(statistics.mean, zip(*timings, strict=True)), statistics.mean(totals), max(totals)]
            seconds += totals[-len(INVENTED_TURNS) :]
            rows.append([turn_count, "yes" if has_tool_calls else "no", *(f"{value:.2f}" for value in seconds)])
    print_table(["turns", "tool calls", "explain", "judge", "mean", "worst", "value found nowhere", "sum"], rows)
    rows = [measure_backfill(records, turn_count) for turn_count in options.backfill_turns]
    print_table(["backfill, turns", "CPU-seconds", "ms for each reply"], rows)


if __name__ == "__main__":
    main()
