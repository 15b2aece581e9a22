"""GenAI content sent as log records. The invented records have the shapes that the real instrumentations emit."""

import base64
import copy
import json
import random
from datetime import timedelta

import pytest
from django.utils import timezone
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse

from conversations.encoding.text import unpack_json
from conversations.ingestion.spans import complete_waiting_spans
from conversations.models import Agent, Conversation, Message, Trace, WaitingSpans
from conversations.parsers.otlp.log_records import UNJOINED_RECORD_GAP, UNKNOWN_ORDER_GAP
from conversations.selectors import StoredTraces
from tests.support.mutation import mutate_value
from tests.support.spans import (
    ARGUMENTS,
    BASE_TIME_NS,
    DEFAULT_TRACE_ID,
    QUESTION,
    REPLY,
    RESULT,
    build_agent_attributes,
    build_chat_attributes,
    build_export_request,
    build_message,
    build_span,
    encode_any_value,
    encode_attributes,
)
from tests.support.stored_text import find_tables_containing

pytestmark = pytest.mark.django_db

PROMPT, DETAILS = "Tours need notice.", "gen_ai.client.inference.operation.details"
JSON_TYPE = "application/json"
TOOL_CALLS = [{"id": "call-1", "type": "function", "function": {"name": "open_slots", "arguments": ARGUMENTS}}]
FIRST_MESSAGES = [
    ("system", {"content": PROMPT}),
    ("user", {"content": "Hello"}),
    ("assistant", {"content": "How can I help?"}),
    ("user", {"content": QUESTION}),
]
TOOL_MESSAGES = [("assistant", {"tool_calls": TOOL_CALLS}), ("tool", {"id": "call-1", "content": RESULT})]


def build_record(span_number, time, event, body=None, attributes=None, *, trace=DEFAULT_TRACE_ID, is_node=False):
    """Return a log record. Node names the older events in an attribute; Python sets only the observed time."""
    timestamp = str(BASE_TIME_NS + time)
    return {
        "traceId": trace,
        "spanId": f"{span_number:016x}",
        "observedTimeUnixNano": timestamp,
        "attributes": encode_attributes({**(attributes or {}), **({"event.name": event} if is_node else {})}),
        "body": encode_any_value(body),
        **({"timeUnixNano": timestamp} if is_node else {"eventName": event}),
    }


def build_call_records(span_number, messages, answer, *, is_node=False, **options):
    start, options = span_number * 1000, {"is_node": is_node, **options}
    choice = {"index": 0, "finish_reason": "stop", "message": answer}
    return [
        *(
            build_record(span_number, start + (0 if is_node else index), f"gen_ai.{role}.message", body, **options)
            for index, (role, body) in enumerate(messages)
        ),
        build_record(span_number, start + 999, "gen_ai.choice", choice, **options),
    ]


def build_turn_records(**options):
    return [
        *build_call_records(2, FIRST_MESSAGES, {"tool_calls": TOOL_CALLS}, **options),
        *build_call_records(3, FIRST_MESSAGES + TOOL_MESSAGES, {"content": REPLY}, **options),
    ]


def build_contentless_spans(model_numbers=(2, 3), trace=DEFAULT_TRACE_ID, conversation="c-1"):
    attributes = build_chat_attributes([], system=None)
    return [
        *(build_span(number, 1, number, number + 0.5, attributes, trace=trace) for number in model_numbers),
        build_span(1, None, 0, 5, build_agent_attributes(conversation), trace=trace),
    ]


def build_logs_request(records):
    resource = {"attributes": encode_attributes({"service.name": "leasing"})}
    return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": list(records)}]}]}


def encode_logs_protobuf(records):
    records = copy.deepcopy(records)
    for record in records:
        for key in ("traceId", "spanId"):
            record[key] = base64.b64encode(bytes.fromhex(record[key])).decode()
    return ParseDict(build_logs_request(records), ExportLogsServiceRequest()).SerializeToString()


def send_records(api, records):
    response = api.post("/v1/logs", build_logs_request(records), format="json")
    assert response.status_code == 200, response.content
    return response.json()


def send_spans(api, spans):
    assert api.post("/v1/traces", build_export_request(spans), format="json").status_code == 200


def send_call(api, records):
    send_records(api, records)
    send_spans(api, build_contentless_spans([2]))


