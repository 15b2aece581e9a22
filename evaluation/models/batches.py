from functools import cached_property

from django.db import models
from django.db.models.functions import Coalesce

from evaluation.checks.registry import Check, parse_checks
from evaluation.models.staging import PUBLISHED, Stageable, build_staging_index
from evaluation.models.versioning import Versioned, build_version_constraints


class Scenario(Stageable):
    """A user need, which groups cases."""

    agent = models.ForeignKey("conversations.Agent", models.PROTECT, null=True, blank=True, related_name="+")
    slug = models.CharField(max_length=100)
    title = models.CharField(max_length=200, blank=True)
    need = models.TextField(blank=True, help_text="What the user is trying to get done.")

    class Meta:
        constraints = [
            models.UniqueConstraint(Coalesce("agent", 0), "slug", condition=PUBLISHED, name="scenario_once_per_agent")
        ]
        indexes = [build_staging_index("scenario", "slug")]

    def __str__(self) -> str:
        return self.title or self.slug


class Case(Versioned, Stageable):
    """One runnable test. `slug` is its `id` in a batch file, and is unique within `batch_slug`."""

    batch_slug = models.CharField("first batch", max_length=100, blank=True, editable=False)
    scenario = models.ForeignKey(Scenario, models.PROTECT, null=True, blank=True, related_name="cases")
    dimension = models.CharField(max_length=60, blank=True)
    # The user's messages, in order. Empty for imported results, whose user was simulated, and after erasure.
    turns = models.JSONField(default=list)
    expected = models.TextField("expected behaviour", blank=True)
    checks = models.JSONField(default=list, blank=True)
    judge = models.BooleanField(default=True, help_text="Have a model judge read it too, when a key is set.")
    # The conversation that a replay case was copied from. Erasing it clears the case and sets `erased`.
    source = models.ForeignKey(
        "conversations.Conversation", models.SET_NULL, null=True, blank=True, editable=False, related_name="replays"
    )
    erased = models.BooleanField(default=False, editable=False)

    class Meta:
        constraints = build_version_constraints("case", "batch_slug", condition=PUBLISHED)
        indexes = [build_staging_index("case")]

    @cached_property
    def parsed_checks(self) -> list[Check]:
        return parse_checks(self.checks)

    def calculate_content_digest(self) -> str:
        scenario_slug = self.scenario.slug if self.scenario else ""
        # This list is frozen. Declare a new content field in `added_digest_fields`.
        return self.calculate_digest(
            [scenario_slug, self.dimension, self.turns, self.expected, self.checks, self.judge]
        )


class BatchKind(models.TextChoices):
    SCORECARD = "scorecard", "Scorecard (official)"
    DIMENSION = "dimension", "Dimension"
    BUG_REGRESSION = "bug_regression", "Bug regression"
    FEEDBACK_REPLAY = "feedback_replay", "Feedback replay"


class Batch(Versioned, Stageable):
    """One version of an ordered list of cases. A run references a version, which freezes its set of cases."""

    title = models.CharField(max_length=200, blank=True)
    purpose = models.TextField(blank=True)
    kind = models.CharField(max_length=20, choices=BatchKind, default=BatchKind.DIMENSION)
    cases = models.ManyToManyField(Case, through="BatchCase", related_name="batches")
    criteria = models.ManyToManyField("evaluation.Criterion", blank=True, related_name="+")

    class Meta:
        verbose_name_plural = "batches"
        constraints = build_version_constraints("batch", condition=PUBLISHED)
        indexes = [build_staging_index("batch")]

    def get_ordered_cases(self) -> models.QuerySet[Case]:
        return self.cases.select_related("scenario").order_by("memberships__pk")


class BatchCase(models.Model):
    """A case's membership in a batch version. Primary key order is case order."""

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="memberships", db_index=False)
    case = models.ForeignKey(Case, models.PROTECT, related_name="memberships")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["batch", "case"], name="case_once_per_batch")]
