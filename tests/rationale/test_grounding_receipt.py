from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conversations.schemas import Transcript
from rationale.explainers.rules import KeylessExplainer
from rationale.grounding.citations import find_source_text
from rationale.grounding.receipt import receipt_for
from tests.factories import build_evidence_turn, build_reply_evidence, collect_all_evidence

CURRENT_DATE_PROMPT = "Today is 2026-03-09."


def build_status_map(reply, result=None, **overrides):
    return {line.value: line.status for line in receipt_for(build_reply_evidence(reply, result=result, **overrides))}


@pytest.mark.parametrize(
    ("value", "result"),
    [
        ("$1,200.00", {"rent": 1200}),
        ("$65", {"amount": -65}),
        ("1.200,50 €", {"total": 1200.5}),
        ("1 200 €", "1200 EUR"),
        ("1.200 €", {"total": 1200}),
        ("CHF 1'250", {"total": 1250}),
        ("₹1,20,000", {"total": 120000}),
        ("USD 45", "45 dollars"),
        ("$1.2 million", {"budget": 1200000}),
        ("$85k", {"salary": 85000}),
        ("$120.50", {"amount": 12050, "currency": "usd"}),
        ("$200", "[100,200]"),
        ("$200", "mug,3,200,EUR"),
        ("$0.99", {"price": ".99"}),
        ("$40", "It costs forty dollars"),
        ("3000円", {"price": 3000}),
        ("15%", {"discount": 0.15}),
        ("7,5 %", {"rate": 7.5}),
        ("12 percent", "12%"),
        ("May 20th", "2024-05-20"),
        ("20 May 2024", "2024-05-20T10:00:00Z"),
        ("20th of May", "05/20/2024"),
        ("Sept. 3", "2024-09-03"),
        ("5/20/24", "May 20, 2024"),
        ("20.05.2024", "2024-05-20"),
        ("20 de mayo de 2024", "2024-05-20"),
        ("1er août", "2024-08-01"),
        ("3. März", "2024-03-03"),
        ("20 мая", "2024-05-20"),
        ("2024年5月20日", "2024-05-20"),
        ("May 20, 2024", {"created": 1716206400}),
        ("May 20", {"day": "20240520"}),
        ("May 20", "20-May-2024"),
        ("May 20", "Mon, 20 May 2024 10:00:00 GMT"),
        ("March 2025", "2025-03-14"),
        ("3 PM", "15:00:00"),
        ("3:30 p.m.", "2024-05-20T15:30:00-04:00"),
        ("12 AM", "00:00"),
        ("12 PM", "noon"),
        ("9:00 AM", "9:0-17:0"),
        ("5 PM", "09:00-17:00"),
        ("5 PM", "09:00:00-17:00:00"),
        ("9 AM", "open 9-5pm"),
        ("5 PM", "hours: 9-5"),
        ("15h30", "15:30"),
        ("15h", "15:00"),
        ("15 Uhr", "15:00"),
        ("2:30 PM", {"time": "1430"}),
        ("2 PM", {"start_hour": 14}),
        ("14:00", "2pm"),
        ("2 weeks", "14 days"),
        ("2 hours", {"duration_minutes": 120}),
        ("30 minutes", {"duration": "PT30M"}),
        ("five business days", "5 days"),
        ("23 kg", "23kg"),
        ("AB-12345", "ab12345"),
        ("9007199254740993", {"order": 9007199254740993}),
        ("3f2b8c1e-9d4a-4b7e-8a11-0c5d2e7f9a30", {"id": "3F2B8C1E-9D4A-4B7E-8A11-0C5D2E7F9A30"}),
        ("INV-20417", {"invoice": 20417}),
        ("W2378156", {"order_id": "#W2378156"}),
        ("UA482", {"carrier": "UA", "number": 482}),
        ("(415) 555-0142", "+14155550142"),
        ("+44 20 7946 0958", "020 7946 0958"),
        ("+34 612 345 678", "612345678"),
        ("Dana@Example.com", "dana@example.com"),
        ("https://www.example.com/help/", "example.com/help"),
        ("example.com", "https://example.com/help"),
        ("$48", '[{"type": "text", "text": "{\\"price\\": 48}"}]'),
        ("$48", '{"note": "price:\\n48"}'),
    ],
)
def test_receipt_finds_value_in_different_notation(value, result):
    assert build_status_map(f"It is {value}, I see.", result) == {value: "found"}


