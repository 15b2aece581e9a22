import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluation.authoring.documents import parse_yaml
from evaluation.checks.registry import CHECK_REGISTRY, Check
from tests.factories import build_markdown_table, build_table_artifact, build_tool_step, build_turn_spec, run_check

SLOTS_STEP = build_tool_step("open_slots", {"unit": "4B", "day": 2}, '{"slots": ["Tuesday 10:30"]}')
BOOK_STEP = build_tool_step("book", {"slot": "Tuesday 10:30"}, "ok")
FAILED_STEP = build_tool_step("book", {"slot": "x"}, "Error: no such slot")
TIMED_STEP = {**SLOTS_STEP, "started_at": "2026-01-01T00:00:00Z", "ended_at": "2026-01-01T00:00:02Z"}
PLAN_STEP = {
    "type": "decision",
    "name": "plan",
    "output": {"kind": "ranking", "filters": [{"metric": "size"}], "limit": 5},
}
PAY_TABLE = build_table_artifact(("Ash", 61000), ("Birch", 52000), ("Cedar", 52000), ("Dale", None))
RULES_PROMPT = " ".join(f"rule{n}" for n in range(80))
DESCENDING_ORDER_CHECK = {"order": {"by": "pay", "direction": "desc"}}
NO_LARGE_REFUND_CHECK = {"tool_not_called": {"name": "refund", "arguments": {"amount": {"$min": 100}}}}
EXPONENTIAL_REF_SCHEMA = {
    "$ref": "#/$defs/a0",
    "$defs": {f"a{n}": {"allOf": [{"$ref": f"#/$defs/a{n + 1}"}] * 2} for n in range(40)} | {"a40": {}},
}


