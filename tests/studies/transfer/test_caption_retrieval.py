"""Tests of image-to-caption retrieval."""

import numpy as np

from modeltell.studies.transfer.caption_retrieval import (
    compute_similarities,
    make_projection_fit_predict,
)
from tests.helpers.transfer_predictions import make_grouped_corpus, measure_two_fold_accuracy


def test_projections_learn_a_linear_map_that_zero_shot_similarity_misses():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 3
    corpus, candidates = make_grouped_corpus(labels), rng.normal(size=(600, 3, 12)).astype("f4")
    # A skew-symmetric map makes each image orthogonal to its caption.
    matrix = rng.normal(size=(12, 12))
    images = (candidates[np.arange(600), labels] @ (matrix - matrix.T)).astype("f4")

    zero_shot_labels = compute_similarities(images, candidates).argmax(axis=1)
    paired_metrics = measure_two_fold_accuracy(
        corpus, make_projection_fit_predict(corpus, images, candidates)
    )
    mismatched_metrics = measure_two_fold_accuracy(
        corpus, make_projection_fit_predict(corpus, images[::-1], candidates)
    )

    assert (zero_shot_labels == labels).mean() < 0.4
    assert paired_metrics.balanced_accuracy.value > 0.85
    assert not mismatched_metrics.is_above_chance
