"""The gaps that spans can have. Their wording is stored, and the Connect page matches it."""

from typing import Any

from conversations.parsers.json_values import looks_like_json, parse_embedded_json
from conversations.parsers.otlp.spans import Span

CONTENT_NOT_CAPTURED_GAP = "the content of a model call was not captured"
FAILED_REQUEST_GAP = "the sender did not record the request of the model call that failed"
DROPPED_ATTRIBUTES_GAP = "the sender dropped attributes of a span; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
TRUNCATED_VALUE_GAP = "a value was cut short or is not valid JSON; raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT if it is set"
TRUNCATED_CONTENT_GAP = "the SDK cut content short; raise ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES"
REDACTED_CONTENT_GAP = "some content was redacted by the sender"
PROVIDER_CONTEXT_GAP = "the provider holds a part of the model's input"


def parse_or_mark_truncated(span: Span, value: Any) -> Any:
    """Parse `value` as JSON. If the sender's length limit truncated it, return the text and add a gap to `span`."""
    if not isinstance(value, str):
        return value
    content = parse_embedded_json(value)
    if content is value and looks_like_json(value):
        span.add_gap(TRUNCATED_VALUE_GAP)
    return content
