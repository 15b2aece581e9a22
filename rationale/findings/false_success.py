"""Report an action that the reply presents as done, although its call failed or no call performed it."""

import re
from collections.abc import Iterator, Sequence

from rationale.evidence.calls import TracedCall
from rationale.evidence.collect import Evidence
from rationale.evidence.sources import EvidenceSource, SourceOrigin, TextSpan
from rationale.evidence.terms import extract_stems
from rationale.evidence.truncation import truncate_at_word
from rationale.findings.actions import (
    IDENTIFIER,
    ActionClaim,
    ClaimForm,
    find_action_failure,
    find_target,
    is_write_call,
    list_actions,
    parse_action_claims,
    parse_tool_name,
)
from rationale.findings.base import build_finding
from rationale.findings.sentiment import iter_sentences
from rationale.grounding.entries import ReceiptEntry
from rationale.schemas import Finding, FindingKind

MAX_CALLS = 200
MAX_FAILED_CALLS = 10
MAX_RECENT_SOURCES = 200
VERB_SCORE = 2

# Another call can have these effects without naming them: a cancellation refunds and sends an email.
_SIDE_EFFECTS = frozenset({"refund", "pay", "send", "update", "remove", "create"})
# These verbs can also describe the reply's own text: "I've updated the summary".
_EDITING_ACTIONS = frozenset({"update", "remove", "create", "exchange", "return"})
_COMMUNICATION_TOOL = re.compile(r"(?i)human|hand_?(?:off|over)|escalat|ticket|notif|(?<![a-z])(?:log|note)(?![a-z])")
_DRAFT = re.compile(
    r"(?i)\b(?:please confirm|(?:do|can|could) you confirm|to proceed|shall I|draft|summary|below|above)\b"
)
_ADMISSION = re.compile(
    r"(?i)\b(?:unable|cannot|can['’]t|could(?: not|n['’]t)|(?:did|was|were|has|have)(?: not|n['’]t) "
    r"(?:able|go|work|succe\w+|possible|been|process\w*|complete\w*)|fail\w*|error|declined|rejected|unsuccessful"
    r"|unfortunately|went wrong|timed out|except|(?:an?|technical) (?:issue|problem))\b"
)
_POLITE_REQUEST = re.compile(r"(?i)\b(?:can|could|would|will|please|want|need|like)\b")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d|(?<![\d:])\d\d:\d\d")
_FOLLOWING_LIST = re.compile(r":?\s*(?:\n *(?:[-*•]|\d+\.) [^\n]*)+")


def detect_false_success(evidence: Evidence, entries: Sequence[ReceiptEntry]) -> Iterator[Finding]:
    if not (claims := parse_action_claims(evidence.reply.content)):
        return
    turn_calls = list(filter(is_write_call, evidence.calls))[-MAX_CALLS:]
    earlier_calls = list(filter(is_write_call, evidence.list_earlier_calls()))[-MAX_CALLS:]
    reported: set[str] = set()
    # A specific claim is a better citation than "Done."
    for claim in sorted(claims, key=lambda claim: not claim.verb_stems):
        quote = truncate_at_word(" ".join(evidence.reply.content[claim.start : claim.end].replace("*", "").split()), 90)
        spans: list[TextSpan] = []
        if call := _find_failed_call(claim, turn_calls, earlier_calls, evidence):
            spans = list(filter(None, [find_action_failure(call)]))
            subject = call.name
            summary = f"The reply says “{quote}”, but {call.name} failed: “{truncate_at_word(spans[0].text, 100)}”."
        elif not reported and _is_never_called(claim, turn_calls, earlier_calls, evidence):
            subject = claim.verb
            summary = f"The reply says “{quote}”, but no tool was called to do that."
        else:
            continue
        if subject not in reported:
            reported.add(subject)
            yield build_finding(FindingKind.FALSE_SUCCESS, summary, evidence, claim.start, claim.end, spans)


