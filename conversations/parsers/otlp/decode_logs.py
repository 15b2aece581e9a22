"""Decoding of an `ExportLogsServiceRequest` from protobuf or OTLP JSON. Only records with GenAI content are kept."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from conversations.encoding.text import to_text
from conversations.exceptions import InputTooLargeError, InvalidInputError
from conversations.parsers.json_values import parse_embedded_json
from conversations.parsers.otlp.events import CONTENT_EVENTS, MESSAGE_EVENTS
from conversations.parsers.otlp.identifiers import get_agent_name
from conversations.parsers.otlp.log_records import CHOICE, DETAILS, MESSAGE, link_simultaneous_records
from conversations.parsers.otlp.normalize import normalize_span
from conversations.parsers.otlp.spans import ModelMessage, Span, SpanKind
from conversations.parsers.otlp.values import (
    decode_attributes,
    decode_json_attributes,
    decode_json_value,
    decode_value,
    format_id,
    read_id_bytes,
    read_integer,
    read_list,
    read_object,
    read_objects,
    read_string,
)

MAX_RECORDS_PER_REQUEST = 100_000
RECORD_NAMES_BY_EVENT = {
    **dict.fromkeys(MESSAGE_EVENTS, MESSAGE),
    "gen_ai.choice": CHOICE,
    **dict.fromkeys(CONTENT_EVENTS, DETAILS),
}
NOT_GENAI_MESSAGE = "only GenAI content events are stored"
NO_CONTENT_MESSAGE = "a GenAI event has no content; set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
NO_SPAN_MESSAGE = "a GenAI event has no traceId and spanId; record traces too, so that it can join its model call"


@dataclass
class DecodedLogs:
    digest_key: bytes
    records: list[Span] = field(default_factory=list)
    # The number of records that were left out, by cause.
    rejection_counts: Counter[str] = field(default_factory=Counter)

    def add_record(
        self, event_name: str, attributes: dict[str, Any], read_record: Callable[[], tuple[bytes, bytes, int, int, Any]]
    ) -> None:
        """Add a GenAI event. `read_record` returns its trace ID, span ID, time, observed time and body."""
        event_name = event_name or to_text(attributes.get("event.name"))
        if event_name not in RECORD_NAMES_BY_EVENT:
            raise InvalidInputError(NOT_GENAI_MESSAGE)
        trace_id, span_id, time, observed_time, body = read_record()
        if not (any(trace_id) and any(span_id)):
            raise InvalidInputError(NO_SPAN_MESSAGE)
        record = Span(
            trace_id=format_id(trace_id, 16, "traceId"),
            id="",
            parent=format_id(span_id, 8, "spanId"),
            name="",
            start=time or observed_time,
            end=observed_time,
            attributes=attributes,
        )
        if not _read_content(record, event_name, body, self.digest_key):
            raise InvalidInputError(NO_CONTENT_MESSAGE)
        self.records.append(record)

    def set_resource(self, start_index: int, resource: dict[str, Any]) -> None:
        """Give the records from `start_index` on the only part of `resource` that they need: their agent's name."""
        for record in self.records[start_index:]:
            record.resource = {"service.name": get_agent_name(resource)}


def decode_protobuf_logs(body: bytes, digest_key: bytes) -> DecodedLogs:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

    try:
        request = ExportLogsServiceRequest.FromString(body)
    except DecodeError:
        raise InvalidInputError("the body is not an ExportLogsServiceRequest in protobuf") from None
    _check_record_count(sum(len(scope.log_records) for group in request.resource_logs for scope in group.scope_logs))
    decoded = DecodedLogs(digest_key)
    for group in request.resource_logs:
        start_index = len(decoded.records)
        for raw_record in (raw_record for scope in group.scope_logs for raw_record in scope.log_records):
            try:
                attributes = decode_attributes(raw_record.attributes)
                decoded.add_record(raw_record.event_name, attributes, partial(_read_protobuf_record, raw_record))
            except InvalidInputError as error:
                decoded.rejection_counts[str(error)] += 1
        decoded.set_resource(start_index, decode_attributes(group.resource.attributes))
    decoded.records = link_simultaneous_records(decoded.records)
    return decoded


