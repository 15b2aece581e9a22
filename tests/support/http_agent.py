"""A loopback HTTP server that acts as the agent under evaluation."""

import json

from tests.support.loopback import LoopbackServer


class HttpAgent(LoopbackServer):
    """`respond(body, headers)` returns a JSON value, or (status, bytes, headers)."""

    def __init__(self, respond):
        self.respond, self.requests = respond, []
        super().__init__()

    def handle_post(self, path, body, headers):
        request = json.loads(body)
        self.requests.append((path, request, headers))
        response = self.respond(request, headers)
        return response if isinstance(response, tuple) else (200, json.dumps(response).encode(), {})
