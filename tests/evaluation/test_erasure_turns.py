"""Erasure and retention of some of a conversation's turns. Ann and Bob, both invented, write in one conversation."""

import importlib
import json
import random
from datetime import timedelta

import pytest
from django.apps import apps
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from conversations.models import Agent, Conversation, Message, Participant, Trace, WaitingSpans
from conversations.privacy import scrubbing
from evaluation.erasure.retention import apply_retention
from evaluation.erasure.services import erase_end_user
from evaluation.judging.services import judge_conversation
from evaluation.models import Case, Review, Verdict
from evaluation.reviews.agreement import SecondOpinion, record_human_verdict
from evaluation.reviews.classification import ReviewInput, classify_conversations
from evaluation.reviews.feedback import FeedbackInput, record_feedback
from evaluation.reviews.replay_cases import Replay, create_replay_case
from rationale.explainers.rules import KeylessExplainer
from rationale.services import explain_conversation
from tests.factories import build_marked_turn_json
from tests.support import spans
from tests.support.stored_text import find_tables_containing, read_database_bytes
from tests.support.turns import build_turn_json

MARKER = "zyzzyva"
ANN = f"user-{MARKER}"
ANN_QUESTION, ANN_REPLY = f"What does {MARKER} cost?", f"It costs $987 for {MARKER}."


def build_ann_turn(number=1):
    return build_marked_turn_json(MARKER, number, "c-1")


def build_bob_turn(number=2, reply="It is $450."):
    """Return a turn whose reply repeats a price from Ann's tool result, and whose history holds her turn."""
    turn = build_turn_json(number, reply=reply, end_user="bob")
    turn["trace"]["history"] = [
        {"role": "user", "content": f"Ann: {ANN_QUESTION}"},
        {"role": "tool", "content": {"item": MARKER, "price": 450}},
        {"role": "assistant", "content": [{"type": "text", "text": ANN_REPLY}]},
    ]
    return turn


def build_person_spans(number, end_user, inputs, reply):
    trace_id, start = f"{number:02x}" * 15 + "ff", 10 * number
    state = json.dumps({"messages": inputs})
    root = spans.build_agent_attributes(**{"user.id": end_user, "input.value": state})
    return [
        spans.build_span(2, 1, start + 1, start + 2, spans.build_chat_attributes(inputs, reply), trace=trace_id),
        spans.build_span(1, None, start, start + 5, root, trace=trace_id),
    ]


ANN_SPANS = build_person_spans(1, ANN, [ANN_QUESTION], ANN_REPLY)
ANN_HISTORY = [ANN_QUESTION, spans.build_message("assistant", ANN_REPLY)]
BOB_SPANS = build_person_spans(2, "bob", [*ANN_HISTORY, "And the rent?"], "The rent is $987.")


def post_turns(api, *turns):
    response = api.post("/api/v1/turns/", list(turns))
    assert response.status_code == 201, response.text
    return response.json()


def post_spans(api, request_spans):
    response = api.post("/v1/traces", spans.build_export_request(request_spans))
    assert response.status_code == 200, response.text
    return response.json()


def erase_person(end_user=ANN):
    return erase_end_user(Agent.objects.all(), end_user, erased_by="ana")


def list_message_ids():
    return list(Message.objects.order_by("created_at", "pk").values_list("external_id", flat=True))


def explain_and_judge():
    conversation = Conversation.objects.get(external_id="c-1")
    explain_conversation(conversation.pk)
    judge_conversation(conversation.pk)
    return conversation


def fetch_last_why(api):
    return api.get(f"/api/v1/conversations/{explain_and_judge().pk}/").json()["messages"][-1]["why"]


