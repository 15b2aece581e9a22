from django.db import models
from django.db.models import Q
from django.urls import reverse

from conversations.models import Leased
from evaluation.checks.results import Result
from evaluation.models.staging import PUBLISHED, Stageable, build_staging_index

# The external ID of the audit message that explains why an attempt has no valid response.
PROBLEM_MESSAGE_ID = "problem"


class Target(models.Model):
    """An HTTP agent that runs started from the admin or the API can call. Only admins can configure one."""

    agent = models.ForeignKey("conversations.Agent", models.PROTECT, related_name="targets")
    name = models.CharField(max_length=100)
    url = models.CharField("URL", max_length=2000, help_text="One that ends in /chat/completions gets OpenAI's shape.")
    model = models.CharField(max_length=100, blank=True, help_text="For the OpenAI shape.")
    # Write-only credentials: no page or endpoint returns the values.
    headers = models.JSONField(default=dict, editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="target_once_per_agent")]

    def __str__(self) -> str:
        return self.name


class RunStatus(models.TextChoices):
    QUEUED = "queued", "Waiting"
    RUNNING = "running", "Running"
    FINISHED = "finished", "Finished"
    CANCELLED = "cancelled", "Cancelled"


class TargetKind(models.TextChoices):
    ASSISTANT = "assistant", "The assistant"
    HTTP = "http", "HTTP agent"
    PYTHON = "python", "Python function"
    RECORDED = "recorded", "Recorded results"


def format_run_lock_name(run_id: int) -> str:
    """Return the name of the lock that serializes changes to a run and its publication."""
    return f"run/{run_id}"


class Run(Leased, Stageable):
    """One execution of a batch. `evaluation.runs.stored_figures.load_run_figures` returns its metrics."""

    agent = models.ForeignKey("conversations.Agent", models.PROTECT, related_name="runs")
    batch = models.ForeignKey("evaluation.Batch", models.PROTECT, related_name="runs")
    criteria = models.ManyToManyField("evaluation.Criterion", related_name="+")
    target_kind = models.CharField(max_length=10, choices=TargetKind)
    target_label = models.CharField(max_length=300, help_text="What was called, without credentials.")
    target = models.ForeignKey(Target, models.SET_NULL, null=True, related_name="runs")
    build = models.CharField(max_length=200, blank=True)
    purpose = models.CharField(max_length=300, blank=True)
    attempts_per_case = models.PositiveSmallIntegerField()
    concurrency = models.PositiveSmallIntegerField(default=8)
    timeout_seconds = models.FloatField(default=60)
    trace_wait_seconds = models.FloatField(default=30)
    status = models.CharField(max_length=10, choices=RunStatus, default=RunStatus.QUEUED)
    # Whether Celery workers execute it and resume it after a crash. False for a run that a command executes.
    on_worker = models.BooleanField(default=False)
    stopped_because = models.CharField(max_length=300, blank=True)
    times_judged = models.PositiveSmallIntegerField(default=1)
    source_digest = models.CharField(max_length=64, blank=True, help_text="Of an imported file and its build.")
    started_by = models.CharField(max_length=150, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True)
    # Metrics cached when execution last stopped, so that listing runs reads no attempts. Null during execution.
    figures = models.JSONField(null=True)

    class Meta:
        verbose_name = "evaluation run"
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "source_digest"],
                condition=~Q(source_digest="") & PUBLISHED,
                name="results_imported_once",
            )
        ]
        indexes = [build_staging_index("run")]

    def __str__(self) -> str:
        return f"Run {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @property
    def is_active(self) -> bool:
        return self.status in (RunStatus.QUEUED, RunStatus.RUNNING)


class AttemptState(models.TextChoices):
    PENDING = "pending", "Waiting"
    ANSWERED = "answered", "Answered"
    JUDGED = "judged", "Judged"


class TraceState(models.TextChoices):
    NONE = "none", "No trace"
    PARTIAL = "partial", "Trace with gaps"
    WHOLE = "whole", "Whole trace"


class Attempt(models.Model):
    """One execution of a case in a run.

    It stores every input to the metrics and no recorded text, so the attempt and the metrics survive erasure of its
    conversation.
    """

    run = models.ForeignKey(Run, models.CASCADE, related_name="attempts", db_index=False)
    case = models.ForeignKey("evaluation.Case", models.PROTECT, related_name="attempts")
    number = models.PositiveSmallIntegerField(help_text="From 1 to the run's K.")
    conversation = models.OneToOneField(
        "conversations.Conversation", models.SET_NULL, null=True, related_name="attempt"
    )
    state = models.CharField(max_length=10, choices=AttemptState, default=AttemptState.PENDING)
    # The result of the case-fit verdict. Both `error` and the empty string count as unjudged.
    outcome = models.CharField(max_length=5, choices=Result, blank=True)
    # Non-passing results, keyed by ":case" for the case's checks and judge, or by a required criterion's slug.
    shortfalls = models.JSONField(default=dict)
    failed_dimension = models.CharField(max_length=60, blank=True)
    failed_stage = models.CharField(max_length=60, blank=True)
    checks_only = models.BooleanField(default=False)
    duration_ms = models.PositiveIntegerField(null=True)

    problem = models.CharField(max_length=200, blank=True, help_text="Why the target gave no valid response.")
    awaits_trace = models.BooleanField(default=False)
    needs_trace = models.BooleanField(default=False)
    trace = models.CharField(max_length=10, choices=TraceState, default=TraceState.NONE)
    verdicts_due = models.PositiveIntegerField(default=1, help_text="Case fit, and required criteria that applied.")
    verdicts_given = models.PositiveIntegerField(default=0)
    evaluator_errors = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "case", "number"], name="attempt_once_per_run"),
            models.CheckConstraint(
                condition=Q(state=AttemptState.JUDGED, outcome__in=Result.values)
                | Q(state__in=[AttemptState.PENDING, AttemptState.ANSWERED], outcome=""),
                name="attempt_has_an_outcome_once_judged",
            ),
        ]
