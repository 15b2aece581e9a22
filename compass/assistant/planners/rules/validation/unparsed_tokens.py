"""Decide whether a word that the plan did not consume may change the answer or can be ignored."""

from compass.assistant.datasets.mapping import Unit
from compass.assistant.plan import POPULATION_KINDS, Plan, PlanKind
from compass.assistant.planners.rules.analysis.analyzer import QuestionAnalysis
from compass.assistant.planners.rules.disambiguation.question import HEAD_NOUNS, ParsedQuestion
from compass.assistant.planners.rules.lexing.lexicon import TOPIC_WORDS
from compass.assistant.planners.rules.lexing.roles import CONTENT_ROLES
from compass.assistant.planners.rules.lexing.tokens import Token

CONDITION_CUE_WORDS = frozenset(
    ["for", "in", "at", "with", "among", "of", "by", "per", "on", "without", "than", "vs", "and", "about"]
)
CONDITION_CUE_ROLES = ("tag", "order", "by", "follow", "versus", "count", "statistic", "district", "used")
PREDICATE_CUE_WORDS = ("have", "has", "are", "offer", "offers", "provide", "give", "is", "districts")
NOUN_CUE_WORDS = ("a", "an", "the", "do", "does", "did", "would", "what")
REPORTING_VERBS = ("say", "said", "think", "claim", "ask", "asked", "want", "told", "tell", "believe", "need")
RELATIONAL_ADJECTIVES = ("prior", "previous", "subsequent", "similar")


