"""Heat maps, including confusion matrices."""

from collections.abc import Mapping, Sequence

from modeltell.report.charts.svg import TEXT_COLOR, Spec
from modeltell.report.charts.types import Chart
from modeltell.report.charts.vega_spec import (
    TEXT_COLOR_ENCODING,
    TOOLTIP_ENCODING,
    make_layer,
    make_nominal_encoding,
    render_layers,
)

# Values by row name and column name.
LabeledMatrix = Mapping[str, Mapping[str, float]]

SEQUENTIAL_COLORS = ("#eaf2f9", "#86b8dc", "#0b63a8", "#0a2f52")
DIVERGING_COLORS = ("#a84300", "#f0a860", "#f7f7f7", "#86b8dc", "#0b5591")
# Above these fractions of the largest absolute value, a cell is dark and its label is white.
SEQUENTIAL_DARK_THRESHOLD = 0.52
DIVERGING_DARK_THRESHOLD = 0.75
# With more columns, the cells are too small for labels.
MAX_ANNOTATED_COLUMN_COUNT = 30
# With more rows, the cells are no taller than the minimum size of an annotated cell.
MAX_SQUARE_CELL_ROW_COUNT = 12
MIN_ANNOTATED_CELL_SIZE = 26


def build_confusion_chart(counts: LabeledMatrix, title: str = "Confusion") -> Chart:
    """Plot a row-normalized confusion matrix from `counts[true source][predicted source]`."""
    rates = {}
    for true_source, row in counts.items():
        row_total = sum(row.values()) or 1
        rates[true_source] = {source: count / row_total for source, count in row.items()}
    note = "The predicted sources of each source's samples, in percent."
    return Chart(title, note, render_confusion_heatmap(rates))


def render_confusion_heatmap(rates: LabeledMatrix) -> str:
    """Render `rates[true source][predicted source]`, with the columns in the order of the rows."""
    return render_heatmap(
        rates, list(rates), row_title="True source", column_title="Predicted source"
    )


def render_heatmap(
    matrix: LabeledMatrix,
    columns: Sequence[str],
    *,
    row_title: str | None = None,
    column_title: str | None = None,
    is_signed: bool = False,
) -> str:
    """Render a heat map as SVG. Zero cells are omitted, which keeps a large one small.

    Args:
        matrix: The values, which are fractions unless `is_signed` is true.
        columns: The column names, in order.
        row_title: The title of the y-axis.
        column_title: The title of the x-axis.
        is_signed: Whether to use a diverging color scale that is centered on zero.
    """
    max_value = max((abs(value) for row in matrix.values() for value in row.values()), default=0)
    max_value = max_value or 1
    is_annotated = len(columns) <= MAX_ANNOTATED_COLUMN_COUNT
    cell_width, cell_height = _compute_cell_size(len(matrix), len(columns), is_annotated)

    axis_options = {"grid": True, "tickBand": "extent", "labelFontSize": min(12, cell_width - 1)}
    label_angle = -50 if is_annotated else -90
    position = {
        "x": make_nominal_encoding(
            "column", columns, title=column_title, labelAngle=label_angle, **axis_options
        ),
        "y": make_nominal_encoding("row", list(matrix), title=row_title, **axis_options),
    }
    for encoding in position.values():
        encoding["scale"] |= {"paddingInner": 0, "paddingOuter": 0}

    records = _make_cell_records(matrix, max_value, is_signed)
    color = _make_color_encoding(max_value, is_signed, is_annotated)
    layers = [make_layer("rect", records, **position, color=color, description=TOOLTIP_ENCODING)]
    if is_annotated:
        label_mark = {"type": "text", "fontSize": _get_label_font_size(cell_width, is_signed)}
        layers.append(
            make_layer(
                label_mark, records, **position, text={"field": "text"}, fill=TEXT_COLOR_ENCODING
            )
        )
    return render_layers(layers, cell_width * len(columns), cell_height * len(matrix))


def _compute_cell_size(row_count: int, column_count: int, is_annotated: bool) -> tuple[int, int]:
    """Return a cell's width and height in pixels."""
    if is_annotated:
        width = max(MIN_ANNOTATED_CELL_SIZE, min(70, 300 // column_count))
    else:
        width = max(10, 800 // column_count)
    if row_count > MAX_SQUARE_CELL_ROW_COUNT:
        return width, min(width, MIN_ANNOTATED_CELL_SIZE)
    return width, width


def _make_cell_records(matrix: LabeledMatrix, max_value: float, is_signed: bool) -> list[Spec]:
    tooltip_format = "+.2f" if is_signed else ".1%"
    dark_threshold = DIVERGING_DARK_THRESHOLD if is_signed else SEQUENTIAL_DARK_THRESHOLD
    return [
        {
            "row": row_name,
            "column": column_name,
            "value": value,
            "tooltip": f"{row_name}, {column_name}: {value:{tooltip_format}}",
            "text": _format_cell_label(value, is_signed),
            "text_color": "white" if abs(value) / max_value > dark_threshold else TEXT_COLOR,
        }
        for row_name, row in matrix.items()
        for column_name, value in row.items()
        if value
    ]


def _make_color_encoding(max_value: float, is_signed: bool, is_annotated: bool) -> Spec:
    scale = {
        "domain": [-max_value if is_signed else 0, max_value],
        "range": DIVERGING_COLORS if is_signed else SEQUENTIAL_COLORS,
        "interpolate": "rgb",
        # Without labels, small values must be distinguishable by color alone.
        "type": "linear" if is_annotated else "sqrt",
    }
    legend = None if is_annotated else {"title": None, "format": ".0%", "tickCount": 3}
    return {"field": "value", "type": "quantitative", "scale": scale, "legend": legend}


def _get_label_font_size(cell_width: int, is_signed: bool) -> int:
    if cell_width >= 45:
        return 14
    return 10 if is_signed else 11


def _format_cell_label(value: float, is_signed: bool) -> str:
    if is_signed:
        return f"{value:z.1f}" if abs(value) < 10 else f"{value:.0f}"
    return f"{100 * value:.0f}" if value > 0.005 else "<1"
