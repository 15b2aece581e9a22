"""Erase a conversation, or an end user's turns, with all data derived from them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone
from pydantic import BaseModel, Field

from conversations.auth.audit import AuditAction, record_audit_event
from conversations.auth.permissions import Access
from conversations.db.batching import iter_batches
from conversations.db.transactions import open_write_transaction
from conversations.encoding.text import sanitize_text
from conversations.exceptions import InvalidInputError
from conversations.ingestion.admission import list_end_user_forms
from conversations.ingestion.turn_removal import ERASURE, TurnRemoval
from conversations.models import Agent, Conversation, Message, Participant
from conversations.privacy.attribution import AttributedTurn, load_attributed_turns
from conversations.privacy.erased_ids import ErasedKey, record_erased_ids, record_erased_keys
from conversations.privacy.scrubbing import delete_waiting_spans, scrub_after_erasure
from conversations.selectors import build_end_user_filter
from evaluation.erasure.deletion import collect_trace_ids, delete_conversations
from evaluation.erasure.turns import TurnPredicate, remove_turns


class Erased(BaseModel):
    conversations: int = Field(description="The number erased in whole or in part, including those that replayed them.")
    shared_conversations: int = Field(description="How many of those keep the turns of other end users.")
    files_scrubbed: bool = Field(description="If false, the database files are scrubbed within an hour.")


@dataclass
class Eraser:
    """Deletes data, records its IDs so that a resend is dropped, and counts the conversations."""

    erased_by: str
    deleted_count: int = 0
    shared_count: int = 0

    def erase_conversations(self, conversations: QuerySet[Conversation]) -> None:
        def record_erasure(agent: Agent, rows: Sequence[Conversation]) -> None:
            record_erased_ids(agent, "conversation", [row.external_id for row in rows])
            record_erased_ids(agent, "trace", collect_trace_ids(rows))
            self._record_audit_events(agent, [f"conversation {row.pk}" for row in rows])

        self.deleted_count += delete_conversations(conversations, record_erasure)

    def erase_end_user(self, agent: Agent, names: Collection[str]) -> None:
        """Erase the turns that belong to any of `names`, which are the forms of one person's ID."""
        with open_write_transaction():
            record_erased_ids(agent, "end_user", names)
        conversations = agent.conversations.filter(build_end_user_filter(names))
        # This filter is checked again under each lock, so a turn by someone else that arrives meanwhile is kept.
        others = Participant.objects.filter(conversation=OuterRef("pk")).exclude(end_user__in=names)
        unshared = conversations.filter(~Exists(others), end_user__in=names)
        thread_ids = set(conversations.values_list("external_id", flat=True))
        self._delete_threads(unshared, names)
        for conversation in list(agent.conversations.filter(build_end_user_filter(names)).select_related("agent")):
            self.erase_turns(conversation, lambda turn: any(name in names for name in turn.end_users), names)
        # A waiting span that names nobody is the person's if it is in a conversation that was theirs alone.
        for batch in iter_batches(list(thread_ids)):
            thread_ids -= set(agent.conversations.filter(external_id__in=batch).values_list("external_id", flat=True))
        if delete_waiting_spans(
            agent, lambda span: span.end_user in names if span.end_user else span.conversation in thread_ids
        ):
            self._record_audit_events(agent, ["spans that formed no turn yet"])

    def erase_turns(self, conversation: Conversation, is_erased: TurnPredicate, names: Collection[str]) -> None:
        """Erase the turns that match `is_erased`, and drop the later turns of `names` in `conversation`."""

        def record_erasure(removal: TurnRemoval) -> None:
            record_erased_keys(conversation.agent, _iter_thread_keys(conversation, removal.external_ids, names))
            record_erased_ids(conversation.agent, "trace", removal.trace_ids)
            self._record_audit_events(conversation.agent, [f"turns of conversation {conversation.pk}"])

        def erase_replays(conversation_ids: list[int]) -> None:
            self.erase_conversations(Conversation.objects.filter(pk__in=conversation_ids))

        # Repeat if a new turn arrives between the two steps.
        while current := Conversation.objects.filter(pk=conversation.pk).first():
            turns = load_attributed_turns(current)
            if not any(map(is_erased, turns)):
                _forget_participants(current, turns, names)
                return
            if all(map(is_erased, turns)):
                unchanged = {name: getattr(current, name) for name in ("pk", "message_count", "last_active_at")}
                self._delete_threads(Conversation.objects.filter(**unchanged), names)
            elif remove_turns(current, is_erased, ERASURE, delete_replays=erase_replays, before_delete=record_erasure):
                self.shared_count += 1
                return

    def build_result(self) -> Erased:
        """Scrub the database files, and return the counts."""
        return Erased(
            conversations=self.deleted_count + self.shared_count,
            shared_conversations=self.shared_count,
            files_scrubbed=scrub_after_erasure(),
        )

    def _delete_threads(self, conversations: QuerySet[Conversation], names: Collection[str]) -> None:
        """Delete `conversations`, and leave their IDs open for other end users."""

        def record_erasure(agent: Agent, rows: Sequence[Conversation]) -> None:
            message_ids: dict[int, list[str]] = {row.pk: [] for row in rows}
            for pk, external_id in Message.objects.filter(conversation__in=rows).values_list(
                "conversation", "external_id"
            ):
                message_ids[pk].append(external_id)
            keys = [key for row in rows for key in _iter_thread_keys(row, message_ids[row.pk], names)]
            record_erased_keys(agent, keys)
            record_erased_ids(agent, "trace", collect_trace_ids(rows))
            self._record_audit_events(agent, [f"conversation {row.pk}" for row in rows])

        self.deleted_count += delete_conversations(conversations, record_erasure)

    def _record_audit_events(self, agent: Agent, subjects: list[str]) -> None:
        with open_write_transaction():
            Agent.objects.filter(pk=agent.pk).update(erased_at=timezone.now())
            for subject in subjects:
                record_audit_event(AuditAction.ERASED, actor=self.erased_by, subject=subject, agent_id=agent.pk)


