"""Tests of the export of a report's charts."""

from modeltell.report.charts.types import Chart, ChartGrid, ReportFigures
from modeltell.report.renderers import chart_export
from modeltell.studies.base import Report


def test_charts_with_repeated_titles_are_all_exported(monkeypatch, tmp_path):
    charts = [Chart("Map", "", f"<svg>{index}</svg>") for index in range(5)]
    figures = ReportFigures("Study", figures=[*charts[:3], ChartGrid("Grid", "", charts[3:])])
    monkeypatch.setattr(chart_export, "build_report_figures", lambda _: figures)

    charts_by_title = Report().charts()
    paths = Report().save_charts(tmp_path)

    assert list(charts_by_title) == ["Map", "Map (2)", "Map (3)", "Grid: Map", "Grid: Map (2)"]
    assert list(charts_by_title.values()) == charts
    assert [path.read_text() for path in paths] == [chart.svg for chart in charts]
