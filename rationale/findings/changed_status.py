"""Detect a status that the reply gives a record, and that excludes the status in the newest result."""

import re
from collections.abc import Iterator, Sequence

from rationale.evidence.collect import Evidence
from rationale.evidence.sources import SourceOrigin
from rationale.evidence.terms import extract_stems
from rationale.findings import wording
from rationale.findings.records import Field, Record, get_lower_text, split_key
from rationale.findings.statements import ReplyView, Statement, get_reply_view
from rationale.grounding.entries import ReceiptEntry
from rationale.schemas import Finding

_WORDS_BY_STATE = {
    "pending": "pending,processing,in progress,under review,in review,on hold,queued,awaiting approval",
    "shipped": "shipped,dispatched,in transit,out for delivery,on its way",
    "delivered": "delivered",
    "cancelled": "cancelled,canceled,voided",
    "completed": "completed,complete,resolved,posted,settled,processed",
    "open": "open,unresolved",
    "closed": "closed,terminated",
    "active": "active,enabled,activated",
    "inactive": "inactive,suspended,frozen,blocked,locked,disabled,deactivated",
    "expired": "expired,lapsed",
    "paid": "paid",
    "unpaid": "unpaid,overdue,past due",
    "approved": "approved,accepted",
    "denied": "denied,rejected,declined,failed",
    "confirmed": "confirmed,scheduled,booked",
    "on time": "on time,on schedule",
    "delayed": "delayed",
}
_STATE_BY_WORD = {word: state for state, words in _WORDS_BY_STATE.items() for word in words.split(",")}
# For each stated state, the recorded states that exclude it. "Delivered" implies "shipped", so it is absent there.
_CONFLICTS = {
    "pending": "shipped,delivered,cancelled,completed,closed,paid,approved,denied,confirmed,active",
    "shipped": "pending,cancelled",
    "delivered": "pending,shipped,cancelled,completed",
    "cancelled": "pending,shipped,delivered,completed,open,active,paid,approved,confirmed,on time,delayed",
    "completed": "pending,cancelled,open,denied",
    "open": "closed,completed,cancelled",
    "closed": "open,active,pending",
    "active": "inactive,expired,closed,cancelled,pending",
    "inactive": "active",
    "expired": "active",
    "paid": "unpaid,pending,denied",
    "unpaid": "paid",
    "approved": "pending,denied",
    "denied": "pending,approved,completed,paid",
    "confirmed": "cancelled,denied",
    "on time": "delayed,cancelled",
    "delayed": "on time,cancelled",
}
_TRANSIENT_STATES = ("pending", "active", "open", "confirmed", "delayed")
_STATUS_WORD = re.compile(rf"\b(?:{'|'.join(sorted(_STATE_BY_WORD, key=len, reverse=True))})\b")
_LINK = re.compile(
    r"(?:(?P<verb>\b(?:is|are|was|were|has|have|remains|shows)|'s)(?P<negation>\s+not|n't|\s+no longer)?"
    r"(?:\s+(?:been|currently|still|already|now|yet|successfully|marked|listed|showing|as|an?|status|of))*|[:(–—-])[\s\"'“]*$"
)
_FOLLOWING_NOUN = re.compile(
    r"\s+(?!(?:on|at|and|but|so|to|as|by|since|because|with|in|for|due|yet|status|right|now)\b)[a-z]"
)
_OTHER_SUBJECT = re.compile(r"\b(?:for|of|on|in|from|to|with)\s+(?:\S+\s+){0,2}#?$")


def detect_changed_statuses(evidence: Evidence, entries: Sequence[ReceiptEntry]) -> Iterator[Finding]:
    view = get_reply_view(evidence)
    has_status = any("status" in text or "state" in text for text in map(get_lower_text, view.sources))
    if not (has_status and _STATUS_WORD.search(view.lower_text)):
        return
    for statement in view.statements:
        for match in _STATUS_WORD.finditer(view.lower_text, statement.start, statement.end):
            if finding := _check_status(evidence, view, statement, match):
                yield finding


