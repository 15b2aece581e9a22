"""Detect a yes-or-no field that the reply reverses, such as "offers outdoor seating" for `"OutdoorSeating": false`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from rationale.evidence.collect import Evidence
from rationale.evidence.sources import EvidenceSource
from rationale.evidence.terms import extract_stems
from rationale.findings import wording
from rationale.findings.records import Field, Record, cache_on_source, get_lower_text, get_result_view, split_key
from rationale.findings.statements import ReplyView, Statement, get_reply_view
from rationale.grounding.entries import ReceiptEntry
from rationale.schemas import Finding
from rationale.values.vocabulary import build_word_set

MAX_FLAGS = 60
MAX_MATCHES = 10
MIN_GROUP_SIZE = 3

_FLAG_KEY = re.compile(r"""(?<![\w ]) ?(\w[\w ]*)\\?["']?\Z""")
_FLAG_VALUE = re.compile(r"""[:=] ?\\?["']?(?:[Tt]rue|[Ff]alse|[Yy]es|[Nn]o|None|null)\b(?! \w)""")
_AUXILIARY_WORDS = build_word_set("is has have can accepts allows offers enabled allowed included flag on")
# These describe the call and not a record, or belong to `wrong_availability`.
_IGNORED_NAMES = build_word_set("available availability success ok error found valid more instock status result")
_POSSESSION = re.compile(
    r"\b(?:has|have|offers?|offering|provides?|providing|includes?|including|features?|featuring|accepts?|takes?"
    r"|boasts?|supports?|allows?|comes with|enjoy|there is|there's|there are|purchased|bought)\b"
    r"|\b(?:is|are)\b(?=(?:\s+not)?\s*$)"
)
_ON = (
    r"available|enabled|on(?! +(?:the|a)\b)|active|included|allowed|offered|provided|accepted|supported|turned on"
    r"|set up|yes|true"
)
_OFF = r"unavailable|disabled|off|inactive|turned off|no|false|none"
_PREDICATE = re.compile(
    r"(?:\s+(?:options?|services?|access))?(?:(?:,|\s+and|\s+or)+\s+[\w-]+(?: [\w-]+)?){0,3}?"
    r"(?P<copula>\"?\s*:|\s+(?:is|are|was|has been))?(?:\s+(?:also|currently|now|still|already))?"
    rf"(?P<negation>\s+not|n't)?\s+\"?(?:(?P<on>{_ON})|{_OFF})\b"
)
_NEGATED_LIST = re.compile(r"\b(?:no|neither)\b.*\bn?or\s*$")
# The name only modifies another noun in "insurance fee".
_MODIFIED_NOUN = re.compile(r"\s+(?!(?:and|or|for|on|in|at|to|as|with|options?|services?|access|too)\b)[a-z]")
_QUANTIFIER = re.compile(r"\b(?:many|some|most|other|others|all|few|several|certain)\b")
_UNKNOWN = re.compile(r"\b(?:information|info|specif\w+|unknown|unclear|listed|data|details|indicat\w+)\b")
_PROPOSAL = re.compile(
    r"\b(?:can (?!enjoy|also enjoy|park)|to (?:add|get|enable|turn|buy|purchase|have)|eligib|cover|either|one of)"
)


def detect_changed_booleans(evidence: Evidence, entries: Sequence[ReceiptEntry]) -> Iterator[Finding]:
    view = get_reply_view(evidence)
    sources_by_key = defaultdict(list)
    for source in view.sources:
        for key in _list_flag_keys(source):
            sources_by_key[key].append(source)
    shared_words = {word for word, count in Counter(split_key(key)[0] for key in sources_by_key).items() if count > 2}
    for key, sources in islice(sources_by_key.items(), MAX_FLAGS):
        words = split_key(key)
        words = words[1:] if len(words) > 1 and words[0] in shared_words else words
        if pattern := _build_name_pattern(words):
            matches = islice(pattern.finditer(view.lower_text), MAX_MATCHES)
            yield from islice(filter(None, (_check_flag(evidence, view, key, sources, match) for match in matches)), 1)


