"""Find and rank the occurrences of a claim in the evidence."""

import re
from collections.abc import Collection
from functools import lru_cache, partial
from operator import attrgetter

from rationale.evidence.collect import Evidence
from rationale.evidence.index import EvidenceHit
from rationale.evidence.outline import OutlineNode
from rationale.evidence.sources import SourceOrigin, TextSpan
from rationale.evidence.terms import MONEY_STEMS, extract_stems, normalize_word
from rationale.grounding.claims import extract_nearby_stems
from rationale.values.parser import NUMERIC_KINDS, ParsedValue, ValueKey, ValueKind

MAX_FIELD_LENGTH = 30

_CURRENT_DATETIME_PREFIX = re.compile(
    r"(?i)(?:today(?:['’]s date| is|\W*:)|current[ _](?:\w+ )?(?:date|time)|\bnow\b|(?:\A|\n)(?:date|fecha|datum):"
    r"|hoy es|fecha (?:actual|de hoy)|heute ist|aujourd|hoje é|oggi è)[^.\n]{0,35}\Z"
)
_ENGLISH_WORD = re.compile(r"(?i)\b(?:the|is|are|you|your|and|for|of|to|costs?)\b")
_SENTENCE_BOUNDARY = re.compile(r"\n|[.!?] ")
_GENERIC_PRICE_STEMS = frozenset(extract_stems("price cost fee amount total charge dollar euro"))
_BACKGROUND_ORIGINS = (SourceOrigin.EARLIER_PROMPT, SourceOrigin.CONTEXT)


def find_claim_hits(claim: ParsedValue, evidence: Evidence) -> list[EvidenceHit]:
    """Return the occurrences of `claim` in `evidence`, earliest first.

    Background sources (earlier prompts and context) are returned only if no other source contains the value.
    """
    hits = [
        hit for key in claim.keys for hit in evidence.find_hits(key, partial(_is_compatible_hit, key=key, claim=claim))
    ]
    if all(hit.source.origin is SourceOrigin.AGENT_INPUT for hit in hits[:1]):
        hits += _find_alternative_form_hits(claim, evidence)
    if claim.year and not _is_plausible_year(claim.year, evidence):
        return []
    hits = [hit for hit in hits if hit.source.origin not in _BACKGROUND_ORIGINS] or hits
    if claim.kind not in NUMERIC_KINDS and not any(hit.source.is_external for hit in hits[:1]):
        hits += [hit for hit in evidence.find_hits(claim.keys[0]) if hit.source.origin in _BACKGROUND_ORIGINS]
    if claim.kind in (ValueKind.DATE, ValueKind.TIME) and hits and is_current_datetime(hits[0]):
        hits = [hit for hit in hits[1:] if hit.source.is_external] or hits
    return sorted(hits, key=attrgetter("position"))


def score_hits(
    hits: list[EvidenceHit], claim: ParsedValue, reply: str, named_nodes: Collection[OutlineNode]
) -> list[float]:
    """Score each of `hits` by how likely it is the source of `claim` and not an unrelated equal value."""
    claim_stems = extract_nearby_stems(claim, reply)
    return [_score_hit(hit, claim, reply, claim_stems, named_nodes) for hit in hits]


@lru_cache(maxsize=1024)
def _extract_path_stems(path: str) -> frozenset[str]:
    return frozenset(extract_stems(path))


def _score_hit(
    hit: EvidenceHit, claim: ParsedValue, reply: str, claim_stems: set[str], named_nodes: Collection[OutlineNode]
) -> float:
    """Add points for shared nearby stems, a matching unit, a shared prompt topic and a record in `named_nodes`."""
    leaf = hit.source.outline.find_leaf(hit.value.start)
    is_field = leaf is not None and leaf.end - leaf.start < MAX_FIELD_LENGTH
    hit_stems = (
        _extract_path_stems(leaf.path) if leaf and is_field else extract_nearby_stems(hit.value, hit.source.text)
    )
    score: float = min(2, len(hit_stems & claim_stems))
    if claim.kind == ValueKind.AMOUNT and (hit.value.kind == ValueKind.AMOUNT or not MONEY_STEMS.isdisjoint(hit_stems)):
        score += 1 if score or hit.source.type != "prompt" else 0.5
    elif claim.kind in NUMERIC_KINDS and claim.unit and normalize_word(claim.unit) == normalize_word(hit.value.unit):
        score += 1
    if hit.source.type == "prompt" and claim.kind in (ValueKind.AMOUNT, ValueKind.PERCENTAGE):
        score += min(4, len(_extract_span_topic(hit.span) & _extract_claim_topic(claim, reply))) / 4
    while leaf and (score or claim.kind == ValueKind.TIME):
        if leaf in named_nodes:
            return score + 2
        leaf = leaf.parent
    return score


def has_same_topic(span: TextSpan, claim: ParsedValue, evidence: Evidence) -> bool:
    """Return whether the sentence at `span` shares a topic stem with the claim's sentence or the user's question.

    Stems cannot be compared across languages, so the result is True if only one of the texts is English.
    """
    reply = evidence.reply.content
    if _is_english(span.source.text) != _is_english(reply):
        return True
    question_stems = (
        stem
        for source in evidence.turn_sources
        if source.origin is SourceOrigin.PERSON
        for stem in extract_stems(source.text[:2000])
    )
    return not _extract_span_topic(span).isdisjoint({*_extract_claim_topic(claim, reply), *question_stems})


def _extract_span_topic(span: TextSpan) -> set[str]:
    return _extract_topic_stems(f"{span.source.label} {_extract_sentence(span.source.text, span.start)}")


