"""Step 4: derive each field of the plan from the analysis."""

from compass.assistant.plan import POPULATION_KINDS, Filter, Plan, PlanKind
from compass.assistant.planners.rules.analysis.analyzer import EMPTY_PLAN, QuestionAnalysis
from compass.assistant.planners.rules.lexing.roles import CONTENT_ROLES
from compass.assistant.planners.rules.planning.filters import (
    apply_change_direction,
    extract_filters,
    find_group_by_mention,
    select_inherited_filters,
)
from compass.assistant.planners.rules.planning.measures import (
    infer_limit_and_position,
    infer_sort_order,
    is_metric_assumed,
    select_metrics,
    select_statistics,
)
from compass.assistant.planners.rules.planning.periods import SUMMARY_KINDS, infer_change_mode, infer_years

# A source must cover at least this many states to answer a national question.
MIN_NATIONAL_STATE_COUNT = 40


def build_plan(analysis: QuestionAnalysis, kind: PlanKind) -> Plan:
    question, previous_plan = analysis.question, analysis.previous_plan
    # The previous plan's filters and order are inherited only by a question of a compatible kind.
    is_compatible = previous_plan.kind == kind or (previous_plan.kind in POPULATION_KINDS and kind in POPULATION_KINDS)
    scope = previous_plan if is_compatible else EMPTY_PLAN

    group_by = _select_group_by(analysis) if kind in SUMMARY_KINDS else None
    filters = _build_filters(analysis, kind)
    metrics = select_metrics(analysis, kind, filters)
    change = infer_change_mode(analysis, kind, filters, scope)
    if kind in (PlanKind.COUNT, PlanKind.LIST):
        filters = apply_change_direction(filters, analysis, metrics[0])
    districts = analysis.districts or analysis.subjects.resolve_scope_districts(scope)
    inherited_peers = None if question.has_role("state", "place") else scope.peers
    limit, position = infer_limit_and_position(question, kind, scope)
    return Plan(
        kind=kind,
        metrics=metrics,
        districts=districts,
        without=(*scope.without, *analysis.subjects.excluded_names)
        if kind in (*POPULATION_KINDS, PlanKind.STANDING)
        else (),
        states=_select_states(analysis),
        years=infer_years(analysis, kind, bool(change)),
        filters=(*(select_inherited_filters(scope, filters, metrics[0], analysis) if metrics else ()), *filters),
        order=infer_sort_order(analysis, kind, scope),
        limit=limit,
        position=position,
        statistics=select_statistics(analysis, scope) if kind == PlanKind.AGGREGATE else (),
        group_by=group_by
        or _find_contrasted_metric(analysis, kind, filters)
        or (scope.group_by if kind == scope.kind else None),
        peers=next(iter(question.get_values("peers")), inherited_peers),
        change=change,
        explain=next(iter(question.get_values("explain")), None),
        assumed=bool(metrics) and is_metric_assumed(analysis, analysis.catalog.metrics[metrics[0]]),
    )


def _build_filters(analysis: QuestionAnalysis, kind: PlanKind) -> list[Filter]:
    if kind in (*POPULATION_KINDS, PlanKind.STANDING):
        return extract_filters(analysis)
    # A lookup needs no filter: the value answers "Is Peoria above $50k?" and "Does it not have a sick leave bank?"
    question = analysis.question
    for token in question.find_tokens("not", "missing"):
        negated_token = question.get_token_after(token, skip=("filler",))
        # "Children not in poverty" requests a different figure, not a yes or no.
        is_complement = negated_token.role == "metric" and analysis.catalog.metrics[negated_token.value[0]].adds_up
        if question.has_role(*CONTENT_ROLES) and negated_token.role not in ("tag", "year") and not is_complement:
            token.role = "used"
    for token in question.find_tokens("threshold"):
        if token.value[0].op or token.value[0].unit or token.scale > 1:
            token.role = "used"
    return []


def _select_group_by(analysis: QuestionAnalysis) -> str | None:
    if (mention := find_group_by_mention(analysis)) is None or mention.metric is None:
        return None
    mention.is_condition = True
    if analysis.question.has_word("without"):
        analysis.question.mark_used("not")
    return mention.metric.key


def _find_contrasted_metric(analysis: QuestionAnalysis, kind: PlanKind, filters: list[Filter]) -> str | None:
    """Return the metric to group by when the question contrasts its values, as in "IEA versus IFT"."""
    if kind not in SUMMARY_KINDS or (
        analysis.question.has_role("or") and not analysis.question.has_role("comparative")
    ):
        return None
    return next((filter_.metric for filter_ in filters if filter_.op == "is" and len(filter_.values) > 1), None)


def _select_states(analysis: QuestionAnalysis) -> tuple[str, ...]:
    question = analysis.question
    if len(analysis.catalog.get_states(analysis.primary_metric.key)) < MIN_NATIONAL_STATE_COUNT:
        question.mark_unsupported("nation")
    if any(token.word == "state" and question.get_token_before(token).role == "by" for token in question.tokens):
        return tuple(analysis.catalog.get_states(analysis.primary_metric.key))
    return question.get_values("place") or (
        () if question.has_role("nation") or analysis.subjects.district_names else analysis.previous_plan.states
    )
