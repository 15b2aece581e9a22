"""Test exporting conversations and importing the export."""

import json
from io import StringIO

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from compass.demo.leasing import load_leasing_conversations
from conversations.models import EMPTY_RATIONALE_FIELDS, Conversation, Message
from evaluation.criteria.schemas import CriterionSpec
from evaluation.criteria.services import save_criterion
from evaluation.erasure.services import erase_conversations
from evaluation.models import Batch, Case, Criterion, PunchlistItem, Run, Scorecard
from tests.factories import (
    UNGROUNDED_REPLY,
    build_turn,
    create_judged_conversation,
    create_review_scenario,
)

pytestmark = pytest.mark.django_db


def run_export():
    call_command("export_conversations", stdout=(stdout := StringIO()))
    return stdout.getvalue()


def run_import(file, agent_slug="leasing"):
    call_command("import_conversations", file, "--agent", agent_slug, stdout=StringIO(), stderr=StringIO())


def remove_compass_ids(value):
    id_keys = {"id", "conversation_id", "message_id", "verdict_id", "case_id", "item_id"}
    if isinstance(value, dict):
        return {key: remove_compass_ids(item) for key, item in value.items() if key not in id_keys}
    return [remove_compass_ids(item) for item in value] if isinstance(value, list) else value


def test_export_round_trip_preserves_records(tmp_path):
    load_leasing_conversations()
    first_export = run_export()
    file = tmp_path / "export.jsonl"
    file.write_text(first_export)
    Conversation.objects.all().delete()
    for _ in range(2):
        run_import(file, agent_slug="demo-leasing")
    before, after = (
        [remove_compass_ids(json.loads(line)) for line in text.splitlines()] for text in (first_export, run_export())
    )
    assert before == after
    assert (
        sum(bool(message["why"] and message["why"]["citations"]) for line in after for message in line["messages"]) > 5
    )


def test_import_restores_verdicts_and_reviews_without_existing_criteria(tmp_path, api):
    save_criterion(CriterionSpec(slug="no-prices", checks=[{"not_contains": "$"}]))
    create_review_scenario("days", 1)
    question = {"external_id": "u1", "role": "user", "content": "Hello?"}
    unanswered = create_judged_conversation(build_turn(conversation="unanswered", messages=[question], trace=None))
    assert unanswered.snapshot.signal == "unchecked"
    first_export = run_export()
    file = tmp_path / "export.jsonl"
    file.write_text(first_export)
    for model in (Scorecard, Run, Conversation, Batch, Case, Criterion, PunchlistItem):
        model.objects.all().delete()
    for _ in range(2):
        run_import(file)
    keys = ("verdicts", "feedback", "reviews", "judgment", "signal", "family")
    before, after = (
        [remove_compass_ids({key: json.loads(line)[key] for key in keys}) for line in text.splitlines()]
        for text in (first_export, run_export())
    )
    assert before == after
    assert {"human", "scenario_fit", "deterministic"} <= {
        verdict["evaluator"] for line in after for verdict in line["verdicts"]
    }
    assert PunchlistItem.objects.get().reviews.count() == 2
    assert not Criterion.objects.filter(current=True).exists()


def test_export_and_import_query_counts_are_constant(tmp_path):
    def count_queries(row_count):
        for index in range(row_count):
            create_judged_conversation(build_turn(conversation=f"c{index}", reply=UNGROUNDED_REPLY))
        Message.objects.update(**EMPTY_RATIONALE_FIELDS)  # Restoring a Why takes one UPDATE per reply.
        with CaptureQueriesContext(connection) as export_queries:
            (file := tmp_path / "export.jsonl").write_text(run_export())
        Conversation.objects.all().delete()
        with CaptureQueriesContext(connection) as import_queries:
            run_import(file)
        assert Conversation.objects.filter(snapshot__signal="failure").count() == row_count
        Conversation.objects.all().delete()
        # Parsing each line takes one query for the agent's redaction settings.
        return len(export_queries), len(import_queries) - row_count

    count_queries(1)
    assert count_queries(2) == count_queries(8)


def test_import_applies_duplicate_records_in_order_and_skips_erased(tmp_path):
    create_judged_conversation(build_turn(reply=UNGROUNDED_REPLY))
    create_judged_conversation(build_turn(conversation="erased"))
    earlier_export = run_export()
    last_active_at = create_judged_conversation(build_turn(2)).last_active_at
    (file := tmp_path / "export.jsonl").write_text(earlier_export + run_export())
    erase_conversations(Conversation.objects.filter(external_id="erased"), erased_by="ana")
    Conversation.objects.all().delete()

    run_import(file)

    restored = Conversation.objects.get()
    assert restored.message_count == 4
    assert restored.last_active_at == last_active_at
    assert restored.verdicts.filter(result="fail").count() == 1
