"""Extraction of a chat log's rows from a table or from a JSON record."""

from collections.abc import Callable, Iterator
from typing import IO, Any

from conversations.encoding.tables import format_cell, iter_tables
from conversations.exceptions import InvalidInputError
from conversations.parsers.chat_logs.columns import FIELD_NAMES, LogOptions, find_conversation_id
from conversations.parsers.exports.spans import is_export_header
from conversations.parsers.json_values import parse_embedded_json
from conversations.parsers.messages.builder import hash_content
from conversations.parsers.messages.parser import CONTENT_KEYS, is_part, unwrap_message

COLUMNS_HINT = (
    "A chat log has the columns role and text, or question and reply; "
    "--column FIELD=NAME names a column that is called otherwise"
)


def iter_table_rows(
    file: IO[bytes], options: LogOptions, add_note: Callable[[str], None]
) -> Iterator[Iterator[tuple[str, dict[str, Any]]]]:
    """Yield the (location, row) pairs of a CSV file, or those of each sheet that has a known header."""

    def score_header(cells: list[Any]) -> int:
        names = list(map(format_cell, cells))
        return options.score_header(names) + is_export_header(names)

    sheets = []
    for table in iter_tables(file, score_header):
        header = [format_cell(cell).strip() for cell in table.header]
        for field_name in FIELD_NAMES:
            for name in options.list_columns(field_name, header):
                if header.count(name) > 1:
                    raise InvalidInputError(f"two columns are named {name!r}")
        yield _iter_rows(header, table.rows, table.sheet)
        sheets += [repr(table.sheet)] if table.sheet else []
    if sheets:
        add_note(f"only the sheets with a chat log's header were read: {', '.join(sheets)}")


def _iter_rows(
    header: list[str], rows: Iterator[tuple[int, list[Any]]], sheet: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    # A data frame writes its index as a first column without a name.
    first_index = next(index for index, name in enumerate(header) if name)
    for number, raw_cells in rows:
        cells = list(map(format_cell, raw_cells))
        if not any(map(str.strip, cells)) or [cell.strip() for cell in cells] == header:
            continue
        location = f"sheet {sheet!r}, row {number}" if sheet else f"line {number}"
        for index, cell in enumerate(cells[first_index:], start=first_index):
            if cell.strip() and not (index < len(header) and header[index]):
                raise InvalidInputError(
                    f"{location}: column {index + 1} has no header; put quotes around text that holds the separator"
                )
        yield location, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def is_log_row(record: Any, options: LogOptions) -> bool:
    if not isinstance(record, dict):
        return False
    is_item = "type" in record and is_part(record)
    return "role" in record or is_item or options.score_header(list(expand_message_cell(record, options))) > 0


def expand_message_cell(row: dict[str, Any], options: LogOptions) -> dict[str, Any]:
    """Add the column `role` to a `row` that has none, if its text column holds a whole message that names one."""
    if "role" in row:
        return row
    for column in options.list_columns("text", row):
        if isinstance(cell := parse_embedded_json(row[column]), dict) and not options.score_header(list(row)):
            role, fields = unwrap_message(cell)
            if role and not fields.keys().isdisjoint((*CONTENT_KEYS, "tool_calls")):
                return row | {"role": role, column: fields | {"role": role}}
    return row


def list_nested_rows(record: dict[str, Any], key: str, options: LogOptions) -> list[dict[str, Any]]:
    """Return the rows in `record[key]`. If they do not name their conversation, `record` is one."""
    rows = record[key]
    if any(find_conversation_id(row, options) for row in rows):
        return rows
    conversation_id = find_conversation_id(record, options) or record.get("id") or record.get("uuid")
    if not conversation_id and options.list_columns("reply", rows[0]):
        return rows
    column = options.columns_by_field.get("conversation") or "conversation_id"
    conversation_id = conversation_id or f"chat-{hash_content(rows)}"
    return [row | {column: conversation_id} for row in rows]
