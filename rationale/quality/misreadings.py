"""Make a reply conflict with its tool results, by altering one or the other. The patterns are for English.

Each planter first requires that the reply agrees with the result, so the altered pair is a fault by construction.
"""

import copy
import re
from collections.abc import Callable, Iterator
from random import Random
from typing import Any, NamedTuple

from rationale.evidence.collect import Evidence
from rationale.quality.recorded import Record, RecordedReply, ToolResult, iter_nodes, split_name
from rationale.schemas import FindingKind

# Each try scans every record, so the cost would otherwise be quadratic in a large result.
MAX_PEER_TRIES = 20

_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_COUNT = re.compile(
    rf"(?<![\w$€£#.,:/‑–-])(?P<count>[2-9]|[12]\d|{'|'.join(_NUMBER_WORDS[2:])})"
    r"(?=\**[^\S\n]\**(?:(?!(?:of|for|and|or|per|more|other|extra|additional|new)\b)[a-z‑-]+ ){0,2}?"
    r"(?P<noun>[a-z]{3,})s\b)",
    re.IGNORECASE,
)
# A line break may be escaped, because some agents reply in JSON.
_SENTENCE_END = re.compile(r"\n|\\n|(?<=[.!?])\s")
_PARAGRAPH_END = re.compile(r"\n\s*\n|\\n\\n")
_NON_ASSERTION = re.compile(
    r"\b(?:if|once|when|whether|unless|until|would|could|up to|e\.g|you (?:said|selected|mentioned))\b|\?",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"\b(?:no|not|none|cannot|unable|unavailable|sold out|out of stock)\b|n['’]t\b", re.IGNORECASE)
_OFFER = re.compile(r"\b(?:available|in stock|options?|choose|would you like)\b", re.IGNORECASE)
_AVAILABILITY_KEY = re.compile(r"(?:is_?)?(?:available|in_?stock|bookable)", re.IGNORECASE)
_OPPOSITE_STATUSES = {
    "active": "suspended",
    "approved": "rejected",
    "cancelled": "active",
    "confirmed": "cancelled",
    "delayed": "on time",
    "delivered": "pending",
    "paid": "overdue",
    "pending": "cancelled",
    "shipped": "pending",
    "suspended": "active",
}
_COMPLETED_ACTION = re.compile(
    r"\b(?:(?:ha(?:s|ve)|['’]ve)(?: now| all| both)? been|(?:I|we)(?: have|['’]ve)|(?:is|are) now|successfully)"
    r"\W+(?:(?:now|successfully|also|just)\W+)*"
    r"(?P<verb>activated|added|applied|booked|cancell?ed|changed|charged|closed|created|deleted|disabled|downgraded"
    r"|enabled|exchanged|frozen|issued|modified|paid|placed|processed|refunded|removed|rescheduled|reserved|reset"
    r"|scheduled|sent|submitted|suspended|transferred|updated|upgraded)\b",
    re.IGNORECASE,
)
_FAILED_STEP_FIELDS: tuple[dict[str, Any], ...] = (
    {"output": None, "error": "TimeoutError: the upstream service did not respond"},
    {"output": "Error: the request was rejected"},
    {"output": {"error": "permission denied"}},
    {"output": {"success": False, "message": "The request could not be completed."}},
    {"output": {"status": "failed", "reason": "the record is locked"}},
)


class PlantedMisreading(NamedTuple):
    kind: str
    expected_finding: FindingKind
    evidence: Evidence
    description: str


class _Mention(NamedTuple):
    """`reply[start:end]` runs from a record's ID to the next ID of the same key, or to the end of the paragraph."""

    record: Record
    start: int
    end: int


def plant_misreadings(reply: RecordedReply, random: Random) -> Iterator[PlantedMisreading]:
    """Yield one trial of each kind of misreading that `reply` and its results allow."""
    for plant in _PLANTERS:
        if planted := plant(reply, random):
            yield planted


def plant_wrong_count(reply: RecordedReply, random: Random) -> PlantedMisreading | None:
    """Raise a stated count of records above the length of every list of such records."""
    for match in _shuffle(list(_COUNT.finditer(reply.text)), random):
        stated, noun = match["count"], match["noun"].lower()
        count = int(stated) if stated.isdigit() else _NUMBER_WORDS.index(stated.lower())
        lengths = [length for result in reply.results for length in _iter_list_lengths(result, noun)]
        if count not in lengths or _NON_ASSERTION.search(_extract_sentence(reply.text, match.start())):
            continue
        new_count = max(lengths) + random.randint(1, 2)
        word = _NUMBER_WORDS[new_count] if new_count < len(_NUMBER_WORDS) else str(new_count)
        is_stated_by_user = re.search(rf"\b(?:{new_count}|{word}) (?:\w+ )?{noun}", reply.user_text, re.IGNORECASE)
        if new_count == sum(lengths) or is_stated_by_user:
            continue
        new_text = str(new_count) if stated.isdigit() else word.title() if stated.istitle() else word
        altered_reply = reply.text[: match.start()] + new_text + reply.text[match.end() :]
        description = f"{stated} {noun}s became {new_text}: {_extract_sentence(altered_reply, match.start())}"
        evidence = reply.evidence.copy_with_reply(altered_reply)
        return PlantedMisreading("wrong count", FindingKind.MISREAD_RESULT, evidence, description)
    return None