@pytest.mark.parametrize(
    ("value", "result"),
    [
        ("$25", {"price": 255}),
        ("$25", {"id": "AB25X9"}),
        ("$200", "$1,200"),
        ("$20", "2024-05-20"),
        ("$24", "within 24 hours"),
        ("$12.50", {"price": 12.05}),
        ("€50", "$50"),
        ("15%", "$15"),
        ("30 days", "30 minutes"),
        ("May 21", "2024-05-20"),
        ("May 20, 2025", "2024-05-20"),
        ("2024-25", "2025-26"),
        ("3 AM", "15:00:00"),
        ("3:15 PM", "15:00"),
        ("AB12346", "AB12345"),
        ("AB1234", "AB12345"),
        ("9007199254740992", {"order": 9007199254740993}),
        ("(415) 555-0143", "+14155550142"),
        ("(212) 555-0142", "+14155550142"),
        ("dana@example.org", "dana@example.com"),
        ("https://example.com/returns", "https://example.com/help"),
    ],
)
def test_receipt_marks_different_value_unsupported(value, result):
    assert build_status_map(f"It is {value}, I see.", result) == {value: "unsupported"}


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        ("Use certificate 7504069.", {"id": "certificate_7504069"}),
        ("The card ending in 7069.", {"id": "card_7507069"}),
        ("Your Visa ****4242.", {"last4": "4242"}),
        ("Your Visa (4242).", {"number": "4000 0566 5566 4242"}),
        ("Flight HAT 136 is on time.", {"flight": "HAT136"}),
        ("Stay May 20-22, 2024.", {"from": "2024-05-20", "to": "2024-05-22"}),
        ("Del 20 al 22 de mayo.", {"from": "2024-05-20", "to": "2024-05-22"}),
        ("It takes 3–5 business days.", "3 to 5 days"),
        ("Prices run $10-$20.", {"low": 10, "high": 20}),
        ("We are open 9–5 on Wednesday.", "Mon-Fri 09:00-17:00"),
        ("We are open from 9 to 5 PM.", "09:00-17:00"),
        ("It is at 221B Baker Street, London NW1 6XE.", {"street": "221b baker street", "postcode": "NW16XE"}),
        ("Rated 4.5/5 by 120 guests, or 4.5 out of 5.", {"stars": 4.5, "reviews": 120}),
        ("Update to version 2.14.1.", {"latest": "v2.14.1"}),
        ("The server is 10.0.4.17 on port 8443.", {"host": "10.0.4.17:8443"}),
        ("You have 3 bags and 0 fees.", {"bags": 3}),
        ("It is 22°C (about 72°F).", "Sunny, 22C"),
        ("Two tickets on BUS4410 come to $58.", {"id": "BUS4410", "prices": {"first": 41, "ticket": 29}}),
        ("Swap $154.17 for $153.23 and $137.17 for $91.78. You get $46.33.", [154.17, 153.23, 137.17, 91.78]),
        ("We have 3 variants.", {"variants": {name: {"sold": False} for name in "abc"}}),
        ("I found 2 flats under $2,000.", {"flats": [1500, 1900, 2400, 2600], "budget": 2000}),
        ("It takes 2 hours 15 minutes, or 2h 15m.", {"duration_minutes": 135}),
        ("IBAN DE89 3704 0044 0532 0130 00.", {"iban": "DE89370400440532013000"}),
        ("Parcel 9400111206213859472014.", "9400 1112 0621 3859 4720 14"),
        ("Booked for 7:30 PM and 8:15 PM.", "half past seven, then 815pm"),
        (
            "I have dana@example.com and 415-555-0142.",
            "dana at example dot com, four one five five five five oh one four two",
        ),
        ("$100 is 92 EUR.", {"amount": 100, "rate": 0.92}),
        ("It is March 5, 2027.", {"year": 2027, "month": 3, "day": 5}),
        ("It is 22°C and sunny.", {"temp": 22}),
        ("| Oak | $61,250 | 2024-25 |", {"name": "Oak", "salary": 61250, "year": "2024-2025"}),
        ("Call 1-800-555-0199 ext. 12.", "(800) 555-0199 x12"),
    ],
)
def test_receipt_supports_every_value_of_correct_reply(reply, result):
    status_by_value = build_status_map(reply, result)
    assert status_by_value
    assert set(status_by_value.values()) <= {"found", "computed"}, status_by_value


