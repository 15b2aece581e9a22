"""Decide whether a reply's words assert something about a record, and with which polarity. English only."""

import re
from collections.abc import Iterable

from rationale.evidence.collect import Evidence
from rationale.evidence.sources import TextSpan
from rationale.evidence.truncation import truncate_at_word
from rationale.findings.base import build_finding
from rationale.findings.records import Field
from rationale.findings.statements import ReplyView, Statement
from rationale.schemas import Finding, FindingKind

MAX_QUOTE_LENGTH = 70
# Text further from a claim does not affect it. The limit keeps the cost linear in the length of a statement.
MAX_CONTEXT_LENGTH = 300

NEGATION = re.compile(
    r"\b(?:no|not|never|none|neither|nor|without|lacks?|lacking|absence|cannot|non|rather than|instead of)\b"
    r"|n(?:'|\\u2019)t\b"
)
CHANGE = re.compile(
    r"\b(?:new\b|chang|updat|mov(?:e|ing)|switch|swap|resched|rebook|replac|exchang|upgrad|downgrad|modif|propos|instead"
    r"|request|after|add(?:s|ed|ing)?\b|remov)"
)
_HYPOTHETICAL = re.compile(
    r"\b(?:if|unless|whether|once|when|whenever|until|before|after|in case|provided that|assuming|suppose|would|will"
    r"|could|should|must|might|may(?! \d)|needs?|needed|requires?|required|wants?|wanted|wish|only|ensure|make sure"
    r"|policy (?:is|says|states|allows)|(?:per|under|to) (?:our|the) policy)\b|'ll\b|'d\b"
)
_ATTRIBUTION = re.compile(
    r"\b(?:said|says?|mention\w*|told|thought|believ\w*|expected|claim(?:ed|s)|stated|asked|wrote"
    r"|according to (?!our|the)|reviews?|reviewers?)\b"
)
_CONDITION_SUFFIX = re.compile(r"\b(?:if|unless|provided that)\b")
_CLAUSE_BOUNDARY = re.compile(
    r"[;—]|\bas (?=it|they|you)|\b(?:but|however|although|though|while|whereas|yet|because|since|so|which|despite)\b"
    r"|(?:,|\band)\s+(?=(?:it|they|you|there|we|i|is|are|has|does|offers|provides|accepts|features|takes)\b)"
)


def get_prefix(view: ReplyView, statement: Statement, offset: int) -> str:
    """Return the lower-case text of `statement` before `offset`."""
    return view.lower_text[max(statement.start, offset - MAX_CONTEXT_LENGTH) : offset]


def get_suffix(view: ReplyView, statement: Statement, offset: int) -> str:
    return view.lower_text[offset : min(statement.end, offset + MAX_CONTEXT_LENGTH)]


def get_clause_prefix(view: ReplyView, statement: Statement, offset: int) -> str:
    return _CLAUSE_BOUNDARY.split(get_prefix(view, statement, offset))[-1]


def get_clause_suffix(view: ReplyView, statement: Statement, offset: int) -> str:
    return _CLAUSE_BOUNDARY.split(get_suffix(view, statement, offset), maxsplit=1)[0]


def is_attributed(view: ReplyView, statement: Statement, offset: int) -> bool:
    """Return whether the words at `offset` report what someone else said."""
    return bool(_ATTRIBUTION.search(get_prefix(view, statement, offset)))


def is_asserted(view: ReplyView, statement: Statement, offset: int) -> bool:
    """Return whether the words at `offset` state a fact, and not a question, a condition, a plan or a quotation."""
    parent = statement.parent
    return not (
        statement.text.rstrip('*" ').endswith("?")
        or _HYPOTHETICAL.search(get_prefix(view, statement, offset))
        or _CONDITION_SUFFIX.search(get_clause_suffix(view, statement, offset))
        or is_attributed(view, statement, offset)
        or any(
            scope.text.rstrip("* ").endswith(":") and _HYPOTHETICAL.search(get_prefix(view, scope, scope.end))
            for scope in (parent.iter_scopes() if parent else ())
        )
    )


def format_field(field: Field) -> str:
    return f"{field.display_name} “{truncate_at_word(field.value, MAX_QUOTE_LENGTH)}”"


def build_misread_finding(
    evidence: Evidence, start: int, end: int, claim: str, fact: str, spans: Iterable[TextSpan]
) -> Finding:
    """Build the finding "The reply `claim`, but SOURCE `fact`.", where SOURCE is that of the first of `spans`."""
    spans = list(spans)
    source = spans[0].source
    source_name = f"the {source.label.lower()}'s data" if source.type == "message" else source.label
    summary = " ".join(f"The reply {claim}, but {source_name} {fact}.".split())
    return build_finding(FindingKind.MISREAD_RESULT, summary, evidence, start, end, spans)


def quote_reply(view: ReplyView, start: int, end: int) -> str:
    text = view.text[start:end].replace("*", "").strip('" ')
    return f"“{truncate_at_word(text, MAX_QUOTE_LENGTH)}”"
