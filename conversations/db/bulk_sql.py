"""Raw SQL for the most frequent statements, which the ORM takes several times longer to compile than to run."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

from django.db import connections, models
from django.db.models.base import ModelState

from conversations.db.batching import IN_CLAUSE_SIZE, iter_batches

ModelT = TypeVar("ModelT", bound=models.Model)

# SQLite caches 128 prepared statements, and each row count is a distinct one. Longer ones took 30 MiB in total.
ROWS_PER_INSERT = 100

# Both database drivers accept the values of these fields without adaptation.
_NATIVE_FIELD_TYPES = (
    models.CharField,
    models.TextField,
    models.IntegerField,
    models.BooleanField,
    models.BinaryField,
    models.ForeignKey,
)


def build_row(model: type[ModelT], /, **values: Any) -> ModelT:
    """Build a row like `model(**values)`, without signals. A foreign key is given by its ID."""
    constant_defaults, callable_defaults = _split_defaults(model)
    row = model.__new__(model)
    vars(row).update(constant_defaults, _state=ModelState(), **values)
    for name, build_default in callable_defaults:
        if name not in values:
            vars(row)[name] = build_default()
    return row


def insert_rows(rows: Sequence[Any], *, unique_fields: Sequence[str] = (), update_fields: Sequence[str] = ()) -> None:
    """Insert `rows`, which are instances of one model, and set their IDs.

    A row that conflicts on `unique_fields` updates the existing row's `update_fields`, or all its other fields if that
    is empty. Unlike `bulk_create`, this supports no `auto_now` or expressions, and foreign key IDs must already be set.
    """
    if not rows:
        return
    database = connections["default"]
    model: Any = type(rows[0])
    adapted_fields, get_values = _build_insert_accessors(model)
    sql_prefix, sql_suffix = _build_insert_sql(model, tuple(unique_fields), tuple(update_fields))
    adapters = [(index, _build_adapter(field, database)) for index, field in adapted_fields.items()]
    column_count = len(get_values(rows[0]))
    for batch in iter_batches(rows, ROWS_PER_INSERT):
        values = [value for row in batch for value in get_values(row)]
        for index, adapt in adapters:
            # Adapt a repeated value once: a column, such as the arrival time, often has one value in all rows.
            previous_value = adapted_value = None
            for offset in range(index, len(values), column_count):
                if values[offset] is not previous_value:
                    previous_value, adapted_value = (
                        values[offset],
                        None if values[offset] is None else adapt(values[offset]),
                    )
                values[offset] = adapted_value
        with database.cursor() as cursor:
            cursor.execute(sql_prefix + _build_placeholders(column_count, len(batch)) + sql_suffix, values)
            for row, (pk,) in zip(batch, cursor.fetchall(), strict=True):
                row.pk, row._state.adding, row._state.db = pk, False, database.alias


def find_rows(
    model: type[ModelT], columns: Sequence[str], keys: Collection[Any], *, for_update: bool = False
) -> list[ModelT]:
    """Return the rows whose `columns` equal any tuple in `keys`. `for_update` locks them like `select_for_update`."""
    database = connections["default"]
    fields, converters = _build_converters(model, database.vendor)
    table, attribute_names = model._meta.db_table, [field.attname for field in fields]
    sql_suffix = (
        f" ORDER BY {table}.id FOR UPDATE OF {table}" if for_update and database.features.has_select_for_update else ""
    )
    rows = []
    for values in _select_by_keys(model, [field.column for field in fields], columns, keys, sql_suffix):
        values = list(values)
        for index, convert, column in converters:
            values[index] = convert(values[index], column, database)
        rows.append(row := build_row(model, **dict(zip(attribute_names, values, strict=True))))
        row._state.adding, row._state.db = False, database.alias
    return rows


def find_ids(model: type[models.Model], columns: Sequence[str], keys: Collection[Any]) -> dict[Any, int]:
    """Return the IDs of the rows that `find_rows` would return, keyed by their value in `columns[0]`."""
    return dict(_select_by_keys(model, [columns[0], "id"], columns, keys))


def find_existing_values(tables: Sequence[type[models.Model]], column: str, values: Collection[str]) -> set[str]:
    """Return the subset of `values` that occurs in `column` of any of `tables`."""
    existing_values: set[str] = set()
    for batch in iter_batches(values, IN_CLAUSE_SIZE // len(tables)):
        placeholders = _build_placeholders(len(batch), 1)
        queries = (f"SELECT {column} FROM {table._meta.db_table} WHERE {column} IN {placeholders}" for table in tables)
        with connections["default"].cursor() as cursor:
            cursor.execute(" UNION ".join(queries), batch * len(tables))
            existing_values.update(value for (value,) in cursor.fetchall())
    return existing_values


def _select_by_keys(
    model: Any, output_columns: list[str], columns: Sequence[str], keys: Collection[Any], sql_suffix: str = ""
) -> Iterator[Any]:
    """Yield the matching rows with one index lookup per key. `IN` on two columns would look up their cross product."""
    table = model._meta.db_table
    sql_prefix = "SELECT " + ", ".join(f'{table}."{column}"' for column in output_columns)
    join_condition = " AND ".join(
        f'{table}."{column}" = lookup.column{number}' for number, column in enumerate(columns, start=1)
    )
    for batch in iter_batches(keys, IN_CLAUSE_SIZE // len(columns)):
        # CROSS JOIN forces SQLite to use the keys as the outer loop.
        tables = f"(VALUES {_build_placeholders(len(columns), len(batch))}) AS lookup CROSS JOIN {table}"
        with connections["default"].cursor() as cursor:
            cursor.execute(
                f"{sql_prefix} FROM {tables} WHERE {join_condition}{sql_suffix}",
                [value for key in batch for value in key],
            )
            rows = cursor.fetchall()
        yield from rows


@cache
def _split_defaults(model: Any) -> tuple[dict[str, Any], list[tuple[str, Callable[[], Any]]]]:
    """Return the constant defaults by attribute name, and the callable defaults, which are called for each row."""
    fields = model._meta.concrete_fields
    callable_fields = [field for field in fields if field.has_default() and callable(field.default)]
    constant_defaults = {field.attname: field.get_default() for field in fields if field not in callable_fields}
    return constant_defaults, [(field.attname, field.get_default) for field in callable_fields]


@cache
def _build_insert_accessors(model: Any) -> tuple[dict[int, Any], Callable[[Any], Any]]:
    """Return the fields that need adaptation, by column index, and a getter for all of a row's values."""
    fields = _get_insert_fields(model)
    adapted_fields = {index: field for index, field in enumerate(fields) if not isinstance(field, _NATIVE_FIELD_TYPES)}
    return adapted_fields, attrgetter(*(field.attname for field in fields))


