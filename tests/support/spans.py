"""Invented spans of a leasing agent in OTLP's JSON, and the same requests in protobuf."""

import base64
import copy
import json

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.turns import PROMPT

DEFAULT_TRACE_ID = "ab" * 8 + "cd" * 8
BASE_TIME_NS = 1_772_359_200 * 10**9  # 1 March 2026, UTC
QUESTION, REPLY = "Can I see unit 4B on Monday?", "The first opening is Tuesday at 10:30 AM."
ARGUMENTS, RESULT = '{"unit": "4B"}', '{"slots": ["Tuesday 10:30"]}'


def encode_any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": encode_attributes(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [encode_any_value(item) for item in value]}}
    name = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}.get(type(value))
    return {name: str(value) if name == "intValue" else value} if name else {}


def encode_attributes(values):
    return [{"key": key, "value": encode_any_value(value)} for key, value in values.items()]


def build_span(number, parent, start, end, values=None, *, name="span", trace=DEFAULT_TRACE_ID, events=(), **overrides):
    """Return a span in OTLP JSON. `start` and `end` are seconds after BASE_TIME_NS."""
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(BASE_TIME_NS + int(start * 10**9)),
        "endTimeUnixNano": str(BASE_TIME_NS + int(end * 10**9)),
        "attributes": encode_attributes(values or {}),
        "events": [{"name": event, "attributes": encode_attributes(body)} for event, body in events],
        **overrides,
    }


def build_export_request(spans, **resource):
    resource = encode_attributes({"service.name": "leasing", **resource})
    return {"resourceSpans": [{"resource": {"attributes": resource}, "scopeSpans": [{"spans": list(spans)}]}]}


def encode_protobuf(body):
    body = copy.deepcopy(body)
    for span in (span for group in body["resourceSpans"] for scope in group["scopeSpans"] for span in scope["spans"]):
        for key in ("traceId", "spanId", "parentSpanId"):
            span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    return ParseDict(body, ExportTraceServiceRequest()).SerializeToString()


def build_message(role, *parts):
    return {
        "role": role,
        "parts": [{"type": "text", "content": part} if isinstance(part, str) else part for part in parts],
    }


def build_tool_call_part(name="open_slots", call_id="call-1", arguments=ARGUMENTS):
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}


def build_tool_result_message(result=RESULT, call_id="call-1"):
    return build_message("tool", {"type": "tool_call_response", "id": call_id, "response": result})


def build_chat_attributes(inputs, *output, system=PROMPT, tokens=(100, 10), **overrides):
    """Return a model call's attributes in the current OpenTelemetry GenAI convention."""
    values = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "some-model", **overrides}
    if inputs:
        values["gen_ai.input.messages"] = json.dumps(
            [build_message("user", message) if isinstance(message, str) else message for message in inputs]
        )
    if output:
        values["gen_ai.output.messages"] = json.dumps([build_message("assistant", *output)])
    if system:
        values["gen_ai.system_instructions"] = json.dumps([{"type": "text", "content": system}])
    if tokens:
        values["gen_ai.usage.input_tokens"], values["gen_ai.usage.output_tokens"] = tokens
    return values


def build_tool_attributes(name="open_slots", call_id="call-1", arguments=ARGUMENTS, result=RESULT):
    values = {"name": name, "call.id": call_id, "call.arguments": arguments, "call.result": result}
    return {"gen_ai.operation.name": "execute_tool"} | {
        f"gen_ai.tool.{key}": value for key, value in values.items() if value
    }


def build_agent_attributes(conversation="c-1", **overrides):
    id_attributes = {"gen_ai.conversation.id": conversation} if conversation else {}
    return {"gen_ai.operation.name": "invoke_agent", **id_attributes, **overrides}


def build_turn_spans(trace=DEFAULT_TRACE_ID, conversation="c-1", start_seconds=0):
    """Return the spans of a question, a tool call and a reply, ordered by end time."""
    history = [
        QUESTION,
        build_message("assistant", "Checking the calendar.", build_tool_call_part()),
        build_tool_result_message(),
    ]
    return [
        build_span(
            2,
            1,
            start_seconds + 1,
            start_seconds + 2,
            build_chat_attributes([QUESTION], "Checking the calendar.", build_tool_call_part()),
            trace=trace,
        ),
        build_span(3, 1, start_seconds + 2, start_seconds + 3, build_tool_attributes(), trace=trace),
        build_span(
            4,
            1,
            start_seconds + 3,
            start_seconds + 4,
            build_chat_attributes(history, REPLY, tokens=(200, 20)),
            trace=trace,
        ),
        build_span(
            1, None, start_seconds, start_seconds + 5, build_agent_attributes(conversation), name="leasing", trace=trace
        ),
    ]
