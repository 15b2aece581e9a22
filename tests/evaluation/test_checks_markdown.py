import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluation.checks.markdown import MarkdownTable, parse_markdown_tables

TABLE = "| Unit | Rent |\n| --- | ---: |\n| 4B | $900 |\n| 5C | $950 |"
HEADERS, ROWS = ["Unit", "Rent"], [["4B", "$900"], ["5C", "$950"]]


@pytest.mark.parametrize(
    "text", [f"```\n{TABLE}\n```", f"~~~markdown\n{TABLE}\n~~~", f"Example:\n```\n{TABLE}", "a | b\n---", "a | b"]
)
def test_parse_markdown_tables_ignores_code_fences_and_prose(text):
    assert parse_markdown_tables(text) == []


@pytest.mark.parametrize(
    ("text", "first_row_line"),
    [
        (TABLE, 2),
        (f"Two units:\n{TABLE}\nBoth are free.", 3),
        (f"```\n{TABLE}\n```\n{TABLE}", 8),
        (f"One\rline\n{TABLE}".replace("\n", "\r\n"), 3),
        (f"> {TABLE}".replace("\n", "\n> "), 2),
        (f"- Units:\n{TABLE}".replace("\n", "\n  "), 3),
        ("Unit | Rent\n--|--\n**4B** [1] | `$900`\n5C | $950", 2),
    ],
)
def test_parse_markdown_tables_finds_rows_and_their_first_line(text, first_row_line):
    assert parse_markdown_tables(text) == [MarkdownTable(first_row_line, HEADERS, ROWS)]


def test_parse_markdown_tables_finds_each_table():
    assert [table.first_row_line for table in parse_markdown_tables(f"{TABLE}\n\n{TABLE}")] == [2, 7]


def test_parse_markdown_tables_keeps_escaped_pipe_in_cell():
    assert parse_markdown_tables("| a |\n|--|\n| x \\| y |")[0].rows == [["x | y"]]


@given(st.lists(st.sampled_from(["a|b", "-|-", "|", "```", "> ", "- ", "\n", "\n", "\r", "x", "a|b\n--|--\n"])))
def test_parse_markdown_tables_rows_are_consecutive_lines(fragments):
    text = "".join(fragments)
    for table in parse_markdown_tables(text):
        lines = text.split("\n")[table.first_row_line :][: len(table.rows)]
        assert ["|" in line for line in lines] == [True] * len(table.rows)
