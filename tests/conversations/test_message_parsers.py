import copy
import random

import pytest

from conversations.encoding.text import sanitize_json
from conversations.exceptions import InvalidInputError
from conversations.parsers.messages.parser import parse_messages
from conversations.parsers.otlp.messages import MessageReader
from conversations.parsers.transcripts import read_chat, read_transcript
from tests.support.mutation import mutate_value
from tests.support.provider_messages import (
    ARGUMENTS,
    MESSAGES_BY_FORMAT,
    QUESTION,
    REPLY,
    REPRS_BY_FORMAT,
    RESULT_JSON,
    THOUGHT,
)

USER_MESSAGE = {"role": "user", "content": QUESTION}
REPLY_MESSAGE = {"role": "assistant", "content": REPLY}
UNKNOWN_PART = {"type": "hologram", "frames": 3}


def read_turn(*messages):
    [turn] = read_chat({"messages": list(messages)}, "shop")
    return turn


def list_contents(turn):
    return [message.content for message in turn.messages]


def list_tool_calls(turn):
    return [(step.name, step.input, step.output) for step in turn.trace.steps if step.type == "tool_call"]


@pytest.mark.parametrize("name", MESSAGES_BY_FORMAT)
def test_read_chat_gives_same_turn_for_every_format(name):
    turn = read_turn(*MESSAGES_BY_FORMAT[name])
    assert list_contents(turn) == [QUESTION, REPLY]
    assert list_tool_calls(turn) == [("fees", ARGUMENTS, RESULT_JSON)]
    assert [step.type for step in turn.trace.steps] == ["llm_call", "tool_call", "llm_call"]
    assert turn.trace.gaps == []


@pytest.mark.parametrize("name", sorted(MESSAGES_BY_FORMAT.keys() - {"sharegpt"}))
def test_parse_messages_separates_reasoning_from_text(name):
    messages = parse_messages(MESSAGES_BY_FORMAT[name], "")
    assert [message.reasoning for message in messages if message.reasoning] == [THOUGHT]
    assert [message.text for message in messages if message.text] == [QUESTION, RESULT_JSON, REPLY]


@pytest.mark.parametrize("name", REPRS_BY_FORMAT)
def test_message_reader_parses_reprs(name):
    messages = MessageReader().parse_messages(REPRS_BY_FORMAT[name], "assistant")
    assert [(message.role, message.text) for message in messages] == [
        ("user", QUESTION),
        ("assistant", ""),
        ("tool", RESULT_JSON),
        ("assistant", REPLY),
    ]
    assert messages[1].calls == (("c1", "fees", ARGUMENTS),)
    assert messages[2].call_id == "c1"


def test_read_chat_keeps_text_that_looks_like_repr_or_parts():
    texts = [REPRS_BY_FORMAT["langchain"][0], '[{"type": "text", "text": "a"}]']
    assert list_contents(read_turn(*({"role": "user", "content": text} for text in texts))) == texts


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "content": None, "refusal": "No."},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
        {"type": "ai", "content": "", "additional_kwargs": {"refusal": "No."}},
    ],
)
def test_refusal_is_the_reply(message):
    assert list_contents(read_turn(USER_MESSAGE, message)) == [QUESTION, "No."]
    assert [output.text for output in MessageReader().parse_response(message)] == ["No."]


@pytest.mark.parametrize(
    "messages",
    [
        [{"type": "mcp_call", "id": "c1", "name": "fees", "arguments": "{}", "output": "45"}, REPLY_MESSAGE],
        [
            {
                "role": "model",
                "parts": [
                    {"executableCode": {"code": "print(45)"}},
                    {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "45"}},
                    {"text": REPLY},
                ],
            }
        ],
        [
            {
                "role": "assistant",
                "parts": [
                    {"type": "server_tool_call", "id": "c1", "name": "search", "server_tool_call": {"type": "search"}},
                    {"type": "server_tool_call_response", "id": "c1", "server_tool_call_response": "45"},
                    {"type": "text", "content": REPLY},
                ],
            }
        ],
    ],
    ids=["openai responses", "gemini", "genai"],
)
def test_provider_run_tool_is_a_step_before_the_reply(messages):
    turn = read_turn(USER_MESSAGE, *messages)
    assert list_contents(turn) == [QUESTION, REPLY]
    assert [output for *_, output in list_tool_calls(turn)] == ["45"]
    assert len(parse_messages(messages, "")[0].provider_calls) == 1


def test_read_chat_declares_gap_for_provider_run_tool_without_result():
    turn = read_turn(USER_MESSAGE, {"type": "web_search_call", "id": "w", "action": {"query": "fee"}}, REPLY_MESSAGE)
    assert list_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.gaps == ["the result of web_search was not recorded"]


