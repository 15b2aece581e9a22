"""Import of Langfuse, LangSmith and Phoenix exports: invented files in each shape, and the public samples."""

import copy
import csv
import json
import random

import pytest

from conversations.exceptions import InvalidInputError
from conversations.ingestion.file_import import import_files
from conversations.models import Conversation, Message, Trace
from conversations.parsers.exports.langfuse import is_langfuse, read_langfuse
from conversations.parsers.exports.langsmith import is_langsmith, read_langsmith
from conversations.parsers.exports.phoenix import is_phoenix, read_phoenix
from conversations.parsers.otlp.assemble import assemble_turn
from conversations.selectors import StoredTraces
from tests.support.mutation import mutate_value
from tests.support.spans import ARGUMENTS, DEFAULT_TRACE_ID, QUESTION, REPLY, RESULT

pytestmark = pytest.mark.django_db

PROMPT = "Tours need notice."
CALL = {"id": "call-1", "type": "function", "function": {"name": "open_slots", "arguments": ARGUMENTS}}
MESSAGES = [
    {"role": "system", "content": PROMPT},
    {"role": "user", "content": QUESTION},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call-1", "content": RESULT},
    {"role": "assistant", "content": REPLY},
]
# The kind, name, input and output of each step. The first encloses the others.
STEPS = [
    ("chain", "answer", {"question": QUESTION}, {"answer": REPLY}),
    ("llm", "chat", {"messages": MESSAGES[:2]}, {"choices": [{"message": MESSAGES[2]}]}),
    ("tool", "open_slots", json.loads(ARGUMENTS), json.loads(RESULT)),
    ("llm", "chat", {"messages": MESSAGES[:4]}, {"choices": [{"message": MESSAGES[4]}]}),
]
TIMES = [(f"2026-03-01T10:00:0{index}", f"2026-03-01T10:00:0{index + 1 if index else 9}") for index in range(4)]

