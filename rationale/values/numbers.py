"""Parse numbers, and classify them as amounts, percentages, counts, durations or measures by the adjacent text."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import ROUND_HALF_DOWN, ROUND_HALF_UP, Decimal
from functools import lru_cache
from itertools import takewhile

from rationale.values import vocabulary
from rationale.values.dates import build_time_keys
from rationale.values.identifiers import build_digit_keys
from rationale.values.types import LETTER_RANGES, SPACE, ParsedValue, ValueKey, ValueKind

MAX_NUMBER_LENGTH = 40
MAX_QUANTITY_DIGITS = 15
_EPOCH_SECONDS = range(1_200_000_000, 2_200_000_000)

_NUMBER = re.compile(
    rf"""(?=[\d.])(?<!\d)(?:
        \d{{1,3}}(?:,\d\d){{0,4}}(?:,\d{{3}})+(?:\.\d+)?
      | \d{{1,3}}(?:\.\d{{3}}){{1,6}},\d+ | \d{{1,3}}(?:\.\d{{3}}){{2,}}
      | \d{{1,3}}(?:(?:{SPACE}|['’])\d{{3}})+(?:[.,]\d\d?)?
      | \d+(?:\.\d+|,\d\d?(?![\d]|,\d))?
      | (?<![\w.])\.\d+
    )(?!\d)""",
    re.VERBOSE,
)
_CURRENCY_BEFORE = re.compile(rf"(?:([{vocabulary.CURRENCY_SIGNS}])|\b([A-Z]{{3}}|Rs|Rp|kr)\.?){SPACE}?\**[-−]?\Z")
_UNIT_SYMBOL = rf"(?:°|º|degrees){SPACE}?[CF]\b|[%％°¢万円元원{vocabulary.CURRENCY_SIGNS}](?!\d)"
_NEXT_WORD = re.compile(
    rf"(?:\+|[,.][-–](?!\d))?\**(?:{SPACE}|-)?({_UNIT_SYMBOL}|(?:per|por|pour)\ ci?ento?\b"
    rf"|(?<={SPACE})[A-Za-z]-[A-Za-z]{{3,}}|[{LETTER_RANGES}]+²?)"  # The T of "7 T-shirts" is not a unit.
)
_RANGE_END = re.compile(rf"(?:{SPACE}?[-–]{SPACE}?|{SPACE}(?:to|a|à|bis|or|and){SPACE})(\d[\d.,]*)")
_TIME_PREPOSITION = re.compile(
    r"(?i)(?:\b(?:at|after|before|around|by|until|till|from|to|las?|um|ab|à|às|alle) |\d ?[-–] ?)\Z"
)
_FIELD_NAME = re.compile(r"""\b(\w++)["']?: ?["']?\Z""")
_TIME_FIELD = re.compile(r"(?i)(?:time|hour|opens?|closes?)$")
_MILITARY_RANGE = re.compile(r"(?:0\d|1[0-8])[0-5][05]-(?:[01]\d|2[0-3])[0-5][05]")
_ID_PREFIX = re.compile(r"\b([A-Z]{1,5}) \Z")


_NOUN_PHRASE = re.compile(rf"[{LETTER_RANGES}-]{{2,30}}(?: [{LETTER_RANGES}-]{{2,30}}){{0,2}}")


@lru_cache(maxsize=4096)
def parse_decimal_candidates(raw_text: str) -> tuple[Decimal, ...]:
    """Return the possible values of `raw_text`, most likely first. By locale, 1.200 is either 1.2 or 1200."""
    cleaned_text = re.sub(r"[^\d.,]", "", raw_text)
    separators = re.findall("[.,]", cleaned_text)
    if not separators:
        return (Decimal(cleaned_text),)
    integer_part, _, fraction = cleaned_text.rpartition(separators[-1])
    integer_part = re.sub("[.,]", "", integer_part)
    grouped, decimal = Decimal(integer_part + fraction), Decimal(f"{integer_part}.{fraction}")
    if separators.count(separators[-1]) > 1:
        return (grouped,)
    if len(separators) == 1 and len(fraction) == 3 and 0 < len(integer_part) <= 3 and integer_part[0] != "0":
        return (grouped, decimal) if separators == [","] else (decimal, grouped)
    return (decimal,)


def parse_numbers(text: str) -> Iterator[ParsedValue]:
    for match in _NUMBER.finditer(text):
        raw_text, (start, end) = match[0], match.span()
        if len(raw_text) > MAX_NUMBER_LENGTH:
            continue
        if raw_text.isdigit() and len(raw_text) > MAX_QUANTITY_DIGITS:
            yield ParsedValue(
                ValueKind.ID,
                start,
                end,
                (("digits", raw_text.lstrip("0")), ("id", raw_text)),
                build_digit_keys(raw_text),
            )
            continue
        value = parse_quantity(text, start, end, parse_decimal_candidates(raw_text))
        field_match = (
            _FIELD_NAME.search(text, max(0, start - 40), start) if ":" in text[max(0, start - 3) : start] else None
        )
        if field_match and value.kind == ValueKind.NUMBER:
            _apply_field_unit(value, field_match[1])
        if value.kind in (ValueKind.NUMBER, ValueKind.COUNT) and raw_text.isdigit():
            _add_alternative_keys(value, raw_text, text, field_match[1] if field_match else "")
        elif value.unit == "hour" and text[value.end - 1] == "h" and raw_text.isdigit() and int(raw_text) < 24:
            value.keys += build_time_keys(int(raw_text))[:1]  # "15h" may also be 15:00.
        elif " " in raw_text or ("," in raw_text and value.kind != ValueKind.AMOUNT):
            # [100,200] and "size 5 100 times" hold two numbers each; 612 345 678 is a phone number.
            if " " in raw_text or {text[start - 1 : start], text[end : end + 1]} & set("[],"):
                value.implied_keys += tuple(
                    ("number", parse_decimal_candidates(part)[0]) for part in re.split("[ ,]", raw_text)
                )
            if " " in raw_text:
                value.keys += (("phone", digits := re.sub(r"\D", "", raw_text)),)
                value.implied_keys += build_digit_keys(digits)
        if value.resolution < 1:
            value.implied_keys += _build_rounding_keys(value.number)
        yield value


@lru_cache(maxsize=4096)
def _build_rounding_keys(number: Decimal) -> tuple[ValueKey, ...]:
    """Return a ("rounded", (precision, scaled integer)) key for each lower precision. Ties round both ways."""
    precisions = range(min(5, -int(number.as_tuple().exponent)))
    rounding_modes = (ROUND_HALF_UP, ROUND_HALF_DOWN)
    return tuple(
        {
            ("rounded", (precision, int(number.scaleb(precision).to_integral_value(mode)))): None
            for precision in precisions
            for mode in rounding_modes
        }
    )


def _add_alternative_keys(value: ParsedValue, digits: str, text: str, field_name: str) -> None:
    """Add keys to `value` for the other meanings of bare `digits`: an ID, a time, a day, a year or a timestamp."""
    number, start = int(digits), value.start
    if len(digits) > 1:
        value.implied_keys += (("bare digits", digits.lstrip("0")), *build_digit_keys(digits))
    if _TIME_FIELD.search(field_name) and len(digits) <= 4:
        value.implied_keys += (build_time_keys(number) if number <= 24 else build_time_keys(*divmod(number, 100)))[:1]
    elif len(digits) == 4 and _is_military_time(digits, text[max(0, start - 5) : value.end + 5]):
        value.implied_keys += build_time_keys(*divmod(number, 100))[:1]
    elif number <= 24 and (is_after_time_preposition(text, start) or _RANGE_END.match(text, value.end)):
        value.implied_keys += build_time_keys(number)
    elif number <= 31 and text.endswith(("the ", "el ", "le ", "día "), 0, start):
        value.implied_keys += (("some month", number),)
    elif len(digits) == 4 and 1900 <= number <= 2100:
        value.keys += (("year", number),)
    elif len(digits) == 8 and digits.startswith(("19", "20")):
        value.implied_keys += (("date", (int(digits[4:6]), int(digits[6:]))), ("year", int(digits[:4])))
    elif len(digits) in (10, 13) and int(digits[:10]) in _EPOCH_SECONDS:
        timestamp = datetime.fromtimestamp(int(digits[:10]), UTC)
        value.implied_keys += (
            ("date", (timestamp.month, timestamp.day)),
            ("time", timestamp.hour * 60 + timestamp.minute),
        )
        value.implied_keys += (("year", timestamp.year),)
    if len(digits) < 3:
        return
    if prefix := _ID_PREFIX.search(text, max(0, start - 7), start):  # "CS 101" is CS101.
        value.keys += (("id", prefix[1].lower() + digits),)
    if value.kind == ValueKind.NUMBER or len(digits) >= 5:
        value.keys += (("digits", digits.lstrip("0")), *([("tail", digits)] if len(digits) == 4 else []))


def _is_military_time(digits: str, nearby_text: str) -> bool:
    """Return whether `digits` is a time such as 0605, or either end of a range such as 1000-1050."""
    return bool(re.fullmatch(r"0\d[0-5][05]", digits) or _MILITARY_RANGE.search(nearby_text))


def _apply_field_unit(value: ParsedValue, field_name: str) -> None:
    """Set the unit of `value` from a name like `duration_minutes`. The kind stays NUMBER, as names can mislead."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", field_name).lower().split("_")
    unit = "second" if words[-1] == "s" else vocabulary.UNITS.get(words[-1], "")
    if unit in vocabulary.UNIT_CONVERSIONS and "per" not in words and (len(words) > 1 or field_name.endswith("s")):
        dimension, size = vocabulary.UNIT_CONVERSIONS[unit]
        value.unit, value.keys = unit, (*value.keys, (dimension, value.number * size))


def is_after_time_preposition(text: str, start: int) -> bool:
    return bool(_TIME_PREPOSITION.search(text, max(0, start - 8), start))


def parse_quantity(text: str, start: int, end: int, candidates: tuple[Decimal, ...]) -> ParsedValue:
    """Return the value of the number at `text[start:end]`, extended by its currency, scale word and unit.

    `candidates` are the number's possible values, most likely first.
    """
    resolution = Decimal(1).scaleb(min(0, int(candidates[0].as_tuple().exponent)))
    value = ParsedValue(ValueKind.NUMBER, start, end, (), resolution=resolution)
    currency_match = _CURRENCY_BEFORE.search(text, max(0, start - 7), start)
    if currency_match and (currency := vocabulary.CURRENCIES.get((currency_match[1] or currency_match[2]).lower())):
        value.kind, value.unit, value.start = ValueKind.AMOUNT, currency, currency_match.start()
    # In "5 to 7 days" and "$1-2 million" the first number takes the unit of the second.
    range_match = _RANGE_END.match(text, end)
    word = _NEXT_WORD.match(text, range_match.end() if range_match else end)
    unscaled = candidates
    if word and (scale := _find_scale_factor(word[1], value)):
        candidates, value.resolution = tuple(candidate * scale for candidate in candidates), resolution * scale
        value.end = end if range_match else word.end()
        word = _NEXT_WORD.match(text, word.end())
        candidates += unscaled if range_match else ()
        value.implied_keys = (("number", unscaled[0]),)
    if (
        word and value.kind == ValueKind.NUMBER and word[1] in vocabulary.CENT_WORDS and candidates[0] < 200
    ):  # Not 720p.
        value.kind, value.unit, value.resolution = ValueKind.AMOUNT, "¤", resolution / 100
        candidates, value.end = (candidates[0] / 100, candidates[0]), end if range_match else word.end()
    elif (
        word
        and value.kind == ValueKind.NUMBER
        and (unit_end := _apply_unit_word(value, word, text))
        and not range_match
    ):
        value.end = unit_end
    if (
        value.kind == ValueKind.AMOUNT
        and len(unscaled) == len(candidates) == 2
        and candidates[0] % 1
        and not range_match
    ):
        candidates, value.resolution = candidates[::-1], Decimal(1)  # In an amount, 1.200 is more likely 1200.
    value.keys = tuple(("number", candidate) for candidate in candidates)
    if value.kind != ValueKind.COUNT and value.unit in vocabulary.UNIT_CONVERSIONS:
        dimension, size = vocabulary.UNIT_CONVERSIONS[value.unit]
        value.keys += ((dimension, candidates[0] * size),)
    if value.unit in ("°c", "°f"):
        value.keys += (("id", f"{candidates[0]}{value.unit[1]}"),)  # "22C" has the shape of an id.
    return value


def _find_scale_factor(word: str, value: ParsedValue) -> int | None:
    if word == "M" or (value.kind == ValueKind.AMOUNT and word in ("m", "B")):
        return 10**9 if word == "B" else 10**6
    return vocabulary.SCALE_FACTORS.get(word.lower())


def _apply_unit_word(value: ParsedValue, word: re.Match[str], text: str) -> int | None:
    """Set the kind and unit of `value` from the following `word`. Return the word's end if it is part of the value."""
    next_word = _NEXT_WORD.match(text, word.end()) if word[1].lower() in vocabulary.UNIT_MODIFIERS else None
    if next_word and next_word[1].lower() not in vocabulary.FUNCTION_WORDS:
        word = next_word
    name = re.sub(r"^(?:º|degrees)(?=[cf]$)", "°", re.sub(SPACE, "", word[1].lower()))
    if name == "s" and text[word.start(1) - 1] == " ":  # "1.2 s", but not "the 1990s".
        name = "sec"
    if name in vocabulary.PERCENT_WORDS or name in ("porciento", "pourcent", "percento", "porcento"):
        value.kind, value.unit = ValueKind.PERCENTAGE, "%"
    elif name in vocabulary.CURRENCIES:
        value.kind, value.unit = ValueKind.AMOUNT, vocabulary.CURRENCIES[name]
    elif name in vocabulary.UNITS:
        value.unit = vocabulary.UNITS[name]
        value.kind = ValueKind.DURATION if value.unit in vocabulary.DURATION_UNITS else ValueKind.MEASURE
    else:
        if name not in vocabulary.FUNCTION_WORDS and len(name) > 2:
            value.kind, value.unit = ValueKind.COUNT, _find_counted_noun(text, word.start(1)) or name
        return None
    return word.end()


def _find_counted_noun(text: str, start: int) -> str:
    """Return the first plural noun of the phrase at `start`, such as "bags" in "checked bags", or an empty string."""
    phrase = _NOUN_PHRASE.match(text, start)
    words = takewhile(lambda word: word not in vocabulary.FUNCTION_WORDS, phrase[0].lower().split() if phrase else ())
    return next((word for word in words if word.endswith("s") and not word.endswith("ss")), "")
