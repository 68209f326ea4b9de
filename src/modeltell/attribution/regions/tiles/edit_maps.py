"""Score maps over the grid of tiles, and the regions that they mark."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from modeltell.array_types import BoolArray, FloatArray
from modeltell.attribution.regions.base import Occlusion
from modeltell.attribution.results import ImageRegion
from modeltell.encoders.image.tiles import TILES_PER_SIDE

WHOLE_IMAGE_REGION = ImageRegion(kind="whole", box=(0, 0, 1, 1))
SMOOTHING_SIGMA_TILES = 1.2
# A tile is marked as edited if its score reaches this fraction of the image's highest score.
EDITED_SCORE_FRACTION = 0.3
EDITED_MAP_VALUE = 0.5


def compute_score_maps(tile_features: FloatArray, edit_filters: FloatArray) -> FloatArray:
    """Apply linear filters to each tile, subtract each image's mean response, and smooth.

    Args:
        tile_features: Shape (image_count, tile_count, feature_count).
        edit_filters: Shape (feature_count, filter_count).

    Returns:
        Shape (image_count, TILES_PER_SIDE, TILES_PER_SIDE, filter_count).
    """
    from scipy.ndimage import gaussian_filter

    responses = tile_features.astype(np.float32, copy=False) @ edit_filters
    responses -= responses.mean(axis=1, keepdims=True)
    score_maps = responses.reshape(len(responses), TILES_PER_SIDE, TILES_PER_SIDE, -1)
    return np.asarray(gaussian_filter(score_maps, SMOOTHING_SIGMA_TILES, axes=(1, 2)))


def compute_scan_statistics(tile_features: FloatArray, edit_filters: FloatArray) -> FloatArray:
    """Return the maximum of each score map, of shape (image_count, filter_count)."""
    return np.asarray(compute_score_maps(tile_features, edit_filters).max(axis=(1, 2)))


def build_edit_region(score_map: FloatArray, is_significant: bool) -> ImageRegion:
    """Return the region that a score map of shape (TILES_PER_SIDE, TILES_PER_SIDE) marks.

    Its `map` rescales the scores so that edited tiles have at least `EDITED_MAP_VALUE`. Its `box`
    bounds the connected component of edited tiles that has the highest sum of scores.
    """
    from scipy import ndimage

    peak_score = float(score_map.max())
    if peak_score <= 0:
        return WHOLE_IMAGE_REGION
    edit_map = np.interp(
        score_map / peak_score, (0, EDITED_SCORE_FRACTION, 1), (0, EDITED_MAP_VALUE, 1)
    ).round(2)
    component_labels, _ = ndimage.label(edit_map >= EDITED_MAP_VALUE)
    score_sums = np.bincount(component_labels.ravel(), score_map.ravel())[1:]
    rows, columns = ndimage.find_objects(component_labels)[score_sums.argmax()]
    edges = columns.start, rows.start, columns.stop, rows.stop
    left, top, right, bottom = (edge / TILES_PER_SIDE for edge in edges)
    return ImageRegion(
        kind="edit" if is_significant else "faint",
        box=(left, top, right, bottom),
        map=tuple(map(tuple, edit_map.tolist())),
    )


def compute_visible_tiles(occlusions: Sequence[Occlusion], grid_size: int) -> BoolArray:
    """Mark the tiles whose centers are in no occluded cell. The result has a row per occlusion."""
    tile_centers = np.arange(TILES_PER_SIDE) + 0.5
    cell_indices = (tile_centers * grid_size / TILES_PER_SIDE).astype(int).tolist()
    tile_cells = list(product(cell_indices, repeat=2))
    return np.array([[cell not in cells for cell in tile_cells] for cells in occlusions])
