"""Test that time slices and late evidence change when a conversation is judged, and never its results."""

import random
import threading
from datetime import timedelta

import pytest

from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Message, Timer
from conversations.scheduler import timers
from conversations.schemas import Step
from evaluation.criteria.schemas import CriterionSpec
from evaluation.criteria.services import save_criterion
from evaluation.judging import explained, live, sessions
from evaluation.judging.services import judge_conversation
from evaluation.models import Snapshot, Verdict
from evaluation.tasks import judge_due_conversations
from rationale import services
from rationale.evidence import window
from rationale.tasks import explain_due_conversations
from tests.factories import build_turn
from tests.support.claude import build_error_response
from tests.support.faults import JUDGE_CRITERION, build_valid_response
from tests.support.worker import InProcessWorker

pytestmark = pytest.mark.django_db


@pytest.fixture
def worker(monkeypatch):
    return InProcessWorker(monkeypatch)


@pytest.fixture
def single_turn_slices(monkeypatch):
    """End each slice after one turn, with windows of 4 turns that advance by 2."""
    monkeypatch.setattr(timers, "CPU_SLICE_SECONDS", 0)
    monkeypatch.setattr(timers, "MODEL_SLICE_SECONDS", 0)
    monkeypatch.setattr(window, "MESSAGE_LIMIT", 8)
    monkeypatch.setattr(window, "WINDOW_STEP", 4)


def build_distinct_turn(number, **options):
    turn = build_turn(number, **{"reply": f"Offer {'A' * (number + 1)} is Tuesday at 10:30 AM.", **options})
    turn.messages[0].content = f"{'Really ' * number}?"
    turn.trace.steps[1].input = {"page": "x" * number}
    return turn


def record_messages(turn):
    record_turns([turn.model_copy(update={"trace": None})])


def record_trace(turn):
    record_turns([turn.model_copy(update={"messages": []})])


def list_results():
    verdicts = Verdict.objects.filter(current=True)
    return sorted((verdict.message_id or 0, verdict.name, verdict.result) for verdict in verdicts)


def assert_results_equal_those_of_one_pass():
    sliced_results = list_results()
    judge_conversation(Conversation.objects.get().pk, force=True)
    assert sliced_results == list_results()


@pytest.mark.parametrize("seed", range(3))
def test_sliced_passes_give_results_of_one_pass(worker, single_turn_slices, seed):
    generator = random.Random(seed)
    turns = [build_distinct_turn(number) for number in range(9)]
    for number, turn in enumerate(turns):
        turn.messages[0].created_at = turn.trace.steps[0].started_at = worker.now + timedelta(seconds=number)
    turns[generator.randrange(4)].messages[1].content = "The deposit is $640."
    generator.choice(turns).trace.steps += [Step(type="tool_call", name="poll", input={"job": "x"}, output="busy")] * 3
    deliveries = [(record, turn) for turn in turns for record in (record_messages, record_trace)]
    deliveries.append(deliveries.pop(generator.randrange(12)))
    for index, (record, turn) in enumerate(deliveries):
        record(turn)
        if index > 12:
            worker.now += timedelta(seconds=60)
            explain_due_conversations()
            judge_due_conversations()
    worker.run_for(60, step=60)
    assert not Message.objects.filter(role="assistant", rationale_at=None).exists()
    assert (0, "tool-loop", "fail") in list_results()
    assert_results_equal_those_of_one_pass()


def test_conversation_is_unchecked_until_its_last_slice(worker, single_turn_slices):
    record_turns([build_distinct_turn(number, is_test=True) for number in range(3)])
    worker.now += timedelta(seconds=30)
    judge_due_conversations()
    assert Verdict.objects.filter(criterion__slug="empty-reply").count() == 1
    assert Snapshot.objects.get().signal == "unchecked"
    worker.run_due_timers()
    assert Snapshot.objects.get().signal == "pass_signal"


@pytest.mark.django_db(transaction=True)
def test_failed_calls_outside_the_newest_window_are_repeated(worker, single_turn_slices, claude):
    save_criterion(CriterionSpec(**JUDGE_CRITERION | {"sample_rate": 1}))
    claude.queue_responses(build_error_response(503))
    record_turns([build_distinct_turn(number, is_test=True) for number in range(7)])
    worker.run_for(30)
    claude.requests.clear()
    claude.respond = build_valid_response
    worker.run_for(300)
    assert [result for _, name, result in list_results() if name == "judged"] == ["pass"] * 7
    assert len(claude.requests) == 7
    assert not Timer.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_judge_calls_of_one_conversation_overlap(worker, claude):
    save_criterion(CriterionSpec(**JUDGE_CRITERION | {"sample_rate": 1}))
    barrier = threading.Barrier(3, timeout=20)
    claude.respond = lambda request: (barrier.wait(), build_valid_response(request))[1]
    record_turns([build_distinct_turn(number, is_test=True) for number in range(3)])
    worker.run_for(30)
    assert [result for _, name, result in list_results() if name == "judged"] == ["pass"] * 3


