"""The typed values that every source is parsed into. Their validation rules are only here."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Required, Self, TypeVar

from django.db.models import TextChoices
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator, with_config
from typing_extensions import TypedDict

from conversations.encoding.text import Sanitized, SanitizedJson, SanitizedText, to_text

MAX_ID_LENGTH = 255
MAX_FIELDS = 30
MAX_MESSAGES_PER_TURN = 10_000
MAX_STEPS_PER_TRACE = 10_000
# The attribute of a step whose output a model wrote, such as a sub-agent's answer.
MODEL_WRITTEN_ATTRIBUTE = "model_written"
# The attribute of a step at which the run paused, for example to wait for an approval.
INTERRUPTED_ATTRIBUTE = "interrupted"
# The role of model output that is not addressed to the user: a `<think>` block, or commentary before the answer.
REASONING_ROLE = "reasoning"
# The start of a gap which says that the stored reply may be another text than the user saw.
UNCERTAIN_REPLY_GAP = "the reply is uncertain"
_HELD_HISTORY_GAP = "the provider holds the earlier messages, up to response "
_MIN_TIMESTAMP, _MAX_TIMESTAMP = datetime(1970, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)

ModelT = TypeVar("ModelT", bound=BaseModel)


class Role(TextChoices):
    USER = "user", "User"
    ASSISTANT = "assistant", "Agent"


class MessageKind(TextChoices):
    REPLY = "reply", "Reply"
    MANUAL = "manual", "Typed by staff"
    TEMPLATE = "template", "Template"
    AUDIT = "audit", "Audit note"
    INTERNAL = "internal", "Internal"
    VOICE = "voice", "Voice"


class StepType(TextChoices):
    LLM_CALL = "llm_call", "Model call"
    TOOL_CALL = "tool_call", "Tool call"
    RETRIEVAL = "retrieval", "Retrieval"
    DECISION = "decision", "Planner decision"
    STAGE = "stage", "Stage"
    GUARD = "guard", "Guard"


class CallPurpose(TextChoices):
    """What a model call was for. A call of the answering agent that did not write the reply has none."""

    REPLY = "reply", "Wrote the reply"
    HANDOFF = "handoff", "Agent that handed off"
    SUB_AGENT = "sub_agent", "Sub-agent"
    SIDE = "side", "Side call"


REPLY_KINDS = (MessageKind.REPLY, MessageKind.VOICE)


def _convert_to_utc(timestamp: datetime) -> datetime:
    timestamp = timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    if not _MIN_TIMESTAMP <= timestamp < _MAX_TIMESTAMP:
        raise ValueError("must lie between the years 1970 and 2999")
    return timestamp.astimezone(UTC)


def _format_step_error(error: Any) -> str:
    return "failed" if error is True else to_text(error or "")


UtcDatetime = Annotated[datetime, AfterValidator(_convert_to_utc)]
ShortText = Annotated[str, Field(max_length=MAX_ID_LENGTH), Sanitized]
ExternalId = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH, coerce_numbers_to_str=True), Sanitized]
AgentSlug = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=100)]
TokenCount = Annotated[int, Field(ge=0, lt=2**31)]


class InputSchema(BaseModel):
    """Base class that treats null as omitted and rejects unknown fields, since ignoring a typo would lose data."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        # Fail early: pydantic would report every unknown field, at about a kilobyte each.
        if isinstance(data, dict) and len(data) > MAX_FIELDS and cls.model_config["extra"] == "forbid":
            raise ValueError(f"has {len(data):,} fields, most of them unknown")
        if isinstance(data, dict) and None in data.values():
            return {key: value for key, value in data.items() if value is not None}
        return data


def construct_unvalidated(model_class: type[ModelT], values: dict[str, Any]) -> ModelT:
    """Return a model with `values`, which are valid and name every field.

    This restores it as pickle does. `model_construct` takes several times as long.
    """
    model = model_class.__new__(model_class)
    model.__setstate__(
        {
            "__dict__": values,
            "__pydantic_fields_set__": set(values),
            "__pydantic_extra__": None,
            "__pydantic_private__": None,
        }
    )
    return model


