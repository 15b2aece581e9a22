import subprocess
import sys

from django.core.management import call_command

from tests.support.install import REPOSITORY_ROOT

CRITERION_COUNT_QUERY = "SELECT count(*) FROM evaluation_criterion WHERE slug = 'tool-loop'"


def test_models_have_no_changes_without_migration(db):
    call_command("makemigrations", "--check", "--dry-run")


def test_wsgi_import_migrates_new_database(make_install, database_vendor):
    install = make_install(database_vendor, migrated=False)
    subprocess.run([sys.executable, "-c", "import compass.wsgi"], env=install.env, cwd=REPOSITORY_ROOT, check=True)
    assert install.execute_sql(CRITERION_COUNT_QUERY) == [(1,)]


def test_serve_installs_missing_default_criterion_without_pending_migration(make_install):
    install = make_install()
    install.execute_sql("DELETE FROM evaluation_criterion WHERE slug = 'tool-loop'")
    install.serve()
    assert install.execute_sql(CRITERION_COUNT_QUERY) == [(1,)]