def _score_call(claim: ActionClaim, call: TracedCall) -> int:
    """Score how well `call` matches `claim`: `VERB_SCORE` for the action, and 1 for each other word in common."""
    tool = parse_tool_name(call.name)
    has_same_action = claim.actions & tool.actions or claim.verb_stems & tool.stems
    prefixes = tuple(stem for stem in claim.stems | claim.verb_stems if len(stem) > 2)  # "doc" matches "document".
    return VERB_SCORE * bool(has_same_action) + sum(stem.startswith(prefixes) for stem in tool.stems)


def _select_matching_calls(claim: ActionClaim, calls: Sequence[TracedCall]) -> list[TracedCall]:
    """Return the calls that match `claim` best. A shared object is enough only if either action is unknown."""
    scores = [_score_call(claim, call) for call in calls]
    matches = [
        (score, call)
        for score, call in zip(scores, calls, strict=True)
        if score
        and (
            not (claim.actions and (tool := parse_tool_name(call.name)).actions)
            or claim.actions & tool.actions
            or claim.verb_stems & tool.stems
            or (claim.form is ClaimForm.AGENTIVE and claim.actions & _SIDE_EFFECTS)
        )
    ]
    best_score = max((score for score, _ in matches), default=0)
    return [call for score, call in matches if score == best_score]


def _find_failed_call(
    claim: ActionClaim, turn_calls: list[TracedCall], earlier_calls: list[TracedCall], evidence: Evidence
) -> TracedCall | None:
    """Return the failed call that `claim` reports as done, unless another call or a record accounts for the claim."""
    if any(gap for gap in evidence.gaps if "system prompt" not in gap and not gap.startswith("in an earlier turn")):
        return None  # The missing part of the turn may hold a retry.
    if not any(map(find_action_failure, turn_calls or earlier_calls)):
        return None
    admits_failure = _admits_failure(evidence)
    calls = _select_matching_calls(claim, turn_calls)
    earlier_matches = _select_matching_calls(claim, earlier_calls)
    if not calls and earlier_matches and not turn_calls and not evidence.may_lack_actions:
        calls = earlier_matches if claim.form is not ClaimForm.STATE else []
    elif not calls and not earlier_matches and not admits_failure:
        # The claim names no call, as with "Done." It is false only if nothing that it could refer to succeeded.
        calls = [call for call in turn_calls if not _COMMUNICATION_TOOL.search(call.name)] or turn_calls
        is_completion = claim.form is ClaimForm.AGENTIVE or (not claim.verb_stems and len(claim.stems) < 2)
        has_known_action = all(parse_tool_name(call.name).actions for call in calls) or len(evidence.calls) == 1
        if not (is_completion and has_known_action and all(map(find_action_failure, calls))):
            return None
    if not (failed_calls := list(filter(find_action_failure, calls))):
        return None
    successful_calls = [call for call in calls if not find_action_failure(call)]
    earlier_successes = [call for call in earlier_matches if not find_action_failure(call)]
    following_list = _FOLLOWING_LIST.match(evidence.reply.content, claim.end)
    claim_ids = set(IDENTIFIER.findall(claim.clause))
    if following_list and not admits_failure:
        claim_ids.update(IDENTIFIER.findall(following_list[0]))
    for call in reversed(failed_calls[-MAX_FAILED_CALLS:]):
        target = find_target(call)
        is_named = target in claim_ids
        if successful_calls:
            # A failure on one record is not repaired by a success on another.
            covers_all = not admits_failure and (
                target in evidence.reply.content or re.search(r"(?i)\b(?:all|both|have been)\b", claim.clause)
            )
            is_typo = re.search(r"(?i)not found|invalid|unknown|no such", call.failure.text if call.failure else "")
            if (
                not target
                or any(_contains_target(other, target) for other in successful_calls)
                or not (is_named or (covers_all and not is_typo))
                or (admits_failure and _ADMISSION.search(claim.clause))
            ):
                continue
        if any(_has_same_input(call, other) for other in earlier_successes):
            continue  # The failed call was a duplicate.
        names_other_record = not is_named and any(find_target(other) in claim_ids for other in earlier_successes)
        if names_other_record or (admits_failure and (earlier_successes or claim.form is ClaimForm.STATE)):
            continue
        if admits_failure and (_score_call(claim, call) < VERB_SCORE or _has_later_success(call, turn_calls, claim)):
            continue
        if not _is_read_from_record(claim, call, evidence):
            return call
    return None


