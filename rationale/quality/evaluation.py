"""Measure an explainer on the labelled set or on an agent's recorded conversations, without storing rationales."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from pydantic import BaseModel

from conversations.models import Agent
from conversations.selectors import load_transcript
from rationale.quality.labelled import Grade, LabelledCase
from rationale.quality.recorded import RecordedReply, iter_recorded_replies
from rationale.schemas import RationaleOutcome

# One long conversation must not fill the whole sample.
MAX_REPLIES_PER_CONVERSATION = 50


class FailedLabelledCase(BaseModel):
    case: str
    truth: str
    grade: Grade
    said: str


class GradeSummary(BaseModel):
    cases: int
    counts: dict[Grade, int]
    misses: list[FailedLabelledCase]


def grade_outcomes(cases: Sequence[LabelledCase], outcomes: Sequence[RationaleOutcome]) -> GradeSummary:
    graded = [(case, case.grade_outcome(outcome), outcome) for case, outcome in zip(cases, outcomes, strict=True)]
    counts = Counter(grade for _, grade, _ in graded)
    misses = [
        FailedLabelledCase(case=case.name, truth=case.describe_labels(), grade=grade, said=_describe_outcome(outcome))
        for case, grade, outcome in graded
        if grade not in (Grade.CORRECT, Grade.NO_DRIVER)
    ]
    return GradeSummary(cases=len(cases), counts={grade: counts[grade] for grade in Grade}, misses=misses)


def _describe_outcome(outcome: RationaleOutcome) -> str:
    findings = (f"[{finding.kind}: {finding.summary}]" for finding in outcome.findings)
    return " ".join([outcome.text or outcome.reason, *findings])


def load_recent_replies(agent: Agent, limit: int) -> list[RecordedReply]:
    """Load up to `limit` traced replies, starting with the agent's newest conversation."""

    def iter_replies() -> Iterator[RecordedReply]:
        for conversation in agent.conversations.order_by("-pk")[: limit * 2]:
            transcript = load_transcript(conversation)
            traced_ids = [
                message.external_id
                for message in transcript.messages
                if message.is_reply and message.trace_id in transcript.traces
            ]
            yield from iter_recorded_replies(
                transcript, traced_ids[:MAX_REPLIES_PER_CONVERSATION], agent.pinned_sections
            )

    return list(islice(iter_replies(), limit))
