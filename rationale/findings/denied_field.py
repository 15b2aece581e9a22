"""Detect "it has no X" where the record in question has X."""

import re
from collections.abc import Iterator, Sequence

from rationale.evidence.collect import Evidence
from rationale.evidence.terms import extract_stems
from rationale.findings import wording
from rationale.findings.records import Field, Record, get_lower_text
from rationale.findings.statements import ReplyView, Statement, get_reply_view
from rationale.grounding.entries import ReceiptEntry
from rationale.schemas import Finding

_NOUN = r"(?P<noun>[a-z][a-z-]+(?:\s+[a-z-]+){0,2}?)"
_TAIL = (
    r"(?:\s+(?:is|are|has been|was|yet|left|remaining|available|listed|recorded|assigned|provided|found"
    r"|shown|on file|on record"
    r"|at (?:this time|the moment)|right now|currently"
    r"|(?:for|on|in|with|associated with|linked to|attached to)\s+(?:it|(?:this|that|the|your)(?:\s+[a-z]+){1,2}?"
    r"|(?:(?:the\s+|your\s+)?[a-z]+\s+)?#?[a-z]*-?\d[\w-]*)))*\s*(?:[.,;!)\"]|$|\b(?:because|since|as|so|but)\b)"
)
_DENIALS = [
    re.compile(
        rf"(?:\bno|\b(?:not|\w+n't)\s+(?:yet\s+|currently\s+)?(?:have|see|show|find|include)(?:\s+(?:an?|any))?)\s+{_NOUN}{_TAIL}"
    ),
    re.compile(
        rf"(?:\b(?:the|a|its|your)\s+|^\s*){_NOUN}\s*"
        r"(?:(?:is|are)(?:\s+not|n't)\s+(?:yet\s+)?(?:available|listed|on file)"
        rf"|:\s+(?:none|n/a|not available)){_TAIL}"
    ),
]
_QUALIFIER = re.compile(r"(?:other|more|such)\b")
# "No order with the given details" reports one search, and says nothing about a record that another search found.
_SEARCH_CRITERIA = re.compile(
    r"\b(?:provided|given|supplied)\s+\w|\b(?:with|under)\s+(?:that|this)\s+(?:id|number|name)"
)
_DENIAL_HINT = re.compile(r"\b(?:no|not|none|n/a)\b|n't")
_GENERIC_STEMS = frozenset(extract_stems("id number code information info details address left remaining"))
_EMPTY_VALUE = re.compile(r"(?i)0(?:\.0+)?|false|no|unknown|pending|tbd|-+|not .*|no .*|unassigned")


def detect_denied_fields(evidence: Evidence, entries: Sequence[ReceiptEntry]) -> Iterator[Finding]:
    view = get_reply_view(evidence)
    if not (view.sources and _DENIAL_HINT.search(view.lower_text)):
        return
    for statement in view.statements:
        text = view.get_lower_text(statement)[:1_000]
        for match in (
            (match for pattern in _DENIALS for match in pattern.finditer(text)) if _DENIAL_HINT.search(text) else ()
        ):
            start, end = statement.start + match.start(), statement.start + len(text[: match.end()].rstrip('.,;!)" '))
            if _QUALIFIER.match(match["noun"]) or _SEARCH_CRITERIA.search(match[0]):
                continue
            if not _is_in_results(view, match["noun"]) or not wording.is_asserted(view, statement, start):
                continue
            record = _find_subject(view, statement, start, end)
            field = record and _find_denied_field(record, match["noun"])
            if record and field and not _is_acknowledged(view, statement, field):
                yield wording.build_misread_finding(
                    evidence,
                    start,
                    end,
                    f"says {wording.quote_reply(view, start, end)}",
                    f"has {wording.format_field(field)} for {record.display_name}",
                    [field.span],
                )


def _is_in_results(view: ReplyView, noun: str) -> bool:
    stems = extract_stems(noun)
    return bool(stems) and any(stems[0] in get_lower_text(source) for source in view.sources)


def _find_subject(view: ReplyView, statement: Statement, start: int, end: int) -> Record | None:
    """Return the newest version of the one record that the denial at `start` to `end` is about."""
    clause_start = start - len(wording.get_clause_prefix(view, statement, start))
    mentions = [mention for mention in statement.mentions if clause_start <= mention.start < end] or statement.subjects
    if mentions:
        is_unique = len({mention.text for mention in mentions}) == 1 and len(mentions[0].latest_records) == 1
        return mentions[0].records[0] if is_unique else None
    # An ID without a record belongs to something that was not looked up.
    if re.search(r"\d{3}", view.get_lower_text(statement)):
        return None
    text = view.lower_text[max(clause_start, 0) : end]
    nouns = " ".join(re.findall(r"\b(?:your|this|that|the)\s+([a-z]+)", text))
    if re.search(r"\byou\b|\byour (?:account|profile)|on file", text):
        nouns += " user customer member patient profile"
    return next(iter(view.find_implied_records(set(extract_stems(nouns)))), None)


def _find_denied_field(record: Record, noun: str) -> Field | None:
    """Return a field that `noun` names by its key, or by its value if it tells the kind of an entry ("gift card")."""
    stems = set(extract_stems(noun))
    specific_stems = stems - _GENERIC_STEMS or stems
    for field in record.nested_fields:
        if field.is_null or _EMPTY_VALUE.fullmatch(field.value):
            continue
        if field.value == record.identifier and stems == specific_stems:  # The noun is the record, and not its ID.
            continue
        key_stems = set(extract_stems(field.display_name))
        container = field.record.container if field.record is not record else None
        if (key_stems - _GENERIC_STEMS or key_stems) == specific_stems and field.boolean is None:
            return field
        if container and field.display_name in ("type", "source", "kind") and set(extract_stems(field.value)) == stems:
            return field
        if container and container.owner is record and set(extract_stems(container.key)) == stems:
            return field
    return None


def _is_acknowledged(view: ReplyView, statement: Statement, field: Field) -> bool:
    """Return whether the denial is about a changed record, or the reply states the value elsewhere."""
    return any(wording.CHANGE.search(view.get_lower_text(scope)) for scope in statement.iter_scopes()) or (
        len(field.value) > 5 and any(map(str.isdigit, field.value)) and field.value in view.text
    )