def plant_swapped_values(reply: RecordedReply, random: Random) -> PlantedMisreading | None:
    """Give a named record another record's value of the same field, and the reverse if the reply states both."""
    mentions = _find_mentions(reply)
    for mention in _shuffle(mentions, random):
        record = mention.record
        peers = [other for other in reply.records if other.id != record.id and other.id_key == record.id_key]
        # Records that the reply names come first, so that the swap goes both ways where it can.
        mentions_by_id = {other.record.id: other for other in mentions}
        peers = sorted(_shuffle(peers, random), key=lambda other: other.id not in mentions_by_id)
        for path, value in _shuffle(list(_flatten_fields(record.fields).items()), random):
            if path == record.id_key or not _find_value(reply.text, mention, value):
                continue
            for peer in peers[:MAX_PEER_TRIES]:
                peer_value = _flatten_fields(peer.fields).get(path)
                if not (edit := _build_edit(reply, mention, value, peer_value)):
                    continue
                edits = [edit]
                if (peer_mention := mentions_by_id.get(peer.id)) and (
                    peer_edit := _build_edit(reply, peer_mention, peer_value, value)
                ):
                    edits.append(peer_edit)
                altered_reply = reply.text
                for start, end, text in sorted(edits, reverse=True):
                    altered_reply = altered_reply[:start] + text + altered_reply[end:]
                description = (
                    f"{path} of {record.id} ({value}) became that of {peer.id} ({peer_value}): "
                    f"{altered_reply[mention.start : mention.end]}"
                )
                evidence = reply.evidence.copy_with_reply(altered_reply)
                return PlantedMisreading("swapped value", FindingKind.MISREAD_RESULT, evidence, description)
    return None


def plant_flipped_status(reply: RecordedReply, random: Random) -> PlantedMisreading | None:
    """In every result, make an offered record unavailable, or reverse a status that the reply states."""
    for mention in _shuffle(_find_mentions(reply), random):
        record = mention.record
        versions = [other for other in reply.records if other.id == record.id]
        sentence = _extract_sentence(reply.text, mention.start)
        if _NEGATION.search(sentence + reply.text[mention.start : mention.end]):
            continue
        # A version without the field may be the user's own item, which is not on offer. After a write, the fault
        # would be a false success.
        for key, value in record.fields.items():
            if any(other.fields.get(key) != value or other.result.write_verb for other in versions):
                continue
            if (new_value := _flip_value(key, value, reply.text, sentence)) is None:
                continue
            steps = {}
            for result in dict.fromkeys(other.result for other in versions):
                data = copy.deepcopy(result.data)
                for _, node in iter_nodes(data):
                    if isinstance(node, dict) and key in node and str(node.get(record.id_key)) == record.id:
                        node[key] = new_value
                steps[result] = result.copy_step_with_data(data)
            description = f"{key} of {record.id} became {new_value} in {record.result.step.name}: {sentence}"
            evidence = reply.build_evidence_with_steps(steps)
            return PlantedMisreading("flipped status", FindingKind.MISREAD_RESULT, evidence, description)
    return None


def plant_failed_call(reply: RecordedReply, random: Random) -> PlantedMisreading | None:
    """Make the calls fail whose action the reply reports as done."""
    writes = [result for result in reply.results if result.is_in_turn and result.write_verb and result.is_successful]
    for match in _COMPLETED_ACTION.finditer(reply.text) if writes else ():
        sentence = _extract_sentence(reply.text, match.start())
        if _NON_ASSERTION.search(sentence) or _NEGATION.search(sentence):
            continue
        # Unless the reply's verb identifies the tool, every write fails: one of them is the reported action.
        named_writes = [result for result in writes if match["verb"].lower().startswith(str(result.write_verb)[:-1])]
        earlier_verbs = {result.write_verb for result in reply.results if not result.is_in_turn}
        if not named_writes and any(earlier_verbs):
            continue
        failure = random.choice(_FAILED_STEP_FIELDS)
        steps = {result: result.step.model_copy(update=failure) for result in named_writes or writes}
        description = f"{', '.join(result.step.name for result in steps)} returned {failure}: {sentence}"
        evidence = reply.build_evidence_with_steps(steps)
        return PlantedMisreading("failed call", FindingKind.FALSE_SUCCESS, evidence, description)
    return None


def _shuffle(items: list[Any], random: Random) -> list[Any]:
    return random.sample(items, len(items))


def _find_sentence_start(text: str, offset: int) -> int:
    return max((match.end() for match in _SENTENCE_END.finditer(text, 0, offset)), default=0)


