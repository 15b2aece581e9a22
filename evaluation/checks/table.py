"""Checks on a reply's tables, charts and citations.

A Markdown table in the text is used if there is no table artifact.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt

from conversations.encoding.text import to_text
from conversations.schemas import StepType
from evaluation.checks.dialogue import Exchange
from evaluation.checks.markdown import (
    MarkdownTable,
    find_citation_markers,
    find_footnote_numbers,
    matches_number,
    parse_markdown_tables,
    strip_markdown,
)
from evaluation.checks.matching import Expectation, find_mismatch
from evaluation.checks.registry import CheckSettings, NoSettings, build_shorthand_validator, register_check
from evaluation.checks.results import CheckResult, Result, build_check_result, format_value
from evaluation.checks.sorting import TableRow, parse_sort_values, sort_indexes

Artifact = dict[str, Any]


class OrderSettings(CheckSettings):
    """Settings of the `order` check. An omitted value comes from the table's `sort`, then from the question."""

    by: str = ""
    direction: Literal["asc", "desc"] | None = None

    def resolve_sort_order(self, table: Artifact, turn: Exchange) -> tuple[str, bool]:
        """Return the sort column's key and whether the order is descending."""
        declared_sort = table["sort"] if isinstance(table.get("sort"), dict) else {}
        direction = self.direction or declared_sort.get("direction") or turn.features.get("direction")
        return _resolve_column_key(table, self.by or to_text(declared_sort.get("by"))), to_text(
            direction
        ).casefold().startswith("desc")


class LimitSettings(CheckSettings):
    rows: NonNegativeInt | None = None
    ties_by: str = ""

    def resolve_limit(self, table: Artifact, turn: Exchange) -> tuple[int | None, int]:
        """Return the row limit, and the row count that it allows including rows tied with the last."""
        candidates = (self.rows, table.get("limit"), turn.features.get("limit"))
        limit, table_rows = (
            next((candidate for candidate in candidates if isinstance(candidate, int)), None),
            get_rows(table),
        )
        if limit is None:
            return None, len(table_rows)
        key, allowed_count = OrderSettings(by=self.ties_by).resolve_sort_order(table, turn)[0], limit
        last_value = table_rows[limit - 1].get(key) if key and 0 < limit <= len(table_rows) else None
        while (
            last_value is not None
            and allowed_count < len(table_rows)
            and table_rows[allowed_count].get(key) == last_value
        ):
            allowed_count += 1
        return limit, allowed_count


class ArtifactSettings(CheckSettings):
    type: str = ""
    columns: list[str] = Field(default_factory=list)
    rows: NonNegativeInt | None = None


@register_check("order", dimension="sort", stage="execute")
def check_order(settings: Annotated[OrderSettings, build_shorthand_validator("by")], turn: Exchange) -> CheckResult:
    table = find_first_table(turn)
    key, descending = settings.resolve_sort_order(table or {}, turn)
    if table is None or not key:
        return CheckResult(
            Result.FAIL, "a sorted table", "the reply has none", turn.cite_reply(), is_vacuous=not settings.by
        )
    expected, table_rows = f"rows by {key}, {'highest' if descending else 'lowest'} first", get_rows(table)
    if table_rows and not any(key in row for row in table_rows):
        return CheckResult(Result.FAIL, expected, "the table has no such column", turn.cite_reply())
    try:
        values = parse_sort_values(table_rows, key)
    except LookupError as error:
        return CheckResult(Result.ERROR, expected, str(error))
    for number, pair in enumerate(pairwise(values), 1):
        if sort_indexes(list(pair), descending) != [0, 1]:
            first, second = (format_value(row.get(key)) for row in table_rows[number - 1 : number + 1])
            return CheckResult(
                Result.FAIL, expected, f"row {number} has {first} and row {number + 1} has {second}", turn.cite_reply()
            )
    return CheckResult(Result.PASS, expected)


