"""Explain a conversation's pending replies. Timers, the backfill and "Explain now" share `_RationaleGenerator`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from typing import Any

from django.db import OperationalError
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from conversations.db.batching import iter_batches
from conversations.db.concurrency import map_concurrently
from conversations.db.transactions import open_write_transaction
from conversations.exceptions import CompassError
from conversations.llm.budget import defer_spend_updates, flush_deferred_spend
from conversations.llm.circuit_breaker import build_model_deferral
from conversations.llm.exceptions import ModelError, OutageError
from conversations.models import Conversation, Message, Timer
from conversations.scheduler.leases import acquire_leases
from conversations.scheduler.passes import Deferral, DeferralKind, TimeSlice, select_next_deferral
from conversations.scheduler.retry import MAX_TRIES, calculate_retry_time
from conversations.scheduler.timers import INTERRUPTED_REASON, resume_timers
from rationale.eligibility import HAS_TRACE, IS_LIVE, select_eligible_replies
from rationale.evidence.loading import ReplyEvidence, load_evidence
from rationale.explainers.base import Explainer
from rationale.explainers.factory import create_explainer
from rationale.models import RationaleLease
from rationale.selectors import EXPLAIN_TASK
from rationale.writer import RationaleUpdate, save_rationales

logger = logging.getLogger(__name__)

RATIONALES_PER_TRANSACTION = 50
MAX_CONCURRENT_CALLS = 8
# More than a time slice can explain, and few enough that selecting them from a backlog is cheap.
MAX_REPLIES_PER_SLICE = 400
# The only reply fields that explaining needs. The content is loaded with the transcript.
REPLY_FIELDS = ("agent", "conversation", "external_id", "trace_id", "created_at", "rationale_at")


@dataclass
class RationaleCounts:
    explained_count: int = 0
    refused_count: int = 0
    failures: list[ModelError] = field(default_factory=list)


def explain_conversation(conversation_id: int) -> float | None:
    """Explain one conversation. Return the minimum retry delay in seconds, or None if no retry is needed."""
    deferral = explain_conversations([conversation_id]).get(conversation_id)
    return deferral.delay if deferral and deferral.kind is not DeferralKind.REJECTED else None


def explain_conversations(conversation_ids: Sequence[int]) -> dict[int, Deferral]:
    """Explain pending replies until the time slice ends. Return a deferral for each conversation that has some left."""
    time_slice = TimeSlice()
    conversations_by_id = Conversation.objects.select_related("agent").in_bulk(conversation_ids)
    unvisited = _select_unvisited_replies().filter(conversation__in=list(conversations_by_id))
    ready = unvisited.filter(HAS_TRACE, _build_ready_filter()).only(*REPLY_FIELDS).order_by("pk")
    replies_by_conversation_id = defaultdict(list)
    for reply in ready[:MAX_REPLIES_PER_SLICE] if time_slice.is_limited else ready:
        replies_by_conversation_id[reply.conversation_id].append(reply)
    replies = {
        conversations_by_id[pk]: replies_by_conversation_id[pk]
        for pk in conversation_ids
        if pk in replies_by_conversation_id
    }
    generator = _RationaleGenerator(create_explainer(), time_slice)
    generator.run(replies)
    # Reading all of a long backlog would cost more than the slice did, only to find that it must go on.
    cut_ids = {
        conversation.pk
        for conversation, rows in replies.items()
        if 0 < generator.attempt_counts_by_conversation_id[conversation.pk] < len(rows) and not generator.suspension
    }
    deferrals = _build_deferrals(unvisited.exclude(conversation__in=cut_ids), generator)
    return deferrals | dict.fromkeys(cut_ids, Deferral(DeferralKind.YIELDED))


@cache
def _select_unvisited_replies() -> QuerySet[Any]:
    """Return a cached queryset, because building it takes as long as running it. Callers must filter it further."""
    return select_eligible_replies().filter(IS_LIVE, rationale_at=None)


def _build_ready_filter() -> Q:
    """Match replies that have a try left, and whose backoff and lease have expired."""
    now = timezone.now()
    is_blocked = Q(tries__gte=MAX_TRIES) | Q(not_before__gt=now) | Q(lease_until__gt=now)
    return Q(~Exists(RationaleLease.objects.filter(is_blocked, pk=OuterRef("pk"))))


def _build_deferrals(unvisited: QuerySet[Message], generator: "_RationaleGenerator") -> dict[int, Deferral]:
    """Return, for each conversation that has `unvisited` replies, the deferral of the one that can continue first."""
    deferrals_by_id: dict[int, list[Deferral]] = defaultdict(list)
    lease_fields = [f"rationale_lease__{name}" for name in ("tries", "failure", "not_before", "lease_until")]
    rows = unvisited.values_list("pk", "conversation", HAS_TRACE, *lease_fields)
    for pk, conversation_id, has_trace, tries, failure, *deadlines in rows:
        delay = max([0, *((deadline - timezone.now()).total_seconds() for deadline in deadlines if deadline)])
        if not has_trace:
            deferral = Deferral(DeferralKind.INCOMPLETE)
        elif outage := generator.outages_by_reply_id.get(pk):
            deferral = build_model_deferral(outage)
        elif (tries or 0) >= MAX_TRIES and not delay:
            deferral = Deferral(DeferralKind.REJECTED, failure or INTERRUPTED_REASON)
        elif delay or pk in generator.failed_reply_ids:
            deferral = Deferral(DeferralKind.FAILED, failure or "another process is explaining a reply", delay)
        elif generator.suspension:
            deferral = build_model_deferral(generator.suspension)
        elif conversation_id in generator.attempt_counts_by_conversation_id:
            deferral = Deferral(DeferralKind.YIELDED)
        else:
            deferral = Deferral(DeferralKind.UNSTARTED)
        deferrals_by_id[conversation_id].append(deferral)
    return {pk: select_next_deferral(deferrals) for pk, deferrals in deferrals_by_id.items()}


def reset_reply_tries(conversation_ids: Collection[int]) -> None:
    """Give the failed replies of the conversations all their tries again."""
    leases = RationaleLease.objects.filter(message__conversation__in=conversation_ids)
    leases.update(tries=0, not_before=None, failure="")


def explain_on_request(reply: Message) -> None:
    """Explain `reply` for a reviewer, even if it is imported or test traffic. Never replace a stored rationale."""
    eligible_replies = (
        select_eligible_replies()
        .filter(pk=reply.pk)
        .annotate(has_trace=HAS_TRACE)
        .select_related("conversation__agent")
    )
    if (current_reply := eligible_replies.first()) is None:
        raise CompassError("This message gets no Why: only an agent's reply whose trace holds a model call does.")
    if not current_reply.has_trace:
        raise CompassError("This reply's trace has not arrived, so there is no evidence to explain it from.")
    if current_reply.rationale_at is None:
        for failure in explain_replies({current_reply.conversation: [current_reply]}, create_explainer()).failures:
            raise failure


def explain_replies(replies: Mapping[Conversation, Sequence[Message]], explainer: Explainer) -> RationaleCounts:
    """Generate and save a rationale for each reply. One reply's failure does not block the others.

    A reply that was loaded with `rationale_at` set has that rationale replaced.
    """
    generator = _RationaleGenerator(explainer, TimeSlice())
    generator.run(replies)
    # A parked timer's next pass deletes it, unless other replies are still without a Why.
    parked_timers = Timer.objects.filter(conversation__in=list(replies), consumer=EXPLAIN_TASK, due_at=None)
    if (generator.counts.explained_count or generator.counts.refused_count) and parked_timers.exists():
        resume_timers(parked_timers)
    return generator.counts


class _RationaleGenerator:
    """Generates and saves the rationales of one batch of replies, and records the outcomes."""

    def __init__(self, explainer: Explainer, time_slice: TimeSlice) -> None:
        self.explainer, self.time_slice, self.counts = explainer, time_slice, RationaleCounts()
        self.attempt_counts_by_conversation_id: Counter[int] = Counter()
        self.failed_reply_ids: set[int] = set()
        self.outages_by_reply_id: dict[int, OutageError] = {}
        # The error of a call that found the circuit breaker open. No further reply is attempted.
        self.suspension: OutageError | None = None

    def run(self, replies: Mapping[Conversation, Sequence[Message]]) -> None:
        items = self._iter_evidence(replies)
        if self.explainer.is_paid:
            thread_count = min(MAX_CONCURRENT_CALLS, sum(map(len, replies.values())))
            for saved_updates in map_concurrently(self._generate_with_lease, items, thread_count):
                self._record_outcomes(saved_updates)
        else:
            attempts = ((item.conversation, self._generate_update(item)) for item in items)
            for batch in iter_batches(attempts, RATIONALES_PER_TRANSACTION):
                conversations = {conversation for conversation, _ in batch}
                self._record_outcomes(save_rationales(conversations, [update for _, update in batch if update]))
        for conversation_id, attempt_count in self.attempt_counts_by_conversation_id.items():
            logger.info("explained conversation=%s replies=%s", conversation_id, attempt_count)

    def _iter_evidence(self, replies: Mapping[Conversation, Sequence[Message]]) -> Iterator[ReplyEvidence]:
        """Yield the evidence of `replies` until the time slice ends or model calls are suspended."""
        for item in load_evidence(replies):
            self.attempt_counts_by_conversation_id[item.conversation.pk] += 1
            yield item
            if self.suspension or self.time_slice.is_exhausted():
                return

    def _generate_update(self, item: ReplyEvidence) -> RationaleUpdate | None:
        """Run the explainer. On an error, record the failure and return None."""
        reply = item.reply
        try:
            return RationaleUpdate(reply, self.explainer.explain_reply(item.evidence), item.evidence.steps)
        except ModelError as error:
            logger.warning("reply=%s outcome=failed cause=%r", reply.pk, str(error))
            self._record_failure(reply, error)
        except OperationalError:
            raise
        except Exception:
            logger.exception("reply=%s outcome=failed", reply.pk)
            self._record_failure(
                reply, ModelError("the explainer failed; the log says where", retryable=self.explainer.is_paid)
            )
        return None

    def _generate_with_lease(self, item: ReplyEvidence) -> list[RationaleUpdate]:
        """Hold the reply's lease until its rationale is saved, so that two workers never pay for the same call."""
        reply = item.reply
        unchanged_reply = Message.objects.filter(pk=reply.pk, rationale_at=reply.rationale_at)
        with ExitStack() as stack:
            with open_write_transaction():  # One commit for both steps.
                _ensure_lease_row(reply)
                leases = acquire_leases(RationaleLease.objects.filter(pk=reply.pk), tries=F("tries") + 1)
                acquired_leases = stack.enter_context(leases)
            stack.enter_context(defer_spend_updates())
            if acquired_leases and unchanged_reply.exists() and (update := self._generate_update(item)):
                with open_write_transaction():
                    saved_updates = save_rationales([item.conversation], [update])
                    flush_deferred_spend()  # Last, because every call locks the same row.
                return saved_updates
        return []

    def _record_failure(self, reply: Message, error: ModelError) -> None:
        self.counts.failures.append(error)
        self.failed_reply_ids.add(reply.pk)
        if isinstance(error, OutageError):
            self.outages_by_reply_id[reply.pk] = error
            self.suspension = error if error.is_suspended else self.suspension
        _ensure_lease_row(reply)
        with open_write_transaction():
            for lease in RationaleLease.objects.filter(pk=reply.pk).select_for_update():
                lease.failure = str(error)[:200]
                if isinstance(error, OutageError):
                    # The timer waits for the provider, and the reply gets its try back.
                    lease.tries = max(lease.tries - 1, 0)
                    lease.not_before = timezone.now() + timedelta(seconds=error.retry_after)
                else:
                    lease.tries = lease.tries if error.retryable else MAX_TRIES
                    lease.not_before = calculate_retry_time(lease.tries, error.retry_after)
                lease.save(update_fields=["failure", "tries", "not_before"])

    def _record_outcomes(self, saved_updates: list[RationaleUpdate]) -> None:
        for update in saved_updates:
            outcome = update.outcome
            self.counts.refused_count += outcome.kind is not None
            self.counts.explained_count += outcome.kind is None
            logger.info(
                "reply=%s outcome=%s selection=%s", update.reply.pk, outcome.kind or "explained", outcome.selection
            )


def _ensure_lease_row(reply: Message) -> None:
    """Create the reply's lease row, unless the reply was deleted or its `rationale_at` changed since it was read."""
    with open_write_transaction():
        if Message.objects.select_for_update().filter(pk=reply.pk, rationale_at=reply.rationale_at).exists():
            RationaleLease.objects.bulk_create([RationaleLease(message_id=reply.pk)], ignore_conflicts=True)
