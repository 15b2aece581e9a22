"""Update the verdicts of judged replies when their Whys are stored. No model judge is called."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from django.db.models import Q

from conversations.models import Conversation, Message, Origin
from conversations.selectors import count_messages_before
from evaluation.checks.findings import FINDING_CHECKS
from evaluation.checks.results import Result
from evaluation.judging.context import (
    JudgingContext,
    get_automated_verdicts,
    load_judging_contexts,
    load_partial_judging_context,
    pair_criteria_with_turns,
    replace_verdicts,
)
from evaluation.judging.criteria import apply_criterion, is_sampled, load_active_criteria
from evaluation.judging.snapshots import refresh_snapshots
from evaluation.judging.whys import load_stored_whys
from evaluation.models import AUTOMATED_PASS, NOT_CHECKED, Criterion, Layer, Run, Snapshot, Verdict
from rationale.evidence.window import calculate_window_start, exceeds_limit
from rationale.schemas import RationaleOutcome, RefusalKind

# Up to this length, loading a conversation whole with the rest of its batch takes fewer queries than loading a part.
MAX_WHOLE_MESSAGES = 40


def update_verdicts_from_outcomes(outcomes: Mapping[Message, RationaleOutcome], **_: Any) -> None:
    """Rejudge the judged replies among `outcomes`, except where both the outcome and the stored verdicts are clean."""
    snapshots = Snapshot.objects.filter(pk__in={reply.conversation_id for reply in outcomes})
    judged_through = dict(snapshots.values_list("pk", "judged_through"))
    if not (replies := [reply for reply in outcomes if reply.pk <= judged_through.get(reply.conversation_id, 0)]):
        return
    verdicts = get_automated_verdicts().filter(
        Q(message__in=replies) | Q(message=None, layer=Layer.SESSION), ~AUTOMATED_PASS, conversation__in=judged_through
    )
    flagged_subjects = set(verdicts.values_list("conversation", "message"))
    rejudge_findings(
        [
            reply
            for reply in replies
            if outcomes[reply].needs_attention
            or outcomes[reply].kind == RefusalKind.EVIDENCE_MISSING
            or flagged_subjects & {(reply.conversation_id, reply.pk), (reply.conversation_id, None)}
        ]
    )


def rejudge_findings(replies: Collection[Message]) -> None:
    """Apply the criteria that read findings to `replies` again. The caller holds their conversations' locks."""
    if not replies:
        return
    reply_ids = {reply.pk for reply in replies}
    conversations = list(Conversation.objects.filter(pk__in={reply.conversation_id for reply in replies}))
    criteria_by_conversation_id = _select_criteria(conversations)
    verdicts_by_conversation_id: dict[int, list[Verdict]] = defaultdict(list)
    stored_verdicts = get_automated_verdicts().filter(
        Q(message__in=reply_ids) | Q(message=None),
        conversation__in=conversations,
        layer__in=[Layer.TURN, Layer.SESSION],
    )
    for verdict in stored_verdicts.prefetch_related("criterion"):
        verdicts_by_conversation_id[verdict.conversation_id].append(verdict)
    old_verdicts, new_verdicts = [], []
    for conversation_id, context in _load_contexts(conversations, criteria_by_conversation_id, reply_ids).items():
        criteria, verdicts = criteria_by_conversation_id[conversation_id], verdicts_by_conversation_id[conversation_id]
        # Match by slug, so that a verdict under an earlier version of a criterion is replaced too.
        slugs = {criterion.slug for criterion in criteria}
        old_verdicts += [verdict for verdict in verdicts if verdict.name in (*slugs, NOT_CHECKED)]
        new_verdicts += _compute_verdicts(context, criteria, reply_ids, verdicts)
    replace_verdicts(old_verdicts, new_verdicts)
    refresh_snapshots(conversations, judged_through=None)


