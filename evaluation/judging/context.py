"""Load conversations for judging in a constant number of queries, and build and store their verdicts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Q, QuerySet, prefetch_related_objects

from conversations.counters import increment_counter
from conversations.db.batching import iter_batches
from conversations.ingestion.admission import build_redactor
from conversations.models import Conversation, Message
from conversations.schemas import Transcript
from conversations.selectors import load_transcript_range, load_transcripts
from evaluation.checks.dialogue import Dialogue, Exchange
from evaluation.checks.results import CheckResult, Evaluator, Result, select_worst_result
from evaluation.judging.guard import parse_guard_reports
from evaluation.models import NOT_CHECKED, Case, Criterion, Layer, Verdict

CriterionTurnPair = tuple[Criterion, Exchange | None]
CriterionResult = tuple[CriterionTurnPair, CheckResult]


@dataclass
class JudgingContext:
    """A conversation with its transcript and its message rows, keyed by external ID."""

    conversation: Conversation
    messages: dict[str, Message]
    transcript: Transcript

    @property
    def last_message_id(self) -> int:
        return max((row.pk for row in self.messages.values()), default=0)

    def build_dialogue(self, judged_reply_ids: Collection[str] | None = None) -> Dialogue:
        """Build the input for checks, with the agent's redaction rules."""
        agent = self.conversation.agent
        return Dialogue(
            self.transcript, judged_reply_ids, redact=build_redactor(agent).redact_value if agent.redact else None
        )

    def get_reply_id(self, turn: Exchange | None) -> int | None:
        """Return the primary key of the reply in `turn`, or None if there is no reply."""
        return self.messages[turn.reply.external_id].pk if turn and turn.reply else None

    def build_guard_verdicts(self, turns: Iterable[Exchange]) -> Iterator[Verdict]:
        """Yield an unsaved L1 verdict for each check reported by a guard step in `turns`."""
        for turn in turns:
            for report in parse_guard_reports(turn):
                yield Verdict(
                    agent_id=self.conversation.agent_id,
                    conversation=self.conversation,
                    message_id=self.get_reply_id(turn),
                    layer=Layer.GUARD,
                    check_name=report.check,
                    evaluator=Evaluator.DETERMINISTIC,
                    result=report.result,
                    dimension=report.dimension,
                    stage=report.stage,
                    reason=report.reason[:1000] + " The guard repaired it." * report.repaired,
                    findings=[report.model_dump(mode="json")] if report.repaired else None,
                )

    def build_criterion_verdicts(
        self, results: Iterable[CriterionResult], kept_entries: Mapping[int | None, list[dict[str, Any]]] | None = None
    ) -> list[Verdict]:
        """Build the unsaved verdicts of `results`. The skipped results of one subject share one `NOT_CHECKED` verdict.

        `kept_entries` are earlier entries of those verdicts that still hold, keyed by message ID.
        """
        verdicts, entries_by_message_id = [], defaultdict(list, kept_entries or {})
        for (criterion, turn), check_result in results:
            if check_result.is_skipped:
                entry = {"check": criterion.slug, "result": Result.ERROR.value, "reason": check_result.actual}
                entries_by_message_id[self.get_reply_id(turn)].append(entry)
            else:
                verdicts.append(self.build_criterion_verdict((criterion, turn), check_result))
        return verdicts + [
            build_not_checked_verdict(self.conversation, message_id, entries)
            for message_id, entries in entries_by_message_id.items()
            if entries
        ]

    def build_criterion_verdict(self, pair: CriterionTurnPair, check_result: CheckResult) -> Verdict:
        """Build an unsaved L2 or L3 verdict. A pass that no model produced stores no reason."""
        criterion, turn = pair
        is_deterministic_pass = check_result.result == Result.PASS and not check_result.model
        return self._build_verdict(
            check_result,
            message_id=self.get_reply_id(turn),
            criterion=criterion,
            layer=criterion.layer,
            evaluator=criterion.evaluator,
            reason="" if is_deterministic_pass else check_result.reason,
            model=check_result.model,
        )

    def build_case_verdict(self, case: Case, check_results: Sequence[CheckResult]) -> Verdict:
        """Build an unsaved L4 verdict from the worst of `check_results`, preferring the judge's result on a pass."""
        judge_result = next((check_result for check_result in check_results if check_result.check == "judge"), None)
        deciding_result = select_worst_result(check_results)
        reason = deciding_result.reason
        if deciding_result.result == Result.PASS:
            deciding_result = judge_result or deciding_result
            reason = (
                deciding_result.reason
                if judge_result or len(check_results) == 1
                else f"All {len(check_results)} checks passed."
            )
        return self._build_verdict(
            deciding_result,
            case=case,
            layer=Layer.CASE_FIT,
            evaluator=Evaluator.SCENARIO_FIT,
            reason=reason if judge_result or deciding_result.result == Result.ERROR else f"{reason} (Checks only.)",
            model=judge_result.model if judge_result else "",
            findings=[check_result.to_dict() for check_result in check_results],
        )

    def _build_verdict(self, check_result: CheckResult, **fields: Any) -> Verdict:
        return Verdict(
            agent_id=self.conversation.agent_id,
            conversation_id=self.conversation.pk,
            result=check_result.result,
            dimension=check_result.dimension,
            stage=check_result.stage,
            evidence=check_result.evidence or None,
            **fields,
        )


