"""Extract a reply's claims: the values that assert a fact, as opposed to list markers, examples and idioms."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from rationale.evidence.index import get_parsed_text
from rationale.evidence.terms import extract_stems, normalize_word
from rationale.grounding import non_claims
from rationale.values import vocabulary
from rationale.values.identifiers import is_after_id_word
from rationale.values.parser import ParsedValue, ValueKind, normalize_characters

_LINE_BREAK = re.compile(r"\n|\\n")
_LIST_MARKER_PREFIX = re.compile(r"(?:\A|\n|\\n|[:.;\"] ?)[\s>#*_(-]*\Z")
_LIST_MARKER_SUFFIX = re.compile(r"(?:\.\d{1,2}){0,4}(?:[.)]\**\s|\ufe0f?\u20e3)")
_LABEL_PREFIX = re.compile(
    r"(?i)(?:\b(?:option|step|choice|passage|source|document|part|point|item|leg|segment|phase|opción|paso|étape|schritt"
    r"|reply|press|dial|top|first|last)s? #?(?:\d\d?(?:,| and| or|, and| &) )*|\[\^?(?:\d+, ?)*|[【†])\Z"
)
_RATING_SCALE_PREFIX = re.compile(
    r"(?i)(?:out of(?: a possible)?|\d\*{0,2} ?/|\d (?:de|sur|von|sobre)|scale of(?: \d to)?) ?\Z"
)
_EXAMPLE = re.compile(
    r"(?i)\b(?:e\.g\.|for example|for instance|example:|format\b|por ejemplo|par exemple|z\. ?b\.|zum beispiel"
    r"|(?:mm|dd)[/.-](?:mm|dd|yy))"
    r"(?:[^.!?\n)]|\.(?=\S)){0,80}"
    # Alone, "such as" also introduces real records. After the name of an input, it introduces a sample of that input.
    r"|\b(?:(?:looks?|something|id|number|code|reference|username|email|address)[\s*,(]{1,5}"
    r"(?:like|such as|similar to|along the lines of)|in the form(?: of)?|the pattern|resembles?)\W{1,4}"
    r"(?!something)(?:[\w.@-]{1,40}\W{1,3}or\W{1,3})?\w"
)
_CODE_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)
# A shell command, a localhost URL, an HTTP status code that is being explained, or price ranges in a question.
_GENERIC_TEXT = re.compile(
    r"`[a-z][\w.-]* [^`\n]{1,200}`|(?:https?://)?(?:localhost|127\.0\.0\.1)\S*|\b[45][0-2]\d (?:error|status)"
    r"|\b(?:budget|price range|presupuesto)\b(?:[^.!?\n]|\.\d){0,120}+\?"
)
_IDIOM = re.compile(
    r"(?i)24/7|24x7|24 hours a day|(?:7|seven) days (?:a|per|of the) week|100 ?% (?:sure|certain|right|correct|clear)"
    r"|(?:call|dial|llame al|appelez le) (?:911|112|999|988)\b|\b(?:401 ?\(?k|403 ?\(?b|360°)"
    r"|\b(?:1|one|a few|a couple of) (?:sec|second|min|minute|moment)\b(?= ?[.,!…]| while| please| to )"
    r"|\bgive me \d\d? (?:seconds?|minutes?)|\b[01] ?(?:-|–|to) ?(?:5|10) stars"
    r"|\b\d\d?-(?:digit|step|factor|letter|character)"
    r"|\"(?:confidence|score|probability|version)\": ?\"?[\d.]+"
)
# Each match of a pattern above contains one of its hints, which are much faster to search for.
_EXAMPLE_HINTS = (
    *("e.g.", "xample", "instance", "format", "ejemplo", "exemple", "b.", "beispiel", "mm/", "mm.", "mm-"),
    *("dd/", "dd.", "dd-", " like", "(like", "such as", "similar to", "the lines of", "the form", "pattern", "resembl"),
)
_GENERIC_TEXT_HINTS = ("`", "localhost", "127.", " error", " status", "budget", "price range", "presupuesto")
_IDIOM_HINTS = (
    *("24/7", "24x7", "a day", "week", "%", " 911", " 112", " 999", " 988", "401", "403", "360°", " sec"),
    *(" min", " moment", "stars", "-digit", "-step", "-factor", "-letter", "-character", '":'),
)
_LIMIT_PREFIX = re.compile(
    r"(?i)\b(?:within|than|beyond|outside|last|past|over|under|up to|least|dentro de|innerhalb(?: von)?|sous)"
    r" (?:the |of |las? |los )*(?:\d+ ?(?:to|-|–) ?)?\**\Z"
)
_SELF_REFERENCE_STEMS = frozenset(
    map(
        normalize_word,
        ("options", "ways", "things", "steps", "questions", "choices", "reasons", "opciones", "cosas", "pasos"),
    )
)
_APPROXIMATION_PREFIX = re.compile(
    r"(?i)(?:about|around|approx\w*\.?|roughly|nearly|almost|over|under|than|close to|~|≈|un[oa]s|aproximadamente|casi"
    r"|más de|environ|près de|etwa|rund|ca\.|circa|cerca de) ?\**\Z"
)


def extract_claims(reply: str) -> list[ParsedValue]:
    """Return the claims in `reply`, in order. A value that may not be a claim has `is_definite=False`."""
    if not (values := get_parsed_text(reply).values):
        return []
    reply = normalize_characters(reply)
    examples = chain(
        _iter_hinted_matches(_EXAMPLE, _EXAMPLE_HINTS, reply),
        _iter_hinted_matches(_GENERIC_TEXT, _GENERIC_TEXT_HINTS, reply),
        _iter_code_blocks(reply),
    )
    example_mask = _build_range_mask(reply, map(re.Match.span, examples))
    idiom_mask = _build_range_mask(reply, map(re.Match.span, _iter_hinted_matches(_IDIOM, _IDIOM_HINTS, reply)))
    non_claim_mask = _build_range_mask(reply, non_claims.iter_non_claim_ranges(reply))
    label_keys = set()
    claims: list[ParsedValue] = []
    for value in map(ParsedValue.copy, values):
        is_idiom = value.kind != ValueKind.AMOUNT and idiom_mask[value.start] and idiom_mask[value.end - 1]
        if _should_ignore_value(value, reply) or is_idiom:
            continue
        if value.kind in (ValueKind.NUMBER, ValueKind.COUNT):
            _classify_bare_number(value, reply)
        if example_mask[value.start] or reply.endswith("0s", 0, value.end + 1):  # "The 1990s", "the low $300s".
            value.is_definite = False
        if non_claims.is_assigned_label(value, reply):
            value.is_definite = False
            label_keys.add(value.keys[0])
        elif (
            (value.kind == ValueKind.ID and value.keys[0] in label_keys)
            or (non_claim_mask[value.start] and value.keys[0][0] != "tail")  # "****4242" still claims four digits.
            or non_claims.is_advice(value, reply)
            or non_claims.is_proposed_search(value, reply)
        ):
            value.is_definite = False
        if claims and _is_appointment(claims[-1], value, reply):
            claims[-1].is_definite = value.is_definite
        claims.append(value)
    return claims


def get_line_prefix(value: ParsedValue, text: str, length: int = 40) -> str:
    """Return up to `length` characters that precede `value` on its line of `text`."""
    return _LINE_BREAK.split(text[max(0, value.start - length) : value.start])[-1]


def extract_nearby_stems(value: ParsedValue, text: str) -> set[str]:
    """Return the non-numeric stems around `value` on its line of `text`."""
    suffix = _LINE_BREAK.split(text[value.end : value.end + 30])[0]
    return {stem for stem in extract_stems(f"{get_line_prefix(value, text)} {suffix}") if not stem.isdigit()}


def is_approximate(value: ParsedValue, text: str) -> bool:
    return (
        bool(_APPROXIMATION_PREFIX.search(get_line_prefix(value, text, 20))) or text[value.end : value.end + 1] == "+"
    )


def is_duration_limit(value: ParsedValue, text: str) -> bool:
    """Return whether `value` is a duration that states a bound ("within 24 hours") instead of a measurement."""
    is_bounded = _LIMIT_PREFIX.search(get_line_prefix(value, text)) or text[value.start : value.end].endswith("-hour")
    return value.kind == ValueKind.DURATION and bool(is_bounded)


def iter_list_lengths(reply: str) -> Iterator[int]:
    """Yield the possible lengths of the lists in `reply`: each item number, the top-level item count, the row count."""
    items = re.findall(r"(?:^|\\n)( *)(?:[-*•]|(\d+)[.)]) ", reply, re.MULTILINE)
    yield from (int(number) for _, number in items if number)
    yield sum(not indent for indent, _ in items)
    yield max(0, len(re.findall(r"^\|", reply, re.MULTILINE)) - 2)


def _iter_hinted_matches(pattern: re.Pattern[str], hints: Iterable[str], reply: str) -> Iterable[re.Match[str]]:
    lower_reply = reply.lower()
    return pattern.finditer(reply) if any(hint in lower_reply for hint in hints) else ()


def _iter_code_blocks(reply: str) -> Iterator[re.Match[str]]:
    """Yield the fenced code blocks of `reply`, except JSON, which is the reply's own content and not an example."""
    blocks = _CODE_BLOCK.finditer(reply)
    return (block for block in blocks if block[1] != "json" and (block[1] or block[2].lstrip()[:1] not in "{["))


