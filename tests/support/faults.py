"""Fault injection: sends turns with retries while Compass and its dependencies fail, then checks for data loss."""

import itertools
import json
import random
import resource
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from uuid import uuid4

import httpx2
import psycopg
import redis

from tests.support import spans
from tests.support.claude import ScriptedClaude, build_error_response, build_grounded_response, build_model_response
from tests.support.install import Install
from tests.support.polling import find_free_port, wait_until
from tests.support.servers import Postgres, Redis
from tests.support.turns import build_turn_json

TURNS_PER_CONVERSATION, CONVERSATIONS_PER_REQUEST, SENDER_COUNT = 4, 5, 4
MODEL_DELAY_SECONDS = 0.1
# A process needs seconds of CPU time to start, which on a saturated machine takes minutes.
STARTUP_TIMEOUT_SECONDS = 600
SETTINGS = {
    "COMPASS_DEBOUNCE_SECONDS": 0.5,
    "COMPASS_DEBOUNCE_MAX_SECONDS": 2,
    "COMPASS_RETRY_SECONDS": 0.3,
    "COMPASS_LEASE_SECONDS": 4,
    "COMPASS_MODEL_TIMEOUT_SECONDS": 2,
    "COMPASS_DAILY_SPEND_CAP": 10_000,
    "PYTHONFAULTHANDLER": 1,  # SIGABRT then logs the stack of every thread.
}
LOG_TAIL_LENGTH = 30_000
TIMER_COUNTS_SQL = """
    SELECT consumer, is_held, lease_holder <> '', tries, reason, count(*), min(due_at)
    FROM conversations_timer GROUP BY 1, 2, 3, 4, 5
"""
JUDGE_CRITERION = {
    "agent": "leasing",
    "slug": "judged",
    "name": "Judged",
    "instruction": "It is polite.",
    "sample_rate": 0.25,
}
# A trigger logs every write of rationale_at, since a second write would overwrite the first.
STAMP_TRIGGER_SQL = {
    "sqlite": [
        """CREATE TRIGGER note_stamp AFTER UPDATE OF rationale_at ON conversations_message
        WHEN new.rationale_at IS NOT NULL BEGIN INSERT INTO stamps VALUES (new.id); END"""
    ],
    "postgresql": [
        """CREATE FUNCTION note_stamp() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO stamps VALUES (new.id); RETURN NULL; END'""",
        """CREATE TRIGGER note_stamp AFTER UPDATE OF rationale_at ON conversations_message
        FOR EACH ROW WHEN (new.rationale_at IS NOT NULL) EXECUTE FUNCTION note_stamp()""",
    ],
}


def build_valid_response(request):
    """Return a valid model response. Each judgment has a unique reason, so a duplicate is stored as its own row."""
    if "quotes" not in request["output_config"]["format"]["schema"]["properties"]:
        return build_grounded_response(request)
    reply = json.loads(request["messages"][0]["content"])["record"][-1]
    quotes = [{"id": reply["id"], "text": reply["text"]}]
    return build_model_response({"quotes": quotes, "reason": f"Judgment {uuid4().hex}.", "verdict": "pass"})


