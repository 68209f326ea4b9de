"""Estimation of an image's JPEG quality from its pixels alone.

JPEG rounds each block DCT coefficient to a multiple of a quantization step. For coefficients `c`,
the mean of `cos(2 pi c / step)` is close to 1 at the true step, and close to 0 if the image was not
compressed on its present block grid.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from modeltell.array_types import FloatArray

LOSSLESS_QUALITY = 100
BLOCK_SIDE_PIXELS = 8
# The vertical and horizontal frequencies of the coefficients that are tested, and their steps in
# the luminance table of the JPEG standard, which libjpeg uses at quality 50.
FREQUENCIES = np.array([(0, 1), (1, 0), (1, 1), (0, 2), (2, 0), (1, 2), (2, 1), (0, 3), (3, 0)])
STANDARD_STEPS = np.array([11, 12, 12, 10, 14, 14, 13, 16, 14])
CANDIDATE_STEPS = np.arange(2, 100)
BINS_PER_UNIT = 4
BIN_COUNT = 200 * BINS_PER_UNIT
MIN_MAGNITUDE = 1.25  # Smaller coefficients are near zero, which is a multiple of every step.
MIN_PERIODICITY = 0.3
# Added to the number of coefficients, so that a few of them cannot reach `MIN_PERIODICITY`.
PSEUDOCOUNT = 12
# Clipping at 0 or 255 moves a block's coefficients off their multiples.
CLIPPED_BLOCK_WEIGHT = 0.1
CLIPPING_TABLE = [255, *[0] * 254, 255]


def estimate_jpeg_quality(image: Image.Image) -> int:
    """Return the libjpeg quality, from 1 to 100, whose quantization an RGB image shows.

    The result is `LOSSLESS_QUALITY` above a quality of about 93, and for an image that was resized
    or cropped off its block grid after compression.
    """
    basis, periodicity_table = _build_tables()
    magnitudes = abs(basis @ _split_blocks(np.asarray(image.convert("F"))))
    clipped_luma = np.asarray(image.point(CLIPPING_TABLE * 3).convert("L"))
    weights = np.where(_split_blocks(clipped_luma).any(axis=0), CLIPPED_BLOCK_WEIGHT, 1)
    bin_indices = np.minimum(np.rint(magnitudes * BINS_PER_UNIT).astype(int), BIN_COUNT)
    histograms = np.array(
        [np.bincount(row, weights, BIN_COUNT + 1)[:BIN_COUNT] for row in bin_indices], np.float32
    )
    histograms[:, : round(MIN_MAGNITUDE * BINS_PER_UNIT)] = 0
    counts = histograms.sum(axis=1, keepdims=True)
    periodicities = histograms @ periodicity_table / (counts + PSEUDOCOUNT)
    is_quantized = periodicities.max(axis=1) >= MIN_PERIODICITY
    if is_quantized.mean() < 0.5:
        return LOSSLESS_QUALITY
    steps = CANDIDATE_STEPS[periodicities.argmax(axis=1)]
    percent = 100 * float(np.median((steps / STANDARD_STEPS)[is_quantized]))
    return round(100 - percent / 2 if percent <= 100 else 5000 / percent)


def _split_blocks(plane: NDArray[Any]) -> NDArray[Any]:
    """Return the complete blocks of a two-dimensional array, as columns of 64 values."""
    side = BLOCK_SIDE_PIXELS
    row_count, column_count = (length // side for length in plane.shape)
    blocks = plane[: row_count * side, : column_count * side].reshape(
        row_count, side, column_count, side
    )
    return blocks.transpose(1, 3, 0, 2).reshape(side**2, row_count * column_count)


@cache
def _build_tables() -> tuple[FloatArray, FloatArray]:
    """Return the DCT basis of `FREQUENCIES`, and each magnitude bin's score for each step."""
    positions = np.arange(BLOCK_SIDE_PIXELS) + 0.5
    frequencies = FREQUENCIES[..., None]
    cosines = np.cos(np.pi * frequencies * positions / BLOCK_SIDE_PIXELS)
    cosines *= np.sqrt(np.where(frequencies, 2, 1) / BLOCK_SIDE_PIXELS)
    basis = np.einsum("fy,fx->fyx", cosines[:, 0], cosines[:, 1]).reshape(len(FREQUENCIES), -1)
    multiples = np.arange(BIN_COUNT)[:, None] / BINS_PER_UNIT / CANDIDATE_STEPS
    # A magnitude below half a step is no evidence for that step.
    table = np.where(multiples < 0.5, 0, np.cos(2 * np.pi * multiples))
    return basis.astype(np.float32), table.astype(np.float32)
