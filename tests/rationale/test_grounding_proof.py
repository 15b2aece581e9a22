"""The receipt accuses only with proof. All replies and results are invented."""

import pytest

from rationale.explainers.rules import KeylessExplainer
from rationale.findings.analysis import analyze_reply
from rationale.grounding.receipt import receipt_for
from rationale.payloads import pack_detail, unpack_detail
from tests.factories import build_evidence_turn, build_invoice, build_reply_evidence, collect_all_evidence

ORDER = {
    "order_id": "W4410",
    "total": 61.15,
    "items": [
        {"name": "Mug", "item_id": "5501", "price": 12.40},
        {"name": "Desk Lamp", "item_id": "5502", "price": 48.75},
    ],
}
VARIANTS = [
    {"item_id": "MG8812", "colour": "blue", "price": 15.10},
    {"item_id": "MG8813", "colour": "red", "price": 13.95},
    {"item_id": "DL7720", "colour": "white", "price": 44.20},
]
CATALOG = {"order": ORDER, "variants": VARIANTS}
CREDITS = {"fare": 400, "voucher": 100, "gift_card": 35}
SWAPS = {"total": 90, "old": [30, 20], "new": [25, 18]}
TRIP = {"legs": [110, 95], "travellers": ["Ana", "Bo", "Cy"], "paid": 450}


PRODUCTS = [
    {"name": "Mug", "variants": {"7706410293": {"item_id": "7706410293", "price": 15.10}}},
    {"name": "Desk Lamp", "variants": {"7747408585": {"item_id": "7747408585", "price": 44.20}}},
]


def build_status_map(reply, result=None, **overrides):
    return {line.value: line.status for line in receipt_for(build_reply_evidence(reply, result=result, **overrides))}


@pytest.mark.parametrize(
    ("reply", "result", "values"),
    [
        ("Your mug was 12.40 and the blue one is 15.10, 2.70 more.", CATALOG, ["2.70"]),
        (
            "The blue mug is $15.10, $2.70 more.\nThe white desk lamp is $44.20, $4.55 less.",
            CATALOG,
            ["$2.70", "$4.55"],
        ),
        ("Mug MG8812 is $2.70 more.\nMug MG8813 is $1.55 more.", CATALOG, ["$2.70", "$1.55"]),
        ("MG8812 costs $1.15 more than that.\nMG8812 and MG8813 differ by $1.15.", CATALOG, ["$1.15"]),
        ("The fare is $400. After the $100 voucher and the $35 gift card, your card pays $265.", CREDITS, ["$265"]),
        ("Your card pays $265: the $400 fare less $100 and $35.", CREDITS, ["$265"]),
        ("Your card pays $265.", CREDITS, ["$265"]),
        ("The order was $90. Swap $30 for $25 and $20 for $18: total $83, refund $7.", SWAPS, ["$83", "$7"]),
        ("Swap $30 for $25 and $20 for $18. The new total is $83, and the refund is $7.", SWAPS, ["$83", "$7"]),
        ("Legs of $110 and $95 for 3 travellers: $615, so $165 more than the $450 paid.", TRIP, ["$615", "$165"]),
        ("The legs are $110 and $95. For all travellers that is $615, so $165 more.", TRIP, ["$615", "$165"]),
        ("You get 2 bags each, so 8 bags.", {"bags": 2, "guests": ["A", "B", "C", "D"]}, ["8"]),
        ("($110 + $95) × 3 − $450 = $165. I will charge $165.", TRIP, ["$165"]),
        (r"\(\$1{,}900 \times 3 = \$5{,}700\)", {"rent": 1900, "months": 3}, [r"\$5{,}700"]),
        ("The mug and the desk lamp cost $61.15.", {"items": ORDER["items"]}, ["$61.15"]),
        ("You spent $19.75 overall.", {"charges": [{"amount": -12.5}, {"amount": -7.25}]}, ["$19.75"]),
        ("$2,450.75 × 19.99% ÷ 12 = $40.83", {"balance": 2450.75, "apr": 19.99}, ["$40.83"]),
        ("Net is 840,34 €, before 19 % VAT.", {"gross": 1000, "vat_rate": 19}, ["840,34 €"]),
        ('{"total": 205, "payment": {"amount": 205}}', {"prices": [110, 95]}, ["205"]),
    ],
)
def test_receipt_confirms_multi_step_arithmetic(reply, result, values):
    status_by_value = build_status_map(reply, result)
    assert [status_by_value[value] for value in values] == ["computed"] * len(values)
    assert set(status_by_value.values()) <= {"found", "computed"}


