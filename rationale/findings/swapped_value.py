"""Detect a value that the reply gives for one record, and that the results hold for another record or another key."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from rationale.evidence.collect import Evidence
from rationale.evidence.terms import MONEY_STEMS, extract_stems
from rationale.findings import wording
from rationale.findings.records import Field, Record, get_call_input, get_result_view, parse_value_keys, split_key
from rationale.findings.statements import Mention, ReplyView, Statement, get_reply_view
from rationale.grounding.entries import ReceiptEntry
from rationale.schemas import Finding, ValueStatus
from rationale.values.parser import ValueKey, ValueKind, parse_values

MAX_CLAIMS = 400
MAX_CLAIMS_PER_STATEMENT = 40
MAX_SUBJECTS = 12
MAX_VERSIONS = 12
MAX_MULTIPLE = 12
MIN_ID_LENGTH = 7
LABEL_WORD_COUNT = 7

# A value of these kinds says which field it is, so it needs no label.
_SELF_DESCRIBING_KINDS = frozenset({ValueKind.AMOUNT, ValueKind.DATE, ValueKind.TIME, ValueKind.EMAIL, ValueKind.PHONE})
_CODE_KIND = "code"
_TEXT_KIND = "text"
_GENERIC_STEMS = frozenset(extract_stems("id number no code info detail"))
_CODE = re.compile(r"\b[A-Z]{3,4}\b")
_DERIVED_VALUE = re.compile(
    r"\b(?:total|subtotal|sum|combined|together|differen|refund|extra|additional|more|less|cheaper|sav(?:e|ing)|fee|tax"
    r"|remain|left|owe|due|credit|discount|paid|pay|charge|than|before|after|by|until|under|over|between|within|budget"
    r"|origin[a]|previous|old|current|today|now|not|rather|next|connect|layover|return|one\b(?!-)|other|another|alternative)\w*|[=×+−]\s*\W?\d"
)
_TARGET_PREFIX = re.compile(r"(?:\b(?:to|for|with|into)|→|->)\s*(?:\w+\s+){0,2}#?$")
_ALTERNATIVES = re.compile(r"\b(?:options|alternatives|variants|choices|others|following)\b.*:\W*$")
_SENTENCE_SUBJECT = re.compile(r"\s*(?:the|an?|your|our|we|i|there)\b(?:'\w+)?((?:\s+(?!is\b|was\b)[a-z-]+){1,3})")
_IDENTIFIER_LINK = re.compile(r"(?:'s)? +(?:[a-z]+ )?(?:reference|ref|id|number|code)(?: is|:)[ #]+")
_LABEL_BOUNDARY = re.compile(r"[,;|()\d]")


class _Claim(NamedTuple):
    start: int
    end: int
    kind: str
    keys: frozenset[ValueKey]


def detect_swapped_values(evidence: Evidence, entries: Sequence[ReceiptEntry]) -> Iterator[Finding]:
    view = get_reply_view(evidence)
    if view.mentions:
        yield from _SwapSearch(evidence, view, entries).iter_findings()
        yield from _iter_swapped_identifiers(evidence, view)


def _iter_swapped_identifiers(evidence: Evidence, view: ReplyView) -> Iterator[Finding]:
    """Check "your Macbeth reference is B7" where B7 is the ID of another entry of the same list."""
    for name, given in pairwise(view.mentions):
        if not name.is_name or given.is_name or not _IDENTIFIER_LINK.fullmatch(view.lower_text, name.end, given.start):
            continue
        record, other = name.records[0], given.records[0]
        fields = [field for entry in (record, other) for field in entry.fields if field.value == entry.identifier]
        is_sibling = record.container and record.container is other.container and len(fields) == 2
        if not is_sibling or any(
            name.text.lower() in entry.source.text[entry.node.start : entry.node.end].lower() for entry in given.records
        ):
            continue
        statement = view.find_statement(given.start)
        if statement and wording.is_asserted(view, statement, given.start):
            claim = f"gives {wording.quote_reply(view, given.start, given.end)} for {name.text}"
            holder_name = other.name or "another entry"
            fact = f"has {wording.format_field(fields[0])} for it. The stated value is that of {holder_name}"
            yield wording.build_misread_finding(
                evidence, given.start, given.end, claim, fact, [field.span for field in fields]
            )


class _SwapSearch:
    def __init__(self, evidence: Evidence, view: ReplyView, entries: Sequence[ReceiptEntry]) -> None:
        self._evidence, self._view = evidence, view
        # The ID of an entry or of a top-level record names a subject, and is not a value of another one.
        subject_ends = {
            mention.end for mention in view.mentions if mention.records[0].container or not mention.records[0].parent
        }
        # A value that is nowhere in the evidence is the receipt's to report, and a computed amount is not a field.
        self._claims = [
            _Claim(entry.claim.start, entry.claim.end, entry.claim.kind, frozenset(entry.claim.keys))
            for entry in entries
            if entry.status != ValueStatus.UNSUPPORTED
            and not (entry.status == ValueStatus.COMPUTED and entry.claim.kind == ValueKind.AMOUNT)
            and entry.claim.kind != ValueKind.DAY
            and entry.claim.end not in subject_ends
        ]
        self._claims += [
            _Claim(*match.span(), _CODE_KIND, parse_value_keys(match[0])) for match in _CODE.finditer(view.text)
        ]
        self._claims.sort()

    def iter_findings(self) -> Iterator[Finding]:
        for statement, claim, owner in self._owned_claims:
            if _has_value(owner, claim):
                conflict = self._find_wrong_key(statement, claim, owner)
            else:
                conflict = self._find_other_record(statement, claim, owner)
            if conflict and not self._has_other_explanation(statement, claim, owner, *conflict):
                yield self._build_finding(claim, owner, *conflict)

    @cached_property
    def _owned_claims(self) -> list[tuple[Statement, _Claim, Mention]]:
        owned_claims: list[tuple[Statement, _Claim, Mention]] = []
        for statement in self._view.statements:
            if 0 < len(statement.subjects) <= MAX_SUBJECTS and len(owned_claims) < MAX_CLAIMS:
                claims = self._list_claims(statement)
                owned_claims += [
                    (statement, claim, owner)
                    for claim in claims[:MAX_CLAIMS_PER_STATEMENT]
                    if (owner := _find_owner(statement, claim, claims))
                ]
        return owned_claims

    def _list_claims(self, statement: Statement) -> list[_Claim]:
        first, last = (bisect_left(self._claims, (offset,)) for offset in (statement.start, statement.end))
        if (claims := self._claims[first:last]) or statement.mentions:
            return claims
        # A labelled text, as in "Colour: blue", is a claim too.
        text = self._view.get_lower_text(statement).rpartition(":")[2].rstrip('." ')
        value = text.lstrip('" ')
        if not (statement.label and value) or value in ("yes", "no", "none", "true", "false", "null"):
            return []
        start = self._view.lower_text.rfind(value, statement.start, statement.end)
        return [_Claim(start, start + len(value), _TEXT_KIND, frozenset({("text", value)}))]

    def _extract_label_stems(self, statement: Statement, claim: _Claim) -> set[str]:
        prefix = wording.get_prefix(self._view, statement, claim.start).rstrip("(# ")
        for mention in statement.mentions[:MAX_VERSIONS]:
            prefix = prefix.replace(mention.text.lower(), " ")
        suffix = wording.get_suffix(self._view, statement, claim.end)
        words = _LABEL_BOUNDARY.split(prefix)[-1].split()[-LABEL_WORD_COUNT:]
        if claim.kind == ValueKind.COUNT:  # The counted noun is the label.
            return set(extract_stems(" ".join(_LABEL_BOUNDARY.split(suffix)[0].split()[:1])))
        if not statement.mentions or ":" not in prefix:
            words.extend(split_key(statement.label))
        return set(extract_stems(" ".join(words)))

    def _find_other_record(self, statement: Statement, claim: _Claim, owner: Mention) -> tuple[Field, Field] | None:
        """Return a field of `owner` that the claim is about, and the same field of a record that has its value."""
        label_stems = self._extract_label_stems(statement, claim)
        own_fields = {
            _get_path(field): field
            for record in reversed(owner.records[:MAX_VERSIONS])
            for field in reversed(record.nested_fields)
            if _is_claim_about(claim, label_stems, field, record)
            and not (field.value == field.record.identifier and (field.record is record or field.record.container))
        }
        for field in sorted(own_fields.values(), key=lambda field: -_count_label_matches(label_stems, field)):
            if (other := self._find_peer_field(field, claim)) and not self._is_stated(field, owner, claim.kind):
                return field, other
        return None

    def _find_peer_field(self, field: Field, claim: _Claim) -> Field | None:
        """Return the same field of a record of the same kind that has the claim's value."""
        for source in (source for source in self._view.sources if field.key in source.text):
            for other in get_result_view(source).find_fields(field.key, claim.keys):
                if _get_path(other) == _get_path(field) and _are_peers(field.record, other.record):
                    return other
        return None

    def _find_wrong_key(self, statement: Statement, claim: _Claim, owner: Mention) -> tuple[Field, Field] | None:
        """Return the field that the claim's label names, and a sibling field that has the claim's value instead."""
        if claim.kind not in _SELF_DESCRIBING_KINDS or not statement.label or len(self._list_claims(statement)) > 1:
            return None
        label_stems = self._extract_label_stems(statement, claim)
        fields = [
            field
            for record in owner.records[:MAX_VERSIONS]
            for field in record.nested_fields
            if _has_kind(field, claim)
        ]
        holders = [field for field in fields if not claim.keys.isdisjoint(field.keys)]
        holder_score = max((_count_label_matches(label_stems, field) for field in holders), default=0)
        for holder in holders:
            for field in holder.record.fields:
                is_named = field in fields and _count_label_matches(label_stems, field) > holder_score
                if is_named and all(_matches_any(stem, _get_path_stems(field)) for stem in label_stems):
                    return field, holder
        return None

    def _is_stated(self, field: Field, owner: Mention, kind: str) -> bool:
        """Return whether the reply also gives the right value of `field`, so that the claim is about something else."""
        return any(
            other_owner is owner and not claim.keys.isdisjoint(field.keys)
            for _, claim, other_owner in self._owned_claims
            if {claim.kind, kind} != {ValueKind.DATE, ValueKind.TIME}  # A timestamp holds both.
        )

    def _has_other_explanation(
        self, statement: Statement, claim: _Claim, owner: Mention, field: Field, other: Field
    ) -> bool:
        view = self._view
        start = owner.end if statement.start <= owner.start < claim.start else statement.start
        prefix = view.lower_text[max(start, claim.start - wording.MAX_CONTEXT_LENGTH) : claim.start]
        nearby_text = f"{statement.label.lower()} {prefix[-60:]} {view.lower_text[claim.end : statement.end][:14]}"
        path_stems = _get_path_stems(field)
        if any(path_stems.isdisjoint(extract_stems(word)) for word in _DERIVED_VALUE.findall(nearby_text)):
            return True
        # A small number is in many fields by chance, so it must stand next to its record, as a plain fact.
        if (
            claim.kind in (ValueKind.COUNT, ValueKind.NUMBER)
            and claim.end - claim.start < MIN_ID_LENGTH
            and not (
                (statement.label or owner in statement.mentions) and wording.is_asserted(view, statement, claim.start)
            )
        ):
            return True
        if _is_about_other_subject(view, statement, claim, owner, field, other) or self._is_change_requested(field):
            return True
        if wording.is_attributed(view, statement, claim.start) or self._is_proposed(statement, claim, owner):
            return True
        if other.record is field.record:
            return False
        return (
            self._is_in_context(statement, claim, owner, field)
            or _belongs_to_other_subject(statement, claim, owner, field)
            or _is_computed(statement, claim, owner, field)
        )

    def _is_proposed(self, statement: Statement, claim: _Claim, owner: Mention) -> bool:
        """Return whether the claim may be the value that `owner` is to have after a change."""
        view, is_below_owner = self._view, True
        for scope in statement.iter_scopes():
            text = f"{scope.label.lower()} {wording.get_prefix(view, scope, min(scope.end, claim.start))}"
            if owner in scope.mentions:
                is_below_owner = False
                # In "change it to X, which costs $5", X is the target and keeps its values.
                # An entry of a catalogue is a target too, because a user can choose it and cannot change it.
                is_choice = any(record.availability for record in owner.records)
                if is_choice or _TARGET_PREFIX.search(wording.get_prefix(view, scope, owner.start)):
                    return bool(wording.CHANGE.search(view.lower_text, owner.end, min(scope.end, claim.start)))
            if wording.CHANGE.search(text) and (is_below_owner or owner in scope.mentions or self._is_requested(claim)):
                return True
        return False

    def _is_change_requested(self, field: Field) -> bool:
        """Return whether the user asked to change this field, so that the reply may give its future value."""
        stems = _get_path_stems(field) - field.record.owner.kind_stems - MONEY_STEMS
        requests = (
            text[match.end() :][:40] for text in self._view.user_texts[:3] for match in wording.CHANGE.finditer(text)
        )
        return not field.record.owner.availability and any(stems.intersection(extract_stems(text)) for text in requests)

    def _is_requested(self, claim: _Claim) -> bool:
        return any(not claim.keys.isdisjoint(_parse_text_keys(text)) for text in self._view.user_texts[:3])

    def _is_in_context(self, statement: Statement, claim: _Claim, owner: Mention, field: Field) -> bool:
        """Return whether the value belongs to the call that returned `owner`, or to its parents."""
        for record in owner.records[:MAX_VERSIONS]:
            keys = {key for parent in record.iter_ancestors() for other in parent.fields for key in other.keys}
            # A search by date may omit the date from its records. A record's own value overrides its context.
            if field.key not in {other.key for other in record.nested_fields if not other.is_null}:
                keys |= _parse_text_keys(get_call_input(self._evidence, record.source))
            elif _is_adjacent(statement, owner, field):
                continue
            if not claim.keys.isdisjoint(keys):
                return True
        return False

    def _build_finding(self, claim: _Claim, owner: Mention, field: Field, other: Field) -> Finding:
        records = (other.record, *other.record.iter_ancestors())
        holder_name = next((record for record in records if record.identifier or record.name), records[0]).display_name
        return wording.build_misread_finding(
            self._evidence,
            claim.start,
            claim.end,
            f"gives {wording.quote_reply(self._view, claim.start, claim.end)} for {owner.text}",
            f"has {wording.format_field(field)} for it. The stated value is "
            + (f"its {other.display_name}" if other.record is field.record else f"that of {holder_name}"),
            [field.span, other.span],
        )