@pytest.mark.parametrize(
    "reply",
    [
        "1. Open it\n2. Close it\n3) Done\n**4.** Rest",
        "You can: 1) call, 2) write, or 3) visit.",
        "Option 2 is cheaper. See step 3 and source [4].",
        "### Plan 2: the fast one",
        "One moment, I have two questions. There are 3 things to check.",
        "We're here 24/7, and I'm 100% sure. In an emergency, call 911.",
        "Send your date of birth (e.g. 01/31/1990).",
        "Turn on 2FA, export an MP3, and mind COVID-19, your W-2 and your 401(k).",
        "IMPORTANT: your booking CONFIRMED status stands.",
        "Have a nice Friday, and see you tomorrow!",
        "Give me 1 second. On a scale of 1 to 10, how did I do?",
        "Enter the 6-digit code, and the last 4 digits of your card.",
        "Run this:\n```python\ntime.sleep(3000)\n```",
        '{"message": "Steps:\\n1. Open it\\n2. Close it", "confidence": 0.93}',
    ],
)
def test_receipt_ignores_list_markers_and_idioms(reply):
    assert "unsupported" not in build_status_map(reply).values()


@pytest.mark.parametrize(
    ("reply", "result", "value", "computation"),
    [
        ("$152 and $103 make $255.", {"a": 152, "b": 103}, "$255", "152 + 103"),
        ("It was $300, now $260: you save $40.", {"was": 300, "now": 260}, "$40", "300 − 260"),
        ("3 nights at $110 is $330.", {"nights": 3, "rate": 110}, "$330", "110 × 3"),
        ("3 nights at $110 plus a $45 fee is $375.", {"nights": 3, "rate": 110, "fee": 45}, "$375", "110 × 3 + 45"),
        ("$80 with 8.25% tax is $86.60.", {"price": 80, "tax": 8.25}, "$86.60", "80 plus 8.25%"),
        ("$1,500 a month is $18,000 a year.", {"rent": 1500}, "$18,000", "1500 × 12"),
        ("$600 over 4 payments is $150 each.", {"total": 600, "payments": 4}, "$150", "600 ÷ 4"),
        ("Up from $400 to $450, or 12.5%.", {"old": 400, "new": 450}, "12.5%", "(450 − 400) ÷ 400"),
        ("You used 8.7 GB of 15 GB, leaving 6.3 GB.", {"used": 8.7, "cap": 15}, "6.3 GB", "15 − 8.7"),
        ("Order A7731 totals $43.", {"id": "A7731", "items": [{"price": 12}, {"price": 31}]}, "$43", "12 + 31"),
        ("The total is $58.45.", {"subtotal": 48, "tax": 3.5, "shipping": 6.95}, "$58.45", "48 + 3.5 + 6.95"),
        ("The average is 4.3.", {"ratings": [4, 4, 5]}, "4.3", "(4 + 4 + 5) ÷ 3"),
        ("I found 2 flats.", {"flats": ["Oak", "Elm"]}, "2", "the number of entries in flats"),
        ("It is $65,432.", {"salary": 65432.17}, "$65,432", "65432.17 rounded"),
        ("It is $1.2M.", {"budget": 1234567}, "$1.2M", "1234567 rounded"),
        ("It is 6.2 miles away.", {"distance_km": 10}, "6.2 miles", "10 km in another unit"),
        ("It is 72°F.", "22°C", "72°F", "22 °C in another unit"),
        ("It comes in 3 days, on March 12.", "3 days", "March 12", "2026-03-09 + 3 days"),
        ("It comes by March 16.", "5 business days", "March 16", "2026-03-09 + 5 business days"),
        ("It comes on March 14.", {"eta_days": 5}, "March 14", "2026-03-09 + 5"),
        ("June 1 to June 5 is 4 nights.", "2026-06-01/2026-06-05", "4 nights", "the time between June 1 and June 5"),
        ("It is on Tuesday, March 10.", "2026-03-10", "Tuesday", "the weekday of March 10"),
        ("It is tomorrow.", "2026-03-10", "tomorrow", "2026-03-10, seen from 2026-03-09"),
        ("From 2 PM for 45 minutes, to 2:45 PM.", "14:00, 45 min", "2:45 PM", "2 PM + 45 minutes"),
        ("From 2 PM to 2:45 PM.", {"start": "14:00", "duration_minutes": 45}, "2:45 PM", "2 PM + 45"),
        ("It is at 10 AM Pacific.", "2026-03-10T17:00:00Z", "10 AM", "17:00:00Z in another time zone"),
        (
            "See https://x.example/t/AB1234",
            "https://x.example/t/{id} AB1234",
            "https://x.example/t/AB1234",
            "https://x.example/t/{id} with AB1234",
        ),
    ],
)
def test_receipt_states_computation_of_derived_value(reply, result, value, computation):
    lines = {
        line.value: line for line in receipt_for(build_reply_evidence(reply, result=result, prompt=CURRENT_DATE_PROMPT))
    }
    assert lines[value].status == "computed"
    assert lines[value].computation == computation
    assert lines[value].sources
    assert "unsupported" not in [line.status for line in lines.values()]


