"""Render a message as HTML with highlighted ranges. All text is escaped."""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MAX_MARKDOWN_CHARACTERS = 20_000

# Unicode noncharacters mark each highlight's boundaries while the text passes through the Markdown parser.
_OPEN_SENTINEL, _CLOSE_SENTINEL = "\ufdd0", "\ufdd1"
_SENTINELS = re.compile(f"[{_OPEN_SENTINEL}{_CLOSE_SENTINEL}]")
_MARKDOWN_SYNTAX = re.compile(r"\*\*|`|^\s*(?:[-*#|]|\d+\.)\s?", re.MULTILINE)


class Highlight(NamedTuple):
    start: int
    end: int
    opening_tag: SafeString
    closing_tag: SafeString


def render_message_html(text: str, highlights: Sequence[Highlight] = ()) -> SafeString:
    """Render Markdown lists, tables and bold in `text`. Links, images and HTML are displayed as literal text."""
    text = _SENTINELS.sub("\ufffd", text)
    segments, tags, offset = [], [], 0
    for highlight in sorted(highlights):
        if offset <= highlight.start < highlight.end <= len(text):
            segments += [
                text[offset : highlight.start],
                _OPEN_SENTINEL,
                text[highlight.start : highlight.end],
                _CLOSE_SENTINEL,
            ]
            tags += [highlight.opening_tag, highlight.closing_tag]
            offset = highlight.end
    source = "".join([*segments, text[offset:]])
    html = ""
    if len(text) <= MAX_MARKDOWN_CHARACTERS and _MARKDOWN_SYNTAX.search(text):
        html = _build_markdown_parser().render(source)
    # Markdown drops some text, such as a table's surplus cells; a reviewer must see every word that was sent.
    is_complete = (
        html
        and len(_SENTINELS.findall(html)) == len(tags)
        and _extract_words(text) <= _extract_words(_SENTINELS.sub("", html))
    )
    if not is_complete:
        html = f'<p class="c-text">{escape(source)}</p>'
    tag_iterator = iter(tags)
    return mark_safe(_SENTINELS.sub(lambda _: next(tag_iterator), html))


def _extract_words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", text))


@cache
def _build_markdown_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    rules = ["backticks", "emphasis", "fence", "heading", "list", "newline", "table"]
    markdown = MarkdownIt("zero", {"breaks": True}).enable(rules)

    def render_literal_markup(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
        return tokens[index].markup

    def render_heading(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
        return "<p><strong>" if tokens[index].nesting > 0 else "</strong></p>"

    # "2*3*4" must not render as "234", and a reply's headings must not become page headings.
    for rule, render in {
        "em_open": render_literal_markup,
        "em_close": render_literal_markup,
        "heading_open": render_heading,
        "heading_close": render_heading,
    }.items():
        markdown.add_render_rule(rule, render)
    return markdown
