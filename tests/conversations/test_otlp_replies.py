"""Tests of which model call gives a turn its reply, prompt and question. All spans are invented."""

import json

import pytest

from conversations.parsers.otlp.identifiers import get_agent_name
from conversations.schemas import UNCERTAIN_REPLY_GAP
from evaluation.checks.results import Result
from rationale.explainers.llm import ClaudeExplainer
from rationale.explainers.rules import KeylessExplainer
from tests.factories import build_turn_spec, collect_all_evidence, run_check
from tests.support import span_shapes as shapes
from tests.support.parsed_turns import filter_steps, list_message_contents, list_tool_calls, parse_turn
from tests.support.span_conventions import INITIAL_MESSAGES, build_vercel_spans, flatten_attributes
from tests.support.span_shapes import TITLE, TOOL_EXCHANGE, build_raw_call_attributes, build_sequential_spans
from tests.support.spans import (
    DEFAULT_TRACE_ID,
    QUESTION,
    REPLY,
    build_agent_attributes,
    build_message,
    build_span,
    build_tool_attributes,
    build_tool_call_part,
    encode_attributes,
)
from tests.support.spans import build_chat_attributes as build_call
from tests.support.turns import PROMPT

ANSWER = build_call([QUESTION], REPLY)
TRANSCRIPT = f"User: {QUESTION}\nAssistant: {REPLY}"
SUMMARY = "The visitor wants a tour, and was offered Tuesday."
TRAILING_CALLS = {
    "title": build_call([QUESTION], TITLE, system="Generate a concise title."),
    "title_in_user_message": build_call([f"Give this conversation a title:\n{QUESTION}"], TITLE, system=None),
    "title_in_other_language": build_call([TRANSCRIPT], "Besichtigung von 4B", system="Erfinde eine Überschrift."),
    "title_after_history": build_call([QUESTION, build_message("assistant", REPLY), "Name this chat."], TITLE),
    "title_as_tool_call": build_call([QUESTION], build_tool_call_part("Title"), system="Create a title."),
    "summary": build_call([TRANSCRIPT], SUMMARY, system="Summarize the conversation so far."),
    "follow_ups": build_call([TRANSCRIPT], '["Is parking included?"]', system="What might they ask next?"),
    "grader": build_call([f"Q: {QUESTION}\nA: {REPLY}"], '{"score": 5}', system="Rate the answer."),
}
LEADING_CALLS = {
    "router": build_call([QUESTION], "tours", system="Pick a team."),
    "structured_router": build_call([QUESTION], '{"team": "tours"}', system="Pick a team."),
    "tool_call_router": build_call([QUESTION], build_tool_call_part("Route"), system="Classify the request."),
    "rewriter": build_call([QUESTION], "Is 4B free on Monday?", system="Rewrite it as a standalone question."),
    "planner": build_call([QUESTION], "First, read the calendar.", system="Write a plan for the request."),
    "compaction": build_call(["User: Hi\nAssistant: Hello!"], "They said hello.", system="Summarize this chat."),
}


def list_purposes(turn):
    return [step.purpose for step in filter_steps(turn, "llm_call")]


def is_uncertain(turn):
    return any(gap.startswith(UNCERTAIN_REPLY_GAP) for gap in turn.trace.gaps)


@pytest.mark.parametrize("name", TRAILING_CALLS)
def test_trailing_side_call_gives_neither_reply_nor_prompt(name):
    turn = parse_turn(*build_sequential_spans(ANSWER, TRAILING_CALLS[name]))
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.system_prompt == PROMPT
    assert list_purposes(turn) == ["reply", "side"]
    assert turn.trace.gaps == []


@pytest.mark.parametrize(("name", "parent"), [*((name, 6) for name in TRAILING_CALLS), ("title", 2), ("summary", 2)])
def test_trailing_side_call_under_fewer_agent_spans_is_not_the_reply(name, parent):
    turn = parse_turn(
        build_span(1, None, 0, 9),
        build_span(2, 1, 1, 8, build_agent_attributes()),
        build_span(3, 2, 1, 3, build_agent_attributes()),
        build_span(4, 3, 1, 2, ANSWER),
        build_span(5, parent, 5, 6, TRAILING_CALLS[name]),
        build_span(6, 1, 4, 7, build_agent_attributes()),
    )
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.system_prompt == PROMPT


@pytest.mark.parametrize("name", LEADING_CALLS)
def test_leading_side_call_gives_neither_question_nor_prompt(name):
    turn = parse_turn(*build_sequential_spans(LEADING_CALLS[name], ANSWER))
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.system_prompt == PROMPT
    assert list_purposes(turn) == ["side", "reply"]
    assert turn.trace.gaps == []


