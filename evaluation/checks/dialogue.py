"""Group a transcript into exchanges for checks: one per reply, and one per turn that ended without a reply."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, takewhile
from typing import Any, NamedTuple

from conversations.encoding.text import to_text
from conversations.schemas import UNCERTAIN_REPLY_GAP, Message, Role, Step, Transcript, list_open_gaps
from conversations.selectors import StoredTraces
from evaluation.checks.request_features import extract_request_features
from rationale.evidence.budget import exceeds_turn_budget, format_budget_gap
from rationale.evidence.collect import Evidence, evidence_for
from rationale.evidence.greetings import is_greeting
from rationale.evidence.traversal import HIDDEN_MESSAGE_KINDS
from rationale.findings.analysis import analyze_reply
from rationale.schemas import Finding, ReceiptLine

_MISSING_RESULT_GAP = re.compile(r"\(the result of .* was not recorded\)$")
NO_TRACE_GAP = "no trace was recorded"
PARTIAL_TRACE_GAP = "a turn's trace is missing"


class DecodedTrace(NamedTuple):
    """The steps and gaps of a trace, without its system prompt, which may be long."""

    steps: list[tuple[str, Step]]
    gaps: list[str]


class CodeAnalysis(NamedTuple):
    """The result of `analyze_reply`, in the form in which a Why stores it."""

    receipt: list[ReceiptLine]
    findings: list[Finding]
    # Why the detectors did not run, or an empty string.
    skip_reason: str = ""

    @classmethod
    def from_evidence(cls, evidence: Evidence) -> "CodeAnalysis":
        analysis = analyze_reply(evidence)
        return cls([entry.to_receipt_line() for entry in analysis.entries], analysis.findings)


class ModelReview(NamedTuple):
    """What the model explainer `model` added to a reply's Why. Code cannot reproduce it by analyzing the reply."""

    model: str
    findings: list[Finding]
    # The offsets of the computed values, among them those that only the model's computation confirmed.
    computed_spans: set[tuple[int, int]]
    lacks_evidence: bool


@dataclass
class Exchange:
    """One turn of a dialogue: the user's last message, the agent's reply, and the turn's traces."""

    dialogue: "Dialogue"
    number: int
    question: Message | None
    reply: Message | None
    trace_ids: list[str]
    is_traced: bool
    # The visible messages, other than agent replies, since the previous exchange.
    preceding_messages: list[Message] = field(default_factory=list)

    @property
    def reply_text(self) -> str:
        return self.reply.content if self.reply else ""

    @property
    def question_text(self) -> str:
        return self.question.content if self.question else ""

    @property
    def artifacts(self) -> list[dict[str, Any]]:
        return self.reply.artifacts if self.reply else []

    @property
    def previous(self) -> "Exchange | None":
        return self.dialogue.exchanges[self.number - 2] if self.number > 1 else None

    @property
    def is_answered_later(self) -> bool:
        """Return whether a later exchange replies to the same user message."""
        later_exchanges = islice(self.dialogue.exchanges, self.number, None)
        return any(turn.reply for turn in takewhile(lambda turn: turn.question is self.question, later_exchanges))

    @property
    def is_untraced_greeting(self) -> bool:
        """Return whether the reply has no trace, and only greets, thanks or offers help. Such a reply needs none."""
        return not self.is_traced and (self.reply is None or is_greeting(self.reply))

    @cached_property
    def features(self) -> dict[str, Any]:
        return extract_request_features(
            self.question_text, is_follow_up=self.number > 1 or self.dialogue.transcript.start_index > 0
        )

    @property
    def prompt(self) -> str | None:
        if not self.trace_ids:
            return None
        traces, trace_id = self.dialogue.transcript.traces, self.trace_ids[-1]
        return (
            traces.read_system_prompt(trace_id) if isinstance(traces, StoredTraces) else traces[trace_id].system_prompt
        )

    @cached_property
    def steps(self) -> list[tuple[str, Step]]:
        return [step for trace_id in self.trace_ids for step in self.dialogue.decode_trace(trace_id).steps]

    @cached_property
    def gaps(self) -> list[str]:
        """Return a description of each part of this turn's trace that was not recorded."""
        if not self.is_traced:
            return [PARTIAL_TRACE_GAP if self.trace_ids else NO_TRACE_GAP]
        gaps = (gap for trace_id in self.trace_ids for gap in self.dialogue.list_gaps(trace_id))
        return [f"the trace is incomplete ({gap})" for gap in gaps]

    @cached_property
    def budget_gap(self) -> str:
        """Return why the reply's receipt and findings do not cover all of this turn, or an empty string."""
        if exceeds_turn_budget([self.reply_text]):
            return format_budget_gap("the reply")
        parts = (part for _, step in self.steps for part in (step.text, step.input, step.output, step.error))
        return format_budget_gap("a part of the trace") if exceeds_turn_budget(map(to_text, parts)) else ""

    @property
    def uncertain_reply_gap(self) -> str:
        """Return the gap which says that the stored reply may not be what the user saw, or an empty string."""
        trace_id = self.reply.trace_id if self.reply else None
        gaps = self.dialogue.decode_trace(trace_id).gaps if trace_id and trace_id in self.trace_ids else []
        return next((gap for gap in gaps if gap.startswith(UNCERTAIN_REPLY_GAP)), "")

    @property
    def missing_steps_reason(self) -> str:
        """Return why an unrecorded step may still have run, or an empty string.

        A gap that concerns only a call's result is ignored, because it cannot hide another step.
        """
        return next((gap for gap in self.gaps if not _MISSING_RESULT_GAP.search(gap)), "")

    def cite_reply(self, start: int = 0, end: int = 0) -> list[dict[str, Any]]:
        """Return a citation of the reply's text from `start` to `end`, or an empty list if there is no reply."""
        return [cite_message(self.reply, start, end)] if self.reply else []


