"""Helpers for tests that send scripted answers through the Claude explainer."""

from rationale.explainers.factory import create_explainer
from tests.factories import build_reply_evidence
from tests.support.claude import build_model_response

RULE = "Guests park on the roof deck, never in the courtyard."


def build_proposal(*quotes, **overrides):
    return {
        "citations": [{"source": "prompt", "quote": quote} for quote in quotes],
        "computations": [],
        "findings": [],
        "verdict": "explained",
        "driver": "prompt",
        "rationale": "The Parking section sends guests to the roof deck.",
        "missing": "",
        **overrides,
    }


def explain_with_proposal(claude, proposal, reply="Please park on the roof deck.", **overrides):
    claude.queue_responses(build_model_response(proposal))
    return create_explainer().explain_reply(
        build_reply_evidence(reply, **{"prompt": f"## Parking\n{RULE}\n", **overrides})
    )


def get_last_prompt(claude):
    return "".join(block["text"] for block in claude.requests[-1]["messages"][0]["content"])
