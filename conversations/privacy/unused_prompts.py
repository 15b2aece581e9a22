"""Delete prompts that no trace references, and sections that no prompt references."""

from collections.abc import Iterator

from django.db import connection
from django.db.models import Exists, Max, OuterRef, QuerySet

from conversations.db.batching import iter_batches
from conversations.db.transactions import open_write_transaction, pause_between_transactions
from conversations.models import Prompt, Section, Trace

PROMPTS_PER_QUERY = 2_000
# The first integer of the PostgreSQL advisory lock key. The second is the agent's ID.
PROMPT_LOCK_NAMESPACE = 2
_PROMPT_FIELDS = ("prompt", "tools", "history", "call_prompts")


def acquire_shared_prompt_lock(agent_id: int) -> None:
    """Block prompt deletion until the transaction ends, because ingestion looks up a section before using it."""
    _acquire_prompt_lock(agent_id, "pg_advisory_xact_lock_shared")


def remove_unused_prompts(agent_id: int) -> None:
    """Delete the agent's unused prompts and sections.

    The slow scan runs concurrently with ingestion. Only rows recorded since it began are checked under the lock.
    """
    prompts = Prompt.objects.filter(agent=agent_id)
    with open_write_transaction():
        _acquire_prompt_lock(agent_id)
        max_id = prompts.aggregate(max_id=Max("pk", default=0))["max_id"]
    existing_prompts = prompts.filter(pk__lte=max_id)
    unused_ids = set(_filter_unused(existing_prompts).values_list("pk", flat=True))
    if not unused_ids:
        return
    removable_ids = {
        section_id for _, section_ids in _iter_section_ids(existing_prompts, unused_ids) for section_id in section_ids
    }
    for pk, section_ids in _iter_section_ids(existing_prompts):
        if pk not in unused_ids:
            removable_ids.difference_update(section_ids)
    with open_write_transaction():
        _acquire_prompt_lock(agent_id)
        for batch in iter_batches(list(unused_ids)):
            _filter_unused(prompts.filter(pk__in=batch)).delete()
        for _, section_ids in (
            *_iter_section_ids(prompts, unused_ids),
            *_iter_section_ids(prompts.filter(pk__gt=max_id)),
        ):
            removable_ids.difference_update(section_ids)
        for batch in iter_batches(removable_ids):
            Section.objects.filter(pk__in=batch).delete()
    pause_between_transactions()


def _filter_unused(prompts: QuerySet[Prompt]) -> QuerySet[Prompt]:
    return prompts.filter(*(~Exists(Trace.objects.filter(**{part: OuterRef("pk")})) for part in _PROMPT_FIELDS))


def _iter_section_ids(prompts: QuerySet[Prompt], prompt_ids: set[int] | None = None) -> Iterator[tuple[int, list[int]]]:
    """Yield the ID and section IDs of each of `prompts`, limited to `prompt_ids` if that is not None."""
    ordered_rows, last_id = prompts.order_by("pk").values_list("pk", "section_ids"), 0
    if prompt_ids is not None:
        for batch in iter_batches(prompt_ids):
            yield from ordered_rows.filter(pk__in=batch)
        return
    while rows := list(ordered_rows.filter(pk__gt=last_id)[:PROMPTS_PER_QUERY]):
        yield from rows
        last_id = rows[-1][0]


def _acquire_prompt_lock(agent_id: int, lock_function: str = "pg_advisory_xact_lock") -> None:
    """Acquire the agent's advisory lock on PostgreSQL. On SQLite, a write transaction is already exclusive."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {lock_function}(%s, %s)", [PROMPT_LOCK_NAMESPACE, agent_id])