def _find_owner(statement: Statement, claim: _Claim, claims: list[_Claim]) -> Mention | None:
    """Return the mention that the claim describes, or None if the order of the words leaves that open."""
    for scope in statement.iter_scopes():
        mentions = [
            mention for mention in scope.mentions if not (mention.start < claim.end and claim.start < mention.end)
        ]
        mentions = [mention for mention in mentions if not any(_is_alias(mention, other) for other in mentions)]
        if len({mention.text for mention in mentions}) == 1:
            return mentions[0]
        if mentions and scope is not statement:
            return min(
                reversed(mentions), key=lambda mention: mention.is_name
            )  # `_belongs_to_other_subject` accepts the rest.
        if mentions:
            # Accept only the alternating order "A costs 1, B costs 2", and not "A and B cost 2 and 1".
            offsets = [other.start for other in claims if other.kind == claim.kind]
            indexes = [bisect_left(offsets, mention.start) for mention in mentions]
            is_alternating = indexes[0] == 0 and all(a < b for a, b in pairwise([*indexes, len(offsets)]))
            preceding = [mention for mention in mentions if mention.start < claim.start]
            if preceding and (is_alternating or not any(_has_value(mention, claim) for mention in mentions)):
                return preceding[-1]
            return None
    return None


def _is_about_other_subject(
    view: ReplyView, statement: Statement, claim: _Claim, owner: Mention, field: Field, other: Field
) -> bool:
    """Return whether the words between `owner` and the claim bring in a subject that has no ID or name."""
    scopes = list(takewhile(lambda scope: owner not in scope.mentions, statement.iter_scopes()))
    text = " ".join(view.get_lower_text(scope) for scope in scopes or [statement])
    # "Red, large: $24" describes the record that has the value.
    own_values = {item.value for record in owner.records[:MAX_VERSIONS] for item in record.attributes}
    holder = other.record.owner
    own_values |= {other.value, holder.identifier, holder.name}
    for item in holder.attributes:
        is_word = not item.is_null and (item.value.islower() or item.value.istitle() or item.record is not holder)
        is_descriptive = is_word and item.value not in own_values and item.boolean is None and item.node.number is None
        if is_descriptive and re.search(rf"(?<!\w){re.escape(item.value.lower())}(?!\w)", text):
            return True
    if not scopes:
        return False
    if any(
        _ALTERNATIVES.search(view.lower_text, max(scope.start, owner.end), scope.end)
        for scope in islice(statement.iter_scopes(), 1, len(scopes) + 1)
    ):
        return True
    # A sentence continues its subject only with a pronoun or the field's name: "It costs", "The price is".
    subject = _SENTENCE_SUBJECT.match(wording.get_prefix(view, statement, claim.start))
    stems = set(extract_stems(subject[1])) - MONEY_STEMS - field.record.owner.kind_stems if subject else set()
    return not all(_matches_any(stem, _get_path_stems(field)) for stem in stems)


