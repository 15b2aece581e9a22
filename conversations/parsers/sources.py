"""Opening of a file as the uncompressed files that it stands for: itself, its gzip content or its zip members."""

import gzip
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import IO, Any

from conversations.encoding.tables import ZIP_ERRORS, ZIP_SIGNATURE, is_workbook_archive, read_signature
from conversations.exceptions import InputTooLargeError, InvalidInputError

MAX_ZIP_MEMBERS = 10_000
MAX_ZIP_BYTES = 2**31
DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx", ".xls", ".ods")
_UNREAD_FORMATS_BY_SIGNATURE = {
    b"PAR1": "a Parquet file",
    b"%PDF-": "a PDF document",
    b"SQLite format 3": "an SQLite database",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!\x1a": "a RAR archive",
}
_EMPTY_ZIP_SIGNATURE = b"PK\x05\x06"


@contextmanager
def translate_read_errors() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InvalidInputError("not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InvalidInputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def iter_sources(path: Path, add_note: Callable[[str], None]) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield (member name, seekable file) pairs. The name is "" unless `path` is a zip archive."""
    with translate_read_errors(), ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        if not file.seekable():
            pipe, file = file, stack.enter_context(TemporaryFile())
            shutil.copyfileobj(pipe, file)
        if read_signature(file).startswith((ZIP_SIGNATURE, _EMPTY_ZIP_SIGNATURE)):
            try:
                archive = stack.enter_context(zipfile.ZipFile(file))
                if not is_workbook_archive(archive.namelist()):
                    yield from _iter_members(archive, add_note)
                    return
            except ZIP_ERRORS as error:
                raise InvalidInputError(f"not readable as a zip archive or a workbook: {error}") from None
        yield "", _decompress_file(file)


def _iter_members(archive: zipfile.ZipFile, add_note: Callable[[str], None]) -> Iterator[tuple[str, IO[bytes]]]:
    members = [member for member in archive.infolist() if not _is_hidden(member)]
    if len(members) > MAX_ZIP_MEMBERS:
        raise InputTooLargeError(f"the zip archive has more than {MAX_ZIP_MEMBERS:,} files; extract it first")
    data_members = [member for member in members if member.filename.lower().endswith(DATA_SUFFIXES)]
    if not data_members:
        raise InvalidInputError(f"the zip archive holds no file that ends in {', '.join(DATA_SUFFIXES)}")
    if sum(member.file_size for member in data_members) > MAX_ZIP_BYTES:
        raise InputTooLargeError(f"the zip archive inflates to more than {MAX_ZIP_BYTES >> 30} GiB; extract it first")
    if any(member.flag_bits & 1 for member in data_members):
        raise InvalidInputError("the zip archive is encrypted; extract it first")
    if names := [member.filename for member in members if not member.filename.lower().endswith(DATA_SUFFIXES)]:
        add_note(f"files that are not JSON, CSV or a workbook were not read: {len(names):,}, such as {names[0]!r}")
    for member in sorted(data_members, key=lambda member: member.filename):
        with archive.open(member) as file:
            yield member.filename, file


def _is_hidden(member: zipfile.ZipInfo) -> bool:
    path = PurePosixPath(member.filename)
    return not path.name or member.is_dir() or path.name.startswith(".") or "__MACOSX" in path.parts


def _decompress_file(file: IO[bytes]) -> IO[bytes]:
    source: Any = gzip.GzipFile(fileobj=file, mode="rb") if read_signature(file).startswith(b"\x1f\x8b") else file
    signature = read_signature(source)
    if signature[257:263] in (b"ustar\0", b"ustar "):
        raise InvalidInputError("is a tar archive; extract it first")
    for prefix, description in _UNREAD_FORMATS_BY_SIGNATURE.items():
        if signature.startswith(prefix):
            raise InvalidInputError(f"is {description}; Compass reads JSON, CSV, workbooks, gzip and zip")
    return source
