"""Extract features of a user's request with English regexes.

They select criteria and are never used to plan a reply.
"""

import re
from typing import Any

_NUMBER_WORDS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_NUMBERS = {word: number for number, word in enumerate(_NUMBER_WORDS, 1)} | {"fifteen": 15, "twenty": 20}
_COUNT = rf"(\d{{1,3}}|{'|'.join(_NUMBERS)})"
_DESCENDING = "top|highest|largest|biggest|best|greatest|longest|(?<!at )most"
_ASCENDING = "bottom|lowest|smallest|worst|cheapest|shortest|fewest|(?<!at )least"
_UNIT = r"(?![\d,.]\d|\s?(?:%|k\b|percent|years?|months?|weeks?|days?|hours?|minutes?))"
_LIMIT = re.compile(
    rf"\b(?:top|bottom|first|best|worst|highest|lowest|largest|smallest) {_COUNT}\b{_UNIT}"
    rf"|(?<![\d$,.-])\b{_COUNT} (?:[a-z]+ with the )?(?:{_DESCENDING}|{_ASCENDING})\b"
)
_FOR_EACH = re.compile(r"\b(?:each|every|(?:top|highest|best) and (?:bottom|lowest|worst))\b")
_DIRECTION = re.compile(rf"\b(?:({_DESCENDING}|descending)|{_ASCENDING}|ascending)\b")
_COMPARED = re.compile(r"\b(?:compare|difference between) ([^?;]+)")
_SEPARATOR = re.compile(r", (?:and )?| (?:and|with|to|against|vs\.?|versus) ")
_FLAGS = {
    name: re.compile(rf"\b(?:{pattern})\b")
    for name, pattern in {
        "ranking": rf"rank(?:s|ed|ing)?|sort(?:ed)?|{_DESCENDING}|{_ASCENDING}",
        "comparison": r"compar(?:e|es|ed|ing|ison)|versus|vs|difference between",
        "count": r"how many|number of|count",
        "change": r"changed|trend|over time|grown|growth|since (?:19|20)\d\d",
        "sources": r"sources?|cite|citations?|where (?:is|are|does|do|did) \w+(?: \w+){0,3} from",
        "chart": r"chart|graph|plot",
        "download": r"csv|download|spreadsheet",
    }.items()
}
MAX_QUESTION_LENGTH = 2000


def extract_request_features(question: str, *, is_follow_up: bool = False) -> dict[str, Any]:
    """Return only the features present in `question`, such as `{"ranking": True, "direction": "asc", "limit": 5}`."""
    text = " ".join(question[:MAX_QUESTION_LENGTH].lower().split())
    features: dict[str, Any] = {name: True for name, pattern in _FLAGS.items() if pattern.search(text)}
    if direction := _DIRECTION.search(text):
        features["direction"] = "desc" if direction[1] else "asc"
    # "The top 3 and the bottom 3" and "the top 3 in each county" do not limit the total row count.
    if len(limits := _LIMIT.findall(text)) == 1 and not _FOR_EACH.search(text):
        count = "".join(limits[0])
        features["limit"] = _NUMBERS.get(count) or int(count)
    if (compared := _COMPARED.search(text)) and len(names := _SEPARATOR.split(compared[1])) > 1:
        features["compared"] = len(names)
    if is_follow_up:
        features["follow_up"] = True
    return features
