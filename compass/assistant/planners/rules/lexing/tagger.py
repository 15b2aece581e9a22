"""Step 1: assign each word or phrase a role, such as district, metric, number or unknown."""

from itertools import pairwise

from compass.assistant.names import DESIGNATIONS, DIRECTION_WORDS, GENERIC_NAME_WORDS, NAME_ABBREVIATIONS, parse_name
from compass.assistant.planners.rules.lexing.district_names import CONNECTOR_WORDS, match_district_name
from compass.assistant.planners.rules.lexing.lexicon import Lexicon, is_common_word
from compass.assistant.planners.rules.lexing.tokens import Token, tokenize_text
from compass.assistant.states import STATES

# "OK" and "SD" are more often words than state codes.
STATE_CODES = STATES.keys() - {"OK", "SD"}
TEMPORAL_NEGATION_WORDS = ("before", "until")


def tag_tokens(question: str, lexicon: Lexicon) -> list[Token]:
    """Tag `question`, and return the first token of each phrase, in order."""
    tokens = tokenize_text(question)
    for token in tokens:
        if not token.role and token.number is None and not (token.raw_text.isupper() and len(token.word) < 5):
            token.word = lexicon.correct_spelling(token.word)
    phrase_heads, index = [], 0
    while index < len(tokens):
        token = tokens[index]
        length = 1 if token.role else _mark_phrase(tokens, index, lexicon, question)
        token.phrase_end = tokens[index + length - 1]
        token.raw_text = question[token.start : token.phrase_end.end]
        phrase_heads.append(token)
        index += length
    _mark_negated_tags(phrase_heads, lexicon)
    _mark_elided_district_names(phrase_heads, lexicon)
    phrase_heads = _join_unknown_names(phrase_heads, lexicon, question)
    _mark_towns(phrase_heads, lexicon)
    return phrase_heads


def _mark_phrase(tokens: list[Token], index: int, lexicon: Lexicon, question: str) -> int:
    """Tag the longest district name or lexicon phrase at `index`, and return its token count."""
    token = tokens[index]
    length, entry = lexicon.match_phrase(tokens, index)
    name_length, name = match_district_name(tokens, index, lexicon, question)
    is_state_code = token.raw_text in STATE_CODES and max(length, name_length) < 2
    if is_state_code and not question.isupper() and (not entry or entry.role != "tag"):
        token.role, token.value = "place", STATES[token.raw_text]
        return 1
    if name_length and name_length >= length:
        token.role, token.value = "district", name
        return name_length
    if entry and not _overlaps_district_name(tokens, index, length, lexicon, question):
        token.role, token.value = entry
        return length
    _mark_word(token, tokens[index - 1] if index else None, question)
    return 1


def _mark_word(token: Token, previous: Token | None, question: str) -> None:
    code = token.word.upper()
    is_known_word = is_common_word(token.word) or token.word in GENERIC_NAME_WORDS or token.word in NAME_ABBREVIATIONS
    follows_in = token.raw_text == code and previous and previous.word == "in"
    if token.number is not None:
        token.role = "number"
    elif code in STATES and (not is_known_word or (follows_in and not question.isupper())):
        token.role, token.value = "place", STATES[code]
    elif token.word[:-2].isdecimal():
        token.role, token.value = "ordinal", token.word[:-2]
    else:
        is_filler = is_common_word(token.word) or token.word in GENERIC_NAME_WORDS - {"high", "elementary"}
        token.role = "filler" if is_filler else "unknown"


