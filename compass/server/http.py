"""A Waitress server that returns 503 when overloaded and drains accepted requests on shutdown."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from pydantic_core import to_json
from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer, create_server

from compass.middleware import OTLP_PATHS
from conversations.api.errors import build_retry_headers
from conversations.api.otlp import encode_status_body
from conversations.exceptions import CompassError

REQUEST_THREAD_COUNT = 8
MAX_QUEUED_REQUESTS = 200
POLL_SECONDS = 0.2
OVERLOADED_MESSAGE = "Compass has more requests than it can take. Try again."


class WebServer:
    """Binds the port on construction. Connections wait in the backlog until `serve_until` is called."""

    def __init__(self, host: str, port: int) -> None:
        if host not in ("0.0.0.0", "::"):
            settings.ALLOWED_HOSTS.append(host)
        self._application = get_wsgi_application()
        self._sockets: dict[int, Any] = {}
        proxy_options = {"trusted_proxy": "*", "trusted_proxy_headers": "x-forwarded-for x-forwarded-proto"}
        try:
            server = create_server(
                self._handle_request,
                map=self._sockets,
                host=host,
                port=port,
                threads=REQUEST_THREAD_COUNT,
                ident="compass",
                connection_limit=1000,
                recv_bytes=2**20,
                inbuf_overflow=4 * 2**20,
                # Above Compass's own limit, so that a slightly larger request gets a 413, not a closed connection.
                max_request_body_size=4 * (settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0),
                **(proxy_options if settings.SECURE_PROXY_SSL_HEADER else {}),
            )
        except (OSError, ValueError) as error:
            raise CompassError(
                f"cannot listen on {host}:{port} ({error}); choose another with --host or --port"
            ) from None
        self._request_queue = server.task_dispatcher.queue
        self.port = getattr(server, "effective_port", port)

    def serve_until(self, stop_event: threading.Event) -> None:
        while not stop_event.is_set():
            self._poll_sockets()

    def drain_requests(self, deadline: float) -> None:
        """Finish accepted requests until `deadline`. Waitress's shutdown drops queued requests and unsent responses."""
        for listener in self._list_sockets(BaseWSGIServer):
            # `listener.close()` would also close the pipe that request threads use to wake the event loop.
            wasyncore.dispatcher.close(listener)
        while time.monotonic() < deadline:
            channels = self._list_sockets(HTTPChannel)
            for channel in channels:
                if not (channel.request or channel.requests or channel.total_outbufs_len):
                    channel.handle_close()
            if not channels:
                return
            self._poll_sockets()

    def _list_sockets(self, socket_class: type) -> list[Any]:
        return [dispatcher for dispatcher in list(self._sockets.values()) if isinstance(dispatcher, socket_class)]

    def _poll_sockets(self) -> None:
        wasyncore.loop(POLL_SECONDS, use_poll=True, map=self._sockets, count=1)

    def _handle_request(self, environ: Any, start_response: Callable[..., Any]) -> Iterable[bytes]:
        if len(self._request_queue) <= MAX_QUEUED_REQUESTS:
            return self._application(environ, start_response)
        body, content_type = to_json({"detail": OVERLOADED_MESSAGE}), "application/json"
        if environ["PATH_INFO"].startswith(OTLP_PATHS):
            body, content_type = encode_status_body(environ, OVERLOADED_MESSAGE)
        start_response("503 Service Unavailable", [("Content-Type", content_type), *build_retry_headers(503).items()])
        return [body]
