from django.db import models

from conversations.models import Leased
from rationale.schemas import Driver, RefusalKind


class Grounding(models.Model):
    """The verified evidence for a message's rationale or refusal. It is written in the same transaction."""

    message = models.OneToOneField("conversations.Message", models.CASCADE, primary_key=True, related_name="grounding")
    kind = models.CharField(max_length=20, choices=RefusalKind, blank=True, help_text="Empty for an explanation.")
    driver = models.CharField(max_length=10, choices=Driver, blank=True)
    input_tokens = models.PositiveIntegerField(default=0)
    output_tokens = models.PositiveIntegerField(default=0)
    cost = models.FloatField(default=0)
    packed_detail = models.BinaryField(help_text="Citations, receipt and selection counts as compressed JSON.")

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(kind__in=["", *RefusalKind.values], driver__in=["", *Driver.values]),
                name="grounding_kind_and_driver_are_known",
            )
        ]
        indexes = [
            models.Index(fields=["kind", "message"], name="grounding_of_kind"),
            models.Index(fields=["driver", "message"], name="grounding_of_driver"),
            models.Index(fields=["message"], condition=models.Q(kind__gt=""), name="grounding_of_a_refusal"),
        ]


class MentionKind(models.TextChoices):
    TOOL = "tool", "Tool used"
    SECTION = "section", "Prompt section cited"
    FINDING = "finding", "Kind of finding"


# The name of the extra `FINDING` mention that a reply with findings has, so that one index range lists them all.
ANY_FINDING = "any"


class Mention(models.Model):
    """An index entry for filtering replies: a tool that the turn called, or a section or finding in the Why."""

    grounding = models.ForeignKey(Grounding, models.CASCADE, related_name="mentions")
    agent = models.ForeignKey("conversations.Agent", models.DO_NOTHING, related_name="+", db_index=False)
    # Denormalized from the reply for the index. The row is deleted by the cascade from `grounding`.
    conversation = models.ForeignKey(
        "conversations.Conversation", models.DO_NOTHING, related_name="mentions", db_index=False, db_constraint=False
    )
    kind = models.CharField(max_length=10, choices=MentionKind)
    name = models.CharField(max_length=200)

    class Meta:
        indexes = [
            models.Index(fields=["kind", "name", "grounding"], name="mention_by_reply"),
            models.Index(fields=["kind", "name", "conversation", "id"], name="mention_by_conversation"),
        ]


class RationaleLease(Leased):
    """The lease and retry state of a reply that is being explained or has failed. `save_rationales` deletes it."""

    message = models.OneToOneField(
        "conversations.Message", models.CASCADE, primary_key=True, related_name="rationale_lease"
    )
    tries = models.PositiveSmallIntegerField(default=0)
    not_before = models.DateTimeField(null=True)
    failure = models.CharField(max_length=200, blank=True)