@pytest.fixture
def reviewed_conversation(api):
    """Return Ann's and then Bob's turn, with Whys, verdicts, feedback, a review and a replay case."""
    bob_turn = build_bob_turn()
    bob_turn["trace"]["system_prompt"] += f"\n## Earlier\nSomeone asked: {ANN_QUESTION}"
    bob_turn["trace"]["steps"][0]["input"] = [{"role": "tool", "content": json.dumps({"item": MARKER, "price": 450})}]
    post_turns(api, build_ann_turn(), bob_turn)
    conversation = explain_and_judge()
    ann_reply, bob_reply = conversation.messages.filter(role="assistant").order_by("pk")
    record_feedback(conversation, ann_reply, FeedbackInput(rating="down", comment=f"{MARKER} is cheaper"))
    record_feedback(conversation, bob_reply, FeedbackInput(rating="down", comment="Too slow"))
    review = ReviewInput(classification="product_bug", note=f"About {MARKER}", title="Wrong price")
    classify_conversations([conversation], review, reviewer="ana")
    create_replay_case(conversation, Replay(contains="450"))
    return conversation


def test_erase_end_user_removes_every_copy_of_their_turns(transactional_db, reviewed_conversation):
    assert len(find_tables_containing(MARKER)) >= 9
    erase_person()
    assert scrubbing.finish_erasures()
    assert find_tables_containing(MARKER) == set()
    assert MARKER[2:].encode() not in read_database_bytes()


def test_erase_end_user_keeps_other_turns_and_their_feedback(api, reviewed_conversation):
    result = api.post("/api/v1/erasures/", {"end_user": ANN}).json()
    case_file = api.get(f"/api/v1/conversations/{reviewed_conversation.pk}/").json()
    assert (result["conversations"], result["shared_conversations"]) == (1, 1)
    assert [message["external_id"] for message in case_file["messages"]] == ["u2", "a2"]
    assert (case_file["end_user"], case_file["preview"]) == ("bob", "Can I see unit 4B on Monday?")
    assert [feedback["comment"] for feedback in case_file["feedback"]] == ["Too slow"]
    assert Review.objects.get().classification == "product_bug"
    assert "Tuesday 10:30" in api.get("/api/v1/traces/").text


def test_erase_end_user_leaves_later_reply_unaccused(api, reviewed_conversation):
    erase_person()
    [line] = fetch_last_why(api)["receipt"]
    assert (line["value"], line["status"]) == ("$450", "unverifiable")
    assert not Verdict.objects.filter(result="fail").exists()


def test_erase_end_user_keeps_earlier_accusation_and_replay_case(api):
    post_turns(api, build_turn_json(reply="It is $77.", end_user="bob"))
    create_replay_case(explain_and_judge(), Replay(contains="Tuesday"))
    post_turns(api, build_ann_turn(2))
    explain_and_judge()
    erase_person()
    assert fetch_last_why(api)["unsupported"] == ["$77"]
    assert Verdict.objects.filter(result="fail", current=True).exists()
    assert not Case.objects.get().erased
    assert find_tables_containing(MARKER) == set()


def test_erase_end_user_discards_why_in_progress(api, monkeypatch):
    post_turns(api, build_ann_turn(), build_bob_turn())
    explain_reply = KeylessExplainer.explain_reply

    def explain_and_erase(explainer, evidence):
        erase_person()
        return explain_reply(explainer, evidence)

    monkeypatch.setattr(KeylessExplainer, "explain_reply", explain_and_erase)
    explain_conversation(Conversation.objects.get().pk)
    assert find_tables_containing(MARKER) == set()


@pytest.mark.parametrize("seed", range(6))
def test_erase_end_user_takes_exactly_their_turns(api, seed):
    """A turn that names nobody belongs to the person before it. People are erased one by one, in any order."""
    rng = random.Random(seed)
    names = ["ann", *rng.choices(["ann", "bob", "cy", ""], k=7)]
    post_turns(api, *(build_turn_json(number, end_user=name) for number, name in enumerate(names)))
    owners = [next(filter(None, names[number::-1])) for number in range(len(names))]
    remaining = ["ann", "bob", "cy"]
    rng.shuffle(remaining)
    while remaining:
        erase_person(remaining.pop())
        numbers = [number for number, owner in enumerate(owners) if owner in remaining]
        assert list_message_ids() == [f"{role}{number}" for number in numbers for role in "ua"]
    assert not Conversation.objects.exists()


def test_erase_end_user_finds_person_named_only_by_later_trace(api):
    bob_turn = build_turn_json(2)
    bob_trace = {"agent": "leasing", "conversation": "c-1", "end_user": "bob", "trace": bob_turn.pop("trace")}
    for turn in (build_ann_turn(), bob_turn, bob_trace):
        post_turns(api, turn)
    erase_person("bob")
    assert list_message_ids() == ["u1", "a1"]


