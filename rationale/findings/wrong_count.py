"""Detect a count of records that conflicts with the list that it counts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, islice

from rationale.evidence.collect import Evidence
from rationale.evidence.sources import SourceOrigin
from rationale.evidence.terms import extract_stems, normalize_word
from rationale.findings import wording
from rationale.findings.actions import is_write_call
from rationale.findings.changed_status import is_excluded_status, is_outdated
from rationale.findings.records import (
    Field,
    Record,
    RecordList,
    get_lower_text,
    get_name_prefixes,
    get_result_view,
    split_key,
)
from rationale.findings.statements import ReplyView, Statement, get_reply_view
from rationale.grounding.claims import iter_list_lengths
from rationale.grounding.entries import ReceiptEntry
from rationale.schemas import Finding
from rationale.values.vocabulary import CURRENCIES, ENGLISH_NUMBER_WORDS, FUNCTION_WORDS, UNITS, build_word_set

MAX_CLAIMS = 20
MAX_FILTERS = 8

_COUNT = re.compile(
    rf"(?<![\w$€£#.,:/×+–-])(\d{{1,3}}|{'|'.join(ENGLISH_NUMBER_WORDS[2:])})"
    r" +((?:[a-z][a-z-]* +){0,3}?)([a-z][a-z-]+s)\b"
)
_ZERO_COUNT = re.compile(
    r"\b(?:you|there) (have no|are no|(?:do not|don't) have any) +([a-z]+) +([a-z]+s)"
    r"(?= *(?:[.!]|(?:on|in) your account|right now|at the moment))"
)
# These nouns count the entries of whichever list the named record or the latest result has.
_GENERIC_STEMS = frozenset(extract_stems("options choices variants variations versions results matches"))
_WRAPPER_KEYS = {"", *build_word_set("data result results items records rows entries value values hits response list")}
_NEUTRAL_MODIFIERS = build_word_set("different total distinct separate available possible existing")
# "You have 2 bookings" may leave out a cancelled one without saying so.
_DEFAULT_FILTER_VALUES = build_word_set(
    "cancelled canceled closed expired inactive archived deleted active open available"
)
_INEXACT_PREFIX = re.compile(
    r"\b(?:up to|at (?:most|least)|than|max\w*(?: of)?|min\w*(?: of)?|limit\w*(?: \w+)?|about|around|over|under|nearly"
    r"|(?:will|would|'ll|'d) (?:\w+ )?(?:have|be)|(?:can|may) \w+|or|to"
    r"|first|last|top|next|other|another|every|add\w*|allow\w*|option|step|per|[a-z]+s with)\s+$"
)
_TOTAL_PREFIX = re.compile(
    r"(?:\b(?P<possession>has|have|contains?|includes?|holds?|all(?: of)?(?: your| the)?)|\bthere(?: are|'re)|\bfound"
    r"|\bsee|\bshows?|\bcomes in|\boffers?)(?:\s+(?:currently|now|only|just|a total of))*\s+$"
)
_TOTAL_SUFFIX = re.compile(
    r"(?:\s*(?:available|in stock|currently|right now|in total|total|listed|on file|to choose from|for you|are|that are"
    r"|(?:on|in|under|for|of|with|associated with|linked to) (?:(?:your|this|the|that|our)(?: [a-z-]+){1,2}?|\w* ?@)))*"
    r"\s*(?:[.:!,(\"]|$)"
)
_OWNER_LINK = re.compile(r" +(?:on|in|for|under) +(?:[a-z]*[a-rt-z] +)?#?")
_AVAILABLE = re.compile(r"\bavailable\b|\bin stock\b")
_COMPARISON = re.compile(
    r"\b(?:under|over|below|above|than|before|after|between|within|least|most|cheap\w*|earl\w+|late\w*|morning|afternoon"
    r"|evening|only|except|without|not|no|same|similar)\b"
)
_RESTRICTION = re.compile(
    r"\b(?:other\w*|besides|apart|aside|except|that|since|from|for|today|week|month|year|recent\w*|new|\d+)\b"
)
_LIMIT = re.compile(r"\b(?:limit\w*|max\w*|at most|up to|allow\w*|exceed\w*|cap|capped|policy)\b")
_ADDITION = re.compile(r"\b(?:add(?:s|ed|ing)?|another|extra)\b")
_AGGREGATION = re.compile(r"\b(?:across|both|combined|altogether)\b")
_PAGINATION = re.compile(r"(?i)has_?more|next_?(?:page|cursor|token)|cursor|\bpage\b|offset|truncated|\"next\"")


def detect_wrong_counts(evidence: Evidence, entries: Sequence[ReceiptEntry]) -> Iterator[Finding]:
    view = get_reply_view(evidence)
    for match in islice(_COUNT.finditer(view.lower_text), MAX_CLAIMS) if view.sources else ():
        words = [*match[2].split(), match[3]]
        if any(word in UNITS or word in CURRENCIES or word in FUNCTION_WORDS for word in words):
            continue
        if any(entry.claim.start < match.start() < entry.claim.end for entry in entries):  # "The May 24 options".
            continue
        statement = view.find_statement(match.start())
        if (
            statement
            and statement.start <= match.start()
            and (finding := _check_count(evidence, view, statement, match))
        ):
            yield finding


def detect_denied_entries(evidence: Evidence, entries: Sequence[ReceiptEntry]) -> Iterator[Finding]:
    """Check "you have no overdue bills", a count of zero, against the statuses in the turn's only such list."""
    view = get_reply_view(evidence)
    for match in islice(_ZERO_COUNT.finditer(view.lower_text), MAX_CLAIMS) if "no" in view.lower_text else ():
        statement = view.find_statement(match.start())
        if not statement or statement.mentions or not wording.is_asserted(view, statement, match.start()):
            continue
        lists = _find_lists(view, statement, match)
        if len(lists) != 1 or lists[0].source.position < evidence.turn_start or any(map(is_write_call, evidence.calls)):
            continue
        statuses = [field for record in lists[0].records if (field := record.status)]
        matches = [field for field in statuses if field.value.lower() == match[2]]
        is_qualified = any(map(_RESTRICTION.search, (view.get_lower_text(statement), *view.user_texts[:1])))
        if matches and not is_qualified and not _is_stated_by_id(view, matches):
            claim = f"says {wording.quote_reply(view, *match.span())}"
            fact = f"has {wording.format_field(matches[0])} for {matches[0].record.display_name}"
            yield wording.build_misread_finding(evidence, *match.span(), claim, fact, [matches[0].span])


