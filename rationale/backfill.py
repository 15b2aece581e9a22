"""Explain replies that have no timer. This is the only code that scans the message table for missing rationales."""

from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby, takewhile
from operator import attrgetter

from django.db.models import F, QuerySet

from conversations.db.batching import iter_batches, iter_write_batches
from conversations.db.concurrency import map_concurrently
from conversations.llm.budget import calculate_cost
from conversations.llm.exceptions import ModelError
from conversations.models import Conversation, Message
from rationale.eligibility import HAS_TRACE, select_eligible_replies
from rationale.evidence.loading import load_evidence
from rationale.explainers.base import Explainer
from rationale.services import REPLY_FIELDS, RationaleCounts, explain_replies

DEFAULT_LIMIT = 5_000
REPLIES_PER_QUERY = 1_000
MAX_CONCURRENT_CONVERSATIONS = 4
CONVERSATION_BATCH_SIZE = 10
TYPICAL_OUTPUT_TOKENS = 300
MAX_CONSECUTIVE_FAILURES = 20


@dataclass(frozen=True)
class BackfillOptions:
    agent: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    include_test: bool = False
    regenerate: bool = False
    limit: int = DEFAULT_LIMIT

    def select_replies(self) -> QuerySet[Message]:
        conditions = {
            "agent__slug": self.agent,
            "created_at__gte": self.since,
            "created_at__lt": self.until,
            "conversation__is_test": None if self.include_test else False,
            "rationale_at__isnull": None if self.regenerate else True,
        }
        return select_eligible_replies().filter(
            **{name: value for name, value in conditions.items() if value is not None}
        )


@dataclass
class BackfillReport:
    """The counts of one backfill.

    `skipped` counts replies that have no trace or that another worker took. `remaining` counts the replies that another
    run would select.
    """

    applied: bool
    examined: int = 0
    explained: int = 0
    refused: int = 0
    skipped: int = 0
    failed: int = 0
    remaining: int = 0
    estimated_tokens: int = 0
    estimated_cost: float = 0
    errors: list[str] = field(default_factory=list)


class Backfill:
    def __init__(self, options: BackfillOptions, explainer: Explainer) -> None:
        self.options, self.explainer = options, explainer
        self.replies = options.select_replies().filter(HAS_TRACE)
        self.pending_count = self.replies.count()
        self.selected_count = min(self.pending_count, options.limit)

    def estimate_cost(self, advance: Callable[[int], None]) -> BackfillReport:
        """Return the report of a dry run. Call `advance` with the size of each batch of replies examined."""
        report = self._create_report(applied=False)
        report.examined += self.selected_count
        if not self.explainer.is_paid:
            advance(self.selected_count)
            return report
        input_tokens = 0
        for conversation, replies in self._iter_conversation_replies():
            reply_evidence = load_evidence({conversation: replies})
            input_tokens += sum(self.explainer.estimate_tokens(item.evidence) for item in reply_evidence)
            advance(len(replies))
        output_tokens = self.selected_count * TYPICAL_OUTPUT_TOKENS
        report.estimated_tokens = input_tokens + output_tokens
        report.estimated_cost = round(calculate_cost(self.explainer.name, input_tokens, output_tokens), 4)
        return report

    def run(self, advance: Callable[[int], None]) -> BackfillReport:
        """Explain the selected replies. Stop after `MAX_CONSECUTIVE_FAILURES` failures with no success in between."""
        report = self._create_report(applied=True)
        consecutive_failures: list[ModelError] = []

        def explain_batch(batch: list[tuple[Conversation, list[Message]]]) -> tuple[int, RationaleCounts]:
            replies_by_conversation: dict[Conversation, list[Message]] = {}
            for conversation, replies in batch:  # A conversation repeats if its replies span two queries.
                replies_by_conversation.setdefault(conversation, []).extend(replies)
            return sum(map(len, replies_by_conversation.values())), explain_replies(
                replies_by_conversation, self.explainer
            )

        # Model calls are I/O-bound and run in threads. Otherwise queries dominate the cost, and a batch shares them.
        thread_count, batch_size = (
            (MAX_CONCURRENT_CONVERSATIONS, 1) if self.explainer.is_paid else (1, CONVERSATION_BATCH_SIZE)
        )
        batches = iter_write_batches(self._iter_conversation_replies(), batch_size)
        batches_until_abort = takewhile(lambda _: len(consecutive_failures) < MAX_CONSECUTIVE_FAILURES, batches)
        for reply_count, counts in map_concurrently(explain_batch, batches_until_abort, thread_count):
            saved_count = counts.explained_count + counts.refused_count
            consecutive_failures[:] = [] if saved_count else consecutive_failures + counts.failures
            report.examined += reply_count
            report.explained += counts.explained_count
            report.refused += counts.refused_count
            report.failed += len(counts.failures)
            report.skipped += reply_count - saved_count - len(counts.failures)
            report.remaining -= saved_count
            report.errors = sorted({*report.errors, *map(str, counts.failures)})
            advance(reply_count)
        if not self.options.regenerate:
            report.remaining = self.replies.count()
        return report

    def _create_report(self, *, applied: bool) -> BackfillReport:
        untraced_count = self.options.select_replies().filter(~HAS_TRACE).count()
        return BackfillReport(applied, examined=untraced_count, skipped=untraced_count, remaining=self.pending_count)

    def _iter_conversation_replies(self) -> Iterator[tuple[Conversation, list[Message]]]:
        for reply_ids in self._iter_id_batches():
            rows = Message.objects.filter(pk__in=reply_ids).only(*REPLY_FIELDS).order_by("conversation", "pk")
            # Another worker may have explained some replies since their IDs were selected.
            pending_replies = [row for row in rows if self.options.regenerate or row.rationale_at is None]
            conversations_by_id = Conversation.objects.select_related("agent").in_bulk(
                {row.conversation_id for row in pending_replies}
            )
            for conversation_id, replies in groupby(pending_replies, attrgetter("conversation_id")):
                if conversation_id in conversations_by_id:
                    yield conversations_by_id[conversation_id], list(replies)

    def _iter_id_batches(self) -> Iterator[list[int]]:
        """Yield the selected reply IDs in batches, in an order that lets repeated runs make progress.

        Replies that failed before come last. A regeneration starts with the oldest `rationale_at`.
        """
        sort_field = "rationale_at" if self.options.regenerate else "rationale_lease__tries"
        ordered = self.replies.order_by(F(sort_field).asc(nulls_first=True), "conversation", "pk")
        return iter_batches(
            array("q", ordered.values_list("pk", flat=True)[: self.selected_count].iterator()), REPLIES_PER_QUERY
        )
