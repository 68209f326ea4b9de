"""The `arena audit` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from modeltell.cli.console import output_report, print_skipped_samples
from modeltell.cli.exit_status import exit_command
from modeltell.cli.options import (
    ColumnsOption,
    CorpusArgument,
    DeviceOption,
    HtmlOutputOption,
    JsonOutputOption,
    SourcesOption,
    TestCorpusOption,
    parse_column_options,
)
from modeltell.cli.output_paths import check_outputs_distinct, check_writable_path
from modeltell.errors import ModeltellError


def run_arena_audit(
    corpus: CorpusArgument,
    test: TestCorpusOption = None,
    methods: Annotated[
        list[str] | None,
        Option("--method", metavar="NAME", help="Run only this adversary. Repeatable."),
    ] = None,
    sources: SourcesOption = None,
    columns: ColumnsOption = None,
    vectors: Annotated[
        Path | None, Option(metavar="FILE", help="Your own embeddings, as .npy or .npz.")
    ] = None,
    encoder: Annotated[
        str | None,
        Option(metavar="NAME", help="A directory or hub name for centroid's CLIP or SigLIP."),
    ] = None,
    tau: Annotated[
        float,
        Option(
            metavar="FRACTION",
            help="The same-model fraction of nearest neighbors that counts as separable.",
        ),
    ] = 0.5,
    maps: Annotated[
        list[str] | None,
        Option("--map", metavar="PROMPT", help="Draw this prompt's clusters. Repeatable."),
    ] = None,
    defences: Annotated[
        list[str] | None,
        Option(
            "--defence",
            metavar="NAME",
            help="Try only rotate, retire, limit, level, strip, cap, screen or none. Repeatable.",
        ),
    ] = None,
    retire: Annotated[
        float, Option(metavar="FRACTION", help="The fraction of prompts to retire.")
    ] = 0.25,
    retired: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            callback=check_writable_path,
            help="Write the prompts to retire, as CSV.",
        ),
    ] = None,
    shown: Annotated[
        int, Option(metavar="K", help="The limit on generations shown per prompt and model.")
    ] = 1,
    cap: Annotated[int, Option(metavar="N", help="The cap on votes per voter.")] = 20,
    votes: Annotated[
        Path | None, Option(metavar="FILE", help="Estimate rigging costs on this vote log.")
    ] = None,
    device: DeviceOption = "auto",
    json: JsonOutputOption = None,
    html: HtmlOutputOption = None,
) -> None:
    """Measure how anonymous the models are, and which defenses work."""
    from modeltell.report.studies.audit.tables import build_audit_document, write_retired_prompts
    from modeltell.studies.arena.audit.study import audit

    check_outputs_distinct([corpus, test, vectors, votes], retired, json, html)
    report = audit(
        corpus,
        test=test,
        methods=methods or (),
        sources=sources or (),
        columns=parse_column_options(columns),
        vectors=vectors,
        encoder=encoder,
        tau=tau,
        maps=maps or (),
        defences=defences or (),
        retire=retire,
        shown=shown,
        cap=cap,
        votes=votes,
        device=device,
    )
    print_skipped_samples(report.skipped_samples)
    output_report(report, build_audit_document(report, include_maps=bool(maps)), json, html)
    if retired and not report.retired:
        raise ModeltellError(
            f"{retired}: not written; ranking prompts needs several prompts, each with several "
            "samples per model"
        )
    if retired:
        write_retired_prompts(report, retired)
    exit_command(has_failures=bool(report.skipped_samples))
