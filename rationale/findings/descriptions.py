"""Find the catalogue entries that a statement describes by their values, and not by an ID or a name."""

import re
from collections import defaultdict
from collections.abc import Sequence

from rationale.findings.records import Field, Record
from rationale.findings.statements import Mention, ReplyView, Statement
from rationale.grounding.entries import ReceiptEntry
from rationale.values.parser import ValueKey, ValueKind


def index_descriptions(records: list[Record]) -> dict[ValueKey, list[Field]]:
    """Return the fields by which a reply can describe one of `records`: a time, a date, or a text such as a colour."""
    fields = defaultdict(list)
    for record in records:
        for field in record.attributes:
            if (
                field.boolean is None
                and not field.is_null
                and record.availability
                and field is not record.availability[1]
            ):
                is_option = field.record is not record
                for key in {("text", field.value.lower())} if is_option else field.keys:
                    if key[0] in ("text", "time", "date") and field.value != record.identifier:
                        fields[key].append(field)
    return fields


def find_described_records(
    view: ReplyView, statement: Statement, descriptions: dict[ValueKey, list[Field]], entries: Sequence[ReceiptEntry]
) -> list[Mention]:
    """Return a mention for each record that `statement` describes by its values, as in "the blue one in size M"."""
    spans = {
        key: (entry.claim.start, entry.claim.end)
        for entry in entries
        if entry.claim.kind in (ValueKind.TIME, ValueKind.DATE) and statement.start <= entry.claim.start < statement.end
        for key in entry.claim.keys
    }
    text = view.get_lower_text(statement)
    for key in descriptions:
        is_present = key[0] == "text" and key[1] in text
        if is_present and (match := re.search(rf"(?<![\w'-]){re.escape(key[1])}(?![\w'-])", text)):
            spans[key] = statement.start + match.start(), statement.start + match.end()
    # For each field name, the stated values and the records that have them.
    matches: dict[tuple[str, str], dict[ValueKey, set[Record]]] = defaultdict(lambda: defaultdict(set))
    for key in spans:
        for field in descriptions.get(key, ()):
            record = field.record if field.record.availability else field.record.owner
            matches[field.key, key[0]][key].add(record)
    alternatives = [values for values in matches.values() if len(values) > 1]
    is_specific = len(matches) > 1 or any(kind == "time" for _, kind in matches)
    if len(alternatives) > 1 or not is_specific or any(key[0] == "date" and key not in descriptions for key in spans):
        return []
    constraints = {key: records for values in matches.values() if len(values) == 1 for key, records in values.items()}
    mentions = []
    for group in [{key: records} for key, records in alternatives[0].items()] if alternatives else [{}]:
        group |= constraints
        records = sorted(
            set.intersection(*group.values()), key=lambda record: (-record.source.position, record.node.start)
        )
        start, end = max(spans[key] for key in group)
        description = " ".join(view.text[slice(*span)] for span in sorted({spans[key] for key in group}))
        mentions += [Mention(start, end, f"“{description}”", records, is_name=True)] if records else []
    return mentions
