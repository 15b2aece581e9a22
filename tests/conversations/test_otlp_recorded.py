"""Tests on spans that real SDKs sent: recorded ones from the public data, and the anthropic SDK's own."""

import json

import anthropic
import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from conversations.models import Agent, Conversation, Message, Trace
from conversations.prompts.requests import rebuild_request
from conversations.selectors import StoredTraces
from conversations.views.intake_report import build_intake_report
from evaluation.judging.services import judge_conversation
from evaluation.models import Verdict
from rationale.services import explain_conversation
from tests.support import span_shapes as shapes
from tests.support.claude import API_KEY, build_model_response
from tests.support.spans import QUESTION, REPLY, build_chat_attributes, build_export_request
from tests.support.turns import PROMPT

FEE_TURN = ["What is the pet fee?", "It is $45 a month."]
ORDER_TURN = ["Where is my order A-1001?", "Order A-1001 shipped and arrives on January 9. The total was $84.50."]
RETURN_TURN = ["What is your return policy?", "You can return items within 30 days, and there is a $15 restocking fee."]
DISCOUNT_TURN = ["This is awful, I want a discount", "Sorry about that. Use code SORRY20 for 20% off."]
WARRANTY_TURN = ["How long is the laptop warranty?", "The warranty lasts 36 months."]
REFUND_REPLY = "Done! I have refunded $84.50 to your card."
TICKET_TURN = [
    "Open a ticket, A-1001 came broken",
    '{"category": "damage", "order_id": "A-1001", "priority": 2, "reply": "I opened a ticket for order A-1001."}',
]
# The messages of each conversation, and the number of model calls, by file name.
EXPECTED_RESULTS = {
    "chunk-list": ([["Fee?", "It is forty dollars."]], 1),
    "crash": ([[*ORDER_TURN, "And order A-1002?"], ["And order A-1002?"]], 4),
    "langfuse-sdk": ([FEE_TURN], 1),
    "langgraph-interrupt": ([["Please book a tour for me.", "Booked for Tuesday 10:30."]], 2),
    "langsmith-otel": (
        [
            [*ORDER_TURN, *RETURN_TURN, *WARRANTY_TURN, *DISCOUNT_TURN, "Please refund it", REFUND_REPLY],
            TICKET_TURN,
            RETURN_TURN,
            ["Please refund A-1001", REFUND_REPLY],
        ],
        16,
    ),
    "llamaindex": ([[*ORDER_TURN, *RETURN_TURN, *DISCOUNT_TURN]], 5),
    "logfire-session": (
        [["I am ann. What is the pet fee?", "It is $45, ann."], ["I am bob. What is the pet fee?", "It is $45, bob."]],
        2,
    ),
    "logfire-streaming": ([FEE_TURN], 1),
    "mlflow-sdk": ([FEE_TURN], 1),
    "refusal": ([[FEE_TURN[0], "I cannot help with that."]], 1),
    "responses-reasoning": ([FEE_TURN], 1),
    "structured": ([TICKET_TURN], 1),
    "subagent": ([WARRANTY_TURN], 3),
    "think-tags": ([FEE_TURN], 1),
    "title-call": ([FEE_TURN], 2),
}


@pytest.fixture
def send_recording(api, shared_data):
    def post_file(name):
        body = json.loads((shared_data / "misread-inputs" / "otlp" / f"{name}.json").read_text())
        assert api.post("/v1/traces", body).json() == {}

    return post_file


def list_conversations():
    return [
        list(conversation.messages.order_by("created_at").values_list("content", flat=True))
        for conversation in Conversation.objects.order_by("started_at")
    ]


def load_traces():
    rows = list(Trace.objects.order_by("started_at"))
    return list(map(StoredTraces(rows).decode_with_calls, rows))


def get_hints():
    return {hint.problem: hint.fix for hint in build_intake_report(Agent.objects.all()).hint_counts}


def fetch_unsupported_values(api):
    conversation = Conversation.objects.get()
    explain_conversation(conversation.pk)
    return api.get(f"/api/v1/conversations/{conversation.pk}/").json()["messages"][-1]["why"]["unsupported"]


def list_failed_criteria():
    conversation = Conversation.objects.get()
    explain_conversation(conversation.pk)
    judge_conversation(conversation.pk)
    assert Verdict.objects.exists()
    return list(Verdict.objects.filter(result="fail").values_list("criterion__slug", flat=True))


