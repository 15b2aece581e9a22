"""Check, for each token role, that the plan implements the token. A check returns False if it does not."""

from collections.abc import Callable

from compass.assistant.datasets.mapping import Unit
from compass.assistant.plan import POPULATION_KINDS, Plan, PlanKind
from compass.assistant.planners.rules.analysis.analyzer import QuestionAnalysis
from compass.assistant.planners.rules.disambiguation.question import SIZE_SUPERLATIVES, ParsedQuestion
from compass.assistant.planners.rules.disambiguation.rules import GAIN_NOUNS, SIZE_CLASS_NOUNS
from compass.assistant.planners.rules.lexing.roles import CONTENT_ROLES, TokenRole
from compass.assistant.planners.rules.lexing.tokens import Token
from compass.assistant.planners.rules.planning.periods import SUMMARY_KINDS
from compass.assistant.planners.rules.validation.unparsed_tokens import is_significant_filler

TABLE_KINDS = (PlanKind.RANKING, PlanKind.LIST)
STEP_NOUNS = ("year", "yr", "step", "grade", "lane", "percentile")
LATE_CAREER_WORDS = ("final", "late", "later", "eventually", "ever", "career", "experience", "experienced")
SENIORITY_WORDS = ("veteran", "senior")
END_WORDS = ("end", "finish")
SUBJECT_CUE_WORDS = ("does", "did", "in", "at", "for", "of")


