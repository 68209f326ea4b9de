"""The `arena rank` command."""

from modeltell.cli.commands.arena.options import VoteColumnsOption, VotesArgument
from modeltell.cli.console import output_report
from modeltell.cli.options import HtmlOutputOption, JsonOutputOption, parse_column_options
from modeltell.cli.output_paths import check_outputs_distinct


def run_arena_rank(
    votes: VotesArgument,
    columns: VoteColumnsOption = None,
    json: JsonOutputOption = None,
    html: HtmlOutputOption = None,
) -> None:
    """Fit Bradley-Terry ratings to a vote log, with confidence intervals."""
    from modeltell.report.studies.ranking.tables import build_ranking_document
    from modeltell.studies.arena.ratings.study import rank

    check_outputs_distinct([votes], json, html)
    report = rank(votes, columns=parse_column_options(columns))
    output_report(report, build_ranking_document(report), json, html)
