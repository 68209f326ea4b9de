"""Disk size of the default install in a new virtual environment, and the time of its first run.

Usage: python -m benchmarks DATA --only size
"""

import subprocess
import tempfile
import venv
from pathlib import Path

from benchmarks.markdown_tables import print_header, print_row
from benchmarks.measurement import measure_cold_command

PROJECT_ROOT = Path(__file__).parents[1]


def compute_directory_size(directory: Path) -> int:
    """Return the total bytes of the files under `directory`, excluding symlinks."""
    files = (path for path in directory.rglob("*") if path.is_file() and not path.is_symlink())
    return sum(path.stat().st_size for path in files)


def run_benchmark(data_directory: Path) -> None:
    """Install the project with pip and run `modeltell demo`. `data_directory` is unused."""
    with tempfile.TemporaryDirectory() as venv_directory:
        venv.create(venv_directory, with_pip=True, symlinks=True)
        bin_directory = Path(venv_directory, "bin")
        subprocess.run([bin_directory / "pip", "install", "--quiet", PROJECT_ROOT], check=True)
        print_header("Default install", "")
        print_row("Size", f"{compute_directory_size(Path(venv_directory)) / 1e6:,.0f} MB")
        usage = measure_cold_command(bin_directory / "modeltell", "demo")
        print_row("First `modeltell demo`", f"{usage.seconds:.1f} s")
