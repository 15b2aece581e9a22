import json
import time

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from conversations.encoding.text import unpack_json
from conversations.ingestion import admission
from conversations.ingestion.service import record_turns
from conversations.models import Agent, Conversation, Message, RedactionKind, WaitingSpans
from conversations.privacy.folding import FoldedText
from conversations.privacy.redaction import PLACEHOLDER, Redactor
from conversations.schemas import Turn
from rationale.services import explain_conversation
from tests.support import spans
from tests.support.turns import build_turn_json

SUPPORTED_REPLY = "We have (415) 555-0134 and the card ending in 4242."
FABRICATED_REPLY = "We have (415) 555-0199."
# What release 601074c stored for each text under the key "key".
RELEASED_PLACEHOLDERS = {
    "(415) 555-0134": "[PHONE-XRVYMZ9177]",
    "555-123-4567": "[PHONE-XAHTB67300]",
    "020 7946 0958": "[PHONE-XWJSM73645]",
    "+86 138 0013 8000": "[PHONE-X3FU2I3403]",
    "13800138000": "[PHONE-XUBWWC8895]",
    "+7 912 345-67-89": "[PHONE-XRZBOG4164]",
    "Ana.Ruiz+flat@Example.co.uk": "[EMAIL-XH6VF28641]",
    "josé@ejemplo.es": "[EMAIL-XE4M678829]",
    "用户@example.com": "[EMAIL-XSPK2H2890]",
    "4242 4242 4242 4242": "[CARD-XIMOTV0049 ending 4242]",
    "378282246310005": "[CARD-XCWR5F7695 ending 0005]",
    "078-05-1120": "[SSN-XD6FL52571]",
}


def redact_value(value, kinds=RedactionKind.values, key="key"):
    return Redactor(kinds, key).redact_value(value)


@pytest.fixture
def redacting_agent(db):
    return Agent.objects.create(slug="leasing", redact=RedactionKind.values)


@pytest.mark.parametrize(
    "variants",
    [
        ["(415) 555-0134", "415-555-0134", "415.555.0134", "+1 415 555 0134", "+14155550134", "1-415-555-0134"],
        ["4155550134", 4155550134, "(415)555‑0134"],
        ["+44 20 7946 0958", "020 7946 0958", "+44 (0)20 7946 0958", "+442079460958", "(020) 7946 0958"],
        ["+33 6 12 34 56 78", "06 12 34 56 78", "06.12.34.56.78"],
        ["+353 85 012 3456", "085 012 3456"],
        ["+91 98765 43210", "9876543210"],
        ["Ana.Ruiz+flat@Example.co.uk", "ana.ruiz+flat@example.co.uk"],
        ["o'neil@example.org", "O'Neil@example.org"],
        ["4242 4242 4242 4242", "4242-4242-4242-4242", "4242424242424242", 4242424242424242],
        ["3782 822463 10005", "378282246310005"],
        ["555-123-4567", "555 123 4567", "5551234567"],
        ["078-05-1120", "078 05 1120"],
    ],
)
def test_redactor_maps_all_formats_to_one_placeholder(variants):
    [placeholder] = {redact_value(variant) for variant in variants}
    assert placeholder.startswith("[")
    assert placeholder.endswith("]")
    for template in ["Call {}.", "({})", "tel:{}, or", "<{}>", '{{"note": "first\\n{}"}}', "**{}**", "'{}'"]:
        assert placeholder in redact_value(template.format(variants[0])), template


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-01 10:30:00",
        "2026-03-01T10:30:00.123456+01:00",
        "01.03.2026 10:30",
        "03-01-2026 1030",
        "$2,500,000.00",
        "1772359200",
        "1772359200000",
        "0.4155550134",
        "4155550134.25",
        "550e8400-e29b-41d4-a716-446655440000",
        "4242 4242 4242 4241",
        "192.168.100.200",
        "9007199254740993",
        "pkg@1.2.3",
        "icon@2x.png",
        "git@example.com:team/project.git",
        "hotel415-555-0134",
        {"phone_number_id": "106540352242"},
        "2500000000",
        "The total is 4152345678.",
        "$4152345678",
        "It has 2125550134 views",
        "Order number 4152345678",
        '{"total": 4152345678, "impressions": 2125550134}',
        "订单号4152345678",
        "20260301103004",
        "+2500000000",
        "Total: 250 100 4000",
        "Call on 2026-03-01 or 01.03.2026",
        "The phone costs 1500000",
        "100%25 of ٢٠٢٦",
        "15:28:05.123456789+05:30",
        "01/02/2026 1030",
        "IBAN DE89 3704 0044 0532 0130 00",
        "balance: +25 000 000 000",
        "We sold 2125550134 units",
        "Product ID: 6082345678",
        "pkg@1.2.3-beta.rc",
        {"product_id": "6082345678", "item_ids": ["4152345678"], "warehouseId": "2125550134"},
        {"total": 2500000000},
        {"total": 4152345678, "fileSize": 2125550134.0, "order_id": "4152345678", "call_id": "12345678"},
    ],
)
def test_redactor_preserves_non_personal_values(text):
    assert redact_value(text) == text