def test_later_why_loads_only_its_own_turn_to_update_verdicts(worker, monkeypatch):
    monkeypatch.setattr(explained, "MAX_WHOLE_MESSAGES", 2)
    record_turns([build_distinct_turn(0), build_distinct_turn(1, reply="The deposit is $640.")])
    judge_conversation(conversation_id := Conversation.objects.get().pk)
    expected_results, ranges, load_context = list_results(), [], explained.load_partial_judging_context
    monkeypatch.setattr(
        explained, "load_partial_judging_context", lambda *args: ranges.append(args[1:]) or load_context(*args)
    )
    services.explain_conversation(conversation_id)
    assert ranges == [(3, 4)]
    assert list_results() == expected_results


def test_session_criterion_is_not_checked_past_its_message_limit(worker, single_turn_slices, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSION_MESSAGES", 8)
    save_criterion(CriterionSpec(slug="books", layer="L3", checks=[{"tool_called": "book"}]))
    record_turns([build_distinct_turn(number, is_test=True) for number in range(5)])
    worker.run_for(30)
    assert "more than 8 messages" in Verdict.objects.get(check_name="not-checked", current=True).reason
    assert_results_equal_those_of_one_pass()


def run_once_before(monkeypatch, owner, name, function):
    """Call `function` before the next call of the attribute `name` of `owner`."""
    original = getattr(owner, name)

    def call_both(*args):
        monkeypatch.setattr(owner, name, original)
        function()
        return original(*args)

    monkeypatch.setattr(owner, name, call_both)


def test_judging_pass_keeps_results_and_redoes_only_turn_of_late_trace(worker, monkeypatch):
    *earlier_turns, last_turn = map(build_distinct_turn, range(4))
    record_turns(earlier_turns)
    worker.now += timedelta(seconds=1)
    record_messages(last_turn)
    run_once_before(monkeypatch, live.LivePass, "compute_verdicts", lambda: record_trace(last_turn))
    conversation_id = Conversation.objects.get().pk
    judge_conversation(conversation_id)
    assert Verdict.objects.filter(criterion__slug="unsupported-values", result="pass").count() == 4
    judged_numbers, apply_criterion = set(), live.apply_criterion
    monkeypatch.setattr(
        live, "apply_criterion", lambda *args: judged_numbers.add(args[2] and args[2].number) or apply_criterion(*args)
    )
    judge_conversation(conversation_id)
    assert judged_numbers == {None, 4}
    assert Snapshot.objects.get().signal == "pass_signal"


def test_explaining_pass_keeps_refusal_that_precedes_late_trace(worker, monkeypatch):
    record_turns([build_distinct_turn(0, reply="The deposit is $640.")])
    worker.now += timedelta(seconds=1)
    record_messages(late_turn := build_distinct_turn(1))
    run_once_before(monkeypatch, services, "save_rationales", lambda: record_trace(late_turn))
    services.explain_conversation(Conversation.objects.get().pk)
    assert Message.objects.get(external_id="a0").grounding.kind == "unsupported"


def test_busy_conversation_is_explained_and_judged_within_debounce_cap(worker, monkeypatch, settings):
    """A turn arrives each second, and its trace just after: in the second of a pass, while that pass runs."""
    settings.COMPASS_DEBOUNCE_SECONDS, settings.COMPASS_DEBOUNCE_MAX_SECONDS = 2, 4
    for number in range(13):
        worker.now += timedelta(seconds=1)
        record_messages(turn := build_distinct_turn(number))
        if Timer.objects.filter(consumer="judge", due_at__lte=worker.now).exists():
            run_once_before(monkeypatch, live.LivePass, "compute_verdicts", lambda turn=turn: record_trace(turn))
            worker.run_due_timers()
        else:
            record_trace(turn)
        overdue = Message.objects.filter(role="assistant", created_at__lt=worker.now - timedelta(seconds=4))
        assert not overdue.filter(rationale_at=None).exists()
        passes = Verdict.objects.filter(criterion__slug="unsupported-values", result="pass")
        assert not overdue.exclude(pk__in=passes.values("message")).exists()
