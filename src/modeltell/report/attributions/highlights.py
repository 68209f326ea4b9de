"""The colors of sources, and the CSS classes that highlight phrases and image cells."""

from __future__ import annotations

import colorsys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

# The stylesheet defines the classes `intensity-1` to `intensity-3`.
INTENSITY_LEVEL_COUNT = 3
# A weight below this fraction of the largest absolute weight is not highlighted.
MIN_RELATIVE_WEIGHT = 0.2
# The Okabe-Ito palette, which is safe for color-blind readers, with brown for its black.
SOURCE_COLORS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#b3a800",
    "#7a4a21",
)
# Further sources step through the hues by this fraction of a turn, which never repeats a hue.
GOLDEN_ANGLE_TURNS = (3 - 5**0.5) / 2
FIRST_EXTRA_HUE_TURNS = 0.97


class Highlight(NamedTuple):
    """The span `text[start:end]`, and its CSS classes."""

    start: int
    end: int
    css_classes: str


def assign_source_colors(sources: Iterable[str]) -> dict[str, str]:
    """Return a distinct hex color per source, whatever the order of `sources`."""
    return {source: _get_color(index) for index, source in enumerate(sorted(sources))}


def get_heatmap_classes(
    weights: Sequence[Sequence[float]], max_weight: float | None = None
) -> list[list[str]]:
    """Return the CSS classes of each cell of a grid, which are empty for a weak cell.

    Args:
        weights: The signed weights, by row and column.
        max_weight: The absolute weight that gets the highest intensity. It defaults to the
            largest one in `weights`.
    """
    if max_weight is None:
        max_weight = max((abs(weight) for row in weights for weight in row), default=0)
    return [[_get_cell_classes(weight, max_weight) for weight in row] for row in weights]


def split_highlighted_text(
    text: str, start: int, end: int, highlights: Sequence[Highlight]
) -> Iterator[tuple[str, str]]:
    """Split `text[start:end]` into (fragment, CSS classes) pairs. Plain fragments have no classes.

    `highlights` do not overlap, and are in reading order.
    """
    for highlight in highlights:
        if start <= highlight.start and highlight.end <= end:
            yield text[start : highlight.start], ""
            yield text[highlight.start : highlight.end], highlight.css_classes
            start = highlight.end
    yield text[start:end], ""


def _get_color(index: int) -> str:
    if index < len(SOURCE_COLORS):
        return SOURCE_COLORS[index]
    hue = (FIRST_EXTRA_HUE_TURNS + (index - len(SOURCE_COLORS)) * GOLDEN_ANGLE_TURNS) % 1
    channels = colorsys.hls_to_rgb(hue, l=0.42, s=0.55)
    return f"#{bytes(round(255 * channel) for channel in channels).hex()}"


def _get_cell_classes(weight: float, max_weight: float) -> str:
    if not max_weight or abs(weight) < MIN_RELATIVE_WEIGHT * max_weight:
        return ""
    intensity = (abs(weight) / max_weight - MIN_RELATIVE_WEIGHT) / (1 - MIN_RELATIVE_WEIGHT)
    level = min(int(intensity * INTENSITY_LEVEL_COUNT) + 1, INTENSITY_LEVEL_COUNT)
    direction = "supporting" if weight > 0 else "opposing"
    return f"{direction} intensity-{level}"
