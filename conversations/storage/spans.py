"""The stored form of spans, which are kept so that a late span can rebuild its turn.

Text that the trace already holds (system prompt, history, step outputs) is stored as an index into those texts.
The format is versioned as part of `payloads.TRACE_FORMAT`.
"""

from collections.abc import Iterable
from typing import Any

from conversations.parsers.otlp.spans import ModelMessage, Span, ToolCallRequest
from conversations.storage.layouts import RecordLayout, StoredField
from conversations.storage.shared_values import SharedValues
from conversations.storage.versioning import JsonDocument

SPAN_LAYOUT = RecordLayout(
    Span,
    StoredField("trace_id", attribute="trace_id"),
    StoredField("id", attribute="id"),
    StoredField("parent", attribute="parent"),
    StoredField("name", attribute="name"),
    StoredField("start", attribute="start"),
    StoredField("end", attribute="end"),
    StoredField("attributes", attribute="attributes", default={}),
    StoredField("resource", attribute="resource", default={}),
    StoredField("has_remote_parent", attribute="has_remote_parent", default=False),
    StoredField("dropped_attributes", attribute="dropped_attributes", default=0),
    StoredField("error", attribute="error", default=""),
    StoredField("convention", attribute="convention", default=""),
    StoredField("kind", attribute="kind", default="other"),
    StoredField("conversation", attribute="conversation", default=""),
    StoredField("end_user", attribute="end_user", default=""),
    StoredField("gaps", attribute="gaps", default=[]),
    StoredField("input", attribute="input", default=None),
    StoredField("result", attribute="result", default=None),
    StoredField("tool", attribute="tool", default=""),
    StoredField("call_id", attribute="call_id", default=""),
    StoredField("model", attribute="model", default=""),
    StoredField("response_id", attribute="response_id", default=""),
    StoredField("system", attribute="system", default=None),
    StoredField("tools", attribute="tools", default=[]),
    StoredField("inputs", attribute="inputs", default=[]),
    StoredField("outputs", attribute="outputs", default=[]),
    StoredField("input_tokens", attribute="input_tokens", default=None),
    StoredField("output_tokens", attribute="output_tokens", default=None),
)


def encode_spans(spans: Iterable[Span], shared: SharedValues) -> list[JsonDocument]:
    text_indexes = shared.text_indexes
    records = []
    for span in spans:
        record = SPAN_LAYOUT.encode_record(span)
        if span.system:
            record["system"] = text_indexes.get(span.system, span.system)
        # A result may itself be an integer, so its index has a separate key.
        if isinstance(span.result, str) and span.result in text_indexes:
            record["result_at"] = text_indexes[record.pop("result")]
        if span.inputs:
            record["inputs"] = _encode_messages(span.inputs, text_indexes)
        if span.outputs:
            record["outputs"] = _encode_messages(span.outputs, {})
        if span.tools:
            record["tools"] = shared.encode_tools(span.tools)
        records.append(record)
    return records


def decode_spans(records: Iterable[JsonDocument], shared: SharedValues) -> list[Span]:
    spans = []
    for record in records:
        span = Span(**SPAN_LAYOUT.decode_record(record))
        if "result_at" in record:
            span.result = shared.decode_text(record["result_at"])
        if "system" in record:
            span.system = shared.decode_text(record["system"])
        if "inputs" in record:
            span.inputs = _decode_messages(record["inputs"], shared)
        if "outputs" in record:
            span.outputs = _decode_messages(record["outputs"], shared)
        if "tools" in record:
            span.tools = shared.decode_tools(record["tools"])
        spans.append(span)
    return spans


def list_span_ids(records: Iterable[JsonDocument]) -> list[str]:
    return [record["id"] for record in records]


def _encode_messages(messages: list[ModelMessage], text_indexes: dict[str, int]) -> list[Any]:
    """Encode each message, and each of its calls, as a JSON array. The order of the items is part of the format."""
    return [
        (
            message.role,
            text_indexes.get(message.text, message.text),
            [(call.id, call.name, call.arguments) for call in message.calls] if message.calls else (),
            message.call_id,
            message.tool,
            message.failed,
        )
        for message in messages
    ]


def _decode_messages(arrays: list[Any], shared: SharedValues) -> list[ModelMessage]:
    return [
        ModelMessage(
            role=role,
            text=shared.decode_text(text),
            calls=tuple(map(_decode_call, calls)),
            call_id=call_id,
            tool=tool,
            failed=failed,
        )
        for role, text, calls, call_id, tool, failed in arrays
    ]


def _decode_call(array: list[Any]) -> ToolCallRequest:
    call_id, name, arguments = array
    return ToolCallRequest(id=call_id, name=name, arguments=arguments)
