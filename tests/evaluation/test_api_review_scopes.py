"""Test the one rule for reviews and the punchlist: `read` reads them everywhere, and `review` also writes them."""

import pytest

from evaluation.models import Review
from tests.factories import create_reviewed_conversation

LIST_PATHS = ["/api/v1/reviews/", "/api/v1/punchlist/"]


@pytest.mark.parametrize("name", ["reviews", "punchlist"])
def test_read_key_gets_same_rows_from_list_and_case_file(key_client, name):
    conversation, client = create_reviewed_conversation("quokka"), key_client("read")
    rows = client.get(f"/api/v1/{name}/").json()["results"]
    assert rows
    assert rows == client.get(f"/api/v1/conversations/{conversation.pk}/").json()[name]


@pytest.mark.parametrize("path", LIST_PATHS)
@pytest.mark.parametrize(("scope", "status"), [("review", 200), ("ingest", 403), ("chat", 403)])
def test_only_read_and_review_keys_list_reviews(key_client, path, scope, status):
    assert key_client(scope).get(path).status_code == status


def test_read_key_cannot_write_review(key_client):
    body = {"conversation_id": str(create_reviewed_conversation("quokka").pk), "classification": "data_gap"}
    assert key_client("read").post("/api/v1/reviews/", body).status_code == 403
    assert not Review.objects.filter(classification="data_gap").exists()
