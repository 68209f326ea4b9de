"""Thresholds on a score that bound a rate of errors, from weighted out-of-fold samples."""

import numpy as np

from modeltell.array_types import BoolArray, FloatArray

RISK_BOUND_CONFIDENCE_LEVEL = 0.75
# `limit_empirical_risk` tolerates this many standard deviations of the number of errors.
EMPIRICAL_RISK_TOLERANCE = 1

# Sentinels. They are finite because thresholds are stored, and .tell files hold only finite values.
LOWEST_SCORE = -1e9
UNREACHABLE_CONFIDENCE = 2


def compute_upper_weighted_quantile(
    values: FloatArray, weights: FloatArray, tail_fraction: float
) -> float:
    """Return the lowest `t` for which `values >= t` has at most `tail_fraction` of the weight.

    The result is always above the smallest value, and is `LOWEST_SCORE` if there are no values.
    """
    if not len(values):
        return LOWEST_SCORE
    order = np.argsort(-values)
    max_tail_weight = tail_fraction * weights.sum()
    tail_count = np.searchsorted(np.cumsum(weights[order]), max_tail_weight, side="right")
    highest_excluded_value = values[order[min(tail_count, len(order) - 1)]]
    return float(np.nextafter(highest_excluded_value, np.inf))


def compute_lower_weighted_quantile(
    values: FloatArray, weights: FloatArray, tail_fraction: float
) -> float:
    """Return the highest `t` for which `values <= t` has at most `tail_fraction` of the weight."""
    return -compute_upper_weighted_quantile(-values, weights, tail_fraction)


def find_risk_controlled_threshold(
    confidence: FloatArray, is_correct: BoolArray, sample_weights: FloatArray, max_risk: float
) -> float:
    """Find the lowest confidence threshold whose bound on the selective risk is at most `max_risk`.

    The bound is the one-sided Clopper-Pearson bound at `RISK_BOUND_CONFIDENCE_LEVEL` on the error
    rate of the accepted samples. The weights enter through Kish's effective sample size.

    Returns:
        0 if all samples can be accepted, and
        `UNREACHABLE_CONFIDENCE` if no threshold meets `max_risk`.
    """
    from scipy.special import betaincinv

    if not len(confidence):
        return UNREACHABLE_CONFIDENCE
    # Entry i of the arrays below describes the i + 1 most confident samples.
    order = np.argsort(-confidence)
    total_weights = np.cumsum(sample_weights[order])
    error_weights = np.cumsum((sample_weights * ~is_correct)[order])
    effective_counts = total_weights**2 / np.cumsum(sample_weights[order] ** 2)
    error_counts = effective_counts * error_weights / total_weights
    correct_counts = np.maximum(effective_counts - error_counts, 1e-9)
    risk_bounds = betaincinv(error_counts + 1, correct_counts, RISK_BOUND_CONFIDENCE_LEVEL)

    valid_ranks = np.flatnonzero(risk_bounds <= max_risk)
    if not len(valid_ranks):
        return UNREACHABLE_CONFIDENCE
    if valid_ranks[-1] == len(order) - 1:
        return 0
    return float(confidence[order[valid_ranks[-1]]])


def limit_empirical_risk(
    confidence: FloatArray, is_correct: BoolArray, sample_weights: FloatArray, max_risk: float
) -> float:
    """Return the lowest threshold at which the accepted samples' errors are within `max_risk`.

    Unlike `find_risk_controlled_threshold`, this does not reject samples for lack of evidence:
    the errors may exceed `max_risk` by as much as chance would explain.
    """
    order = np.argsort(-confidence)
    error_weights = np.cumsum((sample_weights * ~is_correct)[order])
    max_error_weights = max_risk * np.cumsum(sample_weights[order])
    is_valid = error_weights <= max_error_weights + EMPIRICAL_RISK_TOLERANCE * np.sqrt(
        np.maximum(max_error_weights, 1)
    )
    accepted_count = np.flatnonzero(is_valid).max(initial=-1) + 1
    if accepted_count == len(order):
        return 0
    return float(np.nextafter(confidence[order[accepted_count]], np.inf))
