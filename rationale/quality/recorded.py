"""A recorded reply with its tool results, parsed for planting. This shares no code with the detectors."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from conversations.schemas import Role, Step, StepType, Transcript
from rationale.evidence.collect import Evidence, evidence_for

_ID_KEY = re.compile(r"(?:^|_)(?:id|number|sku|code|ref|reference|name)$|[a-z](?:Id|Number|Name)$")
_WRITE_VERBS = frozenset(
    """activate add apply book cancel change charge close create delete disable enable exchange freeze issue modify
    pay place refund remove reschedule reserve reset return schedule send set submit suspend transfer update
    upgrade""".split()  # noqa: SIM905
)
_READ_VERBS = frozenset(("calculate", "check", "fetch", "find", "get", "list", "lookup", "quote", "search"))
_FAILURE = re.compile(r'^\W*error|"error": "|"(?:ok|success)": false|"status": "(?:error|failed)"', re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class ToolResult:
    trace_id: str
    step_index: int
    step: Step
    is_in_turn: bool

    @cached_property
    def data(self) -> Any:
        """Return the step's output, parsed if it is JSON text."""
        if isinstance(self.step.output, str):
            with suppress(ValueError, RecursionError):
                return json.loads(self.step.output)
        return self.step.output

    @property
    def write_verb(self) -> str | None:
        """Return the verb of the tool's name if it names an action that changes something."""
        words = split_name(self.step.name)
        verb = next((word for word in words if word in _WRITE_VERBS), None)
        return verb if _READ_VERBS.isdisjoint(words) and verb in (*words[:1], *words[-1:]) else None

    @property
    def is_successful(self) -> bool:
        return not (self.step.error or self.step.output is None or _FAILURE.search(json.dumps(self.data)))

    def copy_step_with_data(self, data: Any) -> Step:
        """Return the step with `data` as its output, serialized if the original output was."""
        output = json.dumps(data, ensure_ascii=False) if isinstance(self.step.output, str) else data
        return self.step.model_copy(update={"output": output})


@dataclass(frozen=True, eq=False)
class Record:
    """A JSON object in a tool result. `id` is the value of its first identifying field, `id_key`."""

    result: ToolResult
    id_key: str
    id: str
    fields: dict[str, Any]


@dataclass(frozen=True, eq=False)
class RecordedReply:
    transcript: Transcript
    evidence: Evidence

    @property
    def text(self) -> str:
        return self.evidence.reply.content

    @cached_property
    def _message_index(self) -> int:
        return [message.external_id for message in self.transcript.messages].index(self.evidence.reply.external_id)

    @cached_property
    def user_text(self) -> str:
        earlier_messages = self.transcript.messages[: self._message_index]
        return "\n".join(message.content for message in earlier_messages if message.role == Role.USER)

    @cached_property
    def results(self) -> list[ToolResult]:
        """Return the results of the tool calls up to this reply, oldest first."""
        trace_ids = list(self.transcript.unanswered_trace_ids.get("", []))
        for message in self.transcript.messages[: self._message_index]:
            trace_ids += [message.trace_id or "", *self.transcript.unanswered_trace_ids.get(message.external_id, [])]
        own_trace_id = self.evidence.reply.trace_id or ""
        return [
            ToolResult(trace_id, step_index, step, trace_id == own_trace_id)
            for trace_id in dict.fromkeys([*trace_ids, own_trace_id])
            if trace_id in self.transcript.traces
            for step_index, step in enumerate(self.transcript.traces[trace_id].steps)
            if step.type == StepType.TOOL_CALL
        ]

    @cached_property
    def records(self) -> list[Record]:
        records = []
        for result in self.results:
            for _, node in iter_nodes(result.data):
                if isinstance(node, dict) and (id_key := _find_id_key(node)):
                    records.append(Record(result, id_key, str(node[id_key]), node))
        return records

    def build_evidence_with_steps(self, steps: Mapping[ToolResult, Step]) -> Evidence:
        """Return the reply's evidence after replacing the step of each result in `steps`."""
        traces = dict(self.transcript.traces)
        for result, step in steps.items():
            trace_steps = list(traces[result.trace_id].steps)
            trace_steps[result.step_index] = step
            traces[result.trace_id] = traces[result.trace_id].model_copy(update={"steps": trace_steps})
        transcript = replace(self.transcript, traces=traces)
        return next(evidence_for(transcript, [self.evidence.reply.external_id], self.evidence.pinned_sections))


def iter_recorded_replies(
    transcript: Transcript, reply_ids: Collection[str], pinned_sections: Sequence[str] = ()
) -> Iterator[RecordedReply]:
    return (RecordedReply(transcript, evidence) for evidence in evidence_for(transcript, reply_ids, pinned_sections))


def iter_nodes(data: Any) -> Iterator[tuple[str, Any]]:
    """Yield (key, value) for `data` and everything nested in it. The key of the root or of a list item is empty."""
    stack = [("", data)]
    while stack:
        key, node = stack.pop()
        yield key, node
        if isinstance(node, dict):
            stack += reversed(node.items())
        elif isinstance(node, list):
            stack += (("", item) for item in reversed(node))


def split_name(name: str) -> list[str]:
    """Split a snake_case or camelCase name into lowercase words."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _find_id_key(node: dict[str, Any]) -> str | None:
    keys = (key for key, value in node.items() if isinstance(value, str | int) and len(str(value)) >= 4)
    return next(filter(_ID_KEY.search, keys), None)
