"""Tests that `atomic_write` replaces a file completely or not at all."""

import os
import signal
import subprocess
import sys

import pytest

from modeltell.utils.files import atomic_write
from tests.helpers.files import write_file

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and permissions")


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGINT"])
def test_atomic_write_preserves_existing_file_on_signal(tmp_path, signal_name):
    path = write_file(tmp_path, "a", b"old")
    script = (
        "import pathlib, signal; from modeltell.utils.files import atomic_write\n"
        "with atomic_write(pathlib.Path('a')) as file:\n"
        f"    file.write(b'new'); file.flush(); signal.raise_signal(signal.{signal_name})"
    )
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert process.returncode == -signal.Signals[signal_name]
    assert path.read_bytes() == b"old"


def test_atomic_write_preserves_symlink_and_permissions(tmp_path):
    target_path, link_path = tmp_path / "target", tmp_path / "link"
    target_path.touch(0o600)
    link_path.symlink_to(target_path.name)
    with atomic_write(link_path) as file:
        file.write(b"new")
    assert target_path.read_bytes() == b"new"
    assert target_path.stat().st_mode & 0o777 == 0o600
