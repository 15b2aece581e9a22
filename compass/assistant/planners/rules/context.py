"""Define the context of a follow-up, and parse the reply to a "which district?" clarification."""

from dataclasses import dataclass

from rapidfuzz.distance import OSA

from compass.assistant.catalog import Catalog
from compass.assistant.names import (
    ELEMENTARY_WORDS,
    HIGH_SCHOOL_WORDS,
    NAME_ABBREVIATIONS,
    District,
    get_max_edit_distance,
    parse_name,
    split_name,
)
from compass.assistant.plan import Plan
from compass.assistant.planners.rules.lexing.roles import NON_CONTENT_ROLES
from compass.assistant.planners.rules.lexing.tokens import Token

CORRECTION_ROLES = (*NON_CONTENT_ROLES, "not", "number")
STOP_WORDS = frozenset(["the", "of", "and", "a", "one", "district", "school", "in"])


@dataclass(frozen=True)
class FollowUpContext:
    # The last plan that was understood, with its districts as ids, and the same districts as the user typed them.
    plan: Plan | None = None
    district_texts: tuple[str, ...] = ()
    # The district ids in the last table, and those named by the plan before the last.
    listed_ids: tuple[str, ...] = ()
    previous_district_ids: tuple[str, ...] = ()
    # The plan that awaits clarification. If one of its names was ambiguous: that name and the offered ids.
    pending_plan: Plan | None = None
    ambiguous_name: str = ""
    candidate_ids: tuple[str, ...] = ()
    # Every tag that the user has mentioned in the conversation.
    mentioned_tags: frozenset[str] = frozenset()


def select_candidates(
    question: str, tokens: list[Token], context: FollowUpContext, catalog: Catalog
) -> tuple[str, ...]:
    """Return the candidate ids that `question` selects: by a distinguishing word or number, by ordinal, or all."""
    candidate_ids = context.candidate_ids
    if not candidate_ids or any(token.role in ("tag", "count", "order", "statistic") for token in tokens):
        return ()
    words_by_id = {
        district_id: _collect_district_words(catalog.name_index.by_id[district_id]) for district_id in candidate_ids
    }
    shared_words = set.intersection(*words_by_id.values()) if len(candidate_ids) > 1 else set()
    reply_words = (
        _add_school_levels({NAME_ABBREVIATIONS.get(word, word) for word in split_name(question)})
        - shared_words
        - STOP_WORDS
    )
    scores = {
        district_id: sum(any(_is_fuzzy_match(word, district_word) for district_word in words) for word in reply_words)
        for district_id, words in words_by_id.items()
    }
    best_ids = tuple(district_id for district_id in candidate_ids if scores[district_id] == max(scores.values()) > 0)
    tokens_by_role = {token.role: token for token in tokens}
    if district_token := tokens_by_role.get("district"):
        matching_ids = {match.district.id for match in catalog.name_index.find_matches(district_token.value)}
        if matching_ids and not matching_ids & set(candidate_ids):
            return ()
    if len(best_ids) == 1:
        is_negated = any(token.word == "not" for token in tokens) and len(candidate_ids) == 2
        return tuple(district_id for district_id in candidate_ids if (district_id in best_ids) != is_negated)
    number_tokens = (token for token in tokens if token.role == "number" and token.word != "one")
    if (ordinal := tokens_by_role.get("ordinal") or next(number_tokens, None)) and (
        selected_id := select_by_ordinal(candidate_ids, ordinal)
    ):
        return (selected_id,)
    selects_all = "all" in tokens_by_role or any(token.word in ("both", "either", "each") for token in tokens)
    return candidate_ids if selects_all or ("agree" in tokens_by_role and len(candidate_ids) == 1) else ()


def select_by_ordinal(district_ids: tuple[str, ...], ordinal: Token) -> str | None:
    """Return the id that an ordinal such as "the second", "2" or "the last" refers to, or None if out of range."""
    number = int(ordinal.value or ordinal.number or 0)
    if not 0 < abs(number) <= len(district_ids):
        return None
    return district_ids[number - 1] if number > 0 else district_ids[number]


def apply_district_correction(
    question: str, tokens: list[Token], context: FollowUpContext, catalog: Catalog
) -> tuple[str, ...]:
    """Return the previous plan's districts with one replaced by a district of the same core name, or ().

    Examples of such a correction: "I meant the high school district" and "no, 202".
    """
    words = split_name(question)
    distinguishing_words = [word for word in words if word.isdecimal() or word in HIGH_SCHOOL_WORDS | ELEMENTARY_WORDS]
    is_correction = all(token.role in CORRECTION_ROLES or token.word in distinguishing_words for token in tokens)
    if not (context.plan and distinguishing_words and is_correction) or "not" in words or "districts" in words:
        return ()
    for index, district_text in reversed(list(enumerate(context.district_texts))):
        core_name = " ".join(
            parse_name(
                district.name if (district := catalog.name_index.by_id.get(district_text)) else district_text
            ).ordered_core_words
        )
        if core_name and catalog.name_index.find_matches(
            name := f"{core_name.title()} {' '.join(distinguishing_words)}"
        ):
            return (*context.plan.districts[:index], name, *context.plan.districts[index + 1 :])
    return ()


def _collect_district_words(district: District) -> set[str]:
    words = split_name(f"{district.type} {district.state} {district.id.partition(':')[2]}")
    words += [str(word) for name in district.names for word in (*name.core_words, *name.numbers, *name.generic_words)]
    return _add_school_levels({NAME_ABBREVIATIONS.get(word, word) for word in words})


def _add_school_levels(words: set[str]) -> set[str]:
    return (
        words
        | ({"high"} if words & HIGH_SCHOOL_WORDS else set())
        | ({"elementary"} if words & ELEMENTARY_WORDS else set())
    )


def _is_fuzzy_match(word: str, district_word: str) -> bool:
    return word == district_word or (
        word.isalpha() and len(word) > 4 and OSA.distance(word, district_word) <= get_max_edit_distance(word)
    )