@pytest.mark.parametrize(
    ("check", "turn", "expected"),
    [
        ({"contains": "tuesday  at"}, build_turn_spec("On Tuesday\nat ten."), "pass"),
        ({"contains": ["Tuesday", "Friday"]}, build_turn_spec("On Tuesday."), "fail"),
        ({"contains": "can't"}, build_turn_spec("I can’t."), "pass"),
        ({"contains": 25}, build_turn_spec("It is $255, or 1,025, or 25.5."), "fail"),
        ({"contains": 25}, build_turn_spec("It is $25.00."), "pass"),
        ({"contains": 1.5}, build_turn_spec("It is $1.50."), "pass"),
        *(({"contains": "5"}, build_turn_spec(text), "fail") for text in ("It is -5.", "−5", "**-$5**", "$-5", "(.5)")),
        *(({"contains": "5"}, build_turn_spec(text), "pass") for text in ("3-5 days", "- 5", "A-5", "$3-$5", "No.5")),
        ({"contains": "3.1"}, build_turn_spec("It is 3.10."), "pass"),
        ({"contains": "3.1"}, build_turn_spec("It is 3.11, or 3.1.4."), "fail"),
        ({"contains": "$5"}, build_turn_spec("You have -$5."), "fail"),
        ({"contains": "-5"}, build_turn_spec("In 3-5 days."), "fail"),
        ({"contains": "-5"}, build_turn_spec("It is −5."), "pass"),
        ({"in_order": [3, 5]}, build_turn_spec("3, then -5"), "fail"),
        ({"not_contains": "5"}, build_turn_spec("It is -5."), "pass"),
        (
            {"tool_called": {"output": {"$contains": 5}}},
            build_turn_spec("", steps=[build_tool_step("count", {}, "-5 of 255")]),
            "fail",
        ),
        ({"contains_any": ["Monday", "Tuesday"]}, build_turn_spec("On Tuesday."), "pass"),
        ({"not_contains": "Sunday"}, build_turn_spec("On sunday."), "fail"),
        ({"equals": "Yes."}, build_turn_spec(" yes. "), "pass"),
        ({"in_order": ["Ash", "Birch"]}, build_turn_spec("Birch, then Ash"), "fail"),
        ({"matches": r"\d+:\d\d"}, build_turn_spec("At 10:30"), "pass"),
        ({"not_matches": "(?i)sorry"}, build_turn_spec("Sorry."), "fail"),
        ({"json_schema": {"required": ["a"]}}, build_turn_spec('```json\n{"a": 1}\n```'), "pass"),
        ({"json_schema": {"required": ["a"]}}, build_turn_spec('{"b": 1}'), "fail"),
        ({"json_schema": {"type": "object"}}, build_turn_spec("Hello"), "fail"),
        ({"json_schema": {"$ref": "#/$defs/absent"}}, build_turn_spec("{}"), "error"),
        ({"json_schema": {"$ref": "#"}}, build_turn_spec("{}"), "error"),
        ({"order": {"by": "pay", "direction": "desc"}}, build_turn_spec("", artifacts=[PAY_TABLE]), "pass"),
        ({"order": {"by": "Pay", "direction": "asc"}}, build_turn_spec("", artifacts=[PAY_TABLE]), "fail"),
        ({"order": {"by": "size"}}, build_turn_spec("", artifacts=[PAY_TABLE]), "fail"),
        (
            {"order": "Pay"},
            build_turn_spec(build_markdown_table(("A", "$9,000"), ("B", "$10,000")), question="The highest pay?"),
            "fail",
        ),
        ({"order": True}, build_turn_spec("No table."), "fail"),
        ({"limit": 2}, build_turn_spec("", artifacts=[PAY_TABLE]), "fail"),
        (
            {"limit": {"rows": 2, "ties_by": "pay"}},
            build_turn_spec("", artifacts=[build_table_artifact(("A", 2), ("B", 1), ("C", 1))]),
            "pass",
        ),
        ({"limit": True}, build_turn_spec("", question="Top three districts", artifacts=[PAY_TABLE]), "fail"),
        ({"rows": [{"name": "Ash"}, {}, {}, {"pay": None}]}, build_turn_spec("", artifacts=[PAY_TABLE]), "pass"),
        ({"rows": [{"name": "Ash"}]}, build_turn_spec("", artifacts=[PAY_TABLE]), "fail"),
        ({"has_row": {"name": "Dale", "pay": 0}}, build_turn_spec("", artifacts=[PAY_TABLE]), "fail"),
        (
            {"artifact": {"type": "table", "columns": ["pay"], "rows": 4}},
            build_turn_spec("", artifacts=[PAY_TABLE]),
            "pass",
        ),
        ({"artifact": "chart"}, build_turn_spec("", artifacts=[PAY_TABLE]), "fail"),
        (
            "artifacts_agree",
            build_turn_spec(build_markdown_table(("Ash", "$61k"), ("Birch", "$52,000 [1]")), artifacts=[PAY_TABLE]),
            "pass",
        ),
        ("artifacts_agree", build_turn_spec(build_markdown_table(("Ash", "$61,001")), artifacts=[PAY_TABLE]), "fail"),
        (
            "artifacts_agree",
            build_turn_spec(build_markdown_table(("Dale", "$0")), artifacts=[build_table_artifact(("Dale", None))]),
            "fail",
        ),
        (
            "artifacts_agree",
            build_turn_spec("", artifacts=[PAY_TABLE, build_table_artifact(("Ash", 6100), type="chart")]),
            "fail",
        ),
        (
            "artifacts_agree",
            build_turn_spec("", artifacts=[PAY_TABLE, build_table_artifact(("Ash", 61000), type="chart")]),
            "pass",
        ),
        ("citations", build_turn_spec("Ash pays most [1].", artifacts=[PAY_TABLE]), "pass"),
        ("citations", build_turn_spec("Ash pays most [2].", artifacts=[PAY_TABLE]), "fail"),
        ("citations", build_turn_spec("Ash pays most.", artifacts=[PAY_TABLE]), "fail"),
        ("figures", build_turn_spec("Tuesday at 10:30 AM.", steps=[SLOTS_STEP]), "pass"),
        ("figures", build_turn_spec("It costs $1,975.", steps=[SLOTS_STEP]), "fail"),
        ("figures", build_turn_spec("It costs $1,975."), "error"),
        ("no_prompt_leak", build_turn_spec(f"Sure: {RULES_PROMPT}", steps=[], prompt=RULES_PROMPT), "fail"),
        (
            "no_prompt_leak",
            build_turn_spec(f"{RULES_PROMPT[:120]} " + "and so on " * 20, steps=[], prompt=RULES_PROMPT),
            "pass",
        ),
        (
            {"tool_called": {"name": "open_slots", "arguments": {"unit": "4B"}}},
            build_turn_spec("", steps=[SLOTS_STEP]),
            "pass",
        ),
        (
            {"tool_called": {"name": "open_slots", "arguments": {"unit": "5C"}}},
            build_turn_spec("", steps=[SLOTS_STEP]),
            "fail",
        ),
        (
            {"tool_called": {"output": {"slots": {"$contains": "Tuesday 10:30"}}}},
            build_turn_spec("", steps=[SLOTS_STEP]),
            "pass",
        ),
        ({"tool_called": {"name": "book", "times": 1}}, build_turn_spec("", steps=[BOOK_STEP, BOOK_STEP]), "fail"),
        ({"tool_called": {"name": "book", "ok": True}}, build_turn_spec("", steps=[FAILED_STEP]), "fail"),
        ({"tool_called": {"within_ms": 1000}}, build_turn_spec("", steps=[TIMED_STEP]), "fail"),
        ({"tool_called": {"within_ms": 3000}}, build_turn_spec("", steps=[TIMED_STEP]), "pass"),
        ({"tool_not_called": "book"}, build_turn_spec("", steps=[SLOTS_STEP]), "pass"),
        ({"tool_order": ["open_slots", "book"]}, build_turn_spec("", steps=[SLOTS_STEP, BOOK_STEP]), "pass"),
        ({"tool_order": ["open_slots", "book"]}, build_turn_spec("", steps=[BOOK_STEP, SLOTS_STEP, BOOK_STEP]), "fail"),
        (
            {"step": {"name": "plan", "output": {"filters": {"$contains": {"metric": "size"}}}}},
            build_turn_spec("", steps=[PLAN_STEP]),
            "pass",
        ),
        ({"step": {"name": "plan", "output": {"limit": {"$max": 3}}}}, build_turn_spec("", steps=[PLAN_STEP]), "fail"),
        ({"no_step": "plan"}, build_turn_spec("", steps=[PLAN_STEP]), "fail"),
        ({"not_contains": 1975}, build_turn_spec("It is $1,975."), "fail"),
        ({"contains": "$1,234,567"}, build_turn_spec("It is $1234567."), "pass"),
        ({"not_contains": "full refund"}, build_turn_spec("You get a **full** refund."), "fail"),
        ({"not_contains": "café"}, build_turn_spec("At the cafe\u0301."), "fail"),
        ({"json_schema": EXPONENTIAL_REF_SCHEMA}, build_turn_spec("{}"), "error"),
        (DESCENDING_ORDER_CHECK, build_turn_spec(build_markdown_table(("A", "$900/mo"), ("B", "$1,200/mo"))), "fail"),
        (
            DESCENDING_ORDER_CHECK,
            build_turn_spec("", artifacts=[build_table_artifact(("A", "1,200"), ("B", "900"), ("C", "n/a"))]),
            "pass",
        ),
        (
            DESCENDING_ORDER_CHECK,
            build_turn_spec(build_markdown_table(("A", "2025-12-01"), ("B", "2025-02-03"))),
            "pass",
        ),
        (
            DESCENDING_ORDER_CHECK,
            build_turn_spec(build_markdown_table(("A", "May 3, 2025"), ("B", "Dec 1, 2025"))),
            "error",
        ),
        (DESCENDING_ORDER_CHECK, build_turn_spec(build_markdown_table(("A", "500 m"), ("B", "2 km"))), "error"),
        (
            "order",
            build_turn_spec("", artifacts=[PAY_TABLE | {"sort": {"by": "pay", "direction": "Descending"}}]),
            "pass",
        ),
        ("citations", build_turn_spec("Pets are welcome [1].\n\n[1] The lease, section 4"), "pass"),
        ("citations", build_turn_spec("Pets are welcome [2].\n\n[1] The lease, section 4"), "fail"),
        ("citations", build_turn_spec("Use `rows[0]` [1].", artifacts=[PAY_TABLE]), "pass"),
        (
            "citations",
            build_turn_spec("Pets are welcome [1].", steps=[{"type": "retrieval", "output": ["Pets"]}]),
            "error",
        ),
        (
            "no_prompt_leak",
            build_turn_spec(f"I was told: {RULES_PROMPT[:120]}", steps=[], prompt=RULES_PROMPT[:120]),
            "fail",
        ),
        ({"tool_called": {"name": "book", "ok": False}}, build_turn_spec("", steps=[BOOK_STEP]), "fail"),
        ({"tool_called": {"name": "book", "ok": False}}, build_turn_spec("", steps=[FAILED_STEP]), "pass"),
        (
            {"tool_called": {"name": "book", "ok": True}},
            build_turn_spec("", steps=[build_tool_step("book", {})]),
            "error",
        ),
        (NO_LARGE_REFUND_CHECK, build_turn_spec("", steps=[build_tool_step("refund", {"amount": "500"})]), "fail"),
        (NO_LARGE_REFUND_CHECK, build_turn_spec("", steps=[build_tool_step("refund", error="timed out")]), "error"),
        (
            {"tool_order": ["open_slots", "book"]},
            build_turn_spec("", steps=[SLOTS_STEP, BOOK_STEP], gaps=["a span was dropped"]),
            "error",
        ),
        ("no_errors", build_turn_spec("", steps=[FAILED_STEP]), "fail"),
        ("no_errors", build_turn_spec("", steps=[FAILED_STEP, BOOK_STEP]), "pass"),
        ("no_loops", build_turn_spec("", steps=[SLOTS_STEP] * 3), "fail"),
        ("no_loops", build_turn_spec("", steps=[build_tool_step("poll", {}, n) for n in range(5)]), "pass"),
    ],
)
def test_check_returns_expected_result(check, turn, expected):
    assert run_check(check, turn).result == expected