def _is_stated_by_id(view: ReplyView, fields: list[Field]) -> bool:
    return any(field.record in mention.records for mention in view.mentions for field in fields)


def _check_count(evidence: Evidence, view: ReplyView, statement: Statement, match: re.Match[str]) -> Finding | None:
    count = _parse_count(match[1])
    prefix = wording.get_prefix(view, statement, match.start())
    if _INEXACT_PREFIX.search(prefix) or wording.is_attributed(view, statement, match.start()):
        return None
    if not (all_lists := _find_lists(view, statement, match)):
        return None
    frame = _TOTAL_PREFIX.search(prefix)
    # "I found 2 slots" reports a search, and may count only the results that suit the request.
    is_report = bool(frame and not frame["possession"])
    lists = _select_adjacent_lists(view, statement, match, all_lists) or _select_lists(
        evidence, view, statement, all_lists, is_report
    )
    if any(_is_partial(item) or _has_count_field(item, count) for item in lists):
        return None
    suffix = _mask_mentions(view, statement, match.end())
    is_total = bool(frame and _TOTAL_SUFFIX.match(suffix)) and _is_affirmed(view, statement, match.start())
    requires_available = bool(_AVAILABLE.search(match[2] + re.split(r"[,.;:(\d]| and ", suffix)[0])) and any(
        record.availability for record in lists[0].records
    )
    if finding := _check_filtered_count(evidence, view, statement, match, lists):
        return finding
    max_count = _count_distinct_entries(lists, requires_available)
    if count == max_count or any(count == _count_entries(item, requires_available) for item in lists):
        return None
    # No filter explains a count above `max_count`. A smaller one is wrong only if it claims to be the total.
    if count < max_count and (
        not is_total
        or not _are_field_values(set(match[2].split()) - _NEUTRAL_MODIFIERS - _list_name_words(lists[0]), lists)
        or count in _collect_subset_counts(view, statement, lists, requires_available)
        or (is_report and _can_be_selection(view, count))
    ):
        return None
    if _ADDITION.search(prefix) or _is_stated_elsewhere(evidence, view, statement, match, is_total):
        return None
    claim = f"says {wording.quote_reply(view, *match.span())}"
    fact = _describe_list(lists[0], requires_available)
    return wording.build_misread_finding(evidence, *match.span(), claim, fact, [lists[0].span])


