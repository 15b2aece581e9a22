"""Tests of decoding spans and assembling them into a turn, without a database."""

import json

import pytest

from conversations.parsers.otlp.assemble import assemble_turn
from conversations.parsers.otlp.decode import decode_protobuf
from tests.support.parsed_turns import filter_steps, list_message_contents, list_tool_calls, parse_turn
from tests.support.span_conventions import (
    build_event_spans,
    build_google_adk_spans,
    build_langfuse_spans,
    build_langsmith_spans,
    build_mlflow_spans,
    build_openinference_spans,
    build_openllmetry_spans,
    build_vercel_spans,
    flatten_attributes,
)
from tests.support.spans import (
    DEFAULT_TRACE_ID,
    QUESTION,
    REPLY,
    RESULT,
    build_agent_attributes,
    build_chat_attributes,
    build_export_request,
    build_message,
    build_span,
    build_tool_attributes,
    build_tool_call_part,
    build_tool_result_message,
    build_turn_spans,
    encode_protobuf,
)
from tests.support.turns import PROMPT

ERROR_STATUS = {"code": 2, "message": "timed out"}


def sum_tokens(turn):
    return sum((step.input_tokens or 0) + (step.output_tokens or 0) for step in turn.trace.steps)


@pytest.mark.parametrize(
    "build_spans",
    [
        build_turn_spans,
        build_openinference_spans,
        build_openllmetry_spans,
        build_vercel_spans,
        build_google_adk_spans,
        build_event_spans,
        build_langfuse_spans,
        build_langsmith_spans,
        build_mlflow_spans,
    ],
)
def test_assemble_turn_is_same_for_every_convention_and_encoding(build_spans):
    turn = parse_turn(*build_spans())
    assert turn.conversation == "c-1"
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.system_prompt == PROMPT
    assert turn.messages[1].trace_id == DEFAULT_TRACE_ID
    assert [step.type for step in turn.trace.steps] == ["stage", "llm_call", "tool_call", "llm_call"]
    assert list_tool_calls(turn) == [("open_slots", {"unit": "4B"}, RESULT)]
    assert [step.model for step in filter_steps(turn, "llm_call")] == ["some-model"] * 2
    assert sum_tokens(turn) == 330
    assert turn.trace.gaps == []
    assert turn.trace.history == []
    assert assemble_turn(decode_protobuf(encode_protobuf(build_export_request(build_spans()))).spans, "leasing") == turn


def test_assemble_turn_reads_structured_messages_and_skips_reasoning():
    output = [
        build_message("assistant", {"type": "reasoning", "content": "Hmm."}, REPLY),
        build_message("assistant", "Another candidate."),
    ]
    attributes = build_chat_attributes([]) | {
        "gen_ai.input.messages": [build_message("user", QUESTION)],
        "gen_ai.output.messages": output,
    }
    assert list_message_contents(parse_turn(build_span(1, None, 0, 1, attributes))) == [QUESTION, REPLY]


def test_assemble_turn_puts_earlier_tool_calls_in_history_not_steps():
    history = [
        "yes",
        build_message("assistant", build_tool_call_part()),
        build_tool_result_message(),
        build_message("assistant", "Shall I book it?"),
    ]
    turn = parse_turn(build_span(1, None, 0, 1, build_chat_attributes([*history, "yes"], "Booked.")))
    assert list_message_contents(turn) == ["yes", "Booked."]
    assert list_tool_calls(turn) == []
    assert [entry.role for entry in turn.trace.history] == ["user", "assistant", "tool", "assistant"]


def test_assemble_turn_sorts_sparse_flattened_indexes_numerically():
    attributes = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": REPLY}
    for index in (10**15, 10, 2):
        attributes |= flatten_attributes(f"llm.input_messages.{index}.message", {"role": "user", "content": str(index)})
    turn = parse_turn(build_span(1, None, 0, 1, attributes))
    assert [entry.content for entry in turn.trace.history] == ["2", "10"]
    assert list_message_contents(turn)[0] == str(10**15)