def test_receipt_does_not_combine_numbers_of_unnamed_records():
    rooms = [{"id": f"RM{100 + number}", "price": 101 + 7 * number * number} for number in range(30)]
    guesses = [amount for amount in range(150, 650, 3) if amount not in [room["price"] for room in rooms]]
    accepted = [
        number
        for number in guesses
        if build_status_map(f"Room RM103 costs ${number}.", rooms)[f"${number}"] != "unsupported"
    ]
    assert len(accepted) < 0.03 * len(guesses)


def test_zero_cents_do_not_raise_false_match_rate():
    def list_accepted_values(cents):
        listing = " ".join(f"${price}," for price in prices)
        replies = {f"${guess}{cents}": f"{listing} or ${guess}{cents}." for guess in range(300, 420)}
        return [value for value, reply in replies.items() if build_status_map(reply, prices)[value] == "computed"]

    prices = [118, 131, 152, 167, 183, 199, 214, 240]
    assert 0 < len(list_accepted_values(".00")) == len(list_accepted_values("")) < 12


def test_tool_input_is_chosen_even_if_output_echoes_it():
    assert build_status_map("I sent $200.", {"sent": 200}, tool_input={"amount": 200}) == {"$200": "chosen"}


def test_tool_input_is_found_if_user_stated_it():
    assert build_status_map("I sent $200.", {"sent": 200}, tool_input={"amount": 200}, user="Send 200") == {
        "$200": "found"
    }


@pytest.mark.parametrize(
    ("reply", "earlier_result", "tool_input", "computation"),
    [
        ("Of $305, the card pays $250 and you pay $55.", {"total": 305, "balance": 250}, {"pay": 55}, "305 − 250"),
        ("The card pays $250 and you pay $55.", "Error: the price is 305, but paid 250", {"pay": 55}, "305 − 250"),
        ("You pay $55.", {"total": 305, "balance": 250}, {"note": "$305 less $250 leaves $55"}, "305 − 250"),
        # The total is only in the call's output, so it depends on the input and cannot support it.
        ("Of $305, the card pays $250 and you pay $55.", {"balance": 250}, {"pay": 55}, ""),
    ],
)
def test_tool_input_is_computed_only_from_preceding_data(reply, earlier_result, tool_input, computation):
    payment_step = {"type": "tool_call", "name": "pay", "input": tool_input, "output": {"paid": 55, "total": 305}}
    outcome = KeylessExplainer().explain_reply(build_reply_evidence(reply, result=earlier_result, steps=[payment_step]))
    line = outcome.receipt[-1]
    assert line.status == ("computed" if computation else "chosen")
    assert line.computation == computation
    assert ("itself chose" in outcome.text) == (not computation)


