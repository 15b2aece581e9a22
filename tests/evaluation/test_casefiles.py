import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Message, Origin
from evaluation.casefiles.selectors import load_case_file
from rationale.services import explain_conversation
from tests.factories import (
    UNGROUNDED_REPLY,
    build_target_failing_on,
    build_turn,
    create_batch,
    create_finished_run,
    create_judged_conversation,
    list_failed_conversations,
)

pytestmark = pytest.mark.django_db


def create_explained_conversation(*turns):
    conversation = record_turns(turns).turns[0].conversation
    explain_conversation(conversation.pk)
    return conversation


def test_case_file_has_documented_fields(api):
    pk = create_explained_conversation(build_turn()).pk
    case_file = api.get(f"/api/v1/conversations/{pk}/").json()
    assert case_file["id"] == str(pk)
    assert case_file["agent"] == "leasing"
    assert case_file["external_id"] == "c-1"
    assert case_file["messages_next"] is None
    question, reply = case_file["messages"]
    assert question["why"] is None
    why = reply["why"]
    assert why["state"] == "explained"
    assert why["driver"] == "data"
    assert why["reason"] is None
    assert why["kind"] is None
    assert why["unsupported"] == []
    tool_citation = next(citation for citation in why["citations"] if citation["source"] == "tool_call")
    assert '{"slots": ["Tuesday 10:30"]}'[tool_citation["start"] : tool_citation["end"]] == tool_citation["quote"]


def test_case_file_truncates_payloads_that_trace_endpoint_returns_in_full(api):
    turn = build_turn()
    turn.trace.steps[1].output = {"order": 9007199254740993, "notes": "x" * 50_000}
    response = api.get(f"/api/v1/conversations/{create_explained_conversation(turn).pk}/")
    assert len(response.content) < 5_000
    trace = api.get(f"/api/v1/traces/{response.json()['traces'][0]['id']}/").json()
    assert trace["steps"][1]["output"] == turn.trace.steps[1].output
    assert trace["system_prompt"] == turn.trace.system_prompt


def test_case_file_pagination_returns_each_trace_once(api, admin_client):
    turns = [build_turn(index) for index in range(260)]
    del turns[255].messages[1]
    conversation = record_turns(turns, origin=Origin.IMPORTED).turns[0].conversation
    first_page = api.get(f"/api/v1/conversations/{conversation.pk}/").json()
    second_page = api.get(first_page["messages_next"]).json()
    assert len(first_page["messages"]) == 500
    assert len(second_page["messages"]) == 19
    assert second_page["messages_next"] is None
    assert [trace["trace_id"] for trace in first_page["traces"] + second_page["traces"]] == [
        turn.trace.trace_id for turn in turns
    ]
    assert [trace["follows"] for trace in second_page["traces"] if trace["follows"]] == ["u255"]
    last_reply = Message.objects.get(external_id="a259")
    page = admin_client.get(last_reply.get_absolute_url()).text
    assert f'id="message-{last_reply.pk}"' in page
    assert "This turn has no reply" in page


def test_conversation_list_paginates_newest_first(api):
    record_turns([build_turn(conversation=f"c{index}") for index in range(5)])
    external_ids, url = [], "/api/v1/conversations/?limit=2"
    while url:
        page = api.get(url).json()
        external_ids, url = external_ids + [row["external_id"] for row in page["results"]], page["next"]
    assert external_ids == ["c4", "c3", "c2", "c1", "c0"]


def test_conversation_list_rejects_invalid_cursor(api):
    assert api.get("/api/v1/conversations/?cursor=cD1ub3Q=").status_code == 404


@pytest.mark.parametrize("prefix", ["/api/v1", "/admin"])
def test_case_file_query_count_is_constant(admin_client, prefix):
    def count_queries(row_count):
        pk = create_explained_conversation(*(build_turn(index, f"c{row_count}") for index in range(row_count))).pk
        with CaptureQueriesContext(connection) as queries:
            assert admin_client.get(f"{prefix}/conversations/{pk}/").status_code == 200
        return len(queries)

    count_queries(1)
    assert count_queries(2) == count_queries(15)


def test_load_case_file_finds_same_question_for_partial_and_full_page():
    turns = [build_turn(index, reply=reply) for index, reply in enumerate(["Hello.", UNGROUNDED_REPLY, "Goodbye."])]
    for index, turn in enumerate(turns):
        turn.messages[0].content = f"Question {index}"
    conversation = create_judged_conversation(*turns)

    assert load_case_file(conversation, limit=1).assignment.ask == "Question 1"
    assert load_case_file(conversation, limit=6).assignment.ask == "Question 1"


def test_case_file_of_attempt_has_assignment_and_case_fit_first(api):
    run = create_finished_run(build_target_failing_on("Monday"))
    case_file = api.get(f"/api/v1/conversations/{list_failed_conversations(run)[0].pk}/").json()
    assignment, judgment = case_file["assignment"], case_file["judgment"]
    assert assignment["origin"] == "run"
    assert assignment["run_id"] == str(run.pk)
    assert assignment["case"]["slug"] == "Monday"
    assert case_file["verdicts"][0]["layer"] == "L4"
    assert judgment["result"] == "fail"
    assert judgment["health"] == []
    assert judgment["sentence"] == case_file["verdicts"][0]["reason"]


def test_case_file_reports_target_exception_as_health_problem(api):
    attempt = create_finished_run(lambda request: 1 / 0).attempts.first()
    judgment = api.get(f"/api/v1/conversations/{attempt.conversation_id}/").json()["judgment"]
    assert judgment["result"] == "error"
    assert judgment["stage"] == ""
    assert any("no valid response" in problem for problem in judgment["health"])


def test_case_file_page_opens_evidence_of_failure_beyond_first_page(admin_client):
    turns = [build_turn(index, reply=f"Noted {'!' * index}") for index in range(60)]
    turns[-1].messages[0].content, turns[-1].messages[1].content = "The 3 cheapest tours?", UNGROUNDED_REPLY
    page = admin_client.get(create_judged_conversation(*turns).get_absolute_url())
    assert '<mark id="quote">$77</mark>' in page.text
    assert page.context["case_file"].assignment.features["limit"] == 3


@pytest.mark.parametrize("query", ["all", "signal=failure", "run={run}&attempts=failed", "search=Monday"])
def test_case_file_page_orders_adjacent_rows_like_list(admin_client, query):
    run = create_finished_run(build_target_failing_on("Monday", "Friday"))
    Conversation.objects.update(last_active_at=run.created_at)
    query = query.format(run=run.pk)
    listed_ids = [row.pk for row in admin_client.get(f"/admin/conversations/?{query}").context["rows"]]
    assert len(listed_ids) > 1
    for index, pk in enumerate(listed_ids):
        context = admin_client.get(f"/admin/conversations/{pk}/?{query}").context
        assert [row.pk for row in context["rows_after"]] == listed_ids[index + 1 :]
        assert [row.pk for row in context["rows_before"]] == listed_ids[:index][-3:]


def test_judge_action_links_organic_conversation_to_case(admin_client):
    case, conversation = create_batch().cases.get(slug="Friday"), create_judged_conversation(build_turn())
    assert f'value="{case.pk}"' in admin_client.get(f"/admin/conversations/{conversation.pk}/cases/").text
    page = admin_client.post(f"/admin/conversations/{conversation.pk}/judge/", {"case": case.pk}, follow=True)
    assert page.context["case_file"].judgment.result == "fail"
    assert page.context["case_file"].assignment.case.slug == "Friday"
