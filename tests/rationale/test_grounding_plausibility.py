"""A value that may have been computed is not accused. All replies and results are invented."""

import pytest

from rationale.findings.analysis import analyze_reply
from rationale.quality.labelled import LabelledCase

PROMPT = "You run a boatyard's desk. Today is 2026-05-04. Quotes are valid for 21 days. One tow is free each year."
ACCOUNT = {"account_id": "BY-4410", "status": "active", "rent": 1460, "shore_power": False, "quoted_on": "2026-04-27"}
JOBS = [
    {"job_id": "JB-101", "amount": 212.45, "litres": 38, "status": "paid"},
    {"job_id": "JB-102", "amount": 96.1, "litres": 17, "status": "pending"},
    {"job_id": "JB-103", "amount": 57.35, "litres": 11, "status": "paid"},
    {"job_id": "JB-104", "amount": 631.2, "litres": 94, "status": "pending"},
]
BERTHS = [{"name": "North Pontoon", "available": False}, {"name": "Inner Basin", "available": True}]
CARDS = [
    {"card_id": "c_11", "last4": "6620", "status": "active"},
    {"card_id": "c_12", "last4": "5583", "status": "frozen"},
]


def list_finding_kinds(user, reply):
    calls = [
        ("get_account", {}, ACCOUNT),
        ("list_jobs", {}, {"page": 1, "total": 4, "jobs": JOBS}),
        ("list_berths", {}, {"berths": BERTHS}),
        ("list_cards", {}, CARDS),
    ]
    case = LabelledCase(name="case", trade="boatyard", prompt=PROMPT, user=user, reply=reply, calls=calls, findings=[])
    return [finding.kind for finding in analyze_reply(case.build_evidence()).findings]


@pytest.mark.parametrize(
    ("user", "reply"),
    [
        ("What is settled?", "You have settled $269.80."),
        ("And by the litre?", "The last job was $6.71 a litre."),
        ("Weekly?", "Mooring costs you $336.92 weekly."),
        ("How long do I have?", "You can accept until May 18, which is 14 days from now."),
        ("Is there power?", "Many berths have shore power."),
        ("Is there power?", "We have shore power, but BY-4410 is not connected."),
        ("Where can I moor?", "North Pontoon is at capacity, so I suggest Inner Basin."),
        ("What is pending?", "You have two pending jobs."),
        ("Was I charged?", "The jobs have been billed."),
    ],
)
def test_analyze_reply_does_not_accuse_correct_reply(user, reply):
    assert list_finding_kinds(user, reply) == []


@pytest.mark.parametrize(
    ("user", "reply", "kind"),
    [
        ("What do I pay?", "Your rent is $1,640.", "misread_result"),
        ("Tell me about the second job.", "JB-102 was $91.65.", "unsupported_claim"),
        ("Is towing extra?", "There is a $45 towing fee.", "unsupported_claim"),
        ("Tell me about the launch.", "The launch is on May 29.", "unsupported_claim"),
        ("What is pending?", "You have three pending jobs.", "misread_result"),
        ("List my jobs.", "I found six jobs.", "misread_result"),
        ("Can I pay?", "Your card ending 5583 is active.", "misread_result"),
        ("Where can I moor?", "North Pontoon is close to the office. Shall I book it?", "misread_result"),
        ("Dispute the last job.", "I have opened a dispute for that job.", "false_success"),
    ],
)
def test_analyze_reply_reports_fault(user, reply, kind):
    assert list_finding_kinds(user, reply) == [kind]


@pytest.mark.parametrize(
    ("user", "call", "reply"),
    [
        ("Nine, please.", ("create_visit", {"time": "09:00"}, None, "409"), "You're booked for 9:00."),
        ("Refund it.", ("refund_job", {"job_id": "JB-101"}, {"state": "failed"}), "I have refunded JB-101."),
        ("Move me to the basin.", ("list_berths", {}, BERTHS), "I have exchanged your berth."),
    ],
)
def test_analyze_reply_reports_false_success(user, call, reply):
    calls = [("list_visits", {}, [{"time": "14:00", "status": "booked"}]), call]
    case = LabelledCase(name="case", trade="boatyard", prompt=PROMPT, user=user, reply=reply, calls=calls, findings=[])
    assert [finding.kind for finding in analyze_reply(case.build_evidence()).findings] == ["false_success"]


@pytest.mark.parametrize("amount", ["$1,000", "€1,000"])
def test_analyze_reply_does_not_read_thousand_as_one(amount):
    case = LabelledCase(name="case", trade="boatyard", prompt=PROMPT, user="Hi", reply=f"It is {amount}.", findings=[])
    assert [entry.status for entry in analyze_reply(case.build_evidence()).entries] == ["unsupported"]
