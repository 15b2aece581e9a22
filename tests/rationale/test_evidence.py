from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from conversations.schemas import Transcript, Turn
from rationale.evidence.collect import evidence_for
from rationale.grounding.citations import find_source_text
from rationale.grounding.receipt import receipt_for
from tests.factories import build_evidence_turn, build_long_prompt, collect_all_evidence


def get_only_status(evidence):
    [line] = receipt_for(evidence)
    return line.status


def build_untraced_turn(content, role="assistant", **overrides):
    return Turn(
        agent="tests", conversation="c", messages=[{"external_id": "x", "role": role, "content": content, **overrides}]
    )


def test_evidence_includes_earlier_turns_and_excludes_later_turns():
    turns = [
        build_evidence_turn("It is $80."),
        build_evidence_turn("Ok.", result={"fee": 80}, number=2),
        build_evidence_turn("$80.", number=3),
    ]
    first, _, third = collect_all_evidence(*turns)
    assert get_only_status(third) == "found"
    assert get_only_status(first) == "unsupported"


@pytest.mark.parametrize(
    ("kind", "status"),
    [("manual", "found"), ("template", "found"), ("audit", "unsupported"), ("internal", "unsupported")],
)
def test_evidence_includes_only_message_kinds_visible_to_agent(kind, status):
    evidence = collect_all_evidence(
        build_untraced_turn("The fee is $80.", kind=kind), build_evidence_turn("It is $80.")
    )[0]
    assert get_only_status(evidence) == status


@pytest.mark.parametrize(
    ("overrides", "status"),
    [
        ({"history": [{"role": "tool", "content": {"fee": 80}}]}, "found"),
        ({"history": [{"role": "assistant", "content": "It will be $80."}]}, "unsupported"),
        ({"tools": [{"name": "pay", "description": "The fee is $80."}]}, "found"),
        ({"steps": [{"type": "retrieval", "output": [{"text": "The fee is $80."}]}]}, "found"),
        ({"steps": [{"type": "tool_call", "span_id": "calls/7", "output": {"fee": 80}}]}, "found"),
        ({"steps": [{"type": "decision", "output": {"fee": 80}}]}, "chosen"),
        ({"steps": [{"type": "llm_call", "text": "I think it is $80."}]}, "unsupported"),
        ({"steps": [{"type": "guard", "output": "$80 has no source"}]}, "unsupported"),
        ({"steps": [{"type": "stage", "output": {"text": "The fee for that is $80."}}]}, "unsupported"),
    ],
)
def test_receipt_status_depends_on_trace_part(overrides, status):
    turn = build_evidence_turn("The fee for that is $80.", **overrides)
    [line] = receipt_for(collect_all_evidence(turn)[0])
    assert line.status == status
    for source in line.sources:
        assert find_source_text(source, Transcript.from_turns([turn]))[source.start : source.end] == source.quote


def test_evidence_includes_turn_without_reply():
    unanswered_turn = build_evidence_turn("", result={"fee": 80})
    unanswered_turn.messages.pop()
    assert (
        get_only_status(collect_all_evidence(unanswered_turn, build_evidence_turn("It is $80.", number=2))[0])
        == "found"
    )


def test_evidence_includes_earlier_prompt():
    turns = [
        build_evidence_turn("Ok.", prompt=build_long_prompt(f"## Fee\nIt is ${fee}.\n"), number=fee)
        for fee in (170, 180, 190)
    ]
    turns.append(build_evidence_turn("It is $180.", prompt=build_long_prompt("")))
    [line] = receipt_for(collect_all_evidence(*turns)[-1])
    [source] = line.sources
    assert source.source_id == "t180"
    assert source.label == "Fee"
    assert turns[1].trace.system_prompt[source.start : source.end] == "$180"


def test_missing_trace_makes_current_and_later_evidence_incomplete():
    untraced_evidence, later_evidence = collect_all_evidence(
        build_untraced_turn("It is $80."), build_evidence_turn("It is $90.")
    )
    assert get_only_status(untraced_evidence) == "unverifiable"
    assert get_only_status(later_evidence) == "unverifiable"
    assert later_evidence.gaps == ("in an earlier turn, no trace was recorded",)


def test_receipt_finds_amount_among_equal_durations():
    turns = [
        build_evidence_turn("Ok.", result="$24" if number == 50 else "in 24 hours", number=number)
        for number in range(100)
    ]
    assert get_only_status(collect_all_evidence(*turns, build_evidence_turn("It is $24.", number=100))[-1]) == "found"


def test_evidence_for_reads_each_trace_once_up_to_last_requested_reply():
    transcript = Transcript.from_turns(build_evidence_turn("Ok.", number=number) for number in range(5))
    read_counts = Counter()

    class CountingDict(dict):
        def get(self, trace_id):
            read_counts[trace_id] += 1
            return self[trace_id]

    assert (
        len(list(evidence_for(Transcript(transcript.messages, CountingDict(transcript.traces), {}), ["a1", "a2"]))) == 2
    )
    assert read_counts == {"t0": 1, "t1": 1, "t2": 1}


def test_receipt_for_is_independent_of_thread_and_order():
    turns = [
        build_evidence_turn(f"It is ${number + 499} or ${number + 900}.", result={"fee": number + 500}, number=number)
        for number in range(80)
    ]
    with ThreadPoolExecutor(8) as pool:
        reversed_receipts = list(pool.map(receipt_for, collect_all_evidence(*turns)[::-1]))
    assert reversed_receipts[::-1] == [receipt_for(evidence) for evidence in collect_all_evidence(*turns)]
