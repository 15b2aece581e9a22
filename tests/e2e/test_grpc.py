"""OTLP over gRPC, with the real exporter: against a server in this process, and once against `serve`."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from django.db import OperationalError
from filelock import FileLock
from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import NonRecordingSpan, SpanContext, use_span

from compass.management.commands.serve import _create_grpc_server
from compass.server.grpc import GrpcServer
from conversations import counters
from conversations.api import otlp
from conversations.auth.api_keys import create_api_key
from conversations.exceptions import CompassError
from conversations.models import Agent, Message
from tests.support.polling import find_free_port, is_listening, wait_until
from tests.support.spans import (
    DEFAULT_TRACE_ID,
    QUESTION,
    REPLY,
    build_chat_attributes,
    build_export_request,
    build_span,
    build_turn_spans,
    encode_protobuf,
)

TRACE_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
TURN_MESSAGE = encode_protobuf(build_export_request(build_turn_spans()))
CHANNEL_OPTIONS = (("grpc.enable_http_proxy", 0),)


@pytest.fixture
def server(transactional_db, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 2**20
    grpc_server = GrpcServer("127.0.0.1", 0)
    grpc_server.start()
    yield grpc_server
    grpc_server.stop(time.monotonic() + 5)()


@pytest.fixture
def key(transactional_db):
    return create_api_key("tests", ["ingest"])


def call_export(address, key, message=TURN_MESSAGE, metadata=(), **options):
    with grpc.insecure_channel(address, CHANNEL_OPTIONS) as channel:
        metadata = [("authorization", f"Bearer {key}"), *metadata]
        return channel.unary_unary(TRACE_METHOD)(message, metadata=metadata, timeout=60, **options)


def get_error_code(*args, **kwargs):
    with pytest.raises(grpc.RpcError) as raised:
        call_export(*args, **kwargs)
    return raised.value.code()


def export_turn(address, key, **options):
    exporter = OTLPSpanExporter(
        address, insecure=True, headers={"authorization": f"Bearer {key}"}, channel_options=CHANNEL_OPTIONS, **options
    )
    provider = TracerProvider(resource=Resource({"service.name": "leasing"}))
    provider.add_span_processor(BatchSpanProcessor(exporter))
    provider.get_tracer("tests").start_span("chat", attributes=build_chat_attributes([QUESTION], REPLY)).end()
    provider.shutdown()


def list_contents():
    return list(Message.objects.order_by("created_at").values_list("content", flat=True))


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_exporter_records_a_turn(server, key, compression):
    export_turn(server.address, key, compression=compression)
    assert list_contents() == [QUESTION, REPLY]


def test_exporter_retries_while_the_database_is_busy(server, key, monkeypatch):
    errors, record_spans = [OperationalError("database is locked")], otlp.record_spans

    def fail_once(spans):
        if errors:
            raise errors.pop()
        return record_spans(spans)

    monkeypatch.setattr(otlp, "record_spans", fail_once)
    export_turn(server.address, key)
    assert not errors
    assert list_contents() == [QUESTION, REPLY]


def test_log_exporter_supplies_the_content_of_a_span(server, key):
    exporter = OTLPLogExporter(
        server.address, insecure=True, headers={"authorization": f"Bearer {key}"}, channel_options=CHANNEL_OPTIONS
    )
    provider = LoggerProvider(resource=Resource({"service.name": "leasing"}))
    provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    with use_span(NonRecordingSpan(SpanContext(int(DEFAULT_TRACE_ID, 16), 1, is_remote=False))):
        provider.get_logger("tests").emit(event_name="gen_ai.user.message", body={"content": QUESTION})
        provider.get_logger("tests").emit(event_name="gen_ai.choice", body={"message": {"content": REPLY}})
    provider.shutdown()
    model_span = build_span(1, None, 0, 1, build_chat_attributes([], system=None))
    call_export(server.address, key, encode_protobuf(build_export_request([model_span])))
    assert list_contents() == [QUESTION, REPLY]


def test_export_uses_the_agent_of_the_key(server):
    call_export(server.address, create_api_key("tests", ["ingest"], Agent.objects.create(slug="front-desk")))
    assert set(Message.objects.values_list("agent__slug", flat=True)) == {"front-desk"}


def test_export_requires_a_key_with_the_ingest_scope(server):
    assert get_error_code(server.address, "unknown") == grpc.StatusCode.UNAUTHENTICATED
    assert get_error_code(server.address, create_api_key("tests", ["read"])) == grpc.StatusCode.PERMISSION_DENIED
    assert not Message.objects.exists()


def test_export_requires_a_tls_proxy_where_https_is_required(settings, key, request):
    settings.SECURE_SSL_REDIRECT, settings.SECURE_PROXY_SSL_HEADER = True, ("HTTP_X_FORWARDED_PROTO", "https")
    address = request.getfixturevalue("server").address
    assert get_error_code(address, key) == grpc.StatusCode.PERMISSION_DENIED
    assert call_export(address, key, metadata=[("x-forwarded-proto", "https")]) == b""


def test_export_rejects_an_undecodable_message(server, key):
    assert get_error_code(server.address, key, b"\xff\xff") == grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_export_rejects_a_message_over_the_size_limit(server, key, compression):
    code = get_error_code(server.address, key, b"a" * 2**21, compression=compression)
    assert code == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_export_reports_rejected_spans(server, key):
    message = encode_protobuf(build_export_request([*build_turn_spans(), build_span(0, None, 0, 1)]))
    response = ExportTraceServiceResponse.FromString(call_export(server.address, key, message))
    assert response.partial_success.rejected_spans == 1


def test_export_is_counted_as_an_intake_request(server, key):
    call_export(server.address, key)
    assert counters._pending_counts["intake_requests", None, "200"] == 1


def test_export_is_retryable_when_the_queue_is_full(server, key, monkeypatch):
    monkeypatch.setattr("compass.server.grpc.MAX_QUEUED_REQUESTS", 0)
    release_event = threading.Event()
    # These calls stay unfinished, but leave a thread free to answer.
    monkeypatch.setattr("compass.server.grpc.REQUEST_THREAD_COUNT", 1)
    for _ in range(2):
        server._executor.submit(release_event.wait)
    code = get_error_code(server.address, key)
    release_event.set()
    assert code == grpc.StatusCode.UNAVAILABLE


def test_server_refuses_a_port_in_use(server):
    with pytest.raises(CompassError, match="--grpc-port"):
        GrpcServer("127.0.0.1", server.port)


def test_serve_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "grpc", None)
    with pytest.raises(CompassError, match="pip install grpcio"):
        _create_grpc_server("127.0.0.1", 0)


def test_serve_finishes_an_accepted_call_before_it_stops(make_install):
    install, port = make_install(), find_free_port()
    key = install.run("create_api_key", "tests", "--scope", "ingest").stdout.strip()
    process = install.serve(arguments=["--grpc-port", port])
    assert f"gRPC is at 127.0.0.1:{port}" in install.log
    with ThreadPoolExecutor() as pool:
        with FileLock(install.home / "compass.sqlite3.write.lock"):
            response = pool.submit(call_export, f"127.0.0.1:{port}", key)
            time.sleep(1)
            process.send_signal(signal.SIGTERM)
            wait_until(lambda: not is_listening(port))
            assert not response.done()
        assert response.result() == b""
    assert process.wait() == 0
    assert install.execute_sql("SELECT count(*) FROM conversations_message") == [(2,)]