@pytest.mark.parametrize("call_id", ["call-1", "its-other-id"])
def test_assemble_turn_takes_spanless_tool_result_from_next_user_input(call_id):
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": RESULT}]}
    turn = parse_turn(
        build_span(1, None, 0, 5),
        build_span(2, 1, 1, 2, build_chat_attributes([QUESTION], build_tool_call_part())),
        build_span(
            3,
            1,
            3,
            4,
            build_chat_attributes([QUESTION, build_message("assistant", build_tool_call_part()), result], REPLY),
        ),
    )
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert list_tool_calls(turn) == [("open_slots", {"unit": "4B"}, RESULT)]


def test_assemble_turn_pairs_repeated_call_ids_with_their_results():
    first_exchange, second_exchange = (
        [build_message("assistant", build_tool_call_part()), build_tool_result_message("first")],
        [build_message("assistant", build_tool_call_part()), build_tool_result_message("second")],
    )
    turn = parse_turn(
        build_span(1, None, 0, 9),
        build_span(2, 1, 1, 2, build_chat_attributes([QUESTION], build_tool_call_part())),
        build_span(3, 1, 3, 4, build_chat_attributes([QUESTION, *first_exchange], build_tool_call_part())),
        build_span(4, 1, 5, 6, build_chat_attributes([QUESTION, *first_exchange, *second_exchange], REPLY)),
    )
    assert [output for _, _, output in list_tool_calls(turn)] == ["first", "second"]


@pytest.mark.parametrize("repeat_count", [1, 2])
def test_assemble_turn_counts_call_once_if_next_input_gives_it_another_id(repeat_count):
    history = [QUESTION]
    for index in range(repeat_count):
        call_id = f"renumbered-{index}"
        history += [build_message("assistant", build_tool_call_part(call_id=call_id))]
        history += [build_tool_result_message(call_id=call_id)]
    request_span, tool_span, _, root_span = build_turn_spans()
    turn = parse_turn(request_span, tool_span, build_span(4, 1, 3, 4, build_chat_attributes(history, REPLY)), root_span)
    # Only one call has a span of its own. A second one was made in another trace.
    assert len(list_tool_calls(turn)) == repeat_count


@pytest.mark.parametrize(
    ("span_name", "expected_names"),
    [("handoff to billing", ["transfer_to_billing"]), ("write audit log", ["transfer_to_billing", "write audit log"])],
)
def test_assemble_turn_joins_anonymous_tool_span_only_to_call_with_like_name(span_name, expected_names):
    call = build_tool_call_part("transfer_to_billing", arguments="{}")
    turn = parse_turn(
        build_span(1, None, 0, 5, build_agent_attributes()),
        build_span(2, 1, 1, 2, build_chat_attributes([QUESTION], call)),
        build_span(3, 1, 2, 3, {"openinference.span.kind": "TOOL", "output.value": "done"}, name=span_name),
    )
    assert [step.name for step in filter_steps(turn, "tool_call")] == expected_names


def test_assemble_turn_orders_reply_before_next_question_with_millisecond_start_time():
    attributes = build_chat_attributes([QUESTION], REPLY)
    _, reply = parse_turn(build_span(1, None, 0, 1.0006, attributes)).messages
    next_question, _ = parse_turn(build_span(1, None, 1, 2, attributes)).messages
    assert reply.created_at < next_question.created_at


def test_assemble_turn_blames_no_setting_for_unrecorded_request_of_failed_call():
    turn = parse_turn(
        build_span(1, None, 0, 3, {"openinference.span.kind": "AGENT", "input.value": QUESTION}),
        build_span(2, 1, 1, 2, {"openinference.span.kind": "LLM"}, status=ERROR_STATUS),
    )
    assert list_message_contents(turn) == [QUESTION]
    assert turn.trace.gaps == ["the sender did not record the request of the model call that failed"]


@pytest.mark.parametrize("marker", [{"gen_ai.operation.name": "agent_step"}, {"pydantic_ai.toolsets": "{}"}])
def test_assemble_turn_names_no_genai_variable_for_framework_that_ignores_it(marker):
    turn = parse_turn(build_span(1, None, 0, 3, marker), build_span(2, 1, 1, 2, build_chat_attributes([], system=None)))
    [gap] = turn.trace.gaps
    assert "to send it" in gap
    assert "OTEL_" not in gap


