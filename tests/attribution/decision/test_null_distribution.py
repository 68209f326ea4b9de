"""P-values of new scores are uniform, at every size and for skewed scores."""

import numpy as np
import pytest

from modeltell.attribution.decision.null_distribution import NullDistribution


def draw_scores(rng, count):
    """Return right-skewed scores whose mean and scale fall with the size."""
    sizes = np.exp(rng.uniform(3, 7, count)).astype(np.int64)
    return -np.log(sizes) + rng.gamma(6, size=count) * sizes**-0.2, sizes


@pytest.mark.parametrize("level", [0.05, 0.01, 0.001])
def test_p_values_hold_for_short_and_for_long_samples(level):
    rng = np.random.default_rng(0)
    distribution = NullDistribution.fit(*draw_scores(rng, 5000), reference_count=5000)
    scores, sizes = draw_scores(rng, 200_000)
    is_significant = distribution.compute_p_values(scores, sizes) <= level
    for row_mask in (sizes < 50, sizes > 400):
        assert level / 3 < is_significant[row_mask].mean() < level * 1.6


def test_few_references_give_conservative_p_values():
    rng = np.random.default_rng(0)
    sizes, rates = np.full(2000, 100), []
    for _ in range(100):
        distribution = NullDistribution.fit(rng.normal(size=12), sizes[:12], reference_count=12)
        rates.append(np.mean(distribution.compute_p_values(rng.normal(size=2000), sizes) <= 0.01))
    assert np.mean(rates) <= 0.01


def test_no_fold_of_collections_exceeds_three_times_the_level():
    rng = np.random.default_rng(0)
    fold_indices = np.repeat([0, 1], [9500, 500])
    scores, sizes = rng.normal(size=10_000) + 2 * fold_indices, np.full(10_000, 100)
    distribution = NullDistribution.fit(scores, sizes, 10_000, fold_indices)
    is_significant = distribution.compute_p_values(scores, sizes) <= 0.01
    assert is_significant[fold_indices == 1].mean() <= 0.032
