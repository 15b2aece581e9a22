"""Tests for L1 to L3 judging of conversations outside runs."""

import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Timer
from conversations.schemas import Turn
from evaluation.batches.schemas import CaseSpec
from evaluation.batches.services import add_case
from evaluation.checks import dialogue
from evaluation.criteria.schemas import CriterionSpec
from evaluation.criteria.services import save_criterion
from evaluation.judging import live
from evaluation.judging.guard import guard
from evaluation.judging.preview import preview_criterion
from evaluation.judging.services import judge_against_case, judge_conversation, judge_conversations
from evaluation.judging.snapshots import refresh_snapshot
from evaluation.models import Attempt, Criterion, Feedback, Snapshot, Verdict
from evaluation.tasks import judge_due_conversations
from rationale.tasks import explain_due_conversations
from tests.factories import build_tool_step, build_turn_spec, build_turns
from tests.support.claude import build_error_response, build_model_response

pytestmark = pytest.mark.django_db

SLOTS_STEP = build_tool_step("open_slots", {"unit": "4B"}, {"slots": ["Tuesday 10:30"]})
LLM_STEP = {"type": "llm_call", "model": "some-model"}
GROUNDED_TURN = build_turn_spec("The first opening is Tuesday at 10:30 AM.", steps=[SLOTS_STEP])
UNGROUNDED_TURN = build_turn_spec("The deposit is $1,975.", question="And the deposit?", steps=[SLOTS_STEP])
POLITE_CRITERION = {"slug": "polite", "instruction": "The reply is polite."}


def record_and_judge(*turns, **options):
    conversation = record_turns(build_turns(turns, **options)).turns[0].conversation
    judge_conversation(conversation.pk)
    return conversation


def list_results(**filters):
    return sorted((verdict.name, verdict.result) for verdict in Verdict.objects.filter(current=True, **filters))


def get_signal_and_family():
    return Snapshot.objects.values_list("signal", "family").get()


def build_judge_responder(verdict):
    """Return a model responder that answers with `verdict` and quotes the start of the last message."""

    def build_response(body):
        reply = json.loads(body["messages"][0]["content"])["record"][-1]
        return build_model_response(
            {"quotes": [{"id": reply["id"], "text": reply["text"][:9]}], "reason": "So.", "verdict": verdict}
        )

    return build_response


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ([GROUNDED_TURN], ("pass_signal", "")),
        ([build_turn_spec("It is $1,975, I think.")], ("unchecked", "")),
        ([GROUNDED_TURN, UNGROUNDED_TURN], ("failure", "unsupported-values")),
        ([build_turn_spec(" ", steps=[])], ("failure", "empty-reply")),
        ([GROUNDED_TURN, {**GROUNDED_TURN, "asked": "And Friday?"}], ("failure", "repeated-reply")),
        ([build_turn_spec("Sorry.", steps=[SLOTS_STEP] * 3)], ("failure", "tool-loop")),
        (
            [build_turn_spec("Sorry.", steps=[build_tool_step("book", {}, error="timed out")])],
            ("needs_review", "failed-tool"),
        ),
        (
            [build_turn_spec(reply, question="Can I see the unit?", steps=[]) for reply in ("Hm.", "Eh?")],
            ("needs_review", "repeated-question"),
        ),
    ],
)
def test_default_criteria_set_signal_without_model_key(turns, expected):
    record_and_judge(*turns)
    assert get_signal_and_family() == expected


def test_snapshot_is_unchecked_without_active_criteria():
    Criterion.objects.update(active=False)
    record_and_judge(GROUNDED_TURN)
    assert get_signal_and_family() == ("unchecked", "")


def test_judge_conversation_judges_only_new_turns(monkeypatch):
    record_and_judge(GROUNDED_TURN)
    initial_verdicts = set(Verdict.objects.all())
    judged_turns = []
    apply_criterion = live.apply_criterion

    def record_and_apply(criterion, conversation_dialogue, turn):
        judged_turns.append(turn)
        return apply_criterion(criterion, conversation_dialogue, turn)

    monkeypatch.setattr(live, "apply_criterion", record_and_apply)
    record_and_judge(UNGROUNDED_TURN, first_number=2)
    assert {turn.number for turn in judged_turns if turn} == {2}
    assert initial_verdicts < set(Verdict.objects.filter(current=True))


@pytest.mark.parametrize("force", [False, True])
def test_judge_conversation_is_idempotent(force):
    record_and_judge(GROUNDED_TURN)
    conversation = record_and_judge(UNGROUNDED_TURN, first_number=2)
    current_verdicts = set(Verdict.objects.filter(current=True))
    judge_conversation(conversation.pk, force=force)
    assert set(Verdict.objects.all()) == current_verdicts


