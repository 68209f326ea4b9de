"""The charts of `arena rank`."""

from collections.abc import Iterator, Sequence

from modeltell.report.charts.bar_plots import render_bar_chart
from modeltell.report.charts.types import Chart, ReportFigures
from modeltell.report.charts.vega_spec import ERROR_BAR_NOTE, ChartAxis, ChartBar
from modeltell.report.studies.ranking.tables import RATING_SCALE_NOTE
from modeltell.studies.arena.ratings.study import ModelRating, Ranking

MAX_GROUP_COUNT = 6


def build_ranking_figures(report: Ranking) -> ReportFigures:
    """Build the HTML-only content of a ranking."""
    leader = report.ratings[0]
    provisional_count = sum(rating.provisional for rating in report.ratings)
    model_label = f"models, {provisional_count:,} provisional" if provisional_count else "models"
    return ReportFigures(
        study_name="Arena ranking",
        key_metrics=[
            (f"{leader.rating:.0f}", f"for {leader.model}"),
            (f"{len(report.ratings):,}", model_label),
            (f"{report.vote_count:,}", "votes"),
        ],
        figures=list(iter_rating_charts("Leaderboard", report.ratings)),
        metadata=[("Method", RATING_SCALE_NOTE), ("Data", report.log_name)],
    )


def iter_rating_charts(title: str, ratings: Sequence[ModelRating]) -> Iterator[Chart]:
    """Yield a dot plot of the ratings for each of the first groups of comparable models."""
    groups = sorted({rating.group for rating in ratings})
    note = f"{ERROR_BAR_NOTE} Where they overlap, the order is uncertain."
    if any(rating.provisional for rating in ratings):
        note += " Provisional models are in the tables only."
    if len(groups) > MAX_GROUP_COUNT:
        note += f" The tables list all {len(groups)} groups."
    for group in groups[:MAX_GROUP_COUNT]:
        bars = [
            ChartBar(f"{rating.place}. {rating.model}", rating.rating, rating.low, rating.high)
            for rating in ratings
            if rating.group == group and not rating.provisional
        ]
        svg = render_bar_chart(bars, ChartAxis("Rating", ".0f"), use_dots=True)
        yield Chart(f"{title}, group {group}" if len(groups) > 1 else title, note, svg)
