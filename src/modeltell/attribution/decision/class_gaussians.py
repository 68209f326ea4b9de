"""Class-conditional Gaussians over a head's outputs, for Mahalanobis scoring of unknown classes.

The Gaussians model score features: the class scores, any auxiliary scores, and the
out-of-distribution (OOD) score, in that order. All classes share one whitening transform, and each
class has a diagonal covariance in the whitened space. The target score of a class is the head's
score for that class.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from modeltell.array_types import FloatArray, IndexArray
from modeltell.attribution.decision.calibration import compute_shrunk_class_means
from modeltell.attribution.predictions import HeadOutput, OutOfFoldPredictions

# The weights of the priors, as numbers of pseudo-observations. That of the means is negligible
# unless a class has no samples.
MEAN_PRIOR_SAMPLE_COUNT = 0.01
VARIANCE_PRIOR_SAMPLE_COUNT = 20
MIN_CORRELATION_SHRINKAGE = 0.03

# The inlier features saturate at these values, so that none of them can outweigh the others.
MAX_TARGET_Z_SCORE = 3
MIN_MAHALANOBIS_DISTANCE = 0.3
MIN_ERROR_PROBABILITY = 1e-3


@dataclass(frozen=True)
class ClassGaussians:
    """One Gaussian per class over the score features.

    The methods take `features` of shape (row_count, feature_count), or one vector for all rows, and
    `labels` with the class to compare each row with.

    Attributes:
        means: Shape (class_count, feature_count).
        whitening_matrix: Whitens the pooled residuals. Shape (feature_count, feature_count).
        stds: The standard deviations of each class after whitening, in the shape of `means`.
        target_score_stds: The standard deviation of each class's target score, without whitening.
        class_counts: The number of references in each class, and at least 1.
    """

    means: FloatArray
    whitening_matrix: FloatArray
    stds: FloatArray
    target_score_stds: FloatArray
    class_counts: FloatArray

    @classmethod
    def fit(cls, predictions: OutOfFoldPredictions) -> ClassGaussians:
        """Estimate the Gaussians, shrinking each class's variances toward the pooled variances."""
        labels = predictions.labels
        features = stack_score_features(predictions.outputs)
        means = compute_shrunk_class_means(features, predictions, MEAN_PRIOR_SAMPLE_COUNT)
        residuals = features - means[labels]
        degrees_of_freedom = max(len(labels) - predictions.class_count, 1)
        whitening_matrix = _fit_zca_whitening(residuals, degrees_of_freedom)
        membership = np.eye(predictions.class_count)[labels].T
        class_counts = membership.sum(axis=1)

        def compute_shrunk_stds(class_residuals: FloatArray) -> FloatArray:
            squares = class_residuals**2
            prior_sums = VARIANCE_PRIOR_SAMPLE_COUNT * squares.sum(axis=0) / degrees_of_freedom
            effective_counts = class_counts[:, None] + VARIANCE_PRIOR_SAMPLE_COUNT
            variances = (membership @ squares + prior_sums) / effective_counts
            return np.asarray(np.sqrt(variances + 1e-8))

        target_residuals = residuals[np.arange(len(labels)), labels, None]
        return cls(
            means=means,
            whitening_matrix=whitening_matrix,
            stds=compute_shrunk_stds(residuals @ whitening_matrix),
            target_score_stds=compute_shrunk_stds(target_residuals)[:, 0],
            class_counts=np.maximum(class_counts, 1),
        )

    def standardize_residuals(self, features: FloatArray, labels: IndexArray) -> FloatArray:
        """Return `(features - means[labels]) @ whitening_matrix / stds[labels]`."""
        whitened = np.einsum("...j,jk->...k", features - self.means[labels], self.whitening_matrix)
        return np.asarray(whitened / self.stds[labels])

    def compute_target_z_scores(self, features: FloatArray, labels: IndexArray) -> FloatArray:
        """Return the z-score of each row's target score among the references of its class."""
        features = np.broadcast_to(features, self.means[labels].shape)
        target_scores = features[np.arange(len(labels)), labels]
        target_residuals = target_scores - self.means[labels, labels]
        return np.asarray(target_residuals / self.target_score_stds[labels])

    def compute_mahalanobis(self, features: FloatArray, labels: IndexArray) -> FloatArray:
        """Return a one-sided squared Mahalanobis distance, divided by the number of features.

        Samples whose prompts occur among the references score better than held-out references do,
        which must not count as a deviation. The distance is therefore measured to the line segment
        from the class mean to the point with one-hot class scores, and an OOD score below the class
        mean is raised to that mean.
        """
        means, class_count = self.means[labels], len(self.means)
        features = np.broadcast_to(features, means.shape).copy()
        features[:, -1] = np.maximum(features[:, -1], means[:, -1])
        ideal_features = means.copy()
        ideal_features[:, :class_count] = np.arange(class_count) == labels[:, None]
        residuals = self.standardize_residuals(features, labels)
        segments = self.standardize_residuals(ideal_features, labels)
        projections = np.vecdot(residuals, segments) / (np.vecdot(segments, segments) + 1e-9)
        nearest_points = np.clip(projections, 0, 1)[:, None] * segments
        return np.asarray(((residuals - nearest_points) ** 2).mean(axis=1))

    def compute_inlier_features(self, outputs: HeadOutput, probabilities: FloatArray) -> FloatArray:
        """Return four features that are higher for samples of known classes than of unknown ones.

        Returns:
            An array of shape (sample_count, 4), relative to each sample's predicted class. The
            columns are the target z-score, the negative log Mahalanobis distance, half the negative
            log probability of an error, and `-max(standardized OOD score, 0)`.
        """
        labels = probabilities.argmax(axis=1)
        features = stack_score_features(outputs)
        z_scores = self.compute_target_z_scores(features, labels)
        distances = self.compute_mahalanobis(features, labels)
        error_probabilities = 1 - probabilities.max(axis=1)
        ood_residuals = self.standardize_residuals(features, labels)[:, -1]
        return np.column_stack(
            [
                np.minimum(z_scores, MAX_TARGET_Z_SCORE),
                -np.log(np.maximum(distances, MIN_MAHALANOBIS_DISTANCE)),
                -np.log(np.maximum(error_probabilities, MIN_ERROR_PROBABILITY)) / 2,
                -np.maximum(ood_residuals, 0),
            ]
        )


def stack_score_features(outputs: HeadOutput) -> FloatArray:
    """Return the scores with the OOD score as an additional last column, in float64."""
    return np.column_stack([outputs.scores, outputs.ood_scores]).astype(np.float64)


def _fit_zca_whitening(residuals: FloatArray, degrees_of_freedom: int) -> FloatArray:
    """Return the ZCA-cor whitening matrix `diag(1 / stds) R^(-1/2)` of `residuals`.

    `R` is the correlation matrix, shrunk toward the identity by a weight that grows with the number
    of features per sample.
    """
    sample_count, feature_count = residuals.shape
    stds = np.sqrt((residuals**2).sum(axis=0) / degrees_of_freedom) + 1e-4
    # With one array as both operands, NumPy would call a BLAS routine that rounds differently.
    correlation = (residuals / stds).T @ (residuals / stds) / degrees_of_freedom
    shrinkage = min(1, MIN_CORRELATION_SHRINKAGE + 2 * feature_count / sample_count)
    eigenvalues, eigenvectors = np.linalg.eigh(
        (1 - shrinkage) * correlation + shrinkage * np.eye(feature_count)
    )
    return np.asarray((eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T / stds[:, None])