def decode_json_logs(request: Any, digest_key: bytes) -> DecodedLogs:
    if not isinstance(request, dict):
        raise InvalidInputError("the body must be a JSON object with the key resourceLogs")
    if "resource_logs" in request:
        raise InvalidInputError("OTLP's JSON keys are lowerCamelCase: resourceLogs, not resource_logs")
    groups = [
        (group, [record for scope in read_objects(group, "scopeLogs") for record in read_list(scope, "logRecords")])
        for group in read_objects(request, "resourceLogs")
    ]
    _check_record_count(sum(len(raw_records) for _, raw_records in groups))
    decoded = DecodedLogs(digest_key)
    for group, raw_records in groups:
        start_index = len(decoded.records)
        for raw_record in raw_records:
            try:
                if not isinstance(raw_record, dict):
                    raise InvalidInputError("a log record must be an object")
                attributes = decode_json_attributes(raw_record, "attributes")
                decoded.add_record(
                    read_string(raw_record, "eventName"), attributes, partial(_read_json_record, raw_record)
                )
            except InvalidInputError as error:
                decoded.rejection_counts[str(error)] += 1
        decoded.set_resource(start_index, decode_json_attributes(read_object(group, "resource"), "attributes"))
    decoded.records = link_simultaneous_records(decoded.records)
    return decoded


def _read_content(record: Span, event_name: str, body: Any, digest_key: bytes) -> bool:
    """Populate `record` in place from its attributes and `body`, and return whether it holds any content.

    Its ID becomes a digest of what was sent. `digest_key` keeps that digest from revealing a redacted value.
    """
    sent_values = [record.parent, record.start, record.end, event_name, body, record.attributes]
    record.id = hashlib.blake2b(
        json.dumps(sent_values, sort_keys=True).encode(), digest_size=8, key=digest_key
    ).hexdigest()
    if not isinstance(fields := parse_embedded_json(body), dict) or (
        fields is not body and fields.keys().isdisjoint({"content", "message", "tool_calls", "role"})
    ):
        fields = {} if body is None else {"content": body}
    # The Google GenAI instrumentation sends this marker unless content capture is on.
    if fields.get("content") == "<elided>":
        return False
    record.name = RECORD_NAMES_BY_EVENT[event_name]
    if record.name == DETAILS:
        fields = record.attributes | fields
    elif "gen_ai.event.content" in record.attributes:
        fields["gen_ai.event.content"] = record.attributes["gen_ai.event.content"]
    record.attributes = {"gen_ai.response.finish_reasons": fields.get("finish_reason")}
    normalize_span(record, [(event_name, fields)])
    record.kind, record.input, record.result = SpanKind.LOG_RECORD, None, None
    # The other attributes repeat those of the span.
    record.attributes = {key: value for key, value in record.attributes.items() if key == "finish_reason"}
    if type(fields.get("index")) is int and fields["index"]:
        record.attributes["index"] = fields["index"]
    messages = (*record.inputs, *record.outputs)
    return bool(record.system or record.gaps or any(map(_has_content, messages)))


def _has_content(message: ModelMessage) -> bool:
    return bool(message.text) or any(call.arguments is not None for call in message.calls)


def _check_record_count(record_count: int) -> None:
    if record_count > MAX_RECORDS_PER_REQUEST:
        raise InputTooLargeError(f"a request holds at most {MAX_RECORDS_PER_REQUEST:,} log records")


def _read_protobuf_record(record: Any) -> tuple[bytes, bytes, int, int, Any]:
    times = record.time_unix_nano, record.observed_time_unix_nano
    return record.trace_id, record.span_id, *times, decode_value(record.body, 0)


def _read_json_record(record: dict[str, Any]) -> tuple[bytes, bytes, int, int, Any]:
    return (
        read_id_bytes(record, "traceId", 16),
        read_id_bytes(record, "spanId", 8),
        read_integer(record, "timeUnixNano"),
        read_integer(record, "observedTimeUnixNano"),
        decode_json_value(read_object(record, "body"), 0),
    )
