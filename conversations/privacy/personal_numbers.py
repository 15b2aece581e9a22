"""Find payment card, Social Security and phone numbers in folded text."""

import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from conversations.models import RedactionKind
from conversations.privacy.number_labels import Label, find_label

if TYPE_CHECKING:
    from phonenumbers import PhoneNumber

# A value is never a part of a longer Latin word, number or id. Its label, or any other script, may touch it.
_START = (
    r"(?:(?<![\w.+])(?<!\w-)|(?<=[A-Za-z][.-])|(?<=[^\w.]\.)|(?<=\.\.)|(?<=(?<!\w)_)"
    r"|(?i:(?<=\btel|\bfax|\bssn)|(?<=\bcard|\bcell|\bcall|\bvisa)|(?<=\bphone)))"
)
_END = r"(?![A-Za-z\d]|_\w|[.-]\d|-\w{4}-)"
_SEP = r"[ .-]"
_DIGIT = rf"(?:(?: ?[-/] ?|{_SEP})?\d)"
_CARD = re.compile(
    rf"(?=[2-6]){_START}(?:(?P<exponent>\d\.\d{{10,15}}[eE]\+?1[2-5])|(?P<float>\d{{13,19}})\.0|\d{{13,19}}"
    rf"|\d{{4}}(?:[ ./_-]{{1,3}}\d{{4}}){{3}}|\d{{4}}{_SEP}\d{{6}}{_SEP}\d{{4,5}})"
    rf"(?:{_END}|(?=-\d\d?[/-]\d\d|exp|cv[vc])|(?<=\d{{13}})(?=-\d{{2,4}}\b))",
    re.ASCII,
)
_LAST_CARD_GROUP = re.compile(rf"{_SEP}\d{{3}}{_END}", re.ASCII)
# The prefixes and lengths that card networks issue.
_ISSUED_CARD = re.compile(r"3[0689]\d{12}|3[47]\d{13}|(?:2[2-7]|3[05689]|[456]\d)\d{14}|(?:35|[46]\d)\d{15,17}")
_SSN = re.compile(rf"(?=\d){_START}(?:\d{{3}}([ -])\d\d\1\d{{4}}|(?P<bare>\d{{3}}\.?\d\d\.?\d{{4}})){_END}", re.ASCII)
_PHONE_END = rf"(?:{_END}|(?=(?i:x|ext\.?) ?\d)|(?=\.0(?!\d)))"
_PHONE = re.compile(
    rf"(?=[\d+(]){_START}(?:"
    rf"(?P<american>(?:(?:\+?1|001|\(\+1\)){_SEP}?)?"
    rf"(?:\([2-9]\d\d\)|[2-9]\d\d)(?: - |/|{_SEP})?\d{{3}}(?: - |{_SEP})?\d{{4}})"
    rf"|(?P<international>(?:(?:\+ ?|00)[2-9]\d{{0,2}}|\(\+[2-9]\d{{0,2}}\)){_SEP}?"
    rf"(?:\(\d{{1,4}}\){_SEP}?)?\d{_DIGIT}{{5,11}})"
    rf"|(?!\d\d[./-]\d\d[./-]\d{{4}})(?<!\b\d\d[:/])"
    rf"(?P<trunk>0[1-9]\d{{0,2}}\(\d{{2,4}}\)\d{{4}}|\(?0[1-9]\d{{0,3}}\)?/?(?:{_SEP}?\d){{7,9}})"
    rf"|(?P<CN>1[3-9]\d[ -]?\d{{4}}[ -]?\d{{4}})"
    rf"|(?P<IN>[6-9]\d{{4}}[ -]\d{{5}})"
    rf"|(?P<BR>\([1-9]{{2}}\) ?9?\d{{4}}[ -]?\d{{4}})"
    rf"|(?P<RU>8[ -]?\(?[3489]\d\d\)?[ -]?\d{{3}}[ -]?\d\d[ -]?\d\d)"
    rf"){_PHONE_END}",
    re.ASCII,
)
# Any other shape is a phone number only directly after a word such as "phone".
_LABELLED_PHONE = re.compile(
    rf"(?=[\d(]){_START}(?!\d{{4}}-\d\d-\d\d|\d\d?[./-]\d\d[./-]\d{{4}})"
    rf"(?:\(\d{{2,4}}\) ?\d{_DIGIT}{{4,9}}|\d{_DIGIT}{{6,12}}){_PHONE_END}",
    re.ASCII,
)
# Every value has seven digits close together. Most text has none, and is not searched further.
_DIGIT_RUN = re.compile(r"\d(?:[ ./_()-]{0,3}\d){6}", re.ASCII)
# ITU-T E.164: no country code is a prefix of another, and those not listed here have three digits.
_COUNTRY_CODE = re.compile(r"[17]|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|...")
# The numbering plans that a number with no country code is tested against. Other shapes are named for their region.
_REGIONS_BY_SHAPE = {
    "american": ("US",),
    "international": ("GB",),
    "trunk": ("GB", "FR", "DE", "AU", "JP", "KR", "IN", "TR", "ZA", "NG", "ID"),
}
_IBAN_START = re.compile(r"\b[A-Z]{2}\d\d(?: [A-Z\d]{4})* $")
_SIGNED_AMOUNT = re.compile(r"\+\d{1,3}(?:[ .]\d{3})+")
_NON_DIGIT = re.compile(r"\D")
_NOT_PERSONAL_LABELS = (Label.QUANTITY, Label.OTHER_KEY)