LANGFUSE_TRACE = {
    "id": "trace-1",
    "timestamp": f"{TIMES[0][0]}Z",
    "name": "answer",
    "sessionId": "c-1",
    "userId": "u-1",
    "tags": [],
    "input": json.dumps(json.dumps(STEPS[0][2])),
    "output": json.dumps(json.dumps(STEPS[0][3])),
}
OBSERVATIONS = [
    {
        "id": f"o-{index}",
        "traceId": "trace-1",
        "parentObservationId": "o-0" if index else None,
        "name": name,
        "type": {"chain": "SPAN", "llm": "GENERATION", "tool": "TOOL"}[kind],
        "level": "DEFAULT",
        "startTime": f"{TIMES[index][0]}Z",
        "endTime": f"{TIMES[index][1]}Z",
        "input": json.dumps(step_input),
        "output": json.dumps(output),
    }
    for index, (kind, name, step_input, output) in enumerate(STEPS)
]
ENRICHED_ROWS = [
    {
        **{key: row[key] for key in ("id", "name", "type", "input", "output")},
        "trace_id": "trace-1",
        "parent_observation_id": row["parentObservationId"] or "",
        "session_id": "c-1",
        "user_id": "u-1",
        "start_time": f"{start}.000000".replace("T", " "),
        "end_time": end.replace("T", " "),
    }
    for row, (start, end) in zip(OBSERVATIONS, TIMES, strict=True)
]
RUN_IDS = [f"019c0000-0000-7000-8000-00000000000{index}" for index in range(4)]
RUNS = [
    {
        "id": RUN_IDS[index],
        "trace_id": RUN_IDS[0],
        "parent_run_id": RUN_IDS[0] if index else None,
        "name": name,
        "run_type": kind,
        "inputs": step_input,
        "outputs": output,
        "session_id": "a-project",
        "start_time": TIMES[index][0],
        "end_time": TIMES[index][1],
        "extra": {"metadata": {"thread_id": "c-1", "user_id": "u-1"}},
    }
    for index, (kind, name, step_input, output) in enumerate(STEPS)
]
POSTS = [{**run, "operation": "post", "outputs": None, "end_time": None} for run in RUNS]
PATCHES = [
    {"operation": "patch", **{key: run[key] for key in ("id", "trace_id", "outputs", "end_time")}} for run in RUNS
]
PHOENIX_SPANS = [
    {
        "name": name,
        "span_kind": kind.upper(),
        "parent_id": f"{1:016x}" if index else None,
        "events": [],
        "context": {"trace_id": DEFAULT_TRACE_ID, "span_id": f"{index + 1:016x}"},
        "start_time": f"{TIMES[index][0]}+00:00",
        "end_time": f"{TIMES[index][1]}+00:00",
        "status_code": "OK",
        "attributes": {
            "input.value": json.dumps(step_input),
            "output.value": json.dumps(output),
            "metadata.thread_id": "c-1",
            "user.id": "u-1",
        },
    }
    for index, (kind, name, step_input, output) in enumerate(STEPS)
]
DATAFRAME_ROWS = [
    {
        **{key: value for key, value in span.items() if key not in ("context", "attributes")},
        **{f"context.{key}": value for key, value in span["context"].items()},
        **{f"attributes.{key}": span["attributes"][key] for key in ("input.value", "user.id")},
        "attributes.metadata": {"thread_id": "c-1"},
        "attributes.output.value": None if index == 3 else span["attributes"]["output.value"],
        "attributes.llm.output_messages": [{"message.role": "assistant", "message.content": REPLY}]
        if index == 3
        else None,
    }
    for index, span in enumerate(PHOENIX_SPANS)
]
PHOENIX_OTLP_SPANS = [
    {
        **span["context"],
        "parent_span_id": span["parent_id"],
        "name": span["name"],
        "events": None,
        "start_time_unix_nano": (index + 1) * 10**9,
        "end_time_unix_nano": (index + 2 if index else 9) * 10**9,
        "attributes": [
            {"key": key, "value": {"array_value": None, "string_value": value}}
            for key, value in {
                **span["attributes"],
                "session.id": "c-1",
                "openinference.span.kind": span["span_kind"],
            }.items()
        ],
    }
    for index, span in enumerate(PHOENIX_SPANS)
]
RECORDS_BY_SHAPE = {
    "langfuse download": [{"trace": LANGFUSE_TRACE, "observations": OBSERVATIONS}],
    "langfuse trace": [{**LANGFUSE_TRACE, "observations": OBSERVATIONS}],
    "langfuse trace without a root": [
        {**LANGFUSE_TRACE, "observations": [{**row, "parentObservationId": None} for row in OBSERVATIONS[1:]]}
    ],
    "langfuse pages": [{"data": OBSERVATIONS, "meta": {}}, {"data": [{**LANGFUSE_TRACE, "observations": ["o-0"]}]}],
    "langfuse enriched rows": ENRICHED_ROWS,
    "langsmith rows": RUNS[::-1],
    "langsmith page": [{"runs": RUNS, "cursors": {}}],
    "langsmith operations": [*PATCHES[:2], *POSTS, *PATCHES[2:]],
    "langsmith nested": [
        {**RUNS[0], "child_runs": [{**run, "trace_id": None, "parent_run_id": None} for run in RUNS[1:]]}
    ],
    "phoenix rows": PHOENIX_SPANS,
    "phoenix page": [{"data": PHOENIX_SPANS, "next_cursor": None}],
    "phoenix dataframe rows": DATAFRAME_ROWS,
    "phoenix dataframe columns": [
        {key: {row["context.span_id"]: row[key] for row in DATAFRAME_ROWS} for key in DATAFRAME_ROWS[0]}
    ],
    "phoenix otlp download": [{"resource_spans": [{"scope_spans": [{"spans": PHOENIX_OTLP_SPANS}]}]}],
    "phoenix otlp page": [{"data": PHOENIX_OTLP_SPANS}],
}


def import_records(directory, records):
    (path := directory / "export.jsonl").write_text("\n".join(map(json.dumps, records)))
    return import_files([path], "leasing")


