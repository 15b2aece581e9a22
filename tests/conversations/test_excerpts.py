"""Tests of rendering evidence excerpts as HTML."""

import json
import re
from html import unescape

from django.utils.html import strip_tags

from conversations.views.excerpts import render_excerpt


def test_render_excerpt_truncates_long_source_around_quote():
    html = render_excerpt("x" * 50_000 + "<b>" + "y" * 50_000, 50_000, 50_003)
    assert '<mark id="quote">&lt;b&gt;</mark>' in html
    assert html.count("46,000 more characters") == 2


def test_render_excerpt_indents_long_json_without_changing_content():
    value = {"note": 'a, {"b": [{', "legs": [{"from": "JFK", "to": "SEA"}, {"from": "SEA", "to": "JFK"}], "n": 2**60}
    text = json.dumps(value)
    for start in range(len(text) - 12):
        html = render_excerpt(text, start, start + 12)
        assert json.loads(unescape(strip_tags(html))) == value
        quoted_text = unescape(re.search("(?s)<mark.*?>(.*)</mark>", html)[1])
        assert "".join(quoted_text.split()) == "".join(text[start : start + 12].split())
    assert len(render_excerpt(text).splitlines()) == 5
