import json
import random
import re
import threading
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import connection
from django.utils import timezone

from conversations.db.transactions import open_write_transaction
from conversations.ingestion.service import record_turns
from conversations.models import Agent, AuditEvent, Conversation, Message, Prompt, Section, Trace, WaitingSpans
from conversations.privacy import scrubbing, unused_prompts
from conversations.schemas import Turn
from evaluation.erasure.retention import apply_retention
from evaluation.erasure.services import erase_conversations
from evaluation.models import Batch
from evaluation.scorecards.publication import publish_scorecard
from evaluation.scorecards.verification import verify_scorecard
from rationale.services import explain_conversation
from tests.factories import build_marked_turn_json, create_finished_run, create_reviewed_conversation
from tests.support import spans
from tests.support.stored_text import find_tables_containing, read_database_bytes
from tests.support.turns import build_turn_json

MARKER = "zyzzyva"


def record_json_turns(*turns):
    return record_turns([Turn.model_validate(turn) for turn in turns]).turns[0].conversation


def erase_matching(**filters):
    return erase_conversations(Conversation.objects.filter(**filters), erased_by="ana")


def test_erasure_removes_all_copies_and_preserves_scorecards(transactional_db, api, caplog):
    caplog.set_level("INFO")
    retained_conversation, conversation = create_reviewed_conversation("keepsake"), create_reviewed_conversation(MARKER)
    replay_batch = Batch.objects.get(slug="replays", current=True)
    Batch.objects.filter(pk=replay_batch.pk).update(kind="scorecard")
    run = create_finished_run(lambda request: request["messages"][0]["content"], Batch.objects.get(pk=replay_batch.pk))
    scorecard = publish_scorecard(run, published_by="ana", waiver="A test.")
    assert len(find_tables_containing(MARKER)) >= 10
    assert MARKER.encode() in read_database_bytes()

    assert api.delete(f"/api/v1/conversations/{conversation.pk}/").status_code == 204
    if connection.vendor == "postgresql":
        assert scrubbing.finish_erasures()
    assert find_tables_containing(MARKER) == set()
    # The search index uses prefix compression, so search for a suffix of the marker.
    assert MARKER[2:].encode() not in read_database_bytes()
    assert MARKER not in caplog.text
    assert verify_scorecard(scorecard) == []
    assert run.attempts.filter(conversation=None).count() == 2
    assert AuditEvent.objects.filter(action="erased", actor="key tests").count() == 3
    results = api.get("/api/v1/conversations/?search=keepsake&is_test=false").json()["results"]
    assert str(retained_conversation.pk) in [result["id"] for result in results]
    assert "24 hours" in api.get(f"/api/v1/traces/?conversation={retained_conversation.pk}").text


def test_erasure_during_replay_run_leaves_no_copy(transactional_db):
    conversation = create_reviewed_conversation(MARKER)
    erase_once_lock = threading.Lock()

    def erase_and_echo(request):
        if erase_once_lock.acquire(blocking=False):
            erase_matching(pk=conversation.pk)
        return request["messages"][0]["content"]

    run = create_finished_run(erase_and_echo, Batch.objects.get(slug="replays", current=True))
    assert erase_once_lock.locked()
    assert run.status == "finished"
    assert find_tables_containing(MARKER) == set()


def test_review_concurrent_with_erasure_returns_404(transactional_db, api):
    conversation, status_codes = record_json_turns(build_marked_turn_json(MARKER)), []
    review = {"conversation_id": conversation.pk, "classification": "correct_verdict", "note": MARKER}

    def post_review():
        status_codes.append(api.post("/api/v1/reviews/", review).status_code)
        connection.close()

    reviewer = threading.Thread(target=post_review)

    def post_review_before_delete(execute, sql, *args):
        if sql.startswith('DELETE FROM "conversations_conversation"'):
            reviewer.start()
            reviewer.join(1)
        return execute(sql, *args)

    with connection.execute_wrapper(post_review_before_delete):
        assert erase_matching().conversations == 1
    reviewer.join()
    assert status_codes == [404]
    assert find_tables_containing(MARKER) == set()


