"""Admin pages for API keys and the audit trail."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.html import format_html
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget

from conversations.admin.base import RoleAdmin
from conversations.auth.api_keys import ROTATION_GRACE_PERIOD, describe_key, generate_key_secret, rotate_key
from conversations.auth.permissions import get_access
from conversations.models import ApiKey, AuditEvent, Scope


class ApiKeyForm(forms.ModelForm):
    scopes = forms.MultipleChoiceField(choices=Scope.choices, widget=UnfoldAdminCheckboxSelectMultipleWidget)


@admin.register(ApiKey)
class ApiKeyAdmin(RoleAdmin):
    view_scope = Scope.ADMIN
    shows_shared_rows = False
    form = ApiKeyForm
    fields = ["name", "scopes", "agent"]
    list_display = [
        "name",
        "prefix",
        "format_scopes",
        "format_agent",
        "get_last_used_at",
        "get_previous_secret_expiry",
        "created_at",
    ]
    list_select_related = ["agent"]
    actions = ["rotate_keys", "rotate_keys_immediately"]

    @admin.display(description="Scopes")
    def format_scopes(self, key: ApiKey) -> str:
        return ", ".join(key.scopes)

    @admin.display(description="Agent", ordering="agent")
    def format_agent(self, key: ApiKey) -> str:
        return str(key.agent or "Every agent")

    @admin.display(description="Last used", ordering="last_used_at")
    def get_last_used_at(self, key: ApiKey) -> Any:
        return key.last_used_at or "Never"

    @admin.display(description="Old secret works until")
    def get_previous_secret_expiry(self, key: ApiKey) -> Any:
        return key.previous_until if key.previous_until and key.previous_until > timezone.now() else None

    @admin.action(description="Rotate: the old secret works for 24 more hours", permissions=["change"])
    def rotate_keys(self, request: HttpRequest, keys: QuerySet[ApiKey]) -> None:
        for key in keys:
            _show_secret(request, key, rotate_key(key, ROTATION_GRACE_PERIOD, actor=get_access(request).name))

    @admin.action(description="Rotate: the old secret stops at once", permissions=["change"])
    def rotate_keys_immediately(self, request: HttpRequest, keys: QuerySet[ApiKey]) -> None:
        for key in keys:
            _show_secret(request, key, rotate_key(key, None, actor=get_access(request).name))

    def save_model(self, request: HttpRequest, key: Any, form: Any, change: bool) -> None:
        if change:
            key.save(update_fields=self.fields)
        else:
            _show_secret(request, key, generate_key_secret(key))

    def describe_row(self, key: ApiKey) -> str:
        return describe_key(key)


def _show_secret(request: HttpRequest, key: ApiKey, secret: str) -> None:
    messages.warning(request, format_html("Copy “{}” now, as it is not shown again: <code>{}</code>", key, secret))


@admin.register(AuditEvent)
class AuditEventAdmin(RoleAdmin):
    view_scope = Scope.ADMIN
    shows_shared_rows = False
    list_display = ["at", "actor", "action", "subject", "agent", "detail"]
    list_display_links = None
    list_filter = ["action", "agent"]
    list_select_related = ["agent"]
    search_fields = ["actor", "subject"]
    is_read_only = True
