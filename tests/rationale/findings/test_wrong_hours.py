import pytest

from tests.rationale.findings.domains import CLINIC, list_misreadings


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (CLINIC, "We are open on Saturday from 8 AM to 6 PM."),
        (CLINIC, "The clinic is open daily from 8:00 to 18:00."),
        (CLINIC, "We are open 9 AM to 1 PM on Sunday."),
        (CLINIC, "We are closed on Saturdays."),
        (CLINIC, "Opening hours:\n- Monday: 09:00-13:00\n- Saturday: 08:00-18:00"),
        (CLINIC, "| Day | Hours |\n|---|---|\n| Tuesday | 9 AM – 1 PM |"),
    ],
)
def test_detect_wrong_hours_reports_a_conflict(calls, reply):
    assert list_misreadings(reply, calls)


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (
            CLINIC,
            "We are open Monday to Tuesday from 8 AM to 6 PM and Saturday from 9 AM to 1 PM, and closed on Sunday.",
        ),
        (CLINIC, "We are open 8 AM to 6 PM on weekdays and 9 AM to 1 PM on Saturday."),
        (CLINIC, "We close at 1 PM on Saturday."),
        (CLINIC, "We have an opening on Tuesday at 10:00."),
        (CLINIC, "I have an open slot on Tuesday at 15:00."),
        (CLINIC, "We are open on Tuesday, so your 10:00 visit is fine."),
        (CLINIC, "We are open daily from 8 AM to 6 PM, with shorter hours on weekends."),
    ],
)
def test_detect_wrong_hours_accepts_a_correct_reply(calls, reply):
    assert list_misreadings(reply, calls) == []
