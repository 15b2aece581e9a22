import gzip
import io
import json
import tracemalloc

import pytest
from django.core.management import CommandError, call_command
from hypothesis import given
from hypothesis import strategies as st

from conversations.exceptions import InvalidInputError
from conversations.ingestion.file_import import import_files
from conversations.models import Conversation, Message, Timer, WaitingSpans
from conversations.parsers import files
from conversations.selectors import load_transcript
from tests.support.spans import QUESTION, REPLY, build_export_request, build_turn_spans
from tests.support.turns import build_turn_json

pytestmark = pytest.mark.django_db


def build_chat_record(number=1):
    call = {"id": "1", "function": {"name": "order", "arguments": '{"id": 9007199254740993}'}}
    messages = [
        {"role": "user", "content": f"Où est la commande {number}?\u2028a\0b"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": {"id": 10**30, "price": 1.5}},
        {"role": "assistant", "content": "Shipped."},
    ]
    return {"messages": messages}


@pytest.fixture
def run_import(tmp_path):
    """Return a function that imports each argument as a file and returns [conversation, message, trace] counts."""

    def import_contents(*contents):
        paths = [tmp_path / f"file{index}.json" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        stdout = io.StringIO()
        call_command("import_conversations", *paths, "--agent", "shop", "--json", stdout=stdout, stderr=io.StringIO())
        return list(json.loads(stdout.getvalue()).values())

    return import_contents


def load_all_transcripts():
    return [load_transcript(row) for row in Conversation.objects.order_by("pk")]


def list_tool_calls(transcript):
    return [step for trace in transcript.traces.values() for step in trace.steps if step.type == "tool_call"]


def build_export_with_why(**overrides):
    why = {"state": "explained", "text": "From the prompt.", "at": "2026-03-01T10:00:00Z", **overrides}
    reply = {"external_id": "a", "role": "assistant", "content": "Hello.", "why": why}
    return {"external_id": "c-1", "messages": [reply], "traces": []}


JSON_LINES = "\n".join(json.dumps(build_chat_record(index), ensure_ascii=False) for index in range(3))
CONTENTS_BY_LAYOUT = {
    "lines": JSON_LINES,
    "windows": ("\n" + JSON_LINES + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": JSON_LINES.encode("utf-16"),
    "gzip": gzip.compress(JSON_LINES.encode()),
    "array": json.dumps([build_chat_record(index) for index in range(3)]),
    "indented": json.dumps([build_chat_record(index) for index in range(3)], indent=2),
    "one item per line": "[" + JSON_LINES.replace("\n", ",\n") + "]",
    "concatenated": "\n".join(json.dumps(build_chat_record(index), indent=2) for index in range(3)),
    "bare lists": json.dumps([build_chat_record(index)["messages"] for index in range(3)]),
}


@pytest.mark.parametrize("part_size", [files.PART_SIZE, 50], ids=["buffered", "streamed"])
@pytest.mark.parametrize("layout", CONTENTS_BY_LAYOUT)
def test_import_gives_same_conversations_for_every_file_layout(run_import, monkeypatch, layout, part_size):
    monkeypatch.setattr(files, "PART_SIZE", part_size)
    assert run_import(CONTENTS_BY_LAYOUT[layout]) == [3, 6, 3]
    assert run_import(JSON_LINES) == [0, 0, 0]
    [call] = list_tool_calls(load_all_transcripts()[0])
    assert call.input == {"id": 9007199254740993}
    assert call.output == json.dumps({"id": 10**30, "price": 1.5})
    assert load_all_transcripts()[0].messages[0].content == "Où est la commande 0?\u2028a␀b"
    assert not Timer.objects.exists()


@pytest.mark.parametrize(
    ("content", "error_pattern"),
    [
        ("", "file1.json: the file is empty"),
        ({"rows": []}, "known format.*keys ..rows.*OTLP JSON.*transcripts"),
        ("city,fee\nOslo,45\n", "known format: found no JSON object and no header row.*--column"),
        (build_export_with_why(cost=float("nan")), "why.cost: Input should be a finite number"),
        (build_export_with_why(input_tokens=-1), "why.input_tokens: Input should be greater"),
        (JSON_LINES + "\n{broken", "file1.json: not valid JSON at line 4, column 2"),
        ([build_chat_record(), {"messages": [{"role": "robot"}]}], r"item 2: messages\[0\].role"),
        (build_export_request([{"traceId": "xyz"}]), "span 1: traceId must be 32 hex digits"),
        ('{"messages": [{"role": "user", "content": "é"}]}'.encode("latin-1"), "not UTF-8"),
        ("[" * 5000, "nested more than"),
        ("[" * 900 + "]" * 900, "known format"),
    ],
)
def test_import_reports_invalid_file_and_stores_nothing(run_import, content, error_pattern):
    with pytest.raises(CommandError, match=error_pattern) as exc_info:
        run_import(build_chat_record(9), content)
    assert exc_info.value.returncode == 2
    assert Message.objects.count() == 0


@pytest.mark.parametrize("result", [[{"id": 1, "type": "sofa"}], [], 0, False, ["a"]])
def test_import_accepts_any_json_tool_result_and_any_role_case(run_import, result):
    record = build_chat_record()
    record["messages"][2] |= {"role": "Tool", "content": result}
    run_import(record)
    assert list_tool_calls(load_all_transcripts()[0])[0].output == json.dumps(result)


def import_conflicting_records(run_import):
    """Import six records, of which the third conflicts with a stored one. Return the records and the error."""
    run_import({"id": "c-3", **build_chat_record(0)})
    records = [{"id": f"c-{number}", **build_chat_record(number)} for number in range(1, 7)]
    with pytest.raises(CommandError) as exc_info:
        run_import(records)
    return records, exc_info


def test_import_stops_at_conflicting_record_and_reports_stored_counts(run_import):
    _, exc_info = import_conflicting_records(run_import)
    assert exc_info.match(
        "item 3: message 'm1' of conversation 'c-3' was already sent.*conversations 2, messages 4, traces 2"
    )
    assert Conversation.objects.count() == 3


def test_import_stores_remaining_records_after_conflict_is_fixed(run_import):
    records, _ = import_conflicting_records(run_import)
    records[2]["id"] = "c-3b"
    assert run_import(records) == [4, 8, 4]


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(codec=None), max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


def test_read_records_gives_same_values_and_errors_for_any_part_size(tmp_path, monkeypatch):
    def read_records_or_error(text, part_size):
        monkeypatch.setattr(files, "PART_SIZE", part_size)
        (path := tmp_path / "values.json").write_text(text)
        try:
            return json.dumps([record for _, record in files.read_records(path)])
        except InvalidInputError as error:
            return str(error)

    @given(
        st.lists(JSON_VALUES, min_size=1, max_size=4),
        st.sampled_from([None, 1]),
        st.integers(1, 40),
        st.integers(1, 99),
    )
    def assert_same_result(values, indent, part_size, truncated_length):
        records = [{"value": value, "edge_cases": [float("nan"), -float("inf"), "\ud800", 10**30]} for value in values]
        text = json.dumps(records, indent=indent)
        assert read_records_or_error(text, part_size) == json.dumps(records)
        assert read_records_or_error(text[:-truncated_length] or "[", part_size) == read_records_or_error(
            text[:-truncated_length] or "[", 10**6
        )

    assert_same_result()


def test_import_rejects_long_request_with_resource_after_spans(run_import, monkeypatch):
    monkeypatch.setattr(files, "PART_SIZE", 500)
    [group] = build_export_request(build_turn_spans())["resourceSpans"]
    with pytest.raises(CommandError, match="'resource' must come before"):
        run_import({"resourceSpans": [dict(reversed(group.items()))]})


def test_import_assigns_api_turns_to_agent_option(run_import):
    assert run_import([build_turn_json(1), build_turn_json(2)]) == [1, 4, 2]
    assert Conversation.objects.get().agent.slug == "shop"


def test_import_builds_traces_split_across_files_or_without_root(run_import):
    spans = build_turn_spans()
    assert run_import(
        build_export_request(spans[2:]),
        build_export_request(spans[:2]),
        build_export_request(build_turn_spans("ef" * 15 + "01")[:3]),
    ) == [2, 4, 2]
    assert [[message.content for message in transcript.messages] for transcript in load_all_transcripts()] == [
        [QUESTION, REPLY]
    ] * 2
    assert not WaitingSpans.objects.exists()
    assert not Timer.objects.exists()


@pytest.mark.parametrize("layout", ["one request", "array", "lines"])
def test_read_records_memory_is_independent_of_file_size(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(files, "PART_SIZE", 2**15)

    def measure_peak_memory(turn_count):
        traces = [build_turn_spans(f"{index + 1:032x}") for index in range(turn_count)]
        (path := tmp_path / "spans.json").write_text(
            {
                "one request": json.dumps(build_export_request(span for spans in traces for span in spans)),
                "array": json.dumps([build_export_request(spans) for spans in traces]),
                "lines": "\n".join(json.dumps(build_export_request(spans)) for spans in traces),
            }[layout]
        )
        tracemalloc.start()
        groups = (group for _, part in files.read_records(path) for group in part["resourceSpans"])
        assert sum(len(scope["spans"]) for group in groups for scope in group["scopeSpans"]) == 4 * turn_count
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_memory(400) < 1.5 * measure_peak_memory(80)


def test_import_parses_anthropic_blocks_of_every_role(run_import):
    def build_tool_use_block(block_type, name):
        return {"type": block_type, "id": name, "name": name, "input": {}}

    messages = [
        {"role": "user", "content": "Is it open?"},
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "Hmm."}, build_tool_use_block("tool_use", "hours")],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "hours", "content": "timed out", "is_error": True},
                {"type": "text", "text": "Try the web."},
            ],
        },
        {
            "role": "assistant",
            "content": [
                {"type": "text", "text": "Searching."},
                build_tool_use_block("server_tool_use", "web"),
                {"type": "web_search_tool_result", "tool_use_id": "web", "content": [{"title": "Open to 9"}]},
                {"type": "text", "text": "It is "},
                {"type": "text", "text": "open to 9.", "citations": [{"cited_text": "Open to 9"}]},
            ],
        },
    ]
    run_import({"system": [{"type": "text", "text": "Be brief."}], "messages": messages})
    [transcript] = load_all_transcripts()
    assert [message.content for message in transcript.messages] == ["Is it open?", "Try the web.", "It is open to 9."]
    assert [(call.name, call.error) for call in list_tool_calls(transcript)] == [("hours", "timed out"), ("web", "")]
    assert [trace.system_prompt for trace in transcript.traces.values()] == ["Be brief."]


