"""Detect hours that the reply gives for a weekday, and that differ from that day's entry in a weekly schedule."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from rationale.evidence.collect import Evidence
from rationale.findings import wording
from rationale.findings.records import Field, Record, get_result_view
from rationale.findings.statements import ReplyView, Statement, get_reply_view
from rationale.grounding.entries import ReceiptEntry
from rationale.schemas import Finding
from rationale.values.dates import MINUTES_PER_DAY
from rationale.values.parser import ValueKind

_DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_INDEX_BY_PREFIX = {name[:3].lower(): index for index, name in enumerate(_DAY_NAMES)}
_DAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?"
_DAY_KEY = re.compile(rf"(?i){_DAY}")
_DAYS = re.compile(
    rf"\b(?:(?P<first>{_DAY})(?:\s*(?:to|through|thru|until|[–—-])\s*(?P<last>{_DAY}))?|(?P<weekdays>weekdays?)"
    r"|(?P<weekend>weekends?)|every ?day|daily|(?:seven|7) days a week)\b"
)
_DAY_SEPARATOR = re.compile(r"(?:[\s,&/(]|\b(?:and|or|on|from)\b)*")
_SINGLE_TIME_PREFIX = re.compile(r"\b(?:until|till|from|(?:open|clos)\w* at)\s+$")
_CLOSED = re.compile(r"(?<!has )(?<!have )\bclosed\b(?! (?:for|this|next|due|from|at|after|until))")
_TOPIC = re.compile(r"\b(?:opens?\b(?! (?:slot|appoint|time))|hours|clos(?:es?|ed|ing)\b|operat)")
_INEXACT = re.compile(
    r"\b(?:except|vary|varying|varies|rang\w+|most|typically|generally|usually|between|happy|as (?:early|late))\b"
)


class _Token(NamedTuple):
    """A set of weekdays, or the interpretations of a time in minutes. "Closed" is a time with none."""

    start: int
    end: int
    is_day: bool
    values: frozenset[int]


def detect_wrong_hours(evidence: Evidence, entries: Sequence[ReceiptEntry]) -> Iterator[Finding]:
    view = get_reply_view(evidence)
    if not (view.sources and _TOPIC.search(view.lower_text) and _DAYS.search(view.lower_text)):
        return
    if not (schedules := _find_schedules(view)):
        return
    for statement in view.statements:
        text = " ".join([statement.label.lower(), *map(view.get_lower_text, statement.iter_scopes())])
        if not _TOPIC.search(text) or _INEXACT.search(view.get_lower_text(statement)):
            continue
        schedule = _select_schedule(statement, schedules)
        if not schedule or not wording.is_asserted(view, statement, statement.start):
            continue
        for day, times in _assign_times(view, _list_tokens(view, statement, entries)).items():
            fields = schedule.get(day, [])
            if _is_conflict(times, fields) and not _is_qualified_later(view, statement, day):
                yield wording.build_misread_finding(
                    evidence,
                    statement.start,
                    statement.end,
                    f"gives {wording.quote_reply(view, times[0].start, times[-1].end)} for {_DAY_NAMES[day]}",
                    f"has “{' to '.join(field.value for field in fields)}” for that day",
                    [field.span for field in fields],
                )
                break


def _find_schedules(view: ReplyView) -> dict[Record, dict[int, list[Field]]]:
    """Return each record's fields by weekday: `{"mon": "9-5"}`, `{"mon": {"open": …}}` or `[{"day": "Mon", …}]`."""
    schedules: dict[Record, dict[int, list[Field]]] = defaultdict(lambda: defaultdict(list))
    for source in (
        source for source in view.sources if re.search("(?i)hours|schedule|open", source.label + source.text)
    ):
        for record in get_result_view(source).records:
            day_names = [record.node.key, *(field.value for field in record.fields if "day" in field.key.lower())]
            record_day = next(filter(_DAY_KEY.fullmatch, day_names), "")
            for field in record.fields:
                if _DAY_KEY.fullmatch(field.key):
                    schedules[record][_INDEX_BY_PREFIX[field.key[:3].lower()]].append(field)
                elif record_day and re.search("(?i)open|clos|hours", field.key) and field.boolean is None:
                    schedules[record.parent or record][_INDEX_BY_PREFIX[record_day[:3].lower()]].append(field)
    return {record: schedule for record, schedule in schedules.items() if len(schedule) > 1}


