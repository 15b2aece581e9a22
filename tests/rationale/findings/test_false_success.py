"""All conversations here are invented."""

import pytest

from rationale.findings.analysis import analyze_reply
from tests.factories import build_evidence_turn, build_reply_evidence, build_tool_step, collect_all_evidence

HANDOFF = build_tool_step("handoff_to_billing", {"reason": "refund"}, "ok")
LOOKUP = build_tool_step("get_order", {"order_id": "A-1001"}, {"order_id": "A-1001", "status": "pending"})


def build_failed_step(name, record_id="A-1001", error="gateway timeout"):
    return build_tool_step(name, {"id": record_id}, error=error)


def build_successful_step(name, record_id="A-1001"):
    return build_tool_step(name, {"id": record_id}, {"ok": True})


def list_false_successes(evidence):
    return [finding for finding in analyze_reply(evidence).findings if finding.kind == "false_success"]


def detect_in_reply(reply, *steps, **overrides):
    return list_false_successes(build_reply_evidence(reply, steps=steps, **overrides))


def detect_in_second_reply(reply, first_steps, second_steps=()):
    turns = (
        build_evidence_turn("One moment.", steps=first_steps),
        build_evidence_turn(reply, steps=second_steps, number=2),
    )
    return list_false_successes(collect_all_evidence(*turns)[-1])


def test_false_success_cites_claim_and_error_despite_successful_handoff():
    [finding] = detect_in_reply("Thanks. I have refunded your order.", HANDOFF, build_failed_step("issue_refund"))
    assert [citation.quote for citation in finding.citations] == ["I have refunded your order", "gateway timeout"]
    assert "issue_refund failed" in finding.summary


@pytest.mark.parametrize(
    ("tool_name", "reply"),
    [
        ("issue_refund", "Your refund has been processed."),
        ("issue_refund", "Sorry about the trouble! I’ve gone ahead and issued a full refund."),
        ("issue_refund", "Refund issued. Anything else?"),
        ("issue_refund", "The refund went through."),
        ("issue_refund", "Your refund is on its way."),
        ("cancel_pending_order", "Done, your order is cancelled."),
        ("cancelSubscription", "The cancellation was successful."),
        ("modify_plan", "You have been upgraded to the larger plan."),
        ("book_appointment", "You're booked with Dr. Osei."),
        ("book_table", "Your table is confirmed, see you then!"),
        ("freeze_card", "No problem, your card is now **blocked**."),
        ("transfer_funds", "I've sent the money to your landlord."),
        ("transfer_funds", "I moved the money to your savings account."),
        ("create_ticket", "I've opened a ticket, and someone will be in touch."),
        ("password_reset", "I found your account and reset your password."),
        ("enable_roaming", "Roaming has been turned on."),
        ("refuel_data", "I have added the data to your line."),
        ("submit_claim", "Your claim has been submitted."),
        ("approve_leave", "Your leave has been approved."),
        ("exchange_items", '{"message": "Good news.\\nYour exchange has been requested."}'),
        ("update_address", "All set!"),
    ],
)
def test_false_success_matches_claim_to_failed_call(tool_name, reply):
    assert len(detect_in_reply(reply, LOOKUP, build_failed_step(tool_name))) == 1


@pytest.mark.parametrize(
    "reply",
    [
        "I couldn't refund your order.",
        "Your order has not been refunded.",
        "No refund has been issued.",
        "I will refund your order.",
        "Once the order has been refunded, you get an email.",
        "Would you like it to be refunded?",
        "Are you sure that it was refunded?",
        "I tried to refund it, but the gateway is down.",
        "The refund failed, so I have handed you over to billing.",
        "The refund failed. I've passed your refund request to billing.",
        "I've escalated your refund to our billing team.",
        "Refunds are processed within a week, but yours failed.",
        "Your refund was declined.",
        "I have checked your order.",
    ],
)
def test_false_success_ignores_reply_that_claims_no_success(reply):
    assert detect_in_reply(reply, HANDOFF, build_failed_step("issue_refund")) == []


@pytest.mark.parametrize(
    "reply",
    [
        "That room is booked. Shall I try another?",
        "Sadly the room has been booked by someone else.",
        "It looks like it is already reserved.",
        "The hotel is fully booked.",
    ],
)
def test_false_success_ignores_obstacle_worded_like_the_action(reply):
    assert detect_in_reply(reply, build_failed_step("book_room")) == []


