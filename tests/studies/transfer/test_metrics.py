"""Tests of the balanced accuracy and the transfer gap, on imbalanced classes."""

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from modeltell.studies.transfer.cross_validation import TransferPredictions
from modeltell.studies.transfer.metrics import (
    compute_accuracy_metrics,
    compute_gap_difference,
    compute_transfer_gap,
)
from tests.helpers.transfer_predictions import CLASS_NAMES, make_grouped_corpus


def test_metrics_match_their_definitions_on_imbalanced_classes():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 600, p=[0.7, 0.2, 0.1])
    corpus = make_grouped_corpus(labels)

    def simulate_predictions(oracle_rate):
        """Predict the true class at `oracle_rate`, and otherwise the majority class."""
        predicted_labels = np.where(rng.random(600) < oracle_rate, labels, 0)
        return TransferPredictions(corpus, CLASS_NAMES, predicted_labels)

    captions, images, constant, perfect = map(simulate_predictions, (0.9, 0.5, 0, 1))
    caption_accuracy = balanced_accuracy_score(labels, captions.predicted_labels)
    image_accuracy = balanced_accuracy_score(labels, images.predicted_labels)

    result = compute_transfer_gap((captions, images))
    assert result.gap.value == pytest.approx(caption_accuracy - image_accuracy)
    expected_fraction = (image_accuracy - 1 / 3) / (caption_accuracy - 1 / 3)
    assert result.retained_fraction.value == pytest.approx(expected_fraction)

    difference = compute_gap_difference((captions, constant), (captions, images))
    assert difference.value == pytest.approx(image_accuracy - 1 / 3)
    assert compute_gap_difference((captions, images), (captions, images)).high == 0

    assert not compute_accuracy_metrics(constant).is_above_chance
    assert compute_transfer_gap((constant, images)).retained_fraction is None
    assert compute_accuracy_metrics(perfect).balanced_accuracy.low < 1
