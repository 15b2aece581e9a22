import pytest

from tests.rationale.findings.domains import BANKING, CLINIC, RETAIL, TELECOM, list_misreadings


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (RETAIL, "The tracking number for order #W5001 is 774100987623."),
        (RETAIL, "Order #W5001 came to $131.60, and order #W5002 came to $84.20."),
        (RETAIL, "1. **Order #W5001**\n   - Tracking: 774100987623\n2. **Order #W5002**\n   - Tracking: 774100235511"),
        (RETAIL, "| Item | Price |\n|---|---|\n| 810001 | $19.25 |\n| 810003 | $21.50 |"),
        (RETAIL, '{"items": [{"item_id": "810001", "price": 19.25}]}'),
        (RETAIL, "The Kettle costs $131.60."),
        (RETAIL, "- Item 810001\n  - Colour: red"),
        (TELECOM, "Bill B7001 is for $88.00."),
        (TELECOM, "Bill B7002 is due on February 10."),
        (TELECOM, "The contract for line L2041 ends on August 15, 2031."),
        (TELECOM, "Line L2041\n- Plan: Premium"),
        (CLINIC, "Appointment AP-310 is on April 2 at 2:45 PM."),
        (BANKING, "Your checking account has a balance of $9,310.40."),
        (BANKING, "Transfer TR-901 was for $410.00."),
        (BANKING, "Card CD-88\n- Daily limit: $4,000"),
    ],
)
def test_detect_swapped_values_reports_a_conflict(calls, reply):
    assert list_misreadings(reply, calls)


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (RETAIL, "The tracking number for order #W5001 is 774100235511."),
        (RETAIL, "Orders #W5001 and #W5002 came to $84.20 and $131.60."),
        (RETAIL, "You paid $84.20 for #W5001 and $131.60 for #W5002."),
        (RETAIL, "Item 810001 costs $21.50, against $19.25 for the red one."),
        (RETAIL, "Order #W5003 has not shipped. The other order's tracking number is 774100987623."),
        (RETAIL, "I can exchange item 810001 for the red one at $19.25."),
        (RETAIL, "You said that order #W5001 cost $131.60."),
        (CLINIC, "I can move appointment AP-310 to April 16."),
        (CLINIC, "Appointment AP-310\n- New time: 10:00"),
        (CLINIC, "Appointment AP-310 is not on April 9."),
        (CLINIC, "For AP-310, I have an opening on April 23 at 10:00."),
        (BANKING, "You have $1,520.75 in checking and $9,310.40 in savings."),
        (BANKING, "Your savings balance is $9,310.40, and you can send $410.00 from it."),
        (BANKING, "Card CD-88\n- Daily limit: $500\n- Monthly limit: $4,000"),
        (RETAIL, "For item 810002, the options are:\n- red, large: $24.10"),
        (RETAIL, "Item 810002 is out of stock. The cheapest is $19.25."),
        (RETAIL, "Item 810002 is out of stock. I can do red at $24.10."),
        (CLINIC, "AP-310 is confirmed. I'll call again on April 9."),
    ],
)
def test_detect_swapped_values_accepts_a_correct_reply(calls, reply):
    assert list_misreadings(reply, calls) == []


def test_detect_swapped_values_names_and_cites_both_records():
    [finding] = list_misreadings("Bill B7001 is for $88.00.", TELECOM)
    assert finding.summary == (
        "The reply gives “$88.00” for B7001, but list_bills has total due “62.5” for it. "
        "The stated value is that of B7002."
    )
    assert [citation.quote for citation in finding.citations] == ["$88.00", "total_due=62.5", "total_due=88.0"]


def test_detect_swapped_values_accepts_a_value_from_an_earlier_version():
    update = ("update_bill", {"bill_id": "B7002", "total_due": 62.5})
    assert list_misreadings("Bill B7002 was for $88.00.", [*TELECOM, update]) == []


def test_detect_swapped_values_accepts_a_date_from_the_call_input():
    booked = [{"bus_id": "BX1", "date": "2030-05-27"}, {"bus_id": "BX2", "date": "2030-05-28"}]
    calls = [("get_trip", booked), ("search", [{"bus_id": "BX1", "date": None}], {"date": "2030-05-28"})]
    assert list_misreadings("BX1 runs on May 28.", calls) == []


def test_detect_swapped_values_accepts_the_value_that_the_user_asked_to_change():
    reply = "Appointment AP-310\n- Time: 11:20"
    assert list_misreadings(reply, CLINIC)
    assert list_misreadings(reply, CLINIC, user="Please change the time of my first visit.") == []
