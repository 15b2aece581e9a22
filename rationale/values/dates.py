"""Parse dates, weekdays, relative days and times of day."""

import re
from collections.abc import Iterator
from functools import cache

from text_to_num import alpha2digit

from rationale.values import vocabulary
from rationale.values.types import LETTER_RANGES, SPACE, TOKEN_END, TOKEN_START, ParsedValue, ValueKey, ValueKind
from rationale.values.words import collect_words, find_word_matches

NOON_MINUTES = 720
MINUTES_PER_DAY = 1440

# These are also ordinary words. In lower case they are weekdays only as a field's name or value, or in a range.
_AMBIGUOUS_WEEKDAYS = ("sat", "sun", "wed", "mon")
_ORDINAL_SUFFIX = r"(?:st|nd|rd|th|er|º|°)"
_RANGE_SEPARATOR = (
    rf"(?:{SPACE}?[-–—]{SPACE}?|,?{SPACE}(?:to|through|thru|until|till|and|or|&|al?|y|o|au|et|bis|und){SPACE})"
)
_NUMERIC_DATE = re.compile(
    rf"""(?=\d){TOKEN_START}(?:
        (?P<year>(?:19|20)\d\d)(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?:(?=T\d)|{TOKEN_END})
      | (?<!\d[./])(?P<first>\d\d?)(?P<between>[-/.])(?P<second>\d\d?)(?P=between)
        (?P<last>(?:19|20)?\d\d){TOKEN_END}(?![-/.]\d)
      | (?:(?P<cjk_year>\d{{4}})[年년]\ ?)?(?P<cjk_month>\d\d?)[月월]\ ?(?P<cjk_day>\d\d?)[日号일]
      | (?P<viet_day>\d\d?)\ tháng\ (?P<viet_month>\d\d?)(?:\ năm\ (?P<viet_year>\d{{4}}))?{TOKEN_END}
      | (?<!\d[./])(?P<left>\d\d?)/(?P<right>\d\d?|20\d\d){TOKEN_END}(?!/)
      | (?P<iso_year>(?:19|20)\d\d)-(?P<iso_month>0[1-9]|1[0-2]){TOKEN_END}(?!-)
    )""",
    re.VERBOSE,
)
_YEAR_RANGE = re.compile(rf"(?=[12]){TOKEN_START}((?:19|20)\d\d)[-–/]((?:19|20)?\d\d){TOKEN_END}(?![-/]\d)")
# A hint starts with a character class, which `re` scans for quickly. It matches wherever its full pattern does.
_NUMERIC_DATE_HINT = re.compile(r"[-/.月월á](?:(?<=\d.)[\d ]|ng )")
_YEAR_RANGE_HINT = re.compile(r"[-–/](?<=\d{4}.)\d\d")
_ORDINAL_DAY_HINT = re.compile(r"\d(?:st|nd|rd|th)")
_DATE_FIELDS = re.compile(r'"year": ?(\d{4}),\s*"month": ?(\d\d?),\s*"day": ?(\d\d?)\b')
_WORD = re.compile(rf"[{LETTER_RANGES}א-תء-يऀ-ॣ]+(?:['’]hui|-demain)?")
_DAY_BEFORE_MONTH = re.compile(
    rf"{TOKEN_START}(?<![:$€£.,])(?:(?P<other>\d\d?)(?:{_ORDINAL_SUFFIX}|\.)?{_RANGE_SEPARATOR}(?:the\ )?)?"
    rf"(?P<day>\d\d?)(?:{_ORDINAL_SUFFIX}|\.)?(?:{SPACE}(?:of|de){SPACE}|{SPACE}|-)?\Z",
    re.IGNORECASE,
)
_NOT_A_DAY = rf"(?![:.,]\d|{SPACE}?(?:[ap]\.?m{TOKEN_END}|%|h{TOKEN_END}|Uhr))"
_DAY_END = rf"(?:{_ORDINAL_SUFFIX}{TOKEN_END}|(?=[,.;:)*?!]|\s*\Z|\ (?:at|for|in|is|are|and)\ ))"
_DAY_AFTER_MONTH = re.compile(
    rf"\.?{SPACE}(?:the\ )?(?P<day>\d\d?){_ORDINAL_SUFFIX}?{TOKEN_END}{_NOT_A_DAY}"
    rf"(?:{_RANGE_SEPARATOR}(?:the\ )?(?P<other>\d\d?){_DAY_END}{_NOT_A_DAY})?",
    re.IGNORECASE,
)
_ORDINAL_WORD = (
    r"((?:(?:twenty|thirty)[ -])?(?:first|second|third|(?:four|fif|six|seven|eigh|nin)th)"
    r"|(?:ten|eleven|twelf|(?:thir|four|fif|six|seven|eigh|nine)teen|twentie|thirtie)th)\b"
)
_ORDINAL_WORD_BEFORE = re.compile(rf"(?i)\b{_ORDINAL_WORD} of \Z")
_ORDINAL_WORD_AFTER = re.compile(rf"(?i) (?:the )?{_ORDINAL_WORD}")
_YEAR_AFTER = re.compile(rf"\.?(?:,?{SPACE}(?:del?\ |of\ )?|[,-])((?:19|20)\d\d){TOKEN_END}")
_ORDINAL_DAY = re.compile(rf"(?=\d){TOKEN_START}(\d\d?)(?:st|nd|rd|th){TOKEN_END}")
_DAY_RANGE = re.compile(rf"\.?{_RANGE_SEPARATOR}([{LETTER_RANGES}]+)")

