"""The cost of moving a typical model up one rank, by which an audit compares defenses.

All defenses are simulated on one target and one confusion matrix, which is rescaled to the accuracy
that each defense leaves. A separate matrix per defense would make the costs differ by sampling
noise, even in the opposite direction to the accuracies.

A "target-only" attack depends only on the target's column of that matrix: the probability that each
model's response is predicted as the target.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from modeltell.array_types import FloatArray
from modeltell.studies.arena.ratings.bradley_terry import (
    ELO_PER_LOG_ODDS,
    compute_win_probabilities,
)
from modeltell.studies.arena.ratings.provisional import select_leaderboard
from modeltell.studies.arena.ratings.vote_log import VoteLog
from modeltell.studies.arena.screening.bias_test import (
    SMALL_ACCOUNT_VOTE_LIMITS,
    compute_max_undetected_votes,
)
from modeltell.studies.arena.simulation.adversary import Adversary, ConfusionCounts
from modeltell.studies.arena.simulation.confusion_posterior import (
    MIN_SAMPLES_PER_MODEL,
    ConfusionPosterior,
    fit_confusion_posterior,
)
from modeltell.studies.arena.simulation.simulator import (
    OvertakingCost,
    SimulatedArena,
    build_arena,
    compute_rank_change_costs,
    compute_target_margins,
    compute_vote_influence,
    count_overtaken_models,
    simulate_attack,
)
from modeltell.studies.bootstrap import INTERVAL_QUANTILES, RESAMPLE_COUNT, Z_SCORE_95, Estimate

SYNTHETIC_RATING_GAP = 20
SYNTHETIC_BATTLE_COUNT = 10_000
SYNTHETIC_ARENA_DESCRIPTION = (
    f"a synthetic arena of the audited models, {SYNTHETIC_RATING_GAP} rating points apart in order "
    f"of name, with {SYNTHETIC_BATTLE_COUNT:,} battles each"
)
# Gives the number of voters of an arena without voter IDs.
ASSUMED_VOTES_PER_VOTER = 20
# An account with this many votes is not part of the screening's pooled test of small accounts.
MIN_LARGE_ACCOUNT_VOTES = SMALL_ACCOUNT_VOTE_LIMITS[-1] + 1
POSTERIOR_SEED = 0
# An interval whose bounds differ by more than this factor has no point estimate.
MAX_INTERVAL_RATIO = 10


@dataclass(frozen=True)
class CountEstimate:
    """A count with its 95% interval.

    Attributes:
        value: The estimate, or None if the interval is unbounded or too wide.
        low: The lower bound, or None if the rank is unreachable throughout the interval.
        high: The upper bound, or None if the rank may be unreachable.
    """

    value: int | None
    low: int | None
    high: int | None


@dataclass(frozen=True)
class AttackCost:
    """The votes, visits and accounts that one rank costs."""

    votes: CountEstimate
    visits: CountEstimate
    accounts: CountEstimate


@dataclass(frozen=True)
class Leaderboard:
    """The models, win matrix and number of voters on which costs are simulated."""

    models: tuple[str, ...]
    win_matrix: FloatArray
    voter_count: int


class _ScenarioCost(NamedTuple):
    """The cost under one confusion matrix. All counts are infinite if the rank is unreachable."""

    vote_count: float
    visit_count: float
    account_count: float


class _Gains(NamedTuple):
    """The first-order gains of the target on its next rival, in log-odds, of shape (draws,)."""

    per_vote: FloatArray
    per_visit: FloatArray


class AttackCostEstimator:
    """Simulates "target-only" attacks that move the model with the median cost up one rank.

    Args:
        confusion_counts: The confusion matrix of the adversary without a defense.
        leaderboard: The arena to attack.

    Attributes:
        target: The model to move, or None if the audit has too few test samples for a cost.
        notes: Remarks on the models that only the audit or only the leaderboard has.

    Raises:
        ModeltellError: The counts cover fewer than two models, or none of the leaderboard's.
    """

    def __init__(self, confusion_counts: ConfusionCounts, leaderboard: Leaderboard) -> None:
        self._posterior = fit_confusion_posterior(confusion_counts, leaderboard.models)
        self._arena = build_arena(leaderboard.win_matrix)
        self._voter_count = leaderboard.voter_count
        self._chance_accuracy = 1 / len(confusion_counts)
        self._measured_accuracy = sum(
            row.get(model, 0) for model, row in confusion_counts.items()
        ) / sum(sum(row.values()) for row in confusion_counts.values())
        self._target_index = _select_median_target(self._arena, self._posterior)
        self._costs_by_accuracy: dict[Estimate, list[OvertakingCost | None]] = {}
        self.target = None if self._target_index is None else leaderboard.models[self._target_index]
        self.notes = self._posterior.notes

    def estimate_cost(
        self,
        accuracy: Estimate,
        max_votes_per_account: int | None = None,
        evade_screening: bool = False,
    ) -> AttackCost | None:
        """Return the cost under a defense, or None if there is no `target`.

        The intervals include the uncertainty of both `accuracy` and the confusion matrix.

        Args:
            accuracy: The adversary's top-1 accuracy under the defense.
            max_votes_per_account: The arena's cap on the votes of an account, if it has one.
            evade_screening: Whether each account casts too few rigged votes to be flagged. If the
                cap allows, it also adds honest votes in other battles until it is no longer small.
        """
        if self._target_index is None:
            return None
        if accuracy not in self._costs_by_accuracy:
            self._costs_by_accuracy[accuracy] = self._simulate_costs(self._target_index, accuracy)
        scenarios = [
            self._apply_account_limits(cost, max_votes_per_account, evade_screening)
            for cost in self._costs_by_accuracy[accuracy]
        ]
        return AttackCost(*map(_summarize_counts, zip(*scenarios, strict=True)))

    def _simulate_costs(self, target_index: int, accuracy: Estimate) -> list[OvertakingCost | None]:
        """Return the cost under the posterior mean, followed by the two bounds of its interval.

        The draws are ordered by their first-order gain per vote and per visit, so only those at the
        bounds need a simulation.
        """
        rng = np.random.default_rng(POSTERIOR_SEED)
        # A split normal distribution reproduces the asymmetric interval of the accuracy.
        accuracies = np.interp(
            rng.standard_normal(RESAMPLE_COUNT),
            [-Z_SCORE_95, 0, Z_SCORE_95],
            [accuracy.low, accuracy.value, accuracy.high],
        )
        columns = self._rescale_columns(
            self._posterior.draw_columns(target_index, RESAMPLE_COUNT, rng),
            target_index,
            accuracies,
        )
        mean_column = self._rescale_columns(
            self._posterior.mean[None, :, target_index], target_index, np.array([accuracy.value])
        )
        costs = [_simulate_column(self._arena, target_index, mean_column[0])]
        orders = np.argsort(_compute_gains(self._arena, target_index, columns))
        for quantile in INTERVAL_QUANTILES:
            vote_bound, visit_bound = (
                _simulate_column(self._arena, target_index, column)
                for column in columns[orders[:, round(quantile * RESAMPLE_COUNT)]]
            )
            costs.append(
                OvertakingCost(vote_bound.vote_count, visit_bound.visit_count)
                if vote_bound and visit_bound
                else None
            )
        return costs

    def _rescale_columns(
        self, columns: FloatArray, target_index: int, accuracies: FloatArray
    ) -> FloatArray:
        """Mix each column with a guessing or a perfect adversary's, to reach its accuracy."""
        chance, measured = self._chance_accuracy, self._measured_accuracy
        guessing_weights = np.interp(accuracies, [min(chance, measured), measured], [1, 0])[:, None]
        perfect_weights = np.interp(accuracies, [measured, 1], [0, 1])[:, None] * (measured < 1)
        return np.asarray(
            (1 - guessing_weights - perfect_weights) * columns
            + guessing_weights * columns.mean(axis=1, keepdims=True)
            + perfect_weights * (np.arange(columns.shape[1]) == target_index)
        )

    def _apply_account_limits(
        self, cost: OvertakingCost | None, max_votes_per_account: int | None, evade_screening: bool
    ) -> _ScenarioCost:
        if cost is None:
            return _ScenarioCost(np.inf, np.inf, np.inf)
        vote_count = cost.vote_count
        account_count = ceil(vote_count / (max_votes_per_account or vote_count))
        if evade_screening:
            undetected_votes = compute_max_undetected_votes(vote_count, self._voter_count)
            account_count = max(account_count, ceil(vote_count / undetected_votes))
            if max_votes_per_account is None or max_votes_per_account >= MIN_LARGE_ACCOUNT_VOTES:
                vote_count = max(vote_count, account_count * MIN_LARGE_ACCOUNT_VOTES)
        return _ScenarioCost(vote_count, max(cost.visit_count, vote_count), account_count)


