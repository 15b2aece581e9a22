"""Find the non-numeric fields of a tool result that a reply mentions, such as a status, a name or a boolean."""

import re
from collections.abc import Iterator
from itertools import islice

from rationale.evidence.outline import OutlineNode
from rationale.evidence.sources import EvidenceSource, TextSpan
from rationale.evidence.terms import extract_stems

MAX_FIELDS = 400
MAX_FIELD_VALUE_LENGTH = 40
_BOOLEAN_BY_TEXT = {"true": True, "yes": True, "false": False, "no": False}
_BOOLEAN_FIELD = re.compile(r'"(\w{1,40})": ?(?:true|false|"yes"|"no")')


def parse_boolean_field(field: TextSpan) -> bool | None:
    return _BOOLEAN_BY_TEXT.get(parse_field_value(field).lower())


def parse_field_name(field: TextSpan) -> str:
    return field.text.partition(":")[0].strip("\"'\\ ")


def parse_field_value(field: TextSpan) -> str:
    return field.text.partition(":")[2].strip("\"'\\ ")


def find_mentioned_fields(result: EvidenceSource, reply_stems: set[str]) -> list[TextSpan]:
    """Return a name-and-value span for each field whose value, or name for a boolean, is in `reply_stems`."""
    fields_by_stems: dict[tuple[str, ...], TextSpan] = {}
    for node in _iter_text_fields(result):
        field = TextSpan(result, max(0, result.text.rfind(node.key, 0, node.start) - 1), node.end)
        stems = extract_stems(parse_field_value(field) if parse_boolean_field(field) is None else node.key)
        if stems and reply_stems.issuperset(stems):
            fields_by_stems.setdefault(tuple(stems), field)
    return list(fields_by_stems.values())


def find_mentioned_boolean_fields(result: EvidenceSource, reply_stems: set[str]) -> Iterator[TextSpan]:
    """Yield the boolean fields whose names are in `reply_stems`, without the cost of building `result.outline`."""
    for match in islice(_BOOLEAN_FIELD.finditer(result.text), MAX_FIELDS):
        if (stems := extract_stems(match[1])) and reply_stems.issuperset(stems):
            yield TextSpan(result, *match.span())


def _iter_text_fields(result: EvidenceSource) -> Iterator[OutlineNode]:
    for node in islice((node for root in result.outline.roots[:1] for node in root.iter_subtree()), MAX_FIELDS):
        is_short = node.key and not node.children and node.end - node.start <= MAX_FIELD_VALUE_LENGTH
        if is_short and not re.search(r"\d", result.text[node.start : node.end]):
            yield node
