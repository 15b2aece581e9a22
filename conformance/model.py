"""A scripted model on loopback. The first segment of a request's path names the scenario that it belongs to."""

import itertools
import json
from collections import deque

from conformance.scenarios import ModelResponse
from conformance.wire_formats import RENDERERS
from tests.support.loopback import LoopbackServer

_JSON_HEADERS = {"Content-Type": "application/json"}


class ScriptedModel(LoopbackServer):
    def __init__(self, scenarios):
        super().__init__()
        self._serial_numbers = itertools.count(1)
        self._pending_responses = {
            name: deque(response for turn in turns for response in turn.responses) for name, turns in scenarios.items()
        }
        self._overrun_scenarios = set()

    def has_followed_script(self, scenario_name):
        """Return whether the agent made exactly as many requests as the scenario has responses."""
        return not self._pending_responses[scenario_name] and scenario_name not in self._overrun_scenarios

    def handle_post(self, path, body, headers):
        response = self._pop_response(path.split("/")[1])
        if response.error:
            # No SDK retries status 400, and each finds the fields of its own error format here.
            error = {"type": "invalid_request_error", "status": "INVALID_ARGUMENT", "message": response.error}
            return 400, json.dumps({"type": "error", "error": error}).encode(), _JSON_HEADERS
        render = next(render for substring, render in RENDERERS.items() if substring in path)
        request = json.loads(body)
        response_body, events = render(request, response, next(self._serial_numbers))
        if request.get("stream") or "alt=sse" in path:
            return 200, "".join(map(_format_event, events)).encode(), {"Content-Type": "text/event-stream"}
        return 200, json.dumps(response_body).encode(), _JSON_HEADERS

    def _pop_response(self, scenario_name):
        if pending_responses := self._pending_responses[scenario_name]:
            return pending_responses.popleft()
        self._overrun_scenarios.add(scenario_name)
        return ModelResponse(error=f"The scenario {scenario_name} has no response left.")


def _format_event(event):
    name_line = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name_line}data: {json.dumps(event)}\n\n"
