"""Traverse a transcript once, adding each text that the agent saw or wrote to an `EvidenceIndex`."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from conversations.encoding.text import to_text
from conversations.prompts.sections import PromptSection, split_sections
from conversations.schemas import (
    MODEL_WRITTEN_ATTRIBUTE,
    HistoryEntry,
    Message,
    MessageKind,
    Role,
    Step,
    StepType,
    Trace,
    Transcript,
    list_open_gaps,
)
from rationale.evidence.budget import ReadingBudget, exceeds_turn_budget, format_budget_gap
from rationale.evidence.calls import TracedCall, find_failure_span
from rationale.evidence.greetings import UNTRACED_GREETING_GAP, is_greeting
from rationale.evidence.index import EvidenceIndex
from rationale.evidence.sources import EvidenceSource, SourceOrigin, StepPart
from rationale.values.parser import ValueKey

MAX_GAPS = 5
HIDDEN_MESSAGE_KINDS = (MessageKind.AUDIT, MessageKind.INTERNAL)
# A shorter reply, such as "Done.", can occur in a step by coincidence.
MIN_EMBEDDED_REPLY_LENGTH = 15

_LETTER_RUN = re.compile("[A-Za-z]+")


@dataclass
class TurnEvidence:
    start: int
    prompt: list[EvidenceSource] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    calls: list[TracedCall] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)


@lru_cache(maxsize=4)
def _split_sections_cached(prompt: str) -> list[PromptSection]:
    return split_sections(prompt)


class TranscriptIndexer:
    """A single pass that fills `index` from `transcript` and collects the gaps of past turns in `earlier_gaps`."""

    def __init__(self, transcript: Transcript, index: EvidenceIndex) -> None:
        self.index = index
        self.earlier_gaps: list[str] = []
        # Set if the traversal stopped at the window's budget: the message index from which to start again.
        self.restart_index: int | None = None
        self._budget = ReadingBudget()
        self._transcript = transcript
        self._requested_trace_ids: set[str | None] = set()
        self._turns_by_trace_id: dict[str, TurnEvidence] = {}
        self._turn_start = 0
        self._response_ids: set[str] = set()
        self._interned_texts: dict[str, str] = {}
        self._baseline_sections: list[str] = []
        self._tools: list[object] = []
        self._failure_counts: dict[ValueKey, int] = {}

    def iter_replies(self, reply_ids: Collection[str]) -> Iterator[tuple[Message, TurnEvidence]]:
        """Yield each reply in `reply_ids` after its turn is indexed and before its own text is."""
        messages, requested_ids = self._transcript.messages, set(reply_ids)
        self._requested_trace_ids = {message.trace_id for message in messages if message.external_id in requested_ids}
        self._index_unanswered_turns("")
        for message in messages:
            if dropped_count := self._budget.start_message():
                self.restart_index = self._transcript.start_index + dropped_count
                return
            is_visible, is_requested = message.kind not in HIDDEN_MESSAGE_KINDS, message.external_id in requested_ids
            if is_requested or (is_visible and (message.trace_id or message.is_reply)):
                turn = self._index_turn(message.trace_id, message.content)
                if is_requested:
                    yield message, turn
                if message.trace_id not in self._turns_by_trace_id and is_greeting(message):
                    self._record_earlier_gap(UNTRACED_GREETING_GAP)
                else:
                    self._record_turn_gaps(turn)
            if is_visible:
                self._index_message(message)
            self._index_unanswered_turns(message.external_id)

    def _index_message(self, message: Message) -> None:
        if message.is_reply:
            origin, label = SourceOrigin.AGENT_TEXT, "Agent"
        else:
            origin, label = SourceOrigin.PERSON, "User" if message.role == Role.USER else "Staff"
            if message.artifacts:
                self._record_earlier_gap(f"a {label.lower()} message has an attachment that was not read")
        self._budget.start_turn()
        self._add_source(EvidenceSource(origin, "message", message.external_id, label, message.content))
        if self._budget.has_skipped_text:
            self._record_earlier_gap(format_budget_gap("a message"))
        self._interned_texts.setdefault(message.content, message.content)
        if message.is_reply:
            self._turn_start = len(self.index.sources)

    def _index_unanswered_turns(self, preceding_message_id: str) -> None:
        for trace_id in self._transcript.unanswered_trace_ids.get(preceding_message_id, ()):
            self._record_turn_gaps(self._index_turn(trace_id, ""))

    def _index_turn(self, trace_id: str | None, reply: str) -> TurnEvidence:
        if trace_id in self._turns_by_trace_id:
            return self._turns_by_trace_id[trace_id]
        turn = TurnEvidence(self._turn_start)
        if not trace_id or (trace := self._transcript.traces.get(trace_id)) is None:
            turn.gaps.append("no trace was recorded")
            return turn
        self._turns_by_trace_id[trace_id] = turn
        turn.gaps += list_open_gaps(trace.gaps, self._response_ids.__contains__)[:MAX_GAPS]
        self._response_ids.update(step.response_id for step in trace.steps)
        self._budget.start_turn()
        if trace.system_prompt is None:
            turn.gaps.append("the system prompt was not captured")
        elif exceeds_turn_budget([trace.system_prompt]):
            turn.gaps.append(format_budget_gap("the system prompt"))
        else:
            self._index_prompt(trace_id, trace.system_prompt, turn)
        self._index_context(trace)
        if trace_id in self._requested_trace_ids:
            turn.steps = trace.steps
        for step_id, step in trace.iter_steps_with_ids():
            if step.type != StepType.GUARD:  # A guard step quotes the values that it rejects.
                self._index_step(step_id, step, reply, turn)
        if self._budget.has_skipped_text:
            turn.gaps.insert(0, format_budget_gap("a part of the trace"))
        return turn

    def _record_turn_gaps(self, turn: TurnEvidence) -> None:
        for gap in turn.gaps:
            self._record_earlier_gap(f"in an earlier turn, {gap}")

    def _record_earlier_gap(self, gap: str) -> None:
        if gap not in self.earlier_gaps and len(self.earlier_gaps) < MAX_GAPS:
            self.earlier_gaps.append(gap)

    def _add_source(self, source: EvidenceSource) -> EvidenceSource | None:
        if not (text := source.text and self._budget.admit_text(source.text)):
            return None
        source.text, source.position = text, len(self.index.sources)
        self.index.sources.append(source)
        return source

    def _add_unique_source(self, source: EvidenceSource) -> None:
        if source.text not in self._interned_texts:
            self._interned_texts[source.text] = source.text
            self._add_source(source)

    def _index_prompt(self, trace_id: str, prompt: str, turn: TurnEvidence) -> None:
        """Index the changed parts of `prompt`. Earlier prompts remain evidence, because later replies repeat them."""
        changed_ranges = list(_iter_changed_ranges(prompt, self._baseline_sections))
        # If over a quarter of the prompt has changed, it becomes the baseline for later comparisons.
        if sum(end - start for start, end in changed_ranges) * 4 > len(prompt):
            self._baseline_sections = [section.text for section in _split_sections_cached(prompt)]
            changed_ranges = [(section.start, section.end) for section in _split_sections_cached(prompt)]
        for start, end in changed_ranges:
            if prompt[start:end] not in self._interned_texts:
                for part in split_sections(prompt[start:end]):
                    self._add_unique_source(
                        self._build_section_source(SourceOrigin.EARLIER_PROMPT, trace_id, part, start)
                    )
        if trace_id in self._requested_trace_ids:
            turn.prompt = [
                self._build_section_source(SourceOrigin.PROMPT, trace_id, part)
                for part in _split_sections_cached(prompt)
            ]

    def _build_section_source(
        self, origin: SourceOrigin, trace_id: str, section: PromptSection, offset: int = 0
    ) -> EvidenceSource:
        text = self._interned_texts.get(section.text, section.text)  # Share one string between all turns.
        return EvidenceSource(origin, "prompt", trace_id, section.title, text, offset=offset + section.start)

    def _index_context(self, trace: Trace) -> None:
        if trace.tools != self._tools:
            self._tools = trace.tools
            for position, tool in enumerate(trace.tools, start=1):
                self._add_unique_source(
                    EvidenceSource(
                        SourceOrigin.CONTEXT, "tools", f"{trace.trace_id}/{position}", "Tool description", to_text(tool)
                    )
                )
        for position, entry in enumerate(trace.history, start=1):
            text, label = to_text(entry.content), f"Earlier {entry.role.lower()} message"
            self._add_unique_source(
                EvidenceSource(
                    _classify_history_entry(entry, text), "history", f"{trace.trace_id}/{position}", label, text
                )
            )

    def _index_step(self, step_id: str, step: Step, reply: str, turn: TurnEvidence) -> None:
        name = step.name or step.type.label.lower()
        texts: dict[StepPart, str] = {
            "text": step.text,
            "input": to_text(step.input),
            "output": to_text(step.output),
            "error": step.error,
        }
        origins = _classify_step_parts(step, texts, reply)
        if step.attributes.get(MODEL_WRITTEN_ATTRIBUTE) is True:
            origins["output"] = SourceOrigin.AGENT_TEXT
            # A later trace's history repeats the answer as a tool result.
            self._interned_texts.setdefault(texts["output"], texts["output"])
        sources_by_part = {
            part: self._add_source(EvidenceSource(origins[part], step.type.value, step_id, name, text, part))
            for part, text in texts.items()
            if text
        }
        if step.type in (StepType.TOOL_CALL, StepType.RETRIEVAL) or (step.type == StepType.STAGE and step.error):
            call = TracedCall(
                name,
                sources_by_part.get("input"),
                sources_by_part.get("output"),
                find_failure_span(sources_by_part.get("error"), sources_by_part.get("output")),
            )
            if call.failure:
                failure_key = call.failure_key
                call.same_failure_count = self._failure_counts[failure_key] = (
                    self._failure_counts.get(failure_key, 0) + 1
                )
            turn.calls.append(call)
            self.index.calls.append(call)


def _classify_history_entry(entry: HistoryEntry, text: str) -> SourceOrigin:
    match entry.role.lower():
        case "assistant" | "ai" | "model" | "agent":
            is_call = not isinstance(entry.content, str) and ('"arguments"' in text or '"tool_use"' in text)
            return SourceOrigin.AGENT_INPUT if is_call else SourceOrigin.AGENT_TEXT
        case "user" | "human":
            return SourceOrigin.PERSON
        case "tool":
            return SourceOrigin.RESULT
    return SourceOrigin.CONTEXT


def _classify_step_parts(step: Step, texts: dict[StepPart, str], reply: str) -> dict[StepPart, SourceOrigin]:
    """Return the origin of each part of `step`. A part that only passes `reply` through cannot support it."""
    input_origin, output_origin = {
        StepType.LLM_CALL: (SourceOrigin.CONTEXT, SourceOrigin.AGENT_TEXT),
        StepType.DECISION: (SourceOrigin.AGENT_INPUT, SourceOrigin.AGENT_INPUT),
        StepType.STAGE: (SourceOrigin.CONTEXT, SourceOrigin.RESULT),
    }.get(step.type, (SourceOrigin.AGENT_INPUT, SourceOrigin.RESULT))
    if _contains_reply(texts["input"], reply):
        input_origin = SourceOrigin.AGENT_TEXT
    if (input_origin is SourceOrigin.AGENT_TEXT or step.type == StepType.STAGE) and _contains_reply(
        texts["output"], reply
    ):
        output_origin = SourceOrigin.AGENT_TEXT
    return {
        "text": SourceOrigin.AGENT_TEXT,
        "input": input_origin,
        "output": output_origin,
        "error": SourceOrigin.RESULT,
    }


def _contains_reply(text: str, reply: str) -> bool:
    if len(reply := reply.strip()) < MIN_EMBEDDED_REPLY_LENGTH or len(text) < len(reply):
        return False
    if not all(word in text for word in _LETTER_RUN.findall(reply, 0, 40)):  # No escape changes these.
        return False
    return reply in text or any(json.dumps(reply, ensure_ascii=escape)[1:-1] in text for escape in (False, True))


def _iter_changed_ranges(prompt: str, baseline_sections: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the (start, end) ranges of `prompt` outside `baseline_sections`, without splitting it into sections."""
    position = 0
    for section in baseline_sections:
        start = position if prompt.startswith(section, position) else prompt.find(section, position)
        end = start + len(section)
        if start >= 0 and (start == 0 or prompt[start - 1] == "\n") and (section[-1] == "\n" or end == len(prompt)):
            if start > position:
                yield position, start
            position = end
    if position < len(prompt):
        yield position, len(prompt)
