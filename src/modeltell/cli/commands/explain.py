"""The `explain` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import modeltell
from modeltell.cli.console import output_report, print_skipped_samples, print_stderr
from modeltell.cli.exit_status import exit_command
from modeltell.cli.model_options import ConcurrencyOption, ModelsFileOption
from modeltell.cli.options import (
    ColumnsOption,
    CorpusArgument,
    DeviceOption,
    EncoderOption,
    HtmlOutputOption,
    JsonOutputOption,
    SourcesOption,
    parse_column_options,
)
from modeltell.cli.output_paths import check_outputs_distinct, check_writable_path


def run_explain(
    corpus: CorpusArgument,
    method: Annotated[str, Option(metavar="NAME", help="The attribution method.")] = "default",
    sources: SourcesOption = None,
    scores: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            callback=check_writable_path,
            help="Write a score per row: CSV, .parquet or .jsonl.",
        ),
    ] = None,
    judge: Annotated[
        str | None,
        Option(metavar="KIND:NAME", help="Let this model rate texture, composition and detail."),
    ] = None,
    explainer: Annotated[
        str | None,
        Option(metavar="KIND:NAME", help="Let this model describe each source's fingerprint."),
    ] = None,
    models_file: ModelsFileOption = None,
    samples: Annotated[
        int, Option(metavar="N", help="Samples per source that a model rates, ranks or attributes.")
    ] = 20,
    batches: Annotated[int, Option(metavar="B", help="Explanations to write per source.")] = 5,
    family: Annotated[
        list[str] | None,
        Option(metavar="SOURCE", help="A source in the explainer's model family. Repeatable."),
    ] = None,
    max_calls: Annotated[
        int, Option(min=0, metavar="N", help="The maximum number of calls.")
    ] = 500,
    concurrency: ConcurrencyOption = 8,
    text_encoder: Annotated[
        str | None, Option(metavar="NAME", help="The sentence encoder that compares explanations.")
    ] = None,
    columns: ColumnsOption = None,
    encoder: EncoderOption = None,
    device: DeviceOption = "auto",
    json: JsonOutputOption = None,
    html: HtmlOutputOption = None,
) -> None:
    """Show each source's distinctive features, and which sources are similar."""
    from modeltell.report.studies.explanation.score_export import write_sample_scores
    from modeltell.report.studies.explanation.tables import build_explanation_document

    check_outputs_distinct([corpus, models_file], scores, json, html)
    report = modeltell.explain(
        corpus,
        method=method,
        sources=sources or (),
        columns=parse_column_options(columns),
        encoder=encoder,
        device=device,
        judge=judge,
        explainer=explainer,
        models_file=models_file,
        samples=samples,
        batches=batches,
        family=family or (),
        text_encoder=text_encoder,
        max_calls=max_calls,
        concurrency=concurrency,
        announce=print_stderr,
    )
    print_skipped_samples(report.skipped_samples)
    if scores:
        write_sample_scores(report.sample_scores, scores)
    output_report(report, build_explanation_document(report), json, html)
    exit_command(has_failures=bool(report.skipped_samples))