def _select_schedule(statement: Statement, schedules: dict[Record, dict[int, list[Field]]]) -> dict[int, list[Field]]:
    """Return the schedule of the statement's subject, or the only schedule."""
    subjects = {record for mention in statement.subjects for record in mention.records}
    named = [days for record, days in schedules.items() if not subjects.isdisjoint((record, *record.iter_ancestors()))]
    candidates = named or list(schedules.values())
    variants = {tuple(field.value for fields in days.values() for field in fields) for days in candidates}
    return candidates[0] if len(variants) == 1 else {}


def _parse_days(match: re.Match[str]) -> frozenset[int]:
    if not match["first"]:
        return frozenset(range(5) if match["weekdays"] else (5, 6) if match["weekend"] else range(7))
    first, last = (_INDEX_BY_PREFIX[name[:3]] for name in (match["first"], match["last"] or match["first"]))
    return frozenset((first + offset) % 7 for offset in range((last - first) % 7 + 1))


def _list_tokens(view: ReplyView, statement: Statement, entries: Sequence[ReceiptEntry]) -> list[_Token]:
    # The day of a table's cell is in another cell of its row.
    scope = statement.parent if statement.parent and statement.parent.text.startswith("|") else statement
    bounds = view.lower_text, scope.start, scope.end
    tokens = [_Token(*match.span(), True, _parse_days(match)) for match in _DAYS.finditer(*bounds)]
    tokens += [
        _Token(*match.span(), False, frozenset())
        for match in _CLOSED.finditer(view.lower_text, statement.start, statement.end)
    ]
    tokens += [
        _Token(claim.start, claim.end, False, frozenset(claim.get_key_values("time")))
        for claim in (entry.claim for entry in entries)
        if claim.kind == ValueKind.TIME and statement.start <= claim.start < statement.end
    ]
    return sorted(tokens)


def _assign_times(view: ReplyView, tokens: list[_Token]) -> dict[int, list[_Token]]:
    """Pair each run of days with the adjacent run of times. A later pair overrides an earlier, more general one."""
    runs = [list(run) for _, run in groupby(tokens, lambda token: token.is_day)]
    if not all(_is_coherent(view, run) for run in runs):
        return {}
    day_sets = [frozenset().union(*(token.values for token in run)) for run in runs if run[0].is_day]
    time_runs = [run for run in runs if not run[0].is_day]
    excluded_days: frozenset[int] = frozenset()
    if len(day_sets) == len(time_runs) + 1:
        if len(day_sets) > 2 and len(day_sets[0]) == 7:  # "Open daily, 9 to 5 on weekdays and 10 to 4 on weekends".
            day_sets.pop(0)
        elif len(day_sets) == 2:  # "Daily from 9 to 5, with longer hours on Friday".
            excluded_days = day_sets.pop()
    if len(day_sets) != len(time_runs):
        return {}
    return {day: times for days, times in zip(day_sets, time_runs, strict=True) for day in sorted(days - excluded_days)}


def _is_coherent(view: ReplyView, run: list[_Token]) -> bool:
    """Return whether `run` is one list of days, or else "closed", a range of times, or an opening or closing time."""
    if run[0].is_day:
        return all(_DAY_SEPARATOR.fullmatch(view.lower_text, a.end, b.start) for a, b in pairwise(run))
    if len(run) == 1:
        return not run[0].values or bool(_SINGLE_TIME_PREFIX.search(view.lower_text[: run[0].start][-20:]))
    return len(run) == 2 and all(token.values for token in run)


def _is_conflict(times: list[_Token], fields: list[Field]) -> bool:
    minutes = {value % MINUTES_PER_DAY for field in fields for name, value in field.keys if name == "time"}
    if not times[0].values:
        return len(minutes) > 1
    if any(field.value.lower() == "closed" for field in fields):
        return True
    return len(minutes) > 1 and any(
        minutes.isdisjoint(value % MINUTES_PER_DAY for value in time.values) for time in times
    )


def _is_qualified_later(view: ReplyView, statement: Statement, day: int) -> bool:
    """Return whether a later statement names `day` among fewer days, and so may be an exception to this one."""
    day_count = max((len(_parse_days(match)) for match in _DAYS.finditer(view.get_lower_text(statement))), default=1)
    later_day_sets = map(_parse_days, _DAYS.finditer(view.lower_text, statement.end))
    return any(day in days and len(days) < day_count for days in later_day_sets)
