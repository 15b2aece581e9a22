"""Format values, sources and quotes for use in a rationale."""

import re
from collections.abc import Iterable, Sequence

from rationale.evidence.sources import EvidenceSource, SourceOrigin, TextSpan
from rationale.evidence.truncation import truncate_at_word
from rationale.findings.contrast.instructions import has_title
from rationale.grounding.entries import ReceiptEntry
from rationale.grounding.fields import parse_field_name, parse_field_value
from rationale.values.parser import decode_json_escapes


def format_name_list(names: Iterable[str], limit: int = 3, *, max_name_length: int = 45) -> str:
    """Join the distinct `names` into at most `limit` items, as in "a, b and 4 more"."""
    distinct_names = [truncate_at_word(name, max_name_length) for name in dict.fromkeys(names)]
    if len(distinct_names) > limit:
        distinct_names = [*distinct_names[: limit - 1], f"{len(distinct_names) - limit + 1} more"]
    return " and ".join(filter(None, [", ".join(distinct_names[:-1]), *distinct_names[-1:]]))


def format_entry_names(entries: Sequence[ReceiptEntry]) -> str:
    """List the values of `entries`. Omit numbers of one or two digits, which are uninformative, unless all are."""
    names = [entry.display_name for entry in entries]
    return format_name_list([name for name in names if len(name) > 2 or not name.isdigit()] or names, 4)


def describe_source(source: EvidenceSource) -> str:
    """Return a noun phrase that identifies `source`."""
    if source.type == "prompt":
        determiner = "the" if source.origin is SourceOrigin.PROMPT else "an earlier"
        return (
            f"{determiner} prompt section “{truncate_at_word(source.label, 40)}”"
            if has_title(source)
            else f"{determiner} prompt"
        )
    if source.origin is SourceOrigin.PERSON:
        return "a staff message" if source.label == "Staff" else "the user"
    if source.origin is SourceOrigin.CONTEXT:
        return "a tool's description" if source.type == "tools" else "the context that the model was given"
    if source.type == "history":
        return "an earlier tool result"
    # A name such as get_order is clearly an identifier. One such as "product" would read as part of the sentence.
    name = truncate_at_word(source.label, 60)
    return f"the {name} {'tool' if source.type == 'tool_call' else 'step'}" if name.isalpha() else name


def format_quote(span: TextSpan) -> str:
    """Quote the text of `span`, with an ellipsis at each end where the sentence continues."""
    text, quote = span.source.text, truncate_at_word(decode_json_escapes(span.text)[0], 140)
    prefix = "…" if re.search(r"[\w,] \Z", text[max(0, span.start - 2) : span.start]) else ""
    suffix = "…" if quote[-1] not in ".!?…" and text[span.end : span.end + 1] == " " else ""
    return f"“{prefix}{quote}{suffix}”"


def format_possible_cause(instruction: TextSpan) -> str:
    section = instruction.source
    subject = f"The section “{truncate_at_word(section.label, 40)}”" if has_title(section) else "The prompt"
    return f"{subject} may be why: {format_quote(instruction)}"


def format_field(span: TextSpan) -> str:
    return f"{parse_field_name(span)} “{decode_json_escapes(parse_field_value(span))[0]}”"
