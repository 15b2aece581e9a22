import pytest

from conversations.ingestion.service import record_turns
from evaluation.models import Feedback, Snapshot
from tests.factories import build_turn

pytestmark = pytest.mark.django_db
FEEDBACK_URL = "/api/v1/feedback/"


def test_negative_feedback_is_stored_once_and_flags_conversation(key_client):
    record_turns([build_turn(1), build_turn(2)])
    chat_client = key_client("chat")
    for _ in range(2):
        response = chat_client.post(FEEDBACK_URL, {"conversation": "c-1", "rating": "down", "comment": "Wrong\x00day"})
    assert response.status_code == 201
    assert response.json()["comment"] == "Wrong␀day"
    assert Feedback.objects.get().message.external_id == "a2"
    assert Snapshot.objects.get().family == "negative-feedback"


def test_positive_feedback_clears_review_flag(key_client):
    record_turns([build_turn(1), build_turn(2)])
    chat_client = key_client("chat")
    chat_client.post(FEEDBACK_URL, {"conversation": "c-1", "rating": "down"})
    assert Snapshot.objects.get().family == "negative-feedback"
    chat_client.post(FEEDBACK_URL, {"conversation": "c-1", "message": "a2", "rating": "up"})
    assert Snapshot.objects.get().family == ""


@pytest.fixture
def feedback_by_id():
    """Record a conversation, and return a request body that references it by primary key."""
    conversation = record_turns([build_turn()]).turns[0].conversation
    return {"conversation_id": str(conversation.pk), "rating": "down"}


def test_feedback_by_primary_key_requires_read_scope(key_client, feedback_by_id):
    assert key_client("chat").post(FEEDBACK_URL, feedback_by_id).status_code == 400
    assert key_client("chat", "read").post(FEEDBACK_URL, feedback_by_id).status_code == 201


def test_feedback_for_inaccessible_agent_returns_404(key_client):
    record_turns([build_turn()])
    assert (
        key_client("chat", agent="other").post(FEEDBACK_URL, {"conversation": "c-1", "rating": "up"}).status_code == 404
    )


def test_feedback_list_requires_read_scope(key_client):
    assert key_client("chat").get(FEEDBACK_URL).status_code == 403


def test_feedback_list_excludes_inaccessible_agents(api, key_client, feedback_by_id):
    assert api.post(FEEDBACK_URL, feedback_by_id).status_code == 201
    assert key_client("read", agent="other").get(FEEDBACK_URL).json()["results"] == []


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"conversation": "c-1", "rating": "meh"}, 400, "rating"),
        ({"conversation": "c-1", "rating": "up"}, 400, "more than one agent"),
        ({"conversation": "c-1", "agent": "other", "message": "u1", "rating": "up"}, 404, "no such reply"),
        ({"rating": "up"}, 400, "conversation"),
        ([], 400, "dictionary"),
    ],
)
def test_invalid_feedback_returns_error_with_cause(api, body, status, cause):
    record_turns([build_turn(), build_turn(agent="other")])
    response = api.post(FEEDBACK_URL, body)
    assert response.status_code == status
    assert cause in response.json()["detail"]
