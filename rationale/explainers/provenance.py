"""Name a reply's values as an operator would, by the fields that they came from: "the order's total"."""

import re
from collections import Counter
from collections.abc import Sequence

from rationale.explainers.formatting import format_name_list
from rationale.findings.records import split_key
from rationale.grounding.entries import ReceiptEntry
from rationale.values.parser import ValueKind

MAX_ENTRIES = 40
_UNIT_WORDS = frozenset({"cents", "usd", "eur", "gbp", "est", "utc", "iso", "minutes"})
_NOUN_BY_KIND = {ValueKind.ID: "ID", ValueKind.MEASURE: "figure", ValueKind.EMAIL: "email address"}
_RECORD_TOOL = re.compile(r"(?:get|fetch|read|load|view|lookup|look up) (\w+?)(?: (?:details?|info|record|status))?")
# The rank of a kind in a list of names: an amount says more about a reply than an ID does.
_RANK_BY_KIND = {ValueKind.AMOUNT: 0, ValueKind.PERCENTAGE: 0, ValueKind.ID: 2}


def describe_fields(entries: Sequence[ReceiptEntry]) -> str:
    """Return a noun phrase for `entries`, which come from one tool, such as "The order's total and date"."""
    ordered = sorted(entries[:MAX_ENTRIES], key=lambda entry: _RANK_BY_KIND.get(entry.claim.kind, 1))
    value_counts = Counter(name for name, _ in dict.fromkeys((_name_field(item), item.raw_text) for item in ordered))
    names = [f"{name}s" if count > 1 and not name.endswith("s") else name for name, count in value_counts.items()]
    tool = _RECORD_TOOL.fullmatch(" ".join(split_key(entries[0].spans[0].source.label)))
    has_owner = tool and not tool[1].endswith("s") and not any(name.startswith(tool[1]) for name in names[:3])
    owner = f"{tool[1]}'s " if tool and has_owner else ""
    return f"The {owner}{format_name_list(names[:3])}"


def _name_field(entry: ReceiptEntry) -> str:
    """Return the words of the key that holds the value of `entry`, or else the value's kind."""
    span = entry.spans[0]
    leaf = span.source.outline.find_leaf(span.start)
    noun = _NOUN_BY_KIND.get(entry.claim.kind, entry.claim.kind.value)
    if not leaf or leaf.end - leaf.start > 60:
        return noun
    parent_key = leaf.parent.key if leaf.parent else ""
    # In {"prices": {"standard": 120}}, the parent names the value.
    key = parent_key if not leaf.key or re.search("price|rate|fee", parent_key) else leaf.key
    words = [word for word in split_key(key) if word not in _UNIT_WORDS]
    if not words or any(map(str.isdigit, words)):
        return noun
    if words[-1] in ("at", "on"):
        return f"“{' '.join(words[:-1])}” {noun}"
    return re.sub(r"\b(?:id|eta|sku|apy|apr|url|dob)\b", lambda match: match[0].upper(), " ".join(words))
