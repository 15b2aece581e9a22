"""A Compass installation in subprocesses, controlled through its commands and HTTP."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx2
import psycopg

from tests.support.polling import find_free_port, wait_until

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
SHARED_DIRECTORY = REPOSITORY_ROOT.parent / "shared"
TIMER_COUNT_SQL = "SELECT count(*) FROM conversations_timer"


class Install:
    """`settings` are environment variables. Pass DATABASE_URL and REDIS_URL to use PostgreSQL and Redis."""

    def __init__(self, home, **settings):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.log_path = self.home / "output.log"
        self.log_path.touch()
        excluded_prefixes = ("COMPASS_", "DATABASE_URL", "REDIS_URL", "DJANGO_")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)}
        self.env = {**inherited, "COMPASS_HOME": str(home), **{name: str(value) for name, value in settings.items()}}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # Otherwise every subprocess recompiles the project.
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx2.Client(base_url=self.url, timeout=60, trust_env=False)
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *args):
        self.kill()
        self.http.close()

    def run(self, *arguments, check=True, **options):
        result = subprocess.run(self.build_command(*arguments), env=self.env, capture_output=True, text=True, **options)
        assert not check or result.returncode == 0, result.stderr
        return result

    def run_json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def build_command(self, *arguments):
        return [sys.executable, str(REPOSITORY_ROOT / "manage.py"), *map(str, arguments)]

    def spawn(self, *arguments):
        with self.log_path.open("a") as log:
            self.processes.append(
                subprocess.Popen(self.build_command(*arguments), env=self.env, stdout=log, stderr=log)
            )
        return self.processes[-1]

    def serve(self, command="serve", port=None, arguments=()):
        port = port or self.port
        process = self.spawn(command, "--port", port, *arguments)

        def is_healthy():
            assert process.poll() is None, self.log
            try:
                return self.http.get(f"http://127.0.0.1:{port}/healthz").status_code == 200
            except httpx2.TransportError:
                return False

        wait_until(is_healthy, timeout=120)
        return process

    def start(self):
        """Start `serve`, and a worker if REDIS_URL is set. Authorize `self.http` with an admin key."""
        self.serve()
        if "REDIS_URL" in self.env:
            self.spawn("worker")
        if "Authorization" not in self.http.headers:
            self.key = self.run("create_api_key", "tests", "--scope", "admin").stdout.strip()
            self.http.headers["Authorization"] = f"Bearer {self.key}"
        return self

    def sign_in(self):
        """Log `self.http` in as the first admin, so that it can request pages and post forms."""
        self.http.get("/admin/login/")
        form = {"username": "admin", "password": self.password, "csrfmiddlewaretoken": self.http.cookies["csrftoken"]}
        assert self.http.post("/admin/login/", data=form).status_code == 302
        self.http.headers["X-CSRFToken"] = self.http.cookies["csrftoken"]

    def kill(self):
        while self.processes:
            process = self.processes.pop()
            process.kill()
            process.wait()

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def password(self):
        return re.findall(r"Password: (\S+)", self.log)[-1]

    def execute_sql(self, query):
        url = self.env.get("DATABASE_URL")
        database = psycopg.connect(url) if url else sqlite3.connect(self.home / "compass.sqlite3", timeout=30)
        with closing(database), database:
            cursor = database.execute(query)
            return cursor.fetchall() if cursor.description else []

    def wait_until_settled(self, **polling_options):
        wait_until(lambda: self.execute_sql(TIMER_COUNT_SQL) == [(0,)], **polling_options)

    def send_turns(self, turns):
        response = self.http.post("/api/v1/turns/", json=turns)
        assert response.status_code == 201, response.text
        return response.json()

    def fetch_case_file(self, external_id):
        [conversation] = self.http.get("/api/v1/conversations/", params={"external_id": external_id}).json()["results"]
        return self.http.get(f"/api/v1/conversations/{conversation['id']}/").json()


FAST_TIMER_SETTINGS = {
    "COMPASS_DEBOUNCE_SECONDS": 0.3,
    "COMPASS_DEBOUNCE_MAX_SECONDS": 2,
    "COMPASS_RETRY_SECONDS": 0.2,
    "COMPASS_LEASE_SECONDS": 3,
}
