"""Debounced background work on conversations.

`schedule_timers` writes a `Timer` row in the recording transaction, and publishes a wake-up with a countdown for the
Celery task named `Timer.consumer`. That task calls `run_due_timers`, which reads its work from the rows.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import Any

from django.conf import settings
from django.db import OperationalError, transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from conversations.db.bulk_sql import build_row, find_rows, insert_rows
from conversations.db.transactions import join_write_group, open_write_transaction
from conversations.models import Conversation, Timer
from conversations.scheduler.broker import enqueue_task
from conversations.scheduler.fairness import FairQueue
from conversations.scheduler.gil import shorten_switch_interval
from conversations.scheduler.leases import acquire_leases, build_unleased_filter, update_in_id_order
from conversations.scheduler.passes import (
    CPU_SLICE_SECONDS,
    MODEL_SLICE_SECONDS,
    Deferral,
    DeferralKind,
    TimerHandler,
    TimerPass,
    current_timer_pass,
)
from conversations.scheduler.retry import MAX_TRIES, MAX_WAITING_TIME, calculate_retry_time, calculate_wait_delay

logger = logging.getLogger(__name__)

# Wake-up times are rounded up to a multiple of this, so that timers due in one interval share a message and a batch.
WAKEUP_INTERVAL_SECONDS = 0.5
OVERDUE_AFTER = timedelta(seconds=2 * WAKEUP_INTERVAL_SECONDS)
POLL_ROW_LIMIT = 500
INTERRUPTED_REASON = f"the worker stopped during each of {MAX_TRIES} tries"

# Takes the conversation ID and the reason of a timer that is parked because its handler never returned.
InterruptionHandler = Callable[[int, str], None]

_fair_queue = FairQueue()


def schedule_timers(
    consumer: str, conversations: Collection[Conversation], recorded_at: datetime, *, include_test: bool
) -> None:
    """Create or postpone the `consumer` timer of each conversation. The caller holds the conversations' locks."""
    due_at = recorded_at + timedelta(seconds=settings.COMPASS_DEBOUNCE_SECONDS)
    latest_at = recorded_at + timedelta(seconds=settings.COMPASS_DEBOUNCE_MAX_SECONDS)
    # Lock the timers of every consumer in one statement, in ID order, to avoid a deadlock with lease renewal.
    rows = find_rows(
        Timer, ["conversation_id"], [(conversation.pk,) for conversation in conversations], for_update=True
    )
    timers = {timer.conversation_id: timer for timer in rows if timer.consumer == consumer}
    for conversation in conversations:
        if conversation.pk in timers:
            timers[conversation.pk].generation += 1
        elif include_test or not conversation.is_test:
            timers[conversation.pk] = build_row(
                Timer, conversation_id=conversation.pk, agent_id=conversation.agent_id, consumer=consumer
            )
    for timer in timers.values():
        timer.latest_at = timer.latest_at or latest_at
        timer.due_at, timer.tries, timer.is_held = min(due_at, timer.latest_at), 0, False
    changed_fields = ["due_at", "latest_at", "generation", "tries", "is_held"]
    insert_rows(list(timers.values()), unique_fields=["conversation", "consumer"], update_fields=changed_fields)
    transaction.on_commit(partial(_schedule_wakeups, consumer, {timer.due_at for timer in timers.values()}))


def run_due_timers(
    consumer: str,
    handler: TimerHandler,
    *,
    calls_model: bool,
    blocking_consumer: str | None = None,
    on_interrupted: InterruptionHandler | None = None,
) -> None:
    """Run one slice of the due timers of `consumer`, and enqueue its task again if more are due.

    With `calls_model`, each task takes one timer, so that model calls overlap. Otherwise it takes a batch, which shares
    queries and commits. A timer waits for the first try of its conversation's `blocking_consumer` timer.
    """
    due = _select_due_timers(consumer)
    ready = due.exclude(_build_blocked_filter(blocking_consumer)) if blocking_consumer else due
    reserve = _fair_queue.reserve_thread if calls_model else _fair_queue.reserve_batch
    with reserve(consumer, ready) as (candidates, has_more):
        if candidates:
            if has_more:
                enqueue_task(consumer)
            with shorten_switch_interval(), join_write_group(candidates[0].agent_id):
                deferrals = run_timer_batch(
                    due.filter(pk__in=[candidate.pk for candidate in candidates]),
                    handler,
                    slice_seconds=MODEL_SLICE_SECONDS if calls_model else CPU_SLICE_SECONDS,
                    priority_ids=[candidate.conversation_id for candidate in candidates],
                    on_interrupted=on_interrupted,
                )
            unstarted_ids = {pk for pk, deferral in deferrals.items() if deferral.kind is DeferralKind.UNSTARTED}
            _fair_queue.mark_served(
                consumer, [row.agent_id for row in candidates if row.conversation_id not in unstarted_ids]
            )
    # Tasks that found the worker busy have ended, so the one that frees it must look again.
    if candidates and _select_due_timers(consumer).exists():
        enqueue_task(consumer)
    elif not candidates and (has_more or (blocking_consumer and due.exists())):
        _schedule_wakeups(consumer, [timezone.now()])


