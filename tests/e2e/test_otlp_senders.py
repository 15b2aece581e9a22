"""End-to-end tests of real OTLP senders and the documentation's examples against a running `serve`."""

import gzip
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from conversations.encoding.text import unpack_json
from conversations.models import Membership
from tests.support.browser import sign_in
from tests.support.claude import API_KEY, ScriptedClaude, build_model_response
from tests.support.install import REPOSITORY_ROOT
from tests.support.polling import wait_until
from tests.support.spans import (
    QUESTION,
    REPLY,
    build_agent_attributes,
    build_chat_attributes,
    build_export_request,
    build_span,
    build_turn_spans,
    encode_protobuf,
)
from tests.support.turns import build_turn_json

PET_QUESTION, PET_REPLY = "Can I bring my cat?", "Yes. The pet fee is $45 a month."
OPENINFERENCE_MODULE = "openinference.instrumentation.anthropic"
OPENLLMETRY_MODULE = "opentelemetry.instrumentation.anthropic"


def read_docs_example(page, language):
    return re.search(rf"```{language}\n(.*?)\n```", (REPOSITORY_ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def run_shell(script, install, **variables):
    """Run `script` with only the install's variables and `variables`, so no client finds another address or key."""
    install_variables = {
        key: value for key, value in install.env.items() if key.startswith(("COMPASS_", "DATABASE_", "REDIS_"))
    }
    env = {
        "PATH": os.environ["PATH"],
        "COMPASS_URL": install.url,
        "COMPASS_KEY": install.key,
        **install_variables,
        **variables,
    }
    script = f'compass() {{ {shlex.join(install.build_command())} "$@"; }}\n{script}'
    process = subprocess.run(["sh", "-ec", script], env=env, cwd=install.home, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def respond_as_agent(body):
    last_content = body["messages"][-1]["content"]
    status, message, headers = build_model_response(PET_REPLY if last_content == PET_QUESTION else REPLY)
    message["id"] = f"msg_{len(body['messages'])}"
    if last_content == QUESTION:
        call = {"type": "tool_use", "id": "toolu_1", "name": "open_slots", "input": {"unit": "4B"}}
        message |= {"content": [{"type": "text", "text": "Checking."}, call], "stop_reason": "tool_use"}
    return status, message, headers


def run_agent(install, shell_exports, code, **variables):
    with ScriptedClaude() as model:
        model.respond = respond_as_agent
        variables |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": API_KEY}
        run_shell(f"{shell_exports}\n{shlex.join([sys.executable, '-c', code])}", install, **variables)


def wait_for_rationales(install, conversation):
    def fetch_if_explained():
        case_file = install.fetch_case_file(conversation)
        whys = [message["why"] for message in case_file["messages"] if message["role"] == "assistant"]
        return all(why and why["state"] in ("explained", "refused") for why in whys) and case_file

    return wait_until(fetch_if_explained)


def fetch_trace(install, trace_id):
    [trace] = install.http.get("/api/v1/traces/", params={"trace_id": trace_id}).json()["results"]
    return trace


def test_docs_examples_produce_explained_conversations(make_install):
    install = make_install().start()
    code = read_docs_example("sending-traces.md", "python")
    second_instrumentor = (
        f"from {OPENLLMETRY_MODULE} import AnthropicInstrumentor as Second\n"
        "Second().instrument(tracer_provider=provider)\n"
    )
    for name, source, compression in [
        ("openinference", code, "gzip"),
        ("openllmetry", code.replace(OPENINFERENCE_MODULE, OPENLLMETRY_MODULE), "deflate"),
        ("wrapped-twice", code.replace("tracer =", f"{second_instrumentor}tracer ="), "none"),
    ]:
        shell_exports = read_docs_example("sending-traces.md", "sh")
        run_agent(install, shell_exports, source.replace("c-18", name), OTEL_EXPORTER_OTLP_COMPRESSION=compression)
        messages = wait_for_rationales(install, name)["messages"]
        assert [message["content"] for message in messages] == [QUESTION, REPLY, PET_QUESTION, PET_REPLY]
        first_trace, second_trace = (fetch_trace(install, message["trace_id"]) for message in messages[1::2])
        assert [step["type"] for step in first_trace["steps"]] == ["stage", "llm_call", "tool_call", "llm_call"]
        assert [step["type"] for step in second_trace["steps"]] == ["stage", "llm_call"]
        _, requesting_step, call, replying_step = first_trace["steps"]
        assert call["name"] == "open_slots"
        assert call["input"] == {"unit": "4B"}
        assert call["output"] == "Tuesday 10:30"
        assert requesting_step["text"] == "Checking."
        assert requesting_step["model"] == "claude-sonnet-5-6"
        assert [(step["input_tokens"], step["output_tokens"]) for step in (requesting_step, replying_step)] == [
            (1000, 100)
        ] * 2
        assert first_trace["system_prompt"][:8] == "## Tours"
        assert len(first_trace["tools"]) == 1
        assert first_trace["gaps"] == []
        assert "Tours need" not in json.dumps(first_trace["steps"])
        for message, source_kind in zip(messages[1::2], ("tool_call", "prompt"), strict=True):
            assert message["why"]["state"] == "explained"
            assert source_kind in [citation["source"] for citation in message["why"]["citations"]]

    run_shell(read_docs_example("sending-turns.md", "sh"), install)
    assert wait_for_rationales(install, "c-17")["messages"][1]["why"]["state"] == "explained"
    counts = json.loads(run_shell(read_docs_example("importing.md", "sh"), install).splitlines()[0])
    assert counts == {"conversations": 1, "messages": 2, "traces": 1}
    assert install.fetch_case_file("c-1")["messages"][1]["why"]["state"] == "explained"


def test_chunked_concurrent_and_rootless_spans_survive_server_kill(make_install, database_vendor):
    install = make_install(database_vendor).start()

    def post_spans(spans):
        body = gzip.compress(encode_protobuf(build_export_request(spans)))
        headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
        response = install.http.post("/v1/traces", content=iter([body[:99], body[99:]]), headers=headers)
        assert response.request.headers["Transfer-Encoding"] == "chunked"
        return response.status_code

    def post_reply(number):
        message = {"external_id": "a", "role": "assistant", "content": REPLY, "trace_id": f"{number:032x}"}
        install.send_turns({"agent": "leasing", "conversation": f"own-{number}", "messages": [message]})
        return 200

    # Send each span twice, in separate requests, concurrently with some replies through the REST API.
    jobs = []
    for number in range(1, 13):
        jobs += [
            (post_spans, [span]) for span in build_turn_spans(f"{number:032x}", f"c-{number % 2}", 10 * number) * 2
        ]
        jobs += [(post_reply, number)] * (number > 8)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda job: job[0](job[1]), jobs)) == {200}
    assert post_spans(build_turn_spans("ef" * 15 + "01")[:3]) == 200
    install.kill()
    install.start()
    wait_until(lambda: install.execute_sql("SELECT count(*) FROM conversations_trace") == [(13,)])
    step_counts = [
        len(unpack_json(body)["steps"])
        for (body,) in install.execute_sql("SELECT packed_body FROM conversations_trace")
    ]
    assert sorted(step_counts) == [3] + [4] * 12
    message_counts = install.execute_sql("SELECT message_count FROM conversations_conversation ORDER BY 1")
    assert message_counts == [(1,)] * 4 + [(2,), (8,), (8,)]


def test_connect_page_snippets_send_first_turns(make_install, page):
    install = make_install().start()
    sign_in(page, install)
    page.click("text=Connect an agent")
    page.fill("[name=agent]", "front desk")
    page.click("button:text('Make a key')")
    assert "Use only letters" in page.inner_text("[role=alert]")
    page.fill("[name=agent]", "front-desk")
    page.click("button:text('Make a key')")
    assert "Waiting for the first turn of front-desk" in page.inner_text("#intake")

    page.click("summary:text('Anthropic SDK')")
    settings, code = (page.inner_text(f"#recipe-anthropic [data-part={part}]") for part in ("settings", "code"))
    messages = [{"role": "user", "content": PET_QUESTION}]
    call = f"answer_question(anthropic.Anthropic(), 'c-1', {messages}, model='m', max_tokens=9, system='Hi.', tools=[])"
    run_agent(install, f"{page.inner_text('#otlp-settings')}\n{settings}", f"import anthropic\n{code}\n{call}")
    page.wait_for_selector("#intake .c-good")
    assert page.locator("#intake table").count() == 0
    case_file = install.fetch_case_file("c-1")
    assert case_file["agent"] == "front-desk"
    assert case_file["messages"][1]["content"] == PET_REPLY
    run_shell(page.inner_text("#rest-example"), install)
    assert len(install.fetch_case_file("first-try")["messages"]) == 2


@pytest.mark.parametrize(
    ("attributes", "problem", "setting"),
    [
        (build_chat_attributes([], system=None), "No content", "CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"),
        (build_chat_attributes([QUESTION], REPLY, system=None), "No system prompt", "gen_ai.system_instructions"),
        (build_chat_attributes([QUESTION], REPLY), "No conversation id", "gen_ai.conversation.id"),
        ({"openinference.span.kind": "LLM"}, "No content", "OPENINFERENCE_HIDE_*"),
        ({"ai.operationId": "ai.generateText.doGenerate"}, "No conversation id", "experimental_telemetry"),
        (build_agent_attributes(), "No question or reply", "input.value"),
        ({"http.route": "/"}, "none is a model call", "Instrument"),
    ],
)
def test_connect_status_names_setting_for_each_gap(api, admin_client, attributes, problem, setting):
    api.post("/v1/traces", build_export_request([build_span(1, None, 0, 1, attributes)]))
    html = admin_client.get("/admin/connect/status/?agent=leasing").text
    assert problem in html
    assert setting in html
    assert "Waiting for the first turn" in admin_client.get("/admin/connect/status/?agent=other").text


@pytest.mark.parametrize(("has_turn_from_spans", "is_reported"), [(False, True), (True, False)])
def test_connect_status_reports_spans_without_turn_until_spans_give_one(
    api, admin_client, has_turn_from_spans, is_reported
):
    assert api.post("/api/v1/turns/", build_turn_json()).status_code == 201
    spans = [build_span(1, None, 0, 1, {"http.route": "/"}, trace="ef" * 15 + "01")]
    api.post("/v1/traces", build_export_request(spans + build_turn_spans() * has_turn_from_spans))
    html = admin_client.get("/admin/connect/status/").text
    assert "Connected." in html
    assert ("Spans of leasing arrive, but none is a model call" in html) == is_reported


@pytest.fixture
def viewer_client(api, client, django_user_model):
    """Return a client for a viewer of the agent `own`, after spans have arrived for the agent `leasing`."""
    api.post("/v1/traces", build_export_request(build_turn_spans()))
    viewer = django_user_model.objects.create(username="viewer", is_staff=True)
    Membership.objects.create(user=viewer).agents.create(slug="own")
    client.force_login(viewer)
    return client


def test_connect_page_hides_other_agents_from_viewer(viewer_client):
    assert "leasing" not in viewer_client.get("/admin/connect/").text


def test_connect_page_denies_key_creation_to_viewer(viewer_client):
    assert viewer_client.post("/admin/connect/", {"agent": "own"}).status_code == 403
