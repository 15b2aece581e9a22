"""The normalized representation of a span, independent of its tracing convention."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from conversations.parsers.messages.parts import ToolCallRequest
from conversations.schemas import REASONING_ROLE

# What a tracing decorator records for an object that it cannot serialize.
OBJECT_REPR = re.compile(r"<[^<>]* at 0x\w+>$|[A-Z]\w+\(\w+=|content=['\"]|\[object \w+\]$")
# The resource attribute that names the tool whose export a root span was read from.
EXPORT_SOURCE_KEY = "compass.export.source"


class SpanKind:
    """Span kinds. This is not an enum: member lookup in Python 3.11 is slow enough to reduce ingestion throughput."""

    MODEL = "model"
    TOOL = "tool"
    RETRIEVAL = "retrieval"
    AGENT = "agent"
    CHAIN = "chain"
    CHECK = "check"
    OTHER = "other"
    # Not a span, but content for its parent: see `log_records`.
    LOG_RECORD = "log_record"


class ModelMessage(NamedTuple):
    """One input or output message of a model. A tool result has the role `tool`, regardless of the provider's role."""

    role: str
    text: str
    calls: tuple[ToolCallRequest, ...] = ()
    call_id: str = ""
    tool: str = ""
    failed: bool = False


@dataclass(slots=True, eq=False)
class Span:
    trace_id: str
    id: str
    parent: str
    name: str
    # Nanoseconds since the Unix epoch.
    start: int
    end: int
    # The attributes that no convention maps to a field.
    attributes: dict[str, Any] = field(default_factory=dict)
    resource: dict[str, Any] = field(default_factory=dict)
    has_remote_parent: bool = False
    dropped_attributes: int = 0
    error: str = ""

    convention: str = ""
    kind: str = SpanKind.OTHER
    conversation: str = ""
    end_user: str = ""
    gaps: list[str] = field(default_factory=list)
    # The input and output of a tool, retrieval, agent or chain span.
    input: Any = None
    result: Any = None
    tool: str = ""
    call_id: str = ""

    model: str = ""
    response_id: str = ""
    # The system prompt, or None if it was not captured.
    system: str | None = None
    tools: list[Any] = field(default_factory=list)
    inputs: list[ModelMessage] = field(default_factory=list)
    outputs: list[ModelMessage] = field(default_factory=list)
    input_tokens: int | None = None
    output_tokens: int | None = None

    def add_gap(self, description: str) -> None:
        if description not in self.gaps:
            self.gaps.append(description)

    @property
    def is_root(self) -> bool:
        """Return whether this is the outermost span of its service, which ends last."""
        return not self.parent or self.has_remote_parent or self.is_evaluation_attempt

    @property
    def is_evaluation_attempt(self) -> bool:
        """Detect the `traceparent` of an evaluation run, whose span ID is the first half of the trace ID."""
        return self.parent == self.trace_id[:16] and self.kind != SpanKind.LOG_RECORD

    @property
    def response_message(self) -> ModelMessage:
        """Return the model's answer: the first candidate after the last provider-run tool."""
        outputs = self.outputs
        if len(outputs) == 1 and outputs[0].role not in ("tool", REASONING_ROLE) and not outputs[0].text.isspace():
            return outputs[0]
        text, calls = "", list[ToolCallRequest]()
        for message in outputs:
            if message.role == "tool":
                text, calls = "", []
            elif message.role != REASONING_ROLE and not (text and message.text):
                if message.text.strip():
                    # The model went on after the calls so far, so the provider ran them.
                    text, calls = message.text, []
                calls += message.calls
        return ModelMessage("assistant", text, tuple(calls))
