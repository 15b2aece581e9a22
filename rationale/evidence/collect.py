"""Collect the evidence of each reply: the sources that the agent had seen or written before it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice

from conversations.schemas import UNCERTAIN_REPLY_GAP, Message, Step, Transcript
from rationale.evidence.calls import TracedCall
from rationale.evidence.greetings import UNTRACED_GREETING_GAP
from rationale.evidence.index import EvidenceHit, EvidenceIndex, HitPredicate, build_section_index, select_end_hits
from rationale.evidence.sources import EvidenceSource
from rationale.evidence.traversal import TranscriptIndexer
from rationale.evidence.window import TRUNCATION_GAP, calculate_window_start
from rationale.values.parser import ParsedValue, ValueKey

DEFAULT_PINNED_SECTIONS = ("CURRENT CALLER", "ACTIVE CAPABILITIES", "RETURNING TENANT")


@dataclass(frozen=True, eq=False)
class Evidence:
    """One reply, its system prompt, and the first `visible_count` sources of `index`.

    The sources of the reply's turn start at `turn_start`. `gaps` describes what was not captured.
    """

    reply: Message
    prompt: Sequence[EvidenceSource]
    pinned_sections: Sequence[str]
    steps: Sequence[Step]
    calls: Sequence[TracedCall]
    gaps: tuple[str, ...]
    index: EvidenceIndex = field(repr=False)
    turn_start: int
    visible_count: int
    visible_call_count: int

    @property
    def is_complete(self) -> bool:
        return not self.gaps

    @property
    def uncertain_reply_gap(self) -> str:
        """Return the gap which says that `reply` may not be what the user saw, or an empty string."""
        return next((gap for gap in self.gaps if gap.startswith(UNCERTAIN_REPLY_GAP)), "")

    @property
    def may_lack_actions(self) -> bool:
        """Return whether a gap may hide an action. A missing prompt or an untraced greeting hides none."""
        return any("system prompt" not in gap and gap != UNTRACED_GREETING_GAP for gap in self.gaps)

    @property
    def is_truncated(self) -> bool:
        return TRUNCATION_GAP in self.gaps

    @property
    def turn_sources(self) -> list[EvidenceSource]:
        return self.index.sources[self.turn_start : self.visible_count]

    def list_earlier_calls(self) -> list[TracedCall]:
        """Return the calls of earlier turns, oldest first."""
        turn_call_ids = set(map(id, self.calls))
        return [call for call in self.index.calls[: self.visible_call_count] if id(call) not in turn_call_ids]

    def list_latest_sources(self, limit: int) -> list[EvidenceSource]:
        """Return the last `limit` visible sources, newest first."""
        return self.index.sources[max(self.visible_count - limit, 0) : self.visible_count][::-1]

    def find_hits(self, key: ValueKey, predicate: HitPredicate = None) -> list[EvidenceHit]:
        """Return the occurrences of `key` that satisfy `predicate`, earliest first, excluding the agent's own text."""
        prompt_hits = [
            hit
            for section, index in self._prompt_index
            if (values := index.get(key))
            for hit in select_end_hits(section, values, predicate)
        ]
        return prompt_hits + self.index.find_hits(key, self.visible_count, predicate)

    @cached_property
    def _prompt_index(self) -> list[tuple[EvidenceSource, dict[ValueKey, list[ParsedValue]]]]:
        return [(section, index) for section in self.prompt if (index := build_section_index(section.text))]

    def truncate_at(self, position: int) -> "Evidence":
        """Return a copy that contains only the sources before `position`."""
        return replace(self, visible_count=position, turn_start=min(self.turn_start, position), calls=())

    def copy_with_gaps(self, *gaps: str) -> "Evidence":
        return replace(self, gaps=tuple(dict.fromkeys(self.gaps + gaps)))

    def copy_with_reply(self, content: str) -> "Evidence":
        """Return a copy whose reply has the text `content`."""
        return replace(self, reply=self.reply.model_copy(update={"content": content}))


def evidence_for(
    transcript: Transcript,
    reply_ids: Collection[str],
    pinned_sections: Sequence[str] = DEFAULT_PINNED_SECTIONS,
) -> Iterator[Evidence]:
    """Yield the evidence of each of `reply_ids` within its window, in order. Earlier items remain valid."""
    expected_ids = set(reply_ids)
    indexes_by_id = {
        message.external_id: index
        for index, message in enumerate(transcript.messages, transcript.start_index)
        if message.external_id in expected_ids
    }
    evidence_index = None
    for start, group in groupby(indexes_by_id, lambda reply_id: calculate_window_start(indexes_by_id[reply_id])):
        window_ids, evidence_index = list(group), EvidenceIndex(previous=evidence_index)
        window = transcript.slice_messages(start, indexes_by_id[window_ids[-1]] + 1)
        while window_ids:
            indexer = TranscriptIndexer(window, evidence_index)
            window_gaps = [TRUNCATION_GAP] if window.start_index else []
            for evidence in _iter_window_evidence(indexer, window_ids, window_gaps, pinned_sections):
                window_ids = window_ids[1:]
                yield evidence
            if indexer.restart_index is None:
                break
            # A new index releases the parsed texts of the dropped turns.
            window, evidence_index = window.slice_messages(indexer.restart_index, window.stop_index), EvidenceIndex()


def _iter_window_evidence(
    indexer: TranscriptIndexer, reply_ids: Sequence[str], window_gaps: list[str], pinned_sections: Sequence[str]
) -> Iterator[Evidence]:
    evidence_index = indexer.index
    for reply, turn in islice(indexer.iter_replies(reply_ids), len(reply_ids)):
        yield Evidence(
            reply=reply,
            prompt=turn.prompt,
            pinned_sections=pinned_sections,
            steps=turn.steps,
            calls=turn.calls,
            gaps=tuple(dict.fromkeys(turn.gaps + window_gaps + indexer.earlier_gaps)),
            index=evidence_index,
            turn_start=turn.start,
            visible_count=len(evidence_index.sources),
            visible_call_count=len(evidence_index.calls),
        )
