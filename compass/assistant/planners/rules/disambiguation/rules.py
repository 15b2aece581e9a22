"""Reassign the role of a token whose meaning depends on its neighbors.

Each rule takes one token. Rules run in the order of this file, each over all tokens, so a rule sees the roles that
earlier rules assigned.
"""

from collections.abc import Callable

from compass.assistant.planners.rules.disambiguation.question import (
    DOCUMENT_NOUNS,
    HEAD_NOUNS,
    SIZE_SUPERLATIVES,
    ParsedQuestion,
)
from compass.assistant.planners.rules.lexing.lexicon import TOPIC_WORDS
from compass.assistant.planners.rules.lexing.roles import NON_CONTENT_ROLES, TokenRoles
from compass.assistant.planners.rules.lexing.tokens import Token

MAX_LIMIT = 9999
DISTANCE_WORDS = ("from", "behind", "ahead")
PROGRESSION_VERBS = ("go", "goes", "climb", "climbs", "reach", "reaches")
SIZE_CLASS_NOUNS = ("band", "bracket", "tier", "category")
# These are filler next to a measure ("pay under the contract"). Without a measure, they are the question's topic.
EMPLOYMENT_NOUNS = ("job", "experience", "contract", "agreement")
REMOVAL_VERBS = frozenset(
    """take taking leave leaving cut cutting drop kick pull throw throwing toss cross knock keep keeping filter
    filtering set setting put putting""".split()  # noqa: SIM905
)
AUXILIARY_VERBS = ("do", "does", "did", "is", "are", "was", "were", "will", "would", "can")
UNIVERSAL_QUANTIFIERS = ("each", "every", "all", "whatever", "whichever")
UNIVERSAL_PRONOUNS = ("everyone", "everybody", "everything", "all", "every", "anyone", "anything")
GAIN_NOUNS = ("bump", "boost", "gain")
NEGATIVE_PRONOUNS = ("nothing", "none", "nobody", "nowhere")
REPLACEABLE_ROLES: TokenRoles = ("statistic", "way", "order", "year", "number", "compare", "tag")

DisambiguationRule = Callable[[Token, ParsedQuestion], None]
RULES: list[DisambiguationRule] = []


def register_rule(function: DisambiguationRule) -> DisambiguationRule:
    RULES.append(function)
    return function


@register_rule
def _ignore_purpose_phrase(token: Token, question: ParsedQuestion) -> None:
    """Ignore a purpose such as "for a graphic" or "for our spring newsletter", but not "for a project manager"."""
    if token.word != "for" or question.get_token_after(token).word not in ("a", "an", "my", "our"):
        return
    phrase = [token]
    while (noun := question.get_token_after(phrase[-1])).clause_index == token.clause_index and noun.role in (
        "filler",
        "unknown",
    ):
        phrase.append(noun)
        after = question.get_token_after(noun)
        phrase_continues = after.clause_index == noun.clause_index and (
            after.role == "unknown" or after.stem in TOPIC_WORDS
        )
        if noun.last_token.word in DOCUMENT_NOUNS and len(phrase) <= 5 and not phrase_continues:
            question.unused_words += [part.raw_text for part in phrase if part.role == "unknown"]
            for part in phrase:
                part.role = "nothing"
            return


@register_rule
def _remove_rejected_alternative(token: Token, question: ParsedQuestion) -> None:
    """Remove the rejected tokens of "the median rather than the average", if another token replaces each one."""
    roles: TokenRoles
    if token.role == "except" and token.word in ("rather", "instead"):
        # In a count, "severance instead of merit pay" is two conditions, so metrics are not removed.
        roles = REPLACEABLE_ROLES if question.has_role("count", "which") else (*REPLACEABLE_ROLES, "metric")
    elif token.word == "not":
        roles = ("statistic", "way")
    else:
        return

    def get_category(other: Token) -> str:
        return question.lexicon.facet_by_tag[other.value] if other.role == "tag" else other.role

    rejected_tokens: list[Token] = []
    other = token
    while (
        other := question.get_token_after(other, skip=("filler",))
    ).clause_index == token.clause_index and other.role in roles:
        is_replaced = any(
            get_category(alternative) == get_category(other)
            for alternative in question.tokens
            if alternative is not other
        )
        if not is_replaced or get_category(other) in map(get_category, rejected_tokens):
            break
        rejected_tokens.append(other)
    if rejected_tokens:
        token.role = "used"
        question.tokens = [other for other in question.tokens if other not in rejected_tokens]


