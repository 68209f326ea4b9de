"""The `identify` command."""

import shlex
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import modeltell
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
    DeviceOption,
    EncoderOption,
    HtmlOutputOption,
    PromptOption,
    RayAddressOption,
    TellFileArgument,
    parse_column_options,
)
from modeltell.cli.output_paths import TELL_FILE
from modeltell.errors import ModeltellError

if TYPE_CHECKING:
    from modeltell import Attributor
    from modeltell.studies.explain.nearest_neighbors import NearestNeighborIndex


def run_identify(
    file: TellFileArgument,
    inputs: Annotated[list[Path] | None, INPUTS_ARGUMENT] = None,
    prompt: PromptOption = None,
    together: Annotated[
        bool, Option("--together", help="One verdict for all samples, as from one source.")
    ] = False,
    together_by: Annotated[
        str | None, Option(metavar="COLUMN", help="One verdict for each value of this column.")
    ] = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    explain: ExplainOption = False,
    references: Annotated[
        Path | None,
        Option(metavar="CORPUS", help="Explain, and compare each sample with these references."),
    ] = None,
    html: HtmlOutputOption = None,
    columns: ColumnsOption = None,
    trust_list: TrustListOption = None,
    encoder: EncoderOption = None,
    device: DeviceOption = "auto",
    ray: RayAddressOption = None,
) -> None:
    """Tell which source made each sample."""
    from modeltell.cli.identification.local_run import report_results, run_on_samples
    from modeltell.cli.identification.result_output import SampleResult
    from modeltell.corpus.loader import read_samples

    _check_is_attributor(file, has_inputs=bool(inputs))
    if not inputs:
        raise ModeltellError("no INPUT was given", hint="name a file, a directory or a table")
    explain = explain or references is not None
    is_grouped = bool(together or together_by)
    if explain and is_grouped:
        raise ModeltellError("--explain is for single samples", hint="leave out --together")
    column_overrides = parse_column_options(columns)
    if ray:
        run_on_cluster(
            file,
            inputs,
            output,
            ray,
            has_local_options=bool(
                is_grouped or explain or html or output_format in ("jsonl", "csv")
            ),
            prompt=prompt,
            columns=column_overrides,
            encoder=encoder,
            device=device,
            trust_list=trust_list,
        )

    input_paths = [Path(file), *inputs, references, trust_list]
    options = parse_output_options(
        output_format, output, html, explain, input_paths, is_builtin=file == BUILTIN_NAME
    )
    attributor = modeltell.load(file, encoder=encoder, device=device)
    if is_grouped:
        samples = list(read_samples(inputs, attributor.kind, column_overrides))
        attributions = attributor.identify_together(samples, prompt, together_by)
        report_results(map(SampleResult, attributions), attributor, samples, len(inputs), options)
    run_on_samples(
        attributor,
        partial(attributor.stream, trust_list=trust_list),
        inputs,
        attributor.kind,
        options,
        column_overrides=column_overrides,
        prompt=prompt,
        references=_index_references(attributor, references, column_overrides)
        if references
        else None,
    )


def _check_is_attributor(file: str, has_inputs: bool) -> None:
    """Point to `scan` if the first argument is a sample. `load` reports all other problems."""
    path = Path(file)
    if file == BUILTIN_NAME or path.suffix.lower() in TELL_FILE.suffixes:
        return
    if path.is_file() and TELL_FILE.matches_file(path):
        return
    if path.exists() or not has_inputs:
        raise ModeltellError(
            f"{file}: is not a .tell file, which identify takes as its first argument",
            hint=f"to judge it without references, run: modeltell scan {shlex.quote(file)}",
        )


def _index_references(
    attributor: "Attributor", path: Path, column_overrides: Mapping[str, str]
) -> "NearestNeighborIndex":
    from modeltell.studies.explain.nearest_neighbors import NearestNeighborIndex

    corpus = modeltell.read_corpus(path, attributor.kind, labelled=False, columns=column_overrides)
    return NearestNeighborIndex.from_references(attributor, corpus)
