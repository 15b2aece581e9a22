from typing import Any

from django.db import models
from django.db.models import Q
from django.urls import reverse

from conversations import schemas
from conversations.schemas import MAX_ID_LENGTH, MessageKind, Role

EMPTY_RATIONALE_FIELDS: dict[str, Any] = {
    "rationale": "",
    "rationale_model": "",
    "rationale_refusal_reason": "",
    "rationale_at": None,
}
_RATIONALE_PENDING = Q(rationale_at=None, trace_id__isnull=False)


class Message(models.Model):
    agent = models.ForeignKey("conversations.Agent", models.DO_NOTHING, related_name="+", db_index=False)
    conversation = models.ForeignKey(
        "conversations.Conversation", models.CASCADE, related_name="messages", db_index=False
    )
    external_id = models.CharField(max_length=MAX_ID_LENGTH)
    role = models.CharField(max_length=10, choices=Role)
    kind = models.CharField(max_length=10, choices=MessageKind)
    # The sender's ID, not a foreign key, because the trace may arrive before or after the message.
    trace_id = models.CharField(max_length=MAX_ID_LENGTH, null=True, blank=True)  # noqa: DJ001
    is_imported = models.BooleanField(default=False)
    channel = models.CharField(max_length=MAX_ID_LENGTH, blank=True)
    # Null if the turn named nobody. `privacy.attribution` decides whose it is then.
    end_user = models.CharField(max_length=MAX_ID_LENGTH, null=True, blank=True)  # noqa: DJ001
    created_at = models.DateTimeField(help_text="The sender's time, or the time of arrival where it gave none.")
    modified_at = models.DateTimeField(help_text="When Compass stored it. A rationale does not touch this.")

    rationale_at = models.DateTimeField(null=True, blank=True, help_text="When it was explained or refused.")
    rationale_model = models.CharField(max_length=100, blank=True)
    rationale = models.CharField(max_length=280, blank=True)
    rationale_refusal_reason = models.CharField(max_length=200, blank=True)

    # Long values come last, because SQLite reads a row from its start up to the column that it needs.
    trigger = models.TextField(blank=True)
    content = models.TextField(blank=True)
    artifacts = models.JSONField(null=True, blank=True)
    spaced_content = models.TextField(  # noqa: DJ001
        null=True, editable=False, help_text="What search reads in place of `content`, if its script has no spaces."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["conversation", "external_id"], name="message_once_per_conversation"),
            models.CheckConstraint(
                condition=Q(role__in=Role.values, kind__in=MessageKind.values), name="message_role_and_kind_are_known"
            ),
            models.CheckConstraint(
                condition=Q(trace_id=None) | (Q(role=Role.ASSISTANT) & ~Q(kind=MessageKind.MANUAL)),
                name="message_by_a_person_has_no_trace",
            ),
            models.CheckConstraint(
                condition=Q(rationale="") | Q(rationale_refusal_reason="", rationale_at__isnull=False),
                name="message_is_explained_or_refused",
            ),
        ]
        indexes = [
            models.Index(fields=["conversation", "created_at", "id"], name="message_in_order"),
            models.Index(fields=["trace_id"], condition=Q(trace_id__isnull=False), name="message_of_trace"),
            models.Index(fields=["created_at", "id"], name="message_newest"),
            models.Index(fields=["agent", "id"], name="message_of_agent"),
            models.Index(fields=["id"], condition=_RATIONALE_PENDING, name="message_unvisited"),
            models.Index(fields=["agent", "id"], condition=_RATIONALE_PENDING, name="message_unvisited_of_agent"),
            models.Index(fields=["conversation"], condition=_RATIONALE_PENDING, name="message_waiting"),
            models.Index(
                fields=["rationale_model", "id"], condition=Q(rationale_at__isnull=False), name="message_visited"
            ),
        ]

    def __str__(self) -> str:
        return self.external_id

    def get_absolute_url(self) -> str:
        return f"{reverse('casefile', args=[self.conversation_id])}?message={self.pk}#message-{self.pk}"

    def to_schema(self) -> schemas.Message:
        return schemas.Message(
            external_id=self.external_id,
            role=Role(self.role),
            kind=MessageKind(self.kind),
            content=self.content,
            trace_id=self.trace_id,
            trigger=self.trigger,
            channel=self.channel,
            created_at=self.created_at,
            artifacts=self.artifacts or [],
        )
