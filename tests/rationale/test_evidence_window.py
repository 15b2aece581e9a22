"""A reply's evidence and a conversation's L3 verdicts do not depend on the path that computes them."""

import random
from datetime import timedelta

import pytest
from django.db.models.signals import post_init
from django.utils import timezone

from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Message, Trace
from conversations.schemas import Step, Transcript, Turn
from conversations.selectors import load_transcript_range
from evaluation.criteria.schemas import CriterionSpec
from evaluation.criteria.services import save_criterion
from evaluation.judging import guard
from evaluation.judging.services import judge_conversations
from evaluation.models import Criterion, Verdict
from rationale.backfill import Backfill, BackfillOptions
from rationale.evidence import window
from rationale.explainers.factory import create_explainer
from rationale.grounding.receipt import receipt_for
from rationale.replies import load_shown_message
from rationale.services import explain_conversations, explain_on_request
from tests.factories import build_turn

pytestmark = pytest.mark.django_db

LEASE_STEP = Step(type="tool_call", name="lease", output={"deposit": "$1,475"})
LOOP_STEPS = [Step(type="tool_call", name="look_up", input={"unit": "4B"}, output="busy")] * 3


@pytest.fixture
def small_limit(monkeypatch):
    """Use a limit of 12 turns, with a window that advances by 2 turns."""
    monkeypatch.setattr(window, "MESSAGE_LIMIT", 24)
    monkeypatch.setattr(window, "WINDOW_STEP", 4)


def build_turn_with_steps(number, *steps, reply="Noted.", conversation="c-1"):
    turn = build_turn(number, conversation, reply=reply)
    turn.messages[0].content = "Go on."
    turn.trace.steps = [*steps, Step(type="llm_call")]
    return turn


def build_order_turns(generator, turn_count):
    """Return turns that each look up an order, then a reply with a sum over one of the first orders."""
    prices = [generator.sample(range(101, 999), 2) for _ in range(turn_count - 1)]
    orders = [
        {"id": f"OR-{5000 + index}", "items": [{"price": price} for price in pair]} for index, pair in enumerate(prices)
    ]
    turns = [
        build_turn_with_steps(index, Step(type="tool_call", name="order", output=order))
        for index, order in enumerate(orders)
    ]
    # The first order's prices are in one state between two others with the same fields.
    states = [[11, 23], [31_000 + prices[0][0], 45_000 + prices[0][1]], [13, 29]]
    for turn, state in zip(turns, states, strict=False):
        turn.trace.steps[0].output = {"id": "OR-5000", "items": [{"price": price} for price in state]}
    reply = f"OR-5000 comes to ${sum(states[1]):,}. OR-{5000 + turn_count - 2} has ${prices[-1][0]}."
    reply += "\n\nA yacht is $987,654."
    return [*turns, build_turn_with_steps(turn_count, reply=reply)]


def store_as_explained(turns):
    conversation = record_turns(turns).turns[0].conversation
    Message.objects.update(rationale_at=timezone.now())
    conversation.refresh_from_db()
    return conversation


def compute_guard_receipt(new_turn, monkeypatch):
    receipts = []
    from_evidence = guard.CodeAnalysis.from_evidence
    monkeypatch.setattr(
        guard.CodeAnalysis,
        "from_evidence",
        lambda evidence: receipts.append(receipt_for(evidence)) or from_evidence(evidence),
    )
    guard.guard_last_reply(Transcript.from_turns([new_turn]), stored_conversation=Conversation.objects.get())
    return receipts[0]


def get_receipt(reply):
    return load_shown_message(reply.pk).why.receipt


def get_session_results():
    return {verdict.name: verdict.result for verdict in Verdict.objects.filter(current=True, layer="L3")}


def judge_each_turn(turns):
    for turn in turns:
        conversation = record_turns([turn]).turns[0].conversation
        judge_conversations([conversation.pk])
    return conversation


