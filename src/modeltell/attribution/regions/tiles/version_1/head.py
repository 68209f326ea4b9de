"""The head of format-1 tile files, which localizes an edit and then classifies its source."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.regions.tiles.version_1.pooling import (
    PooledTileFeatures,
    center_region_means,
)
from modeltell.attribution.regions.tiles.version_1.windows import (
    EditLocalizer,
    TileWindow,
    compute_competing_class_map,
    find_window_above_threshold,
)
from modeltell.encoders.base import EncodedBatch
from modeltell.encoders.image.tiles_version_1 import EncodedTileBatch
from modeltell.numerics.hashing import hash_features
from modeltell.numerics.preprocessing import compute_mean_clipped_z_scores


@dataclass(frozen=True)
class TileHeadVersion1:
    """The sum of two ridge classifiers: one on pooled tile features, one on a crop of the edit.

    The tiles are pooled over the localized edit, or over the entire image if there is none. If the
    references contain no edits, the attribution of a region cannot be validated. The detectors'
    coefficients are then zero, and all outputs are those of entire images.

    Attributes:
        mean: The mean of the references' image means, of shape (feature_count,).
        scale: Their regularized standard deviation.
        jpeg_coef: See `EditLocalizer`.
        texture_coef: See `EditLocalizer`.
        weak_threshold: See `EditLocalizer`.
        strong_threshold: See `EditLocalizer`.
        coef: The tile classifier, of shape (feature_count, score_count).
        intercept: Its intercepts for edits and for entire images, of shape (2, score_count).
        crop_mean: The mean features of the edits' crops, of shape (view_count, channel_count).
        crop_coef: The crop classifier, of shape (view_count, channel_count, class_count).
            `view_count` is 0 if no edit was localized in the references.
    """

    mean: FloatArray
    scale: FloatArray
    jpeg_coef: FloatArray
    texture_coef: FloatArray
    weak_threshold: float
    strong_threshold: float
    coef: FloatArray
    intercept: FloatArray
    crop_mean: FloatArray
    crop_coef: FloatArray

    @property
    def has_edit_detector(self) -> bool:
        return bool(self.texture_coef.any())

    @property
    def localizer(self) -> EditLocalizer:
        return EditLocalizer(
            jpeg_coef=self.jpeg_coef,
            texture_coef=self.texture_coef,
            weak_threshold=self.weak_threshold,
            strong_threshold=self.strong_threshold,
        )

    def predict_outputs(self, encoded_batch: EncodedBatch) -> HeadOutput:
        features = PooledTileFeatures.from_batch(encoded_batch, self.localizer)
        scores = self.compute_scores(features.region_means, features.image_means, features.has_edit)
        scores += [
            self._compute_crop_scores(encoded_batch, index, window)
            for index, window in enumerate(features.edit_windows)
        ]
        return self._build_outputs(scores, features, encoded_batch.input_sizes)

    def compute_embeddings(self, encoded_batch: EncodedBatch) -> FloatArray:
        """Return the standardized region means, projected by feature hashing."""
        region_means = PooledTileFeatures.from_batch(encoded_batch, self.localizer).region_means
        image_count, feature_count = region_means.shape
        standardized = (region_means - self.mean) / self.scale / np.sqrt(feature_count)
        return hash_features(
            standardized, np.arange(feature_count), np.arange(image_count)[:, None], image_count
        )

    def compute_scores(
        self, region_means: FloatArray, image_means: FloatArray, has_edit: BoolArray
    ) -> FloatArray:
        """Return the scores of the tile classifier alone, of shape (image_count, score_count)."""
        centered = center_region_means(region_means, image_means, has_edit, self.mean)
        edit_intercept, image_intercept = self.intercept
        intercepts = np.where(has_edit[:, None], edit_intercept, image_intercept)
        return np.asarray(np.einsum("nd,dk->nk", centered, self.coef) + intercepts)

    def localize_edit(
        self, tile_features: FloatArray, class_count: int
    ) -> tuple[TileWindow | None, FloatArray, int | None]:
        """Localize the edit of one image.

        Without an edit detector, an edit is a window in which a competing class scores higher than
        the image's predicted class.

        Returns:
            The edit window or None, the score map, and the label of the competing class, which is
            None if the head has an edit detector.
        """
        if self.has_edit_detector:
            window, score_map = self.localizer.localize_edit(tile_features)
            return window, score_map, None
        class_scores = (tile_features - self.mean) @ self.coef[:, :class_count]
        score_map, competing_label = compute_competing_class_map(class_scores)
        window = find_window_above_threshold(score_map, self.weak_threshold)
        return window, score_map, competing_label

    def _compute_crop_scores(
        self, batch: EncodedBatch, index: int, window: TileWindow | None
    ) -> FloatArray:
        """Return the crop classifier's scores for one image, padded with zeros to `score_count`."""
        scores = np.zeros(self.coef.shape[1], np.float32)
        if window and len(self.crop_coef):
            assert isinstance(batch, EncodedTileBatch)
            image = batch.samples[index].image
            crop_features = batch.encoder.encode_crop(image, window.inner_box).mean(axis=1)
            class_scores = np.einsum("vd,vdk->k", crop_features - self.crop_mean, self.crop_coef)
            scores[: len(class_scores)] = class_scores
        return scores

    def _build_outputs(
        self, scores: FloatArray, features: PooledTileFeatures, input_sizes: NDArray[np.int64]
    ) -> HeadOutput:
        z_scores = (features.image_means - self.mean) / self.scale
        has_edit = features.has_edit
        return HeadOutput(
            scores=scores,
            input_sizes=input_sizes,
            ood_scores=compute_mean_clipped_z_scores(z_scores),
            # The files' calibration was fitted with this flag as the degradation covariate.
            degradation_scores=has_edit.astype(np.float32),
            has_edit=has_edit,
        )
