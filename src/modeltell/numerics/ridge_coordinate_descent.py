"""Sparse ridge regression by dual block coordinate descent with Nyström preconditioning.

The solver approximates the solution of `(X X' + diag(alphas)) A = Y`, and keeps `W = X' A` up to
date. Conjugate gradients need more iterations as the number of rows grows, whereas a few epochs
over random blocks of rows reach a similar accuracy for any number of rows. The matrix is stored
only once, at two bytes per nonzero. `ridge_dense` has an overview of all solvers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.utils.parallel import THREAD_COUNT, parallel_map
from modeltell.utils.progress import track_progress

BLOCK_ROW_COUNT = 2048
NYSTROM_RANK = 32
MIN_RELATIVE_EIGENVALUE = 1e-4
EPOCH_COUNT = 4
# The step size decays linearly to zero over the last epochs, so that the last blocks do not bias
# the solution.
STEP_DECAY_EPOCH_COUNT = 2
TARGET_CHUNK_SIZE = 160
FEATURE_CHUNK_SIZE = 8192  # so that the coefficients of a chunk stay in the CPU cache


class FeatureChunk(NamedTuple):
    """A subset of the columns of a row block.

    Attributes:
        feature_indices: The indices of the columns.
        transposed: A CSR array of shape (len(feature_indices), block_row_count).
    """

    feature_indices: NDArray[np.int32]
    transposed: Any


@dataclass(frozen=True)
class _PackedFeatureChunk:
    """The sparsity pattern of a `FeatureChunk`, whose nonzeros are `row_scale * feature_scale`.

    Attributes:
        feature_indices: The indices of the columns.
        nonzero_counts: The number of nonzeros in each column.
        nonzero_rows: The row of each nonzero within the block, ordered by column.
        row_scales: One factor per row of the block.
    """

    feature_indices: NDArray[np.int32]
    nonzero_counts: NDArray[np.uint16]
    nonzero_rows: NDArray[np.uint16]
    row_scales: FloatArray

    def unpack(self, feature_scales: FloatArray) -> FeatureChunk:
        values = np.repeat(feature_scales.take(self.feature_indices), self.nonzero_counts)
        values *= self.row_scales.take(self.nonzero_rows)
        index_pointers = np.insert(np.cumsum(self.nonzero_counts, dtype=np.int32), 0, 0)
        transposed = sparse.csr_array(
            (values, self.nonzero_rows.astype(np.int32), index_pointers),
            shape=(len(self.feature_indices), len(self.row_scales)),
        )
        return FeatureChunk(self.feature_indices, transposed)


@dataclass(frozen=True)
class SparseRowBlock:
    """A block `B` of rows of `X` in packed form, with the approximation `B B' ~ U U' + diag(d)`.

    Attributes:
        row_indices: The indices of the block's rows in `X`.
        packed_chunks: The columns that have nonzeros in the block.
        feature_scales: One factor per column of `X`.
        nystrom_factors: `U`, of shape (block_row_count, at most NYSTROM_RANK).
        residual_diagonal: `d`, the diagonal of `B B' - U U'`, clipped at zero.
    """

    row_indices: IndexArray
    packed_chunks: list[_PackedFeatureChunk]
    feature_scales: FloatArray
    nystrom_factors: FloatArray
    residual_diagonal: FloatArray

    @classmethod
    def from_sparse_rows(
        cls,
        row_indices: IndexArray,
        unscaled_rows: Any,
        feature_scales: FloatArray,
        column_bounds: IndexArray,
    ) -> SparseRowBlock:
        """Pack the block `unscaled_rows * feature_scales`, and approximate its kernel matrix.

        Args:
            row_indices: The indices of the rows in `X`. There must be fewer than 65,536.
            unscaled_rows: A SciPy sparse array of shape (len(row_indices), feature_count).
            feature_scales: Shape (feature_count,).
            column_bounds: Column indices that split the columns into ranges. Within each range, all
                nonzeros of a row of `unscaled_rows` must be equal.
        """
        packed_chunks = _pack_feature_chunks(unscaled_rows, column_bounds)
        nystrom_factors, residual_diagonal = _compute_nystrom_approximation(
            [chunk.unpack(feature_scales).transposed for chunk in packed_chunks], len(row_indices)
        )
        return cls(
            row_indices=row_indices,
            packed_chunks=packed_chunks,
            feature_scales=feature_scales,
            nystrom_factors=nystrom_factors,
            residual_diagonal=residual_diagonal,
        )

    def unpack_chunks(self) -> list[FeatureChunk]:
        return [chunk.unpack(self.feature_scales) for chunk in self.packed_chunks]


def _pack_feature_chunks(
    unscaled_rows: Any, column_bounds: IndexArray
) -> list[_PackedFeatureChunk]:
    """Split the non-empty columns every `FEATURE_CHUNK_SIZE` columns and at `column_bounds`."""
    transposed = unscaled_rows.T.tocsr()
    nonzero_counts = np.diff(transposed.indptr)
    used_features = np.flatnonzero(nonzero_counts).astype(np.int32)
    split_points = np.r_[
        0 : len(used_features) : FEATURE_CHUNK_SIZE, np.searchsorted(used_features, column_bounds)
    ]
    packed_chunks = []
    for start, end in pairwise(np.union1d(split_points, len(used_features))):
        feature_indices = used_features[start:end]
        nonzeros = slice(
            transposed.indptr[feature_indices[0]], transposed.indptr[feature_indices[-1] + 1]
        )
        nonzero_rows = transposed.indices[nonzeros]
        row_scales = np.zeros(unscaled_rows.shape[0], np.float32)
        row_scales[nonzero_rows] = transposed.data[nonzeros]
        packed_chunks.append(
            _PackedFeatureChunk(
                feature_indices=feature_indices,
                nonzero_counts=nonzero_counts[feature_indices].astype(np.uint16),
                nonzero_rows=nonzero_rows.astype(np.uint16),
                row_scales=row_scales,
            )
        )
    return packed_chunks


def _compute_nystrom_approximation(
    transposed_chunks: list[Any], row_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return `U` and `d` of the randomized Nyström approximation `K ~ U U' + diag(d)`.

    `U U' = K Q pinv(Q' K Q) Q' K`, where `Q` is an orthonormal basis of `K` times a Gaussian
    matrix, and `K` is the sum of `chunk' chunk` over `transposed_chunks`.
    """

    def multiply_by_kernel(vectors: FloatArray) -> FloatArray:
        return np.asarray(sum(chunk.T @ (chunk @ vectors) for chunk in transposed_chunks))

    test_matrix = np.random.default_rng(0).standard_normal((row_count, NYSTROM_RANK), np.float32)
    basis = np.linalg.qr(multiply_by_kernel(test_matrix))[0]
    sketch = multiply_by_kernel(basis)
    eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ sketch)
    is_nonzero = eigenvalues > MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
    factors = sketch @ (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]))
    kernel_diagonal = sum(
        np.bincount(chunk.indices, chunk.data**2, minlength=row_count)
        for chunk in transposed_chunks
    )
    return factors, np.maximum(kernel_diagonal - np.vecdot(factors, factors), 0, dtype=np.float32)


