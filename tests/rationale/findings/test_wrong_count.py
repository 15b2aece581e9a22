import pytest

from tests.rationale.findings.domains import BANKING, CLINIC, RETAIL, TELECOM, list_misreadings


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (RETAIL, "There are 6 t-shirt options available."),
        (RETAIL, "We have six variants in stock."),
        (RETAIL, "You have 6 orders on your account."),
        (RETAIL, "The T-Shirt comes in 8 variants."),
        (TELECOM, "I found three bills."),
        (CLINIC, "You have 4 appointments."),
        (CLINIC, "There are 3 available slots."),
        (BANKING, "You have three accounts with us."),
        (BANKING, "I see 5 transfers."),
        (RETAIL, "There are 6 different shirts available."),
        (RETAIL, "You have 3 orders."),
    ],
)
def test_detect_wrong_counts_reports_a_conflict(calls, reply):
    assert list_misreadings(reply, calls)


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (RETAIL, "There are 4 t-shirt options available."),
        (RETAIL, "There are 6 variants, and 4 are available."),
        (RETAIL, "There are 2 red options available."),
        (RETAIL, "You have 4 orders."),
        (RETAIL, "I looked at 2 orders from last week."),
        (RETAIL, "You have two options: a refund or an exchange."),
        (RETAIL, "You can return up to 10 orders."),
        (CLINIC, "You have 2 appointments."),
        (CLINIC, "You have 2 upcoming appointments."),
        (CLINIC, "You mentioned 5 appointments."),
        (BANKING, "Savings accounts allow 6 transfers per month."),
        (BANKING, "If you open another, you will have three accounts."),
        (RETAIL, "There are 2 options for the refund."),
        (RETAIL, "You have two shirts in your basket."),
        (BANKING, "Customers with five accounts pay no fee."),
    ],
)
def test_detect_wrong_counts_accepts_a_correct_reply(calls, reply):
    assert list_misreadings(reply, calls) == []


def test_detect_wrong_counts_states_the_length_and_the_available_count():
    [finding] = list_misreadings("There are 6 t-shirt options available.", RETAIL)
    assert finding.summary == (
        "The reply says “6 t-shirt options”, but get_product lists 6 variants for T-Shirt, of which 4 are available."
    )


@pytest.mark.parametrize("metadata", [{"has_more": True}, {"total_count": 40}])
def test_detect_wrong_counts_accepts_the_total_of_a_paged_result(metadata):
    calls = [("search", {"tickets": [{"id": "T-1"}, {"id": "T-2"}], **metadata})]
    assert list_misreadings("I found 40 tickets.", calls) == []


def test_detect_wrong_counts_accepts_a_count_that_the_request_filters():
    reply = "I found 2 slots."
    calls = [("find", {"slots": ["09:00", "10:00", "15:00"]})]
    assert list_misreadings(reply, calls)
    assert list_misreadings(reply, calls, user="Anything before noon?") == []


@pytest.mark.parametrize(
    ("reply", "expected_count"), [("Five guests is the maximum.", 0), ("The table is set for five guests.", 1)]
)
def test_detect_wrong_counts_accepts_a_limit_of_the_prompt_only_as_a_limit(reply, expected_count):
    calls = [("get_table", {"guests": ["Ana", "Bo"]})]
    assert len(list_misreadings(reply, calls, prompt="A table seats at most five guests.")) == expected_count
