"""Generate the upgrade fixtures by running a released Compass on invented conversations.

Usage: python -m tests.upgrade.generate_fixtures RELEASE_CHECKOUT OUTPUT_DIRECTORY
"""

import argparse
import gzip
import hashlib
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support import spans
from tests.support.install import Install
from tests.support.servers import Postgres, find_postgres_bin_directory
from tests.support.turns import build_turn_json
from tests.upgrade.responses import fetch_all_pages

SECRET_KEY = "invented-secret-key-of-the-upgrade-fixtures-0123456789"
COMPLETE_TRACE_ID, ROOTLESS_TRACE_ID, NON_AGENT_TRACE_ID = "a1" * 16, "b2" * 16, "c3" * 16
LONG_CONVERSATION_TURN_COUNT = 104
# `today/` and `coverage/` are omitted, because their responses depend on the current time.
LIST_ENDPOINTS = (
    *("agreement", "attempts", "batches", "cases", "conversations", "criteria", "feedback", "messages", "prompts"),
    *("punchlist", "queue", "reviews", "runs", "scenarios", "scorecards", "snapshots", "targets", "traces", "verdicts"),
)
DETAIL_ENDPOINTS = ("batches", "conversations", "prompts", "punchlist", "runs", "scorecards", "traces")
SEARCH_QUERIES = ("Tuesday", '"pet fee"', "cafe", "敷金", "absent")


class ReleaseInstall(Install):
    """An install that runs the code in `checkout`."""

    def __init__(self, checkout, home, **settings):
        super().__init__(home, COMPASS_SECRET_KEY=SECRET_KEY, LOGNAME="operator", **settings)
        self.checkout = checkout
        self.env["PYTHONPYCACHEPREFIX"] = str(Path(home).parent / "bytecode")

    def build_command(self, *arguments):
        return [sys.executable, str(self.checkout / "manage.py"), *map(str, arguments)]

    def post_json(self, path, body):
        response = self.http.post(path, json=body)
        assert response.is_success, f"POST {path}: {response.text}"
        return response.json()


def build_turn(conversation, question, reply, tool_call=None, number=1, **fields):
    turn = build_turn_json(number, conversation, reply=reply, **fields)
    turn["messages"][0]["content"] = question
    turn["trace"]["system_prompt"] += "\n## Pets\nThe pet fee is $45 a month."
    turn["trace"]["steps"] = [{"type": "tool_call", "name": "get_quote", **tool_call}] if tool_call else []
    turn["trace"]["steps"].append({"type": "llm_call", "model": "some-model", "input_tokens": 90, "output_tokens": 9})
    return turn


def build_short_conversations():
    quote = {"input": {"unit": "4B"}, "output": {"rent": 1975, "parking": 120, "lease_id": 9007199254740993}}
    grounded = build_turn_json(conversation="grounded", end_user="resident-1")
    grounded["trace"]["history"] = [{"role": "user", "content": "Hello."}]
    grounded["trace"]["tools"] = [{"name": "open_slots", "description": "List open tour times."}]
    grounded["messages"][1]["artifacts"] = [{"type": "table", "title": "Slots", "columns": [], "rows": []}]
    untraced = build_turn_json(conversation="untraced")
    del untraced["trace"], untraced["messages"][1]["trace_id"]
    template = build_turn_json(conversation="template", reply="Thank you for writing to us.")
    template["messages"][1]["kind"] = "template"
    return [
        grounded,
        untraced,
        template,
        build_turn("from-prompt", "Can I bring my cat?", "Yes. The pet fee is $45 a month."),
        build_turn("computed", "What is the total?", "Rent is $1,975 and parking $120, so $2,095 in total.", quote),
        build_turn("unsupported", "What is the deposit?", "The deposit is $987.", quote),
        build_turn("failed-tool", "What is the rent?", "I could not look that up.", {"error": "timed out"}),
        build_turn("unicode", "敷金はいくらですか?", "The café is on the ground floor ✓"),
        build_turn_json(conversation="test-traffic", is_test=True),
        build_turn_json(conversation="other-agent", agent="billing"),
        build_turn_json(conversation="erased"),
    ]


