from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminPasswordWidget, UnfoldAdminTextInputWidget

from conversations.models import Scope
from evaluation.admin.base import SpecAdmin, SpecForm
from evaluation.models import Target
from evaluation.runs.target_settings import TargetSpec, save_target
from evaluation.runs.targets import HttpTarget, format_url_label


class TargetForm(SpecForm):
    spec_class = TargetSpec
    name_field = "name"
    header_name = forms.CharField(initial="Authorization", required=False, widget=UnfoldAdminTextInputWidget)
    header_value = forms.CharField(
        required=False,
        widget=UnfoldAdminPasswordWidget({"autocomplete": "new-password"}),
        help_text="Such as “Bearer KEY”. It is never shown again. Left empty, it is kept unless the URL changes.",
    )

    def build_spec_data(self, values: dict[str, Any]) -> dict[str, Any]:
        headers = {values["header_name"]: values["header_value"]} if values["header_value"] else None
        # The constructor raises `InvalidInputError` for an invalid URL or header.
        HttpTarget(values["url"], headers or {})
        return values | {"headers": headers}

    def save_spec(self, spec: TargetSpec) -> Target:
        return save_target(spec)


@admin.register(Target)
class TargetAdmin(SpecAdmin):
    form = TargetForm
    view_scope = Scope.ADMIN
    immutable_fields = ("agent", "name")
    fields = ["agent", "name", "url", "model", "header_name", "header_value"]
    list_display = ["name", "agent", "format_url", "format_header_names"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_change_permission(request, obj)

    @admin.display(description="URL")
    def format_url(self, target: Target) -> str:
        return format_url_label(target.url)

    @admin.display(description="Headers set")
    def format_header_names(self, target: Target) -> str:
        return ", ".join(target.headers) or "none"
