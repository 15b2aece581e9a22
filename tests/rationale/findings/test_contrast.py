"""All conversations here are invented."""

from pathlib import Path

import pytest
import yaml

from rationale.explainers.rules import KeylessExplainer
from tests.factories import build_evidence_turn, build_tool_step, collect_all_evidence

CASES = yaml.safe_load(Path(__file__).with_name("contrast_cases.yaml").read_text(encoding="utf-8"))
parametrize_cases = pytest.mark.parametrize("case", CASES, ids=[case["call"][0] for case in CASES])
SLOTS = ["Monday 09:00", "Tuesday 10:30", "Wednesday 15:00"]


def explain_last_reply(*turns):
    return KeylessExplainer().explain_reply(collect_all_evidence(*turns)[-1])


def explain_case(case, result, *rules):
    sections = [f"## Part {number}\n{text}\n" for number, text in enumerate([*case["decoys"], *rules])]
    prompt = "\n".join(["You are the assistant of a business. Today is Monday, March 9, 2026.\n", *sections])
    step = build_tool_step(*case["call"], case[result])
    return explain_last_reply(build_evidence_turn(case["reply"], user=case["user"], steps=[step], prompt=prompt))


def explain_tour(reply="I can offer you Tuesday at 10:30 AM.", *, slots=SLOTS, arguments=None, steps=(), **overrides):
    steps = [build_tool_step("open_slots", arguments, {"slots": slots}), *steps]
    return explain_last_reply(build_evidence_turn(reply, steps=steps, **{"user": "Can I tour on Monday?", **overrides}))


def list_kinds(outcome):
    return [finding.kind for finding in outcome.findings]


@parametrize_cases
def test_contrast_attributes_absent_option_to_data(case):
    outcome = explain_case(case, "absent")
    assert "returned nothing for" in outcome.text
    assert outcome.driver == "data"
    assert outcome.findings == []


@parametrize_cases
def test_contrast_quotes_instruction_without_driver(case):
    outcome = explain_case(case, "present", case["rule"])
    assert outcome.text.endswith(f"may be why: “{case['rule']}”")
    assert outcome.driver is None
    assert outcome.findings == []


@parametrize_cases
def test_contrast_reports_skipped_option_despite_decoys(case):
    outcome = explain_case(case, "present")
    assert outcome.text.endswith("no instruction about it was found.")
    assert outcome.driver == "model"
    assert list_kinds(outcome) == ["skipped_option"]


def test_contrast_words_absent_option():
    expected = "open_slots returned nothing for Monday; Tuesday 10:30 was the earliest of 2."
    assert explain_tour(slots=SLOTS[1:]).text == expected


def test_contrast_words_instruction():
    assert explain_tour(prompt="## Tours\nTours need 24 hours' notice.").text == (
        "Monday 09:00 was available but not offered. The section “Tours” may be why: “Tours need 24 hours' notice.”"
    )


def test_skipped_option_cites_offer_candidate_and_request():
    [finding] = explain_tour().findings
    assert finding.summary == "Monday 09:00 was available but not offered, and no instruction about it was found."
    quotes = [citation.quote for citation in finding.citations]
    assert quotes == ["I can offer you Tuesday at 10:30 AM.", '"Monday 09:00"', "Monday"]


@pytest.mark.parametrize(
    "slots",
    [
        [{"at": SLOTS[0], "available": False}, {"at": SLOTS[1], "available": True}],
        [{"at": SLOTS[0], "status": "booked"}, {"at": SLOTS[1], "status": "open"}],
        [{"at": SLOTS[0], "spots_left": 0}, {"at": SLOTS[1], "spots_left": 2}],
        [f"{SLOTS[0]} (taken)", SLOTS[1]],
    ],
)
def test_contrast_attributes_unavailable_candidate_to_data(slots):
    outcome = explain_tour(slots=slots)
    assert "as unavailable; Tuesday 10:30 was the only option" in outcome.text
    assert outcome.driver == "data"


def test_contrast_does_not_blame_data_for_day_that_was_not_searched():
    outcome = explain_tour(slots=["10:30"], arguments={"day": "Tuesday"})
    assert outcome.text == "The user asked for Monday, but the agent called open_slots only with day “Tuesday”."
    assert outcome.driver is None


@pytest.mark.parametrize(
    "overrides",
    [
        {"reply": "Yes, Monday at 9 AM is open."},
        {"reply": "I have Monday at 9:00 or Tuesday at 10:30."},
        {"reply": "Sure, no problem: Monday works. Tuesday at 10:30 is open too."},
        {"reply": "Monday clashes with your lease signing, so how about Tuesday at 10:30?"},
        {"user": "I can't do Monday. What else is there?"},
        {"user": "Monday doesn't work. Anything else?"},
        {"user": "Can I tour on Monday or Tuesday?"},
        {"user": "Can I move my Monday tour?"},
        {"user": "Can I tour on Monday afternoon?"},
        {"user": "Can I tour on Monday after 5?"},
        {"user": "Anything after Monday?"},
        {"user": "I called you on Monday about the flat on the corner. When can I tour?"},
        {"user": "My sister is visiting on Monday. When can I tour?"},
        {"user": "I fly out on Monday so I need a tour soon."},
        {"user": "Monday is bad for me."},
        {"user": "Can 6 of us tour on Monday?", "slots": [{"at": at, "capacity": 4} for at in SLOTS]},
        {"gaps": ["the system prompt was cut"]},
        {"prompt": "Las visitas requieren un aviso previo de 24 horas, sin excepción alguna."},
        {"steps": [build_tool_step("hold_slot", {"slot": SLOTS[0]}, error="locked")]},
        {"slots": [{"at": SLOTS[0], "note": "residents only"}, {"at": SLOTS[1]}]},
    ],
)
def test_skipped_option_needs_proof(overrides):
    assert "skipped_option" not in list_kinds(explain_tour(**overrides))