def _extract_claim_topic(claim: ParsedValue, reply: str) -> set[str]:
    return _extract_topic_stems(_extract_sentence(reply, claim.start))


def _extract_sentence(text: str, offset: int) -> str:
    return (
        _SENTENCE_BOUNDARY.split(text[max(0, offset - 250) : offset])[-1]
        + _SENTENCE_BOUNDARY.split(text[offset : offset + 100])[0]
    )


def _extract_topic_stems(text: str) -> set[str]:
    return {stem for stem in extract_stems(text) if stem.isalpha()} - _GENERIC_PRICE_STEMS


def _is_english(text: str) -> bool:
    return bool(_ENGLISH_WORD.search(text, 0, 2000))


def is_current_datetime(hit: EvidenceHit) -> bool:
    """Return whether the source of `hit` presents it as the current date or time."""
    return bool(_CURRENT_DATETIME_PREFIX.search(hit.source.text, max(0, hit.value.start - 55), hit.value.start))


def _is_compatible_hit(hit: EvidenceHit, key: ValueKey, claim: ParsedValue) -> bool:
    """Return whether `hit`, which shares `key` with `claim`, also has a compatible year, kind and unit."""
    value = hit.value
    if key[0] == "date":
        return not (claim.year and value.year and claim.year != value.year)
    # "1,500 kg" may have a decimal comma, but "1,000" is not 1 and "$1,500" is not 1.5.
    is_decimal_reading = key[0] == "number" and claim.kind in NUMERIC_KINDS and key[1] * 1000 == claim.number != 0
    if is_decimal_reading and claim.resolution == 1 and (claim.unit == "$" or not key[1] % 1):
        return False
    if key[0] == "year":  # 2024-25 is not in 2025-26.
        return not (claim.get_key_values("years") and value.get_key_values("years"))
    if (
        key[0] != "number"
        or value.kind in (ValueKind.NUMBER, ValueKind.ID)
        or claim.kind in (ValueKind.NUMBER, ValueKind.COUNT)
    ):
        return True
    if value.kind == ValueKind.COUNT:  # "Pay 50 upfront" may be money; "50 seats" is not.
        return claim.kind != ValueKind.AMOUNT or not value.unit.endswith("s")
    if value.kind == claim.kind:
        return value.unit == claim.unit or not {value.unit, claim.unit}.isdisjoint(("other", "¤", ""))
    return {value.unit, claim.unit} == {"£", "lb"}


def _find_alternative_form_hits(claim: ParsedValue, evidence: Evidence) -> list[EvidenceHit]:
    """Find `claim` as a bare day of the month, a lower-case or unprefixed ID, a fraction, or an amount in cents."""
    if claim.kind == ValueKind.DATE:
        day_hits = [hit for _, day in claim.get_key_values("date") for hit in evidence.find_hits(("some month", day))]
        return [hit for hit in day_hits if hit.source.origin is SourceOrigin.PERSON]
    if claim.kind == ValueKind.ID:
        return evidence.find_hits(("typed", claim.keys[0][1])) + _find_unprefixed_id_hits(claim, evidence)
    if claim.kind == ValueKind.PERCENTAGE:
        fraction_hits = evidence.find_hits(("number", claim.number / 100))
        return [hit for hit in fraction_hits if hit.value.kind == ValueKind.NUMBER and hit.value.resolution < 1]
    if claim.kind == ValueKind.AMOUNT:
        return evidence.find_hits(("number", claim.number * 100), partial(_is_in_cents, claim=claim))
    return []


def _find_unprefixed_id_hits(claim: ParsedValue, evidence: Evidence) -> list[EvidenceHit]:
    """Find an ID whose prefix is separate from its digits: INV-20417 as "invoice 20417", or UA482 in two fields."""
    if not (match := re.fullmatch(r"([a-z]+)0*(\d{2,})", claim.keys[0][1])):
        return []
    prefix = re.compile(rf"(?i)\b{match[1]}" + ("" if len(match[2]) >= 4 else "[\"']"))
    hits = evidence.find_hits(("bare digits", match[2]))
    return [hit for hit in hits if prefix.search(hit.source.text, max(0, hit.value.start - 60), hit.value.end + 60)]


def _is_in_cents(hit: EvidenceHit, claim: ParsedValue) -> bool:
    is_cents, is_money = _classify_money_field(hit)
    return is_cents or (is_money and claim.resolution < 1)


def _classify_money_field(hit: EvidenceHit) -> tuple[bool, bool]:
    """Return (is_cents, is_money) for the field that contains `hit`."""
    leaf = hit.source.outline.find_leaf(hit.value.start)
    name = leaf.key.lower() if leaf and leaf.number is not None else ""
    is_money = not MONEY_STEMS.isdisjoint(extract_stems(name))
    has_cents_name = any(keyword in name for keyword in ("cent", "minor", "pence"))
    return has_cents_name or (is_money and '"currency"' in hit.source.text), is_money


def _is_plausible_year(year: int, evidence: Evidence) -> bool:
    """Return whether the agent could have inferred `year`.

    It could if the evidence contains `year` or the previous year, or if `year` is the reply's year or the next. If the
    reply has no timestamp and the evidence has no year within a decade, any year is accepted.
    """
    created_at = evidence.reply.created_at
    if any(evidence.find_hits(("year", candidate_year)) for candidate_year in (year, year - 1)) or (
        created_at and 0 <= year - created_at.year <= 1
    ):
        return True
    return not created_at and not any(
        evidence.find_hits(("year", candidate_year)) for candidate_year in range(year - 10, year + 10)
    )
