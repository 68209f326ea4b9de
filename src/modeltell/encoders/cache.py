"""The on-disk vector cache: an SQLite database keyed by encoder identity and content hash.

Threads and processes can use it concurrently. Each entry has a checksum, because SQLite does not
detect damage within a page. A damaged entry or an unusable database costs only recomputation.
"""

import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from modeltell.array_types import FloatArray
from modeltell.corpus.skip_warnings import log_warning
from modeltell.errors import ModeltellError
from modeltell.utils.files import get_cache_directory

InputT = TypeVar("InputT")

DATABASE_FILENAME = "vectors.sqlite"
LOCK_TIMEOUT_SECONDS = 60
VECTOR_DTYPE = "<f2"
CREATE_TABLE_SQL = """CREATE TABLE IF NOT EXISTS entries (
    encoder TEXT, content BLOB, size INTEGER, vector BLOB, checksum INTEGER,
    PRIMARY KEY (encoder, content))"""
SELECT_ENTRY_SQL = "SELECT size, vector, checksum FROM entries WHERE encoder = ? AND content = ?"
INSERT_ENTRY_SQL = "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)"
# Version 0.1 stored its entries, which have no checksums, in the table `vectors`.
CLEAR_SQL = """DELETE FROM entries; DROP TABLE IF EXISTS vectors;
    VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"""

_connection_lock = threading.Lock()
_bypass_event = threading.Event()
# A statement that has failed is not tried again, as each attempt could wait for the lock timeout.
_failed_statements_by_path: dict[Path, set[str]] = {}


class CacheEntry(NamedTuple):
    """An input's size (pixels on the shorter side, or tokens) and its flat float16 vector."""

    input_size: int
    vector: FloatArray


# Tuples of a content hash, the input's size and its vector.
ComputedVectors = Iterable[tuple[bytes, int, FloatArray]]


def load_or_compute_vectors(
    encoder_identity: str,
    inputs_by_hash: Mapping[bytes, InputT],
    compute_vectors: Callable[[dict[bytes, InputT]], ComputedVectors],
) -> dict[bytes, CacheEntry]:
    """Look up each input's vector, and compute and store those that are missing.

    New vectors are rounded to float16 like stored ones, so results do not depend on the state of
    the cache. Each is stored as soon as it is yielded, so an interrupted run keeps its progress.

    Args:
        encoder_identity: The identity of the encoder.
        inputs_by_hash: The inputs, keyed by a hash of their content.
        compute_vectors: Takes the missing subset of `inputs_by_hash`, which may be empty, and
            yields a result for each item in any order.

    Returns:
        An entry for each key of `inputs_by_hash`.
    """
    entries, missing_inputs = {}, {}
    for content_hash, encoder_input in inputs_by_hash.items():
        if entry := _lookup_entry(encoder_identity, content_hash):
            entries[content_hash] = entry
        else:
            missing_inputs[content_hash] = encoder_input
    for content_hash, input_size, vector in compute_vectors(missing_inputs):
        entries[content_hash] = CacheEntry(input_size, vector.astype(VECTOR_DTYPE).ravel())
        _store_entry(encoder_identity, content_hash, entries[content_hash])
    return entries


@contextmanager
def bypass_cache() -> Iterator[None]:
    """Disable the cache for the entire process, so that inputs seen once do not fill the disk."""
    _bypass_event.set()
    try:
        yield
    finally:
        _bypass_event.clear()


def get_cache_path() -> Path:
    """Return the path of the database file."""
    return get_cache_directory() / DATABASE_FILENAME


def count_vectors_by_encoder() -> dict[str, int]:
    """Return the number of cached vectors by encoder identity, or raise `ModeltellError`."""
    with _acquire_connection() as connection:
        return dict(connection.execute("SELECT encoder, count(*) FROM entries GROUP BY encoder"))


def get_cache_size_bytes() -> int:
    """Return the total size of the database and its write-ahead log files."""
    return sum(path.stat().st_size for path in _list_database_files())


def clear_cache() -> None:
    """Empty the database in place, so that concurrent runs continue. A corrupt one is deleted."""
    try:
        with closing(_open_connection(get_cache_path())) as connection:
            connection.executescript(CLEAR_SQL)
    except sqlite3.DatabaseError:
        for path in _list_database_files():
            path.unlink()
        _get_shared_connection.cache_clear()


def _lookup_entry(encoder_identity: str, content_hash: bytes) -> CacheEntry | None:
    row = _try_statement(SELECT_ENTRY_SQL, (encoder_identity, content_hash))
    if row is None:
        return None
    input_size, vector_bytes, checksum = row
    if not isinstance(vector_bytes, bytes):  # Damage can change the type of a value.
        return None
    if checksum != _compute_checksum(encoder_identity, content_hash, input_size, vector_bytes):
        return None
    return CacheEntry(input_size, np.frombuffer(vector_bytes, VECTOR_DTYPE))


def _store_entry(encoder_identity: str, content_hash: bytes, entry: CacheEntry) -> None:
    row = (encoder_identity, content_hash, int(entry.input_size), entry.vector.tobytes())
    _try_statement(INSERT_ENTRY_SQL, (*row, _compute_checksum(*row)))


def _compute_checksum(
    encoder_identity: str, content_hash: bytes, input_size: int, vector_bytes: bytes
) -> int:
    """Return a CRC-32 that covers the key too, since a damaged index can lead to another row."""
    key_checksum = zlib.crc32(f"{encoder_identity}:{input_size}:".encode() + content_hash)
    return zlib.crc32(vector_bytes, key_checksum)


def _try_statement(sql: str, parameters: tuple[object, ...]) -> Any:
    """Return a statement's first row, or None if it has none or fails. The first failure warns."""
    failed_statements = _failed_statements_by_path.setdefault(get_cache_path(), set())
    if _bypass_event.is_set() or sql in failed_statements:
        return None
    try:
        with _acquire_connection() as connection:
            return connection.execute(sql, parameters).fetchone()
    except ModeltellError as error:
        with _connection_lock:
            if not failed_statements:
                log_warning(error.message.add_prefix("continuing without the vector cache: "))
            failed_statements.add(sql)
        return None


def _list_database_files() -> list[Path]:
    return list(get_cache_directory().glob(f"{DATABASE_FILENAME}*"))


@contextmanager
def _acquire_connection() -> Iterator[sqlite3.Connection]:
    """Lock the process's shared connection, and translate its errors to `ModeltellError`."""
    try:
        with _connection_lock:
            yield _get_shared_connection(get_cache_path())
    except (sqlite3.Error, OSError) as error:
        raise ModeltellError(
            f"{get_cache_path()}: {error}",
            hint="free some space, run 'modeltell cache --clear', "
            "or set MODELTELL_CACHE to a writable directory",
        ) from error


@cache
def _get_shared_connection(path: Path) -> sqlite3.Connection:
    return _open_connection(path)


def _open_connection(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(
        path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError as error:
        # This statement ignores the lock timeout. The lock's holder is enabling WAL mode too.
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
    connection.executescript(f"PRAGMA synchronous = NORMAL; {CREATE_TABLE_SQL}")
    return connection
