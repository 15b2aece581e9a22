"""Derive dates, times and durations from others: by an offset, a weekday, a time zone or an interval."""

import re
from calendar import monthrange
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import combinations, islice, pairwise, product
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rationale.evidence.index import EvidenceHit
from rationale.evidence.sources import TextSpan
from rationale.grounding.arithmetic import calculate_tolerance
from rationale.grounding.claims import get_line_prefix, is_duration_limit
from rationale.grounding.entries import Derivation, ReceiptEntry
from rationale.grounding.lookup import is_current_datetime
from rationale.grounding.records import ReplyContext
from rationale.values import vocabulary
from rationale.values.dates import MINUTES_PER_DAY
from rationale.values.parser import ParsedValue, ValueKind

MAX_DATE_OPERANDS = 8
MAX_OFFSET_DAYS = 36_500
# The year of a date whose year is unknown. It is a leap year so that February 29 is valid.
PLACEHOLDER_LEAP_YEAR = 2000

_NEXT_DAY_PHRASE = re.compile(
    r"(?i)(?:next|following) day(?!\))|day (?:after|later)|día siguiente|lendemain|nächsten tag"
)
_PREVIOUS_DAY_PHRASE = re.compile(r"(?i)previous day|day (?:before|earlier)|día anterior|la veille|vortag")
_PAST_KEYWORD = re.compile(
    r"(?i)\b(?:ago|before|prior|earlier|notice|advance|early|ahead|hace|antes|avant|vor|früher)\b"
)
_DEADLINE_KEYWORD = re.compile(
    r"(?i)\b(?:by|until|till|before|after|between|through|due|deadline|expir\w+|ends?|closes?|latest|earliest|first"
    r"|hasta|antes|vence|bis|avant|jusqu)\b"
)
_ZONE_LABEL = re.compile(rf"\b(?:{'|'.join([*vocabulary.UTC_OFFSETS, 'Eastern', 'Pacific'])})\b")
_ZONE_NAME = re.compile(r"\b(?:America|Europe|Asia|Africa|Australia|Pacific)/[A-Z][A-Za-z_]+")
_ZONE_PREFIX_BY_REGION = {
    "ET": "E",
    "Eastern": "E",
    "CT": "C",
    "Central": "C",
    "MT": "M",
    "Mountain": "M",
    "PT": "P",
    "Pacific": "P",
}


class DateOperand(NamedTuple):
    """A calendar date, its display `name` in a computation, and the `spans` that support it."""

    calendar_date: date
    has_year: bool
    name: str
    spans: tuple[TextSpan, ...]


class TemporalOperand(NamedTuple):
    """A date, time or duration, the `text` that contains it, and the `spans` that support it."""

    value: ParsedValue
    text: str
    spans: tuple[TextSpan, ...]

    @property
    def name(self) -> str:
        return self.text[self.value.start : self.value.end]

    @property
    def directions(self) -> list[tuple[str, int]]:
        """Return the (sign, factor) pairs to try. A duration is subtracted only near a keyword such as "ago"."""
        nearby_text = self.text[max(0, self.value.start - 12) : self.value.end + 20]
        return [("+", 1), ("−", -1)] if _PAST_KEYWORD.search(nearby_text) else [("+", 1)]