def test_finish_erasures_scrubs_rebalanced_pages(transactional_db):
    rng = random.Random(1)
    for number in range(300):
        record_json_turns(
            build_turn_json(conversation=f"c-{number}", reply=f"zq{number}qz " + "word " * rng.randint(1, 60))
        )
        earlier_id = f"c-{max(0, number - rng.randint(0, 9))}"
        Message.objects.filter(conversation__external_id=earlier_id).update(trigger="t" * 300)
    erased_numbers = set(rng.sample(range(300), 150))
    erase_matching(external_id__in=[f"c-{number}" for number in erased_numbers])
    assert scrubbing.finish_erasures()
    assert {int(number) for number in re.findall(rb"zq(\d+)qz", read_database_bytes())} == set(
        range(300)
    ) - erased_numbers


def test_ingestion_drops_only_resent_erased_turns(api, tmp_path):
    original_spans = spans.build_turn_spans(conversation=f"c-{MARKER}")
    api.post("/api/v1/turns/", build_marked_turn_json(MARKER))
    api.post("/v1/traces", spans.build_export_request(original_spans))
    with (export := tmp_path / "export.jsonl").open("w") as file:
        call_command("export_conversations", stdout=file)
    erase_matching()

    response = api.post(
        "/api/v1/turns/",
        [build_turn_json(conversation="a"), build_marked_turn_json(MARKER), build_turn_json(conversation="b")],
    )
    assert response.status_code == 201
    assert [turn["conversation_id"] is None for turn in response.json()] == [False, True, False]
    later_spans = spans.build_turn_spans("ef" * 16, f"c-{MARKER}")
    requests = original_spans[:1], original_spans, later_spans[:2], later_spans[3:], later_spans[2:3]
    statuses = [api.post("/v1/traces", spans.build_export_request(request)).status_code for request in requests]
    # The third request names no conversation, so its spans wait until the root does.
    assert statuses == [400, 400, 200, 400, 400]
    call_command("import_conversations", export, agent="leasing")
    assert sorted(Conversation.objects.values_list("external_id", flat=True)) == ["a", "b"]
    assert not WaitingSpans.objects.exists()
    assert find_tables_containing(MARKER) == set()
    assert api.post("/api/v1/turns/", build_marked_turn_json(MARKER, agent="another")).json()["conversation_id"]


def test_erasure_deletes_spans_without_root(api):
    api.post("/api/v1/turns/", build_turn_json())
    call = spans.build_span(
        2, 1, 1, 2, spans.build_chat_attributes([MARKER], "Hello.", **{"gen_ai.conversation.id": "c-1"})
    )
    api.post(
        "/v1/traces",
        spans.build_export_request(
            [call, spans.build_span(2, 1, 1, 2, spans.build_chat_attributes(["Hi"], "Hello."), trace="ef" * 16)]
        ),
    )
    erase_matching()
    assert find_tables_containing(MARKER) == set()
    assert WaitingSpans.objects.count() == 1


def test_erasure_page_erases_end_user_after_confirmation(admin_client):
    record_json_turns(
        build_marked_turn_json(MARKER),
        build_marked_turn_json(MARKER, conversation="second", agent="another"),
        build_turn_json(),
    )
    assert (
        "Erase their turns in 2 conversations"
        in admin_client.post("/admin/erase/", {"end_user": f"user-{MARKER}"}).text
    )
    assert Conversation.objects.count() == 3
    admin_client.post("/admin/erase/", {"end_user": f"user-{MARKER}", "confirmed": ""})
    assert Conversation.objects.count() == 1
    assert find_tables_containing(MARKER) == set()


@pytest.mark.parametrize("end_user", ["", " ", None])
def test_erasure_endpoint_rejects_blank_end_user(api, end_user):
    record_json_turns(build_turn_json())
    assert api.post("/api/v1/erasures/", {"end_user": end_user}).status_code == 400


def test_erase_command_selects_by_external_id(transactional_db, capsys):
    record_json_turns(build_marked_turn_json(MARKER), build_turn_json())
    call_command("erase", "--conversation", f"c-{MARKER}", "--agent", "leasing", "--json")
    assert json.loads(capsys.readouterr().out) == {
        "conversations": 1,
        "shared_conversations": 0,
        "files_scrubbed": True,
    }
    assert MARKER.encode() not in read_database_bytes()


