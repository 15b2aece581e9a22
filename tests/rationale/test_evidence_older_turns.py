"""Older turns of a long conversation count as evidence."""

import pytest
from django.utils import timezone

from conversations.ingestion.service import record_turns
from conversations.models import Message
from conversations.schemas import Step, Transcript
from evaluation.criteria.schemas import CriterionSpec
from evaluation.criteria.services import save_criterion
from evaluation.judging.guard import guard_last_reply
from evaluation.judging.services import judge_conversation
from evaluation.models import Verdict
from rationale.grounding import receipt
from rationale.grounding.claims import extract_claims
from rationale.replies import load_shown_message
from rationale.services import explain_conversation
from tests.factories import build_turn

pytestmark = pytest.mark.django_db

LEASE_STEP = Step(type="tool_call", name="lease", output={"id": "LS-20417", "deposit": "$1,475"})
FAILED_STEP = Step(type="tool_call", name="pay", error="card reader offline")


def build_lookup_step(output, **overrides):
    return Step(type="tool_call", name="look_up", output=output, **overrides)


def build_plain_turns(turn_count, name="c-1"):
    turns = [build_turn(number, name) for number in range(1, turn_count + 1)]
    for number, turn in enumerate(turns):
        turn.messages[0].content = f"Question {'abc'[number % 3]}?"
    return turns


def store_explained_turns(turns):
    """Store `turns`, mark all but the last as explained, explain the last, and return the conversation."""
    record_turns(turns[:-1])
    Message.objects.update(rationale_at=timezone.now())
    conversation = record_turns(turns[-1:]).turns[0].conversation
    explain_conversation(conversation.pk)
    return conversation


def build_turns_with_steps(*steps_by_turn, turn_count=60):
    turns = build_plain_turns(turn_count)
    for turn, steps in zip(turns, steps_by_turn, strict=False):
        turn.trace.steps += steps
    return turns


def build_next_turn(conversation, reply, *steps):
    turn = build_turn(conversation.messages.count() + 1, conversation.external_id, reply=reply)
    turn.trace.steps += steps
    return turn


def explain_next_reply(conversation, reply, *steps):
    row = record_turns([build_next_turn(conversation, reply, *steps)]).turns[0].messages[-1]
    explain_conversation(conversation.pk)
    return load_shown_message(row.pk).why


def test_first_turn_is_evidence_after_250_turns():
    conversation = store_explained_turns(build_turns_with_steps([LEASE_STEP, FAILED_STEP], turn_count=250))
    [deposit] = explain_next_reply(conversation, "Your deposit is $1,475.").receipt
    assert deposit.status == "found"
    assert deposit.sources[0].source_id == "c-1-t1/4"

    assert explain_next_reply(conversation, "Your deposit is $1,893.").kind == "unsupported"

    renewal = Step(type="tool_call", name="renew", input={"lease": "LS-20417"}, output="ok")
    [lease] = explain_next_reply(conversation, "I renewed LS-20417.", renewal).receipt
    assert lease.status == "found"
    assert lease.sources[0].source_id == "c-1-t1/4"

    assert "pay failed" in explain_next_reply(conversation, "Sorry, I could not take the payment.", FAILED_STEP).text


@pytest.mark.parametrize(
    ("distractor", "source", "reply"),
    [
        ("in 240 hours", "$240", "It is $240."),
        ("€240", "240.00 USD", "It is $240."),
        ("2019-03-07", "2031-03-07", "It ends on March 7, 2031."),
        ({"views": 12999}, {"price_cents": 12999}, "It is $129.99."),
        ("nothing", "certificate_7504069", "It is the one ending in 4069."),
        ("nothing", {"rate": 17.4449}, "It is $17.44."),
    ],
)
def test_receipt_cites_old_value_among_similar_values(distractor, source, reply):
    conversation = store_explained_turns(
        build_turns_with_steps(
            [build_lookup_step(distractor)], [build_lookup_step(source)], [build_lookup_step(distractor)]
        )
    )
    [line] = explain_next_reply(conversation, reply).receipt
    assert [citation.source_id for citation in line.sources] == ["c-1-t2/4"]


def test_receipt_cites_old_message_prompt_and_unanswered_turn():
    turns = build_plain_turns(60)
    turns[0].messages[0].content = "My code is qwxzab."
    turns[1].trace.system_prompt += "\n## Fees\nParking is $85."
    turns[2].trace.steps.append(LEASE_STEP)
    turns[2].messages.pop()
    why = explain_next_reply(store_explained_turns(turns), "For code QWXZAB, parking is $85 and the deposit $1,475.")
    assert [line.sources[0].source_id for line in why.receipt] == ["u1", "c-1-t2", "c-1-t3/4"]


def test_receipt_sums_latest_state_of_old_record():
    def build_order_steps(*prices):
        return [build_lookup_step({"id": "OR-5521", "items": [{"price": price} for price in prices]})]

    conversation = store_explained_turns(
        build_turns_with_steps(build_order_steps(310, 127), [], build_order_steps(310, 458))
    )
    assert explain_next_reply(conversation, "OR-5521 comes to $768.").receipt[1].computation == "310 + 458"


