"""Regression cases from many domains and languages, for false unsupported values and wrong drivers."""

import pytest

from rationale.explainers.rules import KeylessExplainer
from tests.factories import build_evidence_turn, build_reply_evidence, collect_all_evidence

explain_reply = KeylessExplainer().explain_reply

GYM_PROMPT = (
    "You work for a gym.\n## Lockers\nA lost key costs $25.\n## Guests\nMembers may bring a friend. Day passes are $25."
)


@pytest.mark.parametrize(
    ("reply", "correct_value", "incorrect_value", "result"),
    [
        ("Sie kommt am {}. an.", "03.04", "05.04", {"eta": "2025-04-03"}),
        ("Varaus on klo {}.", "18.30", "18.45", {"at": "2025-03-14T18:30"}),
        ("Uw afspraak is om {}.", "10.30 uur", "11.30 uur", {"at": "2025-03-12T10:30"}),
        ("下午{}送达。", "3点半", "4点半", {"at": "15:30"}),
        ("예약은 오후 {}입니다.", "7시 30분", "7시 40분", {"at": "19:30"}),
        ("Varauksesi on {}.", "14. maaliskuuta", "15. maaliskuuta", {"on": "2025-03-14"}),
        ("Θα φτάσει στις {}.", "21 Μαρτίου", "21 Απριλίου", {"on": "2025-03-21"}),
        ("Tiba {}.", "17 Agustus", "18 Agustus", {"on": "2025-08-17"}),
        ("Giao ngày {}.", "15 tháng 3", "15 tháng 4", {"on": "2025-03-15"}),
        ("Set for {}.", "March 21", "March 20", "the twenty-first of March"),
        ("It is on {}.", "March third", "March fourth", {"on": "2025-03-03"}),
        ("رصيدك هو {} ريال.", "١٬٢٥٠٫٥٠", "١٬٣٥٠٫٥٠", {"balance": 1250.5}),
        ("Das macht {}.", "zweihundertfünfzig Euro", "zweihundertsechzig Euro", {"preis": 250}),
        ("Cela fait {}.", "quatre-vingt-dix-sept euros", "quatre-vingt-sept euros", {"prix": 97}),
        ("It is {} a page.", "50 cents", "60 cents", {"price": 0.5}),
        ("Appelez le {}.", "01.42.68.53.00", "01.42.68.53.01", {"phone": "+33142685300"}),
        ("お電話は{}まで。", "03-1234-5678", "03-1234-5679", {"phone": "+81312345678"}),
        ("Call {}.", "98765 43210", "98765 43211", {"phone": "+919876543210"}),
        ("Llame al {}.", "91 123 45 67", "91 123 45 68", {"phone": "+34911234567"}),
        ("Your code is {}.", "QX\u201148213", "QY\u201148213", {"code": "QX-48213"}),
        ("See commit {}.", "9f3c2ab", "9f3c2ac", "commit 9f3c2ab41d77e0aa5c1b2f6e8d9a0b1c2d3e4f56"),
        ("See {}.", "https://a.example/faq?ref=chat#top", "https://a.example/faq?id=2", "https://a.example/faq"),
        ("The file is {}.", "2.3 GB", "2.9 GB", {"size_bytes": 2469606195}),
        ("It took {}.", "0.35 s", "0.45 s", {"elapsed_ms": 351}),
        ("The video is {} long.", "4:32", "4:33", {"length_seconds": 272}),
        ("Give it every {}.", "8 hours", "6 hours", {"sig": "7.5mL q8h"}),
        ("The class ends at {}.", "10:50", "10:40", {"when": "1000-1050"}),
        ("Container MSKU {} is in.", "123456-7", "123456-8", {"container": "MSKU1234567"}),
        ("It weighs {}.", "12.4 t", "14.2 t", {"weight_kg": 12400}),
        ("The dose is {}.", "500 mcg", "50 mcg", {"dose_mg": 0.5}),
        ("It leaves at {}.", "6:05am", "6:15am", {"dep": "0605"}),
        ("Your shift ends at {}.", "3p", "4p", {"ends": "15:00"}),
        ("412 kWh at 28.6p each comes to {}.", "£117.83", "£119.83", {"kwh": 412, "rate": 0.286}),
        ("Pro is $29/mo ({}/yr).", "$348", "$384", {"monthly": 29}),
        ("You have {} emails.", "3", "4", "From: Priya\nRe: budget\n\nFrom: Tom\nRe: lunch\n\nFrom: HR\nRe: forms"),
    ],
)
def test_explain_reply_reports_only_the_incorrect_value(reply, correct_value, incorrect_value, result):
    assert explain_reply(build_reply_evidence(reply.format(correct_value), result=result)).unsupported == []
    assert explain_reply(build_reply_evidence(reply.format(incorrect_value), result=result)).unsupported == [
        incorrect_value
    ]