_AFTERNOON = r"p\.\ ?m\.|p\.?m|in\ the\ (?:afternoon|evening)|at\ night|de\ la\ (?:tarde|noche)|du\ soir|da\ tarde"
_MORNING = r"a\.\ ?m\.|a\.?m|in\ the\ morning|de\ la\ (?:mañana|madrugada)|du\ matin|da\ manhã"
_MERIDIEM = rf"{SPACE}?(?:(?P<pm>{_AFTERNOON})|(?P<am>{_MORNING})){TOKEN_END}"
_TIME = re.compile(
    # After the hour: "15:30:00Z"; "15h30" or "3点半"; "3.15 pm" or "15 Uhr"; or the start of a range, as in "9-5pm".
    rf"""(?=\d)(?:{TOKEN_START}|(?<=\WT))(?<![$€£])(?<!\d[:.,])(?P<hour>[0-2]?\d)(?:
        :(?P<minute>[0-5]\d|0)(?P<seconds>:[0-5]\d(?:\.\d+)?)?(?!\d)
        (?P<zone>Z|(?(seconds)[+-]|\+)[01]\d:?[03]0(?![\d:]))?(?:\+1{TOKEN_END})?(?:{SPACE}?(?:Uhr|uur|hrs|h){TOKEN_END})?
      | {SPACE}?[h時点시]{SPACE}?(?:(?P<marked_minute>[0-5]\d)[分분]?|(?P<half>[半반])){TOKEN_END}
      | (?:\.?(?P<dotted>[0-5]\d))?
        (?:(?P<clock>{SPACE}?(?:Uhr{TOKEN_END}|o['’]clock|[時点시](?![間간])))|(?={SPACE}?(?:{_AFTERNOON}|{_MORNING}){TOKEN_END}))
      | (?P<range_start>)(?={_RANGE_SEPARATOR}\d\d?(?::\d\d)?{SPACE}?(?:[ap]\.?m|Uhr){TOKEN_END})
    )(?:{_MERIDIEM})?""",
    re.VERBOSE | re.IGNORECASE,
)
_24_HOUR_TIME = re.compile(r":(?<=1[3-9]:|2[0-3]:)(?<![\d:]\d\d:)\d")
_ZONE = re.compile(rf"{SPACE}\(?([A-Z]{{2,4}}|Eastern|Central|Mountain|Pacific|local){TOKEN_END}")


