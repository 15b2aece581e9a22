"""Find district names in a question. Many names are also common words: Liberty, Union Ridge, Ohio."""

from compass.assistant.names import (
    DESIGNATIONS,
    DIRECTION_WORDS,
    GENERIC_NAME_WORDS,
    MIN_ID_LENGTH,
    NAME_ABBREVIATIONS,
    DistrictMatch,
    parse_name,
)
from compass.assistant.planners.rules.lexing.lexicon import Lexicon, is_common_word
from compass.assistant.planners.rules.lexing.tokens import Token

MAX_NAME_WORDS = 9
CONNECTOR_WORDS = frozenset(["of", "the", "and", "for", "no", "number", "a"])
LOCATION_CUE_WORDS = frozenset(
    ["in", "at", "for", "does", "did", "about", "and", "vs", "versus", "with", "to", "or", "than"]
)
INVALID_FIRST_WORDS = CONNECTOR_WORDS | LOCATION_CUE_WORDS | {"on", "by", "is", "i"}
INVALID_LAST_WORDS = CONNECTOR_WORDS | {"i", "area"}
NAME_ONLY_WORDS = (DESIGNATIONS - {"district", "unit", "d", "u", "high", "elementary"}) | {"township"}


def match_district_name(tokens: list[Token], start: int, lexicon: Lexicon, question: str) -> tuple[int, str]:
    """Return the token count and text of the longest district name at index `start`, or (0, "") if there is none."""
    first_token = tokens[start]
    if first_token.raw_text[0].isdigit() or (not first_token.is_plain_number and first_token.number is not None):
        is_id = len(first_token.raw_text) >= MIN_ID_LENGTH and first_token.raw_text in lexicon.catalog.name_index.by_id
        return (1, first_token.raw_text) if is_id else (0, "")
    if first_token.word in INVALID_FIRST_WORDS and not question.startswith("-", first_token.end):
        return 0, ""
    name_tokens = _take_name_tokens(tokens[start : start + MAX_NAME_WORDS], lexicon, question)
    for length in range(len(name_tokens), 0, -1):
        span = name_tokens[:length]
        has_unknown_word = any(token.number is None and not lexicon.has_word(token.word) for token in span)
        if not _is_well_formed(span) or not (
            has_unknown_word or length > 1 or _is_single_word_name(tokens, start, lexicon)
        ):
            continue
        name_text, matches = _find_span_matches(
            span, question[first_token.start : span[-1].end], has_unknown_word, lexicon
        )
        if length == 1 and (first_token.raw_text.islower() or not start):
            # "Math teachers" must not match the Elgin Math and Science Academy.
            is_adjective = any(token.stem == "teacher" for token in tokens[start + 1 : start + 2])
            matches = [
                match for match in matches if match.is_full_match or not (is_adjective or match.district.is_unusual)
            ]
        if matches and (has_unknown_word or _is_complete_name(span, name_text, matches)):
            return length, name_text
    return 0, ""


def _take_name_tokens(tokens: list[Token], lexicon: Lexicon, question: str) -> list[Token]:
    """Return the longest prefix of `tokens` that could be part of any district name."""
    name_index, name_tokens = lexicon.catalog.name_index, list[Token]()
    for token in tokens:
        separator = question[name_tokens[-1].end : token.start] if name_tokens else ""
        is_separated = "," in separator or (
            bool(name_tokens) and token.sentence_index != name_tokens[-1].sentence_index and separator.strip() != "-"
        )
        if token.number is not None:
            is_name_part = token.is_plain_number and (token.raw_text[0].isdigit() or name_index.has_word(token.word))
        else:
            is_possible_name = (
                len(token.word) < 3 or token.word != token.raw_text.lower() or not lexicon.has_word(token.word)
            )
            is_known = (
                token.word in GENERIC_NAME_WORDS or token.word in NAME_ABBREVIATIONS or name_index.has_word(token.word)
            )
            is_name_part = token.word.isalpha() and (is_known or is_possible_name)
        if token.role or is_separated or not is_name_part:
            break
        name_tokens.append(token)
    return name_tokens


def _is_well_formed(span: list[Token]) -> bool:
    words = [token.word for token in span]
    if len(span) == 1:
        return words[0] not in INVALID_LAST_WORDS and NAME_ABBREVIATIONS.get(words[0], words[0]) not in DIRECTION_WORDS
    and_index = words.index("and") if "and" in words else None
    if and_index is not None and len(words[and_index - 1]) > 1:
        # The words after "and" must be new to the name: "Berwyn North and Berwyn South" is two names.
        added_words = parse_name(" ".join(words[and_index:])).core_words
        if not added_words or not added_words.isdisjoint(words[:and_index]):
            return False
    # The letter in "3A" is part of the number.
    return words[-1] not in INVALID_LAST_WORDS or span[-1].start == span[-2].end


def _is_single_word_name(tokens: list[Token], index: int, lexicon: Lexicon) -> bool:
    """Return whether the token at `index` can be a name alone.

    A common word must be capitalized and follow one of `LOCATION_CUE_WORDS`.
    """
    token = tokens[index]
    if (token.stem,) in lexicon.phrases or token.word in GENERIC_NAME_WORDS or token.number is not None:
        return False
    follows_location_cue = index > 0 and tokens[index - 1].word in LOCATION_CUE_WORDS
    return not is_common_word(token.word) or (follows_location_cue and token.raw_text.istitle())


def _find_span_matches(
    span: list[Token], name_text: str, allow_fuzzy: bool, lexicon: Lexicon
) -> tuple[str, list[DistrictMatch]]:
    name_index = lexicon.catalog.name_index
    matches = name_index.find_matches(name_text)
    if not matches and any(token.word != token.raw_text.lower() for token in span if token.number is None):
        name_text = " ".join(token.word for token in span)
        matches = name_index.find_matches(name_text)
    if not matches and allow_fuzzy:
        matches = name_index.find_fuzzy_matches(name_text)
    boundary_tokens = (span[0], span[-1])
    if any(
        is_common_word(token.word) and token.word not in GENERIC_NAME_WORDS and token.raw_text.islower()
        for token in boundary_tokens
    ):
        matches = [match for match in matches if match.is_full_match or parse_name(name_text).numbers]
    return name_text, matches


def _is_complete_name(span: list[Token], name_text: str, matches: list[DistrictMatch]) -> bool:
    """Return whether a span of known words is a district name.

    It needs a number, a designation such as CUSD, two core words or capitalization.
    """
    name, is_full_match = parse_name(name_text), any(match.is_full_match for match in matches)
    if name.numbers:
        return bool(name.generic_words & (DESIGNATIONS | NAME_ONLY_WORDS)) or (bool(name.core_words) and is_full_match)
    if not (name.core_words and is_full_match):
        return False
    is_title_case = all(token.raw_text[0].isupper() for token in span if token.word not in CONNECTOR_WORDS)
    if len(name.core_words) > 1:
        return is_title_case or not all(is_common_word(token.word) for token in span)
    return (
        len(span) == 1
        or bool(name.generic_words & NAME_ONLY_WORDS)
        or (is_title_case and not is_common_word(span[0].word))
    )