def _build_range_mask(reply: str, ranges: Iterable[tuple[int, int]]) -> bytearray:
    """Return one byte for each character of `reply`: 1 inside any of `ranges`, otherwise 0."""
    mask = bytearray(len(reply))
    for start, end in ranges:
        mask[start:end] = b"\1" * (end - start)
    return mask


def _should_ignore_value(value: ParsedValue, reply: str) -> bool:
    """Return whether `value` is an upper-case word, a rate's period, a label, a rating scale or a list marker."""
    raw_text, prefix = reply[value.start : value.end], reply[max(0, value.start - 30) : value.start]
    if value.kind == ValueKind.ID and raw_text.isalpha():
        return bool(
            re.match(r" [A-Z]{2,}\b", reply[value.end : value.end + 12]) or re.search(r"\b[A-Z]{4,} \Z", prefix)
        )
    if value.kind == ValueKind.DURATION and not value.is_definite and not raw_text.lower().startswith("half"):
        return True  # "$900 a month", "next day".
    if value.kind not in (ValueKind.NUMBER, ValueKind.COUNT):
        return False
    if normalize_word(value.unit) in _SELF_REFERENCE_STEMS:
        return True
    if not raw_text[0].isdigit():
        # Many words are a number in some language, so a number word is a count only before a plural noun.
        return value.number < 2 or not value.unit.endswith(("s", "en", "people")) or raw_text.lower() == "once"
    if value.number in (5, 10, 100) and _RATING_SCALE_PREFIX.search(prefix):
        return True
    return value.number < 100 and (_is_list_marker(value, reply, prefix) or bool(_LABEL_PREFIX.search(prefix)))


