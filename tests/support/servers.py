"""Temporary PostgreSQL and Redis servers on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from uuid import uuid4

import psycopg

from tests.support.polling import find_free_port, is_listening, wait_until


def find_postgres_bin_directory():
    candidates = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(path).resolve().parent for path in candidates if path), None)


class _Server:
    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="compass-server-"))
        self.port = find_free_port()
        self.prepare()
        self.start()
        return self

    def __exit__(self, *args):
        self.stop()
        shutil.rmtree(self.directory, ignore_errors=True)

    def prepare(self):
        pass

    def stop(self):
        self.process.send_signal(self.STOP_SIGNAL)
        self.process.wait()


class Postgres(_Server):
    # An immediate shutdown: the next start recovers as after a crash.
    STOP_SIGNAL = signal.SIGQUIT

    def prepare(self):
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.directory, self.user)
        self._run("initdb", "-U", "compass", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync").wait()

    def start(self):
        self.process = self._run("postgres", "-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-N", "200")
        wait_until(self._accepts_connections)

    def build_url(self, database="postgres"):
        return f"postgres://compass@127.0.0.1:{self.port}/{database}"

    def create_database(self, template="template1"):
        name = f"compass_{uuid4().hex}"
        with psycopg.connect(self.build_url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.build_url(name)

    def _accepts_connections(self):
        try:
            psycopg.connect(self.build_url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def _run(self, program, *arguments):
        command = [find_postgres_bin_directory() / program, "-D", self.directory / "data", *arguments]
        devnull = subprocess.DEVNULL
        return subprocess.Popen(command, user=self.user, cwd=self.directory, stdout=devnull, stderr=devnull)


class Redis(_Server):
    STOP_SIGNAL = signal.SIGKILL

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, cwd=self.directory, stdout=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port))

    def build_url(self):
        return f"redis://127.0.0.1:{self.port}/0"
