"""Test that no API request is redirected, and that an exporter reports success only for stored spans."""

import io
import json
import re

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.urls import get_resolver
from django.utils.regex_helper import normalize
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.trace import SpanContext

from conversations.auth.api_keys import create_api_key
from conversations.models import Trace
from tests.support.spans import build_export_request, build_span, build_turn_spans

PROTOBUF = "application/x-protobuf"


def iter_paths(patterns=None, prefix="/"):
    """Yield a path for each route of the URL table, with 1 for every parameter."""
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        path = prefix + re.sub(r"%\(\w+\)s", "1", normalize(pattern.pattern.regex.pattern)[0][0])
        yield from iter_paths(pattern.url_patterns, path) if hasattr(pattern, "url_patterns") else [path]


def list_api_paths():
    return [path for path in iter_paths() if path != "/" and not path.startswith("/admin/")]


@pytest.fixture
def https_settings(settings):
    settings.SECURE_SSL_REDIRECT, settings.SECURE_SSL_HOST = True, "compass.example.org"
    settings.SECURE_REDIRECT_EXEMPT = ["^healthz$", "^metrics$"]


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_plain_http_api_request_gets_403_that_names_https(api, https_settings, method):
    for path in set(list_api_paths()) - {"/healthz", "/metrics"}:
        response = api.generic(method, path)
        assert response.status_code == 403, path
        assert f"https://compass.example.org{path}" in response.text


@pytest.mark.parametrize("path", ["/healthz", "/metrics"])
def test_monitoring_path_accepts_plain_http(api, https_settings, path):
    assert api.get(path).status_code == 200


def test_plain_http_page_request_is_redirected(client, https_settings):
    assert client.get("/admin/")["Location"] == "https://compass.example.org/admin/"


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_api_path_without_trailing_slash_gets_404_that_names_it(api, method):
    for path in filter(lambda path: path.endswith("/"), list_api_paths()):
        response = api.generic(method, path.rstrip("/"))
        assert response.status_code == 404, path
        assert response.json()["detail"] == f"The path needs a trailing slash: {path}"


def test_anonymous_api_request_gets_401_instead_of_sign_in_page(client, db):
    statuses = {path: client.get(path).status_code for path in list_api_paths() if path != "/healthz"}
    assert set(statuses.values()) == {401}, statuses


def test_protobuf_request_to_any_other_path_gets_4xx(key_client):
    client = key_client("ingest")
    client.handler.enforce_csrf_checks = True
    for path in {*iter_paths(), *(route.rstrip("/") for route in iter_paths())} - {"", "/v1/traces", "/v1/logs"}:
        assert 400 <= client.generic("POST", path, b"\n\0", PROTOBUF).status_code < 500, path


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        ("/v1/traces", {}, "requires HTTPS"),
        ("/v1/traces/v1/traces", {"secure": True}, "go to /v1/traces"),
        ("/admin", {"secure": True}, "go to /v1/traces"),
        ("/v1/traces", {"secure": True, "HTTP_HOST": "10.1.2.3"}, "COMPASS_ALLOWED_HOSTS"),
        ("/healthz", {"secure": True, "HTTP_HOST": "10.1.2.3"}, "COMPASS_ALLOWED_HOSTS"),
    ],
)
def test_otlp_error_names_cause_in_request_encoding(api, https_settings, path, options, cause):
    assert cause in Status.FromString(api.generic("POST", path, b"\n\0", PROTOBUF, **options).content).message


def test_otlp_error_for_json_request_is_json_status(api, https_settings):
    assert "requires HTTPS" in api.post("/v1/traces", {}).json()["message"]


def test_post_traces_rejects_other_signal(api):
    response = api.post("/v1/traces", {"resourceLogs": [{}]})
    assert response.status_code == 400
    assert "resourceLogs" in response.json()["message"]


@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs"])
def test_otlp_path_rejects_turn(api, path):
    response = api.post(path, {"agent": "leasing", "conversation": "c-1", "messages": []})
    assert response.status_code == 400
    assert "/api/v1/turns/" in response.json()["message"]


def test_post_traces_fails_if_every_span_exceeds_trace_limit(api, monkeypatch):
    monkeypatch.setattr("conversations.ingestion.span_merge.MAX_STEPS_PER_TRACE", 4)
    api.post("/v1/traces", build_export_request(build_turn_spans()))
    response = api.post("/v1/traces", build_export_request([build_span(9, 1, 0, 1)] * 2))
    assert response.status_code == 400
    assert "a trace holds at most" in response.json()["message"]


@pytest.mark.parametrize(("is_input_terminated", "status", "trace_count"), [(True, 200, 1), (False, 411, 0)])
def test_chunked_body_without_length_is_stored_or_rejected(api, is_input_terminated, status, trace_count):
    environ = {
        "wsgi.input": io.BytesIO(json.dumps(build_export_request(build_turn_spans())).encode()),
        "wsgi.input_terminated": is_input_terminated,
        "HTTP_TRANSFER_ENCODING": "chunked",
    }
    assert api.generic("POST", "/v1/traces", content_type="application/json", **environ).status_code == status
    assert Trace.objects.count() == trace_count


@pytest.mark.parametrize(
    ("path", "trace_id", "requires_https", "is_stored"),
    [
        ("/v1/traces", 1, False, True),
        ("/v1/traces", 1, True, False),
        ("/v1/traces", 0, False, False),
        ("/admin", 1, False, False),
        ("/admin/v1/traces", 1, False, False),
        ("/v1/trace", 1, False, False),
    ],
)
def test_exporter_reports_success_only_if_spans_are_stored(
    live_server, settings, monkeypatch, path, trace_id, requires_https, is_stored
):
    settings.SECURE_SSL_REDIRECT = requires_https
    # Middleware reads its settings when the application is built.
    monkeypatch.setattr(live_server.thread.httpd, "application", WSGIHandler())
    headers = {"Authorization": f"Bearer {create_api_key('tests', ['ingest'], None)}"}
    attributes = {"openinference.span.kind": "LLM", "input.value": "Hello", "output.value": "Hello to you."}
    span = ReadableSpan("chat", SpanContext(trace_id, 1, False), attributes=attributes, start_time=1, end_time=2)
    result = OTLPSpanExporter(live_server.url + path, headers=headers).export([span])
    assert Trace.objects.exists() is is_stored
    assert result is (SpanExportResult.SUCCESS if is_stored else SpanExportResult.FAILURE)