def _is_list_marker(value: ParsedValue, reply: str, prefix: str) -> bool:
    if re.match(r"\**:", reply[value.end : value.end + 3]):
        return value.number <= 20
    if not (_LIST_MARKER_SUFFIX.match(reply, value.end) and _LIST_MARKER_PREFIX.search(prefix)):
        return False
    return value.number == 1 or not re.search(r"\w\**:\** \Z", prefix)  # "Seats: 14. Shall I book?"


def _classify_bare_number(value: ParsedValue, reply: str) -> None:
    """Reclassify a unitless `value` in place as an amount, an ID or an indefinite claim, from the adjacent text."""
    raw_text = reply[value.start : value.end]
    if not raw_text[-1].isdigit():
        return
    prefix = get_line_prefix(value, reply)
    label = re.search(r"(\w+)[\"*]*[:=][\"* ]*\Z", prefix)
    is_labelled_money = label and not vocabulary.MONEY_WORDS.isdisjoint(label[1].lower().split("_"))
    if is_labelled_money and value.kind == ValueKind.NUMBER and value.number > 12:
        value.kind = ValueKind.AMOUNT
    elif raw_text.isdigit() and len(raw_text) >= 3 and is_after_id_word(reply, value.start):
        value.kind, value.unit = ValueKind.ID, ""
        value.keys = (("digits", raw_text.lstrip("0")), ("tail", raw_text))
    elif value.kind == ValueKind.NUMBER and not label and raw_text.isdigit() and value.number < 100:
        value.is_definite = False
    elif value.number <= 1 and raw_text.isdigit():
        value.is_definite = False  # "0 bags" and "1 adult" state an absence or a default, which records omit.
    elif re.search(r"(?:\d|\b[A-Z])\.\Z", prefix) or re.match(r"\.\d", reply[value.end : value.end + 2]):
        value.is_definite = False  # Part of a version, or of a name such as H.264.


def _is_appointment(day: ParsedValue, next_value: ParsedValue, reply: str) -> bool:
    """Return whether `day` is a weekday that names one occasion, as in "Tuesday at 10:30" or "Tuesday, May 21"."""
    is_every_week = reply.endswith("days", 0, day.end)
    if not day.get_key_values("weekday") or is_every_week:
        return False
    separators = (" at ", " a las ", " um ", " à ") if next_value.kind == ValueKind.TIME else (", ", " ")
    return (
        next_value.kind in (ValueKind.TIME, ValueKind.DATE)
        and reply[day.end : next_value.start].replace("*", "") in separators
    )
