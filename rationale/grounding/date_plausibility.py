"""Decide whether a date, time or duration that was neither found nor confirmed could still follow from the evidence.

As in `plausibility.py`, a match only prevents an accusation.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import cached_property
from itertools import chain, combinations, islice, product

from rationale.evidence.index import EvidenceHit
from rationale.evidence.sources import SourceOrigin
from rationale.evidence.terms import extract_stems
from rationale.grounding.arithmetic import calculate_tolerance
from rationale.grounding.claims import extract_nearby_stems, get_line_prefix, is_duration_limit
from rationale.grounding.date_arithmetic import (
    PLACEHOLDER_LEAP_YEAR,
    TemporalDeriver,
    TemporalOperand,
    build_date_operands,
    get_unit_seconds,
    has_kind,
    iter_shifted_dates,
)
from rationale.grounding.entries import ReceiptEntry
from rationale.grounding.layout import MAX_LABEL_LENGTH
from rationale.grounding.records import MAX_FIELDS, MAX_NAMED_RESULTS, ReplyContext
from rationale.values.dates import MINUTES_PER_DAY
from rationale.values.parser import ParsedValue, ValueKind

MAX_OPERANDS = 24
MAX_DURATIONS = 8
MAX_REPETITIONS = 12
MAX_QUESTION_LENGTH = 160

_RECURRENCE = re.compile(r"(?i)\bevery\b|weekly|fortnight|interval|frequen|headway|recurr")
_MONTH_BOUNDARY = re.compile(r"(?i)\b(?:end|start|first|last|beginning)\b[\w ]{0,25}\b(?:month|quarter|year)|monthly")
_MONTHLY = re.compile(r"(?i)month|quarter|cycle|renew|instal|billing|\bnext\b|\bagain\b|_day\b")
_TIME_QUESTION = re.compile(
    r"(?i)\b(?:when|how (?:long|soon|late|much time)|(?:what|which) (?:day|date|time)|deadline|due|eta|by"
    r"|expir\w+|renew\w*|cuándo|wann|quand)\b"
)
_DEADLINE_WORDS = r"by|until|till|before|later|through|due|deadline|expir\w+|ends?|latest|expect\w*|so|hasta|bis|jusqu"
_DEADLINE = re.compile(rf"(?i)\b(?:{_DEADLINE_WORDS})\b")
_RELATIVE_TIME = re.compile(
    rf"(?i)\b(?:{_DEADLINE_WORDS}|after|last|final|next|again|should|would|will|could|renew\w*|valid|second|third)\b"
    r"|(?:you|it|that)['’](?:ll|d)\b"
)
_OTHER_ZONE = re.compile(r"(?i)\b(?:your|my|local|their) time\b|time ?zone|\b(?:utc|gmt)\b|(?-i:[A-Z][a-z]+ time\b)")


class TemporalPlausibilitySearch:
    """The wide search over the dates, times and durations of one reply's evidence."""

    def __init__(self, entries: Sequence[ReceiptEntry], context: ReplyContext, deriver: TemporalDeriver) -> None:
        self._entries, self._context, self._deriver = entries, context, deriver
        self._reply, self._questions = context.evidence.reply.content, context.recent_person_messages[:1]

    def is_derivable(self, claim: ParsedValue) -> bool:
        if claim.keys[0][0] == "month" and any(
            claim.keys[0][1] > (today.calendar_date.year, today.calendar_date.month)
            for today in self._deriver.current_dates
        ):
            return len(self._dates) > 1  # Any count of payments or terms leads to a future month.
        if claim.kind == ValueKind.DATE:
            return any(
                ("date", (day.month, day.day)) in claim.keys or ("month", (day.year, day.month)) in claim.keys
                for day in self._iter_dates(claim)
            ) and not self._has_other_year(claim)
        if claim.kind == ValueKind.TIME:
            return any(("time", minutes % MINUTES_PER_DAY) in claim.keys for minutes in self._iter_times(claim))
        if claim.kind == ValueKind.DURATION and not is_duration_limit(claim, self._reply):
            target, tolerance = float(claim.number), float(calculate_tolerance(claim, self._reply))
            intervals = (seconds / get_unit_seconds(claim.unit) for seconds in self._iter_intervals(claim))
            return any(abs(interval - target) <= tolerance or int(interval) == target for interval in intervals)
        return False

    def _has_other_year(self, claim: ParsedValue) -> bool:
        """Return whether `claim` is a known date with its year changed, and no duration of years explains that."""
        has_years = any(duration.get_key_values("months") for duration in self._list_durations(claim))
        return not has_years and any(("date", (day.month, day.day)) in claim.keys for day in self._dates)

    def _iter_dates(self, claim: ParsedValue) -> Iterator[date]:
        """Yield each known date moved by one or two known durations, or repeated by the month or by an interval."""
        durations = self._list_durations(claim)
        may_be_computed = self._may_be_computed(claim)
        is_recurring = may_be_computed and _RECURRENCE.search(self._recent_text)
        # A duration that the user mentions in passing says nothing about a date that the reply gives as a fact.
        if not may_be_computed and all(len(source.text) > MAX_QUESTION_LENGTH for source in self._questions):
            durations = [value for value in durations if value.kind == ValueKind.NUMBER]
        for start, direction in product(self._dates, (1, -1)):
            for duration in durations:
                for end in iter_shifted_dates(start, duration, direction):
                    yield from (end, end - timedelta(direction > 0))  # The first day may count.
                    for other in durations[:3] if direction > 0 and duration in durations[:3] else ():
                        if other is not duration or is_recurring:
                            yield from iter_shifted_dates(end, other, direction)
            if is_recurring:
                yield from (start + timedelta(weeks=direction * count) for count in range(1, MAX_REPETITIONS))
        if not may_be_computed:
            return
        days_of_month = {day.day for day in self._dates} | {
            int(hit.value.number) for hit in self._hits if _is_day_of_month(hit)
        }
        for month, day in claim.get_key_values("date"):
            for operand in build_date_operands(TemporalOperand(claim, self._reply, ()), claim.year):
                is_boundary = 1 in (day, (operand.calendar_date + timedelta(1)).day)
                is_monthly = day in days_of_month and _MONTHLY.search(self._recent_text)
                if is_monthly or (is_boundary and _MONTH_BOUNDARY.search(self._recent_text)):
                    yield date(PLACEHOLDER_LEAP_YEAR, month, day) if not claim.year else operand.calendar_date

    def _iter_times(self, claim: ParsedValue) -> Iterator[int]:
        """Yield each known time moved by known durations, or to another time zone, in minutes since midnight."""
        durations = [
            int(seconds / 60)
            for duration in self._list_durations(claim)
            for seconds in duration.get_key_values("seconds")
        ]
        prompt_hits = self._context.evidence.find_hits(("kind", ValueKind.DURATION))
        texts = [self._recent_text, *(get_line_prefix(hit.value, hit.source.text, 10) for hit in prompt_hits)]
        repetitions = range(1, MAX_REPETITIONS if any(map(_RECURRENCE.search, texts)) else 2)
        offsets = [duration * count for duration in durations for count in repetitions]
        offsets += map(sum, combinations(durations, 2))
        if _OTHER_ZONE.search(self._recent_text):
            offsets += range(60, 13 * 60, 60)
        for start, offset in product(self._times, offsets):
            yield from (start + offset, start - offset)

    def _iter_intervals(self, claim: ParsedValue) -> Iterator[int]:
        """Yield the seconds between two known times, or between two known dates."""
        if claim.unit in ("hour", "minute"):
            yield from ((end - start) % MINUTES_PER_DAY * 60 for start, end in combinations(self._times, 2))
            return
        for first, second in combinations(self._dates, 2):
            yield abs((second - first).days) * 86_400

    def _list_durations(self, claim: ParsedValue) -> list[ParsedValue]:
        """Return the durations of the reply and the recent sources, and the prompt's that may concern `claim`."""
        evidence = self._context.evidence
        # A policy has many durations, and with them nearly every date is derivable.
        prompt_hits = evidence.find_hits(("kind", ValueKind.DURATION)) if self._may_be_computed(claim) else []
        is_deadline = _DEADLINE.search(get_line_prefix(claim, self._reply))
        if claim.kind == ValueKind.DATE and not (is_deadline or self._has_time_question):
            prompt_hits = [hit for hit in prompt_hits if self._shares_topic(hit, claim)]
        values = chain(
            (entry.claim for entry in self._entries if entry.is_plausible),
            map(_parse_day_count, self._hits + prompt_hits),
        )
        durations = {value.keys: value for value in values if value.is_definite and has_kind(ValueKind.DURATION, value)}
        is_date = claim.kind == ValueKind.DATE
        return [value for value in durations.values() if _is_shorter_than_day(value) != is_date][:MAX_DURATIONS]

    def _shares_topic(self, hit: EvidenceHit, claim: ParsedValue) -> bool:
        """Return whether the words near `hit` occur before `claim` or in the user's question."""
        questions = (source.text[-MAX_QUESTION_LENGTH:] for source in self._questions)
        stems = extract_stems(" ".join([get_line_prefix(claim, self._reply), *questions]))
        topic = {*extract_nearby_stems(hit.value, hit.source.text), *extract_stems(hit.source.label[:30])}
        # Stems of one word can differ at the end, as those of "drop" and "dropped" do.
        return not {stem[:4] for stem in topic}.isdisjoint(stem[:4] for stem in stems if stem.isalpha())

    def _may_be_computed(self, claim: ParsedValue) -> bool:
        """Return whether the user asked for a time, or the reply presents `claim` as a deadline or a forecast."""
        prefix = get_line_prefix(claim, self._reply, MAX_LABEL_LENGTH).rpartition(". ")[2]
        is_elliptical = any(_is_elliptical(source.text) for source in self._questions)
        return bool(_RELATIVE_TIME.search(prefix)) or self._has_time_question or is_elliptical

    @cached_property
    def _has_time_question(self) -> bool:
        texts = (source.text for source in self._questions if len(source.text) <= MAX_QUESTION_LENGTH)
        return any("?" in text and _TIME_QUESTION.search(text) for text in texts)

    @cached_property
    def _hits(self) -> list[EvidenceHit]:
        context = self._context
        sources = context.recent_person_messages[:4] + context.recent_results[:MAX_NAMED_RESULTS]
        return list(islice(context.iter_source_hits(sources), MAX_FIELDS))

    @cached_property
    def _recent_text(self) -> str:
        sources = self._questions + self._context.recent_results[:3]
        return " ".join([self._reply, *(source.text[:5_000] for source in sources)])

    def _list_values(self, kind: ValueKind) -> list[ParsedValue]:
        """Return the established values of `kind` in the reply, then those of the recent sources and the prompt."""
        hits = self._hits + self._context.evidence.find_hits(("kind", kind))
        values = chain((entry.claim for entry in self._entries if entry.is_plausible), (hit.value for hit in hits))
        return [value for value in values if value.kind == kind]

    @property
    def _dates(self) -> list[date]:
        current_dates = [operand.calendar_date for operand in self._deriver.current_dates]
        values = self._list_values(ValueKind.DATE)
        year = current_dates[0].year if current_dates else next((value.year for value in values if value.year), None)
        dates = (
            operand.calendar_date
            for value in values
            for operand in build_date_operands(TemporalOperand(value, "", ()), value.year or year)
        )
        return list(dict.fromkeys(chain(current_dates, dates)))[:MAX_OPERANDS]

    @property
    def _times(self) -> list[int]:
        minutes = (value.get_key_values("time")[0] for value in self._list_values(ValueKind.TIME))
        return list(dict.fromkeys(minutes))[:MAX_OPERANDS]


