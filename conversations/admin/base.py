"""The base of model admin pages, which checks Compass's roles instead of Django's permissions."""

from typing import Any

from django.contrib.admin import RelatedOnlyFieldListFilter
from django.contrib.admin.models import LogEntry
from django.contrib.admin.utils import get_fields_from_path
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest
from unfold.admin import ModelAdmin

from conversations.admin.changelist import StableChangeList
from conversations.auth.audit import AuditAction, record_audit_event
from conversations.auth.permissions import Access, get_access
from conversations.models import Agent, Scope


class RoleAdmin(ModelAdmin):
    """A `ModelAdmin` limited to the user's scopes and agents.

    A row without an agent is shared: every user may view it, and only an admin of every agent may change it.
    """

    view_scope: str = Scope.READ
    change_scope: str = Scope.ADMIN
    # The ORM lookup path from a row to its agent, or None if the model has no agent.
    agent_path: str | None = "agent"
    # If False, rows without an agent are hidden from users who are limited to specific agents.
    shows_shared_rows = True
    is_read_only = False
    view_on_site = False

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows, agents = super().get_queryset(request), get_access(request).agents
        if agents is None or self.agent_path is None:
            return rows
        agent_filter = Q(**{f"{self.agent_path}__in": list(agents)})
        return rows.filter(agent_filter | Q(**{self.agent_path: None}) if self.shows_shared_rows else agent_filter)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        access = get_access(request)
        return access.has_scope(self.view_scope) and bool(
            access.agents is None or self.agent_path or self.shows_shared_rows
        )

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self._can_change(get_access(request), None)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self._can_change(get_access(request), obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self._can_change(get_access(request), obj)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> Any:
        return StableChangeList

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        """Limit a POST to the rows that the user may change, because admin actions do no per-row permission check."""
        changelist = super().get_changelist_instance(request)
        if request.method == "POST" and self.agent_path:
            changelist.root_queryset = get_access(request).filter_queryset(changelist.root_queryset, self.agent_path)
        return changelist

    def get_list_filter(self, request: HttpRequest) -> Any:
        """Limit relation filters to related rows, so that their choices do not expose other agents' rows."""
        filters = super().get_list_filter(request)
        if get_access(request).agents is None:
            return filters

        def is_relation(path: Any) -> bool:
            return isinstance(path, str) and get_fields_from_path(self.model, path)[-1].is_relation

        return [
            (list_filter, RelatedOnlyFieldListFilter) if is_relation(list_filter) else list_filter
            for list_filter in filters
        ]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        field, access = super().formfield_for_dbfield(db_field, request, **kwargs), get_access(request)
        if access.agents is not None and (choices := getattr(field, "queryset", None)) is not None:
            if choices.model is Agent:
                field.queryset, field.required = access.filter_queryset(choices, "pk"), True
            elif hasattr(choices.model, "agent"):
                field.queryset = choices.filter(Q(agent__in=list(access.agents)) | Q(agent=None))
        return field

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        self.record_audit_event(request, AuditAction.CREATED, obj)
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        entry: LogEntry = super().log_change(request, obj, message)
        self.record_audit_event(request, AuditAction.CHANGED, obj, entry.get_change_message())
        return entry

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for row in queryset:
            self.record_audit_event(request, AuditAction.DELETED, row)
        return super().log_deletions(request, queryset)

    def record_audit_event(self, request: HttpRequest, action: AuditAction, row: Model, detail: str = "") -> None:
        subject = f"{self.opts.verbose_name} {row.pk}: {row}"
        detail = " ".join(filter(None, [detail, self.describe_row(row)]))
        record_audit_event(
            action, actor=get_access(request).name, subject=subject, agent_id=self._get_agent_id(row), detail=detail
        )

    def describe_row(self, row: Any) -> str:
        """Return the audit event's description of the current state of `row`."""
        return ""

    def _can_change(self, access: Access, row: Model | None) -> bool:
        if self.is_read_only or not access.has_scope(self.change_scope):
            return False
        if access.agents is None:
            return True
        return self.agent_path is not None and (row is None or self._get_agent_id(row) in access.agents)

    def _get_agent_id(self, row: Any) -> int | None:
        if self.agent_path is None:
            return None
        for name in self.agent_path.split("__"):
            row = row and getattr(row, name)
        return getattr(row, "pk", row)
