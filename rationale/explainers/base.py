"""The interface that the rule-based explainer and the LLM explainer implement."""

from typing import Protocol

from rationale.evidence.collect import Evidence
from rationale.schemas import RationaleOutcome


class Explainer(Protocol):
    name: str
    is_paid: bool

    def explain_reply(self, evidence: Evidence) -> RationaleOutcome: ...

    def estimate_tokens(self, evidence: Evidence) -> int:
        """Estimate the input tokens that `explain_reply` would use for `evidence`."""
        ...