def load_trace(trace_id=DEFAULT_TRACE_ID):
    return StoredTraces(Trace.objects.filter(trace_id=trace_id))[trace_id]


def list_contents(conversation="c-1"):
    messages = Message.objects.filter(conversation__external_id=conversation).order_by("created_at")
    return list(messages.values_list("content", flat=True))


@pytest.mark.parametrize("is_node", [False, True])
def test_message_events_give_the_whole_turn(api, is_node):
    send_spans(api, build_contentless_spans())
    assert send_records(api, build_turn_records(is_node=is_node)) == {}
    trace = load_trace()
    assert list_contents() == [QUESTION, REPLY]
    assert trace.system_prompt == PROMPT
    assert [entry.content for entry in trace.history] == ["Hello", "How can I help?"]
    assert [(step.name, step.output) for step in trace.steps if step.type == "tool_call"] == [("open_slots", RESULT)]
    assert trace.gaps == []


def test_protobuf_records_are_read_and_answered_in_protobuf(api):
    body = encode_logs_protobuf([*build_turn_records(), build_record(2, 0, "", "cache miss")])
    response = api.post("/v1/logs", body, content_type="application/x-protobuf")
    send_spans(api, build_contentless_spans())
    assert ExportLogsServiceResponse.FromString(response.content).partial_success.rejected_log_records == 1
    assert list_contents() == [QUESTION, REPLY]


def test_details_event_gives_the_turn(api):
    attributes = {
        "gen_ai.system_instructions": [{"type": "text", "content": PROMPT}],
        "gen_ai.input.messages": [build_message("user", QUESTION)],
        "gen_ai.output.messages": [build_message("assistant", REPLY)],
    }
    send_call(api, [build_record(2, 0, DETAILS, None, attributes)])
    assert list_contents() == [QUESTION, REPLY]
    assert load_trace().system_prompt == PROMPT


def test_streamed_details_events_reply_with_the_last_item(api):
    parts = [("input", "user", QUESTION), ("output", "assistant", "Let me look."), ("output", "assistant", REPLY)]
    send_call(
        api,
        [
            build_record(2, 0, DETAILS, None, {f"gen_ai.{direction}.messages": [build_message(role, text)]})
            for direction, role, text in parts
        ],
    )
    assert list_contents() == [QUESTION, REPLY]


def test_first_choice_is_the_reply_whatever_its_time(api):
    other_choice = build_record(2, 0, "gen_ai.choice", {"index": 1, "message": {"content": "No."}})
    send_call(api, [other_choice, *build_call_records(2, FIRST_MESSAGES, {"content": REPLY})])
    assert list_contents() == [QUESTION, REPLY]


def test_developer_message_is_the_system_prompt(api):
    send_call(api, build_call_records(2, [("developer", {"content": PROMPT}), FIRST_MESSAGES[-1]], {"content": REPLY}))
    assert load_trace().system_prompt == PROMPT


def test_bedrock_content_blocks_are_read(api):
    messages = [("user", {"content": [{"text": QUESTION}]})]
    send_call(api, build_call_records(2, messages, {"role": "assistant", "content": [{"text": REPLY}]}))
    assert list_contents() == [QUESTION, REPLY]


def test_equal_messages_with_one_timestamp_stay_distinct(api):
    messages = [("user", {"content": "yes"}), ("assistant", {"content": "Sure?"}), ("user", {"content": "yes"})]
    send_call(api, build_call_records(2, messages, {"content": REPLY}, is_node=True) * 2)
    assert [entry.content for entry in load_trace().history] == ["yes", "Sure?"]


def test_unordered_user_messages_give_a_gap_and_no_question(api):
    for record in build_call_records(2, FIRST_MESSAGES, {"content": REPLY}, is_node=True):
        send_records(api, [record])
    send_spans(api, build_contentless_spans([2]))
    assert list_contents() == [REPLY]
    assert UNKNOWN_ORDER_GAP in load_trace().gaps


def test_unordered_records_with_one_user_message_give_the_turn(api):
    messages = [FIRST_MESSAGES[0], FIRST_MESSAGES[-1]]
    first_call = build_call_records(2, messages, {"tool_calls": TOOL_CALLS}, is_node=True)
    for record in first_call + build_call_records(3, messages + TOOL_MESSAGES, {"content": REPLY}, is_node=True):
        send_records(api, [record])
    send_spans(api, build_contentless_spans())
    assert list_contents() == [QUESTION, REPLY]
    assert load_trace().gaps == []


