"""Base admin classes that save through service functions, so that forms, files and API requests share rules."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html
from pydantic import BaseModel, ValidationError
from unfold.widgets import UnfoldAdminTextareaWidget

from conversations.admin.base import RoleAdmin
from conversations.auth.permissions import get_access
from conversations.exceptions import InvalidInputError
from conversations.models import Agent
from evaluation.authoring.documents import parse_yaml, to_yaml
from evaluation.checks.registry import CHECK_REGISTRY


class YamlField(forms.CharField):
    """A textarea whose cleaned value is the parsed YAML, or None if that is empty."""

    def __init__(self, example: str, **options: Any) -> None:
        widget = UnfoldAdminTextareaWidget({"rows": 5, "placeholder": example, "spellcheck": "false"})
        super().__init__(widget=widget, **{"required": False, **options})

    def prepare_value(self, value: Any) -> Any:
        return value if isinstance(value, str) else to_yaml(value)

    def clean(self, value: Any) -> Any:
        try:
            return parse_yaml(super().clean(value)) or None
        except InvalidInputError as error:
            raise forms.ValidationError(str(error)) from None


def build_checks_field() -> YamlField:
    return YamlField(
        "- contains: Tuesday\n- tool_called: open_slots", help_text=f"A YAML list of: {', '.join(CHECK_REGISTRY)}."
    )


def render_link(url: str, text: str) -> str:
    return format_html('<a class="text-primary-600 dark:text-primary-500 underline" href="{}">{}</a>', url, text)


class SpecForm(forms.ModelForm):
    """A model form that validates with the Pydantic `spec_class` and saves with `save_spec`."""

    spec_class: type[BaseModel]
    name_field = "slug"

    def save_spec(self, spec: Any) -> Model:
        raise NotImplementedError

    def build_spec_data(self, values: dict[str, Any]) -> dict[str, Any]:
        """Map the form's `values` to the input of `spec_class`."""
        return values

    def get_uniqueness_queryset(self, values: dict[str, Any]) -> QuerySet[Any]:
        """Return the rows among which a new row's `name_field` must be unique."""
        return type(self.instance).objects.filter(agent__slug=values["agent"])

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        values = self._collect_values()
        if (
            not self.instance.pk
            and self.get_uniqueness_queryset(values).filter(**{self.name_field: values[self.name_field]}).exists()
        ):
            self.add_error(self.name_field, "This is taken. Open the one that exists to change it.")
        try:
            spec_data = self.build_spec_data(values)
            spec_fields = {name: spec_data[name] for name in self.spec_class.model_fields if name in spec_data}
            self.spec = self.spec_class.model_validate(spec_fields)
        except ValidationError as error:
            for detail in error.errors(include_input=False):
                self._add_spec_error(list(detail["loc"]), detail["msg"].removeprefix("Value error, "))
        except InvalidInputError as error:
            self.add_error(None, str(error))
        return self.cleaned_data

    def _collect_values(self) -> dict[str, Any]:
        """Return the form's values in file format. An existing row's agent and name come from `self.instance`."""
        values = {name: getattr(self.instance, name, None) for name in ("agent", self.name_field)}
        for name, value in self.cleaned_data.items():
            values[name] = value.replace("\r\n", "\n") if isinstance(value, str) else value
        return values | {"agent": getattr(values["agent"], "slug", None)}

    def _add_spec_error(self, path: list[int | str], message: str) -> None:
        """Add `message` to the form field that the Pydantic error `path` starts with, or as a non-field error."""
        field = str(path.pop(0)) if path and path[0] in self.fields else None
        path_labels = [f"item {part + 1}" if isinstance(part, int) else part for part in path]
        self.add_error(field, ": ".join([*path_labels, message]))


class CurrentVersionFilter(admin.SimpleListFilter):
    title = "versions"
    parameter_name = "versions"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("all", "Earlier ones too")]

    def choices(self, changelist: Any) -> Any:
        default_choice, *other_choices = super().choices(changelist)
        return [{**default_choice, "display": "Current"}, *other_choices]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset if self.value() else queryset.filter(current=True)


class AgentFilter(admin.SimpleListFilter):
    title = "agent"
    parameter_name = "agent"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return list(get_access(request).filter_queryset(Agent.objects.all(), "pk").values_list("slug", "slug"))

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(agent__slug=self.value()) if self.value() else queryset


class SpecAdmin(RoleAdmin):
    """An admin for a `SpecForm`. Only current versions are editable, and deletion is off since runs reference rows."""

    shows_shared_rows = False
    immutable_fields: tuple[str, ...] = ("agent", "slug")
    list_select_related = ["agent"]
    show_full_result_count = False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_change_permission(request, obj) and getattr(obj, "current", True)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [*self.readonly_fields, *(self.immutable_fields if obj else ())]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        field: Any = super().formfield_for_dbfield(db_field, request, **options)
        if db_field.is_relation and field:
            if db_field.related_model is not Agent:
                field.queryset = get_access(request).filter_queryset(field.queryset)
            # Unwrap the widget to remove the links that add or edit the related row.
            field.widget = getattr(field.widget, "widget", field.widget)
            field.widget.choices = field.choices
        elif field and isinstance(field.widget, forms.Textarea):
            field.widget.attrs["rows"] = 4
        return field

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.pk = form.save_spec(form.spec).pk
        obj.refresh_from_db()

    def response_change(self, request: HttpRequest, obj: Any) -> HttpResponse:
        """Redirect "Save and continue editing" to the new version, since the submitted version is now read-only."""
        response = super().response_change(request, obj)
        url_name = f"admin:evaluation_{self.opts.model_name}_change"
        return redirect(url_name, obj.pk) if "_continue" in request.POST else response

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        """Do nothing, since `save_spec` has already saved the relations."""
