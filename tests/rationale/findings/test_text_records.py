import pytest

from rationale.findings.text_records import parse_text_records


@pytest.mark.parametrize(
    "text",
    [
        "id: A1\nstatus: open\n\nid: A2\nstatus: closed",
        "- id: A1, status: open\n- id: A2, status: closed",
        "id=A1 status=open\nid=A2 status=closed",
        "[Ticket(id=A1, status=open), Ticket(id=A2, status=closed)]",
        "id,status\nA1,open\nA2,closed",
        "| id | status |\n|---|---|\n| A1 | open |\n| A2 | closed |",
    ],
)
def test_parse_text_records_reads_each_layout(text):
    [root] = parse_text_records(text)
    records = [{field.key: text[field.start : field.end] for field in record.children} for record in root.children]
    assert records == [{"id": "A1", "status": "open"}, {"id": "A2", "status": "closed"}]


@pytest.mark.parametrize(
    "text", ["Error: no such order", "Refunds take five days.", "Hello, Sam\nThanks for writing, we will reply soon."]
)
def test_parse_text_records_finds_none_in_prose(text):
    assert parse_text_records(text) == []
