"""A CSV export action for every admin change list."""

from html import unescape
from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import label_for_field, lookup_field
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.utils.html import strip_tags
from django.utils.safestring import SafeString

from conversations.views.lists import export_csv


@admin.action(description="Export the selected rows as CSV", permissions=["view"])
def export_as_csv(model_admin: Any, request: HttpRequest, rows: QuerySet[Any]) -> HttpResponseBase:
    """Export only the `list_display` columns, which never include a credential."""
    field_names = model_admin.get_list_display(request)
    columns = {
        str(label_for_field(name, rows.model, model_admin)): str(index) for index, name in enumerate(field_names)
    }
    values = (
        {str(index): _strip_markup(lookup_field(name, row, model_admin)[2]) for index, name in enumerate(field_names)}
        for row in rows.iterator(500)
    )
    return export_csv(request, str(rows.model._meta.verbose_name_plural), columns, values)


def _strip_markup(value: Any) -> Any:
    """Return the text of an HTML cell, such as a link, and any other value unchanged."""
    return unescape(strip_tags(value)) if isinstance(value, SafeString) else value


admin.site.add_action(export_as_csv)
