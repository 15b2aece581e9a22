import pytest

from tests.rationale.findings.domains import CLINIC, RETAIL, list_misreadings


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (RETAIL, "Item 810002 is available for $23.75."),
        (RETAIL, "Here are your options:\n1. Item 810001, $21.50\n2. Item 810005, $22.40"),
        (RETAIL, "I can offer the blue one in large."),
        (RETAIL, "Item 810003 is out of stock."),
        (RETAIL, "Unfortunately, the red large shirt is not available."),
        (RETAIL, "| Item | Status |\n|---|---|\n| 810004 | Sold out |"),
        (CLINIC, "I can offer 10:00 or 10:30 on April 23."),
        (CLINIC, "The 3:00 PM slot is unavailable."),
    ],
)
def test_detect_wrong_availability_reports_a_conflict(calls, reply):
    assert list_misreadings(reply, calls)


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (RETAIL, "Item 810002 is not available, but item 810001 is available."),
        (RETAIL, "These are out of stock:\n- 810002\n- 810005\n\nWould you like another option?"),
        (RETAIL, "Options:\n- 810001\n  - Available: yes\n- 810002\n  - Available: no"),
        (RETAIL, "You asked about item 810002. It is sold out. I can offer 810004."),
        (RETAIL, "Item 810003 is not available for express delivery."),
        (RETAIL, "If item 810003 is out of stock, we will refund you."),
        (RETAIL, "We don't have the blue one in large. I can offer red in large."),
        (CLINIC, "I can offer 10:00 or 15:00 on April 23."),
        (CLINIC, "10:30 is taken, but I can offer 10:00."),
    ],
)
def test_detect_wrong_availability_accepts_a_correct_reply(calls, reply):
    assert list_misreadings(reply, calls) == []


@pytest.mark.parametrize(("second_day", "expected_count"), [("Monday", 1), ("Tuesday", 0)])
def test_detect_wrong_availability_lets_only_a_repeated_search_override(second_day, expected_count):
    calls = [
        ("find_rooms", [{"room_id": "R12", "available": True}], {"day": "Monday"}),
        ("find_rooms", [{"room_id": "R12", "available": False}], {"day": second_day}),
    ]
    assert len(list_misreadings("I can offer R12.", calls)) == expected_count


def test_detect_wrong_availability_treats_zero_stock_as_unavailable():
    assert list_misreadings("SKU-44 is in stock.", [("get_item", {"sku": "SKU-44", "stock": 0})])


def test_detect_wrong_availability_accepts_a_record_that_the_user_holds():
    rooms = ("find_rooms", [{"room_id": "R12", "name": "Garden Double", "available": False}])
    booking = ("get_booking", {"booking_id": "B-1", "room_id": "R12"})
    assert list_misreadings("I booked the Garden Double.", [rooms])
    assert list_misreadings("I booked the Garden Double.", [booking, rooms]) == []