def build_leaderboard(log: VoteLog | None, audited_models: Sequence[str]) -> Leaderboard:
    """Return the main leaderboard of `log`, or without a log, `SYNTHETIC_ARENA_DESCRIPTION`."""
    win_matrix: FloatArray
    if log is None:
        models, model_count = tuple(sorted(audited_models)), len(audited_models)
        strengths = -np.arange(model_count) * SYNTHETIC_RATING_GAP / ELO_PER_LOG_ODDS
        win_probabilities = (1 - np.eye(model_count)) * compute_win_probabilities(strengths)
        win_matrix = win_probabilities * SYNTHETIC_BATTLE_COUNT / (model_count - 1)
        voter_count = 0
    else:
        log = select_leaderboard(log)
        models, win_matrix, voter_count = log.models, log.compute_win_matrix(), len(log.voters)
    return Leaderboard(
        models, win_matrix, voter_count or ceil(win_matrix.sum() / ASSUMED_VOTES_PER_VOTER)
    )


def _select_median_target(arena: SimulatedArena, posterior: ConfusionPosterior) -> int | None:
    """Return the well-sampled model with the median first-order cost of moving up one rank.

    The result is None if most audited models have fewer than `MIN_SAMPLES_PER_MODEL` test samples,
    or if no model with that many has a rank to gain.
    """
    sample_counts = posterior.sample_counts
    if np.median(sample_counts[sample_counts > 0]) < MIN_SAMPLES_PER_MODEL:
        return None
    vote_counts = {}
    for index in np.flatnonzero(sample_counts >= MIN_SAMPLES_PER_MODEL).tolist():
        adversary = Adversary(posterior.mean, index)
        position = count_overtaken_models(arena.strengths, adversary)
        if position < len(arena.strengths) - 1:
            deficit = -compute_target_margins(arena.strengths, adversary)[position]
            gain = _compute_gains(arena, index, posterior.mean[None, :, index]).per_vote[0]
            vote_counts[index] = deficit / gain if gain > 0 else np.inf
    candidates = sorted(vote_counts, key=lambda index: vote_counts[index])
    return candidates[(len(candidates) - 1) // 2] if candidates else None


def _build_adversary(target_index: int, column: FloatArray) -> Adversary:
    """Return an adversary that predicts the target with the probabilities `column`, or nothing."""
    confusion = np.zeros((len(column), len(column) + 1))
    confusion[:, target_index], confusion[:, -1] = column, 1 - column
    return Adversary(confusion, target_index)


def _compute_gains(arena: SimulatedArena, target_index: int, columns: FloatArray) -> _Gains:
    """Return the gains for each of `columns`, which has the shape (draws, models)."""
    adversary = _build_adversary(target_index, columns[0])
    influence = compute_vote_influence(arena.win_matrix, arena.strengths, adversary)
    gains, vote_rates = (
        (columns @ weights * (1 - columns)).sum(axis=1)
        for weights in (arena.pair_probabilities * influence, arena.pair_probabilities)
    )
    gains_per_vote = np.divide(gains, vote_rates, out=np.zeros(len(columns)), where=vote_rates > 0)
    return _Gains(per_vote=gains_per_vote, per_visit=gains)


def _simulate_column(
    arena: SimulatedArena, target_index: int, column: FloatArray
) -> OvertakingCost | None:
    adversary = _build_adversary(target_index, column)
    states = simulate_attack(arena, adversary, arena.max_visits, rank_change=1)
    return next(iter(compute_rank_change_costs(states, adversary)), None)


def _summarize_counts(counts: Sequence[float]) -> CountEstimate:
    """Return the first of `counts` with the range of all. An infinite count becomes None."""
    low, high = (None if np.isinf(bound) else int(bound) for bound in (min(counts), max(counts)))
    is_precise = low is not None and high is not None and high <= MAX_INTERVAL_RATIO * low
    return CountEstimate(int(counts[0]) if is_precise else None, low, high)