def test_judge_conversation_rejudges_turn_after_late_trace():
    save_criterion(CriterionSpec(slug="looks", checks=[{"tool_called": "open_slots"}], required=True))
    conversation = record_and_judge({**UNGROUNDED_TURN, "steps": None})
    assert list_results(criterion__slug="looks") == [("looks", "error")]
    assert get_signal_and_family() == ("needs_review", "not-judged")
    record_turns([Turn(agent="leasing", conversation="c-1", trace=build_turns([UNGROUNDED_TURN])[0].trace)])
    judge_conversation(conversation.pk)
    assert list_results(criterion__slug="looks") == [("looks", "pass")]
    assert get_signal_and_family() == ("failure", "unsupported-values")
    assert Verdict.objects.get(current=False, criterion__slug="looks").result == "error"


def test_judge_conversation_selects_criteria_by_features_and_agent():
    save_criterion(CriterionSpec(slug="ranked", checks=[{"contains": "1."}], applies_to={"ranking": True}))
    save_criterion(CriterionSpec(slug="empty-reply", agent="leasing", checks=["not_empty"], active=False))
    save_criterion(CriterionSpec(slug="theirs", agent="other", checks=["not_empty"]))
    record_and_judge(build_turn_spec("Hello."), build_turn_spec("Ash.", question="Which are the cheapest?"))
    assert list_results(layer="L2", criterion__isnull=False) == [("ranked", "fail")]


def test_judge_conversation_stores_guard_step_as_l1_verdicts():
    trace = build_turns([UNGROUNDED_TURN])[0].trace
    guard_result = guard("And the deposit?", UNGROUNDED_TURN["reply"], trace=trace)
    record_and_judge(
        build_turn_spec(
            guard_result.reply,
            steps=[SLOTS_STEP, guard_result.step, {"type": "guard", "name": "theirs", "output": "ok"}],
        )
    )
    assert list_results(layer="L1") == [("figures", "fail"), ("not_empty", "pass")]
    assert get_signal_and_family() == ("failure", "guard/figures")


def test_refresh_snapshot_uses_latest_feedback():
    conversation = record_and_judge(GROUNDED_TURN)
    for rating, expected in (("down", ("needs_review", "negative-feedback")), ("up", ("pass_signal", ""))):
        Feedback.objects.create(conversation=conversation, message=conversation.messages.last(), rating=rating)
        refresh_snapshot(conversation)
        assert get_signal_and_family() == expected


def test_llm_judge_error_is_retried_until_first_success(claude):
    save_criterion(CriterionSpec(**POLITE_CRITERION))
    claude.queue_responses(build_error_response(529))
    conversation = record_turns(build_turns([GROUNDED_TURN])).turns[0].conversation
    assert conversation.pk in judge_conversations([conversation.pk])
    assert list_results(evaluator="judge") == [("polite", "error")]
    claude.respond = build_judge_responder("fail")
    for _ in range(2):
        judge_conversation(Conversation.objects.get().pk)
    verdict = Verdict.objects.get(evaluator="judge", current=True)
    assert verdict.result == "fail"
    assert verdict.model == "claude-sonnet-5-6"
    assert len(claude.requests) == 2
    assert verdict.evidence[0]["source_id"] == "a1"
    assert verdict.evidence[0]["quote"] == "The first"


def test_session_judge_reruns_only_after_new_turn(claude):
    save_criterion(CriterionSpec(**POLITE_CRITERION, layer="L3"))
    claude.respond = build_judge_responder("pass")
    judge_conversation(record_and_judge(GROUNDED_TURN).pk)
    assert list_results(evaluator="judge") == [("polite", "pass")]
    assert len(claude.requests) == 1
    claude.respond = build_judge_responder("fail")
    record_and_judge(build_turn_spec("Go away."), first_number=2)
    assert list_results(evaluator="judge") == [("polite", "fail")]


def test_llm_judge_respects_sample_rate(claude):
    save_criterion(CriterionSpec(**POLITE_CRITERION, sample_rate=0.25))
    claude.respond = build_judge_responder("pass")
    for number in range(30):
        record_and_judge(build_turn_spec("Hello."), conversation=f"c-{number}")
    assert 0 < len(claude.requests) < 18


def test_llm_judge_prompt_size_is_bounded(claude):
    save_criterion(CriterionSpec(**POLITE_CRITERION))
    claude.respond = build_judge_responder("pass")
    record_and_judge(
        build_turn_spec(
            "Hello.",
            steps=[build_tool_step(f"t{index}", {}, "lorem " * 2000) for index in range(100)],
            prompt="Be kind. " * 9000,
        )
    )
    prompt = claude.requests[0]["messages"][0]["content"]
    assert len(prompt) < 90_000
    assert "left out" in json.loads(prompt)["missing"][0]


