"""Tests of the linear probe on precomputed embeddings."""

import numpy as np

from modeltell.studies.transfer.linear_probe import make_probe_fit_predict
from tests.helpers.transfer_predictions import make_grouped_corpus, measure_two_fold_accuracy


def test_probe_recalls_rare_classes_and_is_at_chance_on_noise():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 600, p=[0.8, 0.1, 0.1])
    corpus, noise = make_grouped_corpus(labels), rng.normal(size=(600, 20))
    embeddings = noise + 2.5 * np.eye(20)[labels]

    signal_metrics = measure_two_fold_accuracy(corpus, make_probe_fit_predict(corpus, embeddings))
    noise_metrics = measure_two_fold_accuracy(corpus, make_probe_fit_predict(corpus, noise))

    assert min(recall.value for recall in signal_metrics.per_source.values()) > 0.75
    assert not noise_metrics.is_above_chance