def test_assemble_turn_gives_one_question_and_reply_for_unwrapped_model_calls():
    session = {"session.id": "c-1"}
    requesting_turn = parse_turn(
        build_span(1, None, 0, 1, build_chat_attributes([QUESTION], "Checking.", build_tool_call_part(), **session))
    )
    replying_turn = parse_turn(
        build_span(
            1,
            None,
            2,
            3,
            build_chat_attributes(
                [QUESTION, build_message("assistant", build_tool_call_part()), build_tool_result_message()],
                REPLY,
                **session,
            ),
        )
    )
    assert list_message_contents(requesting_turn) == []
    assert requesting_turn.trace.gaps == []
    assert list_message_contents(replying_turn) == [QUESTION, REPLY]
    assert list_tool_calls(replying_turn) == [("open_slots", {"unit": "4B"}, RESULT)]


@pytest.mark.parametrize("parent", [4, 1], ids=["nested", "siblings"])
def test_assemble_turn_merges_doubly_instrumented_call(parent):
    sparse_attributes = build_chat_attributes([], REPLY, system=None, tokens=(200, 20))
    turn = parse_turn(
        *build_turn_spans(),
        build_span(9, parent, 3.1, 3.9, sparse_attributes),
        build_span(8, 3, 2.1, 2.9, build_tool_attributes()),
    )
    assert len(filter_steps(turn, "llm_call")) == 2
    assert len(list_tool_calls(turn)) == 1
    assert sum_tokens(turn) == 330
    assert turn.trace.system_prompt == PROMPT


def test_assemble_turn_keeps_retry_as_separate_step():
    turn = parse_turn(
        build_span(1, None, 0, 5, build_agent_attributes()),
        build_span(2, 1, 1, 2, build_chat_attributes([QUESTION], tokens=None), status=ERROR_STATUS),
        build_span(3, 1, 2, 3, build_chat_attributes([QUESTION], REPLY)),
    )
    assert [step.error for step in filter_steps(turn, "llm_call")] == ["timed out", ""]
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.gaps == []


def test_assemble_turn_uses_wrapper_tokens_only_if_descendants_have_none():
    def parse_with_token_counts(first_tokens, second_tokens):
        return parse_turn(
            build_span(1, None, 0, 9, build_agent_attributes(**{"gen_ai.usage.input_tokens": 300})),
            build_span(2, 1, 1, 8),
            build_span(3, 2, 2, 3, build_chat_attributes([QUESTION], "One.", tokens=first_tokens)),
            build_span(4, 2, 4, 5, build_chat_attributes([QUESTION], "Two.", tokens=second_tokens)),
        )

    assert (
        sum_tokens(parse_with_token_counts((100, 0), (200, 0)))
        == sum_tokens(parse_with_token_counts(None, None))
        == 300
    )
    assert [step.input_tokens for step in filter_steps(parse_with_token_counts(None, None), "llm_call")] == [None, None]


def test_assemble_turn_does_not_take_reply_from_nested_agent():
    turn = parse_turn(
        *build_turn_spans(),
        build_span(5, 1, 4.1, 4.9, build_agent_attributes("other")),
        build_span(6, 5, 4.2, 4.8, build_chat_attributes(["Write a title."], "Tour of 4B", system="You write titles.")),
    )
    assert turn.conversation == "c-1"
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.system_prompt == PROMPT


def test_assemble_turn_takes_reply_from_handoff_agent():
    turn = parse_turn(
        build_span(1, None, 0, 9, build_agent_attributes()),
        build_span(
            2,
            1,
            1,
            2,
            build_chat_attributes([QUESTION], "Passing you on.", build_tool_call_part("transfer"), system="You route."),
        ),
        build_span(3, 1, 3, 8, build_agent_attributes()),
        build_span(4, 3, 4, 5, build_chat_attributes(["The user wants a tour."], REPLY)),
    )
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert turn.trace.system_prompt == PROMPT


@pytest.mark.parametrize("kind", ["TOOL", "GUARDRAIL", "EVALUATOR"])
def test_assemble_turn_does_not_take_reply_from_inside_tool_or_check(kind):
    nested_spans = [
        build_span(5, 1, 4, 5, {"openinference.span.kind": kind}),
        build_span(6, 5, 4.1, 4.9, build_chat_attributes(["Safe?"], "Safe.")),
    ]
    assert list_message_contents(parse_turn(*build_turn_spans(), *nested_spans)) == [QUESTION, REPLY]