def _iter_thread_keys(
    conversation: Conversation, message_ids: Collection[str], names: Collection[str]
) -> Iterator[ErasedKey]:
    yield ErasedKey("thread", conversation.external_id)
    yield from (ErasedKey("message", external_id, conversation.external_id) for external_id in message_ids)
    yield from (ErasedKey("participant", name, conversation.external_id) for name in names)


def _forget_participants(conversation: Conversation, turns: list[AttributedTurn], names: Collection[str]) -> None:
    """Remove `names` from a conversation that their turns have left, as late spans can move a turn."""
    with open_write_transaction():
        conversation.participants.filter(end_user__in=names).delete()
        first_name = next((name for turn in turns for name in turn.end_users), "")
        Conversation.objects.filter(pk=conversation.pk, end_user__in=names).update(end_user=first_name)


def erase_conversations(conversations: QuerySet[Conversation], *, erased_by: str) -> Erased:
    """Erase `conversations` whole. Any turn that is sent to their IDs later is dropped."""
    eraser = Eraser(erased_by)
    eraser.erase_conversations(conversations)
    return eraser.build_result()


def erase_end_user(agents: QuerySet[Agent], end_user: str, *, erased_by: str) -> Erased:
    """Erase the turns of `end_user`, the sender's ID for the person, and keep those of other people."""
    eraser = Eraser(erased_by)
    for agent, names in _list_names_by_agent(agents, end_user):
        eraser.erase_end_user(agent, names)
    return eraser.build_result()


def find_end_user_conversations(agents: QuerySet[Agent], end_user: str) -> QuerySet[Conversation]:
    """Return the conversations in which `end_user` wrote."""
    names = {name for _, agent_names in _list_names_by_agent(agents, end_user) for name in agent_names}
    return Conversation.objects.filter(build_end_user_filter(names), agent__in=agents)


def _list_names_by_agent(agents: QuerySet[Agent], end_user: str) -> list[tuple[Agent, set[str]]]:
    if not (end_user := sanitize_text(end_user)).strip():
        raise InvalidInputError("name the end user")
    return [(agent, list_end_user_forms(agent, end_user)) for agent in agents]


def select_erasable_agents(access: Access, agent: str | None = None) -> QuerySet[Agent]:
    """Return the agent with the slug `agent`, or every agent in `access`."""
    agents = access.filter_queryset(Agent.objects.all(), "pk")
    if agent:
        access.require_agent(agent)
        agents = agents.filter(slug=agent)
    return agents
