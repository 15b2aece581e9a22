"""Word a contrast for an operator."""

import calendar
import re
from collections.abc import Sequence

from rationale.evidence.sources import TextSpan
from rationale.evidence.truncation import truncate_at_word
from rationale.findings.contrast.analysis import Contrast
from rationale.findings.contrast.options import PRICE_NAME, Attribute, Option
from rationale.findings.contrast.tokens import ISO_DATETIME

MAX_LABEL_LENGTH = 60
MAX_LABEL_PARTS = 3

_ID_NAME = re.compile(r"\b(?:id|sku|code|uuid|ref)$")


def format_option(option: Option, contrast: Contrast) -> str:
    """Name `option` by its name and the values that the request or its alternatives distinguish it by."""
    others = [other for other in contrast.group.options if other is not option]
    request_text = " ".join(span.text.lower() for span in contrast.requested)
    ranked: list[tuple[int, int, Attribute]] = []
    seen_types: set[str] = set()
    for index, (attribute, keys) in enumerate(option.keys_by_attribute):
        types = {name for name, _ in keys}
        temporal_types = types & {"date", "weekday", "time"}
        is_shared = bool(others) and all(keys <= other.keys for other in others)
        is_filter = is_shared and attribute.span.source is option.call.input and "time" not in seen_types
        if attribute.is_boolean or is_filter or (temporal_types and temporal_types <= seen_types):
            continue
        seen_types |= temporal_types
        if _ID_NAME.search(attribute.name):
            rank = 3
        elif "size" in types or (attribute.value.lower() in request_text and not is_shared and types != {"number"}):
            rank = 0
        elif types == {"number"} and not re.search("size|number", attribute.name) and len(option.keys) > 1:
            rank = 5 if PRICE_NAME.search(attribute.name) else 4
        elif temporal_types or re.search("name|title|number|size|color|^$", attribute.name) or not index:
            rank = 2 if is_shared and not temporal_types else 0
        else:
            rank = 4 if is_shared else 1
        ranked.append((rank, index, attribute))
    best_rank = min((rank for rank, *_ in ranked), default=0)
    selected = [item for item in ranked if item[0] == best_rank][:MAX_LABEL_PARTS]
    selected.sort(key=lambda item: item[2].span.source is not option.call.input)  # The day searched precedes a time.
    parts = dict.fromkeys(_format_attribute(attribute, option) for *_, attribute in selected)
    return truncate_at_word(" ".join(parts) or option.span.text, MAX_LABEL_LENGTH)


def _format_attribute(attribute: Attribute, option: Option) -> str:
    if match := ISO_DATETIME.fullmatch(attribute.value):
        weekday = "".join(f"{calendar.day_name[day]} " for day in option.list_values("weekday")[:1])
        time = f" {match[4]}:{match[5]}" if match[4] else ""
        return f"{weekday}{calendar.month_name[int(match[2])]} {int(match[3])}{time}"
    if re.fullmatch(r"[\d.]+[A-Z]?|[SML]|X+[SL]", attribute.value) and attribute.name:
        return f"{'size' if 'size' in attribute.name else attribute.name} {attribute.value}"
    return re.sub(r"(?<=\d\d:\d\d):00\b", "", attribute.value)


def format_request(spans: Sequence[TextSpan]) -> str:
    """Return the user's words for what they asked for, with the text between them if it is short."""
    whole = spans[0]._replace(end=spans[-1].end).text
    is_compact = len(whole) <= sum(len(span.text) + len(" in size ") for span in spans)
    text = whole if is_compact else ", ".join(dict.fromkeys(span.text for span in spans))
    if size_prefix := re.search(r"(?i)size \Z", spans[0].source.text[: spans[0].start][-5:]):
        text = size_prefix[0] + text
    return truncate_at_word(re.sub(r"^(?=\d\d?(?:st|nd|rd|th)\b)", "the ", text), MAX_LABEL_LENGTH)


def format_omission(contrast: Contrast, candidate: Option) -> str:
    return f"{format_option(candidate, contrast)} was available but not offered"


def cite_option(option: Option) -> TextSpan:
    return option.span._replace(end=min(option.span.end, option.span.start + 200))
