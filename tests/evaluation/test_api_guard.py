import pytest

from conversations.models import Agent, Conversation, Message
from tests.support.turns import build_turn_json

pytestmark = pytest.mark.django_db


def post_guard(key_client, body):
    return key_client("ingest").post("/api/v1/guard/", body).json()


def test_guard_passes_valid_reply_without_storing(key_client):
    assert post_guard(key_client, build_turn_json())["action"] == "passed"
    assert not Conversation.objects.exists()


def test_guard_returns_one_result_per_turn(key_client):
    turns = [build_turn_json(reply="It costs $1,975."), build_turn_json(checks=[{"not_contains": "Tuesday"}])]
    results = post_guard(key_client, turns)
    assert [result["action"] for result in results] == ["blocked"] * 2
    assert [result["step"]["type"] for result in results] == ["guard"] * 2
    assert not Conversation.objects.exists()


def test_guard_rejects_turn_without_reply(key_client):
    turn = {**build_turn_json(), "messages": build_turn_json()["messages"][:1]}
    assert "last message" in post_guard(key_client, turn)["detail"]
    assert not Conversation.objects.exists()


def record_tool_output(api, output):
    turn = build_turn_json()
    turn["trace"]["steps"][1]["output"] = output
    api.post("/api/v1/turns/", turn)


def test_guard_uses_stored_turns_as_evidence(api):
    record_tool_output(api, {"deposit": 1975, "code": "hush"})
    assert api.post("/api/v1/guard/", build_turn_json(2, reply="The deposit is $1,975.")).json()["action"] == "passed"


def test_guard_never_quotes_stored_turns(api):
    record_tool_output(api, {"deposit": 1975, "code": "hush"})
    turn = {**build_turn_json(checks=[{"tool_called": {"output": "x"}}]), "trace": None}
    assert "hush" not in api.post("/api/v1/guard/", turn).content.decode()


def test_guard_reports_redacted_value_as_unverified(api):
    Agent.objects.create(slug="leasing", redact=["phone"])
    record_tool_output(api, {"office": "312-555-0142"})
    replies = [build_turn_json(2, reply=reply) for reply in ("Call 312-555-0142.", "The deposit is $1,975.")]
    assert [result["action"] for result in api.post("/api/v1/guard/", replies).json()] == ["unverified", "blocked"]


def test_judge_endpoint_includes_verdicts_from_recorded_guard_step(api):
    turn = build_turn_json()
    turn["trace"]["steps"].append(api.post("/api/v1/guard/", turn).json()["step"])
    conversation_id = api.post("/api/v1/turns/", turn).json()["conversation_id"]
    verdicts = api.post(f"/api/v1/conversations/{conversation_id}/judge/", {}).json()["verdicts"]
    assert {"L1", "L2", "L3"} == {verdict["layer"] for verdict in verdicts}
    assert {verdict["message_id"] for verdict in verdicts} == {None, str(Message.objects.last().pk)}
