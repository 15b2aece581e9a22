"""Invented tool results from four trades, as (tool name, output) or (tool name, output, input), for the detectors."""

from rationale.findings.analysis import analyze_reply
from tests.factories import build_reply_evidence, build_tool_step


def list_misreadings(reply, calls, **turn):
    steps = [
        build_tool_step(name, tool_input[0] if tool_input else None, output) for name, output, *tool_input in calls
    ]
    findings = analyze_reply(build_reply_evidence(reply, steps=steps, **turn)).findings
    return [finding for finding in findings if finding.kind == "misread_result"]


def build_order(order_id, status, total, tracking_id, item_name):
    return {
        "order_id": order_id,
        "user_id": "ines_vogt_41",
        "status": status,
        "total": total,
        "items": [{"name": item_name, "product_id": "5500" + order_id[-3:], "price": total}],
        "fulfillments": [{"tracking_id": [tracking_id]}] if tracking_id else [],
    }


def build_variant(item_id, colour, size, price, is_available):
    return {"item_id": item_id, "options": {"colour": colour, "size": size}, "available": is_available, "price": price}


VARIANTS = [
    build_variant("810001", "blue", "small", 21.5, True),
    build_variant("810002", "blue", "large", 23.75, False),
    build_variant("810003", "red", "small", 19.25, True),
    build_variant("810004", "red", "large", 24.1, True),
    build_variant("810005", "green", "small", 22.4, False),
    build_variant("810006", "green", "large", 26.8, True),
]
CUSTOMER = {
    "user_id": "ines_vogt_41",
    "payment_methods": {"gift_card_71": {"source": "gift_card", "balance": 40, "id": "gift_card_71"}},
    "orders": ["#W5001", "#W5002", "#W5003", "#W5004"],
}
RETAIL = [
    ("get_user", CUSTOMER),
    ("get_order", build_order("#W5001", "delivered", 84.2, "774100235511", "Kettle")),
    ("get_order", build_order("#W5002", "shipped", 131.6, "774100987623", "Desk Lamp")),
    ("get_order", build_order("#W5003", "pending", 58.9, None, "Backpack")),
    ("get_product", {"name": "T-Shirt", "product_id": "9100", "variants": {v["item_id"]: v for v in VARIANTS}}),
]
TELECOM = [
    ("get_line", "Line ID: L2041\nStatus: Suspended\nPlan: Basic\nRoaming enabled: no\nContract end date: 2031-03-31"),
    ("get_line", "Line ID: L2042\nStatus: Active\nPlan: Premium\nRoaming enabled: yes\nContract end date: 2031-08-15"),
    (
        "list_bills",
        "[Bill(bill_id='B7001', total_due=62.5, due_date='2030-02-10', status='Paid'), "
        "Bill(bill_id='B7002', total_due=88.0, due_date='2030-03-10', status='Overdue')]",
    ),
]
CLINIC = [
    (
        "get_clinic",
        {
            "name": "Elm Clinic",
            "hours": {"mon": "08:00-18:00", "tue": "08:00-18:00", "sat": "09:00-13:00", "sun": "closed"},
            "wheelchairAccessible": True,
            "acceptsWalkIns": False,
            "parking": {"garage": False, "street": True, "valet": None},
        },
    ),
    (
        "list_appointments",
        [
            {"id": "AP-310", "doctor": "Okafor", "date": "2030-04-02", "time": "09:15", "status": "confirmed"},
            {"id": "AP-311", "doctor": "Lindqvist", "date": "2030-04-09", "time": "14:45", "status": "cancelled"},
            {"id": "AP-312", "doctor": "Marsh", "date": "2030-04-16", "time": "11:20", "status": "confirmed"},
        ],
    ),
    (
        "find_slots",
        {
            "slots": [
                {"date": "2030-04-23", "time": "10:00", "available": True},
                {"date": "2030-04-23", "time": "10:30", "available": False},
                {"date": "2030-04-23", "time": "15:00", "available": True},
            ]
        },
    ),
]
BANKING = [
    (
        "list_accounts",
        {
            "accounts": [
                {"type": "checking", "balance": 1520.75, "overdraft_protection": False},
                {"type": "savings", "balance": 9310.4, "overdraft_protection": False},
            ]
        },
    ),
    ("get_card", {"card_id": "CD-88", "status": "frozen", "limits": {"daily": 500, "monthly": 4000}}),
    ("list_transfers", "id,payee,amount,status\nTR-901,Acme,250.00,pending\nTR-902,Borealis,410.00,completed"),
]
