from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from conversations.db.batching import iter_batches
from conversations.models import EMPTY_RATIONALE_FIELDS, Message
from conversations.scheduler.late_evidence import log_late_evidence
from conversations.signals import evidence_arrived_late


class ReplyReplacement(NamedTuple):
    """A withdrawn reply, the current conversation of its turn, and the turn's new reply, if any."""

    old_reply: Message
    conversation_id: int
    new_reply_id: int | None


def reset_refused_rationales(since: Mapping[int, datetime]) -> None:
    """Clear refused rationales from each conversation's `since` timestamp on, and send `evidence_arrived_late`.

    New evidence for a turn may ground its reply or a later one. Successful explanations are kept.
    """
    for batch in iter_batches(since):
        refused_replies = Message.objects.filter(conversation__in=batch, rationale_at__isnull=False, rationale="")
        earliest_timestamp = min(since[conversation_id] for conversation_id in batch)
        candidates = refused_replies.filter(created_at__gte=earliest_timestamp).values_list(
            "pk", "conversation", "created_at"
        )
        for message_ids in iter_batches(
            pk for pk, conversation_id, created_at in candidates if created_at >= since[conversation_id]
        ):
            Message.objects.filter(pk__in=message_ids).update(**EMPTY_RATIONALE_FIELDS)
    if since:
        log_late_evidence(since)
        evidence_arrived_late.send(Message, since=since)
