from django.db import models

from conversations.models.conversation import Origin
from conversations.schemas import MAX_ID_LENGTH
from conversations.storage.payloads import TracePayload


class TraceSource(models.TextChoices):
    SENT = "sent", "Sent whole"
    STEPS = "steps", "Steps made from spans"
    SPANS = "spans", "Steps and messages made from spans"


class Trace(models.Model):
    """What the agent did in one turn. Its steps are always read together, so they are stored together."""

    agent = models.ForeignKey("conversations.Agent", models.DO_NOTHING, related_name="+", db_index=False)
    conversation = models.ForeignKey(
        "conversations.Conversation", models.CASCADE, related_name="traces", db_index=False
    )
    trace_id = models.CharField(max_length=MAX_ID_LENGTH)
    end_user = models.CharField(max_length=MAX_ID_LENGTH, null=True, blank=True)  # noqa: DJ001
    started_at = models.DateTimeField()
    has_decision = models.BooleanField()
    source = models.CharField(max_length=5, choices=TraceSource, default=TraceSource.SENT)
    span_count = models.PositiveIntegerField(default=0)
    # Null when the system prompt was not captured.
    prompt = models.ForeignKey("conversations.Prompt", models.DO_NOTHING, null=True, blank=True, related_name="+")
    tools = models.ForeignKey("conversations.Prompt", models.DO_NOTHING, null=True, blank=True, related_name="+")
    history = models.ForeignKey("conversations.Prompt", models.DO_NOTHING, null=True, blank=True, related_name="+")
    # The system prompts and tool lists of model calls that differ from the trace's. `packed_body` refers to them.
    call_prompts = models.ForeignKey(
        "conversations.Prompt", models.DO_NOTHING, null=True, blank=True, related_name="+", db_index=False
    )
    packed_body = models.BinaryField(help_text="Steps, gaps and any spans as JSON, compressed with Zstandard.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["trace_id", "agent"], name="trace_once_per_agent")]
        indexes = [
            models.Index(fields=["conversation", "started_at"], name="trace_in_order"),
            models.Index(fields=["agent", "id"], name="trace_of_agent"),
            models.Index(
                fields=["call_prompts"], name="trace_of_call_prompts", condition=models.Q(call_prompts__isnull=False)
            ),
        ]

    def __str__(self) -> str:
        return self.trace_id

    def read_payload(self) -> TracePayload:
        return TracePayload(self.packed_body)


class WaitingSpans(models.Model):
    """Spans from one request that are not yet part of a turn.

    Their root span has not arrived, their trace contains no conversation, or the trace is too large to rebuild for so
    few new spans.
    """

    agent = models.ForeignKey("conversations.Agent", models.CASCADE, related_name="+", db_index=False)
    trace_id = models.CharField(max_length=32)
    origin = models.CharField(max_length=10, choices=Origin)
    arrived_at = models.DateTimeField()
    is_complete = models.BooleanField(help_text="The root has come, or the trace has gone quiet without it.")
    packed_spans = models.BinaryField()

    class Meta:
        indexes = [
            models.Index(fields=["trace_id"], name="waiting_of_trace"),
            models.Index(fields=["is_complete", "arrived_at"], name="waiting_oldest"),
        ]