@register_rule
def _mark_nonreferential_word(token: Token, question: ParsedQuestion) -> None:
    """Mark a word with no referent as filler, such as "that" in "districts that pay" or "there" in "are there any"."""
    before, after = question.get_token_before(token), question.get_token_after(token)
    if token.word == "that":
        is_filler = before.last_token.stem in HEAD_NOUNS or before.role == "those"
    elif token.word == "there":
        is_filler = before.word in ("are", "were", "is")
    elif token.word == "where":
        # "Where does the lane end?" requests an amount, not a district.
        is_amount = after.word in ("does", "do", "did") and all(
            other.role in (*NON_CONTENT_ROLES, "tag", "district", "year")
            for other in question.tokens
            if other is not token
        )
        is_filler = (
            is_amount
            or question.has_role("rank", "standing")
            or question.get_token_after(token, skip=("filler",)).role == "it"
        )
    elif token.word in ("anyone", "anybody", "anywhere"):
        # In "the most anyone can get on their schedule", "anyone" means one district's teachers.
        is_filler = question.has_role("district") or (
            before.role == "order" and question.has_word("their", "its", "there")
        )
    elif token.last_token.word == "districts":
        is_filler = token.role == "it"
    elif token.word == "both":
        is_filler = question.get_token_after(token, skip=("filler",)).role in (
            "metric",
            "tag",
            "value",
        ) and question.has_word("and")
    elif token.word == "one":
        is_filler = before.role == "ordinal" or token.raw_text.lower() in ("one's", "one’s")
    elif token.role == "number":
        is_filler = token.raw_text.isalpha() and after.word in ("numbers", "figures", "things", "questions")
    else:
        is_filler = token.word in ("best", "most") and after.word in ("guess", "estimate", "of")
    if is_filler and token.role in ("it", "those", "which", "order", "number"):
        token.role = "filler"


@register_rule
def _resolve_idiom(token: Token, question: ParsedQuestion) -> None:
    """Resolve idioms such as "Alton minus Pana", "more than most", "$50k minimum" and "by what percent did it rise"."""
    before, after = question.get_token_before(token), question.get_token_after(token)
    compares_two_districts = len(question.find_tokens("district")) == 2 and (
        token.value == "range" or token.word == "minus"
    )
    if token.word == "beside" or (compares_two_districts and token.word != "range"):
        token.role = "versus"
    elif token.word == "most" and before.last_token.word == "than":
        token.role, token.value = "statistic", "median"
    elif token.word == "minimum" and before.role == "number" and before.unit and after.role != "number":
        token.role, token.value = "bound", "gte"
    elif (
        token.word == "fall"
        and after.word in ("in", "since", "from")
        and question.get_token_after(after).raw_text[:4].isdecimal()
    ):
        token.role, token.value = "change", "down"
    elif token.value == "share" and question.has_role("change") and not question.has_plural_subject:
        token.role, token.value = "way", "percent"
    elif token.role == "metric" and token.last_token.word in ("big", "large") and question.has_role("change"):
        token.role = "filler"  # "How big was the raise?"


