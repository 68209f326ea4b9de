"""Tests of the weights that mix the two regressions of the image head."""

import numpy as np
import pytest

from modeltell.attribution.heads import image_mixing
from modeltell.encoders.base import ProcessingDifference


def test_measured_difference_overrides_the_gates():
    gates = np.array([[0, 0], [0.85, 0], [0, 0]])
    differences = np.array([0, 0, ProcessingDifference.REPROCESSED])
    scores = image_mixing.compute_degradation_scores(gates, image_mixing.GATE_BOUNDS, differences)
    assert scores == pytest.approx([0, 0.5, 1], abs=1e-6)


def test_contradicted_class_stays_first_by_the_minimum_margin():
    clean = np.array([[1.0, 0, 0], [1, 0, 0], [0.5, 0.45, 0]])
    augmented = np.array([[0.8, 0.2, 0], [0, 1, 0], [0, 1, 0]])
    weights = image_mixing.compute_confirmation_weights(clean, augmented)
    mixed = clean + weights[:, None] * (augmented - clean)
    assert mixed[:, 0] - mixed[:, 1] == pytest.approx([0.8, image_mixing.MIN_SCORE_MARGIN, 0.05])
