"""Judge conversations outside runs: L1 to L3 once they are idle, and L4 when a reviewer links a case."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from django.db import OperationalError
from django.db.models import Exists, OuterRef, Q, QuerySet

from conversations.db.batching import iter_batches, iter_write_batches
from conversations.db.concurrency import map_concurrently
from conversations.db.transactions import open_write_transaction
from conversations.exceptions import CompassError
from conversations.llm import client
from conversations.models import Conversation, Message, Origin, Timer
from conversations.scheduler.late_evidence import find_stale_times
from conversations.scheduler.passes import Deferral, DeferralKind, TimeSlice
from evaluation.checks.results import Result
from evaluation.judging.case import evaluate_case
from evaluation.judging.context import (
    build_not_checked_verdict,
    get_automated_verdicts,
    get_automated_verdicts_since,
    load_judging_contexts,
    replace_verdicts,
)
from evaluation.judging.criteria import load_active_criteria
from evaluation.judging.explained import rejudge_findings
from evaluation.judging.live import LivePass, build_live_passes
from evaluation.judging.scope import select_failed_judge_verdicts
from evaluation.judging.snapshots import get_conversation_lock_name, refresh_snapshot, refresh_snapshots
from evaluation.judging.whys import load_stored_whys
from evaluation.models import NOT_CHECKED, Case, Criterion, Layer, Signal, Snapshot, Verdict

logger = logging.getLogger(__name__)

# The Celery name of `evaluation.tasks.judge_due_conversations`, stored in `Timer.consumer`.
JUDGE_TASK = "judge"
FAILED_PASS_REASON = "the judging pass failed"
BACKLOG_CHUNK_SIZE = 100
BACKLOG_GROUP_SIZE = 20
BACKLOG_THREAD_COUNT = 8


def judge_conversation(conversation_id: int, *, force: bool = False) -> float | None:
    """Judge one conversation. Return the minimum retry delay in seconds, or None if no retry is needed."""
    deferral = judge_conversations([conversation_id], force=force).get(conversation_id)
    return deferral.delay if deferral and deferral.kind is not DeferralKind.REJECTED else None


def judge_conversations(conversation_ids: Sequence[int], *, force: bool = False) -> dict[int, Deferral]:
    """Judge new messages and those with new evidence, or with `force` all messages, under the active criteria.

    Return a deferral, keyed by ID, for each conversation that the time slice did not cover, that had a judge error or
    that changed during its pass. If the pass over a single conversation raises an exception, mark it `unchecked` first.
    """
    try:
        return _run_passes(conversation_ids, force=force)
    except OperationalError:
        raise
    except Exception as error:
        # The caller repeats a failed batch one conversation at a time, which identifies the failing one.
        if len(conversation_ids) == 1:
            record_failed_pass(conversation_ids[0], f"{FAILED_PASS_REASON} with {type(error).__name__}")
        raise


def record_failed_pass(conversation_id: int, reason: str) -> None:
    """Store that the criteria could not run, so that an earlier `pass_signal` is withdrawn until a pass succeeds."""
    conversations = Conversation.objects.filter(pk=conversation_id).exclude(origin=Origin.RUN)
    for conversation in conversations.select_related("agent"):
        with open_write_transaction(get_conversation_lock_name(conversation)):
            if conversations.exists():
                entry = {"check": "any criterion", "result": Result.ERROR.value, "reason": reason}
                old_verdicts = get_automated_verdicts_since([conversation_id], None).filter(check_name=NOT_CHECKED)
                replace_verdicts(list(old_verdicts), [build_not_checked_verdict(conversation, None, [entry])])
                refresh_snapshots([conversation], judged_through=None)


def _run_passes(conversation_ids: Sequence[int], *, force: bool) -> dict[int, Deferral]:
    time_slice = TimeSlice()
    rows_by_id = Conversation.objects.select_related("agent", "snapshot").in_bulk(conversation_ids)
    conversations = [row for pk in conversation_ids if (row := rows_by_id.pop(pk, None)) and row.origin != Origin.RUN]
    if not conversations:
        return {}
    agent_ids = {conversation.agent_id for conversation in conversations}
    criteria_by_agent_id = {agent_id: load_active_criteria(agent_id) for agent_id in agent_ids}
    passes = build_live_passes(conversations, criteria_by_agent_id, time_slice, force=force)
    stored_whys = load_stored_whys([row for live_pass in passes for row in live_pass.list_analyzed_messages()])
    for started_count, live_pass in enumerate(passes, start=1):  # noqa: B007
        live_pass.compute_verdicts(stored_whys)
        if time_slice.is_exhausted():
            break
    unstarted = {conversation.pk: Deferral(DeferralKind.UNSTARTED) for conversation in conversations[started_count:]}
    return unstarted | _store_passes(passes[:started_count])


def _store_passes(passes: Sequence[LivePass]) -> dict[int, Deferral]:
    """Store the verdicts of `passes`, and return their deferrals.

    Evidence that arrived during a pass counts as arriving just after it: the messages that it concerns are left stale.
    """
    conversations = [live_pass.conversation for live_pass in passes]
    with open_write_transaction(*map(get_conversation_lock_name, conversations)):
        stale_times = find_stale_times(conversations)
        judged_through = dict(Snapshot.objects.filter(pk__in=stale_times).values_list("pk", "judged_through"))
        passes_by_id = {
            pk: live_pass
            for live_pass in passes
            if (pk := live_pass.conversation.pk) in stale_times and not live_pass.is_superseded(judged_through.get(pk))
        }
        current_passes = list(passes_by_id.values())
        new_verdicts = [verdict for live_pass in current_passes for verdict in live_pass.verdicts]
        replace_verdicts(_load_replaceable_verdicts(current_passes), new_verdicts)
        refresh_snapshots(
            [live_pass.conversation for live_pass in current_passes],
            judged_through={pk: live_pass.watermark.judged_through for pk, live_pass in passes_by_id.items()},
            stale_since={
                pk: min(filter(None, [live_pass.watermark.stale_since, stale_times[pk]]), default=None)
                for pk, live_pass in passes_by_id.items()
            },
        )
        rejudge_findings(_list_newly_explained_replies(current_passes))
    deferrals = {}
    for conversation in conversations:
        if conversation.pk not in passes_by_id:
            deferrals[conversation.pk] = Deferral(DeferralKind.FAILED, "the conversation changed during the pass")
        elif deferral := passes_by_id[conversation.pk].deferral:
            deferrals[conversation.pk] = deferral
        elif stale_times[conversation.pk]:
            deferrals[conversation.pk] = Deferral(DeferralKind.INCOMPLETE)
    return deferrals


def _load_replaceable_verdicts(passes: Sequence[LivePass]) -> list[Verdict]:
    """Return the stored verdicts that `passes` re-evaluated, without reading those on older turns."""
    passes_by_id = {live_pass.conversation.pk: live_pass for live_pass in passes}
    first_message_id = min((message_id for live_pass in passes for message_id in live_pass.message_ids), default=None)
    verdicts = get_automated_verdicts_since(passes_by_id, first_message_id)
    return [verdict for verdict in verdicts if passes_by_id[verdict.conversation_id].should_replace(verdict)]


def _list_newly_explained_replies(passes: Sequence[LivePass]) -> list[Message]:
    """Return the replies whose Whys were saved after `passes` read them, so that their new verdicts are outdated."""
    rows_by_id = {row.pk: row for live_pass in passes for row in live_pass.list_analyzed_messages()}
    explained_rows = Message.objects.filter(
        conversation__in=[live_pass.conversation.pk for live_pass in passes],
        pk__gte=min(rows_by_id, default=0),
        rationale_at__isnull=False,
    )
    return [
        rows_by_id[pk]
        for pk, rationale_at in (explained_rows.values_list("pk", "rationale_at") if rows_by_id else ())
        if pk in rows_by_id and rationale_at != rows_by_id[pk].rationale_at
    ]


def rejudge_conversation(conversation: Conversation) -> None:
    """Judge all of `conversation` under the active criteria, at a reviewer's request."""
    if conversation.origin == Origin.RUN:
        raise CompassError("this conversation is an attempt; judge its run again")
    # Do not retry: a judge error is stored, and flags the conversation for review.
    _judge_without_timer([conversation.pk], force=True)


