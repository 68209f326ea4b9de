"""Building blocks of Vega-Lite specifications: data records, encodings and layers."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any, Literal, NamedTuple

from modeltell.report.charts.svg import MUTED_COLOR, Spec, render_svg
from modeltell.studies.bootstrap import Estimate

# The Okabe-Ito palette, which is safe for color-blind readers. Series also differ in shape.
SERIES_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
# Light enough that dark error bars remain visible on them.
BAR_COLORS = ("#5fa8d8", "#e69f00", "#3fb08a", "#cc79a7", "#9aa4b1")
SERIES_SHAPES = (
    "circle",
    "square",
    "diamond",
    "cross",
    "triangle-up",
    "triangle-down",
    "triangle-left",
    "triangle-right",
)
SERIES_DASH_PATTERNS = ([1, 0], [7, 3], [2, 2], [8, 3, 2, 3])
REFERENCE_LINE_STYLE = {"color": MUTED_COLOR, "strokeDash": [4, 4], "strokeWidth": 1, "aria": False}
# For the `description` channel, which `render_svg` converts to a tooltip.
TOOLTIP_ENCODING = {"field": "tooltip"}
# For the `fill` channel of labels whose records hold their own color.
TEXT_COLOR_ENCODING = {"field": "text_color", "scale": None}
ERROR_BAR_NOTE = "Error bars are 95% intervals."
COUNT_FORMAT = ",.0f"
# The default size of the plot area, in pixels.
PLOT_WIDTH = 410
PLOT_HEIGHT = 250
MAX_AXIS_LABEL_LENGTH = 42
MAX_LEGEND_ENTRY_COUNT = 30
# The legend's layout is estimated in characters.
LEGEND_ROW_LENGTH = 62
LEGEND_SYMBOL_LENGTH = 5
MAX_LEGEND_LABEL_LENGTH = 30


class ChartAxis(NamedTuple):
    """A quantitative axis.

    Attributes:
        title: The axis title.
        format: The d3-format specifier of the tick labels. An empty one hides the labels.
        domain: The axis limits, or None to fit the data.
        is_logarithmic: Whether the scale is logarithmic.
        ticks: The tick values, or none to choose them automatically.
    """

    title: str
    format: str = "~g"
    domain: tuple[float, float] | None = None
    is_logarithmic: bool = False
    ticks: Sequence[float] = ()


class ChartPoint(NamedTuple):
    """A point, with an optional error bar from `low` to `high` along the y-axis."""

    x: float
    y: float
    low: float | None = None
    high: float | None = None
    tooltip: str = ""


class ChartBar(NamedTuple):
    """A bar in the row `name`, with an optional error bar from `low` to `high`."""

    name: str
    value: float
    low: float | None = None
    high: float | None = None
    series: str = ""


class ReferenceLine(NamedTuple):
    """A labeled dashed line at a value, such as the chance accuracy."""

    label: str
    value: float


def make_percent_axis(title: str) -> ChartAxis:
    """Return an axis from 0% to 100%."""
    return ChartAxis(title, ".0%", domain=(0, 1))


def make_estimate_bar(name: str, estimate: Estimate, series: str = "") -> ChartBar:
    """Return a bar whose error bar is the estimate's confidence interval."""
    return ChartBar(name, estimate.value, low=estimate.low, high=estimate.high, series=series)


def render_layers(layers: list[Spec], width: int, height: int) -> str:
    """Render `layers` as SVG. The size of the plot area is in pixels."""
    return render_svg({"layer": layers, "width": width, "height": height})


def make_layer(mark: Spec | str, records: Sequence[Mapping[str, Any]], **encoding: Any) -> Spec:
    """Return a layer with inline data. The keywords are Vega-Lite encoding channels."""
    return {"data": {"values": records}, "mark": mark, "encoding": encoding}


def select_records_with_interval(records: Sequence[Spec]) -> list[Spec]:
    """Return the records that have both ends of an error bar."""
    return [
        record for record in records if record["low"] is not None and record["high"] is not None
    ]


