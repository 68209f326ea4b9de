"""The temporary directory that holds a server process's uploads, and its deletion.

A process that is killed cannot clean up, so two other parties do. A child process deletes the
directory as soon as its parent has ended. If both were killed, or the power failed, the next server
deletes every such directory whose lock file is not held.
"""

import atexit
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

DIRECTORY_PREFIX = "modeltell-uploads-"
DIRECTORY_NAME_BYTES = 8
PRIVATE_DIRECTORY_MODE = 0o700
# Reading standard input blocks until the operating system closes the parent's end of the pipe.
CLEANUP_PROGRAM = """
import os, shutil, sys
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)
os.remove(sys.argv[2])
"""


def create_upload_directory() -> Path:
    """Create an empty private directory that does not outlive this process."""
    process_directory = _reserve_process_directory()
    process_directory.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
    return Path(tempfile.mkdtemp(dir=process_directory))


def delete_orphaned_uploads() -> None:
    """Delete the upload directories of server processes that are no longer running."""
    for path in Path(tempfile.gettempdir()).glob(f"{DIRECTORY_PREFIX}*"):
        directory = path.with_suffix("")  # `path` is the directory or its lock file.
        # An OSError means that the lock is held, or that it belongs to another user.
        with suppress(OSError):
            lock = _create_lock(directory)
            lock.acquire(blocking=False)
            _delete_locked_directory(directory, lock)


@cache
def _reserve_process_directory() -> Path:
    """Choose this process's directory, lock it, and arrange for its deletion."""
    name = DIRECTORY_PREFIX + secrets.token_hex(DIRECTORY_NAME_BYTES)
    directory = Path(tempfile.gettempdir(), name).resolve()
    lock = _create_lock(directory)
    lock.acquire()
    cleanup_process = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", CLEANUP_PROGRAM, directory, lock.lock_file],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # A signal to the server's process group must not end it.
    )

    @atexit.register
    def delete_at_exit() -> None:
        _delete_locked_directory(directory, lock)
        with cleanup_process:
            cleanup_process.kill()

    return directory


def _create_lock(directory: Path) -> FileLock:
    return FileLock(directory.with_suffix(".lock"), thread_local=False)


def _delete_locked_directory(directory: Path, lock: FileLock) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)
