"""Detection of the models that have far fewer votes than the rest of their leaderboard.

The measure is the effective vote count: the conductance between a model and the model with the
most votes, in the graph whose edge weights are battle counts. A model's own vote count would miss
a set of new models that have many battles with each other and few with the rest. The outcomes play
no part, so a model is never provisional because it won or lost.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import laplacian

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.studies.arena.ratings.bradley_terry import compute_ranks, find_connected_components
from modeltell.studies.arena.ratings.vote_log import VoteLog

# A model is provisional below both of these: an effective vote count, which gives an interval of
# about 50 Elo points to either side, and a fraction of the typical model's count.
MIN_ESTABLISHED_VOTE_COUNT = 200
MIN_ESTABLISHED_VOTE_FRACTION = 0.25
# Below this typical count, all ratings are imprecise, and no model is provisional.
MIN_TYPICAL_VOTE_COUNT = 20
# The most variance that one model may add to the mean rating, relative to a typical rating's.
MAX_ADDED_VARIANCE_FRACTION = 0.25


class ModelMasks(NamedTuple):
    """The status of each model of a connected log, as arrays of shape (models,).

    Attributes:
        is_provisional: Whether the model has too few votes to be ranked among the others.
        is_anchor: Whether it counts in the mean that centers the ratings. The error of that mean is
            part of every interval, so a model that would dominate it is excluded.
    """

    is_provisional: BoolArray
    is_anchor: BoolArray


def classify_models(win_matrix: FloatArray) -> ModelMasks:
    """Find the provisional models and the anchor models of a connected win matrix."""
    battle_counts = win_matrix + win_matrix.T
    effective_counts = _compute_effective_vote_counts(battle_counts)
    # Weighting by votes keeps any number of new models from lowering the median.
    typical_count = np.quantile(
        effective_counts, 0.5, weights=battle_counts.sum(axis=1), method="inverted_cdf"
    )
    is_sparse = (effective_counts < MIN_ESTABLISHED_VOTE_FRACTION * typical_count) & (
        typical_count >= MIN_TYPICAL_VOTE_COUNT
    )
    is_provisional = is_sparse & (effective_counts < MIN_ESTABLISHED_VOTE_COUNT)
    added_variances = typical_count / effective_counts / len(win_matrix) ** 2
    dominates_mean = is_sparse & (added_variances > MAX_ADDED_VARIANCE_FRACTION)
    return ModelMasks(is_provisional, is_anchor=~is_provisional & ~dominates_mean)


def compute_leaderboard_ranks(strengths: FloatArray, is_provisional: BoolArray) -> IndexArray:
    """Return ranks as `compute_ranks` does, but with the provisional models after all others."""
    return compute_ranks(strengths - is_provisional * (np.ptp(strengths) + 1))


def select_leaderboard(log: VoteLog, model: str | None = None) -> VoteLog:
    """Return the votes among the models that are ranked against `model`.

    These are the models of its connected component, or of the largest one if `model` is None. The
    provisional ones are excluded, unless `model` is one or the others are connected through them.
    """
    components = find_connected_components(log.compute_win_matrix())
    log = log.select_models(
        next(
            indices for indices in components if model is None or log.models.index(model) in indices
        )
    )
    is_provisional = classify_models(log.compute_win_matrix()).is_provisional
    established = log.select_models(np.flatnonzero(~is_provisional))
    is_connected = len(find_connected_components(established.compute_win_matrix())) == 1
    return established if is_connected and model in (None, *established.models) else log


def _compute_effective_vote_counts(battle_counts: FloatArray) -> FloatArray:
    """Return each model's conductance to the most voted one, which gets the others' maximum."""
    is_other = np.arange(len(battle_counts)) != battle_counts.sum(axis=1).argmax()
    resistances = np.diag(np.linalg.inv(laplacian(battle_counts)[np.ix_(is_other, is_other)]))
    effective_counts = np.full(len(battle_counts), 1 / resistances.min())
    effective_counts[is_other] = 1 / resistances
    return effective_counts