def test_conversation_filter_finds_second_end_user(api):
    post_turns(api, build_ann_turn(), build_bob_turn(), build_turn_json(conversation="c-2"))
    assert [row["external_id"] for row in api.get("/api/v1/conversations/?end_user=bob").json()["results"]] == ["c-1"]


def test_erase_end_user_query_count_ignores_other_conversations(api):
    def count_queries(name, other_count):
        post_turns(api, *(build_turn_json(conversation=f"{name}-{number}") for number in range(other_count)))
        post_turns(api, *(build_turn_json(number, name, end_user=user) for number, user in enumerate([name, "bob"])))
        with CaptureQueriesContext(connection) as queries:
            erase_person(name)
        return len(queries)

    assert count_queries("ann", 1) == count_queries("cy", 50)


@pytest.mark.parametrize("was_shared", [True, False])
def test_turns_endpoint_drops_erased_turn_and_stores_other_person(api, was_shared):
    post_turns(api, build_ann_turn(), *([build_bob_turn()] if was_shared else []))
    erase_person()
    resent, other, same_person = post_turns(api, build_ann_turn(), build_bob_turn(3), build_ann_turn(4))
    assert resent["conversation_id"] is None
    assert (resent["dropped"]["messages"], resent["dropped"]["trace_id"]) == (["u1", "a1"], "c-1-t1")
    assert "dropped" not in other
    assert same_person["dropped"]["messages"] == ["u4", "a4"]
    assert list_message_ids()[-2:] == ["u3", "a3"]
    assert fetch_last_why(api)["unsupported"] == []
    assert find_tables_containing(MARKER) == set()


def test_turns_endpoint_drops_erased_messages_from_resent_transcript(api):
    post_turns(api, build_ann_turn())
    erase_person()
    turn = build_bob_turn()
    turn["messages"][:0] = build_ann_turn()["messages"]
    [result] = post_turns(api, turn)
    assert [message["external_id"] for message in result["messages"]] == ["u2", "a2"]
    assert (result["dropped"]["messages"], result["dropped"]["trace_id"]) == (["u1", "a1"], None)


def test_turns_endpoint_accepts_resend_of_cleaned_trace(api, reviewed_conversation):
    erase_person()
    assert "dropped" not in post_turns(api, build_bob_turn())[0]
    assert find_tables_containing(MARKER) == set()


def test_turns_endpoint_stores_new_conversation_of_erased_person(api):
    post_turns(api, build_ann_turn())
    erase_person()
    assert "dropped" not in post_turns(api, build_turn_json(conversation="c-2", end_user=ANN))[0]


def test_erase_end_user_cleans_stored_spans_that_still_rebuild(api):
    post_spans(api, ANN_SPANS + BOB_SPANS)
    erase_person()
    assert find_tables_containing(MARKER) == set()
    late_span = spans.build_span(3, 1, 23, 24, spans.build_tool_attributes(), trace=BOB_SPANS[0]["traceId"])
    post_spans(api, [late_span])
    assert [row.content for row in Message.objects.order_by("created_at")] == ["And the rent?", "The rent is $987."]
    assert fetch_last_why(api)["unsupported"] == []


def test_otlp_endpoint_reports_erased_spans_and_stores_other_person(api):
    post_spans(api, ANN_SPANS)
    erase_person()
    partial_success = post_spans(api, ANN_SPANS + BOB_SPANS)["partialSuccess"]
    assert partial_success["rejectedSpans"] == "2"
    assert "erased" in partial_success["errorMessage"]
    assert Message.objects.filter(end_user="bob").count() == 2
    assert find_tables_containing(MARKER) == set()


def test_otlp_endpoint_drops_erased_person_whose_spans_arrive_apart(api):
    post_spans(api, ANN_SPANS)
    erase_person()
    child, _ = build_person_spans(3, ANN, [*ANN_HISTORY, "Hello?"], "Hello.")
    child["attributes"] += spans.encode_attributes({"user.id": ANN})
    api.post("/v1/traces", spans.build_export_request([child]))
    root = spans.build_span(1, None, 30, 35, spans.build_agent_attributes(), trace=child["traceId"])
    response = api.post("/v1/traces", spans.build_export_request([root]))
    assert response.status_code == 400
    assert "erased" in response.json()["message"]
    assert find_tables_containing(MARKER) == set()


