"""Reading of the tables in a CSV file or a workbook, below any title rows. A CSV file is streamed."""

import csv
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import date, time
from itertools import islice
from typing import IO, Any

from conversations.exceptions import InputTooLargeError, InvalidInputError

ZIP_SIGNATURE = b"PK\x03\x04"
WORKBOOK_SIGNATURES = (ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")
# What `zipfile` raises for a damaged, encrypted or unsupported archive.
ZIP_ERRORS = (zipfile.BadZipFile, RuntimeError, EOFError, zlib.error, UnicodeDecodeError)
MAX_TITLE_ROWS = 50
MAX_LINE_LENGTH = 2**24
MAX_WORKBOOK_BYTES = 2**29
# A sheet is loaded as a dense rectangle from A1 to its farthest cell.
MAX_SHEET_CELLS = 30_000_000
_DELIMITERS = ",;\t|"
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
# The reference of a cell that has a value.
_CELL_REFERENCE = re.compile(rb'\sr="([A-Z]{1,7})(\d{1,10})"[^<>]{0,200}(?<!/)>')

csv.field_size_limit(MAX_LINE_LENGTH)

# A row's number in its sheet, or that of its last line in a CSV file, and its cells.
Row = tuple[int, list[Any]]
HeaderScorer = Callable[[list[Any]], int]


@dataclass
class Table:
    # The name of the sheet, or "" in a CSV file.
    sheet: str
    title_rows: list[list[Any]]
    header: list[Any]
    header_score: int
    rows: Iterator[Row]


def iter_tables(file: IO[bytes], score_header: HeaderScorer, *, strict: bool = True) -> Iterator[Table]:
    """Yield the table of the seekable CSV `file`, or that of each sheet if it is a workbook.

    The header is the first of the leading rows with the highest `score_header`, which must be above 0. With `strict`,
    misplaced quotation marks are an error.
    """
    if read_signature(file).startswith(WORKBOOK_SIGNATURES):
        for sheet, rows in _iter_sheets(file):
            score, index = _find_header(rows[:MAX_TITLE_ROWS], score_header)
            if score:
                yield Table(sheet, rows[:index], rows[index], score, enumerate(rows[index + 1 :], start=index + 2))
        return
    candidates = []
    for delimiter in _DELIMITERS:
        with closing(_iter_csv_rows(file, delimiter, strict=False)) as csv_rows:
            leading_rows = [cells for _, cells in islice(csv_rows, MAX_TITLE_ROWS)]
        candidates.append((*_find_header(leading_rows, score_header), delimiter, leading_rows))
    score, index, delimiter, rows = max(candidates, key=lambda candidate: (candidate[0], -candidate[1]))
    if score:
        body_rows = islice(_iter_csv_rows(file, delimiter, strict=strict), index + 1, None)
        yield Table("", rows[:index], rows[index], score, body_rows)


def read_signature(file: IO[bytes]) -> bytes:
    """Return the first bytes of `file`, and rewind it."""
    file.seek(0)
    signature = file.read(512)
    file.seek(0)
    return signature


@contextmanager
def open_text(file: IO[bytes], **options: Any) -> Iterator[IO[str]]:
    """Read `file` from its start as UTF-8, UTF-16 or UTF-32, and leave it open afterwards."""
    text = io.TextIOWrapper(file, json.detect_encoding(read_signature(file)[:4]), **options)
    try:
        yield text
    finally:
        with suppress(ValueError):  # A generator that an error abandoned is finalized after the file is closed.
            text.detach()


def is_workbook_archive(member_names: Iterable[str]) -> bool:
    return any(name.startswith("xl/workbook.") or name == "content.xml" for name in member_names)


def format_cell(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, date | time) else str(cell).replace("\r\n", "\n")


def _find_header(rows: list[list[Any]], score_header: HeaderScorer) -> tuple[int, int]:
    """Return the score and the index of the header among `rows`."""
    return max(((score_header(row), index) for index, row in enumerate(rows)), key=lambda pair: pair[0], default=(0, 0))


def _iter_csv_rows(file: IO[bytes], delimiter: str, *, strict: bool) -> Generator[Row, None, None]:
    with open_text(file, errors="surrogateescape", newline="") as text:
        reader = csv.reader(_iter_lines(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
        line_number = 0
        try:
            for cells in reader:
                yield (line_number := reader.line_num), cells
        except csv.Error as error:
            raise InvalidInputError(
                f"line {line_number + 1}: not valid CSV ({error}); check that row's quotation marks"
            ) from None
        except UnicodeDecodeError:
            raise InvalidInputError("is not UTF-8 text: save the file as CSV UTF-8 or as a workbook") from None


def _iter_lines(text: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH), ""), start=1):
        if len(line) == MAX_LINE_LENGTH:
            raise InputTooLargeError(f"line {number} has more than {MAX_LINE_LENGTH:,} characters")
        if not line.isascii() and _UNDECODED_BYTE.search(line):
            raise InvalidInputError(f"line {number} is not UTF-8 text: save the file as CSV UTF-8 or as a workbook")
        yield line


def _iter_sheets(file: IO[bytes]) -> Iterator[tuple[str, list[list[Any]]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if read_signature(file).startswith(ZIP_SIGNATURE):
            _check_workbook_archive(file)
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
        for name in workbook.sheet_names:
            yield name, workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    except (CalamineError, *ZIP_ERRORS) as error:
        raise InvalidInputError(f"not readable as a workbook: {error}") from None


def _check_workbook_archive(file: IO[bytes]) -> None:
    with zipfile.ZipFile(file) as archive:
        if not is_workbook_archive(archive.namelist()):
            raise InvalidInputError("is a zip archive, not a workbook; extract it first")
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputTooLargeError(
                f"the workbook inflates to more than {MAX_WORKBOOK_BYTES >> 20} MiB; save it as CSV"
            )
        for member in archive.infolist():
            if member.filename.endswith(".xml") and (cell_count := _count_cells(archive, member)) > MAX_SHEET_CELLS:
                raise InputTooLargeError(
                    f"a sheet spans {cell_count:,} cells, and the limit is {MAX_SHEET_CELLS:,}; "
                    "delete the cells outside the table, or save it as CSV"
                )


def _count_cells(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    column_names, row_count, chunk = set[bytes](), 0, b""
    with archive.open(member) as sheet:
        while new_bytes := sheet.read(2**20):
            chunk = chunk[-256:] + new_bytes
            for column_name, row_number in _CELL_REFERENCE.findall(chunk):
                column_names.add(column_name)
                row_count = max(row_count, int(row_number))
    last_column = max(column_names, key=lambda name: (len(name), name), default=b"")
    return row_count * sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last_column)))
