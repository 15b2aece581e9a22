import json
import re
from random import Random

from rationale.findings.analysis import analyze_reply
from tests.factories import build_reply_evidence, build_tool_step
from tests.rationale.findings.domains import BANKING, CLINIC, RETAIL, TELECOM

FRAGMENTS = [
    *("#W5001", "810002", "L2041", "AP-310", "checking", "$131.60", "10:30", "Sunday", "roaming", "garage"),
    *("delivered", "**", *"İ’:,.{}[]|"),
    *("\n", "\n- ", "\n  - ", "\n| ", "\n1. ", "\\n", '"', '\n{"id": ', "is", "not", "has no", "tracking number"),
    *("6 orders", "there are", "available", "out of stock", "open", "9 AM to 1 PM", "Status:", "April 9", "blue large"),
]


def corrupt_output(output, random):
    tokens = re.findall(r"\w+|\W", output if isinstance(output, str) else json.dumps(output))
    return "".join(token for token in tokens if random.random() > 0.01)


def test_analyze_reply_cites_ordered_offsets_for_any_reply_and_result():
    random, citations = Random(7), []
    for _ in range(200):
        calls = random.choice([RETAIL, TELECOM, CLINIC, BANKING])
        steps = [build_tool_step(name, None, corrupt_output(output, random)) for name, output in calls]
        evidence = build_reply_evidence(" ".join(random.choices(FRAGMENTS, k=30)), steps=steps)
        findings = [finding for finding in analyze_reply(evidence).findings if finding.kind == "misread_result"]
        citations += [citation for finding in findings for citation in finding.citations]
    assert citations
    assert all(0 <= citation.start < citation.end == citation.start + len(citation.quote) for citation in citations)
