"""Read the candidates that a turn's results hold: slots, products, plans, people, or any other list of alternatives."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from rationale.evidence.calls import TracedCall
from rationale.evidence.outline import OutlineNode
from rationale.evidence.sources import EvidenceSource, TextSpan
from rationale.findings.availability import AVAILABILITY_HINT, UNAVAILABILITY_HINT, may_be_unavailable
from rationale.findings.contrast.tokens import COLOUR_STEMS, TEMPORAL_TYPES, TokenKey, extract_value_keys
from rationale.findings.records import split_key
from rationale.findings.text_records import parse_text_records
from rationale.values.parser import decode_json_escapes

MAX_OPTIONS = 200
MAX_ATTRIBUTES = 60
MAX_RESULT_LENGTH = 60_000
MAX_VALUE_LENGTH = 60
MAX_PROSE_LENGTH = 1_500

PRICE_NAME = re.compile(r"\b(?:price|cost|fare|rent|fee|rate|amount|monthly)s?\b")
OPTION_NAME = re.compile(
    r"avail|slot|open|option|variant|plan|stock|inventor|catalog|menu|offer|choice|alternativ|candidate|size|colou?r"
    r"|times|dates|days|tier|package|schedule|calendar|search|result|match|products|rooms|units|classes|sessions"
)
# These lists describe what the user already has, or are documents. Their entries are not alternatives.
_RECORD_NAME = re.compile(
    r"histor|transaction|payment|invoice|order|reservation|booking|ticket|statement|user|customer|profile"
    r"|account|document|article|passage|chunk|knowledge|\b(?:kb|faqs?|docs?|logs?|my|bills?|cart|reviews)\b|message"
)
_CATALOG_NAME = re.compile(
    r"avail|slot|option|plans|types|products|tiers|packages|times|dates|windows|open|offers|calendar|menu|catalog"
)
# Whatever its name, a result with a key that ends like this holds alternatives.
_AVAILABILITY_KEYS = ('available":', 'stock":', 'left":', 'free": [', 'slots":', 'openings":', 'times":')
# These attributes are read last, so that an option's first time is its start in any key order.
_END_NAMES = ("arr", "end", "finish", "until")
_CAVEAT = re.compile(r"(?i)\bonly\b|requir|restrict|referral")
_PROSE_SEPARATOR = re.compile(r"\n|[;|]|,(?!\d| \d{4})(?<![a-z]day,)|\.\s(?<!Dr\.\s)| and | or ")


class Attribute(NamedTuple):
    """A scalar of an option. `name` is its key in lower-case words, and is empty in a list of scalars or in prose."""

    name: str
    value: str
    span: TextSpan

    @property
    def is_boolean(self) -> bool:
        return self.value.lower() in ("true", "false")


@dataclass(eq=False)
class Option:
    attributes: list[Attribute]
    span: TextSpan
    call: TracedCall = field(repr=False)
    is_empty: bool = False

    @cached_property
    def keys_by_attribute(self) -> list[tuple[Attribute, frozenset[TokenKey]]]:
        """Return the attributes by which a person could name the option, each with its token keys."""
        ordered = sorted(self.attributes, key=lambda item: item.name.startswith(_END_NAMES))
        pairs = ((item, _extract_attribute_keys(item.name, item.value)) for item in ordered)
        return [(attribute, keys) for attribute, keys in pairs if keys]

    @cached_property
    def keys(self) -> frozenset[TokenKey]:
        return frozenset().union(*(keys for _, keys in self.keys_by_attribute))

    def list_values(self, key_type: str) -> list:
        return [
            value for _, keys in self.keys_by_attribute for name, value in sorted(keys, key=str) if name == key_type
        ]

    def list_numbers(self) -> list[tuple[str, float]]:
        """Return (name, value) for each attribute that is a plain non-negative number."""
        return [(item.name, float(item.value)) for item in self.attributes if re.fullmatch(r"\d+(\.\d+)?", item.value)]

    @cached_property
    def unavailability(self) -> TextSpan | None:
        """Return the span that marks the option as unavailable, or None."""
        if self.is_empty:
            return self.span
        return next((item.span for item in self.attributes if may_be_unavailable(item.name, item.value)), None)

    @property
    def caveat(self) -> Attribute | None:
        """Return an attribute that restricts who may have the option, such as `"members_only": true`."""
        return next(
            (
                item
                for item in self.attributes
                if _CAVEAT.search(item.name if item.value.lower() == "true" else item.value)
            ),
            None,
        )


class OptionGroup(NamedTuple):
    """The options that one tool returned under the key `name`, from all of its `calls` in the turn."""

    name: str
    options: list[Option]
    calls: list[TracedCall]

    @property
    def tool_name(self) -> str:
        return self.calls[0].name


def list_option_groups(calls: Sequence[TracedCall]) -> list[OptionGroup]:
    """Return the groups of options in the results of `calls`, the most recent first."""
    calls_by_name = defaultdict(list)
    for call in calls:
        if (output := call.output) and not call.failure and len(output.text) <= MAX_RESULT_LENGTH:
            name = " ".join(split_key(call.name))
            is_catalog = not _RECORD_NAME.search(name) or _CATALOG_NAME.search(name)
            if output.is_external and (is_catalog or _has_availability_key(output.text)):
                calls_by_name[call.name].append(call)
    groups = []
    for tool_calls in reversed(calls_by_name.values()):
        options_by_name: dict[str, dict[tuple, Option]] = defaultdict(dict)
        shared = {item[:2] for item in list_arguments(tool_calls[0])} & {
            item[:2] for item in list_arguments(tool_calls[-1])
        }
        for call in tool_calls:
            arguments = list_arguments(call)
            days = list(filter(_is_day, arguments))
            varying_arguments = [item for item in arguments if item[:2] not in shared and item not in days]
            for name, option in islice(_iter_call_options(call), MAX_OPTIONS):
                option.attributes += _select_inherited_arguments(option, days, varying_arguments)
                options_by_name[name].setdefault(tuple(item[:2] for item in option.attributes), option)
        empty_options = options_by_name.pop("\0", {})
        for name, options in options_by_name.items():
            groups.append(OptionGroup(name, [*options.values(), *empty_options.values()][:MAX_OPTIONS], tool_calls))
    return groups


def list_arguments(call: TracedCall) -> list[Attribute]:
    if not call.input or not (roots := call.input.outline.roots):
        return []
    return [_build_attribute(call.input, node, node.key) for node in roots[0].children if not _is_container(node)]


def find_negated_name(text: str, names: set[str]) -> str | None:
    """Return the one of `names` whose count `text` requires to be zero, as "nonstop" does for "stops"."""
    if match := re.search(r"(?i)\bnon-?(\w{3,})|\bdirect\b", text):
        return next((name for name in sorted(names) if (match[1] or "stop").lower() in name), None)
    return None


def _select_inherited_arguments(option: Option, days: list[Attribute], varying: list[Attribute]) -> list[Attribute]:
    """Return the arguments that describe `option`: the only day searched, and those that vary between calls."""
    inherited = days if len(days) == 1 and not any(map(_is_day, option.attributes)) else []
    excluded_names = {*(item.name for item in option.attributes), "query", "q", "search", "page", "offset", "limit"}
    return inherited + [item for item in varying if item.name not in excluded_names]


def _has_availability_key(text: str) -> bool:
    return any(map(text.lower().__contains__, _AVAILABILITY_KEYS))


def _is_day(attribute: Attribute) -> bool:
    return any(name in ("date", "weekday") for name, _ in _extract_attribute_keys(attribute.name, attribute.value))


def _iter_call_options(call: TracedCall) -> Iterator[tuple[str, Option]]:
    if not (source := call.output):
        return
    if not (roots := source.outline.roots or ("---" in source.text and parse_text_records(source.text))):
        if source.type == "tool_call" and len(source.text) <= MAX_PROSE_LENGTH:
            yield from _iter_prose_options(source, call)
    elif not re.search(r'"(?:text|content|page_content|body|snippet)": ?"[^"]{60}', source.text):
        yield from _iter_options(roots[0], "", [], call, source, is_entry=False)


def _iter_prose_options(source: EvidenceSource, call: TracedCall) -> Iterator[tuple[str, Option]]:
    """Yield the entries of a plain-text list: its lines, or else its comma-separated parts."""
    text = source.text
    has_lines = text.strip().count("\n") > 0
    separators = re.finditer(r"\n" if has_lines else r"[;|]", text) if has_lines or re.search("[;|]", text) else None
    boundaries = [match.span() for match in separators or _PROSE_SEPARATOR.finditer(text)]
    starts, ends = [0, *(end for _, end in boundaries)], [*(start for start, _ in boundaries), len(text)]
    options: list[Option] = []
    headings: list[Attribute] = []
    for start, end in zip(starts, ends, strict=True):
        label = r"(?:[^:\d]*(?i:avail|slots|options|stock|found|plans|sizes|open|results)[^:\d]*:)?"
        prefix = re.match(rf"\s*(?:[-*•]|\d+[.)] )?{label if not options else ''}\s*", text[start:end])
        start += prefix.end() if prefix else 0
        span = TextSpan(source, start, start + len(text[start:end].rstrip(" .")))
        if span.text.endswith(":"):
            headings = [Attribute("", span.text[:-1], span)]
        elif span.text.strip("-= "):
            options.append(Option([*headings, Attribute("", span.text, span)], span, call))
    is_list = len(options) > 1 or OPTION_NAME.search(call.name.lower())
    max_word_count = 16 if separators else 6
    if is_list and all(len(re.findall(r"\w\S*", option.span.text)) <= max_word_count for option in options):
        yield from (("", option) for option in options)


def _iter_options(
    node: OutlineNode, key: str, inherited: list[Attribute], call: TracedCall, source: EvidenceSource, *, is_entry: bool
) -> Iterator[tuple[str, Option]]:
    """Yield (list key, option) for the innermost entries under `node`. Each inherits the scalars around it."""
    span = TextSpan(source, node.start, node.end)
    if not _is_container(node):
        if source.text[node.start] != "{":
            yield key, Option([*inherited, _build_attribute(source, node, key)], span, call)
    elif node.is_list and not node.children:
        if is_entry:  # A day with no slots belongs to the group of its siblings, whatever their key.
            yield "\0", Option(list(inherited), span, call, is_empty=True)
    elif node.is_list:
        for child in node.children:
            if child.is_list:  # One option with several parts, such as the legs of a journey.
                attributes = [*inherited, *_iter_attributes(source, child, key)]
                yield key, Option(attributes, TextSpan(source, child.start, child.end), call)
            else:
                yield from _iter_options(child, key, inherited, call, source, is_entry=True)
    elif _is_keyed_by_value(node):
        for child in node.children:
            key_start = max(0, source.text.rfind(child.key, 0, child.start))
            label = Attribute("", child.key, TextSpan(source, key_start, key_start + len(child.key)))
            # In {"sizes": {"M": 4}}, the scalar is the availability of its key, and not a size.
            is_amount = PRICE_NAME.search(_format_key(key)) or re.search("quot|pric", key or call.name)
            value_key = key if _is_container(child) else "price" if is_amount else "stock"
            for name, option in _iter_options(child, value_key, [*inherited, label], call, source, is_entry=True):
                if option.span.start == child.start:
                    option.span = TextSpan(source, max(0, key_start - 1), child.end)
                yield name, option
    else:
        nested = [child for child in node.children if _holds_options(child, source, is_root=not is_entry)]
        attributes = inherited + [
            attribute
            for child in node.children
            if child not in nested
            for attribute in _iter_attributes(source, child, child.key)
        ]
        if not is_entry:  # The root's scalars are metadata, except those that name the subject.
            attributes = [item for item in attributes if not re.search("query|request|status|count|total", item.name)]
        for child in nested:
            if UNAVAILABILITY_HINT.search(" ".join(split_key(child.key))):
                marker = Attribute("status", " ".join(split_key(child.key)), TextSpan(source, child.start, child.end))
                entries = _iter_options(child, "", [*attributes, marker], call, source, is_entry=False)
                yield from (("\0", option) for _, option in entries)
            else:
                has_entry = is_entry and child.is_list
                yield from _iter_options(child, child.key, attributes, call, source, is_entry=has_entry)
        if is_entry and not nested:
            yield key, Option(attributes, span, call)


def _is_container(node: OutlineNode) -> bool:
    return node.is_list or bool(node.children)


def _holds_options(node: OutlineNode, source: EvidenceSource, *, is_root: bool) -> bool:
    """Return whether `node` has alternatives, as opposed to the parts or tags of its parent."""
    name = " ".join(split_key(node.key))
    if not _is_container(node):
        return False
    if _RECORD_NAME.search(name) and not OPTION_NAME.search(name) and name != "accounts":
        return is_root and _has_availability_key(source.text[node.start : node.end])
    if is_root:
        return name not in ("tags", "features", "errors", "warnings", "filters", "query", "amenities")
    return bool(OPTION_NAME.search(name)) and (node.is_list or _is_keyed_by_value(node))


def _is_keyed_by_value(node: OutlineNode) -> bool:
    """Return whether the keys of the object `node` are data, as in {"Monday": [...]} or {"red": 0, "blue": 4}."""
    children = node.children
    if len({(child.is_list, bool(child.children) or child.is_list) for child in children}) != 1:
        return False
    if node.parent and node.parent.is_list and len(children) > 1 and not _is_container(children[0]):
        return False  # The keys of a row are field names, even if they are capitalized.
    if all(_is_value(child.key) for child in children):
        return True
    field_names = {tuple(field.key for field in child.children) for child in children}
    are_records = len(children) > 1 and not children[0].is_list and len(field_names) == 1 and field_names != {()}
    return are_records or (not _is_container(children[0]) and node.key in ("stock", "inventory", "availability"))


@lru_cache(maxsize=1_024)
def _is_value(key: str) -> bool:
    return bool(re.match(r"[A-Z\d]|.* ", key)) or any(
        name in (*TEMPORAL_TYPES, "size") or value in COLOUR_STEMS for name, value in extract_value_keys(key)
    )


def _iter_attributes(source: EvidenceSource, node: OutlineNode, key: str) -> Iterator[Attribute]:
    for leaf in islice(node.iter_subtree(), MAX_ATTRIBUTES):
        if not _is_container(leaf):
            parent_key = leaf.parent.key if leaf.parent and leaf is not node else ""
            # In {"seats": {"standard": 0}}, the zero does not make the whole option unavailable.
            prefix = "by " if leaf.key and leaf.number is not None and parent_key else ""
            yield _build_attribute(source, leaf, prefix + (parent_key if prefix else leaf.key or parent_key or key))


def _build_attribute(source: EvidenceSource, node: OutlineNode, key: str) -> Attribute:
    value = source.text[node.start : node.end].strip("\"'\\ ")
    key_start = source.text.rfind(node.key, max(0, node.start - len(node.key) - 6), node.start) if node.key else -1
    span = TextSpan(source, key_start - 1 if key_start > 0 else node.start, node.end)
    return Attribute(_format_key(key), decode_json_escapes(value)[0] if "\\" in value else value, span)


@lru_cache(maxsize=1_024)
def _format_key(key: str) -> str:
    return " ".join(split_key(key)).replace("colour", "color")


@lru_cache(maxsize=8_192)
def _extract_attribute_keys(name: str, value: str) -> frozenset[TokenKey]:
    is_state = AVAILABILITY_HINT.search(name) and re.fullmatch(r"(?i)true|false|yes|no|\d+", value)
    if (is_state and not re.search("size|time", name)) or name in (
        "status",
        "state",
        "currency",
        "availability status",
    ):
        return frozenset()
    if value.lower() in ("true", "yes"):
        return extract_value_keys(re.sub(r"^(?:is|has) ", "", name))
    if value.lower() in ("false", "no", "null", "none") or (name and len(value) > MAX_VALUE_LENGTH):
        return frozenset()
    return extract_value_keys(value if name else UNAVAILABILITY_HINT.sub("", value))
