"""Compute the L1 to L3 verdicts that are due for a live conversation. The caller stores them."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from conversations.db.batching import iter_batches
from conversations.db.concurrency import map_concurrently
from conversations.llm.circuit_breaker import build_model_deferral
from conversations.models import Conversation, Message
from conversations.scheduler.passes import Deferral, DeferralKind, TimeSlice, select_next_deferral
from evaluation.checks.dialogue import Dialogue, Exchange
from evaluation.checks.results import CheckResult, Evaluator, Result
from evaluation.judging.context import (
    CriterionResult,
    JudgingContext,
    get_automated_verdicts_since,
    load_judging_contexts,
    load_partial_judging_context,
)
from evaluation.judging.criteria import apply_criterion, is_sampled
from evaluation.judging.scope import (
    UNFINISHED_REASON,
    FailedCalls,
    JudgingScope,
    build_due_filter,
    find_scope,
    load_failed_calls,
)
from evaluation.judging.sessions import (
    build_session_limit_error,
    can_judge_in_windows,
    exceeds_session_limit,
    judge_windows,
)
from evaluation.judging.whys import StoredWhys, get_reuse_time
from evaluation.models import Criterion, Layer, Verdict
from rationale.evidence.window import calculate_window_start, exceeds_limit, list_windows

MAX_CONCURRENT_CALLS = 8


class Watermark(NamedTuple):
    """The fields of a `Snapshot` that say which messages the next pass judges."""

    judged_through: int
    stale_since: datetime | None = None


def build_live_passes(
    conversations: Sequence[Conversation],
    criteria_by_agent_id: Mapping[int, Sequence[Criterion]],
    time_slice: TimeSlice,
    *,
    force: bool,
) -> list["LivePass"]:
    """Build one pass for each of `conversations`. With `force`, every message is due."""
    full_contexts_by_id = load_judging_contexts(
        [conversation for conversation in conversations if force or not exceeds_limit(conversation.message_count)]
    )
    passes = []
    for conversation in conversations:
        criteria = [row for row in criteria_by_agent_id[conversation.agent_id] if is_sampled(row, conversation.pk)]
        failed_calls = load_failed_calls(conversation, criteria)
        if conversation.pk in full_contexts_by_id:
            scope, context = JudgingScope(), full_contexts_by_id[conversation.pk]
        else:
            scope = find_scope(conversation, criteria, failed_calls, is_sliced=time_slice.is_limited)
            start = calculate_window_start(scope.first_index)
            context = load_partial_judging_context(conversation, start, scope.stop_index)
        passes.append(LivePass(context, criteria, scope, failed_calls, time_slice, force=force))
    return passes


class LivePass:
    """One judging pass over a conversation. `compute_verdicts` sets `verdicts`, `watermark` and `deferral`."""

    def __init__(
        self,
        context: JudgingContext,
        criteria: Sequence[Criterion],
        scope: JudgingScope,
        failed_calls: FailedCalls,
        time_slice: TimeSlice,
        *,
        force: bool,
    ) -> None:
        self.context, self.conversation = context, context.conversation
        self.verdicts: list[Verdict] = []
        self.deferral: Deferral | None = None
        self._criteria, self._scope, self._time_slice, self._force = criteria, scope, time_slice, force
        self._snapshot = snapshot = getattr(self.conversation, "snapshot", None)
        self._start = (
            Watermark(0 if force else snapshot.judged_through, snapshot.stale_since) if snapshot else Watermark(0)
        )
        self.watermark = self._start
        self._due_messages = {external_id: row for external_id, row in context.messages.items() if self._is_due(row)}
        # Judge calls cost money, so they are repeated only for changed messages and where the last call failed.
        self._failed_calls = dict(failed_calls)
        self._retried_verdict_ids: set[int] = set()
        self._kept_criterion_ids: set[int | None] = set(scope.kept_criterion_ids)
        self._results: list[CriterionResult] = []
        self._call_deferrals: list[Deferral] = []
        # The messages whose verdicts this pass replaces, and those of which it replaces any.
        self._judged_ids: set[int] = set()
        self.message_ids: set[int] = set()

    def list_analyzed_messages(self) -> list[Message]:
        """Return the messages whose Whys this pass reads: the due ones, or all if an L3 criterion reads findings."""
        reads_all_turns = any(row.reads_findings and row.layer == Layer.SESSION for row in self._criteria)
        return list((self.context.messages if reads_all_turns else self._due_messages).values())

    def compute_verdicts(self, stored_whys: StoredWhys) -> None:
        """Judge the due turns until the time slice ends. Once none is left, apply L3 and repeat the failed calls."""
        dialogue = self._build_dialogue(stored_whys)
        next_message = self._judge_due_turns(dialogue)
        self._advance_watermark(next_message)
        if next_message is None:
            self._repeat_failed_calls(dialogue)
        self._judge_session(dialogue, is_complete=next_message is None and self._scope.stop_index is None)
        ranks = {criterion.pk: rank for rank, criterion in enumerate(self._criteria)}
        self._results.sort(key=lambda result: ranks[result[0][0].pk])
        # Until the last turn is judged, the conversation must not have a pass signal.
        entry = {"check": "every criterion", "result": Result.ERROR.value, "reason": UNFINISHED_REASON}
        self.verdicts += self.context.build_criterion_verdicts(self._results, {None: [entry]} if next_message else None)
        self._results.clear()
        dialogue.close()
        if next_message is None and self._scope.stop_index is not None:
            self._kept_criterion_ids.add(None)  # The `NOT_CHECKED` verdict lists criteria that were not applied again.
        if next_message or (self._failed_calls and not self._call_deferrals):
            self.deferral = Deferral(DeferralKind.YIELDED)
        elif self._call_deferrals:
            self.deferral = select_next_deferral(self._call_deferrals)

    def is_superseded(self, judged_through: int | None) -> bool:
        """Return whether another pass finished first, given the stored `judged_through`."""
        return not self._force and (judged_through or 0) != self._start.judged_through

    def should_replace(self, verdict: Verdict) -> bool:
        """Return whether this pass re-evaluated the subject of the stored `verdict`."""
        if verdict.layer == Layer.CASE_FIT:
            return False
        if verdict.message_id is None:
            return verdict.criterion_id not in self._kept_criterion_ids
        return verdict.message_id in self._judged_ids or verdict.pk in self._retried_verdict_ids

    def _is_due(self, row: Message) -> bool:
        return row.pk > self._start.judged_through or self._is_stale(row)

    def _is_stale(self, row: Message) -> bool:
        return bool(self._start.stale_since and row.created_at >= self._start.stale_since)

    def _build_dialogue(self, stored_whys: StoredWhys) -> Dialogue:
        dialogue, rows = self.context.build_dialogue(self._due_messages), self.list_analyzed_messages()
        reuse_since = None if self._force else get_reuse_time(self._criteria)
        stored_whys.attach(dialogue, [row for row in rows if not self._is_stale(row)], reuse_since=reuse_since)
        # Late evidence does not regenerate every Why, so those of stale replies may lack that evidence.
        stored_whys.attach(dialogue, filter(self._is_stale, rows), reuse_since=None)
        return dialogue

    def _judge_due_turns(self, dialogue: Dialogue) -> Message | None:
        """Apply L1 and L2 to the due messages in order. Return the first one that is left for a later pass."""
        criteria = [criterion for criterion in self._criteria if criterion.layer == Layer.TURN]
        turns_by_id = {self.context.get_reply_id(turn): turn for turn in dialogue.replies}
        judge_pairs: list[tuple[Criterion, Exchange]] = []
        last_row, next_row, is_exhausted = None, None, False
        for row in self._due_messages.values():
            # `stale_since` cannot separate messages that share a timestamp.
            if is_exhausted and last_row and row.created_at > last_row.created_at:
                next_row = row
                break
            if turn := turns_by_id.get(row.pk):
                self.verdicts += self.context.build_guard_verdicts([turn])
                for criterion in criteria:
                    if criterion.evaluator == Evaluator.JUDGE:
                        judge_pairs.append((criterion, turn))
                    else:
                        self._add_result(criterion, turn, apply_criterion(criterion, dialogue, turn))
                if len(judge_pairs) >= MAX_CONCURRENT_CALLS:
                    self._call_judges(judge_pairs, dialogue)
                    judge_pairs = []
                is_exhausted = self._time_slice.is_exhausted()
            self._judged_ids.add(row.pk)
            self.message_ids.add(row.pk)
            last_row = row
        self._call_judges(judge_pairs, dialogue)
        if next_row or self._scope.stop_index is None:
            return next_row
        due_messages = self.conversation.messages.filter(build_due_filter(self._snapshot))
        last_timestamp = max(row.created_at for row in self.context.messages.values())
        return due_messages.filter(created_at__gt=last_timestamp).order_by("created_at", "pk").first()

    def _call_judges(self, pairs: Sequence[tuple[Criterion, Exchange]], dialogue: Dialogue) -> None:
        """Apply the judges of `pairs`. A timer's calls overlap, so that it keeps up with a busy conversation."""
        thread_count = min(len(pairs), MAX_CONCURRENT_CALLS) if self._time_slice.is_limited else 1
        results = map_concurrently(
            lambda index: (index, apply_criterion(pairs[index][0], dialogue, pairs[index][1])),
            range(len(pairs)),
            thread_count,
        )
        for index, check_result in sorted(results):
            self._add_result(*pairs[index], check_result)

    def _advance_watermark(self, next_message: Message | None) -> None:
        """Set the watermark under which exactly the due messages from `next_message` on, or more, remain due."""
        judged_through = max([self._start.judged_through, *self._judged_ids])
        stale_since = None
        if next_message:
            later_messages = self.conversation.messages.filter(created_at__gte=next_message.created_at)
            if later_messages.filter(pk__gt=self._start.judged_through, pk__lte=judged_through).exists():
                stale_since = next_message.created_at
            elif self._start.stale_since:
                stale_since = max(self._start.stale_since, next_message.created_at)
        self.watermark = Watermark(judged_through, stale_since)

    def _repeat_failed_calls(self, dialogue: Dialogue) -> None:
        """Repeat the failed L2 calls on the loaded turns, until the time slice ends or model calls are suspended."""
        criteria_by_slug = {criterion.slug: criterion for criterion in self._criteria}
        turns_by_id = {self.context.get_reply_id(turn): turn for turn in dialogue.replies} if self._failed_calls else {}
        keys = [
            (slug, message_id) for slug, message_id in self._failed_calls if message_id and message_id in turns_by_id
        ]
        for batch in iter_batches(keys, MAX_CONCURRENT_CALLS):
            self._retried_verdict_ids.update(self._failed_calls[key] for key in batch)
            self.message_ids.update(message_id for _, message_id in batch)
            self._call_judges([(criteria_by_slug[slug], turns_by_id[pk]) for slug, pk in batch], dialogue)
            if self._time_slice.is_exhausted() or any(deferral.is_held for deferral in self._call_deferrals):
                return

    def _judge_session(self, dialogue: Dialogue, *, is_complete: bool) -> None:
        """Apply the L3 criteria. Unless every turn `is_complete`, apply only those that read one window at a time."""
        criteria = [criterion for criterion in self._criteria if criterion.layer == Layer.SESSION]
        if not self._due_messages and any(criterion.evaluator == Evaluator.JUDGE for criterion in criteria):
            verdicts = get_automated_verdicts_since([self.conversation.pk], None).filter(evaluator=Evaluator.JUDGE)
            answered = verdicts.exclude(
                pk__in=[pk for (_, message_id), pk in self._failed_calls.items() if not message_id]
            )
            self._kept_criterion_ids.update(answered.values_list("criterion", flat=True))
        windows = self._split_windows(dialogue)
        for criterion in criteria:
            if criterion.pk in self._kept_criterion_ids:
                continue
            if windows and can_judge_in_windows(criterion):
                self._add_result(criterion, None, judge_windows(criterion, windows))
            elif not is_complete:
                self._kept_criterion_ids.add(criterion.pk)
            elif exceeds_session_limit(self.conversation.message_count):
                self._add_result(criterion, None, build_session_limit_error(criterion))
            else:
                self._add_result(criterion, None, apply_criterion(criterion, dialogue, None))

    def _split_windows(self, dialogue: Dialogue) -> list[Dialogue]:
        """Return the windows in scope, or none if the conversation is within the message limit."""
        message_count = dialogue.transcript.stop_index
        if self._scope.stop_index is None and not exceeds_limit(message_count):
            return []
        return [dialogue.slice_messages(window) for window in list_windows(self._scope.first_index, message_count)]

    def _add_result(self, criterion: Criterion, turn: Exchange | None, check_result: CheckResult | None) -> None:
        self._failed_calls.pop((criterion.slug, self.context.get_reply_id(turn)), None)
        if check_result:
            self._results.append(((criterion, turn), check_result))
            if check_result.model_error:
                self._call_deferrals.append(build_model_deferral(check_result.model_error))