@pytest.mark.parametrize(
    ("before", "spelling", "after", "plain"),
    [
        ("我的电话是", "415-555-0134", "。", "4155550134"),
        ("電話は", "４１５－５５５－０１３４", "です", "4155550134"),
        ("رقمي", "٤١٥٥٥٥٠١٣٤", "", "4155550134"),
        ("नंबर ", "४१५ ५५५ ०१३४", " है", "4155550134"),
        ("тел", "415\u200b-555-0134", "", "4155550134"),
        ("", "415-555-0134", "x22", "4155550134"),
        ("", "415-555-0134", "ext22", "4155550134"),
        ("_", "415-555-0134", "_", "4155550134"),
        ("unit 12 ", "415-555-0134", "", "4155550134"),
        ("?to=", "%2B14155550134", "&a=1", "4155550134"),
        ("\\u662f", "415-555-0134", "\\u3002", "4155550134"),
        ("", "+44 20 7946 0958", " 24 hours a day", "+442079460958"),
        ("", "0044 20 7946 0958", "", "+442079460958"),
        ("", "(+44) 20 7946 0958", "", "+442079460958"),
        ("", "98765 43210", "", "+919876543210"),
        ("", "(11) 96123-4567", "", "+5511961234567"),
        ("", "8 (912) 345-67-89", "", "+79123456789"),
        ("手机", "138 0013 8000", "", "13800138000"),
        ("llámame al ", "612 345 678", "", "+34612345678"),
        ("mi número es ", "55 1234 5678", "", "+525512345678"),
        ("call me at ", "9123 4567", "", "+85291234567"),
        ("", "０９０（１２３４）５６７８", "", "+819012345678"),
        ("The phone for this order is ", "4152345678", "", "4152345678"),
        ("The card for this order is ", "4242424242424242", "", "4242 4242 4242 4242"),
        ('{"customer_id": "', "4152345678", '"}', "4152345678"),
        ("teléfono: ", "612 345 678", "", "+34612345678"),
        ("", "4242424242424242", "-12/27", "4242 4242 4242 4242"),
        ("", "4242-4242-4242-4242", "-12/27", "4242 4242 4242 4242"),
        ("Charge the total to ", "4242424242424242", "", "4242 4242 4242 4242"),
        ("card", "4242424242424242", "-1227", "4242 4242 4242 4242"),
        ("Tel", "415-555-0134", "", "4155550134"),
        ("卡号", "4242424242424242", "谢谢", "4242 4242 4242 4242"),
        ('{"card": ', "4242424242424242.0", "}", "4242 4242 4242 4242"),
        ("", "4.242424242424242E15", "", "4242 4242 4242 4242"),
        ("SSN: ", "078051120", "", "078-05-1120"),
        ("号码", "078–05–1120", "", "078-05-1120"),
        ("?email=", "jane%40example.com", "&a=1", "jane@example.com"),
        ("write%20to%20", "jane%2540example.com", "", "jane@example.com"),
        ("", "jane&#64;example.com", "", "jane@example.com"),
        ("", "jane\\u0040example.com", "", "jane@example.com"),
        ("", "jane [at] example [dot] com", "", "jane@example.com"),
        ("请发邮件到", "jane@example.com", "谢谢", "jane@example.com"),
        ("メールは", "ｊａｎｅ＠ｅｘａｍｐｌｅ．ｃｏｍ", "です", "jane@example.com"),
        ("", "jane@example.com", "으로 보내세요", "jane@example.com"),
        ("ל", "jane@example.com", "", "jane@example.com"),
        ("well...", "jane@example.com", ".Thanks", "jane@example.com"),
        ("发到", "12345@qq.com", "吧", "12345@qq.com"),
        ("пишите ", "Иван.petrov@почта.рф", " сюда", "иван.petrov@почта.рф"),
        ("", "用户@例子.公司", "谢谢", "用户@例子.公司"),
    ],
)
def test_redactor_replaces_only_the_value_in_any_spelling(before, spelling, after, plain):
    placeholder = redact_value(plain)
    assert PLACEHOLDER.match(placeholder, 1)
    assert redact_value(before + spelling + after) == before + placeholder + after


@pytest.mark.parametrize(
    ("key", "number", "plain"),
    [("card", 4242424242424242.0, "4242424242424242"), ("homePhone", 4155550134, "415-555-0134")],
)
def test_redactor_replaces_json_number(key, number, plain):
    assert redact_value({key: number}) == {key: redact_value(plain)}


