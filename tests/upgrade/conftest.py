import gzip
import json
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.install import FAST_TIMER_SETTINGS, Install

FORMAT_DIRECTORIES = sorted(Path(__file__).parent.glob("format_*"))


@pytest.fixture(scope="module", params=FORMAT_DIRECTORIES, ids=lambda path: path.name)
def format_directory(request):
    return request.param


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def vendor(request):
    return request.param


@pytest.fixture(scope="module")
def open_release_install(request, tmp_path_factory, format_directory, vendor):
    """Return a context manager for an install of today's code on the release's data, with the release's API key.

    With `source="database"` it has the release's database, not yet migrated. With `source="backup"` it has restored the
    release's backup. `install.recording` holds the release's credentials and responses.
    """

    def read_gzip(name):
        return gzip.decompress((format_directory / name).read_bytes())

    @contextmanager
    def open_install(source="database", **settings):
        recording = json.loads(read_gzip(f"{vendor if source == 'database' else 'sqlite'}.json.gz"))
        settings = {**FAST_TIMER_SETTINGS, "COMPASS_SECRET_KEY": recording["secret_key"], **settings}
        if vendor == "postgresql":
            settings["DATABASE_URL"] = request.getfixturevalue("postgres").create_database()
        with Install(tmp_path_factory.mktemp("home"), **settings) as install:
            if source == "backup":
                install.run("restore", format_directory / "compass.backup")
            elif vendor == "sqlite":
                (install.home / "compass.sqlite3").write_bytes(read_gzip("compass.sqlite3.gz"))
            else:
                with psycopg.connect(settings["DATABASE_URL"]) as connection:
                    connection.execute(read_gzip("postgresql.sql.gz"))
            install.recording = recording
            install.http.headers["Authorization"] = f"Bearer {recording['api_key']}"
            yield install

    return open_install
