"""The output options that `identify` and `scan` share, and the checks on their combinations."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from modeltell.cli.output_paths import RESULTS_FILE, check_output_path, check_outputs_distinct
from modeltell.errors import ModeltellError

OutputFormat = Literal["table", "jsonl", "csv"]

FORMATS_BY_SUFFIX: dict[str, OutputFormat] = {
    "": "table",
    ".txt": "table",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
}
STANDARD_OUTPUT_NAME = "-"

INPUTS_ARGUMENT = Argument(
    metavar="INPUT...", readable=False, help="Files, directories, tables, or - for stdin."
)
FormatOption = Annotated[
    OutputFormat | None,
    Option("--format", help="By default, the suffix of -o decides, or else it is a table."),
]
OutputOption = Annotated[
    str | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write the results here instead of to stdout. With --ray, a directory for Parquet.",
    ),
]
ExplainOption = Annotated[
    bool, Option("--explain", help="Show the phrases or regions behind each verdict.")
]
TrustListOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="Trust Content Credentials from the authorities in this PEM file."),
]


@dataclass(frozen=True)
class OutputOptions:
    """What a local run writes.

    Attributes:
        output_format: The format of the results.
        path: The file for the results, or None for standard output.
        html_path: The file for an HTML report, if there is to be one.
        has_evidence: Whether each sample is explained.
        is_builtin: Whether the results are those of the built-in attributor.
    """

    output_format: OutputFormat
    path: Path | None
    html_path: Path | None
    has_evidence: bool
    is_builtin: bool

    @property
    def is_streaming(self) -> bool:
        """Whether each sample can be discarded as soon as its result is written."""
        return not (self.has_evidence or self.html_path)


def parse_output_options(
    output_format: OutputFormat | None,
    output: str | None,
    html_path: Path | None,
    has_evidence: bool,
    input_paths: Iterable[Path | None],
    *,
    is_builtin: bool,
) -> OutputOptions:
    """Resolve the format, and check that the outputs can be written without losing a file."""
    path = Path(output) if output and output != STANDARD_OUTPUT_NAME else None
    check_outputs_distinct(input_paths, path, html_path)
    if path:
        check_output_path(path, RESULTS_FILE)
        if html_path and path.resolve() == html_path.resolve():
            raise ModeltellError(
                f"{path}: is the value of both -o and --html", hint="choose another name"
            )
    output_format = output_format or FORMATS_BY_SUFFIX.get(path.suffix.lower() if path else "")
    if output_format is None:
        raise ModeltellError(
            f"{path}: the suffix names no output format",
            hint="use .csv, .jsonl or .txt, or give --format; for a report, use --html",
        )
    if has_evidence and output_format == "csv":
        raise ModeltellError("evidence does not fit into CSV", hint="use --format jsonl")
    return OutputOptions(output_format, path, html_path, has_evidence, is_builtin)
