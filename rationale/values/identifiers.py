"""Parse IDs, links, email addresses and phone numbers."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache

from rationale.values import vocabulary
from rationale.values.types import LETTER_RANGES, TOKEN_END, TOKEN_START, ParsedValue, ValueKey, ValueKind

MIN_PHONE_DIGITS = 7
MAX_ID_LENGTH = 128

_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@([A-Za-z\d-]{1,63}(?:\.[A-Za-z\d-]{1,63}){1,8})", re.ASCII)
_DOMAINS = r"\.(?:com|org|net|gov|edu|io|example|test|co\.uk|de|es|fr|mx)"
_LINK_HINT = re.compile(rf"://|www\.|{_DOMAINS}\b")
_LINK = re.compile(
    rf"(?<![\w.@-])(?:https?://|www\.|(?=(?:[a-z\d-]{{1,63}}\.){{0,4}}[a-z\d-]{{2,63}}{_DOMAINS}\b))"
    r"""[^\s<>"'`*\\|\])\u3000-\u9fff]{1,2000}""",
    re.ASCII,
)
_PHONE = re.compile(
    rf"""(?=[\d(+]){TOKEN_START}(?<![$€£.,-])(?:
        \+\d{{1,3}}(?:[ .-]?\(\d{{1,4}}\))?(?:[ .-]?\d){{6,12}}
      | (?:1[ .-]?)?(?:\(\d{{3}}\)[ -]?|\d{{3}}[ .-])\d{{3}}[ .-]\d{{4}}
      | \(\d{{2,5}}\)\ ?\d{{3,5}}[ -]?\d{{3,4}}
      | 0\d{{1,4}}(?:[ /]\d{{2,8}}){{1,4}}
      | 0\d(?:[.-]\d\d){{4}} | 0\d{{1,4}}-\d{{2,4}}-\d{{3,4}}
      | (?P<groups>\d{{5}}\ \d{{5}} | \d{{2,4}}(?:\ \d{{2,4}}){{2,4}})
      | \d{{3}}-\d{{4}}
    ){TOKEN_END}(?![-:]\d)""",
    re.VERBOSE,
)
_LAST_DIGITS = re.compile(
    r"(?:end(?:s|ing)(?: in| with)?|last (?:four|4)(?: digits)?(?: are| of)?|termina(?:d[ao]|ción)?(?: e[nm])?"
    r"|terminant par|endet auf|endung|[*•x]{4}|[•…]|\.\.\.)[ :*\"-]{0,5}(\d{3,6})" + TOKEN_END + r"(?![.,:]\d)",
    re.IGNORECASE,
)
_LAST_DIGITS_HINTS = ("ends", "endi", "endet", "endung", "last ", "termina", "****", "xxxx", "•", "…", "...")
_GROUPED_ID = re.compile(
    rf"{TOKEN_START}(?:[A-Z]{{2}}\d\d(?: [A-Z]{{4}})?|\d{{4}})(?: \d{{4}}){{3,7}}(?: \d{{1,3}})?{TOKEN_END}"
)
_VERSION = re.compile(rf"(?=[v\d]){TOKEN_START}(?<!\.)v?(\d{{1,5}}(?:\.\d{{1,5}}){{2,4}}){TOKEN_END}")
_PHONE_HINT = re.compile(r"[ ./)+-](?:(?<=\d.) ?\d\d|(?<=\+)\d)")
_GROUPED_ID_HINT = re.compile(r" \d{4} \d{4}")
_VERSION_HINT = re.compile(r"\.\d+\.\d")
_TOKEN = re.compile(
    rf"{TOKEN_START}(?:(?=[A-Za-z_-]{{0,60}}+\d)[A-Za-z\d]++(?:[_-]{{1,2}}[A-Za-z\d]++)*+|[A-Z]{{5,10}}){TOKEN_END}"
)
_NUMBER_WITH_WORDS = re.compile(r"\d+(?:-\d+)?(?:(?:-[A-Za-z][a-z]+)+|-?([A-Za-z]+))?")
_DURATION_SHORTHAND = re.compile(r"[qx]?(\d{1,3})([hd])")  # Last 30d, and a prescription's q8h x10d.
_CHECK_DIGIT = re.compile(r"\d{5,}-\d\d?")
_HASH = re.compile(r"(?:0x)?[\da-fA-F]{20,}")
# "An AB123-based plan" names AB123. Any other suffix is part of the ID.
_ADJECTIVE_SUFFIX = re.compile(r"-(?:based|related|specific|linked|compatible|bound|only|like|style|type|series)\Z")
_ID_PART = re.compile(r"[a-z]+|\d+")
_PRECEDING_WORD = re.compile(rf"(?:([{LETTER_RANGES}]+)\.?(?: (?:is|es|est|ist))?[ :*\"'`(]{{1,6}}#?|(#))\Z")
_NUMBER_SUFFIXES = vocabulary.build_word_set("x s st nd rd th er re e º")


