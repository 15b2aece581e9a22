from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from compass.assistant.formatting import format_years
from compass.assistant.models import Source
from conversations.admin.base import RoleAdmin


@admin.register(Source)
class SourceAdmin(RoleAdmin):
    """Withdraw, approve or delete sources. Only `import_dataset` creates them."""

    agent_path = None
    list_display = ["file_name", "title", "format_period", "district_count", "approved", "invented", "imported_at"]
    list_filter = ["approved", "dataset"]
    readonly_fields = [
        "file_name",
        "title",
        "publisher",
        "dataset",
        "format_period",
        "district_count",
        "list_columns",
        "invented",
        "imported_at",
    ]
    fields = ["approved", *readonly_fields]
    actions = ["withdraw", "approve"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Source]:
        return super().get_queryset(request).defer("listing", "mapping")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """List only the sources, because their `Observations` rows are internal storage."""
        return [str(source) for source in objs], {"data sources": len(objs)}, set(), []

    @admin.display(description="Years")
    def format_period(self, source: Source) -> str:
        return format_years(source.years)

    @admin.display(description="Columns taken")
    def list_columns(self, source: Source) -> str:
        return "; ".join(dict.fromkeys(source.observations.order_by("pk").values_list("heading", flat=True)))

    @admin.action(description="Withdraw: stop answering from these", permissions=["change"])
    def withdraw(self, request: HttpRequest, sources: QuerySet[Source]) -> None:
        self._set_approved(request, sources, False)

    @admin.action(description="Approve: answer from these", permissions=["change"])
    def approve(self, request: HttpRequest, sources: QuerySet[Source]) -> None:
        self._set_approved(request, sources, True)

    def _set_approved(self, request: HttpRequest, sources: QuerySet[Source], approved: bool) -> None:
        selected_sources = list(sources)
        sources.update(approved=approved)
        for source in selected_sources:
            self.log_change(request, source, [{"changed": {"fields": ["Approved"]}}])
        self.message_user(
            request, f"{'Approved' if approved else 'Withdrew'}: {', '.join(map(str, selected_sources))}."
        )