def run_timer_batch(
    timers: QuerySet[Timer],
    handler: TimerHandler,
    *,
    slice_seconds: float = CPU_SLICE_SECONDS,
    priority_ids: Sequence[int] = (),
    on_interrupted: InterruptionHandler | None = None,
) -> dict[int, Deferral]:
    """Lease `timers`, which have one consumer, call `handler`, and then delete, reschedule or park each timer.

    `handler` receives the conversation IDs in the order of `priority_ids`. Return the deferrals by conversation ID.
    """
    # Count the try before the work, so that a conversation that kills its worker is eventually parked.
    with acquire_leases(timers, tries=F("tries") + 1, latest_at=None, is_held=False) as leased:
        if not leased:
            return {}
        consumer, deferrals = leased[0].consumer, {}
        for timer in leased:
            if timer.tries > MAX_TRIES:
                deferrals[timer.conversation_id] = Deferral(DeferralKind.REJECTED, INTERRUPTED_REASON)
                if on_interrupted:
                    on_interrupted(timer.conversation_id, INTERRUPTED_REASON)
        ranks = {conversation_id: rank for rank, conversation_id in enumerate(priority_ids)}
        conversation_ids = [timer.conversation_id for timer in leased if timer.conversation_id not in deferrals]
        if conversation_ids:
            token = current_timer_pass.set(TimerPass(slice_seconds, any(timer.wait_count for timer in leased)))
            try:
                deferrals |= _call_handler(consumer, handler, sorted(conversation_ids, key=lambda pk: ranks.get(pk, 0)))
            finally:
                current_timer_pass.reset(token)
        due_times = _finish_timers(leased, deferrals)
    _schedule_wakeups(consumer, due_times)
    return deferrals


def resume_timers(timers: QuerySet[Timer], **changes: Any) -> int:
    """Make `timers` due now with all their tries, apply `changes`, and return their count."""
    resumed_count = update_in_id_order(timers, due_at=timezone.now(), tries=0, is_held=False, **changes)
    if resumed_count:
        transaction.on_commit(partial(_wake_consumers, timezone.now()))
    return resumed_count


def resume_held_timers() -> None:
    """Resume up to `POLL_ROW_LIMIT` held timers. The next poll resumes more."""
    if pks := list(_select_held_timers().values_list("pk", flat=True)[:POLL_ROW_LIMIT]):
        resume_timers(Timer.objects.filter(pk__in=pks, is_held=True), wait_count=0)


def resume_one_held_timer() -> None:
    """Resume the held timer that has been tried least, so that no single request decides every probe."""
    if pk := _select_held_timers().values_list("pk", flat=True).first():
        resume_timers(Timer.objects.filter(pk=pk, is_held=True))


def poll_overdue_timers() -> None:
    """Wake each consumer whose message was lost or whose worker died. This reads timers, never messages."""
    _wake_consumers(timezone.now() - OVERDUE_AFTER)


def _wake_consumers(due_before: datetime) -> None:
    overdue = Timer.objects.filter(build_unleased_filter(), due_at__lte=due_before)
    consumers = set(overdue.order_by("due_at").values_list("consumer", flat=True)[:POLL_ROW_LIMIT])
    # One consumer's backlog may fill the row limit, and must not hide another's timers.
    consumers.update(overdue.order_by("-due_at").values_list("consumer", flat=True)[:POLL_ROW_LIMIT])
    for consumer in consumers:
        enqueue_task(consumer)


def _select_due_timers(consumer: str) -> QuerySet[Timer]:
    return Timer.objects.filter(build_unleased_filter(), consumer=consumer, due_at__lte=timezone.now())


def _select_held_timers() -> QuerySet[Timer]:
    return Timer.objects.filter(is_held=True).order_by("wait_count", "pk")


def _build_blocked_filter(blocking_consumer: str) -> Exists:
    """Match timers whose conversation has a `blocking_consumer` timer, due no later, that is untried or running."""
    return Exists(
        Timer.objects.filter(
            Q(tries=0) | ~build_unleased_filter(),
            conversation=OuterRef("conversation"),
            consumer=blocking_consumer,
            due_at__lte=OuterRef("due_at"),
        )
    )


