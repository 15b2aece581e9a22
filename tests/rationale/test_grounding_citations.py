import pytest

from rationale.grounding.citations import find_quote


@pytest.mark.parametrize(
    ("quote", "text", "expected"),
    [
        ("24 hours' notice", "Need 24  hours’\nnotice.", "24  hours’\nnotice"),
        ('"price":48', '{"price": 48}', '"price": 48'),
        ("never refund", "**Never** refund", "Never** refund"),
        ("café open", '{"a": "caf\\u00e9\\nopen"}', "caf\\u00e9\\nopen"),
        ("$25", "$255 or $25.", "$25"),
        ("$25", "$255 or $25.50", None),
        ("200", "$1,200", None),
        ("can refund", "cannot refund", None),
        ("refund ... always", "refund it always", None),
        (" ", "a b", None),
    ],
)
def test_find_quote_ignores_formatting_but_not_wording(quote, text, expected):
    span = find_quote(quote, text)
    assert (span and text[span[0] : span[1]]) == expected