def _check_order(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    if token.raw_text.lower() in ("best", "worst") and not (analysis.mentions or analysis.previous_plan.metrics):
        return False
    if plan.kind == PlanKind.RANKING and (
        _is_subject_selector(token, analysis) or _is_possible_size_order(token, plan, analysis)
    ):
        return False
    if plan.group_by or token.word == "most":
        return True
    return (
        analysis.question.has_both_sort_orders
        if plan.kind == PlanKind.AGGREGATE
        else plan.kind not in (PlanKind.LOOKUP, PlanKind.COUNT)
    )


def _is_subject_selector(order: Token, analysis: QuestionAnalysis) -> bool:
    """Return whether `order` selects a district by one measure to look up another.

    Example: "What does the lowest paying district offer at the maximum?"
    """
    question = analysis.question
    for noun in (token for token in question.tokens if token.last_token.word == "district" and token.role != "which"):
        first, last = sorted([order, noun], key=lambda token: token.start)
        intervening_tokens = question.tokens[question.tokens.index(first) + 1 : question.tokens.index(last)]
        is_one_phrase = all(
            other.role in ("tag", "value") or other.word in ("with", "the", "school") for other in intervening_tokens
        )
        article = first if first.word == "the" else question.get_token_before(first, skip=("value",))
        if is_one_phrase and article.word == "the" and question.get_token_before(article).word in SUBJECT_CUE_WORDS:
            return any(
                token.start < article.start for token in question.find_tokens("tag", "metric")
            ) or question.has_word("does", "did")
    return False


def _is_possible_size_order(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Return whether `token` may refer to size, like "Which is the biggest?" after a salary ranking."""
    is_bare_superlative = (
        token.word in SIZE_SUPERLATIVES
        and analysis.question.has_role("which")
        and not (analysis.mentions or plan.change)
    )
    return is_bare_superlative and not any(analysis.catalog.metrics[key].role == "size" for key in plan.metrics)


def _check_value(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Reject "the biggest district": a size band contains the biggest districts but cannot order them."""
    is_singular_superlative = token.word.endswith("est") and token.last_token.word in ("district", "one")
    return not is_singular_superlative or analysis.question.get_token_after(token).word in (*SIZE_CLASS_NOUNS, "size")


def _check_limit(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Reject a limit that applies before another query.

    Examples: "pay in the three largest districts" and "which of the top 10 are IFT".
    """
    question, after = analysis.question, analysis.question.get_token_after(token)
    if plan.kind not in TABLE_KINDS:
        return token.value == len(plan.districts)
    is_by_size = after.role == "value" and after.word.endswith("est") and bool(analysis.mentions)
    link = question.get_token_before(question.get_token_before(token, skip=("order",)))
    is_subquery = question.get_token_before(link).word == "which" or any(
        other.start < link.start for other in question.find_tokens("order")
    )
    is_limited_first = link.word in ("of", "among") and is_subquery and (plan.filters or len(plan.metrics) > 1)
    return token.value == plan.limit and not is_by_size and not is_limited_first


def _check_ordinal(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    is_step = analysis.question.get_token_after(token).stem in STEP_NOUNS
    return not is_step and (token.value in ("1", "-1") or int(token.value) == plan.position)


def _check_count(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    if plan.kind in POPULATION_KINDS:
        # An unfiltered count returns only the number of districts.
        is_unfiltered_count = plan.kind == PlanKind.COUNT and not (plan.filters or plan.group_by or plan.peers)
        return plan.kind not in TABLE_KINDS and not (is_unfiltered_count and analysis.mentions)
    units = {analysis.catalog.metrics[key].unit for key in plan.metrics}
    if token.value == "share":
        return plan.kind != PlanKind.LOOKUP or Unit.PERCENT in units
    if plan.kind == PlanKind.LOOKUP and units == {Unit.DOLLARS}:
        return False  # A dollar amount does not answer "how many steps".
    return plan.kind == PlanKind.STANDING or not analysis.question.has_plural_subject


def _check_contrast(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Require two operands for "more" or "the gap". Ranking by the gap between two measures is unsupported."""
    if plan.kind == PlanKind.RANKING and token.role == "versus":
        return len(plan.metrics) < 2
    if plan.kind == PlanKind.RANKING and token.word in GAIN_NOUNS:
        return False
    if plan.kind == PlanKind.LOOKUP and token.word in ("more", "less", "higher", "lower"):
        return len(plan.metrics) > 1
    if token.role == "versus" or plan.kind not in POPULATION_KINDS or plan.change or plan.districts:
        return True
    has_two_operands = plan.group_by or max(len(plan.metrics), len(plan.years), len(plan.states)) > 1
    return bool(has_two_operands or analysis.question.has_role("order", "rank", "limit"))


def _check_which(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Reject "which district" for an aggregate that names no district."""
    requests_names = analysis.question.get_token_after(token).stem == "district"
    return (
        plan.kind != PlanKind.AGGREGATE
        or not requests_names
        or bool(plan.group_by or {"min", "max"} & {*plan.statistics})
    )


def _check_statistic(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Reject an average answered by one district's value, and a total of a non-additive metric (per pupil)."""
    if plan.kind == PlanKind.LOOKUP and token.word in ("median", "average", "mean"):
        return False
    metrics = [analysis.catalog.metrics[key] for key in plan.metrics]
    is_total = token.value == "sum" and token.word != "total" and plan.kind != PlanKind.COUNT
    return not is_total or all(metric.adds_up or not metric.is_numeric for metric in metrics)


def _check_state(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Reject a ranking of states, and a lookup or district change that is compared with its state."""
    before = analysis.question.get_token_before(token)
    if plan.kind == PlanKind.LOOKUP and token.word == "statewide":
        return False
    is_comparison_target = analysis.question.get_token_before(token, skip=("filler",)).role in ("comparative", "versus")
    return before.word not in ("which", "what") and not (plan.kind == PlanKind.CHANGE and is_comparison_target)


def _check_year(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Reject an open-ended span of years, and a separate year for each condition."""
    question = analysis.question
    if question.get_token_before(token).word in ("before", "after", "until") and len(plan.years) < 2:
        return False
    first = question.find_tokens("year")[0]
    follows_amount = any(
        first.start < other.start < token.start and other.number for other in question.find_tokens("used")
    )
    return not (follows_amount and len(plan.filters) > 1 and not any(filter_.change for filter_ in plan.filters))


def _check_filler(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Reject a significant filler word.

    The default step, the schedule's start, is wrong for "pay late in a career" and "where teachers can earn over 100k".
    """
    if is_significant_filler(token, plan, analysis):
        return False
    question, lexicon = analysis.question, analysis.lexicon
    if token.word == "finish" and question.get_token_after(token).word in ("my", "a", "her", "his"):
        return True  # Here "finish" refers to a degree, not a career.
    is_late_career = token.stem in (*LATE_CAREER_WORDS, *SENIORITY_WORDS, *END_WORDS) or (
        plan.filters and _is_potential_earnings(token, question)
    )
    has_other_measure = any(
        mention.metric_keys and not (mention.metric and mention.metric.role) for mention in analysis.mentions
    )
    if not (is_late_career and lexicon.step_facet) or has_other_measure:
        return True
    steps = {mention.tags[lexicon.step_facet] for mention in analysis.mentions if lexicon.step_facet in mention.tags}
    if token.stem in END_WORDS and question.has_word("and"):
        # "Where does it begin, and where does it end?" requests a second step.
        return any(step != lexicon.get_default_tag(step) for step in steps)
    return bool(steps)


def _is_potential_earnings(token: Token, question: ParsedQuestion) -> bool:
    before, after = question.get_token_before(token), question.get_token_after(token)
    if token.word in ("can", "could", "let", "lets", "allow"):
        return "teacher" in (before.stem, after.stem, question.get_token_after(after).stem)
    return token.stem == "teacher" and after.role == "used" and after.word in ("get", "reach", "hit", "make")


def _check_pronoun(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Reject a lookup for "Is that close to Alton?", because "that" is a second figure which the lookup omits."""
    question = analysis.question
    is_subject = question.get_token_before(token).word in ("is", "was", "does") and token.word in ("that", "it")
    following_names = [
        name
        for name in question.find_tokens("district")
        if name.start > token.start and name.clause_index == token.clause_index
    ]
    has_comparison_target = any(
        question.get_token_before(name).word not in ("in", "at", "for") for name in following_names
    )
    return not (
        plan.kind == PlanKind.LOOKUP and analysis.previous_plan.districts and is_subject and has_comparison_target
    )


def _check_approximation(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Reject an approximate filter ("around $45,000", "close to hitting 50k") and proximity ("near Alton")."""
    question, after = analysis.question, analysis.question.get_token_after(token)
    if after.role == "district":
        return plan.kind != PlanKind.LOOKUP or not question.has_plural_subject
    if plan.filters and after.role == "used" and after.number is None:
        return False
    return not any(filter_.op == "is" and not filter_.values for filter_ in plan.filters)


def _check_negation(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Accept an unconsumed negation only in a clause with no content: "No, ...", "I'm not from here"."""
    question = analysis.question
    has_no_other_content = not question.has_role(*CONTENT_ROLES, "used", "limit", "order", "statistic", "way", "state")
    return not (question.is_in_content_clause(token) or has_no_other_content)


def _check_comparison(token: Token, plan: Plan, analysis: QuestionAnalysis) -> bool:
    """Require two operands for an "over" or "or less" that has no amount."""
    if plan.kind in POPULATION_KINDS and not analysis.question.has_role(
        *CONTENT_ROLES, "used", "limit", "order", "statistic"
    ):
        return False  # "And below?" would repeat the previous answer.
    has_two_operands = (
        plan.kind not in (PlanKind.LOOKUP, PlanKind.AGGREGATE) or len(plan.metrics) > 1 or len(plan.years) > 1
    )
    is_target = token.value == "gte" and analysis.question.get_token_after(token, skip=("filler",)).role in (
        "order",
        "tag",
        "used",
    )
    return has_two_operands or is_target or not analysis.question.is_in_content_clause(token)


CHECKS_BY_ROLE: dict[TokenRole, Callable[[Token, Plan, QuestionAnalysis], bool]] = {
    "order": _check_order,
    "number": lambda token, plan, analysis: token.number == len(plan.districts) > 1,
    "limit": _check_limit,
    "value": _check_value,
    "ordinal": _check_ordinal,
    "count": _check_count,
    "versus": _check_contrast,
    "comparative": _check_contrast,
    "which": _check_which,
    "statistic": _check_statistic,
    "state": _check_state,
    "year": _check_year,
    "not": _check_negation,
    "compare": _check_comparison,
    "bound": _check_comparison,
    "every_year": lambda token, plan, analysis: plan.kind not in TABLE_KINDS or analysis.question.has_role("change"),
    "flip": lambda token, plan, analysis: plan.kind not in (PlanKind.LOOKUP, PlanKind.CHANGE, *SUMMARY_KINDS),
    "filler": _check_filler,
    "it": _check_pronoun,
    "standing": lambda token, plan, analysis: (
        token.last_token.word not in ("rest", "else") or plan.kind not in POPULATION_KINDS
    ),
    "peers": lambda token, plan, analysis: bool(plan.districts),
    "all": lambda token, plan, analysis: not (token.word == "every" and plan.limit == 1),
    "about": _check_approximation,
}
