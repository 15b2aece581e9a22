"""The OTLP/HTTP traces and logs endpoints. Every response, including an error, uses the request's content type."""

import hashlib
import logging
import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, TypeVar

from django.http import HttpResponse
from django.utils.crypto import salted_hmac
from drf_spectacular.utils import extend_schema
from pydantic_core import to_json
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.request import Request
from rest_framework.views import APIView

from conversations.api.json import parse_json_body, read_body
from conversations.auth.authentication import ApiKeyAuthentication
from conversations.auth.permissions import get_access
from conversations.encoding.compression import UnsupportedMediaTypeError
from conversations.encoding.density import check_protobuf_density
from conversations.exceptions import InvalidInputError
from conversations.ingestion.erased_input import ERASED_INPUT_MESSAGE
from conversations.ingestion.span_merge import TOO_MANY_SPANS_MESSAGE
from conversations.ingestion.spans import record_spans
from conversations.ingestion.writer import IngestionResult
from conversations.models import Scope
from conversations.parsers.otlp.decode import decode_json, decode_protobuf
from conversations.parsers.otlp.decode_logs import (
    NO_CONTENT_MESSAGE,
    NOT_GENAI_MESSAGE,
    decode_json_logs,
    decode_protobuf_logs,
)
from conversations.parsers.otlp.identifiers import get_agent_name
from conversations.parsers.otlp.spans import Span

DecodedT = TypeVar("DecodedT")

logger = logging.getLogger(__name__)

PROTOBUF_CONTENT_TYPE, JSON_CONTENT_TYPE = "application/x-protobuf", "application/json"
MAX_REPORTED_REJECTIONS = 3
# OTLP requires unknown keys to be ignored, which would acknowledge these signals without storing them.
SIGNAL_KEYS = {"resourceSpans", "resourceLogs", "resourceMetrics", "resourceProfiles"}
TURN_KEYS = {"conversation", "messages", "trace"}


class _FirstRendererNegotiation(BaseContentNegotiation):
    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type


class _OtlpView(APIView):
    authentication_classes = [ApiKeyAuthentication]
    content_negotiation_class = _FirstRendererNegotiation
    http_method_names = ["post"]
    read_scope = write_scope = Scope.INGEST

    def handle_exception(self, exc: Exception) -> Any:
        """Return REST framework's error status and headers, with the `google.rpc.Status` body that OTLP requires."""
        response = super().handle_exception(exc)
        body, content_type = encode_status_body(self.request.META, str(response.data["detail"]))
        return HttpResponse(
            body, status=response.status_code, headers={**response.headers, "Content-Type": content_type}
        )


@extend_schema(exclude=True)
class OtlpTracesView(_OtlpView):
    def post(self, request: Request) -> HttpResponse:
        decoded = _decode_request(request, "resourceSpans", decode_protobuf, decode_json)
        recorded = _record_for_caller(request, decoded.spans)
        rejected_count = len(decoded.rejections) + recorded.rejected_span_count + recorded.erased_span_count
        message = "; ".join([*decoded.rejections[:MAX_REPORTED_REJECTIONS], *_list_rejection_causes(recorded)])
        if rejected_count:
            # The Python exporter ignores `partialSuccess`, but OTLP requires it whenever any span is accepted.
            unstored_count = recorded.rejected_span_count + recorded.erased_span_count
            if unstored_count >= len({(span.trace_id, span.id) for span in decoded.spans}):
                raise InvalidInputError(f"no span was stored: {message}")
            logger.warning("Rejected %d spans from %s: %s", rejected_count, get_access(request).name, message)
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

        response = ExportTraceServiceResponse()
        if rejected_count:
            response.partial_success.rejected_spans, response.partial_success.error_message = rejected_count, message
        return _build_export_response(request, response)