@pytest.mark.parametrize(
    "reply",
    [
        "Run `chmod 755 deploy.sh`, then open http://localhost:8080.",
        "Try this:\n```\nulimit -n 4096\n```",
        "A 404 error means that the page was not found.",
        "Write it as MM/DD/YYYY, like 01/31/1990.",
        "Please rate us from 1-5 stars.",
        "Is your budget under $1,500, or between $1,500 and $2,000?",
        "Give me 2 minutes while I check.",
        "It plays H.264 files.",
        "Your second payment is due, and hundreds of people pay in cents.",
    ],
)
def test_explain_reply_ignores_commands_examples_and_price_ranges(reply):
    assert explain_reply(build_reply_evidence(reply)).unsupported == []


def test_explain_reply_checks_values_in_backticks_and_questions():
    assert explain_reply(build_reply_evidence("Quote `RF-99120`. Shall I charge $89?")).unsupported == [
        "RF-99120",
        "$89",
    ]


@pytest.mark.parametrize(
    "result",
    [
        "503 Service Unavailable",
        "Request timed out after 30s",
        [{"type": "text", "text": "Error: permission denied"}],
        {"status": "failed", "reason": "card_declined"},
        {"detail": "Not found", "status": 404},
    ],
)
def test_explain_reply_detects_failure_in_tool_output(result):
    outcome = explain_reply(build_reply_evidence("К сожалению, не получилось.", result=result))
    assert outcome.text[:15] == "look_up failed:"
    assert outcome.driver == "data"


def test_failed_payment_record_is_not_a_failed_call():
    assert (
        "look_up failed"
        not in explain_reply(build_reply_evidence("Sorry.", result={"id": "p1", "status": "failed"})).text
    )


def test_failed_call_does_not_contradict_earlier_result():
    turns = (
        build_evidence_turn("On its way.", result="shipped"),
        build_evidence_turn("It has been shipped.", result="Error: busy", number=2),
    )
    assert explain_reply(collect_all_evidence(*turns)[-1]).driver is None


def test_price_cites_prompt_section_with_same_topic():
    outcome = explain_reply(build_reply_evidence("Your friend can get a day pass for $25.", prompt=GYM_PROMPT))
    assert outcome.driver == "prompt"
    assert outcome.citations[0].label == "Guests"


def test_price_with_different_topic_has_no_driver():
    outcome = explain_reply(build_reply_evidence("Cancelling your membership carries a $25 fee.", prompt=GYM_PROMPT))
    assert "perhaps for something else" in outcome.text
    assert outcome.driver is None


def test_id_from_user_has_no_driver():
    outcome = explain_reply(build_reply_evidence("Order A-10293 is on its way.", user="Where is A-10293?"))
    assert outcome.text == "A-10293 came from the user; no tool was called in this turn."
    assert outcome.driver is None


def test_names_from_tool_result_have_data_driver():
    outcome = explain_reply(
        build_reply_evidence("We have Diavola and Marinara.", result=[{"name": "Diavola"}, {"name": "Marinara"}])
    )
    assert outcome.driver == "data"
    assert len(outcome.citations) == 2


@pytest.mark.parametrize(("reply", "is_consistent"), [("You do not have roaming.", True), ("You have roaming.", False)])
def test_earlier_boolean_field_is_cited_only_with_matching_polarity(reply, is_consistent):
    earlier_turn = build_evidence_turn("You are on Flex.", result={"plan": "Flex", "roaming": False})
    outcome = explain_reply(collect_all_evidence(earlier_turn, build_evidence_turn(reply, number=2))[-1])
    assert ("It agrees with roaming “false”" in outcome.text) is is_consistent
