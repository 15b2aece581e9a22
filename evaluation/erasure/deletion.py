"""Delete whole conversations, with the cases copied from them. Attempts keep their outcomes, so scorecards verify."""

from collections.abc import Callable, Sequence
from itertools import groupby

from django.db.models import Q, QuerySet

from conversations.db.batching import iter_write_batches
from conversations.db.transactions import open_write_transaction
from conversations.ingestion.service import format_conversation_lock_name, format_trace_lock_name
from conversations.models import Agent, Conversation, Message, Trace
from evaluation.batches import services

CONVERSATIONS_PER_TRANSACTION = 50


def delete_conversations(
    conversations: QuerySet[Conversation],
    before_delete: Callable[[Agent, Sequence[Conversation]], None] = lambda agent, rows: None,
    exempt_filter: Q | None = None,
) -> int:
    """Delete `conversations`, clear the cases copied from them, and return the number of conversations deleted.

    Conversations that replayed those cases are also deleted, unless they match `exempt_filter`. `before_delete` runs
    inside each transaction, once per agent.
    """

    def delete_replays(conversation_ids: list[int]) -> int:
        replays = Conversation.objects.filter(pk__in=conversation_ids).exclude(exempt_filter or Q())
        return delete_conversations(replays, before_delete, exempt_filter) if conversation_ids else 0

    deleted_count = 0
    all_ids = list(conversations.values_list("pk", flat=True))
    for conversation_ids in iter_write_batches(all_ids, CONVERSATIONS_PER_TRANSACTION):
        # Delete replays first: after a crash, they can be found again only through their source conversation.
        deleted_count += delete_replays(services.erase_replay_cases(conversation_ids))
        chunk = conversations.filter(pk__in=conversation_ids).select_related("agent").order_by("agent")
        with open_write_transaction(services.BATCHES_LOCK_NAME, *_collect_lock_names(list(chunk))):
            # Lock the rows. Otherwise, on PostgreSQL, a concurrently inserted review or rationale lease fails the
            # commit.
            rows = list(chunk.select_for_update(of=["self"]))
            list(Message.objects.filter(conversation__in=rows).select_for_update().values_list("pk"))
            services.erase_replay_cases([row.pk for row in rows])
            for agent, agent_rows in groupby(rows, key=lambda row: row.agent):
                before_delete(agent, list(agent_rows))
            Conversation.objects.filter(pk__in=[row.pk for row in rows]).delete()
        deleted_count += len(rows)
    return deleted_count


def collect_trace_ids(conversations: Sequence[Conversation]) -> set[str]:
    referenced_ids = Message.objects.filter(conversation__in=conversations).values_list("trace_id", flat=True)
    return {
        *filter(None, referenced_ids),
        *Trace.objects.filter(conversation__in=conversations).values_list("trace_id", flat=True),
    }


def _collect_lock_names(rows: Sequence[Conversation]) -> set[str]:
    lock_names = {format_conversation_lock_name(row.agent.slug, row.external_id) for row in rows}
    for agent_slug, agent_rows in groupby(rows, key=lambda row: row.agent.slug):
        lock_names.update(
            format_trace_lock_name(agent_slug, trace_id) for trace_id in collect_trace_ids(list(agent_rows))
        )
    return lock_names