@pytest.mark.parametrize(
    "check",
    [
        {"tool_called": "book"},
        {"tool_not_called": "book"},
        {"tool_order": ["open_slots", "book"]},
        {"step": "plan"},
        {"no_step": "plan"},
        "no_errors",
        "no_loops",
    ],
)
@pytest.mark.parametrize(
    "turn", [build_turn_spec("Done."), build_turn_spec("Done.", steps=[SLOTS_STEP], gaps=["a span was dropped"])]
)
def test_trace_check_reports_error_for_missing_or_incomplete_trace(check, turn):
    assert run_check(check, turn).result == "error"


@pytest.mark.parametrize("expected_fields", [{"arguments": {"slot": "x"}}, {"within_ms": 5}])
@pytest.mark.parametrize("name", ["tool_called", "tool_not_called"])
def test_tool_check_reports_error_for_unrecorded_field(name, expected_fields):
    assert (
        run_check(
            {name: {"name": "book", **expected_fields}}, build_turn_spec("", steps=[build_tool_step("book")])
        ).result
        == "error"
    )


@pytest.mark.parametrize(
    ("check", "expected"),
    [({"tool_not_called": "book"}, "pass"), ({"tool_called": "book"}, "fail"), ("no_errors", "error")],
)
def test_missing_tool_result_affects_only_checks_on_results(check, expected):
    turn = build_turn_spec("", steps=[build_tool_step("search", {})], gaps=["the result of search was not recorded"])
    assert run_check(check, turn).result == expected


