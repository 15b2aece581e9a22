"""Tests of each model call's stored request, from spans and from REST turns. All data is invented."""

import io
import json

import pytest
from django.core.management import call_command

from conversations.encoding.text import unpack_json
from conversations.models import Agent, Conversation, Prompt, PromptPart, Trace
from conversations.prompts.requests import rebuild_request
from conversations.schemas import Trace as TraceValue
from conversations.selectors import StoredTraces, load_transcript
from evaluation.checks.dialogue import Dialogue
from evaluation.erasure.services import erase_end_user
from rationale.services import explain_conversation
from tests.support import span_shapes as shapes
from tests.support.spans import QUESTION, REPLY, build_export_request, build_span
from tests.support.stored_text import find_tables_containing
from tests.support.turns import PROMPT, build_turn_json

MARKER = "zyzzyva"
USER_MESSAGE = {"role": "user", "content": QUESTION}


def post_spans(api, spans):
    assert api.post("/v1/traces", build_export_request(spans)).json() == {}


def post_turn(api, turn):
    response = api.post("/api/v1/turns/", turn)
    assert response.status_code in (200, 201), response.text


def load_traces():
    rows = list(Trace.objects.order_by("started_at"))
    return list(map(StoredTraces(rows).decode_with_calls, rows))


def list_requests(trace, earlier_traces=()):
    return [rebuild_request(trace, step, earlier_traces) for step in trace.steps if step.call]


def build_turn_with_calls(*calls, number=1, **overrides):
    turn = build_turn_json(number, **overrides)
    turn["trace"]["steps"] = [{"type": "llm_call", "call": call} for call in calls]
    return turn


def test_rebuild_request_gives_each_call_its_own_request(api):
    post_spans(api, shapes.build_side_call_spans())
    router, answer, title = list_requests(*load_traces())
    assert [request.system_prompt for request in (router, answer, title)] == [
        "Pick a team.",
        PROMPT,
        shapes.TITLE_PROMPT,
    ]
    assert [request.tools for request in (router, answer, title)] == [[{"name": "pick_team"}], [], []]
    assert answer.messages == [USER_MESSAGE]
    assert answer.settings["temperature"] == 0.2
    assert answer.model == "some-model"


def test_rebuild_request_prepends_continued_call(api):
    post_spans(api, shapes.build_continued_spans())
    request = list_requests(*load_traces())[-1]
    assert [message["role"] for message in request.messages] == ["user", "assistant", "tool"]
    assert request.messages[1]["tool_calls"] == [{"id": "call-1", "name": "open_slots", "arguments": {}}]
    assert request.missing_response_id == ""


def test_rebuild_request_ends_on_cycle_of_responses():
    steps = [
        {"type": "llm_call", "response_id": own, "call": {"previous_response_id": other, "messages": [USER_MESSAGE]}}
        for own, other in ("ab", "ba")
    ]
    trace = TraceValue(trace_id="t", steps=steps)
    assert rebuild_request(trace, trace.steps[0]).missing_response_id == "a"


def test_traces_endpoint_returns_calls(api):
    post_spans(api, shapes.build_side_call_spans())
    [trace] = api.get("/api/v1/traces/").json()["results"]
    step = trace["steps"][-1]
    assert step["purpose"] == "side"
    assert step["call"]["system_prompt"] == shapes.TITLE_PROMPT
    assert step["call"]["output"] == [{"role": "assistant", "content": shapes.TITLE}]


def test_other_calls_prompts_are_stored_once_for_all_turns(api):
    for number in (1, 2):
        post_spans(api, [span | {"traceId": f"{number:032x}"} for span in shapes.build_side_call_spans()])
    assert find_tables_containing("plain and neutral") == {"conversations.Section"}
    assert Prompt.objects.filter(part=PromptPart.CALLS).count() == 1


def test_export_and_import_keep_requests(api, tmp_path):
    post_spans(api, shapes.build_side_call_spans())
    call_command("export_conversations", stdout=(stdout := io.StringIO()), stderr=io.StringIO())
    (path := tmp_path / "export.jsonl").write_text(stdout.getvalue())
    for agent in ("leasing", "copy"):
        call_command("import_conversations", path, agent=agent, stdout=io.StringIO(), stderr=io.StringIO())
    original, copy = load_traces()
    assert list_requests(copy) == list_requests(original)


