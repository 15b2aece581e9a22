import json

import pytest

from conversations.llm.exceptions import ModelError
from tests.support.claude import build_error_response, build_model_response

pytestmark = pytest.mark.django_db
LOOKUP_PLAN = {"kind": "lookup", "metrics": ["ba_start"], "districts": ["Brindlemoor"]}


def test_llm_plan_is_executed_and_traced(claude, ask_sample):
    claude.queue_responses(
        build_model_response(LOOKUP_PLAN),
        build_model_response(LOOKUP_PLAN | {"metrics": ["ma_start"], "districts": ["Brindlemoor Unified 1"]}),
    )
    answer = ask_sample("¿Cuánto paga Brindlemoor?", "¿Y con maestría?")
    assert "$64,983" in answer.text
    assert answer.steps["plan"]["type"] == "decision"
    assert answer.steps["plan"]["model"] == "claude-sonnet-5-6"


def test_generate_plan_sends_catalog_schema_and_history(claude, ask_sample):
    claude.queue_responses(build_model_response(LOOKUP_PLAN), build_model_response(LOOKUP_PLAN))
    ask_sample("¿Cuánto paga Brindlemoor?", "¿Y con maestría?")
    request = claude.requests[-1]
    assert '"key": "sick_leave_bank"' in request["system"]
    assert request["output_config"]["format"]["type"] == "json_schema"
    assert [message["role"] for message in json.loads(request["messages"][0]["content"])["conversation"]] == [
        "user",
        "assistant",
        "user",
    ]


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"metrics": ["principal_salary"]},
        {"metrics": ["ba_start", "test_scores"]},
        {"districts": ["Gotham 99999"]},
        {"without": ["Gotham 99999"]},
        {"states": ["Narnia 99999"]},
        {"years": ["99999"]},
        {"kind": "count", "group_by": "climate"},
        {"kind": "count", "filters": [{"metric": "rural", "op": "is", "values": ["Yes"]}]},
        {"kind": "count", "filters": [{"metric": "union", "op": "is", "values": ["Teamsters 99999"]}]},
        {"kind": "count", "filters": [{"metric": "union", "op": "gt", "number": 0}]},
        {"kind": "count", "filters": [{"metric": "ba_start", "op": "gt", "number": 99999}]},
        {"kind": "count", "filters": [{"metric": "ba_start", "op": "gt", "than": "Gotham 99999"}]},
        {"unclear": ["The salary is $99999"]},
    ],
)
def test_llm_plan_outside_catalog_is_not_executed(claude, ask_sample, invalid_fields):
    claude.queue_responses(build_model_response(LOOKUP_PLAN | invalid_fields))
    answer = ask_sample("What does Brindlemoor pay?")
    assert "execute" not in answer.steps
    assert not answer.artifacts
    assert "99999" not in answer.text.replace(",", "")


def test_sanitize_plan_removes_invented_unused_words(claude, ask_sample):
    claude.queue_responses(build_model_response(LOOKUP_PLAN | {"unused": ["for a friend", "it pays a million"]}))
    text = ask_sample("What does Brindlemoor pay? Asking for a friend").text
    assert "for a friend" in text
    assert "million" not in text


@pytest.mark.parametrize(
    "response",
    [
        build_error_response(500),
        build_model_response("Let me think."),
        build_model_response(LOOKUP_PLAN | {"sql": "DROP TABLE"}),
    ],
)
def test_generate_plan_raises_model_error_without_fallback(claude, ask_sample, response):
    claude.queue_responses(response)
    with pytest.raises(ModelError):
        ask_sample("What does Brindlemoor pay?")


def test_generate_plan_retries_transient_error(claude, ask_sample):
    claude.queue_responses(build_error_response(529), build_model_response(LOOKUP_PLAN))
    assert "$57,779" in ask_sample("What does Brindlemoor pay?").text
