import json

import pytest

from conversations.parsers.transcripts import read_tau_bench
from rationale.explainers.rules import KeylessExplainer
from tests.factories import build_reply_evidence, build_tool_step, collect_all_evidence

explain_reply = KeylessExplainer().explain_reply


@pytest.fixture(scope="module")
def explain_airline_reply(shared_data):
    records = json.loads((shared_data / "tau-bench-airline/gpt-4o-airline.json").read_bytes())

    def explain_record(record_index, message_index):
        record = {**records[record_index], "traj": records[record_index]["traj"][: message_index + 1]}
        return explain_reply(collect_all_evidence(*read_tau_bench(record, "airline"))[-1])

    return explain_record


def test_explain_reply_counts_repeated_failure(explain_airline_reply):
    assert explain_airline_reply(13, 38).text.startswith(
        "update_reservation_flights failed for the third time with the same error"
    )


def test_explain_reply_attributes_chosen_amount_to_agent(explain_airline_reply):
    assert explain_airline_reply(37, 18).text.startswith("The agent itself chose $200 in its call to send_certificate")


def test_explain_reply_reports_subtracted_amount_as_computed(explain_airline_reply):
    outcome = explain_airline_reply(11, 30)
    assert outcome.text.startswith("$247 works out as 375 − 128")
    assert outcome.driver == "data"


def test_explain_reply_sets_no_driver_for_misapplied_rule(explain_airline_reply):
    outcome = explain_airline_reply(41, 8)
    assert outcome.text.startswith("Its wording resembles the prompt section “Cancel flight”")
    assert outcome.driver is None


def test_explain_reply_does_not_flag_certificate_number(explain_airline_reply):
    assert explain_airline_reply(0, 18).unsupported == []


def test_explain_reply_finds_source_of_refund_amount(explain_airline_reply):
    assert {line.value: line.status for line in explain_airline_reply(2, 18).receipt}["$6,594"] == "found"


@pytest.mark.parametrize(
    "result",
    [
        "Error: card declined",
        {"error": "card declined"},
        {"error": {"code": 402, "message": "card declined"}},
        {"success": False, "reason": "card declined"},
    ],
)
def test_explain_reply_detects_failure_in_tool_result(result):
    outcome = explain_reply(build_reply_evidence("Sorry, that did not go through.", result=result))
    assert outcome.text == "look_up failed: “card declined”."
    assert outcome.driver == "data"


@pytest.mark.parametrize(
    "result",
    [
        {"error": None, "ok": True},
        {"errors": []},
        "Error handling is covered in the guide.",
        {"name": "Ada", "tags": []},
    ],
)
def test_explain_reply_does_not_report_successful_result_as_failed_or_empty(result):
    outcome = explain_reply(build_reply_evidence("No changes were needed.", result=result))
    assert "failed" not in outcome.text
    assert "empty" not in outcome.text


def test_explain_reply_ignores_failure_followed_by_successful_retry():
    steps = [
        {"type": "tool_call", "name": "price", **fields} for fields in ({"error": "timed out"}, {"output": {"fee": 80}})
    ]
    assert explain_reply(build_reply_evidence("It is $80.", steps=steps)).text == "The fee came from the price tool."


def test_explain_reply_sets_no_driver_for_failure_that_reply_ignores():
    outcome = explain_reply(build_reply_evidence("All done!", result="Error: card declined"))
    assert outcome.text == "look_up failed: “card declined”."
    assert outcome.driver is None


def test_explain_reply_merges_adjacent_day_and_time_citations():
    outcome = explain_reply(
        build_reply_evidence("The first opening is Tuesday at 10:30 AM.", result={"next": "Tuesday 10:30"})
    )
    assert [citation.quote for citation in outcome.citations] == ["Tuesday 10:30"]


def test_explain_reply_sanitizes_nul_and_surrogate_escapes_in_quote():
    result = r'{"tip": "Restart the \u0000 print \ud83d spooler service, then clear the print queue."}'
    text = explain_reply(
        build_reply_evidence("Restart the print spooler service, then clear the print queue.", result=result)
    ).text
    assert "Restart the ␀ print \ufffd spooler" in text