def _check_status(evidence: Evidence, view: ReplyView, statement: Statement, match: re.Match[str]) -> Finding | None:
    prefix = wording.get_clause_prefix(view, statement, match.start())
    link = _LINK.search(prefix)
    is_bare = not prefix.strip('" ') and "status" in statement.label.lower()
    if not (link or is_bare) or _FOLLOWING_NOUN.match(wording.get_suffix(view, statement, match.end())):
        return None
    records = _find_subject(view, statement, match.start() - len(prefix), prefix[: link.start()] if link else "status")
    fields = [field for record in records if (field := record.status)]
    if not fields or not wording.is_asserted(view, statement, match.start()):
        return None
    verb, is_negated = (link["verb"], bool(link["negation"])) if link else ("", False)
    if not _is_conflict(_STATE_BY_WORD[match[0]], verb, is_negated, fields) or is_outdated(evidence, fields[0]):
        return None
    if fields[0].value.lower() in wording.get_suffix(view, statement, match.end()):  # "It was open and is now closed".
        return None
    start = match.start() - (len(prefix) - link.start() if link and verb else 0)
    return wording.build_misread_finding(
        evidence,
        start,
        match.end(),
        f"says that {fields[0].record.display_name} is {'not ' if is_negated else ''}{match[0]}",
        f"has {wording.format_field(fields[0])} for it",
        [fields[0].span],
    )


def _is_conflict(state: str, verb: str, is_negated: bool, fields: list[Field]) -> bool:
    """Return whether "`verb` [not] `state`" conflicts with the versions of a status field, which are newest first."""
    states = [_classify_status(field.value) for field in fields]
    latest_states = {
        _classify_status(field.value) for field in fields if field.record.source is fields[0].record.source
    }
    if is_negated:
        return latest_states == {state} and verb not in ("was", "were")
    # "Was pending" and "has been approved" may describe a state before the recorded one.
    may_be_earlier = (
        state in states or state in _TRANSIENT_STATES or (states[0] == "cancelled" and state != "delivered")
    )
    if may_be_earlier and verb in ("was", "were", "has", "have"):
        return False
    return latest_states <= set(_CONFLICTS[state].split(","))


def _find_subject(view: ReplyView, statement: Statement, start: int, subject: str) -> list[Record]:
    """Return the versions of the record that is the grammatical `subject`, which starts at offset `start`."""
    mentions = [mention for mention in statement.mentions if start <= mention.start < start + len(subject)]
    if mentions:
        mention = next((item for item in mentions if not item.is_name), mentions[0])
        before = re.sub(r"status (?:of|for)", "", subject[: mention.start - start])
        after = re.sub(
            r"\([^()]*\)|\b(?:for|with|from|placed on) .*|'s|status|current\w*", "", subject[mention.end - start :]
        )
        is_subject = not _OTHER_SUBJECT.search(re.sub(r"with (?:the )?(?:id|number)", "", before))
        is_subject &= set(extract_stems(after)) <= mention.records[0].kind_stems
        return mention.records if is_subject else []
    words = re.sub(r"\b(?:current\w*|status|it|its|unfortunately|good news)\b", "", subject.rpartition(",")[2])
    stems = set(extract_stems(words))
    if not (stems or re.search(r"\b(?:it|status)\b", subject)):
        return []
    # "It" refers to the sentence before it, whose subject may be something else.
    if "status" not in subject and not stems and statement.previous and not statement.previous.mentions:
        return []
    if subjects := statement.subjects:
        is_unique = len({mention.text for mention in subjects if not mention.is_name}) < 2
        mention = next((item for item in subjects if not item.is_name), subjects[0])
        return mention.records if is_unique and stems <= mention.records[0].kind_stems else []
    return view.find_implied_records(stems) if len(stems) == 1 else []


def is_excluded_status(stated: str, recorded: str) -> bool:
    """Return whether a record with the status `recorded` cannot be described as `stated`."""
    state = _classify_status(stated)
    # "Pending" and "open" orders are often all those that are not finished.
    excluded = set(_CONFLICTS[state].split(",")) - {"shipped", "confirmed", "active", "approved"} if state else set()
    return _classify_status(recorded) in excluded


def _classify_status(value: str) -> str:
    return _STATE_BY_WORD.get(" ".join(split_key(re.sub(r"\(.*", "", value))), "")


def is_outdated(evidence: Evidence, field: Field) -> bool:
    """Return whether a later call took the record's ID, and so may have changed it without returning its status."""
    identifier = field.record.identifier.lstrip("#")
    later_sources = evidence.index.sources[field.record.source.position + 1 : evidence.visible_count]
    return any(source.origin is SourceOrigin.AGENT_INPUT and identifier in source.text for source in later_sources)
