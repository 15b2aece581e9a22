"""Order conversations by their last activity as of a list's first page.

A conversation that resumes moves to the top of the live order, so a cursor that has not reached it would skip it.
"""

from itertools import pairwise
from typing import Annotated, Any, NamedTuple

from django.db import connection
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce, Greatest
from pydantic import Field

from conversations.models import Conversation, Message, Trace

# PostgreSQL commits IDs out of order, so gaps among the newest IDs may be rows of open transactions.
POSTGRESQL_ID_WINDOW, MAX_GAPS = 300, 8

RowId = Annotated[int, Field(ge=0, lt=2**63)]


class Watermark(NamedTuple):
    """The rows of a table at one time: those up to `last_id`, except strictly between each pair of IDs in `gaps`."""

    last_id: RowId
    gaps: Annotated[list[tuple[RowId, RowId]], Field(max_length=MAX_GAPS)]

    def build_later_filter(self) -> Q:
        return Q(Q(pk__gt=self.last_id), *(Q(pk__gt=low, pk__lt=high) for low, high in self.gaps), _connector=Q.OR)


class ActivitySnapshot(NamedTuple):
    messages: Watermark
    traces: Watermark

    def build_changed_filter(self) -> Q:
        """Match the conversations that have gained a message or a trace since the snapshot."""
        messages = Message.objects.filter(self.messages.build_later_filter()).values("conversation")
        traces = Trace.objects.filter(self.traces.build_later_filter()).values("conversation")
        return Q(pk__in=messages.union(traces))

    def build_last_activity(self) -> Greatest:
        """Build the `last_active_at` that a conversation had in the snapshot. It is NULL for a newer conversation."""
        message_time = _select_latest_time(Message, "created_at", self.messages)
        trace_time = _select_latest_time(Trace, "started_at", self.traces)
        # SQLite's maximum is NULL if either argument is.
        return Greatest(Coalesce(message_time, trace_time), Coalesce(trace_time, message_time))


def read_activity_snapshot() -> ActivitySnapshot:
    return ActivitySnapshot(_read_watermark(Message), _read_watermark(Trace))


def is_last_activity(rows: QuerySet[Any], name: str) -> bool:
    """Return whether `name`, a field or an annotation of `rows`, is a conversation's `last_active_at`."""
    column = getattr(rows.query.annotations.get(name), "target", None)
    return rows.model is Conversation and (column.name if column else name) == "last_active_at"


def _read_watermark(model: Any) -> Watermark:
    window = POSTGRESQL_ID_WINDOW if connection.vendor == "postgresql" else 1
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT id FROM {model._meta.db_table} ORDER BY id DESC LIMIT {window}")
        ids = [pk for (pk,) in cursor.fetchall()]
    return Watermark(ids[0] if ids else 0, [(low, high) for high, low in pairwise(ids) if high > low + 1][:MAX_GAPS])


def _select_latest_time(model: Any, field: str, watermark: Watermark) -> Subquery:
    rows = model.objects.filter(conversation=OuterRef("pk")).exclude(watermark.build_later_filter())
    return Subquery(rows.order_by(f"-{field}").values(field)[:1])
