"""A temporary SQLite file that groups values, so that memory does not grow with a file whose rows are in any order."""

import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from conversations.encoding.text import sanitize_text


class GroupedSpool:
    """Values on disk, read back grouped by key: groups in order of first appearance, and values in order of arrival."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._stack = directory, ExitStack()
        self._connection: sqlite3.Connection | None = None

    def add_value(self, key: str, value: Any) -> None:
        if self._connection is None:
            path = Path(self._stack.enter_context(TemporaryDirectory(dir=self._directory))) / "rows.sqlite3"
            self._connection = self._stack.enter_context(closing(sqlite3.connect(path)))
            self._connection.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                "CREATE TABLE item (key TEXT, value BLOB); CREATE INDEX item_key ON item (key);"
            )
        self._connection.execute("INSERT INTO item VALUES (?, ?)", (sanitize_text(key), pickle.dumps(value)))

    def iter_groups(self) -> Iterator[tuple[str, Iterator[Any]]]:
        if connection := self._connection:
            for (key,) in connection.execute("SELECT key FROM item GROUP BY key ORDER BY min(rowid)"):
                rows = connection.execute("SELECT value FROM item WHERE key = ? ORDER BY rowid", (key,))
                yield key, (pickle.loads(value) for (value,) in rows)

    def close(self) -> None:
        self._stack.close()
