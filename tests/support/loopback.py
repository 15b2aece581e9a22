"""The base class of the mock model, agent and webhook HTTP servers."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class LoopbackServer(ThreadingHTTPServer):
    """Serves requests from construction until its `with` block exits."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *args):
        self.shutdown()
        self.server_close()

    def handle_post(self, path, body, headers):
        """Return the (status, body bytes, headers) of the response to a POST."""
        raise NotImplementedError

    def handle_error(self, request, client_address):
        """Ignore disconnects from clients that timed out or were killed."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        is_chunked = self.headers["Transfer-Encoding"] == "chunked"
        body = b"".join(self._iter_chunks()) if is_chunked else self.rfile.read(int(self.headers["Content-Length"]))
        status, payload, headers = self.server.handle_post(self.path, body, self.headers)
        self.send_response(status)
        for name, value in {"Content-Length": len(payload), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)

    def _iter_chunks(self):
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def log_message(self, *args):
        pass
