"""Select a plan's metrics, statistics, sort order and limit."""

from typing import Any

from compass.assistant.datasets.mapping import Metric, Unit
from compass.assistant.plan import MAX_ROWS, POPULATION_KINDS, Filter, Plan, PlanKind
from compass.assistant.planners.rules.analysis.analyzer import QuestionAnalysis
from compass.assistant.planners.rules.disambiguation.question import ParsedQuestion
from compass.assistant.planners.rules.lexing.tokens import Token

SINGULAR_CUE_WORDS = ("has", "pays", "starts", "offers", "gives", "spends", "single", "whos")
PLURAL_NOUNS = ("districts", "salaries", "ones", "payers", "places", "schools")
SCOPE_PREPOSITIONS = ("among", "amongst", "for", "of", "in", "across", "within")


def select_metrics(analysis: QuestionAnalysis, kind: PlanKind, filters: list[Filter]) -> tuple[str, ...]:
    if kind not in POPULATION_KINDS:
        keys = _select_lookup_metrics(analysis, kind)
    elif kind in (PlanKind.COUNT, PlanKind.LIST):
        keys = _select_count_metrics(analysis, kind, filters)
    else:
        keys = _select_ranked_or_aggregated_metrics(analysis, kind, filters)
    return tuple(dict.fromkeys(keys))


def is_metric_assumed(analysis: QuestionAnalysis, metric: Metric) -> bool:
    if analysis.previous_plan.metrics or not metric.is_numeric:
        return False
    if metric_mention := next((mention for mention in analysis.mentions if mention.metric is metric), None):
        return 0 < len(metric_mention.tags) < len(metric.tags)
    return not analysis.question.has_role("count")


def select_statistics(analysis: QuestionAnalysis, scope: Plan) -> tuple[Any, ...]:
    names = []
    for value in analysis.question.get_values("statistic"):
        names += ["min", "max"] if value == "range" else [value]
    if analysis.question.has_both_sort_orders:
        names += ["min", "max"]
    is_additive = all(metric.adds_up for metric in _list_unfiltered_metrics(analysis) or [analysis.primary_metric])
    names = [name for name in names if name != "sum" or is_additive]
    return tuple(dict.fromkeys(names or scope.statistics or (["sum"] if is_additive else [])))


def infer_sort_order(analysis: QuestionAnalysis, kind: PlanKind, scope: Plan) -> Any:
    question = analysis.question
    order_tokens = question.find_tokens("order") or question.find_tokens("comparative")
    # In "the top 5 lowest" and "only the top 3", "top" means the first rows and gives no direction.
    direction_tokens = [token for token in order_tokens if token.word != "top"] or (
        [] if question.has_word("only", "just") else order_tokens
    )
    requests_two_rankings = (
        len({token.value for token in order_tokens}) > 1 and question.has_word("and") and not question.has_role("rank")
    )
    if kind == PlanKind.RANKING and requests_two_rankings:
        order_tokens[-1].role = "misfit"
    is_descending = (direction_tokens[0].value if direction_tokens else scope.order) == "desc"
    is_decrease = "down" in question.get_values("change") and kind in POPULATION_KINDS
    # In "flip it, lowest 3", the flip is redundant. "The top 5, reversed" is ambiguous.
    if direction_tokens and direction_tokens[0].value == scope.order:
        question.mark_unsupported("flip")
    reversals = [
        question.has_role("fastest") and not analysis.is_change,
        question.has_role("flip") and not direction_tokens,
        is_decrease,
    ]
    is_reversed = sum(reversals) % 2 == 1
    return "desc" if is_descending != is_reversed else "asc"


def infer_limit_and_position(question: ParsedQuestion, kind: PlanKind, scope: Plan) -> tuple[int | None, int | None]:
    """Return the row limit and the requested position in the ranking. Either may be None."""
    if kind not in (PlanKind.RANKING, PlanKind.LIST):
        return None, None
    if limits := question.get_values("limit"):
        return limits[0], None
    for token in question.find_tokens("ordinal"):
        if (position := int(token.value)) > 0 and question.get_token_after(token).word != "year":
            return position, position
    requests_all = question.has_role("all") or ("all" in question.words and question.has_role("rank", "which"))
    if requests_all and (question.has_role("rank") or not question.has_role("order")):
        return MAX_ROWS, None
    if scope.kind == kind and not (question.has_role("which") and question.has_role("order")):
        return scope.limit, scope.position
    return (
        1
        if kind == PlanKind.RANKING and question.has_role("order", "which") and _is_single_row_request(question)
        else None
    ), None


def _is_single_row_request(question: ParsedQuestion) -> bool:
    if question.has_role("rank") or any(_is_sort_direction(token) for token in question.find_tokens("order")):
        return False
    if question.has_role("which") and question.has_word(*SINGULAR_CUE_WORDS):
        return True
    plurals = [token for token in question.tokens if token.last_token.word in PLURAL_NOUNS]
    return all(token.word != "salaries" and _is_search_scope(token, question) for token in plurals)


