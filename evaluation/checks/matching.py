"""Match operators' patterns and expected values. Patterns use RE2, which runs in time linear in the text length."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any

import re2
from pydantic import AfterValidator, Field

from conversations.encoding.text import SanitizedJson, parse_json, to_text
from conversations.exceptions import InvalidInputError
from evaluation.checks.results import format_value

OPERATORS = ("$contains", "$not", "$matches", "$min", "$max")
# Between two words, Markdown may open or close an emphasis.
_SPACE = r"[*_`]{0,3}\s+[*_`]{0,3}"
_MINUS, _CURRENCY = "[-−–]", "[$€£¥]"
# A dash is a minus sign unless it joins two terms, as in `3-5`, `10%-20%` or `A-5`.
_NOT_JOINED = r"(?<![\w%)-])"
_NOT_NEGATED = f"(?<!{_NOT_JOINED}{_MINUS})(?<!{_NOT_JOINED}{_MINUS}{_CURRENCY})"


@lru_cache(maxsize=512)
def compile_pattern(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"is not an RE2 pattern ({cause}); look-arounds and back-references are not allowed") from None


def find_phrase(phrase: str, text: str, start: int = 0) -> re.Match[str] | None:
    return _compile_phrase(phrase).search(text, start)


@lru_cache(maxsize=4096)
def _compile_phrase(phrase: str) -> re.Pattern[str]:
    """Compile a regex for `phrase` that ignores case, spacing, apostrophe style and thousands separators.

    A number does not match inside a longer number, or with another sign.
    """
    lookbehind = ""
    if re.match(rf"{_MINUS}{_CURRENCY}?\d", phrase):
        lookbehind, phrase = _NOT_JOINED + _MINUS, phrase[1:]
    elif re.match(rf"{_CURRENCY}\d", phrase):
        lookbehind = _NOT_NEGATED
    elif phrase[0].isdigit():
        lookbehind = rf"(?<!\d)(?<!\d[,.])(?<!(?<![\w.)])\.){_NOT_NEGATED}"
    forms = dict.fromkeys([phrase, unicodedata.normalize("NFC", phrase), unicodedata.normalize("NFD", phrase)])
    pattern = "|".join(_SPACE.join(map(re.escape, form.split())) for form in forms)
    pattern = re.sub(r"(?<=\d),?(?=\d{3}(?:,?\d{3}){0,9}(?!\d))", ",?", re.sub("['’]", "['’]", pattern))
    lookahead = r"(?!\d|,\d{3}|\.\d*[1-9])" if phrase[-1].isdigit() else ""
    trailing_zeros = "0*" if re.search(r"\d\.\d+$", phrase) else ""
    return re.compile(f"{lookbehind}(?:{pattern}){trailing_zeros}{lookahead}", re.IGNORECASE)


def _validate_pattern(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


def _validate_expectation(expected: Any) -> Any:
    for key, value in expected.items() if isinstance(expected, dict) else ():
        if key.startswith("$") and key not in OPERATORS:
            raise ValueError(f"{key} is not an operator; they are {', '.join(OPERATORS)}")
        if key == "$matches":
            compile_pattern(to_text(value))
        if key in ("$min", "$max") and not _is_number(value):
            raise ValueError(f"{key} takes a number")
        _validate_expectation(value)
    for value in expected if isinstance(expected, list) else ():
        _validate_expectation(value)
    return expected


Pattern = Annotated[str, Field(min_length=1, max_length=2000), AfterValidator(_validate_pattern)]
Expectation = Annotated[SanitizedJson, AfterValidator(_validate_expectation)]


def find_mismatch(expected: Any, actual: Any, path: str = "") -> str:
    """Describe the first difference between `actual` and `expected`, or return an empty string if they match.

    A mapping is compared only on the keys in `expected`. A list must have the same items in the same order.
    """
    if isinstance(expected, dict):
        return next(filter(None, (_find_key_mismatch(key, value, actual, path) for key, value in expected.items())), "")
    if isinstance(expected, list):
        items = _decode_if_json(actual)
        if isinstance(items, list) and len(items) == len(expected):
            pairs = enumerate(zip(expected, items, strict=True))
            return next(
                filter(
                    None,
                    (
                        find_mismatch(expected_item, actual_item, f"{path}[{index}]")
                        for index, (expected_item, actual_item) in pairs
                    ),
                ),
                "",
            )
    elif _are_scalars_equal(expected, actual):
        return ""
    return f"{path or 'it'} was {format_value(actual)}, not {format_value(expected)}"


def _find_key_mismatch(key: str, expected: Any, actual: Any, path: str) -> str:
    if key in OPERATORS:
        is_satisfied = _evaluate_operator(key, expected, actual)
        return (
            ""
            if is_satisfied
            else f"{path or 'it'} was {format_value(actual)}, which fails {key} {format_value(expected)}"
        )
    if not isinstance(mapping := _decode_if_json(actual), dict):
        return f"{path or 'it'} was {format_value(actual)}, which has no {key}"
    return find_mismatch(expected, mapping.get(key), f"{path}.{key}".lstrip("."))


def _evaluate_operator(operator: str, operand: Any, actual: Any) -> bool:
    match operator:
        case "$not":
            return bool(find_mismatch(operand, actual))
        case "$matches":
            return bool(compile_pattern(to_text(operand)).search(to_text(actual)))
        case "$min":
            return _is_number(number := _decode_if_json(actual)) and number >= operand
        case "$max":
            return _is_number(number := _decode_if_json(actual)) and number <= operand
    if isinstance(items := _decode_if_json(actual), list):
        return any(not find_mismatch(_decode_if_json(operand) if _is_number(item) else operand, item) for item in items)
    if _is_number(_decode_if_json(operand)):
        return bool(find_phrase(to_text(operand).strip(), to_text(actual)))
    return to_text(operand).casefold() in to_text(actual).casefold()


def _are_scalars_equal(expected: Any, actual: Any) -> bool:
    # YAML reads an unquoted 4021 as a number, where the agent may have sent "4021".
    if _is_number(expected) and _is_number(number := _decode_if_json(actual)):
        return expected == number or (isinstance(number, float) and f"{expected:.12g}" == f"{number:.12g}")
    return (expected is None) == (actual is None) and to_text(expected) == to_text(actual)


def _decode_if_json(value: Any) -> Any:
    """Parse `value` if it is a JSON string, because tools often pass objects and numbers as text."""
    if isinstance(value, str):
        with suppress(InvalidInputError):
            return parse_json(value)
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