def build_time_keys(hour: int, minute: int = 0) -> tuple[ValueKey, ...]:
    """Return the keys of a time with no AM or PM: both interpretations if `hour` is 1 to 12, otherwise one."""
    minutes = (hour * 60 + minute) % MINUTES_PER_DAY
    return (
        (("time", minutes), ("time", (minutes + NOON_MINUTES) % MINUTES_PER_DAY))
        if 1 <= hour <= 12
        else (("time", minutes),)
    )


def parse_numeric_dates(text: str) -> Iterator[ParsedValue]:
    for match in _NUMERIC_DATE.finditer(text) if _NUMERIC_DATE_HINT.search(text) else ():
        fields = {name: int(digits) for name, digits in match.groupdict().items() if digits and digits.isdigit()}
        start, end = match.span()
        if "year" in fields:
            yield from build_date_values(start, end, fields["year"], (fields["month"], fields["day"]))
        elif "cjk_day" in fields:
            yield from build_date_values(start, end, fields.get("cjk_year"), (fields["cjk_month"], fields["cjk_day"]))
        elif "viet_day" in fields:
            yield from build_date_values(
                start, end, fields.get("viet_year"), (fields["viet_month"], fields["viet_day"])
            )
        elif "iso_year" in fields:
            yield _build_month_value(start, end, fields["iso_year"], fields["iso_month"], is_definite=False)
        elif "first" in fields:
            pair, year = (fields["first"], fields["second"]), fields["last"]
            if year < 100 and match["between"] != "/" and len(match[0]) < 8:
                continue  # A version or a section number.
            year += 0 if year > 99 else 2000 if year < 50 else 1900
            yield from build_date_values(
                start, end, year, *([pair[::-1]] if match["between"] == "." else [pair, pair[::-1]])
            )
        else:
            yield from _parse_slash_pair(text, start, end, fields["left"], fields["right"])


def parse_year_ranges(text: str) -> Iterator[ParsedValue]:
    """Yield academic and fiscal years, such as 2024-25."""
    for match in _YEAR_RANGE.finditer(text) if _YEAR_RANGE_HINT.search(text) else ():
        if int(match[2]) % 100 == ((first_year := int(match[1])) + 1) % 100:
            keys = (("years", first_year), ("year", first_year), ("year", first_year + 1))
            yield ParsedValue(ValueKind.DATE, *match.span(), keys, (("number", first_year), ("number", first_year + 1)))


def parse_date_fields(text: str) -> Iterator[ParsedValue]:
    """Yield the dates that JSON states as separate "year", "month" and "day" fields."""
    for match in _DATE_FIELDS.finditer(text):
        yield from build_date_values(*match.span(), int(match[1]), (int(match[2]), int(match[3])))


def _parse_slash_pair(text: str, start: int, end: int, left: int, right: int) -> Iterator[ParsedValue]:
    """Parse a pair such as 5/20. It may be a score or a fraction, so it is definite only after a word such as "on"."""
    if right > 99:
        yield _build_month_value(start, end, right, left, is_definite=False)
        return
    is_definite = bool(re.search(r"(?i)\b(?:on|by|until|due|date:?|day,?|el|le) \Z", text[max(0, start - 8) : start]))
    for value in build_date_values(start, end, None, (left, right), (right, left)):
        value.is_definite = is_definite
        value.implied_keys += (("number", left), ("number", right), ("month", (2000 + right, left)))
        yield value


