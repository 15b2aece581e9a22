"""Import of invented chat logs, session transcripts, workbooks and zip archives."""

import gzip
import io
import json
import random
import tracemalloc
from datetime import UTC, datetime

import pytest
from django.core.management import CommandError, call_command

from conversations.exceptions import InvalidInputError
from conversations.ingestion import file_import
from conversations.models import Conversation
from conversations.parsers import files, sources
from conversations.parsers.chat_logs.columns import LogOptions
from conversations.parsers.chat_logs.times import parse_time
from conversations.selectors import load_transcript
from tests.support.mutation import mutate_value
from tests.support.workbooks import build_workbook, build_zip

pytestmark = pytest.mark.django_db

EXPECTED = {"a": ["Fee?", "$45, monthly.", "Dogs?", "Yes."], "b": ["Open?", "At 9."]}
HEADER = ["Session ID", "Sender", "Message", "Sent at (UTC)"]
ROWS = [
    ["a", "Customer", "Fee?", "2026-03-13 10:00"],
    ["b", "Customer", "Open?", "2026-03-13 10:00"],
    ["a", "Bot", "$45, monthly.", "2026-03-13 10:00"],
    ["b", "Bot", "At 9.", "2026-03-13 10:01"],
    ["a", "Customer", "Dogs?", "2026-03-13 10:02"],
    ["a", "Bot", "Yes.", "2026-03-13 10:03"],
]
EXCHANGES = [["a", "Fee?", "$45, monthly."], ["b", "Open?", "At 9."], ["a", "Dogs?", "Yes."]]


def format_csv(header, rows, delimiter=","):
    return "".join(delimiter.join(f'"{cell}"' for cell in row) + "\n" for row in [header, *rows])


def build_objects(header, rows):
    return [dict(zip(header, row, strict=True)) for row in rows]


def format_lines(records):
    return "\n".join(map(json.dumps, records))


def build_messages(*texts):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


CSV = format_csv(HEADER, ROWS)
ROLE_OBJECTS = build_objects(["threadId", "role", "content", "timestamp"], ROWS)
CONTENTS_BY_LAYOUT = {
    "csv": CSV,
    "semicolons below a title": "Chats of March\n\n" + format_csv(HEADER, ROWS, ";"),
    "utf-16 tabs": format_csv(HEADER, ROWS, "\t").encode("utf-16"),
    "gzip": gzip.compress(CSV.encode()),
    "newest first": format_csv(HEADER, ROWS[::-1]),
    "shuffled": format_csv(HEADER, ROWS[3:] + ROWS[:3]),
    "day first": CSV.replace("2026-03-13", "13/03/2026"),
    "unknown ID column": CSV.replace("Session ID", "enquiry_ref"),
    "exchanges": format_csv(["chat_id", "user_message", "bot_response"], EXCHANGES),
    "workbook": build_workbook([["Notes"]], [["Chats"], HEADER, *ROWS]),
    "zip": build_zip({"logs/march.csv": CSV, "__MACOSX/logs/._march.csv": b"\xff", "README.md": "Chats"}),
    "workbook in a zip": build_zip({"march.xlsx": build_workbook([HEADER, *ROWS])}),
    "json array": json.dumps(ROLE_OBJECTS[::-1]),
    "json lines": format_lines(build_objects(HEADER, ROWS)),
    "wrapped rows": json.dumps({"total": 6, "data": ROLE_OBJECTS}),
    "json exchanges": format_lines(build_objects(["conversation_id", "question", "answer"], EXCHANGES)),
    "nested rows": format_lines(
        {"uuid": key, "chat_messages": [{"sender": row[1], "text": row[2]} for row in ROWS if row[0] == key]}
        for key in "ab"
    ),
    "wrapped transcripts": json.dumps(
        {"conversations": [{"id": key, "messages": build_messages(*texts)} for key, texts in EXPECTED.items()]}
    ),
    "session exchanges": format_lines(
        {"session_id": key, "messages": build_messages(*texts)} for key, *texts in EXCHANGES
    ),
    "session requests": format_lines(
        {"sessionId": key, "messages": build_messages(*EXPECTED[key][:count])}
        for key, count in [("a", 2), ("b", 2), ("a", 4)]
    ),
}


