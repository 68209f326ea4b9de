"""The `arena screen` command."""

from typing import Annotated

from typer import Option

from modeltell.cli.commands.arena.options import VoteColumnsOption, VotesArgument
from modeltell.cli.console import output_report
from modeltell.cli.options import HtmlOutputOption, JsonOutputOption, parse_column_options
from modeltell.cli.output_paths import check_outputs_distinct


def run_arena_screen(
    votes: VotesArgument,
    fdr: Annotated[
        float, Option(metavar="FRACTION", help="The false discovery rate among flagged voters.")
    ] = 0.05,
    columns: VoteColumnsOption = None,
    json: JsonOutputOption = None,
    html: HtmlOutputOption = None,
) -> None:
    """Flag voters with a significant bias for or against a model."""
    from modeltell.report.studies.screening.tables import build_screening_document
    from modeltell.studies.arena.screening.study import screen

    check_outputs_distinct([votes], json, html)
    report = screen(votes, fdr=fdr, columns=parse_column_options(columns))
    output_report(report, build_screening_document(report), json, html)
