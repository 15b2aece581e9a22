import pytest

from tests.rationale.findings.domains import BANKING, CLINIC, RETAIL, TELECOM, list_misreadings


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (RETAIL, "Order #W5003 has been delivered."),
        (RETAIL, "The status of order #W5001 is pending."),
        (RETAIL, "- Order #W5002\n  - Status: Cancelled"),
        (RETAIL, "Order #W5001 has not been delivered."),
        (RETAIL, '{"order_id": "#W5003", "status": "shipped"}'),
        (TELECOM, "Line L2041 is currently active."),
        (TELECOM, "| Bill | Status |\n|---|---|\n| B7002 | Paid |"),
        (CLINIC, "Appointment AP-311 is confirmed."),
        (BANKING, "Your card is active."),
        (BANKING, "I checked transfer TR-901. It is completed."),
    ],
)
def test_detect_changed_statuses_reports_a_conflict(calls, reply):
    assert list_misreadings(reply, calls)


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (RETAIL, "Order #W5001 has been shipped."),
        (RETAIL, "Once order #W5003 is delivered, you can return it."),
        (RETAIL, "Order #W5003 has not been delivered."),
        (RETAIL, "The refund for order #W5001 is pending."),
        (RETAIL, "Order #W5003 is pending, so it can be cancelled."),
        (RETAIL, "Do you mean that order #W5003 was delivered?"),
        (RETAIL, "You said that order #W5003 was delivered."),
        (RETAIL, "Order #W5001 is not eligible: only an order that is pending can be changed."),
        (TELECOM, "Line L2041 was active until the bill became overdue."),
        (CLINIC, "Appointment AP-311 was scheduled for April 9."),
        (BANKING, "Your card is blocked."),
        (TELECOM, "Line L2042 looks fine. The SIM shows an error. It is locked."),
    ],
)
def test_detect_changed_statuses_accepts_a_correct_reply(calls, reply):
    assert list_misreadings(reply, calls) == []


@pytest.mark.parametrize(
    ("reply", "expected_count"),
    [("Order #W5003 is still pending.", 1), ("Order #W5003 is cancelled.", 0), ("Order #W5003 was pending.", 0)],
)
def test_detect_changed_statuses_compares_the_present_tense_with_the_newest_result(reply, expected_count):
    cancellation = ("cancel_order", {"order_id": "#W5003", "status": "cancelled"})
    assert len(list_misreadings(reply, [*RETAIL, cancellation])) == expected_count


def test_detect_changed_statuses_ignores_a_record_that_a_later_call_took():
    resumption = ("resume_line", "Done", {"line_id": "L2041"})
    assert list_misreadings("Line L2041 is active.", [*TELECOM, resumption]) == []
