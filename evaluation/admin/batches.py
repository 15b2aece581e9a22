from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.text import Truncator
from unfold.decorators import action
from unfold.widgets import UnfoldAdminSelectWidget

from conversations.auth.permissions import get_access
from conversations.exceptions import InvalidInputError, add_error_context
from conversations.filters import parse_int_or_zero
from conversations.schemas import InputSchema
from conversations.views.base import render_page
from evaluation.admin.base import (
    AgentFilter,
    CurrentVersionFilter,
    SpecAdmin,
    SpecForm,
    YamlField,
    build_checks_field,
    render_link,
)
from evaluation.authoring.documents import MAX_FILE_BYTES
from evaluation.authoring.fields import LongText, Slug, Title
from evaluation.batches import services
from evaluation.batches.files import parse_batch
from evaluation.batches.schemas import CaseSpec, ScenarioSpec
from evaluation.models import Batch, BatchKind, Case, Scenario


def _render_cases_link(case_count: int, query_string: str) -> str:
    return render_link(
        f"{reverse('admin:evaluation_case_changelist')}?{query_string}", f"{case_count:,} case{'s' * (case_count != 1)}"
    )


class ScenarioForm(SpecForm):
    spec_class = ScenarioSpec

    def save_spec(self, spec: ScenarioSpec) -> Scenario:
        return services.save_scenario(spec, self.instance.agent)


@admin.register(Scenario)
class ScenarioAdmin(SpecAdmin):
    form = ScenarioForm
    fields = ["slug", "agent", "title", "need"]
    list_display = ["__str__", "agent", "need", "render_case_count"]
    list_filter = [AgentFilter]
    search_fields = ["slug", "title"]
    ordering = ["slug"]
    actions = ["create_batches"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Scenario]:
        return super().get_queryset(request).annotate(case_count=Count("cases", filter=Q(cases__current=True)))

    @admin.display(description="Cases")
    def render_case_count(self, row: Any) -> str:
        return _render_cases_link(row.case_count, f"scenario__id__exact={row.pk}")

    @admin.action(description="Make a batch of each, to run it by itself", permissions=["change"])
    def create_batches(self, request: HttpRequest, scenarios: QuerySet[Scenario]) -> HttpResponse:
        for scenario in scenarios:
            try:
                messages.success(request, f"The batch {services.save_scenario_batch(scenario)} is ready to run.")
            except InvalidInputError as error:
                messages.error(request, str(error))
        return redirect("admin:evaluation_batch_changelist")


class CaseForm(SpecForm):
    spec_class = CaseSpec
    batch = forms.ModelChoiceField(Batch.objects.none(), help_text="It gets a new version, with this case at the end.")
    turns = YamlField("- Can I see unit 4B on Monday?\n- And on Tuesday?", required=True, label="The user's turns")
    checks = build_checks_field()

    class Meta:
        labels = {"slug": "Id"}

    def get_uniqueness_queryset(self, values: dict[str, Any]) -> QuerySet[Any]:
        return values["batch"].cases.all()

    def build_spec_data(self, values: dict[str, Any]) -> dict[str, Any]:
        return values | {"id": values["slug"], "scenario": values["scenario"] and values["scenario"].slug}

    def save_spec(self, spec: CaseSpec) -> Case:
        if self.instance.pk:
            return services.revise_case(self.instance, spec)
        batch = self.cleaned_data["batch"]
        return services.add_case(spec, batch.agent, batch.slug)