def _judge_without_timer(conversation_ids: Sequence[int], *, force: bool) -> None:
    """Judge the conversations, and delete the parked timers of those that have nothing left to judge."""
    finished_ids = set(conversation_ids) - judge_conversations(conversation_ids, force=force).keys()
    parked_timers = Timer.objects.filter(conversation__in=finished_ids, consumer=JUDGE_TASK, due_at=None)
    if parked_timers.exists():
        with open_write_transaction():
            parked_timers.delete()


def judge_against_case(conversation: Conversation, case: Case) -> Verdict:
    """Judge `conversation` against `case`, replacing any earlier L4 verdict.

    This creates no attempt, so no scorecard counts it.
    """
    if conversation.origin == Origin.RUN:
        raise CompassError("this conversation is an attempt, and keeps the case of its run")
    context = load_judging_contexts([conversation])[conversation.pk]
    verdict = context.build_case_verdict(case, evaluate_case(case, context.build_dialogue()))
    with open_write_transaction(get_conversation_lock_name(conversation)):
        case_verdicts = get_automated_verdicts().filter(conversation=conversation, layer=Layer.CASE_FIT)
        replace_verdicts(list(case_verdicts), [verdict])
        refresh_snapshot(conversation)
        return case_verdicts.get()


def judge_backlog(
    conversations: QuerySet[Conversation], *, force: bool, limit: int, on_progress: Callable[[int], None]
) -> dict[str, int]:
    """Judge up to `limit` of `conversations` that have unjudged turns or failed judge calls, newest first.

    Return the counts `judged` and `remaining`, and a count for each signal.
    """
    pending = conversations.exclude(origin=Origin.RUN)
    if not force:
        unjudged_messages = Message.objects.filter(
            conversation=OuterRef("pk"), pk__gt=OuterRef("snapshot__judged_through")
        )
        is_pending = Q(snapshot=None) | Q(snapshot__stale_since__isnull=False) | Q(Exists(unjudged_messages))
        is_pending |= Q(Exists(Timer.objects.filter(conversation=OuterRef("pk"), consumer=JUDGE_TASK, due_at=None)))
        failed_passes = get_automated_verdicts().filter(message=None, reason__contains=FAILED_PASS_REASON)
        is_pending |= Q(Exists(failed_passes.filter(conversation=OuterRef("pk"), check_name=NOT_CHECKED)))
        if client.is_configured():
            active_slugs = Criterion.objects.filter(current=True, active=True).values("slug")
            failed_verdicts = select_failed_judge_verdicts().filter(criterion__slug__in=active_slugs)
            is_pending |= Q(Exists(failed_verdicts.filter(conversation=OuterRef("pk"))))
        pending = pending.filter(is_pending)
    conversation_ids = list(pending.order_by("-last_active_at", "-pk").values_list("pk", flat=True)[:limit])
    counts = Counter(
        {
            "judged": len(conversation_ids),
            **dict.fromkeys(Signal.values, 0),
            "remaining": pending.count() - len(conversation_ids),
        }
    )

    def judge_group(group: list[int]) -> int:
        try:
            _judge_without_timer(group, force=force)
        except Exception:
            if len(group) > 1:
                return sum(judge_group([conversation_id]) for conversation_id in group)
            logger.exception("conversation=%s could not be judged", group[0])
        return len(group)

    # With a model, run the calls concurrently and store each paid result immediately.
    thread_count, group_size = (BACKLOG_THREAD_COUNT, 1) if client.is_configured() else (1, BACKLOG_GROUP_SIZE)
    for chunk in iter_batches(conversation_ids, BACKLOG_CHUNK_SIZE):
        for judged_count in map_concurrently(judge_group, iter_write_batches(chunk, group_size), thread_count):
            on_progress(judged_count)
        counts.update(Snapshot.objects.filter(pk__in=chunk).values_list("signal", flat=True))
    return dict(counts)


def delete_withdrawn_verdicts(message_ids_by_conversation_id: Mapping[int, Sequence[int]]) -> None:
    """Delete the verdicts on messages that were replaced or have expired."""
    for conversation_id, message_ids in message_ids_by_conversation_id.items():
        Verdict.objects.filter(conversation=conversation_id, message__in=message_ids).delete()