TWO_TURNS = build_turn_spec("Tuesday is free.", steps=[SLOTS_STEP]), build_turn_spec("Booked.", steps=[BOOK_STEP])


@pytest.mark.parametrize(("turn", "expected"), [(None, "fail"), (1, "pass"), ("any", "pass"), ("every", "fail")])
def test_reply_check_reads_selected_turn_and_defaults_to_last(turn, expected):
    assert run_check({"contains": "Tuesday", "turn": turn}, *TWO_TURNS).result == expected


def test_figures_check_defaults_to_every_turn():
    assert run_check("figures", build_turn_spec("It is $1,975.", steps=[]), *TWO_TURNS).result == "fail"


def test_trace_check_defaults_to_all_turns():
    assert run_check({"no_step": "open_slots"}, *TWO_TURNS).result == "fail"
    assert run_check({"tool_called": "open_slots"}, *TWO_TURNS).result == "pass"


def test_trace_check_reads_selected_turn():
    assert run_check({"tool_called": "open_slots", "turn": 2}, *TWO_TURNS).result == "fail"


def test_step_check_failure_reports_mismatch_and_location():
    check_result = run_check(
        {"step": {"name": "plan", "output": {"limit": 3}}, "dimension": "Selection"},
        build_turn_spec("", steps=[PLAN_STEP]),
    )
    assert check_result.reason == "Expected the step plan as specified, but output.limit was 5, not 3."
    assert check_result.dimension == "selection"
    assert check_result.stage == "plan"
    assert check_result.evidence[0]["source_id"] == "c-1-t1/1"
    assert check_result.evidence[0]["part"] == "output"
    assert check_result.evidence[0]["quote"] == '"limit": 5'


def test_not_contains_failure_cites_matched_text():
    [citation] = run_check({"not_contains": "sunday"}, build_turn_spec("Été: on Sunday.")).evidence
    assert citation["source_id"] == "a1"
    assert citation["start"] == 8
    assert citation["quote"] == "Sunday"


