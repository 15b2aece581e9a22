import pytest

from compass.assistant.models import Source
from conversations.models import Conversation
from tests.compass.assistant.helpers import post_message

pytestmark = pytest.mark.usefixtures("sample_sources")


def test_chat_returns_reply_and_artifacts(key_client):
    client = key_client("chat")
    first = post_message(client, "Top 3 starting salaries")
    assert "| 1 | Marrowvale Unified 18 | $57,867 |" in first["reply"]["content"]
    assert [artifact["type"] for artifact in first["reply"]["artifacts"]] == ["table", "chart", "csv"]


def test_chat_history_returns_replies_without_why_or_trace(key_client):
    client = key_client("chat")
    first = post_message(client, "Top 3 starting salaries")
    second = post_message(client, "and the second one with a master's?", first["conversation"])
    assert "$64,983" in second["reply"]["content"]
    messages = client.get(f"/api/v1/chat/{first['conversation']}/").json()["messages"]
    assert messages[1::2] == [first["reply"], second["reply"]]
    assert set(messages[1]) == {"external_id", "role", "content", "artifacts"}


def test_chat_key_cannot_read_conversation_api(key_client):
    client = key_client("chat")
    post_message(client, "Top 3 starting salaries")
    assert client.get(f"/api/v1/conversations/{Conversation.objects.get().pk}/").status_code == 403


def test_chat_records_trace_stages(api):
    post_message(api, "What does Brindlemoor pay?")
    [trace] = api.get("/api/v1/traces/").json()["results"]
    steps = api.get(f"/api/v1/traces/{trace['id']}/").json()["steps"]
    assert [step["name"] for step in steps] == ["receive", "plan", "resolve", "execute", "render", "guard"]
    assert Conversation.objects.get().agent.slug == "compass"


def test_chat_hides_conversation_from_other_key(key_client):
    conversation, other_client = post_message(key_client("chat"), "hello")["conversation"], key_client("chat")
    assert other_client.get(f"/api/v1/chat/{conversation}/").status_code == 404
    assert other_client.post("/api/v1/chat/", {"message": "and?", "conversation": conversation}).status_code == 404


@pytest.mark.parametrize(("scope", "agent"), [("read", None), ("ingest", None), ("chat", "leasing")])
def test_chat_requires_scope_and_agent(key_client, scope, agent):
    assert key_client(scope, agent=agent).post("/api/v1/chat/", {"message": "hello"}).status_code == 403


@pytest.mark.parametrize(
    ("body", "status"), [({}, 400), ({"message": " "}, 400), ([1], 400), ({"message": "x" * 2001}, 413)]
)
def test_chat_rejects_invalid_body_without_storing(api, body, status):
    assert api.post("/api/v1/chat/", body).status_code == status
    assert not Conversation.objects.exists()


def test_chat_cors_allows_only_listed_origins(client, settings):
    settings.CORS_ALLOWED_ORIGINS = ["https://app.example"]
    for origin, expected_origin in [("https://app.example", "https://app.example"), ("https://other.example", None)]:
        response = client.options("/api/v1/chat/", headers={"origin": origin, "access-control-request-method": "POST"})
        assert response.headers.get("access-control-allow-origin") == expected_origin


def test_chat_reports_no_approved_data(api):
    Source.objects.all().delete()
    assert "No data has been approved" in post_message(api, "Top 3 starting salaries")["reply"]["content"]
