"""Find the records that a reply refers to. Only their fields are used as operands of a computation."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from rationale.evidence.collect import Evidence
from rationale.evidence.index import EvidenceHit
from rationale.evidence.outline import OutlineNode
from rationale.evidence.sources import EvidenceSource, SourceOrigin, TextSpan
from rationale.evidence.terms import extract_stems
from rationale.values.parser import ParsedValue, ValueKind

RECENT_SOURCE_COUNT = 40
MAX_RECORDS = 24
MAX_FIELDS = 2_000
MAX_NAMED_RESULTS = 12
MIN_NUMERIC_ID_LENGTH = 7

_NAME_FIELD = re.compile(
    r"""["'](?:(?:product|item|plan)_)?(?:name|title|item|product)\\?["']: ?\\?["']([^"'\\]{2,60})"""
)


class SourceRecord(NamedTuple):
    source: EvidenceSource
    node: OutlineNode

    def build_span(self, node: OutlineNode) -> TextSpan:
        """Return the span that cites `node`. A container can be long, so it is cited by its key or first characters."""
        if not node.is_list and not node.children:
            return TextSpan(self.source, node.start, node.end)
        key_start = self.source.text.rfind(node.key, 0, node.start) if node.key else -1
        if key_start >= 0:
            return TextSpan(self.source, key_start, key_start + len(node.key))
        return TextSpan(self.source, node.start, min(node.end, node.start + 40))

    def group_numbers_by_path(self) -> dict[str, list[tuple[Decimal, TextSpan]]]:
        """Return the record's numbers by relative key path, so that the entries of a list form one column."""
        columns = defaultdict(list)
        root_path_length = len(self.node.path)
        for node in islice(self.node.iter_subtree(), MAX_FIELDS):
            if node.number is not None:
                columns[node.path[: len(node.path) - root_path_length].strip()].append(
                    (node.number, self.build_span(node))
                )
        return columns


@dataclass
class ReplyContext:
    """The records that a reply refers to, and the messages and tool results that precede it, newest first."""

    evidence: Evidence
    claims: list[ParsedValue]
    # False while an earlier reply or a tool input is checked, because only its derivations are read.
    needs_statuses: bool = True

    def __post_init__(self) -> None:
        self.group_numbers_by_path = cache(SourceRecord.group_numbers_by_path)

    @cached_property
    def reply_stems(self) -> set[str]:
        return set(extract_stems(self.evidence.reply.content))

    @cached_property
    def named_records(self) -> list[SourceRecord]:
        """Return the records whose IDs the reply states."""
        return self._find_records_by_ids(self.claims)

    def find_records_named_in(self, start: int, end: int) -> list[SourceRecord]:
        """Return the records whose IDs are in `reply[start:end]`."""
        first, last = (bisect_left(self.claims, offset, key=attrgetter("start")) for offset in (start, end))
        return self._find_records_by_ids(self.claims[first:last])

    @cached_property
    def named_nodes(self) -> set[OutlineNode]:
        return {record.node for record in self.named_records}

    @cached_property
    def implied_records(self) -> list[SourceRecord]:
        """Return what "it" or "your order" may refer to: records named in recent messages, and the latest results."""
        recent_values = [hit.value for hit in self.iter_source_hits(self.recent_messages)]
        latest_records = [
            SourceRecord(source, root)
            for source in self.recent_results[:3] + self.recent_messages[:1]
            for root in source.outline.roots[:1]
            if source.is_external
        ]
        return [
            record
            for record in dict.fromkeys(self._find_records_by_ids(recent_values) + latest_records)
            if record not in self.named_records
        ]

    @cached_property
    def recent_messages(self) -> list[EvidenceSource]:
        return [
            source
            for source in self.evidence.list_latest_sources(RECENT_SOURCE_COUNT)
            if source.type in ("message", "history")
        ][:4]

    @cached_property
    def recent_person_messages(self) -> list[EvidenceSource]:
        return [
            source
            for source in self.evidence.list_latest_sources(RECENT_SOURCE_COUNT)
            if source.origin is SourceOrigin.PERSON
        ]

    @cached_property
    def recent_results(self) -> list[EvidenceSource]:
        return [
            source
            for source in self.evidence.list_latest_sources(RECENT_SOURCE_COUNT * 2)
            if source.origin is SourceOrigin.RESULT
        ]

    @cached_property
    def records_with_names(self) -> list[tuple[frozenset[str], SourceRecord]]:
        """Return the records of recent results that have a name or title, each with the stems of that name."""
        records = []
        for source in self.recent_results[:MAX_NAMED_RESULTS]:
            for match in islice(_NAME_FIELD.finditer(source.text), MAX_RECORDS * 4):
                leaf = source.outline.find_leaf(match.start(1))
                if leaf and leaf.parent and (stems := frozenset(extract_stems(match[1]))):
                    records.append((stems, SourceRecord(source, leaf.parent)))
        return records

    def find_lists_named(self, noun_stems: set[str]) -> list[SourceRecord]:
        """Return the lists of recent results whose keys end in one of `noun_stems`, newest first."""
        return [
            SourceRecord(source, node)
            for source in self.recent_results[:MAX_NAMED_RESULTS]
            if any(stem in source.text for stem in noun_stems)
            for node in source.outline.lists[:MAX_RECORDS]
            if not noun_stems.isdisjoint(extract_stems(node.key)[-1:])
        ]

    def iter_source_hits(self, sources: Iterable[EvidenceSource]) -> Iterator[EvidenceHit]:
        return (hit for source in sources for hit in self.evidence.index.list_source_hits(source))

    def _find_records_by_ids(self, values: Iterable[ParsedValue]) -> list[SourceRecord]:
        records: dict[SourceRecord, None] = {}
        ids = (value for value in values if value.is_definite and (value.kind == ValueKind.ID or is_numeric_id(value)))
        for key in dict.fromkeys(value.keys[0] for value in ids):
            records |= dict.fromkeys(self._iter_records_with_key(key))
            if len(records) >= MAX_RECORDS:
                break
        return list(records)

    def _iter_records_with_key(self, key: tuple[str, object]) -> Iterator[SourceRecord]:
        hits = [
            hit
            for hit in self.evidence.find_hits(key)
            if hit.source.origin in (SourceOrigin.RESULT, SourceOrigin.PROMPT)
        ]
        return filter(None, map(find_enclosing_record, reversed(hits[-4:])))


def is_numeric_id(value: ParsedValue) -> bool:
    """Return whether `value` is a long run of digits with no separator or unit, such as an item number."""
    return value.end - value.start >= MIN_NUMERIC_ID_LENGTH and bool(value.get_key_values("digits"))


def find_enclosing_record(hit: EvidenceHit) -> SourceRecord | None:
    leaf = hit.source.outline.find_leaf(hit.value.start)
    return SourceRecord(hit.source, leaf.parent) if leaf and leaf.parent and not leaf.parent.is_list else None
