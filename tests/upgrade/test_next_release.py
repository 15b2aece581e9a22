"""Ordinary changes of a next release, simulated by adding migrations to a copy of the `conversations` migrations."""

import shutil

import pytest

from tests.support.install import REPOSITORY_ROOT

# Adding a NOT NULL column makes Django rebuild the table on SQLite.
ADD_COLUMN = 'migrations.AddField("message", "priority", models.IntegerField(db_default=7))'
REPLACE_WORD = """migrations.RunPython(lambda apps, editor: apps.get_model("conversations", "Message").objects.filter(
    content__contains="café").update(content="zeppelin", spaced_content=None))"""
CREATE_AGENT = (
    'migrations.RunPython(lambda apps, editor: apps.get_model("conversations", "Agent").objects.create(slug="seeded"))'
)
# On PostgreSQL this leaves a deferred foreign key check on the table that ADD_COLUMN alters.
MOVE_MESSAGE = """migrations.RunSQL(
    "UPDATE conversations_message SET conversation_id = 2, external_id = 'moved' WHERE id = 1")"""
FAIL = "migrations.RunPython(lambda apps, editor: 1 / 0)"
MIGRATION_SOURCE = """from django.db import migrations, models

class Migration(migrations.Migration):
    dependencies = [("conversations", "{previous_name}")]
    operations = [{operation}]
"""
SETTINGS_SOURCE = 'from compass.settings import *\nMIGRATION_MODULES = {"conversations": "next_migrations"}\n'
MESSAGES_QUERY = "SELECT id, content FROM conversations_message ORDER BY id"
MIGRATIONS_QUERY = "SELECT app, name FROM django_migrations ORDER BY id"
SEARCH_QUERIES = {
    "sqlite": "SELECT count(*) FROM message_words WHERE message_words MATCH '{}'",
    "postgresql": "SELECT count(*) FROM conversations_message WHERE words @@ '{}'",
}


def build_next_release(install, *operations):
    """Add one migration for each of `operations`, and return a function that runs a command with them."""
    package = install.home / "next_release" / "next_migrations"
    shutil.copytree(REPOSITORY_ROOT / "conversations" / "migrations", package)
    (package.parent / "next_settings.py").write_text(SETTINGS_SOURCE)
    for index, operation in enumerate(operations):
        previous_name = max(path.stem for path in package.glob("[0-9]*.py"))
        source = MIGRATION_SOURCE.format(previous_name=previous_name, operation=operation)
        (package / f"{9000 + index}_next.py").write_text(source)

    def run_command(*arguments, **options):
        return install.run(*arguments, "--settings", "next_settings", "--pythonpath", package.parent, **options)

    return run_command


def test_new_install_runs_data_migration(make_install):
    install = make_install(migrated=False)
    build_next_release(install, CREATE_AGENT)("verify_scorecards")
    assert install.execute_sql("SELECT slug FROM conversations_agent") == [("seeded",)]


class TestCommandBeforeServe:
    @pytest.fixture(scope="class")
    @classmethod
    def install(cls, open_release_install):
        with open_release_install() as install:
            build_next_release(install, ADD_COLUMN, REPLACE_WORD)("verify_scorecards")
            yield install

    def test_command_applies_pending_migrations(self, install):
        assert install.execute_sql("SELECT DISTINCT priority FROM conversations_message") == [(7,)]

    def test_search_index_follows_update_after_table_rebuild(self, install, vendor):
        assert install.execute_sql(SEARCH_QUERIES[vendor].format("zeppelin")) == [(1,)]
        assert install.execute_sql(SEARCH_QUERIES[vendor].format("cafe")) == [(0,)]

    @pytest.mark.parametrize("command", ["verify_scorecards", "migrate"])
    def test_earlier_release_refuses_migrated_database(self, install, command):
        process = install.run(command, check=False)
        assert process.returncode == 1
        assert "newer release of Compass (unknown migrations: conversations.9000_next" in process.stderr


class TestSqliteTableRebuild:
    TRIGGERS_QUERY = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' ORDER BY name"
    STATISTICS_QUERY = "SELECT * FROM sqlite_stat1 WHERE tbl = 'conversations_message' ORDER BY idx"
    SEQUENCE_QUERY = "SELECT seq FROM sqlite_sequence WHERE name = 'conversations_message'"

    @pytest.mark.parametrize(
        "query", [TRIGGERS_QUERY, STATISTICS_QUERY, SEQUENCE_QUERY], ids=["triggers", "statistics", "sequence"]
    )
    def test_rebuild_preserves_table_metadata(self, make_install, query):
        install = make_install()
        install.execute_sql("DELETE FROM sqlite_sequence WHERE name = 'conversations_message'")
        install.execute_sql("INSERT INTO sqlite_sequence VALUES ('conversations_message', 500)")
        expected = install.execute_sql(query)
        build_next_release(install, ADD_COLUMN)("migrate")
        assert install.execute_sql(query) == expected != []


def test_backup_leaves_migrations_pending_and_restores_after_them(open_release_install):
    with open_release_install() as install:
        messages, migrations = install.execute_sql(MESSAGES_QUERY), install.execute_sql(MIGRATIONS_QUERY)
        run_command = build_next_release(install, MOVE_MESSAGE, ADD_COLUMN)
        run_command("backup", install.home / "backup")
        assert install.execute_sql(MIGRATIONS_QUERY) == migrations

        run_command("migrate")
        install.execute_sql("UPDATE conversations_message SET content = 'changed', priority = 1")
        run_command("restore", install.home / "backup", "--replace")
        assert install.execute_sql(MESSAGES_QUERY) == messages
        assert install.execute_sql("SELECT DISTINCT priority FROM conversations_message") == [(7,)]


def test_restore_with_failing_migration_changes_nothing(open_release_install, format_directory, vendor):
    with open_release_install() as install:
        install.run("migrate")
        install.execute_sql("UPDATE conversations_message SET content = 'zeppelin' WHERE id = 1")
        messages, migrations = install.execute_sql(MESSAGES_QUERY), install.execute_sql(MIGRATIONS_QUERY)
        run_command = build_next_release(install, FAIL)
        process = run_command("restore", format_directory / "compass.backup", "--replace", check=False)
        assert "migration conversations.9000_next failed: ZeroDivisionError" in process.stderr
        assert install.execute_sql(MESSAGES_QUERY) == messages
        assert install.execute_sql(MIGRATIONS_QUERY) == migrations
        assert install.execute_sql(SEARCH_QUERIES[vendor].format("zeppelin")) == [(1,)]


def test_restore_keeps_dependent_postgresql_view(make_install, format_directory):
    install = make_install("postgresql")
    install.execute_sql("CREATE VIEW agent_report AS SELECT slug FROM conversations_agent")
    process = install.run("restore", format_directory / "compass.backup", check=False)
    assert "view agent_report depends on table conversations_agent" in process.stderr
    assert install.execute_sql("SELECT * FROM agent_report") == []