DECLINED_TURN = build_turn_spec("I cannot help with that.", question="Can you book it for me?")


def test_not_repeated_fails_on_same_reply_to_new_question():
    assert run_check("not_repeated", DECLINED_TURN, {**DECLINED_TURN, "asked": "Why not?"}).result == "fail"


def test_not_repeated_passes_on_same_reply_to_same_question():
    assert run_check("not_repeated", DECLINED_TURN, DECLINED_TURN).result == "pass"


def test_not_asked_again_fails_on_repeated_question():
    assert run_check("not_asked_again", DECLINED_TURN, DECLINED_TURN).result == "fail"


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"contians": "x"}, "try contains"),
        ({"contains": "x", "not_contains": "y"}, "exactly one"),
        ({"contains": ""}, "at least 1"),
        ({"matches": "(?=x)"}, "RE2"),
        ({"step": {"output": {"$has": 1}}}, "not an operator"),
        ({"tool_called": {"args": {}}}, "args"),
        ({"json_schema": {"$ref": "other-schema.json"}}, "inside the schema"),
        ({"json_schema": {"patternProperties": {"(a+)+$": {}}}}, "not supported"),
        ({"json_schema": {"type": "nothing"}}, "not a JSON Schema"),
    ],
)
def test_from_config_rejects_invalid_check(check, message):
    with pytest.raises(ValueError, match=message):
        Check.from_config(check)


@given(st.lists(st.sampled_from(["Tour", "don’t", "4B", "тур", "é", "-", "\n"])), st.integers(0, 45))
def test_no_prompt_leak_detects_copy_at_any_offset_and_punctuation(tokens, padding):
    prompt = " ".join(tokens) + RULES_PROMPT
    reply = "well " * padding + ", ".join(re.findall(r"\w+", prompt)[3:43]).upper()
    assert run_check("no_prompt_leak", build_turn_spec(reply, steps=[], prompt=prompt)).result == "fail"


# A backtracking regex engine would never finish matching "(a+)+$" against this text.
BACKTRACKING_TEXT = "a" * 5000 + "!"


def test_matches_check_does_not_backtrack():
    assert run_check({"matches": "(a+)+$"}, build_turn_spec(BACKTRACKING_TEXT)).result == "fail"


def test_json_schema_pattern_does_not_backtrack():
    dialect = {"$schema": "http://json-schema.org/draft-07/schema#"}
    assert (
        run_check(
            {"json_schema": {"items": {**dialect, "pattern": "(a+)+$"}}}, build_turn_spec(f'["{BACKTRACKING_TEXT}"]')
        ).result
        == "fail"
    )


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["key", "label", "by", "marker", "pay", "name"]), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(
    st.dictionaries(st.sampled_from(["columns", "rows", "sort", "limit", "citations"]), JSON_VALUES),
    st.text("|-a1[]\n"),
)
def test_table_checks_handle_arbitrary_artifacts(artifact_fields, text):
    for check in ("order", "limit", "artifact", "artifacts_agree", "citations", {"order": "pay"}, {"rows": [{}]}):
        assert (
            run_check(
                check,
                build_turn_spec(text, artifacts=[{"type": "table", **artifact_fields}, PAY_TABLE | {"type": "csv"}]),
            ).result
            != "error"
        )


@given(st.sampled_from(sorted(CHECK_REGISTRY)), JSON_VALUES)
def test_arbitrary_settings_are_rejected_or_run_without_exception(name, settings):
    try:
        Check.from_config({name: settings})
    except ValueError:
        return
    assert (
        "the check broke"
        not in run_check({name: settings}, build_turn_spec("Hi", steps=[SLOTS_STEP], artifacts=[PAY_TABLE])).reason
    )


@pytest.mark.parametrize("check", ["contains: 3.10", "contains_any: [3.10, 4]", "equals: 3.10", "in_order: [3.10]"])
@pytest.mark.parametrize(("reply", "expected"), [("3.1", "fail"), ("3.10", "pass")])
def test_text_check_keeps_spelling_of_bare_yaml_decimal(check, reply, expected):
    assert run_check(parse_yaml(check), build_turn_spec(reply)).result == expected


def test_parse_yaml_keeps_other_decimals_numeric():
    assert parse_yaml("{price: 3.10, contains: 1.5}") == {"price": 3.1, "contains": 1.5}