class Message(InputSchema):
    external_id: ExternalId
    role: Role
    content: SanitizedText
    kind: MessageKind = MessageKind.REPLY
    trace_id: ExternalId | None = None
    trigger: SanitizedText = ""
    channel: ShortText = ""
    created_at: UtcDatetime | None = None
    artifacts: Annotated[list[dict[str, Any]], Field(fail_fast=True), Sanitized] = Field(default_factory=list)

    @property
    def is_reply(self) -> bool:
        """Return whether the agent itself wrote this message to the user."""
        return self.role == Role.ASSISTANT and self.kind in REPLY_KINDS

    @model_validator(mode="after")
    def _reject_trace_on_human_message(self) -> Self:
        if self.trace_id and (self.role == Role.USER or self.kind == MessageKind.MANUAL):
            raise ValueError("trace_id is not allowed on a message that a person wrote (role user or kind manual)")
        return self


# These are typed dicts because a trace repeats its messages in every call, and a model costs far more for each.
@with_config(extra="forbid")
class CallToolRequest(TypedDict, total=False):
    id: str
    name: Required[str]
    arguments: Any


@with_config(extra="forbid")
class CallMessage(TypedDict, total=False):
    role: Required[str]
    content: str
    tool_calls: Annotated[list[CallToolRequest], Field(fail_fast=True)]
    tool_call_id: str
    name: str
    is_error: bool


@with_config(extra="forbid")
class ModelCall(TypedDict, total=False):
    """What a model was sent, and what it returned.

    Without `system_prompt` or `tools`, a call has those of the call that it continues, or else those of its trace.
    """

    system_prompt: str | None
    messages: Annotated[list[CallMessage], Field(fail_fast=True)]
    tools: list[Any]
    settings: dict[str, Any]
    previous_response_id: str
    output: Annotated[list[CallMessage], Field(fail_fast=True)]


class Step(InputSchema):
    """One action of the agent. For a retrieval, `input` is the query and `output` is the documents."""

    type: StepType
    name: SanitizedText = ""
    model: SanitizedText = ""
    text: SanitizedText = ""
    input: SanitizedJson = None
    output: SanitizedJson = None
    error: Annotated[str, BeforeValidator(_format_step_error), Sanitized] = ""
    input_tokens: TokenCount | None = None
    output_tokens: TokenCount | None = None
    started_at: UtcDatetime | None = None
    ended_at: UtcDatetime | None = None
    span_id: ShortText = ""
    attributes: Annotated[dict[str, Any], Sanitized] = Field(default_factory=dict)
    parent_span_id: ShortText = ""
    purpose: CallPurpose | None = None
    response_id: ShortText = ""
    call: Annotated[ModelCall | None, Sanitized] = None


def build_held_history_gap(response_id: str) -> str:
    return _HELD_HISTORY_GAP + response_id


def list_open_gaps(gaps: list[str], has_response: Callable[[str], bool]) -> list[str]:
    """Return `gaps` without those for provider-held history whose response ID satisfies `has_response`."""
    return [
        gap
        for gap in gaps
        if not (gap.startswith(_HELD_HISTORY_GAP) and has_response(gap.removeprefix(_HELD_HISTORY_GAP)))
    ]


class HistoryEntry(InputSchema):
    """An entry of the model's input that precedes this turn's question."""

    model_config = ConfigDict(extra="ignore")

    role: ShortText
    content: SanitizedJson = ""


