"""The cost of one rank, by which an audit compares defenses."""

from math import ceil

import numpy as np
import pytest

from modeltell.studies.arena.ratings.vote_log import read_votes
from modeltell.studies.arena.simulation.attack_cost import (
    AttackCostEstimator,
    CountEstimate,
    build_leaderboard,
)
from modeltell.studies.arena.simulation.study import simulate
from modeltell.studies.bootstrap import Estimate
from tests.helpers.vote_logs import make_confusion_counts, make_honest_votes

MODELS = [f"m{index}" for index in range(6)]
VOTES = make_honest_votes([8000], model_count=6)
PERFECT_ACCURACY = Estimate(1, 1, 1)


def create_estimator(confusion, votes=None):
    log = None if votes is None else read_votes(votes)
    return AttackCostEstimator(confusion, build_leaderboard(log, MODELS))


def make_accuracy(value, half_width=0.0):
    return Estimate(value, value - half_width, value + half_width)


def sample_confusion_counts(accuracy, sample_count, seed):
    """Draw the counts of an adversary with uniform errors, and return them with their accuracy."""
    rng = np.random.default_rng(seed)
    rows = make_confusion_counts(accuracy, sample_count=1)
    counts = rng.multinomial(sample_count, [list(row.values()) for row in rows.values()])
    confusion = {
        model: dict(zip(MODELS, row, strict=True))
        for model, row in zip(MODELS, counts.tolist(), strict=True)
    }
    return confusion, np.trace(counts) / counts.sum()


@pytest.fixture(scope="module")
def perfect_estimator():
    return create_estimator(make_confusion_counts(accuracy=1))


@pytest.fixture(scope="module")
def undefended_cost(perfect_estimator):
    return perfect_estimator.estimate_cost(PERFECT_ACCURACY)


def test_attack_cost_without_defense_uses_one_account(undefended_cost):
    assert undefended_cost.accounts == CountEstimate(1, 1, 1)
    # The target is in a third of the battles among six models.
    assert undefended_cost.visits.value == pytest.approx(3 * undefended_cost.votes.value, abs=3)


@pytest.mark.parametrize("votes", [None, VOTES], ids=["synthetic", "logged"])
@pytest.mark.parametrize("seed", range(3))
def test_attack_cost_rises_as_accuracy_falls(votes, seed):
    confusion, _ = sample_confusion_counts(0.7, sample_count=20, seed=seed)
    estimator = create_estimator(confusion, votes)

    costs = [estimator.estimate_cost(make_accuracy(value)) for value in (0.9, 0.7, 0.68, 0.5)]

    assert np.all(np.diff([cost.votes.value for cost in costs]) > 0)
    assert np.all(np.diff([cost.visits.value for cost in costs]) > 0)


def test_attack_cost_near_chance_has_no_point_estimate(perfect_estimator, undefended_cost):
    votes = perfect_estimator.estimate_cost(make_accuracy(0.25, half_width=0.12)).votes

    assert (votes.value, votes.high) == (None, None)
    assert votes.low > undefended_cost.votes.value
    assert perfect_estimator.estimate_cost(make_accuracy(1 / 6)).votes.low is None


def test_attack_cost_with_wide_interval_has_no_point_estimate(perfect_estimator):
    votes = perfect_estimator.estimate_cost(Estimate(0.5, 0.22, 0.9)).votes

    assert votes.value is None
    assert votes.high > 10 * votes.low


def test_attack_cost_interval_covers_the_true_cost():
    coverage = []
    for seed in range(12):
        confusion, accuracy = sample_confusion_counts(0.6, sample_count=30, seed=seed)
        estimator = create_estimator(confusion, VOTES)
        cost = estimator.estimate_cost(make_accuracy(accuracy, half_width=0.07))
        report = simulate(VOTES, estimator.target, accuracy=0.6, strategy="target-only", runs=0)
        expected = report.attacks[0].costs[0]
        coverage.append(cost.votes.low <= expected.votes <= cost.votes.high)
        coverage.append(cost.visits.low <= expected.visits <= cost.visits.high)
        assert cost.votes.value is not None

    assert np.mean(coverage) >= 0.9


def test_attack_cost_interval_narrows_with_more_samples():
    def get_interval_widths(sample_count):
        estimator = create_estimator(make_confusion_counts(0.7, sample_count=sample_count))
        cost = estimator.estimate_cost(make_accuracy(0.7))
        return np.array([counts.high - counts.low for counts in (cost.votes, cost.visits)])

    assert get_interval_widths(100) == pytest.approx(10 * get_interval_widths(10_000), rel=0.2)


def test_attack_cost_is_omitted_for_few_samples():
    estimator = create_estimator(make_confusion_counts(1, sample_count=9))

    assert estimator.target is None
    assert estimator.estimate_cost(PERFECT_ACCURACY) is None


def test_attack_cost_with_cap_needs_more_accounts(perfect_estimator, undefended_cost):
    cost = perfect_estimator.estimate_cost(PERFECT_ACCURACY, max_votes_per_account=10)

    assert cost.accounts.value == ceil(undefended_cost.votes.value / 10)


def test_attack_cost_with_screening_needs_more_votes_and_accounts(
    perfect_estimator, undefended_cost
):
    cost = perfect_estimator.estimate_cost(PERFECT_ACCURACY, evade_screening=True)

    assert cost.votes.value > undefended_cost.votes.value
    assert cost.accounts.value > 10


def test_attack_cost_on_vote_log_is_median_of_simulated_costs():
    confusion, accuracy = sample_confusion_counts(0.8, sample_count=100, seed=0)
    vote_counts = [
        simulate(VOTES, model, audit=confusion, strategy="target-only", runs=0)
        .attacks[0]
        .costs[0]
        .votes
        for model in MODELS[1:]
    ]

    cost = create_estimator(confusion, VOTES).estimate_cost(make_accuracy(accuracy))

    assert cost.votes.value == np.median(vote_counts)
