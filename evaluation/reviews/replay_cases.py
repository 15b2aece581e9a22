"""Convert a conversation into a regression case that later builds must pass."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import Field, PositiveInt

from conversations.exceptions import InvalidInputError, add_error_context
from conversations.models import Conversation, Message
from conversations.schemas import InputSchema, Role
from evaluation.batches.schemas import MAX_TURNS, CaseSpec, CaseView
from evaluation.batches.services import add_case
from evaluation.checks.findings import MODEL_ONLY_KINDS
from evaluation.checks.registry import Check, CheckConfigs, parse_checks
from evaluation.checks.results import Result
from evaluation.judging.context import load_judging_contexts
from evaluation.judging.snapshots import select_effective_verdicts
from evaluation.models import Case, Criterion, Feedback, Layer, Rating, Verdict
from evaluation.reviews.feedback import select_negative_feedback
from evaluation.reviews.fields import NoteText
from evaluation.schemas import Id

REPLAY_BATCH_SLUG = "replays"
MAX_FAILURES = 50
FORBIDDEN_TEXT_CHECKS = ("not_contains", "not_matches")
ALREADY_PASSES_WARNING = (
    "The original conversation already passes this case's checks, so they cannot show a fix. "
    "Check the text, or say which turn went wrong."
)


class Replay(InputSchema):
    """Options for a replay case. By default, the expectation comes from failed verdicts, feedback and review notes."""

    expected: NoteText = ""
    contains: NoteText = Field("", description="Text that the reply in the turn that went wrong must contain.")
    not_contains: NoteText = Field("", description="Text that no reply may contain.")
    turn: PositiveInt | None = Field(
        None, description="The user's turn that went wrong, from 1. By default the last that failed, or else the last."
    )
    checks: CheckConfigs = Field(default_factory=list)
    feedback_id: Id | None = Field(None, description="Replay up to the reply that this feedback is about.")


class ReplayResult(NamedTuple):
    case: Case
    warnings: list[str]


class ReplayCaseView(CaseView):
    warnings: list[str] = Field(default_factory=list)


class _ReplayScript:
    """The user's turns up to the last of `failed_reply_ids`. A conversation-level failure (None) includes all turns.

    They include `wrong_turn`, a reviewer's 1-based number of the turn that went wrong.
    """

    def __init__(
        self, conversation: Conversation, failed_reply_ids: Sequence[int | None], wrong_turn: int | None
    ) -> None:
        messages = list(conversation.messages.order_by("created_at", "pk").only("role", "content", "conversation"))
        self._indexes_by_id: dict[int | None, int] = {message.pk: index for index, message in enumerate(messages)}
        self._end_index = max(
            (self._indexes_by_id.get(pk, len(messages)) for pk in failed_reply_ids), default=len(messages)
        )
        user_indexes = [index for index, message in enumerate(messages) if _is_user_turn(message)]
        wrong_indexes = [self._indexes_by_id[pk] for pk in failed_reply_ids if pk in self._indexes_by_id]
        if wrong_turn:
            if wrong_turn > len(user_indexes):
                raise InvalidInputError(
                    f"turn is {wrong_turn}, but the user has {len(user_indexes)} in this conversation"
                )
            wrong_indexes = [user_indexes[wrong_turn - 1]]
            turn_end_index = [*user_indexes, len(messages)][wrong_turn] - 1
            self._end_index = max(self._end_index, turn_end_index)
        self._turn_indexes = [index for index in user_indexes if index <= self._end_index][-MAX_TURNS:]
        wrong_turn_number = bisect_right(self._turn_indexes, max(wrong_indexes, default=len(messages)))
        if wrong_turn and not wrong_turn_number:
            raise InvalidInputError(f"turn {wrong_turn} is not among the {MAX_TURNS} turns that a replay holds")
        # None stands for the last turn, which checks read by default.
        self.wrong_turn_number = wrong_turn_number if 0 < wrong_turn_number < len(self._turn_indexes) else None
        self.turns = [messages[index].content for index in self._turn_indexes]

    def get_turn_number(self, reply_id: int | None) -> int | None:
        """Return the 1-based turn number of `reply_id`, 0 if it is not replayed, or None for the whole conversation."""
        if (index := self._indexes_by_id.get(reply_id)) is None:
            return None
        return bisect_right(self._turn_indexes, index) if index <= self._end_index else 0

    def list_warnings(self, case: Case, conversation: Conversation) -> list[str]:
        """Warn if the replayed part of `conversation` passes every check of `case`."""
        context = load_judging_contexts([conversation])[conversation.pk]
        dialogue = context.build_dialogue().slice_messages(range(self._end_index + 1))

        def is_passed(check: Check) -> bool:
            if not isinstance(check.options.turn, int):
                return check.evaluate_conversation(dialogue).result == Result.PASS
            # The original may have a greeting, or several replies to one message, so match replies by the user's turn.
            turns = [
                turn
                for turn in dialogue.replies
                if self.get_turn_number(context.get_reply_id(turn)) == check.options.turn
            ]
            return bool(turns) and all(check.evaluate_turn(turn).result == Result.PASS for turn in turns)

        return [ALREADY_PASSES_WARNING] if case.checks and all(map(is_passed, case.parsed_checks)) else []


def create_replay_case(conversation: Conversation, replay: Replay) -> ReplayResult:
    """Create or revise the replay case of `conversation`.

    If the turns are unchanged and `replay` adds no expectation, return the existing case, to preserve what a reviewer
    added to it.
    """
    complaint, failures = _find_complaint(conversation, replay.feedback_id), _load_failures(conversation)
    if replay.feedback_id and complaint and complaint.message_id:
        script = _ReplayScript(conversation, [complaint.message_id], replay.turn)
    else:
        complaint_reply_ids = [complaint.message_id] if complaint else []
        script = _ReplayScript(
            conversation, [verdict.message_id for verdict in failures] + complaint_reply_ids, replay.turn
        )
    if not script.turns:
        raise InvalidInputError("the user said nothing in this conversation that could be replayed")

    has_expectations = replay.expected or replay.contains or replay.not_contains or replay.checks
    existing_case = conversation.replays.filter(current=True, erased=False).first()
    if existing_case and existing_case.turns == script.turns and not has_expectations:
        return ReplayResult(existing_case, script.list_warnings(existing_case, conversation))

    checks = [{name: text} for name in ("contains", "not_contains") if (text := getattr(replay, name))] + replay.checks
    checks = [_scope_reviewer_check(check, script.wrong_turn_number) for check in checks]
    expectations: list[str] = []
    for verdict in failures:
        if verdict.case:
            checks += verdict.case.checks
            expectations.append(verdict.case.expected)
        elif verdict.criterion and (turn := script.get_turn_number(verdict.message_id)) != 0:
            expectations.append(verdict.criterion.instruction or f"{verdict.criterion.name}.")
            if verdict.is_model_finding:  # Code did not find this fault, so its check would pass an unchanged agent.
                expectations.append(f"The reply does not repeat this fault: {verdict.reason}")
            else:
                checks += _select_criterion_checks(verdict.criterion, turn)
    if complaint:
        expectations.append(f"The reply answers the user's complaint: {complaint.comment or 'it did not help'}")
    if not expectations and (review := conversation.reviews.filter(current=True).exclude(note="").last()):
        expectations.append(f"The reply does not repeat this fault: {review.note}")
    expected = replay.expected or "\n".join(dict.fromkeys(filter(None, expectations)))
    if not expected and not checks:
        raise InvalidInputError("nothing failed here, so say what is expected of the reply")
    with add_error_context("the replay case"):
        spec = CaseSpec(
            id=f"conversation-{conversation.pk}",
            turns=script.turns,
            expected=expected,
            checks=checks,
            dimension=failures[0].dimension if failures else "",
        )
    case = add_case(spec, conversation.agent, REPLAY_BATCH_SLUG, source=conversation)
    return ReplayResult(case, script.list_warnings(case, conversation))


def _find_complaint(conversation: Conversation, feedback_id: str | None) -> Feedback | None:
    """Return the feedback `feedback_id` if it is negative. Without an ID, return the latest negative feedback."""
    if feedback_id is None:
        return next(reversed(select_negative_feedback(conversation.feedback.order_by("pk"))), None)
    if (feedback := conversation.feedback.filter(pk=feedback_id).first()) is None:
        raise InvalidInputError(f"this conversation has no feedback {feedback_id}")
    return feedback if feedback.rating == Rating.DOWN else None


def _load_failures(conversation: Conversation) -> list[Verdict]:
    """Return up to `MAX_FAILURES` effective failed verdicts, case fit first."""
    verdicts = conversation.verdicts.filter(current=True).exclude(result=Result.PASS, reviewer="")
    effective_verdicts = select_effective_verdicts(verdicts.select_related("criterion", "case").order_by("pk"))
    failures = [
        verdict
        for verdict in effective_verdicts
        if verdict.result == Result.FAIL and not _is_user_message_check(verdict)
    ]
    return sorted(failures, key=lambda verdict: verdict.layer != Layer.CASE_FIT)[:MAX_FAILURES]


def _is_user_message_check(verdict: Verdict) -> bool:
    """Return whether `verdict` checks the user's messages.

    A replay sends the same messages whatever the agent replies, so no fix could make such a check pass.
    """
    checks = verdict.criterion.parsed_checks if verdict.criterion else []
    return any(check.name == "not_asked_again" for check in checks)


def _is_user_turn(message: Message) -> bool:
    return message.role == Role.USER and bool(message.content.strip())


def _scope_reviewer_check(config: Any, wrong_turn_number: int | None) -> Any:
    """Apply a forbidden text to every turn, and a check of one reply to the wrong turn, unless it has a `turn`."""
    [check] = parse_checks([config])
    if check.options.turn or check.definition.default_turn != "last":
        return config
    return _restrict_to_turn(config, "every" if check.name in FORBIDDEN_TEXT_CHECKS else wrong_turn_number)


def _select_criterion_checks(criterion: Criterion, turn_number: int | None) -> list[Any]:
    """Return the checks that a run can repeat, for the turn that failed `criterion`."""
    configs = []
    for config, check in zip(criterion.checks, criterion.parsed_checks, strict=True):
        # A run has no model explainer, so such a check would leave every attempt unjudged.
        if check.name == "no_finding" and MODEL_ONLY_KINDS.issuperset(check.settings):
            continue
        is_always_forbidden = turn_number and check.name in FORBIDDEN_TEXT_CHECKS and not criterion.applies_to
        configs.append(_restrict_to_turn(config, "every" if is_always_forbidden else turn_number))
    return configs


def _restrict_to_turn(check: Any, turn_number: int | str | None) -> Any:
    """Return the configuration `check` restricted to `turn_number`, or unchanged if that is None."""
    if turn_number is None:
        return check
    return {check: True, "turn": turn_number} if isinstance(check, str) else {**check, "turn": turn_number}
