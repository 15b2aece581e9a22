from tests.support.loopback import LoopbackServer


class WebhookReceiver(LoopbackServer):
    """Records each request's body and headers in `requests`, and returns `response`: (status, headers)."""

    def __init__(self):
        super().__init__()
        self.url += "/hook"
        self.requests, self.response = [], (204, {})

    def handle_post(self, path, body, headers):
        self.requests.append((body, dict(headers)))
        status, response_headers = self.response
        return status, b"", response_headers
