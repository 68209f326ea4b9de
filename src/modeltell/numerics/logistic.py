"""Binary logistic regression with a Gaussian prior, for combining a few features into one score."""

import numpy as np

from modeltell.array_types import FloatArray

# The L2 penalty is the first constant plus the second divided by the size of the smaller class.
BASE_PENALTY = 0.01
SMALL_SAMPLE_PENALTY = 3


def fit_logistic_coef(
    positive_features: FloatArray,
    negative_features: FloatArray,
    prior_coef: FloatArray,
    min_coef: FloatArray | None = None,
    base_penalty: float = BASE_PENALTY,
) -> FloatArray:
    """Fit a class-balanced logistic regression, and return its coefficients without the intercept.

    Args:
        positive_features: The rows that should score high, of shape (row_count, feature_count).
        negative_features: The rows that should score low.
        prior_coef: The center of the L2 penalty, and the result if either class has no rows.
        min_coef: The lower bounds of the coefficients, if any.
        base_penalty: The L2 penalty that remains for large samples.
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    positive_count, negative_count = len(positive_features), len(negative_features)
    if not positive_count or not negative_count:
        return prior_coef
    # Each row has a column for the intercept, and is multiplied by its label of 1 or -1.
    signed_rows = np.concatenate(
        [
            np.c_[positive_features, np.ones(positive_count)],
            -np.c_[negative_features, np.ones(negative_count)],
        ]
    )
    sample_weights = np.repeat(
        [1 / positive_count, 1 / negative_count], [positive_count, negative_count]
    )
    alpha = base_penalty + SMALL_SAMPLE_PENALTY / min(positive_count, negative_count)

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        margins = signed_rows @ parameters
        prior_offsets = np.append(parameters[:-1] - prior_coef, 0)
        loss = sample_weights @ np.logaddexp(0, -margins) + alpha * prior_offsets @ prior_offsets
        gradient = 2 * alpha * prior_offsets - (sample_weights * expit(-margins)) @ signed_rows
        return loss, gradient

    bounds = None if min_coef is None else [(bound, None) for bound in [*min_coef, None]]
    result = minimize(
        compute_loss_and_gradient,
        np.append(prior_coef, 0),
        method="L-BFGS-B",
        jac=True,
        bounds=bounds,
    )
    return np.asarray(result.x[:-1])
