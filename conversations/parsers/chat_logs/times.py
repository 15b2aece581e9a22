"""Parsing of a chat log's times. A time without a zone is in UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

from dateutil import parser, tz

from conversations.exceptions import InvalidInputError

# Seconds since 1970, or with three more digits each, milliseconds, microseconds or nanoseconds.
_EPOCH = re.compile(r"(\d{9,10})((?:\d{3}){0,3})(?:\.(\d+))?")
_YEAR_LAST_DATE = re.compile(r"(?<![\d:./-])(\d{1,2})([/.-])(\d{1,2})\2(?:\d{4}|\d{2})(?!\d)")
_POSIX_ZONE = re.compile(r"(?:UTC|GMT)(?=[+-]\d)")
_DEFAULT_DATES = (datetime(1904, 1, 1, tzinfo=UTC), datetime(1908, 3, 2, tzinfo=UTC))


def detect_date_order(text: str) -> str:
    """Return "dmy" or "mdy" if the date in `text` can only have that order, or else ""."""
    if date := _YEAR_LAST_DATE.search(text):
        return "dmy" if int(date[1]) > 12 or date[2] == "." else "mdy" if int(date[3]) > 12 else ""
    return ""


def parse_time(text: str, date_order: str) -> datetime:
    """Parse `text`. `date_order` is "dmy", "mdy", or "" if the log does not show it."""
    if epoch := _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(float(f"{epoch[1]}.{epoch[2]}{epoch[3] or 0}"), UTC)
    date = _YEAR_LAST_DATE.search(text)
    if date and not date_order and int(date[1]) != int(date[3]):
        raise InvalidInputError(f"the date in {text[:60]!r} is ambiguous; pass --date-order dmy or --date-order mdy")
    if date and date_order and int(date[1]) != int(date[3]) and detect_date_order(text) not in ("", date_order):
        raise InvalidInputError(f"the date in {text[:60]!r} is not in the order {date_order}, as the other dates are")
    with suppress(ValueError, ArithmeticError):
        timestamp = _parse_calendar_time(text[:100], is_day_first=bool(date) and date_order == "dmy")
        if 1970 <= timestamp.year < 3000:
            return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).astimezone(UTC)
    raise InvalidInputError(
        f"{text[:60]!r} is not a date and time; write it as 2026-03-01T10:30:00Z, "
        "or keep the order of the rows with --column time= --column date="
    )


def _parse_calendar_time(text: str, *, is_day_first: bool) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # dateutil reads `GMT+2` as two hours west, and takes a missing year, month or day from `default`.
    first, second = (
        parser.parse(_POSIX_ZONE.sub("", text), default=default, dayfirst=is_day_first, tzinfos=_find_zone)
        for default in _DEFAULT_DATES
    )
    if first != second:
        raise ValueError("incomplete date")
    return first


def _find_zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise ValueError("ambiguous zone abbreviation")
    return None if offset is None else tz.tzoffset(None, offset)
