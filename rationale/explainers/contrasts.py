"""Describe a contrast: what the user asked for, what the reply gave, and what else the results held."""

from rationale.evidence.collect import Evidence
from rationale.evidence.truncation import truncate_at_word
from rationale.explainers.formatting import format_name_list, format_possible_cause
from rationale.explainers.observations import Observation
from rationale.findings.contrast.analysis import Contrast, ContrastKind
from rationale.findings.contrast.options import PRICE_NAME, Option
from rationale.findings.contrast.wording import cite_option, format_omission, format_option, format_request
from rationale.schemas import Driver


def describe_contrast(contrast: Contrast, evidence: Evidence) -> Observation:
    tool_name, candidate, reason = contrast.group.tool_name, contrast.candidate, contrast.reason
    offered_spans = [cite_option(option) for option in contrast.offered[:2]]
    request = format_request(contrast.requested) if contrast.requested else ""
    if contrast.kind is ContrastKind.NOT_SEARCHED and reason:
        text = f"The user asked for {request}, but the agent called {tool_name} only with {_format_field(reason.text)}."
        return Observation(text, [reason, *contrast.requested])
    if contrast.kind is ContrastKind.ABSENT:
        spans = offered_spans or [cite_option(contrast.group.options[0])]
        text = f"{tool_name} returned nothing for {request}{_format_offer(contrast)}."
        return Observation(text, [*spans, *contrast.requested], Driver.DATA)
    if contrast.unmatched and not request and not candidate:
        text = f"No result of {tool_name} mentions “{format_request([contrast.unmatched])}”{_format_offer(contrast)}."
        return Observation(text, [*offered_spans, contrast.unmatched], Driver.DATA)
    if not candidate:
        prefix = f"The user asked for {request}, and " if request else ""
        return Observation(f"{prefix}{_format_selection(contrast)}.", offered_spans, Driver.DATA)
    if contrast.kind is ContrastKind.UNAVAILABLE and reason:
        text = f"{tool_name} showed {format_option(candidate, contrast)} as unavailable{_format_offer(contrast)}."
        spans = [reason._replace(end=min(reason.end, reason.start + 200)), *offered_spans]
        return Observation(text, spans, Driver.DATA)
    omission, spans = format_omission(contrast, candidate), [cite_option(candidate), *contrast.requested]
    if contrast.kind is ContrastKind.INSTRUCTED and reason:
        return Observation(f"{omission}. {format_possible_cause(reason)}", [reason, *spans])
    if reason:
        return Observation(f"{omission}. Its result may be why: {_format_field(reason.text)}.", [reason, *spans])
    suffix = f" An instruction cannot be ruled out: {evidence.gaps[0]}." if evidence.gaps else ""
    return Observation(f"{omission}.{suffix}", spans)


def _format_field(text: str) -> str:
    name, separator, value = text.partition('": ')
    return truncate_at_word(f"{name.strip(chr(34))} “{value.strip(chr(34))}”" if separator else f"“{text}”", 80)


def _list_available(contrast: Contrast) -> list[Option]:
    return [option for option in contrast.group.options if not option.unavailability or option in contrast.offered]


def _format_offer(contrast: Contrast) -> str:
    """Return a clause that places the reply's offer among the alternatives, or an empty string."""
    if not contrast.offered:
        return ""
    count = len(_list_available(contrast))
    if len(contrast.offered) == 1:
        rank = "the only option" if count == 1 else f"{_find_rank(contrast)} of {count}"
        return f"; {format_option(contrast.offered[0], contrast)} was {rank}{' options' * rank.startswith('one')}"
    share = "all" if len(contrast.offered) == count else f"{len(contrast.offered)} of"
    share = "both" if share == "all" and count == 2 else f"{share} its {count}"
    return f"; the reply gives {share} options"


def _format_selection(contrast: Contrast) -> str:
    """Return a sentence on which of the results the reply gives, and on a cheaper one that it omits."""
    available, offered, tool_name = _list_available(contrast), contrast.offered, contrast.group.tool_name
    if len(offered) == 1:
        rank = "the only result" if len(available) == 1 else f"{_find_rank(contrast)} of {len(available)} results"
        return f"{format_option(offered[0], contrast)} was {rank} that {tool_name} returned"
    subject = "the reply" if contrast.requested else "The reply"
    if len(offered) == len(available):
        share = "both" if len(offered) == 2 else f"all {len(offered)}"
        return f"{subject} gives {share} results that {tool_name} returned"
    omitted = format_name_list(format_option(option, contrast) for option in available if option not in offered)
    suffix = f"; it omits {omitted}" if len(available) - len(offered) <= 2 else ""
    return f"{subject} gives {len(offered)} of the {len(available)} results that {tool_name} returned{suffix}"


def _find_rank(contrast: Contrast) -> str:
    """Return the order in which the only offered option leads or trails: "the earliest", "the cheapest", or "one"."""
    options, offered = _list_available(contrast), contrast.offered[0]
    for get_key, lowest, highest, superlatives in (
        (_get_start, "the earliest", "the latest", ("earliest", "soonest", "latest")),
        (_get_price, "the cheapest", "the most expensive", ("cheapest", "lowest")),
    ):
        if contrast.superlative and contrast.superlative not in superlatives:
            continue  # A rank in another order than the requested one is a coincidence.
        keys = [key for option in options if (key := get_key(option))]
        # Weekday names and months wrap around, so across days the result's own order must agree.
        is_ordered = keys == sorted(keys) or len({key[:-1] for key in keys}) == 1
        is_comparable = is_ordered and len(keys) == len(options) and len(set(keys)) > 1
        if is_comparable and (key := get_key(offered)) in (min(keys), max(keys)):
            return lowest if key == min(keys) else highest
    return "the first" if offered is options[0] else "one"


def _get_start(option: Option) -> tuple:
    days = option.list_values("date")[:1] or [(weekday,) for weekday in option.list_values("weekday")[:1]]
    times = option.list_values("time")
    return (days[0] if days else (), times[0] if times else 0) if days or times else ()


def _get_price(option: Option) -> tuple:
    """Return the option's price, unless it has several."""
    prices = [keys for attribute, keys in option.keys_by_attribute if PRICE_NAME.search(attribute.name)]
    return tuple(value for name, value in prices[0] if name == "number")[:1] if len(prices) == 1 else ()