def test_user_request_for_title_is_answered_by_last_call():
    question = "Please write a title for my listing"
    calls = build_call([question], "copy", system="Pick a team."), build_call([question], "Sunny loft.")
    assert list_message_contents(parse_turn(*build_sequential_spans(*calls))) == [question, "Sunny loft."]


def test_rewritten_query_is_not_the_question():
    rewrite = build_call([QUESTION], "unit 4B tour Monday", system="Rewrite as a search query.")
    answer = build_call([f"Results for unit 4B tour Monday: Tuesday.\n{QUESTION}"], REPLY)
    assert list_message_contents(parse_turn(*build_sequential_spans(rewrite, answer))) == [QUESTION, REPLY]


def test_failed_answer_is_not_replaced_by_side_call():
    spans = build_sequential_spans(LEADING_CALLS["router"], build_call([QUESTION]), TRAILING_CALLS["title"])
    spans[2]["status"] = {"code": 2}
    assert list_message_contents(parse_turn(*spans)) == [QUESTION]


def test_side_call_in_own_wrapper_does_not_give_reply():
    def build_wrapper(output):
        return {"openinference.span.kind": "AGENT", "output.value": output}

    turn = parse_turn(
        *build_sequential_spans(build_wrapper(REPLY), build_wrapper(TITLE)),
        build_span(8, 2, 1.1, 1.4, ANSWER),
        build_span(9, 3, 2.1, 2.4, TRAILING_CALLS["title"]),
    )
    assert list_message_contents(turn) == [QUESTION, REPLY]


def test_title_call_in_own_trace_adds_no_message():
    turn = parse_turn(*build_sequential_spans(build_call([QUESTION], TITLE, system=shapes.TITLE_PROMPT)))
    assert turn.messages == []
    assert list_purposes(turn) == ["side"]


@pytest.mark.parametrize(
    ("request_text", "expected"), [("What might they ask next?", True), ("Observation: 4B is free.", False)]
)
def test_request_after_finished_answer_is_uncertain_unless_tool_result(request_text, expected):
    second_call = build_call([QUESTION, build_message("assistant", REPLY), request_text], "Is parking included?")
    assert is_uncertain(parse_turn(*build_sequential_spans(ANSWER, second_call))) is expected


def test_check_of_answer_is_not_the_likelier_reply():
    turn = parse_turn(*build_sequential_spans(ANSWER, build_call([REPLY], "safe", system="Is this harmful?")))
    assert list_message_contents(turn) == [QUESTION, REPLY]


def test_call_given_only_earlier_answer_does_not_give_question():
    assert list_message_contents(parse_turn(*build_ambiguous_spans()))[0] == QUESTION


def test_summary_call_in_own_trace_is_uncertain():
    assert is_uncertain(parse_turn(*build_sequential_spans(TRAILING_CALLS["summary"])))


def build_ambiguous_spans(root=shapes.SESSION):
    second_call = build_call([REPLY], "It costs $987 to see it on Tuesday.", system="Sei freundlich.")
    return build_sequential_spans(ANSWER, second_call, root=root)


def test_two_plausible_answers_give_gap():
    assert is_uncertain(parse_turn(*build_ambiguous_spans()))


@pytest.mark.parametrize("explainer", [KeylessExplainer(), ClaudeExplainer("some-model")], ids=["keyless", "model"])
def test_uncertain_reply_is_refused_without_finding(claude, explainer):
    outcome = explainer.explain_reply(collect_all_evidence(parse_turn(*build_ambiguous_spans()))[-1])
    assert outcome.reason.startswith(UNCERTAIN_REPLY_GAP)
    assert outcome.findings == []
    assert claude.requests == []


def test_uncertain_reply_fails_no_check():
    turn = build_turn_spec("Hi", steps=[], gaps=[UNCERTAIN_REPLY_GAP])
    assert run_check({"contains": "Tuesday"}, turn).result == Result.ERROR


def test_call_whose_text_is_retrieval_query_is_no_rival():
    query = "Wann ist 4B frei?"
    retrieval = {"openinference.span.kind": "RETRIEVER", "input.value": query, "output.value": "Tuesday."}
    rewrite = build_call([QUESTION], query, system="Formuliere um.")
    assert parse_turn(*build_sequential_spans(rewrite, retrieval, ANSWER)).trace.gaps == []


@pytest.mark.parametrize("output", [REPLY, json.dumps({"state": {"said": REPLY}})])
def test_wrapper_output_selects_call_and_its_prompt(output):
    turn = parse_turn(*build_ambiguous_spans({"openinference.span.kind": "CHAIN", "output.value": output}))
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.system_prompt == PROMPT
    assert turn.trace.gaps == []