class PersonalMatch(NamedTuple):
    start: int
    end: int
    # None for a number that has the shape of a phone number, but is labelled as something else.
    kind: RedactionKind | None
    # The form that the placeholder is derived from. It is part of stored placeholders, and must never change.
    value: str
    # True for bare digits that form a valid phone number, with no label to say that they are one.
    is_guess: bool = False


def find_personal_numbers(text: str, kinds: Collection[str], key_label: Label) -> Iterator[PersonalMatch]:
    """Yield the numbers of `kinds` in `text`. Matches of different kinds may overlap, and the first one wins."""
    if not _DIGIT_RUN.search(text):
        return
    if RedactionKind.CARD in kinds:
        yield from _find_cards(text, key_label)
    if RedactionKind.SSN in kinds:
        for match in _SSN.finditer(text):
            label = find_label(text, *match.span(), key_label)
            if label is Label.SSN or not (match["bare"] or (label is Label.QUANTITY and match[1] == " ")):
                yield PersonalMatch(*match.span(), RedactionKind.SSN, _NON_DIGIT.sub("", match[0]))
    if RedactionKind.PHONE in kinds:
        position = 0
        while phone_match := _PHONE.search(text, position):
            number = _classify_phone_number(text, phone_match, key_label)
            # A rejected run of digits may end with a phone number, as in "unit 12 415-555-0134".
            position = number.end if number else phone_match.start() + 1
            if number:
                yield number
        for match in _LABELLED_PHONE.finditer(text):
            if find_label(text, *match.span(), key_label) is Label.PHONE:
                yield PersonalMatch(*match.span(), RedactionKind.PHONE, _NON_DIGIT.sub("", match[0]).lstrip("0"))


def _find_cards(text: str, key_label: Label) -> Iterator[PersonalMatch]:
    position = 0
    while match := _CARD.search(text, position):
        position = match.start() + 1
        number = f"{Decimal(match[0]):.0f}" if match["exponent"] else match["float"] or match[0]
        candidates = [(_NON_DIGIT.sub("", number), match.end())]
        if len(candidates[0][0]) == 16 and (last_group := _LAST_CARD_GROUP.match(text, match.end())):
            candidates.append((candidates[0][0] + last_group[0][1:], last_group.end()))
        for digits, end in candidates:
            if _passes_luhn(digits):
                label = find_label(text, match.start(), end, key_label)
                if label is Label.QUANTITY and match[0].isdecimal():
                    yield PersonalMatch(match.start(), end, None, digits)
                elif label is Label.CARD or _ISSUED_CARD.fullmatch(digits):
                    is_guess = label is not Label.CARD and match[0].isdecimal()
                    yield PersonalMatch(match.start(), end, RedactionKind.CARD, digits, is_guess)
                position = end
                break


