"""Win counts per voter and model, and the multiple-testing procedure that flags voters.

A voter's p-values, one per model, are combined by a weighted Bonferroni correction. The combined
p-values of all voters are then adjusted by the Benjamini-Hochberg procedure.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc, expit

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.studies.arena.ratings.bradley_terry import add_pseudo_ties, fit_strengths
from modeltell.studies.arena.ratings.vote_log import MISSING_INDEX, VoteLog
from modeltell.studies.arena.ratings.vote_outcomes import TIE_SCORE
from modeltell.studies.arena.screening.bias_test import (
    BATTLES_COLUMN,
    COUNT_COLUMN_COUNT,
    SMALL_ACCOUNT_VOTE_LIMITS,
    WinCounts,
    adjust_benjamini_hochberg,
    compute_bias_p_values,
)
from modeltell.studies.arena.screening.voter_effects import fit_voter_effects, sum_by_group

SINGLE_MODEL_P_VALUE_THRESHOLD = 1e-5
MAX_SCREENING_ITERATIONS = 5
# A lookup table is faster than sorting the keys, up to this many entries per key.
MAX_LOOKUP_SIZE_RATIO = 4


@dataclass(frozen=True)
class VoterModelCounts:
    """The win counts of each voter-model pair that has at least one decisive vote.

    Attributes:
        model_count: The number of models in the log.
        voter_indices: The voter of each pair, of shape (pairs,).
        model_indices: The model of each pair, of shape (pairs,).
        counts: The count matrix, of shape (pairs, 4), whose columns follow `WinCounts`.
        is_trusted: Whether the voter of each pair belongs to the baseline.
    """

    model_count: int
    voter_indices: IndexArray
    model_indices: IndexArray
    counts: FloatArray
    is_trusted: BoolArray

    def sum_by_model(self, pair_mask: BoolArray) -> FloatArray:
        """Return the total counts of the selected pairs, of shape (models, 4)."""
        return sum_by_group(
            self.model_indices[pair_mask], self.counts[pair_mask].T, self.model_count
        )


@dataclass(frozen=True)
class VoterTestResults:
    """The result of testing every voter against the baseline.

    Attributes:
        voter_model_counts: The tested counts.
        baseline_counts: For each voter-model pair, the counts of the other trusted voters on that
            model, of shape (pairs, 4).
        is_trusted: Whether each voter belongs to the baseline, of shape (voters,).
        q_values: Each voter's Benjamini-Hochberg adjusted p-value, or 1 if it was not tested.
        most_significant_indices: The pair with each voter's smallest weighted p-value, or
            `MISSING_INDEX` for a voter without decisive votes.
    """

    voter_model_counts: VoterModelCounts
    baseline_counts: FloatArray
    is_trusted: BoolArray
    q_values: FloatArray
    most_significant_indices: IndexArray


@dataclass(frozen=True)
class AccountTier:
    """The pooled votes of small accounts, and the baseline to test them against.

    Attributes:
        max_votes_per_account: The most votes that an account of this tier has.
        counts: The count matrix of these accounts, of shape (models, 4).
        baseline_counts: The count matrix of the larger trusted accounts.
    """

    max_votes_per_account: int
    counts: FloatArray
    baseline_counts: FloatArray


def count_voter_model_wins(log: VoteLog, is_trusted: BoolArray) -> VoterModelCounts:
    """Count the observed and expected wins of each model in each voter's decisive votes.

    Ties are excluded and the expectations include voter effects, because neither a voter's tie
    rate nor those effects concern one particular model.

    Args:
        log: The votes.
        is_trusted: The voters to whose votes the strengths are fitted, of shape (voters,).
    """
    log = log.filter_by_mask((log.scores != TIE_SCORE) & log.has_voter)
    model_count = len(log.models)
    trusted_log = log.filter_by_mask(is_trusted[log.voter_indices])
    strengths = fit_strengths(add_pseudo_ties(trusted_log.compute_win_matrix()))
    differences = strengths[log.model_a_indices] - strengths[log.model_b_indices]

    voter_indices, model_indices, pair_indices = _index_voter_model_pairs(log)
    intercepts, slopes = fit_voter_effects(log, differences, voter_indices, pair_indices)

    counts = np.zeros((len(voter_indices), COUNT_COLUMN_COUNT), order="F")
    sides = ((pair_indices[0], 1, log.scores), (pair_indices[1], -1, 1 - log.scores))
    for indices, sign, scores in sides:
        win_probabilities = expit(sign * (intercepts[indices] + slopes[indices] * differences))
        random_win_probabilities = expit(sign * intercepts[indices])
        per_vote_values = (1, scores, win_probabilities, random_win_probabilities)
        columns = (log.vote_counts * values for values in per_vote_values)
        counts += sum_by_group(indices, columns, len(voter_indices))
    return VoterModelCounts(
        model_count=model_count,
        voter_indices=voter_indices,
        model_indices=model_indices,
        counts=counts,
        is_trusted=is_trusted[voter_indices],
    )


def run_voter_bias_tests(log: VoteLog, false_discovery_rate: float) -> VoterTestResults:
    """Test every voter, and repeat without flagged voters in the baseline until the flags converge.

    With attackers in the baseline, each attacker's votes would look ordinary, and honest voters
    would look biased against the attackers' target.
    """
    is_single_model_voter = _find_single_model_voters(log)
    is_flagged = np.zeros(len(log.voters), bool)
    for _ in range(MAX_SCREENING_ITERATIONS):
        results = _test_voters(log, is_trusted=~is_single_model_voter & ~is_flagged)
        is_significant = results.q_values <= false_discovery_rate
        if np.array_equal(is_significant, is_flagged):
            break
        is_flagged = is_significant
    return results


def build_account_tiers(
    log: VoteLog, is_trusted: BoolArray, votes_per_voter: FloatArray
) -> list[AccountTier]:
    """Pool the accounts up to each of `SMALL_ACCOUNT_VOTE_LIMITS` that leaves a baseline."""
    pair_counts = count_voter_model_wins(log, is_trusted)
    tiers = []
    for vote_limit in SMALL_ACCOUNT_VOTE_LIMITS:
        is_small = votes_per_voter[pair_counts.voter_indices] <= vote_limit
        is_baseline = ~is_small & pair_counts.is_trusted
        if is_baseline.any():
            tiers.append(
                AccountTier(
                    max_votes_per_account=vote_limit,
                    counts=pair_counts.sum_by_model(is_small),
                    baseline_counts=pair_counts.sum_by_model(is_baseline),
                )
            )
    return tiers


def _index_voter_model_pairs(log: VoteLog) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Return the voter and the model of each distinct pair, and the two pairs of each row.

    The pairs are sorted by voter and then by model. The last array has the shape (2, rows).
    """
    model_count = len(log.models)
    keys = log.voter_indices * model_count + np.stack([log.model_a_indices, log.model_b_indices])
    key_count = len(log.voters) * model_count
    if key_count > MAX_LOOKUP_SIZE_RATIO * keys.size:
        pair_keys, pair_indices = np.unique(keys, return_inverse=True)
    else:
        is_present = np.bincount(keys.ravel(), minlength=key_count) > 0
        pair_keys, pair_indices = np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[keys]
    return pair_keys // model_count, pair_keys % model_count, pair_indices


