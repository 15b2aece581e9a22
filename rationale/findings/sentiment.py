"""Split a reply into sentences, and detect those that report a negative outcome."""

import re
from collections.abc import Iterator

MAX_TEXT_LENGTH = 20_000

_NEGATIVE_TERM = re.compile(
    r"(?i)\b(?:no|not|none|nothing|cannot|unable|unavailable|unfortunately|sorry|apolog\w+|issues?|problems?|trouble"
    r"|error|fail\w*|insufficient|incorrect|invalid|discrepancy|declined|sold out|fully booked|siento|lament\w+"
    r"|is down|try (?:again )?later"
    r"|problema|ningun\w*|pas|désolée?|aucune?|leider|nicht|keine?\w?|não|non|niet|geen|inte|ikke|nie|niestety"
    r"|не|нет|сожалению|maalesef|tidak|maaf|không)\b|n['’]t\b|ません|无法|没有|抱歉|죄송|없|नहीं"
)
# Courtesy phrases and conditions contain negative words but report no negative outcome.
_COURTESY = re.compile(
    r"(?i)\bno (?:problem|worries|need|further action)|(?:not|n['’]t|no) (?:hesitate|worry|dude)"
    r"|\b(?:if|should) (?:you|there)\b[^.!?,\n]{0,80}"
)
# A JSON string ends a sentence. A title or an initial, as in "Dr. Osei", does not.
_SENTENCE = re.compile(
    r"""(?:[^.!?\n"]+|\.(?=\w)|(?<=\b[DM][rs])\.|(?<=\bMrs)\.|(?<=\b[ap]\.m)\.(?! [A-Z])|"(?!\s*[,}\]]))++[.!?]?"""
)
_PLAIN_CHARACTERS = str.maketrans("’*`\u00a0\u202f\u2011", "'    -")


def has_negative_sentiment(reply: str) -> bool:
    return bool(_NEGATIVE_TERM.search(_COURTESY.sub("", reply)))


def iter_sentences(text: str) -> Iterator[tuple[int, str]]:
    """Yield (offset, sentence) pairs. Markdown emphasis and JSON line breaks are replaced, which preserves offsets."""
    plain_text = text[:MAX_TEXT_LENGTH].translate(_PLAIN_CHARACTERS).replace("\\n", " \n")
    return ((match.start(), match[0]) for match in _SENTENCE.finditer(plain_text))


def extract_statements(reply: str) -> list[str]:
    """Return the sentences of `reply`, excluding questions and conditionals."""
    sentences = (sentence for _, sentence in iter_sentences(_COURTESY.sub("", reply)))
    return [text for text in sentences if not re.search(r"(?i)\?|\b(?:if|once|when|after|unless|whether)\b", text)]
