"""Input and output schemas for criteria."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from conversations.exceptions import add_error_context
from conversations.models import Agent
from conversations.schemas import AgentSlug, InputSchema
from evaluation.authoring.documents import parse_document, read_bytes
from evaluation.authoring.fields import LongText, Slug, Title, reject_duplicates
from evaluation.authoring.schemas import VersionView
from evaluation.checks.matching import Pattern
from evaluation.checks.registry import CheckConfigs, Tag, parse_checks
from evaluation.checks.results import Evaluator
from evaluation.models import Criterion, Layer


class AppliesTo(InputSchema):
    """Conditions that must all hold. For a request feature, true means present and false means absent."""

    ranking: bool | None = None
    direction: bool | Literal["asc", "desc"] | None = None
    limit: bool | int | None = None
    comparison: bool | None = None
    compared: bool | int | None = None
    count: bool | None = None
    change: bool | None = None
    sources: bool | None = None
    chart: bool | None = None
    download: bool | None = None
    follow_up: bool | None = None
    question: Pattern | None = Field(None, description="A pattern that the user's message matches.")
    tool: Title | None = Field(None, description="A step of this name ran in the turn.")
    artifact: Title | None = Field(None, description="The reply has an artifact of this type.")


class CriterionSpec(InputSchema):
    slug: Slug
    agent: AgentSlug | None = None
    name: Title = ""
    layer: Literal["L2", "L3"] = "L2"
    dimension: Tag = ""
    stage: Tag = ""
    checks: CheckConfigs = Field(default_factory=list)
    instruction: LongText = ""
    applies_to: AppliesTo = Field(default_factory=AppliesTo)
    required: bool = False
    advisory: bool = False
    binds_model_findings: bool = False
    active: bool = True
    sample_rate: float = Field(1, ge=0, le=1)

    @model_validator(mode="after")
    def _validate_evaluator(self) -> Self:
        if bool(self.checks) == bool(self.instruction.strip()):
            raise ValueError("a criterion has either checks or an instruction for a judge, and not both")
        if self.layer == "L2" and any(check.options.turn for check in parse_checks(self.checks)):
            raise ValueError("an L2 criterion looks at each turn, so its checks take no `turn`; use applies_to or L3")
        return self

    def build_criterion(self, agent: Agent | None = None, batch_slug: str = "") -> Criterion:
        """Build an unsaved `Criterion`, which `preview_criterion` accepts."""
        content = self.model_dump(exclude={"agent"}, exclude_none=True) | {"name": self.name or self.slug}
        criterion = Criterion(agent=agent, batch_slug=batch_slug, evaluator=self._select_evaluator(), **content)
        criterion.digest = criterion.calculate_content_digest()
        return criterion

    def _select_evaluator(self) -> Evaluator:
        if not self.checks:
            return Evaluator.JUDGE
        has_trace_check = any(check.definition.evaluator == Evaluator.SPAN for check in parse_checks(self.checks))
        return Evaluator.SPAN if has_trace_check else Evaluator.DETERMINISTIC


def read_criteria_file(path: Path) -> Sequence[CriterionSpec]:
    """Parse a file that holds one criterion, a list of criteria, or a list under the key `criteria`."""
    with add_error_context(str(path)):
        document = parse_document(path.name, read_bytes(path))
        if not isinstance(document, dict) or "criteria" not in document:
            document = {"criteria": document if isinstance(document, list) else [document]}
        criteria = _CriteriaFile.model_validate(document).criteria
        reject_duplicates("criterion", (f"{spec.agent or ''}/{spec.slug}".lstrip("/") for spec in criteria))
        return criteria


class _CriteriaFile(InputSchema):
    criteria: list[CriterionSpec] = Field(max_length=1000)


class CriterionView(VersionView):
    batch_slug: str
    name: str
    layer: Layer
    evaluator: Evaluator
    dimension: str
    stage: str
    checks: list[Any]
    instruction: str
    applies_to: dict[str, Any]
    required: bool
    advisory: bool
    binds_model_findings: bool
    active: bool
    sample_rate: float
