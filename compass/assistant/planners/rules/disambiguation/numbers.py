"""Classify each number as a year, a threshold, a limit or an ordinal."""

from dataclasses import dataclass
from typing import Any

from compass.assistant.planners.rules.disambiguation.question import ParsedQuestion
from compass.assistant.planners.rules.lexing.roles import TokenRoles
from compass.assistant.planners.rules.lexing.tokens import Token
from compass.assistant.years import format_school_year

NEGATED_OPERATORS = {"gt": "lte", "gte": "lt", "lt": "gte", "lte": "gt", "is": "is_not"}
STRICT_OPERATORS = {"over": "gt", "above": "gt", "under": "lt", "below": "lt"}
ROW_NOUNS = frozenset(["district", "school", "one", "row", "result", "place", "payer"])
AUTUMN_WORDS = ("fall", "autumn", "august", "september")
START_WORDS = ("starting", "beginning", "began", "started", "begins", "starts")
SKIPPED_ROLES: TokenRoles = ("filler", "nothing", "about")
# A plain number of at least this value is an amount, not a row count.
MIN_AMOUNT = 1000


@dataclass
class Threshold:
    """A parsed comparison. `op` is empty for a bare amount. `than` is a statistic, a district name or "it"."""

    op: Any
    number: float | None = None
    unit: str = ""
    than: str | None = None


def classify_numbers(question: ParsedQuestion) -> None:
    for token in question.tokens:
        if token.role == "number" and _is_year(token, question):
            token.role, token.value = "year", _resolve_year(token, question)
        elif token.role == "bound" and _starts_comparison(token, question):
            token.role, token.value = "compare", STRICT_OPERATORS[token.last_token.word]
    for token in question.tokens:
        if token.role == "number":
            _classify_number(token, question)
        elif token.role == "amount":
            _parse_amount_phrase(token, question)
        elif token.role == "unlimited":
            token.role, token.value = "threshold", [Threshold("is", unit="unlimited")]
    for token in question.tokens:
        if token.role in ("compare", "comparative"):
            _parse_reference(token, question)


def _is_year(token: Token, question: ParsedQuestion) -> bool:
    if not (token.raw_text.isdecimal() and 1950 <= int(token.raw_text) <= 2100):
        return False
    before, after = question.get_token_before(token), question.get_token_after(token)
    if after.word in ("and", "to") and (second_number := question.get_token_after(after)).role == "number":
        after = question.get_token_after(second_number)
    precedes_countable_noun = after.last_token.stem in question.lexicon.countable_nouns and after.word != "per"
    if precedes_countable_noun or after.role == "bound" or before.role == "number":
        return False
    is_bound = before.word in (*STRICT_OPERATORS, "at") or token.word.endswith("00")
    return not (before.role == "compare" and is_bound)


def _resolve_year(token: Token, question: ParsedQuestion) -> str:
    """Return the year as typed, or the school year that a season or "the year that began in" specifies."""
    link = question.get_token_before(token)
    cue = question.get_token_before(link) if link.last_token.word in ("of", "in") else link
    subject = question.get_token_before(cue)
    subject = question.get_token_before(subject) if subject.word in ("that", "which") else subject
    is_autumn = cue.last_token.word in AUTUMN_WORDS and link.last_token.word != "in"  # Excludes "did it fall in 2025?"
    is_start_year = is_autumn or (cue.word in START_WORDS and subject.last_token.word == "year")
    if not (is_start_year or cue.word == "spring"):
        return token.word
    cue.role = "used"
    return format_school_year(int(token.word) + 1 if is_start_year else int(token.word))


def _starts_comparison(bound: Token, question: ParsedQuestion) -> bool:
    """Return whether `bound` applies to the next number, like "and under" in "over 45k and under 50k"."""
    before = question.get_token_before(bound)
    ends_number_phrase = before.role == "number" and question.get_token_before(before).role != "compare"
    return (
        bound.last_token.word in STRICT_OPERATORS
        and question.get_token_after(bound).role == "number"
        and not ends_number_phrase
    )


def _parse_amount_phrase(token: Token, question: ParsedQuestion) -> None:
    if any(other.number == float(token.value) for other in question.tokens):
        token.role = "used"  # In "six figures (at least $100,000)", the phrase duplicates the number.
        return
    op = "gte"
    if (cue := question.get_token_before(token)).role == "compare":
        cue.role, op = "used", "lt" if cue.value in ("lt", "lte") else "gte"
    token.role, token.value = "threshold", [Threshold(op, float(token.value), "dollars")]


