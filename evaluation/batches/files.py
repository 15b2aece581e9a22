"""Parse batch files: YAML, JSON, or JSON Lines, CSV or a workbook with one case a row."""

import io
import re
from collections.abc import Iterator
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

from django.utils.text import slugify

from conversations.encoding.density import check_json_density
from conversations.encoding.tables import WORKBOOK_SIGNATURES, format_cell, iter_tables
from conversations.exceptions import InvalidInputError, add_error_context
from conversations.parsers.json_stream import JsonStream
from conversations.parsers.json_values import get_first_value
from evaluation.authoring.documents import check_file_size, decode_utf8, parse_document, parse_yaml, read_bytes
from evaluation.batches.schemas import BatchSpec, CaseSpec
from evaluation.batches.services import save_batch
from evaluation.checks.registry import CHECK_REGISTRY
from evaluation.models import Batch

_TURN_COLUMN = re.compile(r"(?:turns?|input|question|prompt|message)_?(\d*)")
# An object that fills its line, followed by another, which is neither JSON nor YAML.
_JSON_LINES_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+\{\"[^\n]*\}[ \t\r]*\n\s*+\{")
_FIELDS_BY_COLUMN = {name: name for name in ("id", "scenario", "dimension", "expected", "judge")}
_FIELDS_BY_COLUMN |= {"case": "id", "case_id": "id", "expected_behaviour": "expected", "expected_behavior": "expected"}
_IGNORED_COLUMNS = ("note", "notes", "comment", "comments", "remark", "remarks")
_TEXT_CHECKS = ("contains", "not_contains", "contains_any", "in_order")
_PATTERN_CHECKS = ("matches", "not_matches")
_NAME_CHECKS = ("tool_called", "tool_not_called", "tool_order", "step", "no_step")


def import_batch_file(path: Path, **overrides: Any) -> Batch:
    """Parse and save the batch at `path`.

    `overrides` sets batch fields, such as `kind` and `agent`, which a CSV file cannot specify.
    """
    with add_error_context(str(path)):
        return save_batch(parse_batch(path.name, read_bytes(path), **overrides))


def parse_batch(filename: str, content: bytes, **overrides: Any) -> BatchSpec:
    """Parse `content` in the format of `filename`, whose stem is the default slug."""
    check_file_size(content)
    if filename.lower().endswith((".csv", ".tsv")) or content.startswith(WORKBOOK_SIGNATURES):
        document: Any = list(_parse_table_cases(content))
    elif filename.lower().endswith((".jsonl", ".ndjson")) or _JSON_LINES_START.match(content):
        values = list(_parse_json_lines(content))
        is_whole_batch = len(values) == 1 and (isinstance(values[0], list) or get_first_value(values[0], "cases"))
        document = values[0] if is_whole_batch else values
    else:
        document = parse_document(filename, content)
    if not isinstance(document, dict | list):
        raise InvalidInputError("is not a batch: it needs a mapping with `cases`, or a list of cases")
    fields = document if isinstance(document, dict) else {"cases": document}
    with add_error_context():
        nonempty_overrides = {key: value for key, value in overrides.items() if value}
        return BatchSpec.model_validate(
            {"slug": slugify(Path(filename).stem)[:100] or "batch", **fields, **nonempty_overrides}
        )


def _parse_json_lines(content: bytes) -> Iterator[Any]:
    check_json_density(content)
    stream = JsonStream(io.StringIO(decode_utf8(content)), len(content) + 1)
    while stream.peek_character():
        yield stream.read_value()


