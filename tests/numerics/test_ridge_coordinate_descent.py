"""Ridge regression by dual coordinate descent, compared with scikit-learn's exact solution."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from modeltell.numerics import ridge_coordinate_descent
from modeltell.numerics.ridge_coordinate_descent import (
    SparseRowBlock,
    solve_ridge_coordinate_descent,
    to_linear_operator,
)
from tests.helpers.array_comparison import compute_relative_error

ROW_COUNT, FEATURE_COUNT, CLASS_COUNT, BLOCK_COUNT = 1200, 3000, 4, 16
FEATURE_SCALES = np.linspace(0.9, 1.2, FEATURE_COUNT, dtype=np.float32)
VIEW_BOUNDARY = 50  # On each side of this column, a row's unscaled nonzero entries are equal.


@dataclass(frozen=True)
class RidgeProblem:
    features: np.ndarray
    targets: np.ndarray
    penalties: np.ndarray
    holdout_masks: list[np.ndarray]


@pytest.fixture(scope="module")
def problem():
    """Return Zipf-distributed sparse features. The second holdout mask also excludes class 1."""
    rng = np.random.default_rng(0)
    labels = np.arange(ROW_COUNT) % CLASS_COUNT
    class_factors = rng.uniform(0.3, 1.7, (CLASS_COUNT, FEATURE_COUNT))
    densities = np.minimum(6 / np.arange(1, FEATURE_COUNT + 1) * class_factors, 0.9)
    features = (rng.random((ROW_COUNT, FEATURE_COUNT)) < densities[labels]).astype(np.float32) / 6
    features[:, VIEW_BOUNDARY:] *= rng.uniform(0.7, 1.3, (ROW_COUNT, 1))
    test_mask = np.arange(ROW_COUNT) >= 1000
    return RidgeProblem(
        features=features * FEATURE_SCALES,
        targets=np.eye(CLASS_COUNT, dtype=np.float32)[labels],
        penalties=rng.uniform(0.2, 0.8, ROW_COUNT),
        holdout_masks=[test_mask, test_mask | (labels == 1)],
    )


def solve_in_blocks(problem, hinge_columns=()):
    """Return the weights and the holdout predictions, after checking the blocks' products."""
    features, targets = problem.features, problem.targets
    unscaled = sparse.csr_array(features / FEATURE_SCALES)
    blocks = [
        SparseRowBlock.from_sparse_rows(rows, unscaled[rows], FEATURE_SCALES, [VIEW_BOUNDARY])
        for rows in np.array_split(np.random.default_rng(0).permutation(ROW_COUNT), BLOCK_COUNT)
    ]
    operator = to_linear_operator(blocks)
    expected_product = features @ (features.T @ targets)
    assert compute_relative_error(operator @ (operator.T @ targets), expected_product) < 1e-3
    return solve_ridge_coordinate_descent(
        blocks, targets, problem.penalties, problem.holdout_masks, hinge_columns
    )


def fit_exact_ridge(problem, rows):
    model = Ridge(alpha=1, fit_intercept=False)
    return model.fit(problem.features[rows], problem.targets[rows], 1 / problem.penalties[rows])


def test_coordinate_descent_approximates_exact_refits(problem, monkeypatch):
    monkeypatch.setattr(ridge_coordinate_descent, "FEATURE_CHUNK_SIZE", 300)
    monkeypatch.setattr(ridge_coordinate_descent, "TARGET_CHUNK_SIZE", 7)
    coef, holdout_predictions = solve_in_blocks(problem)
    expected = fit_exact_ridge(problem, slice(None)).predict(problem.features)
    assert compute_relative_error(problem.features @ coef, expected) < 0.08
    for mask, actual in zip(problem.holdout_masks, holdout_predictions, strict=True):
        expected = fit_exact_ridge(problem, ~mask).predict(problem.features[mask])
        assert compute_relative_error(actual, expected) < 0.12


def test_holdout_predictions_do_not_depend_on_holdout_targets(problem):
    test_mask = problem.holdout_masks[0]
    relabeled_targets = np.where(test_mask[:, None], problem.targets[:, ::-1], problem.targets)
    coef, predictions = solve_in_blocks(problem)
    relabeled_coef, relabeled_predictions = solve_in_blocks(
        replace(problem, targets=relabeled_targets)
    )
    assert compute_relative_error(relabeled_coef, coef) > 0.1
    assert np.vstack(relabeled_predictions) == pytest.approx(np.vstack(predictions), abs=1e-4)
    assert not predictions[1][:, 1].any()  # The excluded class has a score of 0.


def test_hinge_column_approximates_a_squared_hinge_svm(problem, monkeypatch):
    """With a constant feature, targets of 0 and 1 are equivalent to the SVM's of -1 and 1."""
    monkeypatch.setattr(ridge_coordinate_descent, "EPOCH_COUNT", 12)
    features, is_positive = problem.features, problem.targets[:, 0] > 0
    svm = LinearSVC(C=0.5, dual=True, max_iter=5000)
    svm.fit(features, is_positive, sample_weight=1 / problem.penalties)
    expected_scores = (svm.decision_function(features) + 1) / 2
    hinge_error, ridge_error = (
        compute_relative_error(
            features @ solve_in_blocks(problem, columns)[0][:, 0], expected_scores
        )
        for columns in ([0], [])
    )
    assert hinge_error < ridge_error / 2
