"""Start-up, shutdown, overload and alerts of real server processes."""

import json
import socket
import sqlite3
import time
from contextlib import ExitStack, closing

from tests.support.browser import sign_in
from tests.support.claude import build_grounded_response
from tests.support.polling import find_free_port, is_listening, wait_until
from tests.support.turns import build_turn_json
from tests.support.webhook import WebhookReceiver


def test_shutdown_finishes_in_flight_request_and_model_call(make_install, claude, database_vendor):
    claude.respond, claude.delay = build_grounded_response, 2
    install = make_install(database_vendor, **claude.settings).start()
    install.send_turns(build_turn_json())
    wait_until(lambda: claude.requests)
    body = json.dumps(build_turn_json(conversation="last")).encode()
    request_head = f"POST /api/v1/turns/ HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {install.key}\r\n"
    request_head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", install.port)) as client_socket:
        client_socket.sendall(request_head.encode() + body[:10])
        install.http.get("/healthz")
        for process in install.processes:
            process.terminate()
        wait_until(lambda: not is_listening(install.port))
        client_socket.sendall(body[10:])
        assert client_socket.recv(100).startswith(b"HTTP/1.1 201")
    assert [process.wait(20) for process in install.processes] == [0] * len(install.processes)
    assert install.execute_sql("SELECT count(*) FROM conversations_message WHERE rationale <> ''")[0][0] >= 1
    assert install.execute_sql("SELECT total FROM conversations_counter WHERE name = 'traces'") == [(2,)]
    assert "Traceback" not in install.log


def test_web_process_alerts_when_no_worker_runs(make_install):
    with WebhookReceiver() as webhook:
        alert_settings = {"COMPASS_ALERT_WEBHOOK_URL": webhook.url, "COMPASS_ALERT_WEBHOOK_SECRET": "c2Vj" * 8}
        install = make_install("postgresql", COMPASS_STALLED_SECONDS=0.5, **alert_settings)
        key = install.run("create_api_key", "tests", "--scope", "ingest").stdout.strip()
        install.http.headers["Authorization"] = f"Bearer {key}"
        install.serve()
        install.send_turns(build_turn_json())
        [(body, _)] = wait_until(lambda: webhook.requests)
    assert json.loads(body)["type"] == "alert.stalled_worker"


def test_serve_trusts_proxy_headers_with_https_url(make_install):
    install = make_install(COMPASS_URL="https://compass.example.org")
    install.serve()
    assert install.http.get("/admin/login/").headers["Location"] == "https://compass.example.org/admin/login/"
    proxy_headers = {"Host": "compass.example.org", "X-Forwarded-Proto": "https", "X-Forwarded-For": "192.0.2.9"}
    login_response = install.http.get("/admin/login/", headers=proxy_headers)
    assert "Secure" in login_response.headers["Set-Cookie"]
    assert "max-age" in login_response.headers["Strict-Transport-Security"]
    token = login_response.headers["Set-Cookie"].partition(";")[0].partition("=")[2]
    proxy_headers |= {"Cookie": f"csrftoken={token}", "X-CSRFToken": token, "Origin": "https://compass.example.org"}
    install.http.post("/admin/login/", headers=proxy_headers, data={"username": "admin", "password": "a guess"})
    assert install.execute_sql("SELECT address FROM conversations_signintry") == [("192.0.2.9",)]


def test_serve_rejects_second_server_on_same_sqlite_file(make_install):
    install = make_install()
    install.serve()
    second_server = install.run("serve", "--port", find_free_port(), check=False)
    assert second_server.returncode == 1
    assert "another Compass is serving" in second_server.stderr


def test_serve_returns_503_when_request_queue_is_full(make_install):
    install = make_install().start()
    body = json.dumps(build_turn_json())
    request = f"POST /api/v1/turns/ HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {install.key}\r\n"
    request += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    with ExitStack() as stack:
        with closing(sqlite3.connect(install.home / "compass.sqlite3", timeout=30)) as database:
            database.execute("BEGIN IMMEDIATE")
            client_sockets = [
                stack.enter_context(socket.create_connection(("127.0.0.1", install.port))) for _ in range(240)
            ]
            for client_socket in client_sockets:
                client_socket.sendall(request.encode())
            time.sleep(1)
        responses = [client_socket.recv(1000) for client_socket in client_sockets]
    assert {response[9:12] for response in responses} == {b"201", b"503"}
    assert all(b"Retry-After" in response for response in responses if response[9:12] == b"503")


def test_content_security_policy_blocks_only_inline_script(make_install, page):
    install = make_install().start()
    install.send_turns(build_turn_json())
    csp_violations = []
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and csp_violations.append(message.text)
    )
    sign_in(page, install)
    links = page.eval_on_selector_all("a[href^='/admin/']", "links => links.map(link => link.getAttribute('href'))")
    for link in {*links, "/admin/auth/user/add/", "/admin/conversations/agent/1/change/", "/admin/conversations/1/"}:
        assert page.goto(install.url + link).ok, link
    assert csp_violations == []
    page.evaluate("document.body.insertAdjacentHTML('beforeend', '<button id=x onclick=\"window.ran=1\">x</button>')")
    page.dispatch_event("#x", "click")
    assert page.evaluate("window.ran") is None