def test_handoff_gives_first_question_and_last_prompt():
    triage = build_call([QUESTION], build_tool_call_part("transfer"), system="You greet visitors.")
    turn = parse_turn(*build_sequential_spans(triage, build_call(["The user wants a tour."], REPLY)))
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.system_prompt == PROMPT
    assert list_purposes(turn) == ["handoff", "reply"]


def test_sub_agent_whose_answer_is_returned_gives_prompt():
    turn = parse_turn(
        *build_sequential_spans(
            build_call([QUESTION], build_tool_call_part(), system="Delegate."),
            build_tool_attributes(result=REPLY),
            root=build_agent_attributes(**{"output.value": REPLY}),
        ),
        build_span(9, 3, 2.1, 2.4, build_call(["Find a slot."], REPLY)),
    )
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.system_prompt == PROMPT


def test_steps_name_their_parents():
    turn = parse_turn(*shapes.build_continued_spans())
    root, first_call, tool_call, last_call = turn.trace.steps
    assert [step.parent_span_id for step in (root, first_call, last_call)] == ["", root.span_id, root.span_id]
    assert tool_call.parent_span_id == first_call.span_id


def test_interrupt_is_no_error_and_no_gap():
    turn = parse_turn(*shapes.build_interrupted_spans())
    [tool_call] = filter_steps(turn, "tool_call")
    assert list_message_contents(turn) == [QUESTION]
    assert tool_call.error == ""
    assert tool_call.attributes["interrupted"] is True
    assert turn.trace.gaps == []


@pytest.mark.parametrize(
    "run_input",
    ['{"resume": "yes", "goto": []}', None, json.dumps([build_message("user", QUESTION), *TOOL_EXCHANGE[1:]])],
    ids=["command", "no_input", "messages"],
)
def test_resume_does_not_repeat_question(run_input):
    assert list_message_contents(parse_turn(*shapes.build_resumed_spans(run_input))) == [REPLY]


def test_resume_value_is_history():
    assert parse_turn(*shapes.build_resumed_spans()).trace.history[-1].content == "yes"


def test_resume_with_next_user_message_is_new_question():
    spans = shapes.build_resumed_spans(json.dumps({"resume": QUESTION, "goto": []}), [QUESTION])
    assert list_message_contents(parse_turn(*spans)) == [QUESTION, REPLY]


def test_prefetched_tool_result_is_no_resume():
    assert list_message_contents(parse_turn(*shapes.build_resumed_spans(QUESTION))) == [QUESTION, REPLY]


def test_continuation_within_trace_has_no_gap():
    turn = parse_turn(*shapes.build_continued_spans())
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert list_tool_calls(turn) == [("open_slots", {}, "Tuesday 10:30")]
    assert turn.trace.gaps == []


@pytest.mark.parametrize(
    "parameters", [{"previous_response_id": "resp_0"}, {"conversation": "conv_1"}, {"prompt": {"id": "pmpt_1"}}]
)
def test_input_held_by_provider_is_gap(parameters):
    call = build_raw_call_attributes({"output": [shapes.build_response_item(REPLY)]}, **parameters)
    [gap] = parse_turn(*build_sequential_spans(call)).trace.gaps
    assert gap.startswith("the provider holds")


def test_provider_run_tool_is_step_and_keeps_reply():
    calls = [{"toolCallId": "1", "toolName": "web_search", "input": "{}", "providerExecuted": True}]
    values = {"ai.operationId": "ai.generateText.doGenerate", "ai.prompt.messages": json.dumps(INITIAL_MESSAGES)}
    values |= {"ai.response.text": REPLY, "ai.response.toolCalls": json.dumps(calls)}
    turn = parse_turn(build_span(1, None, 0, 1, values))
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.gaps == ["the result of web_search was not recorded"]


def test_hosted_tool_item_is_step_and_keeps_reply():
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"query": "4B"}}
    items = [shapes.build_response_item("Let me look."), search, shapes.build_response_item(REPLY)]
    turn = parse_turn(build_span(1, None, 0, 1, build_raw_call_attributes({"output": items})))
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert [name for name, _, _ in list_tool_calls(turn)] == ["web_search"]


@pytest.mark.parametrize(
    ("text", "reasoning", "reply"),
    [
        (f"<think>$60?</think>\n\n{REPLY}", "<think>$60?</think>", [REPLY]),
        (f"$60?\n</think>\n{REPLY}", "$60?\n</think>", [REPLY]),
        ("<think>$60? Or", "<think>$60? Or", []),
        ("Models write <think> tags.", "", ["Models write <think> tags."]),
    ],
)
def test_think_block_is_in_step_and_not_in_reply(text, reasoning, reply):
    turn = parse_turn(*build_sequential_spans(build_call([QUESTION], text), root={"output.value": text}))
    assert list_message_contents(turn) == [QUESTION, *reply]
    assert filter_steps(turn, "llm_call")[0].text == reasoning