def _is_adjacent(statement: Statement, owner: Mention, field: Field) -> bool:
    """Return whether `field` is the owner's own, and the statement or its row, object or list item names the owner."""
    return field.record in owner.records and any(
        scope and owner in scope.mentions for scope in (statement, statement.parent)
    )


def _belongs_to_other_subject(statement: Statement, claim: _Claim, owner: Mention, field: Field) -> bool:
    """Return whether the value is that of a joint subject, or of an enclosing subject of another kind."""
    owner_keys, is_adjacent = {record.field_keys for record in owner.records}, _is_adjacent(statement, owner, field)
    for scope in statement.iter_scopes():
        for mention in scope.mentions:
            if (
                mention.start <= claim.start < mention.end
                or _is_alias(mention, owner)
                or not _has_value(mention, claim)
            ):
                continue
            is_joint = scope is not statement and scope.mentions is statement.subjects
            is_other_kind = all(record.field_keys not in owner_keys for record in mention.records)
            if is_joint or (is_other_kind and (scope is statement or not is_adjacent)):
                return True
    return False


def _are_peers(record: Record, other: Record) -> bool:
    """Return whether two records are of one kind. An appointment and a free slot both have a time, but are not."""
    return record.field_keys == other.field_keys or not record.kind_stems.isdisjoint(other.kind_stems)


