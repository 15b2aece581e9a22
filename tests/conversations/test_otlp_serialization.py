"""Tests of how unusual span values and large messages appear in the API, the pages and the export."""

import io
import json

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Trace
from tests.factories import build_turn
from tests.support.spans import (
    DEFAULT_TRACE_ID,
    QUESTION,
    build_agent_attributes,
    build_chat_attributes,
    build_export_request,
    build_span,
    build_tool_attributes,
)

LARGE_INTEGER = "9007199254740993"


def parse_strict_json(text):
    def reject_constant(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=reject_constant)


@pytest.fixture
def conversation(api):
    """Ingest and explain a trace with NUL, NaN, markup and a large integer, and return its conversation."""
    root = build_span(1, None, 0, 5, build_agent_attributes(), name="a\0b<script>")
    root["attributes"].append({"key": "level", "value": {"doubleValue": "NaN"}})
    tool_attributes = build_tool_attributes(
        arguments='{"a\\u0000b": NaN, "far": 1e999}', result=f'{{"order":{LARGE_INTEGER}}}'
    )
    api.post(
        "/v1/traces",
        build_export_request(
            [
                root,
                build_span(2, 1, 1, 2, tool_attributes),
                build_span(3, 1, 2, 3, build_chat_attributes([QUESTION], f"Order {LARGE_INTEGER}\0")),
            ]
        ),
    )
    call_command("backfill_rationales", "--apply", stdout=io.StringIO(), stderr=io.StringIO())
    return Conversation.objects.get()


def assert_tool_values_preserved(json_text):
    assert f'{{\\"order\\":{LARGE_INTEGER}}}' in json_text
    assert '{"a␀b": "NaN", "far": "Infinity"}' in json.dumps(parse_strict_json(json_text), ensure_ascii=False)


def test_export_serializes_unusual_values_as_strict_json(conversation):
    call_command("export_conversations", stdout=(stdout := io.StringIO()), stderr=io.StringIO())
    assert_tool_values_preserved(stdout.getvalue())


def test_trace_api_serializes_unusual_values_as_strict_json(api, conversation):
    assert_tool_values_preserved(api.get(f"/api/v1/traces/{Trace.objects.get().pk}/").text)


def test_conversation_api_returns_sanitized_content(api, conversation):
    body = parse_strict_json(api.get(f"/api/v1/conversations/{conversation.pk}/").text)
    assert body["messages"][1]["content"] == f"Order {LARGE_INTEGER}␀"


@pytest.mark.parametrize("path", ["", f"evidence/?source=trace&source_id={DEFAULT_TRACE_ID}"])
def test_pages_preserve_large_integer_and_escape_markup(admin_client, conversation, path):
    html = admin_client.get(f"/admin/conversations/{conversation.pk}/{path}").text
    assert LARGE_INTEGER in html
    assert "b<script>" not in html


def test_conversation_list_loads_no_message_content_or_trace_payload(api, admin_client):
    large_turns = [build_turn(conversation=f"c-{index}", reply="word " * 200_000) for index in range(3)]
    for turn in large_turns:
        turn.messages[0].content = "long " * 200_000
    record_turns(large_turns)
    for client, path in ((api, "/api/v1/conversations/"), (admin_client, "/admin/conversations/")):
        with CaptureQueriesContext(connection) as queries:
            response_text = client.get(path).text
        assert 0 < response_text.count("long ") < 200
        assert not [query for query in queries if '"content"' in query["sql"] or "packed_body" in query["sql"]]