def test_records_without_their_span_give_a_gap(api):
    send_call(api, build_turn_records())
    assert UNJOINED_RECORD_GAP in load_trace().gaps


@pytest.mark.parametrize("is_node", [False, True])
def test_any_order_split_and_repetition_gives_the_same_turn(api, is_node):
    turns = []
    for seed in range(10):
        generator, trace_id, conversation = random.Random(seed), f"{seed + 1:032x}", f"c-{seed}"
        records = build_turn_records(trace=trace_id, is_node=is_node)
        if is_node:
            # Only their order in a request orders simultaneous records. A batch boundary may fall anywhere.
            boundary = generator.randrange(len(records))
            record_batches = [records[:boundary], records[boundary:]]
        else:
            records += generator.sample(records, 4)
            generator.shuffle(records)
            record_batches = [records[index::4] for index in range(4)]
        requests = [(send_records, batch) for batch in record_batches]
        requests += [
            (send_spans, [span]) for span in build_contentless_spans(trace=trace_id, conversation=conversation)
        ]
        requests += generator.sample(requests, 2)
        generator.shuffle(requests)
        for send, items in requests:
            send(api, items)
        turns.append((list_contents(conversation), load_trace(trace_id).model_dump(exclude={"trace_id"})))
    assert turns[0][0] == [QUESTION, REPLY]
    assert turns == [turns[0]] * len(turns)
    assert Conversation.objects.count() == len(turns)
    assert not WaitingSpans.objects.exists()


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (build_record(2, 0, "", "user 7 signed in"), "only GenAI content"),
        (build_record(2, 0, "gen_ai.user.message", {}), "CAPTURE_MESSAGE_CONTENT"),
        (build_record(2, 0, "gen_ai.user.message", {"content": "<elided>"}), "CAPTURE_MESSAGE_CONTENT"),
        (build_record(2, 0, "gen_ai.tool.message", {"id": "call-1"}), "CAPTURE_MESSAGE_CONTENT"),
        (build_record(2, 0, "gen_ai.choice", {"index": 0, "message": {}}), "CAPTURE_MESSAGE_CONTENT"),
        (build_record(0, 0, "gen_ai.user.message", {"content": QUESTION}), "no traceId and spanId"),
    ],
)
def test_record_that_is_not_joinable_content_is_reported_and_not_stored(api, record, cause):
    partial_success = send_records(api, [record])["partialSuccess"]
    assert partial_success["rejectedLogRecords"] == "1"
    assert cause in partial_success["errorMessage"]
    assert not WaitingSpans.objects.exists()
    assert not Agent.objects.filter(slug="leasing").exists()


def test_logs_path_refuses_spans(api):
    assert api.post("/v1/logs", build_export_request([]), format="json").status_code == 400


def test_request_over_the_record_limit_is_refused(api, monkeypatch):
    monkeypatch.setattr("conversations.parsers.otlp.decode_logs.MAX_RECORDS_PER_REQUEST", 3)
    assert api.post("/v1/logs", build_logs_request(build_turn_records()), format="json").status_code == 413


def test_records_for_a_full_trace_are_rejected(api, monkeypatch):
    monkeypatch.setattr("conversations.ingestion.span_merge.MAX_STEPS_PER_TRACE", 3)
    send_spans(api, build_contentless_spans())
    assert "at most" in send_records(api, build_turn_records())["partialSuccess"]["errorMessage"]


def test_waiting_records_are_redacted(api):
    Agent.objects.create(slug="leasing", redact=["email"])
    send_records(api, [build_record(2, 0, "gen_ai.user.message", {"content": "Write to ana@example.org"})])
    stored_text = json.dumps(unpack_json(WaitingSpans.objects.get().packed_spans))
    assert "Write to" in stored_text
    assert "ana@example.org" not in stored_text


def test_records_of_an_erased_trace_are_dropped(api):
    send_spans(api, build_contentless_spans())
    assert api.delete(f"/api/v1/conversations/{Conversation.objects.get().pk}/").status_code < 300
    assert "erased" in send_records(api, build_turn_records())["partialSuccess"]["errorMessage"]
    assert not WaitingSpans.objects.exists()


