"""Find the rule behind a reply that declines something or asks the user for something."""

import re

from rationale.evidence.collect import Evidence
from rationale.evidence.sources import SourceOrigin, TextSpan
from rationale.evidence.truncation import truncate_at_word
from rationale.explainers.formatting import format_possible_cause, format_quote
from rationale.explainers.observations import Observation, extract_question
from rationale.findings.contrast.instructions import split_instructions
from rationale.findings.contrast.tokens import TokenKey, extract_word_keys

MAX_REPLY_LENGTH = 4_000
MAX_PHRASES = 4
MIN_SHARED_WORDS = 2
MIN_COVERAGE = 0.5

_PHRASE = r"(?:(?! (?:as|because|since|so|but|unless|if|for the|to \w+ (?:your|the|you|with))\b)[^.!?;\n(]){5,110}"
_REFUSAL = re.compile(
    r"\b(?:unable to|not able to|cannot|can['’]t|can only|not possible to|not allow(?:ed)?(?: me)?(?: to)?) "
    rf"(?:process |proceed with |assist with )?(?:an? |the )?(?P<phrase>{_PHRASE})"
)
_PROHIBITION = re.compile(r"(?i)\b(?:not|never|cannot|no|only|decline|refuse)\b|n't")
_QUESTION = re.compile(
    rf"\b(?:[Pp]rovide|share|give me|send me|tell me|need)(?: me with| the following \w*)?[\s:)\d.-]+"
    rf"(?=[Yy]our |[Tt]he |[A-Z])(?P<phrase>{_PHRASE})"
)
_REQUIREMENT = re.compile(r"(?i)\b(?:obtain|ask|collect|verify|request|require)")
_CONFIRMATION = re.compile(
    r"(?i)\b(?:please|can you|could you|do you) confirm\b|\b(?:like|shall I)(?: me)?(?: to)? proceed"
)
_CONFIRMATION_RULE = re.compile(
    r"(?i)\b(?:obtain|get|ask for|wait for|without)\b[^.]{0,30}\bconfirmation|to confirm\b.*\bbefore"
)
_COMMON_KEYS = extract_word_keys("existing current remaining request assist help proceed like directly time")


def describe_refusal_rule(evidence: Evidence) -> list[Observation]:
    """Quote the prohibition that has the verb of what the reply declines, and most of its other words."""
    for match in _find_phrases(_REFUSAL, evidence):
        phrase = match["phrase"]
        verb_keys = extract_word_keys(phrase.removeprefix("be ").partition(" ")[0])
        if phrase.startswith("be "):  # The object precedes a passive: "gift cards cannot be refunded".
            phrase = f"{_get_prefix(match)} {' '.join(phrase.split()[:2])}"
        if rules := _find_rules(phrase, _PROHIBITION, evidence, verb_keys):
            return [_describe_rules("It declines a request", rules, evidence)]
    return []


def describe_unmatched_refusal(evidence: Evidence) -> list[Observation]:
    """Say that the reply declines something, for a reply that matches no instruction of a captured prompt."""
    questions = [source for source in evidence.turn_sources if source.origin is SourceOrigin.PERSON]
    matches = [match for match in _find_phrases(_REFUSAL, evidence) if re.search(r"\bI\b", _get_prefix(match)[-20:])]
    if evidence.calls or evidence.gaps or not (matches and questions and evidence.prompt):
        return []
    text = f"It declines a request (“{truncate_at_word(matches[0][0], 90)}”); no rule in similar words was found."
    return [Observation(text, [TextSpan(questions[-1], 0, min(200, len(questions[-1].text)))])]


def describe_question_rule(evidence: Evidence) -> list[Observation]:
    """Quote the instruction to obtain the details that the reply asks for."""
    for match in _find_phrases(_QUESTION, evidence):
        if rules := _find_rules(match["phrase"], _REQUIREMENT, evidence):
            return [_describe_rules("It asks the user for details", rules, evidence)]
    return []


def describe_confirmation_rule(evidence: Evidence) -> list[Observation]:
    """Quote the instruction to obtain the user's confirmation, if the reply asks for it."""
    if _find_phrases(_CONFIRMATION, evidence):
        rules = [
            TextSpan(section, start, end)
            for section in evidence.prompt
            for start, end, text, _ in split_instructions(section.text)
            if "confirm" in text and _CONFIRMATION_RULE.search(text)
        ]
        return [_describe_rules("It asks for confirmation", rules, evidence)] if rules else []
    return []


def _find_phrases(pattern: re.Pattern[str], evidence: Evidence) -> list[re.Match[str]]:
    text = evidence.reply.content[:MAX_REPLY_LENGTH].replace("*", "").replace("\\n", "\n")
    return list(pattern.finditer(text))[:MAX_PHRASES]


def _get_prefix(match: re.Match[str]) -> str:
    return re.split(r"[.!?,:\n]", match.string[max(0, match.start() - 60) : match.start()])[-1]


def _find_rules(
    phrase: str, pattern: re.Pattern[str], evidence: Evidence, required_keys: frozenset[TokenKey] = frozenset()
) -> list[TextSpan]:
    """Return the rules that match `pattern` and share enough words with `phrase`, the closest first."""
    keys = extract_word_keys(phrase) - _COMMON_KEYS
    min_count = max(MIN_SHARED_WORDS, MIN_COVERAGE * len(keys))
    matches = [
        (-count, len(rule_keys), TextSpan(section, start, end))
        for section in evidence.prompt
        for start, end, text, rule_keys in split_instructions(section.text)
        if (count := len(keys & rule_keys)) >= min_count and required_keys <= rule_keys and pattern.search(text)
    ]
    matches.sort(key=lambda match: match[:2])
    return [span for negative_count, _, span in matches if negative_count <= matches[0][0] + 1]


def _describe_rules(act: str, rules: list[TextSpan], evidence: Evidence) -> Observation:
    """Quote the closest of `rules`. If several sections have one, name a section only if the request matches it."""
    topic_keys = extract_word_keys(extract_question(evidence)[:500])
    scores = {rule.source: len(topic_keys & extract_word_keys(rule.source.label)) for rule in rules}
    sections = [section for section, score in scores.items() if score == max(scores.values())]
    rule = next(rule for rule in rules if rule.source in sections)
    cause = format_possible_cause(rule) if len(sections) == 1 else f"The prompt may be why: {format_quote(rule)}"
    return Observation(f"{act}. {cause}", [rule])