def make_quantitative_encoding(field: str, axis: ChartAxis) -> Spec:
    """Return a position encoding for a numeric field."""
    scale: Spec = {"zero": False}
    if axis.is_logarithmic:
        scale = {"type": "log", "nice": False, "padding": 10}
    if axis.domain:
        scale["domain"] = axis.domain
    axis_spec: Spec = {"title": axis.title, "format": axis.format, "labels": bool(axis.format)}
    if axis.format == COUNT_FORMAT:
        axis_spec["tickMinStep"] = 1
    if axis.ticks:
        axis_spec |= {"values": axis.ticks, "labelOverlap": "greedy", "tickCount": 1000}
    return {
        "field": field,
        "type": "quantitative",
        "scale": scale,
        "axis": axis_spec,
        "stack": None,
    }


def make_nominal_encoding(field: str, categories: Sequence[str], **axis_options: Any) -> Spec:
    """Return a position encoding with a band for each of `categories`, in their order."""
    scale = {"domain": categories, "type": "band", "paddingInner": 0.3, "paddingOuter": 0.15}
    # Labels are truncated in the middle, because the names of related models differ at the end.
    label_expression = f"truncate(datum.label, {MAX_AXIS_LABEL_LENGTH}, 'center')"
    axis_spec = {"title": None, "labelExpr": label_expression} | axis_options
    return {"field": field, "scale": scale, "axis": axis_spec}


def make_series_encoding(series_names: Sequence[str], styles: Sequence[Any]) -> Spec:
    """Return an encoding that cycles through `styles`, such as colors or shapes, by series."""
    legend = None
    if 1 < len(series_names) <= MAX_LEGEND_ENTRY_COUNT:
        label_length = min(max(map(len, series_names)), MAX_LEGEND_LABEL_LENGTH)
        column_count = max(1, LEGEND_ROW_LENGTH // (label_length + LEGEND_SYMBOL_LENGTH))
        legend = {"title": None, "columns": column_count, "symbolLimit": 0}
    repeat_count = ceil(len(series_names) / len(styles))
    scale = {"domain": series_names, "range": list(styles) * repeat_count}
    return {"field": "series", "scale": scale, "legend": legend}


def make_sequential_palette(color_count: int) -> list[str]:
    """Return hex colors from dark to light blue, interpolated linearly in RGB."""
    dark_rgb, light_rgb = (11, 79, 138), (214, 232, 246)
    colors = []
    for index in range(color_count):
        fraction = index / max(color_count - 1, 1)
        channels = zip(dark_rgb, light_rgb, strict=True)
        rgb = bytes(round(dark + fraction * (light - dark)) for dark, light in channels)
        colors.append(f"#{rgb.hex()}")
    return colors


def make_reference_line_layers(
    line: ReferenceLine | None, channel: Literal["x", "y"], axis_encoding: Spec
) -> list[Spec]:
    """Return the layers of a reference line and its label, or none if `line` is None.

    Args:
        line: The line to draw.
        channel: The axis that the line's value is on.
        axis_encoding: The chart's encoding of that axis.
    """
    if line is None:
        return []
    records = [line._asdict()]
    position = {channel: axis_encoding | {"field": "value"}}
    label_mark: Spec = {
        "type": "text",
        "color": MUTED_COLOR,
        "fontSize": 11,
        "baseline": "bottom",
        "dy": -3,
    }
    label_mark |= {"y": 0} if channel == "x" else {"x": "width", "align": "right"}
    return [
        make_layer({"type": "rule", **REFERENCE_LINE_STYLE}, records, **position),
        make_layer(label_mark, records, **position, text={"field": "label"}),
    ]


def format_axis_value(value: float, axis: ChartAxis) -> str:
    """Format a value on `axis` for a data label or a tooltip."""
    if axis.format.endswith("%"):
        return f"{value:.1%}"
    return format(value, axis.format if axis.format.endswith("f") else ".3g")