def _multiply_block(chunks: list[FeatureChunk], coef: FloatArray) -> FloatArray:
    """Return `B @ coef` for the row block `B` that consists of `chunks`."""
    return np.asarray(
        sum(chunk.transposed.T @ coef.take(chunk.feature_indices, axis=0) for chunk in chunks)
    )


def to_linear_operator(blocks: Sequence[SparseRowBlock]) -> Any:
    """Return `X` as a SciPy `LinearOperator` that unpacks only a few blocks at a time."""
    row_count = sum(len(block.row_indices) for block in blocks)
    feature_count = len(blocks[0].feature_scales)

    def multiply_matrix(coef: FloatArray) -> FloatArray:
        product = np.empty((row_count, *coef.shape[1:]), np.float32)
        block_products = parallel_map(
            lambda block: _multiply_block(block.unpack_chunks(), coef), blocks
        )
        for block, block_product in zip(blocks, block_products, strict=True):
            product[block.row_indices] = block_product
        return product

    def multiply_transpose(dual_coef: FloatArray) -> FloatArray:
        def multiply_chunks(block: SparseRowBlock) -> list[tuple[NDArray[np.int32], FloatArray]]:
            return [
                (chunk.feature_indices, chunk.transposed @ dual_coef[block.row_indices])
                for chunk in block.unpack_chunks()
            ]

        product = np.zeros((feature_count, *dual_coef.shape[1:]), np.float32)
        chunk_products = chain.from_iterable(parallel_map(multiply_chunks, blocks))
        for feature_indices, chunk_product in chunk_products:
            product[feature_indices] += chunk_product
        return product

    return LinearOperator(
        shape=(row_count, feature_count),
        matvec=multiply_matrix,
        rmatvec=multiply_transpose,
        matmat=multiply_matrix,
        rmatmat=multiply_transpose,
        dtype=np.float32,
    )


