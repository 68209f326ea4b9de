"""The `transfer` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import modeltell
from modeltell.cli.console import output_report, print_skipped_samples
from modeltell.cli.exit_status import exit_command
from modeltell.cli.options import (
    DeviceOption,
    EncoderOption,
    HtmlOutputOption,
    JsonOutputOption,
    SourcesOption,
    TestCorpusOption,
    TrainingSettingsOption,
    parse_column_options,
    parse_training_options,
)
from modeltell.cli.output_paths import check_outputs_distinct


def run_transfer(
    corpus: Annotated[
        Path,
        Argument(
            metavar="CORPUS", help="Captions, their sources and originals, and any images of them."
        ),
    ],
    test: TestCorpusOption = None,
    method: Annotated[
        str, Option(metavar="NAME", help="The attribution method for the images.")
    ] = "probe",
    text_method: Annotated[
        str, Option(metavar="NAME", help="The attribution method for the captions.")
    ] = "default",
    keywords: Annotated[
        Path | None, Option(metavar="CORPUS", help="Keyword prompts and the images made from them.")
    ] = None,
    control: Annotated[
        Path | None, Option(metavar="CORPUS", help="Natural image sources to compare with.")
    ] = None,
    under: Annotated[
        list[str] | None,
        Option(
            metavar="TRANSFORM", help="Also refit after a transform, such as flatten. Repeatable."
        ),
    ] = None,
    text_encoders: Annotated[
        list[str] | None,
        Option(
            "--text-encoder",
            metavar="NAME",
            help="Probe this encoder instead of T5 and --clip. Repeatable.",
        ),
    ] = None,
    clip: Annotated[
        str | None, Option(metavar="NAME", help="The CLIP or SigLIP model for the ablations.")
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="Skip the ablations that need further networks.")
    ] = False,
    folds: Annotated[
        int | None,
        Option(metavar="K", help="1 is one 9:1 split. Default: 5 below 5,000 captions, else 1."),
    ] = None,
    sources: SourcesOption = None,
    columns: Annotated[
        list[str] | None,
        Option(
            "--column",
            metavar="ROLE=NAME",
            help="A table's column for caption, path, source, generator, original or detail. "
            "Repeatable.",
        ),
    ] = None,
    encoder: EncoderOption = None,
    train: TrainingSettingsOption = None,
    device: DeviceOption = "auto",
    json: JsonOutputOption = None,
    html: HtmlOutputOption = None,
) -> None:
    """Measure whether captioners' fingerprints reach images generated from their captions."""
    from modeltell.report.studies.transfer.tables import build_transfer_document

    check_outputs_distinct([corpus, test, keywords, control], json, html)
    report = modeltell.transfer(
        corpus,
        test=test,
        keywords=keywords,
        control=control,
        method=method,
        text_method=text_method,
        under=under or (),
        text_encoders=text_encoders or (),
        clip=clip,
        encoder=encoder,
        train=parse_training_options(train),
        device=device,
        quick=quick,
        folds=folds,
        sources=sources or (),
        columns=parse_column_options(columns),
    )
    print_skipped_samples(report.skipped_samples)
    output_report(report, build_transfer_document(report), json, html)
    exit_command(has_failures=bool(report.skipped_samples))