@pytest.fixture
def run_import(tmp_path):
    """Return a function that imports a file's content and returns the count of new messages and the notes."""

    def import_content(content, *options):
        (path := tmp_path / "log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        stdout, stderr = io.StringIO(), io.StringIO()
        call_command("import_conversations", path, "--agent", "shop", "--json", *options, stdout=stdout, stderr=stderr)
        return json.loads(stdout.getvalue())["messages"], stderr.getvalue()

    return import_content


def load_transcripts():
    return {row.external_id: load_transcript(row) for row in Conversation.objects.order_by("pk")}


def load_contents():
    return {key: [message.content for message in value.messages] for key, value in load_transcripts().items()}


def iter_parsed_records(path):
    return file_import._FileParser(path, "shop", LogOptions(), []).iter_records()


@pytest.mark.parametrize("layout", CONTENTS_BY_LAYOUT)
def test_import_gives_same_conversations_for_every_log_layout(run_import, layout):
    run_import(CONTENTS_BY_LAYOUT[layout])
    assert load_contents() == EXPECTED
    assert run_import(CONTENTS_BY_LAYOUT[layout])[0] == 0


def test_import_streams_long_array_of_rows(run_import, monkeypatch):
    monkeypatch.setattr(files, "PART_SIZE", 50)
    monkeypatch.setattr(files, "ROW_CHECK_LENGTH", 2)
    run_import(json.dumps(ROLE_OBJECTS))
    assert load_contents() == EXPECTED


def test_import_declares_that_log_has_no_prompt_or_tool_calls(run_import):
    run_import(CSV)
    [trace] = load_transcripts()["b"].traces.values()
    assert trace.system_prompt is None
    assert trace.gaps == ["the chat log records no tool calls or retrieved documents"]


def test_import_keeps_time_and_end_user_of_rows(run_import):
    run_import("chat,user_id,question,answer,date,time\nc,u7,Fee?,$45,13.03.2026,10:30\n")
    assert load_transcripts()["c"].messages[0].created_at == datetime(2026, 3, 13, 10, 30, tzinfo=UTC)
    assert Conversation.objects.get().end_user == "u7"


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (CONTENTS_BY_LAYOUT["unknown ID column"], "grouped into conversations by the column 'enquiry_ref'"),
        (CONTENTS_BY_LAYOUT["zip"], "were not read: 1, such as 'README.md'"),
        ("question,answer\nFee?,$45\n", "each row is a conversation"),
        (CSV + "a,Bot,,\n", "rows without any text were left out: 1"),
        (build_workbook([["Notes"]], [HEADER, *ROWS]), "only the sheets with a chat log's header were read: 'Sheet2'"),
    ],
    ids=["inferred column", "zip member", "no conversation", "empty row", "sheets"],
)
def test_import_notes_what_it_inferred_or_left_out(run_import, content, note):
    assert note in run_import(content)[1]


AMBIGUOUS_LOGS = [
    (CSV.replace("2026-03-13", "01/02/2026"), "line 2: the date in '01/02/2026 10:00' is ambig", "--date-order=dmy"),
    (CSV.replace("2026-03-13 ", ""), "line 2: '10:00' is not a date", "--column=time="),
    (CSV.replace("Bot", "Ava"), "line 4: the Sender 'Ava' is not known", "--role=Ava=assistant"),
    (CSV.replace('"b","Bot"', '"b","Agent"'), "'agent' may be a member of staff", "--role=agent=assistant"),
    (CSV.replace("Session ID", "Topic"), "it could be 'Topic'", "--column=conversation=Topic"),
    (json.dumps(ROLE_OBJECTS).replace("content", "words"), "no column holds the text", "--column=text=Words"),
    (CSV.replace("Message", "Words"), "no header row", "--column=text=words"),
    (
        format_csv(["chat_id", "prompt", "reply", "output"], [[*row, "ok"] for row in EXCHANGES]),
        "'reply' and 'output' could both hold the reply",
        "--column=reply=reply",
    ),
]


@pytest.mark.parametrize(("content", "error_pattern", "option"), AMBIGUOUS_LOGS, ids=[row[2] for row in AMBIGUOUS_LOGS])
def test_import_refuses_ambiguous_log_until_option_resolves_it(run_import, content, error_pattern, option):
    with pytest.raises(CommandError, match=error_pattern):
        run_import(content)
    run_import(content, option)
    assert load_contents() == EXPECTED


def test_import_stores_staff_rows_as_typed_by_staff(run_import):
    run_import(CSV.replace('"b","Bot"', '"b","Agent"'), "--role=agent=staff")
    assert [message.kind for message in load_transcripts()["b"].messages] == ["reply", "manual"]


