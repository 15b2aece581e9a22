"""Extract a question's filters. A condition that matches no metric stays unconsumed and triggers a clarification."""

from typing import Any

from compass.assistant.datasets.mapping import NO, YES, Unit
from compass.assistant.plan import Filter, Plan, PlanKind
from compass.assistant.planners.rules.analysis.analyzer import QuestionAnalysis
from compass.assistant.planners.rules.analysis.mentions import MetricMention
from compass.assistant.planners.rules.disambiguation.question import ParsedQuestion
from compass.assistant.planners.rules.planning.thresholds import TokenFilterPairs, extract_threshold_filters

REVERSED_OPERATORS = {"gt": "lt", "gte": "lte", "lt": "gt", "lte": "gte"}
RESTRICTING_WORDS = ("only", "just", "among", "narrow", "limit", "restrict")


def extract_filters(analysis: QuestionAnalysis) -> list[Filter]:
    question = analysis.question
    if not analysis.districts:
        question.mark_unsupported("reference")
    token_filters = extract_threshold_filters(analysis)
    # In "big districts (6,000 and up)", the number defines "big".
    threshold_metric_keys = {filter_.metric for _, filter_ in token_filters}
    if any(analysis.catalog.metrics[key].role == "size" for key in threshold_metric_keys):
        question.mark_used("vague")
    token_filters += [
        (token, filter_)
        for token, filter_ in _extract_value_filters(analysis)
        if filter_.metric not in threshold_metric_keys
    ]
    token_filters += _extract_presence_filters(analysis, {filter_.metric for _, filter_ in token_filters})
    if (
        analysis.primary_metric.unit == Unit.YES_NO
        and analysis.previous_plan.kind == PlanKind.LOOKUP
        and not analysis.mentions
    ):
        # Handle "How many districts do?" after a lookup of a yes-or-no metric.
        token_filters.append((question.tokens[0], Filter(metric=analysis.primary_metric.key, op="is", values=(YES,))))
    token_filters.sort(key=lambda pair: pair[0].start)
    _reject_unsupported_logic(question, token_filters)
    return _merge_filters([filter_ for _, filter_ in token_filters])


def find_group_by_mention(analysis: QuestionAnalysis) -> MetricMention | None:
    """Return the mention to group by, as in "by union" or "with and without a sick leave bank"."""
    question = analysis.question
    for mention in analysis.mentions:
        if mention.metric and not mention.metric.is_numeric:
            follows_by = analysis.get_token_before(mention, skip=("filler",)).role == "by" or question.has_role(
                "breakdown"
            )
            is_filtered = question.has_role("value", "threshold", "not", "missing", "year")
            is_unfiltered_category = mention.metric.unit != Unit.YES_NO and not is_filtered
            if follows_by or is_unfiltered_category or (question.has_word("with") and question.has_word("without")):
                return mention
    return None


def apply_change_direction(filters: list[Filter], analysis: QuestionAnalysis, metric: str) -> list[Filter]:
    """Apply the direction of a change to `filters`.

    "How many cut pay?" compares the change with zero, and "cut by over 5%" means a change below -5%.
    """
    directions = set(analysis.question.get_values("change")) - {""}
    if len(directions) != 1:
        return filters
    if is_decrease := directions == {"down"}:
        filters = [
            filter_.model_copy(update={"op": REVERSED_OPERATORS.get(filter_.op, filter_.op), "number": -filter_.number})
            if filter_.change and filter_.number
            else filter_
            for filter_ in filters
        ]
    if any(filter_.metric == metric and not filter_.change for filter_ in filters):
        analysis.question.find_tokens("change")[0].role = "misfit"
    op: Any = "lt" if is_decrease else "gt"
    is_bounded = any(filter_.change and filter_.op.startswith(op) for filter_ in filters)
    return filters if is_bounded else [*filters, Filter(metric=metric, op=op, number=0, change="amount")]


def select_inherited_filters(
    scope: Plan, new_filters: list[Filter], metric: str, analysis: QuestionAnalysis
) -> list[Filter]:
    """Return the filters of `scope` that a follow-up inherits.

    A new filter on a metric replaces the previous one. "What about severance?" also replaces the counted metric.
    """
    question, units_by_key = analysis.question, {key: metric.unit for key, metric in analysis.catalog.metrics.items()}
    is_restricting = question.has_role("those", "add") or question.has_word(*RESTRICTING_WORDS)
    counted_key = scope.metrics[0] if scope.kind in (PlanKind.COUNT, PlanKind.LIST) else None
    replaced_keys, inherited_filters = {filter_.metric for filter_ in new_filters}, []
    for filter_ in scope.filters:
        if question.has_role("state") and not new_filters and filter_.metric != counted_key:
            continue
        if (
            filter_.metric == counted_key != metric
            and not is_restricting
            and units_by_key[metric] == units_by_key[filter_.metric]
        ):
            filter_ = filter_.model_copy(update={"metric": metric})
        elif (
            filter_.metric == counted_key != metric
            and not is_restricting
            and metric in replaced_keys
            and filter_.values == (YES,)
        ):
            continue
        operator_prefixes = {other.op[:2] for other in new_filters if other.metric == filter_.metric}
        if not operator_prefixes or (
            is_restricting and filter_.number is not None and filter_.op[:2] not in operator_prefixes
        ):
            inherited_filters.append(filter_)
    return inherited_filters