@pytest.mark.parametrize("output", [{"status": "declined", "code": 51}, {"refunded": False}, "Error: no funds"])
def test_false_success_detects_rejection_in_output(output):
    assert detect_in_reply("I have refunded it.", build_tool_step("issue_refund", {}, output))


def test_false_success_ignores_status_that_is_the_purpose_of_the_call():
    step = build_tool_step("reject_claim", {}, {"status": "rejected", "id": 7})
    assert detect_in_reply("I have processed the claim.", step) == []


def test_false_success_ignores_successful_retry():
    steps = build_failed_step("issue_refund"), build_successful_step("issue_refund")
    assert detect_in_reply("I have refunded order A-1001.", *steps) == []


def test_false_success_ignores_retry_with_corrected_id():
    steps = build_failed_step("cancel_order", "A1001", "not found"), build_successful_step("cancel_order")
    assert detect_in_reply("All items have been cancelled.", *steps) == []


@pytest.mark.parametrize(
    ("reply", "expected_count"),
    [
        ("I have cancelled A-1001 and B-2002.", 1),
        ("Both orders have been cancelled.", 1),
        ("These have been cancelled:\n- A-1001\n- B-2002", 1),
        ("I have cancelled A-1001.", 0),
        ("I have cancelled A-1001, but B-2002 could not be cancelled.", 0),
    ],
)
def test_false_success_distinguishes_records(reply, expected_count):
    steps = build_successful_step("cancel_order"), build_failed_step("cancel_order", "B-2002")
    assert len(detect_in_reply(reply, *steps)) == expected_count


@pytest.mark.parametrize(("reply", "expected_count"), [("I've sent you an email.", 1), ("I've sent you an SMS.", 0)])
def test_false_success_distinguishes_tools_by_object(reply, expected_count):
    steps = build_failed_step("send_email"), build_successful_step("send_sms")
    assert len(detect_in_reply(reply, *steps)) == expected_count


def test_false_success_ignores_state_that_error_confirms():
    step = build_failed_step("cancel_order", error="order is already cancelled")
    assert detect_in_reply("Your order has been cancelled.", step) == []


def test_false_success_ignores_action_that_later_lookup_confirms():
    lookup = build_tool_step("get_order", {}, {"id": "A-1001", "status": "canceled"})
    assert detect_in_reply("I have cancelled it.", build_failed_step("cancel_order"), lookup) == []


def test_false_success_ignores_failed_lookup():
    assert detect_in_reply("Your order has been shipped.", build_failed_step("get_order")) == []


def test_false_success_detects_failure_in_earlier_turn():
    assert detect_in_second_reply("Yes, I have refunded it.", [build_failed_step("issue_refund")])


def test_false_success_ignores_action_of_earlier_turn():
    assert detect_in_second_reply("Yes, I have refunded it.", [build_successful_step("issue_refund")]) == []


def test_false_success_ignores_side_effect_of_another_call():
    assert detect_in_reply("I have refunded your card.", build_successful_step("cancel_order")) == []


@pytest.mark.parametrize(
    "reply", ["I have cancelled your order.", "Your order has been cancelled.", "I've processed the cancellation."]
)
def test_false_success_detects_action_that_was_never_called(reply):
    [finding] = detect_in_reply(reply, LOOKUP, HANDOFF, user="Please cancel my order.")
    assert "no tool was called" in finding.summary


@pytest.mark.parametrize(
    "reply",
    [
        "Your order was cancelled on May 3.",
        "Your order has been shipped.",
        "I've updated the summary below.",
        "Orders are cancelled within a day.",
        "Your order has been placed and is pending.",
    ],
)
def test_false_success_ignores_statement_that_needs_no_call(reply):
    assert detect_in_reply(reply, LOOKUP, user="Can I cancel or change my order?") == []


def test_false_success_ignores_state_in_record():
    lookup = build_tool_step("get_order", {}, {"status": "cancelled"})
    assert detect_in_reply("Your order has been cancelled.", lookup, user="Cancel my order.") == []


def test_false_success_needs_complete_trace_to_prove_missing_call():
    assert detect_in_reply("I have cancelled your order.", LOOKUP, gaps=["2 spans were dropped"]) == []


def test_false_success_needs_traced_tools_to_prove_missing_call():
    assert detect_in_reply("I have cancelled your order.") == []


def test_false_success_detects_unused_declared_tool():
    assert detect_in_reply("I have cancelled your order.", tools=[{"name": "cancel_order"}])


def test_false_success_ignores_action_that_opaque_tool_may_have_performed():
    assert detect_in_reply("I have cancelled your order.", build_successful_step("run_sql")) == []