def _check_filtered_count(
    evidence: Evidence, view: ReplyView, statement: Statement, match: re.Match[str], lists: list[RecordList]
) -> Finding | None:
    """Check "you have 3 pending orders" against the number of entries that have that status."""
    modifier, count = match[2].strip(), _parse_count(match[1])
    if len(lists) > 1 or not modifier or not _TOTAL_PREFIX.search(wording.get_prefix(view, statement, match.start())):
        return None
    statuses = [field for record in lists[0].records if (field := record.status)]
    matching_count = sum(field.value.lower() == modifier for field in statuses)
    # Another status may be a kind of the stated one: an overdue bill is unpaid too.
    other_values = {field.value for field in statuses if field.value.lower() != modifier}
    if not 0 < matching_count < count or not all(is_excluded_status(modifier, value) for value in other_values):
        return None
    if len(statuses) < lists[0].entry_count or not _is_affirmed(view, statement, match.start()):
        return None
    if any(is_write_call(call) for call in evidence.calls) or is_outdated(evidence, statuses[0]):
        return None
    claim, fact = f"says {wording.quote_reply(view, *match.span())}", f"lists {matching_count} with that status"
    return wording.build_misread_finding(evidence, *match.span(), claim, fact, [lists[0].span])


def _is_partial(record_list: RecordList) -> bool:
    """Return whether the list may be one page of several. It is whole if the result's total is its length."""
    fields = record_list.owner.fields if record_list.owner else []
    totals = [field.value for field in fields if field.display_name in ("total", "total count", "total results")]
    return totals != [str(record_list.entry_count)] and bool(_PAGINATION.search(record_list.source.text))


def _parse_count(text: str) -> int:
    return int(text) if text.isdigit() else ENGLISH_NUMBER_WORDS.index(text)


def _is_affirmed(view: ReplyView, statement: Statement, offset: int) -> bool:
    is_negated = wording.NEGATION.search(wording.get_clause_prefix(view, statement, offset))
    return not is_negated and wording.is_asserted(view, statement, offset)


def _describe_list(record_list: RecordList, requires_available: bool) -> str:
    count, owner = record_list.entry_count, record_list.owner
    noun = " ".join(split_key(record_list.key)) or "entries"
    description = "lists only 1" if count == 1 else f"lists {count} {noun}"
    if owner and (owner.name or owner.identifier):
        description += f" for {owner.name or owner.identifier}"
    if requires_available:
        available_count = _count_entries(record_list, requires_available)
        description += f", of which {available_count} {'is' if available_count == 1 else 'are'} available"
    return description


def _find_lists(view: ReplyView, statement: Statement, match: re.Match[str]) -> list[RecordList]:
    """Return the lists that the counted noun can mean, newest first."""
    noun = normalize_word(match[3].rpartition("-")[2])
    lists = [
        record_list
        for source in view.sources
        if noun in get_lower_text(source) or noun in source.label.lower()
        for record_list in get_result_view(source).lists
        if noun in _extract_noun_stems(record_list)
    ]
    # "Items" means `items` and not `saved_items`, if there are both and the statement does not say "saved".
    words = set(view.get_lower_text(statement).split())
    lists = [item for item in lists if words.issuperset(split_key(item.key)[:-1])] or lists
    if lists:
        return lists
    says_available = _AVAILABLE.search(view.get_lower_text(statement))
    if noun not in _GENERIC_STEMS:  # "5 keyboards available" counts the variants of the record named "Keyboard".
        owners = [source for source in view.sources if any(noun in name for name in get_name_prefixes(source))]
        lists = [item for source in owners for item in get_result_view(source).lists if item.owner]
        lists = [item for item in lists if item.owner and noun in extract_stems(item.owner.name)[-1:]]
        return [item for item in lists if says_available and any(record.availability for record in item.records)]
    for records in (mention.records for mention in statement.subjects):
        lists += [item for record in records for item in get_result_view(record.source).lists if item.owner is record]
    if not statement.subjects and says_available:
        lists = [item for item in get_result_view(view.sources[0]).lists if not (item.owner and item.owner.parent)]
    lists = [item for item in lists if any(record.availability for record in item.records)]
    return lists if len({item.key for item in lists}) == 1 else []


