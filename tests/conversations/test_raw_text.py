"""Tests of structure that traces and files hold as plain text or under unknown names. All data is invented."""

import json
import random

import pytest

from conversations.ingestion.file_import import import_files
from conversations.ingestion.service import record_turns
from conversations.models import Conversation
from conversations.parsers.messages.raw_text import RAW_QUESTION_GAP, RAW_REPLY_GAP
from conversations.parsers.otlp.unread_steps import TEXT_TOOL_REQUEST_GAP, UNKNOWN_SPAN_GAP
from conversations.parsers.transcripts import read_transcript
from conversations.schemas import UNCERTAIN_REPLY_GAP
from tests.support.parsed_turns import list_message_contents, list_tool_calls, parse_turn
from tests.support.span_shapes import build_sequential_spans
from tests.support.spans import QUESTION, REPLY, build_message
from tests.support.spans import build_chat_attributes as build_call

TAGGED_CALL = '<tool_call>\n{"name": "open_slots", "arguments": {"unit": "4B"}}\n</tool_call>'
TAGGED_RESULT = '<tool_response>\n{"name": "open_slots", "content": "Tuesday"}\n</tool_response>'
TOOL_CALL = ("open_slots", {"unit": "4B"}, "Tuesday")
ACTION = 'Thought: Check the calendar.\nAction: open_slots\nAction Input: {"unit": "4B"}'
RAW_REPLIES = [
    ACTION,
    "Thought: Done.\nCode:\n```py\nfinal_answer(slots[0])\n```",
    "<tool_call>open_slots(4B)</tool_call>",
    '<functioncall> {"name": "open_slots"}',
    '[TOOL_CALLS] [{"name": "open_slots"}]',
    "```tool_code\nopen_slots()\n```",
    "Tuesday.<|im_end|>",
    "assistant: Tuesday.",
    '{"name": "open_slots", "parameters": {}}',
    '{"generation": "Tuesday.", "stop_reason": "stop"}',
]
PLAIN_REPLIES = [
    "Add both fees.\nFinal Answer: $45",
    "Status: open\nAction: Refund\nOwner: Ana",
    "The template ends with `<|im_end|>`.",
    f"A call looks like this:\n```\n{TAGGED_CALL}\n```",
    '{"name": "Ana", "role": "manager"}',
]


def read_file_turn(*messages):
    [turn] = read_transcript({"messages": list(messages)}, "shop")
    return turn


def parse_calls(*attributes):
    return parse_turn(*build_sequential_spans(*attributes))


@pytest.fixture(params=["trace", "file"])
def parse_exchange(request):
    def parse_texts(question, reply):
        if request.param == "trace":
            return parse_calls(build_call([question], reply))
        return read_file_turn(build_message("user", question), build_message("assistant", reply))

    return parse_texts


@pytest.mark.parametrize(
    "completion",
    [
        f"Thought: I have the slot.\nFinal Answer: {REPLY}",
        f"I now know the final answer\nFinal Answer:\n{REPLY}",
        f"Thought: No tool is needed.\nAnswer: {REPLY}",
        f'Thought: Done.\n\nCode:\n```py\nfinal_answer("""{REPLY}""")\n```<end_code>',
    ],
)
def test_scratchpad_is_no_part_of_reply(parse_exchange, completion):
    turn = parse_exchange(QUESTION, completion)
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.gaps == []


@pytest.mark.parametrize("reply", RAW_REPLIES)
def test_unparsed_markup_makes_reply_uncertain(parse_exchange, reply):
    assert parse_exchange(QUESTION, reply).trace.gaps == [RAW_REPLY_GAP]


@pytest.mark.parametrize("reply", PLAIN_REPLIES)
def test_reply_that_resembles_markup_is_unchanged(parse_exchange, reply):
    turn = parse_exchange(QUESTION, reply)
    assert list_message_contents(turn) == [QUESTION, reply]
    assert turn.trace.gaps == []


@pytest.mark.parametrize("question", ["[INST] Is 4B free? [/INST]", "system: Be brief.\nuser: Hi", TAGGED_RESULT])
def test_raw_question_stays_text_and_makes_reply_uncertain(parse_exchange, question):
    turn = parse_exchange(question, REPLY)
    assert list_message_contents(turn) == [question, REPLY]
    assert turn.trace.gaps == [RAW_QUESTION_GAP]


def test_random_markup_always_gives_turn(parse_exchange):
    generator = random.Random(1)
    tokens = [*RAW_REPLIES, TAGGED_CALL, "<tool_call>", "\nfinal_answer(", '"\\ud800"', ")", "Thought:", "```", "[1]"]
    for _ in range(100):
        reply = "".join(generator.choices(tokens, k=4))
        assert list_message_contents(parse_exchange(QUESTION, reply))[0] == QUESTION


def test_tagged_call_in_file_is_tool_step():
    texts = [("human", QUESTION), ("gpt", TAGGED_CALL), ("tool", TAGGED_RESULT), ("gpt", REPLY)]
    turn = read_file_turn(*({"from": role, "value": text} for role, text in texts))
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert list_tool_calls(turn) == [TOOL_CALL]


def test_tagged_call_in_trace_is_tool_step():
    history = [QUESTION, build_message("assistant", TAGGED_CALL), {"role": "tool", "content": TAGGED_RESULT}]
    turn = parse_calls(build_call([QUESTION], TAGGED_CALL), build_call(history, REPLY))
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert list_tool_calls(turn) == [TOOL_CALL]


def test_text_tool_request_without_span_is_gap():
    history = [QUESTION, build_message("assistant", ACTION), "Observation: Tuesday"]
    turn = parse_calls(build_call([QUESTION], ACTION), build_call(history, REPLY))
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.gaps == [TEXT_TOOL_REQUEST_GAP]