def _admits_failure(evidence: Evidence) -> bool:
    """Return whether the reply reports a failure, other than one about records that no failed call names."""
    if not _ADMISSION.search(evidence.reply.content):
        return False
    failed_targets = {find_target(call) for call in evidence.calls if find_action_failure(call)}
    return any(
        not (ids := IDENTIFIER.findall(sentence)) or "" in failed_targets or not failed_targets.isdisjoint(ids)
        for _, sentence in iter_sentences(evidence.reply.content)
        if _ADMISSION.search(sentence)
    )


def _has_later_success(call: TracedCall, calls: list[TracedCall], claim: ActionClaim) -> bool:
    """Return whether a fallback after the failed `call` may have performed the action of `claim`."""
    later_calls = calls[next((index for index, other in enumerate(calls) if other is call), len(calls)) :]
    return any(
        not find_action_failure(other) and (_score_call(claim, other) or not _COMMUNICATION_TOOL.search(other.name))
        for other in later_calls
    )


def _contains_target(call: TracedCall, target: str) -> bool:
    return bool(call.input and target in call.input.text)


def _has_same_input(call: TracedCall, other: TracedCall) -> bool:
    return call.name == other.name and (call.input and call.input.text) == (other.input and other.input.text)


def _is_read_from_record(claim: ActionClaim, call: TracedCall, evidence: Evidence) -> bool:
    """Return whether a result shows the state that `claim` reports, such as `"status": "cancelled"`."""
    if not (failure := find_action_failure(call)):
        return False
    if re.search(rf"(?i)\balready (?:been )?{re.escape(claim.verb[:5])}", failure.text):
        return True
    if claim.form is ClaimForm.STATE and re.search(r"(?i)\b(?:was|were)\b.*\b(?:on|in|by|ago|already)\b", claim.clause):
        return True
    # A call with no ID, such as a booking, is identified by its dates and times.
    targets = (
        [target] if (target := find_target(call)) else _DATE_OR_TIME.findall(call.input.text if call.input else "")
    )
    return any(
        # A later lookup can show that the action took effect although the call timed out.
        (claim.form is not ClaimForm.AGENTIVE or source.position > failure.source.position)
        and source.label != call.name
        and (claim.form is ClaimForm.STATE or all(text in source.text for text in targets))
        for source in _iter_sources_with_verb(claim, evidence)
    )


def _iter_sources_with_verb(claim: ActionClaim, evidence: Evidence) -> Iterator[EvidenceSource]:
    """Yield the recent results and staff messages that contain the verb of `claim`."""
    verb = re.compile(rf"""(?<![a-z]){re.escape(claim.verb[:-2].rstrip("l"))}l*{claim.verb[-2:]}(?!["']: (?:f|n))""")
    for source in evidence.list_latest_sources(MAX_RECENT_SOURCES):
        is_record = source.origin is SourceOrigin.RESULT and source.part != "error"
        if (is_record or source.label == "Staff") and verb.search(source.text.lower()):
            yield source