def _extract_noun_stems(record_list: RecordList) -> list[str]:
    """Return the last stem of the list's key. A list under a key such as `results` is named by its tool."""
    stems = extract_stems(" ".join(word for word in split_key(record_list.key) if word not in ("ids", "list")))[-1:]
    if record_list.key in _WRAPPER_KEYS and not (record_list.owner and record_list.owner.identifier):
        stems += extract_stems(" ".join(split_key(record_list.source.label)))[-1:]
    return stems


def _list_name_words(record_list: RecordList) -> set[str]:
    owner_name = record_list.owner.name if record_list.owner else ""
    return {*split_key(record_list.key), *split_key(record_list.source.label), *owner_name.lower().split()}


def _select_adjacent_lists(
    view: ReplyView, statement: Statement, match: re.Match[str], lists: list[RecordList]
) -> list[RecordList]:
    """Return the lists of the one record that follows the count, as in "3 guests on B-17"."""
    mentions = [mention for mention in statement.mentions if mention.start >= match.end()]
    if not (mentions and _OWNER_LINK.fullmatch(view.lower_text, match.end(), mentions[0].start)):
        return []
    is_joint = len(mentions) > 1 and not re.search(r"\d|[a-z]s\b", view.lower_text[mentions[0].end : mentions[1].start])
    return [] if is_joint else [item for item in lists if item.owner in mentions[0].records]


def _select_lists(
    evidence: Evidence, view: ReplyView, statement: Statement, lists: list[RecordList], is_report: bool
) -> list[RecordList]:
    """Narrow `lists` to the turn's searches, or to those of the records that the reply or a recent message names."""
    searches = [
        item
        for item in lists
        if item.source.position >= evidence.turn_start and not (item.owner and item.owner.identifier)
    ]
    if is_report and not statement.subjects and lists[0] in searches:
        return searches
    if _AGGREGATION.search(view.get_lower_text(statement)):
        return lists
    for mentions in (statement.subjects, view.mentions):
        owners = {record for mention in mentions for record in mention.records}
        if selected := [item for item in lists if item.owner in owners]:
            return selected + [item for item in lists if not (item.owner and item.owner.identifier) and not item.key]
    if all(item.key for item in lists):
        for source in evidence.list_latest_sources(40):
            if source.type == "message" or source.origin is SourceOrigin.AGENT_INPUT:
                selected = [i for i in lists if i.owner and i.owner.identifier and i.owner.identifier in source.text]
                if selected and source.type == "message":
                    return selected
                if selected:
                    break
    return lists


def _mask_mentions(view: ReplyView, statement: Statement, offset: int) -> str:
    """Return the text of `statement` after `offset`, with "@" in place of each mention."""
    suffix = wording.get_suffix(view, statement, offset)
    for mention in statement.mentions[:10]:
        suffix = suffix.replace(view.lower_text[mention.start : mention.end], "@")
    return " ".join(re.sub(r"(?:the )?#?@", "@", suffix).split())


def _has_count_field(record_list: RecordList, count: int) -> bool:
    """Return whether the list's owner reports `count` itself, or its entries have quantities that add up to it."""
    owner_fields = record_list.owner.fields if record_list.owner else []
    quantities = [
        int(field.value)
        for record in record_list.records
        for field in record.fields
        if field.value.isdigit() and field.display_name in ("quantity", "qty", "count")
    ]
    stems = {"count", "total", "num", "number", "matche", *extract_stems(record_list.key)}
    return sum(quantities) == count or any(
        field.value == str(count) and stems.issuperset(extract_stems(field.display_name)) for field in owner_fields
    )


def _list_entries(record_list: RecordList, requires_available: bool) -> list[str]:
    nodes = record_list.node.children
    if requires_available:
        nodes = [record.node for record in record_list.records if not record.availability or record.availability[0]]
    return [node.key + record_list.source.text[node.start : node.end] for node in nodes]


