"""The `mixture` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import modeltell
from modeltell.cli.console import output_report, print_skipped_samples
from modeltell.cli.exit_status import exit_command
from modeltell.cli.options import (
    ColumnsOption,
    DeviceOption,
    EncoderOption,
    HtmlOutputOption,
    JsonOutputOption,
    TellFileArgument,
    parse_column_options,
)
from modeltell.cli.output_paths import check_outputs_distinct


def run_mixture(
    file: TellFileArgument,
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", readable=False, help="The batch, as for identify."),
    ],
    columns: ColumnsOption = None,
    encoder: EncoderOption = None,
    device: DeviceOption = "auto",
    json_path: JsonOutputOption = None,
    html_path: HtmlOutputOption = None,
) -> None:
    """Estimate each source's share of a batch, and find clusters from unenrolled sources."""
    from modeltell.corpus.loader import read_samples
    from modeltell.report.studies.mixture.tables import build_mixture_document

    check_outputs_distinct([Path(file), *inputs], json_path, html_path)
    attributor = modeltell.load(file, encoder=encoder, device=device)
    mixture = attributor.estimate_mixture(
        read_samples(inputs, attributor.kind, parse_column_options(columns), is_streaming=True)
    )
    print_skipped_samples({error.id: error.reason or "" for error in mixture.errors})
    output_report(mixture, build_mixture_document(mixture), json_path, html_path)
    exit_command(has_failures=bool(mixture.errors))