def _call_handler(consumer: str, handler: TimerHandler, conversation_ids: list[int]) -> Mapping[int, Deferral]:
    """Return the handler's deferrals. If it raises, call it for each conversation, so that only one fails."""
    try:
        return handler(conversation_ids)
    except OperationalError:
        logger.warning("consumer=%s is waiting for the database", consumer)
        return dict.fromkeys(conversation_ids, Deferral(DeferralKind.WAITING, "the database was unavailable"))
    except Exception as error:
        if len(conversation_ids) == 1:
            logger.exception("consumer=%s conversation=%s failed", consumer, conversation_ids[0])
            return {conversation_ids[0]: Deferral(DeferralKind.FAILED, f"the pass failed with {type(error).__name__}")}
        logger.warning(
            "consumer=%s failed on a batch of %s; retrying each conversation", consumer, len(conversation_ids)
        )
    deferrals: dict[int, Deferral] = {}
    for conversation_id in conversation_ids:
        deferrals |= _call_handler(consumer, handler, [conversation_id])
    return deferrals


def _finish_timers(timers: list[Timer], deferrals: Mapping[int, Deferral]) -> list[datetime | None]:
    """Delete the finished `timers` and reschedule the others. Return the due times that need a wake-up."""
    with open_write_transaction():
        rows = Timer.objects.filter(pk__in=[timer.pk for timer in timers]).select_for_update().order_by("pk")
        generations = {timer.pk: timer.generation for timer in timers}
        finished_ids, unstarted_ids, due_times = [], [], []
        for row in list(rows):
            deferral, has_new_turn = deferrals.get(row.conversation_id), row.generation != generations[row.pk]
            kind = deferral and deferral.kind
            if not has_new_turn and (kind is None or (kind is DeferralKind.INCOMPLETE and row.tries >= MAX_TRIES)):
                finished_ids.append(row.pk)
            elif not has_new_turn and kind is DeferralKind.UNSTARTED:
                unstarted_ids.append(row.pk)
            else:
                _reschedule_timer(row, deferral, has_new_turn=has_new_turn)
                row.save()
                due_times.append(None if row.is_held else row.due_at)
        if unstarted_ids:
            Timer.objects.filter(pk__in=unstarted_ids).update(tries=0, latest_at=F("due_at"))
        Timer.objects.filter(pk__in=finished_ids).delete()
    return due_times


def _reschedule_timer(timer: Timer, deferral: Deferral | None, *, has_new_turn: bool) -> None:
    """Apply `deferral` to the unsaved `timer`. A turn that arrived during the pass has already set `due_at`."""
    now = timezone.now()
    timer.reason = deferral.reason[:200] if deferral else ""
    if deferral and deferral.kind is DeferralKind.WAITING:
        timer.waiting_since, timer.wait_count, timer.tries = timer.waiting_since or now, timer.wait_count + 1, 0
        if has_new_turn:
            return
        expires_at = timer.waiting_since + MAX_WAITING_TIME
        if now < expires_at:
            retry_at = now + timedelta(seconds=calculate_wait_delay(timer.wait_count, deferral.delay))
            timer.due_at, timer.is_held = expires_at if deferral.is_held else retry_at, deferral.is_held
            return
        timer.due_at = None
    elif deferral and deferral.kind in (DeferralKind.YIELDED, DeferralKind.UNSTARTED):
        # `latest_at` keeps further turns from postponing the rest of the work.
        timer.due_at, timer.latest_at, timer.tries = now, now, 0
    elif deferral and not has_new_turn:
        is_rejected = deferral.kind is DeferralKind.REJECTED
        timer.due_at = None if is_rejected else calculate_retry_time(timer.tries, deferral.delay)
    timer.waiting_since, timer.wait_count = None, 0


def _schedule_wakeups(consumer: str, due_times: Iterable[datetime | None]) -> None:
    for due_at in filter(None, due_times):
        _enqueue_wakeup_once(consumer, int(max(due_at.timestamp(), time.time()) / WAKEUP_INTERVAL_SECONDS) + 1)


@lru_cache(maxsize=1024)
def _enqueue_wakeup_once(consumer: str, interval_index: int) -> None:
    """Publish a wake-up for the start of a future interval. The cache suppresses this process's duplicates."""
    enqueue_task(consumer, countdown=max(0, interval_index * WAKEUP_INTERVAL_SECONDS - time.time()))
