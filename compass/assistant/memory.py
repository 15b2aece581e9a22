"""Rebuild the follow-up context from the earlier questions, because the assistant stores no state."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce

from compass.assistant.catalog import Catalog, Catalogs
from compass.assistant.names import parse_name
from compass.assistant.plan import POPULATION_KINDS, PlanKind
from compass.assistant.planners.rules.planner import FollowUpContext, extract_tags, plan_question
from compass.assistant.query.executor import execute_query
from compass.assistant.query.resolver import UnresolvedPlanError, resolve_plan

MAX_CONTEXT_TURNS = 50


def select_catalog(questions: Sequence[str], catalogs: Catalogs) -> Catalog:
    """Return the catalog that answers `questions`.

    The real catalog is used unless it is empty or a question names the sample data, its state or one of its districts.
    """
    real, invented = catalogs
    if not (real.sources and invented.sources):
        return real if real.sources else invented
    for question in reversed(questions):
        words = parse_name(question).core_words
        if any(invented.name_index.has_word(word) and not real.name_index.has_word(word) for word in words):
            return invented
        if _contains_any_phrase(question, ["sample data", *invented.states]):
            return invented
        if _contains_any_phrase(question, real.states):
            break
    return real


def _contains_any_phrase(question: str, phrases: list[str]) -> bool:
    return any(re.search(rf"\b{re.escape(phrase)}\b", question, re.IGNORECASE) for phrase in phrases if phrase)


def rebuild_context(questions: Sequence[str], catalog: Catalog) -> FollowUpContext:
    return reduce(_get_cached_reducer(catalog), questions[-MAX_CONTEXT_TURNS:], FollowUpContext())


@lru_cache(maxsize=2)
def _get_cached_reducer(catalog: Catalog) -> Callable[[FollowUpContext, str], FollowUpContext]:
    """Return a memoized `_advance_context`, so that a follow-up does not execute the earlier questions again."""
    return lru_cache(maxsize=4096)(partial(_advance_context, catalog))


def _advance_context(catalog: Catalog, context: FollowUpContext, question: str) -> FollowUpContext:
    """Return the context that results from answering `question` in `context`."""
    plan = plan_question(question, context, catalog)
    if plan.kind in (PlanKind.CATALOG, PlanKind.COURTESY) or (
        plan.explain and context.plan and plan.kind == context.plan.kind
    ):
        return context
    mentioned_tags = context.mentioned_tags | extract_tags(question, catalog)
    try:
        query = resolve_plan(plan, catalog)
        result = execute_query(query, catalog)
    except UnresolvedPlanError as unresolved:
        is_understood = plan.metrics and unresolved.outcome != "decline"
        return FollowUpContext(
            plan=plan if is_understood else context.plan,
            listed_ids=context.listed_ids,
            pending_plan=plan,
            ambiguous_name=unresolved.ambiguous_name,
            candidate_ids=tuple(unresolved.candidates),
            mentioned_tags=mentioned_tags,
        )
    ids_by_field = {name: tuple(district.id for district in getattr(query, name)) for name in ("districts", "without")}
    if plan.kind in POPULATION_KINDS:
        listed_ids = tuple(row["id"] for row in result.rows)
    else:
        # Keep `listed_ids`, so that after "the second one", "and the third?" refers to the same table.
        is_from_previous_table = set(ids_by_field["districts"]) < set(context.listed_ids)
        listed_ids = (
            context.listed_ids if is_from_previous_table else tuple(dict.fromkeys(row["id"] for row in result.rows))
        )
    previous_ids = context.plan.districts if context.plan and context.plan.kind not in POPULATION_KINDS else ()
    previous_district_ids = context.previous_district_ids if previous_ids == ids_by_field["districts"] else previous_ids
    return FollowUpContext(
        plan.model_copy(update=ids_by_field),
        plan.districts,
        listed_ids,
        previous_district_ids,
        mentioned_tags=mentioned_tags,
    )
