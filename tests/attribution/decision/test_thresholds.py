"""The decision rule for single samples, on hand-written values."""

import numpy as np
import pytest

from modeltell.attribution.decision.thresholds import DecisionThresholds, ScoredBatch
from modeltell.attribution.predictions import HeadOutput

THRESHOLDS = DecisionThresholds(
    error_rate=0.05,
    min_achievable_error_rate=0.01,
    inlier_coef=np.array([1, 0, 0, 0]),
    min_input_size=8,
    max_ood_score=2,
    unknown_threshold=-3,
    min_inlier_score=-1,
    min_confidence=0.9,
    max_protected_probability=0.02,
    prediction_set_threshold=0.05,
)
IS_PROTECTED = np.array([False, False, True])


def make_batch(probabilities=(0.9, 0.08, 0.02), input_size=8, ood_score=2, inlier_score=-1):
    """Return a batch of one sample, which by default lies exactly on every threshold of a match."""
    outputs = HeadOutput(
        scores=np.zeros((1, 3)),
        input_sizes=np.array([input_size]),
        ood_scores=np.array([ood_score]),
        degradation_scores=np.zeros(1),
    )
    return ScoredBatch(
        outputs=outputs,
        probabilities=np.array([probabilities]),
        inlier_features=np.array([[inlier_score, 0, 0, 0]]),
    )


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, True),
        ({"input_size": 7}, False),
        ({"ood_score": 2.1}, False),
        ({"inlier_score": -1.1}, False),
        ({"probabilities": (0.89, 0.11, 0)}, False),
        ({"probabilities": (0.97, 0, 0.03)}, False),
        ({"probabilities": (0.05, 0.05, 0.9)}, True),
    ],
)
def test_is_match_requires_every_threshold(overrides, expected):
    assert THRESHOLDS.is_match(make_batch(**overrides), IS_PROTECTED).tolist() == [expected]


@pytest.mark.parametrize(("inlier_score", "expected"), [(-3, False), (-3.1, True)])
def test_is_outlier_uses_the_unknown_threshold(inlier_score, expected):
    assert THRESHOLDS.is_outlier(make_batch(inlier_score=inlier_score)).tolist() == [expected]