def solve_ridge_coordinate_descent(
    blocks: Sequence[SparseRowBlock],
    targets: FloatArray,
    alphas: FloatArray,
    holdout_masks: list[BoolArray],
    hinge_columns: Sequence[int] = (),
) -> tuple[FloatArray, list[FloatArray]]:
    """Fit ridge regression on all rows, and predict each holdout set with a refit that excludes it.

    Args:
        blocks: A random partition of the rows.
        targets: Shape (row_count, target_count).
        alphas: For each row, the L2 regularization strength divided by the row's sample weight.
        holdout_masks: For each refit, the rows to exclude.
        hinge_columns: The columns of 0/1 targets that get the squared hinge loss, under which a
            prediction above 1 for a target of 1, or below 0 for a target of 0, costs nothing.

    Returns:
        The coefficients, of shape (feature_count, target_count), and each refit's predictions for
        its excluded rows.
    """
    feature_count, target_count = len(blocks[0].feature_scales), targets.shape[1]
    excluded_masks = [np.zeros(len(targets), bool), *holdout_masks]  # fit 0 uses all rows
    # A problem is a (fit index, target index) pair. The target of a held-out class is zero on all
    # training rows, so its solution is zero and it is skipped.
    problems = np.argwhere([targets.any(axis=0, where=~mask[:, None]) for mask in excluded_masks])
    coef = np.zeros((feature_count, target_count), np.float32)
    predictions = [np.zeros((mask.sum(), target_count), np.float32) for mask in excluded_masks]

    for problem_chunk in np.array_split(problems, math.ceil(len(problems) / TARGET_CHUNK_SIZE)):
        problems_by_thread = np.array_split(problem_chunk, min(THREAD_COUNT, len(problem_chunk)))
        solvers = [
            DualCoordinateDescent(
                thread_problems, feature_count, targets, alphas, excluded_masks, hinge_columns
            )
            for thread_problems in problems_by_thread
        ]
        _run_epochs(solvers, blocks)
        for thread_problems in problems_by_thread:
            solver_coef = solvers.pop(0).coef  # Popping frees the solver's other arrays.
            scores = to_linear_operator(blocks) @ solver_coef
            for column, (fit_index, target_index) in enumerate(thread_problems):
                predictions[fit_index][:, target_index] = scores[excluded_masks[fit_index], column]
            is_full_fit = thread_problems[:, 0] == 0
            coef[:, thread_problems[is_full_fit, 1]] = solver_coef[:, is_full_fit]
    return coef, predictions[1:]


def _run_epochs(solvers: list[DualCoordinateDescent], blocks: Sequence[SparseRowBlock]) -> None:
    """Run all epochs. The solvers run in parallel threads, and share each unpacked block."""
    rng = np.random.default_rng(0)
    schedule = [blocks[index] for _ in range(EPOCH_COUNT) for index in rng.permutation(len(blocks))]
    remaining_step_counts = np.arange(len(schedule), 0, -1)
    step_scales = np.minimum(remaining_step_counts / (STEP_DECAY_EPOCH_COUNT * len(blocks)), 1)
    unpacked_blocks = parallel_map(SparseRowBlock.unpack_chunks, schedule, thread_count=1)
    for block, chunks, step_scale in zip(
        track_progress(schedule, "Fitting", unit="steps"),
        unpacked_blocks,
        step_scales.tolist(),
        strict=True,
    ):
        update_solver = partial(
            DualCoordinateDescent.update_block, block=block, chunks=chunks, step_scale=step_scale
        )
        list(parallel_map(update_solver, solvers))