@extend_schema(exclude=True)
class OtlpLogsView(_OtlpView):
    def post(self, request: Request) -> HttpResponse:
        digest_key = salted_hmac("conversations.log_records", "", algorithm="sha256").digest()
        decoded = _decode_request(
            request,
            "resourceLogs",
            partial(decode_protobuf_logs, digest_key=digest_key),
            partial(decode_json_logs, digest_key=digest_key),
        )
        recorded = _record_for_caller(request, decoded.records) if decoded.records else IngestionResult()
        counts = decoded.rejection_counts
        rejected_count = counts.total() + recorded.rejected_span_count + recorded.erased_span_count
        causes = [f"{cause} ({count:,} left out)" for cause, count in counts.most_common(MAX_REPORTED_REJECTIONS)]
        message = "; ".join([*causes, *_list_rejection_causes(recorded)])
        # An application's ordinary logs, and events without content, arrive in every batch. They are not a fault.
        if rejected_count > counts[NOT_GENAI_MESSAGE] + counts[NO_CONTENT_MESSAGE]:
            logger.warning("Rejected %d log records from %s: %s", rejected_count, get_access(request).name, message)
        from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

        response = ExportLogsServiceResponse()
        if rejected_count:
            response.partial_success.rejected_log_records = rejected_count
            response.partial_success.error_message = message
        return _build_export_response(request, response)


def _decode_request(
    request: Request,
    signal_key: str,
    decode_bytes: Callable[[bytes], DecodedT],
    decode_document: Callable[[Any], DecodedT],
) -> DecodedT:
    """Decode the body by its content type. `signal_key` is the JSON key of the signal that this path takes."""
    if (content_type := _parse_content_type(request.META)) not in (PROTOBUF_CONTENT_TYPE, JSON_CONTENT_TYPE):
        raise UnsupportedMediaTypeError(f"the Content-Type must be {PROTOBUF_CONTENT_TYPE} or {JSON_CONTENT_TYPE}")
    if content_type == PROTOBUF_CONTENT_TYPE:
        check_protobuf_density(body := read_body(request))
        return decode_bytes(body)
    decoded = decode_document(document := parse_json_body(read_body(request) or b"{}"))
    if not document.get(signal_key) and not TURN_KEYS.isdisjoint(document):
        raise InvalidInputError(f"the body has no key {signal_key}; a turn goes to /api/v1/turns/")
    if not document.get(signal_key) and (other_keys := (SIGNAL_KEYS - {signal_key}) & document.keys()):
        raise InvalidInputError(f"the body holds {min(other_keys)}, and this path takes only {signal_key}")
    return decoded


def _record_for_caller(request: Request, spans: list[Span]) -> IngestionResult:
    key_agent_slug = get_access(request).single_agent_slug
    build_slug = cache(_build_agent_slug)
    return record_spans((key_agent_slug or build_slug(get_agent_name(span.resource)), span) for span in spans)


def _list_rejection_causes(recorded: IngestionResult) -> list[str]:
    return [
        *([TOO_MANY_SPANS_MESSAGE] if recorded.rejected_span_count else []),
        *([ERASED_INPUT_MESSAGE] if recorded.erased_span_count else []),
    ]


def encode_status_body(environ: Mapping[str, Any], message: str) -> tuple[bytes, str]:
    """Return `message` as a `google.rpc.Status` in the request's encoding, and that encoding's content type."""
    if _parse_content_type(environ) != PROTOBUF_CONTENT_TYPE:
        return to_json({"message": message}), JSON_CONTENT_TYPE
    from google.rpc.status_pb2 import Status

    return Status(message=message).SerializeToString(), PROTOBUF_CONTENT_TYPE


def _parse_content_type(environ: Mapping[str, Any]) -> str:
    return environ.get("CONTENT_TYPE", "").partition(";")[0].strip().lower()


def _build_agent_slug(service_name: str) -> str:
    """Convert any `service_name` to a slug. A non-ASCII or overlong name gets a hash suffix to keep it distinct."""
    slug = re.sub(r"[^A-Za-z0-9_.-]+", "-", service_name).strip("_.-")[:90]
    if not service_name.isascii() or len(service_name) > 90:
        slug = f"{slug or 'service'}-{hashlib.sha256(service_name.encode()).hexdigest()[:6]}"
    return slug or "unknown_service"


def _build_export_response(request: Request, export_response: Any) -> HttpResponse:
    if _parse_content_type(request.META) == PROTOBUF_CONTENT_TYPE:
        return HttpResponse(export_response.SerializeToString(), content_type=PROTOBUF_CONTENT_TYPE)
    from google.protobuf.json_format import MessageToDict

    return HttpResponse(to_json(MessageToDict(export_response)), content_type=JSON_CONTENT_TYPE)