class FaultRun(ExitStack):
    def __init__(self, database_vendor, turn_count, pause):
        super().__init__()
        self.database_vendor, self.pause, self.rng = database_vendor, pause, random.Random(1)
        self.groups = range(turn_count // (TURNS_PER_CONVERSATION * CONVERSATIONS_PER_REQUEST))
        self.acknowledged, self.status_counts, self.faults = [], Counter(), Counter()
        self.max_connections = 0

    def start(self, **settings):
        self.claude = self.enter_context(ScriptedClaude())
        self.claude.respond, self.claude.delay = build_valid_response, MODEL_DELAY_SECONDS
        settings = SETTINGS | self.claude.settings | settings
        if self.database_vendor == "postgresql":
            self.postgres, self.redis = self.enter_context(Postgres()), self.enter_context(Redis())
            settings |= {"DATABASE_URL": self.postgres.create_database(), "REDIS_URL": self.redis.build_url()}
        home = self.enter_context(tempfile.TemporaryDirectory(prefix="compass-faults-"))
        self.install = install = self.enter_context(Install(home, **settings))
        self.ports = [install.port, find_free_port()] if self.database_vendor == "postgresql" else [install.port]
        # Start all processes concurrently, so that they also race to migrate.
        self.web_processes = [install.spawn("serve", "--port", port) for port in self.ports]
        self.workers = [install.spawn("worker") for _ in self.ports if self.database_vendor == "postgresql"]
        key = install.run("create_api_key", "faults", "--scope", "admin").stdout.strip()
        install.http.headers["Authorization"] = f"Bearer {key}"
        for statement in ["CREATE TABLE stamps (message_id bigint)", *STAMP_TRIGGER_SQL[self.database_vendor]]:
            install.execute_sql(statement)
        self.wait_until_healthy()
        assert self.send_request("POST", "/api/v1/criteria/", JUDGE_CRITERION) == 201

    def wait_until_healthy(self):
        for port in self.ports:
            wait_until(
                lambda port=port: self.send_request("GET", "/healthz", port=port) == 200, STARTUP_TIMEOUT_SECONDS
            )

    def wait_for_ready_worker(self):
        """Block while every worker is still starting, so that a later timeout means that a running worker stalled."""

        def has_ready_worker():
            processes, log = self.workers or self.web_processes, self.install.log
            assert all(process.poll() is None for process in processes), f"a worker exited\n{log[-3000:]}"
            return any(f"Worker pid={process.pid} is ready" in log for process in processes)

        wait_until(has_ready_worker, STARTUP_TIMEOUT_SECONDS, interval=0.2)

    def send_request(self, method, path, body=None, port=None):
        url = f"http://127.0.0.1:{port or self.rng.choice(self.ports)}{path}"
        try:
            return self.install.http.request(method, url, json=body).status_code
        except httpx2.TransportError:
            return "no answer"

    def send_group(self, group):
        """Send one group of conversations, turn by turn. Every fourth group is sent as OTLP spans."""
        for number in range(TURNS_PER_CONVERSATION):
            names = [f"c-{group}-{offset}" for offset in range(CONVERSATIONS_PER_REQUEST)]
            if group % 4 == 3:
                traces = [f"f{group:015x}{offset:08x}{number:08x}" for offset in range(len(names))]
                turn_spans = [
                    spans.build_turn_spans(trace, name, 10 * number) for trace, name in zip(traces, names, strict=True)
                ]
                path, body = "/v1/traces", spans.build_export_request(itertools.chain(*turn_spans))
            else:
                path, body = "/api/v1/turns/", [build_turn_json(number, name) for name in names]
                traces = [turn["trace"]["trace_id"] for turn in body]
            self.send_permits.acquire()
            while not self.stopped and (status := self.send_request("POST", path, body)) not in (200, 201):
                self.status_counts[status] += 1
                assert status in ("no answer", 503), f"{path} answered {status}\n{self.install.log[-3000:]}"
                time.sleep(0.2)
            if self.stopped:
                return
            self.status_counts[status] += 1
            self.acknowledged += traces

    def send_under_faults(self, rounds):
        """Inject each fault `rounds` times during a model call, with requests sent before, at and during the fault."""
        faults = [self.kill_web, self.delay_model, self.fail_model]
        if self.database_vendor == "postgresql":
            faults += [self.kill_worker, self.restart_redis, self.flush_redis, self.restart_postgresql]
        else:
            faults += [self.fill_disk]
        fault_sequence = [fault for _ in range(rounds) for fault in self.rng.sample(faults, len(faults))]
        request_count, phase_count = len(self.groups) * TURNS_PER_CONVERSATION, 3 * len(fault_sequence)
        assert request_count >= phase_count, f"{request_count} requests cannot fill {phase_count} fault phases"
        phase_request_counts = iter([(request_count + phase) // phase_count for phase in range(phase_count)])
        self.send_permits, self.stopped = threading.Semaphore(0), False
        with ThreadPoolExecutor(SENDER_COUNT) as senders:
            self.sender_futures = [senders.submit(self.send_group, group) for group in self.groups]
            try:
                for fault in fault_sequence:
                    self.wait_for_ready_worker()
                    with self.wait_for_increase(lambda: len(self.claude.requests)):
                        self.send_permits.release(next(phase_request_counts))
                    self.count_connections()
                    self.send_permits.release(next(phase_request_counts))
                    time.sleep(self.rng.uniform(0, MODEL_DELAY_SECONDS))
                    with fault():
                        self.send_permits.release(next(phase_request_counts))
                    self.faults[fault.__name__.replace("_", " ")] += 1
                for future in self.sender_futures:
                    future.result()
            finally:
                self.stopped = True
                self.send_permits.release(request_count)

    @contextmanager
    def wait_for_increase(self, count):
        """Block on exit until `count()` has increased, which shows that the fault took effect."""
        before = count()
        yield
        try:
            wait_until(lambda: count() > before, 120, 0.01)
        except TimeoutError:
            # A sender's exception is more informative than the timeout.
            for future in filter(Future.done, self.sender_futures):
                future.result()
            raise

    @contextmanager
    def kill_web(self):
        index = self.rng.randrange(len(self.web_processes))
        self.web_processes[index].kill()
        self.web_processes[index].wait()
        yield
        self.web_processes[index] = self.install.spawn("serve", "--port", self.ports[index])
        self.wait_until_healthy()

    @contextmanager
    def kill_worker(self):
        self.workers.pop(0).kill()
        yield
        self.workers.append(self.install.spawn("worker"))

    @contextmanager
    def restart_redis(self):
        """Stop Redis, require that intake continues, then restart it."""
        self.redis.stop()
        with self.wait_for_increase(lambda: len(self.acknowledged)):
            yield
        time.sleep(self.pause / 2)
        self.redis.start()

    @contextmanager
    def restart_postgresql(self):
        self.postgres.stop()
        yield
        time.sleep(self.pause / 2)
        self.postgres.start()

    @contextmanager
    def flush_redis(self):
        with self.wait_for_increase(lambda: len(self.acknowledged)):
            yield
        with redis.Redis.from_url(self.redis.build_url()) as client:
            client.flushall()

    @contextmanager
    def delay_model(self):
        self.claude.delay = SETTINGS["COMPASS_MODEL_TIMEOUT_SECONDS"] * self.rng.choice([0.7, 1.3])
        with self.wait_for_increase(lambda: len(self.claude.requests)):
            yield
        time.sleep(self.pause)
        self.claude.delay = MODEL_DELAY_SECONDS

    @contextmanager
    def fail_model(self):
        bad_responses = [
            build_error_response(500),
            build_error_response(529),
            build_error_response(429, {"retry-after": 1}),
            build_model_response("Let me think."),
        ]
        self.claude.respond = lambda body: self.rng.choice(bad_responses)
        with self.wait_for_increase(lambda: len(self.claude.requests)):
            yield
        time.sleep(self.pause / 2)
        self.claude.respond = build_valid_response

    @contextmanager
    def fill_disk(self):
        """Set RLIMIT_FSIZE to 0, so that every file write by the server fails."""
        _, hard_limit = resource.prlimit(self.web_processes[0].pid, resource.RLIMIT_FSIZE)
        resource.prlimit(self.web_processes[0].pid, resource.RLIMIT_FSIZE, (0, hard_limit))
        with self.wait_for_increase(lambda: self.status_counts[503]):
            yield
        time.sleep(self.pause)
        resource.prlimit(self.web_processes[0].pid, resource.RLIMIT_FSIZE, (hard_limit, hard_limit))

    def count_connections(self):
        if self.database_vendor == "postgresql":
            connection_count = self.count_rows("pg_stat_activity WHERE backend_type = 'client backend'")
            self.max_connections = max(self.max_connections, connection_count)

    def count_rows(self, rows):
        return self.install.execute_sql(f"SELECT count(*) FROM {rows}")[0][0]

    def wait_until_settled(self, seconds):
        def is_settled():
            self.count_connections()
            return not self.count_rows("conversations_timer WHERE due_at IS NOT NULL")

        wait_until(is_settled, seconds, interval=0.5)

    def abort_and_describe(self):
        """Abort the processes, and return the log's tail, the scheduler's rows and the stack of every thread."""
        log = self.install.log
        lines = [log[-LOG_TAIL_LENGTH:], f"time={datetime.now(UTC)} faults={dict(self.faults)}"]
        for query in (TIMER_COUNTS_SQL, "SELECT * FROM conversations_modeloutage"):
            with suppress(psycopg.OperationalError):  # The timeout may have occurred while PostgreSQL was stopped.
                lines += [query, *map(str, self.install.execute_sql(query))]
        for process in self.workers or self.web_processes:
            lines.append(f"pid={process.pid} exit_code={process.poll()}")
            process.send_signal(signal.SIGABRT)
            process.wait()
        return "\n".join([*lines, self.install.log[len(log) :]])

    def collect_results(self):
        """Return (figures, violation counts). Every violation count must be zero."""
        sql, replies = self.install.execute_sql, "conversations_message WHERE role = 'assistant'"
        expected = Counter(self.acknowledged)
        stored = [
            Counter(name for (name,) in sql(f"SELECT trace_id FROM {rows}"))
            for rows in (replies, "conversations_trace")
        ]
        judged = "SELECT message_id FROM evaluation_verdict WHERE message_id IS NOT NULL AND result <> 'error'"
        judge_verdicts = "evaluation_verdict WHERE evaluator = 'judge' AND current"
        processes = self.web_processes + self.workers
        unjudged_count = self.count_rows(f"(SELECT id FROM {replies} EXCEPT {judged}) AS t")
        figures = {
            "turns acknowledged": len(self.acknowledged),
            "explained": self.count_rows(f"{replies} AND rationale <> ''"),
            "refused": self.count_rows(f"{replies} AND rationale = '' AND rationale_at IS NOT NULL"),
            "judged by the model": self.count_rows(f"{judge_verdicts} AND result = 'pass'"),
            "model calls": len(self.claude.requests),
            "most database connections": self.max_connections or None,
            **{f"fault: {name}": count for name, count in sorted(self.faults.items())},
            **{f"answer: {status}": count for status, count in self.status_counts.items()},
        }
        violations = {
            "replies or traces lost": sum((expected - stored_counts).total() for stored_counts in stored),
            "replies or traces doubled": sum((stored_counts - expected).total() for stored_counts in stored),
            "messages lost or doubled": abs(self.count_rows("conversations_message") - 2 * expected.total()),
            "conversations with a wrong count": self.count_rows(
                f"conversations_conversation WHERE message_count <> {2 * TURNS_PER_CONVERSATION}"
            ),
            "spans left waiting": self.count_rows("conversations_waitingspans"),
            "replies without a Why": self.count_rows(f"{replies} AND rationale_at IS NULL"),
            "replies stamped twice": self.count_rows(
                "(SELECT 1 FROM stamps GROUP BY message_id HAVING count(*) > 1) AS t"
            ),
            "stamps without a grounding": abs(self.count_rows("stamps") - self.count_rows("rationale_grounding")),
            "replies unjudged": unjudged_count,
            "errors of the judge": self.count_rows(f"{judge_verdicts} AND result = 'error'"),
            "verdicts left as not checked": self.count_rows(
                "evaluation_verdict WHERE check_name = 'not-checked' AND current"
            ),
            "timers parked": self.count_rows("conversations_timer"),
            "verdicts given twice": self.count_rows(
                f"({judged} GROUP BY message_id, criterion_id HAVING count(*) > 1) AS t"
            ),
            "processes that died by themselves": sum(process.poll() is not None for process in processes),
        }
        if self.database_vendor == "sqlite":
            violations["faults in the file"] = sum(row != ("ok",) for row in sql("PRAGMA integrity_check"))
        return figures, violations


def run_with_faults(database_vendor, turn_count, rounds, pause, settle_seconds, **settings):
    with FaultRun(database_vendor, turn_count, pause) as run:
        run.start(**settings)
        try:
            run.send_under_faults(rounds)
            run.wait_until_settled(settle_seconds)
        except TimeoutError as error:
            error.add_note(run.abort_and_describe())
            raise
        return run.collect_results()