@register_rule
def _resolve_first_or_last(token: Token, question: ParsedQuestion) -> None:
    """Resolve "first" and "last".

    "Cheapest first" is a sort order. "Who is last?" and "the number one district" request one end of a ranking.
    """
    before, after = question.get_token_before(token), question.get_token_after(token)
    if token.role != "ordinal" or token.value not in ("1", "-1"):
        return
    ends_clause = after.clause_index != token.clause_index
    if token.word == "last" and ends_clause and question.get_token_before(before).value == "newest":
        token.role, token.value = "year", "previous"  # "This year against last."
        return
    if token.word == "first" and before.role == "order" and ends_clause:
        token.role = "rank"
    is_rank_position = ends_clause or after.word in ("in", "for", "among", "place", "district")
    is_requested = (
        question.has_role("which") or question.has_word("who") or (token.word == "number" and after.word == "district")
    )
    if is_rank_position and is_requested and not question.has_role("order", "number", "district"):
        token.role, token.value = "order", "desc" if token.value == "1" else "asc"


@register_rule
def _mark_distance_comparison(token: Token, question: ParsedQuestion) -> None:
    """Mark "How far is that from Alton?" and "Is it behind Alton?" as comparisons."""
    if token.word in DISTANCE_WORDS and question.get_token_after(token, skip=("filler",)).role in (
        "district",
        "statistic",
        "state",
    ):
        follows_subject = any(
            other.start < token.start and other.clause_index == token.clause_index
            for other in question.find_tokens("it", "district")
        )
        if follows_subject or token.word != "from":
            token.role = "versus"


@register_rule
def _mark_threshold_update(token: Token, question: ParsedQuestion) -> None:
    """Mark the verb of "bump that to 58k" as a follow-up that updates the threshold, not as a change over time."""
    if token.role in ("change", "comparative") and question.get_token_before(token).clause_index != token.clause_index:
        remaining_roles = [
            other.role for other in question.tokens[question.tokens.index(token) + 1 :] if other.role != "filler"
        ]
        if question.has_word("to") and remaining_roles in (["it", "number"], ["number"]):
            token.role = "follow"


@register_rule
def _ignore_background_year(token: Token, question: ParsedQuestion) -> None:
    """Ignore a year phrase in an introductory sentence: "Job hunting right now. What did Alton pay in 2021-22?"."""
    if token.value == "newest" and len(question.get_values("year")) > 1:
        sentence_roles = {other.role for other in question.tokens if other.sentence_index == token.sentence_index}
        if token.sentence_index == 0 and sentence_roles <= {*NON_CONTENT_ROLES, "unknown", "year"}:
            token.role = "filler"


@register_rule
def _resolve_clause_opener(token: Token, question: ParsedQuestion) -> None:
    """Resolve a word at the start of a clause.

    "Start over" and "drop" are commands, "now" is not a year, "should" requests an opinion, and "who" is an
    interrogative.
    """
    before, after = question.get_token_before(token, skip=("filler", "greeting")), question.get_token_after(token)
    if before.clause_index == token.clause_index or after.clause_index != token.clause_index:
        return
    if (
        token.word in ("start", "starting")
        and after.word == "over"
        and question.get_token_after(after).clause_index > token.clause_index
    ):
        token.role = after.role = "nothing"
    elif token.word == "now" and not before.role:
        token.role = "filler"
    elif token.word in ("drop", "cut") and after.word != "in" and not question.has_role("since"):
        token.role = "except" if token.word == "drop" or after.word == "out" else "follow"
    elif (
        token.word == "should"
        and after.role == "district"
        and question.get_token_before(token).clause_index != token.clause_index
    ):
        token.role = "beyond"
    elif token.word in ("who", "whose") and not question.has_role("which", "count"):
        token.role = "which"


@register_rule
def _mark_common_noun(token: Token, question: ParsedQuestion) -> None:
    """Mark a common noun that matched a district name as unknown, such as "cook" in "the cook at Alton"."""
    if (
        token.role == "district"
        and token.raw_text.islower()
        and question.get_token_before(token).word in ("a", "an", "the")
    ):
        link = question.get_token_after(token)
        if link.word in ("at", "in", "for") and question.get_token_after(link).role == "district":
            token.role = "unknown"


