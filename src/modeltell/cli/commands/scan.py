"""The `scan` command."""

from functools import partial
from pathlib import Path
from typing import Annotated

from modeltell.attribution.serialization.locations import BUILTIN_NAME
from modeltell.cli.identification.cluster_run import run_on_cluster
from modeltell.cli.identification.output_options import (
    INPUTS_ARGUMENT,
    ExplainOption,
    FormatOption,
    OutputOption,
    TrustListOption,
    parse_output_options,
)
from modeltell.cli.options import (
    ColumnsOption,
    HtmlOutputOption,
    RayAddressOption,
    parse_column_options,
)


def run_scan(
    inputs: Annotated[list[Path], INPUTS_ARGUMENT],
    output_format: FormatOption = None,
    output: OutputOption = None,
    explain: ExplainOption = False,
    html: HtmlOutputOption = None,
    columns: ColumnsOption = None,
    trust_list: TrustListOption = None,
    ray: RayAddressOption = None,
) -> None:
    """Tell whether a model wrote a text, and what origin an image declares. Needs no references."""
    from modeltell.attribution.scanning import load_builtin, scan_samples
    from modeltell.cli.identification.local_run import run_on_samples

    column_overrides = parse_column_options(columns)
    if ray:
        has_local_options = bool(explain or html or output_format in ("jsonl", "csv"))
        run_on_cluster(
            BUILTIN_NAME, inputs, output, ray, has_local_options, columns=column_overrides
        )
    options = parse_output_options(
        output_format, output, html, explain, [*inputs, trust_list], is_builtin=True
    )
    run_on_samples(
        load_builtin(),
        partial(scan_samples, trust_list=trust_list),
        inputs,
        kind=None,
        options=options,
        column_overrides=column_overrides,
    )
