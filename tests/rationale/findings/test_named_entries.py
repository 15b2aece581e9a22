"""Entries that have no `name` key, in a list under a wrapper key. All results are invented."""

import pytest

from tests.rationale.findings.domains import list_misreadings

KEYS = ("ref", "course", "start", "status", "retakes_left", "open")
ROWS = [
    ("EN-4410", "Pottery", "2030-03-04T09:30", "active", 2, True),
    ("EN-4411", "Welding 2", "2030-03-11T14:15", "overdue", 0, False),
    ("EN-4412", "Standard", "2030-03-18T18:45", "active", 1, False),
]
CALLS = [("list_enrolments", {"rows": [dict(zip(KEYS, row, strict=True)) for row in ROWS]})]


@pytest.mark.parametrize(
    "reply",
    [
        "Pottery starts on March 4 at 2:15 PM.",
        "Your Pottery reference is EN-4411.",
        "There are no retakes left on your Pottery.",
        "Welding 2 is available.",
        "You have five enrolments.",
        "You have no overdue enrolments.",
    ],
)
def test_analyze_reply_reports_a_misread_entry(reply):
    assert list_misreadings(reply, CALLS)


@pytest.mark.parametrize(
    "reply",
    [
        "Pottery starts on March 4 at 9:30 AM.",
        "Your Pottery reference is EN-4410.",
        "There are no retakes left on your Welding 2.",
        "Welding 2 can't be booked now.",
        "I can offer a standard refund.",
        "For this week, you have no overdue enrolments.",
        "You have no cancelled enrolments.",
        "Apart from that one, you have no overdue enrolments.",
    ],
)
def test_analyze_reply_accepts_a_correctly_read_entry(reply):
    assert list_misreadings(reply, CALLS) == []


@pytest.mark.parametrize(
    ("reply", "expected_count"),
    [("That is 1 guest on TB-31 and 3 guests on TB-32.", 1), ("That is 3 guests on TB-32 and TB-31.", 0)],
)
def test_detect_wrong_counts_uses_the_record_after_the_count(reply, expected_count):
    calls = [("get_table", {"id": "TB-31", "guests": ["Ana"]}), ("get_table", {"id": "TB-32", "guests": ["Bo", "Cy"]})]
    assert len(list_misreadings(reply, calls)) == expected_count


def test_analyze_reply_reads_neither_a_greeting_nor_an_open_flag_as_a_claim():
    rides = [{"id": "RD-11", "driver": "Noor", "fare": 12, "open": False}, {"id": "RD-12", "driver": "Jon", "fare": 30}]
    reply = "Thanks Noor, the last fare was $30. I can confirm that RD-11 is finished."
    assert list_misreadings(reply, [("list_rides", rides)]) == []