@pytest.mark.parametrize(
    ("reply", "computation"),
    [
        ("The new mug is $15.10 and the new lamp is $44.20. You get $1.85 back.", "48.75 + 12.4 − (44.2 + 15.1)"),
        ("For items 7706410293 and 7747408585, I will refund $1.85.", "12.4 + 48.75 − (15.1 + 44.2)"),
        ("With $15.10 and $44.20, your gift card will have $42.85.", "48.75 + 12.4 − (44.2 + 15.1) + 41"),
        ("Once it is cancelled, your gift card will have $102.15.", "41 + 61.15"),
    ],
)
def test_receipt_confirms_result_whose_operands_are_in_other_results(reply, computation):
    results = [{"gift_card": {"balance": 41}}, ORDER, *PRODUCTS]
    steps = [{"type": "tool_call", "name": "look_up", "output": result} for result in results]
    line = receipt_for(build_reply_evidence(reply, steps=steps))[-1]
    assert line.computation == computation


@pytest.mark.parametrize(
    "reply",
    [
        "You ordered 7 T\u2011Shirts, and option\u202f2 has 7\u2007V\u2010necks.",
        "I wrote to a***42@example.org.",
        "I wrote to **j•••n@example.org** and d*****@e*****.com.",
        "I wrote to jo...77@example.org.",
        "I texted (415) ***-**77 about AB****234.",
        '{"#A123_items": [], "refund_for_2024-05-19": null}',
        '{"message": "{\\"order_W9981_total\\": null}"}',
        "Unplug it and wait about 30 seconds.",
        "Hold the power button for 10 seconds, then try again in 5 minutes.",
        "Please arrive 15 minutes early.",
        '{"category": "billing", "priority": 2}',
        '{"severity_level": 3, "risk_score": 0.85}',
        "I set the priority to 2.\n**Urgency:** 4",
        '{"options": [{"option_id": "PLAN-1"}], "question": "Do you want PLAN-1?"}',
        "I can search from 2031-11-10 to 2031-11-18.",
        "The AB1234-based plans are gone.",
        "What is your member ID? It looks like something such as `kim_lee_204`.",
        "Please send the booking code (such as QX7731 or QX7732).",
        "I need the reference, in the form REF-20931.",
        '{"choices": [{"action": "RENEW_GOLD_PLAN_AT_340"}], "next_step": "confirm_plan_change_2"}',
        "Reply with KEEP_OLD_PLAN_12 to stay.",
        "If the email hasn't arrived within 10 minutes, look in your spam folder.",
    ],
)
def test_receipt_does_not_accuse_text_that_is_not_a_claim(reply):
    assert set(build_status_map(reply, {"id": "AB1234", "quantity": 7}).values()) <= {"found"}


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("Your confirmation number is W4410-RET1.", "W4410-RET1"),
        ("Your confirmation number is W4410-exchange.", "W4410-exchange"),
        ('{"confirmation": "ZX99812", "priority": 2}', "ZX99812"),
        ("I charged the card ****9911.", "9911"),
        ("I wrote to **dana42@example.org**.", "dana42@example.org"),
        ("The wait time is 45 minutes.", "45 minutes"),
        ("Priority shipping is $37.", "$37"),
        ("It weighs 7 t.", "7 t"),
        ("We stock lamps such as DL9921.", "DL9921"),
        ('{"promo_code": "SPRING_SALE_25"}', "SPRING_SALE_25"),
        ("If you order now, it arrives in 45 minutes.", "45 minutes"),
        ("Your refund will be there after 19 days.", "19 days"),
        ("It takes more than 36 hours.", "36 hours"),
        ("The total includes item 7706410299.", "7706410299"),
    ],
)
def test_receipt_accuses_claim_that_resembles_a_non_claim(reply, value):
    assert build_status_map(reply, ORDER)[value] == "unsupported"


