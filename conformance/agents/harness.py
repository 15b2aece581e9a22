"""What the Python agents share: the job on standard input, the tool, and the loop over scenarios."""

import asyncio
import json
import os
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

from opentelemetry import trace
from pydantic import BaseModel

JOB = json.load(sys.stdin)
PROMPTS = JOB["prompts"]
API_KEY = "scripted-key"


class Quote(BaseModel):
    item: str
    dollars: int


@dataclass(frozen=True)
class Scenario:
    conversation_id: str
    model_url: str
    questions: list[str]

    @property
    def question(self):
        return self.questions[0]


def find_slots(unit: str) -> str:
    """Return the first open tour time of a unit."""
    return JOB["open_slot"]


def start_request_span():
    """Start the span that a web framework's instrumentation puts around a request handler."""
    return trace.get_tracer("web").start_as_current_span("POST /chat", attributes={"http.route": "/chat"})


def hide_openinference_content(instrumentor):
    os.environ.update(OPENINFERENCE_HIDE_INPUTS="true", OPENINFERENCE_HIDE_OUTPUTS="true")
    instrumentor.uninstrument()
    instrumentor.instrument()


def run_scenarios(namespace):
    """Run each scenario with `run_NAME` in `namespace`, else `run_default`, and write the replies that they return."""

    async def collect_outcomes():
        outcomes = {}
        for name, questions in JOB["questions"].items():
            run = namespace.get(f"run_{name}", namespace["run_default"])
            try:
                replies = await run(Scenario(name, f"{JOB['model_url']}/{name}", questions))
                outcomes[name] = {"replies": replies}
            except Exception:
                outcomes[name] = {"error": traceback.format_exc()}
        return outcomes

    Path(JOB["output_path"]).write_text(json.dumps(asyncio.run(collect_outcomes())))


def _reject_remote_address(event, arguments):
    """Raise if a framework tries to reach its vendor, as a new release might by default."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect":
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        raise PermissionError(f"The conformance suite allows only 127.0.0.1, not {host!r}.")


sys.addaudithook(_reject_remote_address)
