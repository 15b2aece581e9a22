from django.db import models
from django.utils import timezone


class Leased(models.Model):
    """A row that one process at a time may work on. See `conversations.scheduler.leases`."""

    lease_holder = models.CharField(max_length=32, blank=True, editable=False)
    lease_until = models.DateTimeField(null=True, editable=False)

    class Meta:
        abstract = True


class Timer(Leased):
    """Pending background work on one conversation. This row, not the broker, is the source of truth."""

    conversation = models.ForeignKey(
        "conversations.Conversation", models.CASCADE, related_name="timers", db_index=False
    )
    # Denormalized from the conversation for the index, by which agents take turns.
    agent = models.ForeignKey("conversations.Agent", models.DO_NOTHING, related_name="+", db_index=False)
    # The name of the Celery task that does the work.
    consumer = models.CharField(max_length=30)
    # Null after the last try has failed: the timer is parked until another turn arrives or someone retries it.
    due_at = models.DateTimeField(null=True)
    # The upper bound of the debounce. Null while no turn is waiting for its first try.
    latest_at = models.DateTimeField(null=True)
    # Incremented by each new turn, so that a task can detect a turn that arrived while it ran.
    generation = models.PositiveIntegerField(default=0)
    tries = models.PositiveSmallIntegerField(default=0)
    # Why the last pass did not finish.
    reason = models.CharField(max_length=200, blank=True, default="")
    # When a pass first found a dependency unavailable, and how many passes have since the timer was last resumed.
    waiting_since = models.DateTimeField(null=True, default=None)
    wait_count = models.PositiveIntegerField(default=0)
    # A held timer waits for the model's circuit breaker to close. Its `due_at` is the end of its waiting period.
    is_held = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["conversation", "consumer"], name="timer_once_per_consumer")]
        indexes = [
            models.Index(fields=["due_at"], name="timer_due"),
            models.Index(fields=["agent", "consumer", "due_at"], name="timer_due_of_agent"),
            models.Index(fields=["wait_count", "id"], condition=models.Q(is_held=True), name="timer_held"),
        ]


class LateEvidence(models.Model):
    """A revision of a conversation that only added evidence, which concerns the messages from `since` on."""

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="+", db_index=False)
    revision = models.PositiveIntegerField()
    since = models.DateTimeField()
    arrived_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["conversation", "revision"], name="late_evidence_once_per_revision")
        ]


class ModelOutage(models.Model):
    """The state of the model's circuit breaker. The only row exists from a failed call until the next answered one."""

    reason = models.CharField(max_length=200)
    failure_count = models.PositiveIntegerField(default=0)
    probe_count = models.PositiveIntegerField(default=0)
    # Null while the breaker is closed.
    probe_at = models.DateTimeField(null=True)


class JobRun(Leased):
    """The next due time of a periodic job with the scope `cluster`. `name` is its key in COMPASS_PERIODIC_JOBS."""

    name = models.CharField(max_length=200, unique=True)
    due_at = models.DateTimeField()