@pytest.mark.parametrize(
    ("output", "reply"),
    [
        ("Edited after the model.", "Edited after the model."),
        ('{"answer": "Edited.", "sources": []}', "Edited."),
        (json.dumps({"messages": [{"type": "ai", "data": {"content": "Edited."}}]}), "Edited."),
        ('{"status": 200}', REPLY),
        ("<generator object stream at 0x7f3a>", REPLY),
        ('{"answer": "cut sho', REPLY),
    ],
)
def test_assemble_turn_takes_reply_from_wrapper_with_text_output(output, reply):
    root = {"openinference.span.kind": "AGENT", "output.value": output}
    assert list_message_contents(parse_turn(*build_turn_spans()[:3], build_span(1, None, 0, 5, root)))[1] == reply


def test_assemble_turn_uses_structured_output_as_reply_without_model_call():
    root = {"openinference.span.kind": "CHAIN", "input.value": QUESTION, "output.value": '{"slot": 3}'}
    assert list_message_contents(parse_turn(build_span(1, None, 0, 1, root))) == [QUESTION, '{"slot": 3}']


def test_assemble_turn_takes_reply_from_final_answer_tool():
    call = build_tool_call_part("final_answer", arguments={"answer": REPLY})
    turn = parse_turn(
        build_span(1, None, 0, 3, build_agent_attributes()),
        build_span(2, 1, 1, 2, build_chat_attributes([QUESTION], call)),
    )
    assert list_message_contents(turn) == [QUESTION, REPLY]


def test_assemble_turn_keeps_templated_question_in_history():
    templated_question = f"Tours start on Tuesday.\n\nQuestion: {QUESTION}"
    root = {"openinference.span.kind": "CHAIN", "input.value": json.dumps({"question": QUESTION})}
    turn = parse_turn(
        build_span(1, None, 0, 3, root), build_span(2, 1, 1, 2, build_chat_attributes([templated_question], REPLY))
    )
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert [entry.content for entry in turn.trace.history] == [templated_question]


@pytest.mark.parametrize("is_trimmed", [False, True])
def test_assemble_turn_ignores_stale_langgraph_input(is_trimmed):
    history = [("human", "Hello"), ("ai", "Hi!"), ("human", QUESTION), ("ai", REPLY)]
    state = {"messages": [{"type": kind, "data": {"content": text}} for kind, text in history]}
    root = {"openinference.span.kind": "CHAIN", "input.value": "Hello", "output.value": json.dumps(state)}
    message = json.dumps({"type": "tool", "data": {"content": RESULT, "tool_call_id": "call-1"}})
    inputs = [QUESTION] if is_trimmed else ["Hello", build_message("assistant", "Hi!"), QUESTION]
    turn = parse_turn(
        build_span(1, None, 0, 4, root),
        build_span(2, 1, 1, 2, build_tool_attributes(result=message)),
        build_span(3, 1, 2, 3, build_chat_attributes(inputs, REPLY)),
    )
    assert list_message_contents(turn) == [QUESTION, REPLY]
    assert list_tool_calls(turn)[0][2] == RESULT


def test_assemble_turn_reports_exception_and_no_reply_for_failed_root():
    exception_events = [("exception", {"exception.type": "KeyError", "exception.message": "slots"})]
    turn = parse_turn(
        build_turn_spans()[0],
        build_span(1, None, 0, 5, build_agent_attributes(), status={"code": 2}, events=exception_events),
    )
    assert list_message_contents(turn) == [QUESTION]
    assert turn.trace.steps[0].error == "KeyError: slots"


def test_assemble_turn_reads_documents_from_attributes_and_events():
    documents = flatten_attributes("retrieval.documents", [{"document": {"id": "d1", "content": "Pets cost $30."}}])
    turn = parse_turn(
        *build_turn_spans(),
        build_span(5, 1, 0.1, 0.2, {"openinference.span.kind": "RETRIEVER", "input.value": "pets", **documents}),
        build_span(6, 1, 0.3, 0.4, events=[("db.query.result", {"db.query.result.document": "No dogs."})]),
    )
    assert [(step.input, step.output) for step in filter_steps(turn, "retrieval")] == [
        ("pets", [{"id": "d1", "content": "Pets cost $30."}]),
        (None, ["No dogs."]),
    ]


