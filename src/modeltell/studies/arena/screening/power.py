"""Power analysis of the screening: the number of rigged wins at which each test rejects.

The thresholds are arrays of shape (models,), and are infinite where a test would never reject.
"""

from collections.abc import Sequence

import numpy as np

from modeltell.array_types import FloatArray
from modeltell.studies.arena.ratings.bradley_terry import compute_ranks, fit_strengths
from modeltell.studies.arena.screening.bias_test import (
    BATTLES_COLUMN,
    EXPECTED_WINS_COLUMN,
    RANDOM_WINS_COLUMN,
    WINS_COLUMN,
    WinCounts,
    compute_bias_p_values,
)
from modeltell.studies.arena.screening.voter_statistics import AccountTier, VoterModelCounts

# The search for a threshold ends once it exceeds the model's logged battles by this many wins.
SEARCH_MARGIN_WINS = 1000


def compute_single_account_thresholds(
    pair_counts: VoterModelCounts, false_discovery_rate: float
) -> FloatArray:
    """Return the consecutive wins at which one new account would be flagged.

    The significance level is the Benjamini-Hochberg threshold for a single discovery.
    """
    baseline_counts = pair_counts.sum_by_model(pair_counts.is_trusted)
    test_count = len(np.unique(pair_counts.voter_indices)) + 1
    return _search_win_thresholds(
        np.zeros_like(baseline_counts), baseline_counts, false_discovery_rate / test_count
    )


def compute_multi_account_thresholds(
    tiers: Sequence[AccountTier], model_count: int, false_discovery_rate: float
) -> FloatArray:
    """Return the number of new one-vote accounts at which any tier would show a shift.

    The significance level has a Bonferroni correction over models and tiers.
    """
    significance_level = false_discovery_rate / model_count / max(1, len(tiers))
    thresholds = np.full(model_count, np.inf)
    for tier in tiers:
        thresholds = np.minimum(
            thresholds,
            _search_win_thresholds(tier.counts, tier.baseline_counts, significance_level),
        )
    return thresholds


def compute_rank_gain(
    win_matrix: FloatArray, strengths: FloatArray, model_index: int, win_count: int
) -> int:
    """Return the ranks that a model gains from `win_count` more wins over its usual opponents."""
    battle_counts = win_matrix[model_index] + win_matrix[:, model_index]
    rigged_win_matrix = win_matrix.copy()
    rigged_win_matrix[model_index] += win_count * battle_counts / battle_counts.sum()
    rigged_ranks = compute_ranks(fit_strengths(rigged_win_matrix, strengths))
    return int(compute_ranks(strengths)[model_index] - rigged_ranks[model_index])


def _search_win_thresholds(
    counts: FloatArray, baseline_counts: FloatArray, significance_level: float
) -> FloatArray:
    """Find the fewest added wins that make `counts` significantly favor each model.

    The search doubles the number of wins until the test rejects, and then bisects. Both count
    matrices have the shape (models, 4).
    """
    # An added win is against the baseline's average opponent, by a voter without position bias.
    baseline_battles = baseline_counts[:, BATTLES_COLUMN]
    counts_per_win = np.ones_like(counts)
    counts_per_win[:, EXPECTED_WINS_COLUMN] = baseline_counts[:, EXPECTED_WINS_COLUMN] / np.maximum(
        baseline_battles, 1
    )
    counts_per_win[:, RANDOM_WINS_COLUMN] = 0.5

    lower, upper = np.zeros(len(counts)), np.full(len(counts), np.inf)
    search_limit = SEARCH_MARGIN_WINS + baseline_battles + counts[:, BATTLES_COLUMN]
    while (is_active := (upper - lower > 1) & (lower < search_limit)).any():
        wins = np.where(np.isinf(upper), 2 * lower + 1, np.floor((lower + upper) / 2))[is_active]
        rigged_counts = counts[is_active] + wins[:, None] * counts_per_win[is_active]
        p_values = compute_bias_p_values(
            WinCounts.from_matrix(rigged_counts), WinCounts.from_matrix(baseline_counts[is_active])
        )
        is_favored = rigged_counts[:, WINS_COLUMN] > rigged_counts[:, EXPECTED_WINS_COLUMN]
        is_detected = (p_values <= significance_level) & is_favored
        lower[is_active] = np.where(is_detected, lower[is_active], wins)
        upper[is_active] = np.where(is_detected, wins, upper[is_active])
    return upper
