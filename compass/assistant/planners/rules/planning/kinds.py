"""Infer the kind of plan that a question requests."""

from compass.assistant.datasets.mapping import Unit
from compass.assistant.plan import POPULATION_KINDS, PlanKind
from compass.assistant.planners.rules.analysis.analyzer import EMPTY_PLAN, QuestionAnalysis
from compass.assistant.planners.rules.lexing.roles import COMPARISON_ROLES
from compass.assistant.planners.rules.planning.filters import find_group_by_mention


def infer_plan_kind(analysis: QuestionAnalysis) -> PlanKind:
    if analysis.districts and not analysis.subjects.is_about_peers:
        return _infer_named_district_kind(analysis)
    return _find_explicit_kind(analysis) or _infer_implicit_kind(analysis)


def _find_explicit_kind(analysis: QuestionAnalysis) -> PlanKind | None:
    question, previous_plan = analysis.question, analysis.previous_plan
    counted_metrics = [
        mention.metric
        for mention in analysis.mentions
        if mention.metric and analysis.get_token_before(mention).role == "count"
    ]
    if any(metric.unit == Unit.COUNT for metric in counted_metrics) and not question.has_role("order", "rank"):
        return PlanKind.AGGREGATE
    if question.has_role("count") and not (question.has_role("order") and question.has_role("which")):
        return PlanKind.COUNT
    if question.has_both_sort_orders and not question.has_role("limit", "rank"):
        return PlanKind.AGGREGATE
    if (
        question.has_role("statistic")
        and analysis.primary_metric.is_numeric
        and (not question.has_role("order", "rank") or find_group_by_mention(analysis))
    ):
        return PlanKind.AGGREGATE
    if (
        question.has_role("statistic")
        and question.has_role("limit")
        and question.find_tokens("statistic")[0].start < question.find_tokens("limit")[0].start
    ):
        return PlanKind.AGGREGATE
    if question.has_role("order", "rank", "fastest", "flip") or (
        question.has_role("limit") and previous_plan.kind != PlanKind.LIST
    ):
        return PlanKind.RANKING
    if question.has_role("which") and not (question.has_role("versus", "comparative") and question.has_role("value")):
        is_ranking = previous_plan.kind == PlanKind.RANKING or (
            previous_plan is EMPTY_PLAN and not _has_conditions(analysis)
        )
        return PlanKind.RANKING if is_ranking else PlanKind.LIST
    return None


def _infer_implicit_kind(analysis: QuestionAnalysis) -> PlanKind:
    question, previous_plan = analysis.question, analysis.previous_plan
    has_no_new_content = not (_has_conditions(analysis) or analysis.mentions)
    if previous_plan.kind == PlanKind.COUNT and question.has_role("those", "all") and has_no_new_content:
        return PlanKind.LIST
    if previous_plan.kind in POPULATION_KINDS:
        return previous_plan.kind
    is_numeric = any(metric.is_numeric for metric in analysis.metrics)
    if question.has_role("threshold", "reference", "missing", "not"):
        return PlanKind.LIST
    if is_numeric:
        return PlanKind.RANKING if question.has_role("all") and not question.has_role("by") else PlanKind.AGGREGATE
    if _has_conditions(analysis):
        return (
            PlanKind.LIST
            if question.has_plural_subject and not question.has_role("by", "breakdown")
            else PlanKind.COUNT
        )
    return PlanKind.AGGREGATE


def _has_conditions(analysis: QuestionAnalysis) -> bool:
    has_categorical_metric = any(not metric.is_numeric for metric in analysis.metrics)
    return has_categorical_metric or analysis.question.has_role(
        "threshold", "reference", "value", "missing", "not", "change"
    )


def _infer_named_district_kind(analysis: QuestionAnalysis) -> PlanKind:
    question, previous_plan, is_single_district = (
        analysis.question,
        analysis.previous_plan,
        len(analysis.districts) == 1,
    )
    is_over_time = analysis.is_change or len(question.get_values("year")) > 1
    has_one_figure = is_single_district and len(analysis.mentions) < 2
    if (
        not is_single_district
        and question.has_role("statistic")
        and not question.has_role("versus", "state", "place", "reference", "peers")
    ):
        return PlanKind.AGGREGATE
    if _is_standing_question(analysis, is_single_district):
        return PlanKind.STANDING
    if is_over_time or (has_one_figure and question.has_role("year") and question.has_role(*COMPARISON_ROLES)):
        return PlanKind.CHANGE
    if (
        has_one_figure
        and question.has_role("standing", "versus")
        and not (analysis.subjects.is_inherited and analysis.mentions)
    ):
        return PlanKind.STANDING
    is_different_kind = question.has_role("versus") or (
        question.has_role("year") and previous_plan.kind == PlanKind.CHANGE
    )
    if previous_plan.kind in (PlanKind.CHANGE, PlanKind.STANDING) and not is_different_kind:
        return previous_plan.kind
    return PlanKind.LOOKUP if is_single_district else PlanKind.COMPARISON


def _is_standing_question(analysis: QuestionAnalysis, is_single_district: bool) -> bool:
    question = analysis.question
    is_comparison = question.has_role(*COMPARISON_ROLES, "standing")
    has_statewide_scope = question.has_role("state", "nation")
    has_group_scope = has_statewide_scope or (
        is_single_district and question.has_role("place", "value") and not analysis.is_change
    )
    if question.has_role("peers") or (question.has_role("rank") and (is_single_district or has_group_scope)):
        return True
    if (
        is_single_district
        and is_comparison
        and analysis.previous_plan.kind == PlanKind.AGGREGATE
        and not question.has_role("year")
    ):
        return True
    if set(question.get_values("statistic")) & {"mean", "median"}:
        return is_comparison or has_statewide_scope or question.has_word("and") or analysis.subjects.is_inherited
    return (has_group_scope and question.has_role("versus")) or (
        has_statewide_scope and (is_comparison or question.has_role("order"))
    )
