"""Render list pages. With `?format=csv`, the same URL returns all rows as a CSV file."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone
from django.utils.text import slugify

from conversations.auth.audit import AuditAction, record_audit_event
from conversations.auth.permissions import get_access
from conversations.db.batching import iter_batches
from conversations.encoding.csv_export import build_csv_response
from conversations.filters import AgentFilterSet
from conversations.views.base import paginate_rows, render_page

ROWS_PER_QUERY = 500
# Maps each column heading to the dotted path of its value in a row. A missing value gives an empty cell.
CsvColumns = Mapping[str, str]


def is_csv_request(request: HttpRequest) -> bool:
    return request.GET.get("format") == "csv"


def export_csv(request: HttpRequest, title: str, columns: CsvColumns, rows: Iterable[Any]) -> HttpResponseBase:
    record_audit_event(AuditAction.EXPORTED, actor=get_access(request).name, subject=f"{title.lower()}, as CSV")
    cells = ([_get_cell_value(row, path) for path in columns.values()] for row in rows)
    return build_csv_response(f"{slugify(title)}.csv", list(columns), cells)


def render_list_page(
    request: HttpRequest,
    template: str,
    title: str,
    filters: AgentFilterSet,
    columns: CsvColumns,
    *,
    prepare_rows: Callable[[list[Any]], Sequence[Any]] = list,
    **context: Any,
) -> HttpResponseBase:
    """Render one page of the filtered rows, or export all as CSV. `prepare_rows` converts rows for display."""
    form = filters.build_page_form()
    rows = filters.filtered_queryset
    if is_csv_request(request):
        batches = iter_batches(
            (rows if rows.ordered else rows.order_by("-pk")).iterator(ROWS_PER_QUERY), ROWS_PER_QUERY
        )
        return export_csv(request, title, columns, (row for batch in batches for row in prepare_rows(batch)))
    page_context = paginate_rows(request, rows)
    return render_page(
        request, template, title, form=form, **page_context | {"rows": prepare_rows(page_context["rows"])}, **context
    )


def _get_cell_value(row: Any, path: str) -> Any:
    """Resolve the dotted `path` in `row`, and convert the result to a CSV cell value."""
    for name in path.split("."):
        row = row.get(name) if isinstance(row, dict) else getattr(row, name, None)
    if isinstance(row, datetime):
        return timezone.localtime(row).isoformat(timespec="seconds")
    return row if row is None or isinstance(row, int | float) else str(row)