def _classify_phone_number(text: str, match: re.Match[str], key_label: Label) -> PersonalMatch | None:
    shape, number, start = str(match.lastgroup), match[0], match.start()
    if number[:4].isdecimal() and number[4] == " " and _IBAN_START.search(text[max(0, start - 40) : start]):
        return None
    if shape == "international":
        if not (number := _trim_international_number(number)):
            return None
    elif shape == "trunk" and number.count("(") != number.count(")"):
        start, number = start + number.startswith("("), number.removeprefix("(")
    digits, end = _NON_DIGIT.sub("", number), start + len(number)
    label = find_label(text, start, end, key_label)
    if shape == "trunk" and len(digits) < 10:
        return None
    value, is_bare = _normalize_phone_number(shape, number, digits), number.removeprefix("+").isdecimal()
    is_plain = number.replace(" ", "").isdecimal()
    if label in (Label.PHONE, Label.CONTACT):
        return PersonalMatch(start, end, RedactionKind.PHONE, value)
    # These groupings mark a phone number even if it is not assigned.
    is_grouped = not is_bare and shape in _REGIONS_BY_SHAPE
    if label in _NOT_PERSONAL_LABELS:
        is_signed_amount = _SIGNED_AMOUNT.fullmatch(number)
        if (
            is_plain
            or shape == "trunk"
            or not ((is_grouped and not is_signed_amount) or _is_valid_number(shape, number))
        ):
            return PersonalMatch(start, end, None, value)
    elif not (is_grouped or _is_valid_number(shape, number)):
        return None
    return PersonalMatch(start, end, RedactionKind.PHONE, value, is_guess=number.isdecimal())


def _normalize_phone_number(shape: str, number: str, digits: str) -> str:
    """Strip the country code and trunk prefix from `digits`, so that national and international formats are equal."""
    if shape == "RU":
        return digits[1:]
    has_country_code = number.lstrip("(").startswith(("+", "1", "00")) and shape != "BR"
    return (_COUNTRY_CODE.sub("", digits.lstrip("0"), count=1) if has_country_code else digits).lstrip("0")


def _trim_international_number(number: str) -> str:
    """Return `number` without any following figure that the pattern took, or "" if it cannot be a phone number."""
    # Imported here, so that a process that never redacts does not load the metadata.
    import phonenumbers

    candidates = [number[:index] for index in range(len(number), 7, -1) if number[index : index + 1] in ("", " ")]
    for test in (phonenumbers.is_valid_number, phonenumbers.is_possible_number):
        for candidate in candidates:
            if (parsed := _parse_number(candidate, "GB")) and test(parsed):
                return candidate
    return number if number.startswith("+") and len(_NON_DIGIT.sub("", number)) >= 10 else ""


def _is_valid_number(shape: str, number: str) -> bool:
    import phonenumbers

    regions: tuple[str, ...] = _REGIONS_BY_SHAPE.get(shape, (shape,))
    if shape == "american" and number.isdecimal():
        # Test data uses the area code 555. Bare digits are also a mobile number in China or India.
        if number.removeprefix("1").startswith("555"):
            return True
        regions += ("CN",) if number[0] == "1" else ("IN",) if number[0] >= "6" else ()
    return any((parsed := _parse_number(number, region)) and phonenumbers.is_valid_number(parsed) for region in regions)


def _parse_number(number: str, region: str) -> "PhoneNumber | None":
    import phonenumbers

    try:
        return phonenumbers.parse(number, region)
    except phonenumbers.NumberParseException:
        return None


def _passes_luhn(digits: str) -> bool:
    """Return whether `digits` has a valid Luhn check digit, as a card number does."""
    products = (int(digit) * (2 if index % 2 else 1) for index, digit in enumerate(reversed(digits)))
    return sum(product // 10 + product % 10 for product in products) % 10 == 0
