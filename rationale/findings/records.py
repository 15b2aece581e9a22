"""View a result as records, fields and lists with offsets. `statements.py` has the matching view of a reply.

A view wraps the source's `Outline`, is built on first use, and is shared by every later reply of the conversation.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, lru_cache, wraps
from itertools import islice
from typing import TypeVar

from rationale.evidence.collect import Evidence
from rationale.evidence.outline import OutlineNode
from rationale.evidence.sources import EvidenceSource, SourceOrigin, TextSpan
from rationale.evidence.terms import extract_stems
from rationale.findings.availability import BOOLEAN_BY_TEXT, parse_availability
from rationale.findings.text_records import parse_text_records
from rationale.grounding.records import SourceRecord
from rationale.values.parser import ValueKey, ValueKind, parse_values

MAX_SOURCES = 160
MAX_SOURCE_LENGTH = 200_000
MAX_NESTED_FIELDS = 400
MAX_VALUE_LENGTH = 60
MAX_NAMED_SIBLINGS = 12

ResultT = TypeVar("ResultT")

_NULL_TEXTS = frozenset({"null", "none", "nil", "n/a", ""})
_PLAIN_NUMBER = re.compile(r"(?:0|[1-9]\d{0,2})(?:\.\d{1,2})?", re.ASCII)
_CODE = re.compile(r"#?(?:[A-Z]+-?\d+|\d+[A-Z])")
_KEY_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+")
_ID_KEY_WORDS = frozenset({"id", "number", "no", "num", "code", "sku", "ref", "reference", "uuid", "key"})
_NAME_KEY_WORDS = (("name",), ("nickname",), ("title",), ("label",))
_LAST_DIGITS_KEY = re.compile(r"(?i)last_?(?:4|four)(?:_?digits)?")
_NAME_FIELD = re.compile(r"""(?:ame|itle|abel|ype)\\?["']? ?[:=] ?\\?["']?([^"'\\\n,|;)]{3,60})""")
_PROPER_NAME = re.compile(r"[A-Z][a-z][\w.'-]*(?: [\w.'&-]+){0,4}")
_PROPER_NAME_FIELD = re.compile(rf"""["']: ?["']({_PROPER_NAME.pattern})["']""")
# A reply uses the values of these keys for other things than the one record that has them.
_ATTRIBUTE_KEY = re.compile(
    r"\b(?:status|state|type|kind|category|period|month|day|weekday|colou?r|size|city|country|origin|destination|from|to"
    r"|user|customer|author|note|message|text|reason|level|tier|class)\b"
)
_OBJECT_KEY = re.compile(r"""\{["']([^"'\d]{3,40})["']: \{|\}, ["']([^"'\d]{3,40})["']: \{""")


@lru_cache(maxsize=4_096)
def split_key(key: str) -> tuple[str, ...]:
    """Return the lower-case words of a snake_case or CamelCase `key`."""
    return tuple(word.lower() for word in _KEY_WORD.findall(key))


@lru_cache(maxsize=16_384)
def parse_value_keys(value: str) -> frozenset[ValueKey]:
    """Return the keys by which a reply can state `value`: those of its numbers, dates and IDs, or its text."""
    if len(value) > MAX_VALUE_LENGTH:
        return frozenset()
    if _PLAIN_NUMBER.fullmatch(value):  # Most values are, and they need no parser.
        return frozenset({("number", Decimal(value))})
    if "@" in value or any(map(str.isdigit, value)):
        return frozenset(key for parsed_value in parse_values(value) for key in parsed_value.keys)
    return frozenset({("text", value.lower().replace("_", " "))})


@lru_cache(maxsize=4_096)
def _is_id_key(key: str) -> bool:
    """Return whether `key` names an ID. A phone number or a postal code is an attribute."""
    words = split_key(key)
    return (
        bool(words) and words[-1] in _ID_KEY_WORDS and words[0] not in ("phone", "zip", "postal", "country", "status")
    )


def normalize_identifier(text: str) -> str:
    return text.lstrip("#").lower()


@dataclass(eq=False, slots=True)
class Field:
    """A scalar of `record`. `value` is its text without quotes. An entry of a list has the key of the list."""

    record: "Record" = field(repr=False)
    node: OutlineNode
    key: str
    value: str

    @property
    def display_name(self) -> str:
        """Return the key as lower-case words. A short key, such as "WiFi", is one word."""
        return self.key.lower() if len(self.key) < 5 else " ".join(split_key(self.key)) or self.key

    @property
    def keys(self) -> frozenset[ValueKey]:
        return parse_value_keys(self.value)

    @property
    def boolean(self) -> bool | None:
        return BOOLEAN_BY_TEXT.get(self.value.lower())

    @property
    def is_null(self) -> bool:
        return self.value.lower() in _NULL_TEXTS

    @property
    def span(self) -> TextSpan:
        """Return the span of the key and the value, or of the value alone if the key is not adjacent."""
        source, node = self.record.source, self.node
        start = source.text.rfind(node.key, max(0, node.start - len(node.key) - 6), node.start) if node.key else -1
        if start > 0 and source.text[start - 1] in "\"'":
            start -= 1
        return TextSpan(source, node.start if start < 0 else start, node.end)


@dataclass(eq=False)
class Record:
    """An object in a result. `parent` is the nearest enclosing object, and `container` is its list, if any."""

    source: EvidenceSource = field(repr=False)
    node: OutlineNode
    parent: "Record | None" = field(repr=False)
    container: "RecordList | None" = field(repr=False)
    children: "list[Record]" = field(default_factory=list, repr=False)
    fields: list[Field] = field(default_factory=list, repr=False)

    @cached_property
    def attributes(self) -> list[Field]:
        """Return `fields` and those of nested objects that are not list entries, such as an item's `options`."""
        return self.fields + [field for child in self.children if not child.container for field in child.attributes]

    @cached_property
    def nested_fields(self) -> list[Field]:
        """Return the fields at every depth, up to `MAX_NESTED_FIELDS`."""
        return list(islice((field for record in self.iter_subtree() for field in record.fields), MAX_NESTED_FIELDS))

    @cached_property
    def identifier(self) -> str:
        """Return the record's own ID, as opposed to a foreign key, or an empty string."""
        id_fields = [field for field in self.fields if _is_id_key(field.node.key) and not field.is_null]
        if self.container and self.node.key and any(map(str.isdigit, self.node.key)):
            return self.node.key
        if len(id_fields) > 1:
            stems = set(extract_stems(self.container.key if self.container else self.node.key or self.source.label))
            id_fields.sort(key=lambda item: (len(split_key(item.key)) > 1, stems.isdisjoint(extract_stems(item.key))))
        # Without an ID key, a leading code such as `"unit": "4B"` identifies the record.
        id_fields += [field for field in self.fields[:1] if _CODE.fullmatch(field.value)]
        return id_fields[0].value if id_fields else ""

    @cached_property
    def name(self) -> str:
        names = {split_key(field.key): field.value for field in self.fields if not field.is_null}
        if ("first", "name") in names and ("last", "name") in names:
            return f"{names['first', 'name']} {names['last', 'name']}"
        for words, value in names.items():
            if words[-1:] in _NAME_KEY_WORDS:
                return value
        return self._find_distinguishing_name() or self.proper_name

    @cached_property
    def proper_name(self) -> str:
        """Return a list entry's first capitalized text, such as its `drug` or `model`, if most entries differ in it."""
        if any(split_key(field.key)[-1:] in (*_NAME_KEY_WORDS, ("type",)) for field in self.fields):
            return ""
        own_field = next((field for field in self.fields[:3] if _PROPER_NAME.fullmatch(field.value)), None)
        if not (own_field and self.container) or _ATTRIBUTE_KEY.search(own_field.display_name):
            return ""
        siblings = self.container.records[:MAX_NAMED_SIBLINGS]
        values = {field.value for sibling in siblings for field in sibling.fields if field.key == own_field.key}
        is_date = any(value.kind in (ValueKind.DATE, ValueKind.DAY) for value in parse_values(own_field.value))
        return own_field.value if 2 * len(values) > len(siblings) > 1 and not is_date else ""

    def _find_distinguishing_name(self) -> str:
        """Return the `type` or the key that tells this record from its siblings, such as "savings" among accounts."""
        siblings = self.container.records if self.container else self.parent.children if self.parent else []
        if not 1 < len(siblings) <= MAX_NAMED_SIBLINGS:
            return ""
        if not self.container:
            is_uniform = all(sibling.field_keys == self.field_keys for sibling in siblings)
            return self.node.key if is_uniform and self.parent and not self.parent.fields else ""
        types = [
            next((field.value for field in sibling.fields if split_key(field.key)[-1:] == ("type",)), "")
            for sibling in siblings
        ]
        return types[siblings.index(self)] if len(set(types)) == len(types) else ""

    @cached_property
    def field_keys(self) -> frozenset[str]:
        return frozenset(field.key for field in self.fields)

    @cached_property
    def value_keys(self) -> frozenset[ValueKey]:
        """Return the keys of the values at every depth."""
        return frozenset(key for field in self.nested_fields for key in field.keys)

    @cached_property
    def kind_stems(self) -> set[str]:
        """Return the stems that say what this record is: those of its ID's key, and its own key or its tool's name."""
        id_key = next((field.key for field in self.fields if field.value == self.identifier), "")
        key = (self.container.key if self.container else self.node.key) or ("" if id_key else self.source.label)
        if self.container and not self.container.key:  # The entries of `list_prescriptions` are prescriptions.
            key = " ".join(word for word in split_key(self.source.label)[-1:] if word.endswith("s")) or key
        words = [word for word in split_key(f"{id_key} {key}") if word not in _ID_KEY_WORDS]
        return set(extract_stems(" ".join(words or split_key(self.source.label))))

    @property
    def display_name(self) -> str:
        return self.identifier or self.name or self.node.key or f"the result of {self.source.label}"

    @cached_property
    def availability(self) -> tuple[bool, Field] | None:
        """Return whether the record says that it is available, and the field that says so."""
        for candidate in self.fields:
            name = candidate.display_name
            if name in ("open", "is open") and not self.field_keys.isdisjoint(("time", "start", "start_time", "slot")):
                name = "available"  # For a shop or a ticket, `open` means something else than for a time slot.
            if (is_available := parse_availability(name, candidate.value)) is not None:
                return is_available, candidate
        return None

    @cached_property
    def status(self) -> Field | None:
        """Return the record's only status field, unless it is that of a part, such as an order's `payment_status`."""
        fields = [field for field in self.fields if split_key(field.key)[-1:] in (("status",), ("state",))]
        is_own = len(fields) == 1 and set(extract_stems(" ".join(split_key(fields[0].key)[:-1]))) <= self.kind_stems
        return fields[0] if is_own else None

    @property
    def owner(self) -> "Record":
        """Return the record that this object belongs to: itself, unless it only groups fields, as `options` does."""
        is_entity = self.identifier or self.name or self.container
        return self if is_entity or not self.parent else self.parent.owner

    @property
    def span(self) -> TextSpan:
        return SourceRecord(self.source, self.node).build_span(self.node)

    def iter_subtree(self) -> "Iterator[Record]":
        yield self
        for child in self.children:
            yield from child.iter_subtree()

    def iter_ancestors(self) -> "Iterator[Record]":
        record = self.parent
        while record:
            yield record
            record = record.parent


@dataclass(eq=False)
class RecordList:
    """An array, or an object of records keyed by ID. `records` is empty for an array of scalars."""

    source: EvidenceSource = field(repr=False)
    node: OutlineNode
    key: str
    owner: Record | None = field(repr=False)
    records: list[Record] = field(default_factory=list, repr=False)

    @property
    def entry_count(self) -> int:
        return len(self.node.children)

    @property
    def span(self) -> TextSpan:
        return SourceRecord(self.source, self.node).build_span(self.node)


class ResultView:
    """The records and lists of one source, at every depth and in document order."""

    def __init__(self, source: EvidenceSource) -> None:
        self.source = source
        self.records: list[Record] = []
        self.lists: list[RecordList] = []
        self._value_indexes: dict[str, dict[ValueKey, list[Field]]] = {}
        for root in source.outline.roots or parse_text_records(source.text):
            self._add_node(root, root.key, None, None)

    @cached_property
    def records_by_identifier(self) -> dict[str, list[Record]]:
        records = defaultdict(list)
        for record in self.records:
            if record.identifier:
                records[normalize_identifier(record.identifier)].append(record)
            for last_digits in (item.value for item in record.fields if _LAST_DIGITS_KEY.fullmatch(item.key)):
                records[last_digits].append(record)
        return dict(records)

    @cached_property
    def fields_by_key(self) -> dict[str, list[Field]]:
        fields = defaultdict(list)
        for record in self.records:
            for record_field in record.fields:
                fields[record_field.key].append(record_field)
        return dict(fields)

    def find_fields(self, key: str, value_keys: frozenset[ValueKey]) -> list[Field]:
        """Return the fields named `key` whose value has one of `value_keys`, in document order."""
        if (index := self._value_indexes.get(key)) is None:
            index = defaultdict(list)
            for record_field in self.fields_by_key.get(key, ()):
                for value_key in record_field.keys:
                    index[value_key].append(record_field)
            self._value_indexes[key] = index
        fields = (item for value_key in value_keys for item in index.get(value_key, ()))
        return sorted(fields, key=lambda item: item.node.start)

    def _add_node(self, node: OutlineNode, key: str, parent: Record | None, container: RecordList | None) -> None:
        text = self.source.text
        if node.is_list or _is_keyed_by_id(node):
            record_list = RecordList(self.source, node, key, parent)
            self.lists.append(record_list)
            for child in node.children:
                self._add_node(child, key, parent, record_list)
        elif node.children:
            record = Record(self.source, node, parent, container)
            self.records.append(record)
            if parent:
                parent.children.append(record)
            if container:
                container.records.append(record)
            for child in node.children:
                self._add_node(child, child.key, record, None)
        elif parent and text[node.start] != "{":
            parent.fields.append(Field(parent, node, key, text[node.start : node.end].strip("\"'\\ ")))


def _is_keyed_by_id(node: OutlineNode) -> bool:
    return bool(node.children) and all(
        child.children and not child.is_list and any(map(str.isdigit, child.key)) for child in node.children
    )


def cache_on_source(function: Callable[[EvidenceSource], ResultT]) -> Callable[[EvidenceSource], ResultT]:
    """Cache the result of `function` on its argument, as `cached_property` would, so that both are freed together."""

    @wraps(function)
    def get_cached_result(source: EvidenceSource) -> ResultT:
        cache = vars(source)
        if function.__name__ not in cache:
            return cache.setdefault(function.__name__, function(source))
        return cache[function.__name__]

    return get_cached_result


@cache_on_source
def get_result_view(source: EvidenceSource) -> ResultView:
    return ResultView(source)


@cache_on_source
def get_lower_text(source: EvidenceSource) -> str:
    return source.text.lower()


@cache_on_source
def get_name_prefixes(source: EvidenceSource) -> set[str]:
    """Return a lower-case prefix of each record name in `source`, without the cost of building its view."""
    names = [*_NAME_FIELD.findall(source.text), *map("".join, _OBJECT_KEY.findall(source.text))]
    names += _PROPER_NAME_FIELD.findall(source.text)
    return {name.strip().lower().replace("_", " ") for name in names}


def get_call_input(evidence: Evidence, result: EvidenceSource) -> str:
    """Return the input of the call that returned `result`, or an empty string."""
    previous_source = evidence.index.sources[result.position - 1]
    return previous_source.text if previous_source.id == result.id and previous_source.part == "input" else ""


def list_data_sources(evidence: Evidence) -> list[EvidenceSource]:
    """Return the recent results, and the messages in which a person supplied records, newest first."""
    return [
        source
        for source in evidence.list_latest_sources(MAX_SOURCES)
        if len(source.text) <= MAX_SOURCE_LENGTH
        and (source.origin is SourceOrigin.RESULT or (source.origin is SourceOrigin.PERSON and "{" in source.text))
    ]