@pytest.mark.parametrize(
    ("content", "error_pattern"),
    [
        (CSV + ",Bot,Hi,\n", "line 8: the column 'Session ID' is empty"),
        (CSV + "1.23457E+15,Bot,Hi,\n", "line 8: a spreadsheet rounded"),
        (CSV + "a,Bot,Hi, you,2026-03-13\n", "line 8: column 5 has no header"),
        (CSV + 'a,Bot,"Hi\na,Bot,Bye\n', "line 8: not valid CSV"),
        ((CSV + "a,Bot,café,\n").encode("cp1252"), "line 8 is not UTF-8"),
        (CSV.replace("Sent at (UTC)", "Message"), "two columns are named 'Message'"),
        (b"PAR1\xff", "is a Parquet file"),
        (build_zip({"a.csv": CSV})[:-30], "not readable as a zip archive"),
        (build_zip({"a.png": b"\xff"}), "holds no file that ends in .json"),
        (build_zip({"a.json": "{"}), "log.csv: a.json: not valid JSON"),
        (build_workbook([HEADER], extra_row='<row><c r="XFD1048576"><v>1</v></c></row>'), "a sheet spans 17,179"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_import_names_cause_of_unreadable_file(run_import, content, error_pattern):
    with pytest.raises(CommandError, match=error_pattern):
        run_import(content)
    assert not Conversation.objects.exists()


@pytest.mark.parametrize(
    ("limit", "error_pattern"), [("MAX_ZIP_MEMBERS", "more than 1 files"), ("MAX_ZIP_BYTES", "inflates")]
)
def test_import_refuses_zip_beyond_limit(run_import, monkeypatch, limit, error_pattern):
    monkeypatch.setattr(sources, limit, 1)
    with pytest.raises(CommandError, match=error_pattern):
        run_import(build_zip({"a.csv": CSV, "b.csv": CSV}))


def test_import_skips_session_transcript_stored_under_its_content_hash(run_import):
    run_import(json.dumps({"messages": build_messages("Open?", "At 9.")}))
    count, notes = run_import(json.dumps({"session_id": "b", "messages": build_messages("Open?", "At 9.")}))
    assert count == 0
    assert "already stored under the hash of their content: 1" in notes


@pytest.mark.parametrize(
    "text",
    ["2026-03-01T12:30:00+02:00", "1772361000", "1772361000000", "March 1, 2026 10:30 AM", "1 Mar 2026 12:30 GMT+2"],
)
def test_parse_time_reads_common_spellings(text):
    assert parse_time(text, "") == datetime(2026, 3, 1, 10, 30, tzinfo=UTC)


@pytest.mark.parametrize("text", ["46082.4375", "March 1 10:30", "2026-03-01 10:30 IST", "soon", "9" * 30])
def test_parse_time_refuses_incomplete_or_ambiguous_time(text):
    with pytest.raises(InvalidInputError):
        parse_time(text, "")


def test_log_memory_is_independent_of_row_count(tmp_path, monkeypatch):
    monkeypatch.setattr("conversations.parsers.chat_logs.log.SAMPLE_ROW_COUNT", 20)

    def measure_peak_memory(row_count):
        rows = [[number % (row_count // 2), "Fee?" * 500, "$45"] for number in range(row_count)]
        (path := tmp_path / "log.csv").write_text(format_csv(["chat_id", "question", "answer"], rows))
        tracemalloc.start()
        assert sum(len(record.values) for record in iter_parsed_records(path)) == row_count
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(2)  # Builds the schemas.
    assert measure_peak_memory(600) < 1.5 * measure_peak_memory(100)


def mutate_file(content, rng):
    if isinstance(content, str) and content[0] in "[{":
        records = map(json.loads, content.splitlines())
        return format_lines(mutate_value(record, rng) if rng.random() < 0.6 else record for record in records).encode()
    data = bytearray(content if isinstance(content, bytes) else content.encode())
    for _ in range(rng.randint(1, 3)):
        data[rng.randrange(len(data))] = rng.choice([rng.randrange(256), *b'",\n09/'])
    return data


@pytest.mark.parametrize("layout", CONTENTS_BY_LAYOUT)
def test_file_parser_reads_or_explains_mutated_log(tmp_path, layout):
    rng, error_count, round_count = random.Random(layout), 0, 25
    for _ in range(round_count):
        (path := tmp_path / "log").write_bytes(mutate_file(CONTENTS_BY_LAYOUT[layout], rng))
        try:
            list(iter_parsed_records(path))
        except InvalidInputError:
            error_count += 1
    assert error_count > 0