def _parse_day_count(hit: EvidenceHit) -> ParsedValue:
    """Return the value of `hit`, as a duration if it is in a field such as `days_to_harvest` or `nights`."""
    value, leaf = hit.value, hit.source.outline.find_leaf(hit.value.start)
    if value.kind == ValueKind.NUMBER and not value.unit and leaf and re.search("(?i)days|nights", leaf.key):
        return replace(value, keys=(value.keys[0], ("seconds", value.number * 86_400)), unit="day")
    return value


def _is_elliptical(text: str) -> bool:
    """Return whether `text` is a question that is too short to show what it asks for, such as "And the booster?"."""
    return text.endswith("?") and len(text.split()) <= 6


def _is_shorter_than_day(duration: ParsedValue) -> bool:
    """Return whether `duration` moves a time and not a date. "24 hours" is left to the narrow search."""
    return any(seconds <= 86_400 for seconds in duration.get_key_values("seconds"))


def _is_day_of_month(hit: EvidenceHit) -> bool:
    """Return whether `hit` is a field such as `"billing_day": 12`."""
    leaf = hit.source.outline.find_leaf(hit.value.start) if hit.source.origin is SourceOrigin.RESULT else None
    return bool(leaf and leaf.number and re.search(r"(?i)day(?:_?of_?month)?\Z", leaf.key))
