"""Detect an unavailable record that the reply offers, and an available one that it calls unavailable."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rationale.evidence.collect import Evidence
from rationale.evidence.sources import EvidenceSource
from rationale.findings import wording
from rationale.findings.descriptions import find_described_records, index_descriptions
from rationale.findings.records import Field, cache_on_source, get_call_input, get_lower_text, get_result_view
from rationale.findings.statements import Mention, ReplyView, Statement, get_reply_view
from rationale.grounding.entries import ReceiptEntry
from rationale.schemas import Finding

MAX_STATEMENTS = 200
MAX_PEERS = 10
MAX_DESCRIBED_RECORDS = 200

_UNAVAILABLE_PHRASE = (
    r"(?:unavailable|(?:not|n't|no longer)\s+(?:currently\s+)?(?:available|in stock)"
    r"|out of stock|sold out|fully booked)"
)
_CALLED_UNAVAILABLE = re.compile(
    rf"{_UNAVAILABLE_PHRASE}(?=\s*(?:right now|at the moment|at this time|currently|anymore)?\s*(?:[.,;!)|\"]|(?m:$)))"
)
_COPULA = re.compile(
    r"(?:\([^()]*\)|[\s\"):–—(-]|\b(?:is|are|currently|now|unfortunately|status|availability|also)\b|is$)*"
)
_UNAVAILABILITY = re.compile(
    rf"{_UNAVAILABLE_PHRASE}|\b(?:taken|(?:already|is|are) booked|(?:is|are) full|closed|discontinued|backorder\w*"
    r"|back in stock|restock\w*|waitlist\w*|unfortunately|except|false|excluded?)\b"
    r"|[❌✗✘]|~~|(?:available|stock|availability)\W+(?:no|0)\b"
    r"|(?:\b(?:no|not|cannot|none|neither)|n't)\b[^.;|\n]{0,40}"
    r"\b(?:availab|stock|offer|book|seats|open|order|possible)"
    r"|\b0 (?:left|in stock|available)"
)
_OFFER = re.compile(
    r"\b(?:availab|in stock|on sale|option|offer|choose|choice|pick|select|recommend|suggest|alternativ|opening"
    r"|would you like|proceed|confirm|book|reserv|propos|can (?:get|have|do|order|exchange|switch)|how about"
    r"|cheapest|prefer)"
)
_OWNED_PREFIX = re.compile(
    r"\b(?:your|current|original|old|from|instead of|asked (?:about|for)|requested|alternatives? (?:to|for))"
    r"\s+(?:\S+\s+){0,3}\W*$|(?:^\W*(?:for|regarding)|\b(?:return|replace|exchange|swap))\s+(?:the\s+)?(?:\w+\s+)?\W*$"
)
_UNAVAILABLE_HINT = re.compile(
    r"false|unavailable|not.available|out.of.stock|sold.out|fully.booked|no\b|(?:stock|able|tory|left|remaining)\w*\W+0\b"
)
_INQUIRY = re.compile(r"\b(?:if|whether|check\w*|was|were)\b")


def detect_wrong_availability(evidence: Evidence, entries: Sequence[ReceiptEntry]) -> Iterator[Finding]:
    view = get_reply_view(evidence)
    sources = [source for source in view.sources if _may_have_availability(source)]
    has_denial = sources and _CALLED_UNAVAILABLE.search(view.lower_text)
    if not (has_denial or any(map(_may_have_unavailable_record, sources))):
        return
    records = [record for source in sources[:5] for record in get_result_view(source).records if record.availability]
    descriptions = index_descriptions(records[:MAX_DESCRIBED_RECORDS])
    reported_fields = set()
    for statement in view.statements[:MAX_STATEMENTS]:
        mentions = [mention for mention in statement.mentions if any(record.availability for record in mention.records)]
        is_resolved = any(_find_latest_availability(evidence, mention) for mention in mentions)
        if not (is_resolved or any(not mention.is_name for mention in statement.subjects)):
            mentions = find_described_records(view, statement, descriptions, entries)
        for mention in mentions:
            if not (availability := _find_latest_availability(evidence, mention)) or availability[1] in reported_fields:
                continue
            is_available, field = availability
            if is_available and has_denial and _is_called_unavailable(view, statement, mention):
                claim = f"says that {mention.text} is unavailable"
            elif not is_available and _is_offered(view, statement, mention):
                claim = f"offers {mention.text}"
            else:
                continue
            reported_fields.add(field)
            fact = f"has {wording.format_field(field)} for it"
            yield wording.build_misread_finding(evidence, statement.start, statement.end, claim, fact, [field.span])


@cache_on_source
def _may_have_availability(source: EvidenceSource) -> bool:
    return any(
        word in get_lower_text(source)
        for word in ("availab", "stock", "sold", "bookable", "inventory", "open", "left", "remaining", "booked")
    )


@cache_on_source
def _may_have_unavailable_record(source: EvidenceSource) -> bool:
    return bool(_UNAVAILABLE_HINT.search(get_lower_text(source)))


def _find_latest_availability(evidence: Evidence, mention: Mention) -> tuple[bool, Field] | None:
    """Return the newest availability of `mention`, unless the same tool gave another answer to another question."""
    answers: dict[str, list[tuple[bool, Field]]] = defaultdict(list)
    versions = [(record.source, record.availability) for record in mention.records if record.availability]
    sources_by_input: dict[str, EvidenceSource] = {}
    for source, availability in versions:
        call_input = get_call_input(evidence, source)
        if source.label == versions[0][0].label and sources_by_input.setdefault(call_input, source) is source:
            answers[call_input].append(availability)
    latest = [availability for group in answers.values() for availability in group]
    return latest[0] if len({is_available for is_available, _ in latest}) == 1 else None


def _iter_related_statements(view: ReplyView, statement: Statement) -> Iterator[Statement]:
    """Yield `statement` and those that continue it without naming another record."""
    yield statement
    for other in view.statements[:MAX_STATEMENTS]:
        if other is not statement and not other.mentions:
            is_sibling = other.parent is statement.parent and other.subjects == statement.mentions != []
            if is_sibling or statement in other.iter_scopes():
                yield other


def _is_called_unavailable(view: ReplyView, statement: Statement, mention: Mention) -> bool:
    for other in _iter_related_statements(view, statement):
        start = mention.end if other is statement else other.start
        if match := _CALLED_UNAVAILABLE.search(view.lower_text, start, other.end):
            link = re.sub(r"^\s*(?:it|this one|that one)\b", "", view.lower_text[start : match.start()])
            if mention.is_name:
                link = re.sub(r"^\s*(?:\w+\s+){0,2}?(?=is\b|is$)", "", link)
            has_other_label = (
                other is not statement and other.label and not re.search("(?i)stat|avail|stock", other.label)
            )
            is_qualified = re.search(
                r"\b(?:on|for|in|at)\s+(?:\S+\s+){0,3}$", wording.get_prefix(view, statement, mention.start)
            )
            if _COPULA.fullmatch(link[:120]) and not has_other_label and (mention.is_name or not is_qualified):
                return wording.is_asserted(view, other, match.start())
    return False


def _is_held(view: ReplyView, mention: Mention) -> bool:
    """Return whether the record also occurs outside a catalogue, as an order's item or as a booking's `room_id`."""
    identifier, sources = mention.records[0].identifier, {record.source for record in mention.records}
    has_reference = (
        mention.is_name and identifier and any(identifier in source.text for source in set(view.sources) - sources)
    )
    return bool(has_reference) or not all(record.availability for record in mention.records)


def _is_offered(view: ReplyView, statement: Statement, mention: Mention) -> bool:
    """Return whether the reply presents `mention` as a choice, and nowhere says that it is unavailable."""
    prefix = wording.get_clause_prefix(view, statement, mention.start)
    clause = prefix + wording.get_clause_suffix(view, statement, mention.start)
    peers = [
        other
        for other in view.statements[:MAX_STATEMENTS]
        if other is statement or any(item.text == mention.text for item in other.mentions)
    ]
    for peer in peers[:MAX_PEERS]:
        scopes = [scope for scope in peer.iter_scopes() if not scope.mentions or scope.parent is not peer.parent]
        for other in (*_iter_related_statements(view, peer), *scopes):
            text = f"{other.label.lower()} {view.get_lower_text(other)}"
            if other is statement and len(statement.mentions) > 1:
                text = clause
            is_other_row = other is not peer and other.mentions and other.text.startswith("|")
            if not is_other_row and _UNAVAILABILITY.search(text):
                return False
    if wording.is_attributed(view, statement, mention.start) or _INQUIRY.search(prefix):
        return False
    # A record that the user already holds is mentioned for other reasons than to offer it.
    if _OWNED_PREFIX.search(prefix) or _is_held(view, mention):
        return len(statement.mentions) < 2 and bool(re.search(r"\bis\s+(?:\w+\s+)?(?:available|in stock)\b", clause))
    # A sentence must make the offer itself. An entry of a list or a table is offered by the text around it.
    if _is_sentence(statement):
        return bool(_OFFER.search(clause)) or _is_offered_by_pronoun(view, statement)
    if mention.is_name:
        return any(_OFFER.search(view.get_lower_text(scope)) for scope in statement.iter_scopes())
    return bool(_OFFER.search(view.lower_text))


def _is_sentence(statement: Statement) -> bool:
    return not (statement.label or statement.parent) and statement.text.rstrip("*").endswith((".", "!", "?"))


def _is_offered_by_pronoun(view: ReplyView, statement: Statement) -> bool:
    """Return whether the next sentence offers the only record of `statement`, as in "Shall I book it?"."""
    following = view.find_statement(statement.end)
    if not following or following.mentions or len({mention.text for mention in statement.mentions}) > 1:
        return False
    text = view.get_lower_text(following)
    return bool(_OFFER.search(text) and re.search(r"\b(?:it|this|that|proceed)\b", text))
