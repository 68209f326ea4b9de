"""Locations of the cache directories, scratch files, and atomic file writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

# Leaves room for the suffix of a temporary file within the file system's limit on names.
MAX_TEMPORARY_PREFIX_LENGTH = 100


def get_cache_directory() -> Path:
    """Return the directory in `MODELTELL_CACHE`, or else the platform's user cache directory."""
    if configured_directory := os.environ.get("MODELTELL_CACHE"):
        return Path(configured_directory).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("modeltell")


def get_checkpoint_directory() -> Path:
    """Return the directory that holds the checkpoints of interrupted training runs."""
    return get_cache_directory() / "checkpoints"


def open_scratch_file() -> BinaryIO:
    """Open an anonymous temporary file for large arrays, in the cache directory if it is writable.

    The system's temporary directory is the second choice, because it may be held in memory.
    """
    from tempfile import TemporaryFile

    try:
        get_cache_directory().mkdir(parents=True, exist_ok=True)
        return TemporaryFile(dir=get_cache_directory())
    except OSError:
        return TemporaryFile()


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` when the block exits without an exception.

    An interrupted write leaves an existing file unchanged. The new file inherits the permissions
    of the one that it replaces. A pipe or a device, such as /dev/stdout, is written directly.

    Raises:
        OSError: The write failed. The error names `path`, not the temporary file.
    """
    if path.exists() and not path.is_file():
        with path.open("wb") as stream:
            yield stream
        return
    target_path = path.resolve()
    prefix = target_path.name[:MAX_TEMPORARY_PREFIX_LENGTH]
    temporary_path = target_path.with_name(f".{prefix}.{os.urandom(4).hex()}.part")
    try:
        with temporary_path.open("xb") as file:
            if target_path.exists():
                temporary_path.chmod(target_path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)