@pytest.mark.parametrize(("order_id", "name"), [("OR-5521", "OR-5521"), (845521, "Order 845521")])
def test_receipt_sums_old_record_between_other_results_with_same_id(order_id, name):
    results = [{"channel": "web"}, {"items": [{"price": 310}, {"price": 458}]}, {"status": "shipped"}]
    conversation = store_explained_turns(
        build_turns_with_steps(*([build_lookup_step({"id": order_id, **fields})] for fields in results))
    )
    assert explain_next_reply(conversation, f"{name} comes to $768.").receipt[1].computation == "310 + 458"


def test_repeated_values_keep_computed_and_unsupported_statuses():
    turns = build_turns_with_steps([build_lookup_step({"rent": "$1,310", "parking": "$127"})])
    turns[1].messages[1].content = "Rent of $1,310 and parking of $127 make $1,437. The fee is $893."
    why = explain_next_reply(store_explained_turns(turns), "As I said, $1,437 and $893.")
    assert [line.status for line in why.receipt] == ["computed", "unsupported"]


def test_old_gap_prevents_unsupported_status_until_trace_arrives():
    turns = build_turns_with_steps([LEASE_STEP])
    late_trace_turn = turns[0].model_copy(update={"messages": []})
    turns[0].trace = None
    conversation = store_explained_turns(turns)
    why = explain_next_reply(conversation, "Your deposit is $1,475.")
    assert why.kind == "evidence_missing"
    assert why.reason.endswith("in an earlier turn, no trace was recorded")
    record_turns([late_trace_turn])
    explain_conversation(conversation.pk)
    assert [line.status for line in explain_next_reply(conversation, "It is $1,475, not $893.").receipt] == [
        "found",
        "unsupported",
    ]


def test_receipt_error_does_not_block_other_replies(monkeypatch):
    conversation = store_explained_turns(build_turns_with_steps([LEASE_STEP]))
    monkeypatch.setattr(receipt, "extract_claims", lambda reply: 1 / 0 if reply == "Boom." else extract_claims(reply))
    record_turns([build_turn(998, reply="Boom."), build_turn(999, reply="Your deposit is $1,475.")])
    explain_conversation(conversation.pk)
    rows = conversation.messages.filter(external_id__in=["a998", "a999"]).order_by("pk")
    assert [load_shown_message(row.pk).why.state for row in rows] == ["unavailable", "explained"]


def test_old_reply_evidence_excludes_later_turns():
    turns = build_turns_with_steps(turn_count=120)
    turns[59].messages[1].content = "Your deposit is $1,475."
    turns[70].trace.steps.append(LEASE_STEP)
    conversation = store_explained_turns(turns)
    conversation.messages.filter(external_id="a60").update(rationale_at=None)
    explain_conversation(conversation.pk)
    assert load_shown_message(conversation.messages.get(external_id="a60").pk).why.unsupported == ["$1,475"]


@pytest.mark.parametrize(("amount", "expected"), [("$1,475", "passed"), ("$1,893", "blocked")])
def test_guard_passes_only_values_in_old_turns(amount, expected):
    conversation = store_explained_turns(build_turns_with_steps([LEASE_STEP]))
    record_turns([build_turn(number) for number in range(100, 130)])
    draft = Transcript.from_turns([build_turn(999, reply=f"The deposit is {amount}.")])
    assert guard_last_reply(draft, stored_conversation=conversation).action == expected


def judge_next_reply(turns, reply="The first opening is Tuesday at 10:30 AM."):
    conversation = store_explained_turns(turns)
    judge_conversation(conversation.pk)
    row = record_turns([build_next_turn(conversation, reply)]).turns[0].messages[-1]
    judge_conversation(conversation.pk)
    return {
        verdict.name: verdict.result
        for verdict in Verdict.objects.filter(current=True)
        if verdict.message_id in (None, row.pk)
    }


def test_judging_fails_old_tool_loop_and_passes_old_value():
    loop_steps = [build_lookup_step("busy", input={"unit": "4B"})] * 3
    verdicts = judge_next_reply(build_turns_with_steps([LEASE_STEP, *loop_steps]), "Your deposit is $1,475.")
    assert verdicts["tool-loop"] == "fail"
    assert verdicts["unsupported-values"] == "pass"


def test_judging_omits_tool_loop_verdict_after_old_gap():
    turns = build_turns_with_steps()
    turns[0].trace.gaps = ["a step was cut"]
    verdicts = judge_next_reply(turns)
    assert "tool-loop" not in verdicts
    assert verdicts["repeated-question"] == "pass"


@pytest.mark.parametrize("gaps", [[], ["a step was cut"]])
def test_edited_criterion_evaluates_old_turns(gaps):
    turns = build_turns_with_steps([LEASE_STEP])
    turns[1].trace.gaps = gaps
    conversation = store_explained_turns(turns)
    for name in ("No lease", "No lease is read"):
        save_criterion(CriterionSpec(slug="no-lease", name=name, layer="L3", checks=[{"tool_not_called": "lease"}]))
        record_turns([build_next_turn(conversation, f"{name}.")])
        judge_conversation(conversation.pk)
        assert [verdict.result for verdict in Verdict.objects.filter(current=True, criterion__name=name)] == ["fail"]
