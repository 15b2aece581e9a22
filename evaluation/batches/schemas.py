"""Input and output schemas for scenarios, cases and batches."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from conversations.encoding.text import Sanitized
from conversations.schemas import AgentSlug, InputSchema
from evaluation.authoring.fields import LongText, Slug, Title, reject_duplicates
from evaluation.authoring.schemas import VersionView
from evaluation.checks.registry import CheckConfigs, Tag, parse_checks
from evaluation.criteria.schemas import CriterionSpec, CriterionView
from evaluation.models import BatchKind, Scenario, hash_json
from evaluation.schemas import OutputSchema

MAX_CASES = 100_000
MAX_TURNS = 200


def _validate_case_count(cases: Any) -> Any:
    """Reject an oversized list early, since Pydantic validates every item before it checks `max_length`."""
    if isinstance(cases, list) and len(cases) > MAX_CASES:
        raise ValueError(f"a batch holds at most {MAX_CASES:,} cases")
    return cases


def _reject_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def _normalize_kind(value: Any) -> Any:
    return "_".join(value.lower().replace("-", " ").split()) if isinstance(value, str) else value


ShortName = Annotated[str, Field(max_length=100, coerce_numbers_to_str=True), Sanitized, AfterValidator(str.strip)]
UserMessageText = Annotated[
    str, Field(max_length=1_000_000, coerce_numbers_to_str=True), Sanitized, AfterValidator(_reject_blank)
]


class ScenarioSpec(InputSchema):
    slug: Annotated[ShortName, AfterValidator(_reject_blank)]
    title: Title = ""
    need: LongText = ""


class CaseSpec(InputSchema):
    id: ShortName = Field("", description="Defaults to an id derived from the turns.")
    scenario: ShortName = ""
    dimension: Tag = ""
    turns: Annotated[
        list[UserMessageText],
        Field(min_length=1, max_length=MAX_TURNS),
        BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    ]
    expected: LongText = ""
    checks: CheckConfigs = Field(default_factory=list)
    judge: bool = True

    @model_validator(mode="after")
    def _validate_case(self) -> Self:
        """Derive a missing `id` from the turns, and reject checks on turns that the case lacks."""
        self.id = self.id or f"case-{hash_json(self.turns)[:8]}"
        for check in parse_checks(self.checks):
            if isinstance(turn := check.options.turn, int) and turn > len(self.turns):
                raise ValueError(f"{check.name} names turn {turn}, but the case has {len(self.turns)}")
        return self


class BatchSpec(InputSchema):
    slug: Slug
    agent: AgentSlug | None = None
    title: Title = ""
    purpose: LongText = ""
    kind: Annotated[BatchKind, BeforeValidator(_normalize_kind)] = BatchKind.DIMENSION
    scenarios: list[ScenarioSpec] = Field(default_factory=list, max_length=MAX_CASES, fail_fast=True)
    criteria: list[CriterionSpec] = Field(default_factory=list, max_length=1000)
    cases: Annotated[
        list[CaseSpec], Field(min_length=1, max_length=MAX_CASES, fail_fast=True), BeforeValidator(_validate_case_count)
    ]

    @model_validator(mode="after")
    def _validate_members(self) -> Self:
        reject_duplicates("case", (case.id for case in self.cases))
        reject_duplicates("criterion", (criterion.slug for criterion in self.criteria))
        if any(criterion.agent for criterion in self.criteria):
            raise ValueError("a batch's own criteria apply to its runs, and name no agent")
        return self


class ScenarioView(OutputSchema):
    id: str
    agent: str | None
    slug: str
    title: str
    need: str

    @classmethod
    def from_scenario(cls, row: Scenario) -> Self:
        return cls.from_row(row, agent=row.agent and row.agent.slug)


class CaseView(VersionView):
    scenario: str | None
    dimension: str
    turns: list[str]
    expected: str
    checks: list[Any]
    judge: bool
    erased: bool

    @classmethod
    def from_version(cls, row: Any, **overrides: Any) -> Self:
        return super().from_version(row, scenario=row.scenario and row.scenario.slug, **overrides)


class BatchView(VersionView):
    title: str
    purpose: str
    kind: BatchKind


class BatchDetail(BatchView):
    cases: list[CaseView]
    criteria: list[CriterionView]

    @classmethod
    def from_version(cls, row: Any, **overrides: Any) -> Self:
        cases = [CaseView.from_version(case) for case in row.get_ordered_cases().select_related("agent")]
        return super().from_version(
            row,
            cases=cases,
            criteria=[CriterionView.from_version(criterion) for criterion in row.criteria.select_related("agent")],
        )
