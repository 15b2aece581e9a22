"""Store hashes of erased IDs, so that erased data is not recorded again if it is resent or restored."""

import hashlib
import json
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from django.utils import timezone

from conversations.db.batching import iter_batches
from conversations.models import Agent, ErasedId, WaitingSpans

# The kinds are part of the stored hashes.
# `conversation`: erased by its ID, so it takes no more turns.
# `thread`: a conversation that an end user was erased from. It still takes other people's turns.
# `message`, `participant`: a message ID and an end user, each within a `thread`.
# `end_user`: an erased person. Only a restore reads it, because a person may return.
ErasedIdKind = Literal["conversation", "thread", "message", "participant", "trace", "end_user"]


class ErasedKey(NamedTuple):
    kind: ErasedIdKind
    external_id: str
    # The external ID of the conversation, for the kinds `message` and `participant`.
    conversation: str = ""

    def calculate_digest(self, agent: Agent) -> str:
        # The hash is not keyed with SECRET_KEY, because an erasure must remain in effect if that is changed or lost.
        value = json.dumps([self.conversation, self.external_id]) if self.conversation else self.external_id
        return hashlib.sha256(f"{agent.slug}/{self.kind}/{value}".encode()).hexdigest()[:32]


def record_erased_keys(agent: Agent, keys: Iterable[ErasedKey]) -> None:
    now = timezone.now()
    times_by_digest = {key.calculate_digest(agent): now if key.kind == "end_user" else None for key in keys}
    store_erased_ids(ErasedId(digest, times_by_digest[digest]) for digest in sorted(times_by_digest))


def record_erased_ids(agent: Agent, kind: ErasedIdKind, external_ids: Collection[str]) -> None:
    """Record `external_ids` as erased. For trace IDs, also delete their `WaitingSpans`."""
    record_erased_keys(agent, (ErasedKey(kind, external_id) for external_id in external_ids))
    if kind == "trace":
        for batch in iter_batches(external_ids):
            WaitingSpans.objects.filter(agent=agent, trace_id__in=batch).delete()


def store_erased_ids(rows: Iterable[ErasedId]) -> None:
    ErasedId.objects.bulk_create(
        rows, batch_size=1_000, update_conflicts=True, unique_fields=["digest"], update_fields=["erased_at"]
    )


def find_erased_keys(agent: Agent, keys: Iterable[ErasedKey]) -> set[ErasedKey]:
    """Return the subset of `keys` that has been erased."""
    keys_by_digest = {key.calculate_digest(agent): key for key in keys}
    erased_batches = (
        ErasedId.objects.filter(pk__in=batch).values_list("pk", flat=True) for batch in iter_batches(keys_by_digest)
    )
    return {keys_by_digest[digest] for batch in erased_batches for digest in batch}
