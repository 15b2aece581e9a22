"""Apply an install's erasures to the data that a backup brought back."""

from collections.abc import Collection, Mapping
from datetime import datetime
from functools import partial
from typing import NamedTuple

from django.utils import timezone

from conversations.db.batching import iter_batches
from conversations.models import Agent, Conversation, ErasedId, Participant, Trace
from conversations.privacy.attribution import AttributedTurn
from conversations.privacy.erased_ids import ErasedKey, store_erased_ids
from conversations.privacy.scrubbing import delete_waiting_spans
from evaluation.erasure.services import Eraser


class ErasureLog(NamedTuple):
    """The `ErasedId` rows of an install, as `erased_at` by digest, and the agents that check for them."""

    times_by_digest: Mapping[str, datetime | None]
    agent_slugs: Collection[str]


def reapply_erasures(log: ErasureLog) -> int:
    """Apply the erasures in `log` that the database lacks, and return the number of conversations that they change.

    Only hashes are known, so this reads every conversation ID and end user once.
    """
    restored_times = dict(ErasedId.objects.values_list("digest", "erased_at"))
    digests = {
        digest
        for digest, erased_at in log.times_by_digest.items()
        if digest not in restored_times or (erased_at and erased_at > (restored_times[digest] or erased_at))
    }
    if not digests:
        return 0
    # An agent that is newer than the backup must still drop resends.
    for slug in log.agent_slugs:
        Agent.objects.update_or_create(slug=slug, defaults={"erased_at": timezone.now()})
    eraser = Eraser("restore")
    store_erased_ids(ErasedId(digest, log.times_by_digest[digest]) for digest in digests)
    for agent in Agent.objects.all():
        _reapply_to_agent(eraser, agent, digests, log.times_by_digest.keys())
    return eraser.deleted_count + eraser.shared_count


def _reapply_to_agent(eraser: Eraser, agent: Agent, new_digests: set[str], all_digests: Collection[str]) -> None:
    def is_new(key: ErasedKey) -> bool:
        return key.calculate_digest(agent) in new_digests

    rows = list(agent.conversations.values_list("pk", "external_id", "end_user"))
    erased_pks = (pk for pk, external_id, _ in rows if is_new(ErasedKey("conversation", external_id)))
    for batch in iter_batches(erased_pks):
        eraser.erase_conversations(Conversation.objects.filter(pk__in=batch))

    names = {name for *_, name in rows if name}
    names.update(Participant.objects.filter(conversation__agent=agent).values_list("end_user", flat=True))
    for name in names:
        if is_new(ErasedKey("end_user", name)):
            eraser.erase_end_user(agent, {name})
    delete_waiting_spans(agent, lambda span: is_new(ErasedKey("end_user", span.end_user)))

    # A turn may have been erased under an end user or a conversation that the backup does not know for it yet.
    def has_erased_id(turn: AttributedTurn, external_id: str) -> bool:
        keys = [ErasedKey("message", row.external_id, external_id) for row in turn.messages]
        return any(map(is_new, [*keys, *(ErasedKey("trace", row.trace_id) for row in turn.traces)]))

    pks = {pk for pk, external_id, _ in rows if ErasedKey("thread", external_id).calculate_digest(agent) in all_digests}
    traces = Trace.objects.filter(agent=agent).values_list("conversation", "trace_id")
    pks.update(pk for pk, trace_id in traces.iterator() if is_new(ErasedKey("trace", trace_id)))
    for batch in iter_batches(pks):
        for conversation in Conversation.objects.filter(pk__in=batch).select_related("agent"):
            eraser.erase_turns(conversation, partial(has_erased_id, external_id=conversation.external_id), ())
