"""The user admin page, available only to admins of every agent."""

from copy import deepcopy
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.http import HttpRequest
from unfold import forms as unfold_forms
from unfold import widgets

from conversations.admin.base import RoleAdmin
from conversations.models import Agent, Membership, Scope, UserRole

admin.site.unregister([User, Group])


class MembershipForm(forms.ModelForm):
    role = forms.ChoiceField(
        choices=UserRole.choices,
        initial=UserRole.VIEWER,
        widget=widgets.UnfoldAdminSelectWidget,
        help_text="A viewer reads. A reviewer also reviews and explains. An admin also sets up, publishes and erases.",
    )
    every_agent = forms.BooleanField(
        required=False, widget=widgets.UnfoldBooleanSwitchWidget, help_text="Including those that are added later."
    )
    agents = forms.ModelMultipleChoiceField(
        Agent.objects.all(),
        required=False,
        label="Only these agents",
        widget=widgets.UnfoldAdminCheckboxSelectMultipleWidget,
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.is_superuser:
            self.initial.update(role=UserRole.ADMIN, every_agent=True)
        elif membership := getattr(self.instance, "membership", None):
            agents = list(membership.agents.all())
            self.initial.update(role=membership.role, agents=agents, every_agent=not agents)

    def clean(self) -> dict[str, Any] | None:
        if self.cleaned_data.get("every_agent") == bool(self.cleaned_data.get("agents")):
            self.add_error("agents", "Either switch on “Every agent” or choose agents, but not both.")
        return super().clean()


class UserAddForm(MembershipForm, unfold_forms.UserCreationForm):
    pass


class UserEditForm(MembershipForm, unfold_forms.UserChangeForm):
    pass


@admin.register(User)
class UserAdmin(RoleAdmin, auth_admin.UserAdmin):
    view_scope = Scope.ADMIN
    agent_path = None
    shows_shared_rows = view_on_site = False
    form, add_form = UserEditForm, UserAddForm
    add_form_template = None
    change_password_form = unfold_forms.AdminPasswordChangeForm
    access_fieldset: Any = ("Access", {"fields": ["role", "every_agent", "agents"]})
    fieldsets = [(None, {"fields": ["username", "password", "email", "is_active"]}), access_fieldset]
    add_fieldsets = [(None, {"fields": ["username", "password1", "password2"]}), access_fieldset]
    list_display = ["username", "describe_row", "is_active", "last_login"]
    list_filter = []
    filter_horizontal = []

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("membership__agents")

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        """Disable the access fields on the user's own account, so that at least one admin always remains."""
        form = super().get_form(request, obj, change=change, **kwargs)
        if obj == request.user:
            form.base_fields = deepcopy(form.base_fields)
            for name in {"role", "every_agent", "agents", "is_active"} & form.base_fields.keys():
                form.base_fields[name].disabled = True
        return form

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj != request.user and super().has_delete_permission(request, obj)

    def save_model(self, request: HttpRequest, user: Any, form: Any, change: bool) -> None:
        # Clear `is_superuser`, so that the membership alone determines the user's access.
        user.is_staff, user.is_superuser = True, False
        user.save()
        user.membership, _ = Membership.objects.update_or_create(
            user=user, defaults={"role": form.cleaned_data["role"]}
        )
        user.membership.agents.set(form.cleaned_data["agents"])

    @admin.display(description="Access")
    def describe_row(self, user: Any) -> str:
        if user.is_superuser:
            return "Admin of every agent"
        if membership := getattr(user, "membership", None):
            agents = ", ".join(agent.slug for agent in membership.agents.all())
            return f"{membership.get_role_display()} of {agents or 'every agent'}"
        return "None"