def _mark_negated_tags(tokens: list[Token], lexicon: Lexicon) -> None:
    """Resolve negated tags.

    "Without a master's" means the default degree. In "a master's, not a bachelor's", the negated tag is redundant.
    """
    content_tokens = [token for token in tokens if token.role != "filler" or token.word in TEMPORAL_NEGATION_WORDS]
    for index, (cue, token) in enumerate(pairwise(content_tokens)):
        if token.role != "tag" or cue.clause_index != token.clause_index:
            continue
        is_temporal_negation = cue.word in TEMPORAL_NEGATION_WORDS and lexicon.facet_by_tag[token.value] not in (
            lexicon.measure_facet,
            lexicon.step_facet,
        )
        if cue.role not in ("not", "except") and not is_temporal_negation:
            continue
        default_tag = lexicon.get_default_tag(token.value)
        tags = {
            other.value
            for other in tokens
            if other.role == "tag" and lexicon.get_default_tag(other.value) == default_tag
        }
        following_roles = [
            other.role for other in content_tokens[index + 2 : index + 3] if other.clause_index == token.clause_index
        ]
        if len(tags) > 1 and (cue.word == "not" or cue.role == "except" or token.value != default_tag):
            cue.role = token.role = "used"
        elif token.value != default_tag and not {"tag", "compare", "number", "reported"}.intersection(following_roles):
            cue.role, token.value = "used", default_tag


def _mark_towns(tokens: list[Token], lexicon: Lexicon) -> None:
    """Treat the town in "District 65 in Evanston" as a qualifier, not as a second district."""
    for district, link, town in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if district.role != "district" or link.word != "in" or town.role not in ("district", "unknown"):
            continue
        if parse_name(district.value).numbers and not parse_name(town.raw_text).numbers:
            if lexicon.catalog.name_index.find_matches(qualified_name := f"{town.raw_text} {district.value}"):
                district.value, town.role = qualified_name, "used"
            elif town.role == "district" or town.raw_text.istitle():
                town.role = "aside"


def _mark_elided_district_names(tokens: list[Token], lexicon: Lexicon) -> None:
    """Expand a number that shares the preceding name, such as 69 in "Skokie 68 and 69"."""
    name_index, core_name = lexicon.catalog.name_index, ""
    for token in tokens:
        if token.role == "district":
            core_name = " ".join(sorted(name.core_words)) if (name := parse_name(token.value)).numbers else ""
        elif (
            token.role == "number"
            and core_name
            and name_index.find_matches(full_name := f"{core_name.title()} {token.raw_text}")
        ):
            token.role, token.value = "district", full_name
        elif token.word != "and" and token.role not in ("versus", "or"):
            core_name = ""


def _overlaps_district_name(tokens: list[Token], index: int, length: int, lexicon: Lexicon, question: str) -> bool:
    """Return whether the phrase's last token starts a district name, as in "what district 300 pays"."""
    return length > 1 and match_district_name(tokens, index + length - 1, lexicon, question)[0] > 1


def _join_unknown_names(tokens: list[Token], lexicon: Lexicon, question: str) -> list[Token]:
    """Join adjacent tokens of a name that is not in the catalog.

    Otherwise "Rock Haven" would match Rock Falls and leave an unknown word.
    """
    joined_tokens = tokens[:1]
    for token in tokens[1:]:
        before = joined_tokens[-1]
        is_adjacent = before.sentence_index == token.sentence_index and not question[
            before.last_token.end : token.start
        ].strip(" .-")
        if is_adjacent and _is_one_name(before, token, lexicon):
            before.phrase_end, before.raw_text = token.phrase_end, question[before.start : token.last_token.end]
            if "district" in (before.role, token.role):
                before.role, before.value = "district", before.raw_text
        else:
            joined_tokens.append(token)
    return joined_tokens


def _is_one_name(first: Token, second: Token, lexicon: Lexicon) -> bool:
    is_title_case = first.raw_text[0].isupper() and second.raw_text[0].isupper()
    if first.role == second.role == "district":
        is_partial_name = first.value.isalpha() and not any(
            match.is_full_match for match in lexicon.catalog.name_index.find_matches(first.value)
        )
        return is_title_case and is_partial_name and second.value.isalpha()
    has_direction_word = first.word in DIRECTION_WORDS and second.role == "district"
    if has_direction_word or {first.role, second.role} == {"district", "unknown"}:
        return is_title_case
    if first.role != "unknown":
        return False
    is_generic = second.word in GENERIC_NAME_WORDS - CONNECTOR_WORDS and (
        is_title_case or second.word in DESIGNATIONS - {"district"}
    )
    return second.role == "unknown" or is_generic