def is_possible_condition(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Return whether unknown `token` may be a condition.

    It can be ignored only if it cannot restrict the result and the other tokens form a complete question.
    """
    question = analysis.question
    if _is_follow_up_phrasing(token, analysis):
        return False
    is_complete_question = question.has_role("tag", "metric", "value") and (
        plan.kind != PlanKind.AGGREGATE or question.has_role("statistic")
    )
    before, after = question.get_token_before(token), question.get_token_after(token)
    if (
        before.role == "filler"
        and question.get_token_before(before).word in ("a", "an")
        and before.clause_index == token.clause_index
    ):
        before = question.get_token_before(before)  # "For a project manager."
    if before.word in ("a", "an", "the"):
        before = question.get_token_before(before)
    follows_cue = before.word in CONDITION_CUE_WORDS or before.role in CONDITION_CUE_ROLES
    is_predicate = question.has_role("count", "which") and before.word in PREDICATE_CUE_WORDS
    # "Starting pay in Alton, athletic director."
    is_appended_clause = before.sentence_index == token.sentence_index and token.clause_index not in (
        before.clause_index,
        after.clause_index,
    )
    is_modifier = after.stem in HEAD_NOUNS or after.role in ("tag", "metric", "value", "follow") or after.word == "than"
    return (
        not is_complete_question
        or is_appended_clause
        or _may_invert_threshold(token, plan, analysis)
        or _is_attached_to_category(token, plan, analysis)
        or (
            _is_measure_uncertain(analysis)
            and any(other.sentence_index == token.sentence_index for other in question.find_tokens(*CONTENT_ROLES))
        )
        or (question.is_in_content_clause(token) and question.get_token_before(token).word in NOUN_CUE_WORDS)
        or (before.clause_index == token.clause_index and (follows_cue or is_predicate))
        or (after.clause_index == token.clause_index and is_modifier)
        or (before.sentence_index == token.sentence_index and token.raw_text[0].isupper())
    )


def is_significant_filler(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Return whether filler `token` specifies who is paid, what starts, which years apply or who is excluded."""
    question = analysis.question
    before, after = question.get_token_before(token), question.get_token_after(token)
    is_name = token.raw_text.istitle() and before.role in ("district", "aside", "used")
    if token.stem in TOPIC_WORDS and question.is_in_content_clause(token) and not is_name:
        precedes_location = after.word in ("at", "in") and before.role not in ("tag", "used")
        is_subject = after.clause_index == token.clause_index and (after.role == "tag" or precedes_location)
        is_object = question.get_token_before(token, skip=("filler",)).role == "tag" and before.word == "for"
        is_payee = (is_subject or is_object) and not any(mention.metric_keys for mention in analysis.mentions)
        return after.stem not in REPORTING_VERBS and (
            is_payee or _is_measure_uncertain(analysis) or _is_attached_to_category(token, plan, analysis)
        )
    if token.word == "else":
        return before.role == "which" and plan.kind == analysis.previous_plan.kind
    if question.is_in_content_clause(token) and (
        _is_time_qualifier(token, plan, question) or _is_row_qualifier(token, plan, question)
    ):
        return True
    if token.word in ("out", "off", "away", "go"):
        reduces_comparison = (
            plan.kind == PlanKind.LOOKUP and len(analysis.previous_plan.districts) > 1 and not analysis.mentions
        )
        return reduces_comparison or (before.role in ("district", "value") and token.word == "out")
    return token.word == "years" and plan.kind == PlanKind.LOOKUP and plan.assumed


def _is_time_qualifier(token: Token, plan: Plan, question: ParsedQuestion) -> bool:
    """Return whether `token` ("used to pay", "ever", "next fall") conflicts with the default, the newest year."""
    after = question.get_token_after(token)
    if plan.years:
        return False
    if token.word in ("year", "years"):
        return question.get_token_before(token).word in ("any", "both")
    if token.word in ("ever", "always"):
        return plan.kind in POPULATION_KINDS and not question.has_word("can", "could")
    is_past = token.word == "previously" or (token.word, after.word) == ("used", "to")
    return is_past or (token.word == "old" and after.role == "tag") or (token.word == "next" and after.word == "fall")


def _is_row_qualifier(token: Token, plan: Plan, question: ParsedQuestion) -> bool:
    """Return whether `token` selects different rows from the plan's.

    Examples: "low pay", "almost reach 50k", "districts that left the IEA" and "who comes after Alton".
    """
    before, after = question.get_token_before(token), question.get_token_after(token)
    if token.word in ("low", "little", "behind"):
        return (
            plan.kind in (PlanKind.RANKING, PlanKind.LIST) and plan.order == "desc" and not question.has_role("order")
        )
    if token.word in ("almost", "nearly"):
        return bool(plan.filters) and after.role == "used"
    if token.word in ("need", "left", "stop"):
        return bool(plan.filters) and (before.last_token.word in ("districts", "still") or before.role == "count")
    if token.word in ("extra", "additional"):
        return plan.kind == PlanKind.LOOKUP and len(plan.metrics) == 1 and question.has_role("tag")
    return token.word == "aside" or (token.word in ("after", "should") and after.role == "district")


def _may_invert_threshold(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Return whether `token` precedes a threshold that it may invert: "affected by a $45,000 minimum" means below."""
    amount_tokens = (
        other for other in analysis.question.find_tokens("used") if other.number and other.start > token.start
    )
    return plan.kind in (PlanKind.COUNT, PlanKind.LIST) and any(
        other.clause_index == token.clause_index for other in amount_tokens
    )


def _is_follow_up_phrasing(token: Token, analysis: QuestionAnalysis) -> bool:
    """Return whether `token` cannot be a measure or district, as in "rewind to 2021-22" or "four is plenty"."""
    question = analysis.question
    if (
        not analysis.previous_plan.metrics
        or len(question.find_tokens("unknown")) > 1
        or " " in token.raw_text
        or token.word in RELATIONAL_ADJECTIVES
    ):
        return False
    before, after = question.get_token_before(token), question.get_token_after(token)
    if before.word in ("is", "are"):
        return question.get_token_before(before).role == "limit" and after.clause_index != token.clause_index
    is_inflected = token.word.endswith(("ed", "s"))
    is_command = before.clause_index != token.clause_index and after.word in ("to", "back") and not is_inflected
    return is_command and question.get_token_after(token, skip=("filler", "order")).role in ("year", "limit")


def _is_attached_to_category(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Return whether `token` is attached to a text metric that cannot answer it.

    The union metric does not identify "the union rep" or "the head of the union".
    """
    question = analysis.question
    after = question.get_token_after(token)
    head_tokens = [
        question.get_token_before(token),
        *([question.get_token_after(after, skip=("filler",))] if after.word in ("of", "for") else []),
    ]
    if plan.kind in POPULATION_KINDS or token.word == "membership":
        return False
    keys = [head.value[0] for head in head_tokens if head.role == "metric" and head.clause_index == token.clause_index]
    return any(analysis.catalog.metrics[key].unit == Unit.TEXT for key in keys)


def _is_measure_uncertain(analysis: QuestionAnalysis) -> bool:
    """Return whether the measure is inferred from at most one ambiguous word ("start", "earn", "how long")."""
    is_named = any(
        mention.metric_keys and analysis.question.tokens[mention.first_index].word != "how"
        for mention in analysis.mentions
    )
    return not is_named and len(analysis.question.get_values("tag")) + analysis.question.has_word("top") < 2
