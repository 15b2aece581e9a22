"""Record the OTLP requests of a run, without details of the machine, for the tests to replay."""

import gzip
import re
from pathlib import Path

import httpx2
from google.protobuf.message import Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.loopback import LoopbackServer

CAPTURE_DIRECTORY = Path(__file__).resolve().parent / "captures"
# The directories of an absolute path to a source file, as in a stack trace.
_SOURCE_DIRECTORIES = re.compile(r"(?:file://|(?<![\w/:.]))(?:/[^/\s\"']+)+/(?=[\w.-]+\.(?:py|m?js|ts)\b)")
_MACHINE_ATTRIBUTE_PREFIXES = ("host.", "os.", "process.")


def get_capture_path(framework):
    return CAPTURE_DIRECTORY / f"{framework}.binpb.gz"


class RecordingProxy(LoopbackServer):
    """Forwards OTLP requests to `upstream_url`, and merges them into one request."""

    def __init__(self, upstream_url):
        super().__init__()
        self._upstream_url = upstream_url
        self._bodies = []

    def handle_post(self, path, body, headers):
        self._bodies.append(body)
        request_headers = {name: headers[name] for name in ("Authorization", "Content-Type")}
        response = httpx2.post(
            self._upstream_url + path, content=body, headers=request_headers, timeout=60, trust_env=False
        )
        return response.status_code, response.content, {"Content-Type": response.headers["Content-Type"]}

    def save_capture(self, framework):
        # Concatenated protobuf messages decode as one, with their repeated fields joined.
        request = ExportTraceServiceRequest.FromString(b"".join(self._bodies))
        for resource_spans in request.resource_spans:
            attributes = resource_spans.resource.attributes
            for attribute in list(attributes):
                if attribute.key.startswith(_MACHINE_ATTRIBUTE_PREFIXES):
                    attributes.remove(attribute)
        _remove_source_directories(request)
        get_capture_path(framework).write_bytes(gzip.compress(request.SerializeToString(), mtime=0))


def _remove_source_directories(message):
    for descriptor, value in message.ListFields():
        if isinstance(value, str):
            setattr(message, descriptor.name, _SOURCE_DIRECTORIES.sub("", value))
        elif descriptor.message_type:
            for child in [value] if isinstance(value, Message) else value:
                _remove_source_directories(child)
