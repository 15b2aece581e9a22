from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from unfold.widgets import UnfoldAdminSelectWidget

from conversations.auth.permissions import get_access
from evaluation.admin.base import (
    AgentFilter,
    CurrentVersionFilter,
    SpecAdmin,
    SpecForm,
    YamlField,
    build_checks_field,
    render_link,
)
from evaluation.checks.results import STAGES
from evaluation.criteria.permissions import filter_readable_criteria
from evaluation.criteria.schemas import AppliesTo, CriterionSpec
from evaluation.criteria.services import save_criterion
from evaluation.models import Criterion, Layer


class CriterionForm(SpecForm):
    spec_class = CriterionSpec
    layer = forms.ChoiceField(
        label="Looks at",
        choices=[(Layer.TURN, "Each turn (L2)"), (Layer.SESSION, "The whole conversation (L3)")],
        widget=UnfoldAdminSelectWidget,
    )
    checks = build_checks_field()
    applies_to = YamlField(
        "ranking: true", help_text=f"Empty for all turns, or any of: {', '.join(AppliesTo.model_fields)}."
    )

    class Meta:
        help_texts = {
            "agent": "Leave empty for every agent.",
            "stage": f"The stage that it watches, such as {', '.join(STAGES[1:-1])}.",
            "dimension": "What a failure counts against, such as data_fidelity or citation.",
            "active": "To try it on recent conversations first, save it switched off.",
        }

    def get_uniqueness_queryset(self, values: dict[str, Any]) -> QuerySet[Any]:
        return super().get_uniqueness_queryset(values).filter(batch_slug="")

    def save_spec(self, spec: CriterionSpec) -> Criterion:
        return save_criterion(spec)


@admin.register(Criterion)
class CriterionAdmin(SpecAdmin):
    form = CriterionForm
    fieldsets = [
        (None, {"fields": ["name", "slug", "agent", "layer", "applies_to"]}),
        ("Standard", {"fields": ["checks", "instruction", "dimension", "stage"]}),
        ("Effect", {"fields": ["active", "required", "advisory", "binds_model_findings", "sample_rate"]}),
    ]
    list_display = ["name", "slug", "format_scope", "layer", "evaluator", "version", "active", "render_preview_link"]
    list_filter = [CurrentVersionFilter, AgentFilter, "active", "evaluator"]
    search_fields = ["slug", "name"]
    ordering = ["batch_slug", "layer", "slug", "-version"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Criterion]:
        return filter_readable_criteria(get_access(request), Criterion.objects.order_by(*self.ordering))

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Deny changes to a batch's criterion, which is edited through the batch file."""
        return super().has_change_permission(request, obj) and not (obj and obj.batch_slug)

    @admin.display(description="For")
    def format_scope(self, criterion: Criterion) -> str:
        return f"batch {criterion.batch_slug}" if criterion.batch_slug else str(criterion.agent or "every agent")

    @admin.display(description="")
    def render_preview_link(self, criterion: Criterion) -> str:
        return render_link(reverse("try-criterion", args=[criterion.pk]), "Try it")