@pytest.mark.parametrize(
    "reply",
    [
        "Monday is full, but I can offer Tuesday at 10:30.",
        "Instead of Monday, how about Tuesday at 10:30?",
        "Thanks for asking about Monday. I have Tuesday at 10:30.",
        "Sorry, there is nothing on Monday.",
    ],
)
def test_skipped_option_is_reported_if_reply_only_denies_or_repeats_request(reply):
    assert "skipped_option" in list_kinds(explain_tour(reply))


def test_contrast_reads_request_before_clarifying_question():
    outcome = explain_last_reply(
        build_evidence_turn("Which unit?", user="Can I tour on Monday?"),
        build_evidence_turn(
            "I have Tuesday at 10:30.", user="4B", steps=[build_tool_step("open_slots", {}, SLOTS)], number=2
        ),
    )
    assert list_kinds(outcome) == ["skipped_option"]


def test_contrast_reads_results_of_previous_turn():
    outcome = explain_last_reply(
        build_evidence_turn("Wednesday at 3 PM?", steps=[build_tool_step("open_slots", {}, SLOTS[1:])]),
        build_evidence_turn("I can offer Tuesday at 10:30.", user="What about Monday?", number=2),
    )
    assert outcome.text.startswith("open_slots returned nothing for Monday")


def test_contrast_pools_calls_for_different_days():
    steps = [build_tool_step("open_slots", {"day": slot.split()[0]}, [slot.split()[1]]) for slot in SLOTS]
    turn = build_evidence_turn("I have Tuesday at 10:30.", user="Can I tour on Monday?", steps=steps)
    assert list_kinds(explain_last_reply(turn)) == ["skipped_option"]


def test_contrast_does_not_report_name_as_absent_among_codes():
    step = build_tool_step("search_trains", {}, [{"train": "IC204", "to": "YRK"}, {"train": "IC310", "to": "YRK"}])
    turn = build_evidence_turn("You could take IC204.", user="Are there any York trains?", steps=[step])
    assert "returned nothing" not in explain_last_reply(turn).text


def test_contrast_ignores_records_that_user_already_has():
    step = build_tool_step("list_orders", {}, [{"item": "blue mug"}, {"item": "red kettle"}])
    turn = build_evidence_turn("The red kettle ships soon.", user="Can you find the blue mug?", steps=[step])
    assert explain_last_reply(turn).findings == []


def explain_boats(user, reply="I have a canoe or a dinghy."):
    step = build_tool_step("open_moorings", {"day": "2026-03-13"}, [{"craft": "canoe"}, {"craft": "dinghy"}])
    return explain_last_reply(build_evidence_turn(reply, user=user, steps=[step], prompt="You rent out boats."))


@pytest.mark.parametrize("user", ["Any kayaks for that weekend?", "Do you rent kayaks?"])
def test_contrast_quotes_word_that_no_option_has(user):
    assert explain_boats(user).text == "No result of open_moorings mentions “kayaks”; the reply gives both options."


def test_contrast_does_not_quote_word_that_description_has():
    boats = [{"craft": "canoe", "about": "Steadier than kayaks. " * 4}, {"craft": "dinghy"}]
    turn = build_evidence_turn("I have a canoe.", user="Any kayaks?", steps=[build_tool_step("list_craft", {}, boats)])
    assert "kayaks" not in explain_last_reply(turn).text


def test_contrast_ignores_word_for_whole_business():
    assert explain_boats("Any boats?").text == "The reply gives both results that open_moorings returned."


def test_contrast_does_not_report_purpose_of_appointment_as_absent():
    slots = [{"at": SLOTS[1], "agent": "Odile"}, {"at": SLOTS[2], "agent": "Marek"}]
    assert explain_tour(user="Can I get a walkthrough?", slots=slots).text.endswith("that open_slots returned.")


def test_contrast_ignores_date_of_existing_booking():
    outcome = explain_tour(user="My booking is for Monday.", slots=["10:30"], arguments={"day": "Tuesday"})
    assert "asked for" not in outcome.text


def test_contrast_omits_rank_in_order_that_user_did_not_request():
    slots = [{"at": at, "price": price} for at, price in zip(SLOTS, (10, 30, 20), strict=True)]
    outcome = explain_tour("That is Wednesday at 3 PM.", slots=slots, user="Which is the second cheapest?")
    assert "was one of 3 results" in outcome.text


def test_skipped_option_is_reported_if_opening_days_include_candidate():
    assert list_kinds(explain_tour(prompt="We operate Monday to Saturday.")) == ["skipped_option"]


def test_skipped_option_is_reported_if_capacity_covers_quantity():
    outcome = explain_tour(user="Can 3 of us tour on Monday?", slots=[{"at": at, "capacity": 4} for at in SLOTS])
    assert list_kinds(outcome) == ["skipped_option"]