class TemporalDeriver:
    """A search for derivations over the dates, times and durations in a reply and its recent sources."""

    def __init__(self, entries: Sequence[ReceiptEntry], context: ReplyContext) -> None:
        self._entries, self._context, self._evidence = entries, context, context.evidence

    def find_derivation(self, claim: ParsedValue) -> Derivation | None:
        match claim.kind:
            case ValueKind.DATE:
                return self._derive_date(claim)
            case ValueKind.DAY:
                return self._derive_day(claim)
            case ValueKind.TIME:
                for minutes, derivation in self._iter_time_candidates(claim):
                    if ("time", minutes % MINUTES_PER_DAY) in claim.keys:
                        return derivation
            case ValueKind.DURATION:
                tolerance = float(calculate_tolerance(claim, self._evidence.reply.content))
                for duration, derivation in self._iter_duration_candidates(claim.unit):
                    if abs(duration - float(claim.number)) <= tolerance:
                        return derivation
        return None

    def can_disprove_weekday(self, claim: ParsedValue) -> bool:
        """Return whether the evidence could refute the weekday `claim`, which requires a year or the current date."""
        next_claim = next((entry.claim for entry in self._entries if entry.claim.start > claim.start), None)
        if next_claim and next_claim.kind == ValueKind.DATE:
            return any(day.has_year for day in self._stated_dates)
        has_weekday = any(self._evidence.find_hits(("weekday", day)) for day in range(7))
        has_relative_day = any(hit.value.get_key_values("days ahead") for hit in self._list_recent_hits(ValueKind.DAY))
        return (has_weekday or bool(self._recent_dates)) and not has_relative_day

    def _derive_date(self, claim: ParsedValue) -> Derivation | None:
        for candidate, derivation in self._iter_date_candidates(claim):
            matches_day = ("date", (candidate.month, candidate.day)) in claim.keys
            matches_month = ("month", (candidate.year, candidate.month)) in claim.keys
            is_year_unknown = candidate.year - PLACEHOLDER_LEAP_YEAR in (0, 1)
            if (matches_day or matches_month) and (claim.year in (None, candidate.year) or is_year_unknown):
                return derivation
        return None

    def _derive_day(self, claim: ParsedValue) -> Derivation | None:
        """Derive a weekday from a date with a year, or a relative day ("tomorrow") from the current date."""
        dates = [
            operand for operand in self._stated_dates + self._recent_dates + self.current_dates if operand.has_year
        ]
        for weekday in claim.get_key_values("weekday"):
            adjacent_date = self._find_adjacent_date(claim)
            for operand in dates:
                key = ("date", (operand.calendar_date.month, operand.calendar_date.day))
                if (not adjacent_date or key in adjacent_date.keys) and operand.calendar_date.weekday() == weekday:
                    return Derivation(f"the weekday of {operand.name}", operand.spans)
        for day_offset, today, operand in product(
            claim.get_key_values("days ahead"), self.current_dates, self._stated_dates + self._recent_dates
        ):
            if (operand.calendar_date - today.calendar_date).days == day_offset:
                return Derivation(f"{operand.name}, seen from {today.name}", operand.spans + today.spans)
        return None

    def _find_adjacent_date(self, claim: ParsedValue) -> ParsedValue | None:
        """Return the date claim that directly follows `claim`, as in "Tuesday, May 21"."""
        return next(
            (
                entry.claim
                for entry in self._entries
                if entry.claim.kind == ValueKind.DATE and 0 < entry.claim.start - claim.end <= 4
            ),
            None,
        )

    def _iter_date_candidates(self, claim: ParsedValue) -> Iterator[tuple[date, Derivation]]:
        """Yield the current date, the dates of weekdays and relative days, and known dates shifted by a duration."""
        reply = self._evidence.reply.content
        for today in self.current_dates:
            yield today.calendar_date, Derivation(today.name, today.spans)
            for day_operand in self._list_operands(ValueKind.DAY):
                day_offsets = day_operand.value.get_key_values("days ahead")
                for weekday in day_operand.value.get_key_values("weekday"):
                    days_until_weekday = (weekday - today.calendar_date.weekday()) % 7
                    day_offsets = [days_until_weekday, days_until_weekday + 7, days_until_weekday - 7]
                for day_offset in day_offsets:
                    yield (
                        today.calendar_date + timedelta(day_offset),
                        Derivation(f"{day_operand.name}, seen from {today.name}", day_operand.spans + today.spans),
                    )
        base_dates = (self._stated_dates + self._recent_dates)[:MAX_DATE_OPERANDS]
        is_deadline = _DEADLINE_KEYWORD.search(get_line_prefix(claim, reply))
        for duration, base_date in product(self._list_operands(ValueKind.DURATION), self.current_dates + base_dates):
            is_next_day = duration.value.unit == "day" and not duration.name[0].isdigit() and duration.value.number == 1
            if not is_next_day and (is_deadline or not is_duration_limit(duration.value, duration.text)):
                for sign, direction in duration.directions:
                    for candidate in iter_shifted_dates(base_date.calendar_date, duration.value, direction):
                        yield (
                            candidate,
                            Derivation(f"{base_date.name} {sign} {duration.name}", base_date.spans + duration.spans),
                        )
        recent_text = " ".join([reply, *(source.text for source in self._context.recent_person_messages)])
        for sign, day_offset, is_indicated in (
            ("+", 1, _NEXT_DAY_PHRASE.search(recent_text) or self._is_after_midnight_rollover(claim)),
            ("−", -1, _PREVIOUS_DAY_PHRASE.search(recent_text)),
        ):
            for base_date in base_dates if is_indicated else ():
                yield (
                    base_date.calendar_date + timedelta(day_offset),
                    Derivation(f"{base_date.name} {sign} 1 day", base_date.spans),
                )

    def _is_after_midnight_rollover(self, claim: ParsedValue) -> bool:
        """Return whether the time next to the date `claim` is earlier than the preceding time, as on the next day."""
        times = [entry.claim for entry in self._entries if entry.claim.kind == ValueKind.TIME]
        return any(
            second.keys[0][1] < first.keys[0][1] and first.end < claim.start and abs(second.start - claim.end) < 30
            for first, second in pairwise(times)
        )

    def _iter_time_candidates(self, claim: ParsedValue) -> Iterator[tuple[int, Derivation]]:
        """Yield known times shifted by a duration or converted to another time zone, in minutes since midnight."""
        times = self._list_operands(ValueKind.TIME) + _build_operands(
            self._list_recent_hits(ValueKind.TIME, include_results=True)[:2]
        )
        for duration, time in product(self._list_operands(ValueKind.DURATION), times):
            for seconds, minutes, (sign, direction) in product(
                duration.value.get_key_values("seconds"), time.value.get_key_values("time"), duration.directions
            ):
                if seconds < MINUTES_PER_DAY * 60:
                    yield (
                        minutes + direction * int(seconds / 60),
                        Derivation(f"{time.name} {sign} {duration.name}", time.spans + duration.spans),
                    )
        for hit in self._list_recent_hits(ValueKind.TIME, include_results=True):
            for source_offset in self._list_utc_offsets(hit.value.unit) if hit.value.unit else ():
                for target_offset in self._list_utc_offsets(claim.unit) or self._local_offsets:
                    converted_minutes = hit.value.keys[0][1] + int((target_offset - source_offset) * 60)
                    yield converted_minutes, Derivation(f"{hit.span.text} in another time zone", (hit.span,))

    def _iter_duration_candidates(self, unit: str) -> Iterator[tuple[float, Derivation]]:
        """Yield the intervals between known times or dates in `unit`: exact, rounded down, and for days inclusive."""
        unit_seconds = get_unit_seconds(unit)
        for start, end in self._iter_time_intervals() if unit in ("hour", "minute") else ():
            minutes = (end.value.keys[0][1] - start.value.keys[0][1]) % MINUTES_PER_DAY
            for duration in (minutes / 60, minutes // 60) if unit == "hour" else (minutes,):
                yield duration, Derivation(f"the time from {start.name} to {end.name}", start.spans + end.spans)
        for first, second in combinations(
            (self.current_dates + self._stated_dates + self._recent_dates)[:MAX_DATE_OPERANDS], 2
        ):
            if first.has_year == second.has_year and (
                day_count := abs((second.calendar_date - first.calendar_date).days)
            ):
                duration = day_count * 86_400 / unit_seconds
                for rounded in (duration, int(duration), *([duration + 1] if unit == "day" else [])):
                    yield (
                        rounded,
                        Derivation(f"the time between {first.name} and {second.name}", first.spans + second.spans),
                    )

    def _iter_time_intervals(self) -> Iterator[tuple[TemporalOperand, TemporalOperand]]:
        """Yield the pairs of consecutive times in the reply, or in one record of a recent result."""
        yield from pairwise(self._list_operands(ValueKind.TIME))
        for source in self._context.recent_results[:20]:
            times = _build_operands(
                [hit for hit in self._context.iter_source_hits([source]) if hit.value.kind == ValueKind.TIME][:40]
            )
            for start, end in pairwise(times):
                leaves = [source.outline.find_leaf(time.value.start) for time in (start, end)]
                if len({leaf.parent if leaf else None for leaf in leaves}) == 1:
                    yield start, end

    def _list_operands(self, kind: ValueKind) -> list[TemporalOperand]:
        """Return operands of `kind` from the reply's supported values, recent messages and, for durations, results."""
        reply = self._evidence.reply.content
        reply_entries = [
            entry
            for entry in self._entries
            if entry.claim.kind == kind and (entry.is_supported or kind == ValueKind.DAY)
        ]
        recent_operands = _build_operands(self._list_recent_hits(kind, include_results=kind == ValueKind.DURATION))
        return ([TemporalOperand(entry.claim, reply, entry.spans) for entry in reply_entries] + recent_operands)[
            :MAX_DATE_OPERANDS
        ]

    def _list_recent_hits(self, kind: ValueKind, *, include_results: bool = False) -> list[EvidenceHit]:
        """Return the values of `kind` in recent external messages and, optionally, in the last two tool outputs."""
        sources = self._context.recent_messages + (self._context.recent_results[:2] if include_results else [])
        hits = self._context.iter_source_hits(source for source in sources if source.is_external)
        return [hit for hit in hits if has_kind(kind, hit.value)][:50]

    @cached_property
    def current_dates(self) -> list[DateOperand]:
        """Return the current date as the evidence states it, or else the date of the reply's timestamp."""
        hits = self._evidence.find_hits(("kind", ValueKind.DATE)) + self._list_recent_hits(
            ValueKind.DATE, include_results=True
        )
        current_date_hits = [hit for hit in hits if is_current_datetime(hit)]
        dates = [
            current_date
            for operand in _build_operands(current_date_hits[:2])
            if operand.value.year
            for current_date in build_date_operands(operand, operand.value.year)
        ]
        if not dates and (created_at := self._evidence.reply.created_at):
            dates.append(DateOperand(created_at.date(), True, "the day of the reply", ()))
        return dates

    @property
    def _stated_dates(self) -> list[DateOperand]:
        """Return the dates in the reply and recent messages, with a missing year taken from the evidence or today."""
        current_year = next((day.calendar_date.year for day in self.current_dates), None)
        dates = []
        for operand in self._list_operands(ValueKind.DATE):
            years = [hit.value.year for hit in self._evidence.find_hits(operand.value.keys[0]) if hit.value.year]
            dates += build_date_operands(operand, operand.value.year or next(iter(years), current_year))
        return dates

    @cached_property
    def _recent_dates(self) -> list[DateOperand]:
        operands = _build_operands(self._list_recent_hits(ValueKind.DATE, include_results=True))
        return [
            day
            for operand in operands
            if operand.value.year
            for day in build_date_operands(operand, operand.value.year)
        ]

    @cached_property
    def _local_offsets(self) -> list[float]:
        """Return the UTC offsets of the first three time zones that the prompt or the turn names."""
        text = " ".join(source.text for source in (*self._evidence.prompt, *self._evidence.turn_sources))
        names = _ZONE_LABEL.findall(text) + _ZONE_NAME.findall(text)
        return [offset for name in list(dict.fromkeys(names))[:3] for offset in self._list_utc_offsets(name)]

    def _list_utc_offsets(self, zone: str) -> list[float]:
        """Return the UTC offsets of `zone` in hours. A region has two: standard time and daylight saving time."""
        if match := re.fullmatch(r"([+-]\d\d):?(\d\d)|Z", zone):
            return [int(match[1] or 0) + int(match[2] or 0) / (-60 if zone[0] == "-" else 60)]
        if "/" in zone:
            with suppress(KeyError, OSError):
                offsets = [datetime(2025, month, 1, tzinfo=ZoneInfo(zone)).utcoffset() for month in (1, 7)]
                return [offset.total_seconds() / 3600 for offset in offsets if offset is not None]
        names = (
            [_ZONE_PREFIX_BY_REGION[zone] + season for season in ("ST", "DT")]
            if zone in _ZONE_PREFIX_BY_REGION
            else [zone]
        )
        return [vocabulary.UTC_OFFSETS[name] for name in names if name in vocabulary.UTC_OFFSETS]


def get_unit_seconds(unit: str) -> float:
    return {"month": 2_629_800, "year": 31_557_600}.get(unit) or float(vocabulary.UNIT_CONVERSIONS[unit][1])


def has_kind(kind: ValueKind, value: ParsedValue) -> bool:
    """Return whether `value` is of `kind`. A number in a field such as `eta_days` counts as a duration."""
    is_duration_field = value.kind == ValueKind.NUMBER and value.unit in vocabulary.DURATION_UNITS
    return value.kind == kind or (kind == ValueKind.DURATION and is_duration_field)


def _build_operands(hits: Sequence[EvidenceHit]) -> list[TemporalOperand]:
    return [TemporalOperand(hit.value, hit.source.text, (hit.span,)) for hit in hits]


def build_date_operands(operand: TemporalOperand, year: int | None) -> list[DateOperand]:
    """Return the first valid interpretation of `operand` in `year` as a one-item list, or an empty list."""
    for month, day in operand.value.get_key_values("date"):
        with suppress(ValueError):
            if 1900 <= (year or PLACEHOLDER_LEAP_YEAR) <= 2200:
                return [
                    DateOperand(
                        date(year or PLACEHOLDER_LEAP_YEAR, month, day), bool(year), operand.name, operand.spans
                    )
                ]
    return []


def iter_shifted_dates(start: date, duration: ParsedValue, direction: int) -> Iterator[date]:
    """Yield `start` moved by `duration` in `direction` (1 or -1), in months, calendar days and business days."""
    for months in duration.get_key_values("months"):
        if months <= 1200:
            year, month = divmod(start.year * 12 + start.month - 1 + direction * int(months), 12)
            end = date(year, month + 1, min(start.day, monthrange(year, month + 1)[1]))
            yield from (end, end - timedelta(1))  # A 12-month lease ends the day before its anniversary.
    for seconds in duration.get_key_values("seconds"):
        if 1 <= (day_count := int(seconds / 86_400)) <= MAX_OFFSET_DAYS:
            yield start + timedelta(direction * day_count)
            if duration.unit == "day" and day_count <= 30:
                steps = (step for step in range(1, 50) if (start.weekday() + direction * step) % 7 < 5)
                yield start + timedelta(direction * next(islice(steps, day_count - 1, None)))
