from datetime import datetime
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html

from conversations.encoding.text import to_text
from conversations.views import excerpts

register = template.Library()


@register.filter
def format_datetime(timestamp: datetime | None) -> str:
    """Render `timestamp` as a `<time>` element in the current time zone."""
    if not timestamp:
        return ""
    local = timezone.localtime(timestamp)
    return format_html('<time datetime="{}">{} {}</time>', local.isoformat(), local.day, f"{local:%b %Y, %H:%M}")


@register.filter
def format_percent(ratio: float | None) -> str:
    return "unknown" if ratio is None else f"{ratio:.0%}"


@register.filter
def render_excerpt(value: Any) -> str:
    return excerpts.render_excerpt(to_text(value))


@register.filter
def build_table(artifact: dict[str, Any]) -> dict[str, list[Any]] | None:
    """Return the `labels` and `rows` of `artifact` as text, or None if it lacks the documented columns and rows."""
    try:
        return {
            "labels": [to_text(column.get("label") or column["key"]) for column in artifact["columns"]],
            "rows": [[to_text(row.get(column["key"])) for column in artifact["columns"]] for row in artifact["rows"]],
        }
    except (AttributeError, KeyError, TypeError):
        return None