@register_rule
def _reject_date_question(token: Token, question: ParsedQuestion) -> None:
    """Mark a request for a date ("When does it start?") as out of scope, regardless of its other words."""
    if token.stem == "when" and (token.word == "whens" or question.get_token_after(token).word in AUXILIARY_VERBS):
        token.role = "beyond"


@register_rule
def _reject_staff_count(token: Token, question: ParsedQuestion) -> None:
    """Mark a count of teachers as out of scope.

    "The most teachers with a master's" counts people, but "the most teachers can earn" is about pay.
    """
    if token.word != "teachers" or token.role != "filler":
        return
    cue, after = question.get_token_before(token), question.get_token_after(token)
    cue = question.get_token_before(cue) if cue.word == "of" else cue
    is_quantity = cue.role == "count" or cue.raw_text.lower() in ("most", "fewest", "more", "fewer")
    is_about_pay = after.word in ("can", "could", "get", "make", "earn", "start")
    if is_quantity and (cue.role == "count" or not is_about_pay):
        phrase_tokens = question.tokens[question.tokens.index(cue) : question.tokens.index(token) + 1]
        token.role, token.raw_text = "beyond", " ".join(part.raw_text for part in phrase_tokens)


@register_rule
def _mark_negative_pronoun(token: Token, question: ParsedQuestion) -> None:
    """Mark the pronoun in "nothing over 999 students" or "none of the IEA ones" as a negation."""
    if token.role in ("filler", "unknown") and token.word in NEGATIVE_PRONOUNS:
        after = question.get_token_after(token, skip=("filler",))
        if after.clause_index == token.clause_index and after.role in (
            "compare",
            "comparative",
            "value",
            "metric",
            "district",
        ):
            token.role = "not"


@register_rule
def _resolve_phrasal_verb(token: Token, question: ParsedQuestion) -> None:
    """Resolve a phrasal verb whose particle follows its object: "take Alton and Pana out", "put Alton back"."""
    if token.word not in ("out", "off", "away", "aside", "back", "in") or token.role != "filler":
        return
    verb = question.get_token_before(token, skip=("district", "value"))
    while verb.word in ("and", "the", "districts", "ones"):
        verb = question.get_token_before(verb, skip=("district", "value"))
    after = question.get_token_after(token)
    is_preposition = (
        token.word == "in" and after.clause_index == token.clause_index and after.word not in ("there", "too")
    )
    if verb.clause_index != token.clause_index or is_preposition:
        return
    if token.word in ("back", "in") and verb.word in ("put", "bring", "throw", "toss"):
        verb.role, token.role = "add", "used"
    elif token.word not in ("back", "in") and verb.word in REMOVAL_VERBS:
        verb.role, token.role = "except", "used"


@register_rule
def _resolve_double_exclusion(token: Token, question: ParsedQuestion) -> None:
    """Rewrite "leave out everyone except X" as "only X"."""
    if token.role != "except" or (pronoun := question.get_token_after(token)).word not in UNIVERSAL_PRONOUNS:
        return
    link = question.get_token_after(pronoun)
    if link.stem in ("district", "one", "other"):
        link = question.get_token_after(link)
    if link.role == "except" or link.word == "but":
        token.role, token.word = "follow", "only"
        pronoun.role = link.role = "used"


@register_rule
def _resolve_student_modifier(token: Token, question: ParsedQuestion) -> None:
    """Prevent "student" in "student teaching" and "student loans" from matching the enrollment metric."""
    after = question.get_token_after(token)
    if (
        token.role != "metric"
        or token.last_token.word not in ("student", "pupil")
        or after.clause_index != token.clause_index
    ):
        return
    if after.word == "teaching":
        is_completed = question.get_token_before(token, skip=("it",)).word in (
            "of",
            "off",
            "after",
            "from",
            "finished",
            "finishing",
        )
        token.role = "filler" if is_completed and question.has_role("tag") else "beyond"
    elif after.role == "unknown" and question.has_role("tag") and question.get_token_before(token).word != "and":
        token.role = "unknown"


