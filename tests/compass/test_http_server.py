import threading

import httpx2
from google.rpc.status_pb2 import Status

from compass.server.http import OVERLOADED_MESSAGE, WebServer


def test_overloaded_server_returns_503_in_request_encoding(monkeypatch, settings):
    settings.ALLOWED_HOSTS = []
    monkeypatch.setattr("compass.server.http.MAX_QUEUED_REQUESTS", -1)
    server, stop_event = WebServer("127.0.0.1", 0), threading.Event()
    server_thread = threading.Thread(target=server.serve_until, args=[stop_event])
    server_thread.start()
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False) as client:
            protobuf_response = client.post("/v1/traces", headers={"Content-Type": "application/x-protobuf"})
            otlp_json_response = client.post("/v1/traces", json={})
            turns_response = client.post("/api/v1/turns/", json={})
    finally:
        stop_event.set()
        server_thread.join()
        server.drain_requests(deadline=0)
    for response in (protobuf_response, otlp_json_response, turns_response):
        assert response.status_code == 503
        assert response.headers["Retry-After"] == "2"
    assert Status.FromString(protobuf_response.content).message == OVERLOADED_MESSAGE
    assert otlp_json_response.json()["message"] == OVERLOADED_MESSAGE
    assert turns_response.json()["detail"] == OVERLOADED_MESSAGE
