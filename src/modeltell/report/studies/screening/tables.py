"""The findings and tables of `arena screen`."""

import math
from collections.abc import Sequence
from statistics import median_high

from modeltell.report.cells import Cell, Count, CountInterval, Number, QValue, make_count_cell
from modeltell.report.document import Block, ReportDocument, ReportTable, Row
from modeltell.report.studies.ranking.tables import build_rating_tables
from modeltell.studies.arena.screening.study import BiasFinding, Screening
from modeltell.utils.formatting import format_count

BIAS_COLUMNS = ("Model", "Won", "Expected", "q")
BIAS_COLUMNS_NOTE = (
    "Won: the model's wins among the decisive votes on it. Expected: the wins that the other "
    "voters imply. q: the lowest false discovery rate at which the row is flagged."
)
FLAG_DISCLAIMER = (
    "A flag shows an unusual preference, not its motive: a sincere preference can look the same."
)


def build_screening_document(report: Screening) -> ReportDocument:
    """Tabulate the flagged voters and models, the test's power and the resulting ratings."""
    blocks: list[Block] = []
    if report.flagged:
        blocks.append(_build_flagged_voter_table(report))
    if report.shifts:
        blocks.append(_build_shift_table(report))
    if report.flagged or report.shifts:
        blocks.append(FLAG_DISCLAIMER)
    blocks.append(_build_power_table(report))
    if report.flagged:
        title = "Ratings without the flagged voters"
        blocks += build_rating_tables(title, report.ratings, report.ratings_before)
    else:
        blocks += build_rating_tables("Ratings", report.ratings)
    finding = (
        f"Flagged at a false discovery rate of {100 * report.fdr:g}%: "
        f"{len(report.flagged):,} of {report.voter_count:,} voters, and "
        f"{format_count(len(report.shifts), 'model')} shifted by small accounts."
    )
    return ReportDocument(
        title=f"{report.log_name}, {format_count(report.vote_count, 'vote')}",
        findings=[finding],
        blocks=[*blocks, *report.notes],
    )


def _build_flagged_voter_table(report: Screening) -> ReportTable:
    rows: list[Row] = [
        [flag.voter, Count(flag.vote_count), *_build_bias_cells(flag)] for flag in report.flagged
    ]
    return ReportTable("Flagged voters", ["Voter", "Votes", *BIAS_COLUMNS], rows, BIAS_COLUMNS_NOTE)


def _build_shift_table(report: Screening) -> ReportTable:
    rows: list[Row] = [
        [
            f"{shift.max_votes_per_account} votes or fewer",
            *_build_bias_cells(shift),
            make_count_cell(shift.adjusted_rank),
        ]
        for shift in report.shifts
    ]
    note = (
        "The ratings below still include these votes: "
        "the test cannot tell which accounts are rigged."
    )
    if not report.flagged:
        note = f"{BIAS_COLUMNS_NOTE} {note}"
    return ReportTable("Shifts", ["Accounts with", *BIAS_COLUMNS, "Place without"], rows, note)


def _build_bias_cells(finding: BiasFinding) -> list[Cell]:
    return [
        f"{finding.direction} {finding.model}",
        f"{finding.win_count:,} of {finding.battle_count:,}",
        Number(finding.expected_wins, decimals=1, group_thousands=True),
        QValue(finding.q_value),
    ]


def _build_power_table(report: Screening) -> ReportTable:
    powers = report.power
    rows: list[Row] = [
        [
            "One account",
            _summarize_counts([power.single_account_win_threshold for power in powers], "never"),
            _summarize_counts([power.single_account_rank_gain for power in powers], "any"),
        ],
        [
            "An account per vote",
            _summarize_counts([power.multi_account_win_threshold for power in powers], "never"),
            _summarize_counts([power.multi_account_rank_gain for power in powers], "any"),
        ],
    ]
    note = (
        "For an attack in which every vote is a win for one model: the median over models and, in "
        f"brackets, the range. The median voter cast {report.median_votes_per_voter:g} votes; "
        f"{report.testable_voter_count:,} of {report.voter_count:,} voters cast enough to be "
        "flagged individually."
    )
    columns = ["Rigging from", "Noticed at, votes", "Places gained unnoticed"]
    return ReportTable("What this log can show", columns, rows, note)


def _summarize_counts(counts: Sequence[int | None], unbounded_text: str) -> Cell:
    """Return the median and range of `counts`. None is infinite, and shown as `unbounded_text`."""
    values = [math.inf if count is None else count for count in counts]
    median, low, high = median_high(values), min(values), max(values)
    if high < math.inf:
        return Count(int(median)) if low == high else CountInterval(median, low, high)
    if low == math.inf:
        return unbounded_text
    median_text = unbounded_text if median == math.inf else f"{median:,}"
    return f"{median_text} ({low:,} to {unbounded_text})"
