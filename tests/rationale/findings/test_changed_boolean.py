import pytest

from tests.rationale.findings.domains import BANKING, CLINIC, TELECOM, list_misreadings


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (TELECOM, "Roaming is enabled on line L2041."),
        (TELECOM, "Line L2042 does not have roaming."),
        (CLINIC, "Elm Clinic accepts walk-ins."),
        (CLINIC, "The clinic is not wheelchair accessible."),
        (CLINIC, "We offer garage and street parking."),
        (CLINIC, "Valet parking is available."),
        (BANKING, "Your checking account has overdraft protection."),
        (BANKING, "- Overdraft protection: Yes"),
        (BANKING, '{"type": "savings", "overdraft_protection": true}'),
    ],
)
def test_detect_changed_booleans_reports_a_conflict(calls, reply):
    assert list_misreadings(reply, calls)


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        (TELECOM, "Roaming is disabled on line L2041."),
        (TELECOM, "Line L2042 has roaming."),
        (TELECOM, "Would you like roaming on line L2041?"),
        (TELECOM, "If roaming is enabled on line L2041, charges apply."),
        (CLINIC, "The clinic does not accept walk-ins, but it is wheelchair accessible."),
        (CLINIC, "There is street parking, but no garage or valet."),
        (CLINIC, "Walk-ins are not accepted."),
        (BANKING, "You can add overdraft protection."),
        (BANKING, "Overdraft protection is a service that covers payments."),
        (BANKING, "Accounts with overdraft protection pay no fee."),
        (CLINIC, "The clinic is not wheelchair accessible for scooters."),
        (BANKING, "I understand the importance of having overdraft protection."),
    ],
)
def test_detect_changed_booleans_accepts_a_correct_reply(calls, reply):
    assert list_misreadings(reply, calls) == []


def test_detect_changed_booleans_ignores_a_flag_that_a_later_call_set():
    call = ("enable_roaming", "Done", {"line_id": "L2041"})
    assert list_misreadings("Roaming is enabled on line L2041.", [*TELECOM, call]) == []


def test_detect_changed_booleans_reads_data_in_the_user_message():
    [finding] = list_misreadings("The cafe has Wi-Fi.", [], user="Describe {'name': 'Cafe Uno', 'WiFi': 'no'}")
    assert finding.summary == "The reply affirms “Wi-Fi”, but the user's data has wifi “no” for Cafe Uno."
