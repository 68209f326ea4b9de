"""The upper tail of a score's distribution in a population, as a function of the input size.

The score is standardized by a regression of its mean and its log scale on the log input size. The
standardized score's quantiles are empirical as far as the references support them, and are
extrapolated beyond that.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import FloatArray, IndexArray

TAIL_PROBABILITIES = np.array(
    [0.5, 0.25, 0.1, 0.05, 0.025, 0.01, 5e-3, 2.5e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6]
)
SLOPE_ANCHOR_INDEX = 2  # Extrapolation continues the slope from this tail probability.
# An empirical quantile is trusted alone if this many references lie beyond it. With fewer, it can
# only raise the extrapolated one.
MIN_TAIL_SAMPLE_COUNT = 10
# No fold of held-out collections may exceed a tail probability by more than this factor.
MAX_FOLD_RATE_FACTOR = 3
SIZE_QUANTILE_LEVELS = (0.005, 0.5, 0.995)
SIZE_COEF_PENALTY = 5  # the ridge penalty of the coefficients of the log size
FITTED_PARAMETER_COUNT = 3
MIN_SCALE = 1e-3


@dataclass(frozen=True)
class NullDistribution:
    """Gives the p-value of a score, for a sample of a given size.

    Attributes:
        log_size_quantiles: The lower clipping bound, the median and the upper clipping bound of
            `log1p(input_sizes)`.
        mean_coef: The mean, as a quadratic polynomial in the centered log size.
        log_scale_coef: The log scale, as a linear polynomial in the centered log size.
        quantiles: The standardized score that each of `TAIL_PROBABILITIES` exceeds.
    """

    log_size_quantiles: FloatArray
    mean_coef: FloatArray
    log_scale_coef: FloatArray
    quantiles: FloatArray

    @classmethod
    def fit(
        cls,
        scores: FloatArray,
        input_sizes: NDArray[np.int64],
        reference_count: int,
        fold_indices: IndexArray | None = None,
    ) -> NullDistribution:
        """Fit the distribution on out-of-fold scores.

        Args:
            scores: The scores of the population's references and of their augmented copies.
            input_sizes: The size of each row.
            reference_count: The number of independent rows, which are not augmented copies.
            fold_indices: The fold of each row, if the folds hold out entire collections.
        """
        log_size_quantiles = np.quantile(np.log1p(input_sizes), SIZE_QUANTILE_LEVELS)
        powers = _compute_size_powers(input_sizes, log_size_quantiles)
        mean_coef = _fit_polynomial(powers, scores)
        residuals = scores - powers @ mean_coef
        # The offset keeps residuals near zero from dominating the regression of the logarithm.
        offset = residuals.std() / 4 + MIN_SCALE
        log_scale_coef = _fit_polynomial(powers[:, :2], np.log(np.abs(residuals) + offset))
        log_scale_coef[0] += np.log(
            (residuals / np.exp(powers[:, :2] @ log_scale_coef)).std() + MIN_SCALE
        )
        z_scores = residuals / np.exp(powers[:, :2] @ log_scale_coef)
        return cls(
            log_size_quantiles=log_size_quantiles,
            mean_coef=mean_coef,
            log_scale_coef=log_scale_coef,
            quantiles=_estimate_tail_quantiles(z_scores, reference_count, fold_indices),
        )

    @property
    def size_range(self) -> tuple[float, float]:
        """The smallest and the largest input size that the distribution was fitted for."""
        lower_bound, _, upper_bound = np.expm1(self.log_size_quantiles).tolist()
        return lower_bound, upper_bound

    def compute_moments(self, input_sizes: NDArray[np.int64]) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the standard deviation of the score at each size."""
        powers = _compute_size_powers(input_sizes, self.log_size_quantiles)
        log_scales = np.vecdot(powers[:, :2], self.log_scale_coef)
        return np.vecdot(powers, self.mean_coef), np.exp(log_scales)

    def compute_p_values(self, scores: FloatArray, input_sizes: NDArray[np.int64]) -> FloatArray:
        """Return the fraction of the population that scores at least as high, or 1 above 0.5."""
        means, scales = self.compute_moments(input_sizes)
        z_scores = (scores - means) / scales
        log_p_values = np.interp(z_scores, self.quantiles, np.log(TAIL_PROBABILITIES), left=0)
        return np.asarray(np.exp(log_p_values))


def _compute_size_powers(
    input_sizes: NDArray[np.int64], log_size_quantiles: FloatArray
) -> FloatArray:
    lower_bound, median, upper_bound = log_size_quantiles
    log_sizes = np.clip(np.log1p(input_sizes), lower_bound, upper_bound) - median
    return np.asarray(log_sizes[:, None] ** np.arange(3))


def _fit_polynomial(powers: FloatArray, targets: FloatArray) -> FloatArray:
    """Return the ridge coefficients of the columns `powers`. The first is not penalized."""
    penalties = SIZE_COEF_PENALTY * (np.arange(powers.shape[1]) > 0)
    return np.asarray(np.linalg.solve(powers.T @ powers + np.diag(penalties), powers.T @ targets))


def _estimate_tail_quantiles(
    z_scores: FloatArray, reference_count: int, fold_indices: IndexArray | None
) -> FloatArray:
    """Return a strictly increasing quantile of `z_scores` for each of `TAIL_PROBABILITIES`.

    Beyond the empirical quantiles, the line of the normal Q-Q plot is continued, and the result is
    at least the quantile of Student's predictive distribution.
    """
    from scipy.special import ndtri, stdtrit

    quantiles = np.quantile(z_scores, 1 - TAIL_PROBABILITIES, method="higher")
    if fold_indices is not None:
        fold_levels = np.maximum(1 - MAX_FOLD_RATE_FACTOR * TAIL_PROBABILITIES, 0)
        for fold_index in np.unique(fold_indices):
            fold_quantiles = np.quantile(z_scores[fold_indices == fold_index], fold_levels)
            quantiles = np.maximum(quantiles, fold_quantiles)

    degrees_of_freedom = max(reference_count - FITTED_PARAMETER_COUNT, 1)
    extrapolated = -stdtrit(degrees_of_freedom, TAIL_PROBABILITIES) * np.sqrt(
        1 + FITTED_PARAMETER_COUNT / reference_count
    )
    is_supported = TAIL_PROBABILITIES * reference_count >= MIN_TAIL_SAMPLE_COUNT
    if (last := int(is_supported.sum()) - 1) > SLOPE_ANCHOR_INDEX:
        offsets = ndtri(TAIL_PROBABILITIES[last]) - ndtri(TAIL_PROBABILITIES)
        slope = (quantiles[SLOPE_ANCHOR_INDEX] - quantiles[last]) / offsets[SLOPE_ANCHOR_INDEX]
        extrapolated = np.maximum(extrapolated, quantiles[last] + slope * offsets)
    quantiles = np.where(is_supported, quantiles, np.maximum(quantiles, extrapolated))
    return np.asarray(np.maximum.accumulate(quantiles) + 1e-9 * np.arange(len(quantiles)))
