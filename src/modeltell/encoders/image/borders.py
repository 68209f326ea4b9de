"""Detection of uniform borders around a picture: frames, letterboxing, caption bars and pages.

A border is a band along one side that mostly has the gray level of its outermost line, and ends at
a straight step edge. A plain background has no such edge, and is therefore kept.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

PixelBox = tuple[int, int, int, int]

SAMPLES_PER_LINE = 96
# In gray levels. Compression leaves a border flat, except for ringing next to the picture.
FLAT_TOLERANCE = 2
GRAY_TOLERANCE = 10
RINGING_TOLERANCE = 24
MIN_LINE_UNIFORMITY = 0.95
MIN_BORDER_UNIFORMITY = 0.7  # The remainder can be a caption's text or a toolbar's icons.
MIN_EDGE_COVERAGE = 0.5
EDGE_WIDTH_PIXELS = 2  # Resampling spreads a step edge over two lines.
RINGING_PIXELS = 8
MIN_FLAT_LINE_FRACTION = 0.3
MIN_BORDER_PIXELS = 4
MIN_CONTENT_PIXELS = 64
MIN_CONTENT_FRACTION = 0.2  # of each side
MAX_PASS_COUNT = 4  # Each pass removes one of several nested borders.


def find_content_box(image: Image.Image) -> PixelBox:
    """Return the left, top, right and bottom edges of the picture inside an RGB image's borders."""
    box = [0, 0, image.width, image.height]
    for _ in range(MAX_PASS_COUNT):
        previous_box = box.copy()
        for side_index in range(len(box)):
            width = _measure_border(image, box, side_index)
            box[side_index] += width if side_index < 2 else -width
        if box == previous_box:
            break
    left, top, right, bottom = box
    return left, top, right, bottom


def _measure_border(image: Image.Image, box: list[int], side_index: int) -> int:
    """Return the width in pixels of the border along the edge `box[side_index]`, or 0."""
    axis = side_index % 2
    min_content = max(MIN_CONTENT_PIXELS, round(MIN_CONTENT_FRACTION * image.size[axis]))
    max_width = box[axis + 2] - box[axis] - min_content
    if max_width < MIN_BORDER_PIXELS:
        return 0
    (outer_line,) = _sample_lines(image, box, side_index, line_count=1)
    background = np.sort(outer_line)[SAMPLES_PER_LINE // 2]
    if np.mean(abs(outer_line - background) <= GRAY_TOLERANCE) < MIN_LINE_UNIFORMITY:
        return 0

    deviations = abs(_sample_lines(image, box, side_index, max_width) - background)
    # Entry i of these arrays describes an edge that begins after line i.
    outer_lines, inner_lines = deviations[:-EDGE_WIDTH_PIXELS], deviations[EDGE_WIDTH_PIXELS:]
    is_edge = (inner_lines - outer_lines > GRAY_TOLERANCE).mean(axis=1) >= MIN_EDGE_COVERAGE
    is_edge &= (outer_lines <= RINGING_TOLERANCE).mean(axis=1) >= MIN_LINE_UNIFORMITY
    line_indices = np.arange(len(outer_lines))
    flat_counts = np.cumsum((outer_lines <= FLAT_TOLERANCE).mean(axis=1) >= MIN_LINE_UNIFORMITY)
    is_edge &= flat_counts >= MIN_FLAT_LINE_FRACTION * (line_indices - RINGING_PIXELS)
    # The cumulative sum peaks at the change point between the border and the picture.
    uniformities = (outer_lines <= GRAY_TOLERANCE).mean(axis=1)
    edge_scores = np.cumsum(uniformities - MIN_BORDER_UNIFORMITY) * is_edge
    if edge_scores.max() <= 0:
        return 0
    start = int(edge_scores.argmax())
    profile = deviations[max(0, start - 1) : start + EDGE_WIDTH_PIXELS + 1].mean(axis=1)
    width = max(1, start) + int(np.diff(profile).argmax())
    return width if width >= MIN_BORDER_PIXELS else 0


def _sample_lines(
    image: Image.Image, box: list[int], side_index: int, line_count: int
) -> NDArray[np.int16]:
    """Return gray levels of shape (line_count, SAMPLES_PER_LINE), from one edge of `box` inward."""
    is_vertical, is_far_side = side_index % 2 == 0, side_index >= 2
    band = box.copy()
    band[(side_index + 2) % 4] = box[side_index] + (-line_count if is_far_side else line_count)
    left, top, right, bottom = band
    size = (line_count, SAMPLES_PER_LINE) if is_vertical else (SAMPLES_PER_LINE, line_count)
    samples = image.resize(size, Image.Resampling.NEAREST, (left, top, right, bottom))
    lines = np.asarray(samples.convert("L"), np.int16)
    lines = lines.T if is_vertical else lines
    return lines[::-1] if is_far_side else lines
