from django.db import models
from django.db.models.functions import Coalesce
from django.utils import timezone


class Counter(models.Model):
    """A running total shared by all processes, so that any of them can report metrics for the whole install."""

    name = models.CharField(max_length=40)
    agent = models.ForeignKey("conversations.Agent", models.CASCADE, null=True, related_name="+", db_index=False)
    label = models.CharField(max_length=60, blank=True)
    total = models.BigIntegerField(default=0)
    counted_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint("name", Coalesce("agent", 0), "label", name="counter_once")]


class AlertKind(models.TextChoices):
    COVERAGE = "coverage", "Replies are going without a Why"
    FAILURES = "failures", "More conversations are failing"
    SPENDING_CAP = "spending_cap", "The daily spending cap is near or reached"
    STALLED_WORKER = "stalled_worker", "The worker has stalled"
    TEST = "test", "Test alert"


class Alert(models.Model):
    """A problem that is notified once and stays open until resolved. `message` holds counts, never recorded text."""

    kind = models.CharField(max_length=20, choices=AlertKind)
    agent = models.ForeignKey("conversations.Agent", models.CASCADE, null=True, related_name="+")
    message = models.TextField()
    raised_at = models.DateTimeField(default=timezone.now)
    resolved_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                "kind", Coalesce("agent", 0), condition=models.Q(resolved_at=None), name="alert_open_once"
            )
        ]

    def __str__(self) -> str:
        return self.get_kind_display()


class AlertChannel(models.TextChoices):
    WEBHOOK = "webhook", "Webhook"
    EMAIL = "email", "Email"


class Delivery(models.Model):
    """The delivery state of one alert on one channel."""

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="deliveries")
    channel = models.CharField(max_length=10, choices=AlertChannel)
    # Null after delivery, or after the last try has failed, in which case `failure` is set.
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)
    tries = models.PositiveSmallIntegerField(default=0)
    failure = models.CharField(max_length=200, blank=True)
