"""Weighted average pooling of tile features, over an edit window or an entire image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modeltell.array_types import BoolArray, FloatArray
from modeltell.attribution.regions.tiles.version_1.windows import EditLocalizer, TileWindow
from modeltell.encoders.base import EncodedBatch
from modeltell.encoders.image.tiles import TILES_PER_SIDE

# An edit window also contains unedited pixels, so this fraction of the image's mean is subtracted.
BACKGROUND_SUBTRACTION_WEIGHT = 0.3


@dataclass(frozen=True)
class PooledTileFeatures:
    """The pooled features of several images, with one row per image.

    Attributes:
        image_means: The mean of all tiles, of shape (image_count, feature_count).
        region_means: The mean of the tiles in the edit window, or of all tiles if there is none.
        edit_windows: The localized edit of each image, or None.
    """

    image_means: FloatArray
    region_means: FloatArray
    edit_windows: Sequence[TileWindow | None]

    @classmethod
    def from_tiles(
        cls, tile_features: FloatArray, edit_windows: Sequence[TileWindow | None]
    ) -> PooledTileFeatures:
        """Pool `tile_features`, of shape (image_count, tile_count, feature_count)."""
        image_means, region_means = [], []
        for image_tiles, window in zip(tile_features, edit_windows, strict=True):
            image_mean = pool_tiles(image_tiles, None)
            image_means.append(image_mean)
            region_means.append(pool_tiles(image_tiles, window) if window else image_mean)
        return cls(np.array(image_means), np.array(region_means), edit_windows)

    @classmethod
    def from_batch(cls, batch: EncodedBatch, localizer: EditLocalizer) -> PooledTileFeatures:
        """Localize the edit of each image in `batch`, and pool its tiles."""
        tile_features = batch.vectors.astype(np.float32)
        edit_windows = [localizer.localize_edit(image_tiles)[0] for image_tiles in tile_features]
        return cls.from_tiles(tile_features, edit_windows)

    @property
    def has_edit(self) -> BoolArray:
        return np.array([window is not None for window in self.edit_windows], bool)


def get_pooling_weights(window: TileWindow | None) -> FloatArray:
    """Return the tile weights of `window`, or uniform weights if it is None."""
    if window:
        return window.tile_weights
    return np.full(TILES_PER_SIDE**2, 1 / TILES_PER_SIDE**2, np.float32)


def pool_tiles(tile_features: FloatArray, window: TileWindow | None) -> FloatArray:
    """Return the weighted mean of one image's tiles in `window`, or the mean of all if None."""
    weights = get_pooling_weights(window)
    is_pooled = weights > 0
    return np.asarray(weights[is_pooled] @ tile_features[is_pooled].astype(np.float32, copy=False))


def center_region_means(
    region_means: FloatArray, image_means: FloatArray, has_edit: BoolArray, mean: FloatArray
) -> FloatArray:
    """Subtract `mean` from every region, and part of the centered image mean from each edit."""
    background = BACKGROUND_SUBTRACTION_WEIGHT * (image_means - mean)
    return np.asarray(region_means - mean - has_edit[:, None] * background)
