import pytest

from conversations.schemas import Trace
from evaluation.judging.guard import BLOCKED_REPLY, guard
from tests.factories import build_invoice, build_markdown_table, build_table_artifact, build_tool_step

ROWS = [("Birch", 52000), ("Ash", 61000), ("Cedar", 47000)]
TRACE = Trace(trace_id="t", system_prompt="", steps=[build_tool_step("query", {}, dict(ROWS))])
SORT_BY_PAY = {"by": "pay", "direction": "desc"}


def guard_table_reply(prose, rows=ROWS, trace=TRACE, **table_options):
    artifacts = [build_table_artifact(*rows, **table_options), build_table_artifact(*rows, type="chart")]
    return guard("What do they pay?", f"{prose}\n\n{build_markdown_table(*rows)}", trace=trace, artifacts=artifacts)


def test_guard_passes_valid_reply_unchanged():
    result = guard_table_reply("Pay [1]:")
    assert result.action == "passed"
    assert result.reply == f"Pay [1]:\n\n{build_markdown_table(*ROWS)}"
    assert {report["check"] for report in result.step.output["checks"]} == {
        "not_empty",
        "citations",
        "artifacts_agree",
        "figures",
    }


def test_guard_sorts_and_truncates_text_and_artifacts():
    result = guard_table_reply("Pay [1]:", sort=SORT_BY_PAY, limit=2)
    assert result.action == "repaired"
    assert result.reply == f"Pay [1]:\n\n{build_markdown_table(ROWS[1], ROWS[0])}"
    assert [[row["name"] for row in artifact["rows"]] for artifact in result.artifacts] == [["Ash", "Birch"]] * 2
    assert [report["check"] for report in result.step.output["checks"] if report.get("repaired")] == ["order", "limit"]


def test_guard_blocks_when_prose_names_moved_row():
    result = guard_table_reply("Birch pays most [1].", sort=SORT_BY_PAY)
    assert result.action == "blocked"
    assert result.reply == BLOCKED_REPLY
    assert result.artifacts == []
    assert result.step.input["draft"].startswith("Birch pays most")


def test_guard_blocks_rows_truncated_before_sorting():
    assert guard_table_reply("Pay [1]:", rows=ROWS[:2], sort=SORT_BY_PAY, limit=2).action == "blocked"


def test_guard_uses_render_callback_for_repaired_reply():
    def render_reply(artifacts):
        return f"{artifacts[0]['rows'][0]['name']} pays most [1]."

    result = guard(
        "Who?",
        "Birch pays most [1].",
        trace=TRACE,
        artifacts=[build_table_artifact(*ROWS, sort=SORT_BY_PAY)],
        render=render_reply,
    )
    assert result.action == "repaired"
    assert result.reply == "Ash pays most [1]."


def test_guard_blocks_unsupported_figure():
    assert guard_table_reply("The bonus is $3,175 [1].").action == "blocked"


def test_guard_returns_unverified_without_trace():
    assert guard_table_reply("The bonus is $3,175 [1].", trace=None).action == "unverified"


@pytest.mark.parametrize("row_count", [10, 70])
@pytest.mark.parametrize(("wrong_value", "action"), [(None, "passed"), ("row", "blocked"), ("total", "blocked")])
def test_guard_blocks_invoice_with_wrong_last_total(row_count, wrong_value, action):
    reply, result = build_invoice(row_count, wrong_value)
    trace = Trace(trace_id="t", system_prompt="", steps=[build_tool_step("query", {}, result)])
    assert guard("My invoice, please.", reply, trace=trace).action == action
