"""Compare what Compass stored with what the scenarios expect. The live run and the replay share this."""

import json
from contextlib import suppress

from conformance.scenarios import PROMPTS, build_scenarios
from conversations.parsers.otlp.gaps import FAILED_REQUEST_GAP


def find_mismatches(framework, fetch_json):
    """Return the mismatches of each scenario. `fetch_json(path, params)` reads the API as the framework's agent."""
    conversations = fetch_json("/api/v1/conversations/", {"agent": framework})["results"]
    ids_by_external_id = {conversation["external_id"]: conversation["id"] for conversation in conversations}
    traces = fetch_json("/api/v1/traces/", {"agent": framework})["results"]
    scenarios = build_scenarios(framework)
    mismatches = {}
    for name, turns in scenarios.items():
        if conversation_id := ids_by_external_id.get(name):
            messages = fetch_json(f"/api/v1/conversations/{conversation_id}/", {})["messages"]
            own_traces = [trace for trace in traces if trace["conversation_id"] == conversation_id]
            own_traces.sort(key=lambda trace: trace["started_at"])
            mismatches[name] = list(_compare_conversation(turns, messages, own_traces))
        else:
            mismatches[name] = [f"conversation id: {name!r} is not among {sorted(ids_by_external_id)}"]
    # A stray conversation cannot be traced to one scenario, so it fails them all.
    if stray_ids := sorted(ids_by_external_id.keys() - scenarios.keys()):
        for scenario_mismatches in mismatches.values():
            scenario_mismatches.append(f"conversation id: unexpected {stray_ids}")
    return mismatches


def _compare_conversation(turns, messages, traces):
    expected_messages = [
        (role, content)
        for turn in turns
        for role, content in (("user", turn.question), ("assistant", turn.reply))
        if content is not None and not turn.content_setting
    ]
    stored_messages = [(message["role"], _parse_if_json(message["content"])) for message in messages]
    yield from _compare("messages", expected_messages, stored_messages)
    yield from _compare("trace count", len(turns), len(traces))
    for turn, trace in zip(turns, traces, strict=False):
        if not turn.content_setting:
            yield from _compare_trace(turn, trace)
        elif not any(turn.content_setting in gap for gap in trace["gaps"]):
            yield f"gaps: expected one that names {turn.content_setting}, stored {trace['gaps']!r}"


def _compare_trace(turn, trace):
    # A framework may add its own text to the prompt.
    prompt_names = [name for name, prompt in PROMPTS.items() if prompt in (trace["system_prompt"] or "")]
    yield from _compare("prompt", [turn.prompt_name] if turn.prompt_name else [], prompt_names)

    tool_steps = [step for step in trace["steps"] if step["type"] == "tool_call"]
    expected_calls = [(call.name, call.arguments) for call in turn.tool_calls]
    yield from _compare("tool calls", expected_calls, [(step["name"], step["input"] or {}) for step in tool_steps])
    for call, step in zip(turn.tool_calls, tool_steps, strict=False):
        if call.result not in json.dumps(step["output"]):
            yield f"tool result: expected {call.result!r}, stored {step['output']!r}"

    model_steps = [step for step in trace["steps"] if step["type"] == "llm_call"]
    yield from _compare("model call count", len(turn.responses), len(model_steps))
    errors = [step["error"] for step in trace["steps"] if step["error"]]
    if turn.reply is not None:
        yield from _compare("errors", [], errors)
        yield from _compare("gaps", [], trace["gaps"])
        return
    if not errors:
        yield "errors: no step has the provider's error"
    yield from _compare("gaps", [], [gap for gap in trace["gaps"] if gap != FAILED_REQUEST_GAP])


def _compare(subject, expected, stored):
    if stored != expected:
        yield f"{subject}: expected {expected!r}, stored {stored!r}"


def _parse_if_json(text):
    with suppress(ValueError):
        return json.loads(text)
    return text
