"""Size-limited streams over files, pipes and standard input, with transparent decompression."""

import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, TextIO

from modeltell.corpus.limits import MAX_TABLE_BYTES
from modeltell.corpus.text_encoding import make_decoding_error
from modeltell.errors import ModeltellError

STDIN_PATH = Path("-")

ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
DECOMPRESSION_MODULES_BY_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ": "lzma",
    b"\x28\xb5\x2f\xfd": ZSTD_MODULE,
    **{b"BZh%d1AY" % level: "bz2" for level in range(1, 10)},
}
COMPRESSED_SUFFIXES = {".gz", ".bz2", ".xz", ".zst", ".zip"}
ZIP_MAGIC = b"PK\x03\x04"
OLE_MAGIC = b"\xd0\xcf\x11\xe0"  # .doc, .xls and password-protected Office files.
MAX_MAGIC_BYTES = 8
# Office Open XML and OpenDocument files are zip archives with one of these members.
OFFICE_MEMBER_NAMES = {"[Content_Types].xml", "mimetype"}

HIDDEN_NAME_PREFIXES = (".", "~$")
SYSTEM_FILE_NAMES = {"__MACOSX", "Thumbs.db", "desktop.ini"}

MAX_PARSER_MESSAGE_LENGTH = 200
READ_CHUNK_BYTES = 1 << 20
LONG_LINE_CHARACTERS = 50_000_000
NO_LENGTH_LIMIT = -1  # The size argument with which `read` and `readline` are unbounded.


def get_format_suffix(path: Path | str) -> str:
    """Return the lowercase suffix of the uncompressed file: `.csv` for `Votes.CSV.gz`."""
    # This runs for each file of a directory, and is several times faster than `Path.suffix`.
    name = str(path).rpartition(os.sep)[2].lower()
    stem, _, extension = name.rpartition(".")
    if f".{extension}" in COMPRESSED_SUFFIXES:
        stem, _, extension = stem.rpartition(".")
    return f".{extension}" if stem else ""


def strip_compression_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED_SUFFIXES else path


def is_hidden(name: str) -> bool:
    """Return whether `name` is a dotfile, an Office lock file or operating system metadata."""
    return name.startswith(HIDDEN_NAME_PREFIXES) or name in SYSTEM_FILE_NAMES


def make_size_limit_error(max_bytes: int) -> ModeltellError:
    return ModeltellError(
        f"larger than the limit of {max_bytes // 10**6:,} MB", hint="split or shrink it"
    )


@contextmanager
def translate_errors(format_name: str) -> Iterator[None]:
    """Convert any exception that a parser raises on a bad file into a one-line `ModeltellError`.

    Args:
        format_name: What the input was expected to be, such as `table` or `image`.
    """
    try:
        yield
    except ModeltellError:
        raise
    except UnicodeError as error:
        raise make_decoding_error() from error
    except MemoryError as error:
        raise ModeltellError("too large for the free memory", hint="split or shrink it") from error
    except Exception as error:
        if os_message := getattr(error, "strerror", None):
            raise ModeltellError(os_message) from error
        first_line = str(error).strip().partition("\n")[0]
        cause = first_line[:MAX_PARSER_MESSAGE_LENGTH] or type(error).__name__
        raise ModeltellError(f"not a readable {format_name}: {cause}") from error


@contextmanager
def prefix_errors(input_name: str) -> Iterator[None]:
    """Prepend `input_name` to the message of a `ModeltellError`, preserving the error's type."""
    try:
        yield
    except ModeltellError as error:
        raise error.add_prefix(f"{input_name}: ") from error


def is_pipe(path: Path) -> bool:
    """Return whether `path` is standard input, a FIFO or a character device."""
    if path == STDIN_PATH:
        return True
    try:
        return stat.S_IFMT(path.stat().st_mode) in (stat.S_IFIFO, stat.S_IFCHR)
    except (OSError, ValueError):  # The error is reported when the path is opened.
        return False


