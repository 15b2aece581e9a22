"""Find the passage of the evidence whose wording is closest to a reply."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from rationale.evidence.caching import cache_by_text
from rationale.evidence.sources import EvidenceSource, TextSpan
from rationale.evidence.terms import extract_section_terms, extract_terms

MAX_PASSAGE_LENGTH = 500
MAX_QUOTE_LENGTH = 140
CONTEXT_LENGTH = 55
MAX_SOURCE_LENGTH = 200_000
_SENTENCE = re.compile(
    rf"""(?!\d+\])[^\W_](?:(?!\\n|"[,:}}\]])[^\n.!?。]|[.!?](?![\s"]|\\n)){{15,{MAX_PASSAGE_LENGTH}}}+[.!?。]?"""
)
# Not instructions: a list of a record's fields, which resembles any reply about it, or a remark on the last sentence.
_DESCRIPTIVE_SENTENCE = re.compile(
    r"(?:Each|Every|An?) (?:\w+ ){1,2}(?:has|contains) (?:[^,]{1,60},){3}|(?:This|That) is "
)


class PassageMatch(NamedTuple):
    span: TextSpan
    score: float


@cache_by_text
def _split_passages(text: str) -> list[tuple[int, int, frozenset[str]]]:
    """Return (start, end, terms) for each sentence of `text`, skipping short fragments."""
    sentences = _SENTENCE.finditer(text, 0, MAX_SOURCE_LENGTH)
    return [
        (*match.span(), extract_terms(match[0]))
        for match in sentences
        if match[0].count(" ") > 2 or not match[0].isascii()
    ]


@cache_by_text
def _split_instructions(section: str) -> list[tuple[int, int, frozenset[str]]]:
    return [passage for passage in _split_passages(section) if not _DESCRIPTIVE_SENTENCE.match(section, *passage[:2])]


def find_closest_passage(reply: str, sources: Sequence[EvidenceSource], *, question: str = "") -> PassageMatch | None:
    """Return the best passage that shares three stems and a stem pair with one sentence of `reply`, or None.

    A term weighs less if many passages contain it or if `question` does. The score rises with the fractions of the
    passage and of the reply that the shared terms cover.
    """
    sentence_terms = [terms for *_, terms in _split_passages(reply[:20_000])]
    reply_terms, question_terms = frozenset().union(*sentence_terms), extract_terms(question)
    passages = [
        (source, *passage)
        for source in sources
        if source.type != "prompt" or len(extract_section_terms(source.text) & reply_terms) >= 4
        for passage in (_split_instructions if source.type == "prompt" else _split_passages)(source.text)
    ]
    overlaps = [passage[3] & reply_terms for passage in passages]
    passage_count_by_term = Counter(chain.from_iterable(overlaps))
    matches = []
    for (source, start, end, passage_terms), reply_overlap in zip(passages, overlaps, strict=True):
        if len(reply_overlap) < 4:
            continue
        sentence_overlap = max(map(reply_overlap.intersection, sentence_terms), key=len)
        word_count = sum(" " not in term for term in sentence_overlap)
        if 3 <= word_count < len(sentence_overlap):
            weight = math.fsum(
                (0.6 if term in question_terms else 1) / math.sqrt(passage_count_by_term[term])
                for term in sentence_overlap
            )
            topic_boost = 1 if extract_section_terms(source.label).isdisjoint(reply_terms | question_terms) else 1.1
            score = (
                topic_boost
                * weight
                * (len(sentence_overlap) / len(passage_terms)) ** 0.5
                * (len(reply_overlap) / len(reply_terms)) ** 0.35
            )
            matches.append((score, TextSpan(source, start, end), sentence_overlap))
    if not matches:
        return None
    score, span, sentence_overlap = max(matches, key=lambda match: match[0])
    return PassageMatch(_trim_to_best_clauses(span, sentence_overlap), score)


def expand_to_sentence(span: TextSpan) -> TextSpan:
    """Extend `span` to its sentence, by at most `CONTEXT_LENGTH` characters on each side."""
    text = span.source.text
    prefix = re.split(r"\n|(?<=[.!?])\s", text[max(0, span.start - CONTEXT_LENGTH) : span.start])[-1]
    if len(prefix) == CONTEXT_LENGTH:
        prefix = prefix.partition(" ")[2]
    suffix = re.split(r"\n|(?<=[.!?])\s", text[span.end : span.end + CONTEXT_LENGTH])[0]
    if len(suffix) == CONTEXT_LENGTH:
        suffix = suffix.rpartition(" ")[0]
    return TextSpan(span.source, span.start - len(prefix.lstrip("-*#• \t")), span.end + len(suffix))


def _trim_to_best_clauses(span: TextSpan, shared_terms: frozenset[str]) -> TextSpan:
    """Trim a `span` longer than `MAX_QUOTE_LENGTH` to the consecutive clauses with the most `shared_terms`."""
    if span.end - span.start <= MAX_QUOTE_LENGTH:
        return span
    starts = [span.start, *(span.start + match.end() for match in re.finditer(r"[,;:] ", span.text))]
    start = max(
        starts,
        key=lambda offset: len(
            shared_terms & extract_terms(span.source.text[offset : min(span.end, offset + MAX_QUOTE_LENGTH)])
        ),
    )
    end = span.source.text.find(" ", start + MAX_QUOTE_LENGTH, span.end)
    return TextSpan(span.source, start, end if end > 0 else span.end)
