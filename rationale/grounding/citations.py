"""Locate a quote in its source text, and a citation's source text in a transcript."""

import re
from itertools import pairwise

from conversations.encoding.text import to_text
from conversations.schemas import Trace, Transcript
from rationale.schemas import Citation
from rationale.values.parser import decode_json_escapes

MAX_FUZZY_QUOTE_LENGTH = 2_000
_EQUIVALENT_CHARACTERS = ("\"“”„«»'‘’", "-‐‑–—−")


def find_quote(quote: str, text: str) -> tuple[int, int] | None:
    """Return the (start, end) offsets of `quote` in `text`, or None.

    Whitespace, case, Markdown emphasis, JSON escapes and the style of quotes and dashes may differ. Words and numbers
    may not, and a match cannot start or end inside a number: "$25" is not in "$255".
    """
    quote = quote.strip()
    if not quote:
        return None
    start = text.find(quote)
    while start >= 0:
        if _has_number_boundaries(text, start, start + len(quote)):
            return start, start + len(quote)
        start = text.find(quote, start + 1)
    tokens = re.findall(r"\w+|[^\w\s*`]", decode_json_escapes(quote)[0])
    if not tokens or len(quote) > MAX_FUZZY_QUOTE_LENGTH:
        return None
    pattern = _build_token_pattern(tokens[0])
    for previous_token, token in pairwise(tokens):
        pattern += (
            r"[\s*`]"
            + ("++" if previous_token[-1].isalnum() and token[0].isalnum() else "*+")
            + _build_token_pattern(token)
        )
    decoded_text, to_original_offset = decode_json_escapes(text)
    for match in re.finditer(pattern, decoded_text, re.IGNORECASE):
        if _has_number_boundaries(decoded_text, *match.span()):
            return to_original_offset(match.start()), to_original_offset(match.end())
    return None


def _build_token_pattern(token: str) -> str:
    return next(
        (f"[{characters}]" for characters in _EQUIVALENT_CHARACTERS if len(token) == 1 and token in characters),
        re.escape(token),
    )


def _has_number_boundaries(text: str, start: int, end: int) -> bool:
    starts_inside_number = text[start].isdigit() and re.search(r"\d[.,]?\Z", text[max(0, start - 2) : start])
    ends_inside_number = text[end - 1].isdigit() and re.match(r"\d|,\d{3}|\.0*[1-9]", text[end : end + 8])
    return not (starts_inside_number or ends_inside_number)


def find_source_text(citation: Citation, transcript: Transcript) -> str | None:
    """Return the text that the offsets of `citation` refer to, or None if `transcript` has no such source."""
    if citation.source == "message":
        return next(
            (message.content for message in transcript.messages if message.external_id == citation.source_id), None
        )
    if citation.source == "prompt":
        trace = transcript.traces.get(citation.source_id)
        return trace.system_prompt if trace else None
    # Trace IDs and span IDs may both contain "/", so try each slash as the separator.
    trace_ids = (citation.source_id[: slash.start()] for slash in re.finditer("/", citation.source_id))
    traces = (transcript.traces[trace_id] for trace_id in trace_ids if trace_id in transcript.traces)
    return next((text for trace in traces if (text := _find_text_in_trace(citation, trace)) is not None), None)


def _find_text_in_trace(citation: Citation, trace: Trace) -> str | None:
    if citation.source in ("history", "tools"):
        entries = trace.tools if citation.source == "tools" else [entry.content for entry in trace.history]
        entries_by_id = {f"{trace.trace_id}/{position}": entry for position, entry in enumerate(entries, 1)}
        return to_text(entries_by_id[citation.source_id]) if citation.source_id in entries_by_id else None
    step = dict(trace.iter_steps_with_ids()).get(citation.source_id)
    return to_text(getattr(step, citation.part or "output")) if step else None
