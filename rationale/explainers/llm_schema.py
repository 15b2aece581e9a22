"""The schema of Claude's response. Citations precede conclusions, so that the model writes them first."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from rationale.schemas import FindingKind


def _drop_titles(schema: dict[str, Any]) -> None:
    """Remove the titles from `schema`. They repeat the field names and cost tokens on every call."""
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)


# Pydantic would send a docstring on any of these classes to the model, as part of the schema.
class _OutputModel(BaseModel):
    model_config = ConfigDict(defer_build=True, json_schema_extra=_drop_titles)


class Quote(_OutputModel):
    source: str = Field(description="The id of the block.")
    quote: str


class Computation(_OutputModel):
    value: str = Field(description="As the reply or your own text spells it.")
    expression: str


class ProposedFinding(_OutputModel):
    agent_quote: Quote
    evidence: list[Quote]
    kind: FindingKind
    summary: str


class ProposedRationale(_OutputModel):
    citations: list[Quote]
    computations: list[Computation]
    findings: list[ProposedFinding]
    verdict: Literal["explained", "nothing_to_check", "evidence_missing"]
    driver: Literal["prompt", "data", "model", "none"]
    rationale: str = Field(description="Empty unless explained.")
    missing: str = Field(description="Empty unless evidence is missing.")