def test_sent_calls_are_returned_unchanged_and_stored_once(api):
    calls = [
        {"messages": [USER_MESSAGE], "system_prompt": shapes.TITLE_PROMPT, "tools": [{"name": "a"}]},
        {"messages": [USER_MESSAGE], "system_prompt": None, "tools": [], "settings": {"temperature": 0}},
        {"messages": [USER_MESSAGE, {"role": "assistant", "tool_calls": [{"name": "a"}]}], "system_prompt": PROMPT},
        {},
    ]
    for _ in range(2):
        post_turn(api, build_turn_with_calls(*calls))
    [trace] = api.get("/api/v1/traces/").json()["results"]
    assert [step["call"] for step in trace["steps"]] == calls
    payload = json.dumps(unpack_json(Trace.objects.get().packed_body))
    assert payload.count(QUESTION) == 1
    assert "Tours need" not in payload


def test_post_turns_names_unknown_field_of_call(api):
    response = api.post("/api/v1/turns/", build_turn_with_calls({"mesages": []}))
    assert response.status_code == 400
    assert "mesages" in response.json()["detail"]


def build_call_with_text(text):
    message = {"role": "assistant", "content": text, "tool_calls": [{"name": "a", "arguments": {"text": text}}]}
    prompt = f"{shapes.TITLE_PROMPT}\n{text}"
    return {"system_prompt": prompt, "messages": [message], "output": [message], "settings": {"note": text}}


def test_redaction_covers_sent_calls(api):
    Agent.objects.create(slug="leasing", redact=["email"])
    post_turn(api, build_turn_with_calls(build_call_with_text("Write to ann@example.com")))
    assert find_tables_containing("ann@example.com") == set()
    assert "Write to [EMAIL-" in list_requests(*load_traces())[0].system_prompt


def test_erasure_removes_own_calls_and_copies_in_later_calls(api):
    text = f"What does my {MARKER} permit cost?"
    erased_turn = build_turn_with_calls(build_call_with_text(text), end_user="ann")
    erased_turn["messages"][0]["content"] = text
    post_turn(api, erased_turn)
    post_turn(api, build_turn_with_calls(build_call_with_text(text), number=2, end_user="bob"))
    erase_end_user(Agent.objects.all(), "ann", erased_by="ana")
    assert find_tables_containing(MARKER) == set()
    assert list_requests(load_traces()[-1])[0].system_prompt.startswith(shapes.TITLE_PROMPT)


def post_response(api, number, question, reply, **parameters):
    response = {"id": f"resp_{number}", "output": [shapes.build_response_item(reply)]}
    call = shapes.build_raw_call_attributes(response, [{"role": "user", "content": question}], **parameters)
    post_spans(api, [build_span(1, None, number, number + 0.5, call | shapes.SESSION, trace=f"{number:032x}")])


@pytest.mark.parametrize(("previous_id", "has_gap"), [("resp_1", False), ("resp_0", True)])
def test_provider_held_history_is_gap_unless_conversation_has_response(api, previous_id, has_gap):
    post_response(api, 2, "And my deposit?", "It is $1,975.", previous_response_id=previous_id)
    post_response(api, 1, QUESTION, REPLY)
    conversation = Conversation.objects.get()
    explain_conversation(conversation.pk)
    case_file = api.get(f"/api/v1/conversations/{conversation.pk}/").json()
    assert case_file["messages"][-1]["why"]["unsupported"] == ([] if has_gap else ["$1,975"])
    assert bool(case_file["traces"][-1]["gaps"]) is has_gap
    assert bool(Dialogue(load_transcript(conversation)).exchanges[-1].gaps) is has_gap
    first_trace, second_trace = load_traces()
    assert len(list_requests(second_trace, [first_trace])[0].messages) == (1 if has_gap else 3)


def test_sent_call_that_continues_unknown_response_has_gap(api):
    post_turn(api, build_turn_with_calls({"previous_response_id": "resp_0"}))
    assert load_traces()[0].gaps == ["the provider holds the earlier messages, up to response resp_0"]
