"""Helpers shared by the benchmarks. Run a benchmark from the checkout with `python -m benchmarks.NAME`."""

import importlib.util
import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.install import SHARED_DIRECTORY, Install
from tests.support.servers import Postgres, Redis

MIB = 2**20


class CommandResult(NamedTuple):
    seconds: float
    peak_mib: float
    stdout: str


def require_shared_path(path):
    """Return `path` under the shared data directory. If it is absent, skip the benchmark by exiting with status 0."""
    if not (shared_path := SHARED_DIRECTORY / path).exists():
        print(f"Skipped: {shared_path} is absent.")
        sys.exit(0)
    return shared_path


def parse_args_with_vendors(parser):
    """Add the repeatable `--size` option and parse the arguments. `vendors` defaults to both databases."""
    all_vendors = ["sqlite", "postgresql"]
    parser.add_argument("--size", dest="vendors", action="append", choices=all_vendors)
    options = parser.parse_args()
    options.vendors = options.vendors or all_vendors
    return options


def import_load_generator():
    spec = importlib.util.spec_from_file_location("otlp_load", require_shared_path("tools/otlp_load.py"))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@contextmanager
def create_temporary_install(vendor="sqlite", **settings):
    with tempfile.TemporaryDirectory(prefix="compass-bench-") as home:
        if vendor == "sqlite":
            with Install(home, **settings) as install:
                yield install
            return
        with Postgres() as postgres, Redis() as redis:
            servers = {"DATABASE_URL": postgres.create_database(), "REDIS_URL": redis.build_url()}
            with Install(home, **servers, **settings) as install:
                yield install


def run_measured(install, *arguments, output=None):
    """Run a command and return its wall time, peak memory and stdout. Pass a file as `output` to redirect stdout."""
    with tempfile.TemporaryFile("w+") as stdout_file, tempfile.TemporaryFile("w+") as stderr_file:
        started_at = time.perf_counter()
        process = subprocess.Popen(
            install.build_command(*arguments), env=install.env, stdout=output or stdout_file, stderr=stderr_file
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started_at
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout_file.seek(0), stderr_file.seek(0)
        assert process.returncode == 0, stderr_file.read()
        return CommandResult(seconds, usage.ru_maxrss / 1024, stdout_file.read())


def calculate_percentile(values, fraction):
    return sorted(values)[math.ceil(len(values) * fraction) - 1]


def time_calls_ms(function, repeat_count=30, timeout_seconds=20):
    """Return the duration of each call to `function` in milliseconds, after one warm-up call."""
    function()
    durations, deadline = [], time.perf_counter() + timeout_seconds
    while len(durations) < repeat_count and (not durations or time.perf_counter() < deadline):
        started_at = time.perf_counter()
        function()
        durations.append((time.perf_counter() - started_at) * 1000)
    return durations


def list_process_tree(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def measure_memory_mib(pid):
    """Return the process tree's proportional set size, which counts shared pages once."""
    return sum(process.memory_full_info().pss for process in list_process_tree(pid)) / MIB


def measure_directory_bytes(directory, pattern="*"):
    return sum(
        path.stat().st_size for path in Path(directory).rglob(pattern) if path.is_file() and not path.is_symlink()
    )


def print_table(header, rows):
    """Print a Markdown table, for use in the docs."""

    def format_cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"
        return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)

    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(format_cell, row)) + " |", flush=True)
    print()
