"""Render the part of a long text around a quote as HTML. All text is escaped."""

import re
from itertools import pairwise

from django.utils.html import format_html
from django.utils.safestring import SafeString

CONTEXT_CHARACTERS = 4_000
MAX_UNWRAPPED_LENGTH = 80
SNIPPET_CONTEXT_CHARACTERS = 90
MAX_SNIPPET_QUOTE_LENGTH = 400

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"?|[\[\]{}]|, ')


def render_excerpt(text: str, start: int = 0, end: int = 0) -> SafeString:
    """Render `text[start:end]` in a `<mark>`, with up to `CONTEXT_CHARACTERS` of context on each side."""
    end = min(end, start + CONTEXT_CHARACTERS)
    excerpt_start, excerpt_end = max(0, start - CONTEXT_CHARACTERS), end + CONTEXT_CHARACTERS
    breaks = _find_json_line_breaks(text[:excerpt_end]) if excerpt_start == 0 else {}
    before, marked, after = (
        _insert_line_breaks(text, *span, breaks) for span in [(excerpt_start, start), (start, end), (end, excerpt_end)]
    )
    quote = format_html('<mark id="quote">{}</mark>', marked) if marked else ""
    return format_html(
        "{}{}{}{}{}", _render_omission(excerpt_start), before, quote, after, _render_omission(len(text) - excerpt_end)
    )


def render_snippet(text: str, start: int, end: int) -> SafeString:
    """Render `text[start:end]` in a `<mark>`, with a line or two of context."""
    end = min(end, start + MAX_SNIPPET_QUOTE_LENGTH)
    snippet_start, snippet_end = max(0, start - SNIPPET_CONTEXT_CHARACTERS), end + SNIPPET_CONTEXT_CHARACTERS
    before, after = text[snippet_start:start], text[end:snippet_end]
    if snippet_start:
        before = "…" + before.split(" ", 1)[-1]
    if snippet_end < len(text):
        after = after.rsplit(" ", 1)[0] + "…"
    return format_html("{}<mark>{}</mark>{}", before.lstrip(), text[start:end], after.rstrip())


def _find_json_line_breaks(text: str) -> dict[int, str]:
    """Return line breaks by offset for long one-line JSON: before each top-level field and each object in a list."""
    if len(text) <= MAX_UNWRAPPED_LENGTH or "\n" in text or not text.startswith(('{"', "[{")):
        return {}
    breaks, depth = {}, 0
    for token in _JSON_TOKEN.finditer(text):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        starts_object = token[0] in (", ", "[") and text.startswith("{", token.end()) and token.start() > 0
        if starts_object or (token[0] == ", " and depth == 1):
            breaks[token.end()] = "\n" + " " * min(2 * depth - 1, 9)
    return breaks


def _insert_line_breaks(text: str, start: int, end: int, breaks: dict[int, str]) -> str:
    """Return `text[start:end]` with `breaks` inserted.

    A break on a boundary belongs to the earlier slice, so that a `<mark>` never starts with one.
    """
    offsets = [start, *(offset for offset in breaks if start < offset <= end)]
    return (
        "".join(
            text[segment_start:segment_end] + breaks[segment_end] for segment_start, segment_end in pairwise(offsets)
        )
        + text[offsets[-1] : end]
    )


def _render_omission(character_count: int) -> str:
    if character_count <= 0:
        return ""
    return format_html('<span class="c-faint">[… {} more characters …]</span>', f"{character_count:,}")
