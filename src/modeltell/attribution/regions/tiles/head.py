"""The head of `region="tiles"`, which attributes an image and localizes its edit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.reasons import MISMATCH_REASONS, Reason
from modeltell.attribution.regions.tiles.edit_maps import (
    compute_scan_statistics,
    compute_score_maps,
)
from modeltell.attribution.regions.tiles.training import compute_edit_margins, fit_tile_model
from modeltell.attribution.training.training_set import TrainingSet
from modeltell.encoders.base import EncodedBatch, ProcessingDifference
from modeltell.numerics.hashing import hash_features
from modeltell.numerics.preprocessing import compute_mean_clipped_z_scores, regularize_scale

# Without augmented references, no error rate is known for an image that was processed differently.
TILE_MISMATCH_REASONS = MISMATCH_REASONS | {
    ProcessingDifference.REPROCESSED: Reason.IMAGE_REPROCESSED
}


@dataclass(frozen=True)
class TileRidgeHead:
    """A ridge classifier on the mean of all tiles, plus the scan statistic of each editor's filter.

    The mean captures the traces that an editor leaves in the entire image, such as those of its
    autoencoder. The scan statistics capture those that it leaves only in the edited region.

    Attributes:
        mean: The mean of the references' mean features, of shape (feature_count,).
        scale: Their regularized standard deviation.
        coef: Applies to the centered mean features. Shape (feature_count, score_count).
        intercept: Shape (score_count,).
        edit_filters: Per class, the linear detector of its edited tiles, of shape
            (feature_count, class_count). It is zero for a class without known edits.
        scan_weight: The factor with which the scan statistics are added to the class scores.
        edit_threshold: The edit margin above which an edit is significant, or None if there are
            too few unedited references to estimate it.
    """

    mean: FloatArray
    scale: FloatArray
    coef: FloatArray
    intercept: FloatArray
    edit_filters: FloatArray
    scan_weight: float
    edit_threshold: float | None

    @classmethod
    def fit(cls, training_set: TrainingSet) -> tuple[Self, list[HeadOutput]]:
        model = fit_tile_model(training_set)
        head = cls(
            mean=model.image_means.mean(axis=0),
            scale=regularize_scale(model.image_means.std(axis=0)),
            coef=np.ascontiguousarray(model.coef),
            intercept=model.intercept,
            edit_filters=model.edit_filters,
            scan_weight=model.scan_weight,
            edit_threshold=model.edit_threshold,
        )
        return head, [
            head._build_outputs(scores, model.image_means[mask], model.input_sizes[mask])
            for scores, mask in zip(model.holdout_scores, training_set.holdout_masks, strict=True)
        ]

    @property
    def is_editor(self) -> BoolArray:
        """Whether each class has known edits."""
        return np.asarray(self.edit_filters.any(axis=0))

    def predict_outputs(self, encoded_batch: EncodedBatch) -> HeadOutput:
        tile_features = encoded_batch.vectors.astype(np.float32)
        image_means = tile_features.mean(axis=1)
        scores = self.compute_scores(image_means, tile_features)
        outputs = self._build_outputs(scores, image_means, encoded_batch.input_sizes)
        assert encoded_batch.differences is not None
        reasons = [TILE_MISMATCH_REASONS.get(code) for code in encoded_batch.differences]
        return replace(outputs, mismatch_reasons=np.array(reasons, object))

    def compute_scores(self, image_means: FloatArray, tile_features: FloatArray) -> FloatArray:
        """Add the scan statistics of `tile_features` to the classifier's scores of the means."""
        scores = np.einsum("nd,dk->nk", image_means - self.mean, self.coef) + self.intercept
        scan_statistics = compute_scan_statistics(tile_features, self.edit_filters)
        scores[:, : scan_statistics.shape[1]] += np.float32(self.scan_weight) * scan_statistics
        return np.asarray(scores)

    def compute_embeddings(self, encoded_batch: EncodedBatch) -> FloatArray:
        """Return the standardized mean features, projected by feature hashing."""
        z_scores = (encoded_batch.vectors.mean(axis=1, dtype=np.float32) - self.mean) / self.scale
        image_count, feature_count = z_scores.shape
        return hash_features(
            z_scores / np.sqrt(feature_count),
            np.arange(feature_count),
            np.arange(image_count)[:, None],
            image_count,
        )

    def compute_edit_score_map(self, tile_features: FloatArray, label: int) -> FloatArray:
        """Return one image's score map, from the filter of class `label` plus the mean filter."""
        edit_filter = self.edit_filters[:, label] + self.edit_filters[:, self.is_editor].mean(1)
        return compute_score_maps(tile_features[None], edit_filter[:, None])[0, :, :, 0]

    def detect_edits(self, outputs: HeadOutput) -> BoolArray:
        """Mark the images whose edit margin exceeds `edit_threshold`."""
        if self.edit_threshold is None or self.is_editor.all() or not self.is_editor.any():
            return np.zeros(len(outputs), bool)
        return compute_edit_margins(outputs.scores, self.is_editor) > self.edit_threshold

    def _build_outputs(
        self, scores: FloatArray, image_means: FloatArray, input_sizes: NDArray[np.int64]
    ) -> HeadOutput:
        return HeadOutput(
            scores=scores,
            input_sizes=input_sizes,
            ood_scores=compute_mean_clipped_z_scores((image_means - self.mean) / self.scale),
            degradation_scores=np.zeros(len(scores), np.float32),
        )
