"""Infer a plan's years and its change mode."""

from typing import Any

from compass.assistant.plan import POPULATION_KINDS, Filter, Plan, PlanKind
from compass.assistant.planners.rules.analysis.analyzer import QuestionAnalysis
from compass.assistant.planners.rules.disambiguation.question import ParsedQuestion
from compass.assistant.planners.rules.lexing.roles import COMPARISON_ROLES
from compass.assistant.years import format_school_year, parse_end_year, parse_year

AUXILIARIES = ("did", "does", "has", "have", "hows")
SUMMARY_KINDS = (PlanKind.COUNT, PlanKind.AGGREGATE)


def infer_change_mode(analysis: QuestionAnalysis, kind: PlanKind, filters: list[Filter], scope: Plan) -> Any:
    question = analysis.question
    change_mode = next(iter(question.get_values("way")), None) or next(
        (filter_.change for filter_ in filters if filter_.change), None
    )
    if not analysis.is_change or kind not in POPULATION_KINDS:
        return scope.change and (change_mode or scope.change)
    if kind in (PlanKind.RANKING, PlanKind.LIST) or (kind == PlanKind.AGGREGATE and _is_statistic_of_changes(question)):
        return change_mode or ("percent" if question.has_role("fastest") else "amount")
    return None


def infer_years(analysis: QuestionAnalysis, kind: PlanKind, has_change_mode: bool) -> tuple[str, ...]:
    question, previous_years = analysis.question, analysis.previous_plan.years
    available_years = analysis.catalog.list_years(analysis.primary_metric.key)
    if question.has_role("every_year") and kind in SUMMARY_KINDS:
        return tuple(available_years)
    years = _resolve_typed_years(analysis, available_years)
    if len(years) == 1 and _is_span_endpoint(analysis, kind, years[0]):
        compares_with_previous_year = (
            previous_years and previous_years[-1] != years[0] and not question.has_role("since")
        )
        return years[0], previous_years[-1] if compares_with_previous_year else "newest"
    if years:
        return years
    if len(previous_years) > 1:
        is_compatible = kind == analysis.previous_plan.kind or (kind == PlanKind.AGGREGATE and not analysis.mentions)
        return previous_years if analysis.is_change or has_change_mode or is_compatible else ()
    if analysis.is_change:
        return next((year for year in previous_years if year != "newest"), "first"), "newest"
    return previous_years


def _is_statistic_of_changes(question: ParsedQuestion) -> bool:
    """Distinguish a mean of changes ("the average raise") from a change of means ("how has the average changed")."""
    for token in question.find_tokens("statistic"):
        after = question.get_token_after(token, skip=("way", "tag"))
        has_auxiliary = any(other.word in AUXILIARIES and other.start < token.start for other in question.tokens)
        is_verb = has_auxiliary or after.word.endswith(("d", "n", "ne"))
        if after.role == "change" and not is_verb:
            return True
    return False


def _resolve_typed_years(analysis: QuestionAnalysis, available_years: list[str]) -> tuple[str, ...]:
    typed_years = analysis.question.get_values("year")
    years = tuple(
        _calculate_preceding_year(analysis.previous_plan.years, available_years) if year == "before" else year
        for year in typed_years
    )
    return () if years == ("newest",) and analysis.is_change else years


def _is_span_endpoint(analysis: QuestionAnalysis, kind: PlanKind, year: str) -> bool:
    question = analysis.question
    if analysis.is_change:
        is_start_year = question.has_role("since") or "from" in question.words or parse_year(year) is None
        return is_start_year or kind in (*SUMMARY_KINDS, PlanKind.STANDING)
    is_compared = question.has_role(*COMPARISON_ROLES)
    return is_compared and (kind == PlanKind.CHANGE or (kind in SUMMARY_KINDS and kind == analysis.previous_plan.kind))


def _calculate_preceding_year(years: tuple[str, ...], available_years: list[str]) -> str:
    """Return the year before the first of `years`, or before the newest available year if `years` is empty."""
    reference_year, newest_end_year = next(iter(years), "newest"), parse_end_year(available_years[-1])
    if year := parse_year(reference_year):
        end_year = parse_end_year(year)
    else:
        end_year = {
            "newest": newest_end_year,
            "previous": newest_end_year - 1,
            "first": parse_end_year(available_years[0]),
        }.get(reference_year) or newest_end_year + int(reference_year)
    return format_school_year(end_year - 1) if "-" in available_years[-1] else str(end_year - 1)