def build_date_values(
    start: int, end: int, year: int | None, *month_day_pairs: tuple[int, int]
) -> Iterator[ParsedValue]:
    """Yield one date with a key for each valid pair in `month_day_pairs`, or nothing if none is valid."""
    if valid_pairs := [(month, day) for month, day in month_day_pairs if 1 <= month <= 12 and 1 <= day <= 31]:
        implied_keys: list[ValueKey] = [("day of month", day) for _, day in valid_pairs]
        if year:
            implied_keys += [("year", year), *(("month", (year, month)) for month, _ in valid_pairs)]
        yield ParsedValue(
            ValueKind.DATE,
            start,
            end,
            tuple(("date", month_day) for month_day in valid_pairs),
            tuple(implied_keys),
            year=year,
        )


def _build_month_value(start: int, end: int, year: int, month: int, *, is_definite: bool = True) -> ParsedValue:
    return ParsedValue(
        ValueKind.DATE, start, end, (("month", (year, month)),), (("year", year),), is_definite=is_definite
    )


@cache
def _load_calendar_words() -> frozenset[str]:
    return frozenset(
        {
            *vocabulary.load_month_names(),
            *vocabulary.load_weekday_names(),
            *vocabulary.RELATIVE_DAYS,
            *vocabulary.NAMED_TIMES,
        }
    )


def has_calendar_words(lower_text: str, latin_words: set[str]) -> bool:
    """Return whether `parse_named_dates` may find a value. For ASCII text, `latin_words` are all of its words."""
    has_only_ascii_words = lower_text.isascii() and "'hui" not in lower_text and "-demain" not in lower_text
    return not _load_calendar_words().isdisjoint(latin_words if has_only_ascii_words else _WORD.findall(lower_text))


def parse_named_dates(text: str) -> Iterator[ParsedValue]:
    """Yield the values written with a month name, a weekday, a relative day ("tomorrow") or a named time ("noon")."""
    calendar_words, consumed_end = collect_words(_WORD, text.lower()) & _load_calendar_words(), 0
    for word in find_word_matches(_WORD, text, calendar_words) if calendar_words else ():
        name = word[0].lower()
        if month := vocabulary.load_month_names().get(name):
            for value in _parse_dates_at_month(text, word, month, consumed_end):
                consumed_end = value.end
                yield value
        elif name in vocabulary.NAMED_TIMES:
            yield ParsedValue(
                ValueKind.TIME, *word.span(), (("time", vocabulary.NAMED_TIMES[name]),), is_definite=False
            )
        elif name in vocabulary.RELATIVE_DAYS:
            if not text.endswith(("la ", "Guten "), 0, word.start()):  # "La mañana", "Guten Morgen": morning.
                yield ParsedValue(
                    ValueKind.DAY, *word.span(), (("days ahead", vocabulary.RELATIVE_DAYS[name]),), is_definite=False
                )
        elif word[0] not in _AMBIGUOUS_WEEKDAYS or text[word.end() : word.end() + 1] in ("", '"', "-"):
            yield _parse_weekday(text, word)


def _parse_weekday(text: str, word: re.Match[str]) -> ParsedValue:
    """Parse the weekday at `word`. The start of a range ("Monday to Friday") implies the days in between."""
    first = last = vocabulary.load_weekday_names()[word[0].lower()]
    if range_match := _DAY_RANGE.match(text, word.end()):
        last = vocabulary.load_weekday_names().get(range_match[1].lower(), first)
    implied_keys = tuple(("weekday", (first + offset) % 7) for offset in range(1, (last - first) % 7))
    return ParsedValue(ValueKind.DAY, *word.span(), (("weekday", first),), implied_keys, is_definite=False)