def _has_value(mention: Mention, claim: _Claim) -> bool:
    return any(not claim.keys.isdisjoint(record.value_keys) for record in mention.records[:MAX_VERSIONS])


def _is_alias(name: Mention, mention: Mention) -> bool:
    """Return whether `name` only names the record, or the parent of the record, that `mention` identifies by ID."""
    return (
        name.is_name
        and not mention.is_name
        and any(record in name.records or record.parent in name.records for record in mention.records[:MAX_VERSIONS])
    )


def _is_computed(statement: Statement, claim: _Claim, owner: Mention, field: Field) -> bool:
    """Return whether an amount is a multiple of the owner's own, or the sum over the named records."""
    if claim.kind != ValueKind.AMOUNT:
        return False
    numbers = [
        [number for other in record.nested_fields if other.key == field.key for number in _list_numbers(other.keys)]
        for record in (owner.records[0], *(mention.records[0] for mention in statement.subjects))
    ]
    totals = {*numbers[0], sum(numbers[0]), sum(map(sum, numbers[1:]))}
    return any(total * factor in _list_numbers(claim.keys) for total in totals for factor in range(1, MAX_MULTIPLE))


def _list_numbers(keys: frozenset[ValueKey]) -> list[Decimal]:
    return [value for name, value in keys if name == "number"]


