"""Tests of POST /v1/traces, from the request to the stored rows."""

import gzip
import json
import random
import zlib
from datetime import UTC, datetime, timedelta

import pytest
from django.db import OperationalError, connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from google.rpc.status_pb2 import Status
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from conversations.encoding.compression import zstd
from conversations.encoding.text import unpack_json
from conversations.ingestion.spans import complete_waiting_spans
from conversations.models import Agent, Conversation, Message, Timer, Trace, WaitingSpans
from conversations.selectors import load_transcript
from evaluation.judging.services import judge_conversation
from evaluation.models import Feedback, Snapshot, Verdict
from evaluation.reviews.feedback import FeedbackInput, record_feedback
from tests.support import span_shapes
from tests.support.span_conventions import build_langsmith_spans
from tests.support.spans import (
    DEFAULT_TRACE_ID,
    QUESTION,
    REPLY,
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
from tests.support.turns import PROMPT, build_turn_json

PROTOBUF, JSON = "application/x-protobuf", "application/json"


@pytest.fixture
def post_request(api):
    def post_body(body, content_type=JSON, path="/v1/traces", client=api, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return client.generic("POST", path, data, content_type, **headers)

    return post_body


@pytest.fixture
def send_spans(post_request):
    """Return a function that posts spans and asserts that all of them were accepted."""

    def post_spans(spans, **resource):
        response = post_request(build_export_request(spans, **resource))
        assert response.status_code == 200
        assert response.json() == {}

    return post_spans


def run_idle_timeout(seconds=31):
    """Backdate all waiting spans by `seconds`, and run the periodic job that completes idle traces."""
    WaitingSpans.objects.update(arrived_at=timezone.now() - timedelta(seconds=seconds))
    complete_waiting_spans()


def snapshot_conversations():
    """Return (summary, messages, traces, unanswered trace IDs) by conversation external ID, without primary keys."""
    snapshot = {}
    for trace_pk in Conversation.objects.all():
        transcript = load_transcript(trace_pk)
        summary = (
            trace_pk.message_count,
            trace_pk.started_at,
            trace_pk.last_active_at,
            trace_pk.preview,
            trace_pk.is_test,
        )
        snapshot[trace_pk.external_id] = (
            summary,
            transcript.messages,
            {trace_id: transcript.traces.decode_with_calls(row) for trace_id, row in transcript.traces.rows.items()},
            transcript.unanswered_trace_ids,
        )
    return snapshot


def snapshot_after(*actions):
    """Run `actions`, take a snapshot, and roll the database back."""
    with transaction.atomic():
        for action in actions:
            action()
        snapshot = snapshot_conversations()
        transaction.set_rollback(True)
    return snapshot


def load_only_trace():
    [(_, _, traces, _)] = snapshot_conversations().values()
    return traces[DEFAULT_TRACE_ID]


def list_message_contents():
    return list(Message.objects.order_by("created_at").values_list("content", flat=True))


def build_rest_turn_json(conversation, *, with_trace=False):
    turn = build_turn_json(conversation=conversation, reply="Tuesday at 10:30, as the user saw it.")
    turn["messages"][0]["created_at"] = "2026-03-01T10:00:00.5Z"
    turn["messages"][1] |= {"trace_id": DEFAULT_TRACE_ID, "created_at": "2026-03-01T10:00:06Z"}
    turn["trace"] = {**turn["trace"], "trace_id": DEFAULT_TRACE_ID} if with_trace else None
    return turn


def test_post_traces_responds_in_encoding_of_request(post_request):
    response = post_request(encode_protobuf(build_export_request(build_turn_spans())), PROTOBUF)
    assert response.status_code == 200
    assert response["Content-Type"] == PROTOBUF
    assert response.content == b""
    response = post_request(
        build_export_request(build_turn_spans("ef" * 15 + "01", start_seconds=9)),
        f"{JSON}; charset=utf-8",
        "/v1/traces/",
        HTTP_ACCEPT="x/y",
    )
    assert response.status_code == 200
    assert response["Content-Type"] == JSON
    assert response.content == b"{}"
    assert list_message_contents() == [QUESTION, REPLY] * 2
    assert Agent.objects.get().slug == "leasing"


@pytest.mark.parametrize(("body", "content_type"), [(b"", PROTOBUF), (b"", JSON), (b'{"new": 1}', JSON)])
def test_post_traces_accepts_empty_request(post_request, body, content_type):
    assert post_request(body, content_type).status_code == 200


@pytest.fixture(params=["gzip", "deflate", "zstd"])
def content_encoding(request):
    return request.param


def compress_body(body, content_encoding):
    return {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}[content_encoding](body)


def test_post_traces_accepts_compressed_body(post_request, content_encoding):
    body = compress_body(encode_protobuf(build_export_request(build_turn_spans())), content_encoding)
    assert post_request(body, PROTOBUF, HTTP_CONTENT_ENCODING=content_encoding).status_code == 200
    assert list_message_contents() == [QUESTION, REPLY]


def test_post_traces_rejects_truncated_compressed_body(post_request, content_encoding):
    body = compress_body(encode_protobuf(build_export_request(build_turn_spans())), content_encoding)
    assert post_request(body[:-9], PROTOBUF, HTTP_CONTENT_ENCODING=content_encoding).status_code == 400


def test_post_traces_limits_decompressed_size(post_request, settings, content_encoding):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 2**20
    body = compress_body(bytes(2**21), content_encoding)
    assert post_request(body, PROTOBUF, HTTP_CONTENT_ENCODING=content_encoding).status_code == 413


def test_post_traces_reports_invalid_protobuf_as_protobuf_status(post_request):
    response = post_request(b"\xff\xff", PROTOBUF)
    assert response.status_code == 400
    assert response["Content-Type"] == PROTOBUF
    assert "protobuf" in Status.FromString(response.content).message


def test_post_traces_reports_malformed_json(post_request):
    assert "line 1, column 2" in post_request(b"{").json()["message"]


def test_post_traces_reports_invalid_json_structure(post_request):
    assert "resourceSpans must be a list" in post_request({"resourceSpans": 3}).json()["message"]


def test_post_traces_rejects_unsupported_content_type(post_request):
    assert post_request(b"x", "text/plain").status_code == 415


def test_post_traces_rejects_unsupported_content_encoding(post_request):
    assert post_request({}, HTTP_CONTENT_ENCODING="br").status_code == 415


def test_post_traces_requires_ingest_scope(post_request, key_client):
    assert post_request({}, client=key_client("read")).status_code == 403


def test_post_traces_requires_api_key(post_request, client):
    response = post_request(b"\n\0", PROTOBUF, client=client)
    assert response.status_code == 401
    assert response["Content-Type"] == PROTOBUF
    assert response["WWW-Authenticate"] == "Bearer"


def test_post_traces_returns_503_and_rolls_back_when_database_is_locked(post_request):
    def fail_last_write(execute, sql, *args):
        if "INSERT" in sql and "conversations_trace" in sql:
            raise OperationalError("database is locked")
        return execute(sql, *args)

    with connection.execute_wrapper(fail_last_write):
        response = post_request(build_export_request(build_turn_spans()))
    assert response.status_code == 503
    assert response["Retry-After"] == "2"
    assert snapshot_conversations() == {}


def test_post_traces_reports_invalid_spans_as_partial_success(post_request):
    body = build_export_request(
        [build_span(7, 1, 0, 1, trace="00" * 16), *build_turn_spans(), build_span(8, 1, 0, 1, trace="abcd")]
    )
    partial_success = ExportTraceServiceResponse.FromString(
        post_request(encode_protobuf(body), PROTOBUF).content
    ).partial_success
    assert partial_success.rejected_spans == 2
    assert partial_success.error_message[:15] == "span 1: traceId"
    assert post_request(body).json()["partialSuccess"]["rejectedSpans"] == "2"
    assert list_message_contents() == [QUESTION, REPLY]


def test_post_traces_rejects_spans_beyond_trace_limit(post_request, send_spans, monkeypatch):
    monkeypatch.setattr("conversations.ingestion.span_merge.MAX_STEPS_PER_TRACE", 4)
    send_spans(build_turn_spans())
    response = post_request(build_export_request([*build_turn_spans(), build_span(9, 1, 0, 1)]))
    assert response.json()["partialSuccess"]["rejectedSpans"] == "1"


def test_post_traces_takes_agent_from_key_then_service_name(post_request, key_client):
    post_request(build_export_request(build_turn_spans()), client=key_client("ingest", agent="tours"))
    for name in ("unknown_service:python", "客服", "销售", ""):
        post_request(build_export_request(build_turn_spans(), **{"service.name": name}))
    slugs = list(Conversation.objects.order_by("pk").values_list("agent__slug", flat=True))
    assert slugs[:2] == ["tours", "unknown_service-python"]
    assert len(set(slugs)) == 5


@pytest.mark.parametrize("token_count", ["40", 40])
def test_post_traces_accepts_integer_as_string_or_number(send_spans, token_count):
    span = build_span(
        1, None, 0, 1, build_chat_attributes([QUESTION], REPLY, tokens=None), trace=DEFAULT_TRACE_ID.upper()
    )
    span["attributes"].append({"key": "gen_ai.usage.input_tokens", "value": {"intValue": token_count}})
    send_spans([span])
    assert load_only_trace().steps[0].input_tokens == 40


def test_post_traces_sanitizes_values_and_preserves_large_integers(send_spans):
    large_integer_json = '{"order":9007199254740993}'
    root = build_span(1, None, 0, 5, build_agent_attributes("c\0", **{"k\0": "\ud800", "n": 2**63 - 1}), name="a\0b")
    root["attributes"].append({"key": "level", "value": {"doubleValue": "NaN"}})
    send_spans(
        [
            root,
            build_span(2, 1, 1, 2, build_tool_attributes(arguments=large_integer_json, result=large_integer_json)),
            build_span(3, 1, 2, 3, build_chat_attributes(["a\0b"], "x\udc00")),
        ]
    )
    stage, call, _ = load_only_trace().steps
    assert stage.name == "a␀b"
    assert list_message_contents() == ["a␀b", "x\ufffd"]
    assert stage.attributes.items() >= {"k␀": "\ufffd", "n": 2**63 - 1, "level": "NaN"}.items()
    assert call.input == {"order": 9007199254740993}
    assert call.output == large_integer_json


def test_root_span_determines_resource_and_start_time_in_either_order(send_spans):
    def send_child():
        send_spans(
            [build_span(2, 1, 2, 3, build_chat_attributes([QUESTION], REPLY))],
            **{"deployment.environment.name": "staging"},
        )

    def send_root():
        send_spans(
            [build_span(1, None, 0, 5, build_agent_attributes())], **{"deployment.environment.name": "production"}
        )

    snapshot = snapshot_after(send_child, send_root)
    assert snapshot == snapshot_after(send_root, send_child)
    (_, started_at, *_), _, traces, _ = snapshot["c-1"]
    assert started_at == datetime(2026, 3, 1, 10, tzinfo=UTC)
    assert "production" in traces[DEFAULT_TRACE_ID].model_dump_json()
    assert "staging" not in traces[DEFAULT_TRACE_ID].model_dump_json()


def test_repeated_request_writes_nothing(send_spans):
    send_spans(build_turn_spans())
    with CaptureQueriesContext(connection) as queries:
        send_spans(build_turn_spans())
    assert not [query for query in queries if query["sql"].startswith(("INSERT", "UPDATE", "DELETE"))]


def test_post_traces_query_count_is_constant(send_spans):
    def count_queries(trace_numbers):
        with CaptureQueriesContext(connection) as queries:
            send_spans(span for number in trace_numbers for span in build_turn_spans(f"{number:032x}", f"c-{number}"))
        return len(queries)

    count_queries([1])
    assert count_queries([2, 3]) == count_queries(range(10, 30))


def build_nested_agent_spans():
    history = ["Hello", build_message("assistant", "Hello! How can I help?")]
    return [
        build_span(10, None, -1, 9, name="POST /chat"),
        build_span(
            1,
            10,
            0,
            8,
            build_agent_attributes(
                **{"gen_ai.output.messages": json.dumps([build_message("assistant", f"{REPLY} Bye!")])}
            ),
        ),
        *build_turn_spans()[:3],
        build_span(
            5,
            4,
            3.1,
            3.9,
            build_chat_attributes(
                [*history, QUESTION, build_message("assistant", build_tool_call_part()), build_tool_result_message()],
                REPLY,
                **{"gen_ai.tool.definitions": '[{"name": "x"}]'},
            ),
        ),
        build_span(6, 3, 2.1, 2.9, build_agent_attributes("inner")),
        build_span(7, 6, 2.2, 2.8, build_chat_attributes(["Find slots."], "Tuesday.", system="You read calendars.")),
    ]


@pytest.mark.parametrize(
    ("build_spans", "reply"),
    [
        (build_nested_agent_spans, f"{REPLY} Bye!"),
        (span_shapes.build_side_call_spans, REPLY),
        (span_shapes.build_continued_spans, REPLY),
        (span_shapes.build_streamed_spans, REPLY),
        (lambda: span_shapes.build_interrupted_spans() + span_shapes.build_resumed_spans(), REPLY),
        (build_langsmith_spans, REPLY),
    ],
    ids=["nested_agent", "side_calls", "continued", "streamed", "resumed", "langsmith"],
)
def test_turn_is_independent_of_span_order_batching_and_repetition(send_spans, build_spans, reply):
    spans = build_spans()
    expected = snapshot_after(lambda: send_spans(spans))
    assert [message.content for message in expected["c-1"][1]] == [QUESTION, reply]

    @settings(max_examples=15)
    @given(st.lists(st.sampled_from(spans), max_size=4), st.randoms(use_true_random=True))
    def assert_same_snapshot(repeats, rng):
        unsent_spans, actions = rng.sample(spans + repeats, len(spans + repeats)), []
        while unsent_spans:
            batch_size = rng.randint(1, 3)
            actions += [
                lambda batch=unsent_spans[:batch_size]: send_spans(batch),
                *[run_idle_timeout] * (rng.random() < 0.2),
            ]
            unsent_spans = unsent_spans[batch_size:]
        assert snapshot_after(*actions) == expected

    assert_same_snapshot()


@pytest.mark.parametrize("conversation", ["c-1", "another"])
@pytest.mark.parametrize("with_trace", [False, True])
def test_rest_reply_and_spans_with_same_trace_id_merge_in_any_order(api, send_spans, conversation, with_trace):
    def post_reply():
        assert api.post("/api/v1/turns/", build_rest_turn_json(conversation, with_trace=with_trace)).status_code == 201

    actions = [
        post_reply,
        post_reply,
        lambda: send_spans(build_turn_spans()[:2]),
        lambda: send_spans(build_turn_spans()[2:]),
    ]
    snapshots = [snapshot_after(*random.Random(seed).sample(actions, 4)) for seed in range(12)]
    assert all(snapshot == snapshots[0] for snapshot in snapshots)
    assert list(snapshots[0]) == [conversation]
    _, messages, traces, _ = snapshots[0][conversation]
    assert [message.external_id for message in messages] == ["u1", "a1"]
    assert len(traces[DEFAULT_TRACE_ID].steps) == (3 if with_trace else 4)


def test_spans_without_root_are_built_after_idle_timeout(send_spans):
    send_spans(build_turn_spans()[:3])
    run_idle_timeout(seconds=5)
    assert snapshot_conversations() == {}
    run_idle_timeout()
    assert list_message_contents() == [QUESTION, REPLY]
    assert list(snapshot_conversations()) == [DEFAULT_TRACE_ID]
    assert WaitingSpans.objects.count() == 0


def test_late_root_span_rebuilds_timed_out_trace_in_same_row(send_spans):
    send_spans(build_turn_spans()[:3])
    run_idle_timeout()
    trace_pk = Trace.objects.get().pk
    send_spans(build_turn_spans()[3:])
    assert list(snapshot_conversations()) == ["c-1"]
    assert load_only_trace().gaps == []
    assert Trace.objects.get().pk == trace_pk
    assert set(Timer.objects.values_list("conversation__external_id", flat=True)) <= {"c-1"}


def test_review_moves_with_turn_to_other_conversation(api, send_spans):
    send_spans(build_turn_spans(conversation=None))
    review = {"conversation_id": str(Conversation.objects.get().pk), "classification": "product_bug", "note": "Wrong."}
    assert api.post("/api/v1/reviews/", review).status_code == 201
    api.post("/api/v1/turns/", build_rest_turn_json("c-1"))
    assert Conversation.objects.get(external_id="c-1").reviews.get().note == "Wrong."


@pytest.mark.parametrize(
    ("late_input", "target_conversation"),
    [("spans", "c-1"), ("turn", "c-1"), ("turn", "c-2"), ("spans with no reply", "c-1")],
)
@pytest.mark.parametrize("has_other_turns", [False, True])
def test_feedback_and_human_verdict_move_to_replacement_reply(
    api, send_spans, late_input, target_conversation, has_other_turns
):
    send_spans([*build_turn_spans()[:3], build_span(1, 9, 0, 5, build_agent_attributes(), flags=0x301)])
    if has_other_turns:
        send_spans(build_turn_spans("ef" * 15 + "01", start_seconds=-20))
    judge_conversation(Conversation.objects.get().pk)
    old_reply = Message.objects.get(trace_id=DEFAULT_TRACE_ID)
    record_feedback(old_reply.conversation, old_reply, FeedbackInput(rating="down", comment="I said Monday"))
    verdict = Verdict.objects.filter(message=old_reply).first()
    verdict.pk, verdict.evaluator, verdict.reviewer = None, "human", "sam"
    verdict.save()

    if late_input == "turn":
        api.post("/api/v1/turns/", build_rest_turn_json(target_conversation))
    elif late_input == "spans":
        output = {"gen_ai.output.messages": json.dumps([build_message("assistant", "Tuesday.")])}
        send_spans([build_span(9, None, 0, 6, build_agent_attributes(**output))])
    else:
        send_spans([build_span(8, 1, 4, 5, build_chat_attributes([QUESTION]))])

    new_reply = Message.objects.filter(trace_id=DEFAULT_TRACE_ID).first()
    assert new_reply != old_reply
    assert (new_reply is None) == (late_input == "spans with no reply")
    conversation = Conversation.objects.get(external_id=target_conversation)
    assert list(Feedback.objects.values_list("conversation", "message")) == [
        (conversation.pk, new_reply and new_reply.pk)
    ]
    verdict.refresh_from_db()
    assert verdict.conversation == conversation
    assert verdict.message == new_reply
    assert verdict.current is True
    assert not Verdict.objects.filter(message=old_reply.pk).exists()
    assert list(Snapshot.objects.filter(family="negative-feedback").values_list("pk", flat=True)) == [conversation.pk]


def test_long_trace_defers_late_spans_and_merges_them_together(send_spans, monkeypatch):
    monkeypatch.setattr("conversations.ingestion.span_merge.LONG_TRACE_SPAN_COUNT", 3)
    first_call, tool_span, last_call, root = build_turn_spans()
    late_spans = [build_span(number, 1, 4, 5) for number in range(10, 14)]
    expected = snapshot_after(lambda: send_spans([*build_turn_spans(), *late_spans]))
    send_spans([first_call, tool_span, last_call])
    run_idle_timeout()
    send_spans([root])
    assert list(snapshot_conversations()) == ["c-1"]
    for span in (*late_spans, tool_span):
        send_spans([span])
    assert len(load_only_trace().steps) == 4
    run_idle_timeout(seconds=0)
    assert snapshot_conversations() == expected
    assert WaitingSpans.objects.count() == 0
    send_spans([tool_span])
    run_idle_timeout(seconds=0)
    assert snapshot_conversations() == expected
    assert WaitingSpans.objects.count() == 0


def test_span_with_remote_parent_is_root(send_spans):
    send_spans([*build_turn_spans()[:3], build_span(1, 99, 0, 5, build_agent_attributes(), flags=0x301)])
    assert list_message_contents() == [QUESTION, REPLY]


def test_trace_without_conversation_is_not_stored_and_expires(send_spans):
    send_spans([build_span(1, None, 0, 1, {"http.route": "/health"})])
    run_idle_timeout()
    assert snapshot_conversations() == {}
    assert WaitingSpans.objects.count() == 1
    run_idle_timeout(seconds=25 * 3600)
    assert WaitingSpans.objects.count() == 0


def test_waiting_spans_without_turn_are_reread_only_for_model_call(send_spans):
    send_spans([build_span(1, None, 0, 5, {"session.id": "c-1"})])
    with CaptureQueriesContext(connection) as queries:
        send_spans([build_span(2, 1, 0, 1)])
    assert not [query for query in queries if query["sql"].startswith("SELECT") and "packed_spans" in query["sql"]]
    send_spans([build_span(3, 1, 1, 2, build_chat_attributes([QUESTION], REPLY))])
    assert list(snapshot_conversations()) == ["c-1"]
    assert len(load_only_trace().steps) == 3
    assert WaitingSpans.objects.count() == 0


def test_evaluation_attempt_spans_join_reply_recorded_by_run(api, send_spans):
    send_spans([*build_turn_spans()[:3], build_span(1, int(DEFAULT_TRACE_ID[:16], 16), 0, 5, build_agent_attributes())])
    run_idle_timeout()
    assert snapshot_conversations() == {}
    api.post("/api/v1/turns/", build_rest_turn_json("attempt-1"))
    assert list(snapshot_conversations()) == ["attempt-1"]
    assert len(load_only_trace().steps) == 4
    assert Conversation.objects.get().is_test is True


def test_late_span_clears_refused_rationale(send_spans):
    first_call, tool_span, last_call, root = build_turn_spans()
    send_spans([first_call, last_call, root])
    reply = Message.objects.filter(role="assistant")
    reply.update(rationale_at=timezone.now(), rationale_refusal_reason="no tool result")
    send_spans([tool_span])
    assert reply.get().rationale_at is None


def test_late_span_keeps_successful_rationale(send_spans):
    send_spans(build_turn_spans())
    reply = Message.objects.filter(role="assistant")
    reply.update(rationale_at=timezone.now(), rationale="From open_slots.")
    send_spans([build_span(9, 1, 4, 5)])
    assert reply.get().rationale == "From open_slots."


def test_trace_payload_excludes_prompt_and_history(send_spans):
    send_spans(build_nested_agent_spans())
    body = json.dumps(unpack_json(Trace.objects.get().packed_body))
    assert load_only_trace().system_prompt == PROMPT
    assert "Tours need" not in body
    assert "How can I help" not in body
