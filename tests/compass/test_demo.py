import pytest
from django.core.management import call_command

from compass.demo.leasing import DEMO_AGENT_SLUG, load_leasing_conversations
from compass.demo.regression import load_regression
from conversations.models import Message
from evaluation.models import Run
from rationale.replies import serialize_messages
from tests.factories import list_failed_conversations


@pytest.mark.django_db
def test_load_leasing_conversations_is_idempotent():
    load_leasing_conversations()
    expected = list(Message.objects.order_by("pk").values())
    load_leasing_conversations()
    assert list(Message.objects.order_by("pk").values()) == expected


def serialize_demo_messages(**filters):
    rows = Message.objects.filter(agent__slug=DEMO_AGENT_SLUG, **filters).select_related("grounding")
    return serialize_messages(list(rows))


@pytest.mark.django_db
def test_load_leasing_conversations_gives_one_reply_three_causes():
    load_leasing_conversations()
    drivers = {
        external_id: serialize_demo_messages(conversation__external_id=external_id, role="assistant")[0].why.driver
        for external_id in ("monday-was-not-in-the-calendar", "monday-needed-more-notice", "monday-was-skipped")
    }
    assert list(drivers.values()) == ["data", None, "model"]


@pytest.mark.django_db
def test_load_leasing_conversations_has_one_finding_of_each_kind():
    load_leasing_conversations()
    kinds = [finding.kind for message in serialize_demo_messages() if message.why for finding in message.why.findings]
    assert sorted(kinds) == ["false_success", "misread_result", "skipped_option", "unsupported_claim"]


@pytest.mark.django_db
def test_load_leasing_conversations_covers_every_outcome():
    load_leasing_conversations()
    messages = serialize_demo_messages()
    whys = [message.why for message in messages if message.why]
    assert {why.state for why in whys} == {"explained", "refused", "unavailable"}
    assert {why.driver for why in whys} == {"prompt", "data", "model", None}
    assert {why.kind for why in whys} == {"unsupported", "evidence_missing", "nothing_to_check", None}
    assert [value for why in whys for value in why.unsupported] == ["$120"]
    assert {"template", "manual"} <= {message.kind for message in messages}


@pytest.mark.django_db
def test_demo_regression_is_published_explained_and_fixed(api):
    load_regression()
    load_regression()  # A second call must add no run.
    runs = list(Run.objects.order_by("pk"))
    assert [(run.build, run.scorecard.figures["failed"]) for run in runs] == [("2.2", 3), ("2.3", 0), ("2.4", 9)]
    case_file = api.get(f"/api/v1/conversations/{list_failed_conversations(runs[-1])[0].pk}/").json()
    why = case_file["messages"][-1]["why"]
    assert why["driver"] == "prompt"
    assert why["citations"][0]["label"] == "Pets"
    items = api.get("/api/v1/punchlist/").json()["results"]
    assert [(item["status"], item["conversations"]) for item in items] == [("open", 9), ("done", 3)]
    assert items[1]["retest"] == "passing"

    fixed_build_options = ["--target", "compass.demo.builds:fixed", "--build", "2.5"]
    call_command("run_batch", "tours-and-fees", "--agent", DEMO_AGENT_SLUG, *fixed_build_options)
    assert api.get("/api/v1/punchlist/").json()["results"][0]["retest"] == "passing"
