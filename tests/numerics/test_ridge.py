"""The ridge solvers against scikit-learn's `Ridge`, refitted without each holdout set."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge

from modeltell.numerics import ridge_sparse
from modeltell.numerics.ridge_dense import solve_ridge_dense

ALPHA = 0.5
PROBLEM_STRATEGIES = {
    "seed": st.integers(0, 1000),
    "row_count": st.integers(8, 40),
    "feature_count": st.integers(2, 40),
}


def make_ridge_problem(seed, row_count, feature_count):
    """Return features, one-hot targets, and holdout masks for random rows and for one class."""
    rng = np.random.default_rng(seed)
    shape = row_count, feature_count
    features = (rng.normal(size=shape) * (rng.random(shape) < 0.4)) / 3
    labels = np.arange(row_count) % 3
    holdout_masks = [rng.permutation(row_count) < 4, labels == 1]
    return features.astype(np.float32), np.eye(3, dtype=np.float32)[labels], holdout_masks


def fit_sklearn_coef(features, targets):
    return Ridge(ALPHA, fit_intercept=False).fit(features, targets).coef_.T


@given(**PROBLEM_STRATEGIES)
def test_solve_ridge_dense_matches_sklearn(seed, row_count, feature_count):
    features, targets, holdout_masks = make_ridge_problem(seed, row_count, feature_count)
    full_fit_coef, *holdout_coefs = solve_ridge_dense(features, targets, ALPHA, holdout_masks)
    assert full_fit_coef == pytest.approx(fit_sklearn_coef(features, targets), abs=1e-3)
    for mask, coef in zip(holdout_masks, holdout_coefs, strict=True):
        assert coef == pytest.approx(fit_sklearn_coef(features[~mask], targets[~mask]), abs=1e-3)


@pytest.mark.parametrize(
    ("max_direct_row_count", "tolerance"), [(0, 0.06), (40, 1e-3)], ids=["iterative", "direct"]
)
@given(**PROBLEM_STRATEGIES)
def test_solve_ridge_sparse_matches_sklearn(
    max_direct_row_count, tolerance, seed, row_count, feature_count
):
    features, targets, holdout_masks = make_ridge_problem(seed, row_count, feature_count)
    # With these limits, a small problem has both rare and frequent features, in several chunks.
    with patch.multiple(
        ridge_sparse,
        MAX_DIRECT_SOLVE_ROW_COUNT=max_direct_row_count,
        DENSE_FEATURE_MIN_DENSITY=0.4,
        DENSE_FEATURE_CHUNK_SIZE=7,
        ROW_CHUNK_SIZE=7,
        FEATURE_CHUNK_SIZE=7,
        NONZERO_CHUNK_SIZE=50,
    ):
        coef, holdout_predictions = ridge_sparse.solve_ridge_sparse(
            sparse.csr_array(features), targets, ALPHA, holdout_masks
        )
    assert coef == pytest.approx(fit_sklearn_coef(features, targets), abs=tolerance)
    for mask, predictions in zip(holdout_masks, holdout_predictions, strict=True):
        expected = features[mask] @ fit_sklearn_coef(features[~mask], targets[~mask])
        assert predictions == pytest.approx(expected, abs=tolerance)
