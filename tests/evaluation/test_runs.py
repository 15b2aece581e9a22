"""Test run execution. A fault in a target or a check must lower run health, and never count as a pass."""

import sys
import threading

import pytest

from conversations.exceptions import CompassError, InvalidInputError
from conversations.ingestion.service import record_turns
from conversations.models import Agent, Conversation, Message, Timer
from conversations.schemas import Trace, Turn
from evaluation.criteria.schemas import CriterionSpec
from evaluation.criteria.services import save_criterion
from evaluation.judging.guard import guard
from evaluation.models import Run, Verdict
from evaluation.runs import executor
from evaluation.runs.comparison import compare_runs
from evaluation.runs.executor import execute_run
from evaluation.runs.gate import evaluate_gate, format_gate_summary
from evaluation.runs.services import RunOptions, cancel_run, get_run_progress, rejudge_run, resume_run, start_run
from evaluation.runs.statistics import OutcomeCounts
from evaluation.runs.stored_figures import load_run_figures
from evaluation.runs.targets import HttpTarget
from evaluation.scorecards.publication import PublicationError, publish_scorecard
from tests.factories import (
    answer_correctly,
    build_table_artifact,
    build_target_failing_on,
    build_tool_step,
    create_batch,
    create_finished_run,
    create_pending_run,
    get_requested_day,
)
from tests.support.http_agent import HttpAgent

pytestmark = pytest.mark.django_db


def create_single_case_batch(**case):
    return create_batch(cases=[{"turns": ["Is Monday free?"], **case}])


def get_case_verdicts():
    return Verdict.objects.filter(layer="L4", current=True)


def count_run_outcomes(run):
    figures = load_run_figures(run)
    return OutcomeCounts(figures.passed, figures.failed, figures.unjudged)


def test_execute_run_creates_test_conversation_per_attempt_without_timers():
    requests = []
    run = create_finished_run(lambda request: requests.append(request) or build_target_failing_on("Sunday")(request))
    figures = load_run_figures(run)
    assert run.status == "finished"
    assert count_run_outcomes(run) == OutcomeCounts(passed=6, failed=2, unjudged=0)
    assert figures.pass_k == {"1": 0.75, "2": 0.75}
    assert figures.checks_only == 8
    assert figures.health.healthy is True
    assert figures.health.trace_coverage is None
    assert len({request["conversation"] for request in requests}) == 8
    assert Conversation.objects.filter(is_test=True, origin="run").count() == 8
    assert not Timer.objects.exists()


def test_execute_run_stores_failure_reason_and_family():
    create_finished_run(build_target_failing_on("Sunday"))
    failed = get_case_verdicts().filter(result="fail").first()
    assert failed.reason == "Expected the reply to contain “Sunday”, but it said “No idea.”. (Checks only.)"
    assert failed.conversation.snapshot.family == "case-fit/selection"


def test_execute_run_sends_history_with_later_turns():
    async def echo_history(request):
        return " / ".join(message["content"] for message in request["messages"])

    assert count_run_outcomes(
        create_finished_run(echo_history, create_single_case_batch(turns=["a", "b"], checks=[{"equals": "a / a / b"}]))
    ) == OutcomeCounts(passed=2, failed=0, unjudged=0)


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        (lambda: 1 / 0, "the target raised ZeroDivisionError"),
        (sys.exit, "the target raised SystemExit"),
        (lambda: threading.Event().wait(5) or "Sunday", "timed out"),
        (lambda: None, "the response has no reply text"),
        (lambda: {"answer": "Sunday"}, "the response has no reply text"),
        (lambda: {"reply": "Sunday", "artifacts": "table"}, "the response's artifacts are not a list of objects"),
    ],
)
def test_execute_run_counts_invalid_response_as_unjudged_and_unhealthy(fault, problem):
    run = create_finished_run(
        lambda request: fault() if get_requested_day(request) == "Sunday" else answer_correctly(request),
        timeout=0.5,
        concurrency=2,
    )
    figures = load_run_figures(run)
    assert count_run_outcomes(run) == OutcomeCounts(passed=6, failed=0, unjudged=2)
    assert figures.lowest == 0.75
    assert figures.health.valid_responses == 0.75
    assert "6 of 6 judged attempts passed, 2 unjudged (so 75.0% to 100.0%), 4 cases" in figures.summary
    assert f"invalid responses ({problem}): 2" in figures.health.problems
    assert Message.objects.filter(kind="audit", content__contains=problem).count() == 2
    with pytest.raises(PublicationError, match="unhealthy"):
        publish_scorecard(run, published_by="Ada")


