"""Test the limits on the text that is read for one reply."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conversations.ingestion.service import record_turns
from conversations.schemas import Transcript
from evaluation.judging.guard import guard
from evaluation.judging.services import judge_conversation
from evaluation.models import Snapshot
from rationale.evidence import budget, index
from rationale.evidence.budget import TextSize, measure_text
from rationale.evidence.collect import evidence_for
from rationale.grounding.receipt import receipt_for
from rationale.services import explain_conversation
from tests.factories import build_evidence_turn, build_reply_evidence, collect_all_evidence
from tests.rationale.helpers import load_why

NUMBERS = " ".join(map(str, range(100_000, 100_001 + budget.TURN_BUDGET.number_count)))
REPLY = "The total is $100,007."


@given(st.text("01 a.é\ud800"))
def test_measure_text_counts_runs_of_digits(text):
    assert measure_text(text) == (len(text), len(re.findall("[0-9]+", text)))


@pytest.mark.parametrize(
    "overrides",
    [
        {"result": NUMBERS},
        {"result": "word " * 400_001},
        {"user": NUMBERS},
        {"prompt": NUMBERS},
        {"history": [{"role": "tool", "content": NUMBERS}]},
    ],
    ids=["result", "long result", "message", "prompt", "history"],
)
def test_oversized_text_is_not_parsed_and_accuses_nobody(overrides, monkeypatch):
    parsed_lengths, build_fingerprint = [0], index.build_fingerprint
    monkeypatch.setattr(
        index, "build_fingerprint", lambda text: parsed_lengths.append(len(text)) or build_fingerprint(text)
    )
    evidence = build_reply_evidence(REPLY, **overrides)
    assert [line.status for line in receipt_for(evidence)] == ["unverifiable"]
    assert "too large to be read" in evidence.gaps[0]
    assert max(parsed_lengths) < 100


def test_small_result_beside_oversized_one_is_read():
    small_step = {"type": "tool_call", "name": "fee", "output": {"fee": 45}}
    evidence = build_reply_evidence("The fee is $45.", result=NUMBERS, steps=[small_step])
    assert [line.status for line in receipt_for(evidence)] == ["found"]


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("reply", "result", "expected_reason"),
    [(REPLY, NUMBERS, "a part of the trace is too large"), (NUMBERS, "ok", "the reply is too large")],
    ids=["result", "reply"],
)
def test_oversized_turn_is_not_checked_on_any_path(reply, result, expected_reason):
    turn = build_evidence_turn(reply, result=result)
    conversation = record_turns([turn]).turns[0].conversation
    explain_conversation(conversation.pk)
    judge_conversation(conversation.pk)
    assert load_why().kind == "evidence_missing"
    assert Snapshot.objects.get().signal == "unchecked"
    assert expected_reason in Snapshot.objects.get().reason
    assert guard("Hello", reply, trace=turn.trace).action == "unverified"


@pytest.fixture
def priced_turns(monkeypatch):
    """Return turns whose replies quote their own price and the first turn's, under a window of about four turns."""
    monkeypatch.setattr(budget, "WINDOW_BUDGET", TextSize(10_000, 12))
    return [
        build_evidence_turn(
            f"It is ${501 + 37 * number**2}, and was $501.", result=[501 + 37 * number**2], number=number
        )
        for number in range(12)
    ]


def test_window_drops_oldest_turns_past_its_budget(priced_turns):
    evidence = collect_all_evidence(*priced_turns)[-1]
    assert [line.status for line in receipt_for(evidence)] == ["found", "unverifiable"]
    assert evidence.is_truncated


def test_window_budget_gives_same_evidence_for_one_reply_as_for_all(priced_turns):
    transcript = Transcript.from_turns(priced_turns)
    for expected in collect_all_evidence(*priced_turns):
        [evidence] = evidence_for(transcript, [expected.reply.external_id])
        assert evidence.visible_count == expected.visible_count
        assert receipt_for(evidence) == receipt_for(expected)
