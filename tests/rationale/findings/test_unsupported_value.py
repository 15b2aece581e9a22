from rationale.explainers.rules import KeylessExplainer
from rationale.findings.analysis import analyze_reply
from rationale.payloads import pack_detail, unpack_detail
from rationale.schemas import Finding
from tests.factories import build_reply_evidence


def test_unsupported_value_finding_cites_the_value_in_the_reply():
    [finding] = analyze_reply(build_reply_evidence("Use ZX-99812.", result={"code": "AB-10442"})).findings
    assert finding.kind == "unsupported_claim"
    assert finding.citations[0].quote == "ZX-99812"


def test_supported_value_gives_no_finding():
    assert analyze_reply(build_reply_evidence("Your code is AB-10442.", result={"code": "AB-10442"})).findings == []


def test_stored_payload_keeps_findings():
    outcome = KeylessExplainer().explain_reply(build_reply_evidence("Your code is ZX-99812.", result={"fee": 45}))
    [record] = unpack_detail(pack_detail(outcome)).findings
    assert [Finding(**record)] == outcome.findings
