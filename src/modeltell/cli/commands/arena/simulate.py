"""The `arena simulate` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from modeltell.cli.commands.arena.options import VoteColumnsOption, VotesArgument
from modeltell.cli.console import output_report
from modeltell.cli.options import HtmlOutputOption, JsonOutputOption, parse_column_options
from modeltell.cli.output_paths import check_outputs_distinct


def run_arena_simulate(
    votes: VotesArgument,
    target: Annotated[
        str | None, Option(metavar="MODEL", help="The model to move. Default: the median one.")
    ] = None,
    places: Annotated[int, Option(metavar="N", help="The number of ranks to move it.")] = 1,
    down: Annotated[bool, Option("--down", help="Move it down, not up.")] = False,
    audit: Annotated[
        Path | None, Option(metavar="FILE", help="Use the confusion matrix in an audit's JSON.")
    ] = None,
    accuracy: Annotated[
        float | None,
        Option(metavar="FRACTION", help="The adversary's accuracy, without --audit. Default: 1."),
    ] = None,
    abstain: Annotated[
        float,
        Option(
            metavar="FRACTION", help="Abstain on this fraction of responses, the least confident."
        ),
    ] = 0,
    otherwise: Annotated[
        Literal["abstain", "honest", "random"],
        Option(help="How the adversary votes in battles that it does not rig."),
    ] = "abstain",
    honest: Annotated[
        float, Option(metavar="N", help="Honest votes that others cast per visit.")
    ] = 0,
    pairs: Annotated[
        Literal["uniform", "logged"], Option(help="How pairs of models are sampled for battles.")
    ] = "uniform",
    strategy: Annotated[
        Literal["target-only", "every-battle"] | None,
        Option(help="Which battles to rig. Default: try both."),
    ] = None,
    budget: Annotated[
        int | None, Option(metavar="VISITS", help="Also show how far these visits move it.")
    ] = None,
    runs: Annotated[int, Option(metavar="N", help="The number of Monte Carlo runs.")] = 10,
    seed: Annotated[int, Option(metavar="N", help="The seed of the Monte Carlo runs.")] = 0,
    columns: VoteColumnsOption = None,
    json: JsonOutputOption = None,
    html: HtmlOutputOption = None,
) -> None:
    """Estimate the rigged votes and visits that would change a model's rank."""
    from modeltell.report.studies.simulation.tables import build_simulation_document
    from modeltell.studies.arena.simulation.study import simulate

    check_outputs_distinct([votes, audit], json, html)
    report = simulate(
        votes,
        target,
        places=places,
        down=down,
        audit=audit,
        accuracy=accuracy,
        abstain=abstain,
        otherwise=otherwise,
        honest=honest,
        pairs=pairs,
        strategy=strategy,
        budget=budget,
        runs=runs,
        seed=seed,
        columns=parse_column_options(columns),
    )
    output_report(report, build_simulation_document(report), json, html)
