from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone


class Classification(models.TextChoices):
    CORRECT_VERDICT = "correct_verdict", "Correct verdict"
    PRODUCT_BUG = "product_bug", "Product bug"
    DATA_GAP = "data_gap", "Data gap"
    SCENARIO_REVISION = "scenario_revision", "Scenario revision"
    CRITERION_REVISION = "criterion_revision", "Criterion revision"
    EVALUATOR_ISSUE = "evaluator_issue", "Evaluator issue"
    EXPECTED_LIMITATION = "expected_limitation", "Expected limitation"

    @property
    def is_actionable(self) -> bool:
        return self not in (Classification.CORRECT_VERDICT, Classification.EXPECTED_LIMITATION)


class ItemStatus(models.TextChoices):
    OPEN = "open", "Open"
    IN_PROGRESS = "in_progress", "In progress"
    DONE = "done", "Done"
    DROPPED = "dropped", "Won't fix"


UNRESOLVED_STATUSES = (ItemStatus.OPEN, ItemStatus.IN_PROGRESS)


class PunchlistItem(models.Model):
    """One defect to fix. It outlives its conversations, so recorded text and notes are never copied into it."""

    agent = models.ForeignKey("conversations.Agent", models.PROTECT, related_name="+")
    title = models.CharField(max_length=200)
    classification = models.CharField(max_length=20, choices=Classification)
    owner = models.CharField(max_length=150, blank=True)
    status = models.CharField(max_length=12, choices=ItemStatus, default=ItemStatus.OPEN, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(status__in=ItemStatus.values, classification__in=Classification.values),
                name="item_status_and_classification_are_known",
            )
        ]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("punchlist-item", args=[self.pk])


class Review(models.Model):
    """A reviewer's classification. A failed attempt whose conversation has no review is an unclassified failure.

    Content is immutable: a later review of the conversation is a new row, and clears `current` on this one.
    """

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="reviews")
    item = models.ForeignKey(PunchlistItem, models.PROTECT, null=True, related_name="reviews")
    classification = models.CharField(max_length=20, choices=Classification)
    family = models.CharField(max_length=120, blank=True, help_text="The failure family that the reviewer saw.")
    current = models.BooleanField(default=True)
    reviewer = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)
    note = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(classification__in=Classification.values), name="review_classification_is_known"
            )
        ]


class Rating(models.TextChoices):
    UP = "up", "Thumbs up"
    DOWN = "down", "Thumbs down"


class Feedback(models.Model):
    """An end user's rating of a reply, or of the whole conversation. Create it with `record_feedback`."""

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="feedback")
    message = models.ForeignKey("conversations.Message", models.SET_NULL, null=True, related_name="feedback")
    rating = models.CharField(max_length=4, choices=Rating)
    created_at = models.DateTimeField(default=timezone.now)
    comment = models.TextField(blank=True)

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(rating__in=Rating.values), name="feedback_rating_is_known")]
