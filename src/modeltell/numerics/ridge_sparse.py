"""Dual ridge regression on sparse matrices, with predictions for each of many holdout sets.

The system `(X X' + alpha I) A = Y` is solved directly up to `MAX_DIRECT_SOLVE_ROW_COUNT` rows, and
by block conjugate gradients above that. `ridge_dense` has an overview of all solvers.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from modeltell.array_types import BoolArray, FloatArray
from modeltell.numerics.ridge_dense import solve_kernel_ridge
from modeltell.utils.parallel import THREAD_COUNT, parallel_map
from modeltell.utils.progress import track_progress

MAX_DIRECT_SOLVE_ROW_COUNT = 7000
# A feature that is nonzero in a larger fraction of the rows is multiplied faster as a dense column.
DENSE_FEATURE_MIN_DENSITY = 0.04
DENSE_FEATURE_CHUNK_SIZE = 4096
ROW_CHUNK_SIZE = 256

# Tolerances for the norm of the residual, relative to the norm of the targets.
DEFAULT_TOLERANCE = 0.02
# A small problem averages out little of the solver's error, and is quick to solve accurately.
TIGHT_TOLERANCE = 0.004
# Holdout predictions are used only for calibration, which averages out errors in a large problem.
LOOSE_TOLERANCE = 0.08
LOOSE_TOLERANCE_MIN_TARGET_COUNT = 200_000  # entries of the target matrix
MAX_ITERATION_COUNT = 200
MIN_RELATIVE_EIGENVALUE = 1e-10
TARGET_CHUNK_SIZE = 256
FEATURE_CHUNK_SIZE = 8192
NONZERO_CHUNK_SIZE = 500_000


def solve_ridge_sparse(
    features: Any,
    targets: FloatArray,
    alpha: float,
    holdout_masks: list[BoolArray],
    max_direct_row_count: int | None = None,
) -> tuple[FloatArray, list[FloatArray]]:
    """Fit ridge regression on all rows, and predict each holdout set with a refit that excludes it.

    Args:
        features: A SciPy sparse array of shape (row_count, feature_count).
        targets: Shape (row_count, target_count).
        alpha: The L2 regularization strength.
        holdout_masks: For each refit, the rows to exclude.
        max_direct_row_count: Overrides `MAX_DIRECT_SOLVE_ROW_COUNT`.

    Returns:
        The coefficients, of shape (feature_count, target_count), and each refit's predictions for
        its excluded rows.
    """
    if len(targets) <= (max_direct_row_count or MAX_DIRECT_SOLVE_ROW_COUNT):
        return _solve_direct(features, targets, alpha, holdout_masks)
    return _solve_iterative(features, targets, alpha, holdout_masks)


def _solve_direct(
    features: Any, targets: FloatArray, alpha: float, holdout_masks: list[BoolArray]
) -> tuple[FloatArray, list[FloatArray]]:
    _, dual_coef, holdout_residuals = solve_kernel_ridge(
        _compute_kernel(features), targets, alpha, holdout_masks
    )
    holdout_predictions: list[FloatArray] = [
        targets[mask] - residuals
        for mask, residuals in zip(holdout_masks, holdout_residuals, strict=True)
    ]
    return features.T @ dual_coef, holdout_predictions


def _compute_kernel(features: Any) -> FloatArray:
    """Return `X X'` as a dense float32 matrix, using dense products for the frequent features."""
    row_count = features.shape[0]
    transposed = features.T.tocsr()
    is_frequent = np.diff(transposed.indptr) > DENSE_FEATURE_MIN_DENSITY * row_count
    rare_transposed, frequent_transposed = transposed[~is_frequent], transposed[is_frequent]
    del transposed
    rare_features = rare_transposed.T.tocsr()
    kernel = np.zeros((row_count, row_count), np.float32)

    def fill_rows(start: int) -> None:
        rows = slice(start, start + ROW_CHUNK_SIZE)
        product = rare_features[rows] @ rare_transposed
        product.astype(np.float32, copy=False).toarray(out=kernel[rows])

    list(parallel_map(fill_rows, range(0, row_count, ROW_CHUNK_SIZE)))
    for start in range(0, frequent_transposed.shape[0], DENSE_FEATURE_CHUNK_SIZE):
        dense_chunk = frequent_transposed[start : start + DENSE_FEATURE_CHUNK_SIZE].toarray()
        kernel += dense_chunk.T @ dense_chunk
    return kernel


def _solve_iterative(
    features: Any, targets: FloatArray, alpha: float, holdout_masks: list[BoolArray]
) -> tuple[FloatArray, list[FloatArray]]:
    """Run one solver per fit, in chunks of fits that share each kernel product."""
    feature_chunks = _split_features_by_frequency(features)
    train_masks = [np.ones(len(targets), bool), *(~mask for mask in holdout_masks)]
    fits_per_chunk = max(1, TARGET_CHUNK_SIZE // targets.shape[1])
    predictions: list[FloatArray] = []
    for start in range(0, len(train_masks), fits_per_chunk):
        solvers = [
            BlockConjugateGradient(targets, train_mask, alpha)
            for train_mask in train_masks[start : start + fits_per_chunk]
        ]
        # Idle BLAS threads would busy-wait while the sparse products run.
        with threadpool_limits(1, "blas"):
            iterations = _iterate_solvers(solvers, feature_chunks)
            for _ in track_progress(iterations, "Fitting", unit="steps"):
                pass
        if start == 0:
            coef = features.T @ solvers[0].dual_coef
        predictions += [solver.holdout_predictions for solver in solvers]
    return coef, predictions[1:]


def _split_features_by_frequency(features: Any) -> list[Any]:
    """Split the columns into CSR matrices of features with similar numbers of nonzeros.

    Frequent features get narrow chunks, so that their products stay in the CPU cache.
    """
    by_column = features.tocsc()
    nonzero_counts = np.diff(by_column.indptr)
    order = np.argsort(-nonzero_counts, kind="stable")
    chunk_fractions = np.maximum(nonzero_counts[order] / NONZERO_CHUNK_SIZE, 1 / FEATURE_CHUNK_SIZE)
    chunk_starts = np.flatnonzero(np.diff(np.cumsum(chunk_fractions).astype(int))) + 1
    column_chunks = np.split(order, chunk_starts)
    return list(parallel_map(lambda columns: by_column[:, columns].tocsr(), column_chunks))


def _multiply_by_kernel(feature_chunks: list[Any], vectors: FloatArray) -> FloatArray:
    """Return `X X' @ vectors`, where `feature_chunks` partition the columns of `X`."""

    def compute_partial_sum(thread_index: int) -> FloatArray:
        partial_sum = np.zeros_like(vectors)
        for chunk in feature_chunks[thread_index::THREAD_COUNT]:
            partial_sum += chunk @ (chunk.T @ vectors)
        return partial_sum

    return np.asarray(sum(parallel_map(compute_partial_sum, range(THREAD_COUNT))))


class BlockConjugateGradient:
    """The state of block conjugate gradients for `(K + alpha I) A = Y` on the training rows.

    All target columns share one Krylov subspace. The search directions are orthonormalized in every
    iteration, and linearly dependent ones are dropped (the breakdown-free variant). The caller
    supplies the products with `K`, so that several solvers can share them.

    Attributes:
        dual_coef: `A`, of shape (row_count, target_count), with zeros in the held-out rows.
        predictions: `K A`, for all rows.
        directions: The search directions, of shape (row_count, at most target_count).
    """

    def __init__(self, targets: FloatArray, train_mask: BoolArray, alpha: float) -> None:
        is_full_fit = train_mask.all()
        if targets.size >= LOOSE_TOLERANCE_MIN_TARGET_COUNT:
            tolerance = DEFAULT_TOLERANCE if is_full_fit else LOOSE_TOLERANCE
        else:
            tolerance = TIGHT_TOLERANCE if is_full_fit else DEFAULT_TOLERANCE
        self.train_mask = train_mask
        self.alpha = np.float32(alpha)
        self.residuals = targets * train_mask[:, None]
        self.max_residual_norm = tolerance * float(np.linalg.norm(self.residuals))
        self.dual_coef = np.zeros_like(targets)
        self.predictions = np.zeros_like(targets)
        self.directions = _orthonormalize_columns(self.residuals)

    @property
    def has_converged(self) -> bool:
        return bool(np.linalg.norm(self.residuals) <= self.max_residual_norm)

    @property
    def holdout_predictions(self) -> FloatArray:
        return self.predictions[~self.train_mask]

    def run_iteration(self, kernel_product: FloatArray) -> None:
        """Update the solution and the directions, given `kernel_product = K @ self.directions`."""
        system_product = kernel_product * self.train_mask[:, None] + self.alpha * self.directions
        inverse_curvature = np.linalg.inv(self.directions.T @ system_product)
        step_sizes = inverse_curvature @ (self.directions.T @ self.residuals)
        self.dual_coef += self.directions @ step_sizes
        self.predictions += kernel_product @ step_sizes
        self.residuals -= system_product @ step_sizes
        # Subtracting this projection makes the new directions conjugate to the current ones.
        projection = self.directions @ (inverse_curvature @ (system_product.T @ self.residuals))
        self.directions = _orthonormalize_columns(self.residuals - projection)


def _iterate_solvers(
    solvers: list[BlockConjugateGradient], feature_chunks: list[Any]
) -> Iterator[int]:
    """Advance the unconverged solvers with one shared kernel product, and yield each iteration."""
    for iteration in range(MAX_ITERATION_COUNT):
        active_solvers = [solver for solver in solvers if not solver.has_converged]
        if not active_solvers:
            return
        product = _multiply_by_kernel(
            feature_chunks, np.hstack([solver.directions for solver in active_solvers])
        )
        column_ends = np.cumsum([solver.directions.shape[1] for solver in active_solvers])
        kernel_products = np.hsplit(product, column_ends[:-1])
        for solver, kernel_product in zip(active_solvers, kernel_products, strict=True):
            solver.run_iteration(kernel_product)
        yield iteration


def _orthonormalize_columns(vectors: FloatArray) -> FloatArray:
    """Return an orthonormal float32 basis of the numerical column space of `vectors`."""
    vectors = vectors.astype(np.float64)
    eigenvalues, eigenvectors = np.linalg.eigh(vectors.T @ vectors)
    is_nonzero = eigenvalues > MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
    basis = vectors @ (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]))
    return np.asarray(basis, np.float32)
