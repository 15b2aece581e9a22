from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce
from django.utils import timezone

from conversations.db.indexes import build_or_filter
from evaluation.checks.results import Evaluator, Result
from evaluation.models.criteria import Layer

# Most verdicts match this filter. A conversation's signal depends only on whether any such verdict exists.
AUTOMATED_PASS = Q(result=Result.PASS, reviewer="")
# The `check_name` of the error that lists, in `findings`, the criteria that could not run on a turn or a conversation.
NOT_CHECKED = "not-checked"


class Verdict(models.Model):
    """One immutable judgment. A later one for the same subject is a new row, and clears `current` on this one.

    | layer | subject |
    | --- | --- |
    | L1 | `message` and `check_name`, from the guard's step |
    | L2 | `message` and `criterion` |
    | L3 | `criterion` |
    | L2, L3 | `message` if any, and the `check_name` `NOT_CHECKED` |
    | L4 | `case`, with the result of each check and of the judge in `findings` |

    A human verdict has the same subject as the automated verdict that it reviews, and both remain `current`.
    """

    agent = models.ForeignKey("conversations.Agent", models.DO_NOTHING, related_name="+", db_index=False)
    conversation = models.ForeignKey(
        "conversations.Conversation", models.CASCADE, related_name="verdicts", db_index=False
    )
    # No cascade or separate index: a verdict is deleted with its conversation, or by `delete_withdrawn_verdicts`.
    message = models.ForeignKey(
        "conversations.Message", models.DO_NOTHING, null=True, related_name="+", db_index=False, db_constraint=False
    )
    criterion = models.ForeignKey("evaluation.Criterion", models.PROTECT, null=True, related_name="+", db_index=False)
    case = models.ForeignKey("evaluation.Case", models.PROTECT, null=True, related_name="+", db_index=False)
    layer = models.CharField(max_length=2, choices=Layer)
    check_name = models.CharField(max_length=60, blank=True)
    evaluator = models.CharField(max_length=15, choices=Evaluator)
    result = models.CharField(max_length=5, choices=Result)
    current = models.BooleanField(default=True)
    dimension = models.CharField(max_length=60, blank=True)
    stage = models.CharField(max_length=60, blank=True)
    model = models.CharField(max_length=100, blank=True, help_text="The model that judged, if one did.")
    reviewer = models.CharField(max_length=150, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    # Empty for a criterion's deterministic pass, which is most rows. Display `display_reason` instead.
    reason = models.TextField(blank=True)
    evidence = models.JSONField(null=True, help_text="Citations in the shape of a Why's; `quote` may be empty.")
    findings = models.JSONField(null=True, help_text="[{check, result, reason, dimension?, stage?, model?, evidence?}]")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                "conversation",
                Coalesce("message", 0),
                Coalesce("criterion", 0),
                "layer",
                "check_name",
                condition=Q(current=True) & ~Q(evaluator=Evaluator.HUMAN),
                name="verdict_once_per_subject",
            ),
            models.CheckConstraint(
                condition=Q(result__in=Result.values, layer__in=Layer.values), name="verdict_result_and_layer_are_known"
            ),
        ]
        indexes = [
            models.Index(fields=["agent", "id"], name="verdict_of_agent"),
            # A pass over a long conversation reads only the verdicts on new turns and those outside `AUTOMATED_PASS`.
            models.Index(fields=["conversation", "message"], name="verdict_of_message"),
            models.Index(fields=["conversation"], condition=~AUTOMATED_PASS, name="verdict_telling"),
            models.Index(fields=["criterion", "id"], name="verdict_of_criterion"),
            # These partial indexes omit deterministic L2 passes, which are so common that a list needs no index for
            # them.
            models.Index(
                fields=["result", "id"],
                condition=build_or_filter("result", [Result.FAIL, Result.ERROR]),
                name="verdict_of_result",
            ),
            models.Index(
                fields=["layer", "id"],
                condition=build_or_filter("layer", [Layer.GUARD, Layer.SESSION, Layer.CASE_FIT]),
                name="verdict_of_layer",
            ),
            models.Index(
                fields=["evaluator", "id"],
                condition=build_or_filter("evaluator", [Evaluator.JUDGE, Evaluator.SCENARIO_FIT, Evaluator.HUMAN]),
                name="verdict_of_evaluator",
            ),
            models.Index(fields=["id"], condition=Q(current=False), name="verdict_replaced"),
            models.Index(fields=["agent", "id"], condition=Q(current=False), name="verdict_replaced_of_agent"),
        ]

    def __str__(self) -> str:
        return f"{self.name}: {self.result}"

    @property
    def name(self) -> str:
        """Return the criterion's slug, the guard check's name, `not-checked` or `case-fit`."""
        return self.criterion.slug if self.criterion else self.check_name or "case-fit"

    @property
    def subject_key(self) -> tuple[str, int | None, int | None, str]:
        return self.layer, self.message_id, self.criterion_id, self.check_name

    @property
    def is_model_finding(self) -> bool:
        """Return whether a code check reports the model explainer's finding."""
        return bool(self.model) and self.evaluator in (Evaluator.DETERMINISTIC, Evaluator.SPAN)

    @property
    def is_advisory(self) -> bool:
        """Return whether a failure only requests review: a repair by the guard, or as its criterion says."""
        if self.criterion is None:
            return self.layer == Layer.GUARD and bool(self.findings)
        return self.criterion.advisory or (self.is_model_finding and not self.criterion.binds_model_findings)

    @property
    def display_reason(self) -> str:
        return self.reason or f"{self.get_result_display()}: {self.criterion.name if self.criterion else self.name}."


class Signal(models.TextChoices):
    FAILURE = "failure", "Failure"
    NEEDS_REVIEW = "needs_review", "Needs review"
    PASS = "pass_signal", "Pass signal"
    UNCHECKED = "unchecked", "Not fully checked"


FLAGGED_SIGNALS = (Signal.FAILURE, Signal.NEEDS_REVIEW)


class Snapshot(models.Model):
    """A conversation's summary status, for filtering lists. Each judging pass overwrites it."""

    conversation = models.OneToOneField(
        "conversations.Conversation", models.CASCADE, primary_key=True, related_name="snapshot"
    )
    agent = models.ForeignKey("conversations.Agent", models.DO_NOTHING, related_name="+", db_index=False)
    signal = models.CharField(max_length=12, choices=Signal)
    # A criterion's slug, `guard/CHECK`, `case-fit/DIMENSION`, `negative-feedback` or `not-judged`.
    family = models.CharField(max_length=120, blank=True)
    dimension = models.CharField(max_length=60, blank=True)
    stage = models.CharField(max_length=60, blank=True)
    judged_at = models.DateTimeField()
    # The next pass judges messages with an ID above `judged_through`, and those created since `stale_since`, which late
    # evidence sets.
    judged_through = models.BigIntegerField(default=0)
    stale_since = models.DateTimeField(null=True)
    reason = models.CharField(max_length=300, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["signal", "conversation"], name="snapshot_by_signal"),
            models.Index(fields=["agent", "conversation"], name="snapshot_by_agent"),
            models.Index(
                fields=["agent", "signal", "conversation"],
                condition=build_or_filter("signal", FLAGGED_SIGNALS),
                name="snapshot_flagged_by_agent",
            ),
            models.Index(
                fields=["conversation"], condition=build_or_filter("signal", FLAGGED_SIGNALS), name="snapshot_flagged"
            ),
            models.Index(fields=["family", "conversation"], name="snapshot_by_family"),
        ]
