"""Per-voter logistic regressions for position bias and for sensitivity to the ratings.

A voter prefers the first model with the probability `sigmoid(intercept + slope * difference)`,
where `difference` is the first model's Bradley-Terry strength minus the second's. The intercept is
the voter's position bias. The slope is 1 for a voter who follows the ratings, and 0 for one who
ignores the responses. Both are maximum a posteriori estimates under a Gaussian prior that is
centered on the average voter.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit, logit

from modeltell.array_types import FloatArray, IndexArray
from modeltell.studies.arena.ratings.vote_log import VoteLog

# The prior precisions of the intercept and the slope.
PRIOR_PRECISION = np.array([[1.0], [4.0]])
MAX_NEWTON_ITERATIONS = 50
MAX_NEWTON_STEP = 0.5
CONVERGENCE_TOLERANCE = 0.01

# The five derivatives are the gradient's two entries and the information's upper triangle.
GRADIENT_ROWS = [0, 1]
INFORMATION_DIAGONAL_ROWS = [2, 4]


def fit_voter_effects(
    log: VoteLog,
    strength_differences: FloatArray,
    pair_voter_indices: IndexArray,
    pair_indices: IndexArray,
) -> FloatArray:
    """Estimate the voter's effects for each voter-model pair, without the votes on that model.

    Leaving the model out prevents rigged votes from being absorbed into the voter's effects. Each
    leave-one-model-out estimate is one Newton step from the fit to all of the voter's votes.

    Args:
        log: Decisive votes that all have a voter.
        strength_differences: The first model's strength minus the second's, of shape (rows,).
        pair_voter_indices: The voter of each voter-model pair, of shape (pairs,).
        pair_indices: The pairs of each row's first and second model, of shape (2, rows).

    Returns:
        The intercepts and the slopes, of shape (2, pairs).
    """
    voter_count, pair_count = len(log.voters), len(pair_voter_indices)
    prior_mean = _estimate_prior_mean(log, strength_differences)
    effects = np.repeat(prior_mean, voter_count, axis=1)
    for _ in range(MAX_NEWTON_ITERATIONS):
        row_derivatives = _compute_row_derivatives(log, strength_differences, effects)
        derivatives = sum_by_group(log.voter_indices, row_derivatives, voter_count).T
        derivatives[GRADIENT_ROWS] -= PRIOR_PRECISION * (effects - prior_mean)
        derivatives[INFORMATION_DIAGONAL_ROWS] += PRIOR_PRECISION
        steps = _solve_newton_steps(derivatives)
        step_sizes = np.abs(steps).max(axis=0)
        if step_sizes.max() < CONVERGENCE_TOLERANCE:
            break
        effects += steps / np.maximum(1, step_sizes / MAX_NEWTON_STEP)

    pair_derivatives = derivatives.take(pair_voter_indices, axis=1)
    for side_pair_indices in pair_indices:
        pair_derivatives -= sum_by_group(side_pair_indices, row_derivatives, pair_count).T
    pair_effects = effects.take(pair_voter_indices, axis=1)
    return np.asarray(pair_effects + _solve_newton_steps(pair_derivatives))


def sum_by_group(
    group_indices: IndexArray, columns: Iterable[FloatArray], group_count: int
) -> FloatArray:
    """Sum each column within each group. The result has the shape (groups, columns)."""
    sums = [np.bincount(group_indices, column, group_count) for column in columns]
    return np.array(sums, float).T


def _estimate_prior_mean(log: VoteLog, strength_differences: FloatArray) -> FloatArray:
    """Return the average voter's intercept and slope, of shape (2, 1).

    The intercept is the log-odds ratio of the first side's observed win rate to its predicted one,
    both with Laplace smoothing.
    """
    observed_rate, predicted_rate = (
        (log.vote_counts @ scores + 1) / (log.total_vote_count + 2)
        for scores in (log.scores, expit(strength_differences))
    )
    return np.array([[logit(observed_rate) - logit(predicted_rate)], [1]])


def _compute_row_derivatives(
    log: VoteLog, strength_differences: FloatArray, effects: FloatArray
) -> list[FloatArray]:
    """Return each row's contribution to the five derivatives of its voter's log-likelihood."""
    intercepts, slopes = effects.take(log.voter_indices, axis=1)
    probabilities = expit(intercepts + slopes * strength_differences)
    residuals = log.vote_counts * (log.scores - probabilities)
    variances = log.vote_counts * probabilities * (1 - probabilities)
    return [
        residuals,
        residuals * strength_differences,
        variances,
        variances * strength_differences,
        variances * strength_differences**2,
    ]


def _solve_newton_steps(derivatives: FloatArray) -> FloatArray:
    """Solve `information @ step = gradient` for each column of `derivatives`, by Cramer's rule."""
    intercept_gradient, slope_gradient = derivatives[:2]
    intercept_information, cross_information, slope_information = derivatives[2:]
    determinant = intercept_information * slope_information - cross_information * cross_information
    numerators = [
        slope_information * intercept_gradient - cross_information * slope_gradient,
        intercept_information * slope_gradient - cross_information * intercept_gradient,
    ]
    return np.asarray(np.array(numerators) / determinant)
