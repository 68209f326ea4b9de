"""95% confidence intervals from a percentile cluster bootstrap.

Samples that share a prompt are correlated, so the bootstrap resamples whole groups of rows. A
statistic is written as a function of column sums, which makes all resamples one matrix product.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from modeltell.array_types import FloatArray, IndexArray

RESAMPLE_COUNT = 1000
MAX_GROUP_COUNT = 5000  # Further groups are merged into these, which bounds time and memory.
INTERVAL_QUANTILES = (0.025, 0.975)
Z_SCORE_95 = 1.96


@dataclass(frozen=True)
class Estimate:
    """A point estimate with its 95% confidence interval.

    Attributes:
        value: The statistic on the observed data.
        low: The lower bound of the interval.
        high: The upper bound of the interval.
    """

    value: float
    low: float
    high: float


def bootstrap_statistic(
    groups: IndexArray, columns: ArrayLike, statistic: Callable[[FloatArray], FloatArray]
) -> Estimate:
    """Estimate a statistic of column sums, with a percentile cluster bootstrap interval.

    Each of `RESAMPLE_COUNT` resamples draws as many groups as there are, with replacement. The
    interval spans the 2.5th to 97.5th percentile of the statistic, ignoring resamples on which it
    is NaN. The seed is fixed, so calls with the same groups use the same resamples.

    Args:
        groups: The group ID of each row, shape (rows,).
        columns: The values to sum over the rows, shape (rows, columns).
        statistic: Maps column sums of shape (..., columns) to values of shape (...).
    """
    values = np.asarray(columns, float)
    group_indices = np.unique(groups, return_inverse=True)[1] % MAX_GROUP_COUNT
    group_sums = np.zeros((group_indices.max() + 1, values.shape[1]))
    np.add.at(group_sums, group_indices, values)
    with np.errstate(invalid="ignore", divide="ignore"):
        resampled_sums = _draw_resample_counts(len(group_sums)) @ group_sums
        low, high = np.nanquantile(statistic(resampled_sums), INTERVAL_QUANTILES)
        value = statistic(group_sums.sum(axis=0))
    return Estimate(value=float(value), low=float(low), high=float(high))


def estimate_proportion(
    groups: IndexArray, is_success: ArrayLike, mask: ArrayLike = True
) -> Estimate | None:
    """Estimate the proportion of successes among the rows that `mask` selects.

    The interval covers both the cluster bootstrap interval and the Wilson score interval, because
    the bootstrap alone gives an interval of zero width for outcomes such as 0 of 20.

    Args:
        groups: The group ID of each row, shape (rows,).
        is_success: Whether each row counts in the numerator, shape (rows,).
        mask: Whether each row counts in the denominator. By default, all rows do.

    Returns:
        The estimate, or None if `mask` selects no row.
    """
    is_selected = np.broadcast_to(np.asarray(mask, bool), len(groups))
    row_count = int(is_selected.sum())
    if row_count == 0:
        return None
    columns = np.column_stack([np.asarray(is_success, bool) & is_selected, is_selected])
    estimate = bootstrap_statistic(groups, columns, lambda sums: sums[..., 0] / sums[..., 1])
    wilson_low, wilson_high = compute_wilson_interval(estimate.value, row_count)
    return Estimate(
        value=estimate.value,
        low=max(0, min(estimate.low, wilson_low)),
        high=min(1, max(estimate.high, wilson_high)),
    )


def compute_wilson_interval(proportion: float, trial_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a proportion p of n independent trials.

    The bounds are `(p n + z^2 / 2 +- z sqrt(p (1 - p) n + z^2 / 4)) / (n + z^2)`, with z = 1.96.
    """
    z_squared = Z_SCORE_95**2
    center = (proportion * trial_count + z_squared / 2) / (trial_count + z_squared)
    variance = proportion * (1 - proportion) * trial_count + z_squared / 4
    half_width = Z_SCORE_95 * variance**0.5 / (trial_count + z_squared)
    return center - half_width, center + half_width


@lru_cache(2)
def _draw_resample_counts(group_count: int) -> FloatArray:
    """Return how often each resample draws each group, shape (resamples, groups)."""
    probabilities = np.full(group_count, 1 / group_count)
    counts = np.random.default_rng(0).multinomial(group_count, probabilities, RESAMPLE_COUNT)
    return counts.astype(float)
