"""Apply an agent's redaction rules to its input."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import groupby
from typing import Any, TypeVar

from django.conf import settings

from conversations.db.transactions import is_request_thread
from conversations.encoding.text import to_text
from conversations.exceptions import ConflictError, ServiceUnavailableError
from conversations.ingestion.span_merge import IngestionInput
from conversations.models import Agent, RedactionKind
from conversations.parsers.messages.raw_text import RAW_QUESTION_GAP, RAW_REPLY_GAP
from conversations.parsers.otlp.spans import Span
from conversations.privacy.number_labels import Label
from conversations.privacy.redaction import PLACEHOLDER, Redactor
from conversations.schemas import MAX_ID_LENGTH, HistoryEntry, Message, Step, Trace, Turn

RecordT = TypeVar("RecordT", Message, Trace)

# Redacting this many digits can take a second, so the requests of one process take turns beyond it.
LARGE_REDACTION_DIGIT_COUNT = 100_000
GUESSED_REDACTION_GAP = "a number was redacted that may not be personal"
# These follow from the content and from the release that read it, so they are no difference in what was sent.
_DERIVED_GAPS = (GUESSED_REDACTION_GAP, RAW_REPLY_GAP, RAW_QUESTION_GAP)
REDACTED_FIELDS: dict[type, tuple[str, ...]] = {
    Message: ("content", "trigger", "artifacts", "channel"),
    Trace: ("system_prompt", "tools", "gaps"),
    HistoryEntry: ("content",),
    Step: ("name", "text", "input", "output", "error", "attributes", "call"),
    Span: (
        "name",
        "attributes",
        "resource",
        "error",
        "gaps",
        "input",
        "result",
        "system",
        "tools",
        "inputs",
        "outputs",
    ),
}

_large_redaction_lock = threading.Lock()


class ResendComparer:
    """Accepts a resent record that differs from the stored one only by redaction, as after a change of the setting.

    The comparison is slow, so a write transaction only collects the pairs, and is repeated once they are compared.
    """

    def __init__(self) -> None:
        self.pending_pairs: list[tuple[Agent, Any, Any, str]] = []
        self._accepted_records: dict[tuple[str, str], list[Any]] = defaultdict(list)

    def add_pair(self, agent: Agent, stored: RecordT, resent: RecordT, record_name: str) -> None:
        if stored != resent and resent not in self._accepted_records[agent.slug, record_name]:
            self.pending_pairs.append((agent, stored, resent, record_name))

    def compare_pending_pairs(self) -> None:
        """Raise `ConflictError` for the first pair that differs."""
        for agent, pairs in groupby(self.pending_pairs, key=lambda pair: pair[0]):
            with _open_redactor(agent, RedactionKind.values) as redactor:
                for _, stored, resent, record_name in pairs:
                    if _normalize_record(redactor, stored) != _normalize_record(redactor, resent):
                        raise ConflictError(f"{record_name} was already sent with other content")
                    self._accepted_records[agent.slug, record_name].append(resent)
        self.pending_pairs.clear()


def redact_input(agent: Agent, ingestion_input: IngestionInput) -> IngestionInput:
    if not agent.redact:
        return ingestion_input
    with _open_redactor(agent, agent.redact) as redactor:
        return replace(
            ingestion_input,
            turns=[_redact_turn(redactor, turn) for turn in ingestion_input.turns],
            spans={trace_id: _redact_spans(redactor, spans) for trace_id, spans in ingestion_input.spans.items()},
            preassembled_turns={},
        )


def build_redactor(agent: Agent, kinds: Iterable[str] | None = None) -> Redactor:
    return Redactor(list(agent.redact if kinds is None else kinds), f"{settings.SECRET_KEY}/{agent.slug}")


def list_end_user_forms(agent: Agent, end_user: str) -> set[str]:
    """Return `end_user` as it was sent, and as any redaction setting of `agent` would have stored it."""
    kind_sets = [agent.redact, RedactionKind.values, *([kind] for kind in RedactionKind.values)]
    return {end_user, *(_redact_end_user(build_redactor(agent, kinds), end_user) for kinds in kind_sets)}


@contextmanager
def _open_redactor(agent: Agent, kinds: Iterable[str]) -> Iterator[Redactor]:
    """Yield a redactor that raises `ServiceUnavailableError` if it is a second one with a large input.

    Otherwise, an exporter that times out and resends a large body would occupy every request thread.
    """
    redactor, digit_count = build_redactor(agent, kinds), 0

    def count_digits(text: str) -> None:
        nonlocal digit_count
        previous_count, digit_count = digit_count, digit_count + sum(map(text.count, "0123456789"))
        if previous_count <= LARGE_REDACTION_DIGIT_COUNT < digit_count and is_request_thread.get():
            if not _large_redaction_lock.acquire(blocking=False):
                raise ServiceUnavailableError(
                    f"another request with over {LARGE_REDACTION_DIGIT_COUNT:,} digits is being redacted; try again"
                )
            stack.callback(_large_redaction_lock.release)

    with ExitStack() as stack:
        redactor.before_search = count_digits
        yield redactor


def _normalize_record(redactor: Redactor, record: Message | Trace) -> Any:
    # The label makes every doubtful number a placeholder, whatever the rest of its turn said about it.
    parts = _list_trace_parts(record) if isinstance(record, Trace) else [record]
    redacted, _ = _redact_records(redactor, parts, Label.CONTACT)
    if not isinstance(record, Trace):
        return redacted
    trace = _join_trace_parts(redacted)
    return trace.model_copy(update={"gaps": [gap for gap in trace.gaps if gap not in _DERIVED_GAPS]})


def _redact_end_user(redactor: Redactor, end_user: str) -> str:
    return redactor.redact_text(end_user, Label.CONTACT)[:MAX_ID_LENGTH]


def _redact_records(
    redactor: Redactor, records: Sequence[Any], label: Label = Label.NONE
) -> tuple[list[Any], set[str]]:
    """Redact the `REDACTED_FIELDS` of `records` together. Also return the placeholders that were guessed."""
    values = [[getattr(record, name) for name in REDACTED_FIELDS[type(record)]] for record in records]
    redacted_values, guesses = redactor.redact_record(values, label)
    redacted = []
    for record, record_values in zip(records, redacted_values, strict=True):
        fields = dict(zip(REDACTED_FIELDS[type(record)], record_values, strict=True))
        if isinstance(record, Message):
            fields["channel"] = fields["channel"][:MAX_ID_LENGTH]
        redacted.append(replace(record, **fields) if isinstance(record, Span) else record.model_copy(update=fields))
    return redacted, guesses


def _list_trace_parts(trace: Trace) -> list[Any]:
    return [trace, *trace.history, *trace.steps]


def _join_trace_parts(parts: list[Any]) -> Trace:
    trace, *others = parts
    return trace.model_copy(update={"history": others[: len(trace.history)], "steps": others[len(trace.history) :]})


def _holds_guess(values: Iterable[Any], guesses: set[str]) -> bool:
    """Return whether a reply or result in `values` holds a guess, which another turn may spell as a plain number."""
    return bool(guesses) and not guesses.isdisjoint(PLACEHOLDER.findall(to_text(list(values))))


def _redact_turn(redactor: Redactor, turn: Turn) -> Turn:
    records, guesses = _redact_records(
        redactor, [*turn.messages, *(_list_trace_parts(turn.trace) if turn.trace else ())]
    )
    messages = records[: len(turn.messages)]
    if trace := turn.trace and _join_trace_parts(records[len(turn.messages) :]):
        replies = [message.content for message in messages if message.is_reply]
        if _holds_guess([*replies, *(step.output for step in trace.steps)], guesses):
            trace.gaps = [*trace.gaps, GUESSED_REDACTION_GAP]
    return turn.model_copy(
        update={"messages": messages, "trace": trace, "end_user": _redact_end_user(redactor, turn.end_user)}
    )


def _redact_spans(redactor: Redactor, spans: list[Span]) -> list[Span]:
    redacted_spans, guesses = _redact_records(redactor, spans)
    for span in redacted_spans:
        span.end_user = _redact_end_user(redactor, span.end_user)
        if _holds_guess([span.result, span.outputs], guesses):
            span.gaps.append(GUESSED_REDACTION_GAP)
    return redacted_spans
