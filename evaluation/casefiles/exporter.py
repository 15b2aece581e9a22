"""Export conversations in Compass's own format, one per line. `importer.py` reads it."""

from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet

from conversations.models import Conversation, Message, Trace
from conversations.selectors import serialize_traces
from conversations.storage.versioning import VERSION_KEY, VersionedFormat
from evaluation.casefiles.judgment import load_current_verdicts
from evaluation.casefiles.selectors import ConversationPage, build_case_files, group_by_conversation
from evaluation.criteria.schemas import CriterionView
from evaluation.models import Criterion

# A new optional key needs no new version. For any other change, append an upgrade function.
EXPORT_FORMAT = VersionedFormat("the export", upgrades=())
CONVERSATIONS_PER_QUERY = 200
# The number of messages held in memory at once, unless a single conversation has more.
MESSAGES_PER_GROUP = 400


def export_conversations(conversations: QuerySet[Conversation]) -> Iterator[dict[str, Any]]:
    """Yield each case file with all its messages, its full traces and the criteria that its verdicts reference."""
    for group in _iter_conversation_groups(conversations):
        message_queryset = Message.objects.filter(conversation__in=group).select_related("grounding")
        messages_by_conversation = group_by_conversation(message_queryset.order_by("created_at", "pk"))
        trace_rows = list(Trace.objects.filter(conversation__in=group).order_by("started_at", "trace_id"))
        traces_by_conversation = group_by_conversation(serialize_traces(trace_rows))
        verdict_rows = load_current_verdicts(group)
        verdicts_by_conversation = group_by_conversation(verdict_rows)
        criterion_ids = {verdict.criterion_id for verdict in verdict_rows if verdict.criterion_id}
        criterion_queryset = Criterion.objects.filter(pk__in=criterion_ids).select_related("agent")
        criteria_by_id = {
            criterion.pk: CriterionView.from_version(criterion)
            for criterion in criterion_queryset.order_by("slug", "version")
        }

        # Pass no traces: full traces replace the previews below.
        pages = [
            ConversationPage(
                conversation,
                messages_by_conversation[conversation.pk],
                [],
                verdicts_by_conversation[conversation.pk],
                is_complete=True,
            )
            for conversation in group
        ]
        for page, case_file in zip(pages, build_case_files(pages), strict=True):
            referenced_ids = {verdict.criterion_id for verdict in page.verdicts}
            referenced_criteria = [view for pk, view in criteria_by_id.items() if pk in referenced_ids]
            yield {
                VERSION_KEY: EXPORT_FORMAT.current_version,
                **dict(case_file),
                "traces": traces_by_conversation[page.conversation.pk],
                "criteria": referenced_criteria,
            }


def _iter_conversation_groups(conversations: QuerySet[Conversation]) -> Iterator[list[Conversation]]:
    """Yield groups in ID order. Keyset pagination leaves no cursor open, so a slow consumer blocks nothing."""
    ordered_conversations, last_id = conversations.select_related("agent", "snapshot").order_by("pk"), 0
    while chunk := list(ordered_conversations.filter(pk__gt=last_id)[:CONVERSATIONS_PER_QUERY]):
        group: list[Conversation] = []
        message_count = 0
        for conversation in chunk:
            if group and message_count + conversation.message_count > MESSAGES_PER_GROUP:
                yield group
                group, message_count = [], 0
            group.append(conversation)
            message_count += conversation.message_count
        yield group
        last_id = chunk[-1].pk
