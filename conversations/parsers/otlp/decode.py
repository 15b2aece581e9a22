"""Decoding of an `ExportTraceServiceRequest` from protobuf or OTLP JSON. Invalid spans are rejected individually."""

import time
from dataclasses import dataclass, field
from typing import Any

from conversations.encoding.text import sanitize_text
from conversations.exceptions import InputTooLargeError, InvalidInputError
from conversations.parsers.otlp.events import Event
from conversations.parsers.otlp.normalize import normalize_span
from conversations.parsers.otlp.spans import Span
from conversations.parsers.otlp.values import (
    decode_attributes,
    decode_json_attributes,
    format_id,
    format_parent_id,
    read_id_bytes,
    read_integer,
    read_list,
    read_object,
    read_objects,
    read_string,
)

# A JSON request reaches `MAX_JSON_VALUES` at about the same size.
MAX_SPANS_PER_REQUEST, MAX_EVENTS_PER_REQUEST = 100_000, 500_000
_STATUS_ERROR = 2
_REMOTE_PARENT_FLAG = 0x200


@dataclass
class DecodedRequest:
    spans: list[Span] = field(default_factory=list)
    # One message for each rejected span, with its number and the cause.
    rejections: list[str] = field(default_factory=list)

    def add_span(self, span: Span, events: list[Event]) -> None:
        span.start = span.start or span.end or time.time_ns()
        span.end = max(span.start, span.end)
        self.spans.append(normalize_span(span, events))

    def reject_span(self, cause: InvalidInputError) -> None:
        self.rejections.append(f"span {len(self.spans) + len(self.rejections) + 1}: {cause}")


def decode_protobuf(body: bytes) -> DecodedRequest:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise InvalidInputError("the body is not an ExportTraceServiceRequest in protobuf") from None
    scopes = [scope for resource_group in request.resource_spans for scope in resource_group.scope_spans]
    if sum(len(scope.spans) for scope in scopes) > MAX_SPANS_PER_REQUEST or (
        sum(len(span.events) for scope in scopes for span in scope.spans) > MAX_EVENTS_PER_REQUEST
    ):
        raise InputTooLargeError(
            f"a request holds at most {MAX_SPANS_PER_REQUEST:,} spans and {MAX_EVENTS_PER_REQUEST:,} events"
        )
    decoded = DecodedRequest()
    for resource_group in request.resource_spans:
        resource = decode_attributes(resource_group.resource.attributes)
        for raw_span in (raw_span for scope in resource_group.scope_spans for raw_span in scope.spans):
            try:
                span = Span(
                    trace_id=format_id(raw_span.trace_id, 16, "traceId"),
                    id=format_id(raw_span.span_id, 8, "spanId"),
                    parent=format_parent_id(raw_span.parent_span_id),
                    name=sanitize_text(raw_span.name),
                    start=raw_span.start_time_unix_nano,
                    end=raw_span.end_time_unix_nano,
                    attributes=decode_attributes(raw_span.attributes),
                    resource=resource,
                    has_remote_parent=bool(raw_span.flags & _REMOTE_PARENT_FLAG),
                    dropped_attributes=raw_span.dropped_attributes_count,
                    error=(sanitize_text(raw_span.status.message) or "failed")
                    if raw_span.status.code == _STATUS_ERROR
                    else "",
                )
                decoded.add_span(
                    span,
                    [(sanitize_text(event.name), decode_attributes(event.attributes)) for event in raw_span.events],
                )
            except InvalidInputError as error:
                decoded.reject_span(error)
    return decoded


def is_otlp(record: dict[str, Any]) -> bool:
    return "resourceSpans" in record or "batches" in record


def decode_json(request: Any) -> DecodedRequest:
    """Decode an OTLP JSON `request`. Also accepts the protocol's legacy key names, which Grafana Tempo exports."""
    if not isinstance(request, dict):
        raise InvalidInputError("the body must be a JSON object with the key resourceSpans")
    if "resource_spans" in request:
        raise InvalidInputError("OTLP's JSON keys are lowerCamelCase: resourceSpans, not resource_spans")
    decoded = DecodedRequest()
    for resource_group in read_objects(request, "resourceSpans") or read_objects(request, "batches"):
        resource = decode_json_attributes(read_object(resource_group, "resource"), "attributes")
        for scope in read_objects(resource_group, "scopeSpans") or read_objects(
            resource_group, "instrumentationLibrarySpans"
        ):
            for raw_span in read_list(scope, "spans"):
                try:
                    span = _decode_json_span(raw_span, resource)
                    events = read_objects(raw_span, "events")
                    decoded.add_span(
                        span,
                        [(read_string(event, "name"), decode_json_attributes(event, "attributes")) for event in events],
                    )
                except InvalidInputError as error:
                    decoded.reject_span(error)
    return decoded


def _decode_json_span(raw_span: Any, resource: dict[str, Any]) -> Span:
    if not isinstance(raw_span, dict):
        raise InvalidInputError("must be an object")
    status = read_object(raw_span, "status")
    has_failed = status.get("code") in (_STATUS_ERROR, str(_STATUS_ERROR), "STATUS_CODE_ERROR")
    return Span(
        trace_id=format_id(read_id_bytes(raw_span, "traceId", 16), 16, "traceId"),
        id=format_id(read_id_bytes(raw_span, "spanId", 8), 8, "spanId"),
        parent=format_parent_id(read_id_bytes(raw_span, "parentSpanId", 8)),
        name=read_string(raw_span, "name"),
        start=read_integer(raw_span, "startTimeUnixNano"),
        end=read_integer(raw_span, "endTimeUnixNano"),
        attributes=decode_json_attributes(raw_span, "attributes"),
        resource=resource,
        has_remote_parent=bool(read_integer(raw_span, "flags") & _REMOTE_PARENT_FLAG),
        dropped_attributes=read_integer(raw_span, "droppedAttributesCount"),
        error=(read_string(status, "message") or "failed") if has_failed else "",
    )
