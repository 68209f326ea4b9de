"""The renderers behind the methods of `modeltell.studies.base.Report`.

This is the only module of `modeltell.report` that a lower layer may import.
"""

from modeltell.report.charts.types import Chart
from modeltell.report.renderers.chart_export import build_charts, write_charts
from modeltell.report.renderers.dataframes import build_dataframes
from modeltell.report.renderers.html import render_iframe, write_html
from modeltell.report.renderers.json import write_json

__all__ = [
    "Chart",
    "build_charts",
    "build_dataframes",
    "render_iframe",
    "write_charts",
    "write_html",
    "write_json",
]
