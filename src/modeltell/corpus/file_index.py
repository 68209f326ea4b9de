"""A sorted index of file paths whose memory use does not grow with the number of files."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from modeltell.corpus.file_discovery import get_child_prefix

SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE files (path BLOB PRIMARY KEY, file_type TEXT) WITHOUT ROWID;
    CREATE TABLE referenced_files (path BLOB PRIMARY KEY) WITHOUT ROWID;
"""
# With an empty name, SQLite creates a private database that spills to disk if it grows large.
TEMPORARY_DATABASE_NAME = ""
# This separator sorts before every character of a name, so keys sort by path component.
KEY_SEPARATOR = "\0"
KEY_UPPER_BOUND = b"\xff"  # It sorts after every byte of UTF-8.


class FileIndex:
    """File paths with their types, stored in a temporary SQLite database.

    The index also records which files are referenced: those that a table lists as samples, and
    the tables that have been read.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect(TEMPORARY_DATABASE_NAME, check_same_thread=False)
        self._database.executescript(SCHEMA)

    def close(self) -> None:
        self._database.close()

    def add_files(self, files: Iterable[tuple[Path | str, str]]) -> None:
        """Add `(path, file_type)` pairs. A path that is already indexed gets the new type."""
        rows = ((_encode_path(path), file_type) for path, file_type in files)
        self._database.executemany("INSERT OR REPLACE INTO files VALUES (?, ?)", rows)

    def iter_files(self, *file_types: str) -> Iterator[tuple[Path, str]]:
        """Yield `(path, file_type)` pairs in path order: those of `file_types`, or else all."""
        condition = f"file_type IN ({', '.join('?' * len(file_types))})" if file_types else "TRUE"
        query = f"SELECT path, file_type FROM files WHERE {condition} ORDER BY path"
        for key, stored_type in self._database.execute(query, file_types):
            yield _decode_path(key), stored_type

    def count_by_type(self) -> dict[str, int]:
        query = "SELECT file_type, count(*) FROM files GROUP BY file_type"
        return dict(self._database.execute(query))

    def has_files_under(self, directory: Path, file_type: str) -> bool:
        """Return whether `directory` or a subdirectory contains a file of `file_type`."""
        prefix = _encode_path(get_child_prefix(directory))
        query = "SELECT 1 FROM files WHERE path > ? AND path < ? AND file_type = ? LIMIT 1"
        cursor = self._database.execute(query, (prefix, prefix + KEY_UPPER_BOUND, file_type))
        return cursor.fetchone() is not None

    def mark_referenced(self, path: Path) -> None:
        query = "INSERT OR IGNORE INTO referenced_files VALUES (?)"
        self._database.execute(query, (_encode_path(os.path.normpath(path)),))

    def is_referenced(self, path: Path) -> bool:
        query = "SELECT 1 FROM referenced_files WHERE path = ?"
        cursor = self._database.execute(query, (_encode_path(os.path.normpath(path)),))
        return cursor.fetchone() is not None


def _encode_path(path: Path | str) -> bytes:
    return str(path).replace(os.sep, KEY_SEPARATOR).encode(errors="surrogatepass")


def _decode_path(key: bytes) -> Path:
    return Path(key.decode(errors="surrogatepass").replace(KEY_SEPARATOR, os.sep))