@pytest.mark.parametrize(("text", "expected"), RELEASED_PLACEHOLDERS.items())
def test_placeholder_equals_that_of_format_version_1(text, expected):
    assert redact_value(text) == expected


@given(st.lists(st.sampled_from(["a", "的", "%40", "%20", "&#64;", "\\n", "\u200b", "٤", "[at]", "\\u0041", " "])))
def test_folded_text_maps_each_character_to_its_spelling(fragments):
    original = "".join(fragments)
    folded = FoldedText(original)
    for index, character in enumerate(folded.text):
        assert FoldedText(original[slice(*folded.get_original_span(index, index + 1))]).text == character


def test_redactor_maps_distinct_numbers_to_distinct_placeholders():
    """Otherwise, erasing one end user would also erase another."""
    numbers = ["415-555-0134", "215-555-0134", "+44 7911 123456", "+44 1911 123456"]
    assert len(set(map(redact_value, numbers))) == len(numbers)


def test_redactor_redacts_only_configured_kinds():
    assert redact_value("a@example.org 415-555-0134", ["email"]).endswith("] 415-555-0134")


def test_placeholder_depends_on_key_and_value():
    assert redact_value("415-555-0134") != redact_value("415-555-0134", key="another")
    assert redact_value("415-555-0134", key="another") != redact_value("415-555-0135", key="another")


@given(st.lists(st.sampled_from(["415", "555", "0134", "4242", "-", " ", ".", "+", "a", "@", "b.org", "(", ")"])))
def test_redactor_preserves_existing_placeholders(fragments):
    placeholder = redact_value("415-555-0134 4242424242424242 a@example.org")
    assert placeholder in redact_value(f"{''.join(fragments)}, {placeholder}")


@pytest.mark.parametrize("fragment", ["a", "a.", "1", "2 ", "a@", "+2", "a'", "0-"])
def test_redactor_avoids_catastrophic_backtracking(fragment):
    start_time = time.process_time()
    redact_value(fragment * 100_000)
    assert time.process_time() - start_time < 2


def build_contact_turn(conversation, reply):
    turn = build_turn_json(conversation=conversation, reply=reply, end_user="ana@example.org")
    turn["messages"][0]["content"] = "I am Ana@Example.org. What is my number on file?"
    turn["trace"]["system_prompt"] += "\n## Caller\nana@example.org"
    turn["trace"]["history"] = [{"role": "user", "content": "My SSN is 078-05-1120"}]
    turn["trace"]["steps"][1]["output"] = {"phone": "+14155550134", "card": "4242424242424242"}
    return turn


def record_contact_turn(api, reply):
    """Post a contact turn twice, as a retrying sender would, explain it, and return its Why."""
    for _ in range(2):
        response = api.post("/api/v1/turns/", [build_contact_turn("c-1", reply)])
        assert response.status_code == 201
    conversation_id = int(response.json()[0]["conversation_id"])
    explain_conversation(conversation_id)
    return api.get(f"/api/v1/conversations/{conversation_id}/").json()["messages"][1]["why"]


def test_receipt_matches_redacted_value(api, redacting_agent):
    why = record_contact_turn(api, SUPPORTED_REPLY)
    assert why["state"] == "explained"
    assert why["unsupported"] == []
    assert "PHONE-" in json.dumps(why["receipt"])


def test_receipt_flags_fabricated_redacted_value(api, redacting_agent):
    [unsupported_value] = record_contact_turn(api, FABRICATED_REPLY)["unsupported"]
    assert "PHONE-" in unsupported_value


@pytest.mark.parametrize("reply", [SUPPORTED_REPLY, FABRICATED_REPLY])
def test_recorded_turn_contains_no_personal_data(api, redacting_agent, reply):
    record_contact_turn(api, reply)
    text = api.get("/api/v1/traces/").text + api.get("/api/v1/conversations/").text + str(Message.objects.values())
    for value in ("555-01", "5550134", "example.org", "078-05", "42424242"):
        assert value not in text.lower()


def build_result_turn(number, output, reply):
    turn = build_turn_json(number, reply=reply)
    turn["trace"]["steps"][1]["output"] = output
    return turn


@pytest.mark.parametrize(
    "turns",
    [
        [build_result_turn(1, {"total": 2500000000}, "It is $2,500,000,000.")],
        [build_result_turn(1, {"total": 4152345678}, "That makes 4152345678.")],
        [build_result_turn(1, {"total": 4152345678}, "Done."), build_result_turn(2, {}, "That makes 4152345678.")],
        [build_result_turn(1, "4152345678", "Done."), build_result_turn(2, {}, "It is $4,152,345,678.")],
    ],
)
def test_receipt_does_not_accuse_amount_shaped_like_phone_number(api, redacting_agent, turns):
    for turn in turns:
        conversation_id = api.post("/api/v1/turns/", turn).json()["conversation_id"]
    explain_conversation(int(conversation_id))
    why = api.get(f"/api/v1/conversations/{conversation_id}/").json()["messages"][-1]["why"]
    assert why["receipt"]
    assert why["unsupported"] == []


