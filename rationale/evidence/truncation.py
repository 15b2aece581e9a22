"""Truncate text for a model, marking the position of each omission."""

import math
import re
from collections import Counter

from rationale.evidence.terms import extract_terms

MAX_EXCERPT_LENGTH = 4_000
MAX_PROMPT_LENGTH = 24_000
MAX_STEP_COUNT = 40
MAX_EVIDENCE_LENGTH = 80_000

_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<![ap]\.m)[.!?][”\"')]?(?= )")
# Up to about 400 characters, ending at a line, sentence or record boundary if possible, otherwise at a word.
_CHUNK = re.compile(r".{200,400}?(?:\n|[.!?] |[}\]], )|.{200,400}[ ,]|.{1,400}", re.DOTALL)


def format_omission_marker(character_count: int) -> str:
    return f"[… {character_count:,} characters left out …]"


def truncate_by_relevance(text: str, limit: int = MAX_EXCERPT_LENGTH, *, query: str = "") -> str:
    """Reduce `text` to `limit` characters, markers included, keeping the chunks most relevant to `query`.

    If no chunk matches `query`, the start of `text` is kept.
    """
    if len(text) <= limit:
        return text
    marker_length = len(format_omission_marker(len(text)))
    if limit < 400 + 2 * marker_length:
        return (
            text[: limit - marker_length] + format_omission_marker(len(text) - limit + marker_length)
            if limit > marker_length
            else text[:limit]
        )
    chunks = [match.span() for match in _CHUNK.finditer(text)]
    selected_indexes: set[int] = set()
    remaining_length = limit - marker_length
    for index in _rank_chunks([text[start:end] for start, end in chunks], query):
        start, end = chunks[index]
        # An isolated chunk adds a marker, and a chunk that joins two selected chunks removes one.
        cost = end - start + marker_length * (1 - (index - 1 in selected_indexes) - (index + 1 in selected_indexes))
        if cost <= remaining_length:
            selected_indexes.add(index)
            remaining_length -= cost
    segments, position = [], 0
    for start, end in (chunks[index] for index in sorted(selected_indexes)):
        segments += [format_omission_marker(start - position) if start > position else "", text[start:end]]
        position = end
    return "".join(segments) + (format_omission_marker(len(text) - position) if position < len(text) else "")


def _rank_chunks(chunks: list[str], query: str) -> list[int]:
    """Return the indexes of `chunks` in descending order of relevance to `query`.

    Rare terms weigh most. A chunk also gets a third of each adjacent chunk's score, because it may complete that text.
    """
    query_terms = extract_terms(query)
    overlaps = [extract_terms(chunk) & query_terms if query_terms else query_terms for chunk in chunks]
    chunk_count_by_term = Counter(term for overlap in overlaps for term in overlap)
    padded_scores = [0.0, *(math.fsum(1 / chunk_count_by_term[term] for term in overlap) for overlap in overlaps), 0.0]
    return sorted(
        range(len(chunks)),
        key=lambda index: -(padded_scores[index + 1] + (padded_scores[index] + padded_scores[index + 2]) / 3),
    )


def truncate_at_sentence(text: str, limit: int) -> str:
    """Truncate `text` to `limit` characters at the last sentence boundary, or else at a word with an ellipsis."""
    text = " ".join(text.split())
    if len(text) <= limit:
        return text
    sentence_ends = [match.end() for match in _SENTENCE_END.finditer(text[: limit + 1])]
    return text[: sentence_ends[-1]] if sentence_ends else truncate_at_word(text, limit)


def truncate_at_word(text: str, limit: int) -> str:
    """Collapse `text` to one line of at most `limit` characters, truncating at a word with an ellipsis."""
    text = " ".join(text.split())
    if len(text) <= limit:
        return text
    return (text[:limit].rpartition(" ")[0] or text[: limit - 1]).rstrip(",;:") + "…"
