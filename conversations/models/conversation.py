from django.db import models
from django.urls import reverse

from conversations.db.indexes import build_or_filter
from conversations.schemas import MAX_ID_LENGTH

PREVIEW_LENGTH = 160


def build_preview(content: str) -> str:
    return " ".join(content[: 2 * PREVIEW_LENGTH].split())[:PREVIEW_LENGTH]


class Origin(models.TextChoices):
    LIVE = "live", "Live"
    IMPORTED = "imported", "Imported"
    RUN = "run", "Evaluation run"


class Conversation(models.Model):
    """A conversation, with every field that a list displays, so that list queries never read messages."""

    agent = models.ForeignKey("conversations.Agent", models.PROTECT, related_name="conversations", db_index=False)
    external_id = models.CharField(max_length=MAX_ID_LENGTH)
    origin = models.CharField(max_length=10, choices=Origin)
    is_test = models.BooleanField(default=False)
    # The first end user. Any others are `Participant` rows.
    end_user = models.CharField(max_length=MAX_ID_LENGTH, blank=True)
    started_at = models.DateTimeField()
    last_active_at = models.DateTimeField()
    message_count = models.PositiveIntegerField(default=0)
    preview = models.CharField(max_length=PREVIEW_LENGTH, blank=True)
    # Incremented when evidence arrives late, so that a task can detect that the data it read is stale.
    revision = models.PositiveIntegerField(default=0)
    # When erasure or retention last removed some of its turns. If set, ingestion removes their copies from new traces.
    turns_removed_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["external_id", "agent"], name="conversation_once_per_agent"),
            models.CheckConstraint(condition=models.Q(origin__in=Origin.values), name="conversation_origin_is_known"),
        ]
        indexes = [
            models.Index(fields=["last_active_at", "id"], name="conversation_newest"),
            models.Index(fields=["agent", "last_active_at", "id"], name="conversation_newest_of_agent"),
            models.Index(fields=["end_user"], condition=~models.Q(end_user=""), name="conversation_of_end_user"),
            # These partial indexes exclude live traffic, so they do not slow down ingestion.
            models.Index(
                fields=["origin", "last_active_at", "id"],
                condition=build_or_filter("origin", [Origin.IMPORTED, Origin.RUN]),
                name="conversation_newest_of_origin",
            ),
            models.Index(
                fields=["last_active_at", "id"], condition=models.Q(is_test=True), name="conversation_newest_test"
            ),
            models.Index(fields=["started_at"], condition=models.Q(is_test=True), name="conversation_started_test"),
            models.Index(
                fields=["agent", "last_active_at", "id"],
                condition=models.Q(is_test=True),
                name="conversation_test_of_agent",
            ),
        ]

    def __str__(self) -> str:
        return self.external_id

    def get_absolute_url(self) -> str:
        return reverse("casefile", args=[self.pk])


class Participant(models.Model):
    """An end user of a conversation, other than its first. It is an index: each turn's rows name their own end user."""

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="participants")
    end_user = models.CharField(max_length=MAX_ID_LENGTH)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["end_user", "conversation"], name="participant_once")]