@lru_cache(maxsize=64)
def _parse_text_keys(text: str) -> frozenset[ValueKey]:
    text = text[:2_000]
    word_keys = {("text", word) for word in re.findall(r"\w+", text.lower())}
    return frozenset(word_keys | {key for value in parse_values(text) for key in value.keys})


def _get_path(field: Field) -> tuple[str, str]:
    """Return the key of `field`, after that of its object unless the object is a record of its own."""
    record = field.record
    return "" if record.container or record.name == record.node.key else record.node.key, field.key


def _get_path_stems(field: Field) -> frozenset[str]:
    return _extract_path_stems(_get_path(field))


@lru_cache(maxsize=4_096)
def _extract_path_stems(path: tuple[str, str]) -> frozenset[str]:
    stems = frozenset(extract_stems(" ".join(split_key(" ".join(path))))) - _GENERIC_STEMS
    return stems | {"birth", "born"} if "dob" in stems else stems


def _matches_any(stem: str, stems: frozenset[str]) -> bool:
    """Return whether `stem` is in `stems`, allowing for abbreviations such as "dep" and "arr"."""
    return stem in _GENERIC_STEMS or any(
        other == stem or (min(len(stem), len(other)) > 2 and (other.startswith(stem) or stem.startswith(other)))
        for other in stems
    )