def is_after_id_word(text: str, start: int) -> bool:
    match = _PRECEDING_WORD.search(text, max(0, start - 24), start)
    return bool(match and (match[0].endswith("#") or match[1].lower() in vocabulary.ID_WORDS))


@lru_cache(maxsize=4096)
def build_digit_keys(digits: str) -> tuple[ValueKey, ...]:
    """Return the keys that `digits` supports, alone or in an ID: itself, its last digits and phone number suffixes."""
    keys: list[ValueKey] = [("digits", digits.lstrip("0"))]
    keys += [("tail", digits[-length:]) for length in range(3, min(len(digits), 6) + 1)]
    return (*keys, *(("phone", digits[-length:]) for length in range(MIN_PHONE_DIGITS, min(len(digits), 15) + 1)))


def has_address_pattern(text: str) -> bool:
    return "@" in text or bool(_LINK_HINT.search(text))


def parse_emails(text: str) -> Iterator[ParsedValue]:
    if "@" in text:
        for match in _EMAIL.finditer(text):
            yield ParsedValue(
                ValueKind.EMAIL, *match.span(), (("email", match[0].lower()),), (("link", match[1].lower()),)
            )


def parse_links(text: str) -> Iterator[ParsedValue]:
    """Yield links. Each also implies its parent URLs and the IDs in its path and query."""
    for match in _LINK.finditer(text) if _LINK_HINT.search(text) else ():
        raw_text = match[0].rstrip(".,;:!?")
        address = re.sub(r"^(?:https?://)?(?:www\.)?", "", raw_text.lower()).rstrip("/")
        implied_keys: list[ValueKey] = [
            ("link", address[: separator.start()]) for separator in re.finditer(r"[/?#=&]", address)
        ]
        for segment in re.findall(r"[\w-]*\d[\w-]*", address[:300]):
            implied_keys += [("id", "".join(_ID_PART.findall(segment))), ("digits", segment.lstrip("0"))]
        yield ParsedValue(
            ValueKind.LINK, match.start(), match.start() + len(raw_text), (("link", address),), tuple(implied_keys)
        )


def parse_phone_numbers(text: str) -> Iterator[ParsedValue]:
    for match in _PHONE.finditer(text) if _PHONE_HINT.search(text) else ():
        raw_text = match[0]
        digits = re.sub(r"\D", "", raw_text.replace("(0)", ""))
        if len(digits) < (9 if raw_text[0] == "0" else MIN_PHONE_DIGITS):
            continue
        if len(digits) == MIN_PHONE_DIGITS and raw_text.endswith("00") and not raw_text.startswith("555"):
            continue  # A range, such as 800-1200.
        if match["groups"] and not _has_phone_grouping(text, match):
            continue
        prefix_lengths = range(4) if raw_text[0] == "+" else range(2 if raw_text[0] in "01" else 1)
        keys = [("phone", digits[prefix_length:]) for prefix_length in prefix_lengths]
        # A sequence of separate numbers has the same format, so each group is also a number.
        group_keys = [("number", int(group)) for group in (match["groups"] or "").split()]
        yield ParsedValue(
            ValueKind.PHONE, *match.span(), (*keys, ("id", digits)), (*build_digit_keys(digits), *group_keys)
        )


def _has_phone_grouping(text: str, match: re.Match[str]) -> bool:
    """Return whether `match` has 9 to 11 digits and is neither like 12 500 000 nor part of a longer sequence."""
    is_in_number_sequence = re.match(r"[ .,]\d", text[match.end() : match.end() + 2])
    has_thousands_grouping = re.fullmatch(r"\d{1,3}(?: \d{3})+", match[0])
    return 9 <= len(match[0].replace(" ", "")) <= 11 and not is_in_number_sequence and not has_thousands_grouping


def parse_last_digits(text: str) -> Iterator[ParsedValue]:
    """Yield the last digits of a masked number, as in "ending in 4242" or "****4242"."""
    lower_text = text.lower()
    for match in _LAST_DIGITS.finditer(text) if any(hint in lower_text for hint in _LAST_DIGITS_HINTS) else ():
        keys = (("tail", match[1]),)
        yield ParsedValue(ValueKind.ID, *match.span(1), keys, build_digit_keys(match[1]))


def parse_grouped_ids(text: str) -> Iterator[ParsedValue]:
    """Yield card, bank and parcel numbers written in groups of four digits.

    A sequence of separate numbers has the same format, so each group is also a number.
    """
    for match in _GROUPED_ID.finditer(text) if _GROUPED_ID_HINT.search(text) else ():
        groups = match[0].lower().split()
        if not all(re.fullmatch(r"(?:19|20)\d\d", group) for group in groups[:4]):
            joined = "".join(groups)
            digits = re.sub(r"\D", "", joined)
            group_keys = [
                key for group in groups if group.isdigit() for key in (("number", int(group)), *build_digit_keys(group))
            ]
            keys = (("id", joined), ("digits", digits.lstrip("0")))
            yield ParsedValue(ValueKind.ID, *match.span(), keys, (*build_digit_keys(digits), *group_keys))


