"""Primal ridge regression for dense matrices with more rows than features.

Each fit solves the normal equations `(X'X + alpha I) W = X'Y` on its own subset of the rows, by
Cholesky factorization.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.utils.parallel import parallel_map
from modeltell.utils.progress import track_progress

ROW_CHUNK_SIZE = 1024
MAX_GRAM_BYTES = 2_400_000_000


def chunk_fits_by_memory(feature_count: int, train_masks: BoolArray) -> list[BoolArray]:
    """Split fits into chunks whose Gram matrices together take about `MAX_GRAM_BYTES` or less.

    Args:
        feature_count: The order of each Gram matrix.
        train_masks: The training rows of each fit, of shape (fit_count, row_count).

    Returns:
        Consecutive slices of `train_masks` along its first axis.
    """
    fit_count = len(train_masks)
    bytes_per_fit = 2 * feature_count**2  # one triangle of a float32 matrix
    chunk_count = math.ceil(fit_count * bytes_per_fit / MAX_GRAM_BYTES)
    return np.array_split(train_masks, min(fit_count, chunk_count))


class NormalEquations:
    """Accumulates and solves the normal equations of several ridge fits on overlapping rows.

    The outer products of rows that belong to the same set of fits are computed once and added to
    all of those fits.

    Attributes:
        feature_count: The number of columns of `X`.
        packed_gram_matrices: One triangle of `X'X + alpha I` per fit, in LAPACK's rectangular full
            packed format.
        right_hand_sides: `X'Y` per fit, of shape (fit_count, feature_count, target_count).
    """

    def __init__(self, fit_count: int, feature_count: int, target_count: int, alpha: float) -> None:
        self.feature_count = feature_count
        self.packed_gram_matrices = np.zeros(
            (fit_count, feature_count * (feature_count + 1) // 2), np.float32
        )
        self.right_hand_sides = np.zeros((fit_count, feature_count, target_count), np.float32)
        self.add_penalty(alpha)

    def add_penalty(self, alpha: float) -> None:
        """Increase the L2 regularization strength of every fit by `alpha`."""
        penalty = np.diag(np.full(self.feature_count, alpha, np.float32))
        self.packed_gram_matrices += lapack.strttf(penalty.T)[0]

    def add_rows(
        self,
        features: FloatArray,
        sqrt_weights: FloatArray,
        targets: FloatArray | None,
        train_masks: BoolArray,
        sign: int = 1,
    ) -> None:
        """Add weighted rows to the equations of the fits that train on them.

        Args:
            features: Shape (row_count, feature_count).
            sqrt_weights: The square root of each row's sample weight.
            targets: Shape (row_count, target_count), or None if all targets are zero.
            train_masks: The training rows of each fit, of shape (fit_count, row_count).
            sign: 1 to add the rows, or -1 to remove rows that were added before.
        """

        def weight_rows(row_indices: IndexArray) -> FloatArray:
            return np.multiply(
                features[row_indices], sqrt_weights[row_indices, None], dtype=np.float32
            )

        gram = np.empty_like(self.packed_gram_matrices[0])
        for fit_indices, row_indices in _group_rows_by_fits(train_masks):
            chunks = np.array_split(row_indices, math.ceil(len(row_indices) / ROW_CHUNK_SIZE))
            weighted_chunks = parallel_map(weight_rows, chunks, thread_count=1)
            gram[:] = 0
            right_hand_side = np.zeros_like(self.right_hand_sides[0])
            for chunk, weighted_rows in zip(chunks, weighted_chunks, strict=True):
                # Symmetric rank-k update: gram += sign * weighted_rows' weighted_rows.
                gram = lapack.ssfrk(
                    self.feature_count, len(chunk), sign, weighted_rows.T, 1, gram, overwrite_c=True
                )
                if targets is not None:
                    weighted_targets = targets[chunk] * (sign * sqrt_weights[chunk, None])
                    right_hand_side += weighted_rows.T @ weighted_targets
            for fit_index in fit_indices:
                self.packed_gram_matrices[fit_index] += gram
                self.right_hand_sides[fit_index] += right_hand_side

    def solve(self) -> list[FloatArray]:
        """Return each fit's coefficients, of shape (feature_count, target_count).

        The equations are left unchanged, so more rows can be added afterwards.

        Raises:
            LinAlgError: If a Gram matrix is not positive definite.
        """
        coefs = []
        fit_indices = range(len(self.packed_gram_matrices))
        for fit_index in track_progress(fit_indices, "Cross-validating", unit="fits"):
            factor, status = lapack.spftrf(self.feature_count, self.packed_gram_matrices[fit_index])
            if status:
                raise np.linalg.LinAlgError("the Gram matrix is not positive definite")
            coef = lapack.spftrs(self.feature_count, factor, self.right_hand_sides[fit_index])[0]
            coefs.append(np.ascontiguousarray(coef))
        return coefs


def _group_rows_by_fits(train_masks: BoolArray) -> Iterator[tuple[IndexArray, IndexArray]]:
    """Yield the fit indices and the row indices of each distinct column of `train_masks`."""
    patterns, pattern_indices = np.unique(train_masks.T, axis=0, return_inverse=True)
    for index in track_progress(range(len(patterns)), "Fitting", unit="steps"):
        yield np.flatnonzero(patterns[index]), np.flatnonzero(pattern_indices.ravel() == index)