def count_loaded_rows(function):
    senders = []

    def record_sender(sender, **_):
        senders.append(sender)

    post_init.connect(record_sender)
    try:
        function()
    finally:
        post_init.disconnect(record_sender)
    return senders.count(Message), senders.count(Trace)


@pytest.mark.parametrize(
    ("turn_count", "sum_status", "absent_status"),
    [
        (10, "computed", "unsupported"),
        (90, "computed", "unsupported"),
        (400, "computed", "unsupported"),
        (600, "computed", "unsupported"),
        (601, "unverifiable", "unverifiable"),
    ],
)
def test_live_pass_backfill_and_guard_give_the_same_receipt(turn_count, sum_status, absent_status, monkeypatch):
    *earlier_turns, new_turn = build_order_turns(random.Random(turn_count), turn_count)
    conversation = store_as_explained(earlier_turns)
    guard_receipt = compute_guard_receipt(new_turn, monkeypatch)
    reply = record_turns([new_turn]).turns[0].messages[-1]
    explain_conversations([conversation.pk])
    live_receipt = get_receipt(reply)
    Backfill(BackfillOptions(regenerate=True), create_explainer()).run(lambda _: None)

    assert guard_receipt == live_receipt == get_receipt(reply)
    assert [live_receipt[index].status for index in (1, 3, 4)] == [sum_status, "found", absent_status]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("seed", range(2))
def test_every_path_gives_the_same_receipts_across_window_boundaries(seed, small_limit, monkeypatch):
    generator = random.Random(seed)
    expected = {}
    record_turns([build_turn_with_steps(0)])
    for number in range(1, 30):
        amounts = [f"${700 + generator.randrange(12)}" for _ in range(4)]
        step = Step(type="tool_call", name="fee", output=amounts[0])
        if generator.random() < 0.3:  # A turn with no reply.
            unanswered_trace = {"trace_id": f"silent-{number}", "system_prompt": "", "steps": [step]}
            record_turns([Turn(agent="leasing", conversation="c-1", trace=unanswered_trace)])
        new_turn = build_turn_with_steps(number, *[step][: generator.randrange(2)], reply=" or ".join(amounts[1:]))
        del new_turn.messages[: generator.randrange(2)]
        guard_receipt = compute_guard_receipt(new_turn, monkeypatch)
        reply = record_turns([new_turn]).turns[0].messages[-1]
        if generator.random() < 0.3:
            explain_on_request(reply)
        elif generator.random() < 0.5:
            explain_conversations([reply.conversation_id])
        expected[reply] = guard_receipt
        assert compute_guard_receipt(new_turn, monkeypatch) == guard_receipt  # The turn is resent.
    explain_conversations([reply.conversation_id])
    assert {reply: get_receipt(reply) for reply in expected} == expected
    Backfill(BackfillOptions(regenerate=True), create_explainer()).run(lambda _: None)
    assert {reply: get_receipt(reply) for reply in expected} == expected
    assert {line.status for receipt in expected.values() for line in receipt} >= {
        "found",
        "unsupported",
        "unverifiable",
    }


@pytest.mark.parametrize("first_steps", [[], [LEASE_STEP], LOOP_STEPS])
def test_new_reply_loads_the_same_row_count_at_any_length_past_the_limit(first_steps, small_limit):
    def count_rows_for_new_reply(turn_count):
        name = f"c-{turn_count}"
        turns = [
            build_turn_with_steps(number, *first_steps[: 3 * (not number)], conversation=name)
            for number in range(turn_count)
        ]
        conversation = store_as_explained(turns[:-2])
        judge_conversations([conversation.pk])
        judge_each_turn(turns[-2:-1])
        draft = Transcript.from_turns(turns[-1:])
        row_counts = [count_loaded_rows(lambda: guard.guard_last_reply(draft, stored_conversation=conversation))]
        record_turns(turns[-1:])
        row_counts.append(count_loaded_rows(lambda: explain_conversations([conversation.pk])))
        return [*row_counts, count_loaded_rows(lambda: judge_conversations([conversation.pk]))]

    assert count_rows_for_new_reply(20) == count_rows_for_new_reply(60)


