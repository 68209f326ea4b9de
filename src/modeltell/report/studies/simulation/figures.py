"""The charts of `arena simulate`."""

from modeltell.report.charts.types import Chart, ReportFigures
from modeltell.report.charts.vega_spec import COUNT_FORMAT, ChartAxis, ChartPoint
from modeltell.report.charts.xy_plots import render_xy_chart
from modeltell.report.studies.simulation.tables import STRATEGY_DESCRIPTIONS
from modeltell.studies.arena.simulation.study import Simulation
from modeltell.utils.formatting import format_percent


def build_simulation_figures(report: Simulation) -> ReportFigures:
    """Build the HTML-only content of a rigging simulation."""
    key_metrics = [
        (f"{attack.costs[-1].votes:,}", f"votes, {STRATEGY_DESCRIPTIONS[attack.strategy]}")
        for attack in report.attacks
        if attack.costs[-1].votes is not None
    ]
    key_metrics.append(
        (format_percent(report.accuracy), "of responses attributed correctly by the adversary")
    )
    charts = []
    if any(cost.votes is not None for attack in report.attacks for cost in attack.costs):
        charts.append(_build_cost_chart(report))
    charts.append(_build_rating_chart(report))
    log_size = f"{report.logged_vote_count:,} votes on {report.model_count} models"
    return ReportFigures(
        study_name="Rigging simulation",
        key_metrics=key_metrics,
        figures=charts,
        metadata=[
            (
                "Method",
                "Rigged votes are added to the log, and Bradley-Terry ratings are refitted.",
            ),
            ("Data", f"{report.log_name}: {log_size}"),
            ("Randomness", f"{report.run_count:,} random runs from seed {report.seed}"),
        ],
    )


def _build_cost_chart(report: Simulation) -> Chart:
    series: dict[str, list[ChartPoint]] = {}
    for attack in report.attacks:
        series[attack.strategy] = [ChartPoint(0, 0)] + [
            ChartPoint(cost.places, cost.votes, low=cost.votes_low, high=cost.votes_high)
            for cost in attack.costs
            if cost.votes is not None
        ]
    rank_axis = ChartAxis(
        f"Places {report.direction}", COUNT_FORMAT, domain=(0, report.rank_change)
    )
    return Chart(
        title="Votes per place",
        note="Error bars span the middle 80% of the random runs. "
        "A line ends where the next place is out of reach.",
        svg=render_xy_chart(series, rank_axis, ChartAxis("Votes", COUNT_FORMAT)),
    )


def _build_rating_chart(report: Simulation) -> Chart:
    series: dict[str, list[ChartPoint]] = {
        attack.strategy: [ChartPoint(step.visits, step.rating) for step in attack.curve]
        for attack in report.attacks
    }
    return Chart(
        title="The target's rating",
        note=f"The rating of {report.target} against the adversary's cumulative visits. "
        "A visit is one battle shown.",
        svg=render_xy_chart(
            series, ChartAxis("Visits", COUNT_FORMAT), ChartAxis("Rating", ".0f"), show_points=False
        ),
    )