@pytest.mark.parametrize(
    "messages",
    [
        [{"role": "assistant", "content": "Let me look.", "phase": "commentary"}],
        [{"role": "assistant", "content": "Let me look."}, *MESSAGES_BY_FORMAT["openai responses"][2:4]],
    ],
    ids=["commentary", "text before a call item"],
)
def test_read_chat_keeps_progress_note_out_of_the_replies(messages):
    turn = read_turn(USER_MESSAGE, *messages, REPLY_MESSAGE)
    assert list_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.steps[0].text == "Let me look."


@pytest.mark.parametrize(
    "result",
    [
        {"role": "user", "content": [{"toolResult": {"content": [{"text": "down"}], "status": "error"}}]},
        {"role": "tool", "content": [{"type": "tool-result", "output": {"type": "error-text", "value": "down"}}]},
        {"type": "tool", "content": "down", "status": "error"},
    ],
)
def test_read_chat_marks_failed_tool_result(result):
    turn = read_turn(USER_MESSAGE, MESSAGES_BY_FORMAT["openai chat"][1], result, REPLY_MESSAGE)
    assert turn.trace.steps[1].error == "down"


@pytest.mark.parametrize("part", [UNKNOWN_PART, {"hologram": {"frames": 3}}])
def test_unknown_part_is_a_named_gap_without_text(part):
    message, reader = {"role": "user", "content": [{"type": "text", "text": QUESTION}, part]}, MessageReader()
    turn = read_turn(message, REPLY_MESSAGE)
    assert list_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.gaps == ["a user message holds a part of an unknown type (hologram)"]
    assert [parsed.text for parsed in reader.parse_request([message])] == [QUESTION]
    assert reader.gaps == {"a message holds a part of an unknown type (hologram)"}


def test_message_reader_declares_gap_for_unknown_item_between_messages():
    reader = MessageReader()
    reader.parse_request([USER_MESSAGE, UNKNOWN_PART])
    assert reader.gaps == {"a message holds a part of an unknown type (hologram)"}


@pytest.mark.parametrize(
    ("message", "error_pattern"),
    [
        ({"role": "assistant", "content": [UNKNOWN_PART]}, r"only parts of an unknown type \(hologram\)"),
        ({"role": "user", "content": [{"type": "text", "words": "Hi"}]}, "text with the keys type, words"),
        ({"role": "user", "body": "Hi"}, "has no content; its keys are .*body"),
        ({"role": "narrator", "content": "Hi"}, "role: found 'narrator'"),
        (UNKNOWN_PART, "role: found 'hologram'"),
    ],
)
def test_read_chat_refuses_message_that_it_cannot_read(message, error_pattern):
    with pytest.raises(InvalidInputError, match=rf"messages\[1\].*{error_pattern}"):
        read_turn(USER_MESSAGE, message)


@pytest.mark.parametrize(
    "record",
    [
        {"system": "Be brief.", "conversations": MESSAGES_BY_FORMAT["sharegpt"]},
        {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": MESSAGES_BY_FORMAT["gemini"]},
        {"system": [{"text": "Be brief."}], "messages": MESSAGES_BY_FORMAT["bedrock"]},
        {"instructions": "Be brief.", "input": [USER_MESSAGE], "output": MESSAGES_BY_FORMAT["openai responses"][1:]},
        {"instructions": "Be brief.", "input": QUESTION, "output": MESSAGES_BY_FORMAT["openai responses"][1:]},
    ],
)
def test_read_transcript_finds_prompt_and_messages_of_request_body(record):
    [turn] = read_transcript(record, "shop")
    assert list_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.system_prompt == "Be brief."


@pytest.mark.parametrize("name", MESSAGES_BY_FORMAT)
def test_parsers_read_or_explain_mutated_messages(name):
    rng, error_count = random.Random(name), 0
    for _ in range(200):
        messages = mutate_value(copy.deepcopy(MESSAGES_BY_FORMAT[name]), rng)
        for output in MessageReader().parse_response(sanitize_json(messages)):
            assert isinstance(output.text, str)
        try:
            read_chat({"messages": messages}, "shop")
        except InvalidInputError:
            error_count += 1
    assert 0 < error_count < 200


@pytest.mark.parametrize("name", REPRS_BY_FORMAT)
def test_message_reader_returns_storable_text_for_mutated_repr(name):
    rng = random.Random(name)
    for _ in range(500):
        text = rng.choice(REPRS_BY_FORMAT[name])
        index = rng.randrange(len(text))
        insertion = rng.choice(["", "'", "(" * 300, "\\ud800", "\\x00", "**", "<", ",", "1e999", "9" * 5000, "b'a'"])
        for message in MessageReader().parse_messages(text[:index] + insertion + text[index + 1 :], "user"):
            assert b"\0" not in message.text.encode()