@cache_on_source
def _list_flag_keys(source: EvidenceSource) -> list[str]:
    """Return the keys of the yes, no and null values in `source`, without the cost of building its view."""
    offsets = (match.start() for match in _FLAG_VALUE.finditer(source.text))
    matches = (_FLAG_KEY.search(source.text[max(0, offset - 44) : offset]) for offset in islice(offsets, 1_000))
    return [key for key in dict.fromkeys(match[1] for match in matches if match) if split_key(key)]


@lru_cache(maxsize=1_024)
def _build_name_pattern(words: tuple[str, ...]) -> re.Pattern[str] | None:
    """Return a pattern for the flag's name, with its words joined, spaced or hyphenated: "wifi", "wi-fi".

    The pattern starts with a literal and not with the word boundary, which makes the search several times faster.
    """
    name_words = [word for word in words if word not in _AUXILIARY_WORDS]
    name_words = name_words[:-1] if name_words[1:] and name_words[-1] == "available" else name_words
    name = "".join(name_words)
    if len(name) < 3 or name in _IGNORED_NAMES:
        return None
    return re.compile(rf"{name[0]}(?<![\w-].)[ -]?{'[ -]?'.join(name[1:].removesuffix('s'))}s?(?![\w-])")


def _check_flag(
    evidence: Evidence, view: ReplyView, key: str, sources: list[EvidenceSource], match: re.Match[str]
) -> Finding | None:
    statement = view.find_statement(match.start())
    if not statement or not wording.is_asserted(view, statement, max(match.start(), statement.start)):
        return None
    field = _find_field(view, statement, key, sources)
    if not field or (field.boolean is None and not _is_unset_flag(field)):
        return None
    if not _is_about_record(view, statement, match, field.record.owner):
        return None
    stated_value = _parse_stated_value(view, statement, match, field)
    if stated_value in (None, bool(field.boolean)) or _is_changed(evidence, view, statement, field):
        return None
    owner = field.record.owner
    return wording.build_misread_finding(
        evidence,
        *match.span(),
        f"{'affirms' if stated_value else 'denies'} {wording.quote_reply(view, *match.span())}",
        f"has {wording.format_field(field)}" + (f" for {owner.display_name}" if owner.identifier or owner.name else ""),
        [field.span],
    )


def _find_field(view: ReplyView, statement: Statement, key: str, sources: list[EvidenceSource]) -> Field | None:
    """Return the newest `key` field of the statement's subject. With no subject, every record must have one value."""
    fields = [field for source in sources for field in get_result_view(source).fields_by_key.get(key, ())]
    subjects = {record for mention in statement.subjects for record in mention.records}
    latest_fields: dict[object, Field] = {}
    for field in [field for field in fields if field.record.owner in subjects] or fields:
        owner = field.record.owner
        latest_fields.setdefault(
            owner.identifier or owner.name or (owner if owner.container else owner.source.label), field
        )
    if len({field.value.lower() for field in latest_fields.values()}) != 1:
        return None
    field = next(iter(latest_fields.values()))
    owner = field.record.owner
    # The subject is another record of the same kind, whose result does not have the field.
    is_other = owner not in subjects and any(record.kind_stems & owner.kind_stems for record in subjects)
    # Without a subject, "Insurance: no" may describe a record that does not exist yet.
    is_unnamed = owner.identifier and not any(owner in mention.records for mention in view.mentions)
    if is_other or (is_unnamed and (statement.label or not re.search(r"\byour?\b", view.get_lower_text(statement)))):
        return None
    return field


def _is_about_record(view: ReplyView, statement: Statement, match: re.Match[str], owner: Record) -> bool:
    """Return whether the clause at `match` describes `owner`, and not a plan, other people or things in general."""
    prefix = wording.get_clause_prefix(view, statement, max(match.start(), statement.start))
    verb = _POSSESSION.search(prefix) or re.search(r"\b(?:is|are)\b", prefix)
    subject = prefix[: verb.start()] if verb else ""
    if _QUANTIFIER.search(subject) or (owner.identifier and re.search(r"\bwe\s*$", subject)):
        return False
    is_named = any(owner in mention.records for mention in view.mentions)
    stems = set(extract_stems(subject.rpartition(",")[2]))
    return (
        is_named
        or stems <= {*owner.kind_stems, *extract_stems(owner.name)}
        or bool(re.search(r"\b(?:your?|it|this)\b", subject))
    )


