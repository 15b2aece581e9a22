import pytest

from conversations.llm.exceptions import RejectedOutputError
from rationale.explainers.factory import create_explainer
from tests.factories import build_evidence_turn, build_long_prompt, collect_all_evidence
from tests.rationale.proposals import RULE, build_proposal, explain_with_proposal, get_last_prompt
from tests.support.claude import build_error_response, build_model_response

pytestmark = pytest.mark.django_db

REPLY = "You may leave the van in the courtyard, where a valet is on duty."
TURN = {"user": "Where does my van go?", "tool_input": {"area": "courtyard"}, "result": "Vans need a permit."}


def build_finding_proposal(kind, agent_quote, *quotes, **overrides):
    finding = {
        "agent_quote": {"source": "reply", "quote": agent_quote},
        "evidence": [{"source": "blk1", "quote": quote} for quote in quotes],
        "kind": kind,
        "summary": "The van was sent to the wrong area.",
    }
    return build_proposal(RULE, **{"findings": [finding], "driver": "model", **overrides})


@pytest.mark.parametrize(
    ("kind", "quotes"),
    [
        ("unsupported_claim", []),
        ("misread_result", ["Vans need a permit."]),
        ("false_success", []),
        ("skipped_option", ["Vans need a permit."]),
        ("broke_instruction", [RULE]),
        ("missing_instruction", ["Where does my van go?"]),
    ],
)
def test_explain_reply_keeps_cited_finding_of_each_kind(claude, kind, quotes):
    outcome = explain_with_proposal(claude, build_finding_proposal(kind, "leave the van", *quotes), REPLY, **TURN)
    [finding] = outcome.findings
    assert finding.kind == kind
    assert finding.found_by == "model"
    assert [citation.quote for citation in finding.citations[: len(quotes) + 1]] == ["leave the van", *quotes]
    assert len(claude.requests) == 1


@pytest.mark.parametrize(
    "quote", ['{"area":"courtyard"}', 'look_up({"area": "courtyard"})', "look_up(area='courtyard')", "look_up"]
)
def test_explain_reply_cites_faulty_tool_call(claude, quote):
    outcome = explain_with_proposal(claude, build_finding_proposal("broke_instruction", quote, RULE), "Sure.", **TURN)
    citation = outcome.findings[0].citations[0]
    assert (citation.source, citation.part) == ("tool_call", "input")
    assert "courtyard" in citation.quote


@pytest.mark.parametrize(
    ("proposal", "failure"),
    [
        (build_finding_proposal("broke_instruction", "leave the truck", RULE), "neither the reply nor a call"),
        (build_finding_proposal("broke_instruction", "leave the van", "No vans.", "my van"), "cites no instruction"),
        (build_finding_proposal("broke_instruction", "I never ran look_up", RULE), "neither the reply nor a call"),
        (build_finding_proposal("misread_result", "leave the van", "Vans are banned."), "cites no result"),
        (build_finding_proposal("false_success", "leave the van", "Error: full"), "cites no failed call"),
        (build_finding_proposal("missing_instruction", "leave the van"), "cites nothing"),
    ],
)
def test_explain_reply_drops_uncited_finding_after_repair_and_keeps_cause(claude, proposal, failure):
    outcome = explain_with_proposal(claude, proposal, REPLY, **TURN)
    assert outcome.findings == []
    assert outcome.text == proposal["rationale"]
    assert failure in get_last_prompt(claude).partition("<failed_checks>")[2]


def test_explain_reply_drops_finding_about_earlier_turn(claude):
    claude.queue_responses(build_model_response(build_finding_proposal("broke_instruction", "leave the van", RULE)))
    turns = build_evidence_turn(REPLY, prompt=RULE), build_evidence_turn("Goodbye.", prompt=RULE, number=2)
    assert create_explainer().explain_reply(collect_all_evidence(*turns)[1]).findings == []


def test_explain_reply_keeps_valid_finding_when_repair_call_fails(claude):
    proposal = build_finding_proposal("broke_instruction", "leave the van", RULE, rationale="It costs $77.")
    claude.queue_responses(build_model_response(proposal), build_error_response(529))
    outcome = create_explainer().explain_reply(collect_all_evidence(build_evidence_turn(REPLY, prompt=RULE))[0])
    assert outcome.text == outcome.findings[0].summary
    assert outcome.driver == "model"


@pytest.mark.parametrize(
    ("overrides", "kind", "reason"),
    [
        ({}, "unsupported", "“a valet is on duty”"),
        ({"prompt": build_long_prompt("")}, "evidence_missing", "not shown"),
        ({"result": "word " * 2000}, "evidence_missing", "not shown"),
        ({"prompt": None}, "evidence_missing", "not captured"),
    ],
)
def test_explain_reply_reports_unsupported_claim_only_with_complete_evidence(claude, overrides, kind, reason):
    proposal = build_finding_proposal("unsupported_claim", "a valet is on duty", rationale="The agent made this up.")
    outcome = explain_with_proposal(claude, proposal, REPLY, **overrides)
    assert outcome.kind == kind
    assert reason in outcome.reason
    assert ("made this up" in outcome.model_dump_json()) == bool(outcome.findings) == (kind == "unsupported")


def test_explain_reply_drops_missing_instruction_if_prompt_was_cut(claude):
    proposal = build_finding_proposal("missing_instruction", "leave the van", "my van")
    assert explain_with_proposal(claude, proposal, REPLY, prompt=build_long_prompt(RULE), **TURN).findings == []


def test_explain_reply_rejects_accusation_of_found_value(claude):
    proposal = build_finding_proposal("unsupported_claim", "$80")
    with pytest.raises(RejectedOutputError):
        explain_with_proposal(claude, proposal, "It is $80.", result="$80")
    assert "code found in the evidence" in get_last_prompt(claude)


@pytest.mark.parametrize(
    "proposal",
    [
        build_finding_proposal("unsupported_claim", "gate code is ZK-4471"),
        build_proposal(verdict="nothing_to_check"),
        build_proposal("Invented."),
    ],
)
def test_explain_reply_keeps_finding_by_code_exactly_once(claude, proposal):
    outcome = explain_with_proposal(claude, proposal, "The gate code is ZK-4471.")
    assert [finding.found_by for finding in outcome.findings] == ["code"]
    assert "ZK-4471" in get_last_prompt(claude).partition("<already_found_by_code>")[2]


def test_explain_reply_keeps_cause_in_finding_of_unsupported_value(claude):
    proposal = build_proposal(RULE, driver="model", rationale="The Parking section has no code, so it made one up.")
    [finding] = explain_with_proposal(claude, proposal, "The gate code is ZK-4471.").findings
    assert finding.summary.endswith(proposal["rationale"])
    assert finding.citations[-1].quote == RULE