@register_rule
def _mark_background_size(token: Token, question: ParsedQuestion) -> None:
    """Mark a size superlative as vague if a later sentence gives the sort order.

    Example: "I want the smallest. Which four pay best?"
    """
    if token.role == "order" and token.word in SIZE_SUPERLATIVES:
        has_measure = any(
            other.sentence_index == token.sentence_index for other in question.find_tokens("tag", "change")
        )
        if not has_measure and any(
            other.sentence_index > token.sentence_index and other.word != "top"
            for other in question.find_tokens("order")
        ):
            token.role = "vague"


@register_rule
def _mark_every_year(token: Token, question: ParsedQuestion) -> None:
    """Mark phrases such as "for each school year on file" and "all of the years you have" as `every_year`."""
    if token.value in ("previous", "before") and token.last_token.word == "years":
        token.role = "every_year"  # "Past years" does not mean the previous year.
    if token.last_token.word not in UNIVERSAL_QUANTIFIERS:
        return
    noun = question.get_token_after(token)
    while noun.last_token.stem not in ("year", "yr") and (
        noun.role == "filler" or noun.last_token.word in ("three", "those")
    ):
        noun = question.get_token_after(noun)
    is_same_phrase = (
        noun.clause_index == token.clause_index and noun.role in ("filler", "nothing") and noun.word not in ("a", "per")
    )
    if is_same_phrase and noun.last_token.stem in ("year", "yr"):
        for part in question.tokens[question.tokens.index(token) : question.tokens.index(noun) + 1]:
            part.role = "used"
        token.role = "every_year"


@register_rule
def _resolve_difference_phrase(token: Token, question: ParsedQuestion) -> None:
    """Resolve phrases about a difference.

    "Over or under" is a comparison, "how many more dollars" is not a district count, and "than it did" does not refer
    to a second district.
    """
    before, after = question.get_token_before(token), question.get_token_after(token)
    if token.role in ("compare", "comparative") and after.role == "bound":
        if question.get_token_after(after, skip=("filler",)).role != "number":
            token.role, after.role = "versus", "used"
    elif token.role == "count" and question.get_token_after(token, skip=("comparative",)).role == "way":
        token.role = "filler"
    elif token.role == "it" and before.last_token.word == "than" and question.has_role("year"):
        is_named = any(name.start < token.start for name in question.find_tokens("district"))
        token.role = "filler" if is_named and after.word in AUXILIARY_VERBS else "it"


@register_rule
def _mark_unknown_topic(token: Token, question: ParsedQuestion) -> None:
    """Mark a word such as "benefits" or "contract" as unknown if the question has no measure, since it is the topic."""
    is_topic = token.stem in TOPIC_WORDS or token.stem in EMPLOYMENT_NOUNS
    if token.role == "filler" and is_topic and not question.has_role("tag", "metric", "value"):
        token.role = "unknown"