def _load_contexts(
    conversations: Sequence[Conversation],
    criteria_by_conversation_id: Mapping[int, Sequence[Criterion]],
    reply_ids: Collection[int],
) -> dict[int, JudgingContext]:
    """Load no more of each conversation than its criteria read on `reply_ids`, because the write lock is held."""
    contexts_by_id, whole_conversations = {}, []
    for conversation in conversations:
        reads_only_whys = all(map(_reads_only_why, criteria_by_conversation_id[conversation.pk]))
        if exceeds_limit(conversation.message_count) or (
            reads_only_whys and conversation.message_count > MAX_WHOLE_MESSAGES
        ):
            replies = list(conversation.messages.filter(pk__in=reply_ids).order_by("created_at", "pk"))
            first_index, last_index = count_messages_before(replies[0]), count_messages_before(replies[-1])
            start = first_index if reads_only_whys else calculate_window_start(first_index)
            contexts_by_id[conversation.pk] = load_partial_judging_context(conversation, start, last_index + 1)
        else:
            whole_conversations.append(conversation)
    return contexts_by_id | load_judging_contexts(whole_conversations)


def _reads_only_why(criterion: Criterion) -> bool:
    """Return whether `criterion` needs nothing but a reply, its trace and its stored Why."""
    has_only_finding_checks = all(check.name in FINDING_CHECKS for check in criterion.parsed_checks)
    return criterion.layer == Layer.TURN and not criterion.applies_to and has_only_finding_checks


def _select_criteria(conversations: Sequence[Conversation]) -> dict[int, list[Criterion]]:
    """Return each conversation's criteria that read findings, except those that decided an attempt's outcome."""
    agent_ids = {conversation.agent_id for conversation in conversations if conversation.origin != Origin.RUN}
    criteria_by_agent_id = {agent_id: load_active_criteria(agent_id) for agent_id in agent_ids}
    criteria_by_conversation_id = {}
    for conversation in conversations:
        criteria: Iterable[Criterion]
        if conversation.origin == Origin.RUN:
            criterion_ids = Run.objects.filter(attempts__conversation=conversation).values("criteria")
            criteria = Criterion.objects.filter(pk__in=criterion_ids, required=False).order_by("pk")
        else:
            criteria = [row for row in criteria_by_agent_id[conversation.agent_id] if is_sampled(row, conversation.pk)]
        # Past the message limit, an L3 verdict records which windows were read, so only a judging pass may write it.
        criteria_by_conversation_id[conversation.pk] = [
            criterion
            for criterion in criteria
            if criterion.reads_findings
            and (criterion.layer == Layer.TURN or not exceeds_limit(conversation.message_count))
        ]
    return criteria_by_conversation_id


def _compute_verdicts(
    context: JudgingContext, criteria: Sequence[Criterion], reply_ids: Collection[int], stored_verdicts: list[Verdict]
) -> list[Verdict]:
    """Return the verdicts of `criteria`. Other criteria that `stored_verdicts` list as not checked stay listed."""
    reads_all_turns = any(criterion.layer == Layer.SESSION for criterion in criteria)
    rows = [row for row in context.messages.values() if reads_all_turns or row.pk in reply_ids]
    dialogue = context.build_dialogue([row.external_id for row in rows])
    load_stored_whys(rows).attach(dialogue, rows, reuse_since=datetime.min.replace(tzinfo=UTC))
    turns = [turn for turn in dialogue.replies if context.get_reply_id(turn) in reply_ids]
    results = [
        ((criterion, turn), check_result)
        for criterion, turn in pair_criteria_with_turns(criteria, turns)
        if (check_result := apply_criterion(criterion, dialogue, turn))
    ]
    slugs = {criterion.slug for criterion in criteria}
    kept_entries = {
        verdict.message_id: [entry for entry in verdict.findings or [] if entry.get("check") not in slugs]
        for verdict in stored_verdicts
        if verdict.check_name == NOT_CHECKED and verdict.result == Result.ERROR
    }
    dialogue.close()
    return context.build_criterion_verdicts(results, kept_entries)