def test_preview_criterion_stores_no_verdicts():
    record_and_judge(GROUNDED_TURN, conversation="good")
    record_and_judge(UNGROUNDED_TURN, conversation="other")
    verdict_count = Verdict.objects.count()
    draft = CriterionSpec(slug="day", checks=[{"contains": "Tuesday"}]).build_criterion()
    previews = preview_criterion(draft, Conversation.objects.all())
    assert {preview.conversation.external_id: preview.verdicts[0].result for preview in previews} == {
        "good": "pass",
        "other": "fail",
    }
    assert Verdict.objects.count() == verdict_count


def test_judge_against_case_stores_l4_verdict_without_attempt():
    conversation = record_and_judge(GROUNDED_TURN)
    case = add_case(CaseSpec(turns=["?"], checks=[{"contains": "Monday"}], dimension="selection"), None, "linked")
    assert judge_against_case(conversation, case) == judge_against_case(conversation, case)
    record_and_judge(build_turn_spec("Bye.", steps=[]), first_number=2)
    assert list_results(layer="L4") == [("case-fit", "fail")]
    assert get_signal_and_family() == ("failure", "case-fit/selection")
    assert not Attempt.objects.exists()


def test_judge_conversations_query_count_is_constant():
    def count_statements(size):
        """Judge `size` conversations of `size` turns. Return the counts of verdict INSERTs and of other statements."""
        specs = [build_turn_spec(f"Fine, {'very ' * index}well.", steps=[SLOTS_STEP]) for index in range(size)]
        turns = [turn for index in range(size) for turn in build_turns(specs, conversation=f"c-{size}-{index}")]
        conversation_ids = {turn.conversation.pk for turn in record_turns(turns).turns}
        with CaptureQueriesContext(connection) as captured:
            judge_conversations(list(conversation_ids))
        insert_count = sum(query["sql"].startswith('INSERT INTO "evaluation_verdict"') for query in captured)
        return insert_count, len(captured) - insert_count

    small_insert_count, small_other_count = count_statements(2)
    large_insert_count, large_other_count = count_statements(5)
    assert large_other_count == small_other_count
    assert small_insert_count == 1
    # `bulk_create` splits at SQLite's parameter limit. One INSERT per conversation would make this 5.
    assert 1 <= large_insert_count <= 2
    assert Snapshot.objects.filter(signal="pass_signal").count() == 7


def run_all_timers():
    Timer.objects.update(due_at=timezone.now())
    explain_due_conversations()
    judge_due_conversations()


def test_judge_task_reuses_stored_receipts_per_conversation(monkeypatch):
    monkeypatch.setattr(dialogue, "analyze_reply", None)
    for name, turn in {"good": GROUNDED_TURN, "invented": UNGROUNDED_TURN}.items():
        record_turns(build_turns([{**turn, "steps": [LLM_STEP, SLOTS_STEP]}], conversation=name))
    run_all_timers()
    families_by_external_id = dict(Snapshot.objects.values_list("conversation__external_id", "family"))
    assert families_by_external_id == {"good": "", "invented": "unsupported-values"}
    assert Timer.objects.count() == 0
    assert list_results(criterion__slug="unsupported-values") == [
        ("unsupported-values", result) for result in ("fail", "pass")
    ]


def test_judge_task_isolates_failing_conversation(monkeypatch):
    compute_verdicts = live.LivePass.compute_verdicts

    def fail_on_bad_conversation(self, receipts):
        if self.conversation.external_id == "bad":
            raise RuntimeError("injected failure")
        compute_verdicts(self, receipts)

    monkeypatch.setattr(live.LivePass, "compute_verdicts", fail_on_bad_conversation)
    record_turns(build_turns([GROUNDED_TURN], conversation="bad") + build_turns([GROUNDED_TURN], conversation="good"))
    run_all_timers()
    signals_by_external_id = dict(Snapshot.objects.values_list("conversation__external_id", "signal"))
    assert signals_by_external_id == {"good": "pass_signal", "bad": "unchecked"}
    assert Timer.objects.filter(consumer="judge").values_list("conversation__external_id", "tries").get() == ("bad", 1)


def test_judge_conversation_clears_failure_after_late_evidence():
    turn = build_turn_spec("The first opening is Tuesday at 10:30 AM, for $1,975.", steps=[LLM_STEP, SLOTS_STEP])
    conversation = record_turns(build_turns([turn])).turns[0].conversation
    run_all_timers()
    assert list_results(criterion__slug="unsupported-values") == [("unsupported-values", "fail")]
    rent_step = build_tool_step("rent", {}, {"rent": 1975}, started_at="2020-01-01T00:00:00Z")
    record_turns([Turn(agent="leasing", conversation="c-1", trace={"trace_id": "before", "steps": [rent_step]})])
    judge_conversation(conversation.pk)
    assert list_results(criterion__slug="unsupported-values") == [("unsupported-values", "pass")]