def test_waiting_records_are_deleted_when_their_span_names_an_erased_conversation(api):
    send_spans(api, build_contentless_spans(trace="1" * 32))
    api.delete(f"/api/v1/conversations/{Conversation.objects.get().pk}/")
    send_records(api, build_turn_records())
    assert api.post("/v1/traces", build_export_request(build_contentless_spans())).status_code == 400
    assert not WaitingSpans.objects.exists()
    assert not Trace.objects.exists()


def test_records_without_spans_make_no_turn_and_expire(api):
    send_records(api, build_turn_records())
    WaitingSpans.objects.update(arrived_at=timezone.now() - timedelta(days=2))
    complete_waiting_spans()
    assert not WaitingSpans.objects.exists()
    assert not Conversation.objects.exists()


def test_sent_reply_with_only_records_keeps_waiting_for_spans(api):
    send_records(api, build_turn_records())
    WaitingSpans.objects.update(is_complete=True)
    message = {"external_id": "m-1", "role": "assistant", "content": REPLY, "trace_id": DEFAULT_TRACE_ID}
    turn = {"agent": "leasing", "conversation": "c-1", "messages": [message]}
    assert api.post("/api/v1/turns/", turn, format="json").status_code == 201
    send_spans(api, build_contentless_spans())
    assert load_trace().system_prompt == PROMPT


def test_mutated_records_never_cause_a_server_error(api):
    generator = random.Random(0)
    bodies = [body for _, body in FIRST_MESSAGES + TOOL_MESSAGES] + [
        {"index": 1, "message": {"tool_calls": TOOL_CALLS}}
    ]
    details = {f"gen_ai.{direction}.messages": [build_message("user", QUESTION)] for direction in ("input", "output")}
    events = ["gen_ai.user.message", "gen_ai.tool.message", "gen_ai.system.message", "gen_ai.choice", DETAILS]
    for number in range(1, 16):
        trace_id = f"{number:032x}"
        records = [
            build_record(
                2,
                generator.randrange(2),
                generator.choice(events),
                mutate_value(copy.deepcopy(generator.choice(bodies)), generator),
                {key: mutate_value(copy.deepcopy(value), generator) for key, value in details.items()},
                trace=trace_id,
            )
            for _ in range(30)
        ]
        # `json.dumps` also writes the values that a strict encoder refuses.
        assert api.generic("POST", "/v1/logs", json.dumps(build_logs_request(records)), JSON_TYPE).status_code == 200
        send_spans(api, build_contentless_spans(trace=trace_id))
        for record in records[:5]:
            document = json.dumps(mutate_value(build_logs_request([record]), generator))
            assert api.generic("POST", "/v1/logs", document, JSON_TYPE).status_code < 500
        body = bytearray(encode_logs_protobuf(build_turn_records(trace=trace_id)))
        body[generator.randrange(len(body))] = generator.randrange(256)
        assert api.post("/v1/logs", bytes(body), content_type="application/x-protobuf").status_code < 500


@pytest.mark.parametrize("is_sent_later", [False, True])
def test_erasure_removes_copies_from_records_of_other_person(api, is_sent_later):
    def send_turn(trace_id, span_number, end_user, messages, reply):
        root = build_agent_attributes(**{"user.id": end_user})
        model_span, _ = build_contentless_spans([span_number], trace_id)
        send_spans(api, [model_span, build_span(1, None, span_number - 1, span_number + 1, root, trace=trace_id)])
        send_records(api, build_call_records(span_number, messages, {"content": reply}, trace=trace_id))

    question = ("user", {"content": "What does zyzzyva cost?"})
    messages = [question, ("assistant", {"content": "Zyzzyva, zyzzyva."}), ("user", {"content": "And the rent?"})]
    send_turn("a1" * 16, 2, "ann", [question], "Zyzzyva, zyzzyva.")
    if not is_sent_later:
        send_turn("b2" * 16, 20, "bob", messages, "It is $987.")
    assert "conversations.Trace" in find_tables_containing("zyzzyva")
    api.post("/api/v1/erasures/", {"end_user": "ann"})
    if is_sent_later:
        send_turn("b2" * 16, 20, "bob", messages, "It is $987.")
    assert find_tables_containing("zyzzyva") == set()
    assert list_contents() == ["And the rent?", "It is $987."]
