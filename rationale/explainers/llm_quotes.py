"""Locate Claude's quotes in the evidence. Formatting may differ and parts may be elided, but no word may change.

A located quote is stored as the source's own text, never as the model spelt it.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice

from rationale.evidence.collect import Evidence
from rationale.evidence.sources import EvidenceSource, SourceOrigin, TextSpan
from rationale.explainers.llm_request import RationaleRequest, unescape_recorded_text
from rationale.explainers.llm_schema import Quote
from rationale.grounding.citations import find_quote
from rationale.values.parser import normalize_text

MAX_QUOTE_LENGTH = 400
MAX_RECORD_CANDIDATES = 50

Offsets = tuple[int, int]

_TOKEN = re.compile(r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|[^\W\d_]+")
_ELLIPSIS = re.compile(r"\[…[^\]]*…\]|\.{3,}|\. \. \.|…")
_FIELD_SEPARATOR = re.compile(r""",(?=[\s{\[]*\\*["']?\w+\\*["']?\s*:)""")
_STEP_HEADER_WORDS = {"input", "output", "error", "result", "of", "tool", "call", "retrieval", "function", "name"}


class _TokenIndex:
    """The words and numbers of a text, searchable without regard to the punctuation between them."""

    def __init__(self, text: str) -> None:
        normalized_text, self._to_original_offset = normalize_text(text)
        self._matches = list(_TOKEN.finditer(normalized_text))
        tokens = [_normalize_token(match[0]) for match in self._matches]
        self._token_starts = list(accumulate((len(token) + 1 for token in tokens), initial=0))
        self.joined_tokens = f" {' '.join(tokens)} "

    def iter_offsets(self, fragment: "_TokenIndex") -> Iterator[Offsets]:
        """Yield the offsets in the original text of each occurrence of `fragment`."""
        position = self.joined_tokens.find(fragment.joined_tokens)
        while position >= 0 and fragment._matches:
            index = bisect_left(self._token_starts, position)
            first, last = self._matches[index], self._matches[index + len(fragment._matches) - 1]
            yield self._to_original_offset(first.start()), self._to_original_offset(last.end())
            position = self.joined_tokens.find(fragment.joined_tokens, position + 1)

    def find_offsets(self, fragment: "_TokenIndex", start: int, end: int) -> Offsets | None:
        return next((found for found in self.iter_offsets(fragment) if start <= found[0] and found[1] <= end), None)


class QuoteLocator:
    """Finds quotes in the block that they name, then in the others, so that a wrong block ID loses no citation."""

    def __init__(self, evidence: Evidence, request: RationaleRequest) -> None:
        self._evidence = evidence
        reply = evidence.reply
        self._reply = EvidenceSource(SourceOrigin.AGENT_TEXT, "message", reply.external_id, "Reply", reply.content)
        self._blocks = dict(request.blocks)
        if evidence.prompt:  # One source for the whole prompt, because a quote can cross sections.
            prompt_text = "".join(section.text for section in evidence.prompt)
            self._blocks = {"prompt": replace(evidence.prompt[0], text=prompt_text), **self._blocks}
        self._indexes_by_source: dict[EvidenceSource, _TokenIndex] = {}

    def locate_evidence(self, quote: Quote) -> list[TextSpan]:
        """Return the spans of `quote` in the evidence. External sources have priority, and then newer ones."""
        sources = sorted(self._blocks.values(), key=lambda source: (not source.is_external, -source.position))
        return self._locate(quote, sources)

    def locate_agent_output(self, quote: Quote) -> list[TextSpan]:
        """Return the spans of `quote` in the reply, or in the calls and text of the reply's turn."""
        sources = [source for source in reversed(self._evidence.turn_sources) if not source.is_external]
        if spans := self._locate(quote, [self._reply, *sources]):
            return spans
        # A call without arguments has no input to quote, so its name stands for its result.
        return [
            TextSpan(source, 0, min(len(source.text), MAX_QUOTE_LENGTH))
            for call in self._evidence.calls
            if not call.input and quote.quote.strip("`(){} ") == call.name
            if (source := call.output or (call.failure and call.failure.source))
        ][-1:]

    def _locate(self, quote: Quote, sources: Sequence[EvidenceSource]) -> list[TextSpan]:
        named_source = self._blocks.get(quote.source.strip().lower())
        texts = dict.fromkeys((unescape_recorded_text(quote.quote).strip(), quote.quote.strip()))
        for source in sorted(sources, key=lambda source: source is not named_source):
            for text in texts:
                # One character matches almost any source, unless it is all that the source holds.
                is_trivial = sum(map(str.isalnum, text)) < 2 and not re.search(r"\[\]|\{\}", text)
                if (not is_trivial or text == source.text.strip()) and (offsets := self._match_source(text, source)):
                    return self._build_spans(source, offsets)
        return []

    def _match_source(self, text: str, source: EvidenceSource) -> list[Offsets]:
        if offsets := find_quote(text, source.text):
            return [offsets]
        if source.part and source.label in text:  # A step is often quoted with its name, as `name(arguments)`.
            before_name, _, after_name = text.partition(source.label)
            if _STEP_HEADER_WORDS.issuperset(_TOKEN.findall(before_name.lower())):
                if not _TOKEN.search(after_name) and source.part == "input":
                    return [(0, len(source.text))]
                text = after_name.strip(" :()")
                if text in ("[]", "{}") and text == source.text.strip():
                    return [(0, len(source.text))]
        if source not in self._indexes_by_source:
            self._indexes_by_source[source] = _TokenIndex(source.text)
        index = self._indexes_by_source[source]
        return _match_in_order(_index_fragments(_ELLIPSIS.split(text)), index, source) or _match_in_record(
            _index_fragments(part for field in _FIELD_SEPARATOR.split(text) for part in _ELLIPSIS.split(field)),
            index,
            source,
        )

    def _build_spans(self, source: EvidenceSource, offsets: list[Offsets]) -> list[TextSpan]:
        """Return one span over all `offsets`, which shows what the model elided, or one each if it is too long."""
        start, end = min(offsets)[0], max(end for _, end in offsets)
        if end - start <= MAX_QUOTE_LENGTH:
            offsets = [(start, end)]
        offsets = [(start, min(end, start + MAX_QUOTE_LENGTH)) for start, end in offsets]
        if source.origin is not SourceOrigin.PROMPT:
            return [TextSpan(source, start, end) for start, end in offsets]
        return [
            TextSpan(section, max(start - section.offset, 0), min(end - section.offset, len(section.text)))
            for start, end in offsets
            for section in self._evidence.prompt
            if start < section.offset + len(section.text) and section.offset < end
        ]


def _normalize_token(token: str) -> str:
    if token[0].isdigit():
        token = token.replace(",", "")
        return token.rstrip("0").rstrip(".") if "." in token else token
    word = unicodedata.normalize("NFKC", token).casefold()
    return "null" if word == "none" else word  # JSON may be quoted as a Python literal.


def _index_fragments(texts: Iterable[str]) -> list[_TokenIndex]:
    return [_TokenIndex(text) for text in texts if _TOKEN.search(text)]


def _match_in_order(fragments: Sequence[_TokenIndex], index: _TokenIndex, source: EvidenceSource) -> list[Offsets]:
    """Return the offsets of all `fragments` in their order, or an empty list."""
    offsets: list[Offsets] = []
    for fragment in fragments:
        if not (found := index.find_offsets(fragment, offsets[-1][1] if offsets else 0, len(source.text))):
            return []
        offsets.append(found)
    # An earlier record may also have the first fragments, so move each to its last occurrence before the next.
    for position in reversed(range(len(offsets) - 1)):
        next_start = offsets[position + 1][0]
        offsets[position] = max(found for found in index.iter_offsets(fragments[position]) if found[1] <= next_start)
    return offsets


def _match_in_record(fragments: Sequence[_TokenIndex], index: _TokenIndex, source: EvidenceSource) -> list[Offsets]:
    """Return the offsets of `fragments` that are fields of one record, in any order, or an empty list."""
    if len(fragments) < 2:
        return []
    for start, end in islice(index.iter_offsets(fragments[0]), MAX_RECORD_CANDIDATES):
        if (leaf := source.outline.find_leaf(end - 1)) and (record := leaf.parent):
            while record.parent and record.start > start:  # The first field's value is itself a record or a list.
                record = record.parent
            offsets = [index.find_offsets(fragment, record.start, record.end) for fragment in fragments]
            if all(offsets):
                return list(filter(None, offsets))
    return []
