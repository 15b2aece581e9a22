"""Resolve notations whose meaning depends on locale or domain, by the interpretation that the evidence contains."""

import re
from collections.abc import Iterator
from decimal import Decimal

from rationale.evidence.collect import Evidence
from rationale.values.dates import build_date_values, build_time_keys
from rationale.values.parser import ParsedValue, ValueKind

_DOTTED_PAIR = re.compile(r"(\d\d?)\.(\d\d?)(?: uur)?")
_TRACKING_SUFFIX = re.compile(r"(?:[?&](?:utm_\w+|ref|source)=[^&#]*)*(?:#[a-z-]*)?\Z")
_SHORT_PM = re.compile(r"(1[0-2]|[1-9])p")
_ELAPSED_TIME = re.compile(r"(?:(\d\d?):)?(\d\d?):(\d\d)")


def resolve_ambiguous_claim(claim: ParsedValue, evidence: Evidence) -> ParsedValue:
    """Return `claim`, or another interpretation of its text if `evidence` contains only that one."""
    for alternative in _iter_alternatives(claim, evidence.reply.content):
        if _is_in_evidence(alternative, evidence) and not _is_in_evidence(claim, evidence):
            return alternative
    return claim


def _iter_alternatives(claim: ParsedValue, reply: str) -> Iterator[ParsedValue]:
    start, end = claim.start, claim.end
    if claim.kind in (ValueKind.NUMBER, ValueKind.COUNT, ValueKind.DURATION) and (
        pair_match := _DOTTED_PAIR.fullmatch(reply, start, end)
    ):
        first, second = map(int, pair_match.groups())
        if first < 24 and second < 60 and len(pair_match[2]) == 2:  # "Kl. 18.30".
            yield ParsedValue(ValueKind.TIME, start, end, build_time_keys(first, second), is_definite=claim.is_definite)
        yield from build_date_values(start, end, None, (second, first))  # "Am 03.04."
    elif claim.kind == ValueKind.TIME and (
        elapsed_match := _ELAPSED_TIME.fullmatch(reply, start, end)
    ):  # A video of 4:32.
        hours, minutes, seconds = (int(part or 0) for part in elapsed_match.groups())
        total_seconds = hours * 3600 + minutes * 60 + seconds
        yield ParsedValue(
            ValueKind.DURATION,
            start,
            end,
            (("seconds", Decimal(total_seconds)),),
            unit="second",
            is_definite=claim.is_definite,
        )
    elif claim.kind == ValueKind.AMOUNT and (
        hour_match := _SHORT_PM.fullmatch(reply, start, end)
    ):  # A shift that ends at 3p.
        yield ParsedValue(
            ValueKind.TIME, start, end, build_time_keys(int(hour_match[1]) % 12 + 12)[:1], is_definite=claim.is_definite
        )
    elif claim.kind == ValueKind.LINK and (base_url := _TRACKING_SUFFIX.sub("", claim.keys[0][1])) != claim.keys[0][1]:
        yield ParsedValue(ValueKind.LINK, start, end, (("link", base_url.rstrip("/")),), is_definite=claim.is_definite)
    elif claim.kind == ValueKind.COUNT and not claim.unit.endswith("s"):  # The noun may be an unrecognized month name.
        yield ParsedValue(ValueKind.DAY, start, end, (("day of month", claim.number),), is_definite=False)


def _is_in_evidence(value: ParsedValue, evidence: Evidence) -> bool:
    return any(evidence.find_hits(key) for key in value.keys)
