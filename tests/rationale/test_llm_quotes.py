import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rationale.explainers.llm_quotes import QuoteLocator
from rationale.explainers.llm_request import build_request
from rationale.explainers.llm_schema import Quote
from rationale.findings.analysis import analyze_reply
from tests.factories import build_reply_evidence

PLANS = json.dumps(
    [{"plan": "Lite", "active": True, "fee": 20.0}, {"plan": "Max", "active": True, "fee": 1255, "note": "café"}]
)
PROMPT = (
    "## Loans\n- **Never** lend to minors.\n- Keep the ratio < 40% — see [the guide](g).\n## Cards\nDon't mail PINs."
)


def locate_quote(quote, result=PLANS):
    evidence = build_reply_evidence("Done.", prompt=PROMPT, result=result)
    locator = QuoteLocator(evidence, build_request(evidence, analyze_reply(evidence)))
    return [span.text for span in locator.locate_evidence(Quote(source="blk99", quote=quote))]


@pytest.mark.parametrize(
    ("quote", "expected"),
    [
        ('{"plan":"Lite","active":true,"fee":20}', ['plan": "Lite", "active": true, "fee": 20.0']),
        (r"\"note\": \"café\"", ['"note": "caf\\u00e9"']),
        ("plan: Max, active: True", ['plan": "Max", "active": true']),
        ('{"fee": 1255, "plan": "Max"}', ['plan": "Max", "active": true, "fee": 1255']),
        ('"active": true, ... "note"', ['active": true, "fee": 1255, "note']),
        ("Never lend to minors. Keep the ratio", ["Never** lend to minors.\n- Keep the ratio"]),
        ("ratio &lt; 40% - see the guide", ["ratio < 40% — see [the guide"]),
        ("“Don’t mail PINs…”", ["Don't mail PINs"]),
        ("(g). ## Cards", ["(g).\n", "## Cards"]),
        ('"plan": "Lite", "fee": 1255', []),
        ('"fee": 125', []),
        ("Always lend to minors", []),
        ("minors ... Never", []),
        ("...", []),
    ],
)
def test_locate_evidence_ignores_formatting_but_not_wording(quote, expected):
    assert locate_quote(quote) == expected


def test_locate_evidence_accepts_skipped_field_after_nested_record():
    result = '{"owner": {"name": "Ada"}, "tier": 2, "ends": null}'
    assert locate_quote("{'owner': {'name': 'Ada'}, 'ends': None}", result) == [result[2:-1]]


@given(st.text('ab1.,:"\\{}[] …<é', max_size=12), st.text('ab1.,:"\\{}[] …<é', max_size=30))
def test_locate_evidence_returns_only_nonempty_source_text(quote, result):
    assert all(text and any(text in source for source in (result, PROMPT)) for text in locate_quote(quote, result))
