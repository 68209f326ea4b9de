"""Multinomial logistic regression that corrects the logits of another classifier.

The corrected logits are `scale * logits + features @ coef`. An L2 penalty pulls `scale` toward 1
and `coef` toward a multiple of a given direction, so with few rows only two parameters are fitted.
"""

import numpy as np

from modeltell.array_types import FloatArray, IndexArray

COEF_L2_PENALTY = 30
SCALAR_L2_PENALTY = 5
MAX_ITERATION_COUNT = 25
MIN_LOGIT = -50  # Lower ones would give subnormal exponentials, which are slow.


def fit_logit_correction(
    logits: FloatArray,
    features: FloatArray,
    labels: IndexArray,
    sample_weights: FloatArray,
    direction: FloatArray | None = None,
) -> tuple[float, FloatArray]:
    """Return the `scale` and `coef` that minimize the penalized cross-entropy, by L-BFGS-B.

    Args:
        logits: Shape (sample_count, class_count).
        features: Shape (sample_count, feature_count), with values of the order of 1.
        labels: The true class of each row.
        sample_weights: The weight of each row in the loss.
        direction: Shape (feature_count, class_count). `coef` may contain any multiple of it at
            little cost. By default, it is zero.
    """
    from scipy.optimize import minimize

    if direction is None:
        direction = np.zeros((features.shape[1], logits.shape[1]))
    # The classes are on the first axis, along which NumPy reduces fastest.
    logits = np.ascontiguousarray((logits - logits.max(axis=1, keepdims=True)).T, np.float32)
    features = features.astype(np.float32)
    weights = sample_weights.astype(np.float32)
    true_entries = (labels, np.arange(len(labels)))
    # The two scalars affect every class, so smaller steps in them condition the problem better.
    scalar_step = 1 / logits.shape[0]

    def unpack_parameters(parameters: FloatArray) -> tuple[float, FloatArray]:
        scale_offset, direction_weight = parameters[:2] * scalar_step
        coef = parameters[2:].reshape(direction.shape) + direction_weight * direction
        return 1 + float(scale_offset), coef

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        scale, coef = unpack_parameters(parameters)
        corrected = coef.T.astype(np.float32) @ features.T + scale * logits
        corrected -= corrected.max(axis=0)
        residuals = np.exp(np.maximum(corrected, MIN_LOGIT))
        partitions = residuals.sum(axis=0)
        loss = sample_weights @ (np.log(partitions) - corrected[true_entries])
        residuals *= weights / partitions
        residuals[true_entries] -= weights
        coef_gradient = (residuals @ features).T
        scalar_gradient = [np.vdot(residuals, logits), np.vdot(coef_gradient, direction)]
        gradient = np.append(np.multiply(scalar_gradient, scalar_step), coef_gradient)
        penalty_gradient = 2 * parameters * COEF_L2_PENALTY
        penalty_gradient[:2] = 2 * parameters[:2] * SCALAR_L2_PENALTY * scalar_step**2
        return loss + penalty_gradient @ parameters / 2, gradient + penalty_gradient

    result = minimize(
        compute_loss_and_gradient,
        np.zeros(2 + direction.size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": MAX_ITERATION_COUNT, "ftol": 1e-5},
    )
    return unpack_parameters(result.x)