def test_remove_unused_prompts_keeps_section_reused_in_open_transaction(transactional_db, api):
    agent = record_json_turns(build_marked_turn_json(MARKER)).agent
    Conversation.objects.all().delete()
    reused, removed = threading.Event(), threading.Event()

    def record_in_open_transaction():
        turn = build_marked_turn_json(MARKER, conversation="new")
        turn["trace"]["system_prompt"] += "\n## More\nRules."
        with open_write_transaction():
            record_json_turns(turn)
            reused.set()
            removed.wait(0.5)
        connection.close()

    recorder = threading.Thread(target=record_in_open_transaction)
    recorder.start()
    reused.wait()
    unused_prompts.remove_unused_prompts(agent.pk)
    removed.set()
    recorder.join()
    assert MARKER in api.get("/api/v1/traces/").json()["results"][0]["system_prompt"]
    assert Prompt.objects.count() == 3


def test_remove_unused_prompts_keeps_section_reused_during_scan(api, monkeypatch):
    agent = record_json_turns(build_marked_turn_json(MARKER)).agent
    Conversation.objects.all().delete()
    turn = build_marked_turn_json(MARKER, conversation="new")
    turn["trace"]["system_prompt"] += "\n## More\nRules."
    # The turn is recorded just before the second transaction opens.
    hooks = [lambda: record_json_turns(turn), lambda: None]

    def run_hook_and_open_transaction():
        hooks.pop()()
        return open_write_transaction()

    monkeypatch.setattr(unused_prompts, "open_write_transaction", run_hook_and_open_transaction)
    unused_prompts.remove_unused_prompts(agent.pk)
    [trace] = api.get("/api/v1/traces/").json()["results"]
    assert trace["system_prompt"] == turn["trace"]["system_prompt"]
    assert trace["tools"] == turn["trace"]["tools"]


def backdate_turn(turn, days):
    for message in turn["messages"]:
        message["created_at"] = timezone.now() - timedelta(days=days)
    return turn


@pytest.mark.django_db
def test_apply_retention_is_disabled_by_default():
    record_json_turns(backdate_turn(build_marked_turn_json(MARKER), 31))
    assert apply_retention() == {}


def test_apply_retention_deletes_expired_conversation(api):
    explain_conversation(record_json_turns(backdate_turn(build_marked_turn_json(MARKER), 31)).pk)
    record_json_turns(backdate_turn(build_turn_json(agent="another"), 31))
    Agent.objects.filter(slug="leasing").update(retention_days=30)
    assert list(apply_retention()) == ["leasing"]
    assert find_tables_containing(MARKER) == set()
    assert {row.agent.slug for model in (Conversation, Trace, Section) for row in model.objects.all()} == {"another"}
    assert api.post("/api/v1/turns/", build_marked_turn_json(MARKER, 2)).json()["conversation_id"], (
        "retention must not block new turns"
    )


def test_apply_retention_replaces_expired_turns_with_gap(api, admin_client):
    expired_turn = backdate_turn(build_marked_turn_json(MARKER, conversation="c-1") | {"end_user": ""}, 31)
    conversation = record_json_turns(expired_turn, backdate_turn(build_turn_json(2, reply="It is $450."), 1))
    explain_conversation(conversation.pk)
    Agent.objects.update(retention_days=30)
    assert list(apply_retention()) == ["leasing"]
    assert apply_retention() == {}
    explain_conversation(record_json_turns(build_turn_json(3, reply="As I said, it is $450.")).pk)
    case_file = api.get(f"/api/v1/conversations/{conversation.pk}/").json()
    assert [message["external_id"] for message in case_file["messages"]] == ["u2", "a2", "u3", "a3"]
    assert case_file["message_count"] == 4
    assert case_file["messages"][-1]["why"]["unsupported"] == []
    assert "passed the retention age" in admin_client.get(conversation.get_absolute_url()).text
    assert find_tables_containing(MARKER) == set()


@pytest.mark.django_db(transaction=True)
def test_apply_retention_exempts_attempts_of_published_scorecards():
    published, diagnostic = create_finished_run(), create_finished_run(build="b2")
    publish_scorecard(published, published_by="ana", waiver="A test.")
    expired_at = timezone.now() - timedelta(days=99)
    Conversation.objects.update(started_at=expired_at, last_active_at=expired_at)
    Agent.objects.update(retention_days=30)
    apply_retention()
    assert [run.attempts.exclude(conversation=None).count() for run in (published, diagnostic)] == [8, 0]