def test_execute_run_leaves_attempt_unjudged_when_later_turn_raises():
    def answer_first_turn_only(request):
        return ["Monday"][len(request["messages"]) - 1]

    assert count_run_outcomes(
        create_finished_run(
            answer_first_turn_only, create_single_case_batch(turns=["a", "b"], checks=[{"contains": "Monday"}])
        )
    ) == OutcomeCounts(passed=0, failed=0, unjudged=2)


def test_empty_reply_fails_negative_check():
    assert count_run_outcomes(
        create_finished_run(lambda _: " ", create_single_case_batch(checks=[{"not_contains": "Sunday"}]))
    ) == OutcomeCounts(passed=0, failed=2, unjudged=0)


def test_blocked_reply_fails_at_stage_reported_by_guard():
    def answer_without_citation(request):
        trace = Trace(trace_id="t", system_prompt="")
        guarded = guard("?", "Ash pays most.", trace=trace, artifacts=[build_table_artifact(("Ash", 1))])
        return {"reply": guarded.reply, "trace": {"steps": [guarded.step]}}

    [group] = load_run_figures(
        create_finished_run(answer_without_citation, create_single_case_batch(checks=[{"has_row": {"name": "Ash"}}]))
    ).failure_groups
    assert group.dimension == "citation"
    assert group.stage == "render"
    assert group.attempts == 2


def test_failure_group_uses_earliest_failed_stage():
    checks = [{"contains": "Ash"}, {"step": {"name": "plan", "output": {"limit": 3}}, "dimension": "filter"}]
    steps = [{"type": "decision", "name": "plan", "output": {"limit": 5}}]
    [group] = load_run_figures(
        create_finished_run(
            lambda _: {"reply": "No.", "trace": {"steps": steps}}, create_single_case_batch(checks=checks)
        )
    ).failure_groups
    assert group.dimension == "filter"
    assert group.stage == "plan"


@pytest.mark.parametrize("trace", [None, {"steps": [{"type": "unheard-of"}]}, "text", {"gaps": ["spans were dropped"]}])
def test_trace_check_without_valid_trace_is_unjudged(trace):
    run = create_finished_run(
        lambda _: {"reply": "Done.", "trace": trace}, create_single_case_batch(checks=[{"tool_not_called": "refund"}])
    )
    figures = load_run_figures(run)
    assert count_run_outcomes(run) == OutcomeCounts(passed=0, failed=0, unjudged=2)
    assert figures.score is None
    assert figures.health.trace_coverage == 0
    assert figures.health.evaluator_errors == 2
    with pytest.raises(PublicationError, match="no score"):
        publish_scorecard(run, published_by="Ada", waiver="Please.")


def test_case_without_checks_or_judge_is_unjudged():
    assert count_run_outcomes(
        create_finished_run(answer_correctly, create_single_case_batch(expected="Says that it is free."))
    ) == OutcomeCounts(passed=0, failed=0, unjudged=2)
    assert "no model key is set" in get_case_verdicts().first().reason


def test_missing_trace_lowers_health_but_not_score():
    run = create_finished_run(
        lambda request: {
            "reply": answer_correctly(request),
            "trace": None if get_requested_day(request) == "Sunday" else {"steps": [build_tool_step("x")]},
        }
    )
    health = load_run_figures(run).health
    assert count_run_outcomes(run) == OutcomeCounts(passed=8, failed=0, unjudged=0)
    assert health.healthy is False
    assert health.trace_coverage == 0.75


def build_sunday_criterion():
    return {"slug": "polite", "checks": [{"contains": "please"}], "applies_to": {"question": "Sunday"}}


def test_optional_criterion_does_not_change_outcome():
    criterion = build_sunday_criterion()
    assert count_run_outcomes(
        create_finished_run(answer_correctly, create_batch(criteria=[criterion]))
    ) == OutcomeCounts(passed=8, failed=0, unjudged=0)


def test_required_criterion_failure_fails_attempt():
    criterion = build_sunday_criterion()
    assert count_run_outcomes(
        create_finished_run(answer_correctly, create_batch(criteria=[{**criterion, "required": True}]))
    ) == OutcomeCounts(passed=6, failed=2, unjudged=0)


