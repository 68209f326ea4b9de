"""The exact test of whether a set of votes is biased for or against a model.

The tested votes and the baseline votes on a model form a 2 x 2 table of wins and losses. The test
is the intersection-union of two tests, so both must reject in the same direction:

- Fisher's noncentral exact test against the baseline. The null odds ratio accounts for differences
  in opponents and voter effects between the two sets of votes.
- A binomial test against voting that ignores the responses, so that careless voters pass.
"""

from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np
from scipy.special import bdtr, bdtrc, gammaln, logit

from modeltell.array_types import FloatArray

DEFAULT_FALSE_DISCOVERY_RATE = 0.05
# The votes of all accounts with at most this many votes are pooled and tested together.
SMALL_ACCOUNT_VOTE_LIMITS = (3, 10, 30)
# Win rates are clipped to this distance from 0 and 1, which keeps their logits finite.
MIN_WIN_RATE = 1e-9

# The columns of a count matrix, which has the shape (tests, 4). They follow `WinCounts`.
BATTLES_COLUMN, WINS_COLUMN, EXPECTED_WINS_COLUMN, RANDOM_WINS_COLUMN = range(4)
COUNT_COLUMN_COUNT = 4


@dataclass(frozen=True)
class WinCounts:
    """A model's results in a set of decisive (untied) votes, as arrays of shape (tests,).

    Attributes:
        battle_counts: The number of votes.
        win_counts: The number that the model won.
        expected_wins: The number of wins that the ratings and voter effects predict.
        random_voting_wins: The expected number of wins if the voters ignored the responses and
            followed only their position bias.
    """

    battle_counts: FloatArray
    win_counts: FloatArray
    expected_wins: FloatArray
    random_voting_wins: FloatArray

    @classmethod
    def from_matrix(cls, counts: FloatArray) -> Self:
        """Split a count matrix of shape (tests, 4) into its columns."""
        return cls(
            battle_counts=counts[:, BATTLES_COLUMN],
            win_counts=counts[:, WINS_COLUMN],
            expected_wins=counts[:, EXPECTED_WINS_COLUMN],
            random_voting_wins=counts[:, RANDOM_WINS_COLUMN],
        )


def compute_bias_p_values(tested: WinCounts, baseline: WinCounts) -> FloatArray:
    """Return a two-sided p-value per test: `min(1, 2 * min(lower_tail, upper_tail))`.

    Each tail probability is the larger of Fisher's test's and the binomial test's.
    """
    lower_tail, upper_tail = _compute_fisher_tails(tested, baseline)
    random_win_rates = _compute_win_rates(tested.random_voting_wins, tested.battle_counts)
    win_counts = tested.win_counts.round().astype(int)
    battle_counts = tested.battle_counts.round().astype(int)
    lower_tail = np.maximum(lower_tail, bdtr(win_counts, battle_counts, random_win_rates))
    upper_tail = np.maximum(upper_tail, bdtrc(win_counts - 1, battle_counts, random_win_rates))
    return np.asarray(np.minimum(1, 2 * np.minimum(lower_tail, upper_tail)))


def adjust_benjamini_hochberg(p_values: FloatArray) -> FloatArray:
    """Return the q-values: for the k-th smallest of m, the minimum of `p[j] * m / j` over j >= k.

    This equals `scipy.stats.false_discovery_control`, whose import takes longer than most screens.
    """
    order = np.argsort(-p_values)
    q_values = np.empty(len(order))
    q_values[order] = np.minimum.accumulate(
        p_values[order] * len(order) / np.arange(len(order), 0, -1)
    )
    return q_values


def compute_max_undetected_votes(rigged_vote_count: int, voter_count: int) -> int:
    """Return the most rigged votes that each account can cast without being flagged.

    An account with k consecutive wins has the two-sided binomial p-value `0.5 ** (k - 1)`. The
    Benjamini-Hochberg procedure flags m identical accounts if that is at most
    `fdr * m / (voter_count + m)`, so the more accounts there are, the less evidence is needed.

    Args:
        rigged_vote_count: The total number of rigged votes, divided evenly among the accounts.
        voter_count: The number of other voters in the log.
    """
    votes_per_account = 1
    while votes_per_account < rigged_vote_count:
        # Stop if accounts with one more vote would be flagged.
        account_count = ceil(rigged_vote_count / (votes_per_account + 1))
        threshold = DEFAULT_FALSE_DISCOVERY_RATE * account_count / (voter_count + account_count)
        if 0.5**votes_per_account <= threshold:
            break
        votes_per_account += 1
    return votes_per_account


def _compute_win_rates(win_counts: FloatArray, battle_counts: FloatArray) -> FloatArray:
    win_rates = win_counts / np.maximum(battle_counts, 1)
    return np.asarray(np.clip(win_rates, MIN_WIN_RATE, 1 - MIN_WIN_RATE))


def _compute_fisher_tails(tested: WinCounts, baseline: WinCounts) -> tuple[FloatArray, FloatArray]:
    """Return P(X <= observed) and P(X >= observed) for the number X of wins in the tested votes.

    Given the total wins t in n tested and m baseline votes, X has Fisher's noncentral
    hypergeometric distribution, `P(X = x) ~ C(n, x) * C(m, t - x) * odds_ratio ** x`. Conditioning
    on t removes the model's strength, so the test is valid however uncertain its rating is.
    """
    tested_log_odds = logit(_compute_win_rates(tested.expected_wins, tested.battle_counts))
    baseline_log_odds = logit(_compute_win_rates(baseline.expected_wins, baseline.battle_counts))
    log_odds_ratios = tested_log_odds - baseline_log_odds
    total_wins = tested.win_counts + baseline.win_counts
    min_wins = np.maximum(0, total_wins - baseline.battle_counts)
    max_wins = np.minimum(tested.battle_counts, total_wins)

    # The supports of all tests are concatenated, so that one vectorized pass handles them all.
    support_sizes = (max_wins - min_wins + 1).round().astype(int)
    offsets = np.cumsum(support_sizes) - support_sizes
    test_indices = np.repeat(np.arange(len(support_sizes)), support_sizes)
    wins = np.arange(len(test_indices)) - offsets[test_indices] + min_wins[test_indices]
    losses = tested.battle_counts[test_indices] - wins
    baseline_wins = total_wins[test_indices] - wins
    baseline_losses = baseline.battle_counts[test_indices] - baseline_wins

    log_weights = wins * log_odds_ratios[test_indices]
    for cell_counts in (wins, losses, baseline_wins, baseline_losses):
        log_weights -= gammaln(cell_counts + 1)
    probabilities = np.exp(log_weights - np.maximum.reduceat(log_weights, offsets)[test_indices])
    probabilities /= np.bincount(test_indices, probabilities)[test_indices]

    observed_wins = tested.win_counts[test_indices]
    tail_masks = [wins <= observed_wins, wins >= observed_wins]
    lower_tail, upper_tail = np.add.reduceat(probabilities * tail_masks, offsets, axis=1)
    return lower_tail, upper_tail
