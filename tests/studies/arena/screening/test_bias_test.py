"""The bias test's p-values, against SciPy's distributions."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, false_discovery_control, nchypergeom_fisher

from modeltell.studies.arena.screening.bias_test import (
    WinCounts,
    adjust_benjamini_hochberg,
    compute_bias_p_values,
)


class VoteSet(NamedTuple):
    battle_count: int
    win_count: int
    expected_win_rate: float
    random_win_rate: float


@st.composite
def draw_vote_set(draw):
    battle_count, win_rates = draw(st.integers(1, 60)), st.floats(0.05, 0.95)
    win_count = draw(st.integers(0, battle_count))
    return VoteSet(battle_count, win_count, draw(win_rates), draw(win_rates))


def make_win_counts(vote_sets):
    battle_counts, win_counts, expected_win_rates, random_win_rates = np.array(vote_sets).T
    return WinCounts(
        battle_counts=battle_counts,
        win_counts=win_counts,
        expected_wins=battle_counts * expected_win_rates,
        random_voting_wins=battle_counts * random_win_rates,
    )


def compute_expected_p_value(tested, baseline):
    tested_odds = tested.expected_win_rate / (1 - tested.expected_win_rate)
    baseline_odds = baseline.expected_win_rate / (1 - baseline.expected_win_rate)
    fisher_distribution = nchypergeom_fisher(
        tested.battle_count + baseline.battle_count,
        tested.battle_count,
        tested.win_count + baseline.win_count,
        tested_odds / baseline_odds,
    )
    binomial_distribution = binom(tested.battle_count, tested.random_win_rate)
    support = np.arange(tested.battle_count + 1)
    probabilities = np.array([fisher_distribution.pmf(support), binomial_distribution.pmf(support)])
    lower_tail = probabilities[:, : tested.win_count + 1].sum(axis=1).max()
    upper_tail = probabilities[:, tested.win_count :].sum(axis=1).max()
    return min(1, 2 * min(lower_tail, upper_tail))


@given(st.lists(st.tuples(draw_vote_set(), draw_vote_set()), min_size=1, max_size=3))
def test_bias_p_values_match_scipy(cases):
    tested_sets, baseline_sets = zip(*cases, strict=True)

    p_values = compute_bias_p_values(make_win_counts(tested_sets), make_win_counts(baseline_sets))

    assert p_values == pytest.approx([compute_expected_p_value(*case) for case in cases], abs=1e-6)


def test_benjamini_hochberg_adjustment_matches_scipy():
    p_values = np.random.default_rng(0).beta(0.3, 1, 200).round(2)

    assert adjust_benjamini_hochberg(p_values) == pytest.approx(false_discovery_control(p_values))
