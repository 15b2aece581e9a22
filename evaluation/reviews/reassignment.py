"""Reassign feedback, reviews and human verdicts when late spans or messages replace a reply or merge conversations."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from django.db.models import Q

from conversations.ingestion.late_evidence import ReplyReplacement
from conversations.models import Conversation
from evaluation.checks.results import Evaluator
from evaluation.judging.services import delete_withdrawn_verdicts
from evaluation.judging.snapshots import refresh_snapshot
from evaluation.models import Case, Feedback, Layer, Review, Snapshot, Verdict


def reassign_to_replacement_replies(replacements: Sequence[ReplyReplacement], **_: Any) -> None:
    """Move feedback and human verdicts to the new replies. Delete automated verdicts, which the next pass recreates."""
    replacements_by_old_id = {replacement.old_reply.pk: replacement for replacement in replacements}
    old_ids_by_conversation_id: dict[int, list[int]] = defaultdict(list)
    for replacement in replacements:
        old_ids_by_conversation_id[replacement.old_reply.conversation_id].append(replacement.old_reply.pk)
    # Storing feedback or a verdict always creates a snapshot, so a conversation without one has neither.
    judged_ids = set(Snapshot.objects.filter(pk__in=list(old_ids_by_conversation_id)).values_list("pk", flat=True))
    affected_ids = set(judged_ids)
    for queryset in (Feedback.objects.all(), Verdict.objects.filter(evaluator=Evaluator.HUMAN)):
        attached_rows = queryset.filter(
            conversation__in=list(old_ids_by_conversation_id), message__in=list(replacements_by_old_id)
        )
        for old_reply_id in set(attached_rows.values_list("message", flat=True)):
            replacement = replacements_by_old_id[old_reply_id]
            attached_rows.filter(message=old_reply_id).update(
                conversation=replacement.conversation_id, message=replacement.new_reply_id
            )
            affected_ids.add(replacement.conversation_id)
    delete_withdrawn_verdicts({pk: old_ids_by_conversation_id[pk] for pk in judged_ids})
    _refresh_snapshots_by_id(affected_ids)


def reassign_to_merged_conversations(target_ids_by_source_id: Mapping[int, int], **_: Any) -> None:
    """Move feedback, reviews, manual verdicts and replay cases from each source conversation to its target."""
    # Case-fit verdicts are automated, but count as manual because a reviewer linked the case.
    manual_verdicts = Verdict.objects.filter(Q(evaluator=Evaluator.HUMAN) | Q(layer=Layer.CASE_FIT))
    affected_ids = set()
    for queryset, field in (
        (Feedback.objects.all(), "conversation"),
        (Review.objects.all(), "conversation"),
        (manual_verdicts, "conversation"),
        (Case.objects.all(), "source"),
    ):
        for old_id in set(
            queryset.filter(**{f"{field}__in": list(target_ids_by_source_id)}).values_list(field, flat=True)
        ):
            if queryset is manual_verdicts:
                _supersede_conflicting_verdicts(old_id, target_ids_by_source_id[old_id])
            queryset.filter(**{field: old_id}).update(**{field: target_ids_by_source_id[old_id]})
            affected_ids.add(target_ids_by_source_id[old_id])
    for pk in affected_ids:
        current_reviews = Review.objects.filter(conversation=pk, current=True)
        current_reviews.filter(pk__in=list(current_reviews.order_by("-pk").values_list("pk", flat=True)[1:])).update(
            current=False
        )
    _refresh_snapshots_by_id(affected_ids)


def _supersede_conflicting_verdicts(old_id: int, new_id: int) -> None:
    """Clear `current` on the conversation-level verdicts of `old_id` whose subject `new_id` also has a verdict on."""
    conversation_verdicts = Verdict.objects.filter(message=None, current=True)
    for verdict in conversation_verdicts.filter(conversation=new_id):
        conflicts = conversation_verdicts.filter(
            conversation=old_id, layer=verdict.layer, criterion=verdict.criterion_id
        )
        is_human = Q(evaluator=Evaluator.HUMAN)
        conflicts.filter(is_human if verdict.evaluator == Evaluator.HUMAN else ~is_human).update(current=False)


def _refresh_snapshots_by_id(conversation_ids: Collection[int]) -> None:
    for conversation in Conversation.objects.filter(pk__in=conversation_ids).select_related("agent"):
        refresh_snapshot(conversation)
