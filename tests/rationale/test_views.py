import re
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Origin, Prompt, Trace
from rationale.explainers.factory import create_explainer
from rationale.services import explain_conversation
from tests.factories import build_turn
from tests.support.turns import PROMPT

pytestmark = pytest.mark.django_db
RULE = "A tour lasts 45 minutes."


def record_and_explain(*turns):
    for recorded in record_turns(turns).turns:
        explain_conversation(recorded.conversation.pk)


@pytest.fixture
def replies():
    prompt_turn = build_turn(conversation="prompt", reply=RULE)
    prompt_turn.trace.system_prompt = f"{PROMPT} {RULE}\n## Pets\nNo ferrets."
    del prompt_turn.trace.steps[:2]
    record_and_explain(
        build_turn(conversation="data"), build_turn(conversation="wrong", reply="It costs $640."), prompt_turn
    )
    record_turns([build_turn(conversation="waiting", agent="other")])
    record_turns([build_turn(conversation="old", agent="other")], origin=Origin.IMPORTED)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"state": "explained"}, {"data", "prompt"}),
        ({"state": "refused"}, {"wrong"}),
        ({"state": "pending"}, {"waiting"}),
        ({"state": "unavailable"}, {"old"}),
        ({"kind": "unsupported"}, {"wrong"}),
        ({"driver": "data"}, {"data"}),
        ({"tool": "open_slots"}, {"data", "wrong"}),
        ({"section": "Tours"}, {"prompt"}),
        ({"model": create_explainer().name}, {"data", "prompt", "wrong"}),
        ({"agent": "other", "role": "assistant"}, {"waiting", "old"}),
        ({"until": "2001-01-01"}, set()),
    ],
)
def test_reply_filters_match_on_page_and_api(replies, api, admin_client, query, expected):
    external_ids_by_pk = {str(pk): name for pk, name in Conversation.objects.values_list("pk", "external_id")}
    assert {
        external_ids_by_pk[row["conversation_id"]] for row in api.get("/api/v1/messages/", query).json()["results"]
    } == expected
    page = admin_client.get("/admin/replies/", query).text
    assert {external_ids_by_pk[pk] for pk in re.findall(r"/conversations/(\d+)/\?message", page)} == expected


def test_prompt_endpoint_counts_citations_per_section(replies, api):
    older, newer = Prompt.objects.filter(agent__slug="leasing").order_by("pk")
    prompt = api.get(f"/api/v1/prompts/{newer.pk}/", {"against": older.pk}).json()
    assert [(section["title"], section["cited_by"]) for section in prompt["sections"]] == [("Tours", 1), ("Pets", 0)]


def test_prompt_endpoint_diffs_versions(replies, api):
    older, newer = Prompt.objects.filter(agent__slug="leasing").order_by("pk")
    prompt = api.get(f"/api/v1/prompts/{newer.pk}/", {"against": older.pk}).json()
    assert [(section["title"], section["change"]) for section in prompt["changes"]] == [
        ("Tours", "changed"),
        ("Pets", "added"),
    ]
    assert prompt["changes"][0]["lines"][-2:] == [
        "-Tours need 24 hours' notice.",
        f"+Tours need 24 hours' notice. {RULE}",
    ]


def test_prompt_page_shows_citation_count(replies, admin_client):
    newer = Prompt.objects.filter(agent__slug="leasing").latest("pk")
    assert "Cited by 1 reply" in admin_client.get(f"/admin/prompts/{newer.pk}/").text


def test_coverage_endpoint_groups_outcomes_by_day_and_model(replies, api):
    days = api.get("/api/v1/coverage/").json()["days"]
    assert [(row["replies"], row["explained"], row["unsupported"], row["cost_per_rationale"]) for row in days] == [
        (3, 2, 1, 0),
        (2, 0, 0, None),
    ]


@pytest.mark.parametrize("url", ["/admin/conversations/", "/admin/replies/"])
def test_list_page_filters_and_displays_dates_in_local_time_zone(admin_client, settings, url):
    settings.TIME_ZONE = "Asia/Singapore"
    turn = build_turn()
    turn.messages[0].created_at = datetime(2026, 3, 1, 20, 30, tzinfo=UTC)
    record_turns([turn])
    page = admin_client.get(url, {"since": "2026-03-02", "until": "2026-03-02"}).text
    assert "2 Mar 2026, 04:30" in page
    assert "Asia/Singapore" in page
    assert "2 Mar 2026" not in admin_client.get(url, {"until": "2026-03-01"}).text


def test_agent_scoped_key_cannot_retrieve_other_agents_rows(replies, key_client):
    client = key_client("read", agent="other")
    trace = Trace.objects.filter(agent__slug="leasing").first()
    assert client.get(f"/api/v1/traces/{trace.pk}/").status_code == 404
    assert client.get(f"/api/v1/prompts/{trace.prompt_id}/").status_code == 404


@pytest.mark.parametrize(("resource", "expected_count"), [("traces", 2), ("messages", 4), ("prompts", 1)])
def test_agent_scoped_key_lists_only_its_agents_rows(replies, key_client, resource, expected_count):
    response = key_client("read", agent="other").get(f"/api/v1/{resource}/")
    assert len(response.json()["results"]) == expected_count


@pytest.mark.parametrize(
    "url",
    [
        *(f"/admin/{name}/" for name in ("conversations", "replies", "prompts", "coverage")),
        *(f"/api/v1/{name}/" for name in ("conversations", "messages", "traces", "prompts", "coverage")),
    ],
)
def test_list_query_count_is_constant(admin_client, url):
    def count_queries_after_adding(conversation_count):
        record_and_explain(
            *(build_turn(conversation=f"c{conversation_count}-{number}") for number in range(conversation_count))
        )
        with CaptureQueriesContext(connection) as queries:
            assert admin_client.get(url).status_code == 200
        return len(queries)

    assert admin_client.get(url).status_code == 200
    assert count_queries_after_adding(1) == count_queries_after_adding(8)


def test_evidence_view_resolves_trace_and_step_ids_with_slashes(admin_client):
    turn = build_turn(conversation="calls/today")
    turn.trace.steps[1].span_id = "calls/7"
    record_and_explain(turn)
    conversation = Conversation.objects.get()
    citation = admin_client.get("/api/v1/messages/?state=explained").json()["results"][0]["why"]["citations"][0]
    assert citation["source_id"] == "calls/today-t1/calls/7"
    response = admin_client.get(f"/admin/conversations/{conversation.pk}/evidence/", citation)
    assert '<mark id="quote">' in response.text


def test_coverage_endpoint_groups_replies_by_local_day(api, settings):
    settings.TIME_ZONE = "Asia/Singapore"
    midnight = timezone.localtime().replace(hour=0, minute=0, second=0, microsecond=0)
    turns = [build_turn(conversation=name) for name in ("today", "yesterday", "too old")]
    for turn, offset in zip(turns, [timedelta(0), timedelta(seconds=1), timedelta(days=13, seconds=1)], strict=True):
        for message in turn.messages:
            message.created_at = midnight - offset
    record_and_explain(*turns)
    days = [(row["day"], row["explained"]) for row in api.get("/api/v1/coverage/").json()["days"]]
    assert days == [(str(midnight.date()), 1), (str(midnight.date() - timedelta(days=1)), 1)]