class BatchFilter(admin.SimpleListFilter):
    title = "batch"
    parameter_name = "batch"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[Any, str]]:
        batches = Batch.objects.filter(Q(current=True) | Q(pk=parse_int_or_zero(self.value())))
        self.batches_by_id = {str(batch.pk): batch for batch in get_access(request).filter_queryset(batches)}
        return [(pk, str(batch)) for pk, batch in self.batches_by_id.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(batches__in=[self.batches_by_id.get(self.value() or "")]) if self.value() else queryset


@admin.register(Case)
class CaseAdmin(SpecAdmin):
    form = CaseForm
    immutable_fields = ("slug",)
    list_display = ["slug", "format_first_turn", "batch_slug", "scenario", "dimension", "version"]
    list_select_related = ["scenario"]
    list_per_page = 50
    list_filter = [CurrentVersionFilter, BatchFilter, AgentFilter]
    search_fields = ["slug", "expected", "turns"]
    ordering = ["batch_slug", "pk"]
    actions = ["remove_from_batches"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        return [*([] if obj else ["batch"]), "slug", "turns", "expected", "checks", "judge", "scenario", "dimension"]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **options: Any) -> Any:
        form = super().get_form(request, obj, change, **options)
        batch_field = form.base_fields.pop("batch")
        if not obj:
            current_batches = get_access(request).filter_queryset(Batch.objects.filter(current=True))
            form.base_fields["batch"] = forms.ModelChoiceField(
                current_batches, widget=UnfoldAdminSelectWidget, help_text=batch_field.help_text
            )
        return form

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        return lookup == "scenario__id__exact" or super().lookup_allowed(lookup, value, request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Deny changes to a case with no turns: one that was imported with recorded results, or erased."""
        return super().has_change_permission(request, obj) and (obj is None or bool(obj.turns))

    @admin.display(description="First turn")
    def format_first_turn(self, case: Case) -> str:
        return Truncator(case.turns[0] if case.turns else case.expected).chars(90)

    @admin.action(description="Take out of their batches", permissions=["change"])
    def remove_from_batches(self, request: HttpRequest, cases: QuerySet[Case]) -> None:
        case_ids = set(cases.values_list("pk", flat=True))
        for batch in Batch.objects.filter(current=True, cases__in=cases).distinct():
            messages.success(request, f"Now at {services.remove_cases(batch, case_ids)}.")


class _BatchMetadataSpec(InputSchema):
    slug: Slug
    title: Title = ""
    purpose: LongText = ""
    kind: BatchKind


class BatchForm(SpecForm):
    spec_class = _BatchMetadataSpec

    def save_spec(self, spec: _BatchMetadataSpec) -> Batch:
        batch = self.instance
        cases, criteria = (list(batch.get_ordered_cases()), list(batch.criteria.all())) if batch.pk else ([], [])
        return services.save_batch_version(Batch(agent=batch.agent, **spec.model_dump()), cases, criteria)


class UploadForm(forms.Form):
    file = forms.FileField(label="YAML, JSON, CSV or Excel file")
    agent = forms.CharField(label="Agent, in place of the file's own", required=False)
    kind = forms.ChoiceField(choices=[("", "As the file says"), *BatchKind.choices], required=False)


@admin.register(Batch)
class BatchAdmin(SpecAdmin):
    form = BatchForm
    fields = ["slug", "agent", "title", "purpose", "kind"]
    list_display = ["slug", "title", "agent", "kind", "version", "render_case_count"]
    list_filter = [CurrentVersionFilter, AgentFilter, "kind"]
    search_fields = ["slug", "title"]
    ordering = ["slug", "-version"]
    actions_list = ["upload_batch_file"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Batch]:
        return super().get_queryset(request).annotate(case_count=Count("memberships"))

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        return [*self.fields, *(["version", "render_case_count"] if obj else [])]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        return [*super().get_readonly_fields(request, obj), "version", "render_case_count"]

    @admin.display(description="Cases")
    def render_case_count(self, row: Any) -> str:
        return _render_cases_link(row.case_count, f"batch={row.pk}&versions=all")

    @action(description="Import a file", permissions=["change"], url_path="upload")
    def upload_batch_file(self, request: HttpRequest) -> HttpResponse:
        access = get_access(request)
        form = UploadForm(request.POST or None, request.FILES or None)
        if form.is_valid():
            file, agent_slug = form.cleaned_data["file"], form.cleaned_data["agent"] or access.single_agent_slug
            try:
                with add_error_context(file.name):
                    spec = parse_batch(
                        file.name, file.read(MAX_FILE_BYTES + 1), agent=agent_slug, kind=form.cleaned_data["kind"]
                    )
                    access.require_agent(spec.agent or "")
                    messages.success(request, f"Stored {services.save_batch(spec)}, with {len(spec.cases):,} cases.")
                return redirect("admin:evaluation_batch_changelist")
            except (InvalidInputError, PermissionDenied) as error:
                form.add_error("file", str(error))
        return render_page(request, "batches/upload.html", "Import a batch", form=form)