def test_assemble_turn_keeps_tokens_and_reports_gap_without_content():
    turn = parse_turn(
        build_span(1, None, 0, 3, build_agent_attributes()),
        build_span(2, 1, 1, 2, build_chat_attributes([], system=None)),
    )
    assert list_message_contents(turn) == []
    assert sum_tokens(turn) == 110
    assert turn.trace.system_prompt is None
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in turn.trace.gaps[0]


def test_assemble_turn_creates_no_message_from_redacted_content():
    def redact_span(span):
        for pair in span["attributes"]:
            if pair["key"].endswith((".value", ".content")):
                pair["value"] = {"stringValue": "__REDACTED__"}
        return span

    turn = parse_turn(*map(redact_span, build_openinference_spans()))
    assert list_message_contents(turn) == []
    assert turn.trace.system_prompt is None
    assert "OPENINFERENCE_HIDE" in turn.trace.gaps[0]


def test_assemble_turn_omits_question_after_dropped_attributes():
    turn = parse_turn(
        build_span(1, None, 0, 1, build_chat_attributes(["An older question"], REPLY), droppedAttributesCount=4)
    )
    assert list_message_contents(turn) == [REPLY]
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in turn.trace.gaps[0]


@pytest.mark.parametrize(("key", "expected_contents"), [("input", [REPLY]), ("output", [QUESTION])])
def test_assemble_turn_keeps_truncated_json_as_attribute_with_gap(key, expected_contents):
    attributes = build_chat_attributes([QUESTION], REPLY)
    truncated_json = attributes[f"gen_ai.{key}.messages"] = attributes[f"gen_ai.{key}.messages"][:70]
    turn = parse_turn(build_span(1, None, 0, 1, attributes))
    assert list_message_contents(turn) == expected_contents
    assert turn.trace.steps[0].attributes[f"gen_ai.{key}.messages"] == truncated_json
    assert any("cut short" in gap for gap in turn.trace.gaps)


def test_assemble_turn_replaces_image_with_placeholder_and_gap():
    turn = parse_turn(
        build_span(
            1,
            None,
            0,
            1,
            build_chat_attributes([build_message("user", QUESTION, {"type": "blob", "content": "AAAA"})], REPLY),
        )
    )
    assert list_message_contents(turn)[0] == f"{QUESTION}\n[blob]"
    assert turn.trace.gaps == ["a message holds content that is not text (blob)"]


def test_assemble_turn_prefers_conversation_id_nearest_to_root():
    call = build_span(2, 1, 1, 2, build_chat_attributes([QUESTION], REPLY, **{"session.id": 17}))
    assert parse_turn(build_span(1, None, 0, 3, build_agent_attributes("root")), call).conversation == "root"


def test_assemble_turn_prefers_span_conversation_id_to_resource():
    call = build_span(2, 1, 1, 2, build_chat_attributes([QUESTION], REPLY, **{"session.id": 17}))
    assert parse_turn(build_span(1, None, 0, 3), call, **{"session.id": "resource"}).conversation == "17"


def test_assemble_turn_falls_back_to_resource_conversation_id():
    assert parse_turn(*build_turn_spans(conversation=None), **{"session.id": "resource"}).conversation == "resource"


def test_assemble_turn_falls_back_to_trace_id_as_conversation_id():
    assert parse_turn(*build_turn_spans(conversation=None)).conversation == DEFAULT_TRACE_ID


def test_assemble_turn_keeps_unrecognized_attributes():
    turn = parse_turn(
        build_span(
            1, None, 0, 1, build_chat_attributes([QUESTION], REPLY, tenant="north", **{"llm.finish_reason": "END_TURN"})
        )
    )
    assert turn.trace.steps[0].attributes.items() >= {"tenant": "north", "finish_reason": "stop"}.items()


def test_assemble_turn_handles_parent_cycle():
    turn = parse_turn(build_span(1, 2, 0, 3), build_span(2, 1, 1, 2, build_chat_attributes([QUESTION], REPLY)))
    assert list_message_contents(turn) == [QUESTION, REPLY]


def test_assemble_turn_handles_very_deep_tree():
    chain = [build_span(number, number - 1, 0, 9) for number in range(1, 3000)]
    turn = parse_turn(*chain, build_span(3000, 2999, 1, 2, build_chat_attributes([QUESTION], REPLY)))
    assert list_message_contents(turn) == [QUESTION, REPLY]