def read_pipe(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> bytes:
    """Read a pipe to its end, or raise `ModeltellError` once it exceeds `max_bytes`."""
    buffer = io.BytesIO()
    with ExitStack() as stack:
        pipe = sys.stdin.buffer if path == STDIN_PATH else stack.enter_context(path.open("rb"))
        while chunk := pipe.read(READ_CHUNK_BYTES):
            buffer.write(chunk)
            if buffer.tell() > max_bytes:
                raise make_size_limit_error(max_bytes)
    return buffer.getvalue()


@contextmanager
def open_decompressed(file: Path | bytes, max_bytes: int | None) -> Iterator[IO[bytes]]:
    """Open a file as a seekable binary stream, decompressing it if its magic number says so.

    Args:
        file: The path of a file or pipe, or the file's content.
        max_bytes: The limit on the decompressed size. If None, only pipes and office documents,
            which are loaded into memory, are limited, to `MAX_TABLE_BYTES`.

    Raises:
        ModeltellError: If the limit is exceeded, or a zip archive does not contain exactly one
            file.
    """
    if isinstance(file, Path) and is_pipe(file):
        file = read_pipe(file, max_bytes or MAX_TABLE_BYTES)
    with ExitStack() as stack:
        stream: IO[bytes] = io.BytesIO(file) if isinstance(file, bytes) else file.open("rb")
        stack.enter_context(stream)
        header = peek_bytes(stream, MAX_MAGIC_BYTES)
        if module_name := _find_decompression_module(header):
            stream = stack.enter_context(import_module(module_name).open(stream))
        elif header.startswith(ZIP_MAGIC):
            stream = stack.enter_context(_open_zip_member(stream, max_bytes))
        if max_bytes:
            check_stream_size(stream, max_bytes)
        stream.seek(0)
        yield stream


def check_stream_size(stream: IO[bytes], max_bytes: int = MAX_TABLE_BYTES) -> None:
    """Raise `ModeltellError` if the stream is longer than `max_bytes`, and otherwise rewind it.

    The check seeks past the limit, so the content is never loaded into memory.
    """
    stream.seek(max_bytes)
    if stream.read(1):
        raise make_size_limit_error(max_bytes)
    stream.seek(0)


def peek_bytes(stream: IO[bytes], byte_count: int) -> bytes:
    """Read up to `byte_count` bytes, and rewind the stream to its start."""
    header = stream.read(byte_count)
    stream.seek(0)
    return header


def iter_lines(file: TextIO) -> Iterator[str]:
    """Yield the lines of a file from its start.

    Each line is loaded into memory, so a file with a line longer than `LONG_LINE_CHARACTERS` is
    limited to `MAX_TABLE_BYTES` even if it is streamed.
    """
    file.seek(0)
    max_length = LONG_LINE_CHARACTERS
    while line := file.readline(max_length):
        if len(line) == max_length and not line.endswith(("\n", "\r")):
            position = file.tell()
            check_stream_size(file.buffer, MAX_TABLE_BYTES)
            file.seek(position)
            line += file.readline()
            max_length = NO_LENGTH_LIMIT
        yield line


def _find_decompression_module(header: bytes) -> str | None:
    for magic, module_name in DECOMPRESSION_MODULES_BY_MAGIC.items():
        if header.startswith(magic):
            return module_name
    return None


def _open_zip_member(stream: IO[bytes], max_bytes: int | None) -> IO[bytes]:
    """Open the only file in a zip archive. An office document is returned as it is."""
    from zipfile import ZipFile

    archive = ZipFile(stream)
    is_office_document = not OFFICE_MEMBER_NAMES.isdisjoint(archive.namelist())
    if is_office_document:
        max_bytes = max_bytes or MAX_TABLE_BYTES
    if max_bytes and sum(member.file_size for member in archive.infolist()) > max_bytes:
        raise make_size_limit_error(max_bytes)
    if is_office_document:
        return stream
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not any(map(is_hidden, member.filename.split("/")))
    ]
    if len(members) != 1:
        raise ModeltellError(
            f"an archive of {len(members):,} files", hint="extract it and pass the directory"
        )
    return archive.open(members[0])