def test_required_criterion_error_leaves_attempt_unjudged():
    criterion = build_sunday_criterion()
    run = create_finished_run(
        answer_correctly, create_batch(criteria=[{**criterion, "required": True, "checks": ["no_errors"]}])
    )
    assert count_run_outcomes(run) == OutcomeCounts(passed=6, failed=0, unjudged=2)
    assert load_run_figures(run).health.verdict_coverage == 0.8


def test_run_keeps_initial_criteria_until_rejudged():
    requests = []
    run, target = create_pending_run(lambda request: requests.append(1) or answer_correctly(request))
    save_criterion(CriterionSpec(slug="no-sundays", checks=[{"not_contains": "Sunday"}], required=True))
    execute_run(run.pk, target)
    assert count_run_outcomes(Run.objects.get()) == OutcomeCounts(passed=8, failed=0, unjudged=0)
    execute_run(rejudge_run(run, on_worker=False).pk)
    assert count_run_outcomes(Run.objects.get()) == OutcomeCounts(passed=6, failed=2, unjudged=0)
    assert len(requests) == 8
    assert get_case_verdicts().count() == 8
    assert Verdict.objects.filter(layer="L4", current=False, result="pass").count() == 2


def test_resume_run_does_not_resend_answered_attempts(monkeypatch):
    monkeypatch.setattr(executor, "POLL_INTERVAL_SECONDS", 0.05)
    release_event = threading.Event()
    run, target = create_pending_run(
        lambda request: (
            (get_requested_day(request) != "Friday" or release_event.wait(20)) and answer_correctly(request)
        ),
        concurrency=1,
    )
    execute_run(
        run.pk, target, lambda _: get_run_progress(run)["answered"] == 2 and cancel_run(run, cancelled_by="Ada")
    )
    answered_conversation_ids = dict(run.attempts.filter(state="answered").values_list("pk", "conversation"))
    assert len(answered_conversation_ids) == 2
    assert count_run_outcomes(Run.objects.get()) == OutcomeCounts(passed=0, failed=0, unjudged=8)
    with pytest.raises(PublicationError, match="not finished"):
        publish_scorecard(run, published_by="Ada", waiver="Please.")
    with pytest.raises(InvalidInputError, match="--resume"):
        resume_run(run)
    release_event.set()
    execute_run(resume_run(run, on_worker=False).pk, target)
    assert count_run_outcomes(Run.objects.get()) == OutcomeCounts(passed=8, failed=0, unjudged=0)
    assert answered_conversation_ids.items() <= dict(run.attempts.values_list("pk", "conversation")).items()
    assert Conversation.objects.count() == 8
    assert Verdict.objects.filter(layer="L4").count() == 8
    assert not execute_run(run.pk, target)
    with pytest.raises(CompassError, match="finished"):
        resume_run(run)


def test_execute_run_writes_nothing_after_losing_lease(monkeypatch):
    run, target = create_pending_run(answer_correctly)
    collect_finished = executor.AttemptRunnerPool.collect_finished

    def lose_lease_and_collect(pool, timeout):
        Run.objects.update(lease_holder="another")
        return collect_finished(pool, timeout)

    monkeypatch.setattr(executor.AttemptRunnerPool, "collect_finished", lose_lease_and_collect)
    execute_run(run.pk, target)
    assert Conversation.objects.count() == 0
    assert Run.objects.get().status == "running"


def test_compare_runs_uses_only_shared_cases_and_criteria():
    before = create_finished_run(build_target_failing_on("Monday"))
    required_criterion = {"slug": "strict", "checks": [{"not_contains": "Friday"}], "required": True}
    after = create_finished_run(
        build_target_failing_on("Tuesday"),
        create_batch(["Monday", "Tuesday", "Friday", "Saturday"], criteria=[required_criterion]),
    )
    comparison = compare_runs(before, after)
    assert [change.case for change in comparison.fixed] == ["Monday"]
    assert [change.case for change in comparison.broken] == ["Tuesday"]
    assert comparison.shared_cases == 3
    assert comparison.unchanged == 1
    assert comparison.difference == 0
    assert comparison.interval[0] < 0 < comparison.interval[1]
    assert [note.rpartition(": ")[2] for note in comparison.notes] == ["2", "strict"]


