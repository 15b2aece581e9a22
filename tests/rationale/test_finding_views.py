"""Tests for stored findings in pages, the API, the export and erasure. All data is invented."""

import csv
import html
import io
import re

import pytest
from django.core.management import call_command

from conversations.models import Conversation, Message
from rationale.models import Grounding, Mention
from rationale.schemas import Citation, ReceiptLine
from tests.factories import (
    build_stored_finding,
    build_tool_step,
    build_turn_spec,
    build_turns,
    create_judged_conversation,
    create_user,
    store_outcome,
)

pytestmark = pytest.mark.django_db

STEPS = [build_tool_step("get_order", {}, {"status": "<held>", "depot": "Leeds"}), {"type": "llm_call"}]
STATUS_CITATION = Citation(
    source="tool_call", source_id="c-1-t1/1", part="output", start=12, end=18, quote="<held>", label="get_order"
)


@pytest.fixture
def reply():
    turns = [build_turn_spec("It shipped today.", steps=STEPS), build_turn_spec("Anything else?", steps=STEPS)]
    create_judged_conversation(*build_turns(turns))
    reply = Message.objects.get(external_id="a1")
    finding = build_stored_finding(reply, "misread_result", "model", STATUS_CITATION)
    store_outcome(reply, finding, finding)
    return reply


@pytest.mark.parametrize(
    ("query", "expected"),
    [("misread_result", ["a1"]), ("any", ["a1"]), ("any&tool=absent", []), ("false_success", [])],
)
def test_messages_endpoint_filters_by_finding(api, reply, query, expected):
    results = api.get(f"/api/v1/messages/?finding={query}").json()["results"]
    assert [message["external_id"] for message in results] == expected


def test_replies_csv_has_findings(admin_client, reply):
    response = admin_client.get("/admin/replies/?finding=any&format=csv")
    [row] = csv.DictReader(io.StringIO(b"".join(response.streaming_content).decode("utf-8-sig")))
    assert row["findings"] == "misread_result"
    assert row["finding_summaries"].startswith("The record says otherwise.")


def test_case_file_marks_reply_and_evidence_of_finding(admin_client, reply):
    page = admin_client.get(reply.conversation.get_absolute_url()).text
    assert "<mark>It shipped</mark> today." in page
    assert "<mark>&lt;held&gt;</mark>" in page
    snippet_url = html.unescape(re.search(r'<blockquote hx-get="([^"]+)"', page)[1])
    assert "<mark>&lt;held&gt;</mark>&quot;, &quot;depot" in admin_client.get(snippet_url).text


def test_case_file_opens_trace_at_evidence_of_deciding_finding(admin_client, reply):
    evidence = admin_client.get(reply.conversation.get_absolute_url()).context["evidence"]
    assert [panel.is_cited for panel in evidence["panels"]].count(True) == 1


def test_case_file_escapes_finding_summary(admin_client, reply):
    finding = build_stored_finding(reply, "misread_result", "model", STATUS_CITATION)
    store_outcome(reply, finding.model_copy(update={"summary": 'It is "><b>held</b>.'}))
    for url in (reply.conversation.get_absolute_url(), "/admin/replies/?finding=any", "/admin/queue/"):
        assert "&quot;&gt;&lt;b&gt;held" in (page := admin_client.get(url).text)
        assert "<b>held" not in page


def test_findings_are_hidden_from_user_of_another_agent(admin_client, reply):
    page = admin_client.get(reply.conversation.get_absolute_url()).text
    snippet_url = html.unescape(re.search(r'<blockquote hx-get="([^"]+)"', page)[1])
    admin_client.force_login(create_user("reviewer", "billing"))
    assert admin_client.get(snippet_url).status_code == 404
    assert admin_client.get("/admin/replies/?finding=any").context["rows"] == []


def test_case_file_reports_unconfirmed_value(admin_client, api, reply):
    store_outcome(reply, receipt=[ReceiptLine(value="today", kind="date", start=11, end=16, status="unverifiable")])
    assert "Not confirmed</span> today" in admin_client.get(reply.conversation.get_absolute_url()).text
    case_file = api.get(f"/api/v1/conversations/{reply.conversation_id}/").json()
    assert case_file["signal"] == "unchecked"
    assert case_file["signal_reason"] == "Could not check unsupported-values: “today” could not be confirmed."
    assert case_file["judgment"]["health"] == [case_file["signal_reason"].rstrip(".")]


def test_import_restores_findings_and_their_verdicts(api, reply, tmp_path):
    output = io.StringIO()
    call_command("export_conversations", stdout=output)
    (file := tmp_path / "export.jsonl").write_text(output.getvalue())
    call_command("import_conversations", file, "--agent", "copy")
    copy, original = api.get("/api/v1/messages/?finding=misread_result").json()["results"]
    assert copy["why"]["findings"] == original["why"]["findings"]
    assert Conversation.objects.get(agent__slug="copy").snapshot.signal == "needs_review"


def test_erasure_deletes_findings(api, reply):
    api.delete(f"/api/v1/conversations/{reply.conversation_id}/")
    assert not Grounding.objects.exists()
    assert not Mention.objects.exists()
