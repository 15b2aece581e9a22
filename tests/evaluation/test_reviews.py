"""Tests for reviews, the queue, the punchlist and replay cases, through the API."""

import pytest

from conversations.models import Conversation
from conversations.signals import conversations_merged
from evaluation.criteria.schemas import CriterionSpec
from evaluation.criteria.services import save_criterion
from evaluation.models import Batch, PunchlistItem, Review
from tests.factories import (
    UNGROUNDED_REPLY,
    answer_correctly,
    build_target_failing_on,
    build_turn,
    create_finished_run,
    create_judged_conversation,
    list_failed_conversations,
)


def post_review(api, conversation, classification="product_bug", **fields):
    body = {"conversation_id": str(conversation.pk), "classification": classification, **fields}
    response = api.post("/api/v1/reviews/", body)
    assert response.status_code == 201, response.text
    return response.json()


def get_queue_counts(api):
    return {family["family"]: family["conversations"] for family in api.get("/api/v1/queue/").json()["families"]}


def test_actionable_review_creates_item_unless_item_id_is_set(api, key_client):
    first, second, third = (
        create_judged_conversation(build_turn(conversation=name, reply=UNGROUNDED_REPLY)) for name in "abc"
    )
    reviewer = key_client("review")
    assert get_queue_counts(api) == {"unsupported-values": 3}
    item_id = post_review(reviewer, first, note="It said $77.", owner="Ana")["item_id"]
    assert post_review(reviewer, second, "data_gap", item_id=item_id)["item_id"] == item_id
    assert post_review(reviewer, third, "correct_verdict")["item_id"] is None
    [item] = reviewer.get("/api/v1/punchlist/").json()["results"]
    assert item["id"] == item_id
    assert item["owner"] == "Ana"
    assert item["conversations"] == 2
    assert item["retest"] == "no_case"
    assert "$77" not in item["title"]
    assert get_queue_counts(api) == {}


def test_create_review_requires_review_scope(key_client):
    assert key_client("read").post("/api/v1/reviews/", {}).status_code == 403


def test_second_review_supersedes_first_and_drops_its_item(api):
    conversation = create_judged_conversation(build_turn(reply=UNGROUNDED_REPLY))
    post_review(api, conversation)
    post_review(api, conversation, "expected_limitation")
    assert list(Review.objects.order_by("pk").values_list("current", flat=True)) == [False, True]
    assert PunchlistItem.objects.get().status == "dropped"


def test_queue_includes_reviewed_conversation_with_new_family(api):
    conversation = create_judged_conversation(build_turn())
    api.post("/api/v1/feedback/", {"conversation": "c-1", "rating": "down"})
    post_review(api, conversation, "expected_limitation")
    assert get_queue_counts(api) == {}
    create_judged_conversation(build_turn(2, reply=UNGROUNDED_REPLY))
    assert get_queue_counts(api) == {"unsupported-values": 1}


def create_failed_conversation_ids():
    run = create_finished_run(build_target_failing_on("Monday", "Friday"))
    return [str(conversation.pk) for conversation in list_failed_conversations(run)]


def test_invalid_bulk_review_stores_nothing(api, key_client):
    conversation_ids = create_failed_conversation_ids()
    other_conversation = create_judged_conversation(build_turn(agent="other"))
    other_item_id = post_review(api, other_conversation)["item_id"]
    for client, body, status in [
        (api, {"conversation_ids": [*conversation_ids, "999999"]}, 404),
        (api, {"conversation_ids": [*conversation_ids, str(other_conversation.pk)]}, 400),
        (api, {"conversation_ids": conversation_ids, "item_id": other_item_id}, 400),
        (api, {"conversation_ids": conversation_ids, "classification": "bug"}, 400),
        (api, {}, 400),
        (key_client("review", agent="other"), {"conversation_ids": conversation_ids}, 404),
    ]:
        assert client.post("/api/v1/reviews/", {"classification": "data_gap", **body}).status_code == status
    assert Review.objects.count() == 1


def test_bulk_review_creates_one_item(api):
    conversation_ids = create_failed_conversation_ids()
    reviews = api.post("/api/v1/reviews/", {"conversation_ids": conversation_ids, "classification": "data_gap"}).json()
    assert len(reviews) == 4
    assert len({review["item_id"] for review in reviews}) == 1


def test_item_retest_passes_only_when_later_run_passes_every_attempt(api):
    create_finished_run(answer_correctly)
    failed_conversations = list_failed_conversations(create_finished_run(build_target_failing_on("Monday")))
    url = f"/api/v1/punchlist/{post_review(api, failed_conversations[0])['item_id']}/"
    assert api.get(url).json()["retest"] == "not_run"
    for target, options, expected_status in [
        (answer_correctly, {"cases": ["Friday"]}, "not_run"),
        (lambda request: 1 / 0, {}, "not_run"),
        (build_target_failing_on("Monday"), {}, "failing"),
        (build_target_failing_on("Friday"), {}, "passing"),
    ]:
        create_finished_run(target, **options)
        assert api.get(url).json()["retest"] == expected_status


@pytest.fixture
def item_url(api):
    conversation = create_judged_conversation(build_turn(reply=UNGROUNDED_REPLY))
    return f"/api/v1/punchlist/{post_review(api, conversation)['item_id']}/"


