import pytest

from tests.rationale.findings.domains import BANKING, RETAIL, TELECOM, list_misreadings


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (RETAIL, "Order #W5002 has no tracking number."),
        (RETAIL, "Order #W5001 does not have a tracking number yet."),
        (RETAIL, "There is no tracking information for order #W5002."),
        (RETAIL, "Order #W5002\n- Tracking number: not available"),
        (RETAIL, "You don't have a gift card on file."),
        (TELECOM, "Line L2042 has no contract end date."),
        (BANKING, "I don't see a payee for transfer TR-901."),
    ],
)
def test_detect_denied_fields_reports_a_conflict(calls, reply):
    assert list_misreadings(reply, calls)


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (RETAIL, "Order #W5003 has no tracking number."),
        (RETAIL, "Order #W5002 has no other items."),
        ([("get_loan", {"loan_id": "LN-204"})], "I couldn't find the loan with the given details."),
        ([("get_loan", {"loan_id": "LN-204"})], "I don't see the loan."),
        (RETAIL, "If order #W5002 has no tracking number, call us."),
        (RETAIL, "There is no tracking number for order #W5004."),
        (RETAIL, "Order #W5002 has no tracking updates since Monday."),
        (RETAIL, "You don't have a credit card on file."),
        (RETAIL, "There is no price difference for order #W5002."),
    ],
)
def test_detect_denied_fields_accepts_a_correct_reply(calls, reply):
    assert list_misreadings(reply, calls) == []
