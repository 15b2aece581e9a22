"""Conversion of span events, which older instrumentations use for content, to the equivalent current attributes."""

import re
from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.json_values import get_first_value, parse_embedded_json
from conversations.parsers.messages.parser import detect_role
from conversations.parsers.otlp.spans import Span
from conversations.schemas import INTERRUPTED_ATTRIBUTE

Event = tuple[str, dict[str, Any]]

MESSAGE_EVENTS = {
    **{f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")},
    # The Python OpenAI instrumentation names an event after whatever role its message has.
    "gen_ai.developer.message": "system",
    "gen_ai.function.message": "tool",
}
CONTENT_EVENTS = ("gen_ai.content.prompt", "gen_ai.content.completion", "gen_ai.client.inference.operation.details")
# Frameworks raise these to pause a run, and `ParentCommand` to hand off. Neither is a failure.
_CONTROL_FLOW = re.compile(r"(?:[\w.]+\.)?(GraphInterrupt|NodeInterrupt|ApprovalRequired|CallDeferred|ParentCommand)\b")


def mark_control_flow(span: Span, events: list[Event]) -> None:
    """Clear the error of `span` if it ended by an exception that only transfers control."""
    texts = [span.error]
    for name, body in events:
        if name == "exception":
            texts += (to_text(body.get(key)) for key in ("exception.type", "exception.message"))
    if exception := next(filter(None, map(_CONTROL_FLOW.match, texts)), None):
        span.error = ""
        if exception[1] != "ParentCommand":
            span.attributes[INTERRUPTED_ATTRIBUTE] = True


def merge_events_into_attributes(span: Span, events: list[Event]) -> None:
    added_attributes: dict[str, list[Any]] = {}
    for name, body in events:
        if name in CONTENT_EVENTS:
            span.attributes = body | span.attributes
        elif name in MESSAGE_EVENTS or name == "gen_ai.choice":
            message = parse_embedded_json(get_first_value(body, "gen_ai.event.content")) or body
            if name in MESSAGE_EVENTS and isinstance(message, dict):
                added_attributes.setdefault("gen_ai.input.messages", []).append(
                    {**message, "role": MESSAGE_EVENTS[name]}
                )
            else:
                choice = get_first_value(message, "message") or message
                choice = (
                    parse_embedded_json(choice)
                    if detect_role(parse_embedded_json(choice)) or isinstance(choice, dict)
                    else {"content": choice}
                )
                added_attributes.setdefault("gen_ai.output.messages", []).append(choice)
        elif name == "db.query.result":
            document = {key.removeprefix("db.query.result."): value for key, value in body.items()}
            added_attributes.setdefault("gen_ai.retrieval.documents", []).append(document)
        else:
            added_attributes.setdefault("events", []).append({"name": name, **body})
            if name == "exception" and span.error == "failed":
                parts = (to_text(body.get(key)) for key in ("exception.type", "exception.message"))
                span.error = ": ".join(filter(None, parts)) or span.error
    span.attributes = added_attributes | span.attributes
