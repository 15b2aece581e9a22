"""Controls for an explainer: planted wrong values, planted misreadings and swapped evidence. They need no labels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Self

from pydantic import BaseModel, Field

from rationale.evidence.collect import Evidence
from rationale.quality.misreadings import PlantedMisreading, plant_misreadings
from rationale.quality.planting import PlantedValue, has_replaceable_values, plant_wrong_values
from rationale.quality.recorded import RecordedReply
from rationale.schemas import Driver, FindingKind, RationaleOutcome, RefusalKind, ValueStatus

MAX_SWAP_TRIES = 50
ACCEPTED_STATUSES = (ValueStatus.FOUND, ValueStatus.COMPUTED)


class ControlRate(BaseModel):
    count: int = 0
    of: int = 0

    def record_sample(self, is_positive: bool) -> None:
        self.count += is_positive
        self.of += 1

    def __str__(self) -> str:
        return f"{self.count:,} of {self.of:,}" + (f" ({self.count / self.of:.1%})" if self.of else "")


@dataclass(frozen=True)
class ControlTrial:
    evidence: Evidence
    planted: PlantedValue | None = None
    misreading: PlantedMisreading | None = None
    is_swapped: bool = False

    @property
    def is_unchanged(self) -> bool:
        return not (self.planted or self.misreading or self.is_swapped)


class ControlMetrics(BaseModel):
    explained: ControlRate = Field(default_factory=ControlRate)
    accused: ControlRate = Field(default_factory=ControlRate)
    incomplete: ControlRate = Field(default_factory=ControlRate)
    planted_caught: ControlRate = Field(default_factory=ControlRate)
    planted_caught_by_kind: dict[str, ControlRate] = Field(default_factory=dict)
    planted_not_accepted: ControlRate = Field(default_factory=ControlRate)
    misreadings_found_by_kind: dict[str, ControlRate] = Field(default_factory=dict)
    swapped_explained_by_data: ControlRate = Field(default_factory=ControlRate)

    @classmethod
    def from_trials(cls, trials: Iterable[ControlTrial], outcomes: Iterable[RationaleOutcome]) -> Self:
        """Calculate the metrics. As in `generate_trials`, each unchanged reply must precede its altered trials."""
        metrics, baseline = cls(), RationaleOutcome(model="")
        for trial, outcome in zip(trials, outcomes, strict=True):
            if trial.is_unchanged:
                baseline = outcome
            metrics._record_outcome(trial, outcome, baseline)
        return metrics

    def format_control_lines(self) -> list[str]:
        """Return the report lines of the controls that had trials."""
        rates = [
            ("Planted wrong values not accepted", self.planted_not_accepted),
            ("Planted wrong values accused", self.planted_caught),
            *((f"  {kind}", rate) for kind, rate in sorted(self.planted_caught_by_kind.items())),
            *((f"Right finding for a {kind}", rate) for kind, rate in sorted(self.misreadings_found_by_kind.items())),
            ("Replies explained by the data of another conversation", self.swapped_explained_by_data),
        ]
        return [f"{label}: {rate}" for label, rate in rates if rate.of]

    def _record_outcome(self, trial: ControlTrial, outcome: RationaleOutcome, baseline: RationaleOutcome) -> None:
        if misreading := trial.misreading:
            rate = self.misreadings_found_by_kind.setdefault(misreading.kind, ControlRate())
            rate.record_sample(has_new_finding(outcome, baseline, misreading.expected_finding))
        elif planted := trial.planted:
            statuses = {
                line.status for line in outcome.receipt if line.start < planted.end and planted.start < line.end
            }
            is_detected = ValueStatus.UNSUPPORTED in statuses
            self.planted_not_accepted.record_sample(is_detected or statuses.isdisjoint(ACCEPTED_STATUSES))
            self.planted_caught.record_sample(is_detected)
            self.planted_caught_by_kind.setdefault(planted.kind, ControlRate()).record_sample(is_detected)
        elif trial.is_swapped:
            self.swapped_explained_by_data.record_sample(outcome.driver == Driver.DATA)
        else:
            self.explained.record_sample(outcome.kind is None)
            self.accused.record_sample(outcome.kind == RefusalKind.UNSUPPORTED)
            self.incomplete.record_sample(not trial.evidence.is_complete)


def has_new_finding(outcome: RationaleOutcome, baseline: RationaleOutcome, kind: FindingKind) -> bool:
    """Return whether `outcome` has more findings of `kind` than `baseline`, the outcome of the unchanged reply."""
    count, baseline_count = (sum(finding.kind == kind for finding in item.findings) for item in (outcome, baseline))
    return count > baseline_count


def generate_trials(
    replies: Sequence[RecordedReply], seed: int = 0, *, absent_only: bool = True
) -> Iterator[ControlTrial]:
    """Yield each reply unchanged, with each kind of planted fault, and with another conversation's evidence.

    Nothing is planted if the evidence is incomplete, because the missing part could support it.
    With `absent_only`, a value is planted only if it does not occur in the evidence.
    """
    random = Random(seed)
    for recorded_reply in replies:
        evidence, reply = recorded_reply.evidence, recorded_reply.text
        yield ControlTrial(evidence)
        if evidence.is_complete:
            for misreading in plant_misreadings(recorded_reply, random):
                yield ControlTrial(misreading.evidence, misreading=misreading)
        if not has_replaceable_values(reply):
            continue
        if evidence.is_complete:
            for planted in plant_wrong_values(reply, _join_source_texts(evidence) if absent_only else "", random):
                yield ControlTrial(evidence.copy_with_reply(planted.reply), planted)
        candidates = (random.choice(replies).evidence for _ in range(MAX_SWAP_TRIES))
        if other_evidence := next((other for other in candidates if other.index is not evidence.index), None):
            yield ControlTrial(other_evidence.copy_with_reply(reply), is_swapped=True)


def _join_source_texts(evidence: Evidence) -> str:
    return "\n".join(source.text for source in evidence.index.sources[: evidence.visible_count])
