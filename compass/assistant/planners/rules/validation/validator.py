"""Step 5: validate the plan against its question. A token that the plan ignores triggers a clarification."""

from compass.assistant.plan import Plan
from compass.assistant.planners.rules.analysis.analyzer import QuestionAnalysis
from compass.assistant.planners.rules.validation.checks import CHECKS_BY_ROLE
from compass.assistant.planners.rules.validation.unparsed_tokens import is_possible_condition

# Consuming a token changes its role to "used", so a token that still has one of these roles was not consumed.
MUST_CONSUME_ROLES = ("threshold", "missing", "except", "misfit", "vague")


def annotate_unparsed_words(plan: Plan, analysis: QuestionAnalysis) -> Plan:
    """Return `plan` with `unclear` (words that may change the answer) and `unused` (words that are only reported)."""
    question = analysis.question
    unclear: list[str] = []
    unused = [*analysis.previous_plan.unclear, *question.unused_words]
    for token in question.tokens:
        if token.role == "unknown":
            (unclear if is_possible_condition(token, plan, analysis) else unused).append(token.raw_text)
        elif token.role in MUST_CONSUME_ROLES or (
            token.role in CHECKS_BY_ROLE and not CHECKS_BY_ROLE[token.role](token, plan, analysis)
        ):
            unclear.append(token.raw_text)
    unclear += [name for name in analysis.subjects.excluded_names if name not in plan.without]
    planned_keys = {*plan.metrics, *(filter_.metric for filter_ in plan.filters), plan.group_by}
    for mention in analysis.mentions:
        if mention.metric and mention.metric.key not in planned_keys and not (mention.metric.role and plan.peers):
            unclear.append(question.tokens[mention.first_index].raw_text)
    return plan.model_copy(update={"unclear": tuple(dict.fromkeys(unclear)), "unused": tuple(dict.fromkeys(unused))})