def _get_insert_fields(model: Any) -> list[Any]:
    return [field for field in model._meta.concrete_fields if not isinstance(field, models.AutoField)]


def _build_adapter(field: Any, database: Any) -> Callable[[Any], Any]:
    if isinstance(field, models.DateTimeField) and database.vendor == "sqlite":
        return lambda timestamp: str(timestamp.astimezone(UTC).replace(tzinfo=None))
    return lambda value: field.get_db_prep_save(value, database)


@cache
def _build_insert_sql(model: Any, unique_fields: tuple[str, ...], update_fields: tuple[str, ...]) -> tuple[str, str]:
    """Return the SQL that precedes the value placeholders, and the SQL that follows them."""
    columns = {field.name: f'"{field.column}"' for field in _get_insert_fields(model)}
    sql_prefix = f"INSERT INTO {model._meta.db_table} ({', '.join(columns.values())}) VALUES "
    sql_suffix = f" RETURNING {model._meta.pk.column}"
    if unique_fields:
        updated_columns = [
            columns[name] for name in update_fields or columns if update_fields or name not in unique_fields
        ]
        assignments = ", ".join(f"{column} = EXCLUDED.{column}" for column in updated_columns)
        conflict_columns = ", ".join(columns[name] for name in unique_fields)
        sql_suffix = f" ON CONFLICT ({conflict_columns}) DO UPDATE SET {assignments}{sql_suffix}"
    return sql_prefix, sql_suffix


@cache
def _build_converters(model: Any, vendor: str) -> tuple[list[Any], list[tuple[int, Any, Any]]]:
    """Return the fields of `model`, and the ORM's (index, converter, column) tuples. `vendor` is only a cache key."""
    database, fields = connections["default"], list(model._meta.concrete_fields)
    return fields, [
        (index, convert, field.cached_col)
        for index, field in enumerate(fields)
        for convert in database.ops.get_db_converters(field.cached_col) + field.get_db_converters(database)
    ]


def _build_placeholders(column_count: int, row_count: int) -> str:
    return ", ".join([f"({', '.join(['%s'] * column_count)})"] * row_count)
