"""Confidence intervals for Bradley-Terry strengths, from the sandwich estimator.

The covariance of the strengths is estimated as `A @ B @ A.T`. A is the inverse Fisher information,
centered on the anchor models because the strengths are. B is the sum over clusters of
`outer(g, g)`, where g is the gradient of a cluster's log-likelihood. This is the closed-form
counterpart of a cluster bootstrap.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.special import ndtri, stdtrit

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.studies.arena.ratings.bradley_terry import (
    compute_fisher_information,
    compute_win_probabilities,
)
from modeltell.studies.arena.ratings.vote_log import MISSING_INDEX, VoteLog

# The upper quantile of a two-sided 95% interval.
UPPER_QUANTILE = 0.975
MIN_CLUSTER_COUNT = 10
# The variance of the outcome of one battle between equal models.
EVEN_BATTLE_VARIANCE = 0.25


def compute_interval_half_widths(
    log: VoteLog, win_matrix: FloatArray, strengths: FloatArray, is_anchor: BoolArray
) -> FloatArray:
    """Return the half-width of each strength's 95% confidence interval, in log-odds.

    It is the largest of up to three: with independent votes, clustered by voter and clustered by
    prompt. A clustering applies if the log has at least `MIN_CLUSTER_COUNT` voters or prompts. With
    G clusters, the variance is scaled by `G / (G - 1)`, and the critical value is that of Student's
    t with `G - 1` degrees of freedom.

    Args:
        log: The votes of one connected component.
        win_matrix: The win matrix that `strengths` was fitted to, including any pseudo-ties.
        strengths: The fitted strengths, of shape (models,).
        is_anchor: The models whose mean strength is the origin of the scale.
    """
    win_probabilities = compute_win_probabilities(strengths)
    inverse_information = np.linalg.inv(compute_fisher_information(win_matrix, win_probabilities))
    inverse_information -= inverse_information[is_anchor].mean(axis=0)
    inverse_information -= inverse_information[:, is_anchor].mean(axis=1, keepdims=True)
    # A model with only wins or only ties has almost no empirical variance, so each model gets the
    # variance of one additional even battle. Only those of anchors affect other models.
    is_affected = is_anchor | np.eye(len(strengths), dtype=bool)
    min_variances = EVEN_BATTLE_VARIANCE * (inverse_information**2 * is_affected).sum(axis=1)
    residuals = log.scores - win_probabilities[log.model_a_indices, log.model_b_indices]

    # A row of n independent votes contributes n times its squared residual.
    row_indices = np.arange(len(residuals))
    variances = min_variances + _compute_sandwich_variances(
        log, inverse_information, row_indices, residuals * np.sqrt(log.vote_counts)
    )
    half_widths = ndtri(UPPER_QUANTILE) * np.sqrt(variances)

    for key_indices in (log.voter_indices, log.prompt_indices):
        # A row without a voter or prompt is a cluster by itself.
        cluster_keys = np.where(key_indices == MISSING_INDEX, -1 - row_indices, key_indices)
        cluster_ids = np.unique(cluster_keys, return_inverse=True)[1]
        cluster_count = cluster_ids.max() + 1
        if min(key_indices.max() + 1, cluster_count) < MIN_CLUSTER_COUNT:
            continue
        variances = min_variances + _compute_sandwich_variances(
            log, inverse_information, cluster_ids, residuals * log.vote_counts
        )
        standard_errors = np.sqrt(variances * cluster_count / (cluster_count - 1))
        critical_value = stdtrit(cluster_count - 1, UPPER_QUANTILE)
        half_widths = np.maximum(half_widths, critical_value * standard_errors)
    return np.asarray(half_widths)


def _compute_sandwich_variances(
    log: VoteLog, inverse_information: FloatArray, cluster_ids: IndexArray, residuals: FloatArray
) -> FloatArray:
    """Return the diagonal of `A @ B @ A.T`, given a cluster and a weighted residual per row."""
    model_count = len(inverse_information)
    coordinates = (np.tile(cluster_ids, 2), np.r_[log.model_a_indices, log.model_b_indices])
    shape = (cluster_ids.max() + 1, model_count)
    gradients = coo_array((np.r_[residuals, -residuals], coordinates), shape).tocsr()
    gradient_covariance = (gradients.T @ gradients).toarray()
    products = (inverse_information @ gradient_covariance) * inverse_information
    return np.asarray(products.sum(axis=1))
