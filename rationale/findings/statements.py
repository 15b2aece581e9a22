"""View a reply as statements, each with the records that it names. `records.py` has the matching view of a result."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from rationale.evidence.collect import Evidence
from rationale.evidence.outline import Outline, OutlineNode
from rationale.evidence.sources import SourceOrigin
from rationale.findings.records import MAX_SOURCES, Record, get_name_prefixes, get_result_view, list_data_sources

MAX_REPLY_LENGTH = 20_000
MAX_IDENTIFIERS = 200
MAX_MENTIONS = 400
MAX_STATEMENTS = 600
MAX_SCOPES = 20
MAX_IMPLIED_SOURCES = 30
# A JSON string with this many spaces is read as prose.
MIN_PROSE_SPACES = 6

_ID_TOKEN = re.compile(r"(?<![\w$€£.:-])(?:(?=[\w-]*\d)\w[\w-]*\w|[A-Z]{5,})(?![\w%]|[.:,]\d)")
_LINE = re.compile(r"(?<![ \t])([ \t]*+)(?:(?:([-*•+–])|(?:\*\*)?(\d{1,3})[.)]|(#{1,6}))[ \t]++)?(\S(?:.*\S)?)")
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b[DM]r)(?<!\bM[sr]s)(?<!\b(?:Ms|St|No))[.!?][*_”\"')]*\s+(?=[A-Z*_“\"(#])"
)
_LABEL = re.compile(r"[*_]*([^\W\d][\w /#&'’()-]{0,40}?)[*_]*:[*_]*\s+(?=\S)")
_TABLE_CELL = re.compile(r"[^|\s](?:[^|]*[^|\s])?(?=\s*(?:\||$))|(?<=\|)(?=\s*\|)")
_TABLE_RULE = re.compile(r"[|:\s-]+")
# "İ" is the one character whose lower case is longer.
_ASCII_BY_CODE_POINT = str.maketrans("\u00a0\u2009\u202f\u2010\u2011’İ", "   --'I")
_GREETING = re.compile(r"\b(?:hi|hello|dear|thanks|thank you|sorry|welcome),? \Z")
_JSON_START = re.compile(r'(?m)^\s*(?:\{\s*"|\[\s*\{)')


class Mention(NamedTuple):
    """An ID or a name at `reply[start:end]`, and every record that has it, newest first."""

    start: int
    end: int
    text: str
    records: list[Record]
    is_name: bool = False

    @property
    def latest_records(self) -> list[Record]:
        """Return the records of the newest source that has any."""
        return [record for record in self.records if record.source is self.records[0].source]


@dataclass(eq=False)
class Statement:
    """A sentence, a table cell or a JSON scalar at `reply[start:end]`.

    `label` is its column header, its JSON key or its "Label:" prefix. `parent` is the enclosing heading, list item, row
    or object. `previous` is the preceding sentence of its line, or the preceding "Label: value" line of its block.
    """

    start: int
    end: int
    text: str
    label: str = ""
    parent: "Statement | None" = field(default=None, repr=False)
    previous: "Statement | None" = field(default=None, repr=False)
    mentions: list[Mention] = field(default_factory=list, repr=False)

    def iter_scopes(self) -> "Iterator[Statement]":
        """Yield this statement and those that may name its subject, nearest first."""
        scope: Statement | None = self
        for _ in range(MAX_SCOPES):
            if not scope:
                return
            yield scope
            scope = scope.previous or scope.parent

    @cached_property
    def subjects(self) -> list[Mention]:
        """Return the mentions of the nearest scope that has any."""
        return next((scope.mentions for scope in self.iter_scopes() if scope.mentions), [])


class ReplyView:
    """The statements of a reply, the records that it names, and the `sources` that hold records, newest first."""

    def __init__(self, evidence: Evidence) -> None:
        self._content = evidence.reply.content[:MAX_REPLY_LENGTH]
        # Each replacement has the length of the original, which preserves offsets.
        self.text = self._content.replace("\\n", " \n")
        if not self.text.isascii():
            self.text = self.text.translate(_ASCII_BY_CODE_POINT)
        self.sources = list_data_sources(evidence)
        self._evidence_index, self._visible_count = evidence.index, evidence.visible_count

    @cached_property
    def user_texts(self) -> list[str]:
        """Return the recent messages of people in lower case, newest first."""
        sources = self._evidence_index.sources[max(self._visible_count - MAX_SOURCES, 0) : self._visible_count]
        return [source.text.lower() for source in reversed(sources) if source.origin is SourceOrigin.PERSON]

    @cached_property
    def lower_text(self) -> str:
        """Return the reply in lower case, with spaces in place of Markdown emphasis and underscores."""
        return self.text.lower().replace("*", " ").replace("`", " ").replace("_", " ")

    @cached_property
    def mentions(self) -> list[Mention]:
        """Return the IDs and names of records in the reply, in order."""
        mentions = [*self._iter_id_mentions(), *self._iter_name_mentions()] if self.sources else []
        disjoint: list[Mention] = []
        for mention in sorted(mentions, key=lambda mention: (mention.start, -mention.end)):
            if not disjoint or mention.start >= disjoint[-1].end:
                disjoint.append(mention)
        return disjoint[:MAX_MENTIONS]

    @cached_property
    def statements(self) -> list[Statement]:
        statements: list[Statement] = []
        position = 0
        for root in Outline(self._content).roots if _JSON_START.search(self.text) else ():
            if root.children and _JSON_START.match(self.text, self.text.rfind("\n", 0, root.start) + 1):
                statements += [*self._iter_markdown(position, root.start), *self._iter_json(root, root.key, None)]
                position = root.end
        return [*statements, *self._iter_markdown(position, len(self.text))][:MAX_STATEMENTS]

    def find_records(self, identifier: str) -> list[Record]:
        """Return the records whose ID is `identifier`, newest first."""
        return [
            record
            for source in self.sources
            if identifier in source.text
            for record in get_result_view(source).records_by_identifier.get(identifier.lower(), ())
        ]

    def find_implied_records(self, noun_stems: set[str]) -> list[Record]:
        """Return the versions of the one record that "your order" can mean, newest first, or none if there are more."""
        records = [
            record
            for source in self.sources[:MAX_IMPLIED_SOURCES]
            for record in get_result_view(source).records
            if not noun_stems.isdisjoint(record.kind_stems)
        ]
        return records if len({record.identifier or record for record in records}) == 1 else []

    def find_statement(self, offset: int) -> Statement | None:
        """Return the statement at `offset`, or the next one: the key of a JSON scalar precedes its statement."""
        index = bisect_right(self.statements, offset, key=lambda statement: statement.end)
        return self.statements[index] if index < len(self.statements) else None

    def get_lower_text(self, statement: Statement) -> str:
        return self.lower_text[statement.start : statement.end]

    def _iter_id_mentions(self) -> Iterator[Mention]:
        records_by_token: dict[str, list[Record]] = {}
        for match in islice(_ID_TOKEN.finditer(self.text), MAX_IDENTIFIERS):
            if (token := match[0]) not in records_by_token:
                records_by_token[token] = [] if token.isdigit() and len(token) < 3 else self.find_records(token)
            if records := records_by_token[token]:
                yield Mention(*match.span(), token, records)

    def _iter_name_mentions(self) -> Iterator[Mention]:
        records_by_name: dict[str, list[Record]] = {}
        for source in self.sources:
            if any(prefix in self.lower_text for prefix in get_name_prefixes(source)):
                for record in get_result_view(source).records:
                    if len(name := record.name.lower().replace("_", " ")) > 2 and name in self.lower_text:
                        records_by_name.setdefault(name, []).append(record)
        for name, records in islice(records_by_name.items(), MAX_IDENTIFIERS):
            start = -1
            while (start := self.lower_text.find(name, start + 1)) >= 0:
                end = start + len(name)
                # Without a name key, only the capital letter tells the service "Standard" from the adjective.
                if records[0].name == records[0].proper_name and (
                    self.text[start].islower() or _GREETING.search(self.lower_text, max(0, start - 12), start)
                ):
                    continue
                if not (self.text[start - 1 : start].isalnum() or self.text[end : end + 1].isalnum()):
                    yield Mention(start, end, self.text[start:end], records, is_name=True)

    def _build_statement(self, start: int, end: int, label: str, parent: Statement | None) -> Statement:
        first, last = (bisect_left(self.mentions, offset, key=lambda mention: mention.start) for offset in (start, end))
        return Statement(start, end, self.text[start:end], label, parent, mentions=self.mentions[first:last])

    def _iter_json(self, node: OutlineNode, key: str, parent: Statement | None) -> Iterator[Statement]:
        if not node.children:
            if self.text.count(" ", node.start, node.end) >= MIN_PROSE_SPACES:
                yield from self._iter_markdown(node.start + 1, node.end - 1, parent)
            else:
                yield self._build_statement(node.start, node.end, key, parent)
            return
        if not node.is_list:
            key_start = self.text.rfind(node.key, 0, node.start) if node.key else node.start
            parent = self._build_statement(max(key_start, 0), node.start, key, parent)
            for child in node.children:
                if not child.children and self.text.count(" ", child.start, child.end) < MIN_PROSE_SPACES:
                    parent.mentions += self._build_statement(child.start, child.end, "", None).mentions
        for child in node.children:
            yield from self._iter_json(child, child.key or key, parent)

    def _iter_markdown(self, start: int, end: int, root: Statement | None = None) -> Iterator[Statement]:
        # The open scopes with their depths. A line is nested in those of a smaller depth.
        stack: list[tuple[int, Statement]] = []
        header_cells: list[Statement] = []
        labelled_lines: list[Statement] = []
        previous_end = start
        for line in _LINE.finditer(self.text, start, end):
            follows_blank_line = self.text.count("\n", previous_end, line.start()) > 1
            previous_end = line.end()
            if line[5].startswith("|"):
                header_cells = [] if follows_blank_line else header_cells
                if not _TABLE_RULE.fullmatch(line[5]):
                    cells = self._build_cells(line, header_cells, stack[-1][1] if stack else root)
                    yield from cells
                    header_cells = header_cells or cells
                continue
            header_cells = []
            depth = _calculate_depth(line)
            while stack and stack[-1][0] >= depth:
                stack.pop()
            parent = stack[-1][1] if stack else root
            sentences = self._build_sentences(*line.span(5), parent)
            first = sentences[0]
            if (
                follows_blank_line
                or line[3]
                or not first.label
                or any(other.parent is not parent or other.label == first.label for other in labelled_lines)
            ):
                labelled_lines = []
            if first.label:
                first.previous = labelled_lines[-1] if labelled_lines else None
                labelled_lines.append(first)
            elif line[1] and first.mentions:  # A nested item that names a record may be followed by its fields.
                labelled_lines = [first]
            yield from sentences
            stack.append((depth, sentences[-1]))

    def _build_sentences(self, start: int, end: int, parent: Statement | None) -> list[Statement]:
        label = match[1] if (match := _LABEL.match(self.text, start, end)) else ""
        sentences: list[Statement] = []
        for boundary in (*(match.end() for match in _SENTENCE_END.finditer(self.text, start, end)), end):
            sentence_end = start + len(self.text[start:boundary].rstrip())
            sentences.append(self._build_statement(start, sentence_end, label, parent))
            sentences[-1].previous = sentences[-2] if len(sentences) > 1 else None
            start, label = boundary, ""
        return sentences

    def _build_cells(self, line: re.Match[str], headers: list[Statement], parent: Statement | None) -> list[Statement]:
        row = self._build_statement(*line.span(5), "", parent)
        cells = [
            self._build_statement(*cell.span(), "", row) for cell in _TABLE_CELL.finditer(self.text, *line.span(5))
        ]
        for cell, header in zip(cells, headers, strict=False):
            if header.mentions:  # The table has a column for each record.
                cell.label, cell.parent = cells[0].text, header
            else:
                cell.label = header.text
        return cells


def _calculate_depth(line: re.Match[str]) -> int:
    """Order headings, paragraphs, numbered items and bullets, and then each of them by indentation."""
    indentation, bullet, number, heading, text = line.groups()
    if heading:
        return len(heading) - 10
    is_field = bool(_LABEL.match(text)) and not text.endswith(":")
    return len(indentation.expandtabs(4)) // 2 * 4 + (2 if number else 3 if bullet or is_field else 0)


def get_reply_view(evidence: Evidence) -> ReplyView:
    """Return the view of `evidence.reply`. It is cached on `evidence`, so all detectors share it."""
    cache = vars(evidence)
    return cache.get("reply_view") or cache.setdefault("reply_view", ReplyView(evidence))
