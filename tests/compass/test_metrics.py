from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from conversations.counters import flush_counters
from conversations.ingestion.service import record_turns
from conversations.models import Timer
from evaluation.judging.services import judge_conversation
from rationale.services import explain_conversation
from tests.factories import build_turn
from tests.support.turns import build_turn_json


def scrape_metrics(client):
    text = client.get("/metrics", HTTP_ACCEPT="application/openmetrics-text;version=1.0.0").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return {(sample.name.removeprefix("compass_"), *sample.labels.values()): sample.value for sample in samples}


@pytest.fixture
def recorded_activity(transactional_db, api, claude):
    """Send two new turns, a duplicate and a conflicting batch, fail one model call, and make the timers overdue."""
    results = api.post("/api/v1/turns/", [build_turn_json(), build_turn_json(agent="other")]).json()
    api.post("/api/v1/turns/", build_turn_json())
    conflicting_turns = [build_turn_json(2), build_turn_json(agent="other", reply="Changed.")]
    assert api.post("/api/v1/turns/", conflicting_turns).status_code == 409
    assert api.post(f"/api/v1/messages/{results[1]['messages'][1]['id']}/explain/").status_code == 503
    Timer.objects.update(due_at=timezone.now() - timedelta(seconds=90))
    flush_counters()


def test_metrics_do_not_query_messages(recorded_activity, api):
    with CaptureQueriesContext(connection) as queries:
        scrape_metrics(api)
    assert not [query for query in queries if "conversations_message" in query["sql"]]


def test_metrics_count_only_committed_messages(recorded_activity, api):
    assert scrape_metrics(api)["messages_total", "leasing", "live"] == 2


def test_metrics_count_intake_requests_by_status(recorded_activity, api):
    metrics = scrape_metrics(api)
    assert metrics["intake_requests_total", "201"] == 2
    assert metrics["intake_requests_total", "409"] == 1


def test_metrics_report_timer_lag(recorded_activity, api):
    assert 90 <= scrape_metrics(api)["timer_lag_seconds",] < 200


def test_metrics_count_model_errors(recorded_activity, api):
    assert [value for key, value in scrape_metrics(api).items() if key[0] == "model_errors_total"] == [1]


def test_metrics_show_restricted_key_only_its_agent(recorded_activity, key_client):
    metrics_text = str(scrape_metrics(key_client("read", agent="leasing")))
    assert "leasing" in metrics_text
    assert not [word for word in ("other", "model", "timer") if word in metrics_text]


@pytest.mark.django_db(transaction=True)
def test_metrics_count_outcomes(api):
    conversation = record_turns([build_turn(), build_turn(2, reply="It costs $987.")]).turns[0].conversation
    explain_conversation(conversation.pk)
    judge_conversation(conversation.pk)
    flush_counters()
    metrics = scrape_metrics(api)
    assert metrics["rationales_total", "leasing", "explained"] == 1
    assert metrics["rationales_total", "leasing", "unsupported"] == 1
    assert metrics["verdicts_total", "leasing", "fail"] == conversation.verdicts.filter(result="fail").count() > 0
