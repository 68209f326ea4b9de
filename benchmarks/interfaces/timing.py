"""Benchmark cases, and the procedure that times them."""

from collections.abc import Callable
from statistics import median
from time import perf_counter, process_time
from typing import NamedTuple

from benchmarks.measurement import ResourceUsage
from modeltell.encoders import cache

REPEAT_THRESHOLD_SECONDS = 1.0  # faster workloads are repeated
MAX_REPEAT_COUNT = 50

# The timed function. One that runs in another process returns its own ResourceUsage.
Workload = Callable[[], object]
# Creates the inputs, untimed, and returns the workload.
Setup = Callable[[], Workload]


class Baseline(NamedTuple):
    """A competing implementation or a lower bound, as a workload's setup or as fixed seconds."""

    label: str
    setup_or_seconds: Setup | float


class Case(NamedTuple):
    """One row of the timings table."""

    name: str
    input_label: str
    setup: Setup
    baseline: Baseline | None = None
    warm_cache: bool = False


def measure_once(workload: Workload, warm_cache: bool) -> ResourceUsage:
    """Time one run, clearing the vector cache first unless `warm_cache` is set."""
    if not warm_cache:
        cache.clear_cache()
    start_time, start_cpu_time = perf_counter(), process_time()
    result = workload()
    usage = ResourceUsage(perf_counter() - start_time, process_time() - start_cpu_time)
    return result if isinstance(result, ResourceUsage) else usage


def measure_workload(workload: Workload, warm_cache: bool = False) -> ResourceUsage:
    """Time `workload` once if slow and cold, otherwise as the median of later runs."""
    first_run = measure_once(workload, warm_cache)
    if first_run.seconds > REPEAT_THRESHOLD_SECONDS and not warm_cache:
        return first_run
    runs = [measure_once(workload, warm_cache)]
    min_total_seconds = REPEAT_THRESHOLD_SECONDS / 2
    while len(runs) < MAX_REPEAT_COUNT and sum(run.seconds for run in runs) < min_total_seconds:
        runs.append(measure_once(workload, warm_cache))
    return ResourceUsage(*map(median, zip(*runs, strict=True)))


def format_duration(seconds: float) -> str:
    """Format `seconds`, in milliseconds below 0.1 s."""
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"
