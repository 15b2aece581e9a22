import json

import pytest
from django.db import IntegrityError, connection
from django.test.utils import CaptureQueriesContext

from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Message, Origin, Timer, Trace
from conversations.schemas import Turn
from conversations.selectors import load_transcript
from tests.factories import build_turn
from tests.support.turns import build_turn_json

pytestmark = pytest.mark.django_db
TURNS_URL = "/api/v1/turns/"


def load_only_transcript():
    return load_transcript(Conversation.objects.get())


def test_post_turn_stores_turn_and_returns_only_ids(api):
    response = api.post(TURNS_URL, build_turn_json())
    assert response.status_code == 201
    pks_by_external_id = dict(Message.objects.values_list("external_id", "pk"))
    assert response.json() == {
        "conversation_id": str(Conversation.objects.get().pk),
        "messages": [{"id": str(pks_by_external_id[name]), "external_id": name} for name in ("u1", "a1")],
    }
    assert load_only_transcript().traces["c-1-t1"] == build_turn().trace


def test_post_turn_is_idempotent(api):
    first_response = api.post(TURNS_URL, [build_turn_json(), build_turn_json()]).json()
    conversations_before = list(Conversation.objects.values())
    timers_before = list(Timer.objects.values())
    assert api.post(TURNS_URL, [build_turn_json(), build_turn_json()]).json() == first_response
    assert list(Conversation.objects.values()) == conversations_before
    assert list(Timer.objects.values()) == timers_before
    assert Message.objects.count() == 2
    assert Trace.objects.count() == 1


def build_modified_turn_json(path, value):
    body = target = build_turn_json(2)
    *parents, last_key = path
    for key in parents:
        target = target[key]
    target[last_key] = value
    return body


@pytest.mark.parametrize(
    ("body", "expected_status", "expected_detail"),
    [
        (build_modified_turn_json(["messages", 0, "role"], "robot"), 400, "turn [1]: messages[0].role"),
        (build_modified_turn_json(["messages", 1, "kind"], "manual"), 400, "messages[1]: trace_id is not allowed"),
        (build_modified_turn_json(["messages", 0, "trace_id"], "t"), 400, "messages[0]: trace_id is not allowed"),
        (build_modified_turn_json(["messages", 1, "traceid"], "t"), 400, "messages[1].traceid"),
        (
            build_modified_turn_json(["messages", 0, "created_at"], "0001-01-01T00:00:00+14:00"),
            400,
            "messages[0].created_at",
        ),
        (
            build_modified_turn_json(["trace", "steps", 1, "output"], json.loads("[" * 150 + "]" * 150)),
            400,
            "steps[1].output: is nested",
        ),
        (build_modified_turn_json(["agent"], "no spaces"), 400, "agent"),
        ("text", 400, "turn [1]: a turn must be a JSON object"),
        (build_modified_turn_json(["messages", 1, "external_id"], "u1"), 409, "message 'u1' of conversation 'c-1'"),
        (build_modified_turn_json(["trace"], {"trace_id": "c-1-t1"}), 409, "trace 'c-1-t1' was already sent"),
        ({**build_turn_json(), "conversation": "other"}, 409, "trace 'c-1-t1' belongs to another conversation"),
    ],
)
def test_post_turns_reports_invalid_field_and_stores_nothing(api, body, expected_status, expected_detail):
    response = api.post(TURNS_URL, [build_turn_json(), body])
    assert response.status_code == expected_status, response.json()
    assert expected_detail in response.json()["detail"], response.json()
    assert not Conversation.objects.exists()


def test_post_turn_returns_409_for_stored_id_with_different_content(api):
    api.post(TURNS_URL, build_turn_json())
    assert api.post(TURNS_URL, build_turn_json(reply="Something else")).status_code == 409
    assert load_only_transcript().messages[1].content == build_turn().messages[1].content


@pytest.mark.parametrize(
    ("body", "expected_detail"), [(b'{"agent": \n,}', "line 2, column 1"), (b"[" * 10**5, "nested")]
)
def test_post_turn_reports_malformed_json(api, body, expected_detail):
    response = api.post(TURNS_URL, body, content_type="application/json")
    assert response.status_code == 400
    assert expected_detail in response.json()["detail"]