def test_erase_end_user_deletes_their_waiting_spans(api):
    attributes = spans.build_chat_attributes([ANN_QUESTION], ANN_REPLY, **{"user.id": ANN})
    post_spans(api, [spans.build_span(2, 1, 1, 2, attributes), BOB_SPANS[0]])
    erase_person()
    assert [row.trace_id for row in WaitingSpans.objects.all()] == [BOB_SPANS[0]["traceId"]]


def test_migration_recovers_end_users_from_spans(api):
    post_spans(api, ANN_SPANS + BOB_SPANS)
    Participant.objects.all().delete()
    for model in (Message, Trace):
        model.objects.update(end_user=None)
    importlib.import_module("conversations.migrations.0005_end_users_from_spans").copy_end_users_from_spans(apps, None)
    erase_person("bob")
    assert [row.content for row in Message.objects.order_by("created_at")] == [ANN_QUESTION, ANN_REPLY]


@pytest.fixture
def export_path(reviewed_conversation, tmp_path):
    with (path := tmp_path / "export.jsonl").open("w") as file:
        call_command("export_conversations", stdout=file)
    return path


def test_import_of_export_keeps_end_user_of_each_turn(export_path):
    call_command("import_conversations", export_path, agent="copy")
    erase_end_user(Agent.objects.filter(slug="copy"), "bob", erased_by="ana")
    assert set(Message.objects.filter(agent__slug="copy").values_list("external_id", flat=True)) == {"u1", "a1"}


def test_import_of_earlier_export_drops_erased_turns(export_path, capsys):
    erase_person()
    call_command("import_conversations", export_path, agent="leasing")
    assert "turns were dropped" in capsys.readouterr().err
    assert find_tables_containing(MARKER) == set()


def test_restore_applies_erasure_of_end_user_again(transactional_db, api, reviewed_conversation, tmp_path):
    post_turns(api, build_marked_turn_json(MARKER, conversation="expired"))
    call_command("backup", tmp_path / "backup")
    Conversation.objects.filter(external_id="expired").delete()
    erase_person()
    call_command("restore", tmp_path / "backup", "--replace")
    assert list_message_ids() == ["u2", "a2"]
    assert find_tables_containing(MARKER) == set()
    assert MARKER[2:].encode() not in read_database_bytes()
    assert post_turns(api, build_ann_turn())[0]["conversation_id"] is None


def test_restore_applies_erasure_of_conversation_again(transactional_db, api, tmp_path):
    [erased, _] = post_turns(api, build_marked_turn_json(MARKER), build_turn_json())
    call_command("backup", tmp_path / "backup")
    [newer] = post_turns(api, build_marked_turn_json(MARKER, agent="newer"))
    for result in (erased, newer):
        api.delete(f"/api/v1/conversations/{result['conversation_id']}/")
    call_command("restore", tmp_path / "backup", "--replace")
    post_turns(api, build_marked_turn_json(MARKER, agent="newer"))
    assert list_message_ids() == ["u1", "a1"]
    assert find_tables_containing(MARKER) == set()


@pytest.mark.parametrize(("is_erased_again", "expected_ids"), [(False, ["u2", "a2"]), (True, [])])
def test_restore_keeps_returning_person_unless_erased_again(
    transactional_db, api, tmp_path, is_erased_again, expected_ids
):
    post_turns(api, build_ann_turn())
    erase_person()
    post_turns(api, build_turn_json(2, "c-2", end_user=ANN))
    call_command("backup", tmp_path / "backup")
    Conversation.objects.all().delete()
    erase_person(ANN if is_erased_again else "someone else")
    call_command("restore", tmp_path / "backup", "--replace")
    assert list_message_ids() == expected_ids