def test_import_omits_tau2_customer_tool_calls(run_import):
    messages = [
        {"role": "user", "tool_calls": [{"id": "1", "name": "reboot", "arguments": {}}]},
        {"role": "tool", "id": "1", "content": "done", "requestor": "user"},
        {"role": "user", "content": "Still broken."},
        {"role": "assistant", "content": "Sorry.", "usage": {"prompt_tokens": 7, "completion_tokens": 2}},
    ]
    info = {"environment_info": {"policy": "Be kind."}}
    assert run_import({"info": info, "simulations": [{"task_id": "1", "messages": messages}]}) == [1, 2, 1]
    [trace] = load_all_transcripts()[0].traces.values()
    assert trace.system_prompt == "Be kind."
    assert [step.input_tokens for step in trace.steps] == [7]


def test_import_matches_public_anthropic_transcripts(shared_data):
    paths = sorted((shared_data / "anthropic-messages").glob("*.json"))
    assert import_files(paths, "public").conversation_count == len(paths) == 28
    for path, transcript in zip(paths, load_all_transcripts(), strict=True):
        messages = json.loads(path.read_text())["messages"]
        blocks = [block for message in messages for block in message["content"]]
        expected_calls = [(block["name"], block["input"]) for block in blocks if block["type"].endswith("tool_use")]
        expected = [blocks[0]["text"], *([blocks[-1]["text"]] if blocks[-1]["type"] == "text" else [])]
        assert [message.content for message in transcript.messages] == expected, path.name
        assert [(call.name, call.input) for call in list_tool_calls(transcript)] == expected_calls, path.name
        result_count = sum(block["type"].endswith("tool_result") for block in blocks)
        assert sum(call.output is not None for call in list_tool_calls(transcript)) == result_count, path.name


