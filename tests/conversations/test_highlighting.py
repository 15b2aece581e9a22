"""Tests of rendering recorded messages as HTML."""

import re

import pytest
from django.utils.safestring import mark_safe
from hypothesis import given
from hypothesis import strategies as st

from conversations.views.highlighting import Highlight, render_message_html

MARKDOWN_FRAGMENTS = [
    "**",
    "*",
    "`",
    "```",
    "\n",
    "- ",
    "1. ",
    "| a ",
    "|-",
    "# ",
    "<img src=x>",
    "![a](http://x/y)",
    "$5",
    "\ufdd0",
]
ALLOWED_TAG_PATTERN = r"</?(p|br|strong|code|pre|ul|ol|li|table|thead|tbody|tr|th|td|mark)\b[^<>]*>"


@given(st.lists(st.sampled_from(MARKDOWN_FRAGMENTS), max_size=12).map("".join), st.integers(0, 20), st.integers(1, 9))
def test_render_message_html_emits_only_allowed_tags(text, start, length):
    html = render_message_html(text, [Highlight(start, start + length, mark_safe("<mark>"), mark_safe("</mark>"))])
    assert "<" not in re.sub(ALLOWED_TAG_PATTERN, "", html)
    assert not re.search(r'="[^"]*<', html)
    assert html.count("<mark>") == html.count("</mark>") == (start + length <= len(text))


@pytest.mark.parametrize(
    ("text", "expected_html"),
    [("**Total** is 2*3*4", "<strong>Total</strong> is 2*3*4"), ("| a |\n|-|\n| b | surplus |", "surplus")],
)
def test_render_message_html_preserves_all_text(text, expected_html):
    assert expected_html in render_message_html(text)
