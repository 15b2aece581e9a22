"""Parse the tables, citation markers and numeric cells in a reply's Markdown."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

CITATION_MARKER = re.compile(r"(?<!\\)\[(\d{1,3}(?:, ?\d{1,3})*)\](?!\()")
_FOOTNOTE = re.compile(r"^[-* ]{0,4}\[(\d{1,3})\]:? +\S", re.MULTILINE)
_CODE = re.compile(r"```[^`]*```|`[^`\n]*`")
_NUMBER = re.compile(r"([-−+]?)[$€£]?([-−]?)(\d[\d,]{0,30}(?:\.(\d{1,20}))?) ?([kKM]\b|%)?")
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6}


@dataclass(frozen=True)
class MarkdownTable:
    first_row_line: int
    headers: list[str]
    rows: list[list[str]]

    def to_artifact(self) -> dict[str, Any]:
        rows = [dict(zip(self.headers, map(_parse_cell, row), strict=False)) for row in self.rows]
        return {"type": "table", "columns": [{"key": name, "label": name} for name in self.headers], "rows": rows}


def parse_markdown_tables(text: str) -> list[MarkdownTable]:
    """Parse the GitHub-style tables in `text`. `first_row_line` is an index into `text` split at line feeds."""
    if "|" not in text:
        return []
    # The parser would count a lone carriage return as a line break.
    text = text.replace("\r", " ")
    lines = text.split("\n")
    tables = []
    rows: list[tuple[int, list[str]]] = []
    for token in _build_parser().parse(text):
        if token.type == "tr_open" and token.map:
            rows.append((token.map[0], []))
        elif token.type == "inline" and rows:
            rows[-1][1].append(strip_markdown(token.content))
        elif token.type == "table_close":
            (header_line, headers), *body = rows
            # Markdown reads prose directly below a table as one more row, which would fail checks on the rows.
            body = list(takewhile(lambda row: "|" in lines[row[0]], body))
            tables.append(MarkdownTable(header_line + 2, headers, [cells for _, cells in body]))
            rows = []
    return tables


def find_citation_markers(text: str) -> list[re.Match[str]]:
    """Find citation markers such as `[1]`, ignoring subscripts such as `items[0]` in code."""
    return list(CITATION_MARKER.finditer(_CODE.sub(lambda code: " " * len(code[0]), text)))


def find_footnote_numbers(text: str) -> set[str]:
    """Return the marker numbers that `text` defines in footnotes, as in `[1] The 2024 handbook`."""
    return set(_FOOTNOTE.findall(text))


def strip_markdown(text: str) -> str:
    return re.sub(r"\\(\W|_)|\*\*|`", r"\1", CITATION_MARKER.sub("", text)).strip()


def matches_number(cell: str, value: float) -> bool:
    """Return whether the first number in `cell` equals `value`, to the precision that `cell` displays."""
    if not (match := _NUMBER.search(cell)):
        return False
    number, tolerance = _parse_number(match), 0.5001 * _SCALES.get(match[5], 1) / 10 ** len(match[4] or "")
    return abs(number - value) <= tolerance or (match[5] == "%" and abs(number - value * 100) <= tolerance)


def parse_number_and_unit(cell: str) -> tuple[float, str] | None:
    """Return the number in `cell` and the text around it, or None unless `cell` has exactly one number."""
    if not (match := _NUMBER.search(cell)):
        return None
    prefix, suffix = cell[: match.start()], cell[match.end() :]
    if re.search(r"\d", suffix):
        return None
    # The hyphen in an ID such as AB-12 is not a minus sign.
    number = abs(_parse_number(match)) if prefix[-1:].isalpha() else _parse_number(match)
    return number, f"{prefix.strip()} {suffix.strip()}".casefold().removesuffix("s")


@cache
def _build_parser() -> "MarkdownIt":
    """Build a parser of block structure only. The import is deferred to keep commands quick to start."""
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable(["blockquote", "fence", "heading", "list", "table"]).disable("inline")


def _parse_number(match: re.Match[str]) -> float:
    sign = -1 if {match[1], match[2]} & {"-", "−"} else 1
    return sign * float(match[3].replace(",", "")) * _SCALES.get(match[5], 1)


def _parse_cell(cell: str) -> Any:
    return _parse_number(match) if (match := _NUMBER.fullmatch(cell)) else cell or None
