"""Decline questions that use the catalog's vocabulary but request data that it does not contain."""

from compass.assistant.plan import Plan, PlanKind
from compass.assistant.planners.rules.analysis.analyzer import EMPTY_PLAN, QuestionAnalysis
from compass.assistant.planners.rules.disambiguation.question import HEAD_NOUNS, ParsedQuestion
from compass.assistant.planners.rules.lexing.roles import NON_CONTENT_ROLES

MAX_SHORT_QUESTION_TOKENS = 5


def build_refusal_plan(analysis: QuestionAnalysis, kind: PlanKind) -> Plan | None:
    question, is_follow_up = analysis.question, analysis.previous_plan is not EMPTY_PLAN
    if _is_within_district_average(analysis, kind):
        return Plan(
            kind=PlanKind.DECLINE, unclear=(f"{question.find_tokens('statistic')[0].raw_text} within one district",)
        )
    if (not is_follow_up or question.has_role("unknown")) and _is_off_topic(question, is_follow_up):
        return Plan(kind=PlanKind.DECLINE, unclear=tuple(token.raw_text for token in question.find_tokens("unknown")))
    return None


def _is_within_district_average(analysis: QuestionAnalysis, kind: PlanKind) -> bool:
    """Return whether a mean within one district is requested. A schedule gives pay per step, not mean earnings."""
    is_broad = not any(mention.metric_keys or len(mention.tags) > 1 for mention in analysis.mentions)
    return (
        kind in (PlanKind.LOOKUP, PlanKind.COMPARISON, PlanKind.CHANGE, PlanKind.RANKING)
        and "mean" in analysis.question.get_values("statistic")
        and is_broad
    )


def _is_off_topic(question: ParsedQuestion, is_follow_up: bool) -> bool:
    """Return whether the catalog's words are incidental, as in "a chili recipe for the union potluck"."""
    content_tokens = [token for token in question.tokens if token.role not in (*NON_CONTENT_ROLES, "unknown")]
    sentence_indexes = {token.sentence_index for token in content_tokens}
    unknown_words = [
        word
        for token in question.find_tokens("unknown")
        if token.sentence_index in sentence_indexes
        for word in token.raw_text.split()
    ]
    if is_follow_up and len(unknown_words) == 1 and question.has_role("year", "limit", "tag", "metric"):
        return False
    if question.has_role("district"):
        return len(unknown_words) > len(content_tokens) + 1
    has_domain_noun = question.has_role("state") or any(
        token.last_token.stem in HEAD_NOUNS for token in question.tokens
    )
    token_count = sum(
        token.sentence_index in sentence_indexes for token in {*question.tokens, *question.background_tokens}
    )
    is_incidental = (
        len(content_tokens) == 1
        and not has_domain_noun
        and (bool(unknown_words) or token_count > MAX_SHORT_QUESTION_TOKENS)
    )
    return is_incidental or len(unknown_words) > len(content_tokens)