def build_not_checked_verdict(
    conversation: Conversation, message_id: int | None, entries: Iterable[dict[str, Any]]
) -> Verdict:
    """Build the unsaved error that lists `entries`, each with the `check` that could not run and the `reason`."""
    entries = sorted(entries, key=lambda entry: entry.get("check", ""))
    return Verdict(
        agent_id=conversation.agent_id,
        conversation=conversation,
        message_id=message_id,
        layer=Layer.TURN if message_id else Layer.SESSION,
        check_name=NOT_CHECKED,
        evaluator=Evaluator.DETERMINISTIC,
        result=Result.ERROR,
        reason=" ".join(f"{line}." for line in format_not_checked_entries(entries)),
        findings=entries,
    )


def format_not_checked_entries(entries: Iterable[dict[str, Any]]) -> list[str]:
    """Return one line for each distinct reason in `entries`, naming the criteria that it prevented."""
    names_by_reason = defaultdict(set)
    for entry in entries:
        names_by_reason[entry.get("reason", "")].add(entry.get("check", ""))
    return [f"Could not check {', '.join(sorted(names))}: {reason}" for reason, names in names_by_reason.items()]


def load_judging_contexts(
    conversations: Collection[Conversation], *, with_traces: bool = True
) -> dict[int, JudgingContext]:
    """Return a context for each of `conversations`, keyed by conversation ID."""
    prefetch_related_objects(list(conversations), "agent")
    transcripts_by_id = load_transcripts([conversation.pk for conversation in conversations], with_traces=with_traces)
    contexts_by_id = {}
    for conversation in conversations:
        rows, transcript = transcripts_by_id[conversation.pk]
        contexts_by_id[conversation.pk] = JudgingContext(
            conversation, {row.external_id: row for row in rows}, transcript
        )
    return contexts_by_id


def load_partial_judging_context(conversation: Conversation, start: int, stop: int | None = None) -> JudgingContext:
    """Load a context that holds the messages of `conversation` from index `start` up to `stop`."""
    rows, transcript = load_transcript_range(conversation, start, stop)
    return JudgingContext(conversation, {row.external_id: row for row in rows}, transcript)


def pair_criteria_with_turns(criteria: Iterable[Criterion], turns: Sequence[Exchange]) -> list[CriterionTurnPair]:
    """Pair each L2 criterion with each of `turns`, and each L3 criterion with None."""
    return [
        (criterion, turn) for criterion in criteria for turn in (turns if criterion.layer == Layer.TURN else [None])
    ]


def replace_verdicts(old_verdicts: Iterable[Verdict], new_verdicts: Iterable[Verdict]) -> None:
    """Insert `new_verdicts` and clear `current` on `old_verdicts`, except where both have the same content."""
    superseded_ids_by_content = {_build_content_key(verdict): verdict.pk for verdict in old_verdicts}
    changed_verdicts = [
        verdict for verdict in new_verdicts if superseded_ids_by_content.pop(_build_content_key(verdict), None) is None
    ]
    for verdict_ids in iter_batches(superseded_ids_by_content.values()):
        Verdict.objects.filter(pk__in=verdict_ids).update(current=False)
    Verdict.objects.bulk_create(changed_verdicts)
    verdict_counts = Counter(
        (verdict.agent_id, verdict.result) for verdict in changed_verdicts if verdict.check_name != NOT_CHECKED
    )
    for (agent_id, result), verdict_count in verdict_counts.items():
        increment_counter("verdicts", agent_id, result, verdict_count)


def get_automated_verdicts() -> QuerySet[Verdict]:
    """Return the current verdicts that no human reviewer gave."""
    return Verdict.objects.filter(current=True).exclude(evaluator=Evaluator.HUMAN)


def get_automated_verdicts_since(conversation_ids: Collection[int], message_id: int | None) -> QuerySet[Verdict]:
    """Return the automated verdicts on whole conversations, and on messages with an ID of at least `message_id`.

    If `message_id` is None, return only the conversation-level verdicts.
    """
    # Repeat the conversation filter in both OR branches, so that each is a single index range scan.
    condition = Q(conversation__in=conversation_ids, message=None)
    if message_id is not None:
        condition |= Q(conversation__in=conversation_ids, message__gte=message_id)
    return get_automated_verdicts().filter(condition)


def _build_content_key(verdict: Verdict) -> tuple[object, ...]:
    return verdict.conversation_id, verdict.subject_key, verdict.case_id, verdict.result, verdict.reason, verdict.model