def build_long_turn(number):
    tool_call = {"input": {"unit": f"U-{number + 100}"}, "output": {"rent": 1500 + number}}
    question, reply = f"What is the rent of U-{number + 100}?", f"The rent is ${1500 + number}."
    return build_turn("long", question, reply, tool_call, number)


def send_conversations(install):
    install.send_turns(build_short_conversations())
    install.post_json("/v1/traces", spans.build_export_request(spans.build_turn_spans(COMPLETE_TRACE_ID, "otlp")))
    install.send_turns([build_long_turn(number) for number in range(1, LONG_CONVERSATION_TURN_COUNT)])
    install.wait_until_settled(timeout=200)
    # Release 601074c indexes a long conversation only when a later turn arrives.
    install.send_turns([build_long_turn(LONG_CONVERSATION_TURN_COUNT)])
    install.wait_until_settled(timeout=200)


def create_reviews(install):
    case_file = install.fetch_case_file("unsupported")
    feedback = {"conversation_id": case_file["id"], "message_id": case_file["messages"][1]["id"]}
    install.post_json("/api/v1/feedback/", {**feedback, "rating": "down", "comment": "The deposit is lower."})
    failed_verdict = next(verdict for verdict in case_file["verdicts"] if verdict["result"] == "fail")
    install.post_json(f"/api/v1/verdicts/{failed_verdict['id']}/human/", {"result": "fail", "reason": "No source."})
    review = {"conversation_id": case_file["id"], "classification": "product_bug", "note": "No source for $987."}
    install.post_json("/api/v1/reviews/", {**review, "title": "Wrong deposit", "owner": "leasing-team"})
    install.post_json(f"/api/v1/conversations/{case_file['id']}/replay/", {"not_contains": "$987"})
    install.http.delete(f"/api/v1/conversations/{install.fetch_case_file('erased')['id']}/").raise_for_status()


def send_pending_work(install):
    """Send a turn whose timers stay pending, a trace without its root span, and a trace without an agent span."""
    install.send_turns([build_turn_json(conversation="pending")])
    install.post_json(
        "/v1/traces", spans.build_export_request(spans.build_turn_spans(ROOTLESS_TRACE_ID, "rootless")[:-1])
    )
    install.post_json(
        "/v1/traces", spans.build_export_request([spans.build_span(1, None, 0, 1, trace=NON_AGENT_TRACE_ID)])
    )


def record_responses(install, extra_paths):
    """Return the JSON response of every list, detail and search request, by path."""
    responses = {}
    for endpoint in LIST_ENDPOINTS:
        path = f"/api/v1/{endpoint}/?limit=500"
        responses[path] = fetch_all_pages(install, path)
    paths = [*extra_paths, *(f"/api/v1/conversations/?search={query}" for query in SEARCH_QUERIES)]
    for endpoint in DETAIL_ENDPOINTS:
        rows = responses[f"/api/v1/{endpoint}/?limit=500"]["results"]
        paths += [f"/api/v1/{endpoint}/{row['id']}/" for row in rows if not row.get("trace_id", "").startswith("long-")]
    for scorecard in responses["/api/v1/scorecards/?limit=500"]["results"]:
        paths.append(f"/api/v1/scorecards/{scorecard['id']}/verify/")
    return responses | {path: fetch_all_pages(install, path) for path in paths}


