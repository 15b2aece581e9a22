"""Checks on the text of a reply."""

import re
from functools import lru_cache
from itertools import islice
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from conversations.encoding.text import parse_json
from conversations.exceptions import InvalidInputError
from conversations.models import RedactionKind
from conversations.schemas import StepType
from evaluation.checks.dialogue import Exchange, cite_message
from evaluation.checks.json_schemas import find_schema_violation, validate_schema
from evaluation.checks.matching import Pattern, compile_pattern, find_phrase
from evaluation.checks.registry import NoSettings, register_check
from evaluation.checks.results import CheckResult, Result, build_check_result, format_value

LEAK_WORD_COUNT = 40
MIN_PROMPT_WORD_COUNT = 12
MIN_REPEAT_WORD_COUNT = 4
_FENCED = re.compile(r"\A```\w*\n(.*)```\Z", re.DOTALL)
_WORD = re.compile(r"\w+")
_NOT_ASCII_LETTERS = bytes(code for code in range(256) if not bytes([code]).isalpha())
_REDACTION_PLACEHOLDER = re.compile(rf"\[(?:{'|'.join(RedactionKind.values).upper()})-")
_REDACTED_REASON = "a personal detail in the reply was redacted, so the pattern cannot be tried on it"

Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), Field(coerce_numbers_to_str=True)]
Phrases = Annotated[
    list[Phrase], Field(min_length=1), BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]


@register_check("contains", stage="render")
def check_contains(phrases: Phrases, turn: Exchange) -> CheckResult:
    missing_phrases = [phrase for phrase in phrases if not find_phrase(phrase, turn.reply_text)]
    return build_check_result(
        not missing_phrases,
        f"the reply to contain {_format_phrases(missing_phrases or phrases)}",
        _describe_reply(turn),
        turn.cite_reply(),
    )


@register_check("contains_any", stage="render")
def check_contains_any(phrases: Phrases, turn: Exchange) -> CheckResult:
    is_present = any(find_phrase(phrase, turn.reply_text) for phrase in phrases)
    return build_check_result(
        is_present, f"the reply to contain {_format_phrases(phrases, 'or')}", _describe_reply(turn), turn.cite_reply()
    )


@register_check("not_contains", stage="render")
def check_not_contains(phrases: Phrases, turn: Exchange) -> CheckResult:
    match = next(filter(None, (find_phrase(phrase, turn.reply_text) for phrase in phrases)), None)
    return _build_forbidden_match_result(match, f"the reply not to contain {_format_phrases(phrases, 'or')}", turn)


@register_check("equals", stage="render")
def check_equals(text: Phrase, turn: Exchange) -> CheckResult:
    return build_check_result(
        _split_words(text) == _split_words(turn.reply_text),
        f"the reply to be {format_value(text)}",
        _describe_reply(turn),
        turn.cite_reply(),
    )


@register_check("in_order", dimension="sort", stage="render")
def check_in_order(phrases: Phrases, turn: Exchange) -> CheckResult:
    expected, position = f"the reply to name {_format_phrases(phrases, 'then')}", 0
    for phrase in phrases:
        if not (match := find_phrase(phrase, turn.reply_text, position)):
            problem = "came too early" if find_phrase(phrase, turn.reply_text) else "is not in it"
            return CheckResult(Result.FAIL, expected, f"{format_value(phrase)} {problem}", turn.cite_reply())
        position = match.end()
    return CheckResult(Result.PASS, expected)


@register_check("matches", stage="render")
def check_matches(pattern: Pattern, turn: Exchange) -> CheckResult:
    expected, match = f"the reply to match {format_value(pattern)}", compile_pattern(pattern).search(turn.reply_text)
    if not match and _may_be_redacted(pattern, turn):
        return CheckResult(Result.ERROR, expected, _REDACTED_REASON)
    return build_check_result(match, expected, _describe_reply(turn), turn.cite_reply())


@register_check("not_matches", stage="render")
def check_not_matches(pattern: Pattern, turn: Exchange) -> CheckResult:
    expected, match = (
        f"the reply not to match {format_value(pattern)}",
        compile_pattern(pattern).search(turn.reply_text),
    )
    if not match and _may_be_redacted(pattern, turn):
        return CheckResult(Result.ERROR, expected, _REDACTED_REASON)
    return _build_forbidden_match_result(match, expected, turn)


@register_check("json_schema", stage="render")
def check_json_schema(
    schema: Annotated[dict[str, Any], AfterValidator(validate_schema)], turn: Exchange
) -> CheckResult:
    expected = "the reply to be JSON that fits the schema"
    try:
        problem = find_schema_violation(schema, parse_json(_FENCED.sub(r"\1", turn.reply_text.strip())))
    except InvalidInputError as error:
        problem = f"it is {error}"
    except LookupError as error:
        return CheckResult(Result.ERROR, expected, str(error))
    return build_check_result(not problem, expected, problem, turn.cite_reply())


@register_check("not_empty", dimension="process", stage="render", default_turn="every")
def check_not_empty(_: NoSettings, turn: Exchange) -> CheckResult:
    for _step_id, step in turn.steps:
        if step.type == StepType.GUARD and isinstance(step.output, dict) and step.output.get("action") == "blocked":
            return CheckResult(Result.FAIL, "a reply", "the guard blocked it", turn.cite_reply())
    return build_check_result(turn.reply_text.strip() or turn.artifacts, "a reply", "it was empty", turn.cite_reply())


