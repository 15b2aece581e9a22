"""Test recovery from outages and the spending cap, and the display and retry of parked work."""

import pytest
from django.core.management import call_command
from django.db import OperationalError

from conversations.ingestion.service import record_turns
from conversations.models import Message, ModelOutage, Spend, Timer
from conversations.scheduler.retry import MAX_TRIES
from evaluation.criteria.schemas import CriterionSpec
from evaluation.criteria.services import save_criterion
from evaluation.models import Snapshot, Verdict
from rationale import services
from rationale.replies import serialize_messages
from tests.factories import build_turn, create_logged_in_client, create_user
from tests.support.claude import build_error_response, build_model_response
from tests.support.faults import JUDGE_CRITERION, build_valid_response
from tests.support.worker import InProcessWorker

pytestmark = pytest.mark.django_db

HOUR = 3600


@pytest.fixture
def worker(monkeypatch):
    return InProcessWorker(monkeypatch)


@pytest.fixture
def judge_criterion():
    save_criterion(CriterionSpec(**JUDGE_CRITERION | {"sample_rate": 1}))


def record_conversations(count, agent="leasing"):
    record_turns([build_turn(conversation=f"{agent}-{number}", agent=agent) for number in range(count)])


def list_whys():
    return [message.why for message in serialize_messages(list(Message.objects.filter(role="assistant")))]


def list_judge_results():
    return list(Verdict.objects.filter(evaluator="judge", current=True).values_list("result", flat=True))


def assert_each_reply_was_processed_once(claude, reply_count):
    assert [why.state for why in list_whys()] == ["explained"] * reply_count
    assert list_judge_results() == ["pass"] * reply_count
    assert len(claude.requests) == 2 * reply_count
    assert set(Snapshot.objects.values_list("signal", flat=True)) == {"pass_signal"}
    assert not Timer.objects.exists()


def test_timers_resume_after_ten_minute_outage(worker, claude, judge_criterion):
    claude.queue_responses(build_error_response(529))
    record_conversations(5)
    worker.run_for(600)
    assert {(why.state, why.reason) for why in list_whys()} == {("pending", "the model answered HTTP 529")}
    # Three calls open the breaker. The probes follow after 30, 90 and 270 seconds.
    assert len(claude.requests) == 3 + 3
    claude.requests.clear()
    claude.respond = build_valid_response
    worker.run_for(300)
    assert_each_reply_was_processed_once(claude, 5)


@pytest.mark.django_db(transaction=True)
def test_timer_resumes_all_replies_of_a_conversation_after_outage(worker, claude):
    claude.queue_responses(build_error_response(503))
    record_turns([build_turn(number) for number in range(4)])
    worker.run_for(60)
    claude.requests.clear()
    worker.run_for(90)
    assert len(claude.requests) == 1
    claude.respond = build_valid_response
    worker.run_for(330)
    assert [why.state for why in list_whys()] == ["explained"] * 4


def test_timers_resume_when_spending_cap_resets(worker, claude, judge_criterion, settings):
    settings.COMPASS_DAILY_SPEND_CAP = 1
    claude.respond = build_valid_response
    budget_day = worker.now.date()
    Spend.objects.create(day=budget_day, purpose="rationale", model="m", cost=1)
    record_conversations(3)
    worker.run_for(23 * HOUR, step=4 * HOUR - 600)
    assert {(why.state, why.reason) for why in list_whys()} == {("pending", "the daily spending cap of $1 is reached")}
    assert claude.requests == []
    worker.run_for(HOUR, step=HOUR)
    worker.run_for(30)
    assert worker.now.date() > budget_day
    assert_each_reply_was_processed_once(claude, 3)


def test_timer_is_parked_after_waiting_for_a_day(worker, claude):
    claude.queue_responses(build_error_response(503))
    record_conversations(4)
    worker.run_for(30)
    worker.run_for(26 * HOUR, step=13 * HOUR)
    assert {(why.state, why.reason) for why in list_whys()} == {("unavailable", "the model answered HTTP 503")}
    assert Timer.objects.filter(due_at=None).count() == 4


def test_one_failing_request_does_not_suspend_other_conversations(worker, claude):
    claude.respond = lambda body: build_error_response(500) if "Quokka" in str(body) else build_valid_response(body)
    record_turns([build_turn(conversation="failing", reply="Quokka! The first opening is Tuesday at 10:30 AM.")])
    worker.run_for(900)
    assert ModelOutage.objects.get().probe_at is None
    record_conversations(1, "other")
    worker.run_for(30)
    assert Message.objects.filter(agent__slug="other", rationale_at__isnull=False).exists()