def _parse_dates_at_month(text: str, word: re.Match[str], month: int, consumed_end: int) -> Iterator[ParsedValue]:
    """Yield the date, date range or month around the month name `word`, ignoring text before `consumed_end`."""
    start, end = word.span()
    before_match = _DAY_BEFORE_MONTH.search(text, max(consumed_end, start - 30), start)
    after_match = _DAY_AFTER_MONTH.match(text, end)
    if (
        word[0] in ("may", "march", "mar")
        and not after_match
        and not (before_match and not before_match[0].rstrip()[-1].isdigit())
    ):
        before_match = before_match if _YEAR_AFTER.match(text, end) else None  # "Up to 5 may be added."
    if not (after_match or before_match) and (ordinal_day := _find_ordinal_word_day(text, word)):
        yield from build_date_values(ordinal_day[0], ordinal_day[1], None, (month, ordinal_day[2]))
        return
    day_match = after_match or before_match
    end = after_match.end() if after_match else end
    year_match = _YEAR_AFTER.match(text, end)
    year, end = (int(year_match[1]), year_match.end()) if year_match else (None, end)
    if not day_match:
        if year:
            yield _build_month_value(start, end, year, month)
    elif not day_match["other"]:
        yield from build_date_values(
            start if after_match else day_match.start(), end, year, (month, int(day_match["day"]))
        )
    else:
        first_group, second_group = ("day", "other") if after_match else ("other", "day")
        yield from build_date_values(
            start if after_match else day_match.start(),
            day_match.end(first_group),
            year,
            (month, int(day_match[first_group])),
        )
        yield from build_date_values(day_match.start(second_group), end, year, (month, int(day_match[second_group])))


def _find_ordinal_word_day(text: str, month: re.Match[str]) -> tuple[int, int, int] | None:
    """Return (start, end, day) for "March twenty-first" or "the third of May", or None."""
    if before_match := _ORDINAL_WORD_BEFORE.search(text, max(0, month.start() - 20), month.start()):
        return before_match.start(), month.end(), _parse_ordinal_word(before_match[1])
    if month[0] not in ("may", "march") and (after_match := _ORDINAL_WORD_AFTER.match(text, month.end())):
        return month.start(), after_match.end(), _parse_ordinal_word(after_match[1])
    return None


def _parse_ordinal_word(text: str) -> int:
    """Return the number of an English ordinal such as "twenty-first", or 0."""
    match = re.fullmatch(r"(\d+)\w\w", alpha2digit(text.lower(), "en", 0))
    return int(match[1]) if match else 0


def parse_ordinal_days(text: str) -> Iterator[ParsedValue]:
    for match in _ORDINAL_DAY.finditer(text) if _ORDINAL_DAY_HINT.search(text) else ():
        day = int(match[1])
        yield ParsedValue(
            ValueKind.DAY,
            *match.span(),
            (("day of month", day),),
            (("some month", day), ("number", day)),
            is_definite=False,
        )


def parse_times(text: str) -> Iterator[ParsedValue]:
    """Yield times of day, keyed by minutes since midnight. A time that may be AM or PM has a key for each."""
    uses_24_hour_clock = ":" in text and _24_HOUR_TIME.search(text)
    for match in _TIME.finditer(text):
        hour, minute = int(match["hour"]), int(match["minute"] or match["marked_minute"] or match["dotted"] or 0)
        minute += 30 if match["half"] else 0
        if hour > 24 or (match["am"] == "am" and re.match(r" (?:\d\d?\.|[A-Z][a-z]+tag)", text[match.end() :][:12])):
            continue  # In German, "am" before a date or a weekday means "on".
        keys = build_time_keys(hour, minute)
        if (match["am"] or match["pm"]) and hour <= 12:
            is_pm = match["pm"] and not (hour == 12 and match["pm"].lower().endswith(("night", "noche")))
            keys = (("time", hour % 12 * 60 + minute + (NOON_MINUTES if is_pm else 0)),)
        elif (
            match["seconds"]
            or match["hour"][0] == "0"
            or (uses_24_hour_clock and match["range_start"] is None and hour > 7)
        ):
            keys = keys[:1]
        zone_match = _ZONE.match(text, match.end())
        zone = match["zone"] or (zone_match[1] if zone_match else "")
        yield ParsedValue(ValueKind.TIME, *match.span(), keys, unit=zone, is_definite=match["range_start"] is None)