class Dialogue:
    """The exchanges of a transcript, with cached traces and analyses.

    `judged_reply_ids` lists the replies that will be checked, so that the evidence is indexed once for all of them.
    `redact` is the function that replaced personal data in the transcript; expected values must be redacted with it
    too.
    """

    def __init__(
        self,
        transcript: Transcript,
        judged_reply_ids: Collection[str] | None = None,
        redact: Callable[[Any], Any] | None = None,
    ) -> None:
        self.redact = redact
        self.transcript, self._judged_reply_ids = transcript, judged_reply_ids
        self.exchanges: list[Exchange] = []
        self._traces_by_id: dict[str, DecodedTrace] = {}
        # These hold replies' external IDs. A caller fills them from stored Whys; missing analyses are computed.
        self.analyses: dict[str, CodeAnalysis | Exception] = {}
        self.model_reviews: dict[str, ModelReview] = {}
        self.unreviewed_reply_ids: set[str] = set()
        # Evidence is collected lazily, so that a pass can stop between two replies.
        self._queued_reply_ids: set[str] = set()
        self._queued_evidence: Iterator[Evidence] = iter(())
        self._slices: list[Dialogue] = []
        self._pending_messages: list[Message] = []
        question = None
        self._add_unanswered_exchanges("", question)
        for message in transcript.messages:
            if message.role == Role.USER:
                question = message
            if message.is_reply:
                self._add_exchange(question, message, message.trace_id)
            elif message.kind not in HIDDEN_MESSAGE_KINDS:
                self._pending_messages.append(message)
            self._add_unanswered_exchanges(message.external_id, question)

    def slice_messages(self, indexes: range) -> "Dialogue":
        """Return the dialogue of the messages at `indexes`. It shares the traces that are already decoded."""
        sliced = Dialogue(self.transcript.slice_messages(indexes.start, indexes.stop), redact=self.redact)
        sliced._traces_by_id, sliced.model_reviews = self._traces_by_id, self.model_reviews
        self._slices.append(sliced)
        return sliced

    def close(self) -> None:
        """Break the reference cycles with the exchanges, which would keep large traces until a garbage collection."""
        for sliced in self._slices:
            sliced.close()
        vars(self).clear()

    def decode_trace(self, trace_id: str) -> DecodedTrace:
        if trace_id not in self._traces_by_id:
            traces = self.transcript.traces
            trace = traces.decode_without_prompts(trace_id) if isinstance(traces, StoredTraces) else traces[trace_id]
            self._traces_by_id[trace_id] = DecodedTrace(list(trace.iter_steps_with_ids()), trace.gaps)
        return self._traces_by_id[trace_id]

    def list_gaps(self, trace_id: str) -> list[str]:
        """Return the gaps of a trace, without the provider-held history that another trace holds."""
        return list_open_gaps(self.decode_trace(trace_id).gaps, lambda response_id: response_id in self._response_ids)

    @cached_property
    def _response_ids(self) -> set[str]:
        traces = map(self.decode_trace, self.transcript.traces)
        return {step.response_id for trace in traces for _, step in trace.steps}

    @cached_property
    def replies(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.reply]

    @cached_property
    def merged_exchange(self) -> Exchange:
        """Return an exchange with the last reply and the steps of every turn."""
        last_exchange = (self.replies or [Exchange(self, 1, None, None, [], False)])[-1]
        trace_ids = list(dict.fromkeys(trace_id for exchange in self.exchanges for trace_id in exchange.trace_ids))
        is_traced = bool(trace_ids) and all(exchange.is_traced for exchange in self.exchanges)
        return Exchange(self, last_exchange.number, last_exchange.question, last_exchange.reply, trace_ids, is_traced)

    def get_analysis(self, reply: Message) -> CodeAnalysis:
        """Return the analysis of `reply`. On a cache miss, compute those of the earlier judged replies too.

        An exception is cached and raised for its own reply, so that each check does not repeat a costly failure.
        """
        if reply.external_id not in self.analyses and reply.external_id not in self._queued_reply_ids:
            reply_ids = {turn.reply.external_id for turn in self.exchanges if turn.reply} - self.analyses.keys()
            if self._judged_reply_ids and reply.external_id in self._judged_reply_ids:
                reply_ids.intersection_update(self._judged_reply_ids)
            self._queued_reply_ids, self._queued_evidence = reply_ids, evidence_for(self.transcript, reply_ids)
        try:
            while reply.external_id not in self.analyses:
                evidence = next(self._queued_evidence)
                self.analyses[evidence.reply.external_id] = _analyze_or_capture_error(evidence)
                self._queued_reply_ids.discard(evidence.reply.external_id)
        except Exception as error:
            self.analyses = dict.fromkeys(self._queued_reply_ids, error) | self.analyses
        if not self._queued_reply_ids:
            self._queued_evidence = iter(())  # Releases the evidence index.
        if isinstance(analysis := self.analyses[reply.external_id], Exception):
            raise analysis
        return analysis

    def _add_unanswered_exchanges(self, previous_message_id: str, question: Message | None) -> None:
        for trace_id in self.transcript.unanswered_trace_ids.get(previous_message_id, ()):
            self._add_exchange(question, None, trace_id)

    def _add_exchange(self, question: Message | None, reply: Message | None, trace_id: str | None) -> None:
        trace_ids = [trace_id] if trace_id and trace_id in self.transcript.traces else []
        number = len(self.exchanges) + 1
        self.exchanges.append(
            Exchange(self, number, question, reply, trace_ids, bool(trace_ids), self._pending_messages)
        )
        self._pending_messages = []


def _analyze_or_capture_error(evidence: Evidence) -> CodeAnalysis | Exception:
    try:
        return CodeAnalysis.from_evidence(evidence)
    except Exception as error:
        return error


def cite_message(message: Message, start: int = 0, end: int = 0) -> dict[str, Any]:
    quote = message.content[start:end]
    return {"source": "message", "source_id": message.external_id, "start": start, "end": end, "quote": quote}


def cite_step(step_id: str, step: Step, part: str = "", quote: str = "") -> dict[str, Any]:
    """Build a citation of `quote` in the field `part` of `step`. The quote is left empty if it is not found."""
    start = to_text(getattr(step, part)).find(quote) if quote else -1
    start, quote = (start, quote) if start >= 0 else (0, "")
    location = {"part": part, "start": start, "end": start + len(quote), "quote": quote, "label": step.name}
    return {"source": step.type.value, "source_id": step_id, **location}