def _count_entries(record_list: RecordList, requires_available: bool) -> int:
    return len(_list_entries(record_list, requires_available))


def _count_distinct_entries(lists: list[RecordList], requires_available: bool) -> int:
    """Return the most entries that a subset of `lists` can have. Versions of one owner's list are not added."""
    counts: dict[object, int] = defaultdict(int)
    for item in lists:
        owner = (item.owner and item.owner.identifier) or item.source.text[item.node.start : item.node.end]
        counts[owner] = max(counts[owner], _count_entries(item, requires_available))
    return sum(counts.values())


def _is_stated_elsewhere(
    evidence: Evidence, view: ReplyView, statement: Statement, match: re.Match[str], is_total: bool
) -> bool:
    """Return whether a result states the count in words. Unless it is a total, a person or the prompt may state it."""
    count = _parse_count(match[1])
    word = ENGLISH_NUMBER_WORDS[count] if count < len(ENGLISH_NUMBER_WORDS) else count
    pattern = re.compile(rf"(?i)\b(?:{count}|{word}) (?:[a-z-]+ ){{0,2}}{re.escape(match[3][:4])}")
    texts = [source.text for source in view.sources]
    if not is_total and not re.search(r"\b(?:all|there are)\s+$", wording.get_prefix(view, statement, match.start())):
        texts += view.user_texts
        # The prompt's "at most five guests" backs a statement of that limit, and not "for five guests".
        states_limit = _LIMIT.search(view.get_lower_text(statement))
        for text in () if statement.subjects else (section.text for section in evidence.prompt):
            prefixes = (text[max(0, item.start() - 30) : item.start()].lower() for item in pattern.finditer(text))
            if any(states_limit or not _LIMIT.search(prefix) for prefix in prefixes):
                return True
    return any(map(pattern.search, texts))


def _are_field_values(modifiers: set[str], lists: list[RecordList]) -> bool:
    """Return whether code can apply the filter `modifiers`, as in "3 pending orders"."""
    values = {field.value.lower() for item in lists for record in item.records for field in record.attributes}
    return values.issuperset(modifiers)


def _list_records(view: ReplyView, record_list: RecordList) -> list[Record]:
    """Return the records of `record_list`. For a list of IDs, return the records that were looked up."""
    text = record_list.source.text
    identifiers = (text[node.start : node.end].strip("\"'#") for node in record_list.node.children[:50])
    return record_list.records or [record for value in identifiers for record in view.find_records(value)[:1]]


def _collect_subset_counts(
    view: ReplyView, statement: Statement, lists: list[RecordList], requires_available: bool
) -> set[int]:
    """Return the sizes of the natural subsets: by status, by a value that was named, and by distinct value."""
    context = " ".join([view.lower_text, *view.user_texts[:2]])
    counts = set()
    for record_list in lists[:MAX_FILTERS]:
        records = _list_records(view, record_list)
        if requires_available:
            records = [record for record in records if not record.availability or record.availability[0]]
        groups = defaultdict(set)
        for record in records:
            for field in record.attributes:
                groups[field.key, field.value.lower()].add(record)
        filters = [
            group
            for (key, value), group in groups.items()
            if split_key(key)[-1:] in (("active",), ("available",))
            or value in _DEFAULT_FILTER_VALUES
            or (len(group) > 1 and value.replace("_", " ") in context)
            or (value in ("true", "false") and " ".join(split_key(key)[-1:]) in context)
        ][:MAX_FILTERS]
        counts |= {len(a & b) for a, b in combinations(filters, 2)} | {len(group) for group in filters}
        counts |= {(len(records) if requires_available else record_list.entry_count) - len(group) for group in filters}
        distinct_counts = Counter(key for key, _ in groups)
        counts |= {
            size for key, size in distinct_counts.items() if key == "name" or key in view.get_lower_text(statement)
        }
    return counts


def _can_be_selection(view: ReplyView, count: int) -> bool:
    """Return whether "I found 2 slots" may count only those that suit the request."""
    return (
        count in set(iter_list_lengths(view.text))
        or count == len({mention.text for mention in view.mentions})
        or any(map(_COMPARISON.search, view.user_texts[:2]))
    )