class DualCoordinateDescent:
    """The state of several independent single-target problems, with one column for each.

    Args:
        problems: One (fit index, target index) row per problem.
        feature_count: The number of columns of `X`.
        targets: Shape (row_count, target_count).
        alphas: The regularization strength of each row.
        excluded_masks: For each fit index, the rows to exclude.
        hinge_columns: The targets that have the squared hinge loss.

    Attributes:
        dual_coef: `A`, of shape (row_count, problem_count).
        coef: `X' A`, of shape (feature_count, problem_count).
    """

    def __init__(
        self,
        problems: IndexArray,
        feature_count: int,
        targets: FloatArray,
        alphas: FloatArray,
        excluded_masks: list[BoolArray],
        hinge_columns: Sequence[int] = (),
    ) -> None:
        self.fit_indices, self.target_indices = problems.T
        self.is_hinge = np.isin(self.target_indices, hinge_columns)
        self.targets = targets
        self.alphas = alphas
        self.excluded_masks = excluded_masks
        self.dual_coef = np.zeros((len(targets), len(problems)), np.float32)
        self.coef = np.zeros((feature_count, len(problems)), np.float32)
        self._direction_buffer = np.empty_like(self.coef)

    def update_block(
        self, block: SparseRowBlock, chunks: list[FeatureChunk], step_scale: float
    ) -> None:
        """Take one preconditioned gradient step in the dual variables of `block`.

        The step size is `step_scale` times that of an exact line search. `chunks` is the result of
        `block.unpack_chunks()`.
        """
        rows = block.row_indices
        alphas = self.alphas[rows, None]
        residuals = self.targets[rows][:, self.target_indices] - _multiply_block(chunks, self.coef)
        residuals -= alphas * self.dual_coef[rows]
        if self.is_hinge.any():
            # The dual variable of a row beyond its margin is driven to zero, and no further.
            signs = 2 * self.targets[rows][:, self.target_indices[self.is_hinge]] - 1
            diagonal = block.residual_diagonal[:, None] + alphas
            limits = -diagonal * signs * self.dual_coef[rows][:, self.is_hinge]
            residuals[:, self.is_hinge] = signs * np.maximum(
                signs * residuals[:, self.is_hinge], limits
            )
        dual_direction = self._precondition_residuals(block, residuals, alphas)

        curvature = (alphas * dual_direction**2).sum(axis=0)
        chunk_ends = np.cumsum([len(chunk.feature_indices) for chunk in chunks])
        primal_directions = np.split(self._direction_buffer, chunk_ends)[:-1]
        for chunk, primal_direction in zip(chunks, primal_directions, strict=True):
            primal_direction[:] = chunk.transposed @ dual_direction
            curvature += np.einsum("ij,ij->j", primal_direction, primal_direction)
        slope = (dual_direction * residuals).sum(axis=0)
        step_sizes = step_scale * slope / np.maximum(curvature, 1e-30)

        self.dual_coef[rows] += dual_direction * step_sizes
        for chunk, primal_direction in zip(chunks, primal_directions, strict=True):
            updated_coef = primal_direction * step_sizes
            updated_coef += self.coef.take(chunk.feature_indices, axis=0)
            self.coef[chunk.feature_indices] = updated_coef

    def _precondition_residuals(
        self, block: SparseRowBlock, residuals: FloatArray, alphas: FloatArray
    ) -> FloatArray:
        """Apply `inv(U U' + diag(d + alphas))` on each fit's rows, by the Woodbury identity.

        The result is zero in the rows that a fit excludes.
        """
        direction = np.empty(residuals.shape, np.float32)
        identity = np.eye(block.nystrom_factors.shape[1], dtype=np.float32)
        for fit_index in np.unique(self.fit_indices):
            columns = self.fit_indices == fit_index
            train_mask = ~self.excluded_masks[fit_index][block.row_indices, None]
            inverse_diagonal = train_mask / (block.residual_diagonal[:, None] + alphas)
            scaled_factors = block.nystrom_factors * inverse_diagonal
            capacitance = block.nystrom_factors.T @ scaled_factors + identity
            correction = np.linalg.solve(capacitance, scaled_factors.T @ residuals[:, columns])
            direction[:, columns] = (
                residuals[:, columns] * inverse_diagonal - scaled_factors @ correction
            )
        return direction