def _count_label_matches(label_stems: set[str], field: Field) -> int:
    return sum(_matches_any(stem, _get_path_stems(field)) for stem in label_stems - _GENERIC_STEMS)


def _has_kind(field: Field, claim: _Claim) -> bool:
    return not _get_key_names(claim.keys).isdisjoint(_get_key_names(field.keys))


@lru_cache(maxsize=4_096)
def _get_key_names(keys: frozenset[ValueKey]) -> frozenset[str]:
    return frozenset(name for name, _ in keys)


def _is_claim_about(claim: _Claim, label_stems: set[str], field: Field, record: Record) -> bool:
    """Return whether the claim can be a value of `field`, by its kind and its label."""
    if not _has_kind(field, claim):
        return False
    if claim.kind in (ValueKind.COUNT, ValueKind.NUMBER) and " " in field.value:  # The 4 of "Suite 4".
        return False
    if claim.kind == _TEXT_KIND:
        return bool(label_stems) and all(_matches_any(stem, _get_path_stems(field)) for stem in label_stems)
    if claim.kind == _CODE_KIND:
        return bool(_CODE.fullmatch(field.value))
    if _count_label_matches(label_stems, field):
        return True
    is_money = not MONEY_STEMS.isdisjoint(_get_path_stems(field))
    is_plausible = is_money if claim.kind == ValueKind.AMOUNT else claim.kind in _SELF_DESCRIBING_KINDS
    return is_plausible and field in record.attributes