@register_check("limit", dimension="selection", stage="execute")
def check_limit(settings: Annotated[LimitSettings, build_shorthand_validator("rows")], turn: Exchange) -> CheckResult:
    table = find_first_table(turn)
    row_limit, allowed_count = settings.resolve_limit(table or {}, turn)
    if table is None or row_limit is None:
        return CheckResult(
            Result.FAIL, "a limited table", "the reply has none", turn.cite_reply(), is_vacuous=settings.rows is None
        )
    row_count = len(get_rows(table))
    return build_check_result(
        row_count <= allowed_count,
        f"at most {row_limit} rows, ties aside",
        f"the table has {row_count}",
        turn.cite_reply(),
    )


@register_check("rows", dimension="data_fidelity", stage="execute")
def check_rows(expected_rows: list[Expectation], turn: Exchange) -> CheckResult:
    expected = f"the rows {format_value(expected_rows)}"
    if (table := find_first_table(turn)) is None:
        return build_check_result(not expected_rows, expected, "the reply has no table", turn.cite_reply())
    if len(table_rows := get_rows(table)) != len(expected_rows):
        return CheckResult(
            Result.FAIL, expected, f"the table has {len(table_rows)} rows, not {len(expected_rows)}", turn.cite_reply()
        )
    problem = find_mismatch(expected_rows, table_rows, "rows")
    return build_check_result(not problem, expected, problem, turn.cite_reply())


@register_check("has_row", dimension="data_fidelity", stage="execute")
def check_has_row(expected: Annotated[dict[str, Expectation], Field(min_length=1)], turn: Exchange) -> CheckResult:
    table_rows = [row for table in extract_tables(turn) for row in get_rows(table)]
    problem = f"the rows were {format_value(table_rows)}" if table_rows else "the reply has no table"
    return build_check_result(
        any(not find_mismatch(expected, row) for row in table_rows),
        f"a row {format_value(expected)}",
        problem,
        turn.cite_reply(),
    )


@register_check("artifact", dimension="consistency", stage="render")
def check_artifact(
    settings: Annotated[ArtifactSettings, build_shorthand_validator("type")], turn: Exchange
) -> CheckResult:
    expected = f"a well-formed {settings.type or 'artifact'}"
    candidates = [item for item in turn.artifacts if settings.type in ("", item.get("type"))]
    if not candidates:
        return CheckResult(
            Result.FAIL, expected, "the reply has none", turn.cite_reply(), is_vacuous=settings == ArtifactSettings()
        )
    problems = [_find_artifact_problem(item, settings) for item in candidates]
    # With no settings, every artifact must be well-formed. With settings, one matching artifact is enough.
    has_passed = not any(problems) if settings == ArtifactSettings() else not all(problems)
    return build_check_result(has_passed, expected, next(filter(None, problems), ""), turn.cite_reply())


@register_check("artifacts_agree", dimension="consistency", stage="render")
def check_artifacts_agree(_: NoSettings, turn: Exchange) -> CheckResult:
    expected = "the text, table, chart and CSV to agree"
    tables = [item for item in turn.artifacts if item.get("type") == "table"]
    if not tables:
        return CheckResult(Result.FAIL, expected, "the reply has no table artifact", turn.cite_reply(), is_vacuous=True)
    problems = [
        problem
        for pair in zip(parse_markdown_tables(turn.reply_text), tables, strict=False)
        for problem in _iter_cell_mismatches(*pair)
    ]
    problems += [
        f"the {other['type']} has other rows than the table"
        for other in turn.artifacts
        if other.get("type") in ("chart", "csv") and not any(_have_consistent_rows(table, other) for table in tables)
    ]
    return build_check_result(not problems, expected, "; ".join(problems[:2]), turn.cite_reply())


@register_check("citations", dimension="citation", stage="render")
def check_citations(_: NoSettings, turn: Exchange) -> CheckResult:
    expected = "figures to carry citation markers that each name a source"
    source_markers = {
        to_text(citation.get("marker")) for item in turn.artifacts for citation in _filter_dicts(item.get("citations"))
    }
    markers = find_citation_markers(turn.reply_text)
    defined_markers = (
        source_markers
        if any("citations" in item for item in turn.artifacts)
        else find_footnote_numbers(turn.reply_text)
    )
    if markers and not defined_markers and any(step.type == StepType.RETRIEVAL for _, step in turn.steps):
        return CheckResult(
            Result.ERROR, expected, "the reply lists no sources, and its markers may count retrieved documents"
        )
    for marker in markers:
        if {number.strip() for number in marker[1].split(",")} - defined_markers:
            return CheckResult(Result.FAIL, expected, f"{marker[0]} names no source", turn.cite_reply(*marker.span()))
    values = (value for item in turn.artifacts for row in get_rows(item) for value in row.values())
    needs_markers = bool(source_markers) or any(isinstance(value, int | float) for value in values)
    if markers:
        return CheckResult(Result.PASS, expected)
    return CheckResult(
        Result.FAIL, expected, "the reply has no marker", turn.cite_reply(), is_vacuous=not needs_markers
    )


