"""Recognize values that assert no fact: JSON keys, masks, assigned labels, advice and proposed searches."""

import re
from collections.abc import Iterator

from rationale.values.parser import ParsedValue, ValueKind

_JSON_KEY = re.compile(r"""[{,]\s*(?:\\n\s*)*\\?(["'])(?:(?!\1)[^\n]){1,200}+\1\s*:""")
# Two asterisks are Markdown emphasis, unless they are inside an email address.
_MASK = re.compile(
    r"\w\*{3,}\w|[-.@]\*{3}|-\*\*\d|\*{3}\)?[-.@ ][\d*]|\*{3}\w*\.\w|[•●]{2}|[xX]{3}\)?[-.@ ][\dxX]|[-.][xX]{3}"
)
_MASKED_EMAIL = re.compile(r"(?:\w\*+|\*{3}|[•●…]|\.\.\.|[xX]{3})[\w.+-]*@|@[\w.-]*(?:\*+\.?\w|[•●…]|[xX]{3})")
_MASK_HINT = re.compile(r"\*\*\*|[•●]{2}|xxx|XXX|@")
_TOKEN = re.compile(r"""(?:\(\d{3}\) )?(?:[^\s"\\|]|\\\*)++""")
_ASSIGNED_LABEL = re.compile(
    r"(?i)(?:\b|_)(?:priority|severity|urgency|importance|rank(?:ing)?|confidence|certainty|sentiment|relevance|risk"
    r"|complexity|escalation|step|index|option|choice|alternative|scenario|sequence|attempt)"
    r"""(?:[_ ]?(?:id|number|no|level|score|label|code|tier))?\\?["'*]*(?:\s*[:=]|\ is|\ of|\ to)[ \\"'*#]*\Z"""
    r"|\b(?:option|choice|alternative|scenario|priority|severity) [*#]*\Z"
)
_SHORT_LABEL = re.compile(r"(?:[A-Za-z]{1,12}[-_]?)?\d{1,2}[A-Za-z]?|0?\.\d+|\d{1,3} ?%")
_CONSTANT_NAME = re.compile(r"[A-Z]{2,}(?:_[A-Z\d]+)*_[A-Z]{2,}(?:_[A-Z\d]+)*|[a-z]{2,}(?:_[a-z]+){2,}(?:_[a-z\d]+)*")
_CONSTANT_PREFIX = re.compile(
    r"(?i)(?:\b|_)(?:option|choice|alternative|scenario|action|intent|step|decision|recommendation|category|type|tag"
    r"""|topic|label|outcome|reason)s?(?:_?(?:id|name|code|key))?\\?["'*]*\s*[:=][\s\\"'*`\[]*\Z"""
    r"""|\b(?:(?:reply|respond|answer)(?: with)?|type|choose|option)[ \\"'*`]+\Z"""
)
_ADVICE = re.compile(
    r"(?i)(?:\b(?:wait(?:ing)?|hold(?:ing)?|press(?:ing)?|unplug\w*|give (?:it|them|the \w+)|let (?:it|them|the \w+)"
    r"|(?:leave|keep) (?:it|them|the \w+)|try (?:\w+ ){0,2}again|retry|check (?:back|again)|(?:turn|switch|power) \w+"
    r"|espera|espere|attendez|warten sie)\b(?! times?\b| is\b| was\b)[^.!?:\n]{0,45}"
    r"|\bif\b[^.!?:,\n]{0,30}(?:n['’]t|\bnot|\bnothing|\bno|\bstill)\b[^.!?:,\n]{0,30}"
    r"\b(?:in|within|after) [a-z *]{0,15})\Z"
)
_ADVICE_SUFFIX = re.compile(r"(?i)\**,? (?:early\b|then (?:plug|turn|try|restart|switch|power))")
_PROPOSED_SEARCH = re.compile(
    r"(?i)(?:(?:\b(?:I|we) ?(?:can|could|will|['’]ll)|\b(?:shall|should) I|\bI should|\b(?:like|want) me to)"
    r" (?:\w+ ){0,2}(?:search|look (?:for|at)|check|try)|\b(?:expand|widen|broaden))\b(?:[^.!?:\n\\]){0,110}\Z"
)
_RELAYED_ERROR = re.compile(r"(?i:encountered an (?:\w+ )?error|error occurred):|Traceback \(most recent")


def iter_non_claim_ranges(reply: str) -> Iterator[tuple[int, int]]:
    """Yield the (start, end) offsets of the JSON keys and the masked tokens of `reply`."""
    if "{" in reply:
        yield from (match.span() for match in _JSON_KEY.finditer(reply))
    if _MASK_HINT.search(reply):
        for token in _TOKEN.finditer(reply):
            text = token[0][:200].replace("\\", "")
            if _MASK.search(reply, token.start(), token.end() + 2) or ("@" in text and _MASKED_EMAIL.search(text)):
                yield token.span()


def is_assigned_label(value: ParsedValue, reply: str) -> bool:
    """Return whether `value` is a rank or name that the agent gives, as in `"priority": 2` or "option B-2"."""
    if value.kind == ValueKind.ID and _CONSTANT_NAME.fullmatch(reply, value.start, value.end):
        return bool(_CONSTANT_PREFIX.search(reply, max(0, value.start - 40), value.start))
    return bool(
        _SHORT_LABEL.fullmatch(reply, value.start, value.end)
        and value.kind in (ValueKind.NUMBER, ValueKind.COUNT, ValueKind.ID, ValueKind.PERCENTAGE)
        and _ASSIGNED_LABEL.search(reply, max(0, value.start - 32), value.start)
    )


def is_advice(value: ParsedValue, reply: str) -> bool:
    """Return whether `value` is a short time in an everyday instruction, as in "wait about 30 seconds"."""
    if value.kind != ValueKind.DURATION or value.unit not in ("second", "minute"):
        return False
    return bool(_ADVICE.search(reply, max(0, value.start - 70), value.start) or _ADVICE_SUFFIX.match(reply, value.end))


def is_proposed_search(value: ParsedValue, reply: str) -> bool:
    """Return whether `value` is a date that the agent offers to search, which says nothing about the data."""
    return value.kind == ValueKind.DATE and bool(_PROPOSED_SEARCH.search(reply, max(0, value.start - 140), value.start))


def find_relayed_error_start(reply: str) -> int:
    """Return the offset from which `reply` quotes an exception of the agent's own framework, or its length."""
    return match.end() if (match := _RELAYED_ERROR.search(reply)) else len(reply)