@pytest.mark.parametrize(
    "template", ["system: Be brief.\nuser: Hi\nassistant: Hello\nuser: {}", "System: Be brief.\n\nHuman: {}\n\nAI:"]
)
def test_prompt_with_role_prefixes_is_split(template):
    turn = parse_calls({"gen_ai.prompt": template.format(QUESTION), "gen_ai.completion": REPLY})
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.system_prompt == "Be brief."


def test_retrieval_template_is_history():
    template = f"Context: 4B is free on Tuesday.\n\nQuestion: {QUESTION}\nAnswer:"
    turn = parse_calls(build_call([template], REPLY))
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert [entry.content for entry in turn.trace.history] == [template]


@pytest.mark.parametrize("is_trace", [True, False])
def test_attached_document_is_history(is_trace):
    document = {"type": "document", "source": {"type": "text", "data": "Tours are on Tuesday."}}
    message = {"role": "user", "content": [{"type": "text", "text": QUESTION}, document]}
    reply = build_message("assistant", REPLY)
    turn = parse_calls(build_call([message], REPLY)) if is_trace else read_file_turn(message, reply)
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert [entry.content for entry in turn.trace.history] == ["Tours are on Tuesday."]


@pytest.mark.parametrize(
    ("attributes", "expected_gaps"),
    [
        ({"acme.step.args": "4B", "acme.step.result": "Tuesday"}, [UNKNOWN_SPAN_GAP]),
        ({"input.value": "4B", "output.value": "Tuesday"}, [UNKNOWN_SPAN_GAP]),
        ({"url.query": "unit=4B", "http.response.status_code": 200, "db.query.text": "SELECT 1"}, []),
    ],
)
def test_unknown_span_with_input_and_output_is_gap(attributes, expected_gaps):
    assert parse_calls(attributes, build_call([QUESTION], REPLY)).trace.gaps == expected_gaps


def test_unknown_convention_with_messages_gives_turn():
    request = json.dumps({"messages": [{"role": "user", "content": QUESTION}]})
    turn = parse_calls({"acme.input_json": request, "acme.output_json": json.dumps({"text": REPLY})})
    assert list_message_contents(turn) == [QUESTION, REPLY]


def test_spring_ai_tool_span_is_tool_step():
    values = {"definition.name": "open_slots", "call.arguments": '{"unit": "4B"}', "call.result": "Tuesday"}
    tool = {f"spring.ai.tool.{key}": value for key, value in values.items()}
    assert list_tool_calls(parse_calls(tool, build_call([QUESTION], REPLY))) == [TOOL_CALL]


def test_genkit_spans_give_turn():
    def build_model_attributes(*messages):
        request, response = json.dumps({"messages": messages[:-1]}), json.dumps({"message": messages[-1]})
        return {"genkit:metadata:subtype": "model", "genkit:input": request, "genkit:output": response}

    messages = [
        {"role": "user", "content": [{"text": QUESTION}]},
        {"role": "model", "content": [{"toolRequest": {"name": "open_slots", "ref": "0", "input": {"unit": "4B"}}}]},
        {"role": "tool", "content": [{"toolResponse": {"name": "open_slots", "ref": "0", "output": "Tuesday"}}]},
        {"role": "model", "content": [{"text": REPLY}]},
    ]
    turn = parse_calls(build_model_attributes(*messages[:2]), build_model_attributes(*messages))
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert list_tool_calls(turn) == [TOOL_CALL]


@pytest.mark.parametrize("options", [{}, {"system": "Tenez le registre."}], ids=["same_prompt", "other_prompt"])
def test_further_request_keeps_first_answer_as_uncertain(options):
    history = [QUESTION, build_message("assistant", REPLY), "En une phrase."]
    turn = parse_calls(build_call([QUESTION], REPLY), build_call(history, "Une visite est prévue.", **options))
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.gaps[0].startswith(UNCERTAIN_REPLY_GAP)


def test_second_question_with_tool_call_does_not_answer_first():
    history = [QUESTION, build_message("assistant", REPLY), "And 5C?"]
    exchange = [build_message("assistant", TAGGED_CALL), {"role": "tool", "content": TAGGED_RESULT}]
    turn = parse_calls(
        build_call([QUESTION], REPLY), build_call(history, TAGGED_CALL), build_call(history + exchange, "5C is let.")
    )
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.gaps[0].startswith(UNCERTAIN_REPLY_GAP)


def test_gemini_content_without_role_is_question():
    turn = read_file_turn({"parts": [{"text": QUESTION}]}, {"role": "model", "parts": [{"text": REPLY}]})
    assert list_message_contents(turn) == [QUESTION, REPLY]


@pytest.mark.parametrize("layout", ["lines", "array", "encoded"])
def test_import_files_groups_rows_that_hold_whole_messages(db, tmp_path, layout):
    encode_message = json.dumps if layout == "encoded" else dict
    rows = [
        {"session_id": session, "message": encode_message({"type": role, "data": {"content": f"{role} {session}"}})}
        for role in ("human", "ai")
        for session in "ab"
    ]
    path = tmp_path / "history.json"
    path.write_text(json.dumps(rows) if layout == "array" else "\n".join(map(json.dumps, rows)))
    import_files([path], "shop")
    messages = Conversation.objects.get(external_id="b").messages.order_by("external_id")
    assert list(messages.values_list("role", "content")) == [("user", "human b"), ("assistant", "ai b")]


def test_record_turns_accepts_transcript_stored_without_markup_gap(db):
    turn = read_file_turn(build_message("user", QUESTION), build_message("assistant", ACTION))
    record_turns([turn.model_copy(update={"trace": turn.trace.model_copy(update={"gaps": []})})])
    assert record_turns([turn]).message_count == 0
