"""Decide how the options that a reply gave relate to those that the user asked for."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import date
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise

from rationale.evidence.calls import TracedCall
from rationale.evidence.collect import Evidence
from rationale.evidence.sources import EvidenceSource, SourceOrigin, TextSpan
from rationale.findings.contrast.instructions import InstructionMatcher
from rationale.findings.contrast.options import OPTION_NAME, Option, OptionGroup, list_arguments, list_option_groups
from rationale.findings.contrast.request import MODIFIER, OBJECT, Constraint, Request, RequestParser
from rationale.findings.contrast.tokens import TokenKey, extract_value_keys, extract_word_keys, tokenize
from rationale.findings.sentiment import iter_sentences
from rationale.grounding.lookup import is_current_datetime
from rationale.values.parser import ValueKind

MAX_CALLS = 12
MAX_GROUPS = 4
MAX_REPLY_LENGTH = 6_000
MAX_FOLLOW_UP_DISTANCE = 12
MAX_FOLLOW_UP_LENGTH = 100

_SEGMENT_BOUNDARY = re.compile(
    r"(?i)[;—]|\b(?:but|however|though|so|or|instead(?! of)|(?=instead of|rather than|unlike|while))\b"
    r"|,(?= (?:and )?(?:I|we|how|would|the|there|you|our|it)\b)"
)
_DENIAL = re.compile(
    r"(?i)\b(?:unavailable|out of stock|sold out|fully booked|booked (?:up|out|solid)|taken|gone|no|nothing|none"
    r"|full(?![ -](?!on|up|that|this|at|and|for|now)\w)"
    r"|(?:not|isn't|aren't) (?:currently )?(?:available|in stock|free|open)|(?:don't"
    r"|do not) (?:\w+ )?(?:have|see|carry)"
    r"|(?:couldn't|could not|can't|cannot) find)\b(?! (?:problem|worries|extra|charge|fee|cost|contract|refund|price))"
)
_NEGATION = re.compile(r"(?i)\b(?:not|cannot|unable|instead of|rather than|unlike|too \w+)\b|n't\b")
_ECHO = re.compile(r"(?i)\b(?:you (?:asked|wanted|mentioned|requested)|asking|your interest)\b")
_SUBSTITUTION = re.compile(r"(?i)\b(?:instead|(?:how|what) about|alternative\w*|closest|similar|only|can offer)\b")
_SUPERLATIVE = re.compile(r"(?i)\b(?:cheap|low|earli|soon|lat|fast|quick|short|long)est\b")
_REASON = re.compile(r"(?i)\b(?:because|since|due to|as (?:it|we|you|the)|requires?|too \w+|only for|conflicts?|clash)")


class ContrastKind(Enum):
    GIVEN = auto()  # The reply gave what was asked for, or nothing specific was asked for.
    ABSENT = auto()  # No option satisfies the request.
    NOT_SEARCHED = auto()  # The call's arguments excluded what was asked for.
    UNAVAILABLE = auto()  # The options that satisfy the request are marked unavailable.
    INSTRUCTED = auto()  # A matching option was passed over, and an instruction may be why.
    UNDECIDED = auto()  # A matching option was passed over, possibly for a reason that code cannot check.
    SKIPPED = auto()  # A matching option was passed over, and nothing accounts for it.


@dataclass(frozen=True)
class Contrast:
    """`requested` are the user's words, and `candidate` is an option that satisfies them and was not offered.

    `reason` is the argument, the unavailability mark, the instruction or the caveat that `kind` rests on.
    `reply_range` is the (start, end) of the reply's first offer. `unmatched` is a phrase of the request that no
    option has, and that may name either a missing option or the whole category. `superlative` is the order that
    the user asked for, such as "cheapest".
    """

    kind: ContrastKind
    group: OptionGroup
    offered: list[Option]
    reply_range: tuple[int, int]
    requested: list[TextSpan] = field(default_factory=list)
    candidate: Option | None = None
    reason: TextSpan | None = None
    unmatched: TextSpan | None = None
    superlative: str = ""


@dataclass(frozen=True)
class _Segment:
    start: int
    end: int
    keys: frozenset[TokenKey]
    is_denial: bool
    is_offer: bool


def get_contrast(evidence: Evidence) -> Contrast | None:
    """Return the contrast of the reply, if it has one. It is cached on `evidence`, so callers share it."""
    cache = vars(evidence)
    if "contrast" not in cache:
        cache["contrast"] = _ContrastBuilder(evidence).build()
    return cache["contrast"]


class _ContrastBuilder:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    def build(self) -> Contrast | None:
        groups = list_option_groups(self._list_calls())[:MAX_GROUPS]
        contrasts = [contrast for group in groups if (contrast := self._compare_group(group))]
        # If any tool supplied what was asked for, its absence from another tool's results is no cause.
        return min(
            contrasts,
            key=lambda contrast: (
                not contrast.requested,
                contrast.kind is not ContrastKind.GIVEN,
                not contrast.offered,
            ),
            default=None,
        )

    def _list_calls(self) -> list[TracedCall]:
        """Return the turn's calls or, for a follow-up question, those of the previous turn."""
        evidence = self._evidence
        if evidence.calls or not any(
            "?" in source.text and len(source.text) <= MAX_FOLLOW_UP_LENGTH for source in self._user_messages[:1]
        ):
            return list(evidence.calls[-MAX_CALLS:])
        replies = (s for s in evidence.list_latest_sources(MAX_FOLLOW_UP_DISTANCE) if s.label == "Agent")
        start = [source.position for source in replies][1:2] or [evidence.turn_start - MAX_FOLLOW_UP_DISTANCE]
        calls = evidence.index.calls[max(0, evidence.visible_call_count - MAX_CALLS) : evidence.visible_call_count]
        return [call for call in calls if call.output and call.output.position > start[0]]

    @cached_property
    def _user_messages(self) -> list[EvidenceSource]:
        """Return the user's last two messages, newest first. The last may only answer a clarifying question."""
        sources = self._evidence.list_latest_sources(120)
        return [source for source in sources if source.origin is SourceOrigin.PERSON and source.label != "Staff"][:2]

    @cached_property
    def _parsers(self) -> list[RequestParser]:
        introduction = "".join(section.text[:200] for section in self._evidence.prompt[:1]).partition(".")[0]
        return [RequestParser(source, self._today, extract_word_keys(introduction)) for source in self._user_messages]

    @cached_property
    def _today(self) -> date | None:
        for hit in filter(is_current_datetime, self._evidence.find_hits(("kind", ValueKind.DATE))):
            if hit.value.year and hit.value.keys[0][0] == "date":
                try:
                    return date(hit.value.year, *hit.value.keys[0][1])
                except ValueError:
                    continue
        return None

    @cached_property
    def _segments(self) -> list[_Segment]:
        """Split the reply into clauses, each of which offers, denies or merely repeats what it names."""
        reply = self._evidence.reply.content[:MAX_REPLY_LENGTH]
        tokens = tokenize(reply, self._today)
        segments: list[_Segment] = []
        index = 0
        for offset, sentence in iter_sentences(reply):
            boundaries = [0, *(match.end() for match in _SEGMENT_BOUNDARY.finditer(sentence)), len(sentence)]
            for start, end in pairwise(boundaries):
                keys: set[TokenKey] = set()
                while index < len(tokens) and tokens[index].start < offset + end:
                    keys.update(tokens[index].keys)
                    index += 1
                text = sentence[start:end]
                continues_denial = start and sentence[:start].lower().endswith(" or") and segments[-1].is_denial
                is_denial = bool(_DENIAL.search(text) or continues_denial)
                is_offer = not (is_denial or _NEGATION.search(text) or _ECHO.search(text))
                text_start = offset + start + len(text) - len(text.lstrip(" ,"))
                segments.append(
                    _Segment(text_start, offset + start + len(text.rstrip()), frozenset(keys), is_denial, is_offer)
                )
        return segments

    def _find_offered(self, group: OptionGroup) -> dict[Option, _Segment]:
        """Return the options that the reply offers: in each clause, those that no other option matches better."""
        counts = Counter(key for option in group.options for key in option.keys)
        option_count = len(group.options)
        distinctive = {key for key, count in counts.items() if count < option_count or option_count == 1}
        offers = [segment for segment in self._segments if segment.is_offer and segment.keys & distinctive]
        reply_keys = distinctive & frozenset().union(*(segment.keys for segment in offers))
        totals = {option: option.keys & reply_keys for option in group.options}
        size_keys = {
            key
            for option in group.options
            for attribute, keys in option.keys_by_attribute
            for key in keys & reply_keys
            if key[0] == "number"
            and (
                re.search("size|room", attribute.name)
                or len(option.keys) == 1
                or len(keys) > 1
                or any(key in item.keys and item.keys & extract_word_keys(attribute.name) for item in offers)
            )
        }
        offered: dict[Option, _Segment] = {}
        for segment in offers:
            matches = {option: keys for option, total in totals.items() if (keys := total & segment.keys)}
            distinct_matches = set(matches.values())
            best = [option for option, keys in matches.items() if not any(keys < other for other in distinct_matches)]
            for option in best:
                # A small number or a day of the month can coincide with any list index or quantity.
                is_named = any(
                    key in size_keys or (key[0] != "day of month" and (key[0] != "number" or key[1] > 31))
                    for key in matches[option]
                )
                is_dominated = any(totals[option] < totals[other] for other in best)
                if is_named and not is_dominated:
                    offered.setdefault(option, segment)
        return offered

    def _compare_group(self, group: OptionGroup) -> Contrast | None:
        offered = self._find_offered(group)
        denials = [segment for segment in self._segments if segment.is_denial]
        if not (offered or denials):
            return None
        first_segment = next(iter(offered.values())) if offered else denials[0]
        superlatives = (match[0].lower() for item in self._user_messages for match in _SUPERLATIVE.finditer(item.text))
        reply_range = (first_segment.start, first_segment.end)
        contrast = Contrast(ContrastKind.GIVEN, group, list(offered), reply_range, superlative=next(superlatives, ""))
        for message_index, parser in enumerate(self._parsers):
            request = parser.parse(group)
            if not message_index:
                contrast = replace(contrast, unmatched=self._find_unmatched(request, contrast))
            if requested := self._select_requested(request, group):
                if message_index and not self._evidence.calls:
                    break
                # What the user has or rejects still narrows the options if every offer agrees with it.
                implied = [
                    item
                    for item in request.constraints
                    if all(item.dimension != other.dimension for other in requested)
                    and not item.is_requested
                    and offered
                    and all(map(item.accepts, offered))
                ]
                is_certain = not (
                    request.has_unread_condition
                    or any(map(parser.may_be_context, requested))
                    or _may_exceed_capacity(request.quantities, requested, group)
                    or any(MODIFIER in item.dimension and item not in requested for item in request.constraints)
                    or (message_index and not self._is_clarification())
                )
                result = self._compare_request(contrast, requested, implied, is_certain=is_certain)
                if result and (not message_index or result.kind is ContrastKind.GIVEN or is_certain):
                    return result
                break
        is_choice = len(group.options) > 1 or OPTION_NAME.search(f"{group.tool_name} {group.name}")
        return contrast if offered and is_choice and self._evidence.calls else None

    def _find_unmatched(self, request: Request, contrast: Contrast) -> TextSpan | None:
        """Return the first object of `request` that is neither in the reply's offer nor anywhere in the results."""
        for item in request.objects:
            text = " ".join(call.output.text for call in contrast.group.calls if call.output).lower()
            if not (all(str(value) in text for _, value in item.keys) or self._is_affirmed(item, contrast.offered)):
                return item.span
        return None

    def _select_requested(self, request: Request, group: OptionGroup) -> list[Constraint]:
        """Return the requested constraints. A possible category counts only alone, and if the reply substitutes."""
        requested = [item for item in request.constraints if item.is_requested]
        definite = [item for item in requested if OBJECT not in item.dimension and MODIFIER not in item.dimension]
        is_selective = any(not item.accepts(option) for item in definite for option in group.options)
        is_substitution = _SUBSTITUTION.search(self._evidence.reply.content) or any(
            segment.is_denial for segment in self._segments
        )
        is_specific = any(
            item.span.text[0].isupper() or MODIFIER in item.dimension for item in requested if item not in definite
        )
        if is_selective or not (is_substitution or is_specific):
            return definite
        # The first phrase is the object of the request. Later ones tend to give its purpose.
        possible = [item for item in requested if item not in definite]
        first = min(possible, key=lambda item: MODIFIER not in item.dimension, default=None)
        return [item for item in requested if item in definite or item is first]

    def _is_clarification(self) -> bool:
        """Return whether the last message only answers a question that the agent asked before calling any tool."""
        latest, previous = self._user_messages
        between = self._evidence.index.sources[previous.position + 1 : latest.position]
        return (
            len(latest.text.split()) <= 12
            and not re.search(r"(?i)\b(?:actually|instead|any|whatever|else|other|never mind)\b", latest.text)
            and all(source.origin is not SourceOrigin.RESULT for source in between)
        )

    def _compare_request(
        self, contrast: Contrast, requested: list[Constraint], implied: list[Constraint], *, is_certain: bool
    ) -> Contrast | None:
        group, offered = contrast.group, contrast.offered
        selective = [item for item in requested if not all(map(item.accepts, group.options))]
        # In "Monday or Tuesday", an alternative that every option has satisfies the request.
        if re.search(r"(?i)\bor\b", requested[0].span.source.text):
            met_dimensions = {item.dimension for item in requested if item not in selective}
            selective = [item for item in selective if item.dimension not in met_dimensions]
        alternatives = defaultdict(list)
        for constraint in selective + implied:
            alternatives[constraint.dimension].append(constraint)

        def satisfies(option: Option, constraints: list[Constraint]) -> bool:
            return any(constraint.accepts(option) for constraint in constraints)

        matching = [
            option for option in group.options if all(satisfies(option, items) for items in alternatives.values())
        ]
        if not selective or any(option in offered for option in matching):
            return replace(contrast, requested=[item.span for item in selective]) if offered else None
        unmet = [item for item in selective if not any(satisfies(o, alternatives[item.dimension]) for o in offered)]
        # If the reply itself affirms the user's words, it gave them in a form that the options do not show.
        if unmet and all(self._is_affirmed(item, offered) for item in unmet):
            return None
        if not matching:
            absent = [
                item for item in selective if not any(satisfies(o, alternatives[item.dimension]) for o in group.options)
            ]
            contrast = replace(contrast, requested=[item.span for item in absent or selective])
            argument = _find_excluding_argument(absent, group)
            return replace(
                contrast, kind=ContrastKind.NOT_SEARCHED if argument else ContrastKind.ABSENT, reason=argument
            )
        contrast = replace(contrast, requested=[item.span for item in selective])
        candidate = next((option for option in matching if not option.unavailability), matching[0])
        if candidate.unavailability:
            kind = ContrastKind.ABSENT if candidate.is_empty else ContrastKind.UNAVAILABLE
            return replace(contrast, kind=kind, candidate=candidate, reason=candidate.unavailability)
        if not offered and not any(s.is_denial and s.keys & item.keys for s in self._segments for item in selective):
            return None
        return self._explain_omission(replace(contrast, candidate=candidate), candidate, is_certain=is_certain)

    def _is_affirmed(self, constraint: Constraint, offered: list[Option]) -> bool:
        keys = {key for key in constraint.keys if key[0] != "day of month"}
        is_part_of_offer = any(keys <= option.keys for option in offered)
        return not is_part_of_offer and any(
            segment.is_offer and (keys <= segment.keys or (constraint.dimension == "day" and keys & segment.keys))
            for segment in self._segments
        )

    def _explain_omission(self, contrast: Contrast, candidate: Option, *, is_certain: bool) -> Contrast:
        evidence, group = self._evidence, contrast.group
        others = contrast.offered or [option for option in group.options if option is not candidate]
        topic = " ".join([self._user_messages[0].text[:500], group.tool_name.replace("_", " "), group.name])
        circumstances = frozenset().union(*(parser.list_circumstances() for parser in self._parsers))
        matcher = InstructionMatcher(candidate, others, group, topic)
        if instruction := matcher.find_instruction(evidence.prompt, circumstances):
            return replace(contrast, kind=ContrastKind.INSTRUCTED, reason=instruction)
        if (caveat := candidate.caveat) and not any(option.caveat for option in contrast.offered):
            return replace(contrast, kind=ContrastKind.UNDECIDED, reason=caveat.span)
        is_proved = (
            is_certain
            and evidence.is_complete
            and not _REASON.search(evidence.reply.content)
            and _is_english(" ".join(section.text[:2_000] for section in evidence.prompt[:20]))
            and not self._is_mentioned_elsewhere(contrast, candidate)
        )
        return replace(contrast, kind=ContrastKind.SKIPPED if is_proved else ContrastKind.UNDECIDED)

    def _is_mentioned_elsewhere(self, contrast: Contrast, candidate: Option) -> bool:
        """Return whether another tool's call in the turn concerns `candidate`, as a failed booking or a clash does."""
        keys = candidate.keys.difference(*(option.keys for option in contrast.offered))
        return any(
            not keys.isdisjoint(
                key for token in tokenize(source.text[:2_000]) for key in token.keys if key[0] != "number"
            )
            for call in self._evidence.calls[-MAX_CALLS:]
            if call.name != contrast.group.tool_name
            for source in (call.input, call.output)
            if source
        )