@pytest.mark.parametrize(("overrides", "expected"), [({}, "chosen"), ({"user": "FY22"}, "found")])
def test_year_matches_date_or_fiscal_year(overrides, expected):
    steps = [{"type": "decision", "output": {"since": "2022-07-01", "year": 2022}}]
    assert build_status_map("I read that as 2022, not before.", steps=steps, **overrides) == {"2022": expected}


@pytest.mark.parametrize("overrides", [{"prompt": None}, {"gaps": ["a result was cut"]}])
def test_missing_value_is_unverifiable_with_incomplete_evidence(overrides):
    assert build_status_map("It is $80.", **overrides) == {"$80": "unverifiable"}


def test_repeated_total_keeps_earlier_computation():
    first_turn = build_evidence_turn("$152 and $103 make $255.", result={"a": 152, "b": 103})
    intervening_turns = [build_evidence_turn("Noted.", result={"ok": True}, number=number) for number in range(2, 9)]
    [line] = receipt_for(
        collect_all_evidence(first_turn, *intervening_turns, build_evidence_turn("I charged $255.", number=9))[-1]
    )
    assert line.status == "computed"
    assert line.computation == "152 + 103"


def test_receipt_cites_price_in_named_record():
    result = '[{"id": "RM101", "price": 90}, {"id": "RM102", "price": 90}]'
    assert receipt_for(build_reply_evidence("RM102 is $90.", result=result))[1].sources[0].start == result.rindex("90")


@given(st.decimals(min_value=Decimal("0.01"), max_value=10**7, places=2), st.sampled_from(["${:,}", "{} USD", "${}"]))
def test_receipt_finds_any_amount_and_rejects_amount_plus_one(amount, template):
    assert set(build_status_map(f"It is {template.format(amount)}.", {"price": float(amount)}).values()) == {"found"}
    assert set(build_status_map(f"It is {template.format(amount + 1)}.", {"price": float(amount)}).values()) == {
        "unsupported"
    }


@given(st.dates(date(1950, 1, 1), date(2099, 1, 1)), st.sampled_from(["%B %d, %Y", "%d %b %Y", "%m/%d/%Y", "%d.%m.%Y"]))
def test_receipt_finds_any_date(day, template):
    assert build_status_map(f"It is {day:{template}}.", day.isoformat()) == {f"{day:{template}}": "found"}


_FRAGMENTS = [
    *'0123456789$€%.,:-/+ \n"{}[]\\T٣²',
    "May ",
    " PM",
    " days",
    " hours",
    "two ",
    "total ",
    "Friday",
    "2024-02-29",
]
_TEXTS = st.lists(
    st.sampled_from([*_FRAGMENTS, "\\u20ac", '"price": ', "00", "AB", "about ", " at "]), max_size=40
).map("".join)


@given(_TEXTS, _TEXTS, _TEXTS)
def test_receipt_and_citation_offsets_match_for_any_text(reply, result, prompt):
    turn = build_evidence_turn(reply, result=result, prompt=prompt)
    outcome = KeylessExplainer().explain_reply(collect_all_evidence(turn)[0])
    assert all(reply[line.start : line.end] == line.value for line in outcome.receipt)
    for citation in outcome.citations + [source for line in outcome.receipt for source in line.sources]:
        source_text = find_source_text(citation, Transcript.from_turns([turn]))
        assert source_text[citation.start : citation.end] == citation.quote
        assert citation.quote != ""