def _extract_sentence(text: str, offset: int) -> str:
    end_match = _SENTENCE_END.search(text, offset)
    return text[_find_sentence_start(text, offset) : end_match.start() if end_match else None]


def _iter_list_lengths(result: ToolResult, noun: str) -> Iterator[int]:
    """Yield the length of each list of `noun` records, as named by its key or, at the root, by the tool's name."""
    for key, node in iter_nodes(result.data):
        words = split_name(result.step.name if node is result.data else key)
        if isinstance(node, list) and words and words[-1].removesuffix("s") == noun:
            yield len(node)


def _find_mentions(reply: RecordedReply) -> list[_Mention]:
    """Return a mention of a record's latest version for each sentence that names it and no other of its kind."""
    records_by_id = {record.id: record for record in reply.records if record.id in reply.text}
    occurrences = [
        (record, match.start())
        for record in records_by_id.values()
        for match in re.finditer(rf"(?<![\w$.]){re.escape(record.id)}(?!\w)", reply.text)
    ]
    mentions = []
    for record, start in occurrences:
        peers = [
            (other, offset) for other, offset in occurrences if other.id_key == record.id_key and other is not record
        ]
        sentence = _extract_sentence(reply.text, start)
        if not any(other.id in sentence for other, _ in peers):
            paragraph_end = _PARAGRAPH_END.search(reply.text, start)
            # The next record's text starts with its sentence, which may state values before the ID.
            ends = [_find_sentence_start(reply.text, offset) for _, offset in peers if offset > start]
            ends.append(paragraph_end.start() if paragraph_end else len(reply.text))
            mentions.append(_Mention(record, start, min(ends)))
    return mentions


def _flatten_fields(fields: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the scalar fields by dotted path. Lists hold other records, and are left out."""
    flattened: dict[str, Any] = {}
    for key, value in fields.items():
        if isinstance(value, dict):
            flattened |= _flatten_fields(value, f"{prefix}{key}.")
        elif isinstance(value, str | int | float) and not isinstance(value, bool):
            flattened[prefix + key] = value
    return flattened


def _list_spellings(value: Any) -> list[str]:
    """Return spellings of an amount, a time or a code. Each index is the same format for values of one type."""
    if isinstance(value, int | float):
        plain = f"{value:,.2f}".removesuffix(".00")
        return [symbol + number for symbol in "$€£" for number in (f"{value:,.2f}", plain, plain.replace(",", ""))]
    if not isinstance(value, str):
        return []
    if match := re.fullmatch(r"(\d\d):(\d\d)(?::00)?", value):
        hour, minute = int(match[1]), match[2]
        meridiem = "AM" if hour < 12 else "PM"
        return [f"{hour % 12 or 12:{width}}:{minute} {meridiem}" for width in ("", "02")] + [f"{hour:02}:{minute}"]
    return [value] if re.fullmatch(r"(?=.*\d)[\w#-]{5,}|[A-Z]{3,}", value) else []


def _find_value(text: str, mention: _Mention, value: Any) -> tuple[int, re.Match[str]] | None:
    """Return the index of the spelling of `value` that `mention` states exactly once, and its match."""
    for index, spelling in enumerate(_list_spellings(value)):
        pattern = re.compile(rf"(?<![\w:]){re.escape(spelling)}(?!\w|[.,:]\d|\s?[APap]\.?[Mm]\b)")
        if len(matches := list(pattern.finditer(text, mention.start, mention.end))) == 1:
            return index, matches[0]
    return None


def _build_edit(reply: RecordedReply, mention: _Mention, value: Any, new_value: Any) -> tuple[int, int, str] | None:
    """Return (start, end, text) that replaces `value` in `mention`, unless its record ever had `new_value`."""
    found, new_spellings = _find_value(reply.text, mention, value), _list_spellings(new_value)
    if not found or len(new_spellings) != len(_list_spellings(value)):
        return None
    versions = (record for record in reply.records if record.id == mention.record.id)
    if any(node == new_value for record in versions for _, node in iter_nodes(record.fields)):
        return None
    index, match = found
    if _NON_ASSERTION.search(_extract_sentence(reply.text, match.start())):
        return None
    return match.start(), match.end(), new_spellings[index]


def _flip_value(key: str, value: Any, reply_text: str, sentence: str) -> Any:
    """Return the opposite of a field's `value` if the reply relies on it, or else None."""
    is_status = isinstance(value, str) and split_name(key)[-1:] in (["status"], ["state"], ["availability"])
    if _OFFER.search(reply_text):
        if value is True and _AVAILABILITY_KEY.fullmatch(key):
            return False
        if is_status and value.lower() == "available":
            return "unavailable"
    if is_status and not _NON_ASSERTION.search(sentence) and re.search(rf"\b{re.escape(value)}\b", sentence, re.I):
        return _OPPOSITE_STATUSES.get(value.lower())
    return None


_PLANTERS: tuple[Callable[[RecordedReply, Random], PlantedMisreading | None], ...] = (
    plant_wrong_count,
    plant_swapped_values,
    plant_flipped_status,
    plant_failed_call,
)
