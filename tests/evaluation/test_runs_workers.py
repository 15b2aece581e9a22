"""Test runs executed by real `serve` and `worker` processes, against an HTTP agent on loopback."""

import json
import threading
import time

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagate import extract
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.factories import answer_correctly, build_batch_json, get_requested_day
from tests.support.http_agent import HttpAgent
from tests.support.polling import wait_until
from tests.support.turns import build_turn_json


def start_run(install, agent, batch, **options):
    """Start a run through the API, and return a function that fetches its JSON."""
    batch_id = install.http.post("/api/v1/batches/", json=batch).json()["id"]
    target = install.http.post("/api/v1/targets/", json={"agent": "leasing", "name": "local", "url": agent.url}).json()
    run = install.http.post("/api/v1/runs/", json={"batch_id": batch_id, "target_id": target["id"], **options}).json()
    return lambda: install.http.get(f"/api/v1/runs/{run['id']}/").json()


def wait_until_finished(fetch_run):
    return wait_until(lambda: (run := fetch_run())["status"] == "finished" and run, timeout=90, interval=0.3)


def build_traced_agent(install, delay_millis):
    """Build an agent that wrongly calls `book` on Sunday, and exports spans through the SDK after `delay_millis`."""
    provider = TracerProvider(resource=Resource.create({"service.name": "leasing"}))
    exporter = OTLPSpanExporter(f"{install.url}/v1/traces", headers={"Authorization": f"Bearer {install.key}"})
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=delay_millis))
    tracer = provider.get_tracer("agent")

    result_attributes = {"gen_ai.tool.call.result": "ok"}

    def build_response(body, headers):
        turn_attributes = {
            "openinference.span.kind": "AGENT",
            "input.value": body["messages"][-1]["content"],
            "output.value": answer_correctly(body),
        }
        with tracer.start_as_current_span(
            "turn", extract({"traceparent": headers["traceparent"]}), attributes=turn_attributes
        ):
            for name in ["open_slots", "book"] if get_requested_day(body) == "Sunday" else ["open_slots"]:
                call_attributes = {
                    "gen_ai.tool.name": name,
                    "gen_ai.tool.call.arguments": json.dumps({"day": get_requested_day(body)}),
                }
                tracer.start_span(
                    name, attributes={"gen_ai.operation.name": "execute_tool", **call_attributes, **result_attributes}
                ).end()
        if get_requested_day(body) == "Friday":
            provider.force_flush()  # This trace arrives before its reply.
        else:
            time.sleep(0.1)
        return {"reply": answer_correctly(body)}

    return provider, HttpAgent(build_response)


def test_worker_judges_late_traces_and_live_turns_and_resumes_after_kill(make_install, database_vendor):
    install = make_install(database_vendor).start()
    install.send_turns(build_turn_json(reply="The deposit is $1,975."))
    batch = build_batch_json(["Friday", "Monday", "Sunday"])
    for case in batch["cases"]:
        case["checks"] = [
            {"tool_called": {"name": "open_slots", "arguments": {"day": case["id"]}}},
            {"tool_not_called": "book"},
        ]
    provider, agent = build_traced_agent(install, delay_millis=1000)
    with agent:
        run = wait_until_finished(start_run(install, agent, batch, attempts=1, concurrency=1))
    provider.shutdown()
    assert [case["outcomes"] for case in run["results"]] == [["pass"], ["pass"], ["fail"]]
    assert run["health"]["healthy"] is True
    assert run["health"]["trace_coverage"] == 1
    assert install.execute_sql("SELECT count(*), sum(message_count) FROM conversations_conversation") == [(4, 8)]
    [live_snapshot] = wait_until(
        lambda: install.http.get("/api/v1/snapshots/?family=unsupported-values").json()["results"]
    )
    assert "$1,975" in live_snapshot["reason"]

    release_event = threading.Event()
    days = [f"Day{index}" for index in range(10)]
    with HttpAgent(
        lambda body, headers: (
            (get_requested_day(body) < "Day5" or release_event.wait(60)) and {"reply": answer_correctly(body)}
        )
    ) as agent:
        fetch_run = start_run(install, agent, build_batch_json(days), attempts=2, concurrency=2)
        wait_until(lambda: fetch_run()["progress"]["answered"] == 5)
        install.kill()
        release_event.set()
        install.start()
        run = wait_until_finished(fetch_run)
    assert run["passed"] == 20
    assert run["attempts"] == 20
    assert run["health"]["healthy"] is True
    assert sum(get_requested_day(body) < "Day5" for _, body, _ in agent.requests) == 10
    assert install.execute_sql("SELECT count(*) FROM evaluation_verdict WHERE layer = 'L4'") == [(23,)]
    assert install.execute_sql("SELECT count(*) FROM conversations_conversation") == [(24,)]


def test_run_batch_resumes_run_of_killed_process(make_install, tmp_path):
    install, release_event = make_install(), threading.Event()
    (file := tmp_path / "tours.json").write_text(json.dumps(build_batch_json()))
    with HttpAgent(
        lambda body, headers: (get_requested_day(body) != "Sunday" or release_event.wait(60)) and answer_correctly(body)
    ) as agent:
        install.spawn("run_batch", file, "--target", agent.url, "--attempts", 1, "--build", "b1")
        wait_until(lambda: len(agent.requests) == 4)
        wait_until(
            lambda: install.execute_sql("SELECT count(*) FROM evaluation_attempt WHERE state = 'answered'") == [(3,)]
        )
        install.kill()
        release_event.set()
        assert "not finished" in install.run("publish_scorecard", 1, "--waiver", "Please.", check=False).stderr
        run = install.run_json("run_batch", "--resume", 1, "--target", agent.url)
    assert run["passed"] == 4
    assert len(agent.requests) == 5


def test_full_run_slots_do_not_block_live_tasks_or_periodic_jobs(make_install, database_vendor, settings):
    install, release_event = make_install(database_vendor, COMPASS_WORKER_THREADS=1).start(), threading.Event()
    with HttpAgent(lambda body, headers: release_event.wait(60) and {"reply": answer_correctly(body)}) as agent:
        batch_id = install.http.post("/api/v1/batches/", json=build_batch_json(["Monday"])).json()["id"]
        target = install.http.post("/api/v1/targets/", json={"agent": "leasing", "name": "local", "url": agent.url})
        for _ in range(settings.COMPASS_RUNS_PER_WORKER + 1):
            install.http.post("/api/v1/runs/", json={"batch_id": batch_id, "target_id": target.json()["id"]})
        running_query = "SELECT count(*) FROM evaluation_run WHERE status = 'running'"
        wait_until(lambda: install.execute_sql(running_query) == [(settings.COMPASS_RUNS_PER_WORKER,)])
        job_query = "SELECT due_at FROM conversations_jobrun WHERE name = 'enqueue_waiting_runs'"
        first_due_at = wait_until(lambda: install.execute_sql(job_query))
        install.send_turns(build_turn_json())
        install.wait_until_settled()
        wait_until(lambda: install.execute_sql(job_query) != first_due_at)
        assert install.fetch_case_file("c-1")["messages"][1]["why"]["state"] == "explained"
        assert install.execute_sql(running_query) == [(settings.COMPASS_RUNS_PER_WORKER,)]
        release_event.set()
