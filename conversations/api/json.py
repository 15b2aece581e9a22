"""Parse and render JSON bodies. Integers of any size keep their precision, and output is strictly valid JSON."""

from collections.abc import Mapping
from typing import IO, Any

from django.conf import settings
from pydantic_core import to_json
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from conversations.encoding.compression import decompress_body
from conversations.encoding.density import check_json_density
from conversations.encoding.text import parse_json
from conversations.exceptions import InvalidInputError, build_body_size_error


class LengthRequiredError(InvalidInputError):
    status = 411


def read_body(request: Request) -> bytes:
    """Return the decompressed body. Raise `InputTooLargeError` if it exceeds `DATA_UPLOAD_MAX_MEMORY_SIZE`."""
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0
    body = _get_body_stream(request).read(limit + 1)
    if len(body) > limit:
        raise build_body_size_error(limit)
    return decompress_body(body, request.META.get("HTTP_CONTENT_ENCODING", ""), limit)


def _get_body_stream(request: Request) -> Any:
    """Return the stream that holds the body. Django's own is empty if the WSGI server sets no `CONTENT_LENGTH`."""
    if request.META.get("CONTENT_LENGTH") or "HTTP_TRANSFER_ENCODING" not in request.META:
        return request._request
    if not request.META.get("wsgi.input_terminated"):
        raise LengthRequiredError("this WSGI server cannot read a chunked body; send a Content-Length header")
    return request.META["wsgi.input"]


def parse_json_body(body: bytes) -> Any:
    check_json_density(body)
    return parse_json(body)


class JsonParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        return parse_json_body(read_body(parser_context["request"]))


class JsonRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(
        self, data: Any, accepted_media_type: str | None = None, renderer_context: Mapping[str, Any] | None = None
    ) -> bytes:
        return b"" if data is None else to_json(data, inf_nan_mode="null", fallback=str)
