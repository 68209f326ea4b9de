"""Edit localization with a spatial scan statistic over rectangular windows of tiles.

A score map has one score per tile, in row-major order. The scan statistic of a window is the sum of
its tiles' scores divided by the square root of their number, which makes all sizes comparable.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from modeltell.array_types import FloatArray, RelativeBox
from modeltell.encoders.image.tiles import TILES_PER_SIDE

# The tile indices (start, end) along one axis. The end is exclusive.
TileSpan = tuple[int, int]

WINDOW_SIDE_LENGTHS = range(3, 11)
# The tiles on a window's border also contain some of its surroundings.
BORDER_TILE_WEIGHT = 0.3
INSET_TILES = 0.35

WINDOW_SPANS = [
    (start, start + length)
    for length in WINDOW_SIDE_LENGTHS
    for start in range(TILES_PER_SIDE - length + 1)
]
_SPAN_INDICATORS = np.array(
    [[start <= index < end for index in range(TILES_PER_SIDE)] for start, end in WINDOW_SPANS],
    np.float32,
)
# The statistic is separable, so one product with this matrix per axis evaluates all windows.
_SCAN_MATRIX = _SPAN_INDICATORS / np.sqrt(_SPAN_INDICATORS.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class TileWindow:
    """A rectangle of tiles, with its scan statistic."""

    row_span: TileSpan
    column_span: TileSpan
    scan_statistic: float

    @property
    def box(self) -> RelativeBox:
        (top, bottom), (left, right) = self.row_span, self.column_span
        return (
            left / TILES_PER_SIDE,
            top / TILES_PER_SIDE,
            right / TILES_PER_SIDE,
            bottom / TILES_PER_SIDE,
        )

    @property
    def inner_box(self) -> RelativeBox:
        """The box without a margin of `INSET_TILES`, which is seldom part of the edit."""
        left, top, right, bottom = self.box
        inset = INSET_TILES / TILES_PER_SIDE
        return left + inset, top + inset, right - inset, bottom - inset

    @property
    def tile_weights(self) -> FloatArray:
        """One weight per tile of the image. They sum to 1, and are zero outside the window."""
        row_weights = _compute_span_weights(self.row_span)
        column_weights = _compute_span_weights(self.column_span)
        return np.asarray(np.outer(row_weights, column_weights).ravel())


@dataclass(frozen=True)
class EditLocalizer:
    """Two linear detectors of edited tiles, with thresholds on the scan statistic.

    Attributes:
        jpeg_coef: Uses texture and JPEG artifact features. This detector is much more reliable, but
            cropping or resizing an image destroys the artifacts.
        texture_coef: Uses only texture features.
        weak_threshold: Above this, a window is attributed instead of the entire image.
        strong_threshold: Above this, the window of the JPEG detector is used.
    """

    jpeg_coef: FloatArray
    texture_coef: FloatArray
    weak_threshold: float
    strong_threshold: float

    def localize_edit(self, tile_features: FloatArray) -> tuple[TileWindow | None, FloatArray]:
        """Return the edit of one image, if any, and the score map of the detector that decided.

        The JPEG detector takes precedence if it exceeds `strong_threshold`.
        """
        jpeg_score_map = compute_score_map(tile_features, self.jpeg_coef)
        if window := find_window_above_threshold(jpeg_score_map, self.strong_threshold):
            return window, jpeg_score_map
        score_map = compute_score_map(tile_features, self.texture_coef)
        return find_window_above_threshold(score_map, self.weak_threshold), score_map


def compute_score_map(tile_features: FloatArray, coef: FloatArray) -> FloatArray:
    """Return the linear scores of one image's tiles, centered on their mean."""
    scores = tile_features.astype(np.float32, copy=False) @ coef
    return np.asarray(scores - scores.mean())


def compute_competing_class_map(class_scores: FloatArray) -> tuple[FloatArray, int]:
    """Find the class that most clearly beats the image's predicted class within some window.

    Args:
        class_scores: Shape (tile_count, class_count).

    Returns:
        The score map of that class's margin over the predicted class, and its label.
    """
    predicted_label = class_scores.mean(axis=0).argmax()
    margin_maps = class_scores.T - class_scores[:, predicted_label]
    statistics = [find_best_window(margin_map).scan_statistic for margin_map in margin_maps]
    competing_label = int(np.argmax(statistics))
    return margin_maps[competing_label], competing_label


def find_best_window(score_map: FloatArray) -> TileWindow:
    """Return the window with the highest scan statistic."""
    statistics = _SCAN_MATRIX @ score_map.reshape(TILES_PER_SIDE, TILES_PER_SIDE) @ _SCAN_MATRIX.T
    row_span_index, column_span_index = divmod(int(statistics.argmax()), len(WINDOW_SPANS))
    return TileWindow(
        row_span=WINDOW_SPANS[row_span_index],
        column_span=WINDOW_SPANS[column_span_index],
        scan_statistic=float(statistics[row_span_index, column_span_index]),
    )


def find_window_above_threshold(score_map: FloatArray, threshold: float) -> TileWindow | None:
    """Return the best window if its scan statistic is positive and exceeds `threshold`."""
    window = find_best_window(score_map)
    return window if window.scan_statistic > max(threshold, 0) else None


def _compute_span_weights(span: TileSpan) -> FloatArray:
    start, end = span
    weights = np.zeros(TILES_PER_SIDE, np.float32)
    weights[start:end] = BORDER_TILE_WEIGHT
    weights[start + 1 : end - 1] = 1
    return np.asarray(weights / weights.sum())
