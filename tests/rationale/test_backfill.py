import pytest
from django.core.management import CommandError
from django.utils import timezone

from conversations.ingestion.service import record_turns
from conversations.models import Origin
from rationale.models import Grounding
from tests.factories import build_turn
from tests.rationale.helpers import explain_pending_replies, load_why, run_command
from tests.support.claude import build_grounded_response

pytestmark = pytest.mark.django_db


@pytest.fixture
def imported_replies():
    record_turns(
        [build_turn(number) for number in range(3)] + [build_turn(conversation="t", is_test=True)],
        origin=Origin.IMPORTED,
    )


def test_backfill_defaults_to_dry_run(imported_replies):
    assert run_command("backfill_rationales")["examined"] == 3
    assert Grounding.objects.count() == 0


def test_backfill_resumes_after_limit_until_complete(imported_replies):
    report = run_command("backfill_rationales", "--apply", "--limit", "2")
    assert report["explained"] == 2
    assert report["remaining"] == 1
    assert run_command("backfill_rationales", "--apply")["explained"] == 1
    assert run_command("backfill_rationales", "--apply")["examined"] == 0


def test_backfill_selects_test_traffic_within_date_range(imported_replies):
    run_command("backfill_rationales", "--apply")
    assert run_command("backfill_rationales", "--apply", "--include-test", "--until", "2001-01-01")["examined"] == 0
    today = str(timezone.localdate())
    assert (
        run_command("backfill_rationales", "--apply", "--include-test", "--since", today, "--until", today)["explained"]
        == 1
    )


def test_backfill_explains_conversation_split_across_queries(monkeypatch):
    monkeypatch.setattr("rationale.backfill.REPLIES_PER_QUERY", 2)
    record_turns([build_turn(number) for number in range(3)], origin=Origin.IMPORTED)
    assert run_command("backfill_rationales", "--apply")["explained"] == 3


@pytest.mark.parametrize(
    "arguments", [["--agent", "nobody"], ["--since", "01/02/2026"], ["--limit", "0"], ["--model", "x"]]
)
def test_backfill_exits_2_on_invalid_option(arguments):
    with pytest.raises(CommandError) as raised:
        run_command("backfill_rationales", *arguments)
    assert raised.value.returncode == 2


@pytest.mark.django_db(transaction=True)
def test_backfill_regenerate_keeps_old_rationale_until_replacement_succeeds(claude, settings):
    api_key, settings.COMPASS_ANTHROPIC_API_KEY = settings.COMPASS_ANTHROPIC_API_KEY, ""
    record_turns([build_turn()])
    explain_pending_replies()
    keyless_why, settings.COMPASS_ANTHROPIC_API_KEY = load_why(), api_key
    dry_run_report = run_command("backfill_rationales", "--regenerate")
    assert dry_run_report["estimated_cost"] > 0
    assert claude.requests == []
    with pytest.raises(CommandError, match="HTTP 500"):
        run_command("backfill_rationales", "--apply", "--regenerate")
    assert load_why() == keyless_why
    claude.respond = build_grounded_response
    assert run_command("backfill_rationales", "--apply", "--regenerate", "--model", "claude-opus-5")["explained"] == 1
    assert load_why().model == "claude-opus-5"
    assert load_why().cost == pytest.approx(0.0075)