def _merge_filters(filters: list[Filter]) -> list[Filter]:
    """Merge the value filters of each metric and deduplicate their values.

    A redundant exclusion is removed, such as the second part of "independent, not IEA".
    """
    filters_by_key: dict[Any, Filter] = {}
    for index, filter_ in enumerate(filters):
        key = (filter_.metric, filter_.op) if filter_.values else index
        values = (*filters_by_key.get(key, filter_).values, *filter_.values)
        filters_by_key[key] = filter_.model_copy(update={"values": tuple(dict.fromkeys(values))})
    for metric in {filter_.metric for filter_ in filters}:
        inclusion, exclusion = filters_by_key.get((metric, "is")), filters_by_key.get((metric, "is_not"))
        if inclusion and exclusion and set(inclusion.values).isdisjoint(exclusion.values):
            del filters_by_key[metric, "is_not"]
    return list(filters_by_key.values())


def _extract_value_filters(analysis: QuestionAnalysis) -> TokenFilterPairs:
    token_filters = []
    for token in analysis.question.find_tokens("value"):
        metric = analysis.catalog.find_closest_metric([key for key, _ in token.value], analysis.primary_metric.key)
        assert metric
        op: Any = "is_not" if analysis.question.consume_negation(token) else "is"
        token_filters.append((token, Filter(metric=metric.key, op=op, values=(dict(token.value)[metric.key],))))
    return token_filters


def _extract_presence_filters(analysis: QuestionAnalysis, filtered_keys: set[str]) -> TokenFilterPairs:
    """Build filters from metric mentions. A yes-or-no metric implies Yes, and "no X" tests for its absence."""
    question, token_filters = analysis.question, []
    for mention in analysis.mentions:
        metric, token = mention.metric, question.tokens[mention.first_index]
        if metric and metric.key in filtered_keys and not metric.is_numeric:
            mention.is_condition = True
        if metric is None or mention.is_condition:
            continue
        cues = [cue for cue in question.find_tokens("missing", "reported") if cue.clause_index == token.clause_index]
        is_negated, after = (
            question.consume_negation(token),
            question.get_token_after(question.tokens[mention.last_index], skip=("filler",)),
        )
        if is_negated and question.get_token_after(question.tokens[mention.last_index]).word == "filter":
            token.role = "misfit"
        if is_negated and not cues and metric.adds_up:
            filter_ = Filter(metric=metric.key, op="is", number=0)
        elif any(cue.role == "missing" for cue in cues) or (is_negated and (cues or metric.unit != Unit.YES_NO)):
            filter_ = Filter(metric=metric.key, op="missing")
        elif metric.unit == Unit.YES_NO:
            filter_ = Filter(metric=metric.key, op="is", values=(NO if is_negated else YES,))
        elif metric.unit == Unit.MONTH and after.role == "year" and after.value.isdecimal():
            filter_, after.role = Filter(metric=metric.key, op="is", values=(after.value,)), "used"
        elif cues and question.has_role("count") and not filtered_keys:
            filter_ = Filter(metric=metric.key, op="reported")
        else:
            continue
        for cue in cues:
            cue.role = "used"
        mention.is_condition = True
        token_filters.append((token, filter_))
    return token_filters


def _reject_unsupported_logic(question: ParsedQuestion, token_filters: TokenFilterPairs) -> None:
    """Mark disjunctions and approximate equality as unsupported, because a plan's filters are exact and ANDed."""
    for cue in question.find_tokens("or"):
        preceding_filters = [filter_ for token, filter_ in token_filters if token.start < cue.start][-1:]
        following_filters = [filter_ for token, filter_ in token_filters if token.start > cue.start][:1]
        if (
            preceding_filters
            and following_filters
            and (preceding_filters[0].metric != following_filters[0].metric or not preceding_filters[0].values)
        ):
            cue.role = "misfit"
    for token, filter_ in token_filters:
        # "Who pays 70k?" rarely means exactly 70,000.
        is_approximate = token.scale > 1 or (
            token.unit == "dollars" and question.get_token_before(token).word not in ("at", "of")
        )
        if filter_.op == "is" and filter_.number and is_approximate and not token.value[0].op:
            token.role = "misfit"
