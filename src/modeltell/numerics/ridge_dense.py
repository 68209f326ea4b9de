"""Exact ridge regression on dense matrices, with a refit for each of many holdout sets.

The ridge solvers of this package minimize `||X W - Y||^2 + alpha ||W||^2`, without an intercept.
Unlike scikit-learn's `Ridge`, they share work between the fit on all rows and the refits.

    Matrix   Rows               Method                      Module
    dense    <= features        dual, closed-form refits    ridge_dense
    dense    > features         primal normal equations     normal_equations
    sparse   up to thousands    dual, closed-form refits    ridge_sparse
    sparse   more               block conjugate gradients   ridge_sparse
    sparse   a large corpus     dual coordinate descent     ridge_coordinate_descent
"""

import warnings

import numpy as np
from scipy import linalg

from modeltell.array_types import BoolArray, FloatArray
from modeltell.numerics.normal_equations import NormalEquations, chunk_fits_by_memory
from modeltell.utils.progress import track_progress


def solve_ridge_dense(
    features: FloatArray, targets: FloatArray, alpha: float, holdout_masks: list[BoolArray]
) -> list[FloatArray]:
    """Solve the primal or the dual problem, whichever is smaller.

    Args:
        features: Shape (row_count, feature_count).
        targets: Shape (row_count, target_count).
        alpha: The L2 regularization strength.
        holdout_masks: For each refit, the rows to exclude.

    Returns:
        The coefficients of the fit on all rows, followed by those of each refit. Each has the shape
        (feature_count, target_count).
    """
    row_count, feature_count = features.shape
    if row_count <= feature_count:
        return solve_ridge_dual(features, targets, alpha, holdout_masks)
    coefs = []
    all_train_masks = ~np.array([np.zeros(row_count, bool), *holdout_masks])
    for train_masks in chunk_fits_by_memory(feature_count, all_train_masks):
        equations = NormalEquations(len(train_masks), feature_count, targets.shape[1], alpha)
        equations.add_rows(features, np.ones(row_count, np.float32), targets, train_masks)
        coefs += equations.solve()
    return coefs


def solve_ridge_dual(
    features: FloatArray, targets: FloatArray, alpha: float, holdout_masks: list[BoolArray]
) -> list[FloatArray]:
    """Solve the dual problem, with the arguments and the result of `solve_ridge_dense`.

    A refit equals the fit on all rows after each held-out target is replaced with the refit's
    prediction for it, so one matrix inverse serves all fits.
    """
    inverse, dual_coef, holdout_residuals = solve_kernel_ridge(
        features @ features.T, targets, alpha, holdout_masks
    )
    row_count, fit_count = len(features), 1 + len(holdout_masks)
    target_shifts = np.zeros((row_count, fit_count, targets.shape[1]), dual_coef.dtype)
    for index, holdout_mask in enumerate(holdout_masks):
        target_shifts[holdout_mask, 1 + index] = holdout_residuals[index]
    dual_coefs = np.tile(dual_coef, fit_count) - inverse @ target_shifts.reshape(row_count, -1)
    return list(np.hsplit(features.T @ dual_coefs, fit_count))


def solve_kernel_ridge(
    kernel: FloatArray, targets: FloatArray, alpha: float, holdout_masks: list[BoolArray]
) -> tuple[FloatArray, FloatArray, list[FloatArray]]:
    """Fit kernel ridge regression, and compute its cross-validation residuals in closed form.

    With `G = inv(K + alpha I)` and `A = G Y`, a fit without the rows `H` has the residuals
    `inv(G[H, H]) A[H]` on those rows. This is the block form of the leave-one-out formula.

    Args:
        kernel: `K`, of shape (row_count, row_count). It is overwritten, to save memory.
        targets: `Y`, of shape (row_count, target_count).
        alpha: The L2 regularization strength.
        holdout_masks: The sets `H`.

    Returns:
        `G`, the dual coefficients `A`, and the residuals of each holdout set.
    """
    kernel[np.diag_indices(len(kernel))] += alpha
    with warnings.catch_warnings(action="ignore", category=linalg.LinAlgWarning):
        inverse = linalg.inv(kernel.T, overwrite_a=True, assume_a="pos").T
    dual_coef = inverse @ targets
    holdout_residuals = [
        _solve_cholesky(inverse[np.ix_(mask, mask)], dual_coef[mask])
        for mask in track_progress(holdout_masks, "Cross-validating", unit="fits")
    ]
    return inverse, dual_coef, holdout_residuals


def _solve_cholesky(matrix: FloatArray, right_hand_side: FloatArray) -> FloatArray:
    """Solve a symmetric positive definite system, overwriting `matrix`."""
    factor = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return np.asarray(linalg.cho_solve(factor, right_hand_side, check_finite=False))