@pytest.mark.parametrize("seed", range(2))
def test_incremental_and_forced_judging_give_the_same_session_results(seed, small_limit):
    generator = random.Random(seed)
    failed_step = Step(type="tool_call", name="pay", input={"card": "A"}, error="offline")
    turns = [build_turn_with_steps(number, *[failed_step][: generator.random() < 0.2]) for number in range(30)]
    conversation = judge_each_turn(turns)
    live_results = get_session_results()
    judge_conversations([conversation.pk], force=True)
    assert get_session_results() == live_results


def test_judging_keeps_a_failure_that_precedes_the_window(small_limit):
    judge_each_turn([build_turn_with_steps(0, *LOOP_STEPS), *map(build_turn, range(1, 20))])
    assert get_session_results()["tool-loop"] == "fail"


@pytest.mark.parametrize(("turn_count", "expected"), [(12, "pass"), (13, "error")])
def test_judging_gives_no_pass_past_the_limit(turn_count, expected, small_limit):
    judge_each_turn([build_turn_with_steps(number, LEASE_STEP) for number in range(turn_count)])
    assert get_session_results()["tool-loop"] == expected


@pytest.mark.parametrize(("turn_count", "expected"), [(8, "pass"), (20, "error")])
def test_late_evidence_clears_a_session_failure(turn_count, expected, small_limit):
    turns = [build_turn_with_steps(number) for number in range(turn_count)]
    start = timezone.now() - timedelta(days=1)
    for index, message in enumerate(message for turn in turns for message in turn.messages):
        message.created_at = start + timedelta(minutes=index)
    for turn in (turns[1], turns[3]):
        turn.messages[0].content = "Could you please tell me again when the office opens on weekdays?"
    late_turn = turns.pop(2)
    judge_each_turn(turns)
    assert get_session_results()["repeated-question"] == "fail"
    judge_each_turn([late_turn])
    assert get_session_results()["repeated-question"] == expected


def test_late_trace_of_a_turn_before_the_window_fails_the_session(small_limit):
    first_turn = build_turn_with_steps(0, *LOOP_STEPS)
    judge_each_turn([first_turn.model_copy(update={"trace": None}), *map(build_turn, range(1, 20))])
    judge_each_turn([first_turn.model_copy(update={"messages": []})])
    assert get_session_results()["tool-loop"] == "fail"


def test_reactivated_criterion_reads_turns_before_the_window(small_limit):
    Criterion.objects.filter(slug="tool-loop").update(active=False)
    judge_each_turn([build_turn_with_steps(0, *LOOP_STEPS), *map(build_turn, range(1, 20))])
    Criterion.objects.filter(slug="tool-loop").update(active=True)
    judge_each_turn([build_turn_with_steps(20)])
    assert get_session_results()["tool-loop"] == "fail"


@pytest.mark.parametrize(("tool", "expected"), [("lease", "pass"), ("sign", "fail")])
def test_tool_called_criterion_reads_turns_before_the_window(tool, expected, small_limit):
    save_criterion(CriterionSpec(slug="called", layer="L3", checks=[{"tool_called": tool}]))
    judge_each_turn([build_turn_with_steps(0, LEASE_STEP), *map(build_turn, range(1, 20))])
    assert get_session_results()["called"] == expected


def test_load_transcript_range_loads_late_trace_with_its_message():
    first_turn = build_turn_with_steps(1)
    record_turns([first_turn.model_copy(update={"trace": None}), build_turn_with_steps(2)])
    record_turns([first_turn.model_copy(update={"messages": []})])
    Trace.objects.filter(trace_id="c-1-t1").update(started_at=timezone.now())
    conversation = Conversation.objects.get()
    assert set(load_transcript_range(conversation, 0, 2)[1].traces) == {"c-1-t1"}
    assert set(load_transcript_range(conversation, 2)[1].traces) == {"c-1-t2"}