def _test_voters(log: VoteLog, is_trusted: BoolArray) -> VoterTestResults:
    """Test each voter once against the other trusted voters."""
    pair_counts = count_voter_model_wins(log, is_trusted)
    counts, voter_indices = pair_counts.counts, pair_counts.voter_indices
    trusted_totals = pair_counts.sum_by_model(pair_counts.is_trusted)[pair_counts.model_indices]
    baseline_counts = trusted_totals - counts * pair_counts.is_trusted[:, None]

    q_values = np.ones(len(log.voters))
    most_significant_indices = np.full(len(log.voters), MISSING_INDEX)
    if len(counts):
        p_values = compute_bias_p_values(
            WinCounts.from_matrix(counts), WinCounts.from_matrix(baseline_counts)
        )
        # Weighted Bonferroni: most of a voter's error budget goes to the models it voted on most.
        weights = counts[:, BATTLES_COLUMN] ** 2
        weights = weights / np.bincount(voter_indices, weights)[voter_indices]
        weighted_p_values = p_values / weights
        order = np.lexsort((weighted_p_values, voter_indices))
        tested_voters, first_positions = np.unique(voter_indices[order], return_index=True)
        best_pairs = order[first_positions]
        most_significant_indices[tested_voters] = best_pairs
        voter_p_values = np.minimum(weighted_p_values[best_pairs], 1)
        q_values[tested_voters] = adjust_benjamini_hochberg(voter_p_values)
    return VoterTestResults(
        voter_model_counts=pair_counts,
        baseline_counts=baseline_counts,
        is_trusted=is_trusted,
        q_values=q_values,
        most_significant_indices=most_significant_indices,
    )


def _find_single_model_voters(log: VoteLog) -> BoolArray:
    """Return a mask of the voters whose battles involve one model implausibly often.

    The model must be in most of the voter's battles, and a binomial test against the model's
    overall frequency must reject. This does not flag a voter, but excludes it from the baseline.
    """
    log = log.filter_by_mask(log.has_voter)
    side_models = np.r_[log.model_a_indices, log.model_b_indices]
    side_vote_counts = np.tile(log.vote_counts, 2)
    voter_indices, model_indices, pair_indices = _index_voter_model_pairs(log)

    pair_battles = np.bincount(pair_indices.ravel(), side_vote_counts).astype(int)
    voter_battles = np.bincount(log.voter_indices, log.vote_counts).astype(int)[voter_indices]
    frequencies = np.minimum(np.bincount(side_models, side_vote_counts) / log.vote_counts.sum(), 1)
    p_values = bdtrc(pair_battles - 1, voter_battles, frequencies[model_indices])
    is_dominant = (2 * pair_battles > voter_battles) & (p_values < SINGLE_MODEL_P_VALUE_THRESHOLD)

    is_single_model_voter = np.zeros(len(log.voters), bool)
    is_single_model_voter[voter_indices[is_dominant]] = True
    return is_single_model_voter