def load_turn():
    """Return the stored messages' texts, the tool steps and the trace."""
    trace = StoredTraces(Trace.objects.all())[Trace.objects.get().trace_id]
    contents = list(Message.objects.order_by("created_at").values_list("content", flat=True))
    return contents, [step for step in trace.steps if step.type == "tool_call"], trace


def assert_whole_turn():
    contents, [step], trace = load_turn()
    assert contents == [QUESTION, REPLY]
    assert (step.name, step.input, step.output) == ("open_slots", json.loads(ARGUMENTS), RESULT)
    assert trace.system_prompt == PROMPT
    assert trace.gaps == []
    assert Conversation.objects.get().external_id == "c-1"
    assert Trace.objects.get().end_user == "u-1"


@pytest.mark.parametrize("shape", RECORDS_BY_SHAPE)
def test_import_reads_each_shape(tmp_path, shape):
    import_records(tmp_path, RECORDS_BY_SHAPE[shape])
    assert_whole_turn()


@pytest.mark.parametrize(
    ("rows", "format_cell"),
    [
        (ENRICHED_ROWS, lambda value: value or "\\N"),
        (ENRICHED_ROWS, lambda value: json.dumps(value) if value else ""),
        (RUNS, lambda value: json.dumps(value) if isinstance(value, dict) else value),
        (DATAFRAME_ROWS, lambda value: value),
    ],
    ids=["langfuse", "langfuse quoted", "langsmith", "phoenix"],
)
def test_import_reads_an_export_in_csv(tmp_path, rows, format_cell):
    with (path := tmp_path / "export.csv").open("w", newline="") as file:
        csv.writer(file).writerows([list(rows[0]), *(map(format_cell, row.values()) for row in rows)])
    import_files([path], "leasing")
    assert_whole_turn()


def test_export_with_renamed_columns_is_not_read_as_a_chat_log(tmp_path):
    with (path := tmp_path / "export.csv").open("w", newline="") as file:
        csv.writer(file).writerows([map(str.upper, ENRICHED_ROWS[0]), ENRICHED_ROWS[0].values()])
    with pytest.raises(InvalidInputError, match="columns were renamed"):
        import_files([path], "leasing")


def test_second_import_changes_nothing(tmp_path):
    import_records(tmp_path, RUNS)
    assert import_records(tmp_path, RUNS).counts == {"conversations": 0, "messages": 0, "traces": 0}


@pytest.mark.parametrize("record", [LANGFUSE_TRACE, RUNS[0], PHOENIX_SPANS[0]])
def test_root_without_its_steps_has_a_gap(tmp_path, record):
    import_records(tmp_path, [record])
    contents, _, trace = load_turn()
    assert contents == [QUESTION, REPLY]
    assert "only the outermost step" in trace.gaps[0]


def test_observations_complete_a_trace_that_was_imported_earlier(tmp_path):
    import_records(tmp_path, [LANGFUSE_TRACE])
    import_records(tmp_path, OBSERVATIONS)
    assert_whole_turn()


def test_root_that_returns_a_provider_response_replies_with_its_text(tmp_path):
    response = {"candidates": [{"content": {"role": "model", "parts": [{"text": REPLY}]}}]}
    import_records(tmp_path, [{**LANGFUSE_TRACE, "input": {"contents": QUESTION}, "output": response}])
    assert load_turn()[0] == [QUESTION, REPLY]


@pytest.mark.parametrize(
    ("records", "failure"),
    [
        (OBSERVATIONS, {"level": "ERROR", "statusMessage": "timeout"}),
        (RUNS, {"error": "timeout"}),
        (PHOENIX_SPANS, {"status_code": "ERROR", "status_message": "timeout"}),
    ],
)
def test_failed_tool_keeps_its_error(tmp_path, records, failure):
    import_records(tmp_path, [*records[:2], records[2] | failure, records[3]])
    assert [step.error for step in load_turn()[1]] == ["timeout"]


