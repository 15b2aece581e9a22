"""Rebuild the whole request of one model call."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from conversations.schemas import REASONING_ROLE, CallMessage, ModelCall, Step, Trace


@dataclass(frozen=True)
class ModelRequest:
    model: str
    # None if it was not captured.
    system_prompt: str | None
    messages: list[CallMessage]
    tools: list[Any]
    settings: dict[str, Any]
    # The response that precedes `messages`, if the provider holds it and none of the given traces does.
    missing_response_id: str = ""


def rebuild_request(trace: Trace, step: Step, earlier_traces: Iterable[Trace] = ()) -> ModelRequest | None:
    """Return what the model was sent in `step` of `trace`, or None if the step has no recorded call.

    Load the traces with `StoredTraces.decode_with_calls`. A call that continues an earlier response gets that call's
    messages and output first. `earlier_traces` is read only for such a call.
    """
    if step.call is None:
        return None
    chain: list[tuple[Trace, ModelCall]] = [(trace, step.call)]
    if previous_id := step.call.get("previous_response_id", ""):
        calls_by_response_id = {
            other.response_id: (owner, other.call)
            for owner in (*earlier_traces, trace)
            for other in owner.steps
            if other.response_id and other.call is not None and other is not step
        }
        # Each call is used once, so a cycle ends.
        while previous := calls_by_response_id.pop(previous_id, None):
            chain.append(previous)
            previous_id = previous[1].get("previous_response_id", "")
    messages: list[CallMessage] = []
    for _, call in reversed(chain[1:]):
        messages += call.get("messages", [])
        messages += (message for message in call.get("output", []) if message["role"] != REASONING_ROLE)
    first_trace = chain[-1][0]
    prompts = (call["system_prompt"] for _, call in chain if "system_prompt" in call)
    return ModelRequest(
        model=step.model,
        system_prompt=next(prompts, first_trace.system_prompt),
        messages=[*messages, *step.call.get("messages", [])],
        tools=next((call["tools"] for _, call in chain if "tools" in call), first_trace.tools),
        settings=step.call.get("settings", {}),
        missing_response_id=previous_id,
    )
