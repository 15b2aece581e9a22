"""Recognize an English reply that only greets, thanks or offers help. Agents often send one without a trace."""

import re

from conversations.schemas import Message

MAX_GREETING_LENGTH = 200
UNTRACED_GREETING_GAP = "in an earlier turn, a greeting has no trace"
_CLAUSE = re.compile(r"[^.,;:!?\n]+")
_GREETING_CLAUSE = re.compile(
    r"(?:hi|hello|hey|good (?:morning|afternoon|evening))(?: \w+)?|welcome(?: back| to(?: \w+){1,3})?|(?:good)?bye"
    r"|thanks|thank you|you(?:['’]re| are) welcome|have a \w+ day"
    r"|(?:how|what) (?:can|may) I (?:help|assist|do)(?: (?:for )?you)?(?: with(?: \w+){0,3})?(?: today)?",
    re.IGNORECASE,
)


def is_greeting(reply: Message) -> bool:
    if not reply.is_reply or reply.artifacts or len(reply.content) > MAX_GREETING_LENGTH:
        return False
    clauses = [clause.strip() for clause in _CLAUSE.findall(reply.content) if any(map(str.isalnum, clause))]
    return bool(clauses) and all(map(_GREETING_CLAUSE.fullmatch, clauses))
