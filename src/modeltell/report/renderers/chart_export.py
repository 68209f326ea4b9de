"""Export of a report's charts as objects and as SVG files."""

import re
from collections.abc import Iterator
from pathlib import Path

from modeltell.report.charts.types import Chart, ChartGrid
from modeltell.report.registry import build_report_figures
from modeltell.studies.base import Report

MAX_SLUG_LENGTH = 60


def build_charts(report: Report) -> dict[str, Chart]:
    """Return the charts by title.

    A chart in a grid has the key `grid title: chart title`. Titles can repeat, for example if they
    contain a truncated prompt. The later charts then have the keys `title (2)`, `title (3)`, etc.
    """
    charts = {}
    for title, chart in _iter_titled_charts(report):
        key, occurrence_count = title, 1
        while key in charts:
            occurrence_count += 1
            key = f"{title} ({occurrence_count})"
        charts[key] = chart
    return charts


def write_charts(report: Report, output_directory: Path) -> list[Path]:
    """Write each chart to a numbered SVG file, and return the paths."""
    output_directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for index, (title, chart) in enumerate(build_charts(report).items(), start=1):
        slug = re.sub(r"[^a-z0-9]+", "-", title.lower())[:MAX_SLUG_LENGTH].strip("-")
        path = output_directory / f"{index:02}-{slug}.svg"
        chart.save(path)
        paths.append(path)
    return paths


def _iter_titled_charts(report: Report) -> Iterator[tuple[str, Chart]]:
    for figure in build_report_figures(report).figures:
        if isinstance(figure, Chart):
            yield figure.title, figure
        elif isinstance(figure, ChartGrid):
            for chart in figure.charts:
                yield f"{figure.title}: {chart.title}", chart