def _classify_number(token: Token, question: ParsedQuestion) -> None:
    def mark_threshold(op: str) -> None:
        token.role, token.value = "threshold", [Threshold(op, token.number, token.unit)]

    before, after = question.get_token_before(token), question.get_token_after(token)
    cue = question.get_token_before(token, skip=SKIPPED_ROLES, max_skipped=1)
    bound = question.get_token_after(token, skip=("metric",), max_skipped=1)
    # "More than 100 districts" is a claim about the result, not a threshold. "Under-500 districts" is a threshold.
    is_result_claim = (
        after.stem == "district" and cue.role == "compare" and token.is_plain_number and not token.is_hyphenated
    )
    if before.last_token.word in ("number", "no") and token.is_plain_number:
        before.role, token.role, token.value = "used", "ordinal", str(int(token.number or 0))
    elif _parse_range(token, question) or is_result_claim:
        return
    elif cue.role == "compare":
        negation = question.get_token_before(cue, skip=("filler", "tag"), max_skipped=2)
        mark_threshold(NEGATED_OPERATORS[cue.value] if negation.role == "not" else cue.value)
        cue.role = "used"
        if negation.role == "not":
            negation.role = "used"
        if after.role == "bound":
            after.role = "used"
    elif bound.role == "bound":
        mark_threshold(bound.value)
        bound.role = "used"
    elif token.is_plain_number and _is_limit(token, question):
        token.role, token.value = "limit", int(token.number or 0)
    elif token.word == "one" and after.role != "metric":
        token.role = "filler"
    elif not token.is_plain_number or (token.number or 0) >= MIN_AMOUNT or after.role == "metric":
        mark_threshold("")


def _parse_range(low: Token, question: ParsedQuestion) -> bool:
    """Parse a range that starts at `low` ("between 45 and 50k", "45 to 50k", "45k-50k"). Return whether it matched."""
    before, link = question.get_token_before(low), question.get_token_after(low)
    is_linked = link.last_token.word in ("to", "through") or (link.word == "and" and before.role == "between")
    high = question.get_token_after(link) if is_linked else link
    if high.role != "number" or low.number is None or high.number is None:
        return False
    if not is_linked:
        # In "which two 12,000+ districts", the second number modifies the next word and does not end a range.
        is_limit = before.role in ("which", "order") or low.raw_text.isalpha()
        if high.start - low.end > len(" - ") or (
            is_limit and question.get_token_after(high).role in ("bound", "number")
        ):
            return False
    # In "50 to 55k", the scale applies to both numbers.
    shares_scale = low.scale == 1 and low.number * high.scale <= high.number
    minimum, maximum = sorted([low.number * high.scale if shares_scale else low.number, high.number])
    unit = low.unit or high.unit
    low.role, low.value = "threshold", [Threshold("gte", minimum, unit), Threshold("lte", maximum, unit)]
    for token in question.tokens:
        if token in (link, high) or token.word == "range" or (token is before and before.role == "between"):
            token.role = "used"
    return True


def _is_limit(token: Token, question: ParsedQuestion) -> bool:
    before, after = question.get_token_before(token), question.get_token_after(token)
    if not token.number or token.number != int(token.number):
        return False
    if token.word == "one" and after.role not in ("order", "value") and before.word not in ("just", "only"):
        return False
    if before.role == "ordinal" and before.value in ("1", "-1"):
        # "The first 3" preserves the sort order, and "the last 3" reverses it.
        before.role, before.value = ("used", None) if before.value == "1" else ("flip", "")
        return True
    precedes_row_noun = (
        question.get_token_after(token, skip=("place", "order", "value"), max_skipped=2).stem in ROW_NOUNS
    )
    ends_clause = after.clause_index != token.clause_index or after.role == "follow" or after.word == "please"
    is_requested = before.role in ("follow", "it") or before.word in ("show", "me", "to", "the")
    return (
        before.role in ("order", "which")
        or after.role in ("order", "value")
        or precedes_row_noun
        or (token.raw_text.isalpha() and after.role == "number")
        or (ends_clause and is_requested and token.number < MIN_AMOUNT)
    )


def _parse_reference(token: Token, question: ParsedQuestion) -> None:
    """Parse a comparison with a statistic, a district or a pronoun.

    Examples: "above the state median", "more than Peoria" and "pay less to new teachers than it does".
    """
    if token.role == "compare":
        link, op = token, token.value
    elif than_token := next(
        (other for other in question.tokens if other.word == "than" and other.start >= token.start), None
    ):
        link, op = than_token, "gt" if token.value == "desc" else "lt"
    else:
        return
    target = question.get_token_after(link, skip=("filler", "state", "place", "nation"), max_skipped=4)
    if target.role == "threshold" and not target.value[0].op:
        target.value[0].op, token.role = op, "used"
    elif target.role in ("district", "it") or (target.role == "statistic" and target.value in ("mean", "median")):
        token.role, token.value = "reference", (Threshold(op, than=target.value or "it"), target)