def parse_versions(text: str) -> Iterator[ParsedValue]:
    """Yield version numbers and IP addresses, but not grouped numbers such as 1.200.000."""
    for match in _VERSION.finditer(text) if _VERSION_HINT.search(text) else ():
        if not re.fullmatch(r"\d{1,3}(?:\.\d{3})+", match[0]):
            prefix_keys = tuple(("id", match[1][: dot.start()]) for dot in re.finditer(r"\.", match[1]))[1:]
            implied_keys = (*prefix_keys, ("number", Decimal(prefix_keys[0][1])))
            yield ParsedValue(ValueKind.ID, *match.span(), (("id", match[1]),), implied_keys)


def parse_ids(text: str) -> Iterator[ParsedValue]:
    """Yield alphanumeric IDs, keyed without case or separators. Each also implies its digit runs and segments."""
    for match in _TOKEN.finditer(text):
        token = match[0]
        if len(token) > MAX_ID_LENGTH or token.isdigit() or _is_quantity(token, text, match.start()):
            continue
        if "-" in token:
            token = _ADJECTIVE_SUFFIX.sub("", token)
        parts = _ID_PART.findall(token.lower())
        digit_runs = [part for part in parts if part.isdigit()]
        keys: list[ValueKey] = [("id", "".join(parts))]
        implied_keys = [key for run in digit_runs for key in build_digit_keys(run)]
        if shorthand_match := _DURATION_SHORTHAND.fullmatch(token):
            implied_keys.append(("seconds", int(shorthand_match[1]) * (3600 if shorthand_match[2] == "h" else 86_400)))
        if _HASH.fullmatch(token):  # A commit or digest is often quoted by a prefix or suffix.
            implied_keys += [("id", token[:length].lower()) for length in range(6, 13)]
            implied_keys += [("id", token[-length:].lower()) for length in range(4, 9)]
        if parts[0] in ("fy", "sy", "cy") and digit_runs:
            implied_keys += [("year", 2000 + int(run[-2:])) for run in digit_runs]
        if len(segments := re.split("[_-]+", token.lower())) > 1:
            implied_keys += [("id", "".join(segments[index:])) for index in range(1, len(segments))]
            implied_keys += [("id", segment) for segment in segments[:-1]]
            if len(digit_runs) == len(parts):
                keys.append(("digits", "".join(digit_runs).lstrip("0")))
                implied_keys += build_digit_keys("".join(digit_runs))
        yield ParsedValue(
            ValueKind.ID,
            match.start(),
            match.start() + len(token),
            tuple(keys),
            tuple(implied_keys),
            is_definite=_is_definite_id(token, text, match.start()),
        )


def _is_quantity(token: str, text: str, start: int) -> bool:
    """Return whether `token` is a quantity in the format of an ID, such as 24-hour, 5kg, 10-15 or USD50."""
    if token[:3].lower() in vocabulary.CURRENCIES and token[3:].isdigit():
        return True
    if not (match := _NUMBER_WITH_WORDS.fullmatch(token)):
        return False
    if not (suffix := match[1]):
        return not token[-1].isdigit() or (len(token) < 10 and not _CHECK_DIGIT.fullmatch(token))
    if len(suffix) == 1 and suffix.isupper():
        return text[start - 1 : start] in (*vocabulary.CURRENCY_SIGNS, ".", "°")
    word_tables = (
        vocabulary.UNITS,
        vocabulary.CURRENCIES,
        vocabulary.CENT_WORDS,
        vocabulary.SCALE_FACTORS,
        _NUMBER_SUFFIXES,
    )
    return any(suffix.lower() in table for table in word_tables)


def _is_definite_id(token: str, text: str, start: int) -> bool:
    """Return whether a preceding label or its format distinguishes `token` from words like MP3 or IMPORTANT."""
    digit_count = sum(map(str.isdigit, token))
    if not digit_count:
        return (
            6 <= len(token) <= 8
            and not re.search(r"(?:ED|ING|LE|ER|TUS|ILS|ION|RY|[AI]D[AO])$", token)
            and is_after_id_word(text, start)
        )
    if re.fullmatch(r"(?i)(?:sha|aes|iso|utf|rfc|ipv|base|covid|ieee|win|x)-?\d+", token):
        return False
    has_id_format = len(token) >= 5 and (digit_count >= 3 or (token.isupper() and token.isalnum()))
    return has_id_format or is_after_id_word(text, start)
