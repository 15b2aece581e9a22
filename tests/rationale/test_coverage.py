from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from conversations.ingestion.service import record_turns
from conversations.models import Timer
from tests.factories import build_turn
from tests.rationale.helpers import explain_pending_replies, run_command

pytestmark = pytest.mark.django_db


def test_check_coverage_reports_no_agents_without_replies():
    assert run_command("check_rationale_coverage")["agents"] == []


def test_check_coverage_ignores_reply_that_is_not_due():
    record_turns([build_turn()])
    assert run_command("check_rationale_coverage")["agents"][0]["unvisited"] is None


def test_check_coverage_fails_until_overdue_reply_is_explained():
    record_turns([build_turn()])
    Timer.objects.update(due_at=timezone.now() - timedelta(minutes=5))
    with pytest.raises(CommandError, match="leasing: only 0 of 1 due") as raised:
        run_command("check_rationale_coverage")
    assert raised.value.returncode == 1
    explain_pending_replies()
    assert run_command("check_rationale_coverage")["agents"][0]["explained"] == 1


def test_check_coverage_fails_when_trace_id_ratio_drops():
    earlier, today = build_turn(1), build_turn(2)
    earlier.messages[0].created_at = timezone.now() - timedelta(days=2)
    today.messages[1].trace_id = None
    record_turns([earlier, today])
    with pytest.raises(CommandError, match="fell from 100% to 0%"):
        run_command("check_rationale_coverage")