def populate_install(install, output_directory):
    """Store every kind of data in `install`, stop it, and return its credentials, API responses and run JSON."""
    install.env |= {"COMPASS_DEBOUNCE_SECONDS": "0.3", "COMPASS_DEBOUNCE_MAX_SECONDS": "2"}
    install.start()
    password = install.password
    criterion = {"agent": "leasing", "slug": "no-sunday", "name": "No Sundays", "checks": [{"not_contains": "Sunday"}]}
    install.post_json("/api/v1/criteria/", criterion)
    install.post_json("/api/v1/targets/", {"agent": "leasing", "name": "staging", "url": "https://agent.invalid/chat"})
    send_conversations(install)
    create_reviews(install)
    install.run("import_dataset", "sample")
    chat = install.post_json("/api/v1/chat/", {"message": "Which district has the highest starting salary?"})
    options = ["--target", "target.py:answer", "--attempts", 2, "--build", "v1", "--json"]
    run_json = install.run("run_batch", "batch.yaml", *options, cwd=output_directory).stdout
    install.run("publish_scorecard", json.loads(run_json)["id"], "--waiver", "The pet fee is not implemented.")
    install.wait_until_settled(timeout=200)
    install.kill()

    # The debounce outlasts this server, so that the timers of the next turn stay pending.
    install.env |= {"COMPASS_DEBOUNCE_SECONDS": "60", "COMPASS_DEBOUNCE_MAX_SECONDS": "60"}
    server = install.serve()
    send_pending_work(install)
    responses = record_responses(install, [f"/api/v1/chat/{chat['conversation']}/"])
    server.terminate()
    server.wait()
    assert install.execute_sql("SELECT count(*) FROM conversations_timer") != [(0,)], "no timer is pending"
    return {"secret_key": SECRET_KEY, "api_key": install.key, "password": password, "responses": responses}, run_json


def write_gzip(path, content):
    path.write_bytes(gzip.compress(content, mtime=0))


def generate_sqlite_fixtures(checkout, scratch_directory, output_directory):
    with ReleaseInstall(checkout, scratch_directory / "sqlite") as install:
        recording, run_json = populate_install(install, output_directory)
        write_gzip(output_directory / "sqlite.json.gz", json.dumps(recording).encode())
        (output_directory / "run.json").write_text(run_json)
        with closing(sqlite3.connect(install.home / "compass.sqlite3")) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        write_gzip(output_directory / "compass.sqlite3.gz", (install.home / "compass.sqlite3").read_bytes())
        (output_directory / "compass.backup").unlink(missing_ok=True)
        install.run("backup", output_directory / "compass.backup")
        write_gzip(output_directory / "export.jsonl.gz", install.run("export_conversations").stdout.encode())


def generate_postgresql_fixtures(checkout, scratch_directory, output_directory):
    with Postgres() as server:
        database_url = server.create_database()
        with ReleaseInstall(checkout, scratch_directory / "postgresql", DATABASE_URL=database_url) as install:
            recording, _ = populate_install(install, output_directory)
        write_gzip(output_directory / "postgresql.json.gz", json.dumps(recording).encode())
        dump = subprocess.check_output(
            [find_postgres_bin_directory() / "pg_dump", "--no-owner", "--inserts", database_url]
        )
    # Remove psql's meta-commands and a setting that older servers lack, so that any client and version loads it.
    dump = re.sub(rb"(?m)^(\\(un)?restrict |SET transaction_timeout ).*\n", b"", dump)
    write_gzip(output_directory / "postgresql.sql.gz", dump)


def write_migration_checksums(checkout, output_directory):
    paths = subprocess.check_output(["git", "ls-files", "*/migrations/0*.py"], cwd=checkout, text=True).split()
    lines = [f"{hashlib.sha256((checkout / path).read_bytes()).hexdigest()}  {path}\n" for path in sorted(paths)]
    (output_directory / "migrations.sha256").write_text("".join(lines))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of the release")
    parser.add_argument("output_directory", type=Path, help="a directory that holds batch.yaml and target.py")
    arguments = parser.parse_args()
    write_migration_checksums(arguments.checkout, arguments.output_directory)
    with tempfile.TemporaryDirectory() as scratch_directory:
        for generate in (generate_sqlite_fixtures, generate_postgresql_fixtures):
            generate(arguments.checkout.resolve(), Path(scratch_directory), arguments.output_directory.resolve())


if __name__ == "__main__":
    main()