def test_channel_is_redacted(api, redacting_agent):
    turn = build_turn_json()
    turn["messages"][0]["channel"] = "sms:+14155550134"
    api.post("/api/v1/turns/", turn)
    assert Message.objects.get(role="user").channel.startswith("sms:[PHONE-")


@pytest.mark.parametrize(("before", "after"), [([], RedactionKind.values), (RedactionKind.values, ["email"])])
def test_resend_after_redaction_change_stores_new_turn(api, redacting_agent, before, after):
    resent_turn = build_contact_turn("c-1", "We have 4152345678.")
    Agent.objects.update(redact=before)
    api.post("/api/v1/turns/", resent_turn)
    Agent.objects.update(redact=after)
    assert api.post("/api/v1/turns/", [resent_turn, build_turn_json(2)]).status_code == 201
    assert Message.objects.count() == 4


def test_resend_with_another_phone_number_conflicts(api, redacting_agent):
    api.post("/api/v1/turns/", build_contact_turn("c-1", SUPPORTED_REPLY))
    assert api.post("/api/v1/turns/", build_contact_turn("c-1", SUPPORTED_REPLY.replace("34", "99"))).status_code == 409


def test_resend_is_redacted_outside_write_transaction(api, redacting_agent, monkeypatch):
    Agent.objects.update(redact=[])
    api.post("/api/v1/turns/", build_contact_turn("c-1", SUPPORTED_REPLY))
    Agent.objects.update(redact=["phone"])
    outer_depth, depths, redact_record = len(connection.atomic_blocks), set(), Redactor.redact_record
    monkeypatch.setattr(
        Redactor, "redact_record", lambda *args: depths.add(len(connection.atomic_blocks)) or redact_record(*args)
    )
    assert api.post("/api/v1/turns/", build_contact_turn("c-1", SUPPORTED_REPLY)).status_code == 201
    assert depths == {outer_depth}


@pytest.mark.parametrize(("digit_count", "expected_status"), [(10, 201), (2_000, 503)])
def test_only_large_redaction_is_refused_while_another_runs(
    api, redacting_agent, monkeypatch, digit_count, expected_status
):
    monkeypatch.setattr(admission, "LARGE_REDACTION_DIGIT_COUNT", 1_000)
    turn = build_result_turn(1, "7" * digit_count, "Done.")
    with admission._large_redaction_lock:
        assert api.post("/api/v1/turns/", turn).status_code == expected_status
    assert [api.post("/api/v1/turns/", turn).status_code for _ in range(2)] == [201, 201]


def test_spans_are_redacted_before_and_after_root_arrives(api, redacting_agent):
    model_span = spans.build_span(
        2, 1, 1, 2, spans.build_chat_attributes(["Ring me on 415-555-0134"], "I will ring 415 555 0134.")
    )
    api.post("/v1/traces", spans.build_export_request([model_span]))
    assert "0134" not in json.dumps(unpack_json(WaitingSpans.objects.get().packed_spans))
    complete_trace = [
        spans.build_span(1, None, 0, 3, spans.build_agent_attributes(), trace="ef" * 16),
        {**model_span, "traceId": "ef" * 16},
    ]
    api.post(
        "/v1/traces",
        spans.build_export_request([spans.build_span(1, None, 0, 3, spans.build_agent_attributes()), *complete_trace]),
    )
    assert [text.count("[PHONE-") for text in Message.objects.values_list("content", flat=True)] == [1] * 4
    assert "0134" not in api.get("/api/v1/traces/").text


def test_erasure_finds_redacted_end_user_by_original_id(api, redacting_agent):
    api.post("/api/v1/turns/", build_contact_turn("c-1", "Hello."))
    Agent.objects.update(redact=[])
    assert api.post("/api/v1/erasures/", {"end_user": "ana@example.org"}).json()["conversations"] == 1
    assert not Conversation.objects.exists()


def test_import_rejects_export_whose_whys_quote_personal_data(redacting_agent, tmp_path):
    recorded = record_turns([Turn.model_validate(build_contact_turn("c", "Ring 415-555-0199.") | {"agent": "raw"})])
    explain_conversation(recorded.turns[0].conversation.pk)
    with (export_path := tmp_path / "export.jsonl").open("w") as file:
        call_command("export_conversations", agent="raw", stdout=file)
    with pytest.raises(CommandError, match="would still quote it"):
        call_command("import_conversations", export_path, agent="leasing")
    assert not redacting_agent.conversations.exists()
