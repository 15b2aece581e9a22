"""Remove the remaining copies of erased or expired text, also in database files, after its rows are deleted."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from django.db import OperationalError, connection
from django.utils import timezone

from conversations.db.batching import iter_batches
from conversations.db.transactions import open_write_transaction, pause_between_transactions
from conversations.models import Agent, WaitingSpans
from conversations.parsers.otlp.spans import Span
from conversations.privacy.erased_ids import ErasedKey, find_erased_keys, record_erased_ids
from conversations.privacy.unused_prompts import remove_unused_prompts
from conversations.storage.payloads import TracePayload

logger = logging.getLogger(__name__)

# Vacuuming a larger file blocks ingestion for more than a few seconds, so erasures share one VACUUM per hour.
MAX_IMMEDIATE_VACUUM_BYTES = 256 * 2**20
# Retention deletes something every hour, which is too often to rewrite a large database.
EXPIRY_SCRUB_INTERVAL = timedelta(days=1)
INDEX_PAGES_PER_TRANSACTION = 500


def scrub_after_erasure() -> bool:
    """Finish pending erasures, and return whether the files were scrubbed too. If not, the hourly job scrubs them."""
    with suppress(OperationalError):
        return finish_erasures(scrub_files=_is_small_database())
    return False


def finish_erasures(*, scrub_files: bool = True) -> bool:
    """Scrub each agent that has had an erasure or an expiry since its last scrub, and return whether all are finished.

    This is also a periodic job, so that a crash, a full disk or a long read transaction only delays it.
    """
    started_at = timezone.now()
    agents = [agent for agent in Agent.objects.exclude(erased_at=None, expired_at=None) if _needs_scrub(agent)]
    for agent in agents:
        if _is_after(agent.erased_at, agent.scrubbed_at):
            delete_waiting_spans(agent)
        remove_unused_prompts(agent.pk)
    if not agents:
        return True
    if not _is_small_database() and not any(_is_scrub_due(agent, started_at) for agent in agents):
        return False
    # Neither database can VACUUM inside a transaction.
    if not scrub_files or connection.in_atomic_block:
        return False
    if not (_scrub_sqlite() if connection.vendor == "sqlite" else _scrub_postgresql()):
        logger.warning("A reader blocked the WAL checkpoint after an erasure; the periodic job will retry")
        return False
    with open_write_transaction():
        for agent in agents:
            Agent.objects.filter(pk=agent.pk).update(scrubbed_at=max(filter(None, [agent.erased_at, agent.expired_at])))
    return True


def _is_small_database() -> bool:
    return (
        connection.vendor == "sqlite"
        and Path(connection.settings_dict["NAME"]).stat().st_size < MAX_IMMEDIATE_VACUUM_BYTES
    )


def _is_after(timestamp: datetime | None, other: datetime | None) -> bool:
    return timestamp is not None and (other is None or timestamp > other)


def _needs_scrub(agent: Agent) -> bool:
    return _is_after(agent.erased_at, agent.scrubbed_at) or _is_after(agent.expired_at, agent.scrubbed_at)


def _is_scrub_due(agent: Agent, now: datetime) -> bool:
    return _is_after(agent.erased_at, agent.scrubbed_at) or _is_after(now - EXPIRY_SCRUB_INTERVAL, agent.scrubbed_at)


def delete_waiting_spans(agent: Agent, is_erased: Callable[[Span], bool] = lambda span: False) -> int:
    """Delete the waiting traces that were erased or have a span that matches `is_erased`, and return their number.

    Only their payloads link these spans to a conversation or a person.
    """
    waiting_spans, trace_count = WaitingSpans.objects.filter(agent=agent), 0
    for row_ids in iter_batches(list(waiting_spans.values_list("pk", flat=True)), 200):
        rows = waiting_spans.filter(pk__in=row_ids).values_list("packed_spans", flat=True)
        keys_by_span = {
            span: {ErasedKey("conversation", span.conversation), ErasedKey("trace", span.trace_id)}
            for packed in rows
            for span in TracePayload(packed).decode_spans()
        }
        erased_keys = find_erased_keys(agent, set().union(*keys_by_span.values()))
        if trace_ids := {span.trace_id for span, keys in keys_by_span.items() if keys & erased_keys or is_erased(span)}:
            with open_write_transaction():
                record_erased_ids(agent, "trace", trace_ids)
            trace_count += len(trace_ids)
    return trace_count


def _scrub_sqlite() -> bool:
    with connection.cursor() as cursor:
        # FTS5 deletes a term by writing a delete marker that repeats it. Merging their segments removes both.
        page_count = -INDEX_PAGES_PER_TRANSACTION
        while True:
            with open_write_transaction():
                previous_change_count = connection.connection.total_changes
                cursor.execute("INSERT INTO message_words(message_words, rank) VALUES ('merge', %s)", [page_count])
                if connection.connection.total_changes - previous_change_count < 2:
                    break
            page_count = abs(page_count)
            pause_between_transactions()
        # `secure_delete` zeroes a deleted row, but not the copies that it left behind when pages were rebalanced.
        cursor.execute("VACUUM")
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        is_blocked, *_ = cursor.fetchone()
    return not is_blocked


def _scrub_postgresql() -> bool:
    with connection.cursor() as cursor:
        # A GIN index retains terms that no row contains. An interrupted REINDEX leaves a copy of the index.
        cursor.execute(
            "SELECT relname FROM pg_class WHERE relname LIKE 'message\\_words\\_cc%' AND pg_table_is_visible(oid)"
        )
        for (index_name,) in cursor.fetchall():
            cursor.execute(f"DROP INDEX CONCURRENTLY {connection.ops.quote_name(index_name)}")
        cursor.execute("REINDEX INDEX CONCURRENTLY message_words")
        # The planner's statistics hold sample values.
        tables = map(connection.ops.quote_name, connection.introspection.django_table_names(only_existing=True))
        cursor.execute(f"VACUUM (ANALYZE) {', '.join(tables)}")
    return True