def extract_tables(turn: Exchange) -> list[Artifact]:
    tables = [item for item in turn.artifacts if item.get("type") == "table"]
    return tables or [table.to_artifact() for table in parse_markdown_tables(turn.reply_text)]


def find_first_table(turn: Exchange) -> Artifact | None:
    return next(iter(extract_tables(turn)), None)


def get_rows(artifact: Artifact) -> list[TableRow]:
    return _filter_dicts(artifact.get("rows"))


def _filter_dicts(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _list_column_keys(artifact: Artifact) -> list[str]:
    return [to_text(column.get("key")) for column in _filter_dicts(artifact.get("columns"))]


def _resolve_column_key(table: Artifact, name: str) -> str:
    """Return the key of the column whose key or label is `name`, or `name` if there is none."""
    for column in _filter_dicts(table.get("columns")) if name and name not in _list_column_keys(table) else ():
        if name.casefold() in (to_text(column.get("key")).casefold(), to_text(column.get("label")).casefold()):
            return to_text(column.get("key"))
    return name


def _find_artifact_problem(artifact: Artifact, settings: ArtifactSettings) -> str:
    keys, kind = _list_column_keys(artifact), to_text(artifact.get("type")) or "artifact"
    if not keys or artifact.get("rows") != get_rows(artifact):
        return f"the {kind} needs a list of columns and a list of rows"
    if missing_columns := [name for name in settings.columns if _resolve_column_key(artifact, name) not in keys]:
        return f"the {kind} has no column {missing_columns[0]}"
    if missing_keys := [key for row in get_rows(artifact) for key in keys if key not in row]:
        return f"a row of the {kind} lacks {missing_keys[0]}"
    return (
        ""
        if settings.rows in (None, len(artifact["rows"]))
        else f"it has {len(artifact['rows'])} rows, not {settings.rows}"
    )


def _iter_cell_mismatches(markdown_table: MarkdownTable, table: Artifact) -> Iterator[str]:
    """Describe each difference between `markdown_table` and `table`. The Markdown may show only the first rows."""
    table_rows, keys = get_rows(table), [_resolve_column_key(table, header) for header in markdown_table.headers]
    if len(markdown_table.rows) > len(table_rows):
        yield f"the text shows {len(markdown_table.rows)} rows and the table has {len(table_rows)}"
    for number, (cells, row) in enumerate(zip(markdown_table.rows, table_rows, strict=False), 1):
        for key, cell in zip(keys, cells, strict=False):
            if key in row and not _matches_cell(cell, row[key]):
                yield f"row {number} shows {format_value(cell)} where the table has {format_value(row[key])}"


def _matches_cell(cell: str, value: Any) -> bool:
    """Return whether the Markdown `cell` is a valid rendering of `value`."""
    if value is None:
        return not cell.lstrip("$€£+-−")[:1].isdigit()
    if isinstance(value, bool):
        return cell.casefold() not in (("no", "false") if value else ("yes", "true"))
    if isinstance(value, int | float):
        return matches_number(cell, value)
    return strip_markdown(to_text(value)).replace("_", " ").casefold() in cell.replace("_", " ").casefold()


def _have_consistent_rows(table: Artifact, other: Artifact) -> bool:
    """Return whether the shorter artifact's rows are a subsequence of the longer's, on the columns that they share."""
    shared_keys = [key for key in _list_column_keys(table) if key in _list_column_keys(other)]
    shorter, longer = sorted(
        ([[row.get(key) for key in shared_keys] for row in get_rows(item)] for item in (table, other)), key=len
    )
    remaining = iter(longer)
    return bool(shorter or not longer) and all(row in remaining for row in shorter)