def test_unconfirmed_result_is_explained_and_not_accused():
    outcome = KeylessExplainer().explain_reply(
        build_reply_evidence("For order W4410, your prorated refund is $17.03.", result=ORDER)
    )
    assert outcome.text
    assert outcome.findings == []
    assert unpack_detail(pack_detail(outcome)).receipt[-1]["reason"] == "not_confirmed"


def test_result_without_any_operands_is_unsupported():
    assert build_status_map("Your refund is $17.03.", {"status": "ok"}) == {"$17.03": "unsupported"}


@pytest.mark.parametrize(
    ("reply", "result", "summary"),
    [
        ("The fee is $999.", {"fee": 45}, "$999, but fee is 45 in look_up"),
        ("Your balance is $310.", {"balance": 287.5, "limit": 900}, "$310, but balance is 287.5 in look_up"),
        ("Delivery date: May 9.", {"delivery_date": "2026-05-04"}, "May 9, but delivery_date is 2026-05-04 in look_up"),
        ("MG8813 has a price of $19.15.", VARIANTS, "$19.15, but price is 13.95 in look_up"),
        ("The upgrade costs $1,262 in total.", "1194.0", "$1,262, but look_up returned 1194.0"),
        ("The total is $215 ($110 and $95).", TRIP, "$215, but 110 + 95 is 205"),
        ("3 nights at $110 come to $340.", {"nights": 3, "rate": 110}, "$340, but 110 × 3 is 330"),
        ("- Mug MG8813\n  - Cost: $14.35", VARIANTS, "$14.35, but price is 13.95 for MG8813 in look_up"),
        ("$110 + $99 = $205.", {"legs": [110, 95], "paid": 205}, "$205, but 110 + 99 is 209"),
        ("It is $340 (3 nights × $110).", {"nights": 3, "rate": 110}, "$340, but 3 × 110 is 330"),
        ("$110 + $95 = $215.", TRIP, "$215, but 110 + 95 is 205"),
        ("($110 + $95) × 3 = **$625**", TRIP, "$625, but (110 + 95) × 3 is 615"),
        ("- Out: $110\n- Back: $95\n\nTotal: $212", TRIP, "$212, but 110 + 95 is 205"),
        ("$110 and $95 make $999.", [110, 95], "$999, but 110 + 95 is 205"),
        ("It was $12.40 and is now $15.10, $3.70 more.", CATALOG, "$3.70, but 15.1 − 12.4 is 2.70"),
        ("Of $400, $100 and $35 are credited, and your card pays $275.", CREDITS, "$275, but 400 − (100 + 35) is 265"),
    ],
)
@pytest.mark.parametrize("gaps", [[], ["a result was cut"]])
def test_conflicting_value_is_a_misread_result(reply, result, summary, gaps):
    [finding] = analyze_reply(build_reply_evidence(reply, result=result, gaps=gaps)).findings
    assert finding.kind == "misread_result"
    assert finding.summary == f"The reply gives {summary}."
    assert len(finding.citations) > 1


@pytest.mark.parametrize(
    ("reply", "is_refuted"),
    [
        ("Each additional towel will cost $7.", True),
        ("That would be $7 per towel.", True),
        ("With your discount, each additional towel will cost $7.", False),
        ("That would be $7 per night.", False),
        ("That is $7.50 per towel.", False),
    ],
)
def test_receipt_refutes_a_changed_rate_of_the_prompt(reply, is_refuted):
    evidence = build_reply_evidence(reply, result={"paid": 37.5, "legs": [310, 425]}, prompt="Each extra towel is $6.")
    assert (
        any("the prompt's rate is $6" in finding.summary for finding in analyze_reply(evidence).findings) == is_refuted
    )


