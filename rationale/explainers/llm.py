"""The explainer that calls Claude. Its output is a proposal, which is validated before anything is stored."""

import json
from functools import cache

from conversations.llm import client
from conversations.llm.exceptions import ModelError, RejectedOutputError
from rationale.evidence.collect import Evidence
from rationale.explainers.llm_request import INSTRUCTIONS, RationaleRequest, build_repair_text, build_request
from rationale.explainers.llm_schema import ProposedRationale
from rationale.explainers.llm_validation import validate_proposal
from rationale.explainers.refusals import build_refusal
from rationale.findings.analysis import analyze_reply
from rationale.schemas import RationaleOutcome, RefusalKind

MAX_OUTPUT_TOKENS = 4096


class ClaudeExplainer:
    is_paid = True

    def __init__(self, model: str) -> None:
        self.name = model

    def estimate_tokens(self, evidence: Evidence) -> int:
        request = build_request(evidence, analyze_reply(evidence))
        return client.estimate_tokens(
            "".join([INSTRUCTIONS, _serialize_output_schema(), *request.cached_prefixes, request.text])
        )

    def explain_reply(self, evidence: Evidence) -> RationaleOutcome:
        """Request the cause and the findings, and one repair if a check fails.

        Raise `ModelError` if a call fails, and `RejectedOutputError` if nothing valid remains after the repair.
        """
        analysis = analyze_reply(evidence)
        if gap := evidence.uncertain_reply_gap:
            return build_refusal(self.name, RefusalKind.EVIDENCE_MISSING, gap, analysis.entries)
        request = build_request(evidence, analysis)
        responses = [self._request_proposal(request, request.text)]
        result = validate_proposal(responses[0].value, request, evidence, analysis, self.name)
        outcome = result.outcome
        if result.failures:
            repair_text = build_repair_text(request, responses[0].value, result.failures)
            try:
                responses.append(self._request_proposal(request, repair_text))
            except ModelError as error:
                # Malformed output is a second failed answer. Any other error says nothing about the answer.
                if outcome is None and not error.output:
                    raise
            else:
                repair = validate_proposal(responses[1].value, request, evidence, analysis, self.name)
                outcome = repair.outcome or outcome
        if outcome is None:
            raise RejectedOutputError
        usage = {
            name: sum(getattr(response, name) for response in responses)
            for name in ("input_tokens", "output_tokens", "cost")
        }
        return outcome.model_copy(update={"selection": request.selection_counts, **usage})

    def _request_proposal(self, request: RationaleRequest, text: str) -> client.ModelResponse[ProposedRationale]:
        return client.generate_structured_output(
            "rationale",
            INSTRUCTIONS,
            text,
            ProposedRationale,
            model=self.name,
            max_tokens=MAX_OUTPUT_TOKENS,
            cached_prefixes=request.cached_prefixes,
        )


@cache
def _serialize_output_schema() -> str:
    return json.dumps(ProposedRationale.model_json_schema())
