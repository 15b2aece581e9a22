"""Group a conversation's stored rows into turns, and decide whose each turn is."""

from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import datetime

from conversations.models import Conversation, Message, Trace
from conversations.schemas import Role

# The trace ID prefixes of the placeholder traces that declare a gap where turns were removed.
GAP_TRACE_PREFIXES = ERASED_GAP_PREFIX, EXPIRED_GAP_PREFIX = "erased-turns-", "expired-turns-"


@dataclass
class AttributedTurn:
    """`end_users` has several items only if the turn's messages and its trace name different ones."""

    started_at: datetime
    messages: list[Message] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    end_users: list[str] = field(default_factory=list)


def load_attributed_turns(conversation: Conversation, split_at: datetime | None = None) -> list[AttributedTurn]:
    """Return the turns of `conversation` in order. Their rows hold only IDs, times and end users.

    A turn that names nobody belongs to the end user of the turn before it, or else to `conversation.end_user`. No
    turn has messages on both sides of `split_at`.
    """
    common_fields = ("conversation", "trace_id", "end_user")
    messages = conversation.messages.order_by("created_at", "pk").only(
        *common_fields, "external_id", "role", "created_at"
    )
    traces = conversation.traces.order_by("started_at", "pk").only(*common_fields, "started_at")
    unclaimed_traces = {row.trace_id: row for row in traces if not row.trace_id.startswith(GAP_TRACE_PREFIXES)}
    turns: list[AttributedTurn] = []
    for message in messages:
        if (
            not turns
            or _starts_new_turn(turns[-1], message)
            or (split_at and turns[-1].started_at < split_at <= message.created_at)
        ):
            turns.append(AttributedTurn(message.created_at))
        turn = turns[-1]
        turn.messages.append(message)
        rows: list[Message | Trace] = [message]
        if trace := unclaimed_traces.pop(message.trace_id or "", None):
            turn.traces.append(trace)
            rows.append(trace)
        turn.end_users = list(dict.fromkeys([*turn.end_users, *(row.end_user for row in rows if row.end_user)]))
    for trace in unclaimed_traces.values():
        index = bisect_right(turns, trace.started_at, key=lambda turn: turn.started_at)
        turns.insert(index, AttributedTurn(trace.started_at, [], [trace], [trace.end_user] if trace.end_user else []))
    previous_end_users = [conversation.end_user] if conversation.end_user else []
    for turn in turns:
        previous_end_users = turn.end_users = turn.end_users or previous_end_users
    return turns


def _starts_new_turn(turn: AttributedTurn, message: Message) -> bool:
    previous = turn.messages[-1]
    names_another = bool(message.end_user and turn.end_users and message.end_user not in turn.end_users)
    follows_reply = previous.role != Role.USER and (message.role == Role.USER or message.trace_id != previous.trace_id)
    # An unnamed question that was never answered is not part of the next person's question.
    follows_unnamed_question = message.role == Role.USER and message.end_user != previous.end_user
    return names_another or follows_reply or follows_unnamed_question
