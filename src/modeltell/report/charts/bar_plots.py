"""Bar charts, dot plots, stacked bar charts and column charts, rendered as SVG.

Names from user data are passed to Vega-Lite only as data, never inside an expression.
"""

from collections.abc import Mapping, Sequence

from modeltell.report.charts.svg import TEXT_COLOR, Spec
from modeltell.report.charts.vega_spec import (
    BAR_COLORS,
    PLOT_HEIGHT,
    PLOT_WIDTH,
    SERIES_COLORS,
    TEXT_COLOR_ENCODING,
    TOOLTIP_ENCODING,
    ChartAxis,
    ChartBar,
    ReferenceLine,
    format_axis_value,
    make_layer,
    make_nominal_encoding,
    make_percent_axis,
    make_quantitative_encoding,
    make_reference_line_layers,
    make_sequential_palette,
    make_series_encoding,
    render_layers,
    select_records_with_interval,
)

# A chart with more rows is tall, so its rows are compact and its value axis is at the top.
MAX_REGULAR_ROW_COUNT = 30
# A narrower segment of a stacked bar has no room for a label.
MIN_LABELED_SEGMENT_FRACTION = 0.1


def render_bar_chart(
    bars: Sequence[ChartBar],
    axis: ChartAxis,
    reference_line: ReferenceLine | None = None,
    *,
    use_dots: bool = False,
) -> str:
    """Render horizontal bars with value labels and error bars.

    Args:
        bars: The bars, in order. Those with the same name are grouped in one row.
        axis: The value axis.
        reference_line: An optional vertical line.
        use_dots: Whether to draw dots instead of bars, for an axis that does not start at zero.
    """
    names = list(dict.fromkeys(bar.name for bar in bars))
    series_names = list(dict.fromkeys(bar.series for bar in bars))
    records = [_make_bar_record(bar, axis, use_dots) for bar in bars]

    x_encoding = make_quantitative_encoding("value", axis)
    x_encoding["scale"]["zero"] = not use_dots and not axis.is_logarithmic
    if len(names) > MAX_REGULAR_ROW_COUNT and not reference_line:
        x_encoding["axis"]["orient"] = "top"
    row_position = {"y": make_nominal_encoding("name", names, grid=use_dots)}
    if len(series_names) > 1:
        row_position["yOffset"] = {"field": "series", "scale": {"domain": series_names}}

    dot_mark = {"type": "point", "filled": True, "size": 30, "opacity": 1}
    layers = [
        make_layer(
            dot_mark if use_dots else {"type": "bar"},
            records,
            x=x_encoding,
            **row_position,
            color=make_series_encoding(series_names, SERIES_COLORS if use_dots else BAR_COLORS),
            description=TOOLTIP_ENCODING,
        ),
        make_layer(
            {"type": "rule", "color": TEXT_COLOR, "strokeWidth": 1.2, "aria": False},
            select_records_with_interval(records),
            x=x_encoding | {"field": "low"},
            x2={"field": "high"},
            **row_position,
        ),
        make_layer(
            {"type": "text", "align": "left", "dx": 8 if use_dots else 5, "fontSize": 11},
            records,
            x=x_encoding | {"field": "label_position"},
            text={"field": "text"},
            **row_position,
        ),
        *make_reference_line_layers(reference_line, "x", x_encoding),
    ]
    name_width = min(150, 5 * max(map(len, names)))
    width = PLOT_WIDTH - 10 - name_width + (60 if use_dots else 0)
    height = _compute_row_height(len(names), len(series_names)) * len(names)
    return render_layers(layers, width, height)


def render_stacked_bar_chart(fractions: Mapping[str, Mapping[str, float]], axis_title: str) -> str:
    """Render `fractions[row name][segment name]` as horizontal bars that each sum to 100%."""
    segment_names = list(dict.fromkeys(name for row in fractions.values() for name in row))
    records = [
        record
        for row_name, row in fractions.items()
        for record in _make_segment_records(row_name, row, segment_names)
    ]
    x_encoding = make_quantitative_encoding("low", make_percent_axis(axis_title))
    y_encoding = make_nominal_encoding("name", list(fractions))
    layers = [
        make_layer(
            {"type": "bar", "stroke": "white"},
            records,
            x=x_encoding,
            x2={"field": "high"},
            y=y_encoding,
            color=make_series_encoding(segment_names, make_sequential_palette(len(segment_names))),
            description=TOOLTIP_ENCODING,
        ),
        make_layer(
            "text",
            records,
            x=x_encoding | {"field": "middle"},
            y=y_encoding,
            text={"field": "text"},
            fill=TEXT_COLOR_ENCODING,
        ),
    ]
    row_height = 32 if len(fractions) <= 20 else 20
    return render_layers(layers, PLOT_WIDTH - 110, row_height * len(fractions))


def render_column_chart(values: Mapping[str, float], x_title: str, y_axis: ChartAxis) -> str:
    """Render a vertical bar for each category of `values`, in order."""
    records = [
        {"name": name, "value": value, "tooltip": f"{name}: {format_axis_value(value, y_axis)}"}
        for name, value in values.items()
    ]
    layer = make_layer(
        {"type": "bar", "color": BAR_COLORS[0]},
        records,
        x=make_nominal_encoding("name", list(values), title=x_title, labelAngle=0),
        y=make_quantitative_encoding("value", y_axis),
        description=TOOLTIP_ENCODING,
    )
    return render_layers([layer], PLOT_WIDTH, PLOT_HEIGHT)


def _make_bar_record(bar: ChartBar, axis: ChartAxis, use_dots: bool) -> Spec:
    text = format_axis_value(bar.value, axis)
    tooltip = f"{bar.name} {bar.series}".strip() + f": {text}"
    if bar.low is not None and bar.high is not None:
        tooltip += f" ({format_axis_value(bar.low, axis)} to {format_axis_value(bar.high, axis)})"
    label_position = bar.value if bar.high is None else max(bar.value, bar.high)
    if not use_dots:
        # A negative bar's right end is at zero.
        label_position = max(label_position, 0)
    return bar._asdict() | {"text": text, "label_position": label_position, "tooltip": tooltip}


def _compute_row_height(row_count: int, series_count: int) -> int:
    """Return a row's height in pixels. A chart with few rows gets taller ones."""
    if series_count == 1:
        height = 24 if row_count <= MAX_REGULAR_ROW_COUNT else 17
    else:
        bar_height = 22 if row_count < 6 else 15
        height = bar_height * series_count + 12
    return max(height, min(40, 260 // row_count))


def _make_segment_records(
    row_name: str, fractions: Mapping[str, float], segment_names: Sequence[str]
) -> list[Spec]:
    records = []
    offset = 0.0
    for index, segment_name in enumerate(segment_names):
        fraction = fractions.get(segment_name, 0)
        if not fraction:
            continue
        is_dark = index < (len(segment_names) - 1) / 2
        records.append(
            {
                "name": row_name,
                "series": segment_name,
                "low": offset,
                "high": offset + fraction,
                "middle": offset + fraction / 2,
                "text": f"{fraction:.0%}" if fraction >= MIN_LABELED_SEGMENT_FRACTION else "",
                "text_color": "white" if is_dark else TEXT_COLOR,
                "tooltip": f"{row_name}, {segment_name}: {fraction:.1%}",
            }
        )
        offset += fraction
    return records
