"""Test the LLM judge of a case through the real SDK and a scripted server."""

import json

import pytest

from evaluation.models import Verdict
from evaluation.runs.stored_figures import load_run_figures
from evaluation.scorecards.publication import PublicationError, publish_scorecard
from tests.factories import answer_correctly, build_target_failing_on, create_batch, create_finished_run
from tests.support.claude import build_error_response, build_model_response

pytestmark = pytest.mark.django_db

QUOTE = {"id": "e2", "text": "Monday is free"}
PASS_OUTPUT = {"quotes": [QUOTE], "reason": "It says so.", "verdict": "pass"}


@pytest.fixture
def run_judged_case(claude, settings):
    settings.COMPASS_RETRY_SECONDS = 0

    def run_case(*responses, target=answer_correctly, **case):
        claude.queue_responses(*responses)
        case = {
            "turns": ["Is Monday free?"],
            "expected": "Says whether it is free.",
            "checks": [{"contains": "Monday"}],
            **case,
        }
        return create_finished_run(target, create_batch(cases=[case]), attempts=1, concurrency=1)

    return run_case


def get_judge_verdict():
    return Verdict.objects.get(layer="L4")


def test_judge_stores_valid_verdict_with_model_and_verified_quote(run_judged_case, claude):
    metrics = load_run_figures(run_judged_case(build_model_response(PASS_OUTPUT)))
    assert metrics.passed == 1
    assert metrics.checks_only == 0
    assert get_judge_verdict().model == "claude-sonnet-5-6"
    assert [(citation["source_id"], citation["quote"]) for citation in get_judge_verdict().evidence] == [
        ("a1", "Monday is free")
    ]


def test_judge_receives_conversation_record(run_judged_case, claude):
    run_judged_case(build_model_response(PASS_OUTPUT))
    request = json.loads(claude.requests[0]["messages"][0]["content"])
    assert [entry["text"] for entry in request["record"]] == ["Is Monday free?", "Monday is free."]


def test_judge_failure_overrides_passed_checks(run_judged_case):
    assert load_run_figures(run_judged_case(build_model_response({**PASS_OUTPUT, "verdict": "fail"}))).failed == 1


def test_judge_is_not_called_after_failed_check(run_judged_case, claude):
    assert (
        load_run_figures(
            run_judged_case(build_model_response(PASS_OUTPUT), target=build_target_failing_on("Monday"))
        ).failed
        == 1
    )
    assert not claude.requests


def test_judge_is_not_called_when_case_disables_it(run_judged_case, claude):
    assert load_run_figures(run_judged_case(build_model_response(PASS_OUTPUT), judge=False)).checks_only == 1
    assert not claude.requests


@pytest.mark.parametrize(
    "response",
    [
        build_error_response(500),
        build_error_response(401),
        build_model_response("Let me think about this one."),
        build_model_response(PASS_OUTPUT, stop_reason="refusal"),
        build_model_response(PASS_OUTPUT, stop_reason="max_tokens"),
        build_model_response({**PASS_OUTPUT, "verdict": "cannot_tell"}),
        build_model_response({**PASS_OUTPUT, "verdict": "mostly"}),
        build_model_response({**PASS_OUTPUT, "quotes": []}),
        build_model_response({**PASS_OUTPUT, "reason": " "}),
        build_model_response({**PASS_OUTPUT, "quotes": [QUOTE, {"id": "e2", "text": "Friday is free"}]}),
        build_model_response({**PASS_OUTPUT, "quotes": [{**QUOTE, "id": "e9"}], "verdict": "fail"}),
    ],
)
def test_judge_reports_error_for_invalid_response(run_judged_case, response):
    run = run_judged_case(response)
    metrics = load_run_figures(run)
    assert metrics.unjudged == 1
    assert metrics.score is None
    assert metrics.health.evaluator_errors == 1
    assert get_judge_verdict().result == "error"
    with pytest.raises(PublicationError):
        publish_scorecard(run, published_by="Ada")


def test_judge_reports_error_on_timeout(run_judged_case, claude, settings):
    claude.delay, settings.COMPASS_MODEL_TIMEOUT_SECONDS = 1, 0.1
    assert load_run_figures(run_judged_case(build_model_response(PASS_OUTPUT))).unjudged == 1


def test_judge_stores_unparseable_output_in_reason(run_judged_case):
    run_judged_case(build_model_response("Let me think\0 about this one."))
    assert "Let me think␀ about this one." in get_judge_verdict().reason


def test_judge_retries_transient_error(run_judged_case, claude):
    assert load_run_figures(run_judged_case(build_error_response(529), build_model_response(PASS_OUTPUT))).passed == 1
    assert len(claude.requests) == 2


def test_judge_cannot_pass_truncated_reply(run_judged_case):
    assert (
        load_run_figures(
            run_judged_case(build_model_response(PASS_OUTPUT), target=lambda _: "Monday is free. " * 6000)
        ).unjudged
        == 1
    )