def _parse_table_cases(content: bytes) -> Iterator[CaseSpec]:
    """Yield a case for each row, skipping blank rows and repeated headers."""
    tables = list(iter_tables(io.BytesIO(content), _score_header))
    if not tables:
        raise InvalidInputError("has no header row with a column for the user's turns (turns, input or question)")
    if len(tables) > 1:
        raise InvalidInputError(f"the sheets {tables[0].sheet!r} and {tables[1].sheet!r} both hold cases; keep one")
    header = _normalize_column_names(tables[0].header)
    if unknown_names := [name for name in header if name and not _is_known_column(name)]:
        valid_columns = "id, scenario, dimension, turns, expected, checks, judge, notes, or the name of a check"
        raise InvalidInputError(f"the column {unknown_names[0][:60]!r} is not known; a column is {valid_columns}")
    for number, raw_cells in tables[0].rows:
        cells = list(map(format_cell, raw_cells))
        if any(map(str.strip, cells)) and _normalize_column_names(cells) != header:
            with add_error_context(f"{'row' if tables[0].sheet else 'line'} {number}"):
                _reject_converted_cells(raw_cells)
                yield _parse_case_row(header, cells)


def _reject_converted_cells(cells: list[Any]) -> None:
    """Reject a date or a time, whose displayed text, which a check would compare, a workbook does not store."""
    for number, cell in enumerate(cells, start=1):
        if isinstance(cell, date | time | timedelta):
            raise InvalidInputError(
                f"column {number} holds a date or a time; format it as text, or save the file as CSV"
            )


def _score_header(cells: list[Any]) -> int:
    names = _normalize_column_names(cells)
    return sum(map(_is_known_column, names)) if any(map(_TURN_COLUMN.fullmatch, names)) else 0


def _normalize_column_names(cells: list[Any]) -> list[str]:
    return ["_".join(re.findall(r"\w+", str(cell).lower())) for cell in cells]


def _is_known_column(name: str) -> bool:
    return name in (*_FIELDS_BY_COLUMN, *_IGNORED_COLUMNS, *CHECK_REGISTRY, "checks") or bool(
        _TURN_COLUMN.fullmatch(name)
    )


def _parse_case_row(header: list[str], cells: list[str]) -> CaseSpec:
    fields: dict[str, Any] = {"checks": []}
    turn_columns = []
    for column_index, cell in enumerate(cell.strip() for cell in cells):
        column = header[column_index] if column_index < len(header) else ""
        if not cell or column in _IGNORED_COLUMNS:
            continue
        with add_error_context(column):
            if not column:
                raise InvalidInputError(
                    f"column {column_index + 1} has no header; put quotes around text that holds the separator"
                )
            if turn_match := _TURN_COLUMN.fullmatch(column):
                texts = parse_yaml(cell) if column == "turns" and cell.startswith('["') else [cell]
                turn_columns.append((int(turn_match[1] or 0), column_index, texts))
            elif column in _FIELDS_BY_COLUMN:
                if fields.setdefault(_FIELDS_BY_COLUMN[column], cell) != cell:
                    raise InvalidInputError("two columns give this field")
            else:
                fields["checks"] += _parse_check_cell(column, cell)
    # Sort by the number in the column name, then by column index.
    ordered_turns = [text for *_, texts in sorted(turn_columns) for text in texts]
    if not ordered_turns:
        raise InvalidInputError("the row has no turn for the user; fill it in or remove the row")
    return CaseSpec.model_validate({**fields, "turns": ordered_turns})


def _parse_check_cell(column: str, cell: str) -> list[Any]:
    """Return the check configurations in `cell`. `column` is a check name or `checks`."""
    if column in _TEXT_CHECKS:
        return [{column: [line for line in cell.splitlines() if line.strip()] if "\n" in cell else cell}]
    if column in _NAME_CHECKS and not re.search(r"[:{]", cell) and cell.lower() not in ("true", "false"):
        # Split the cell: as a single name, `book, pay` would match no tool call.
        names = [name for name in (part.strip("[]-\"' ") for part in re.split(r"[,;\n]", cell)) if name]
        return [{column: names}] if column == "tool_order" else [{column: name} for name in names]
    if column in _PATTERN_CHECKS:
        return [{column: line.strip()} for line in cell.splitlines() if line.strip()]
    config = cell if column == "equals" else parse_yaml(cell)
    if column == "checks":
        return config if isinstance(config, list) else [config]
    return [] if config is False else [{column: config}]
