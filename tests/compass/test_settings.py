import re
import runpy
import stat

import pytest

from compass.celery import CompassCelery
from tests.support.install import REPOSITORY_ROOT
from tests.support.polling import wait_until
from tests.support.turns import build_turn_json

SETTINGS_PATH = REPOSITORY_ROOT / "compass" / "settings.py"


@pytest.fixture
def load_settings(monkeypatch):
    def run_settings_module(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return runpy.run_path(SETTINGS_PATH)

    return run_settings_module


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("COMPASS_DAILY_SPEND_CAP", "1,000"),
        ("COMPASS_DAILY_SPEND_CAP", "$20"),
        ("COMPASS_DAILY_SPEND_CAP", "nan"),
        ("COMPASS_DEBOUNCE_SECONDS", "2m"),
        ("COMPASS_LEASE_SECONDS", "0"),
        ("COMPASS_WORKER_THREADS", "-1"),
        ("COMPASS_PRICES", '{"a-model": 3}'),
        ("COMPASS_TIME_ZONE", "Mars/Olympus"),
        ("COMPASS_URL", "compass.example.org"),
        ("DATABASE_URL", "mysql://localhost/compass"),
        ("REDIS_URL", "localhost:6379"),
    ],
)
def test_invalid_setting_exits_with_its_name(load_settings, capsys, name, value):
    with pytest.raises(SystemExit, match="2"):
        load_settings(**{name: value})
    assert capsys.readouterr().err.startswith(name)


@pytest.mark.parametrize(
    ("variable", "value", "setting", "expected"),
    [
        ("COMPASS_DEBOUNCE_SECONDS", "", "COMPASS_DEBOUNCE_SECONDS", 10),
        ("COMPASS_RETRY_SECONDS", " .5\r", "COMPASS_RETRY_SECONDS", 0.5),
        ("COMPASS_SECRET_KEY", "$tarts-with-a-dollar", "SECRET_KEY", "$tarts-with-a-dollar"),
        (
            "COMPASS_ALERT_EMAILS",
            "a@example.org, b@example.org",
            "COMPASS_ALERT_EMAILS",
            ["a@example.org", "b@example.org"],
        ),
        ("COMPASS_TIME_ZONE", "Asia/Tokyo", "TIME_ZONE", "Asia/Tokyo"),
    ],
)
def test_settings_parse_environment_value(load_settings, variable, value, setting, expected):
    assert load_settings(**{variable: value})[setting] == expected


def test_settings_parse_prices_as_json(load_settings):
    assert load_settings(COMPASS_PRICES='{"a-model": [1, 2.5]}')["COMPASS_PRICES"]["a-model"] == (1, 2.5)


@pytest.mark.parametrize("query", ["", "?ssl_ca_certs=/ca.pem"])
def test_rediss_url_requires_certificate(load_settings, settings, query):
    loaded_settings = load_settings(REDIS_URL=f"rediss://localhost/0{query}")
    settings.CELERY_BROKER_URL = loaded_settings["CELERY_BROKER_URL"]
    app = CompassCelery(set_as_current=False, broker_use_ssl=loaded_settings["CELERY_BROKER_USE_SSL"])
    # The connection is lazy, so no server is needed. If the URL has options, redis-py verifies certificates by default.
    assert app.connection_for_write().ssl.get("ssl_cert_reqs", "unset") == ("unset" if query else 2)


def test_settings_doc_lists_every_variable():
    variables = set(re.findall(r'read_(?:string|list|typed_value)\(\s*"(\w+)"', SETTINGS_PATH.read_text()))
    doc_text = (REPOSITORY_ROOT / "docs" / "settings.md").read_text()
    assert set(re.findall(r"^\| `(\w+)`", doc_text, re.MULTILINE)) == variables


def test_serve_ignores_celery_variables_and_creates_owner_only_files(make_install):
    install = make_install(migrated=False, CELERY_BROKER_URL="nowhere://", CELERY_RESULT_BACKEND="nowhere://").start()
    install.send_turns(build_turn_json())
    wait_until(lambda: install.fetch_case_file("c-1")["messages"][1]["why"]["state"] == "explained")
    for name in ("compass.sqlite3", "compass.sqlite3-wal", "secret"):
        assert stat.S_IMODE((install.home / name).stat().st_mode) == 0o600, name
