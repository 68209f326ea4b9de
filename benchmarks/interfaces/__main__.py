"""Time every command, public function and HTTP route, and write docs/benchmarks/timings.md.

Exits with code 1 if a case fails, or if a command or public function has no case.

Usage: python -m benchmarks.interfaces DATA [--only PATTERN]
"""

import argparse
import inspect
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import typer

import modeltell
from benchmarks.corpora import add_data_argument
from benchmarks.interfaces import commands, functions, routes
from benchmarks.interfaces.inputs import Inputs
from benchmarks.interfaces.timing import Baseline, Case, format_duration, measure_workload
from benchmarks.markdown_tables import format_header, format_row
from modeltell.cli.main import app
from modeltell.utils.parallel import CPU_COUNT
from scripts.api_reference.definitions import INTERNAL_METHOD_NAMES

CASE_FACTORIES = {
    "Command line": commands.iter_cases,
    "Python": functions.iter_cases,
    "HTTP": routes.iter_cases,
}
OUTPUT_PATH = Path(__file__).parents[2] / "docs" / "benchmarks" / "timings.md"
INTRODUCTION_TEMPLATE = """# Timings

Written by `python -m benchmarks.interfaces DATA`, on {cores} cores ({machine}), Python {python}.

Each command is a new process. A case that takes under a second is repeated, and the median of the
runs after the first is reported. The vector cache is empty unless a row says warm. CPU time is
summed over threads, and is not measured over HTTP. Ratio is the row's time divided by the
baseline's, so lower is better. Methods that require PyTorch are not timed here.

The texts are `domains`, `reviews` and `stories`, and the images are `seeds`; the speed targets are
defined on other corpora. Larger inputs are resampled from these. The 200 sources, the vectors and
the rendered captions are synthetic. Models are a mock endpoint on loopback with a latency of 0.2 s.
"""
COLUMNS = ["Operation", "Input", "Time", "CPU", "Peak MB", "Baseline", "Baseline time", "Ratio"]
FAILURE_MARKER = "**failed**"

BaselineCache = dict[tuple[str, str], float]  # seconds by baseline label and input label


def format_failure(name: str, input_label: str, reason: str) -> str:
    """Format the row of a failed or missing case."""
    reason = " ".join(reason.replace("|", " ").split())[:200]
    return format_row(f"`{name}`", input_label, FAILURE_MARKER, "", "", reason, "", "")


def measure_baseline(baseline: Baseline, input_label: str, cache: BaselineCache) -> float:
    """Return the baseline's seconds, measuring it once per input."""
    if not callable(baseline.setup_or_seconds):
        return baseline.setup_or_seconds
    key = baseline.label, input_label
    if key not in cache:
        cache[key] = measure_workload(baseline.setup_or_seconds()).seconds
    return cache[key]


def measure_case(case: Case, baseline_cache: BaselineCache) -> str:
    """Measure `case` and its baseline, and return the table row."""
    usage = measure_workload(case.setup(), case.warm_cache)
    baseline_cells = ["", "", ""]
    if case.baseline:
        baseline_seconds = measure_baseline(case.baseline, case.input_label, baseline_cache)
        ratio = usage.seconds / baseline_seconds
        baseline_cells = [case.baseline.label, format_duration(baseline_seconds), f"{ratio:,.2f}"]
    return format_row(
        f"`{case.name}`",
        case.input_label,
        format_duration(usage.seconds),
        format_duration(usage.cpu_seconds) if usage.cpu_seconds else "",
        f"{usage.peak_megabytes:,.0f}" if usage.peak_megabytes else "",
        *baseline_cells,
    )


def iter_public_names(interface: str) -> Iterator[str]:
    """Yield the commands or functions of `interface` that must have a case."""
    if interface == "Command line":
        for name, command in getattr(typer.main.get_command(app), "commands", {}).items():
            subcommands = getattr(command, "commands", ())
            yield from [f"{name} {subcommand}" for subcommand in subcommands] or [name]
    elif interface == "Python":
        for namespace, names in [
            (modeltell, modeltell.__all__),
            (modeltell.Attributor, list(vars(modeltell.Attributor))),
        ]:
            for name in names:
                is_public = not name.startswith("_") and name not in INTERNAL_METHOD_NAMES
                if is_public and inspect.isfunction(getattr(namespace, name)):
                    yield name


def iter_section_lines(
    interface: str, cases: list[Case], pattern: str, baseline_cache: BaselineCache
) -> Iterator[str]:
    """Yield the table of the cases that match `pattern`, or nothing if none does."""
    search = partial(re.search, pattern, flags=re.IGNORECASE)
    selected = [case for case in cases if search(f"{interface}: {case.name}, {case.input_label}")]
    if not selected:
        return
    yield f"\n## {interface}\n{format_header(*COLUMNS)}"
    for case in selected:
        try:
            yield measure_case(case, baseline_cache)
        except Exception as error:
            yield format_failure(case.name, case.input_label, f"{type(error).__name__}: {error}")
    for name in iter_public_names(interface):
        if not any(f"{case.name} ".startswith(f"{name} ") for case in cases):
            yield format_failure(name, "", "no benchmark case")


def iter_report_lines(inputs: Inputs, pattern: str) -> Iterator[str]:
    """Yield the introduction, then each row as soon as it is measured."""
    yield INTRODUCTION_TEMPLATE.format(
        cores=CPU_COUNT, machine=platform.machine(), python=platform.python_version()
    ).rstrip()
    baseline_cache: BaselineCache = {}
    for interface, iter_cases in CASE_FACTORIES.items():
        yield from iter_section_lines(interface, list(iter_cases(inputs)), pattern, baseline_cache)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.interfaces", description=__doc__)
    add_data_argument(parser)
    parser.add_argument(
        "--only",
        default="",
        metavar="PATTERN",
        help="run the cases whose 'INTERFACE: OPERATION, INPUT' matches; timings.md is not written",
    )
    arguments = parser.parse_args()
    lines = []
    with tempfile.TemporaryDirectory() as temp_directory, ExitStack() as exit_stack:
        os.environ["MODELTELL_CACHE"] = str(Path(temp_directory, "cache"))
        inputs = Inputs(arguments.data.resolve(), Path(temp_directory), exit_stack)
        for line in iter_report_lines(inputs, arguments.only):
            print(line, flush=True)
            lines.append(line)
    if len(lines) == 1:
        parser.error(f"no case matches {arguments.only!r}")
    if not arguments.only:
        OUTPUT_PATH.write_text("\n".join(lines) + "\n", encoding="utf-8")
    sys.exit(any(FAILURE_MARKER in line for line in lines))


if __name__ == "__main__":
    main()
