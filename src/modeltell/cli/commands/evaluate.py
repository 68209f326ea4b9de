"""The `evaluate` command."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import modeltell
from modeltell.cli.console import output_report, print_skipped_samples
from modeltell.cli.exit_status import exit_command
from modeltell.cli.options import (
    ColumnsOption,
    DeviceOption,
    EncoderOption,
    ErrorRateOption,
    HtmlOutputOption,
    HumanSourcesOption,
    JsonOutputOption,
    RayAddressOption,
    RegionOption,
    SourcesOption,
    TestCorpusOption,
    TrainingSettingsOption,
    parse_column_options,
    parse_training_options,
)
from modeltell.cli.output_paths import check_outputs_distinct


def run_evaluate(
    corpus: Annotated[
        str,
        Argument(
            metavar="CORPUS|FILE.tell",
            help="A directory with a subdirectory per source, a table or a glob; or an attributor "
            "to measure on --test.",
        ),
    ],
    test: TestCorpusOption = None,
    unseen: Annotated[
        Path | None, Option(metavar="CORPUS", help="Samples from sources that are not enrolled.")
    ] = None,
    methods: Annotated[
        list[str] | None, Option("--method", metavar="NAME", help="Repeat to compare methods.")
    ] = None,
    split: Annotated[
        Literal["prompt", "seed"], Option(help="With 'seed', train and test may share prompts.")
    ] = "prompt",
    folds: Annotated[
        int | None,
        Option(metavar="K", help="1 is one 9:1 split. Default: 5 below 5,000 samples, else 1."),
    ] = None,
    sources: SourcesOption = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Break the result down by a column or 'length'.")
    ] = None,
    under: Annotated[
        list[str] | None,
        Option(
            metavar="TRANSFORM",
            help="Also test after a transform, such as pdf or resize:0.5+jpeg:70. Repeatable.",
        ),
    ] = None,
    refit: Annotated[
        bool, Option("--refit", help="With --under, transform the references too.")
    ] = False,
    leave_out: Annotated[
        bool, Option("--leave-out", help="Refit without each source in turn, and test on it.")
    ] = False,
    together: Annotated[
        int | None, Option(metavar="N", help="Also test sets of N samples.")
    ] = None,
    columns: ColumnsOption = None,
    error_rate: ErrorRateOption = 0.05,
    human: HumanSourcesOption = None,
    encoder: EncoderOption = None,
    region: RegionOption = None,
    train: TrainingSettingsOption = None,
    device: DeviceOption = "auto",
    ray: RayAddressOption = None,
    json: JsonOutputOption = None,
    html: HtmlOutputOption = None,
) -> None:
    """Measure how well the sources can be told apart."""
    from modeltell.report.studies.evaluation.tables import build_evaluation_document
    from modeltell.studies.evaluation.inputs import is_attributor_location

    check_outputs_distinct([Path(corpus), test, unseen], json, html)
    with modeltell.on_cluster(ray, device) as read_corpus:
        load_corpus = partial(read_corpus, columns=parse_column_options(columns))
        # The kind of an attributor's samples is checked once `evaluate` has loaded it.
        references = None if is_attributor_location(corpus) else load_corpus(Path(corpus))
        kind = references.kind if references else None
        report = modeltell.evaluate(
            corpus if references is None else references,
            test=test and load_corpus(test, kind),
            unseen=unseen and load_corpus(unseen, kind, labelled=False),
            methods=methods or ["default"],
            split=split,
            folds=folds,
            sources=sources or (),
            by=by,
            under=under or (),
            refit=refit,
            leave_out=leave_out,
            together=together,
            error_rate=error_rate,
            human=human or (),
            encoder=encoder,
            region=region,
            train=parse_training_options(train),
            device=device,
        )
        print_skipped_samples(report.skipped_samples)
        output_report(report, build_evaluation_document(report), json, html)
    exit_command(has_failures=bool(report.skipped_samples))