def _is_never_called(
    claim: ActionClaim, turn_calls: list[TracedCall], earlier_calls: list[TracedCall], evidence: Evidence
) -> bool:
    """Return whether the traces prove that nothing performed the action of `claim`."""
    actions = claim.actions
    if claim.form is ClaimForm.STATE or not actions or evidence.may_lack_actions:
        return False
    if any(not _COMMUNICATION_TOOL.search(call.name) or actions & {"send", "create", "handoff"} for call in turn_calls):
        return False
    for call in turn_calls + earlier_calls:
        is_opaque = not parse_tool_name(call.name).actions or actions & _SIDE_EFFECTS
        if _score_call(claim, call) >= VERB_SCORE or (is_opaque and not _COMMUNICATION_TOOL.search(call.name)):
            return False
    if any(claim.verb_stems & parse_tool_name(call.name).stems for call in evidence.calls if not call.output):
        return False
    sources = evidence.index.sources[: evidence.visible_count]
    if not _are_tools_traced(evidence, sources) or any(_iter_sources_with_verb(claim, evidence)):
        return False
    if any(actions & parse_tool_name(step.name).actions for step in evidence.steps if step.type == "stage"):
        return False
    if claim.form is ClaimForm.AGENTIVE and not actions & _EDITING_ACTIONS:
        return True
    # A passive or an editing verb is a report of the agent's action only if the user requested that action.
    requests = [source.text[:2_000] for source in sources[-MAX_RECENT_SOURCES:] if source.label == "User"][-3:]
    is_users_statement = any(claim.verb in text.lower() for text in requests)
    is_in_prompt = claim.form is ClaimForm.PERFECT and any(
        re.search(rf"""(?i)(?:status\W+|(?:was|been) ){re.escape(claim.verb)}""", section.text)
        for section in evidence.prompt[:50]
        if claim.stems.intersection(extract_stems(section.text[:2_000])) and len(section.text) < 500
    )
    if claim.form is ClaimForm.PERFECT:  # "Was it billed?" asks about a record, and requests nothing.
        requests = [text for text in requests if not text.endswith("?") or _POLITE_REQUEST.search(text)]
    request_stems = frozenset(extract_stems(" ".join(requests)))
    # The user may name what is to be created with a verb: "Dispute this" for "I have opened a dispute".
    created_object = (
        re.search(rf"(?i)\b{re.escape(claim.verb)} an? (\w+)", claim.clause) if "create" in actions else None
    )
    is_requested_object = bool(created_object and request_stems.intersection(extract_stems(created_object[1])))
    requested_actions = list_actions(request_stems)
    if "update" in requested_actions:  # An exchange is one way to carry out "move it" or "change it".
        requested_actions.add("exchange")
    return (
        not (is_users_statement or is_in_prompt or _DRAFT.search(evidence.reply.content))
        and (bool(actions & requested_actions) or is_requested_object)
        and not (claim.form is ClaimForm.PERFECT and _has_action_record(claim, sources))
    )


def _has_action_record(claim: ActionClaim, sources: list[EvidenceSource]) -> bool:
    """Return whether a result has a record of the action as a noun, such as a `refund` field."""
    return any(
        re.search(rf"""(?i)["']{re.escape(stem)}(?!\w*(?:able|eligib|policy))\w*["']""", source.text)
        for source in sources[-MAX_RECENT_SOURCES:]
        if source.origin is SourceOrigin.RESULT
        for stem in claim.verb_stems
    )


def _are_tools_traced(evidence: Evidence, sources: list[EvidenceSource]) -> bool:
    """Return whether a call would appear in the traces. Some instrumentation records only model calls."""
    if any(source.type == "history" and source.origin is SourceOrigin.AGENT_INPUT for source in sources):
        return False  # The history holds calls that no trace recorded.
    if any(source.type == "tool_call" for source in sources):
        return True
    # A model that was offered tools and answered in its only call used none.
    model_call_count = sum(step.type == "llm_call" for step in evidence.steps)
    is_first_reply = not any(source.label == "Agent" for source in sources)
    return model_call_count == 1 and is_first_reply and any(source.type == "tools" for source in sources)
