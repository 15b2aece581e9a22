"""Build the size-limited record of a conversation that the judge receives. It never includes a rationale."""

import json
from collections.abc import Iterator

from conversations.encoding.text import to_text
from conversations.schemas import StepType
from evaluation.checks.dialogue import Dialogue, Exchange
from rationale.evidence.sources import EvidenceSource, SourceOrigin, StepPart
from rationale.evidence.truncation import (
    MAX_EVIDENCE_LENGTH,
    MAX_EXCERPT_LENGTH,
    MAX_PROMPT_LENGTH,
    MAX_STEP_COUNT,
    truncate_at_word,
    truncate_by_relevance,
)

MAX_CONTEXT_TURNS = 6
MAX_MESSAGES = 400
MAX_STEP_PARTS = 3 * MAX_STEP_COUNT
_STEP_PARTS: tuple[StepPart, ...] = ("text", "input", "output", "error")


class JudgePrompt:
    """The judge's input. `sources` maps each entry ID that the judge may quote to its source."""

    def __init__(self, standard: str, dialogue: Dialogue, turn: Exchange | None) -> None:
        self._standard = standard
        judged_exchange = turn or dialogue.merged_exchange
        exchanges = dialogue.exchanges[: turn.number][-MAX_CONTEXT_TURNS - 1 :] if turn else dialogue.exchanges
        sources = list(_iter_sources(exchanges))
        message_sources = [source for source in sources if source.type == "message"]
        step_sources = [source for source in sources if source.type != "message"]
        self._gaps = [truncate_at_word(gap, 300) for gap in judged_exchange.gaps[:5]]
        query = f"{standard} {judged_exchange.reply_text[:MAX_EXCERPT_LENGTH]}"
        self._texts_by_source = _truncate_to_budget(
            message_sources[-MAX_MESSAGES:], MAX_EVIDENCE_LENGTH, MAX_EVIDENCE_LENGTH, query
        )
        self._texts_by_source |= _truncate_to_budget(
            step_sources[-MAX_STEP_PARTS:], MAX_EVIDENCE_LENGTH // 2, MAX_EXCERPT_LENGTH, query
        )
        if prompt := judged_exchange.prompt:
            sources.insert(
                0, EvidenceSource(SourceOrigin.PROMPT, "prompt", judged_exchange.trace_ids[-1], "System prompt", prompt)
            )
            self._texts_by_source[sources[0]] = truncate_by_relevance(prompt, MAX_PROMPT_LENGTH, query=query)
        if omitted_count := len(sources) - len(self._texts_by_source):
            self._gaps.append(f"{omitted_count} of the earliest entries are left out")
        if turn and turn.number > len(exchanges):
            self._gaps.append("the turns before these are left out")
        self.sources = {
            f"e{number}": source for number, source in enumerate(filter(self._texts_by_source.__contains__, sources), 1)
        }
        replies = [source for source in message_sources if source.origin is SourceOrigin.AGENT_TEXT]
        self.has_truncated_reply = any(
            self._texts_by_source.get(reply) != reply.text for reply in replies[-1 if turn else 0 :]
        )
        self._scope = "the agent's last turn; earlier turns are context" if turn else "the whole conversation"

    def to_json(self) -> str:
        record = [
            {"id": entry_id, "from": source.label, "text": self._texts_by_source[source]}
            for entry_id, source in self.sources.items()
        ]
        request = {"standard": self._standard, "scope": self._scope, "missing": self._gaps, "record": record}
        return json.dumps(request, ensure_ascii=False)


def _iter_sources(exchanges: list[Exchange]) -> Iterator[EvidenceSource]:
    seen_step_ids: set[str] = set()
    for turn in exchanges:
        for message in turn.preceding_messages:
            yield EvidenceSource(
                SourceOrigin.PERSON, "message", message.external_id, _describe_sender(message.role), message.content
            )
        for step_id, step in turn.steps:
            # A guard step contains a draft that the user never saw.
            for part in _STEP_PARTS if step.type != StepType.GUARD and step_id not in seen_step_ids else ():
                if text := to_text(getattr(step, part)):
                    label = f"{step.type.label} {step.name[:80]}: {part}"
                    yield EvidenceSource(SourceOrigin.RESULT, step.type.value, step_id, label, text, part)
            seen_step_ids.add(step_id)
        if turn.reply:
            yield EvidenceSource(
                SourceOrigin.AGENT_TEXT, "message", turn.reply.external_id, "Agent's reply", turn.reply_text
            )
        if turn.reply and turn.artifacts:
            yield EvidenceSource(
                SourceOrigin.RESULT, "artifact", turn.reply.external_id, "Reply's artifacts", to_text(turn.artifacts)
            )


def _describe_sender(role: str) -> str:
    return "User" if role == "user" else "Staff or a template"


def _truncate_to_budget(
    sources: list[EvidenceSource], budget: int, max_length: int, query: str
) -> dict[EvidenceSource, str]:
    """Truncate `sources` to `budget` characters in total.

    Short texts stay intact, and long ones share the remainder.
    """
    texts = {}
    for index, source in enumerate(sorted(sources, key=lambda candidate: len(candidate.text))):
        texts[source] = truncate_by_relevance(
            source.text, min(max_length, budget // (len(sources) - index)), query=query
        )
        budget -= len(texts[source])
    return texts
