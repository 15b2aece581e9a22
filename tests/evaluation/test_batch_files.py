import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conversations.exceptions import InvalidInputError
from evaluation.batches.files import parse_batch
from evaluation.batches.schemas import CaseSpec
from tests.support.workbooks import build_workbook, build_zip

CASE = {
    "id": "tour",
    "turns": ["Monday, or not?", "And then?"],
    "expected": "Offers a slot.",
    "checks": [{"contains": "10:30"}],
}

CSV = 'id,turn 1,turn 2,expected,contains\ntour,"Monday, or not?",And then?,Offers a slot.,10:30\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tours.json", json.dumps([CASE], indent="\t")),
        (
            "tours.yaml",
            "cases:\n- id: tour\n  turns: ['Monday, or not?', 'And then?']\n"
            "  expected: Offers a slot.\n  checks:\n  - contains: 10:30",
        ),
        ("tours.csv", CSV),
        ("Tours.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        (
            "tours.csv",
            "My cases;;\n\n ID ;Turn 2;Turn 1;Expected behaviour;Checks;Notes\n;;;\n"
            'tour;And then?;Monday, or not?;Offers a slot.;"contains: 10:30";x',
        ),
        (
            "tours.tsv",
            'id\tturns\texpected\tcontains\ntour\t"[""Monday, or not?"", ""And then?""]"\tOffers a slot.\t10:30',
        ),
    ],
)
def test_parse_batch_returns_same_batch_for_every_format(name, text):
    batch = parse_batch(name, text.encode())
    assert batch.slug == "tours"
    assert batch.cases == [CaseSpec(**CASE)]


@pytest.mark.parametrize("names", ["book\npay", "book, pay", "book;pay", "[book, pay]", "- book\n- pay"])
def test_parse_batch_splits_cell_into_one_check_per_item(names):
    [case] = parse_batch("a.csv", f'input,tool_not_called,not_matches\nHi,"{names}","a+\nb+"'.encode()).cases
    expected = [{"tool_not_called": "book"}, {"tool_not_called": "pay"}, {"not_matches": "a+"}, {"not_matches": "b+"}]
    assert case.checks == expected


def test_parse_batch_preserves_yaml_scalars_as_strings():
    [case] = parse_batch("a.yaml", b"- {id: 007, turns: [no, 2026-01-02, 1_000], judge: no, checks: [limit: 5]}").cases
    assert case.id == "007"
    assert case.turns == ["no", "2026-01-02", "1_000"]
    assert case.judge is False
    assert case.checks == [{"limit": 5}]


EXPONENTIAL_ALIASES_YAML = "a0: &a0 [x, x]\n" + "".join(
    f"a{level}: &a{level} [*a{level - 1}, *a{level - 1}]\n" for level in range(1, 40)
)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", "cases: [", "not valid YAML at line"),
        ("a.yaml", "", "is not a batch"),
        ("a.yaml", "cases: []", "cases: List should have at least 1"),
        ("a.yaml", "- {turns: [a], check: []}", r"cases\[0\].check: Extra"),
        ("a.yaml", "- {turns: [a], checks: [contians: b]}", r"cases\[0\].checks\[0\]: .*try contains"),
        (
            "a.yaml",
            "- turns: [a]\n  checks:\n  - contains: b\n    contains: c",
            "line 4: the key contains is given twice",
        ),
        ("a.yaml", "- {id: x, turns: [a]}\n- {id: x, turns: [b]}", "'x' is given more than once"),
        ("a.yaml", "- {turns: [a], checks: [{contains: b, turn: 2}]}", "names turn 2"),
        ("a.yaml", "- !!python/name:os.getcwd", "not valid YAML"),
        ("a.yaml", EXPONENTIAL_ALIASES_YAML, "aliases"),
        ("a.yaml", "[" * 50_000, "nest"),
        ("a.yaml", "&a [*a]", "nested"),
        ("a.yaml", "- turns: [é]\n  checks:\n  - not_contains: [café, $1,975]", r"line 3: .* after '\$1'"),
        ("a.yaml", "- turns:\n  - Where is order #1182?", "line 2: .* put quotes around it"),
        ("a.csv", "input,limit\na,#REF!", "line 2: .*limit has no value"),
        ("a.csv", "name,answer\na,b", "no header row"),
        ("a.csv", "input,contians\na,b", "'contians' is not known"),
        ("a.csv", "input,expected\na,b,c", "line 2: column 3 has no header"),
        ("a.csv", 'input,expected\n"a,b\nc,d', "not valid CSV"),
        ("a.csv", "input,expected\n,b", "line 2: the row has no turn"),
        ("a.csv", "input\ncafé".encode("cp1252"), "not UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_parse_batch_error_names_location_and_cause(name, content, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_batch(name, content if isinstance(content, bytes) else content.encode())


@given(
    st.lists(st.text('ab,;"\n|é', min_size=1).map(lambda text: f"q{text}?"), min_size=1, unique=True),
    st.sampled_from(",;\t"),
)
def test_parse_batch_round_trips_csv_questions(questions, delimiter):
    csv.writer(file := io.StringIO(), delimiter=delimiter).writerows(
        [["input", "expected"], *([question, "x"] for question in questions)]
    )
    assert [case.turns[0] for case in parse_batch("a.csv", file.getvalue().encode()).cases] == questions


@given(st.text('input,:-[]{}"\n &*a1!'), st.sampled_from(["a.yaml", "a.csv", "a.json"]))
def test_parse_batch_returns_batch_or_raises_invalid_input(text, name):
    try:
        batch = parse_batch(name, f"input\n{text}".encode() if name == "a.csv" else text.encode())
    except InvalidInputError:
        return
    assert batch.cases


@pytest.mark.parametrize(
    ("filename", "content"),
    [
        ("a.csv", build_workbook([["id", "input"], [1, "Fee?"], [2, "Open?"]])),
        ("a.jsonl", b'{"id": "1", "turns": ["Fee?"]}\n\n{"id": "2", "turns": ["Open?"]}\n'),
        ("a.json", b'{"id": "1", "turns": ["Fee?"]}\r\n{"id": "2", "turns": ["Open?"]}'),
    ],
    ids=["workbook", "lines", "lines named as JSON"],
)
def test_parse_batch_reads_workbook_and_json_lines(filename, content):
    assert parse_batch(filename, content) == parse_batch("a.csv", b"id,input\n1,Fee?\n2,Open?")


def test_parse_batch_names_zip_archive():
    with pytest.raises(InvalidInputError, match="is a zip archive"):
        parse_batch("a.zip", build_zip({"a.csv": CSV}))