def test_refusal_is_reply():
    call = build_raw_call_attributes({"choices": [{"message": {"role": "assistant", "refusal": "I cannot."}}]})
    turn = parse_turn(*build_sequential_spans(call | {"llm.output_messages.0.message.role": "assistant"}))
    assert list_message_contents(turn) == [QUESTION, "I cannot."]
    assert turn.trace.gaps == []


@pytest.mark.parametrize(
    "build_chunk",
    [
        lambda text: text,
        lambda text: {"content": text},
        lambda text: {"type": "AIMessageChunk", "content": text, "id": "run-1"},
        lambda text: {"choices": [{"delta": {"content": text}}]},
    ],
)
def test_chunks_are_joined(build_chunk):
    call = build_raw_call_attributes([build_chunk(text) for text in (REPLY[:9], REPLY[9:20], REPLY[20:])])
    assert list_message_contents(parse_turn(*build_sequential_spans(call))) == [QUESTION, REPLY]


def test_stream_record_merges_with_its_request():
    turn = parse_turn(*shapes.build_streamed_spans())
    assert list_purposes(turn) == ["reply"]
    assert turn.trace.gaps == []


def test_duplicate_that_starts_before_its_ancestor_is_merged():
    chain = {"openinference.span.kind": "CHAIN"}
    turn = parse_turn(build_span(1, None, 1, 5, ANSWER), build_span(2, 1, 1, 4, chain), build_span(3, 2, 0, 3, ANSWER))
    assert list_purposes(turn) == ["reply"]


def test_request_builder_is_no_model_call():
    messages = json.dumps({"messages": [f"ChatMessage(role='user', text='{QUESTION}')"]})
    builder = {"openinference.span.kind": "LLM", "input.value": messages, "output.value": messages}
    turn = parse_turn(*build_sequential_spans(builder, ANSWER))
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert list_purposes(turn) == ["reply"]


@pytest.mark.parametrize(
    "value", ["[Scrubbed due to 'session']", "[REDACTED]", "<masked>", "None", "undefined", "***", "{session_id}"]
)
def test_placeholder_is_no_conversation_id_or_end_user(value):
    turn = parse_turn(*build_sequential_spans(ANSWER, root={"session.id": value, "user.id": value}))
    assert turn.conversation == DEFAULT_TRACE_ID
    assert turn.end_user == ""


@pytest.mark.parametrize("value", ["hidden-valley-7", "[42]", "nonesuch", "0"])
def test_unusual_conversation_id_is_kept(value):
    assert parse_turn(*build_sequential_spans(ANSWER, root={"session.id": value})).conversation == value


def test_scrubbed_reply_is_gap_and_no_message():
    call = build_call([QUESTION], "[Scrubbed due to 'password']") | {"logfire.scrubbed": "[]"}
    turn = parse_turn(*build_sequential_spans(call))
    assert list_message_contents(turn) == [QUESTION]
    assert turn.trace.gaps == ["some content was redacted by the sender"]


def test_vercel_context_gives_conversation_and_end_user():
    root, *children = build_vercel_spans()
    root["attributes"] = [pair for pair in root["attributes"] if "metadata" not in pair["key"]]
    context = flatten_attributes("ai.settings.context", {"chatId": "c-7", "userId": "ann"})
    root["attributes"] += encode_attributes(context)
    turn = parse_turn(root, *children)
    assert turn.conversation == "c-7"
    assert turn.end_user == "ann"


def test_langgraph_metadata_gives_end_user():
    root = shapes.SESSION | {"metadata": json.dumps({"thread_id": "c-1", "user_id": 17})}
    assert parse_turn(*build_sequential_spans(ANSWER, root=root)).end_user == "17"


@pytest.mark.parametrize(("service_name", "expected"), [("unknown_service:python", "shop"), ("tours", "tours")])
def test_get_agent_name_uses_phoenix_project_for_default_service(service_name, expected):
    assert get_agent_name({"service.name": service_name, "openinference.project.name": "shop"}) == expected


def test_status_text_beside_the_model_answer_in_an_envelope_is_uncertain():
    envelope = json.dumps({"message": "ok", "payload": {"body": REPLY}})
    root = build_span(1, None, 0, 9, {"openinference.span.kind": "AGENT", "output.value": envelope})
    assert is_uncertain(parse_turn(root, build_span(2, 1, 1, 8, ANSWER)))
