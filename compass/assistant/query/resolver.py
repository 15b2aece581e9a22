"""Resolve a plan's strings to districts, metrics, years and peer sets. Anything outside the catalog is rejected."""

from compass.assistant.catalog import Catalog
from compass.assistant.datasets.mapping import Metric
from compass.assistant.formatting import join_with_conjunction
from compass.assistant.names import District
from compass.assistant.plan import POPULATION_KINDS, Plan, PlanKind
from compass.assistant.query.conditions import normalize_filters
from compass.assistant.query.districts import describe_coverage, resolve_district
from compass.assistant.query.periods import resolve_years
from compass.assistant.query.types import Query, QueryCondition, UnresolvedPlanError
from compass.assistant.states import STATES, normalize_state_name

__all__ = ["Query", "QueryCondition", "UnresolvedPlanError", "resolve_plan"]

MAX_CELLS = 2000
NUMERIC_KINDS = (PlanKind.RANKING, PlanKind.AGGREGATE, PlanKind.STANDING)


def resolve_plan(plan: Plan, catalog: Catalog) -> Query:
    _validate_plan(plan, catalog)
    if plan.kind == PlanKind.CATALOG:
        return Query(plan, [], [])
    metrics = [catalog.metrics[key] for key in dict.fromkeys(plan.metrics)]
    primary_metric, interpretations = metrics[0], list[str]()
    states = _resolve_states(plan, primary_metric, catalog, interpretations)

    def resolve_districts(*names: str) -> list[District]:
        resolutions = [resolve_district(name, primary_metric, states, catalog) for name in names]
        interpretations.extend(interpretation for _, interpretation in resolutions if interpretation)
        return list(dict.fromkeys(district for district, _ in resolutions))

    districts, excluded_districts = resolve_districts(*plan.districts), resolve_districts(*plan.without)
    if not districts and (plan.peers or plan.kind not in POPULATION_KINDS):
        raise UnresolvedPlanError("clarify", "Which district do you mean?")
    available_years = catalog.list_years(
        primary_metric.key, states or {district.state for district in districts}
    ) or catalog.list_years(primary_metric.key)
    years = resolve_years(plan, available_years, interpretations)
    if len(districts) * len(metrics) * len(years) > MAX_CELLS:
        raise UnresolvedPlanError(
            "decline", "That is too much for one answer. Ask for fewer districts, measures or years."
        )
    conditions = [
        QueryCondition(
            filter_,
            catalog.metrics[filter_.metric],
            resolve_districts(filter_.district)[0] if filter_.district else None,
        )
        for filter_ in normalize_filters(plan.filters, catalog, interpretations)
    ]
    peer_metric = catalog.find_metric_by_role(plan.peers, primary_metric.key) if plan.peers else None
    if plan.peers and peer_metric is None:
        raise UnresolvedPlanError("decline", f"No approved source gives the {plan.peers} of these districts.")
    if plan.assumed:
        interpretations.insert(0, f"I took the question to be about the {primary_metric.label}, the default.")
    if plan.unused:
        interpretations.append(f"I did not use: {_quote_phrases(plan.unused)}.")
    group_by = catalog.metrics[plan.group_by] if plan.group_by else None
    return Query(
        plan,
        metrics,
        years,
        districts,
        excluded_districts,
        states,
        conditions,
        group_by,
        peer_metric,
        list(dict.fromkeys(interpretations)),
    )


def _validate_plan(plan: Plan, catalog: Catalog) -> None:
    if not catalog.sources:
        raise UnresolvedPlanError("decline", "No data has been approved yet. An admin can import a data set.")
    if plan.kind == PlanKind.COURTESY:
        raise UnresolvedPlanError("courtesy", "Follow up, or ask something new.")
    metric_keys = [*plan.metrics, *(filter_.metric for filter_ in plan.filters), *filter(None, [plan.group_by])]
    if plan.kind == PlanKind.DECLINE or any(key not in catalog.metrics for key in metric_keys):
        topic_clause = f" about {_quote_phrases(plan.unclear)}" if plan.unclear else " that answers that"
        raise UnresolvedPlanError(
            "decline", f"The approved data has nothing{topic_clause}. {_describe_capabilities(catalog)}"
        )
    if plan.unclear:
        advice = (
            "Put it another way, or say yes to go on without it." if plan.metrics else _describe_capabilities(catalog)
        )
        raise UnresolvedPlanError(
            "unclear", f"I did not understand {_quote_phrases(plan.unclear)}, and it may change the answer. {advice}"
        )
    if plan.kind == PlanKind.CATALOG:
        return
    if not plan.metrics:
        raise UnresolvedPlanError("clarify", f"Which measure do you mean? {_describe_capabilities(catalog)}")
    measured_keys = plan.metrics if plan.kind == PlanKind.AGGREGATE else plan.metrics[:1]
    for metric in (catalog.metrics[key] for key in measured_keys):
        if (plan.kind in NUMERIC_KINDS or plan.change) and not metric.is_numeric:
            raise UnresolvedPlanError(
                "decline",
                f"The {metric.label} is not a number in the source, so I cannot rank or average it. "
                "I can count or list districts by it, or use it as a filter.",
            )
    if plan.group_by and (
        catalog.metrics[plan.group_by].is_numeric or plan.kind not in (PlanKind.COUNT, PlanKind.AGGREGATE)
    ):
        raise UnresolvedPlanError(
            "decline", "I can break down a count or an average, by a measure that is not a number."
        )
    if plan.filters and plan.kind not in (*POPULATION_KINDS, PlanKind.STANDING):
        raise UnresolvedPlanError(
            "clarify", "Do you want the figure for the named district, or the districts that meet that condition?"
        )


def _resolve_states(plan: Plan, primary_metric: Metric, catalog: Catalog, interpretations: list[str]) -> list[str]:
    states = [normalize_state_name(name) for name in plan.states]
    if any(state not in (*STATES.values(), *catalog.states) for state in states):
        raise UnresolvedPlanError(
            "clarify", f"I could not tell which state you mean. {describe_coverage(primary_metric, catalog)}"
        )
    if uncovered_states := [state for state in states if state not in catalog.get_states(primary_metric.key)]:
        message = (
            f"{join_with_conjunction(uncovered_states)} is out of universe for the {primary_metric.label}. "
            f"{describe_coverage(primary_metric, catalog)}"
        )
        if uncovered_states == states:
            raise UnresolvedPlanError("out of universe", message)
        interpretations.append(message)
    return states


def _quote_phrases(phrases: tuple[str, ...]) -> str:
    return join_with_conjunction(f'"{phrase[:80]}"' for phrase in phrases[:6])


def _describe_capabilities(catalog: Catalog) -> str:
    examples = [
        next(metric for key, metric in mapping.metrics.items() if key in catalog.metrics)
        for mapping in catalog.mappings
    ]
    return (
        "I can look up, compare, rank and count districts by measures such as the "
        f"{join_with_conjunction((metric.label for metric in examples), 'or')}. "
        'Ask "What data do you have?" for the full list.'
    )
