"""The charts of `arena screen`."""

from collections.abc import Iterator, Mapping

from modeltell.report.charts.bar_plots import render_bar_chart
from modeltell.report.charts.types import Chart, ReportFigures
from modeltell.report.charts.vega_spec import ChartAxis, ChartBar, make_percent_axis
from modeltell.report.studies.ranking.figures import iter_rating_charts
from modeltell.report.studies.ranking.tables import RATING_SCALE_NOTE
from modeltell.studies.arena.screening.study import BiasFinding, Screening

MAX_ROW_COUNT = 15


def build_screening_figures(report: Screening) -> ReportFigures:
    """Build the HTML-only content of a vote screening."""
    method = (
        "Each voter's wins for each model are tested against those that the other voters imply. "
        f"The false discovery rate is controlled at {100 * report.fdr:g}%."
    )
    return ReportFigures(
        study_name="Vote screening",
        key_metrics=[
            (f"{len(report.flagged):,}", f"of {report.voter_count:,} voters flagged"),
            (f"{len(report.shifts):,}", "models shifted by small accounts"),
            (f"{report.testable_voter_count:,}", "voters cast enough votes to be flagged"),
        ],
        figures=list(_iter_charts(report)),
        metadata=[
            ("Method", method),
            ("Ratings", RATING_SCALE_NOTE),
            ("Data", f"{report.log_name}: {report.vote_count:,} votes"),
        ],
    )


def _iter_charts(report: Screening) -> Iterator[Chart]:
    if report.flagged:
        flags = {f"{flag.voter}: {flag.model}": flag for flag in report.flagged}
        yield _build_win_rate_chart("Flagged voters", flags)
    if report.shifts:
        shifts = {
            f"{shift.model} (up to {shift.max_votes_per_account} votes)": shift
            for shift in report.shifts
        }
        yield _build_win_rate_chart("Shifts by small accounts", shifts)
    if report.flagged:
        yield from _iter_rating_change_charts(report)
    title = "Leaderboard without the flagged voters" if report.flagged else "Leaderboard"
    yield from iter_rating_charts(title, report.ratings)


def _build_win_rate_chart(title: str, findings: Mapping[str, BiasFinding]) -> Chart:
    bars = []
    for label, finding in list(findings.items())[:MAX_ROW_COUNT]:
        observed_rate = finding.win_count / finding.battle_count
        expected_rate = finding.expected_wins / finding.battle_count
        bars.append(ChartBar(label, observed_rate, series="as they voted"))
        bars.append(ChartBar(label, expected_rate, series="expected from others"))
    note = "The model's win rate in these accounts' decisive votes."
    if len(findings) > MAX_ROW_COUNT:
        note += f" The first {MAX_ROW_COUNT} of {len(findings):,} are shown; the table lists all."
    return Chart(title, note, render_bar_chart(bars, make_percent_axis("Votes won")))


def _iter_rating_change_charts(report: Screening) -> Iterator[Chart]:
    """Yield a chart of the largest rating changes, if any model has both ratings."""
    previous_ratings = {rating.model: rating.rating for rating in report.ratings_before}
    changes = [
        ChartBar(rating.model, rating.rating - previous_ratings[rating.model])
        for rating in report.ratings
        if rating.model in previous_ratings
    ]
    if changes:
        largest_changes = sorted(changes, key=lambda bar: -abs(bar.value))[:MAX_ROW_COUNT]
        bars = sorted(largest_changes, key=lambda bar: -bar.value)
        yield Chart(
            title="What removing the flagged voters changes",
            note="The models whose ratings change the most.",
            svg=render_bar_chart(bars, ChartAxis("Rating points", "+.1f")),
        )