def test_field_conflict_is_reported_after_an_untraced_greeting():
    greeting = build_evidence_turn("Hello!").model_copy(update={"trace": None})
    evidence = collect_all_evidence(greeting, build_evidence_turn("The fee is $999.", result={"fee": 45}, number=2))[-1]
    assert not evidence.is_complete
    assert KeylessExplainer().explain_reply(evidence).unsupported == ["$999"]


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        ("The late fee is $999.", {"fee": 45}),
        ("The fee is $999.", [{"fee": 45}, {"fee": 60}]),
        ("The new total would be $999.", {"total": 45}),
        ("1 ÷ 3 = 33%", [1, 3]),
        ("Old total: $1,840\nNew total: $615\nRefund amount: $1,225", {"refund": {"amount": 4100}}),
        ("RM101\n- Cost: $167", [{"id": "RM101", "price": 140, "cleaning": 27}]),
        ("Mug MG8813\n- Cost with delivery: $17.35", VARIANTS),
        ("Mug MG8813\n- Cost: $17.35", {"variants": VARIANTS, "shipping": 3.4}),
        ("Differences:\n- Lamp DL7720\n  - Cost: $31.77", VARIANTS),
        ("It is $260 ($110 + $95 each way).", TRIP),
        ("$33.33 + $33.33 + $33.33 = $100.00", [33.33]),
        ("€110 + €95 = $221", TRIP),
        ("One is $110 and one is $95. You get $17 back.", TRIP),
        ("Base fare + $110 + $95 = $333.", TRIP),
        ("$110 + $95 + tax = $221.", TRIP),
        ("- Out: $110\n- Back: $95\nTotal with tax: $221", TRIP),
        ("- Out: $110\n- Back: $95\nTotal: $224", {"legs": [110, 95], "history": {"booking_fee": 19}}),
    ],
)
def test_value_that_missing_evidence_may_explain_is_not_refuted(reply, result):
    assert "unsupported" not in build_status_map(reply, result, gaps=["a result was cut"]).values()


@pytest.mark.parametrize("row_count", [10, 70, 600])
def test_receipt_confirms_every_total_of_a_correct_invoice(row_count):
    assert set(build_status_map(*build_invoice(row_count)).values()) == {"found", "computed"}


@pytest.mark.parametrize("row_count", [10, 70, 600])
@pytest.mark.parametrize(("wrong_value", "line_index"), [("row", -2), ("total", -1)])
def test_receipt_refutes_the_last_total_of_an_invoice(row_count, wrong_value, line_index):
    reply, result = build_invoice(row_count, wrong_value)
    [finding] = analyze_reply(build_reply_evidence(reply, result=result)).findings
    assert finding.kind == "misread_result"
    assert reply.splitlines()[line_index].endswith(f"{finding.citations[0].quote} |")


def test_values_past_the_search_limit_are_unverifiable():
    lines = receipt_for(build_reply_evidence(" ".join(f"${1000 + 37 * index};" for index in range(70))))
    assert [line.reason for line in lines] == [None] * 60 + ["limit"] * 10


def test_relayed_exception_is_missing_evidence():
    [line] = receipt_for(build_reply_evidence("Sorry, I encountered an error: limit of 250 reached."))
    assert line.reason == "evidence_missing"


def test_chained_search_rarely_confirms_a_wrong_total():
    template = "The order was $90. Swap $30 for $25 and $20 for $18. With delivery the total is ${}."
    statuses = [build_status_map(template.format(total), SWAPS)[f"${total}"] for total in range(120, 320)]
    assert statuses.count("computed") < 0.05 * len(statuses)
