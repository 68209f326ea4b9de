"""The `fit` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import modeltell
from modeltell.cli.console import print_skipped_samples, print_stderr
from modeltell.cli.exit_status import exit_command
from modeltell.cli.options import (
    ColumnsOption,
    DeviceOption,
    EncoderOption,
    ErrorRateOption,
    HumanSourcesOption,
    RayAddressOption,
    RegionOption,
    SourcesOption,
    TrainingSettingsOption,
    parse_column_options,
    parse_training_options,
)
from modeltell.cli.output_paths import check_writable_path
from modeltell.errors import ModeltellError
from modeltell.utils.formatting import format_count, format_truncated_list


def run_fit(
    corpora: Annotated[
        list[Path],
        Argument(
            metavar="CORPUS...",
            help="A directory with a subdirectory per source, a table or a glob. Among several, "
            "one without labels is a single source, named after it.",
        ),
    ],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE.tell",
            callback=check_writable_path,
            help="Save the attributor here.",
        ),
    ],
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="Texts: default, words, bert-lr, bert-fcn, bert, gpt2. Images: default, thorough, "
            "centroid, probe, vit, resnet50, pnasnet, resnet18.",
        ),
    ] = "default",
    sources: SourcesOption = None,
    columns: ColumnsOption = None,
    error_rate: ErrorRateOption = 0.05,
    human: HumanSourcesOption = None,
    encoder: EncoderOption = None,
    region: RegionOption = None,
    train: TrainingSettingsOption = None,
    device: DeviceOption = "auto",
    ray: RayAddressOption = None,
) -> None:
    """Fit an attributor on labeled samples of each source."""
    with modeltell.on_cluster(ray, device) as read_corpus:
        attributor = modeltell.fit(
            read_corpus(corpora, columns=parse_column_options(columns)),
            method=method,
            sources=sources or (),
            error_rate=error_rate,
            human=human or (),
            encoder=encoder,
            region=region,
            train=parse_training_options(train),
            device=device,
        )
    replacement = _describe_replacement(output, attributor.sources)
    attributor.save(output)
    print_skipped_samples(attributor.skipped_samples)
    reference_count = format_count(sum(attributor.references.values()), attributor.kind)
    source_count = format_count(len(attributor.sources), "source")
    print_stderr(f"Saved {output}: {reference_count}, {source_count}.")
    if replacement:
        print_stderr(replacement)
    for note in attributor.notes:
        print_stderr(note)
    exit_command(has_failures=bool(attributor.skipped_samples))


def _describe_replacement(path: Path, sources: Sequence[str]) -> str | None:
    """Describe the attributor at `path`, unless there is none or it has exactly `sources`."""
    from modeltell.attribution.serialization.summary import read_summary

    if not path.is_file() or not path.stat().st_size:
        return None
    try:
        summary = read_summary(path)
    except (ModeltellError, OSError):
        return "It replaced a .tell file that this version of modeltell cannot read."
    old_sources = list(summary.references)
    if set(old_sources) == set(sources):
        return None
    description = (
        f"It replaced an attributor of {format_count(len(old_sources), f'{summary.kind} source')} "
        f"({format_truncated_list(old_sources)})."
    )
    removed_sources = [source for source in old_sources if source not in sources]
    if removed_sources and removed_sources != old_sources:
        description += f" No longer enrolled: {format_truncated_list(removed_sources)}."
    return description
