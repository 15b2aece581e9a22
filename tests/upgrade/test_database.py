"""A release's database and backup, opened by today's code."""

import httpx2
import pytest

from tests.support import spans
from tests.support.polling import wait_until
from tests.support.servers import Redis
from tests.support.turns import build_turn_json
from tests.upgrade.generate_fixtures import (
    COMPLETE_TRACE_ID,
    LONG_CONVERSATION_TURN_COUNT,
    ROOTLESS_TRACE_ID,
    build_long_turn,
)
from tests.upgrade.responses import fetch_all_pages, find_differences

# Release 601074c created its tables from the models, so generated names, column order and the width of Django's own
# many-to-many IDs differ from a migrated database's. The queries leave those out.
SCHEMA_QUERIES = {
    "sqlite": [
        """SELECT t.name, c.name, c.type, c."notnull", c.dflt_value
           FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'""",
        """SELECT t.name, i."unique", i.partial, (SELECT group_concat(name) FROM pragma_index_info(i.name))
           FROM sqlite_master t, pragma_index_list(t.name) i WHERE t.type = 'table'""",
        """SELECT name, replace(replace(sql, char(10), ''), ' ', '')
           FROM sqlite_master WHERE type = 'trigger' OR name = 'message_words'""",
        "SELECT * FROM sqlite_stat1",
    ],
    "postgresql": [
        """SELECT table_name, column_name, data_type, is_nullable, generation_expression
           FROM information_schema.columns WHERE table_schema = 'public' AND table_name NOT LIKE 'auth%'""",
        """SELECT tablename, regexp_replace(indexdef, 'INDEX [^ ]+', '') FROM pg_indexes WHERE schemaname = 'public'""",
        # A dump and reload respells a CHECK expression, so those are compared by name.
        """SELECT conrelid::regclass::text, CASE contype WHEN 'c' THEN conname::text ELSE pg_get_constraintdef(oid) END
           FROM pg_constraint WHERE connamespace = 'public'::regnamespace""",
    ],
}
DEFAULT_CRITERIA_QUERY = """SELECT slug, digest FROM evaluation_criterion
    WHERE "current" AND agent_id IS NULL AND batch_slug = ''"""


def fetch_step_span_numbers(install, external_id):
    conversation_id = install.fetch_case_file(external_id)["id"]
    traces = fetch_all_pages(install, "/api/v1/traces/?limit=500")["results"]
    [trace] = [trace for trace in traces if trace["conversation_id"] == conversation_id]
    return sorted(int(step["span_id"], 16) for step in trace["steps"])


def wait_for_why(install, external_id):
    """Return the Why of the conversation's last message once it is no longer pending."""

    def fetch_final_why():
        why = install.fetch_case_file(external_id)["messages"][-1]["why"]
        return why if why["state"] != "pending" else None

    return wait_until(fetch_final_why, interval=0.2)


class TestStoredData:
    @pytest.fixture(scope="class", params=["database", "backup"])
    @classmethod
    def install(cls, request, open_release_install):
        # With REDIS_URL, `serve` runs no worker, so pending work cannot change the responses.
        with Redis() as redis, open_release_install(request.param, REDIS_URL=redis.build_url()) as install:
            install.serve()
            yield install

    def test_api_responses_contain_recorded_responses(self, install):
        differences = [
            difference
            for path, expected in install.recording["responses"].items()
            for difference in find_differences(expected, fetch_all_pages(install, path), path)
        ]
        assert differences == []

    def test_schema_and_default_criteria_equal_those_of_new_install(self, install, make_install, vendor):
        new_install = make_install(vendor)
        for query in (*SCHEMA_QUERIES[vendor], DEFAULT_CRITERIA_QUERY):
            assert sorted(install.execute_sql(query), key=str) == sorted(new_install.execute_sql(query), key=str), query

    def test_scorecard_passes_verification(self, install):
        assert ": verified" in install.run("verify_scorecards").stdout

    def test_admin_password_signs_in(self, install):
        with httpx2.Client(base_url=install.url, trust_env=False) as client:
            client.get("/admin/login/")
            form = {"username": "admin", "password": install.recording["password"]}
            response = client.post("/admin/login/", data={**form, "csrfmiddlewaretoken": client.cookies["csrftoken"]})
        assert response.status_code == 302


class TestNewWork:
    @pytest.fixture(scope="class")
    @classmethod
    def install(cls, open_release_install):
        with open_release_install() as install:
            install.serve()
            yield install

    def test_pending_timer_explains_reply(self, install):
        assert wait_for_why(install, "pending")["state"] == "explained"

    def test_pending_timer_judges_conversation(self, install):
        verdicts = wait_until(lambda: install.fetch_case_file("pending")["verdicts"], interval=0.2)
        assert "no-sunday" in {verdict["criterion"] for verdict in verdicts}

    def test_search_finds_new_message(self, install):
        install.send_turns([build_turn_json(conversation="new", reply="The zeppelin dock is closed.")])
        results = fetch_all_pages(install, "/api/v1/conversations/?search=zeppelin")["results"]
        assert [conversation["external_id"] for conversation in results] == ["new"]

    def test_late_span_merges_with_stored_spans(self, install):
        late_span = spans.build_span(
            5, 1, 2.2, 2.8, spans.build_tool_attributes("get_quote", "call-2"), trace=COMPLETE_TRACE_ID
        )
        install.http.post("/v1/traces", json=spans.build_export_request([late_span])).raise_for_status()
        assert fetch_step_span_numbers(install, "otlp") == [1, 2, 3, 4, 5]

    def test_root_span_merges_with_waiting_spans(self, install):
        root_span = spans.build_turn_spans(ROOTLESS_TRACE_ID, "rootless")[-1]
        install.http.post("/v1/traces", json=spans.build_export_request([root_span])).raise_for_status()
        assert fetch_step_span_numbers(install, "rootless") == [1, 2, 3, 4]

    def test_new_reply_is_grounded_in_first_turn_of_long_conversation(self, install):
        turn = build_long_turn(LONG_CONVERSATION_TURN_COUNT + 1)
        turn["messages"][1]["content"] = "The rent of U-101 was $1501."
        install.send_turns([turn])
        why = wait_for_why(install, "long")
        assert {entry["value"]: entry["status"] for entry in why["receipt"]} == {"U-101": "found", "$1501": "found"}

    def test_erased_conversation_stays_erased(self, install):
        [result] = install.send_turns([build_turn_json(conversation="erased")])
        assert result["conversation_id"] is None

    def test_assistant_answers_from_stored_dataset(self, install):
        [chat] = [body for path, body in install.recording["responses"].items() if path.startswith("/api/v1/chat/")]
        question, expected = chat["messages"]
        reply = install.http.post("/api/v1/chat/", json={"message": question["content"]}).json()["reply"]
        assert reply["content"] == expected["content"]
