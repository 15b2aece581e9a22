"""Tokenize a question into words, numbers and years."""

import re
from dataclasses import dataclass, field
from typing import Any

from compass.assistant.names import DESIGNATIONS, normalize_text
from compass.assistant.planners.rules.lexing.roles import TokenRole
from compass.assistant.years import parse_year

_WORDS_BELOW_TWENTY = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
sixteen seventeen eighteen nineteen"""
_TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: index for index, word in enumerate(_WORDS_BELOW_TWENTY.split())} | {"dozen": 12}
NUMBER_WORDS |= {word: 20 + 10 * index for index, word in enumerate(_TENS_WORDS.split())}
SCALE_FACTORS = {"hundred": 100, "k": 1000, "thousand": 1000, "grand": 1000, "million": 10**6, "mil": 10**6}
SHORTHAND_EXPANSIONS = {"w/o": "without", "w/": "with", "&": "and", "≥": ">=", "≤": "<=", "#": "number"}

TOKEN_PATTERN = re.compile(
    r"""(?P<year>(?<![\d$,.])(?:(?:fy|sy)\s?)?['’]?(?:19|20)?\d\d\s?[-–—/]\s?['’]?(?:19|20)?\d\d(?![\d%]|,\d|\s?k\b))
    |(?P<short_year>\b(?:fy|sy)\s?['’]?(?:20)?\d\d\b|(?<!\w)['’]\d\d\b)
    |(?P<ordinal>\d{1,4}(?:st|nd|rd|th)\b)
    |(?P<dollar>\$\s?)?(?P<number>\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d{1,15}(?:\.\d{1,9})?)(?P<sign>\$)?
        (?:['’]s\b)?
    |(?P<word>w/o\b|w/|(?:[^\W\d_]\.){2,}|[^\W\d_]+(?:['’`][^\W\d_]+)*|[<>]=?|[=+%&≥≤\#$])
    |(?P<stop>[?!;\n—]|\.(?=\s|$)|\s[-–]+\s|\.{2,})
    |(?P<pause>[,:()/])""",
    re.VERBOSE | re.IGNORECASE,
)
GRADE_RANGE_PATTERN = re.compile(r"k-(8|12)\b(?![.,]\d)", re.IGNORECASE)
NUMBER_OF_PATTERN = re.compile(r"no\.? of\b(?! (?:course|those|these|them)\b)", re.IGNORECASE)
ABBREVIATIONS = frozenset(
    ["st", "mt", "ft", "vs", "no", "dist", "twp", "co", "avg", "approx", "max", "min", "yrs", "v"]
)


@dataclass(eq=False)
class Token:
    """One token of a question. `word` is the normalized, corrected spelling, and `raw_text` is the user's text."""

    word: str
    raw_text: str
    start: int
    end: int
    sentence_index: int
    clause_index: int
    number: float | None = None
    unit: str = ""
    scale: int = 1
    is_hyphenated: bool = False
    # Set on the first token of a phrase. `phrase_end` is the phrase's last token.
    role: TokenRole = ""
    value: Any = None
    phrase_end: "Token | None" = field(default=None, repr=False)

    @property
    def stem(self) -> str:
        return stem_word(self.word)

    @property
    def last_token(self) -> "Token":
        return self.phrase_end or self

    @property
    def is_plain_number(self) -> bool:
        return self.number is not None and not self.unit and self.scale == 1


def stem_word(word: str) -> str:
    if word.endswith(("ies", "ie")) and len(word) > 4:
        return word.removesuffix("s")[:-2] + "y"
    if word.endswith(("sses", "xes")):
        return word[:-2]
    return word[:-1] if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us")) else word


def tokenize_text(text: str) -> list[Token]:
    tokens: list[Token] = []
    sentence_index = clause_index = offset = 0
    while match := TOKEN_PATTERN.search(text, offset):
        offset, raw_text = match.end(), match[0]
        previous = tokens[-1] if tokens else None
        if match["stop"] or match["pause"]:
            if not (raw_text == "." and previous and _is_abbreviation(previous.word)):
                sentence_index, clause_index = sentence_index + bool(match["stop"]), clause_index + 1
            continue
        token = Token(normalize_text(raw_text), raw_text, match.start(), offset, sentence_index, clause_index)
        token.is_hyphenated = text.endswith("-", 0, token.start)
        if match["year"] or match["short_year"]:
            if year := _parse_year_text(raw_text, previous):
                token.role, token.value = "year", year
            else:
                digits = re.search(r"\d+", raw_text)
                assert digits
                offset = token.end = match.start() + digits.end()
                token.word, token.raw_text, token.number = digits[0], digits[0], int(digits[0])
        elif match["number"]:
            token.word = match["number"].replace(",", "")
            token.number = float(token.word)
            token.unit = "dollars" if match["dollar"] or match["sign"] else ""
        elif NUMBER_OF_PATTERN.match(text, token.start):
            token.word, offset = "number", offset + text.startswith(".", offset)
        else:
            token.word = SHORTHAND_EXPANSIONS.get(token.word, token.word.replace(".", ""))
            token.number = NUMBER_WORDS.get(token.word)
        if token.word and not (
            previous and previous.clause_index == clause_index and _merge_into_number(previous, token, text)
        ):
            tokens.append(token)
    return tokens


def _is_abbreviation(word: str) -> bool:
    return word in ABBREVIATIONS or (len(word) == 1 and word.isalpha())


def _parse_year_text(raw_text: str, previous: Token | None) -> str | None:
    """Parse a year such as "FY24" or "24-25". Return None if it is a district number ("SD 14-15") or invalid."""
    parts = re.findall(r"\d+", raw_text)
    if len(parts[0]) == 2:
        if len(parts) == 2 and (int(parts[0]) > 29 or (previous and previous.word in DESIGNATIONS)):
            return None
        parts[0] = f"20{parts[0]}"
    return parse_year("-".join(parts))


def _merge_into_number(number: Token, token: Token, text: str) -> bool:
    """Merge `token` into the preceding `number` if it continues it, and return whether it did.

    Examples: "55 k", "fifty five thousand", "10 percent" and "50 000".
    """
    if number.word == "a" and token.word in ("hundred", "thousand", "million"):
        number.number = 1
    if number.number is None:
        return False
    is_spelled_out = number.word in NUMBER_WORDS or number.scale > 1
    if (
        token.word in SCALE_FACTORS
        and SCALE_FACTORS[token.word] > number.scale
        and not GRADE_RANGE_PATTERN.match(text, token.start)
    ):
        number.number, number.scale = number.number * SCALE_FACTORS[token.word], SCALE_FACTORS[token.word]
    elif token.word in ("%", "percent", "pct", "dollars", "bucks") and not number.unit:
        number.unit = "dollars" if token.word in ("dollars", "bucks") else "percent"
    elif (
        is_spelled_out
        and token.word in NUMBER_WORDS
        and number.number >= 20
        and number.number % 10 == 0
        and token.number
    ):
        number.number += token.number * (100 if text[token.end :].lower().startswith(" hundred") else 1)
    elif token.word == "hundred" and number.scale > 100:
        pass  # In "fifty thousand five hundred", "five" was already multiplied by 100.
    elif token.word == "000":
        number.number, number.scale = number.number * 1000, 1000
    else:
        return False
    number.end, number.raw_text = token.end, text[number.start : token.end]
    number.word = f"{number.number:g}{number.unit}" if number.scale > 1 or number.unit else str(int(number.number))
    return True
