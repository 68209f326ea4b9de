"""The adversary's confusion probabilities and vote probabilities."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltell.studies.arena.ratings.bradley_terry import compute_win_probabilities
from modeltell.studies.arena.simulation.adversary import (
    Adversary,
    apply_abstention,
    build_confusion_from_audit,
    build_uniform_confusion,
    compute_selective_accuracy,
)
from modeltell.studies.arena.simulation.simulator import build_arena


@given(st.integers(0, 10**6), st.sampled_from([1, -1]), st.booleans())
def test_vote_probabilities_match_enumeration(seed, direction, is_every_battle):
    rng, model_count, target_index = np.random.default_rng(seed), 4, 1
    shape = (model_count, model_count)
    confusion = rng.dirichlet(np.ones(model_count + 1), model_count)
    influence = rng.normal(size=shape)
    arena = build_arena(rng.random(shape) * (1 - np.eye(model_count)), use_logged_pairs=True)

    # The joint probability of each ordered pair of models and each pair of predictions.
    joint_probabilities = {
        (pair, predictions): arena.pair_probabilities[pair] * confusion[pair, predictions].prod()
        for pair in product(range(model_count), repeat=2)
        for predictions in product(range(model_count + 1), repeat=2)
    }
    gains = np.zeros((model_count + 1, model_count + 1))
    for (pair, predictions), probability in joint_probabilities.items():
        gains[predictions] += probability * influence[pair]
    expected = np.zeros(shape)
    for (pair, (first, second)), probability in joint_probabilities.items():
        if is_every_battle:
            votes_for_first = gains[first, second] > max(0, gains[second, first])
        else:
            votes_for_first = (
                first != second and (first if direction > 0 else second) == target_index
            )
        expected[pair] += probability * votes_for_first

    actual = Adversary(confusion, target_index, direction).compute_vote_probabilities(
        arena.pair_probabilities,
        compute_win_probabilities(arena.strengths),
        influence if is_every_battle else None,
    )

    assert actual == pytest.approx(expected)


@given(st.floats(0.2, 0.99), st.floats(0.01, 0.99))
def test_abstention_reaches_its_rate_and_raises_accuracy(accuracy, abstention_rate):
    confusion = apply_abstention(build_uniform_confusion(5, accuracy), abstention_rate)

    assert confusion[:, -1].mean() == pytest.approx(abstention_rate, abs=1e-3)
    assert compute_selective_accuracy(confusion) > accuracy


def test_confusion_from_audit_handles_unmatched_models():
    counts = {"X": {"X": 8, "y": 1, "old": 1}, "y": {"y": 6, "X": 4}, "old": {"old": 7, "y": 3}}

    confusion, notes = build_confusion_from_audit(counts, ["new", "x", "y", "z"])

    assert confusion[1] == pytest.approx([0, 0.8, 0.1, 0, 0.1])
    assert confusion[0, 0] == pytest.approx(0.55 + 0.45 / 4)
    unaudited_note, unlogged_note = notes
    assert "(new, z)" in unaudited_note
    assert "(old)" in unlogged_note
