"""Invented traces in which the reply is not simply the last model call's text."""

import json

from tests.support.span_conventions import INITIAL_MESSAGES, flatten_attributes
from tests.support.spans import (
    QUESTION,
    REPLY,
    build_agent_attributes,
    build_chat_attributes,
    build_message,
    build_span,
    build_tool_attributes,
    build_tool_call_part,
    build_tool_result_message,
)

SESSION = {"session.id": "c-1"}
RESUMED_TRACE_ID = "ef" * 15 + "01"
TITLE, TITLE_PROMPT = "Tour of unit 4B", "Write a title for this chat. " + "Keep it plain and neutral. " * 10
TOOL_EXCHANGE = [QUESTION, build_message("assistant", build_tool_call_part()), build_tool_result_message()]


def build_sequential_spans(*calls, root=SESSION):
    """Return a plain root span and one child for each of `calls`, which are attributes."""
    children = [build_span(index + 2, 1, index + 1, index + 1.5, values) for index, values in enumerate(calls)]
    return [build_span(1, None, 0, len(calls) + 1, root), *children]


def build_side_call_spans():
    tools = {"gen_ai.tool.definitions": json.dumps([{"name": "pick_team"}])}
    return build_sequential_spans(
        build_chat_attributes([QUESTION], "tours", system="Pick a team.", **tools),
        build_chat_attributes([QUESTION], REPLY, **{"gen_ai.request.temperature": 0.2}),
        build_chat_attributes([f"user: {QUESTION}"], TITLE, system=TITLE_PROMPT),
    )


def build_raw_call_attributes(response, messages=INITIAL_MESSAGES, **parameters):
    """Return an OpenInference model call whose output is only the provider's JSON."""
    return {
        "openinference.span.kind": "LLM",
        "llm.invocation_parameters": json.dumps(parameters),
        "output.value": json.dumps(response),
        **flatten_attributes("llm.input_messages", [{"message": message} for message in messages]),
    }


def build_response_item(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def build_continued_spans():
    """Return two calls, of which the second sends only a tool result and names the first one's response."""
    request = {"type": "function_call", "call_id": "call-1", "name": "open_slots", "arguments": "{}"}
    result = {"role": "tool", "tool_call_id": "call-1", "content": "Tuesday 10:30"}
    answer = {"id": "resp_2", "output": [build_response_item("One moment."), build_response_item(REPLY)]}
    return build_sequential_spans(
        build_raw_call_attributes({"id": "resp_1", "output": [request]}),
        build_raw_call_attributes(answer, [INITIAL_MESSAGES[0], result], previous_response_id="resp_1"),
    )


def build_streamed_spans():
    """Return a call that ends when its stream opens, and the record of the response that follows."""
    return [
        build_span(1, None, 0, 5, SESSION),
        build_span(2, 1, 1, 2, build_chat_attributes([QUESTION], tokens=None)),
        build_span(3, 1, 3, 3, build_chat_attributes([QUESTION], f"<think>Monday?</think>{REPLY}")),
    ]


def build_chunk_spans():
    chunks = [{"choices": [{"delta": {"content": text}}]} for text in (REPLY[:9], REPLY[9:])]
    return build_sequential_spans(build_raw_call_attributes(chunks))


def build_interrupted_spans():
    events = [("exception", {"exception.type": "langgraph.errors.GraphInterrupt", "exception.message": "Go on?"})]
    return [
        build_span(1, None, 0, 5, build_agent_attributes()),
        build_span(2, 1, 1, 2, build_chat_attributes([QUESTION], build_tool_call_part())),
        build_span(3, 1, 2, 3, build_tool_attributes(result=None), events=events, status={"code": 2}),
    ]


def build_resumed_spans(run_input='{"resume": "yes", "goto": []}', inputs=TOOL_EXCHANGE):
    root = build_agent_attributes(**({"input.value": run_input} if run_input else {}))
    return [
        build_span(1, None, 10, 15, root, trace=RESUMED_TRACE_ID),
        build_span(2, 1, 11, 12, build_tool_attributes(), trace=RESUMED_TRACE_ID),
        build_span(3, 1, 13, 14, build_chat_attributes(inputs, REPLY), trace=RESUMED_TRACE_ID),
    ]


SHAPE_BUILDERS = [
    build_side_call_spans,
    build_continued_spans,
    build_streamed_spans,
    build_chunk_spans,
    build_interrupted_spans,
    build_resumed_spans,
]
