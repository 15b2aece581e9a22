"""The texts that an agent saw or wrote, and spans within them."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Literal, NamedTuple

from rationale.evidence.outline import Outline
from rationale.schemas import Citation

StepPart = Literal["", "input", "output", "text", "error"]


class SourceOrigin(Enum):
    PROMPT = auto()
    EARLIER_PROMPT = auto()
    PERSON = auto()
    RESULT = auto()
    CONTEXT = auto()  # Tool descriptions and any other model input.
    AGENT_INPUT = auto()
    AGENT_TEXT = auto()


@dataclass(eq=False)
class EvidenceSource:
    """One text of the evidence: a message, a prompt section, a tool description or a part of a step.

    `offset` is the start of `text` in the text that citations refer to, which for a section is the whole prompt.
    """

    origin: SourceOrigin
    type: str
    id: str
    label: str
    text: str = field(repr=False)
    part: StepPart = ""
    offset: int = 0
    position: int = -1  # The index in `EvidenceIndex.sources`. The current prompt precedes them all, at -1.

    @property
    def is_external(self) -> bool:
        """Return whether the text originated outside the agent."""
        return self.origin not in (SourceOrigin.AGENT_INPUT, SourceOrigin.AGENT_TEXT)

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.text)


class TextSpan(NamedTuple):
    source: EvidenceSource
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def to_citation(self) -> Citation:
        source = self.source
        return Citation(
            source=source.type,
            source_id=source.id,
            part=source.part,
            start=source.offset + self.start,
            end=source.offset + self.end,
            quote=self.text,
            label=source.label[:80],
        )
