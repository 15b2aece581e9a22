"""Select the criteria for an agent, and apply them to turns and conversations."""

import hashlib
from collections.abc import Iterable, Sequence

from django.db.models import F, Q

from conversations.llm import client
from evaluation.checks.dialogue import NO_TRACE_GAP, PARTIAL_TRACE_GAP, Dialogue, Exchange
from evaluation.checks.llm_judge import run_llm_judge
from evaluation.checks.matching import compile_pattern
from evaluation.checks.results import CheckResult, Evaluator, Result, select_worst_result
from evaluation.models import Criterion

UNKNOWN_APPLICABILITY = "no trace shows whether it applies"


def load_active_criteria(agent_id: int, batch_criteria: Iterable[Criterion] = ()) -> list[Criterion]:
    """Return the agent's active criteria.

    For each slug, `batch_criteria` override the agent's criteria, which override the shared ones.
    """
    stored_criteria = Criterion.objects.filter(Q(agent=agent_id) | Q(agent=None), current=True, batch_slug="")
    criteria_by_slug = {
        criterion.slug: criterion
        for criterion in (*stored_criteria.order_by(F("agent").asc(nulls_first=True), "pk"), *batch_criteria)
    }
    return [criterion for criterion in criteria_by_slug.values() if criterion.active]


def is_sampled(criterion: Criterion, conversation_id: int) -> bool:
    """Return whether the conversation is in the sample of `criterion`.

    The result is deterministic, so a conversation is judged on every pass or on none.
    """
    digest = hashlib.sha256(f"{criterion.slug}/{conversation_id}".encode()).digest()
    return int.from_bytes(digest[:4]) < criterion.sample_rate * 2**32


def apply_criterion(criterion: Criterion, dialogue: Dialogue, turn: Exchange | None = None) -> CheckResult | None:
    """Evaluate `criterion` on `turn` (L2), or on the whole `dialogue` if `turn` is None (L3).

    Return None if it does not apply or its result is vacuous. Missing evidence is an error, which `is_skipped` unless
    the criterion is required.
    """
    turns = [turn] if turn else dialogue.exchanges
    applicability = {not criterion.applies_to or _is_applicable(criterion, exchange) for exchange in turns}
    if True in applicability:
        check_result = _evaluate_criterion(criterion, dialogue, turn)
    elif None in applicability:
        check_result = CheckResult(Result.ERROR, f"“{criterion.name}” to be checked", UNKNOWN_APPLICABILITY)
    else:
        return None
    if check_result.is_vacuous:
        return None
    if check_result.result == Result.ERROR and not check_result.model and not criterion.required:
        if _lacks_only_greeting_traces(check_result, turns):
            return None
        check_result.is_skipped = True
    check_result.dimension = check_result.dimension or criterion.dimension
    check_result.stage = check_result.stage or criterion.stage
    return check_result


def _lacks_only_greeting_traces(error: CheckResult, turns: Sequence[Exchange]) -> bool:
    """Return whether `error` reports a missing trace, and the only `turns` with gaps are untraced greetings."""
    return error.actual in (UNKNOWN_APPLICABILITY, NO_TRACE_GAP, PARTIAL_TRACE_GAP) and all(
        turn.is_untraced_greeting for turn in turns if turn.gaps
    )


def _evaluate_criterion(criterion: Criterion, dialogue: Dialogue, turn: Exchange | None) -> CheckResult:
    if criterion.evaluator == Evaluator.JUDGE:
        if not client.is_configured():
            return CheckResult(Result.ERROR, f"a judge to check “{criterion.name}”", "no model key is set")
        if turn and (gap := turn.uncertain_reply_gap):
            return CheckResult(Result.ERROR, f"a judge to check “{criterion.name}”", gap)
        return run_llm_judge("judge", criterion.instruction, dialogue, turn)
    labels = criterion.dimension, criterion.stage
    check_results = [
        check.evaluate_turn(turn, *labels) if turn else check.evaluate_conversation(dialogue, *labels)
        for check in criterion.parsed_checks
    ]
    return select_worst_result([result for result in check_results if not result.is_vacuous] or check_results)


def _is_applicable(criterion: Criterion, turn: Exchange) -> bool | None:
    """Return whether `turn` meets `criterion.applies_to`, or None if that depends on steps missing from the trace."""
    conditions = dict(criterion.applies_to)
    pattern, tool_name, artifact_type = (conditions.pop(name, None) for name in ("question", "tool", "artifact"))
    for feature, expected in conditions.items():
        if expected != (feature in turn.features if isinstance(expected, bool) else turn.features.get(feature)):
            return False
    if pattern and not compile_pattern(pattern).search(turn.question_text):
        return False
    if artifact_type and all(artifact.get("type") != artifact_type for artifact in turn.artifacts):
        return False
    if tool_name and all(step.name != tool_name for _, step in turn.steps):
        return None if turn.missing_steps_reason else False
    return True
