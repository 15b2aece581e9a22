"""Run each server on its default SQLite database, on loopback, with telemetry off. Every read verifies its result."""

import os
import signal
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import httpx2

from benchmarks.measurement import list_process_tree
from tests.support.install import TIMER_COUNT_SQL
from tests.support.polling import find_free_port, wait_until


class Server:
    health_path = "/healthz"
    headers = {}

    def __init__(self, environment_directory):
        self.bin = environment_directory / "bin"

    def __enter__(self):
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="compass-bench-")
        self.directory, self.port = Path(self._temporary_directory.name), find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {"PATH": str(self.bin), "HOME": str(self.directory), **self.build_settings()}
        self.http = httpx2.Client(base_url=self.url, timeout=120, trust_env=False)
        self.start()
        self.prepare()
        self.http.headers.update(self.headers)
        return self

    def __exit__(self, *args):
        self.stop()
        self.http.close()
        self._temporary_directory.cleanup()

    def start(self):
        started_at, devnull = time.perf_counter(), subprocess.DEVNULL
        self.process = subprocess.Popen(
            self.build_command(),
            env=self.env,
            cwd=self.directory,
            stdout=devnull,
            stderr=devnull,
            start_new_session=True,
        )
        wait_until(self._is_healthy, timeout=300, interval=0.02)
        self.start_seconds = time.perf_counter() - started_at

    def stop(self):
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def prepare(self):
        pass

    def wait_until_idle(self):
        def measure_cpu_seconds():
            return sum(sum(process.cpu_times()[:2]) for process in list_process_tree(self.process.pid))

        def is_idle():
            initial_cpu_seconds = measure_cpu_seconds()
            time.sleep(2)
            return measure_cpu_seconds() - initial_cpu_seconds < 0.2

        wait_until(is_idle, timeout=300)

    def wait_until_settled(self):
        """Wait until all background work that follows intake is stored."""

    def build_conversation_reader(self, conversation):
        return lambda: self.read_full_conversation(conversation)

    def execute_sql(self, query):
        with closing(sqlite3.connect(self.directory / self.database, timeout=60)) as database:
            return database.execute(query).fetchall()

    def measure_stored_bytes(self):
        return self.execute_sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0]

    def _is_healthy(self):
        assert self.process.poll() is None, f"{self.name} did not start"
        try:
            return self.http.get(self.health_path).status_code == 200
        except httpx2.TransportError:
            return False

    def get(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def post(self, path, body):
        return self.http.post(path, json=body).raise_for_status().json()


class Compass(Server):
    name, environment, database = "Compass", "compass", "compass.sqlite3"

    def build_settings(self):
        return {"COMPASS_HOME": str(self.directory)}

    def build_command(self):
        return [self.bin / "compass", "serve", "--port", str(self.port)]

    def prepare(self):
        command = [self.bin / "compass", "create_api_key", "bench", "--scope", "ingest", "read"]
        key = subprocess.check_output(command, env=self.env, text=True).strip()
        self.headers = {"Authorization": f"Bearer {key}"}

    def is_readable(self, turn_count, span_count):
        return self.execute_sql("SELECT count(*) FROM conversations_message")[0][0] >= 2 * turn_count

    def wait_until_settled(self):
        wait_until(lambda: self.execute_sql(TIMER_COUNT_SQL) == [(0,)], timeout=900, interval=0.5)

    def list_newest(self):
        assert len(self.get("/api/v1/conversations/")["results"]) == 50

    def build_conversation_reader(self, conversation):
        """Return a function that reads the case file, with messages, Whys and verdicts but only payload previews."""
        [summary] = self.get("/api/v1/conversations/", external_id=conversation)["results"]
        return lambda: sum(
            len(trace["steps"]) for trace in self.get(f"/api/v1/conversations/{summary['id']}/")["traces"]
        )

    def read_full_conversation(self, conversation):
        [summary] = self.get("/api/v1/conversations/", external_id=conversation)["results"]
        return sum(len(trace["steps"]) for trace in self.get("/api/v1/traces/", conversation=summary["id"])["results"])

    def search_word(self, word):
        assert len(self.get("/api/v1/conversations/", search=word)["results"]) == 1


class CompassWithoutDebounce(Compass):
    """Counts a turn as readable only once it is explained and judged."""

    def build_settings(self):
        return {**super().build_settings(), "COMPASS_DEBOUNCE_SECONDS": "0"}

    def is_readable(self, turn_count, span_count):
        return super().is_readable(turn_count, span_count) and self.execute_sql(TIMER_COUNT_SQL) == [(0,)]


class MLflow(Server):
    name, environment, database = "MLflow", "mlflow", "mlflow.db"
    health_path = "/health"
    headers = {"x-mlflow-experiment-id": "0"}
    options = []

    def build_settings(self):
        return {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1", "MLFLOW_MODEL_CATALOG_URI": ""}

    def build_command(self):
        store = f"sqlite:///{self.directory / self.database}"
        address = ["--host", "127.0.0.1", "--port", str(self.port)]
        return [self.bin / "mlflow", "server", "--backend-store-uri", store, *address, *self.options]

    def is_readable(self, turn_count, span_count):
        return self.execute_sql("SELECT count(*) FROM spans")[0][0] >= span_count

    def wait_until_settled(self):
        # Without planner statistics, MLflow's search is hundreds of times slower.
        self.execute_sql("ANALYZE")

    def _search_traces(self, condition=""):
        location = {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": "0"}}
        body = {"locations": [location], "max_results": 50, "filter": condition}
        return self.post("/api/3.0/mlflow/traces/search", body)["traces"]

    def list_newest(self):
        assert len(self._search_traces()) == 50

    def read_full_conversation(self, conversation):
        trace_ids = [
            trace["trace_id"] for trace in self._search_traces(f"metadata.`mlflow.trace.session` = '{conversation}'")
        ]
        return sum(
            len(trace["spans"]) for trace in self.get("/api/3.0/mlflow/traces/batchGet", trace_ids=trace_ids)["traces"]
        )

    def search_word(self, word):
        assert len(self._search_traces(f"trace.text LIKE '%{word}%'")) == 1


class SmallMLflow(MLflow):
    name = "MLflow, one worker"
    options = ["--workers", "1"]

    def build_settings(self):
        return {**super().build_settings(), "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


class Phoenix(Server):
    name, environment, database = "Phoenix", "phoenix", "phoenix.db"

    def build_settings(self):
        return {
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(self.port),
            "PHOENIX_GRPC_PORT": str(find_free_port()),
            "PHOENIX_WORKING_DIR": str(self.directory),
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
            "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
            "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
            "FASTMCP_CHECK_FOR_UPDATES": "off",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def build_command(self):
        return [self.bin / "phoenix", "serve"]

    def is_readable(self, turn_count, span_count):
        return self.execute_sql("SELECT count(*) FROM spans")[0][0] >= span_count

    def list_newest(self):
        """List traces, which Phoenix does faster than listing sessions."""
        assert len(self.get("/v1/projects/default/traces", limit=50)["data"]) == 50

    def read_full_conversation(self, conversation):
        traces = self.get("/v1/projects/default/traces", session_identifier=conversation)["data"]
        return len(self.get("/v1/projects/default/spans", trace_id=[trace["trace_id"] for trace in traces])["data"])

    def search_word(self, word):
        spans_query = (
            f"""spans(first: 50, filterCondition: "'{word}' in input.value") {{ edges {{ node {{ id }} }} }}"""
        )
        response = self.post("/graphql", {"query": f"{{ projects {{ edges {{ node {{ {spans_query} }} }} }} }}"})
        assert sum(len(project["node"]["spans"]["edges"]) for project in response["data"]["projects"]["edges"]) == 1
