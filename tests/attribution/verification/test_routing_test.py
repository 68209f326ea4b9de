"""The error rate, the power and the interval of the routing test, by simulation."""

import numpy as np

from modeltell.attribution.verification.routing_test import (
    compute_routing_p_value,
    run_routing_test,
)
from modeltell.numerics.preprocessing import softmax

SOURCES = ("alpha", "beta", "gamma", "delta")
SEPARATION = 1.5


def simulate_probabilities(rng, labels, beta_bias=0.0):
    """Return the exact posteriors of Gaussian classes, with a logit bias toward "beta"."""
    scores = SEPARATION * np.eye(4)[labels] + rng.standard_normal((len(labels), 4))
    return softmax(SEPARATION * scores + [0, beta_bias, 0, 0])


def simulate_test(rng, labels):
    references = simulate_probabilities(rng, [0] * 200)
    probabilities, prompts = simulate_probabilities(rng, labels), np.arange(len(labels))
    return run_routing_test(probabilities, prompts, SOURCES, "alpha", references, 0.01, 0.05)


def test_true_claim_is_seldom_refuted_and_its_share_is_bounded():
    rng = np.random.default_rng(0)
    tests = [simulate_test(rng, [0] * 100) for _ in range(200)]
    assert np.mean([test.is_significant for test in tests]) <= 0.01
    assert np.mean([test.high <= 0.2 for test in tests]) > 0.8


def test_permutation_keeps_the_error_rate_of_miscalibrated_probabilities():
    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(150):
        samples, references = np.split(simulate_probabilities(rng, [0] * 80, beta_bias=3), 2)
        p_values.append(
            [
                compute_routing_p_value(samples, np.arange(40), 0, null_rows, 0.05)[0]
                for null_rows in (references, None)
            ]
        )
    permutation_rate, bayes_factor_rate = (np.array(p_values) <= 0.05).mean(axis=0)
    assert permutation_rate < 0.09
    assert bayes_factor_rate > 0.5


def test_partial_routing_is_refuted_with_its_rival_and_share():
    rng = np.random.default_rng(0)
    tests = [simulate_test(rng, [0] * 70 + [2] * 30) for _ in range(40)]
    assert np.mean([test.is_significant for test in tests]) > 0.9
    assert np.mean([test.rival == "gamma" for test in tests]) > 0.95
    assert np.mean([test.low <= 0.3 <= test.high for test in tests]) >= 0.9


def test_interval_covers_routing_to_several_rivals():
    rng = np.random.default_rng(0)
    tests = [simulate_test(rng, [0] * 70 + [1, 2, 3] * 10) for _ in range(40)]
    assert np.mean([test.low <= 0.3 <= test.high for test in tests]) >= 0.9


def test_many_answers_to_one_prompt_count_as_at_most_two():
    probabilities = np.tile([0.2, 0.6, 0.1, 0.1], (50, 1))
    p_values = [
        compute_routing_p_value(probabilities, prompts, 0, None, 0.01)[0]
        for prompts in (np.zeros(50, int), np.arange(50))
    ]
    assert p_values[0] > 0.1 > 1e-6 > p_values[1]
