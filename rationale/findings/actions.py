"""Parse the actions that an English reply reports as done, and those that a call attempted."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

from rationale.evidence.calls import TracedCall
from rationale.evidence.sources import TextSpan
from rationale.evidence.terms import extract_stems, normalize_word
from rationale.findings.sentiment import iter_sentences
from rationale.values.vocabulary import build_word_set

MAX_CLAIMS = 12
MAX_PHRASE_LENGTH = 120

# Replies and tool names use different words for one action: "upgraded" for `modify_plan`.
_WORDS_BY_ACTION = {
    "cancel": "cancel cancelled cancellation terminate void revoke unsubscribe close",
    "refund": "refund reimburse credited",
    "book": "book reserve schedule scheduled order ordered purchase enrol enroll register subscribe rebook",
    "update": "update change modify modification edit amend adjust correct upgrade downgrade switch move reschedule "
    "rebook set rename extend swap swapped add added remove",
    "remove": "remove delete erase drop dropped waive",
    "send": "send sent resend resent email text notify forward mail message",
    "handoff": "transfer escalate escalation handoff handover hand connect",
    "pay": "pay paid payment charge bill transfer wire",
    "create": "create open file log logged raise",
    "return": "return",
    "exchange": "exchange replace swap swapped",
    "suspend": "suspend freeze frozen froze lock block disable deactivate pause stop stopped",
    "resume": "resume unfreeze unfrozen unlock unblock enable activate reactivate restore renew",
    "reset": "reset restart reboot",
}
_ACTIONS_BY_STEM: dict[str, set[str]] = {}
for _action, _words in _WORDS_BY_ACTION.items():
    for _stem in extract_stems(_words):
        _ACTIONS_BY_STEM.setdefault(_stem, set()).add(_action)

# These verbs take their meaning from the object: "issued a refund", "the cancellation is complete".
_LIGHT_STEMS = frozenset(
    extract_stems(
        "issue process complete confirm submit submitted apply applied make made place initiate finalize finalise "
        "done execute arrange request put start successful through gone went"
    )
)
_READ_VERBS = build_word_set(
    "get list search find lookup look check fetch read query retrieve view show calculate calc compute think "
    "describe count estimate quote verify validate track load browse details info status availability available slots "
    "history methods policy options payments orders returns bookings reservations charges messages"
)
_BOOKED_OBJECTS = build_word_set("appointment visit meeting event session lesson tour ride")
_NON_ACTION_STEMS = frozenset(
    extract_stems(
        "tried attempt check look search note receive inform ask encounter experience notice reach review find "
        "locate verify verified identified retrieve pull list include calculate consider need want mention provide "
        "explain understand use limit base allow require expect delay interest satisfied pleased concern fail "
        "decline denied reject outline summarize attach hope draft prepare"
    )
)
_ADVERBS = r"(?:(?:\w+ly|now|just|also|already|all|both|(?:gone|went)\sahead\sand)\s+){0,3}"
_PARTICIPLE = (
    r"(?P<verb>\w{2,}ed|(?:re)?sent|made|paid|(?:re)?set|put|(?:un)?frozen?|done|complete|successful|on\sits\sway)\b"
)
_CLAIM = re.compile(
    rf"""(?ix)\b(?:
        (?P<active>(?:I|we)(?:'ve|\s+have)?)
      | (?P<perfect>(?:has|have|'s|'ve)\s+{_ADVERBS}been)
      | (?P<progressive>are\s+(?:now\s+)?being(?=\s+transferred))
      | (?P<state>is|are|'re|was|were|status":)
      | (?P<conjunct>and)
    )\s+"?{_ADVERBS}{_PARTICIPLE}
    | \b(?:went|has\s+gone)\s+(?P<through>through)\b"""
)
# A report with no auxiliary verb: "Refund issued."
_HEADLINE = re.compile(
    rf"(?i)\W*(?:[\w ]{{1,30}}\W?:\W+)?(?:\w+\s+){{0,3}}?{_PARTICIPLE}(?:\s+successfully)?\s*(?:[.!,—–]|\Z)"
)
# Each match of `_CLAIM` or `_HEADLINE` contains a match of this pattern, which is much faster to search for.
_VERB_HINT = re.compile(r"(?:ed|sent|made|paid|set|put|frozen?|done|complete|successful|way|through)\b")
_OBJECT_START = re.compile(r"\s+(?:your?|the|an?|it|them|both|all|to|for)\b|\s*(?:[.,!$\d]|\Z)")
_CLAUSE_BOUNDARY = re.compile(r"(?i)[;—]|,\s+(?:and|so)\b|\b(?:but|however|although|though|while|because)\b")
_NOT_ASSERTED = re.compile(
    r"(?i)\b(?:if|once|when|after|before|until|unless|whether|will|would|should|could|may|might|must|cannot|not|no"
    r"|none|nothing|never|neither|unable|ensure|sure that|make sure|said|says?|mentioned|believe|think|thought)\b"
    r"|n't\b|'ll\b"
)
_INTERJECTION = re.compile(r"(?i)\bno (?:problem|worries)\b|\bdon't worry\b|\bMay(?= \d)")
_OBSTACLE = re.compile(r"(?i)\b(?:sorry,|sadly|unfortunately|afraid|looks like|seems|fully|someone|another customer)")
_USERS_RECORD = re.compile(r"(?i)\b(?:your?|it|done|all set|great|good news)\b")
_HISTORICAL = re.compile(
    r"(?i)\b(?:already|previously|earlier|originally|yesterday|ago|last (?:week|month|year)|shows?"
    r"|by (?:the|our|you))\b"
)
_REJECTION = re.compile(
    r"""(?i)["'](?:status|state|result|outcome)["']:\s*["'](?P<status>fail|declin|reject|denied|refus)\w*["']"""
    r"""|["'](?P<flag>\w+ed|sent|paid)["']:\s*false"""
)
IDENTIFIER = re.compile(r"(?<![\w$.,-])(?!\d{4}-\d\d-)(?:(?=[\w-]*\d)\w[\w-]{3,}|[A-Z]{5,})(?![\w-])")


class ClaimForm(Enum):
    AGENTIVE = auto()  # "I have cancelled it", "it was successfully cancelled"
    PERFECT = auto()  # "It has been cancelled"
    STATE = auto()  # "It is cancelled", "it was cancelled"


class ActionClaim(NamedTuple):
    """A report of a completed action at `reply[start:end]`. `stems` are those of its subject or object."""

    start: int
    end: int
    clause: str
    verb: str
    form: ClaimForm
    verb_stems: frozenset[str]
    stems: frozenset[str]

    @property
    def actions(self) -> set[str]:
        return list_actions(self.verb_stems)


class ToolAction(NamedTuple):
    stems: frozenset[str]
    actions: frozenset[str]
    is_read_only: bool


def list_actions(stems: frozenset[str]) -> set[str]:
    return {action for stem in stems for action in _ACTIONS_BY_STEM.get(stem, ())}


@lru_cache(maxsize=1024)
def parse_tool_name(name: str) -> ToolAction:
    """Return what a tool does, by the first verb of `name`: "order" in `cancel_order` is the object."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    stems = frozenset(map(normalize_word, words)) - _LIGHT_STEMS - {""}
    verbs = [word for word in words if word in _READ_VERBS or normalize_word(word) in _ACTIONS_BY_STEM]
    # A leading noun can resemble a verb, as in `order_status` and `booking_cancel`.
    if len(verbs) > 1 and re.fullmatch(
        r"orders?|\w+ings?|payments?|schedule|open|bill|file|log|return|refund", verbs[0]
    ):
        verbs = verbs[1:]
    has_light_verb = bool(words) and normalize_word(words[0]) in _LIGHT_STEMS  # As in `process_payments`.
    is_read_only = (
        bool(verbs) and verbs[0] in _READ_VERBS and not has_light_verb and not {"and", "in", "out"} & set(words)
    )
    verb_stems = frozenset(map(normalize_word, verbs[:2] if verbs[:1] == ["create"] else verbs[:1]))
    actions = list_actions(verb_stems)
    if words[:1] in (["create"], ["add"]) and words[-1] in _BOOKED_OBJECTS:
        actions.add("book")
    return ToolAction(stems, frozenset(actions), is_read_only)


def is_write_call(call: TracedCall) -> bool:
    """Return whether `call` may change something. A tool whose name has no known verb may."""
    source = call.input or call.output
    return not (parse_tool_name(call.name).is_read_only or (source and source.type == "retrieval"))


def find_action_failure(call: TracedCall) -> TextSpan | None:
    """Return the error of `call`, or the top-level field of its output that rejects the action."""
    if call.failure or not (output := call.output) or not (match := _REJECTION.search(output.text, 0, 500)):
        return call.failure
    tool = parse_tool_name(call.name)
    stems = frozenset(extract_stems(match["status"] or match["flag"]))
    # "rejected" is the success of `reject_claim`, and `"refunded": false` is no failure of `cancel_order`.
    is_rejection = stems.isdisjoint(tool.stems) if match["status"] else bool(list_actions(stems) & tool.actions)
    is_top_level = output.text.count("{", 0, match.start()) == 1
    return TextSpan(output, *match.span()) if is_rejection and is_top_level else None


def find_target(call: TracedCall) -> str:
    """Return the first identifier among the arguments of `call`, or an empty string."""
    text = call.input.text[:2_000] if call.input else ""
    return next((match[0] for match in IDENTIFIER.finditer(text) if not text.startswith('":', match.end())), "")


def parse_action_claims(reply: str) -> list[ActionClaim]:
    """Return the actions that `reply` asserts, excluding questions, promises, conditions and negations."""
    claims: list[ActionClaim] = []
    for offset, sentence in iter_sentences(reply):
        if len(claims) >= MAX_CLAIMS:
            break
        if _VERB_HINT.search(sentence.lower()) and (_CLAIM.search(sentence) or _HEADLINE.match(sentence)):
            boundaries = [0, *(match.end() for match in _CLAUSE_BOUNDARY.finditer(sentence)), len(sentence)]
            for start, end in pairwise(boundaries):
                if re.match(r"(?i)\W*(?:if|once|when|after|unless|as soon as)\b", sentence[start:end]):
                    break
                claims += _parse_clause(sentence[start:end], offset + start)
    return claims[:MAX_CLAIMS]


def _parse_clause(clause: str, offset: int) -> Iterator[ActionClaim]:
    if clause.endswith("?") and not re.search(r",\s+(?:is|would|do|can|shall|anything)\b", clause):
        return
    matches = list(islice(_CLAIM.finditer(clause), MAX_CLAIMS))
    if not matches and (headline := _HEADLINE.match(clause)):
        matches = [headline]
    form = None
    for index, match in enumerate(matches):
        groups = match.groupdict()
        verb = (match["verb"] or "through").lower()
        if _NOT_ASSERTED.search(_INTERJECTION.sub("", clause[: match.end()])):
            return
        if not groups.get("conjunct"):
            form = _classify_form(match, clause)
        elif not _OBJECT_START.match(clause, match.end()):
            continue  # An adjective, as in "your open and cancelled orders".
        elif form is None and re.match(r"\W*(?:I|[Ww]e)(?:'ve| have)? (?:found|took|got|ran)\b", clause):
            form = ClaimForm.AGENTIVE
        if form is None:
            continue
        if form is not ClaimForm.AGENTIVE and _OBSTACLE.search(clause):
            continue
        next_start = matches[index + 1].start() if index + 1 < len(matches) else len(clause)
        previous_end = matches[index - 1].end() if index else 0
        if groups.get("active") or groups.get("conjunct"):
            start, end = match.start(), min(next_start, match.end() + MAX_PHRASE_LENGTH)
            noun_phrase = clause[match.end() : end]
            if re.match(r"\s*(?:no|nothing|that)\b(?!\s+(?:for|order|booking)|\W*\Z)", noun_phrase):
                continue
        else:
            start, end = max(previous_end, match.start() - MAX_PHRASE_LENGTH), match.end()
            noun_phrase = clause[start : match.start("verb") if match["verb"] else match.start()]
            if index and " and " in noun_phrase:
                start += noun_phrase.index(" and ") + len(" and ")
                noun_phrase = noun_phrase.partition(" and ")[2]
        verb_stem, stems = normalize_word(verb.split()[0]), frozenset(extract_stems(noun_phrase)) - _LIGHT_STEMS
        if verb_stem in _NON_ACTION_STEMS or (groups.get("active") and verb in ("confirmed", "complete")):
            continue
        is_light = not verb_stem or verb_stem in _LIGHT_STEMS or bool(re.search(r"(?i)all\s+set", match[0]))
        head = re.split(r"\b(?:for|of|to|on|from|with)\b", noun_phrase)[0]
        verb_stems = frozenset(extract_stems(head)) & _ACTIONS_BY_STEM.keys() if is_light else {verb_stem}
        # "That room is booked" and "plans are changed monthly" describe the world, and not the user's request.
        is_general = form is ClaimForm.STATE and groups.get("state") and not is_light and "status" not in match[0]
        if is_general and not (_USERS_RECORD.search(clause) or IDENTIFIER.search(clause)):
            continue
        phrase = clause[start:end]
        start += len(phrase) - len(phrase.lstrip(' \t-•,{":'))
        end -= len(phrase) - len(phrase.rstrip(' \t.!,"'))
        yield ActionClaim(offset + start, offset + end, clause, verb, form, frozenset(verb_stems), stems)


def _classify_form(match: re.Match[str], clause: str) -> ClaimForm:
    groups = match.groupdict()
    if groups.get("active") or groups.get("progressive"):
        return ClaimForm.AGENTIVE
    if _HISTORICAL.search(clause):
        return ClaimForm.STATE
    if re.search(r"(?i)\b(?:successfully|now|just)\b", clause[match.start() : match.end() + len(" successfully")]):
        return ClaimForm.AGENTIVE
    is_about_user = re.search(r"(?i)\byou\s*\Z", clause[: match.start()]) and "were" not in match[0]
    return ClaimForm.PERFECT if groups.get("perfect") or is_about_user else ClaimForm.STATE
