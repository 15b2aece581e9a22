"""Django's SQLite backend, with table rebuilds that keep a table's triggers and its ID sequence."""

from typing import Any

from django.db.backends.sqlite3 import base, schema


class DatabaseSchemaEditor(schema.DatabaseSchemaEditor):
    def _remake_table(self, model: Any, *args: Any, **kwargs: Any) -> None:
        """Rebuild the table, then restore what Django drops with the old one, in the migration's transaction.

        Without its triggers the search index goes stale. Without its sequence the ID of an erased row is reused.
        """
        table = model._meta.db_table
        with self.connection.cursor() as cursor:
            cursor.execute("SELECT sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = %s", [table])
            triggers = cursor.fetchall()
            last_id = None
            # `sqlmigrate` may run on an empty database, which has no sqlite_sequence.
            if model._meta.auto_field and not self.collect_sql:
                [last_id] = cursor.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = %s", [table]).fetchone()
        super()._remake_table(model, *args, **kwargs)  # type: ignore[misc]
        for (statement,) in triggers:
            self.execute(statement, None)
        if last_id:
            self.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
            self.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, last_id])


class DatabaseWrapper(base.DatabaseWrapper):
    SchemaEditorClass = DatabaseSchemaEditor