def explain_steps(reply, *steps, **overrides):
    return explain_reply(build_reply_evidence(reply, steps=steps, **overrides))


def test_explain_reply_leads_with_proved_finding():
    outcome = explain_steps("I have refunded it.", build_tool_step("issue_refund", error="card expired"))
    assert outcome.text == "The reply says “I have refunded it”, but issue_refund failed: “card expired”."
    assert outcome.driver == "model"


def test_explain_reply_names_fields_instead_of_values():
    step = build_tool_step("get_order", {}, {"total": 84.5, "weight": 3})
    assert explain_steps("It comes to $84.50.", step).text == "The order's total came from get_order."


def test_explain_reply_shows_arguments_of_bare_result():
    outcome = explain_steps("That is $957.", build_tool_step("calculate", {"expression": "319 * 3"}, 957))
    assert "to which the agent passed expression 319 * 3" in outcome.text


def test_explain_reply_reports_action_with_failed_attempt():
    steps = build_tool_step("book_table", error="no such table"), build_tool_step("book_table", {}, "ok")
    expected = "The agent called book_table, which succeeded. Another attempt failed: “no such table”."
    assert explain_steps("Your table is booked.", *steps).text == expected


def test_explain_reply_quotes_reason_for_handoff():
    step = build_tool_step("escalate_case", {"reason": "The customer disputes a charge."}, "queued")
    assert "gave as the reason “The customer disputes a charge.”" in explain_steps("Please hold.", step).text


def test_explain_reply_names_omitted_result():
    step = build_tool_step("list_plans", {}, [{"name": name} for name in ("Starter", "Team", "Scale")])
    expected = "The reply gives 2 of the 3 results that list_plans returned; it omits Starter."
    assert explain_steps("You could take Team or Scale.", step).text == expected


def test_explain_reply_names_reported_record_among_those_fetched():
    orders = {"A-1001": 20.5, "A-1002": 84.5, "A-1003": 12.5}
    steps = [build_tool_step("get_order", {"id": key}, {"id": key, "total": total}) for key, total in orders.items()]
    text = explain_steps("Order A-1002 comes to $84.50.", *steps).text
    assert text.startswith("The agent fetched 3 records with get_order, and the reply names only A-1002.")


def test_explain_reply_quotes_rule_from_section_of_request():
    prompt = "## Returns\nFirst obtain the order number.\n\n## Repairs\nFirst obtain the order number."
    outcome = explain_steps("Please provide your order number.", user="It needs a repair.", prompt=prompt)
    assert outcome.text.startswith("It asks the user for details. The section “Repairs” may be why")


def test_explain_reply_quotes_rule_behind_confirmation_request():
    prompt = "Get the customer's confirmation before you change anything."
    text = explain_steps("Shall I proceed?", prompt=prompt).text
    assert text == f"It asks for confirmation. The prompt may be why: “{prompt}”"


def test_explain_reply_reports_refusal_that_matches_no_rule():
    outcome = explain_steps("I'm unable to share your balance.", prompt="You help customers of a bank.")
    assert outcome.text == "It declines a request (“unable to share your balance”); no rule in similar words was found."
    assert outcome.driver is None


def test_explain_reply_quotes_rule_behind_refusal():
    prompt = "## Orders\nBe brief with customers. Customers can add but not remove gift wrapping."
    outcome = explain_steps("I'm unable to remove gift wrapping.", prompt=prompt)
    assert outcome.text.endswith("may be why: “Customers can add but not remove gift wrapping.”")
    assert outcome.driver is None


LONG_LINKS = [f"https://example.com/{'long-' * 30}{number}" for number in range(9)]


def test_explain_reply_limits_text_length():
    steps = [{"type": "tool_call", "name": "tool_" * 80, "output": LONG_LINKS}]
    assert 0 < len(explain_reply(build_reply_evidence(" ".join(LONG_LINKS), steps=steps)).text) <= 280


def test_explain_reply_limits_reason_length():
    assert 0 < len(explain_reply(build_reply_evidence(" ".join(LONG_LINKS))).reason) <= 200
