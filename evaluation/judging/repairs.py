"""Apply the guard's deterministic repairs: sort a table's rows, and truncate them to the limit."""

from collections.abc import Callable
from typing import Any

from conversations.schemas import Message
from evaluation.checks.dialogue import Exchange
from evaluation.checks.markdown import parse_markdown_tables
from evaluation.checks.registry import Check
from evaluation.checks.sorting import TableRow, sort_rows
from evaluation.checks.table import LimitSettings, find_first_table, get_rows

Artifacts = list[dict[str, Any]]


def repair_reply(
    turn: Exchange, failed_checks: list[Check], checks: list[Check], render: Callable[[Artifacts], str] | None
) -> Message | None:
    """Return a copy of the reply with its table sorted and truncated, or None if no safe repair exists.

    Every artifact with the table's row count gets the same row order.
    """
    table = find_first_table(turn)
    if not turn.reply or table is None or not {check.name for check in failed_checks} & {"order", "limit"}:
        return None
    rows = repaired_rows = get_rows(table)
    for check in failed_checks:
        if check.name == "order":
            repaired_rows = sort_rows(repaired_rows, *check.settings.resolve_sort_order(table, turn))
    if repaired_rows is not rows and LimitSettings().resolve_limit(table, turn)[0] == len(rows):
        # Rows truncated before sorting may be the wrong rows, and sorting them would only hide that.
        return None
    for check in checks:
        if check.name == "limit":
            repaired_rows = repaired_rows[: check.settings.resolve_limit(table | {"rows": repaired_rows}, turn)[1]]
    indexes_by_row_id = {id(row): index for index, row in enumerate(rows)}
    row_indexes = [indexes_by_row_id[id(row)] for row in repaired_rows]
    artifacts = [
        artifact | {"rows": [get_rows(artifact)[index] for index in row_indexes]}
        if len(get_rows(artifact)) == len(rows)
        else artifact
        for artifact in turn.artifacts
    ]
    text = render(artifacts) if render else _reorder_markdown_rows(turn.reply_text, rows, row_indexes)
    return None if text is None else turn.reply.model_copy(update={"content": text, "artifacts": artifacts})


def _reorder_markdown_rows(text: str, rows: list[TableRow], row_indexes: list[int]) -> str | None:
    """Rewrite the first Markdown table in `text` to hold the rows at `row_indexes`.

    Return None if that table does not match `rows`, or if the prose names a moved row and so may no longer be true.
    """
    markdown_table = next(iter(parse_markdown_tables(text)), None)
    if markdown_table is None or len(markdown_table.rows) != len(rows):
        return None
    lines, start = text.split("\n"), markdown_table.first_row_line
    lines_before, row_lines, lines_after = lines[:start], lines[start : start + len(rows)], lines[start + len(rows) :]
    prose = " ".join(lines_before[:-2] + lines_after).casefold()
    moved_rows = [row for index, row in enumerate(rows) if row_indexes[index : index + 1] != [index]]
    row_labels = (next((value for value in row.values() if isinstance(value, str)), "") for row in moved_rows)
    if any(label and label.casefold() in prose for label in row_labels):
        return None
    return "\n".join([*lines_before, *(row_lines[index] for index in row_indexes), *lines_after])
