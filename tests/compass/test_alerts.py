import base64
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone
from standardwebhooks import Webhook

from compass.operations.alerts import conditions
from compass.operations.alerts.delivery import deliver_due_alerts
from compass.operations.alerts.services import select_open_alerts, sync_alerts
from conversations import outbound_http
from conversations.counters import flush_counters
from conversations.ingestion.service import record_turns
from conversations.llm import budget
from conversations.llm.exceptions import SpendingCapError
from conversations.models import AlertKind, Conversation, Delivery, Timer
from evaluation.models import Snapshot
from rationale.services import explain_conversation
from tests.factories import build_turn
from tests.support.webhook import WebhookReceiver

pytestmark = pytest.mark.django_db
SECRET = base64.b64encode(b"s" * 32).decode()


@pytest.fixture
def webhook(settings):
    with WebhookReceiver() as receiver:
        settings.COMPASS_ALERT_WEBHOOK_URL, settings.COMPASS_ALERT_WEBHOOK_SECRET = receiver.url, SECRET
        yield receiver


def list_open_alert_kinds():
    return [alert.kind for alert in select_open_alerts()]


def test_alert_is_delivered_once_per_opening_by_signed_webhook_and_email(webhook, settings, mailoutbox):
    settings.COMPASS_ALERT_EMAILS = ["ops@example.org"]
    for message_by_agent_id in ({None: "First."}, {None: "Still."}, {}, {None: "Again."}):
        sync_alerts(AlertKind.STALLED_WORKER, message_by_agent_id)
        deliver_due_alerts()
    payloads = [Webhook(SECRET).verify(body, headers) for body, headers in webhook.requests]
    assert [payload["data"]["message"] for payload in payloads] == ["First.", "Again."]
    assert payloads[0]["type"] == "alert.stalled_worker"
    assert [mail.subject for mail in mailoutbox] == ["Compass: The worker has stalled"] * 2


def test_webhook_redirect_fails_delivery_and_retry_keeps_webhook_id(webhook):
    sync_alerts(AlertKind.COVERAGE, {None: "Low."})
    with WebhookReceiver() as redirect_target:
        webhook.response = 307, {"Location": redirect_target.url}
        deliver_due_alerts()
        deliver_due_alerts()
    assert len(webhook.requests) == 1
    assert redirect_target.requests == []
    assert Delivery.objects.get().failure == "the webhook answered HTTP 307"
    webhook.response = 204, {}
    Delivery.objects.update(due_at=timezone.now())
    deliver_due_alerts()
    assert len({headers["webhook-id"] for _, headers in webhook.requests}) == 1
    delivery = Delivery.objects.get()
    assert delivery.due_at is None
    assert delivery.failure == ""
    assert delivery.tries == 2


@pytest.mark.parametrize("address", ["169.254.7.7", "fe80::7", "::ffff:169.254.7.7"])
def test_webhook_host_resolving_to_link_local_address_is_rejected(webhook, monkeypatch, capsys, address):
    monkeypatch.setattr(outbound_http.socket, "getaddrinfo", lambda *args, **kwargs: [(0, 0, 0, "", (address, 80))])
    monkeypatch.setattr("httpx2.HTTPTransport.handle_request", lambda *args: pytest.fail("it tried to connect"))
    with pytest.raises(CommandError):
        call_command("send_test_alert")
    assert "link-local" in capsys.readouterr().out


def test_serve_rejects_webhook_without_secret(settings):
    settings.COMPASS_ALERT_WEBHOOK_URL = "http://127.0.0.1/"
    with pytest.raises(CommandError, match="COMPASS_ALERT_WEBHOOK_SECRET"):
        call_command("serve")


def test_coverage_and_worker_alerts_stay_open_while_timers_are_overdue():
    conversation = record_turns([build_turn()]).turns[0].conversation
    for update_alerts in (conditions.update_coverage_alerts, conditions.update_worker_alert):
        update_alerts()
    assert list_open_alert_kinds() == []
    Timer.objects.update(due_at=timezone.now() - timedelta(minutes=6))
    for update_alerts in (conditions.update_coverage_alerts, conditions.update_worker_alert):
        update_alerts()
    assert sorted(list_open_alert_kinds()) == ["coverage", "stalled_worker"]
    explain_conversation(conversation.pk)
    Timer.objects.all().delete()
    for update_alerts in (conditions.update_quality_alerts, conditions.update_worker_alert):
        update_alerts()
    assert list_open_alert_kinds() == []


@pytest.mark.parametrize(
    ("spent", "expected_text"), [(10, None), (46, "$46.00 of today's $50.00"), (51, "were refused")]
)
@pytest.mark.django_db(transaction=True)
def test_spending_alert_opens_near_or_at_cap(spent, expected_text):
    try:
        budget.reserve_spend("explain", "model", spent)
    except SpendingCapError:
        flush_counters()
    conditions.update_spending_alert()
    assert [expected_text in alert.message for alert in select_open_alerts()] == ([True] if expected_text else [])


@pytest.mark.parametrize("other_signal", ["pass_signal", "unchecked"])
@pytest.mark.parametrize(("failed_count", "expected_kinds"), [(5, []), (15, ["failures"])])
def test_failure_alert_opens_only_on_significant_increase(failed_count, expected_kinds, other_signal):
    record_turns([build_turn(conversation=f"c-{index}") for index in range(130)])
    conversations = list(Conversation.objects.all())
    baseline, recent = conversations[:100], conversations[100:]
    Conversation.objects.filter(pk__in=[conversation.pk for conversation in baseline]).update(
        last_active_at=timezone.now() - timedelta(1)
    )
    failing = baseline[:10] + recent[:failed_count]
    Snapshot.objects.bulk_create(
        Snapshot(
            conversation.pk,
            conversation.agent_id,
            "failure" if conversation in failing else other_signal,
            reason="Could not check failed-tool: no trace was recorded." * (other_signal == "unchecked"),
            judged_at=timezone.now(),
        )
        for conversation in conversations
    )
    conditions.update_quality_alerts()
    assert list_open_alert_kinds() == expected_kinds