def test_http_target_sends_turn_traceparent_and_headers():
    with HttpAgent(lambda body, headers: {"reply": answer_correctly(body)}) as agent:
        run = create_finished_run(HttpTarget(f"{agent.url}/chat?key=in-query", {"X-Key": "s3cret"}), attempts=1)
    _, body, headers = agent.requests[0]
    assert count_run_outcomes(run) == OutcomeCounts(passed=4, failed=0, unjudged=0)
    assert run.target_label == f"{agent.url}/chat"
    assert headers["X-Key"] == "s3cret"
    reply = Message.objects.get(conversation__external_id=body["conversation"], role="assistant")
    assert headers["traceparent"] == f"00-{reply.trace_id}-{reply.trace_id[:16]}-01"


def test_http_target_supports_chat_completions_format():
    def build_response(body, headers):
        messages_by_day = {
            "Friday": {"content": [{"type": "text", "text": answer_correctly(body)}]},
            "Sunday": {"content": answer_correctly(body), "tool_calls": [{"id": "1"}]},
        }
        return {
            "choices": [{"message": messages_by_day.get(get_requested_day(body), {"content": answer_correctly(body)})}]
        }

    with HttpAgent(build_response) as agent:
        url = agent.url.replace("127.0.0.1", "localhost")
        assert count_run_outcomes(
            create_finished_run(HttpTarget(f"{url}/v1/chat/completions", model="m"), attempts=1)
        ) == OutcomeCounts(passed=3, failed=0, unjudged=1)
    assert set(agent.requests[0][1]) == {"model", "messages"}


@pytest.mark.parametrize(
    ("response", "problem"),
    [
        ((307, b"", {"Location": "/elsewhere"}), "HTTP 307"),
        ((500, b'{"reply": "Monday", "your key": "s3cret"}', {}), "HTTP 500"),
        ((200, b"<html>Monday</html>", {}), "the response is not JSON"),
    ],
)
def test_http_target_rejects_invalid_response_without_following_redirect(response, problem):
    with HttpAgent(lambda body, headers: response) as agent:
        run = create_finished_run(HttpTarget(agent.url, {"Authorization": "Bearer s3cret"}), attempts=1)
    assert count_run_outcomes(run) == OutcomeCounts(passed=0, failed=0, unjudged=4)
    assert {attempt.problem for attempt in run.attempts.all()} == {problem}
    assert len(agent.requests) == 4
    assert not Message.objects.filter(content__contains="s3cret").exists()


@pytest.mark.parametrize(
    "url", ["http://169.254.7.7/", "http://[fe80::7]/", "http://[::ffff:169.254.7.7]/", "http://2851997447/"]
)
def test_http_target_constructor_rejects_link_local_address(url):
    """The constructor only parses the address, and opens no connection."""
    with pytest.raises(InvalidInputError, match="link-local"):
        HttpTarget(url)


@pytest.mark.parametrize(
    ("check", "outcome"),
    [
        ({"not_contains": "ada@example.com"}, "fail"),
        ({"contains": "ada@example.com"}, "pass"),
        ({"contains": "bob@example.com"}, "fail"),
        ({"tool_not_called": {"name": "send", "arguments": {"to": "ada@example.com"}}}, "fail"),
        ({"not_matches": r"\w+@\w+"}, "error"),
        ({"not_matches": "(?i)sorry"}, "pass"),
    ],
)
def test_checks_evaluate_redacted_values(check, outcome):
    Agent.objects.create(slug="leasing", redact=["email"])
    send_step = {"type": "tool_call", "name": "send", "input": {"to": "ada@example.com"}, "output": "sent"}
    batch = create_batch(cases=[{"turns": ["Who got it?"], "checks": [check]}])
    run = create_finished_run(
        lambda _: {"reply": "ada@example.com did.", "trace": {"steps": [send_step]}}, batch, attempts=1
    )
    assert run.attempts.get().outcome == outcome


def test_start_run_rejects_batch_of_another_agent():
    with pytest.raises(InvalidInputError, match="is for the agent leasing"):
        start_run(create_batch(), None, RunOptions(), started_by="Ada")


def test_gate_summary_names_agent_that_received_missing_traces():
    batch = create_batch(cases=[{"turns": ["Is Monday free?"], "checks": [{"tool_not_called": "book"}]}])
    with HttpAgent(lambda body, headers: answer_correctly(body)) as agent:
        run = create_finished_run(HttpTarget(agent.url), batch, attempts=1, trace_wait=0)
    trace_id = agent.requests[0][2]["traceparent"].split("-")[1]
    record_turns([Turn(agent="leasing-api", conversation="c", trace={"trace_id": trace_id})])
    assert "run it with --agent leasing-api" in format_gate_summary(evaluate_gate(run))
