"""Query planner hints that make each database choose the right index."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.apps import apps
from django.db import connection, connections, transaction
from django.db.models import Case, CharField, DateTimeField, Index, Q, When

# SQLite's default estimates for a table without statistics.
ASSUMED_ROWS_PER_TABLE, ASSUMED_ROWS_PER_VALUE = 2**20, 10
ASSUMED_VALUES_PER_FILTER = 10


def build_or_filter(field: str, values: Iterable[str]) -> Q:
    """Build a partial index's condition with OR. SQLite matches a query against OR terms, but not against IN."""
    return Q(*((field, str(value)) for value in values), _connector=Q.OR)


def mark_unselective(condition: Q) -> Q:
    """Hide `condition` from SQLite's planner.

    SQLite assumes that each term is selective, and would sort the matching rows instead of scanning an index.
    """
    return Q(Case(When(condition, then=True), default=False)) if connection.vendor == "sqlite" else condition


def write_index_statistics(using: str, **kwargs: Any) -> None:
    """Write SQLite planner statistics that mark agent, kind and name columns as unselective.

    Otherwise SQLite scans all rows with such a value instead of looking up a hundred by ID. The statistics are fixed,
    not measured, so that a query has the same plan in a test as in a large install.
    """
    database = connections[using]
    if database.vendor != "sqlite":
        return
    with transaction.atomic(using), database.cursor() as cursor:
        # The first ANALYZE creates `sqlite_stat1` and the second reloads it. Neither measures any table.
        cursor.execute("ANALYZE sqlite_master")
        cursor.execute("DELETE FROM sqlite_stat1")
        cursor.executemany(
            "INSERT INTO sqlite_stat1 VALUES (%s, %s, %s)",
            [
                (model._meta.db_table, index.name, _format_statistics(model, index))
                for model in apps.get_models()
                for index in model._meta.indexes
            ],
        )
        cursor.execute("ANALYZE sqlite_master")


def _format_statistics(model: Any, index: Index) -> str:
    if index.condition and len(index.fields) == 1 and isinstance(model._meta.get_field(index.fields[0]), CharField):
        # This index is for equality lookups. These values prevent a full scan of it by any query that merely matches
        # its condition.
        return f"{10 * ASSUMED_ROWS_PER_TABLE} 2 unordered"
    # A skip-scan would lose the index order that list queries rely on.
    return " ".join(map(str, [*_estimate_row_counts(model, index), "noskipscan"]))


def _estimate_row_counts(model: Any, index: Index) -> Iterator[int]:
    """Yield the estimated row count of `index`, then the rows per distinct value of each prefix of its columns."""
    row_count = ASSUMED_ROWS_PER_TABLE // ASSUMED_VALUES_PER_FILTER if index.condition else ASSUMED_ROWS_PER_TABLE
    yield row_count
    for name in index.fields:
        field = model._meta.get_field(name)
        if field.primary_key:
            row_count = 1
        elif name in ("conversation", index.fields[-1]) or isinstance(field, DateTimeField):
            row_count = min(row_count, ASSUMED_ROWS_PER_VALUE)
        elif name == "agent":
            # An agent-limited API key adds this column to every query, so prefer any other filter's index.
            row_count //= 2
        else:
            row_count //= ASSUMED_VALUES_PER_FILTER
        yield row_count
