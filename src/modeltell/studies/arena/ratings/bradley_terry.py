"""Maximum-likelihood estimation of the Bradley-Terry model by Newton's method.

Each model i has a strength s[i] in log-odds, and beats model j with the probability
`P[i, j] = sigmoid(s[i] - s[j])`. The data are a win matrix W of shape (models, models), in which
`W[i, j]` counts the wins of i over j, with half a win for each tie. The log-likelihood is
`sum(W * log(P))`.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from modeltell.array_types import FloatArray, IndexArray

# On the Elo scale, a difference of 400 points corresponds to odds of 10 to 1.
ELO_MEAN = 1000
ELO_PER_LOG_ODDS = 400 / np.log(10)

MAX_NEWTON_ITERATIONS = 1000
# A Newton step whose range (maximum minus minimum) is below this limit cannot overshoot.
MAX_NEWTON_STEP = 1.5
# Convergence is quadratic, so the remaining error is about the square of the last step.
CONVERGENCE_TOLERANCE = 1e-5
# Strengths that differ by less than this are treated as equal.
STRENGTH_TIE_TOLERANCE = 1e-9


def find_connected_components(win_matrix: FloatArray) -> list[IndexArray]:
    """Return the model indices of each component of the comparison graph, most votes first."""
    component_count, component_ids = connected_components(win_matrix > 0, connection="weak")
    components = [np.flatnonzero(component_ids == index) for index in range(component_count)]
    return sorted(components, key=lambda component: -win_matrix[component].sum())


def has_finite_ratings(win_matrix: FloatArray) -> bool:
    """Return whether a finite maximum-likelihood estimate exists (Ford's condition).

    It exists if the directed graph of wins is strongly connected, that is, unless some subset of
    the models never lost or tied against the other models.
    """
    return bool(connected_components(win_matrix > 0, connection="strong")[0] == 1)


def add_pseudo_ties(win_matrix: FloatArray) -> FloatArray:
    """If the ratings would be infinite, add one tie per model, divided among its opponents."""
    if has_finite_ratings(win_matrix):
        return win_matrix
    model_count = len(win_matrix)
    return win_matrix + (1 - np.eye(model_count)) * 0.5 / (model_count - 1)


def compute_win_probabilities(strengths: FloatArray) -> FloatArray:
    """Return the matrix whose entry [i, j] is the probability that model i beats model j."""
    return np.asarray(expit(strengths[:, None] - strengths))


def compute_fisher_information(win_matrix: FloatArray, win_probabilities: FloatArray) -> FloatArray:
    """Return the Fisher information of the strengths, made invertible.

    The information is the graph Laplacian with the edge weights `(W + W.T) * P * (1 - P)`. It is
    singular because a common shift of all strengths changes no probability. Adding a constant to
    every entry removes that null space and leaves the solutions for zero-sum vectors unchanged.
    """
    weights = (win_matrix + win_matrix.T) * win_probabilities * win_probabilities.T
    return np.asarray(np.diag(weights.sum(axis=1)) - weights + weights.mean())


def fit_strengths(
    win_matrix: FloatArray, initial_strengths: FloatArray | None = None
) -> FloatArray:
    """Return the maximum-likelihood strengths, centered at 0.

    Args:
        win_matrix: A win matrix that satisfies `has_finite_ratings`.
        initial_strengths: A warm start of shape (models,). The default is all zeros.

    Raises:
        ArithmeticError: Newton's method did not converge.
    """
    strengths = np.zeros(len(win_matrix)) if initial_strengths is None else initial_strengths
    battle_counts = win_matrix + win_matrix.T
    total_wins = win_matrix.sum(axis=1)
    for _ in range(MAX_NEWTON_ITERATIONS):
        win_probabilities = compute_win_probabilities(strengths)
        gradient = total_wins - (battle_counts * win_probabilities).sum(axis=1)
        step = np.linalg.solve(compute_fisher_information(win_matrix, win_probabilities), gradient)
        step_range = np.ptp(step)
        strengths = strengths + step / max(1, step_range / MAX_NEWTON_STEP)
        if step_range < CONVERGENCE_TOLERANCE:
            return np.asarray(strengths - strengths.mean())
    raise ArithmeticError(f"the ratings did not converge in {MAX_NEWTON_ITERATIONS} iterations")


def compute_ranks(strengths: FloatArray) -> IndexArray:
    """Return each model's rank, starting at 1 for the strongest. Tied models have the same rank."""
    is_stronger = strengths > strengths[:, None] + STRENGTH_TIE_TOLERANCE
    return np.asarray(1 + is_stronger.sum(axis=1))
