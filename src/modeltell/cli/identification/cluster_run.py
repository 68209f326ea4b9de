"""`identify` and `scan` with `--ray`."""

from pathlib import Path
from typing import Any, NoReturn

import modeltell
from modeltell.cli.console import print_stderr
from modeltell.cli.exit_status import exit_command
from modeltell.errors import ModeltellError


def run_on_cluster(
    file: str,
    inputs: list[Path],
    output: str | None,
    address: str,
    has_local_options: bool,
    **options: Any,
) -> NoReturn:
    """Call `identify_on_cluster` with `options`, print the summary and end the command.

    `has_local_options` is whether an option was given that only a local run supports.
    """
    from modeltell.cli.identification.result_output import format_summary

    if not output:
        raise ModeltellError("--ray needs -o DIRECTORY", hint="name a new or empty directory")
    if has_local_options:
        raise ModeltellError(
            "--ray writes Parquet", hint="leave out --format, --together, --explain and --html"
        )
    verdict_counts = modeltell.identify_on_cluster(file, inputs, output, address, **options)
    print_stderr(f"Saved {output}: {format_summary(verdict_counts)}")
    exit_command(has_failures=verdict_counts["error"] > 0)