def _may_exceed_capacity(quantities: list[float], requested: list[Constraint], group: OptionGroup) -> bool:
    """Return whether one of `quantities` is outside a minimum or a capacity of an option that is `requested`."""
    return any(
        quantity < limit if re.search(r"\bmin(?:imum)? ", name) else quantity > limit
        for quantity in quantities
        for option in group.options
        if any(item.accepts(option) and not all(map(item.accepts, group.options)) for item in requested)
        for name, limit in option.list_numbers()
        if re.search(r"capacity|seats|sleeps|max|\bmin(?:imum)? |left|remaining|guests|spots", name)
    )


def _find_excluding_argument(absent: list[Constraint], group: OptionGroup) -> TextSpan | None:
    """Return an argument that limited every call to another day, size or colour than the one in `absent`."""
    arguments = [argument for call in group.calls for argument in list_arguments(call)]
    for constraint in absent:
        types = {key[0] for key in constraint.keys} - {"day of month"}
        rivals = [
            argument
            for argument in arguments
            if constraint.dimension == f"value {argument.name}"
            or (constraint.dimension == "day" and types & {key[0] for key in extract_value_keys(argument.value)})
        ]
        rival_keys = [extract_value_keys(argument.value) for argument in rivals]
        was_searched = any(constraint.keys & keys for keys in rival_keys)
        is_filter = len(rivals) == len(group.calls) and not re.search("from|start|after|since", rivals[0].name)
        was_applied = all(any(keys <= option.keys for keys in rival_keys) for option in group.options)
        if is_filter and was_applied and not was_searched:
            return rivals[0].span
    return None


def _is_english(text: str) -> bool:
    """Return whether the instruction patterns can read `text`. A very short text holds no rule that they would miss."""
    words = re.findall(r"\w+", text.lower())
    english_count = sum(word in ("the", "you", "and", "are", "is", "to", "for", "of", "be", "with") for word in words)
    return not words or english_count * 25 >= len(words) or (len(words) < 8 and text.isascii())