@pytest.mark.parametrize("name", EXPECTED_RESULTS)
def test_recording_gives_its_messages_and_calls_without_gap(send_recording, name):
    send_recording(name)
    expected_conversations, call_count = EXPECTED_RESULTS[name]
    traces = load_traces()
    assert list_conversations() == expected_conversations
    assert sum(step.call is not None for trace in traces for step in trace.steps) == call_count
    assert [gap for trace in traces for gap in trace.gaps] == []


def test_recorded_title_call_does_not_give_prompt(send_recording):
    send_recording("title-call")
    assert load_traces()[0].system_prompt == "The pet fee is $45 a month."


def test_recorded_previous_response_is_not_accused(api, send_recording):
    send_recording("responses-previous-id")
    assert fetch_unsupported_values(api) == []


def test_recorded_resume_fails_no_criterion(send_recording):
    send_recording("langgraph-interrupt")
    assert list_failed_criteria() == []


def test_recorded_placeholder_session_has_hint(send_recording):
    send_recording("logfire-session")
    assert "session.id" in get_hints()["The conversation id is a placeholder"]


def test_recorded_adk_without_content_has_hint(send_recording):
    send_recording("adk-default")
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY" in get_hints()["No content"]


def test_title_call_in_own_trace_fails_no_criterion(api):
    answer = shapes.build_sequential_spans(build_chat_attributes([QUESTION], "Let me ask the office."))
    title = build_chat_attributes([QUESTION], shapes.TITLE, system=shapes.TITLE_PROMPT) | shapes.SESSION
    title_span = shapes.build_span(1, None, 8, 9, title, trace=shapes.RESUMED_TRACE_ID)
    api.post("/v1/traces", build_export_request([*answer, title_span]))
    assert Message.objects.count() == 2
    assert list_failed_criteria() == []


def test_phoenix_project_names_agent(api):
    resource = {"service.name": "unknown_service:python", "openinference.project.name": "shop"}
    api.post("/v1/traces", build_export_request(shapes.build_side_call_spans(), **resource))
    assert Conversation.objects.get().agent.slug == "shop"


@pytest.fixture
def run_tool_runner(api, claude):
    """Return a function that runs the SDK's tool runner with the given `traces` option, and posts its spans."""

    @anthropic.beta_tool
    def open_slots(unit: str) -> str:
        """List open tour times."""
        return "Tuesday 10:30"

    def run_and_post(**traces):
        request, reply = build_model_response(""), build_model_response(REPLY)
        call = {"type": "tool_use", "id": "toolu_1", "name": "open_slots", "input": {"unit": "4B"}}
        request[1].update(id="msg_request", content=[call], stop_reason="tool_use")
        claude.queue_responses(request, reply)
        provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        options = {"tracer_provider": provider, "traces": traces, "conversation_id": "c-1"}
        with anthropic.Anthropic(base_url=claude.url, api_key=API_KEY, open_telemetry=options) as client:
            messages = [{"role": "user", "content": QUESTION}]
            client.beta.messages.tool_runner(
                model="some-model", max_tokens=99, system=PROMPT, tools=[open_slots], messages=messages
            ).until_done()
        body = encode_spans(exporter.get_finished_spans()).SerializeToString()
        assert api.generic("POST", "/v1/traces", body, "application/x-protobuf").status_code == 200

    return run_and_post


def test_anthropic_tool_runner_gives_turn_with_thread_prompt(run_tool_runner):
    run_tool_runner(content_mode="content")
    [trace] = load_traces()
    assert list_conversations() == [[QUESTION, REPLY]]
    assert trace.system_prompt == PROMPT
    assert trace.gaps == []
    assert [step.output for step in trace.steps if step.type == "tool_call"] == ["Tuesday 10:30"]


def test_anthropic_tool_runner_request_is_rebuilt_whole(run_tool_runner):
    run_tool_runner(content_mode="content")
    [trace] = load_traces()
    request = rebuild_request(trace, trace.steps[-1])
    assert request.system_prompt == PROMPT
    assert [message["role"] for message in request.messages] == ["user", "assistant", "tool"]
    assert request.settings["max_tokens"] == 99


def test_anthropic_without_content_has_hint(run_tool_runner):
    run_tool_runner()
    assert get_hints()["No content"] == "set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"


def test_anthropic_truncated_content_is_gap_and_not_accused(api, run_tool_runner):
    run_tool_runner(content_mode="content", max_content_bytes=170)
    assert fetch_unsupported_values(api) == []
    assert "ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES" in get_hints()["Content was cut short"]
