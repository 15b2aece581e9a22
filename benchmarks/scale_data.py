"""Build an install of 10,000 messages, and multiply its rows, for `benchmarks.scale`.

The initial rows are the demo and the airline turns, explained and judged by the real worker. They are then copied in
SQL, because explaining half a million replies would add an hour to each run.
"""

import os
import shutil

import django
import psycopg
from django.apps import apps
from django.db import models

from benchmarks.live import iter_airline_turn_bodies
from tests.support.install import Install
from tests.support.polling import wait_until

TURN_COUNT = 4_800
# Excludes timers that await a retry: one demo reply never gets its trace, so its timer lasts for minutes.
ACTIVE_TIMERS_SQL = "conversations_timer WHERE tries = 0 OR lease_holder <> ''"
COPIED_MODELS = {
    "conversations": ["Conversation", "Message", "Trace"],
    "rationale": ["Grounding", "Mention"],
    "evaluation": ["Verdict", "Snapshot"],
}


def populate_install(install):
    install.serve("demo")
    install.kill()
    install.start()
    bodies, headers = list(iter_airline_turn_bodies(TURN_COUNT)), {"Content-Type": "application/json"}
    for start in range(0, TURN_COUNT, 200):
        body = "[" + ",".join(bodies[start : start + 200]) + "]"
        install.http.post("/api/v1/turns/", content=body, headers=headers).raise_for_status()
    wait_until(
        lambda: install.execute_sql(f"SELECT count(*) FROM {ACTIVE_TIMERS_SQL}") == [(0,)], timeout=900, interval=1
    )


def count_messages(install):
    return install.execute_sql("SELECT count(*) FROM conversations_message")[0][0]


def clone_install(install):
    """Return a new install with the same rows, key and password as `install`, which must be stopped."""
    home = install.home / "copy"
    shutil.copytree(install.home, home, ignore=lambda directory, names: [home.name])
    settings = {name: value for name, value in install.env.items() if name != "COMPASS_HOME"}
    if url := settings.get("DATABASE_URL"):
        server_url, _, name = url.rpartition("/")
        with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}_copy TEMPLATE {name}")
        settings.update(DATABASE_URL=f"{url}_copy", REDIS_URL=settings["REDIS_URL"].removesuffix("/0") + "/1")
    return Install(home, **settings)


def vacuum_database(install):
    """Run VACUUM ANALYZE on PostgreSQL, as autovacuum would have while a real install grew."""
    if url := install.env.get("DATABASE_URL"):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("VACUUM (ANALYZE)")


def multiply_rows_by_ten(install, hours_apart):
    """Add nine copies of each row, `hours_apart` apart. The newest keeps the timestamps; the originals go first."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    copied_models = [apps.get_model(app, name) for app, names in COPIED_MODELS.items() for name in names]
    is_sqlite = "DATABASE_URL" not in install.env
    last_id_by_model = {
        model: install.execute_sql(f"SELECT max({model._meta.pk.column}) FROM {model._meta.db_table}")[0][0]
        for model in copied_models
    }

    def build_shifted_time_sql(column, hours):
        if is_sqlite:
            return f"datetime({column}, '{hours:+} hours') || substr({column}, 20)"
        return f"{column} + interval '{hours} hours'"

    def build_copied_value_sql(copy_number, field):
        column, target = f'"{field.column}"', field
        while target.is_relation:
            target = target.target_field
        if target.primary_key and target.model in last_id_by_model:
            return f"{column} + {copy_number * last_id_by_model[target.model]}"
        if isinstance(field, models.DateTimeField):
            return build_shifted_time_sql(column, copy_number * hours_apart)
        is_unique = field.name == "trace_id" or (field.name, field.model.__name__) == ("external_id", "Conversation")
        return f"{column} || '.{hours_apart}.{copy_number}'" if is_unique else column

    # Checking each copied row's foreign keys would take PostgreSQL longer than copying it.
    disable_constraints_sql = "" if is_sqlite else "SET session_replication_role = replica; "
    for model in copied_models:
        table, fields, pk = model._meta.db_table, model._meta.concrete_fields, model._meta.pk
        if time_columns := [field.column for field in fields if isinstance(field, models.DateTimeField)]:
            assignments = ", ".join(
                f"{column} = {build_shifted_time_sql(column, -9 * hours_apart)}" for column in time_columns
            )
            install.execute_sql(f"UPDATE {table} SET {assignments}")
        columns = ", ".join(f'"{field.column}"' for field in fields)
        source_rows_sql = f"{table} WHERE {pk.column} <= {last_id_by_model[model]} ORDER BY {table}.{pk.column}"
        for copy_number in range(1, 10):
            values = ", ".join(build_copied_value_sql(copy_number, field) for field in fields)
            install.execute_sql(
                f"{disable_constraints_sql}INSERT INTO {table} ({columns}) SELECT {values} FROM {source_rows_sql}"
            )
        if not is_sqlite and not pk.is_relation:
            install.execute_sql(
                f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), (SELECT max(id) FROM {table}))"
            )
    if not is_sqlite:
        install.execute_sql("ANALYZE")
