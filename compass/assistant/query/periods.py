"""Resolve the years of a plan, and record how an ambiguous year was interpreted."""

from compass.assistant.formatting import format_years, join_with_conjunction
from compass.assistant.plan import POPULATION_KINDS, Plan, PlanKind
from compass.assistant.query.types import UnresolvedPlanError
from compass.assistant.years import format_school_year, parse_end_year, parse_year


def resolve_years(plan: Plan, available_years: list[str], interpretations: list[str]) -> list[str]:
    """Return the plan's years, oldest first.

    A year with no source is included, so that the answer can report it as not reviewed.
    """
    years = sorted(
        {_resolve_year(year_text, available_years, interpretations) for year_text in plan.years}, key=parse_end_year
    )
    is_change = plan.kind == PlanKind.CHANGE or plan.uses_change
    if is_change and len(years) < 2:
        if len(available_years) < 2 and years in ([], available_years):
            raise UnresolvedPlanError(
                "not reviewed",
                f"Only {available_years[0]} has been reviewed for this measure, so I have no change to show.",
            )
        earlier_years = [
            year for year in available_years if not years or parse_end_year(year) < parse_end_year(years[0])
        ]
        if not years:
            years = [available_years[0], available_years[-1]]
        elif earlier_years and years[0] in available_years:
            years = [earlier_years[-1], years[0]]
        else:
            years = sorted({years[0], available_years[-1]}, key=parse_end_year)
    if plan.kind in POPULATION_KINDS or plan.kind == PlanKind.STANDING:
        if missing_years := [year for year in years if year not in available_years]:
            raise UnresolvedPlanError(
                "not reviewed",
                f"No approved source gives this measure for {join_with_conjunction(missing_years)}. "
                f"I have {format_years(available_years)}.",
            )
        if len(years) > 1 and not is_change and plan.kind in (PlanKind.RANKING, PlanKind.LIST):
            raise UnresolvedPlanError(
                "clarify",
                f"A ranking never mixes years. Do you want {join_with_conjunction(years, 'or')}, or the change?",
            )
    return years or available_years[-1:]


def _resolve_year(year_text: str, available_years: list[str], interpretations: list[str]) -> str:
    uses_school_years = "-" in available_years[-1]
    format_year = format_school_year if uses_school_years else str
    if year_text in ("first", "newest"):
        return available_years[0 if year_text == "first" else -1]
    if year_text == "previous" or (year_text[:1] == "-" and year_text[1:].isdecimal()):
        year = format_year(
            parse_end_year(available_years[-1]) + (-1 if year_text == "previous" else max(-100, int(year_text[:9])))
        )
        interpretations.append(f"I counted back from the newest year, {available_years[-1]}, to {year}.")
        return year
    if (parsed_year := parse_year(year_text)) is None:
        raise UnresolvedPlanError("clarify", f"I could not read the year. I have {format_years(available_years)}.")
    if ("-" in parsed_year) == uses_school_years:
        return parsed_year
    choices = [
        format_year(parse_end_year(parsed_year)),
        format_year(parse_end_year(parsed_year) + (1 if uses_school_years else -1)),
    ]
    year = next((choice for choice in choices if choice in available_years), choices[0])
    interpretations.append(
        f"I read {parsed_year} as the school year {year}." if uses_school_years else f"I read {parsed_year} as {year}."
    )
    return year
