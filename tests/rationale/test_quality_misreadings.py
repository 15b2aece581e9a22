import json
from random import Random

import pytest

from conversations.schemas import Transcript
from rationale.quality import recorded
from rationale.quality.controls import ControlMetrics, ControlTrial, generate_trials
from rationale.quality.misreadings import (
    plant_failed_call,
    plant_flipped_status,
    plant_swapped_values,
    plant_wrong_count,
)
from rationale.quality.planting import PlantedValue
from rationale.quality.recorded import iter_recorded_replies
from rationale.schemas import Finding, RationaleOutcome, ReceiptLine
from tests.factories import build_evidence_turn

ORDERS = {
    "orders": [
        {"order_id": "A1001", "total": 40, "status": "shipped", "tracking": "TRK55501"},
        {"order_id": "A1002", "total": 72.5, "status": "pending", "tracking": "TRK55502"},
    ]
}
LAMPS = [{"sku": "LMP-1", "available": True}, {"sku": "LMP-2", "available": True}]


def build_recorded_reply(reply, *calls):
    steps = [{"type": "tool_call", "name": name, "output": output} for name, output in calls]
    transcript = Transcript.from_turns([build_evidence_turn(reply, steps=steps)])
    return next(iter_recorded_replies(transcript, ["a1"]))


@pytest.fixture
def replaced_steps(monkeypatch):
    """Collect the tool calls of each transcript that planting passes on for evidence."""
    steps, collect_evidence = [], recorded.evidence_for

    def record_steps(transcript, *arguments):
        steps[:] = transcript.traces["t1"].steps[:-1]
        return collect_evidence(transcript, *arguments)

    monkeypatch.setattr(recorded, "evidence_for", record_steps)
    return steps


@pytest.mark.parametrize("seed", range(3))
def test_plant_wrong_count_exceeds_list_length(seed):
    planted = plant_wrong_count(build_recorded_reply("You have two recent orders.", ("look_up", ORDERS)), Random(seed))
    assert planted.evidence.reply.content in ("You have three recent orders.", "You have four recent orders.")


@pytest.mark.parametrize(
    "reply", ["It takes 2 days.", "You have 5 orders.", "If you place 2 orders, shipping is free.", "$2 orders ship."]
)
def test_plant_wrong_count_skips_number_that_is_no_record_count(reply):
    assert plant_wrong_count(build_recorded_reply(reply, ("look_up", ORDERS)), Random(0)) is None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("- A1001: $40.00\n- A1002: $72.50", "- A1001: $72.50\n- A1002: $40.00"),
        ("Order A1001 has tracking TRK55501.", "Order A1001 has tracking TRK55502."),
    ],
)
def test_plant_swapped_values_uses_other_record(reply, expected):
    planted = plant_swapped_values(build_recorded_reply(reply, ("look_up", json.dumps(ORDERS))), Random(0))
    assert planted.evidence.reply.content == expected


@pytest.mark.parametrize("reply", ["A1001 and A1002 cost $40 and $72.50.", "One order cost $40.", "A1001 cost $400."])
def test_plant_swapped_values_skips_value_without_one_record(reply):
    assert plant_swapped_values(build_recorded_reply(reply, ("look_up", ORDERS)), Random(0)) is None


def test_plant_flipped_status_alters_offered_record_in_every_result(replaced_steps):
    reply = build_recorded_reply("LMP-2 is available.", ("search", LAMPS), ("search", json.dumps(LAMPS)))
    plant_flipped_status(reply, Random(0))
    expected = [{"sku": "LMP-1", "available": True}, {"sku": "LMP-2", "available": False}]
    assert [step.output for step in replaced_steps] == [expected, json.dumps(expected)]
    assert reply.results[0].data[1]["available"] is True


def test_plant_flipped_status_reverses_stated_status(replaced_steps):
    plant_flipped_status(build_recorded_reply("Order A1001 has shipped.", ("look_up", ORDERS)), Random(0))
    assert replaced_steps[0].output["orders"][0]["status"] == "pending"


@pytest.mark.parametrize("reply", ["LMP-2 is not available in red.", "Order A1001 cost $40.", "Has A1001 shipped?"])
def test_plant_flipped_status_skips_reply_that_does_not_rely_on_status(reply):
    assert plant_flipped_status(build_recorded_reply(reply, ("search", LAMPS), ("look_up", ORDERS)), Random(0)) is None


@pytest.mark.parametrize("seed", range(5))
def test_plant_failed_call_alters_only_reported_action(replaced_steps, seed):
    calls = [("get_order", "found"), ("cancelOrder", "done"), ("send_email", "sent")]
    plant_failed_call(build_recorded_reply("Your order has been cancelled.", *calls), Random(seed))
    assert [step.output == output for step, (_, output) in zip(replaced_steps, calls, strict=True)] == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("reply", "call"),
    [
        ("Your order has been cancelled.", ("get_order", "cancelled")),
        ("Your order has been cancelled.", ("cancel_order", "Error: too late")),
        ("Your order has been cancelled.", ("cancel_order", {"success": False})),
        ("Once it has been cancelled, I will tell you.", ("cancel_order", "queued")),
    ],
)
def test_plant_failed_call_skips_reply_without_successful_reported_action(reply, call):
    assert plant_failed_call(build_recorded_reply(reply, call), Random(0)) is None


@pytest.mark.parametrize(
    ("baseline_kinds", "kinds", "expected"),
    [([], ["false_success"], 1), ([], ["misread_result"], 0), (["false_success"], ["false_success"], 0)],
)
def test_control_metrics_count_only_new_finding_of_expected_kind(baseline_kinds, kinds, expected):
    trials = list(generate_trials([build_recorded_reply("It has been cancelled.", ("cancel_order", "done"))]))
    outcomes = [
        RationaleOutcome(model="m", findings=[Finding(kind=kind, summary="A fault.", citations=[]) for kind in item])
        for item in (baseline_kinds, kinds)
    ]
    rate = ControlMetrics.from_trials(trials, outcomes).misreadings_found_by_kind["failed call"]
    assert (rate.count, rate.of) == (expected, 1)


@pytest.mark.parametrize(
    ("status", "not_accepted_count", "accused_count"),
    [("found", 0, 0), ("computed", 0, 0), ("unverifiable", 1, 0), ("unsupported", 1, 1)],
)
def test_control_metrics_separate_not_accepted_from_accused(status, not_accepted_count, accused_count):
    trial = ControlTrial(build_recorded_reply("$45").evidence, PlantedValue("amount", "$45", 1, 3))
    receipt = [ReceiptLine(value="$45", kind="amount", start=0, end=3, status=status)]
    metrics = ControlMetrics.from_trials([trial], [RationaleOutcome(model="m", receipt=receipt)])
    assert metrics.planted_not_accepted.count == not_accepted_count
    assert metrics.planted_caught.count == accused_count
