"""Plan questions with rules, without an API key.

The grammar is built in, and the catalog supplies measures and locations. A question passes through five steps, one per
subpackage: lexing, disambiguation, analysis, planning and validation. They share one token list and mutate its roles
(see lexing/roles.py). docs/assistant.md follows an example through each step.
"""

from compass.assistant.catalog import Catalog
from compass.assistant.plan import Plan, PlanKind
from compass.assistant.planners.rules.analysis.analyzer import QuestionAnalysis
from compass.assistant.planners.rules.context import FollowUpContext, apply_district_correction, select_candidates
from compass.assistant.planners.rules.disambiguation.question import ParsedQuestion
from compass.assistant.planners.rules.disambiguation.resolver import disambiguate_tokens
from compass.assistant.planners.rules.lexing.lexicon import get_lexicon
from compass.assistant.planners.rules.lexing.roles import NON_CONTENT_ROLES
from compass.assistant.planners.rules.lexing.tagger import tag_tokens
from compass.assistant.planners.rules.planning.builder import build_plan
from compass.assistant.planners.rules.planning.kinds import infer_plan_kind
from compass.assistant.planners.rules.planning.refusals import build_refusal_plan
from compass.assistant.planners.rules.validation.validator import annotate_unparsed_words

__all__ = ["FollowUpContext", "extract_tags", "plan_question"]

REPEAT_WORDS = ("again", "redo", "rerun", "same", "show", "see")
ARTIFACT_WORDS = ("chart", "graph", "plot", "table", "csv", "download", "export")


def plan_question(text: str, context: FollowUpContext, catalog: Catalog) -> Plan:
    if not catalog.metrics:
        return Plan(kind=PlanKind.DECLINE)
    lexicon = get_lexicon(catalog)
    tokens = tag_tokens(text, lexicon)
    if context.pending_plan and (selected_ids := select_candidates(text, tokens, context, catalog)):
        return _apply_selection(context.pending_plan, context.ambiguous_name, selected_ids)
    if context.plan and (districts := apply_district_correction(text, tokens, context, catalog)):
        return context.plan.model_copy(update={"districts": districts, "unused": ()})
    question = disambiguate_tokens(tokens, lexicon)
    if plan := _plan_non_query(question, context):
        return plan
    analysis = QuestionAnalysis(question, context)
    kind = infer_plan_kind(analysis)
    # Validation runs last, because building the plan is what marks tokens as used.
    return build_refusal_plan(analysis, kind) or annotate_unparsed_words(build_plan(analysis, kind), analysis)


def extract_tags(text: str, catalog: Catalog) -> frozenset[str]:
    tokens = tag_tokens(text, get_lexicon(catalog)) if catalog.metrics else []
    return frozenset(token.value for token in tokens if token.role == "tag")


def _plan_non_query(question: ParsedQuestion, context: FollowUpContext) -> Plan | None:
    """Return the plan for a confirmation, a request for sources, small talk or an out-of-scope topic, else None."""
    has_no_subject, pending_plan = not question.has_role("district", "tag", "metric", "value"), context.pending_plan
    if pending_plan and pending_plan.unclear and question.has_role("agree") and has_no_subject:
        return pending_plan.model_copy(update={"unclear": (), "unused": (*pending_plan.unclear, *pending_plan.unused)})
    if question.has_role("explain") and has_no_subject and context.plan and not question.has_role("unknown", "beyond"):
        return context.plan.model_copy(
            update={"explain": question.get_values("explain")[0], "unused": (), "assumed": False}
        )
    if out_of_scope_tokens := question.find_tokens("beyond"):
        return Plan(kind=PlanKind.DECLINE, unclear=tuple(token.raw_text for token in out_of_scope_tokens))
    has_no_content = all(token.role in NON_CONTENT_ROLES for token in question.tokens) and not question.has_role(
        "all", "those", "state"
    )
    if has_no_content and context.plan and not question.has_word("help"):
        return _plan_empty_follow_up(question, context.plan)
    requests_catalog = question.has_role("catalog") and not question.has_role(
        "district", "order", "statistic", "threshold"
    )
    if has_no_content or requests_catalog or (has_no_subject and question.has_role("explain")):
        return Plan(kind=PlanKind.CATALOG)
    return None


def _plan_empty_follow_up(question: ParsedQuestion, previous_plan: Plan) -> Plan:
    """Plan a follow-up with no content words.

    "Show me" and "again" repeat `previous_plan`, but "Is it a nice place to live?" must be declined.
    """
    if question.has_word("show", "see", "they") and previous_plan.kind == PlanKind.COUNT:
        return previous_plan.model_copy(update={"kind": PlanKind.LIST})
    if question.has_role("greeting", "agree"):
        return Plan(kind=PlanKind.COURTESY)
    return previous_plan if question.has_word(*REPEAT_WORDS, *ARTIFACT_WORDS) else Plan(kind=PlanKind.DECLINE)


def _apply_selection(plan: Plan, ambiguous_name: str, selected_ids: tuple[str, ...]) -> Plan:
    def replace_name(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(
            name
            for original_name in names
            for name in (selected_ids if original_name == ambiguous_name else [original_name])
        )

    filters = tuple(
        filter_.model_copy(update={"than": selected_ids[0]}) if filter_.than == ambiguous_name else filter_
        for filter_ in plan.filters
    )
    return plan.model_copy(
        update={"districts": replace_name(plan.districts), "without": replace_name(plan.without), "filters": filters}
    )
