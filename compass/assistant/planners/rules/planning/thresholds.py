"""Bind each threshold in a question to the metric that it tests."""

from dataclasses import replace
from typing import Any

from compass.assistant.datasets.mapping import UNLIMITED, Metric, Unit
from compass.assistant.plan import Filter
from compass.assistant.planners.rules.analysis.analyzer import QuestionAnalysis
from compass.assistant.planners.rules.analysis.mentions import MetricMention
from compass.assistant.planners.rules.disambiguation.numbers import Threshold
from compass.assistant.planners.rules.lexing.tokens import Token

# A bare number of at least this value may be a student count. A smaller one may be thousands of dollars.
MIN_DISTRICT_SIZE = 200
MIN_SALARY = 10_000

# Each filter, paired with its source token.
TokenFilterPairs = list[tuple[Token, Filter]]


def extract_threshold_filters(analysis: QuestionAnalysis) -> TokenFilterPairs:
    token_filters = []
    for token in analysis.question.find_tokens("threshold"):
        for threshold in token.value:
            if filter_ := _bind_threshold(threshold, token, analysis):
                token_filters.append((token, filter_))
                token.role = "used"
    return token_filters


def _bind_threshold(threshold: Threshold, token: Token, analysis: QuestionAnalysis) -> Filter | None:
    """Return the filter for `threshold`, or None if no metric is compatible.

    It binds to the metric directly after it ("12,000 students"), or else to the nearest compatible metric before it.
    """
    question, mentions, primary_metric = analysis.question, analysis.mentions, analysis.primary_metric
    token_index, after = question.tokens.index(token), question.get_token_after(token, skip=("used",))
    following_mentions = [
        candidate
        for candidate in mentions
        if question.tokens[candidate.first_index] is after and (candidate.metric_keys or threshold.unit != "percent")
    ]
    other_mentions = [
        *(candidate for candidate in reversed(mentions) if candidate.first_index < token_index),
        *(candidate for candidate in mentions if candidate.first_index > token_index),
    ]
    if (threshold.number or 0) >= MIN_SALARY:
        # In "over 12,000 students and above 50k", enrollment already has a threshold, so try it last.
        other_mentions.sort(key=lambda mention: mention.is_condition and mention.metric is not primary_metric)
    candidates: list[tuple[MetricMention | None, Metric | None]] = [
        (candidate, candidate.metric) for candidate in (*following_mentions, *other_mentions)
    ]
    candidates.append((None, primary_metric))
    if after.stem == "district" and not (threshold.unit or _is_compatible(threshold, primary_metric)):
        candidates.clear()
    if (threshold.number or 0) >= MIN_DISTRICT_SIZE:
        # A bare number that cannot be an amount is a district size: "the under-500 districts".
        candidates.append((None, analysis.catalog.find_metric_by_role("size", primary_metric.key)))
    for mention, metric in candidates:
        is_unit_noun = mention is not None and mention in following_mentions and bool(mention.metric_keys)
        if metric and (filter_ := _build_filter(threshold, metric, analysis, may_be_change=not is_unit_noun)):
            if mention:
                mention.is_condition = True
            return (
                filter_.model_copy(update={"op": "is_not"})
                if filter_.values and question.consume_negation(token)
                else filter_
            )
    return None


def _build_filter(
    threshold: Threshold, metric: Metric, analysis: QuestionAnalysis, may_be_change: bool
) -> Filter | None:
    question, number = analysis.question, threshold.number
    if threshold.unit == "unlimited":
        allows_unlimited = "unlimited" in metric.symbols.values()
        return Filter(metric=metric.key, op="is", values=(UNLIMITED,)) if allows_unlimited else None
    previous_filter = next(
        (
            filter_
            for filter_ in analysis.previous_plan.filters
            if filter_.metric == metric.key and filter_.number is not None
        ),
        None,
    )
    op = threshold.op or (previous_filter.op if previous_filter else "is")
    plausible_minimum = metric.plausible[0] if metric.plausible else None
    is_small = number is not None and (plausible_minimum is None or number <= plausible_minimum)
    is_about_change = (
        question.has_role("fastest")
        or any(question.get_values("change"))
        or (previous_filter and previous_filter.change)
    )
    if may_be_change and metric.is_numeric and is_about_change and (is_small or threshold.unit == "percent"):
        change: Any = "percent" if threshold.unit == "percent" else "amount"
        return Filter(metric=metric.key, op=op, number=number, change=change)
    if (
        (threshold.op or previous_filter)
        and number
        and plausible_minimum
        and 1000 < plausible_minimum <= number * 1000
        and number < MIN_DISTRICT_SIZE
    ):
        # 65 is not a plausible salary, so "above 65" means 65,000.
        threshold = replace(threshold, number=number * 1000)
    if not _is_compatible(threshold, metric):
        return None
    return Filter(metric=metric.key, op=op, number=threshold.number, than=threshold.than)


def _is_compatible(threshold: Threshold, metric: Metric) -> bool:
    if threshold.unit:
        return metric.unit == threshold.unit
    if threshold.number is not None and metric.unit == Unit.DOLLARS and metric.plausible:
        return threshold.number >= metric.plausible[0]
    return metric.is_numeric or (metric.unit == Unit.BAND and threshold.than is None)