@pytest.mark.parametrize(
    ("name", "conversation_count", "tool_call_count"),
    [("tau-bench-airline/gpt-4o-airline.json", 200, 1164), ("tau2-results/gpt-4.1-airline-sample.json", 6, 32)],
)
def test_import_counts_match_public_benchmark_results(shared_data, name, conversation_count, tool_call_count):
    assert import_files([shared_data / name], "public").conversation_count == conversation_count
    assert (
        sum(call.output is not None for transcript in load_all_transcripts() for call in list_tool_calls(transcript))
        == tool_call_count
    )


KNOWLEDGE_TOOLS = ["search_knowledge"]


@pytest.mark.parametrize(
    ("name", "empty_trace_count", "expected_turns"),
    [
        ("otel-proto-example.json", 1, []),
        ("prism-rag-earnings.json", 0, [("what was meta's revenue in Q4 2023", "Q4 2023 was $40.1 billion.", [])]),
        (
            "prism-smol-deep-research.json",
            0,
            [("what are the AI trends in 2025", "### 1. Task outcome (short version)", ["web_search", "final_answer"])],
        ),
        ("agentevals-tempo-helm.json", 0, [("list all helm releases", "two Helm releases", ["helm_list_releases"])]),
        (
            "sideseat-vercel-5-8.jsonl",
            6,
            [
                ("What is 15% of 240?", "15% of 240 is **36**.", ["calculator"]),
                ("Calculate the area of a circle with radius 5 (use 3.14159 for pi)", "78.54", ["calculator"] * 2),
                ("What is SideSeat and how does it help with AI observability?", "## SideSeat", KNOWLEDGE_TOOLS),
                ("How does RAG work and what are its key components?", "here's how **RAG", KNOWLEDGE_TOOLS),
                ("What embedding models are available for vector search?", "**Embedding Models:**", KNOWLEDGE_TOOLS),
            ],
        ),
    ],
)
def test_import_matches_public_otlp_exports(shared_data, name, empty_trace_count, expected_turns):
    notes = import_files([shared_data / "otlp-exports/otlp-json" / name], "public").notes
    assert sum("no conversation in this trace" in note for note in notes) == empty_trace_count
    sorted_transcripts = sorted(load_all_transcripts(), key=lambda transcript: transcript.messages[0].created_at)
    for transcript, (question, reply, tools) in zip(sorted_transcripts, expected_turns, strict=True):
        assert [message.role for message in transcript.messages] == ["user", "assistant"]
        assert transcript.messages[0].content.strip() == question
        assert reply in transcript.messages[1].content
        assert [call.name for call in list_tool_calls(transcript)] == tools
