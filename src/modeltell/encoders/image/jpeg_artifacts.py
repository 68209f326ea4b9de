"""Features that localize edits by their inconsistency with an image's JPEG quantization.

Each JPEG compression leaves gaps in the histogram of every block DCT coefficient. A region that was
edited after one of the compressions has coefficients inside those gaps.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from modeltell.array_types import BoolArray, FloatArray, IndexArray

JPEG_BLOCK_SIDE_PIXELS = 8
JPEG_LEVEL_SHIFT = 128
MAX_BLOCKS_PER_SIDE = 128
# Band b consists of the DCT coefficients whose vertical and horizontal frequencies sum to b.
FREQUENCY_BAND_COUNT = 6
# Two counts per band, each for the blocks without and with clipped pixels.
JPEG_FEATURE_COUNT = 4 * FREQUENCY_BAND_COUNT
MAX_DCT_MAGNITUDE = 160
HISTOGRAM_SMOOTHING_KERNEL = (0.5, 1, 0.5)
HISTOGRAM_PSEUDOCOUNT = 3
MAX_HISTOGRAM_GAP_WIDTH = 15
# The log ratio by which a magnitude in a gap is rarer than the peaks on both sides of it.
MIN_HISTOGRAM_GAP_LOG_DEPTH = 1.5


def extract_jpeg_artifact_features(image: Image.Image, cells_per_side: int) -> FloatArray:
    """Compute JPEG inconsistency features for each cell of a regular grid over an RGB image.

    For each frequency band, a block has two counts: its coefficients that lie in histogram gaps,
    and its coefficients of magnitude above 1. A feature is the square root of a count's mean over
    the cell. Clipping at 0 or 255 also moves coefficients into gaps, so blocks with clipped pixels
    contribute to separate features.

    Returns:
        An array of shape (cells_per_side**2, JPEG_FEATURE_COUNT), with cells in row-major order.
    """
    from scipy.fft import dctn

    if min(image.size) < JPEG_BLOCK_SIDE_PIXELS:
        return np.zeros((cells_per_side**2, JPEG_FEATURE_COUNT), np.float32)
    pixels = _subsample_blocks(image)
    block_row_count, block_column_count = (
        side // JPEG_BLOCK_SIDE_PIXELS for side in pixels.shape[:2]
    )
    blocked_shape = (block_row_count, JPEG_BLOCK_SIDE_PIXELS, block_column_count, -1)
    is_clipped = ((pixels == 0) | (pixels == 255)).reshape(blocked_shape).any(axis=(1, 3))
    luma = np.asarray(Image.fromarray(pixels).convert("L"), np.float32).reshape(blocked_shape)
    counts = _count_band_coefficients(dctn(luma - JPEG_LEVEL_SHIFT, axes=(1, 3), norm="ortho"))

    block_maps = np.concatenate([counts * ~is_clipped, counts * is_clipped])
    cell_maps = [
        Image.fromarray(block_map).resize((cells_per_side, cells_per_side), Image.Resampling.BOX)
        for block_map in block_maps.reshape(JPEG_FEATURE_COUNT, *is_clipped.shape)
    ]
    return np.sqrt(np.reshape(np.array(cell_maps), (JPEG_FEATURE_COUNT, -1)).T)


def _subsample_blocks(image: Image.Image) -> NDArray[np.uint8]:
    """Return the pixels of at most `MAX_BLOCKS_PER_SIDE` evenly spaced JPEG blocks per side."""
    column_indices = _select_block_pixel_indices(image.width)
    strip_tops = _select_block_pixel_indices(image.height)[::JPEG_BLOCK_SIDE_PIXELS].tolist()
    # Cropping strip by strip avoids copying a large image into one array.
    strips = (image.crop((0, top, image.width, top + JPEG_BLOCK_SIDE_PIXELS)) for top in strip_tops)
    return np.vstack([np.asarray(strip).take(column_indices, axis=1) for strip in strips])


def _select_block_pixel_indices(side: int) -> IndexArray:
    """Return the pixel indices of evenly spaced complete blocks along an axis of `side` pixels."""
    block_count = side // JPEG_BLOCK_SIDE_PIXELS
    selected_count = min(block_count, MAX_BLOCKS_PER_SIDE)
    block_indices = np.linspace(0, block_count - 1, selected_count).round().astype(int)
    block_starts = JPEG_BLOCK_SIDE_PIXELS * block_indices
    return np.ravel(block_starts[:, None] + np.arange(JPEG_BLOCK_SIDE_PIXELS))


def _count_band_coefficients(coefficients: FloatArray) -> FloatArray:
    """Count each block's coefficients in histogram gaps, and those of magnitude above 1.

    Args:
        coefficients: Block DCTs of shape (block_row_count, 8, block_column_count, 8).

    Returns:
        The counts, of shape (2, FREQUENCY_BAND_COUNT, block_row_count, block_column_count).
    """
    block_row_count, _, block_column_count, _ = coefficients.shape
    counts = np.zeros((2, FREQUENCY_BAND_COUNT, block_row_count, block_column_count), np.float32)
    for band in range(FREQUENCY_BAND_COUNT):
        for y_frequency in range(band + 1):
            x_frequency = band - y_frequency
            magnitudes = np.rint(abs(coefficients[:, y_frequency, :, x_frequency])).astype(int)
            counts[0, band] += _is_in_histogram_gap(magnitudes.clip(max=MAX_DCT_MAGNITUDE))
            counts[1, band] += magnitudes > 1
    return counts


def _is_in_histogram_gap(magnitudes: NDArray[np.int64]) -> BoolArray:
    """Mark the magnitudes in valleys of their log histogram, found by a black top-hat transform."""
    from scipy.ndimage import grey_closing

    histogram = np.bincount(magnitudes.ravel(), minlength=MAX_DCT_MAGNITUDE + 1)[:MAX_DCT_MAGNITUDE]
    smoothed_histogram = np.convolve(histogram, HISTOGRAM_SMOOTHING_KERNEL, "same")
    log_histogram = np.log(smoothed_histogram + HISTOGRAM_PSEUDOCOUNT)
    gap_depths = grey_closing(log_histogram, size=MAX_HISTOGRAM_GAP_WIDTH) - log_histogram
    # The appended entry is the overflow bin at MAX_DCT_MAGNITUDE, which is never a gap.
    is_gap = np.append(gap_depths > MIN_HISTOGRAM_GAP_LOG_DEPTH, False)
    return is_gap[magnitudes]