def _is_sort_direction(token: Token) -> bool:
    return (
        bool({"to", "first", "ascending", "descending"} & set(token.raw_text.lower().split())) and token.word != "first"
    )


def _is_search_scope(plural: Token, question: ParsedQuestion) -> bool:
    """Return whether `plural` is the scope of the search, as in "the lowest pay among the 12,000+ districts"."""
    token = plural
    while (token := question.get_token_before(token)).clause_index == plural.clause_index and token.role not in (
        "order",
        "which",
        "year",
    ):
        if token.word in SCOPE_PREPOSITIONS:
            return question.get_token_before(token).role != "which"
    return False


def _list_unfiltered_metrics(analysis: QuestionAnalysis) -> list[Metric]:
    return [mention.metric for mention in analysis.mentions if mention.metric and not mention.is_condition]


def _select_lookup_metrics(analysis: QuestionAnalysis, kind: PlanKind) -> list[str]:
    question, inherited_keys = analysis.question, list(analysis.previous_plan.metrics)
    if kind == PlanKind.STANDING:
        keys = [
            metric.key
            for metric in _list_unfiltered_metrics(analysis)
            if not (metric.role and question.has_role("peers"))
        ]
    else:
        # "Is it in the IEA?" is answered by looking up the district's value.
        values = (
            analysis.catalog.find_closest_metric([key for key, _ in token.value], analysis.primary_metric.key)
            for token in question.find_tokens("value")
        )
        keys = [metric.key for metric in (*analysis.metrics, *values) if metric]
        is_added = (
            question.has_role("add", "versus", "comparative")
            and not question.has_role("year")
            and len(analysis.districts) == 1
        )
        if keys and is_added and analysis.subjects.is_inherited:
            keys = [*inherited_keys, *keys]
    return keys or inherited_keys or ([] if question.has_role("count") else [analysis.primary_metric.key])


def _select_count_metrics(analysis: QuestionAnalysis, kind: PlanKind, filters: list[Filter]) -> list[str]:
    """Return the metric to count, preferring the last filter that is not merely a district category or size."""
    numeric_keys = [metric.key for metric in _list_unfiltered_metrics(analysis) if metric.is_numeric]
    if kind == PlanKind.LIST and numeric_keys:
        return numeric_keys
    filtered_metrics = [analysis.catalog.metrics[filter_.metric] for filter_ in filters]
    countable_metrics = [metric for metric in filtered_metrics if metric.unit not in (Unit.TEXT, Unit.BAND)]
    countable_metrics = [metric for metric in countable_metrics if metric.role != "size"] or countable_metrics
    inherited_keys = (
        analysis.previous_plan.metrics
        if analysis.previous_plan.kind in (PlanKind.COUNT, PlanKind.LIST) or not filtered_metrics
        else ()
    )
    candidate_keys = [
        *(metric.key for metric in countable_metrics[-1:]),
        *numeric_keys,
        *inherited_keys,
        *(metric.key for metric in (*filtered_metrics[-1:], *analysis.metrics)),
    ]
    return candidate_keys[:1] or [analysis.primary_metric.key]


def _select_ranked_or_aggregated_metrics(
    analysis: QuestionAnalysis, kind: PlanKind, filters: list[Filter]
) -> list[str]:
    question, unfiltered_metrics = analysis.question, _list_unfiltered_metrics(analysis)
    secondary_keys = [metric.key for metric in unfiltered_metrics] if kind == PlanKind.RANKING else []
    if kind == PlanKind.RANKING and (sort_metric := _find_sort_metric(analysis)):
        return [sort_metric.key, *secondary_keys]
    keys = [metric.key for metric in unfiltered_metrics if metric.is_numeric]
    keys = keys or [key for key in analysis.previous_plan.metrics if analysis.catalog.metrics[key].is_numeric]
    keys = keys or [metric.key for metric in analysis.metrics if metric.is_numeric and metric.role != "size"][:1]
    keys = keys or secondary_keys
    if not keys and kind == PlanKind.RANKING and filters and not question.has_role("order", "rank"):
        # "The 10 largest districts" requests a ranking by size.
        return [filters[0].metric]
    if not keys and (filters or question.has_role("order", "statistic", "rank", "change")):
        return [analysis.primary_metric.key]
    return [*keys, *secondary_keys]


def _find_sort_metric(analysis: QuestionAnalysis) -> Metric | None:
    """Return the numeric metric that directly follows "by" or "highest", even if it is also filtered."""
    for role in ("by", "order"):
        for mention in analysis.mentions:
            metric, before = (
                mention.metric,
                analysis.get_token_before(mention, skip=("filler", "limit", "statistic", "used")),
            )
            is_filter_only = metric and metric.role == "size" and mention.is_condition
            if before.role == role and metric and metric.is_numeric and not is_filter_only:
                return metric
    return None