def test_post_turn_rejects_oversized_body(api, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 2**20
    assert api.post(TURNS_URL, build_turn_json(reply="x" * 2**20)).status_code == 413


def test_post_turn_sanitizes_values_and_preserves_large_integers(api):
    body = build_turn_json(reply="a\0b\ud800")
    body["messages"][1]["artifacts"] = [{"k\0": float("inf")}]
    body["trace"]["steps"][1]["output"] = {"order": 9007199254740993, "huge": 10**30, "n\0": float("nan")}
    assert api.post(TURNS_URL, json.dumps(body), content_type="application/json").status_code == 201
    transcript = load_only_transcript()
    assert transcript.messages[1].content == "a␀b\ufffd"
    assert transcript.messages[1].artifacts == [{"k␀": "Infinity"}]
    assert transcript.traces["c-1-t1"].steps[1].output == {"order": 9007199254740993, "huge": 10**30, "n␀": "NaN"}
    assert api.post(TURNS_URL, json.dumps(body), content_type="application/json").status_code == 201


def test_record_turns_orders_messages_by_created_at_then_arrival():
    for name, time in [("late", "10:05"), ("early", "10:00"), ("tie", "10:05")]:
        message = {"external_id": name, "role": "user", "content": name, "created_at": f"2026-03-01T{time}:00Z"}
        record_turns([Turn(agent="a", conversation="c", messages=[message])])
    assert [message.external_id for message in load_only_transcript().messages] == ["early", "late", "tie"]
    assert Conversation.objects.get().preview == "early"


def test_record_turns_keeps_order_of_unanswered_trace():
    unanswered = build_turn(2)
    del unanswered.messages[1]
    record_turns([build_turn(1), unanswered, build_turn(3)])
    assert load_only_transcript().unanswered_trace_ids == {"u2": ["c-1-t2"]}


def test_record_turns_schedules_timers_only_for_live_turns():
    record_turns([build_turn(conversation="old")], origin=Origin.IMPORTED)
    record_turns([build_turn(conversation="new")])
    assert sorted(Timer.objects.values_list("conversation__external_id", "consumer")) == [
        ("new", "explain"),
        ("new", "judge"),
    ]


def test_message_constraint_rejects_trace_id_on_manual_message():
    record_turns([build_turn()])
    with pytest.raises(IntegrityError):
        Message.objects.filter(role="assistant").update(kind="manual")


def test_record_turns_query_count_is_constant():
    def count_queries(name, turn_count):
        with CaptureQueriesContext(connection) as queries:
            record_turns([build_turn(conversation=f"{name}{index}") for index in range(turn_count)])
        return len(queries)

    count_queries("warm", 1)
    assert count_queries("small", 2) == count_queries("large", 20)


def test_post_turn_requires_api_key(client):
    assert client.post(TURNS_URL, build_turn_json(), content_type="application/json").status_code == 401


def test_post_turn_requires_ingest_scope(key_client):
    assert key_client("read").post(TURNS_URL, build_turn_json()).status_code == 403


def test_post_turn_rejects_key_of_other_agent(key_client):
    assert key_client("ingest", agent="leasing").post(TURNS_URL, build_turn_json(agent="other")).status_code == 403


def test_post_turn_defaults_to_agent_of_key(key_client):
    body = build_turn_json()
    del body["agent"]
    assert key_client("ingest", agent="leasing").post(TURNS_URL, body).status_code == 201
    assert Conversation.objects.get().agent.slug == "leasing"


@pytest.mark.parametrize(
    "timestamp", ["1970-01-01T00:00:00+14:00", "2999-12-31T23:00:00-14:00", "0001-01-01T00:00+14:00"]
)
def test_post_turn_rejects_timestamp_out_of_range_in_utc(api, timestamp):
    body = build_turn_json()
    body["messages"][0]["created_at"] = timestamp
    response = api.post("/api/v1/turns/", body)
    assert response.status_code == 400
    assert "messages[0].created_at: must lie between" in response.text