def test_calls_written_as_text_get_their_adjacent_results(tmp_path):
    calls = [json.dumps([{**CALL, "id": name, "function": {"name": name, "arguments": "{}"}}]) for name in ("a", "b")]
    history = [{"role": "tool", "content": text} for text in (calls[0], "result a", calls[1], "result b")]
    first_call = OBSERVATIONS[1] | {"output": [{"role": "assistant", "content": text} for text in calls]}
    import_records(tmp_path, [OBSERVATIONS[0], first_call, OBSERVATIONS[3] | {"input": [*MESSAGES[:2], *history]}])
    assert [(step.name, step.output) for step in load_turn()[1]] == [("a", "result a"), ("b", "result b")]


def test_generation_with_one_message_leaves_the_system_prompt_unknown(tmp_path):
    import_records(tmp_path, [OBSERVATIONS[0], OBSERVATIONS[3] | {"input": QUESTION}])
    assert load_turn()[2].system_prompt is None


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([*RUNS, PATCHES[0]], "needs the `post`"),
        ([RUNS[0], RUNS[1] | {"start_time": "yesterday"}], "line 2: run .*: start_time must be"),
        ([RUNS[0] | {"start_time": "46082.4"}], "start_time is out of range"),
        ([OBSERVATIONS[0] | {"traceId": None}], "the trace's id is missing"),
    ],
)
def test_invalid_record_is_named_and_nothing_is_stored(tmp_path, records, cause):
    with pytest.raises(InvalidInputError, match=cause):
        import_records(tmp_path, records)
    assert not Trace.objects.exists()


def test_mutated_records_are_read_or_refused():
    generator, read_count = random.Random(0), 0
    readers = [(is_langfuse, read_langfuse), (is_langsmith, read_langsmith), (is_phoenix, read_phoenix)]
    for record in [record for records in RECORDS_BY_SHAPE.values() for record in records] * 40:
        if not isinstance(record := mutate_value(copy.deepcopy(record), generator), dict):
            continue
        try:
            spans = next((read(record) for matches, read in readers if matches(record)), [])
        except InvalidInputError:
            continue
        if spans:
            read_count += bool(assemble_turn(spans, "leasing").trace.steps)
    assert read_count > 500


# The start of the question, the start of the reply, and the tool calls.
EXPECTED_BY_SAMPLE = {
    "langfuse/claude-agent-2025-12-22.trace.json": (
        *("What's the weather like in Berlin", "Great! Here's the current weather"),
        ["mcp__weather__get_weather"] * 2,
    ),
    "langfuse/google-adk-2025-08-28.trace.json": ("hi", "Hello Langfuse", ["say_hello"]),
    "langfuse/google-gemini-2025-08-01.trace.json": ("What is Langfuse?", "**Langfuse** is", []),
    "langfuse/koog-2025-08-26.trace.json": ("Greet and say goodbye", "Hello my darling", ["ByeTool", "HelloTool"]),
    "langfuse/langgraph-python-2025-08-22.trace.json": ("Search the web", "The search for", ["Web-Search"]),
    "langfuse/openai-agents-2025-09-30.trace.json": (
        "What's the weather",
        "The weather in Tokyo is c",
        ["get_weather"],
    ),
    "langfuse/pydantic-ai-with-gemini-2025-12-24.trace.json": ("what is 1+1?", '{"answer": "2"', []),
    "langsmith/trace_genres_revenue.jsonl": (
        *("Which 3 genres", "The three genres"),
        ["execute_sql_query", "execute_sql_query", "get_database_schema"],
    ),
}


@pytest.mark.parametrize("sample", EXPECTED_BY_SAMPLE)
def test_public_sample_gives_its_question_reply_and_tool_calls(shared_data, sample):
    import_files([shared_data / "peer-exports" / sample], "sample")
    (question, reply), steps, trace = load_turn()
    question_start, reply_start, tool_names = EXPECTED_BY_SAMPLE[sample]
    assert question.startswith(question_start)
    assert reply.startswith(reply_start)
    assert sorted(step.name for step in steps) == tool_names
    assert all(step.output and isinstance(step.input, dict) for step in steps)
    assert trace.gaps == []
