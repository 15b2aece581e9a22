"""Tell a pass what late evidence changed while it ran, so that it can keep its other results."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from conversations.db.batching import iter_batches, iter_write_batches
from conversations.db.transactions import open_write_transaction
from conversations.models import Conversation, LateEvidence

# Longer than any pass of a timer. A pass that outlasts its rows only repeats its work.
RETENTION = timedelta(hours=1)
DELETE_BATCH_SIZE = 1_000


def log_late_evidence(since: Mapping[int, datetime]) -> None:
    """Record that the current revision of each conversation added evidence from its `since` timestamp on."""
    for conversation_ids in iter_batches(since):
        revisions = Conversation.objects.filter(pk__in=conversation_ids).values_list("pk", "revision")
        LateEvidence.objects.bulk_create(
            [LateEvidence(conversation_id=pk, revision=revision, since=since[pk]) for pk, revision in revisions],
            update_conflicts=True,
            unique_fields=["conversation", "revision"],
            update_fields=["since"],
        )


def find_stale_times(conversations: Collection[Conversation]) -> dict[int, datetime | None]:
    """Return, by ID, the earliest timestamp of the evidence that arrived since `conversations` were read, or None.

    A conversation is omitted if it was deleted or changed in any other way, such as by the replacement of a message.
    The caller holds the conversations' locks.
    """
    read_revisions = {conversation.pk: conversation.revision for conversation in conversations}
    revisions = dict(Conversation.objects.filter(pk__in=read_revisions).values_list("pk", "revision"))
    changes = [
        Q(conversation=pk, revision__gt=read_revisions[pk]) for pk in revisions if revisions[pk] > read_revisions[pk]
    ]
    times_by_id = defaultdict(list)
    if changes:
        for pk, since in LateEvidence.objects.filter(Q(*changes, _connector=Q.OR)).values_list("conversation", "since"):
            times_by_id[pk].append(since)
    return {
        pk: min(times_by_id[pk], default=None)
        for pk, revision in revisions.items()
        if len(times_by_id[pk]) == revision - read_revisions[pk]
    }


def delete_expired_late_evidence() -> None:
    expired = LateEvidence.objects.filter(arrived_at__lt=timezone.now() - RETENTION)
    for pks in iter_write_batches(list(expired.values_list("pk", flat=True)), DELETE_BATCH_SIZE):
        with open_write_transaction():
            LateEvidence.objects.filter(pk__in=pks).delete()
