"""Preview a criterion on recent conversations before it is activated."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import QuerySet

from conversations.db.batching import iter_batches
from conversations.models import Conversation
from evaluation.checks.results import Evaluator
from evaluation.judging.context import load_judging_contexts, pair_criteria_with_turns
from evaluation.judging.criteria import apply_criterion
from evaluation.judging.whys import load_stored_whys
from evaluation.models import Criterion, Verdict

MAX_PREVIEW_CONVERSATIONS = 200
MAX_JUDGE_PREVIEW_CONVERSATIONS = 10


@dataclass(frozen=True)
class CriterionPreview:
    """The unsaved verdicts for one conversation. Empty if the criterion did not apply or lacked evidence."""

    conversation: Conversation
    verdicts: list[Verdict]


def preview_criterion(
    criterion: Criterion, conversations: QuerySet[Conversation], limit: int = 50
) -> Iterator[CriterionPreview]:
    """Apply `criterion`, saved or not, to the newest `conversations`. An L2 judge evaluates only each last turn."""
    uses_judge = criterion.evaluator == Evaluator.JUDGE
    if criterion.agent_id:
        conversations = conversations.filter(agent=criterion.agent_id)
    max_count = MAX_JUDGE_PREVIEW_CONVERSATIONS if uses_judge else MAX_PREVIEW_CONVERSATIONS
    newest_conversations = conversations.order_by("-last_active_at", "-pk")[: min(limit, max_count)]
    for chunk in iter_batches(list(newest_conversations), 20):
        for context in load_judging_contexts(chunk).values():
            dialogue, rows = context.build_dialogue(), list(context.messages.values())
            if criterion.reads_findings:
                load_stored_whys(rows).attach(dialogue, rows, reuse_since=None)
            turns = dialogue.replies[-1:] if uses_judge else dialogue.replies
            verdicts = [
                context.build_criterion_verdict((criterion, turn), check_result)
                for _, turn in pair_criteria_with_turns([criterion], turns)
                if (check_result := apply_criterion(criterion, dialogue, turn)) and not check_result.is_skipped
            ]
            yield CriterionPreview(context.conversation, verdicts)