def _is_unset_flag(field: Field) -> bool:
    """Return whether `field` is null among flags. Null means "no" or "unknown", and neither supports a "yes"."""
    siblings = field.record.fields
    return field.is_null and not field.record.identifier and any(other.boolean is not None for other in siblings)


def _parse_stated_value(view: ReplyView, statement: Statement, match: re.Match[str], field: Field) -> bool | None:
    """Return whether the reply affirms or denies the flag that `match` names, or None if it does neither."""
    prefix = wording.get_clause_prefix(view, statement, max(match.start(), statement.start))
    suffix = wording.get_clause_suffix(view, statement, match.end())
    if _UNKNOWN.search(prefix + suffix) or _PROPOSAL.search(prefix):
        return None
    group_name = _get_group_name(field.record)
    if group_name:
        if len(split_key(field.key)) == 1 and not _is_group_meant(view, statement, match, field):
            return None
        suffix = suffix.removeprefix(f" {group_name}")  # "Street parking is available".
    # Without a copula, only a participle is a predicate: "roaming enabled", but not "roaming on weekends".
    if (predicate := _PREDICATE.match(suffix)) and (predicate["copula"] or predicate[0].endswith(("ed", "able"))):
        # A negation before a comma or "and" belongs to another clause.
        is_negated = bool(wording.NEGATION.search(re.split(r",|\band\b", prefix)[-1]))
        if not is_negated and _NEGATED_LIST.search(prefix):
            return None
        return (bool(predicate["on"]) != bool(predicate["negation"])) != is_negated
    if match.start() < statement.start or suffix.lstrip().startswith(":") or wording.NEGATION.search(suffix):
        return None
    if not group_name and (_MODIFIED_NOUN.match(suffix) or not _POSSESSION.search(prefix)):
        return None
    polarity = _parse_polarity(prefix)
    # "Not activated for calls" denies less than the flag.
    return None if polarity is False and suffix.startswith(" for ") else polarity


def _parse_polarity(prefix: str) -> bool | None:
    """Return whether the clause that starts with `prefix` is affirmative, or None if a negation's scope is unclear."""
    negations = list(wording.NEGATION.finditer(prefix.replace("not only", "        ")))
    if not negations:
        return True
    # The last verb governs the name, so the negation must follow it or be at most two words before it.
    verb_start = max((verb.start() for verb in _POSSESSION.finditer(prefix)), default=0)
    return False if len(negations) == 1 and len(prefix[negations[0].end() : verb_start].split()) < 2 else None


def _get_group_name(record: Record) -> str:
    """Return "parking" for an object such as `"parking": {"street": true, …}`, whose fields are all flags."""
    is_group = len(record.fields) >= MIN_GROUP_SIZE and all(
        field.boolean is not None or field.is_null for field in record.fields
    )
    return "".join(split_key(record.node.key)[-1:]) if is_group else ""


def _is_group_meant(view: ReplyView, statement: Statement, match: re.Match[str], field: Field) -> bool:
    """Return whether a word such as "street" means the flag in the group `parking`, and not something else."""
    if view.text[match.start()].isupper() and match.start() > statement.start and not statement.label:
        return False
    group_stem = extract_stems(field.record.node.key)[-1:]
    if set(group_stem) & set(extract_stems(view.get_lower_text(statement))):
        is_quoted = match.start() > 12 and view.lower_text[match.start() - 12 : match.end()] in field.record.source.text
        return not (is_quoted or view.lower_text.startswith(" of", match.end()))
    # If the word is nowhere else in the source, the reply can only have taken it from the flag.
    return len(match[0]) > 4 and get_lower_text(field.record.source).count(match[0]) == 1


def _is_changed(evidence: Evidence, view: ReplyView, statement: Statement, field: Field) -> bool:
    """Return whether the statement is about a change, or a later call may have changed the flag."""
    stems = set(extract_stems(field.display_name))
    later_sources = evidence.index.sources[field.record.source.position + 1 : evidence.visible_count]
    return any(wording.CHANGE.search(view.get_lower_text(scope)) for scope in statement.iter_scopes()) or any(
        source.part in ("input", "output") and not stems.isdisjoint(extract_stems(source.label))
        for source in later_sources
    )
