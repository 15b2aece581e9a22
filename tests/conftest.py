import gc
import os
import shutil
from collections import Counter
from contextlib import ExitStack

import pytest
from django.conf import settings as django_settings
from django.core.cache import cache
from django.db import connections
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings
from rest_framework.test import APIClient

from conversations.auth.api_keys import create_api_key
from conversations.models import Agent
from tests.support import browser
from tests.support.claude import ScriptedClaude
from tests.support.dependencies import require_program
from tests.support.install import FAST_TIMER_SETTINGS, SHARED_DIRECTORY, Install
from tests.support.servers import Postgres, Redis, find_postgres_bin_directory

# Thousands of collected tests stay alive, and the default threshold rescans them too often.
gc.set_threshold(50_000)

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres():
    require_program(find_postgres_bin_directory(), "PostgreSQL")
    with Postgres() as server:
        yield server


@pytest.fixture
def redis():
    require_program(shutil.which("redis-server"), "Redis")
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    """Point Django's test database at a temporary PostgreSQL server if TEST_DATABASE=postgresql."""
    if os.environ.get("TEST_DATABASE") == "postgresql":
        port = request.getfixturevalue("postgres").port
        database = django_settings.DATABASES["default"]
        database.update(ENGINE="django.db.backends.postgresql", NAME="postgres", OPTIONS={}, CONN_MAX_AGE=0)
        database.update(USER="compass", HOST="127.0.0.1", PORT=port, TEST={**database["TEST"], "NAME": "test"})
        connections["default"] = connections.create_connection("default")


def pytest_collection_modifyitems(config, items):
    if os.environ.get("TEST_DATABASE") == "postgresql":
        database_fixtures = {"db", "transactional_db", "live_server"}
        items[:] = [
            item for item in items if database_fixtures & set(item.fixturenames) or item.get_closest_marker("django_db")
        ]
        items[:] = [item for item in items if not item.get_closest_marker("sqlite_only")]


@pytest.fixture
def claude(settings):
    """Yield a scripted model server that this process uses. Pass `**claude.settings` to an install."""
    with ScriptedClaude() as server:
        for name, value in server.settings.items():
            setattr(settings, name, value)
        yield server


@pytest.fixture
def key_client(db):
    """Return a factory of API clients with a new key: `key_client("read", agent="leasing")`."""

    def create_client(*scopes, agent=None):
        agent_row = Agent.objects.get_or_create(slug=agent)[0] if agent else None
        return APIClient(HTTP_AUTHORIZATION=f"Bearer {create_api_key('tests', scopes, agent_row)}")

    return create_client


@pytest.fixture
def api(key_client):
    return key_client("admin")


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    """Return the path of a migrated SQLite database. Copying it is faster than migrating each install."""
    with Install(tmp_path_factory.mktemp("template")) as install:
        install.run("migrate")
        install.execute_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return install.home / "compass.sqlite3"


@pytest.fixture(scope="session")
def postgresql_template(tmp_path_factory, postgres):
    """Return the name of a migrated PostgreSQL database."""
    database_url = postgres.create_database()
    with Install(tmp_path_factory.mktemp("template"), DATABASE_URL=database_url) as install:
        install.run("migrate")
    return database_url.rpartition("/")[2]


@pytest.fixture
def make_install(request, tmp_path):
    """Yield a factory of unstarted installs with fast timers: `make_install("postgresql", SETTING=...).start()`.

    Its database is a copy of a migrated template. With `migrated=False` it has no tables.
    """
    with ExitStack() as stack:

        def create_install(database_vendor="sqlite", name="home", *, migrated=True, **settings):
            if database_vendor == "postgresql":
                template = request.getfixturevalue("postgresql_template") if migrated else "template1"
                settings["DATABASE_URL"] = request.getfixturevalue("postgres").create_database(template)
                settings["REDIS_URL"] = request.getfixturevalue("redis").build_url()
            install = stack.enter_context(Install(tmp_path / name, **{**FAST_TIMER_SETTINGS, **settings}))
            database_path = install.home / "compass.sqlite3"
            if migrated and "DATABASE_URL" not in settings and not database_path.exists():
                shutil.copy(request.getfixturevalue("sqlite_template"), database_path)
            return install

        yield create_install


@pytest.fixture(params=["sqlite", "postgresql"])
def database_vendor(request):
    return request.param


@pytest.fixture
def page():
    require_program(browser.find_chromium(), "Chromium")
    with browser.open_page() as browser_page:
        yield browser_page


@pytest.fixture(scope="session")
def shared_data():
    if not (SHARED_DIRECTORY / "data").is_dir():
        pytest.skip("the public data directory ../shared/data is absent")
    return SHARED_DIRECTORY / "data"


@pytest.fixture(autouse=True)
def _reset_process_caches(monkeypatch):
    """Reset cached figures and unflushed counters, which would outlive a test's database."""
    monkeypatch.setattr("conversations.caching.CACHE_THRESHOLD_SECONDS", float("inf"))
    monkeypatch.setattr("conversations.counters._pending_counts", Counter())


@pytest.fixture(autouse=True)
def _clear_rate_limits():
    cache.clear()
