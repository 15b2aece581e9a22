"""Keyset pagination. A cursor holds the sort key of a row, so writes between two pages shift nothing."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db.models import F, Q, QuerySet
from pydantic import TypeAdapter
from pydantic_core import to_json
from rest_framework.exceptions import NotFound
from rest_framework.pagination import CursorPagination
from rest_framework.response import Response
from rest_framework.utils.urls import remove_query_param, replace_query_param

from conversations.api.activity_order import ActivitySnapshot, RowId, is_last_activity, read_activity_snapshot


class Position(NamedTuple):
    # The sort key of the row before the page, or after it if `is_backward`. Empty on the first page.
    key: Sequence[Any] = ()
    is_backward: bool = False
    # Set if the list is ordered by last activity.
    snapshot: ActivitySnapshot | None = None


_CURSOR_SCHEMA = TypeAdapter(tuple[list[RowId | str], bool, ActivitySnapshot | None], config={"defer_build": True})


class CompassCursorPagination(CursorPagination):
    """Cursor pagination that never counts rows.

    Rows are ordered by the view's `ordering`, else the queryset's, else descending ID. The ID breaks ties, unless the
    last term is an annotation, which must then be unique. No term may be NULL.
    """

    page_size = 50
    page_size_query_param = "limit"
    max_page_size = 500
    base_url: str

    def get_ordering(self, request: Any, queryset: Any, view: Any) -> tuple[str, ...]:
        ordering = getattr(view, "ordering", None) or queryset.query.order_by or "-pk"
        terms = (ordering,) if isinstance(ordering, str) else tuple(ordering)
        if terms[-1].lstrip("-") in ("pk", "id", *queryset.query.annotations):
            return terms
        return (*terms, "-pk" if terms[-1].startswith("-") else "pk")

    def paginate_queryset(self, queryset: Any, request: Any, view: Any = None) -> Any:
        self.base_url, page_size = request.build_absolute_uri(), self.get_page_size(request) or self.page_size
        terms, position = self.get_ordering(request, queryset, view), self._decode_position(request)
        if not is_last_activity(queryset, terms[0].lstrip("-")):
            position = position._replace(snapshot=None)
        elif position.snapshot is None:
            position = position._replace(snapshot=read_activity_snapshot())
        rows = _fetch_stable_rows(queryset, terms, position, page_size + 1)
        has_more, rows = len(rows) > page_size, rows[:page_size]
        if position.is_backward:
            rows.reverse()
        has_next, has_previous = (True, has_more) if position.is_backward else (has_more, bool(position.key))
        self._next_link = self._previous_link = None
        if rows and has_next:
            self._next_link = self._encode_link(Position(_get_key(terms, rows[-1]), False, position.snapshot))
        if rows and has_previous:
            self._previous_link = self._encode_link(Position(_get_key(terms, rows[0]), True, position.snapshot))
        elif position.key and not rows:
            self._previous_link = remove_query_param(self.base_url, self.cursor_query_param)
        return rows

    def get_next_link(self) -> str | None:
        return self._next_link

    def get_previous_link(self) -> str | None:
        return self._previous_link

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"next": self.get_next_link(), "results": data})

    def get_paginated_response_schema(self, schema: Any) -> dict[str, Any]:
        return {
            "type": "object",
            "required": ["next", "results"],
            "properties": {"next": {"type": "string", "nullable": True}, "results": schema},
        }

    def _encode_link(self, position: Position) -> str:
        cursor = urlsafe_b64encode(to_json(position)).decode().rstrip("=")
        return replace_query_param(self.base_url, self.cursor_query_param, cursor)

    def _decode_position(self, request: Any) -> Position:
        if not (cursor := request.query_params.get(self.cursor_query_param)):
            return Position()
        try:
            return Position(*_CURSOR_SCHEMA.validate_json(urlsafe_b64decode(f"{cursor}==")))
        except ValueError:
            raise NotFound(self.invalid_cursor_message) from None


def _fetch_stable_rows(rows: QuerySet[Any], terms: Sequence[str], position: Position, limit: int) -> list[Any]:
    """Return `limit` rows from `position`, ordering conversations that have since resumed as in its snapshot."""
    snapshot = position.snapshot
    page = _fetch_rows(rows, terms, position, limit)
    if snapshot is None or read_activity_snapshot() == snapshot:
        return page
    is_changed = snapshot.build_changed_filter()
    # Read the unchanged rows first: one that changes between the two queries is then in both, never in neither.
    page = _fetch_rows(rows.exclude(is_changed), terms, position, limit)
    changed_rows = rows.filter(is_changed).alias(earlier_activity=snapshot.build_last_activity())
    changed_terms = [f"{'-' if terms[0].startswith('-') else ''}earlier_activity", *terms[1:]]
    page += _fetch_rows(changed_rows.filter(earlier_activity__isnull=False), changed_terms, position, limit)
    rows_by_id = {_get_key(terms, row)[-1]: row for row in page}
    is_descending = terms[0].startswith("-") != position.is_backward
    return sorted(rows_by_id.values(), key=partial(_get_key, terms), reverse=is_descending)[:limit]


def _fetch_rows(rows: QuerySet[Any], terms: Sequence[str], position: Position, limit: int) -> list[Any]:
    """Return `limit` rows from `position`, each annotated with its sort key."""
    names = [term.lstrip("-") for term in terms]
    rows = rows.annotate(**{f"cursor_key_{index}": F(name) for index, name in enumerate(names)}).order_by(*terms)
    if position.key:
        lookups = ["lt" if term.startswith("-") != position.is_backward else "gt" for term in terms]
        try:
            rows = rows.filter(_build_keyset_filter(list(zip(names, lookups, position.key, strict=True))))
        except (ValidationError, ValueError, TypeError):
            raise NotFound(CursorPagination.invalid_cursor_message) from None
    return list((rows.reverse() if position.is_backward else rows)[:limit])


def _build_keyset_filter(comparisons: Sequence[tuple[str, str, Any]]) -> Q:
    """Compare rows lexicographically by (name, lookup, value). The inclusive bound lets an index seek to the start."""
    (name, lookup, value), *later_comparisons = comparisons
    is_past = Q(**{f"{name}__{lookup}": value})
    if not later_comparisons:
        return is_past
    return Q(**{f"{name}__{lookup}e": value}) & (is_past | _build_keyset_filter(later_comparisons))


def _get_key(terms: Sequence[str], row: Any) -> list[Any]:
    values = row if isinstance(row, dict) else vars(row)
    return [values[f"cursor_key_{index}"] for index in range(len(terms))]
