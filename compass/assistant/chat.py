"""Answer chat messages and record each turn through `record_turns`, as for any other agent."""

import secrets
from dataclasses import dataclass

from django.db.models import QuerySet
from django.utils import timezone

from compass.assistant.memory import MAX_CONTEXT_TURNS
from compass.assistant.pipeline import handle_request
from conversations import schemas
from conversations.auth.permissions import Access
from conversations.exceptions import CompassError
from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Message
from conversations.schemas import Role, Trace, Turn

AGENT_SLUG = "compass"


class ConversationNotFoundError(CompassError):
    status = 404


@dataclass
class ChatResult:
    conversation: str
    reply: schemas.Message


def resolve_owner(access: Access) -> str:
    """Return the value stored as the conversation's `end_user`.

    A key is identified by its id, because key names are not unique.
    """
    access.require_agent(AGENT_SLUG)
    return f"key:{access.key.pk}" if access.key else f"user:{access.name}"


def filter_conversations(owner: str) -> QuerySet[Conversation]:
    return Conversation.objects.filter(agent__slug=AGENT_SLUG, end_user=owner)


def filter_messages(owner: str, conversation: str) -> QuerySet[Message]:
    """Return the conversation's messages, oldest first.

    Another owner's conversation raises the same `ConversationNotFoundError` as a missing one.
    """
    if (
        conversation_id := filter_conversations(owner)
        .filter(external_id=conversation)
        .values_list("pk", flat=True)
        .first()
    ) is None:
        raise ConversationNotFoundError("There is no such conversation. Leave `conversation` out to start one.")
    return Message.objects.filter(conversation=conversation_id, kind="reply").order_by("created_at", "pk")


def send_chat_message(question: str, owner: str, conversation: str | None = None) -> ChatResult:
    user_message = schemas.Message(
        external_id=secrets.token_hex(8), role=Role.USER, content=question, created_at=timezone.now()
    )
    history = []
    if conversation:
        recent_messages = (
            filter_messages(owner, conversation).reverse().values("role", "content")[: 2 * MAX_CONTEXT_TURNS]
        )
        history = list(recent_messages)[::-1]
    # The id must be unguessable, because anyone who knows it can leave feedback on the conversation.
    conversation = conversation or secrets.token_hex(16)
    response = handle_request(
        {"conversation": conversation, "messages": [*history, {"role": "user", "content": user_message.content}]}
    )
    trace = Trace(trace_id=secrets.token_hex(16), **response["trace"])
    reply = schemas.Message(
        external_id=secrets.token_hex(8),
        role=Role.ASSISTANT,
        content=response["reply"],
        artifacts=response["artifacts"],
        trace_id=trace.trace_id,
        created_at=timezone.now(),
    )
    record_turns(
        [Turn(agent=AGENT_SLUG, conversation=conversation, end_user=owner, messages=[user_message, reply], trace=trace)]
    )
    return ChatResult(conversation, reply)
