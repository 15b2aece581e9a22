from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget, UnfoldAdminTextareaWidget

from conversations.admin.base import RoleAdmin
from conversations.models import Agent, RedactionKind, Scope


class LinesField(forms.CharField):
    """A list of strings, edited as one string per line."""

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return [line.strip() for line in super().clean(value).splitlines() if line.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return initial != [line.strip() for line in (data or "").splitlines() if line.strip()]


class AgentForm(forms.ModelForm):
    pinned_sections = LinesField(
        required=False,
        max_length=10_000,
        widget=UnfoldAdminTextareaWidget({"rows": 4}),
        help_text="Titles of the prompt sections that the explainer is always shown, one a line.",
    )
    redact = forms.MultipleChoiceField(
        required=False,
        choices=RedactionKind.choices,
        widget=UnfoldAdminCheckboxSelectMultipleWidget,
        help_text="Replaced by stand-ins before anything is stored. What is already stored stays as it is.",
    )


@admin.register(Agent)
class AgentAdmin(RoleAdmin):
    view_scope = Scope.ADMIN
    agent_path = "pk"
    shows_shared_rows = False
    form = AgentForm
    fields = ["slug", "pinned_sections", "retention_days", "redact"]
    readonly_fields = ["slug"]
    list_display = ["slug", "describe_row", "created_at"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        """Deny adding: an agent is created with its first turn or API key."""
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Agent | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, agent: Any, form: Any, change: bool) -> None:
        # Save only the changed fields: an erasure may have set `erased_at` since the row was read.
        agent.save(update_fields=form.changed_data)

    @admin.display(description="Privacy")
    def describe_row(self, agent: Agent) -> str:
        retention = f"for {agent.retention_days:,} days" if agent.retention_days else "until erased"
        return f"Turns are kept {retention}. Redacted: {', '.join(agent.redact) or 'nothing'}."
