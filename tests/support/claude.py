"""A scripted Anthropic Messages server on loopback, which the real SDK talks to."""

import json
import time

from tests.support.loopback import LoopbackServer

API_KEY = "scripted-key"
MAX_CACHE_MARKERS = 4


def build_model_response(value, stop_reason="end_turn", **usage):
    """Return (status, body, headers) of a response whose text is `value`, JSON-encoded unless it is a string."""
    text = value if isinstance(value, str) else json.dumps(value)
    message = {
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-5-6",
        "content": [{"type": "text", "text": text}],
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": {"input_tokens": 1000, "output_tokens": 100, **usage},
    }
    return 200, message, {}


def build_error_response(status, headers=None):
    return status, {"type": "error", "error": {"type": "api_error", "message": "scripted"}}, headers or {}


def is_invalid_request(body):
    """Return whether the current models reject the request `body`."""
    blocks = [
        block for message in body["messages"] if isinstance(message["content"], list) for block in message["content"]
    ]
    return (
        "temperature" in body
        or any(block.get("text") == "" for block in blocks)
        or sum("cache_control" in block for block in blocks) > MAX_CACHE_MARKERS
        or body["messages"][-1]["role"] != "user"
        or body.get("tool_choice", {}).get("type") in ("any", "tool")
        or not body.get("max_tokens")
    )


class ScriptedClaude(LoopbackServer):
    """Assign `respond` a function from request body to response, or call `queue_responses`."""

    def __init__(self):
        super().__init__()
        self.requests, self.headers = [], []
        self.delay = 0
        self.respond = lambda body: build_error_response(500)
        self.settings = {"COMPASS_ANTHROPIC_API_KEY": API_KEY, "COMPASS_ANTHROPIC_BASE_URL": self.url}

    def queue_responses(self, *replies):
        """Send `replies` in order, then repeat the last one."""
        pending_replies = list(replies)
        self.respond = lambda body: pending_replies.pop(0) if len(pending_replies) > 1 else pending_replies[0]

    def handle_post(self, path, body, headers):
        self.requests.append(request := json.loads(body))
        self.headers.append({name.lower(): value for name, value in headers.items()})
        time.sleep(self.delay)
        if headers["Authorization"] != f"Bearer {API_KEY}" and headers["X-Api-Key"] != API_KEY:
            status, reply, reply_headers = build_error_response(401)
        elif not path.startswith("/v1/messages") or is_invalid_request(request):
            status, reply, reply_headers = build_error_response(400)
        else:
            status, reply, reply_headers = self.respond(request)
        return status, json.dumps(reply).encode(), {"Content-Type": "application/json", **reply_headers}


def build_grounded_response(request):
    """Return a valid explainer response for the default turn of `build_turn_json`."""
    return build_model_response(
        {
            "citations": [{"source": "blk2", "quote": "Tuesday 10:30"}],
            "computations": [],
            "findings": [],
            "verdict": "explained",
            "driver": "data",
            "rationale": "The calendar had no Monday slot, so it offered the first one that open_slots returned.",
            "missing": "",
        }
    )