def test_code_checks_run_during_outage(worker, claude, judge_criterion):
    claude.queue_responses(build_error_response(503))
    record_conversations(3)
    worker.run_for(30)
    record_turns([build_turn(conversation="wrong", reply="The deposit is $640.")])
    worker.run_for(30)
    assert Snapshot.objects.get(conversation__external_id="wrong").family == "unsupported-values"


def test_database_error_uses_no_try(worker, monkeypatch):
    def raise_database_error(*args):
        raise OperationalError("database is locked")

    record_conversations(1)
    with monkeypatch.context() as patch:
        patch.setattr(services, "save_rationales", raise_database_error)
        worker.run_for(HOUR, step=600)
    worker.run_for(300, step=300)
    assert [why.state for why in list_whys()] == ["explained"]


def test_timer_is_deleted_if_trace_never_arrives(worker):
    record_turns([build_turn(trace=None)])
    worker.run_for(450)
    assert not Timer.objects.exists()


def park_timers_by_kills(worker):
    Timer.objects.update(tries=MAX_TRIES)
    for _ in range(2):
        worker.run_for(30)


def test_conversation_is_unchecked_after_its_passes_were_killed(worker):
    record_conversations(1)
    park_timers_by_kills(worker)
    assert Snapshot.objects.get().signal == "unchecked"
    assert "the worker stopped" in Snapshot.objects.get().reason
    assert "the worker stopped" in list_whys()[0].reason


def test_today_lists_parked_work_of_callers_agents(worker, key_client):
    record_conversations(2)
    record_conversations(1, "other")
    park_timers_by_kills(worker)
    parked = key_client("read", agent="leasing").get("/api/v1/today/").json()["background_work"]["parked"]
    assert [(group["agent"], group["task"], group["conversation_count"]) for group in parked] == [
        ("leasing", "explain", 2),
        ("leasing", "judge", 2),
    ]


def test_retry_endpoint_resumes_only_callers_agents(worker, key_client):
    record_conversations(2)
    record_conversations(1, "other")
    park_timers_by_kills(worker)
    response = key_client("review", agent="leasing").post("/api/v1/parked-work/retry/")
    assert response.json() == {"conversation_count": 2}
    worker.run_for(30)
    assert set(Timer.objects.values_list("agent__slug", flat=True)) == {"other"}
    assert set(Snapshot.objects.filter(agent__slug="leasing").values_list("signal", flat=True)) == {"pass_signal"}


@pytest.mark.parametrize(("role", "has_button"), [("viewer", False), ("reviewer", True)])
def test_home_page_offers_retry_to_reviewers(worker, role, has_button):
    record_conversations(1)
    park_timers_by_kills(worker)
    page = create_logged_in_client(create_user(role)).get("/admin/").text
    assert "The worker stopped during each of 4 tries" in page
    assert ("Retry parked work" in page) == has_button


def test_retry_repeats_calls_that_the_provider_rejected(worker, claude, judge_criterion):
    claude.queue_responses(build_error_response(401))
    record_conversations(1)
    worker.run_for(300)
    assert len(claude.requests) == 2
    claude.requests.clear()
    claude.respond = build_valid_response
    create_logged_in_client(create_user("reviewer")).post("/admin/parked-work/retry/")
    worker.run_for(30)
    assert_each_reply_was_processed_once(claude, 1)


@pytest.mark.django_db(transaction=True)
def test_commands_finish_parked_work(worker, claude, judge_criterion):
    claude.queue_responses(build_error_response(401))
    record_conversations(1)
    worker.run_for(30)
    claude.respond = build_valid_response
    call_command("judge_conversations")
    assert list_judge_results() == ["pass"]
    services.explain_on_request(Message.objects.get(role="assistant"))
    worker.run_for(30)
    assert not Timer.objects.exists()


def test_judge_is_not_asked_again_after_it_could_not_tell(worker, claude, judge_criterion):
    record_turns([build_turn(is_test=True)])
    claude.queue_responses(build_model_response({"quotes": [], "reason": "Unclear.", "verdict": "cannot_tell"}))
    worker.run_for(30)
    record_turns([build_turn(2)])
    worker.run_for(30)
    assert len(claude.requests) == 2
