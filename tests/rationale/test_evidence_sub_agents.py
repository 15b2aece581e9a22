"""A sub-agent's answer is checked against what that sub-agent saw. All spans are invented."""

import json

import pytest

from conversations.parsers.otlp.assemble import assemble_turn
from conversations.parsers.otlp.decode import decode_json
from rationale.explainers.rules import KeylessExplainer
from tests.factories import build_evidence_turn, collect_all_evidence
from tests.support import spans

QUESTION = "How long is the warranty?"


def build_delegating_turn(answer, result=None, sub_agent_input=QUESTION):
    """Return a turn whose tool calls a model that says `answer`, and returns `result` or that answer."""
    result, call = result or answer, spans.build_tool_call_part("ask_policy", arguments="{}")
    history = [QUESTION, spans.build_message("assistant", call), spans.build_tool_result_message(result)]
    sub_agent_call = spans.build_chat_attributes([sub_agent_input], answer, system="The warranty is 24 months.")
    request = spans.build_export_request(
        [
            spans.build_span(1, None, 0, 9, spans.build_agent_attributes("c")),
            spans.build_span(2, 1, 1, 2, spans.build_chat_attributes([QUESTION], call, system="Help.")),
            spans.build_span(3, 1, 3, 6, spans.build_tool_attributes("ask_policy", arguments="{}", result=result)),
            spans.build_span(4, 3, 4, 5, sub_agent_call),
            spans.build_span(5, 1, 7, 8, spans.build_chat_attributes(history, f"I asked. {answer}", system="Help.")),
        ]
    )
    return assemble_turn(decode_json(request).spans, "tests")


def explain_last_reply(*turns):
    return KeylessExplainer().explain_reply(collect_all_evidence(*turns)[-1])


@pytest.mark.parametrize("result", [None, json.dumps({"answer": "It lasts 36 months."})])
def test_value_invented_by_sub_agent_is_unsupported(result):
    outcome = explain_last_reply(build_delegating_turn("It lasts 36 months.", result))
    assert outcome.unsupported == ["36 months"]
    assert outcome.driver == "model"


@pytest.mark.parametrize("months", ["24 months", "48 months"])
def test_value_that_sub_agent_saw_is_found(months):
    turn = build_delegating_turn(f"It lasts {months}.", sub_agent_input="Laptops have 48 months. How long?")
    [line] = explain_last_reply(turn).receipt
    assert (line.status, line.sources[0].source, line.sources[0].part) == ("found", "llm_call", "input")


def test_result_with_data_beside_the_model_answer_stays_evidence():
    turn = build_delegating_turn("It lasts 36 months.", json.dumps({"text": "It lasts 36 months.", "months": 36}))
    assert explain_last_reply(turn).unsupported == []


def test_sub_agent_answer_in_later_history_is_not_evidence():
    later_turn = build_evidence_turn("Yes, 36 months.", history=[{"role": "tool", "content": "It lasts 36 months."}])
    assert explain_last_reply(build_delegating_turn("It lasts 36 months."), later_turn).unsupported == ["36 months"]
