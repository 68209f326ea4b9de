"""Wall time, CPU time and peak memory of subprocesses and function calls."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path
from time import perf_counter
from typing import NamedTuple, TypeVar

from modeltell.encoders import cache

T = TypeVar("T")

MODELTELL_EXECUTABLE = Path(sys.executable).with_name("modeltell")
# A child process inherits its parent's peak RSS, so a minimal interpreter launches the command.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
exit_code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
seconds, usage = time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN)
print(exit_code, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class ResourceUsage(NamedTuple):
    """Wall time, CPU time and peak RSS. Zero means that a quantity was not measured."""

    seconds: float
    cpu_seconds: float = 0
    peak_megabytes: float = 0


def measure_command(*command: object, expected_exit_codes: Collection[int] = (0,)) -> ResourceUsage:
    """Measure `command` with the current vector cache.

    Raises RuntimeError if its exit code is not in `expected_exit_codes`.
    """
    return _run_launcher(command, expected_exit_codes, {})


def measure_cold_command(*command: object) -> ResourceUsage:
    """Measure `command` with an empty vector cache. It must exit with code 0."""
    with tempfile.TemporaryDirectory() as cache_directory:
        return _run_launcher(command, (0,), {"MODELTELL_CACHE": cache_directory})


def _run_launcher(
    command: tuple[object, ...], expected_exit_codes: Collection[int], environment: dict[str, str]
) -> ResourceUsage:
    """Run `command` under LAUNCHER_SCRIPT, with `environment` added to the current one."""
    process = subprocess.run(
        [sys.executable, "-c", LAUNCHER_SCRIPT, *map(str, command)],
        env=os.environ | environment,
        capture_output=True,
        check=True,
        text=True,
    )
    exit_code, seconds, cpu_seconds, peak_kilobytes = map(float, process.stdout.split())
    if exit_code not in expected_exit_codes:
        raise RuntimeError(f"unexpected exit code {exit_code:.0f}: {process.stderr[-150:]}")
    return ResourceUsage(seconds, cpu_seconds, peak_kilobytes / 1024)


def fit_in_subprocess(corpus_path: Path, attributor_path: Path) -> None:
    """Run `modeltell fit`, accepting exit code 1 (some samples were skipped)."""
    measure_command(
        MODELTELL_EXECUTABLE, "fit", corpus_path, "-o", attributor_path, expected_exit_codes=(0, 1)
    )


def time_call(function: Callable[[], T]) -> tuple[T, float]:
    """Return the result of `function` and its wall time in seconds."""
    start_time = perf_counter()
    return function(), perf_counter() - start_time


def time_cold_call(function: Callable[[], T]) -> tuple[T, float]:
    """Clear the vector cache in MODELTELL_CACHE, then time `function`."""
    cache.clear_cache()
    return time_call(function)
