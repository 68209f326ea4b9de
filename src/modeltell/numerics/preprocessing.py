"""Standardization, L2 normalization, softmax and sigmoid."""

import numpy as np

from modeltell.array_types import FloatArray

# This fraction of a typical feature's standard deviation is added to that of every feature.
SCALE_REGULARIZATION = 0.05
MAX_Z_SCORE = 6


def softmax(logits: FloatArray) -> FloatArray:
    """Apply the softmax function along the last axis, without the cost of importing SciPy."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def sigmoid(logits: FloatArray) -> FloatArray:
    """Apply the logistic function, without the cost of importing SciPy."""
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def regularize_scale(stds: FloatArray) -> FloatArray:
    """Add a fraction of the median to `stds`, so that near-constant features are not amplified."""
    return np.asarray(stds + SCALE_REGULARIZATION * np.median(stds) + np.float32(1e-4))


def fit_standardizer(vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the scale of each column.

    The scale is the column's standard deviation plus a fraction of the mean standard deviation.
    """
    stds = vectors.std(axis=0)
    return vectors.mean(axis=0), stds + np.float32(SCALE_REGULARIZATION * stds.mean() + 1e-6)


def compute_mean_clipped_z_scores(z_scores: FloatArray) -> FloatArray:
    """Return the mean of `min(|z|, MAX_Z_SCORE)` over each row, an out-of-distribution score."""
    return np.asarray(np.minimum(abs(z_scores), MAX_Z_SCORE).mean(axis=1))


def compute_row_norms(vectors: FloatArray, epsilon: float) -> FloatArray:
    """Return each row's L2 norm plus `epsilon`, as a divisor of shape (row_count, 1)."""
    return np.asarray(np.linalg.norm(vectors, axis=1, keepdims=True) + epsilon)


def l2_normalize_rows(vectors: FloatArray) -> FloatArray:
    """Scale each row to unit L2 norm. Rows of zeros are unchanged."""
    norms = np.sqrt(np.vecdot(vectors, vectors))[:, None]
    return np.asarray(vectors / np.where(norms > 0, norms, 1))
