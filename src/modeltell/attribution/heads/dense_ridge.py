"""Ridge classification on the dense vectors of a custom encoder."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import FloatArray
from modeltell.attribution.heads.logistic import stack_pooled_vectors
from modeltell.attribution.heads.per_prompt_ridge import PerPromptRidgeMixin
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.training.training_set import TrainingSet
from modeltell.encoders.base import EncodedBatch
from modeltell.numerics.hashing import HASHED_FEATURE_COUNT, hash_features
from modeltell.numerics.preprocessing import compute_mean_clipped_z_scores, regularize_scale

ALPHA_GRID = (0.03, 0.3, 3.0, 30.0)  # for rows with a norm of about 1


@dataclass(frozen=True)
class DenseRidgeHead(PerPromptRidgeMixin):
    """Class-balanced ridge regression on standardized features, with one-hot targets.

    Nothing is known about the features, so the penalty is selected from `ALPHA_GRID` by the squared
    error on the first holdout set.

    Attributes:
        mean: The references' mean, of shape (feature_count,).
        scale: Their regularized standard deviation, of shape (feature_count,).
        coef: The weights, of shape (feature_count, score_count).
        intercept: The biases, of shape (score_count,).
    """

    mean: FloatArray
    scale: FloatArray
    coef: FloatArray
    intercept: FloatArray

    @classmethod
    def fit(cls, training_set: TrainingSet) -> tuple[Self, list[HeadOutput]]:
        vectors, input_sizes = stack_pooled_vectors(training_set.batches)
        references = vectors[: training_set.reference_count]
        mean, scale = references.mean(axis=0), _compute_scale(references)
        norm = np.sqrt(len(mean), dtype=np.float32)
        rows = np.column_stack([(vectors - mean) / (scale * norm), np.ones_like(vectors[:, 0])])
        heads = [
            cls(mean=mean, scale=scale, coef=coef[:-1] / norm, intercept=coef[-1].copy())
            for coef in _fit_regressions(training_set, rows)
        ]
        return heads[0], [
            head._predict_vectors(vectors[mask], input_sizes[mask])
            for head, mask in zip(heads[1:], training_set.holdout_masks, strict=True)
        ]

    def predict_outputs(self, encoded_batch: EncodedBatch) -> HeadOutput:
        return self._predict_vectors(encoded_batch.vectors[:, 0], encoded_batch.input_sizes)

    def compute_embeddings(self, encoded_batch: EncodedBatch) -> FloatArray:
        """Return the standardized features. Many features are reduced by feature hashing."""
        z_scores = np.asarray((encoded_batch.vectors[:, 0] - self.mean) / self.scale)
        row_count, feature_count = z_scores.shape
        if feature_count <= HASHED_FEATURE_COUNT:
            return z_scores
        return hash_features(
            z_scores, np.arange(feature_count), np.arange(row_count)[:, None], row_count
        )

    def _predict_vectors(self, vectors: FloatArray, input_sizes: NDArray[np.int64]) -> HeadOutput:
        z_scores = (vectors - self.mean) / self.scale
        ood_scores = compute_mean_clipped_z_scores(z_scores)
        return HeadOutput(
            scores=np.einsum("nd,dk->nk", z_scores, self.coef) + self.intercept,
            input_sizes=input_sizes,
            ood_scores=ood_scores,
            degradation_scores=np.zeros_like(ood_scores),
        )


def _compute_scale(vectors: FloatArray) -> FloatArray:
    """Return regularized standard deviations, which do not depend on the unit of the features."""
    stds = vectors.std(axis=0)
    unit = np.median(stds[stds > 0]) if stds.any() else np.float32(1)
    return np.asarray(np.where(stds > 0, regularize_scale(stds / unit), 1) * unit, np.float32)


def _fit_regressions(training_set: TrainingSet, rows: FloatArray) -> list[FloatArray]:
    """Return the weights of the fit on all `rows`, and of the fit without each holdout set."""
    from modeltell.numerics.ridge_dense import solve_ridge_dense

    # Scores are linear in the features, so more scores than features would be redundant.
    class_count = training_set.class_count
    auxiliary_count = min(training_set.auxiliary_target_count, max(0, rows.shape[1] - class_count))
    training_set = replace(training_set, auxiliary_target_count=auxiliary_count)
    weights = training_set.sqrt_sample_weights[:, None]
    targets = training_set.build_regression_targets(rows) * weights
    rows = rows * weights

    def compute_holdout_error(alpha: float) -> float:
        mask, one_hot = training_set.holdout_masks[0], targets[:, :class_count]
        (coef,) = solve_ridge_dense(rows[~mask], one_hot[~mask], alpha, [])
        return float(np.square(rows[mask] @ coef - one_hot[mask]).sum())

    alpha = min(ALPHA_GRID, key=compute_holdout_error)
    return solve_ridge_dense(rows, targets, alpha, training_set.holdout_masks)