@register_rule
def _resolve_top(token: Token, question: ParsedQuestion) -> None:
    """Resolve "top" and its synonyms.

    To top or clear $60,000 is to exceed it. In "a top salary over $90k", "top" is the schedule's maximum.
    """
    after, lexicon = question.get_token_after(token), question.lexicon
    is_amount = after.role == "number" and (after.unit == "dollars" or (after.number or 0) > MAX_LIMIT)
    if token.last_token.stem in ("top", "topped", "clear", "cleared") and is_amount:
        token.role, token.value = "compare", "gt"
    elif token.word in PROGRESSION_VERBS and question.get_token_after(token, skip=("filler",)).word == "highest":
        # The lane that "goes the highest" is the one with the highest maximum.
        if (
            question.get_token_after(question.get_token_after(token, skip=("filler",))).role != "tag"
            and lexicon.maximum_tag
        ):
            token.role, token.value = "tag", lexicon.maximum_tag
    elif (
        token.raw_text.lower() == "top"
        and after.role == "tag"
        and lexicon.facet_by_tag[after.value] == lexicon.measure_facet
    ):
        precedes_comparison = question.get_token_after(after, skip=("filler",)).role in ("compare", "between", "number")
        follows_comparison = (
            question.get_token_before(question.get_token_before(token, skip=("filler",))).role == "compare"
        )
        is_measure = after.word == after.stem and (
            precedes_comparison or follows_comparison or question.has_role("rank")
        )
        if is_measure and lexicon.maximum_tag:
            token.role, token.value = "tag", lexicon.maximum_tag


@register_rule
def _mark_potential_earnings(token: Token, question: ParsedQuestion) -> None:
    """Add the maximum tag to a question such as "Where can a teacher earn the most?"."""
    if token.word not in ("can", "could") or question.get_token_after(token).word in ("you", "u", "i", "we", "someone"):
        return
    has_step = any(
        question.lexicon.facet_by_tag[tag] == question.lexicon.step_facet for tag in question.get_values("tag")
    )
    is_about_pay = question.has_role("tag") or question.has_word("schedule", "scale")
    requests_maximum = (
        is_about_pay and question.has_word("most", "highest") and not question.has_role("district", "metric")
    )
    if requests_maximum and not has_step and question.lexicon.maximum_tag:
        token.role, token.value = "tag", question.lexicon.maximum_tag


@register_rule
def _resolve_size_adjective(token: Token, question: ParsedQuestion) -> None:
    """Resolve a size adjective.

    "Large IFT districts" matches the band "large districts". If no source has that band for the named states, "the
    largest" is a sort order.
    """
    size_entry = question.lexicon.phrases.get((token.word, "district"))
    if not size_entry or size_entry.role != "value":
        return
    is_covered = any(
        set(question.get_values("place")) <= set(question.lexicon.catalog.get_states(key))
        for key, _ in size_entry.value
    )
    if token.role in ("vague", "order") and question.get_token_after(token).role in ("value", "place") and is_covered:
        token.role, token.value = size_entry
    elif token.role == "value" and not is_covered and (word_entry := question.lexicon.phrases.get((token.word,))):
        token.role, token.value = word_entry


@register_rule
def _mark_size_peers(token: Token, question: ParsedQuestion) -> None:
    """Mark "districts the size of Pana" and "the top 3 in Pana's enrollment band" as Pana's size peers."""
    is_size = token.role == "metric" and any(
        question.lexicon.catalog.metrics[key].role == "size" for key in token.value
    )
    if not (is_size or token.word in SIZE_CLASS_NOUNS) or len(question.find_tokens("district")) > 1:
        return
    before, after = question.get_token_before(token), question.get_token_after(token)
    is_possessive = before.role == "district" or before.word in ("its", "their", "our", "my")
    is_linked = after.word in ("of", "as", "to") and question.get_token_after(after).role == "district"
    is_about_others = question.has_plural_subject or question.has_role(
        "order", "statistic", "standing", "versus", "rank", "compare"
    )
    if (
        (is_possessive or is_linked)
        and is_about_others
        and (question.has_plural_subject or question.has_role("tag", "number"))
    ):
        token.role, token.value = "peers", "size"


@register_rule
def _mark_tag_comparison(token: Token, question: ParsedQuestion) -> None:
    """Mark "the master's bump" as a comparison with the default degree, not a change between years."""
    if token.word in GAIN_NOUNS and not question.has_role("year", "since"):
        is_nondefault = any(tag != question.lexicon.get_default_tag(tag) for tag in question.get_values("tag"))
        if is_nondefault and not question.has_plural_subject:
            token.role, token.value = "comparative", "desc"
