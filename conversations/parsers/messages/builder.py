"""The turn builder and ID derivation that all transcript parsers share."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from conversations.parsers.messages.raw_text import list_markup_gaps
from conversations.schemas import HistoryEntry, Message, MessageKind, Role, Step, StepType, Trace, Turn

# (call ID, tool name, arguments)
ToolCall = tuple[str | None, str, Any]


class ThirdPartySchema(BaseModel):
    """Base class for third-party formats. Unknown fields are ignored."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)


class TurnBuilder:
    """Groups a transcript's messages, model calls and tool results into turns, in order."""

    def __init__(
        self,
        agent: str,
        conversation: str,
        *,
        tools: list[Any] | None = None,
        end_user: str = "",
        gaps: Sequence[str] = (),
        default_prompt: str | None = "",
    ) -> None:
        """Every trace gets `gaps`. `default_prompt` applies before any system message; None means not recorded."""
        self._end_user, self._common_gaps, self._default_prompt = end_user, list(gaps), default_prompt
        self._agent, self._conversation, self._tools = agent, conversation, tools or []
        self._turns: list[Turn] = []
        self._system_prompts: list[str] = []
        self._message_count = 0
        self._messages: list[Message] = []
        self._steps: list[Step] = []
        self._gaps: list[str] = []
        self._history: list[HistoryEntry] = []
        self._pending_calls: list[tuple[str | None, Step]] = []

    def add_system_prompt(self, text: str) -> None:
        self._system_prompts.append(text)

    def add_gap(self, description: str) -> None:
        if description not in self._gaps:
            self._gaps.append(description)

    def add_user_message(self, text: str, created_at: datetime | None = None, *, is_interruption: bool = False) -> None:
        """Add a user message. With `is_interruption`, it arrived while the agent was working and continues the turn."""
        if self._steps and not is_interruption:
            self._end_turn()
        self._append_message(Role.USER, text, created_at)

    def add_attachment(self, text: str) -> None:
        """Add a document that came with the last user message. It is evidence, but no part of the question."""
        self._history.append(HistoryEntry(role="user", content=text))

    def add_staff_message(self, text: str, created_at: datetime | None = None) -> None:
        self._append_message(Role.ASSISTANT, text, created_at, kind=MessageKind.MANUAL)
        self._end_turn()

    def add_model_call(
        self,
        text: str,
        calls: Sequence[ToolCall],
        created_at: datetime | None = None,
        *,
        is_commentary: bool = False,
        **step_fields: Any,
    ) -> None:
        """Add a model call.

        Without `calls` or `is_commentary`, `text` is the reply and ends the turn; otherwise it goes into the trace.
        """
        is_reply = not (calls or is_commentary)
        self._steps.append(Step(type=StepType.LLM_CALL, text="" if is_reply else text, **step_fields))
        for call_id, name, arguments in calls:
            self._steps.append(step := Step(type=StepType.TOOL_CALL, name=name, input=arguments))
            self._pending_calls.append((call_id, step))
        if text.strip() and is_reply:
            self._append_message(Role.ASSISTANT, text, created_at, trace_id=self._trace_id)
            self._end_turn()

    def add_tool_result(self, call_id: str | None, name: str | None, output: Any, *, error: str = "") -> None:
        """Attach `output` to the oldest pending call with `call_id`, since IDs repeat in real transcripts.

        If either ID is missing, match by `name`. A result that matches no call becomes a separate step.
        """
        result = Step(type=StepType.TOOL_CALL, name=name or "", output=output, error=error)
        for index, (pending_id, step) in enumerate(self._pending_calls):
            if pending_id == call_id if call_id and pending_id else name in (None, step.name):
                step.output, step.error = result.output, result.error
                del self._pending_calls[index]
                return
        self._steps.append(result)

    def build_turns(self) -> list[Turn]:
        if self._messages or self._steps:
            self._end_turn()
        return self._turns

    @property
    def _trace_id(self) -> str:
        return f"{self._conversation}:t{len(self._turns) + 1}"

    def _append_message(self, role: Role, text: str, created_at: datetime | None, **fields: Any) -> None:
        self._message_count += 1
        self._messages.append(
            Message(external_id=f"m{self._message_count}", role=role, content=text, created_at=created_at, **fields)
        )

    def _end_turn(self) -> None:
        for _, step in self._pending_calls:
            self.add_gap(f"the result of {step.name} was not recorded")
        trace = None
        if self._steps or self._history:
            prompt = "\n\n".join(self._system_prompts) if self._system_prompts else self._default_prompt
            trace = Trace(
                trace_id=self._trace_id,
                system_prompt=prompt,
                steps=self._steps,
                tools=self._tools,
                history=self._history,
                gaps=self._list_markup_gaps() + self._common_gaps + self._gaps,
            )
        self._turns.append(
            Turn(
                agent=self._agent,
                conversation=self._conversation,
                end_user=self._end_user,
                messages=self._messages,
                trace=trace,
            )
        )
        self._messages, self._steps, self._gaps, self._pending_calls, self._history = [], [], [], [], []

    def _list_markup_gaps(self) -> list[str]:
        question = next((message.content for message in reversed(self._messages) if message.role == Role.USER), "")
        return list_markup_gaps(question, next((message.content for message in self._messages if message.trace_id), ""))


def hash_content(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def derive_transcript_id(record: dict[str, Any]) -> str:
    """Return the ID in `record`, or else a content hash, so that importing it again changes nothing."""
    explicit_id = record.get("conversation_id") or record.get("id")
    return str(
        explicit_id or f"chat-{hash_content([record.get(key) for key in ('system', 'model', 'tools', 'messages')])}"
    )
