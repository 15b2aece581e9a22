import pytest

from rationale.findings.statements import get_reply_view
from tests.factories import build_reply_evidence

ORDERS = {"orders": [{"order_id": "#W101", "name": "Desk Lamp"}, {"order_id": "#W202", "name": "Kettle"}]}


@pytest.mark.parametrize(
    "reply",
    [
        "Order #W101 is late. Order #W202 is here. It is marked.",
        "1. Order W101\n   - Status: late\n2. Order W202\n   - Status: marked",
        "1. Order W101\n- late\n\n2. Order W202\n- marked",
        "### W101\nIt is late.\n\n### W202\nIt is marked.",
        "- Order: W101\n- Status: late\n- Order: W202\n- Status: marked",
        "| Order | Status |\n|---|---|\n| W101 | late |\n| W202 | marked |",
        "| | W101 | W202 |\n|---|---|---|\n| Status | late | marked |",
        '{"orders": [{"status": "late", "id": "W101"}, {"status": "marked", "id": "W202"}]}',
        "The desk lamp is late. The kettle is marked.",
    ],
)
def test_statement_subjects_come_from_the_nearest_scope(reply):
    statements = get_reply_view(build_reply_evidence(reply, result=ORDERS)).statements
    [statement] = [statement for statement in statements if "marked" in statement.text]
    assert [mention.records[0].identifier for mention in statement.subjects] == ["#W202"]


def test_statement_in_a_new_paragraph_has_no_subject():
    view = get_reply_view(build_reply_evidence("Order W101 is late.\n\nAnything else?", result=ORDERS))
    assert view.statements[-1].subjects == []
