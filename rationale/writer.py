"""Save outcomes on their replies. A rationale is saved only if `rationale_at` is unchanged since the reply was read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import connection
from django.utils import timezone

from conversations.counters import increment_counter
from conversations.db.batching import iter_batches
from conversations.db.transactions import open_write_transaction
from conversations.ingestion.service import format_conversation_lock_name
from conversations.models import EMPTY_RATIONALE_FIELDS, Conversation, Message
from conversations.scheduler.late_evidence import find_stale_times
from conversations.schemas import Step, StepType
from rationale.models import ANY_FINDING, Grounding, Mention, MentionKind, RationaleLease
from rationale.payloads import pack_detail
from rationale.schemas import RationaleOutcome
from rationale.selectors import load_whys
from rationale.signals import rationales_saved


@dataclass(frozen=True)
class RationaleUpdate:
    reply: Message
    outcome: RationaleOutcome
    steps: Sequence[Step] = ()
    rationale_at: datetime | None = None


def save_rationales(
    conversations: Collection[Conversation], updates: Sequence[RationaleUpdate]
) -> list[RationaleUpdate]:
    """Save and return the `updates` whose reply still has the `rationale_at` that it was read with.

    `conversations` must have been read before the evidence. A refusal or a finding is not saved if evidence has arrived
    since for its turn or an earlier one, because the new data may support the reply.
    """
    removal_times = {conversation.pk: conversation.turns_removed_at for conversation in conversations}
    with open_write_transaction(
        *(format_conversation_lock_name(row.agent.slug, row.external_id) for row in conversations)
    ):
        stale_times = find_stale_times(conversations)
        # Any Why may quote a turn that was erased since it was read. Erasure is not among the logged revisions.
        changed_rows = Conversation.objects.filter(pk__in=removal_times.keys() - stale_times.keys())
        trimmed_ids = {
            pk
            for pk, removed_at in changed_rows.values_list("pk", "turns_removed_at")
            if removed_at != removal_times[pk]
        }
        saved_updates = [
            update
            for update in updates
            if update.reply.conversation_id not in trimmed_ids
            and not _is_outdated(update, stale_times)
            and _update_message(update)
        ]
        if replaced_ids := [update.reply.pk for update in saved_updates if update.reply.rationale_at]:
            Grounding.objects.filter(pk__in=replaced_ids).delete()
        Grounding.objects.bulk_create(map(_build_grounding, saved_updates))
        Mention.objects.bulk_create(mention for update in saved_updates for mention in _build_mentions(update))
        RationaleLease.objects.filter(pk__in=[update.reply.pk for update in saved_updates]).delete()
        rationales_saved.send(Message, outcomes={update.reply: update.outcome for update in saved_updates})
    for update in saved_updates:
        increment_counter("rationales", update.reply.agent_id, update.outcome.kind or "explained")
    return saved_updates


def delete_withdrawn_groundings(since: Mapping[int, datetime], **kwargs: Any) -> None:
    """Delete the groundings of replies whose rationale was cleared, in the conversations whose IDs key `since`.

    First clear each rationale from `since` on that has a finding or an unconfirmed value, which the new evidence may
    resolve.
    """
    for conversation_ids in iter_batches(since):
        rows = Message.objects.filter(
            conversation__in=conversation_ids,
            created_at__gte=min(since[pk] for pk in conversation_ids),
            rationale_at__isnull=False,
            grounding__isnull=False,
        )
        later_rows = [row for row in rows.select_related("grounding") if row.created_at >= since[row.conversation_id]]
        for message_ids in iter_batches(
            pk for pk, why in load_whys(later_rows).items() if why.to_outcome().needs_attention
        ):
            Message.objects.filter(pk__in=message_ids).update(**EMPTY_RATIONALE_FIELDS)
        Grounding.objects.filter(message__conversation__in=conversation_ids, message__rationale_at=None).delete()


def _is_outdated(update: RationaleUpdate, stale_times: Mapping[int, datetime | None]) -> bool:
    reply = update.reply
    stale_since = stale_times.get(reply.conversation_id, reply.created_at)
    return bool(
        (update.outcome.kind or update.outcome.needs_attention) and stale_since and stale_since <= reply.created_at
    )


def _update_message(update: RationaleUpdate) -> bool:
    """Write the rationale if `rationale_at` is unchanged, and return whether the row was updated.

    This uses raw SQL because the ORM takes longer to compile the query than the rule-based explainer takes to run.
    """
    outcome, adapt_datetime = update.outcome, connection.ops.adapt_datetimefield_value
    values = [
        outcome.text,
        outcome.reason,
        outcome.model[:100],
        adapt_datetime(update.rationale_at or timezone.now()),
        update.reply.pk,
    ]
    previous_timestamp = [adapt_datetime(update.reply.rationale_at)] if update.reply.rationale_at else []
    with connection.cursor() as cursor:
        cursor.execute(
            f"UPDATE {Message._meta.db_table}"
            " SET rationale = %s, rationale_refusal_reason = %s, rationale_model = %s, rationale_at = %s"
            f" WHERE id = %s AND rationale_at {'= %s' if previous_timestamp else 'IS NULL'}",
            values + previous_timestamp,
        )
        return cursor.rowcount > 0


def _build_grounding(update: RationaleUpdate) -> Grounding:
    outcome = update.outcome
    return Grounding(
        message_id=update.reply.pk,
        kind=outcome.kind or "",
        driver=outcome.driver or "",
        input_tokens=outcome.input_tokens,
        output_tokens=outcome.output_tokens,
        cost=outcome.cost,
        packed_detail=pack_detail(outcome),
    )


def _build_mentions(update: RationaleUpdate) -> Iterator[Mention]:
    names = {(MentionKind.TOOL, step.name[:200]) for step in update.steps if step.type == StepType.TOOL_CALL}
    names |= {
        (MentionKind.SECTION, citation.label[:200])
        for citation in update.outcome.citations
        if citation.source == "prompt"
    }
    for finding in update.outcome.findings:
        names |= {(MentionKind.FINDING, finding.kind.value), (MentionKind.FINDING, ANY_FINDING)}
    for kind, name in sorted(names):
        if name:
            yield Mention(
                grounding_id=update.reply.pk,
                agent_id=update.reply.agent_id,
                conversation_id=update.reply.conversation_id,
                kind=kind,
                name=name,
            )
