"""Line charts, scatter plots and dendrograms, rendered as SVG.

Names from user data are passed to Vega-Lite only as data, never inside an expression.
"""

from collections.abc import Mapping, Sequence

from modeltell.report.charts.svg import MAX_LABEL_WIDTH_PIXELS, Spec
from modeltell.report.charts.vega_spec import (
    PLOT_HEIGHT,
    PLOT_WIDTH,
    REFERENCE_LINE_STYLE,
    SERIES_COLORS,
    SERIES_DASH_PATTERNS,
    SERIES_SHAPES,
    TOOLTIP_ENCODING,
    ChartAxis,
    ChartPoint,
    ReferenceLine,
    format_axis_value,
    make_layer,
    make_quantitative_encoding,
    make_reference_line_layers,
    make_series_encoding,
    render_layers,
    select_records_with_interval,
)

LINE_MARK: Spec = {"type": "line", "interpolate": "linear", "aria": False}
BACKGROUND_LINE_MARK = LINE_MARK | {"color": "#b9c2cd", "strokeWidth": 1}
# Connects a line's points in the order given, not in the order of their x-coordinates.
ORDER_ENCODING = {"field": "order"}


def render_xy_chart(
    series: Mapping[str, Sequence[ChartPoint]],
    x_axis: ChartAxis,
    y_axis: ChartAxis,
    *,
    show_lines: bool = True,
    show_points: bool = True,
    show_diagonal: bool = False,
    reference_line: ReferenceLine | None = None,
    background_lines: Sequence[Sequence[ChartPoint]] = (),
) -> str:
    """Render series as lines, points or both, with their error bars.

    Args:
        series: The points of each series, by name.
        x_axis: The horizontal axis.
        y_axis: The vertical axis.
        show_lines: Whether to connect the points of a series.
        show_points: Whether to draw markers. Without them, the lines differ in dash pattern.
        show_diagonal: Whether to draw a dashed line from (0, 0) to (1, 1).
        reference_line: An optional horizontal line.
        background_lines: Unlabeled gray lines to draw behind the series.
    """
    series_names = list(series)
    records = _make_point_records(series, x_axis, y_axis)
    position = _make_position_encodings(x_axis, y_axis)
    color = make_series_encoding(series_names, SERIES_COLORS)

    layers = make_reference_line_layers(reference_line, "y", position["y"])
    if show_diagonal:
        endpoints = [{"x": 0, "y": 0}, {"x": 1, "y": 1}]
        layers.append(make_layer({"type": "line", **REFERENCE_LINE_STYLE}, endpoints, **position))
    if any(background_lines):
        background_series = {str(index): points for index, points in enumerate(background_lines)}
        layers.append(
            make_layer(
                BACKGROUND_LINE_MARK,
                _make_point_records(background_series, x_axis, y_axis),
                **position,
                order=ORDER_ENCODING,
                detail={"field": "series"},
            )
        )
    if show_lines:
        line_encodings = position | {"order": ORDER_ENCODING, "color": color}
        if not show_points:
            line_encodings["strokeDash"] = make_series_encoding(series_names, SERIES_DASH_PATTERNS)
        layers.append(make_layer(LINE_MARK | {"strokeWidth": 2}, records, **line_encodings))
    layers.append(
        make_layer(
            {"type": "rule", "aria": False},
            select_records_with_interval(records),
            x=position["x"],
            y=position["y"] | {"field": "low"},
            y2={"field": "high"},
            color=color,
        )
    )
    if show_points:
        layers.append(
            make_layer(
                {"type": "point", "filled": True, "size": 55, "opacity": 1 if show_lines else 0.75},
                records,
                **position,
                color=color,
                shape=make_series_encoding(series_names, SERIES_SHAPES),
                description=TOOLTIP_ENCODING,
            )
        )
    return render_layers(layers, PLOT_WIDTH, PLOT_HEIGHT)


def render_cluster_scatter_plot(
    clusters: Mapping[str, Sequence[ChartPoint]], x_axis: ChartAxis, y_axis: ChartAxis
) -> str:
    """Render a scatter plot in which each cluster has its own color and shape."""
    records = [
        {"x": point.x, "y": point.y, "series": name, "tooltip": name}
        for name, points in clusters.items()
        for point in points
    ]
    position = _make_position_encodings(x_axis, y_axis)
    for encoding in position.values():
        encoding["scale"] |= {"padding": 12, "nice": False}
    layer = make_layer(
        {"type": "point", "filled": True, "size": 70, "opacity": 0.85},
        records,
        **position,
        color=make_series_encoding(list(clusters), SERIES_COLORS),
        shape=make_series_encoding(list(clusters), SERIES_SHAPES),
        description=TOOLTIP_ENCODING,
    )
    return render_layers([layer], PLOT_WIDTH, PLOT_HEIGHT + 30)


def render_dendrogram(
    leaves: Sequence[str], links: Sequence[Sequence[ChartPoint]], distance_axis: ChartAxis
) -> str:
    """Render a dendrogram with its leaves on the left.

    Args:
        leaves: The leaf labels, from top to bottom.
        links: A polyline for each merge. `x` is the distance, and `leaves[i]` is at `y = i`.
        distance_axis: The horizontal axis.
    """
    link_records = [
        {"x": point.x, "y": point.y, "link": link_index, "order": point_index}
        for link_index, link in enumerate(links)
        for point_index, point in enumerate(link)
    ]
    x_encoding = make_quantitative_encoding("x", distance_axis)
    x_encoding["scale"]["zero"] = True
    y_scale = {"domain": [len(leaves) - 0.5, -0.5], "nice": False}
    y_encoding = {"field": "y", "type": "quantitative", "axis": None, "scale": y_scale}
    layers = [
        make_layer(
            {"type": "line", "color": SERIES_COLORS[0], "strokeWidth": 1.75, "aria": False},
            link_records,
            x=x_encoding,
            y=y_encoding,
            detail={"field": "link"},
            order=ORDER_ENCODING,
        ),
        make_layer(
            {"type": "text", "align": "right", "dx": -6, "limit": MAX_LABEL_WIDTH_PIXELS},
            [{"y": index, "text": leaf} for index, leaf in enumerate(leaves)],
            x={"value": 0},
            y=y_encoding,
            text={"field": "text"},
        ),
    ]
    row_height = max(17, min(40, 320 // len(leaves)))
    return render_layers(layers, PLOT_WIDTH - 120, row_height * len(leaves))


def _make_position_encodings(x_axis: ChartAxis, y_axis: ChartAxis) -> dict[str, Spec]:
    return {
        "x": make_quantitative_encoding("x", x_axis),
        "y": make_quantitative_encoding("y", y_axis),
    }


def _make_point_records(
    series: Mapping[str, Sequence[ChartPoint]], x_axis: ChartAxis, y_axis: ChartAxis
) -> list[Spec]:
    records = []
    for name, points in series.items():
        for index, point in enumerate(points):
            x_text, y_text = format_axis_value(point.x, x_axis), format_axis_value(point.y, y_axis)
            tooltip = f"{point.tooltip or name} ({x_text}, {y_text})".strip()
            records.append(point._asdict() | {"series": name, "order": index, "tooltip": tooltip})
    return records
