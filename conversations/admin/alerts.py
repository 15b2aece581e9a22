"""Show alerts and their deliveries in the admin."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from conversations.admin.base import RoleAdmin
from conversations.models import Alert


@admin.register(Alert)
class AlertAdmin(RoleAdmin):
    shows_shared_rows = False
    is_read_only = True
    list_display = ["raised_at", "kind", "agent", "message", "resolved_at", "format_deliveries"]
    list_display_links = None
    list_filter = ["kind"]

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).select_related("agent").prefetch_related("deliveries")

    @admin.display(description="Sent")
    def format_deliveries(self, alert: Alert) -> str:
        states = [
            f"{delivery.get_channel_display()}: {delivery.failure or ('waiting' if delivery.due_at else 'delivered')}"
            for delivery in alert.deliveries.all()
        ]
        return "; ".join(states) or "No webhook or email is set"
