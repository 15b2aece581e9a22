"""Delete turns older than their agent's retention period.

Unlike erasure, this records no erased IDs, so the conversation can receive new turns.
"""

from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from conversations.auth.audit import AuditAction, record_audit_event
from conversations.db.transactions import open_write_transaction
from conversations.ingestion.turn_removal import RETENTION
from conversations.models import Agent, Conversation
from conversations.privacy.attribution import AttributedTurn, load_attributed_turns
from conversations.privacy.scrubbing import finish_erasures
from evaluation.erasure.deletion import delete_conversations
from evaluation.erasure.turns import remove_turns
from evaluation.models import RunStatus

RETENTION_EXEMPT = Q(attempt__run__scorecard__isnull=False) | Q(
    attempt__run__status__in=[RunStatus.QUEUED, RunStatus.RUNNING]
)


def apply_retention() -> dict[str, str]:
    """Delete expired turns, and return a summary keyed by agent slug. The scheduler calls this hourly."""
    summaries_by_agent = {}
    for agent in Agent.objects.filter(retention_days__gt=0):
        cutoff = timezone.now() - timedelta(days=agent.retention_days or 0)
        candidates = agent.conversations.filter(started_at__lt=cutoff).exclude(RETENTION_EXEMPT)
        deleted_count = delete_conversations(
            candidates.filter(last_active_at__lt=cutoff), lambda agent, rows: _mark_expired(agent), RETENTION_EXEMPT
        )
        trimmed_count = sum(_remove_expired_turns(row, cutoff) for row in list(candidates.select_related("agent")))
        if deleted_count or trimmed_count:
            summaries_by_agent[agent.slug] = detail = (
                f"{deleted_count:,} conversations, and the older turns of {trimmed_count:,} more."
            )
            subject = f"turns older than {agent.retention_days:,} days"
            record_audit_event(
                AuditAction.EXPIRED, actor="retention", subject=subject, agent_id=agent.pk, detail=detail
            )
    if summaries_by_agent:
        finish_erasures()
    return summaries_by_agent


def _mark_expired(agent: Agent) -> None:
    with open_write_transaction():
        Agent.objects.filter(pk=agent.pk).update(expired_at=timezone.now())


def _remove_expired_turns(conversation: Conversation, cutoff: datetime) -> bool:
    """Remove the turns that began before `cutoff`, and return whether there were any."""

    def is_expired(turn: AttributedTurn) -> bool:
        return turn.started_at < cutoff

    def delete_replays(conversation_ids: list[int]) -> None:
        replays = Conversation.objects.filter(pk__in=conversation_ids).exclude(RETENTION_EXEMPT)
        delete_conversations(replays, exempt_filter=RETENTION_EXEMPT)

    # A late trace or a gap's placeholder can keep `last_active_at` recent although every turn has expired.
    if all(map(is_expired, load_attributed_turns(conversation, cutoff))):
        unchanged = Conversation.objects.filter(pk=conversation.pk, last_active_at=conversation.last_active_at)
        return bool(delete_conversations(unchanged, lambda agent, rows: _mark_expired(agent), RETENTION_EXEMPT))
    removal = remove_turns(
        conversation,
        is_expired,
        RETENTION,
        delete_replays=delete_replays,
        before_delete=lambda removal: _mark_expired(conversation.agent),
        split_at=cutoff,
    )
    return removal is not None
