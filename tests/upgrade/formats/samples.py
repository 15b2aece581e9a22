"""Invented values with every stored field set, and what release 601074c stored for them.

Never regenerate or edit `version_1.json`: it stands for rows in users' databases.
"""

import json
from datetime import UTC, datetime
from pathlib import Path

from conversations.parsers.otlp.spans import ModelMessage, Span, ToolCallRequest
from conversations.schemas import HistoryEntry, Step, StepType, Trace
from evaluation.runs.metrics import AttemptRecord
from rationale.schemas import Citation, RationaleOutcome, ReceiptLine, ValueStatus

TRACE_ID = "ab" * 16
PROMPT = "You book tours."
TOOLS = [{"name": "open_slots"}]

TRACE = Trace(
    trace_id=TRACE_ID,
    system_prompt=PROMPT,
    tools=TOOLS,
    history=[HistoryEntry(role="user", content="Hello"), HistoryEntry(role="assistant")],
    gaps=["a gap"],
    steps=[
        Step(
            type=StepType.TOOL_CALL,
            name="open_slots",
            model="some-model",
            text="Café ☕",
            input={"unit": "4B", "limit": 2.5},
            output="Tuesday 10:30",
            error="slow",
            input_tokens=0,
            output_tokens=7,
            started_at=datetime(2026, 3, 1, 10, tzinfo=UTC),
            ended_at=datetime(2026, 3, 1, 10, 0, 1, 250, tzinfo=UTC),
            span_id="s1",
            attributes={"region": "west"},
        ),
        Step(type=StepType.DECISION, input=0, output=False),
        Step(type=StepType.LLM_CALL),
    ],
)

_CALL = ToolCallRequest(id="call-1", name="open_slots", arguments={"unit": "4B"})
SPANS = [
    Span(
        trace_id=TRACE_ID,
        id="s1",
        parent="s0",
        name="chat",
        start=1,
        end=2,
        attributes={"region": "west"},
        resource={"service.name": "leasing"},
        has_remote_parent=True,
        dropped_attributes=3,
        error="slow",
        convention="OpenInference",
        kind="model",
        conversation="c-1",
        end_user="u-1",
        gaps=["a gap"],
        input={"unit": "4B"},
        result="Tuesday 10:30",
        tool="open_slots",
        call_id="call-1",
        model="some-model",
        response_id="r-1",
        system=PROMPT,
        tools=TOOLS,
        inputs=[
            ModelMessage(role="user", text="Hello"),
            ModelMessage(role="tool", text="No.", call_id="call-0", tool="book", failed=True),
        ],
        outputs=[ModelMessage(role="assistant", text="Hello", calls=(_CALL,))],
        input_tokens=0,
        output_tokens=7,
    ),
    Span(trace_id=TRACE_ID, id="s2", parent="s1", name="tool", start=3, end=4, result=1, system="", tools=["other"]),
    Span(trace_id=TRACE_ID, id="s0", parent="", name="root", start=0, end=5),
]

_CITATION = Citation(source="tool_call", source_id="t/1", part="output", start=8, end=13, quote="10:30", label="get_a")
OUTCOME = RationaleOutcome(
    model="keyless",
    citations=[_CITATION, Citation(source="prompt", source_id="t", start=0, end=3, quote="You")],
    receipt=[
        ReceiptLine(
            value="11:00",
            kind="time",
            start=4,
            end=9,
            status=ValueStatus.COMPUTED,
            sources=[_CITATION],
            computation="10:30 + 30 minutes",
        ),
        ReceiptLine(value="$5", kind="amount", start=0, end=2, status=ValueStatus.UNSUPPORTED),
    ],
    selection={"shown": 2},
)


def build_attempt(pk, case_slug, outcome, *, problem="", trace="whole", dimension="selection"):
    failed = outcome == "fail"
    return AttemptRecord(
        pk=pk,
        case__slug=case_slug,
        case__digest="digest",
        case__dimension=dimension,
        number=pk + 10,
        state="judged",
        outcome=outcome,
        shortfalls={":case": outcome} if failed else {},
        failed_dimension="accuracy" if failed else "",
        failed_stage="render" if failed else "",
        checks_only=True,
        problem=problem,
        needs_trace=False,
        trace=trace,
        verdicts_due=3,
        verdicts_given=2 if outcome == "error" else 3,
        evaluator_errors=int(outcome == "error"),
    )


ATTEMPTS = [
    build_attempt(1, "a", "pass"),
    build_attempt(2, "a", "fail"),
    build_attempt(3, "b", "pass", trace="partial"),
    build_attempt(4, "b", "pass"),
    build_attempt(5, "c", "fail"),
    build_attempt(6, "d", "error", problem="timeout", dimension="tone"),
]

CASES = [
    {"turns": ["Is Monday free?"]},
    {
        "id": "full",
        "scenario": "tours",
        "dimension": "selection",
        "turns": ["Café?", "When?"],
        "expected": "Names a day.",
        "checks": ["not_empty", {"contains": "Monday", "turn": 2}],
        "judge": False,
    },
]
CRITERIA = [
    {"slug": "minimal", "checks": ["not_empty"]},
    {
        "slug": "full",
        "name": "Polite",
        "layer": "L3",
        "dimension": "tone",
        "stage": "render",
        "instruction": "It is polite.",
        "applies_to": {"ranking": True, "limit": 5, "follow_up": False, "question": "tour", "tool": "book"},
        "required": True,
    },
]
BATCH = {"slug": "tours", "agent": "leasing", "title": "Tours", "cases": CASES, "criteria": CRITERIA}

CHAT_TRANSCRIPT = {
    "messages": [
        {"role": "system", "content": PROMPT},
        {"role": "user", "content": "Is Monday free?"},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "open_slots", "arguments": "{}"}}]},
        {"role": "assistant", "content": "Yes."},
    ]
}
DATASET_CSV = "Id,District,Salary\n1,Alder,40000\n"
DATASET_MAPPING = {
    "name": "invented",
    "title": "Invented salaries",
    "publisher": "Nobody",
    "id": {"scheme": "local", "columns": {"Id": 3}},
    "name_column": "District",
    "state": "Westmark",
    "metrics": {"salary": {"label": "Salary", "column": "Salary", "unit": "dollars"}},
}


def load_version_1(name):
    return json.loads(Path(__file__).with_name("version_1.json").read_text())[name]