class Trace(InputSchema):
    trace_id: ExternalId
    system_prompt: SanitizedText | None = Field(
        None, description="Left out when not captured; empty when there was none."
    )
    steps: list[Step] = Field(default_factory=list, max_length=MAX_STEPS_PER_TRACE, fail_fast=True)
    history: list[HistoryEntry] = Field(default_factory=list, fail_fast=True)
    tools: Annotated[list[Any], Sanitized] = Field(default_factory=list)
    gaps: list[SanitizedText] = Field(
        default_factory=list, fail_fast=True, description="What was cut, redacted or unreadable, in words."
    )

    @model_validator(mode="after")
    def _declare_held_history(self) -> Self:
        if previous_ids := [step.call.get("previous_response_id") for step in self.steps if step.call]:
            missing_ids = set(filter(None, previous_ids)) - {step.response_id for step in self.steps}
            self.gaps += sorted(set(map(build_held_history_gap, missing_ids)) - set(self.gaps))
        return self

    @property
    def has_decision(self) -> bool:
        """Return whether a model or the built-in planner made a decision. Without one, there is nothing to explain."""
        return any(step.type in (StepType.LLM_CALL, StepType.DECISION) for step in self.steps)

    def iter_steps_with_ids(self) -> Iterator[tuple[str, Step]]:
        """Yield (citation ID, step) pairs.

        The ID uses `span_id` if set, which is stable when late spans reorder steps.
        """
        for step_number, step in enumerate(self.steps, start=1):
            yield f"{self.trace_id}/{step.span_id or step_number}", step


class Turn(InputSchema):
    agent: AgentSlug
    conversation: ExternalId
    is_test: bool = False
    end_user: ShortText = Field("", description="Your id for the person, by which their turns can be erased.")
    messages: list[Message] = Field(default_factory=list, max_length=MAX_MESSAGES_PER_TURN, fail_fast=True)
    trace: Trace | None = None

    @property
    def trace_ids(self) -> set[str]:
        referenced_trace_ids = {message.trace_id for message in self.messages if message.trace_id}
        return referenced_trace_ids | {self.trace.trace_id} if self.trace else referenced_trace_ids

    @model_validator(mode="after")
    def _require_messages_or_trace(self) -> Self:
        if not self.messages and self.trace is None:
            raise ValueError("a turn needs messages, a trace, or both")
        return self


@dataclass(frozen=True)
class Transcript:
    """A conversation as plain values: its messages in order, and its traces by trace ID.

    A turn without a reply leaves a trace that no message refers to. `unanswered_trace_ids` lists such traces by the
    external ID of the preceding message ("" before the first message).

    `start_index` is the index of `messages[0]` in the conversation; it is above 0 if older messages are omitted.
    """

    messages: list[Message]
    traces: Mapping[str, Trace]
    unanswered_trace_ids: Mapping[str, list[str]]
    start_index: int = 0

    @property
    def stop_index(self) -> int:
        return self.start_index + len(self.messages)

    def slice_messages(self, start: int, stop: int) -> "Transcript":
        """Return the part with the conversation's message indexes from `start` up to `stop`."""
        start = max(start, self.start_index)
        messages = self.messages[start - self.start_index : stop - self.start_index]
        unanswered_trace_ids = {
            message_id: trace_ids
            for message_id, trace_ids in self.unanswered_trace_ids.items()
            if message_id or not start
        }
        return Transcript(messages, self.traces, unanswered_trace_ids, start)

    @classmethod
    def from_turns(cls, turns: Iterable[Turn]) -> Self:
        turns = list(turns)
        referenced_trace_ids = {message.trace_id for turn in turns for message in turn.messages}
        messages: list[Message] = []
        unanswered_trace_ids: dict[str, list[str]] = {}
        for turn in turns:
            messages += turn.messages
            if turn.trace and turn.trace.trace_id not in referenced_trace_ids:
                unanswered_trace_ids.setdefault(messages[-1].external_id if messages else "", []).append(
                    turn.trace.trace_id
                )
        return cls(messages, {turn.trace.trace_id: turn.trace for turn in turns if turn.trace}, unanswered_trace_ids)
