"""Serialize messages with their Whys for pages and API endpoints."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.shortcuts import get_object_or_404
from pydantic import BaseModel, ConfigDict

from conversations.models import Message
from conversations.schemas import MessageKind, Role
from rationale.selectors import Why, load_whys


class ShownMessage(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: str
    conversation_id: str
    external_id: str
    role: Role
    kind: MessageKind
    content: str
    trace_id: str | None
    trigger: str
    channel: str
    end_user: str | None
    created_at: datetime
    artifacts: list[dict[str, Any]]
    why: Why | None


def serialize_messages(rows: Sequence[Message]) -> list[ShownMessage]:
    """Attach each message's Why. Load `rows` with `select_related("grounding")` to avoid a query per row."""
    whys_by_id = load_whys(rows)
    return [
        ShownMessage(
            id=str(row.pk),
            conversation_id=str(row.conversation_id),
            external_id=row.external_id,
            role=Role(row.role),
            kind=MessageKind(row.kind),
            content=row.content,
            trace_id=row.trace_id,
            trigger=row.trigger,
            channel=row.channel,
            end_user=row.end_user,
            created_at=row.created_at,
            artifacts=row.artifacts or [],
            why=whys_by_id.get(row.pk),
        )
        for row in rows
    ]


def load_shown_message(message_id: int) -> ShownMessage:
    return serialize_messages([get_object_or_404(Message.objects.select_related("grounding"), pk=message_id)])[0]