def expire_ann_turn():
    expired_at = timezone.now() - timedelta(days=40)
    Message.objects.filter(end_user=ANN).update(created_at=expired_at)
    Trace.objects.filter(end_user=ANN).update(started_at=expired_at)
    Conversation.objects.update(started_at=expired_at)
    Agent.objects.update(retention_days=30)
    assert list(apply_retention()) == ["leasing"]


def test_apply_retention_removes_every_copy_of_expired_turns(transactional_db, reviewed_conversation):
    expire_ann_turn()
    assert list_message_ids() == ["u2", "a2"]
    assert find_tables_containing(MARKER) == set()
    assert MARKER[2:].encode() not in read_database_bytes()


def test_new_trace_keeps_only_unexpired_history(api, reviewed_conversation):
    expire_ann_turn()
    turn = build_bob_turn(3)
    turn["trace"]["history"].append({"role": "assistant", "content": "It is $450."})
    post_turns(api, turn)
    [trace] = api.get("/api/v1/traces/?trace_id=c-1-t3").json()["results"]
    assert [entry["content"] for entry in trace["history"]] == ["", "", "", "It is $450."]


def test_apply_retention_deletes_conversation_whose_only_recent_turn_was_erased(api):
    post_turns(api, build_ann_turn(), build_turn_json(2, end_user="bob"))
    erase_person("bob")
    expire_ann_turn()
    assert find_tables_containing(MARKER) == set()


def test_erase_end_user_clears_human_verdict_reason_and_keeps_result(api):
    post_turns(api, build_ann_turn(), build_bob_turn(reply="It is $77."))
    verdict = explain_and_judge().verdicts.filter(result="fail", message__external_id="a2").first()
    record_human_verdict(verdict, SecondOpinion(result="pass", reason=f"Like {MARKER}."), reviewer="ana")
    erase_person()
    assert list(Verdict.objects.filter(reviewer="ana").values_list("result", "reason")) == [("pass", "")]


def test_case_file_page_shows_where_turns_were_erased(admin_client, reviewed_conversation):
    erase_person()
    page = admin_client.get(reviewed_conversation.get_absolute_url()).text
    assert "Turns were erased." in page
    assert "This turn has no reply" not in page


def build_turn_with_call(number, end_user, messages):
    """Return a turn whose only copy of the conversation is the request of its model call."""
    turn = build_turn_json(number, reply="It is $450.", end_user=end_user)
    request = [*messages, {"role": "user", "content": turn["messages"][0]["content"]}]
    turn["trace"] |= {"history": [], "steps": [{"type": "llm_call", "call": {"messages": request}}]}
    return turn


@pytest.mark.parametrize("is_sent_later", [False, True])
def test_erase_end_user_keeps_only_other_messages_in_call_request(api, is_sent_later):
    ann_messages = [
        {"role": "user", "name": ANN, "content": ANN_QUESTION},
        {"role": "assistant", "tool_calls": [{"name": "get_price", "arguments": {MARKER: 1}}]},
        {"role": "tool", "content": json.dumps({"item": MARKER})},
    ]
    bob_turn = build_turn_with_call(2, "bob", ann_messages)
    post_turns(api, build_ann_turn(), *([] if is_sent_later else [bob_turn]))
    erase_person()
    post_turns(api, bob_turn)
    [step] = [step for trace in api.get("/api/v1/traces/").json()["results"] for step in trace["steps"]]
    assert find_tables_containing(MARKER) == set()
    assert step["call"]["messages"][-1]["content"] == bob_turn["messages"][0]["content"]


def test_erase_end_user_cleans_waiting_spans_when_they_form_turn(api):
    post_spans(api, [*ANN_SPANS, BOB_SPANS[0]])
    erase_person()
    post_spans(api, BOB_SPANS[1:])
    assert find_tables_containing(MARKER) == set()
    assert list(Message.objects.order_by("pk").values_list("content", flat=True))[-1] == "The rent is $987."


def test_erase_end_user_cleans_object_keys_of_later_result(api):
    bob_turn = build_bob_turn()
    bob_turn["trace"]["steps"][1]["output"] = {"members": {ANN: "admin", "bob": "guest"}}
    post_turns(api, build_ann_turn(), bob_turn)
    erase_person()
    assert find_tables_containing(MARKER) == set()