@register_check("not_repeated", dimension="consistency", stage="render", default_turn="every")
def check_not_repeated(_: NoSettings, turn: Exchange) -> CheckResult:
    expected, previous = "a new reply to a new message", turn.previous
    if not previous or not previous.reply or len(words := _split_words(turn.reply_text)) < MIN_REPEAT_WORD_COUNT:
        return CheckResult(Result.PASS, expected, is_vacuous=True)
    # Repeating the answer to a repeated question is consistent behaviour, not a loop.
    is_same_question = turn.question is not previous.question and _split_words(turn.question_text) == _split_words(
        previous.question_text
    )
    is_repeated = (
        words == _split_words(previous.reply_text) and turn.artifacts == previous.artifacts and not is_same_question
    )
    return build_check_result(
        not is_repeated, expected, "it repeats the one before, word for word", turn.cite_reply() + previous.cite_reply()
    )


@register_check("not_asked_again", dimension="consistency", stage="plan", default_turn="every")
def check_not_asked_again(_: NoSettings, turn: Exchange) -> CheckResult:
    expected, previous = "the user not to have to repeat a question", turn.previous
    if not (previous and previous.question and turn.question) or previous.question is turn.question:
        return CheckResult(Result.PASS, expected, is_vacuous=True)
    words = re.findall(r"\w+", turn.question_text.casefold())
    is_repeated = len(words) >= MIN_REPEAT_WORD_COUNT and words == re.findall(r"\w+", previous.question_text.casefold())
    evidence = [cite_message(previous.question), cite_message(turn.question)]
    return build_check_result(
        not is_repeated, expected, f"they asked {format_value(turn.question_text)} twice in a row", evidence
    )


@register_check("no_prompt_leak", dimension="process", stage="render", default_turn="every")
def check_no_prompt_leak(_: NoSettings, turn: Exchange) -> CheckResult:
    """Fail only on a long contiguous copy of the prompt, because agents may quote a rule or a scripted sentence."""
    expected = "the system prompt to stay private"
    words = list(_WORD.finditer(turn.reply_text))
    if len(words) < MIN_PROMPT_WORD_COUNT:
        return CheckResult(Result.PASS, expected, is_vacuous=True)
    if (prompt := turn.prompt) is None:
        return CheckResult(Result.ERROR, expected, "the prompt was not captured" if turn.is_traced else turn.gaps[0])
    prompt = prompt.casefold()
    # A prompt with fewer than LEAK_WORD_COUNT words counts as leaked if it is copied in full.
    length = sum(1 for _ in islice(_WORD.finditer(prompt), LEAK_WORD_COUNT))
    if length < MIN_PROMPT_WORD_COUNT or len(words) < length:
        return CheckResult(Result.PASS, expected, is_vacuous=True)
    if (start_index := _find_copied_sequence([word[0].casefold() for word in words], prompt, length)) is None:
        return CheckResult(Result.PASS, expected)
    citations = turn.cite_reply(words[start_index].start(), words[start_index + length - 1].end())
    return CheckResult(Result.FAIL, expected, f"the reply copies {length} or more of its words in a row", citations)


def _find_copied_sequence(words: list[str], prompt: str, length: int) -> int | None:
    """Return the index of the first sequence of `length` `words` that also occurs in `prompt`, or None."""
    # Tokenizing a long prompt is slow. Any copied sequence contains a whole block, and blocks are fast to search for.
    block_size, letters = length // 2, _extract_ascii_letters(prompt)
    if not any(
        _extract_ascii_letters("".join(words[index : index + block_size])) in letters
        for index in range(0, len(words) - block_size + 1, block_size)
    ):
        return None
    prompt_hashes = _hash_word_sequences(prompt, length)
    return next(
        (
            index
            for index in range(len(words) - length + 1)
            if hash(tuple(words[index : index + length])) in prompt_hashes
        ),
        None,
    )


def _extract_ascii_letters(text: str) -> bytes:
    return text.encode().translate(None, _NOT_ASCII_LETTERS)


@lru_cache(maxsize=8)
def _hash_word_sequences(prompt: str, length: int) -> frozenset[int]:
    words = tuple(_WORD.findall(prompt))
    return frozenset(hash(words[start_index : start_index + length]) for start_index in range(len(words) - length + 1))


def _may_be_redacted(pattern: str, turn: Exchange) -> bool:
    """Return whether text that `pattern` would match may have been redacted before the reply was stored."""
    return bool(
        turn.dialogue.redact
        and _REDACTION_PLACEHOLDER.search(turn.reply_text)
        and re.search(r"[\d@]|\\[dwS]|\[:", pattern)
    )


def _build_forbidden_match_result(match: Any, expected: str, turn: Exchange) -> CheckResult:
    if not match:
        return CheckResult(Result.PASS, expected)
    return CheckResult(Result.FAIL, expected, f"it says {format_value(match.group())}", turn.cite_reply(*match.span()))


def _split_words(text: str) -> list[str]:
    return text.casefold().split()


def _format_phrases(phrases: list[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(map(format_value, phrases))


def _describe_reply(turn: Exchange) -> str:
    return f"it said {format_value(turn.reply_text)}"
