from functools import cached_property

from django.db import models
from django.urls import reverse

from conversations.storage.layouts import StoredField
from evaluation.checks.findings import FINDING_CHECKS
from evaluation.checks.registry import Check, parse_checks
from evaluation.checks.results import Evaluator
from evaluation.models.versioning import Versioned, build_version_constraints


class Layer(models.TextChoices):
    GUARD = "L1", "Guard"
    TURN = "L2", "Turn"
    SESSION = "L3", "Session"
    CASE_FIT = "L4", "Case fit"


class Criterion(Versioned):
    """A quality rule, evaluated either by `checks` or by an LLM judge that follows `instruction`.

    A criterion with no `agent` applies to all agents. An agent's or a batch's criterion with the same slug overrides
    it. Only `active` and `sample_rate` change without a new version.
    """

    batch_slug = models.CharField(max_length=100, blank=True, editable=False, help_text="Set if a batch brought it.")
    name = models.CharField(max_length=200)
    layer = models.CharField(max_length=2, choices=Layer, default=Layer.TURN)
    evaluator = models.CharField(max_length=15, choices=Evaluator, editable=False)
    dimension = models.CharField(max_length=60, blank=True)
    stage = models.CharField(max_length=60, blank=True)
    checks = models.JSONField(default=list, blank=True)
    instruction = models.TextField(blank=True, help_text="For a model judge, in place of checks: what must be true.")
    applies_to = models.JSONField(default=dict, blank=True)
    required = models.BooleanField(
        default=False, help_text="An attempt that fails it fails, and one on which it cannot be judged is unjudged."
    )
    advisory = models.BooleanField(default=False, help_text="A failure asks for review, and names no failure family.")
    binds_model_findings = models.BooleanField(
        default=False,
        help_text="A finding by the model explainer counts like one that code proved. Otherwise it asks for review.",
    )
    active = models.BooleanField("switched on", default=True)
    sample_rate = models.FloatField(default=1, help_text="The share of live conversations that it is applied to.")

    added_digest_fields = (StoredField("binds_model_findings", attribute="binds_model_findings", default=False),)

    class Meta:
        verbose_name_plural = "criteria"
        constraints = build_version_constraints("criterion", "batch_slug")

    def get_absolute_url(self) -> str:
        return reverse("admin:evaluation_criterion_change", args=[self.pk])

    @cached_property
    def parsed_checks(self) -> list[Check]:
        return parse_checks(self.checks)

    @cached_property
    def reads_findings(self) -> bool:
        return any(check.name in FINDING_CHECKS for check in self.parsed_checks)

    def calculate_content_digest(self) -> str:
        labels = [self.name, self.layer, self.dimension, self.stage]
        # This list is frozen. Declare a new content field in `added_digest_fields`.
        return self.calculate_digest(
            [labels, self.checks, self.instruction, self.applies_to, self.required, self.advisory]
        )