def test_update_item_sets_status(api, item_url):
    assert api.patch(item_url, {"status": "done", "owner": "Ana"}).json()["status"] == "done"


def test_update_item_rejects_blank_title(api, item_url):
    assert api.patch(item_url, {"title": " "}).status_code == 400


def test_create_item_defaults_to_agent_of_key(key_client):
    reviewer = key_client("review", agent="leasing")
    assert reviewer.post("/api/v1/punchlist/", {"title": "Slow calendar"}).json()["agent"] == "leasing"


def test_create_item_rejects_inaccessible_agent(key_client):
    reviewer = key_client("review", agent="leasing")
    assert reviewer.post("/api/v1/punchlist/", {"title": "Theirs", "agent": "other"}).status_code == 403


def test_replay_case_fails_until_agent_is_fixed(api):
    conversation = create_judged_conversation(
        build_turn(1), build_turn(2, reply=UNGROUNDED_REPLY), build_turn(3, reply="Anything else?")
    )
    url = f"/api/v1/punchlist/{post_review(api, conversation)['item_id']}/"
    for _ in range(2):
        case = api.post(f"/api/v1/conversations/{conversation.pk}/replay/", {}).json()
    assert len(case["turns"]) == 2
    assert case["version"] == 1
    assert {"figures": True, "turn": 2} in case["checks"]
    trace = {"system_prompt": "", "steps": [{"type": "llm_call"}]}
    for reply, expected_status in [(UNGROUNDED_REPLY, "failing"), ("Let me ask the office.", "passing")]:
        create_finished_run(
            lambda request, reply=reply: {"reply": reply, "trace": trace}, Batch.objects.get(slug="replays")
        )
        assert api.get(url).json()["retest"] == expected_status


def create_replay_url(*turns):
    return f"/api/v1/conversations/{create_judged_conversation(*turns).pk}/replay/"


def test_create_replay_requires_expectation(api):
    url = create_replay_url(build_turn(1), build_turn(2, reply="Goodbye."))
    assert "say what is expected" in api.post(url, {}).json()["detail"]


def test_create_replay_derives_expectation_from_feedback(api):
    url = create_replay_url(build_turn(1), build_turn(2, reply="Goodbye."))
    complaint = {"conversation": "c-1", "message": "a1", "rating": "down", "comment": "I said Monday"}
    case = api.post(url, {"feedback_id": api.post("/api/v1/feedback/", complaint).json()["id"]}).json()
    assert len(case["turns"]) == 1
    assert case["expected"].endswith("I said Monday")


def test_create_replay_ignores_superseded_feedback(api):
    url = create_replay_url(build_turn())
    for rating in ("down", "up"):
        api.post("/api/v1/feedback/", {"conversation": "c-1", "rating": rating})

    assert "say what is expected" in api.post(url, {}).json()["detail"]


CODE_TURNS = {1: "Use the code SORRY.", 2: "Goodbye."}


def post_replay(api, **body):
    url = create_replay_url(*(build_turn(number, reply=reply) for number, reply in CODE_TURNS.items()))
    return api.post(url, body).json()


@pytest.mark.parametrize("body", [{"not_contains": "SORRY"}, {"checks": [{"not_matches": "SORRY"}]}])
def test_replay_case_fails_unchanged_agent_on_forbidden_text_in_first_turn(api, body):
    assert post_replay(api, **body)["warnings"] == []
    run = create_finished_run(
        lambda request: CODE_TURNS[(len(request["messages"]) + 1) // 2], Batch.objects.get(slug="replays")
    )
    assert set(run.attempts.values_list("outcome", flat=True)) == {"fail"}


def test_replay_case_checks_required_text_on_given_turn(api):
    case = post_replay(api, contains="Goodbye", turn=1)
    assert case["checks"] == [{"contains": "Goodbye", "turn": 1}]
    assert case["warnings"] == []


def test_replay_case_checks_required_text_on_failed_turn_of_longer_replay(api):
    save_criterion(CriterionSpec(slug="signs-off", layer="L3", checks=[{"contains": "Regards"}]))
    url = create_replay_url(build_turn(1, reply=UNGROUNDED_REPLY), build_turn(2, reply="Goodbye."))
    assert {"contains": "free", "turn": 1} in api.post(url, {"contains": "free"}).json()["checks"]


@pytest.mark.parametrize("body", [{"contains": "Goodbye"}, {"not_contains": "SORY"}, {"contains": "code", "turn": 1}])
def test_create_replay_warns_if_original_conversation_passes(api, body):
    assert "already passes" in post_replay(api, **body)["warnings"][0]


def test_create_replay_rejects_turn_past_conversation_end(api):
    assert "the user has 2" in post_replay(api, contains="x", turn=3)["detail"]


def test_merge_reassigns_reviews_and_feedback(api):
    source, destination = (
        create_judged_conversation(build_turn()),
        create_judged_conversation(build_turn(conversation="c-2")),
    )
    post_review(api, source)
    api.post("/api/v1/feedback/", {"conversation": "c-1", "rating": "down"})
    conversations_merged.send(Conversation, target_ids_by_source_id={source.pk: destination.pk})
    assert destination.reviews.count() == 1
    assert destination.feedback.count() == 1
